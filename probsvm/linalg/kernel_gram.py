"""Access to the kernel matrix of the training rows by blocks and columns, for the dual solver."""

from typing import Protocol

import numpy as np
from scipy import sparse

from probsvm.linalg.feature_maps import MAX_RANK, FeatureMap, fit_feature_map
from probsvm.linalg.matrix import Matrix
from probsvm.models.kernels import Kernel
from probsvm.utils.compilation import compile_native

MAX_EXACT_ROWS = 16_000
"""The maximum rows of a `KernelGram`, for at most 2 GB. A `FeatureGram` has that memory limit."""


class Gram(Protocol):
    """An (m, m) positive semi-definite matrix K."""

    diagonal: np.ndarray
    exact: bool

    def compute_block(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return K[left][:, right] as a new array."""

    def combine_columns(self, index: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return K[:, index] @ values, of shape (m,)."""

    def to_expansion_terms(self, duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row indices in X and the coefficients of the kernel expansion of `duals`."""


def build_gram(
    kernel: Kernel,
    X: Matrix,
    index: np.ndarray,
    max_exact: int = MAX_EXACT_ROWS,
    max_rank: int = MAX_RANK,
) -> Gram:
    """Return the kernel matrix of the distinct rows `X[index]`, of low rank above `max_exact`."""
    if len(index) <= max_exact:
        return KernelGram(kernel, X, index)
    weights = np.bincount(index, minlength=X.shape[0]).astype(float)
    feature_map = fit_feature_map(kernel, X, weights, max_rank, max_entries=MAX_EXACT_ROWS**2)
    return FeatureGram(feature_map, X[index])


class KernelGram:
    """The exact kernel matrix of `X[index]`. Each row is computed on first use, and cached.

    An SVM needs little more than the rows of its support vectors, and a path of fits reuses them.
    """

    def __init__(self, kernel: Kernel, X: Matrix, index: np.ndarray) -> None:
        m = len(index)
        self.exact, self._index = True, index
        if kernel.uses_scaling:
            self._kernel, self._X = kernel, X[index]
            self._iter_blocks = kernel.bind_centers(self._X, sparse.issparse(X))
            self.diagonal = kernel.compute_diagonal(self._X)
            # The operating system allocates a page only when it is first written.
            self._cache, self._slots, self._used_count = np.empty((m, m)), np.full(m, -1), 0
        else:
            # A user's kernel is computed in full, so that it can be validated.
            self._cache, self._slots = kernel.compute_gram(X, index), np.arange(m)
            self.diagonal = self._cache.diagonal()

    def compute_block(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        slots = self._slots[left]
        block = _gather_block(self._cache, slots, right)
        # These rows are not cached, because a candidate row may never be needed in full.
        if (slots < 0).any():
            block[slots < 0] = self._kernel(self._X[left[slots < 0]], self._X[right])
        return block

    def combine_columns(self, index: np.ndarray, values: np.ndarray) -> np.ndarray:
        missing = index[self._slots[index] < 0]
        if len(missing):
            slots = self._used_count + np.arange(len(missing))
            new_rows = self._cache[self._used_count : self._used_count + len(missing)]
            for rows, block in self._iter_blocks(self._X[missing]):
                new_rows[rows] = block
            self._cache[slots, missing] = self.diagonal[missing]
            self._slots[missing], self._used_count = slots, self._used_count + len(missing)
        return _combine_rows(self._cache, self._slots[index], values)

    def to_expansion_terms(self, duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._index[duals != 0], duals[duals != 0]


class FeatureGram:
    """The matrix φ(X) φ(X)ᵀ of a kernel's feature map."""

    def __init__(self, feature_map: FeatureMap, X: Matrix) -> None:
        self.exact, self._map, self._features = feature_map.exact, feature_map, feature_map(X)
        self.diagonal = np.vecdot(self._features, self._features)

    def compute_block(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        rows = self._features[left]
        # A matrix times its own transpose takes half the work of a general product.
        return rows @ (rows if right is left else self._features[right]).T

    def combine_columns(self, index: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self._features @ _combine_rows(self._features, index, values)

    def to_expansion_terms(self, duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expansion = self._map.to_expansion(duals @ self._features)
        return np.asarray(self._map.index), expansion.coefficients


@compile_native()
def _gather_block(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return matrix[rows][:, columns], uninitialized where `rows` is negative."""
    block = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        if rows[i] >= 0:
            row = matrix[rows[i]]
            for j in range(len(columns)):
                block[i, j] = row[columns[j]]
    return block


@compile_native()
def _combine_rows(matrix: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return values @ matrix[rows], without copying the rows."""
    total = np.zeros(matrix.shape[1])
    for i in range(len(rows)):
        row, value = matrix[rows[i]], values[i]
        for j in range(len(total)):
            total[j] += value * row[j]
    return total
