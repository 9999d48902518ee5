"""Sentinel values, such as 999 for an unknown age: their detection and their encoding."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from probsvm.linalg.entries import ColumnUpdate, replace_entries
from probsvm.linalg.matrix import Matrix, take_dense_columns
from probsvm.serialization.schemas import declare_schema

_DISTANCE_RATIO, _CHANCE_COUNT = 8.0, 4
"""A sentinel in k rows is 8 (1 + 4 / k) times farther from the center than nearly all other values.
The factor exceeds 8 because a few rows in a long tail can be equal by chance."""
_MAX_SIMILAR_VALUES = 4
"""More distinct values than 996 to 999 at a similar distance are a cluster of measurements."""
_MAX_INTERMEDIATE_RATIO = 0.1
"""The rows between a sentinel and the other values, as a fraction of the sentinel's rows."""


@declare_schema("Sentinels", "index values fills")
@dataclass(frozen=True, eq=False)
class Sentinels:
    """In feature `index[k]`, `values[k]` becomes `fills[k]` and sets the k-th added indicator."""

    index: np.ndarray
    values: np.ndarray
    fills: np.ndarray

    def encode(self, X: Matrix) -> Matrix:
        """Return a copy of X with the sentinels imputed and their indicators appended."""
        with np.errstate(over="ignore"):
            indicators = take_dense_columns(X, self.index) == self.values.astype(X.dtype)
        rows = map(np.flatnonzero, indicators.T)
        X = replace_entries(X, list(map(ColumnUpdate, self.index, rows, self.fills)))
        if isinstance(X, np.ndarray):
            return np.hstack([X, indicators])
        return sparse.hstack([X, sparse.csr_array(indicators)], format="csr")


def find_sentinels(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the mask of the sentinels among a column's sorted distinct `values`.

    The center is the median of the distinct values, which no sentinel moves by being frequent.
    """
    distances = np.abs(values / 2 - values[(len(values) - 1) // 2] / 2)
    order = np.argsort(distances, kind="stable")
    ranked, cumulative = distances[order], np.append(0, np.cumsum(counts[order]))
    # A majority of zeros is the background of sparse data.
    is_sentinel = (counts >= 2) & ((values != 0) | (counts < counts.sum() / 2))
    repeated, ratios = (
        distances[is_sentinel],
        _DISTANCE_RATIO * (1 + _CHANCE_COUNT / counts[is_sentinel]),
    )
    near, intermediate = (ranked.searchsorted(repeated / r, "right") for r in (ratios, 2))
    similar_count = (ranked / 2).searchsorted(repeated, "right") - intermediate
    intermediate_rows = cumulative[intermediate] - cumulative[near]
    is_sentinel[is_sentinel] = (
        (near >= max(len(values) / 2, 2))
        & (similar_count <= _MAX_SIMILAR_VALUES)
        & (intermediate_rows <= _MAX_INTERMEDIATE_RATIO * counts[is_sentinel])
    )
    return is_sentinel
