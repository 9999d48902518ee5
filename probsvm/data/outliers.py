"""Bounds on the influence of outliers in training data. No target is read.

One extreme value would determine its column's scale, and its loss would shrink the column's weight.
So each column has a radius around its median, a training value beyond it is clipped, and the row
gets a lower weight. Both change continuously as that value moves.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from probsvm.data.cells import format_items
from probsvm.data.columns import ColumnEncoder
from probsvm.data.dataset import to_frequency_weights
from probsvm.data.sentinels import Sentinels, find_sentinels
from probsvm.linalg.entries import ColumnUpdate, replace_entries
from probsvm.linalg.matrix import (
    Matrix,
    iter_dense_columns,
    map_partitions,
    to_dense,
    transform_rows,
)
from probsvm.linalg.scaling import compute_column_extremes
from probsvm.utils.exceptions import warn_caller

_RADIUS_MULTIPLE, _TAIL_FRACTION, _SUPPORTED_MULTIPLE = 4.0, 0.02, 1.5
"""The radius is 4 times the 98th percentile of the distances, or 1.5 times the third largest."""
_MAX_OUTLIER_FRACTION = 0.05
"""More rows than this beyond an empty interval are a cluster of valid values."""
_OUTLIER_WEIGHT = 0.25
"""The minimum weight of a column's k outliers is this over √k. Where their labels contradict the
trend they then move a coefficient by about one standard error, and where they agree they set it."""
_MIN_VARYING_ROWS, _MIN_VARYING_FRACTION = 15, 0.01
"""A column that differs from its mode in fewer rows, such as a rare word's, has no outliers."""
_SAMPLE_SIZE = 512
_COUNT_TOLERANCE = 1e-9


class RobustRows(NamedTuple):
    """Training rows whose influence on a fit is bounded.

    Attributes
    ----------
    encoded, clipped : (m, n + sentinels)
        `columns.read` of the rows, and the same with each outlier clipped to its column's radius.
    influence : (m,)
        The multiplier of each clipped row's weight, in (0, 1].
    radius_fraction : (m,)
        The minimum, over a row's outliers, of the radius over the distance. 1 without outliers.
    inlier_ranges
        By feature with sentinels or outliers, the minimum and maximum of its other values.
    """

    encoded: Matrix
    clipped: Matrix
    columns: ColumnEncoder
    influence: np.ndarray
    radius_fraction: np.ndarray
    inlier_ranges: dict[int, tuple[float, float]]

    @classmethod
    def from_unchanged(cls, X: Matrix, columns: ColumnEncoder) -> "RobustRows":
        """Return X with the full weight in every row."""
        return cls(X, X, columns, np.ones(X.shape[0]), np.ones(X.shape[0]), {})

    def compute_regression_influence(self) -> np.ndarray:
        """Return the multipliers for `encoded`, which reach 0 at twice the radius.

        A probability saturates, so a clipped row keeps its label. A numeric target does not.
        """
        return (2 - 1 / self.radius_fraction.clip(min=0.5)) ** 2


def validate_robust(robust: object) -> bool:
    """Return the argument `robust`, or raise if it is not a boolean."""
    if not isinstance(robust, bool | np.bool):
        raise ValueError(f"robust must be True or False, but got {robust!r}.")
    return bool(robust)


