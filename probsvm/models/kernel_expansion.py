"""A weighted sum of kernels, evaluated in bounded memory."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from probsvm.models.kernels import Kernel, Matrix
from probsvm.serialization.schemas import declare_schema


@declare_schema("Expansion", "kernel coefficients", centres="centers")
@dataclass(frozen=True)
class KernelExpansion:
    """The function x ↦ Σⱼ coefficientsⱼ · k(x, centerⱼ).

    Attributes
    ----------
    coefficients : (centers,) or (centers, outputs)
    """

    kernel: Kernel
    centers: Matrix
    coefficients: np.ndarray

    def __call__(self, X: Matrix) -> np.ndarray:
        """Return the values (rows,) or (rows, outputs), without storing the kernel matrix."""
        values = np.empty((X.shape[0], *self.coefficients.shape[1:]))
        for rows, block in self.kernel.bind_centers(self.centers, sparse.issparse(X))(X):
            np.matmul(block, self.coefficients, out=values[rows])
        return values
