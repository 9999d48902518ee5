"""A design matrix whose products run on an accelerator, where X stays between them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from probsvm.linalg.design_matrix import DesignMatrix, Scaling

_MAX_BLOCK_ROWS = 2**20
"""Enough to hide the latency of a call, and few enough for 64 scores of each row to fit."""
_MEMORY_COPIES = 4
"""Z, a weighted copy of it for a Gram matrix, a sampler's blocks, and their temporaries."""


def fits_on_accelerator(byte_count: int) -> bool:
    """Return whether JAX's default device is an accelerator with room for a matrix of this size."""
    (device,) = jax.device_put(0).devices()
    stats = device.memory_stats() or {}
    return _MEMORY_COPIES * byte_count < stats.get("bytes_limit", 0) - stats.get("bytes_in_use", 0)


class DeviceDesignMatrix(DesignMatrix):
    """Dense X, copied once to JAX's default device. Only vectors and small matrices move after.

    Subsets of the rows are read from the host's X, and stay on the host.
    """

    is_on_host = False

    def __init__(self, X: np.ndarray, scaling: Scaling | None = None, intercept: bool = False):
        super().__init__(X, scaling, intercept)
        with jax.enable_x64(True):
            self._device_Z = _standardize(X, self.scaling.center, self.scaling.scale, intercept)

    def compute_scores(self, theta: np.ndarray) -> np.ndarray:
        return self._reduce(jnp.matmul, theta)

    def compute_weighted_sum(self, weights: np.ndarray) -> np.ndarray:
        return self._reduce(_compute_weighted_sum, weights)

    def compute_gram(self, weights: np.ndarray | None = None) -> np.ndarray:
        return self._reduce(_compute_gram, np.ones(len(self)) if weights is None else weights)

    def compute_gram_diagonal(self, weights: np.ndarray) -> np.ndarray:
        return self.compute_gram(weights).diagonal().copy()

    def compute_quadratic_forms(self, A: np.ndarray) -> np.ndarray:
        return self._reduce(_compute_quadratic_forms, A if A.ndim == 2 else np.diag(A))

    def take_rows(self, index: np.ndarray) -> DesignMatrix:
        return DesignMatrix(self._X, self.scaling, self.has_intercept).take_rows(index)

    def stack_blocks(self, dtype: type, max_stack_count: int) -> jax.Array:
        with jax.enable_x64(True):
            return _stack_blocks(self._device_Z, -(-len(self) // _MAX_BLOCK_ROWS), dtype)

    def _reduce(self, function: Callable[..., jax.Array], argument: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
            return np.array(function(self._device_Z, np.asarray(argument, float)))


@jax.jit(static_argnums=3)
def _standardize(X: Any, center: Any, scale: Any, intercept: bool) -> jax.Array:
    return jnp.pad((X - center) / scale, [(0, 0), (0, int(intercept))], constant_values=1.0)


@jax.jit(static_argnums=(1, 2))
def _stack_blocks(Z: jax.Array, block_count: int, dtype: type) -> jax.Array:
    padded = jnp.pad(Z.astype(dtype), [(0, -len(Z) % block_count), (0, 0)])
    return padded.reshape(1, block_count, -1, Z.shape[1])


@jax.jit
def _compute_weighted_sum(Z: jax.Array, weights: jax.Array) -> jax.Array:
    return Z.T @ weights


@jax.jit
def _compute_gram(Z: jax.Array, weights: jax.Array) -> jax.Array:
    return Z.T @ (Z * weights[:, None])


@jax.jit
def _compute_quadratic_forms(Z: jax.Array, A: jax.Array) -> jax.Array:
    return jnp.sum(Z @ A * Z, axis=1)
