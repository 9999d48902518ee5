"""A classifier's held-out confusion matrix, split by the confidence of each prediction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from probsvm.inference.solvers.class_fractions import Moments, infer_fractions
from probsvm.serialization.schemas import declare_schema

_LEVEL_COUNT, _LEVEL_WIDTH = 16, 0.2
"""The levels are evenly spaced in asinh of the log-odds of the top two classes, up to 10.

Stored counts refer to these values, so changing them needs a new file format.
"""


@declare_schema("Confusion", "counts")
@dataclass(frozen=True, eq=False)
class Confusion:
    """The number of held-out rows (K, K, levels) by true class, predicted class and confidence."""

    counts: np.ndarray

    @classmethod
    def from_predictions(
        cls, log_likelihoods: np.ndarray, codes: np.ndarray, counts: np.ndarray
    ) -> Self:
        """Count rows, given their classes and their log probabilities under equal class priors."""
        shape = (log_likelihoods.shape[1],) * 2 + (_LEVEL_COUNT,)
        bins = codes * (shape[1] * _LEVEL_COUNT) + _assign_bins(log_likelihoods)
        return cls(np.bincount(bins, counts, np.prod(shape)).reshape(shape))

    def infer_fractions(self, log_likelihoods: np.ndarray) -> Moments:
        """Return the posterior of the class fractions among unlabeled rows (m, K)."""
        counts = self.counts.reshape(len(self.counts), -1)
        observed = np.bincount(_assign_bins(log_likelihoods), minlength=counts.shape[1])
        return infer_fractions(counts, observed, self._compute_bin_likelihoods())

    def _compute_bin_likelihoods(self) -> np.ndarray:
        """Return each class's likelihood (bins, K) in each bin, relative to the predicted class's.

        The level gives it for the class that is most often mistaken for the predicted one. The
        other classes follow in proportion to their error rates, with pseudocounts of 0.5.
        """
        matrix, identity = self.counts.sum(axis=2), np.eye(len(self.counts))
        error_rates = (1 - identity) * (matrix.T + 0.5) / matrix.sum(axis=1)
        error_rates /= error_rates.max(axis=1, keepdims=True)
        odds = np.exp(-np.sinh((np.arange(_LEVEL_COUNT) + 0.5) * _LEVEL_WIDTH))
        likelihoods = identity[:, None] + odds[:, None] * error_rates[:, None]
        return likelihoods.reshape(-1, len(matrix))


def _assign_bins(log_likelihoods: np.ndarray) -> np.ndarray:
    """Return each row's index (m,) into the flattened (predicted class, level) array."""
    # A loop over the classes is several times faster than reductions along the short axis.
    predicted = np.zeros(len(log_likelihoods), int)
    first, second = log_likelihoods[:, 0], np.array(-np.inf)
    for code, column in enumerate(log_likelihoods.T[1:], start=1):
        predicted = np.maximum(predicted, code * (column > first))
        first, second = np.maximum(first, column), np.maximum(second, np.minimum(first, column))
    levels = (np.arcsinh(first - second) / _LEVEL_WIDTH).clip(max=_LEVEL_COUNT - 1)
    return predicted * _LEVEL_COUNT + levels.astype(int)
