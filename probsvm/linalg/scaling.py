"""Estimation of the centers and scales of the columns."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from probsvm.linalg.csr import to_canonical_csr
from probsvm.linalg.design_matrix import DesignMatrix, Scaling
from probsvm.linalg.matrix import Matrix, iter_row_slices, map_partitions


def fit_scaling(
    X: Matrix,
    weights: np.ndarray | None = None,
    *,
    center: bool = True,
    scale: bool = True,
    range_fraction: float = 0.1,
) -> Scaling:
    """Return the weighted means, and scales of max(standard deviation, `range_fraction` × range).

    The standard deviation alone would inflate rarely nonzero columns, such as word counts. Rows of
    weight 0 are ignored, and a constant column is centered to exactly 0.
    """
    m, n = X.shape
    weights = np.full(m, 1 / m) if weights is None else weights / weights.sum()
    parts = map_partitions(X, partial(_compute_unit_moments, with_variance=scale), weights)
    fractions, lows, highs, means, variances = map(np.array, zip(*parts, strict=True))
    low, half_ranges = lows.min(axis=0), highs / 2 - lows / 2
    half_range = highs.max(axis=0) / 2 - low / 2
    # Each partition's moments are converted to the units of the whole range.
    varies, midpoint = half_range > 0, low + half_range
    unit = np.where(varies, half_range, 1.0)
    ratios, fractions = half_ranges / unit, fractions / fractions.sum()
    means = (lows + half_ranges - midpoint) / unit + ratios * means
    mean = fractions @ means
    centers = midpoint + half_range * mean if center else np.zeros(n)
    if not scale:
        return Scaling(centers, np.ones(n))
    std = np.sqrt(fractions @ (ratios**2 * variances + (means - mean) ** 2))
    constant_scale, min_std = np.maximum(np.abs(low), 1.0), 2 * range_fraction
    # Data with over 90% of rarely nonzero columns is treated as text. There a word that is absent
    # from the training rows adds as much predictive variance as a word that occurs once.
    if np.mean(std < min_std) > 0.9:
        constant_scale *= range_fraction
    return Scaling(centers, np.where(varies, half_range * np.maximum(std, min_std), constant_scale))


def _compute_unit_moments(X: Matrix, weights: np.ndarray, with_variance: bool) -> tuple[Any, ...]:
    """Return the total weight, and the columns' minima, maxima, means and variances.

    The moments are those of the columns mapped to [−1, 1], where no square overflows or cancels.
    """
    low, high = compute_column_extremes(X, weights > 0)
    half_range, total = high / 2 - low / 2, weights.sum()
    varies = half_range > 0
    design = DesignMatrix(X, Scaling(low + half_range, np.where(varies, half_range, 1.0)))
    mean = np.where(varies, design.compute_weighted_sum(weights) / total, 0.0)
    squares = design.compute_gram_diagonal(weights) / total if with_variance else 0.0
    return total, low, high, mean, (squares - mean**2).clip(min=0)


def fit_approximate_centering(X: Matrix, weights: np.ndarray) -> Scaling:
    """Center on the mean of at most 256 rows of positive weight, without scaling.

    A free intercept absorbs any center, so this changes no fit. It preserves precision cheaply.
    """
    index = np.flatnonzero(weights)
    index = index[:: len(index) // 256 + 1]
    return Scaling(np.full(len(index), 1 / len(index)) @ X[index], np.ones(X.shape[1]))


def compute_column_extremes(X: Matrix, row_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and the maximum of each column, over the rows in `row_mask`."""
    if sparse.issparse(X):
        columns = to_canonical_csr(X)[np.flatnonzero(row_mask)].tocsc()
        return columns.min(axis=0).toarray(), columns.max(axis=0).toarray()
    low, high = np.full(X.shape[1], np.inf), np.full(X.shape[1], -np.inf)
    for rows in iter_row_slices(*X.shape):
        # NumPy reduces a few long columns far faster than many short rows.
        block = np.asfortranarray(X[rows] if row_mask[rows].all() else X[rows][row_mask[rows]])
        low = np.minimum(low, block.min(axis=0, initial=np.inf))
        high = np.maximum(high, block.max(axis=0, initial=-np.inf))
    return low, high
