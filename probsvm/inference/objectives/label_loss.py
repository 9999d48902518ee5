"""The negative log-likelihood of the labels given the rows (eq. 10)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from probsvm.inference.objectives.hinge_loss import SmoothFunction, build_quadratic
from probsvm.inference.objectives.omega_prior import OmegaPrior
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.models.links import Link, compute_omega_slopes

_BLOCK_SIZE = 2**14
"""The number of scores processed at once, so that every temporary array stays in the cache."""
_MAX_LOG_ODDS = 300
"""The limit on |log-odds| that keeps exp(−|log-odds|) far from the slow subnormal range."""


def compute_logistic_loss(margins: Any) -> tuple[Any, Any]:
    """Compute a label's negative log-probability under eq. 10, for NumPy or JAX arrays.

    Parameters
    ----------
    margins
        The log-odds of the observed labels.

    Returns
    -------
    loss
        log(1 + exp(−margins)).
    minority_odds
        exp(−|margins|), the odds of the less probable label. This single exponential cannot
        overflow, and also determines both derivatives of the loss.
    """
    xp = margins.__array_namespace__()
    minority_odds = xp.exp(-abs(margins).clip(max=_MAX_LOG_ODDS))
    # log(1 + x) in place of log1p(x), which XLA does not vectorize.
    return (abs(margins) - margins) / 2 + xp.log(1 + minority_odds), minority_odds


def map_blocks(function: Callable[..., tuple], *vectors: np.ndarray) -> tuple[np.ndarray, ...]:
    """Apply an elementwise `function` that returns several vectors, to one block at a time."""
    row_count = len(vectors[0])
    if row_count <= _BLOCK_SIZE:
        return function(*vectors)
    results: tuple[np.ndarray, ...] = ()
    for start in range(0, row_count, _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        parts = function(*(vector[block] for vector in vectors))
        results = results or tuple(np.empty(row_count) for _ in parts)
        for result, part in zip(results, parts, strict=True):
            result[block] = part
    return results


def compute_omega_rows(
    weights: np.ndarray,
    column: np.ndarray,
    score_gradients: np.ndarray,
    information: np.ndarray,
    log_slope_derivatives: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's slope in ω, its curvature in ω, and its mixed derivative in ω and f.

    `column` holds the change in each score that has the same effect on the log-odds as a unit
    change in ω. `log_slope_derivatives` are those in ω of the logarithm of the link's slope.
    """
    gradients, products = weights * score_gradients, weights * information * column
    # Beyond the margin, ω multiplies theta. Fisher scoring omits the second term that this
    # product contributes, and then oscillates unless theta's prior is negligible.
    return -gradients * column, products * column, products - gradients * log_slope_derivatives


class LossEvaluation(NamedTuple):
    """A `LabelLoss` evaluated at one theta and one link.

    Attributes
    ----------
    theta : (d,)
    scores : (m,)
    loss
        The negative weighted log-likelihood.
    score_gradients : (m,)
        The derivative of each row's log-likelihood with respect to its score, before weighting.
    information : (m,)
        Each row's Fisher information, before weighting. Unlike the loss's second derivative it is
        never negative, though eq. 10 is not log-concave at y·f = −1. Away from the link's kinks
        the two are equal.
    rounded
        Whether the link's kinks were rounded.
    """

    theta: np.ndarray
    scores: np.ndarray
    loss: float
    score_gradients: np.ndarray
    information: np.ndarray
    rounded: bool
    link: Link


class LossDerivatives(NamedTuple):
    """The derivatives of a `LabelLoss` in (theta, ω). Those in ω are 0 unless it is learned.

    Attributes
    ----------
    gradient : (d + 1,)
    hessian : (d + 1, d + 1), or only its last row (1, d + 1)
        Its block for theta is the Fisher information.
    """

    gradient: np.ndarray
    hessian: np.ndarray


