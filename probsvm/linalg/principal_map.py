"""The principal subspace of the training rows in a kernel's feature space."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg

from probsvm.linalg.feature_maps import fit_feature_map, to_degree_one_kernel
from probsvm.linalg.matrix import Matrix
from probsvm.models.kernel_expansion import KernelExpansion
from probsvm.models.kernels import Kernel
from probsvm.serialization.schemas import declare_schema


@declare_schema("PrincipalMap", "expansion mean explained")
@dataclass(frozen=True)
class PrincipalMap:
    """Orthonormal coordinates of φ(x) in the subspace, centered on the mean of the training rows.

    Attributes
    ----------
    mean : (rank,)
    explained : float
        The fraction of the training rows' variance in feature space that the subspace explains.
    """

    expansion: KernelExpansion
    mean: np.ndarray
    explained: float

    def __call__(self, X: Matrix) -> np.ndarray:
        return self.expansion(X) - self.mean


def fit_principal_map(
    kernel: Kernel, X: Matrix, weights: np.ndarray, variance: float, max_rank: int
) -> PrincipalMap:
    """Return the fewest axes, up to `max_rank`, that explain the fraction `variance`.

    `kernel` has its scaling and `gamma` set.
    """
    kernel = to_degree_one_kernel(kernel) if kernel.is_linear else kernel
    feature_map = fit_feature_map(kernel, X, weights, max(1000, max_rank))
    design, weights = feature_map.build_design(X), weights / weights.sum()
    mean = design.compute_weighted_sum(weights)
    total_variance = weights @ kernel.compute_diagonal(X) - mean @ mean
    variances, axes = linalg.eigh(design.compute_gram(weights) - np.outer(mean, mean), driver="evd")
    cumulative, axes = np.cumsum(variances[::-1]), axes[:, ::-1]

    # The tolerance keeps rounding error from adding axes at variance=1.
    rank = min(max_rank, 1 + int(np.sum(cumulative < (variance - 1e-12) * cumulative[-1])))
    # An eigenvector's sign is arbitrary. This choice is the same on every machine.
    axes = axes[:, :rank] * np.where(axes[:, :rank].sum(axis=0) < 0, -1, 1)
    # A rotation changes no inner product. This one gives the columns about the same variance, so
    # that a fit which standardizes them does not amplify the low-variance axes of the kernel.
    axes = fft.idct(axes, axis=1, norm="ortho")
    explained = min(cumulative[rank - 1] / total_variance, 1.0) if total_variance > 0 else 1.0
    return PrincipalMap(feature_map.to_expansion(axes), mean @ axes, float(explained))