def bound_outliers(X: Matrix, columns: ColumnEncoder, weights: np.ndarray) -> RobustRows:
    """Encode the sentinels of the training matrix X, and bound the influence of its outliers."""
    counts, result = to_frequency_weights(weights), RobustRows.from_unchanged(X, columns)
    averages = None if columns.averages is None else columns.averages.copy()
    imputed, clipped, sentinels, notes = {}, {}, [], []
    candidates = _find_candidate_columns(X, columns, counts)
    for j, values in zip(candidates, iter_dense_columns(X, candidates), strict=True):
        is_missing = columns.flag_imputed_values(j, values)
        distinct, totals = _count_values(values, counts * ~is_missing)
        if not _has_enough_variation(totals):
            continue
        is_sentinel = find_sentinels(distinct, totals)
        is_observed = ~(is_missing | np.isin(values, distinct[is_sentinel]))
        center, radius = _fit_radius(distinct[~is_sentinel], totals[~is_sentinel])
        bounded = values.clip(center - radius, center + radius)
        rows = np.flatnonzero(is_observed & (bounded != values))
        if not (is_sentinel.any() or counts[rows].any()):
            continue

        inliers = values[is_observed & (bounded == values) & (counts > 0)]
        result.inlier_ranges[j] = inliers.min(), inliers.max()
        mean = bounded @ (counts * is_observed / (counts @ is_observed))
        if averages is not None:
            averages[j] = mean
        if is_missing.any():
            imputed[j] = values[is_missing.argmax()], mean
        for value, total in zip(distinct[is_sentinel], totals[is_sentinel], strict=True):
            sentinels.append((j, value, mean))
            notes.append(
                f"Column {_get_name(columns, j)!r}: the value {value:.15g} occurs in {total:,.0f} "
                "rows and is treated as missing."
            )
        if counts[rows].any():
            clipped[j] = center - radius, center + radius
            fractions = radius / np.abs(values[rows] - center)
            min_weight = _OUTLIER_WEIGHT / np.sqrt(max(counts[rows] @ (1 - fractions), 1))
            np.minimum.at(result.influence, rows, fractions.clip(min=min_weight))
            np.minimum.at(result.radius_fraction, rows, fractions)

    encoder = Sentinels(*map(np.array, zip(*sentinels, strict=True))) if sentinels else None
    column_count, columns = X.shape[1] + len(sentinels), replace(columns, averages=averages)
    X = transform_rows(X, encoder.encode, column_count) if encoder else X
    X = transform_rows(X, partial(_replace_values, imputed), column_count)
    clipped_X = transform_rows(X, partial(_clip_values, clipped), column_count)
    if encoder:
        warn_caller(f"{' '.join(notes)} To keep such values, pass robust=False.")
        means = np.sum(map_partitions(clipped_X, _sum_rows, counts / counts.sum()), axis=0)
        columns = columns.with_sentinels(encoder, means)
    if clipped:
        names = format_items(_get_name(columns, j) for j in clipped)
        row_count = counts @ (result.influence < 1)
        notes.append(f"Outliers in columns {names} reduce the weight of {row_count:,.0f} rows.")
    columns = replace(columns, notes=(*columns.notes, *notes))
    return result._replace(encoded=X, clipped=clipped_X, columns=columns)


def _get_name(columns: ColumnEncoder, index: int) -> str | int:
    return columns.names[index] if columns.names else index


def _replace_values(replacements: dict[int, tuple[float, float]], X: Matrix) -> Matrix:
    """In each column of `replacements`, replace the first value by the second."""
    pairs = zip(replacements.items(), iter_dense_columns(X, list(replacements)), strict=True)
    updates = [ColumnUpdate(j, np.flatnonzero(x == old), new) for (j, (old, new)), x in pairs]
    return replace_entries(X, updates)


def _clip_values(bounds: dict[int, tuple[float, float]], X: Matrix) -> Matrix:
    """Clip each column of `bounds` to that interval."""
    updates = []
    for j, values in zip(bounds, iter_dense_columns(X, list(bounds)), strict=True):
        rows = np.flatnonzero((values < bounds[j][0]) | (values > bounds[j][1]))
        updates.append(ColumnUpdate(j, rows, values[rows].clip(*bounds[j])))
    return replace_entries(X, updates)


def _sum_rows(X: Matrix, weights: np.ndarray) -> np.ndarray:
    return weights @ X


