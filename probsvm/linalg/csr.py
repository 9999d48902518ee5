"""Construction of the CSR matrices that `DesignMatrix` stores. No input is modified."""

import numpy as np
from scipy import sparse

from probsvm.linalg.matrix import Matrix, iter_row_slices


def to_canonical_csr(X: Matrix) -> sparse.csr_array:
    """Return X in float64 with sorted, unique indices, sharing its arrays where possible."""
    matrix = sparse.csr_array(X, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def scale_csr(
    X: Matrix, center: np.ndarray, scale: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return a CSR matrix and a shift (n,) whose difference is (X − center) / scale."""
    matrix = to_canonical_csr(X)
    # Only a column without zeros can lie far from 0, and centering it causes no fill-in.
    is_full = center.any() and np.bincount(matrix.indices, minlength=len(center)) == X.shape[0]
    applied_center = center * is_full
    if applied_center.any():
        matrix.data = matrix.data - applied_center[matrix.indices]
    if np.any(scale != 1):
        matrix.data = matrix.data / scale[matrix.indices]
    return matrix, (center - applied_center) / scale


def compress_to_csr(X: np.ndarray, baseline: np.ndarray) -> sparse.csr_array:
    """Return X − baseline as CSR, several times faster than SciPy and with no large temporary."""
    m, n = X.shape
    values, columns, counts = [], [], [np.zeros(1, dtype=int)]
    for rows in iter_row_slices(m, n // 4):
        block = X[rows].ravel()
        nonzero = np.flatnonzero(X[rows] != (baseline if baseline.any() else 0))
        counts.append(np.diff(nonzero.searchsorted(np.arange(0, len(block) + 1, n))))
        columns.append((nonzero - np.arange(0, len(block), n).repeat(counts[-1])).astype(np.int32))
        values.append(block[nonzero] - baseline[columns[-1]])
    indptr = np.concatenate(counts).cumsum()
    indptr = indptr.astype(sparse.get_index_dtype(maxval=indptr[-1]))
    return sparse.csr_array((np.concatenate(values), np.concatenate(columns), indptr), shape=(m, n))
