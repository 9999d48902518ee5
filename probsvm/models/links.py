"""Link functions, which map a score to the log-odds of the positive class.

These functions use only array methods, so one formula serves NumPy and JAX arrays alike.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from probsvm.serialization.schemas import declare_schema

Array = Any
"""A NumPy or a JAX array."""
KINKS, PIECE_SCORES = np.array([-1.0, 1.0]), np.array([-2.0, 0.0, 2.0])
"""The scores at which eq. 11 changes its slope, and one inside each of its linear pieces."""
SMOOTHING_WIDTH = 0.2
"""For Newton's method, each kink of eq. 11 is smoothed over this distance on either side."""


def compute_hinge(margin: Array, width: Array = None) -> Array:
    """Return the hinge loss ℓ(t) = max(0, 1 − t). Within `width` of t = 1 it is a parabola."""
    if width is None:
        return (1 - margin).clip(min=0)
    ramp = (1 + width - margin).clip(0, 2 * width)
    return ramp**2 * (1 / (4 * width)) + (1 - width - margin).clip(min=0)


def compute_log_odds(score: Array, omega: Array = 0.5, width: Array = None) -> Array:
    """Evaluate eq. 11: q(f) = (1 − ω) ℓ(−f) − ω ℓ(f)."""
    return (1 - omega) * compute_hinge(-score, width) - omega * compute_hinge(score, width)


def compute_log_odds_slope(score: Array, omega: Array = 0.5) -> Array:
    """Return dq/df, which is ω below −1, 1 − ω above 1, and 1 in between."""
    return (1 - omega) * (score > -1) + omega * (score < 1)


def compute_omega_slopes(scores: np.ndarray, smoothed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return dq/dω = −ℓ(−f) − ℓ(f), and its derivative in f. Neither depends on ω.

    `smoothed` is as in `Link.compute_log_odds_and_slope`.
    """
    excess = abs(scores) - 1
    slope = -2 - excess.clip(min=0)
    if not smoothed:
        return slope, -np.sign(scores) * (excess >= 0)
    ramp = (excess / (2 * SMOOTHING_WIDTH) + 1 / 2).clip(0, 1)
    return slope - SMOOTHING_WIDTH * np.minimum(ramp, 1 - ramp) ** 2, -np.sign(scores) * ramp


def compute_error_rate(score: Array, omega: Array = 0.5) -> Array:
    """Return the probability of the less probable class: the error rate of eq. 12 at `score`."""
    odds = score.__array_namespace__().exp(-abs(compute_log_odds(score, omega)))
    return odds / (1 + odds)


def compute_weighted_hinge(
    score: Array, sign: Array, omega: Array = 0.5, width: Array = None
) -> Array:
    """Return the negated exponent of eq. 4: ωʸ ℓ(y f), with ω⁺ = ω and ω⁻ = 1 − ω."""
    return (omega * (sign > 0) + (1 - omega) * (sign < 0)) * compute_hinge(sign * score, width)


def compute_class_factors(scores: np.ndarray, omega: Array) -> np.ndarray:
    """Return exp(−ωʸ ℓ(y f)) along a new first axis, the positive class first. They sum to M(f)."""
    return np.exp([-compute_weighted_hinge(scores, sign, omega) for sign in (1, -1)])


@declare_schema("Link", "omega logistic")
@dataclass(frozen=True)
class Link:
    """A map from scores to log-odds: eq. 11 at `omega`, or the identity if `logistic`."""

    omega: float = 0.5
    logistic: bool = False

    def swap_classes(self) -> "Link":
        """Return the link that maps −f to the log-odds of the negative class."""
        return Link(1 - self.omega, self.logistic)

    def compute_log_odds(self, scores: np.ndarray, width: Array = None) -> np.ndarray:
        return scores if self.logistic else compute_log_odds(scores, self.omega, width)

    def compute_log_odds_and_slope(
        self, scores: np.ndarray, smoothed: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the log-odds and their derivative. If `smoothed`, parabolas replace the kinks."""
        log_odds = self.compute_log_odds(scores, SMOOTHING_WIDTH if smoothed else None)
        if self.logistic:
            return log_odds, np.ones_like(log_odds)
        if not smoothed:
            return log_odds, compute_log_odds_slope(scores, self.omega)
        slope, ramp_slope = np.zeros_like(log_odds), 1 / (2 * SMOOTHING_WIDTH)
        for side, jump in ((1, 1 - self.omega), (-1, self.omega)):
            ramp = (scores * (side * ramp_slope) + (1 / 2 + ramp_slope)).clip(0, 1)
            slope += jump * ramp
        return log_odds, slope
