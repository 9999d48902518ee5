"""The pairwise dependence of columns of any type."""

from itertools import combinations

import numpy as np

QUANTILE_BIN_COUNT = 5
MAX_LEVEL_COUNT = 20
"""The rarer levels of a categorical column share one bin."""


def compute_dependence(
    rows: np.ndarray, reference: np.ndarray, is_categorical: np.ndarray
) -> np.ndarray:
    """Return the matrix of Cramér's V, less the value that independent columns have on average.

    Numeric columns are binned at the quantiles of `reference`, so that the matrices of two tables
    are comparable. Missing values form one more bin.
    """
    codes = list(map(_bin_column, rows.T, reference.T, is_categorical))
    matrix = np.eye(len(codes))
    for i, j in combinations(range(len(codes)), 2):
        shape = codes[i].max() + 1, codes[j].max() + 1
        if min(shape) > 1:
            counts = np.bincount(codes[i] * shape[1] + codes[j], minlength=np.prod(shape))
            counts = counts.reshape(shape)
            phi_squared = np.sum(counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))) - 1
            bias = (shape[0] - 1) * (shape[1] - 1) / (len(rows) - 1)
            matrix[i, j] = matrix[j, i] = np.sqrt(max(phi_squared - bias, 0) / (min(shape) - 1))
    return matrix


def _bin_column(values: np.ndarray, reference: np.ndarray, is_categorical: bool) -> np.ndarray:
    """Return consecutive indices of the bins that are not empty."""
    observed = reference[~np.isnan(reference)]
    if is_categorical or len(observed) == 0:
        edges = np.arange(MAX_LEVEL_COUNT - 1.0)
    else:
        levels = np.arange(1, QUANTILE_BIN_COUNT) / QUANTILE_BIN_COUNT
        edges = np.quantile(observed, levels, method="lower")
        # An edge at the maximum would merge a frequent maximum with all values below it.
        below_maximum = observed[observed < observed.max()]
        edges = edges.clip(max=below_maximum.max()) if len(below_maximum) else edges
    bins = np.where(np.isnan(values), -1, edges.searchsorted(values))
    return np.unique(bins, return_inverse=True)[1]
