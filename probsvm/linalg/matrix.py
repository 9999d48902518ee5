"""The only operations on a raw matrix X besides those of `DesignMatrix` and the kernels."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
from scipy import sparse

from probsvm.linalg.partitions import CLIENT_COLUMNS, PartitionedRows

type Matrix = np.ndarray | sparse.csr_array | sparse.csr_matrix

_BLOCK_ENTRIES = 2**16
"""The number of entries in a block of rows, which fits in the processor's cache."""


def to_dense(X: Matrix, dtype: type | None = np.float64) -> np.ndarray:
    """Convert X to a dense array. `dtype=None` keeps its dtype."""
    return np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), dtype)


def iter_dense_columns(X: Matrix | PartitionedRows, columns: Sequence[int]) -> Iterator[np.ndarray]:
    """Yield these columns as float64 vectors. Partitioned X takes a pass for every few of them."""
    if isinstance(X, PartitionedRows):
        for batch in batched(columns, CLIENT_COLUMNS):
            parts = X.map(partial(take_dense_columns, columns=np.array(batch)))
            yield from (np.concatenate([part[:, k] for part in parts]) for k in range(len(batch)))
    elif isinstance(X, np.ndarray):
        yield from (X[:, column].astype(np.float64) for column in columns)
    elif len(columns):
        selected = sparse.csc_array(X[:, columns])
        yield from (to_dense(selected[:, [k]])[:, 0] for k in range(len(columns)))


def take_rows(X: Matrix | PartitionedRows, index: Any) -> Matrix:
    """Return the raw rows that an index array selects or, for X in memory, a mask or a slice."""
    return X.fetch_rows(index, stack_rows) if isinstance(X, PartitionedRows) else X[index]


def map_partitions(X: Matrix | PartitionedRows, function: Callable, *vectors: np.ndarray) -> list:
    """Return `function(partition, *its entries of vectors)` for each. X in memory is just one."""
    return X.map(function, *vectors) if isinstance(X, PartitionedRows) else [function(X, *vectors)]


def transform_rows(X: Any, function: Callable[[Matrix], Matrix], column_count: int) -> Matrix:
    """Apply a row-wise `function` that returns `column_count` columns: lazily if partitioned."""
    return X.transform(function, column_count) if isinstance(X, PartitionedRows) else function(X)


def iter_row_slices(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield consecutive slices that divide the rows of a matrix into blocks."""
    # Matrix products are efficient on blocks that have at least as many rows as columns.
    step = max(_BLOCK_ENTRIES // max(column_count, 1), min(column_count, 1024))
    return (slice(start, start + step) for start in range(0, row_count, step))


def take_dense_columns(X: Matrix, columns: np.ndarray) -> np.ndarray:
    """Return the given columns of X as a dense array."""
    return to_dense(X[:, columns])


def stack_rows(matrices: list[Any]) -> Matrix:
    """Concatenate the rows of the matrices. The result is sparse if any of them is."""
    if any(map(sparse.issparse, matrices)):
        return sparse.vstack(list(map(sparse.csr_array, matrices)))
    return np.vstack(matrices)
