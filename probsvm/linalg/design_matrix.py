"""The matrix that every fit reads: X, centered and scaled, with an optional column of ones."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from probsvm.linalg.csr import compress_to_csr, scale_csr
from probsvm.linalg.matrix import Matrix, iter_row_slices

MAX_DENSE_COLUMNS = 2000
"""By default, only the diagonal of a covariance matrix is stored above this many columns."""
_MAX_MATERIALIZED_ENTRIES = 2**20
"""Dense X with at most this many entries is standardized once, instead of block by block."""
_MAX_DEFERRED_CENTER = 1e3
"""Subtracting a center of this many scales after a product loses three digits."""
_MAX_SPARSE_GRAM_DENSITY = 0.05
"""Below this density, a sparse product gives the Gram matrix faster than dense blocks do."""
_STACKED_BLOCK_ROWS = 256
"""The scores of a batch of parameter vectors on this many rows stay in the cache."""
_MIN_STACK_BLOCKS = 4
"""Fewer take less time than waking a thread."""
_PANEL_COLUMNS = 128
"""The number of columns of a triangular matrix that are multiplied at once."""


@dataclass(frozen=True)
class Scaling:
    """The map z = (x − center) / scale, where `center` and `scale` have shape (n,)."""

    center: np.ndarray
    scale: np.ndarray

    def unscale_weights(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (w, offset) that give x the score that `theta` gives z.

        `theta` has shape (..., n), or (..., n + 1) with the intercept last.
        """
        w = theta[..., : len(self.scale)] / self.scale
        return w, theta[..., len(self.scale) :].sum(axis=-1) - w @ self.center


