"""Conversion of numeric input to a finite float matrix, without a copy where possible."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from probsvm.data.cells import format_items
from probsvm.linalg.matrix import Matrix
from probsvm.utils.exceptions import warn_caller

_FLOAT_DTYPES = [np.float64, np.float32]


class IndexedRows(sparse.csr_array):
    """The rows of a LIBSVM file, which does not declare its column count.

    Attributes
    ----------
    index_base : {0, 1} or None
        The file's index for column 0. It is None in slices and copies.
    """

    index_base: int | None = None

    def align_columns(self, training_base: int | None, column_count: int) -> sparse.csr_array:
        """Move each LIBSVM index to the column that it had in training."""
        if self.index_base is None:
            return self
        entries = self.tocoo()
        columns = entries.col + (0 if training_base is None else self.index_base - training_base)
        seen = (columns >= 0) & (columns < column_count)
        if not seen.all():
            unseen = format_items(np.unique(entries.col[~seen]) + self.index_base)
            warn_caller(f"Unseen features are ignored: index {unseen}.")
        coordinates = entries.row[seen], columns[seen]
        return sparse.csr_array((entries.data[seen], coordinates), (self.shape[0], column_count))


def convert_to_floats(X: Any) -> Matrix:
    """Convert X to a dense or canonical CSR float matrix. Masked values become NaN."""
    if isinstance(X, pd.DataFrame):
        dtypes = set(X.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            X = X.to_numpy(dtype=np.float32 if dtypes == {np.dtype(np.float32)} else np.float64)
    if np.ma.is_masked(X):
        return np.where(X.mask, np.nan, convert_to_floats(X.filled(0)))
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype in _FLOAT_DTYPES:
        return np.asarray(X)

    # Deferred, because this import takes longer than a small fit and most input returns above.
    from sklearn.utils import check_array

    try:
        matrix = check_array(X, accept_sparse="csr", dtype=_FLOAT_DTYPES, ensure_all_finite=False)
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise ValueError(
            f"X must be numeric: {error}. Only a model fitted on a data frame encodes text."
        ) from None
    if isinstance(matrix, IndexedRows):
        matrix = sparse.csr_array(matrix)
    if sparse.issparse(matrix) and not matrix.has_canonical_format:
        # A later SciPy operation would otherwise sort the user's arrays in place.
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def has_finite_sum(values: np.ndarray) -> bool:
    """Test that all values are finite without allocating. An overflow gives a false negative."""
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(values.sum()))


def validate_matrix(
    matrix: Any, names: tuple[str, ...] | None, weights: np.ndarray | None = None
) -> Matrix:
    """Return the matrix, or raise a ValueError that locates its first NaN or infinity.

    In rows of weight 0, such values are set to zero in a copy.
    """
    is_sparse = sparse.issparse(matrix)
    values = matrix.data if is_sparse else matrix
    if has_finite_sum(values) or not (invalid := ~np.isfinite(values)).any():
        return matrix
    rows, columns = (i[invalid] for i in matrix.tocoo().coords) if is_sparse else invalid.nonzero()
    weighted = np.arange(len(rows)) if weights is None else np.flatnonzero(weights[rows])
    if len(weighted):
        row, column = rows[weighted[0]], columns[weighted[0]]
        raise ValueError(
            f"X contains {'NaN' if np.isnan(matrix[row, column]) else 'infinity'} in column "
            f"{repr(names[column]) if names else column}, row {row}. Arrays must be finite "
            "and unmasked; missing values are imputed only in data frames."
        )
    matrix = matrix.copy()
    (matrix.data if is_sparse else matrix)[invalid] = 0
    return matrix