def _sample_columns(
    index: np.ndarray, X: Matrix, repeats: np.ndarray, has_weight: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the minima and maxima of the columns `index`, and each row `repeats` times."""
    X, rows = X if len(index) == X.shape[1] else X[:, index], np.flatnonzero(repeats)
    return *compute_column_extremes(X, has_weight), to_dense(X[rows.repeat(repeats[rows])])


def _find_candidate_columns(X: Matrix, columns: ColumnEncoder, counts: np.ndarray) -> list[int]:
    """Return the columns in which a row sample does not rule out outliers, to sort only those."""
    is_eligible = columns.flag_numeric_features()
    if sparse.issparse(X):
        is_eligible &= counts @ (X != 0) >= _get_min_varying_count(counts)
    if not len(index := np.flatnonzero(is_eligible)):
        return []
    cumulative = np.cumsum(counts)
    midpoints = (np.arange(_SAMPLE_SIZE) + 0.5) * (cumulative[-1] / _SAMPLE_SIZE)
    repeats = np.bincount(cumulative.searchsorted(midpoints), minlength=len(counts))
    parts = map_partitions(X, partial(_sample_columns, index), repeats, counts > 0)
    lows, highs, rows = zip(*parts, strict=True)
    # Halved values have finite differences.
    sample = np.vstack([*rows, np.min(lows, axis=0), np.max(highs, axis=0)]).T / 2
    sample.sort()
    distances, steps = np.sort(np.abs(sample - sample[:, [_SAMPLE_SIZE // 2]])), np.diff(sample)
    # Each test is well below the exact one, which allows for the error of the sample.
    ranges = sample[:, -1] - sample[:, 0]
    is_candidate = steps.max(axis=1) > ranges / 3
    is_candidate |= distances[:, -1] / 3.5 > distances[:, int(0.92 * _SAMPLE_SIZE)]
    # No value is extreme in a column of a few equal steps, such as an indicator or a small count.
    is_candidate &= ranges / 4 > steps.min(axis=1, where=steps > 0, initial=np.inf)
    return index[is_candidate].tolist()


def _get_min_varying_count(counts: np.ndarray) -> float:
    return max(_MIN_VARYING_ROWS, _MIN_VARYING_FRACTION * counts.sum())


def _has_enough_variation(counts: np.ndarray) -> bool:
    """Return whether enough rows differ from the most frequent value, given each value's count."""
    return bool(counts.sum() - counts.max() >= _get_min_varying_count(counts))


def _count_values(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values of positive count, and the total count of each."""
    values, counts = values[counts > 0], counts[counts > 0]
    if np.all(counts == 1):
        return np.unique(values, return_counts=True)  # Several times faster than with the inverse.
    distinct, inverse = np.unique(values, return_inverse=True)
    return distinct, np.bincount(inverse, counts)


def _fit_radius(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Return the median of sorted distinct `values`, and the distance at which outliers begin.

    The quantiles exclude the rows at the median, so that a column of mostly zeros is judged by its
    other values. They exclude the farthest row too, which therefore never sets its own radius.
    """
    middle = np.cumsum(counts).searchsorted(counts.sum() / 2 * (1 - _COUNT_TOLERANCE))
    center = float(values[middle])
    if not _has_enough_variation(counts):
        return center, np.inf
    distances = np.abs(np.delete(values, middle) - center)
    order = np.argsort(distances, kind="stable")[::-1]
    distances, ranks = distances[order], np.cumsum(np.delete(counts, middle)[order])

    def find_index(excluded_count: float) -> int:
        return int(ranks.searchsorted(max(excluded_count, 1) * (1 + _COUNT_TOLERANCE)))

    # Rows in a heavy tail are not outliers if others are nearly as far.
    radius = max(
        _RADIUS_MULTIPLE * distances[find_index(_TAIL_FRACTION * ranks[-1])],
        _SUPPORTED_MULTIPLE * distances[find_index(2)],
    )
    # That does not hold beyond an empty interval. This limit is 4 times the interval's start if its
    # end is at least that far, and grows rapidly as the interval narrows.
    tail = distances[: find_index(_MAX_OUTLIER_FRACTION * ranks[-1]) + 1]
    narrowness = (_RADIUS_MULTIPLE * tail[1:] / tail[:-1]).clip(min=1)
    return center, float(np.min(_RADIUS_MULTIPLE * tail[1:] * narrowness**4, initial=radius))
