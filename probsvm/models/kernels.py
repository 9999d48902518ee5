"""One class for each kernel, and `parse_kernel`, which alone interprets kernel names.

The second argument of a kernel is always a set of *centers*, made by `Kernel.select_centers`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from probsvm.models.gram_validation import validate_gram
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.validation import validate_finite, validate_integer, validate_positive

type Matrix = Any
"""A dense array or a CSR matrix."""
type BlockFunction = Callable[[Matrix], np.ndarray]
"""Maps k rows to their kernel values (k, centers)."""
type Blocks = Iterator[tuple[slice, np.ndarray]]
"""The pairs (rows, kernel values of X[rows]) for consecutive slices."""

_BLOCK_ENTRIES = 2**17
"""The number of kernel values computed at once, which fits in the processor's cache."""
_MAX_DENSIFIED_COLUMNS = 256
"""A sparse row with at most this many columns is smaller, when dense, than its kernel values."""


class Kernel(ABC):
    """A kernel on raw rows. Subclasses are frozen dataclasses."""

    name: ClassVar[str]
    is_linear: ClassVar[bool] = False
    """Whether the scaled columns are the kernel's features, so that it needs no centers."""
    is_stationary: ClassVar[bool] = False
    """Whether k(x, z) depends only on x − z."""
    depends_on_origin: ClassVar[bool] = False
    """Whether centering the columns changes a fit that has an intercept."""
    uses_scaling: ClassVar[bool] = False
    """Whether the kernel standardizes the columns, as every `ScaledKernel` does."""
    takes_gram: ClassVar[bool] = False
    """Whether X holds kernel values against the training rows, in place of features."""
    has_gamma: ClassVar[bool] = False

    gamma: Any = None
    center: Any = 0.0
    scale: Any = 1.0

    @property
    def needs_gamma(self) -> bool:
        """Whether `gamma` is still to be learned."""
        return self.has_gamma and self.gamma is None

    def with_parameters(self, **changes: Any) -> "Kernel":
        """Return a copy with another `gamma`, `center` or `scale`."""
        return type(self)(**(vars(self) | changes))

    def __call__(self, X: Matrix, centers: Matrix) -> np.ndarray:
        """Return the kernel values (rows, centers)."""
        values = np.empty((X.shape[0], centers.shape[0]))
        for rows, block in self.bind_centers(centers, sparse.issparse(X))(X):
            values[rows] = block
        return values

    def bind_centers(self, centers: Matrix, sparse_rows: bool) -> Callable[[Matrix], Blocks]:
        """Preprocess `centers` once, and return a function that yields the kernel values of X."""
        compute_block = self._build_block_function(centers, sparse_rows)
        block_rows = max(64, _BLOCK_ENTRIES // max(centers.shape[0], 1))

        def iter_blocks(X: Matrix) -> Blocks:
            for start in range(0, X.shape[0], block_rows):
                rows = slice(start, start + block_rows)
                with np.errstate(over="ignore", invalid="ignore"):
                    block = compute_block(X[rows])
                if not np.isfinite(block).all():
                    advice = " Use scale=True or a smaller gamma." if self.uses_scaling else ""
                    raise ValueError(f"The {self.name} kernel gives NaN or infinity.{advice}")
                yield rows, block

        return iter_blocks

    def select_centers(self, X: Matrix, index: np.ndarray) -> Matrix:
        """Return what must be stored of the training rows `X[index]` to use them as centers."""
        return X[index]

    def compute_gram(self, X: Matrix, index: np.ndarray) -> np.ndarray:
        """Return the kernel matrix of the training rows `X[index]`."""
        return self(X[index], self.select_centers(X, index))

    def compute_diagonal(self, X: Matrix) -> np.ndarray:
        """Return k(x, x) for each training row."""
        batches = gen_batches(X.shape[0], 64)
        return np.concatenate([self(X[rows], X[rows]).diagonal() for rows in batches])

    @abstractmethod
    def _build_block_function(self, centers: Matrix, sparse_rows: bool) -> BlockFunction: ...


@dataclass(frozen=True)
class ScaledKernel(Kernel):
    """A function of c·⟨x', z'⟩ + t(x') + t(z'), where x' = (x − center) / scale.

    Subclasses define the factor c, the row term t and the function. The defaults give ⟨x', z'⟩.
    """

    uses_scaling = True
    center: Any = 0.0
    scale: Any = 1.0

    def _get_product_factor(self) -> float:
        return 1.0

    def _compute_row_terms(self, rows: Matrix, pending_shift: np.ndarray) -> np.ndarray:
        """Return t. `pending_shift` is the part of the center not yet subtracted from `rows`."""
        return pending_shift @ pending_shift / 2 - rows @ pending_shift

    def _transform_block(self, block: Any, row_terms: Any, center_terms: Any) -> np.ndarray:
        block += row_terms[:, None]
        block += center_terms
        return block

    def _build_block_function(self, centers: Matrix, sparse_rows: bool) -> BlockFunction:
        scale = np.broadcast_to(self.scale, centers.shape[1])
        # Subtracting the center first is more accurate, but would densify a wide sparse matrix.
        is_sparse = sparse_rows or sparse.issparse(centers)
        densify = len(scale) <= _MAX_DENSIFIED_COLUMNS or not is_sparse
        pending_shift = (0.0 if densify else self.center) / scale

        def standardize_rows(rows: Matrix) -> tuple[Matrix, np.ndarray]:
            rows = rows.toarray() if densify and sparse.issparse(rows) else rows
            rows = rows.astype(np.float64, copy=False)
            rows = (rows - self.center) / scale if densify else rows @ sparse.diags_array(1 / scale)
            return rows, self._compute_row_terms(rows, pending_shift)

        with np.errstate(over="ignore", invalid="ignore"):
            right, center_terms = standardize_rows(centers)
            right = self._get_product_factor() * right.T

        def compute_block(rows: Matrix) -> np.ndarray:
            left, row_terms = standardize_rows(rows)
            block = left @ right if densify else safe_sparse_dot(left, right, dense_output=True)
            return self._transform_block(block, row_terms, center_terms)

        return compute_block


@declare_schema("LinearKernel", centre="center", spread="scale")
class LinearKernel(ScaledKernel):
    """⟨x', z'⟩."""

    name, is_linear = "linear", True


@declare_schema("PolynomialKernel", "gamma degree coef0", centre="center", spread="scale")
@dataclass(frozen=True)
class PolynomialKernel(ScaledKernel):
    """(gamma · ⟨x', z'⟩ + coef0)^degree."""

    name, has_gamma, depends_on_origin = "poly", True, True
    gamma: Any = None
    degree: int = 1
    coef0: float = 0.0

    def _get_product_factor(self) -> float:
        return self.gamma

    def _compute_row_terms(self, rows: Matrix, pending_shift: np.ndarray) -> np.ndarray:
        return self.gamma * super()._compute_row_terms(rows, pending_shift) + self.coef0 / 2

    def _transform_block(self, block: Any, row_terms: Any, center_terms: Any) -> np.ndarray:
        power = base = super()._transform_block(block, row_terms, center_terms)
        for _ in range(self.degree - 1):  # Many times faster than `**`.
            power = power * base
        return power


@declare_schema("RBFKernel", "gamma", centre="center", spread="scale")
@dataclass(frozen=True)
class RBFKernel(ScaledKernel):
    """exp(−gamma · ‖x' − z'‖²)."""

    name, has_gamma, is_stationary = "rbf", True, True
    gamma: Any = None

    def compute_gram(self, X: Matrix, index: np.ndarray) -> np.ndarray:
        gram = super().compute_gram(X, index)
        np.fill_diagonal(gram, 1.0)
        return gram

    def compute_diagonal(self, X: Matrix) -> np.ndarray:
        return np.ones(X.shape[0])

    def _get_product_factor(self) -> float:
        return 2 * self.gamma

    def _compute_row_terms(self, rows: Matrix, pending_shift: np.ndarray) -> np.ndarray:
        return -self.gamma * row_norms(rows, squared=True)

    def _transform_block(self, block: Any, row_terms: Any, center_terms: Any) -> np.ndarray:
        # Numba is slow to import, and the other kernels do not need it.
        from probsvm.models.exponential import exponentiate

        return exponentiate(np.ascontiguousarray(block), row_terms, center_terms)


class ExternalKernel(Kernel):
    """A kernel whose values the user supplies. Its Gram matrix is validated."""

    def compute_gram(self, X: Matrix, index: np.ndarray) -> np.ndarray:
        return validate_gram(super().compute_gram(X, index))

    @abstractmethod
    def _get_values(self, rows: Matrix, centers: Matrix) -> Any: ...

    def _build_block_function(self, centers: Matrix, sparse_rows: bool) -> BlockFunction:
        def compute_block(rows: Matrix) -> np.ndarray:
            block = self._get_values(rows, centers)
            block = np.asarray(block.toarray() if sparse.issparse(block) else block, np.float64)
            if block.shape != (expected := (rows.shape[0], centers.shape[0])):
                raise ValueError(
                    f"kernel(X, Z) must return a matrix of shape (len(X), len(Z)), here "
                    f"{expected}, but returned shape {block.shape}."
                )
            return block

        return compute_block


@declare_schema("CallableKernel", "function")
@dataclass(frozen=True)
class CallableKernel(ExternalKernel):
    """A user's function of two sets of raw rows."""

    name = "callable"
    function: Callable[[Matrix, Matrix], Any]

    def _get_values(self, rows: Matrix, centers: Matrix) -> Any:
        return self.function(rows, centers)


@declare_schema("PrecomputedKernel")
@dataclass(frozen=True)
class PrecomputedKernel(ExternalKernel):
    """Each row holds its kernel values against all training rows, and centers are row indices."""

    name, takes_gram = "precomputed", True

    def select_centers(self, X: Matrix, index: np.ndarray) -> Matrix:
        return np.asarray(index)

    def compute_diagonal(self, X: Matrix) -> np.ndarray:
        return np.asarray(X.diagonal(), dtype=np.float64)

    def _get_values(self, rows: Matrix, centers: Matrix) -> Any:
        return rows[:, centers]


KERNELS_BY_NAME: dict[str, Any] = {
    cls.name: cls for cls in (LinearKernel, PolynomialKernel, RBFKernel, PrecomputedKernel)
}


def get_kernel_class(kernel: Any) -> type[Kernel]:
    """Return the class that an estimator's `kernel` argument selects, or `Kernel` if none."""
    if callable(kernel):
        return CallableKernel
    return KERNELS_BY_NAME.get(kernel, Kernel) if isinstance(kernel, str) else Kernel


def parse_kernel(kernel: Any, gamma: Any = None, degree: Any = 3, coef0: Any = 1.0) -> Kernel:
    """Validate an estimator's kernel arguments, and return the kernel."""
    cls: Any = get_kernel_class(kernel)
    if cls is CallableKernel:
        return CallableKernel(kernel)
    if cls is Kernel:
        raise ValueError(
            f"kernel must be one of {tuple(KERNELS_BY_NAME)} or a function kernel(X, Z), but got "
            f'{kernel!r}. To pass a kernel matrix, give it as X with kernel="precomputed".'
        )
    if isinstance(gamma, str):
        raise ValueError(f"gamma must be a number, or None to learn it, but got {gamma!r}.")
    gamma = None if gamma is None else float(validate_positive("gamma", gamma))
    if cls is not PolynomialKernel:
        return cls(gamma=gamma) if cls.has_gamma else cls()
    if validate_finite("coef0", coef0) < 0:
        raise ValueError(f"With coef0={coef0} < 0, the kernel is not positive semi-definite.")
    return cls(gamma=gamma, degree=validate_integer("degree", degree), coef0=float(coef0))
