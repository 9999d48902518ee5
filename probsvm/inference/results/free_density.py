"""The implied prior and Bayes error of eq. 4 for a free h.

Let M(f) = exp(−ω ℓ(f)) + exp(−(1 − ω) ℓ(−f)). For any distribution g of the rows, h ∝ g / M(f)
makes eq. 4 equal to g(x) · p(y | x). The integrals of eq. 5 are then sums over the training scores.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, softmax

from probsvm.models import links
from probsvm.serialization.schemas import declare_schema

_BINS_PER_UNIT = 64
"""Bins are evenly spaced in asinh of the score, with edges at the kinks ±1."""
_MAX_TILT = 50.0


@declare_schema("FreeDensity", "scores masses")
@dataclass(frozen=True, eq=False)
class FreeDensity:
    """The distribution of the score under h, as the mean score and the mass (k,) of each bin.

    Leading axes of both are a batch of distributions, which broadcasts with each `omega`.
    """

    scores: np.ndarray
    masses: np.ndarray

    @classmethod
    def from_scores(cls, scores: Any, weights: Any, omega: float, class_rate: float) -> Self:
        """Bin the training scores, and tilt them so that the class prior equals `class_rate`."""
        scores, weights = scores[weights > 0], weights[weights > 0]
        bins = np.floor(np.arcsinh(scores) * (_BINS_PER_UNIT / np.arcsinh(1))).astype(int)
        bins -= bins.min()
        totals = np.bincount(bins, weights)
        means, totals = np.bincount(bins, weights * scores)[totals > 0], totals[totals > 0]
        means /= totals
        probabilities = expit(links.compute_log_odds(means, omega))

        def compute_masses(tilt: float) -> np.ndarray:
            return softmax(np.log(totals) + tilt * probabilities)

        def compute_residual(tilt: float) -> float:
            return compute_masses(tilt) @ probabilities - class_rate

        # Nearly constant scores cannot be tilted to the class rate, and already nearly give it.
        is_attainable = compute_residual(-_MAX_TILT) < 0 < compute_residual(_MAX_TILT)
        tilt = brentq(compute_residual, -_MAX_TILT, _MAX_TILT) if is_attainable else 0.0
        return cls.from_row_masses(means, compute_masses(tilt), omega)

    @classmethod
    def from_row_masses(cls, scores: np.ndarray, row_masses: np.ndarray, omega: Any) -> Self:
        """Return the h under which the model at `omega` gives the `scores` these masses."""
        return cls(scores, row_masses / _compute_class_weights(scores, omega).sum(axis=0))

    def compute_row_masses(self, omega: Any) -> np.ndarray:
        """Return the unnormalized mass of each bin under the model at `omega`."""
        return self.masses * _compute_class_weights(self.scores, omega).sum(axis=0)

    def compute_prior_log_odds(self, omega: np.ndarray) -> np.ndarray:
        """Return the log-odds of eq. 8 at each `omega`."""
        positive, negative = np.vecdot(_compute_class_weights(self.scores, omega), self.masses)
        return np.log(positive) - np.log(negative)

    def compute_bayes_error(self, omega: np.ndarray) -> np.ndarray:
        """Return the error rate of eq. 12 at each `omega`."""
        errors = np.vecdot(_compute_class_weights(self.scores, omega).min(axis=0), self.masses)
        return errors / self.compute_row_masses(omega).sum(axis=-1)


def _compute_class_weights(scores: np.ndarray, omega: Any) -> np.ndarray:
    """Return exp(−ωʸ ℓ(y f)) of shape (2, *omega.shape, k), the positive class first."""
    return links.compute_class_factors(scores, np.expand_dims(omega, -1))
