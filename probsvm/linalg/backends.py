"""The choice of the `DesignMatrix` class that stores X."""

import numpy as np

from probsvm.linalg.design_matrix import DesignMatrix, Scaling
from probsvm.linalg.device_matrix import DeviceDesignMatrix, fits_on_accelerator
from probsvm.linalg.distributed_matrix import DistributedDesignMatrix
from probsvm.linalg.matrix import Matrix
from probsvm.linalg.partitions import PartitionedRows

_MIN_DEVICE_ENTRIES = 2**20
"""A smaller matrix fits in the host's cache, and its products take less time than a transfer."""


def build_design_matrix(
    X: Matrix | PartitionedRows, scaling: Scaling | None = None, intercept: bool = False
) -> DesignMatrix:
    """Return the design matrix of a fit that makes several passes over X."""
    if isinstance(X, PartitionedRows):
        return DistributedDesignMatrix(X, scaling, intercept)
    is_large = isinstance(X, np.ndarray) and X.size > _MIN_DEVICE_ENTRIES
    if is_large and fits_on_accelerator(8 * X.size):
        return DeviceDesignMatrix(X, scaling, intercept)
    return DesignMatrix(X, scaling, intercept)