@dataclass(frozen=True)
class LabelLoss:
    """−Σᵢ weightᵢ log p(signᵢ | fᵢ), with the scores f = design @ theta + offset.

    Attributes
    ----------
    signs : (m,)
        +1.0 or −1.0.
    weights : (m,)
        Non-negative.
    offset : float or (m,)
    omega_prior
        If not None, the solvers learn ω under this prior, starting from that of `link`.
    remainder
        A function of (theta, ω) that is added to the loss: see `approximate_other_rows`.
    """

    design: DesignMatrix
    signs: np.ndarray
    weights: np.ndarray
    link: Link = field(default_factory=Link)
    offset: np.ndarray | float = 0.0
    omega_prior: OmegaPrior | None = None
    remainder: SmoothFunction | None = None

    def evaluate(
        self,
        theta: np.ndarray,
        rounded: bool = False,
        omega: float | None = None,
        scores: np.ndarray | None = None,
    ) -> LossEvaluation:
        """Evaluate the loss and its derivatives, with the link's kinks smoothed if `rounded`.

        `omega` replaces that of `link`. Giving the `scores` of `theta` saves a pass over X.
        """
        link = self.link if omega is None else Link(omega, self.link.logistic)
        scores = self.design.compute_scores(theta) + self.offset if scores is None else scores

        def evaluate_rows(scores: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, ...]:
            log_odds, slope = link.compute_log_odds_and_slope(scores, rounded)
            margins = signs * log_odds
            losses, minority_odds = compute_logistic_loss(margins)
            slope /= 1 + minority_odds
            gradients = signs * slope * np.maximum(minority_odds, margins <= 0)
            return losses, gradients, slope**2 * minority_odds

        losses, gradients, information = map_blocks(evaluate_rows, scores, self.signs)
        loss = self.weights @ losses
        if self.remainder:
            loss += self.remainder(np.append(theta, link.omega))[0]
        return LossEvaluation(theta, scores, loss, gradients, information, rounded, link)

    def compute_gradient(self, point: LossEvaluation) -> np.ndarray:
        """Compute the gradient of the loss with respect to theta."""
        return self.compute_derivatives(point, with_information=False).gradient[:-1]

    def compute_derivatives(
        self, point: LossEvaluation, with_information: bool = True
    ) -> LossDerivatives:
        """Compute the gradient and the Hessian in one pass over X."""

        def differentiate_rows(scores: np.ndarray, *rows: np.ndarray) -> tuple[np.ndarray, ...]:
            slopes = point.link.compute_log_odds_and_slope(scores, point.rounded)[1]
            omega_slopes, mixed_derivatives = compute_omega_slopes(scores, point.rounded)
            weights, gradients, information = rows
            return compute_omega_rows(
                weights, omega_slopes / slopes, gradients, information, mixed_derivatives / slopes
            )

        size = len(point.theta) + 1
        gradient, hessian = np.zeros(size), np.zeros((size if with_information else 1, size))
        vectors = [self.weights * point.score_gradients]
        if self.omega_prior:
            rows = point.scores, self.weights, point.score_gradients, point.information
            slopes, curvatures, cross_terms = map_blocks(differentiate_rows, *rows)
            gradient[-1], hessian[-1, -1] = slopes.sum(), curvatures.sum()
            vectors.append(cross_terms)
        gram_weights = self.weights * point.information if with_information else None
        sums, gram = self.design.compute_moments(vectors, gram_weights)
        gradient[:-1], hessian[-1, :-1] = -sums[0], sums[1] if self.omega_prior else 0
        if with_information:
            hessian[:-1, :-1], hessian[:, -1] = gram, hessian[-1]
        if self.remainder:
            _, slopes, curvatures = self.remainder(np.append(point.theta, point.link.omega))
            gradient, hessian = gradient + slopes, hessian + curvatures[-len(hessian) :]
        return LossDerivatives(gradient, hessian)

    def take_rows(self, index: np.ndarray) -> "LabelLoss":
        """Return the loss of the rows that an index array selects."""
        return replace(
            self,
            design=self.design.take_rows(index),
            signs=self.signs[index],
            weights=self.weights[index],
            offset=np.broadcast_to(self.offset, len(self.signs))[index],
        )

    def approximate_other_rows(
        self, index: np.ndarray, point: LossEvaluation, derivatives: LossDerivatives
    ) -> "LabelLoss":
        """Return the loss of the rows `index`, plus the others' quadratic expansion at `point`."""
        subset, omega = self.take_rows(index), point.link.omega
        subset_point = subset.evaluate(point.theta, point.rounded, omega, point.scores[index])
        gradient, hessian = subset.compute_derivatives(subset_point)
        remainder = build_quadratic(
            derivatives.hessian - hessian,
            np.append(point.theta, omega),
            derivatives.gradient - gradient,
            point.loss - subset_point.loss,
        )
        return replace(subset, remainder=remainder)
