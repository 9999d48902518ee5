"""Kernels as feature maps, so that every linear fit is also a kernel fit.

X is always the user's full training matrix, and rows of weight 0 are ignored. This preserves the
row indices, which are all that identifies a row to a precomputed kernel.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from probsvm.linalg.deduplication import deduplicate_rows
from probsvm.linalg.design_matrix import DesignMatrix, Scaling
from probsvm.linalg.matrix import Matrix
from probsvm.linalg.scaling import fit_scaling
from probsvm.linalg.subsampling import select_spaced_indices
from probsvm.models.kernel_expansion import KernelExpansion
from probsvm.models.kernels import Kernel, PolynomialKernel
from probsvm.serialization.schemas import declare_schema

MAX_RANK = 2000
"""By default, the feature map is exact up to this many distinct rows."""


@declare_schema("FeatureMap", "kernel factor exact known_variance index", centres="centers")
@dataclass(frozen=True)
class FeatureMap:
    """The map φ(x) = L⁻¹ k(centers, x), where L Lᵀ is the kernel matrix of the centers.

    ⟨φ(x), φ(z)⟩ = k(x, z) whenever x or z lies in the span of the centers. For the linear kernel
    there are no centers, and φ only scales the columns.

    Attributes
    ----------
    factor : (rank, rank)
        L, lower triangular.
    exact : bool
        Whether the centers span every training row. If not, the map is a low-rank approximation.
    known_variance : float
        For a precomputed kernel, k(x, x) if that is equal for all training rows, and otherwise 0.
    index : (rank,)
        The indices of the centers among the training rows.
    """

    kernel: Kernel
    centers: Matrix | None = None
    factor: np.ndarray | None = None
    exact: bool = True
    known_variance: float = 0.0
    index: np.ndarray | None = None

    def build_design(self, X: Matrix, intercept: bool = False) -> DesignMatrix:
        """Return φ(X) as a design matrix. Under the linear kernel, sparse X stays sparse."""
        if self.factor is None:
            return DesignMatrix(X, get_kernel_scaling(self.kernel), intercept)
        return DesignMatrix(self(X), None, intercept)

    def __call__(self, X: Matrix) -> np.ndarray:
        """Return φ(X) as a dense (m, rank) array."""
        if self.factor is None:
            return self.build_design(X).to_dense()
        values = self.kernel(X, self.centers)
        return blas.dtrsm(1.0, self.factor, values.T, lower=True, overwrite_b=True).T

    def compute_residual_variance(self, X: Matrix, features: np.ndarray) -> np.ndarray:
        """Return k(x, x) − ‖φ(x)‖² for each row, given `features` = φ(X) without intercept.

        This is the prior variance that the features omit. A Gaussian process adds it back, since
        its predictive variance would otherwise be smallest far from the data.
        """
        if self.factor is None:
            return np.zeros(X.shape[0])
        total = self.known_variance if self.kernel.takes_gram else self.kernel.compute_diagonal(X)
        return (total - np.vecdot(features, features)).clip(min=0)

    def to_expansion(self, w: np.ndarray) -> KernelExpansion:
        """Return x ↦ ⟨w, φ(x)⟩ as a sum of kernels, which is `rank` times cheaper than φ(x).

        `w` has shape (rank,) or (rank, outputs). The kernel must not be linear.
        """
        coefficients = linalg.solve_triangular(self.factor, w, trans="T", lower=True)
        return KernelExpansion(self.kernel, self.centers, coefficients)


def fit_kernel_scaling(kernel: Kernel, X: Matrix, weights: np.ndarray, scale: bool) -> Kernel:
    """Return `kernel` with the center and scale of X, as `fit_feature_map` requires it."""
    if kernel.takes_gram and X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be square, but X has shape {X.shape}.")
    if not kernel.uses_scaling:
        return kernel
    # A kernel that does not depend on the origin is always centered, for accuracy.
    scaling = fit_scaling(X, weights, center=scale or not kernel.depends_on_origin, scale=scale)
    # The max() of a sparse matrix would sort the user's arrays in place.
    values = X if isinstance(X, np.ndarray) else X.data
    if not scale and float(max(values.max(initial=0), -values.min(initial=0))) > 1e150:
        raise ValueError("X has magnitudes above 1e150, whose squares overflow. Use scale=True.")
    return kernel.with_parameters(center=scaling.center, scale=scaling.scale)


def to_degree_one_kernel(linear_kernel: Kernel) -> Kernel:
    """Return the equivalent kernel of degree 1, whose feature map has centers spanning the rows."""
    return PolynomialKernel(linear_kernel.center, linear_kernel.scale, gamma=1.0)


def get_kernel_scaling(kernel: Kernel) -> Scaling | None:
    """Return the scaling that `fit_kernel_scaling` gave `kernel`, or None if it uses none."""
    center, scale = np.asarray(kernel.center), np.asarray(kernel.scale)
    return Scaling(center, scale) if kernel.uses_scaling else None


def fit_feature_map(
    kernel: Kernel,
    X: Matrix,
    weights: np.ndarray,
    max_rank: int = MAX_RANK,
    tol: float = 1e-12,
    max_entries: int = 10**8,
) -> FeatureMap:
    """Return the feature map of a kernel whose scaling and `gamma` are set.

    The map is exact for up to `max_rank` distinct rows. Above that, pivoted Cholesky selects the
    centers from twice as many evenly spaced rows, `tol` is at least 1e-9, and the rank is reduced,
    though never below 100, until the training features fit in `max_entries` (800 MB by default).

    A center is dropped when the others explain all but a fraction `tol` of the kernel's variance
    there, so a smooth kernel needs few features.
    """
    if kernel.is_linear:
        return FeatureMap(kernel)
    design = DesignMatrix(X, get_kernel_scaling(kernel))
    index = deduplicate_rows(design, np.zeros(len(weights)), weights).index
    exact = len(index) <= max_rank
    if not exact:
        max_rank = min(max_rank, max(100, max_entries // len(index)))
        index = index[select_spaced_indices(len(index), 2 * max_rank)]
        tol = max(tol, 1e-9)

    gram = kernel.compute_gram(X, index)
    max_variance = float(gram.diagonal().max())
    if max_variance <= 0:
        raise ValueError("k(x, x) is 0 for every training row, so the kernel has no features.")
    known_variance = max_variance if np.allclose(gram.diagonal(), max_variance, atol=0) else 0.0
    factor, pivots, rank, _ = lapack.dpstrf(gram.T, tol * max_variance, lower=1, overwrite_a=True)
    rank = min(rank, max_rank)
    index, factor = index[pivots[:rank] - 1], np.asfortranarray(np.tril(factor[:rank, :rank]))
    return FeatureMap(kernel, kernel.select_centers(X, index), factor, exact, known_variance, index)


def estimate_gamma(kernel: Kernel, X: Matrix, weights: np.ndarray) -> float:
    """Return 1 / (mean squared norm of the scaled rows), or 1 if that mean is near underflow."""
    design = DesignMatrix(X, get_kernel_scaling(kernel))
    mean_squared_norm = design.compute_gram_diagonal(weights / weights.sum()).sum()
    return float(1 / mean_squared_norm) if mean_squared_norm > 1e-200 else 1.0
