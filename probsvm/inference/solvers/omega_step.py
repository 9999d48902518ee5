"""The Newton update of a learned ω, by block elimination of theta.

To first order, ω is the weight of one more column of the design matrix. That column holds the
change in each score that has the same effect on the log-odds as a unit change in ω.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from probsvm.inference.objectives.label_loss import (
    LabelLoss,
    compute_logistic_loss,
    compute_omega_rows,
    map_blocks,
)
from probsvm.models.links import Link, compute_omega_slopes

EVIDENCE_TOLERANCE = 0.1
"""In standard errors. The evidence's maximum in ω is located to within this distance."""
_MIN_RELATIVE_VARIANCE = 0.5
"""Relative to the typical p (1 − p). Below it, a row's weight in the slope in ω is proportional."""
_MIN_CURVATURE = 4.0
"""Limits the standard error to ½, since the rows may carry no information about ω."""


class OmegaProfile(NamedTuple):
    """The inverse curvature in ω if theta stays at its optimum, and the derivative (d,) of that."""

    variance: float
    theta_slope: np.ndarray


@dataclass(frozen=True)
class OmegaTerms:
    """The entries of the gradient and the Hessian in (theta, ω) that involve ω, with its prior's.

    `cross_curvature` has shape (d,).
    """

    gradient: float
    curvature: float
    cross_curvature: np.ndarray

    @classmethod
    def from_derivatives(
        cls, label_loss: LabelLoss, omega: float, slope: float, curvatures: np.ndarray
    ) -> Self:
        """Add the prior to the loss's `slope` in ω and the last row (d + 1,) of its Hessian."""
        assert label_loss.omega_prior is not None
        _, prior_slope, prior_curvature = label_loss.omega_prior.expand_penalty(omega)
        curvature = max(max(prior_curvature, 0.0) + float(curvatures[-1]), _MIN_CURVATURE)
        return cls(prior_slope + float(slope), curvature, curvatures[:-1])

    @classmethod
    def from_rows(cls, label_loss: LabelLoss, omega: float, *rows: np.ndarray) -> Self:
        """Sum over the rows, given the arguments of `compute_omega_rows` after the weights."""
        slopes, curvatures, cross_terms = compute_omega_rows(label_loss.weights, *rows)
        cross_curvature = label_loss.design.compute_weighted_sum(cross_terms)
        curvatures = np.append(cross_curvature, curvatures.sum())
        return cls.from_derivatives(label_loss, omega, slopes.sum(), curvatures)

    def compute_profile(self, solve: Callable[[np.ndarray], np.ndarray]) -> OmegaProfile:
        """Eliminate theta. `solve` returns the inverse of its Hessian times a vector."""
        theta_slope = -solve(self.cross_curvature)
        schur_complement = self.curvature + float(self.cross_curvature @ theta_slope)
        return OmegaProfile(1 / max(abs(schur_complement), _MIN_CURVATURE), theta_slope)


def compute_influence_correction(
    row_slopes: np.ndarray, log_odds: np.ndarray, weights: np.ndarray
) -> float:
    """Return the term that bounds each row's influence on ω, if it is added to the slope in ω.

    `row_slopes` are the rows' terms in the derivative of the log evidence along the profile. That
    of a wrong label grows with the score, so one far row could flatten a tail of the link. Rows
    whose label is far more certain than that of a typical informative row are down-weighted. They
    carry little information, and the factors read no label, so they add no bias.
    """

    def compute_variances(log_odds: np.ndarray) -> tuple[np.ndarray]:
        odds = compute_logistic_loss(log_odds)[1]
        return (odds / (1 + odds) ** 2,)

    [variances] = map_blocks(compute_variances, log_odds)
    typical_variance = weights @ variances**2 / (weights @ variances)
    factors = (variances / (_MIN_RELATIVE_VARIANCE * typical_variance)).clip(max=1)
    return float(row_slopes @ (1 - factors))


def compute_intercept_prior_slope(
    link: Link, scores: np.ndarray, weighted_information: np.ndarray
) -> float:
    """Return the slope in ω of the negative log density of the intercept's prior.

    That prior is flat in the log-odds, so its density is the link's slope at the informative rows.
    Were it flat in the score, the evidence of a rare class would grow as 1 / ω.
    """

    def differentiate_log_slopes(scores: np.ndarray) -> tuple[np.ndarray]:
        slopes = link.compute_log_odds_and_slope(scores, smoothed=True)[1]
        return (compute_omega_slopes(scores, smoothed=True)[1] / slopes,)

    [derivatives] = map_blocks(differentiate_log_slopes, scores)
    return -float(weighted_information @ derivatives / weighted_information.sum())


def compute_omega_step(
    label_loss: LabelLoss, omega: float, slope: float, variance: float, tolerance: float = 0.0
) -> float:
    """Return the feasible Newton step, or 0 if it is below `tolerance` standard errors."""
    assert label_loss.omega_prior is not None
    step = label_loss.omega_prior.limit_step(omega, -slope * variance)
    return step if abs(step) > tolerance * variance**0.5 else 0.0