class DesignMatrix:
    """The (m, d) float64 matrix Z = [(X − center) / scale, 1], which is never formed when large.

    Dense X, memory-mapped or not, is read in blocks. Sparse X stays sparse: its center is
    subtracted after each product. X is never modified.

    Attributes
    ----------
    shape : tuple of int
        (m, d), where d includes the intercept.
    feature_count : int
        n, the number of columns of X.
    scaling : Scaling
    has_intercept, is_sparse : bool
    """

    is_distributed, is_on_host = False, True

    def __init__(self, X: Matrix, scaling: Scaling | None = None, intercept: bool = False) -> None:
        m, n = X.shape
        self.shape, self.feature_count, self.has_intercept = (m, n + intercept), n, intercept
        self.scaling = scaling or Scaling(np.zeros(n), np.ones(n))
        self.is_sparse = sparse.issparse(X)
        # Z is _X under the _pending scaling, which a product applies to its result if that is safe.
        self._X: Any = X
        self._pending = self.scaling
        if self.is_sparse:
            self._X, shift = scale_csr(X, self.scaling.center, self.scaling.scale)
            self._pending = Scaling(shift, np.ones(n))
        self._needs_division = bool(np.any(self._pending.scale != 1))
        is_near_origin = np.abs(self._pending.center) / _MAX_DEFERRED_CENTER <= self._pending.scale
        self._defers_scaling = self.is_sparse or (X.dtype == np.float64 and is_near_origin.all())
        self._Z: np.ndarray | None = None
        if not self.is_sparse and m * n <= _MAX_MATERIALIZED_ENTRIES:
            equals_X = scaling is None and not intercept and X.dtype == np.float64
            self._Z = self._X if equals_X and self._X.flags.c_contiguous else self.to_dense()

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def entry_count(self) -> int:
        """The number of entries that a product reads."""
        return self._X.nnz if self.is_sparse else len(self) * self.feature_count

    def compute_scores(self, theta: np.ndarray) -> np.ndarray:
        """Return Z @ theta, for `theta` of shape (d,) or (d, k)."""
        if self._Z is not None:
            return self._Z @ theta
        if not self._defers_scaling:
            return np.concatenate([block @ theta for _, block in self.iter_blocks()])
        w, offset = self._pending.unscale_weights(theta.T)
        scores = self._X @ w.T
        scores += offset
        return scores

    def compute_weighted_sum(self, weights: np.ndarray) -> np.ndarray:
        """Return Z.T @ weights, for `weights` of shape (m,) or (m, k)."""
        if self._Z is not None:
            return self._Z.T @ weights
        if not self._defers_scaling:
            return np.sum([block.T @ weights[rows] for rows, block in self.iter_blocks()], axis=0)
        total = weights.sum(axis=0, keepdims=True)
        sums = (((self._X.T @ weights).T - total.T * self._pending.center) / self._pending.scale).T
        return np.concatenate([sums, total]) if self.has_intercept else sums

    def compute_gram(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return Z.T @ diag(weights) @ Z as a dense (d, d) array. `weights` may be negative."""
        weights = np.ones(len(self)) if weights is None else weights
        m, d = self.shape
        if self.is_sparse and self.entry_count < _MAX_SPARSE_GRAM_DENSITY * m * d:
            return self._compute_sparse_gram(weights)
        gram = np.zeros((d, d))
        for rows, block in self._iter_product_blocks():
            width = block.shape[1]
            if d > 40 and weights[rows].min() >= 0:
                # A wide matrix times its own transpose takes half the work of a general product.
                root = block * np.sqrt(weights[rows, None])
                gram[:width, :width] += root.T @ root
            else:
                gram[:width, :width] += block.T @ (block * weights[rows, None])
            if width < d:
                gram[-1] += np.append(weights[rows] @ block, weights[rows].sum())
                gram[:, -1] = gram[-1]
        return gram

    def compute_gram_diagonal(self, weights: np.ndarray) -> np.ndarray:
        """Return the diagonal (d,) of `compute_gram(weights)`."""
        if self.is_sparse:
            stored, shift = self.get_sparse_parts()
            correction = shift * (2 * (stored.T @ weights) - weights.sum() * shift)
            return self._squared_csr.T @ weights - correction
        sums = np.sum([weights[rows] @ Z**2 for rows, Z in self._iter_product_blocks()], axis=0)
        return np.append(sums, weights.sum())[: self.shape[1]]

    def compute_quadratic_forms(self, A: np.ndarray) -> np.ndarray:
        """Return z.T @ A @ z for each row z. `A` is symmetric (d, d), or a diagonal (d,)."""
        if self.is_sparse:
            stored, shift = self.get_sparse_parts()
            if A.ndim == 1:
                return self._squared_csr @ A - 2 * (stored @ (A * shift)) + shift**2 @ A
            blocks = (stored[rows] for rows in iter_row_slices(*self.shape))
            forms = np.concatenate([block.multiply(block @ A).sum(axis=1) for block in blocks])
            return forms - 2 * (stored @ (A @ shift)) + shift @ A @ shift
        if A.ndim == 1:
            return np.concatenate([block**2 @ A for _, block in self.iter_blocks()])
        # Products with the upper triangle, by panels of columns, skip most of its zeros.
        upper, forms = 2 * np.triu(A) - np.diag(A.diagonal()), np.zeros(len(self))
        for rows, block in self._iter_product_blocks():
            width = block.shape[1]
            for start in range(0, width, _PANEL_COLUMNS):
                end = min(start + _PANEL_COLUMNS, width)
                products = block[:, :end] @ upper[:end, start:end]
                forms[rows] += np.vecdot(products, block[:, start:end])
            if width < len(A):
                forms[rows] += block @ upper[:-1, -1] + upper[-1, -1]
        return forms

    def compute_moments(
        self, vectors: Sequence[np.ndarray], gram_weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `compute_weighted_sum` (k, d) of each of k vectors and `compute_gram` in one pass.

        If `gram_weights` is None, the second result is empty.
        """
        weights = [*vectors] if gram_weights is None else [*vectors, gram_weights]
        moments = self.sum_partitions(partial(_stack_moments, len(vectors)), *weights)
        return moments[: len(vectors)], moments[len(vectors) :]

    def compute_row_products(
        self, thetas: Sequence[np.ndarray], A: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `compute_scores` (k, m) of k vectors and `compute_quadratic_forms` in one pass.

        If `A` is None, the second result is empty.
        """
        products = self.map_partitions(partial(_stack_row_products, thetas, A)).T
        return products[: len(thetas)], products[len(thetas) :].ravel()

    def compute_inner_products(self, other: "DesignMatrix") -> np.ndarray:
        """Return Z @ other.T as a dense array. `other` has the same scaling and storage format."""
        if not self.is_sparse:
            return self.compute_scores(other.to_dense().T)
        (left, left_shift), (right, right_shift) = self.get_sparse_parts(), other.get_sparse_parts()
        products = (left @ right.T).toarray() - (left @ right_shift)[:, None]
        return products - (right @ left_shift - left_shift @ right_shift)

    def sum_partitions(
        self, function: Callable[..., np.ndarray], *vectors: np.ndarray
    ) -> np.ndarray:
        """Return the sum of `function(partition, *its entries of vectors)`, in one pass.

        A partition is a `DesignMatrix` of consecutive rows in one process. This class has one.
        """
        return function(self, *vectors)

    def map_partitions(
        self, function: Callable[..., np.ndarray], *vectors: np.ndarray
    ) -> np.ndarray:
        """Like `sum_partitions`, but concatenate the results along their first axis."""
        return function(self, *vectors)

    def take_rows(self, index: np.ndarray) -> "DesignMatrix":
        """Return a copy of the rows that an index array or a mask selects."""
        index = np.flatnonzero(index) if index.dtype == bool else index
        subset = copy(self)
        subset.shape = (len(index), self.shape[1])
        if self.is_sparse:
            subset._X = self._X[index]
            for cached_name in ("_padded_csr", "_squared_csr"):
                vars(subset).pop(cached_name, None)
        elif self._Z is not None:
            subset._Z = self._Z.take(index, axis=0)
        else:
            subset._Z = np.empty(subset.shape)
            for rows in iter_row_slices(*subset.shape):
                self._standardize_block(self._X[index[rows]], subset._Z[rows])
        return subset

    def sparsify(self) -> "DesignMatrix":
        """Return the same Z, as CSR if it is large and 75% of entries equal their column's median.

        One-hot columns qualify, standardized or not. A memory map is never converted.
        """
        is_small = self.entry_count <= _MAX_MATERIALIZED_ENTRIES // 2
        if self.is_sparse or is_small or isinstance(self._X.base, np.memmap):
            return self
        X, pending, n = self._X, self._pending, self.feature_count
        if self._Z is not None:
            X, pending = self._Z[:, :n], Scaling(np.zeros(n), np.ones(n))
        sample = np.sort(X[:: len(X) // 64 + 1], axis=0)
        medians = sample[len(sample) // 2].astype(np.float64)
        if np.mean(sample == medians) < 0.75:
            return self
        pending = Scaling(pending.center - medians, pending.scale)
        design = DesignMatrix(compress_to_csr(X, medians), pending, self.has_intercept)
        design.scaling = self.scaling
        return design

    def to_dense(self) -> np.ndarray:
        """Return Z, which must not be modified. Use it for few rows: it densifies sparse X."""
        return self._standardize_block(self._X) if self._Z is None else self._Z

    def iter_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield (rows, Z[rows]) for consecutive slices. The dense blocks must not be modified."""
        for rows in iter_row_slices(*self.shape):
            yield rows, self._standardize_block(self._X[rows]) if self._Z is None else self._Z[rows]

    def stack_blocks(self, dtype: type, max_stack_count: int) -> Any:
        """Return a dense copy (stacks, blocks, rows, d) of Z, padded with rows of zeros.

        A thread can loop over the blocks of one stack in one call of a compiled function.
        """
        block_count = -(-len(self) // _STACKED_BLOCK_ROWS)
        stack_count = min(-(-block_count // _MIN_STACK_BLOCKS), max_stack_count)
        shape = stack_count, -(-block_count // stack_count), _STACKED_BLOCK_ROWS, self.shape[1]
        stacks: np.ndarray = np.zeros(shape, dtype)
        for rows, block in self.iter_blocks():
            stacks.reshape(-1, self.shape[1])[: len(self)][rows] = block
        return stacks

    def to_shifted_csr(self) -> tuple[sparse.csr_array, np.ndarray]:
        """Return a CSR matrix (m, n) and a shift (n,) whose difference is Z without intercept."""
        if self.is_sparse:
            return self._X, self._pending.center
        shift = np.zeros(self.feature_count)
        return compress_to_csr(self.to_dense()[:, : self.feature_count], shift), shift

    def get_sparse_parts(self) -> tuple[sparse.csr_array, np.ndarray]:
        """Return the CSR matrix (m, d) and the shift (d,) whose difference is Z, for sparse X."""
        return self._padded_csr, np.append(self._pending.center, [0.0] * self.has_intercept)

    @cached_property
    def _padded_csr(self) -> sparse.csr_array:
        ones = sparse.csr_array(np.ones((len(self), 1)))
        return sparse.hstack([self._X, ones], format="csr") if self.has_intercept else self._X

    @cached_property
    def _squared_csr(self) -> sparse.csr_array:
        return self._padded_csr.power(2)

    def _compute_sparse_gram(self, weights: np.ndarray) -> np.ndarray:
        X, center, total = self._X, self._pending.center, weights.sum()
        values = X.data * weights.repeat(np.diff(X.indptr))
        weighted = sparse.csc_array((values, X.indices, X.indptr), shape=X.shape[::-1])
        sums = weighted @ np.ones(len(self))
        gram, n = np.empty((self.shape[1],) * 2), self.feature_count
        correction = np.stack([center, sums - total / 2 * center])
        gram[:n, :n] = (weighted @ X).toarray() - correction.T @ correction[::-1]
        if self.has_intercept:
            gram[-1] = gram[:, -1] = np.append(sums - total * center, total)
        return gram

    def _iter_product_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Like `iter_blocks`, but omit the intercept's column from blocks that must be computed.

        Operands of one shape and layout are several times faster than short, broadcast rows.
        """
        if self._Z is not None or self.is_sparse:
            yield from self.iter_blocks()
            return
        first = self._X[next(iter_row_slices(*self.shape))]
        centers = np.full_like(first, self._pending.center, float)
        scales = np.full_like(first, self._pending.scale, float)
        for rows in iter_row_slices(*self.shape):
            block = self._X[rows]
            block = block - centers[: len(block)]
            block /= scales[: len(block)]
            yield rows, block

    def _standardize_block(self, block: Any, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((block.shape[0], self.shape[1])) if out is None else out
        features = out[:, : self.feature_count]
        np.subtract(block.toarray() if self.is_sparse else block, self._pending.center, features)
        if self._needs_division:
            features /= self._pending.scale
        out[:, self.feature_count :] = 1.0
        return out


def _stack_moments(sum_count: int, design: DesignMatrix, *weights: np.ndarray) -> np.ndarray:
    sums = map(design.compute_weighted_sum, weights[:sum_count])
    return np.vstack([*sums, *map(design.compute_gram, weights[sum_count:])])


def _stack_row_products(
    thetas: Sequence[np.ndarray], A: np.ndarray | None, design: DesignMatrix
) -> np.ndarray:
    forms = [] if A is None else [design.compute_quadratic_forms(A)]
    return np.array([*map(design.compute_scores, thetas), *forms]).T
