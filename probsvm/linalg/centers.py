"""Kernel centers that are means of disjoint groups of rows, and so are not rows themselves."""

import numpy as np

from probsvm.linalg.deduplication import deduplicate_rows
from probsvm.linalg.design_matrix import DesignMatrix, Scaling
from probsvm.linalg.matrix import Matrix
from probsvm.linalg.subsampling import select_spaced_indices

MIN_GROUP_SIZE = 3
"""The minimum number of distinct rows that a center averages."""
_SAMPLE_ROWS_PER_CENTER = 20
_POWER_ITERATIONS = 4


def compute_group_means(
    X: Matrix, scaling: Scaling, labels: np.ndarray, weights: np.ndarray, max_count: int
) -> np.ndarray:
    """Return at most `max_count` centers, in the units of X, divided evenly among the `labels`.

    A class with too few distinct rows for one center is merged with the other class.
    """
    design = DesignMatrix(X, scaling)
    index = deduplicate_rows(design, np.zeros(len(weights)), weights).index
    if len(index) < MIN_GROUP_SIZE:
        raise ValueError(
            f"A kernel fit needs {MIN_GROUP_SIZE} distinct rows, but X has {len(index)}."
        )
    classes = sorted((index[labels[index] == label] for label in np.unique(labels)), key=len)
    centers: list[np.ndarray] = []
    for k, members in enumerate(classes if len(classes[0]) >= MIN_GROUP_SIZE else [index]):
        count = min(
            (max_count - len(centers)) // (len(classes) - k), len(members) // MIN_GROUP_SIZE
        )
        members = members[select_spaced_indices(len(members), _SAMPLE_ROWS_PER_CENTER * count)]
        centers += _bisect_rows(design.take_rows(members).to_dense(), count)
    return scaling.center + scaling.scale * np.array(centers)


def _bisect_rows(rows: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the means of `count` groups of equal size, by splits along the principal axis."""
    mean = rows.mean(axis=0)
    if count == 1:
        return [mean]
    residuals = rows - mean
    projections = residuals @ residuals[np.vecdot(residuals, residuals).argmax()]
    for _ in range(_POWER_ITERATIONS):
        projections = residuals @ (projections @ residuals / (np.linalg.norm(projections) or 1.0))
    left, right = np.split(rows[np.argsort(projections)], [len(rows) * (count // 2) // count])
    return _bisect_rows(left, count // 2) + _bisect_rows(right, count - count // 2)
