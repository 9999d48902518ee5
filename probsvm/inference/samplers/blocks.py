"""The summed row losses of many parameter vectors at once, in one pass over the rows."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from probsvm.inference.objectives.likelihoods import Likelihood
from probsvm.inference.objectives.log_posterior import RowBlock
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.utils.batching import get_host_device, map_in_batches

BATCH_SIZE = 64
"""The number of parameter vectors in one call of the compiled function."""
_get_thread_pool = cache(ThreadPoolExecutor)


@dataclass(frozen=True)
class BlockedLoss:
    """The row losses of a likelihood, evaluated on equal blocks of rows where the design matrix is.

    Attributes
    ----------
    signs, weights : (m,)
    dtype
        That of the rows and of each row's loss. The sum is always float64.
    """

    likelihood: Likelihood
    fixed_offset: float
    design: DesignMatrix
    signs: np.ndarray
    weights: np.ndarray
    dtype: type = np.float64

    def evaluate(self, thetas: np.ndarray, omegas: np.ndarray) -> np.ndarray:
        """Return the losses (k,) at `thetas` (k, d) and `omegas` (k,)."""
        return self._sum_rows(thetas, omegas, None)[:, 0]

    def differentiate(self, thetas: np.ndarray, omegas: np.ndarray, width: float) -> np.ndarray:
        """Return (k, d + 2): each exact loss, then the gradient in (theta, ω) of a smoothed one.

        Each kink is smoothed over `width` on either side.
        """
        return self._sum_rows(thetas, omegas, width)

    def _sum_rows(self, thetas: np.ndarray, omegas: np.ndarray, width: float | None) -> np.ndarray:
        arguments: Any = thetas.astype(self.dtype), omegas.astype(self.dtype), width
        if not self.design.is_distributed:
            return self._sum_blocks(*arguments)
        empty: Any = {"design": None, "signs": None, "weights": None}
        function = partial(_sum_partition, replace(self, **empty), arguments)
        return self.design.sum_partitions(function, self.signs, self.weights)

    def _sum_blocks(self, thetas: np.ndarray, omegas: np.ndarray, width: float | None) -> Any:
        def sum_stack(stack: RowBlock) -> np.ndarray:
            function = partial(_sum_stack, self.likelihood, float(self.fixed_offset), width, stack)
            # By default, a GPU multiplies float32 matrices with 10-bit mantissas.
            with jax.default_matmul_precision("highest"):
                return map_in_batches(function, BATCH_SIZE, thetas, omegas)

        # XLA's own threads gain little on operations this small.
        first, *others = self._stacks
        futures = [_get_thread_pool().submit(sum_stack, stack) for stack in others]
        return sum_stack(first) + sum(future.result() for future in futures)

    @cached_property
    def _stacks(self) -> list[RowBlock]:
        """The blocks of each thread, with leading axes (blocks, rows). Padding has weight 0."""
        rows = self.design.stack_blocks(self.dtype, os.cpu_count() or 1)
        shape = rows.shape[:-1]
        signs, weights = (
            np.pad(values, (0, np.prod(shape) - len(values))).reshape(shape)
            for values in (self.signs.astype(self.dtype), self.weights)
        )
        device = get_host_device() if self.design.is_on_host else rows.device
        with jax.enable_x64(True):
            return jax.device_put(list(map(RowBlock, rows, signs, weights)), device)


def _sum_partition(
    loss: BlockedLoss, arguments: tuple, design: DesignMatrix, signs: Any, weights: Any
) -> np.ndarray:
    return replace(loss, design=design, signs=signs, weights=weights)._sum_blocks(*arguments)


@partial(jax.jit, static_argnums=0)
def _sum_stack(
    likelihood: Likelihood,
    fixed_offset: float,
    width: float | None,
    stack: RowBlock,
    thetas: jax.Array,
    omegas: jax.Array,
) -> jax.Array:
    def add_block(total: jax.Array, block: RowBlock) -> tuple[jax.Array, None]:
        scores = block.rows @ thetas.T + fixed_offset
        signs, weights = block.signs[:, None], block.weights[:, None]
        losses = (weights * likelihood.compute_row_losses(scores, signs, omegas)).sum(axis=0)
        if width is None:
            return total + losses[:, None], None

        def sum_smoothed_losses(scores: jax.Array, omegas: jax.Array) -> jax.Array:
            row_losses = likelihood.compute_row_losses(scores, signs, omegas, width)
            return (weights.astype(scores.dtype) * row_losses).sum()

        score_slopes, omega_slopes = jax.grad(sum_smoothed_losses, (0, 1))(scores, omegas)
        return total + jnp.column_stack([losses, score_slopes.T @ block.rows, omega_slopes]), None

    zeros = jnp.zeros((len(thetas), 1 if width is None else thetas.shape[1] + 2))
    return jax.lax.scan(add_block, zeros, stack)[0]
