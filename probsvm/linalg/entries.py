"""Replacement of individual entries of a dense or sparse matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from probsvm.linalg.matrix import Matrix


class ColumnUpdate(NamedTuple):
    """The new `values` (k,), or one value, of a column in the rows with the indices `rows` (k,)."""

    column: int
    rows: np.ndarray
    values: np.ndarray | float


def replace_entries(X: Matrix, updates: Sequence[ColumnUpdate]) -> Matrix:
    """Return a copy of X with these disjoint updates, or X itself if they are all empty."""
    if not any(len(update.rows) for update in updates):
        return X
    columns, rows, values = map(
        np.concatenate, zip(*(np.broadcast_arrays(*update) for update in updates), strict=True)
    )
    if isinstance(X, np.ndarray):
        X = X.copy(order="K")
        X[rows, columns] = values
        return X
    old, new = (
        sparse.csr_array((np.asarray(entries, X.dtype).ravel(), (rows, columns)), X.shape)
        for entries in (X[rows, columns], values)
    )
    return X - old + new
