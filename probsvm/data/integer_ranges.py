"""The ranges of the integer and boolean columns of a data frame."""

from typing import Any

import numpy as np

from probsvm.data.frames import convert_to_pandas
from probsvm.data.outliers import RobustRows
from probsvm.linalg.design_matrix import MAX_DENSE_COLUMNS


def find_integer_ranges(
    X: Any, rows: RobustRows, selection: np.ndarray | slice
) -> dict[str, tuple]:
    """Return `integer_ranges` of the rows of X in `selection`, excluding sentinels and outliers.

    Each minimum and maximum has the type of its column: bool, int or float.
    """
    names, ranges = rows.columns.names or (), {}
    if not 0 < len(names) <= MAX_DENSE_COLUMNS:
        return {}
    index_by_name = {name: j for j, name in enumerate(names)}
    for name, column in convert_to_pandas(X).items():
        if str(name) in index_by_name and column.dtype.kind in "biuf":
            cells = column.array[selection]
            values = np.asarray(cells[~cells.isna()])
            bounds = rows.inlier_ranges.get(index_by_name[str(name)])
            inliers = values.clip(*bounds) if bounds else values
            if np.array_equal(inliers, np.floor(inliers)):
                extremes = np.array([inliers.min(), inliers.max()]).astype(values.dtype)
                ranges[str(name)] = tuple(extremes.tolist())
    return ranges
