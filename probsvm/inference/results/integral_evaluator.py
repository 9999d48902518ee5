"""The integrals of `models.integrals` on NumPy grids of any shape, in float64."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from probsvm.models import integrals
from probsvm.models.projections import ProjectionDistribution
from probsvm.utils.batching import map_in_batches


def select_batch_size(point_count: int) -> int:
    """Return one of two batch sizes, since each size is compiled separately."""
    return 128 if point_count <= 8192 else 1024


@dataclass(frozen=True)
class IntegralEvaluator:
    """The integrals for ⟨u, x⟩ = shift + scale · t, where t has the distribution `projection`."""

    projection: ProjectionDistribution
    scale: float = 1.0
    shift: float = 0.0

    def compute_log_integrals(self, tau: Any, omega: Any, offset: Any) -> Any:
        return self._evaluate(integrals.compute_log_integrals, tau, omega, offset)

    def compute_log_bayes_error(self, tau: Any, omega: Any, offset: Any) -> Any:
        return self._evaluate(integrals.compute_log_bayes_error, tau, omega, offset)

    def compute_prior_log_odds(self, tau: Any, omega: Any, offset: Any) -> Any:
        return np.subtract(*self.compute_log_integrals(tau, omega, offset))

    def _evaluate(self, formula: Callable[..., Any], tau: Any, omega: Any, offset: Any) -> Any:
        grid = np.broadcast_arrays(tau * self.scale, omega, offset + tau * self.shift)
        batch_size = select_batch_size(grid[0].size)
        flat = (np.ravel(values).astype(float) for values in grid)
        results = map_in_batches(partial(formula, self.projection), batch_size, *flat)
        return jax.tree.map(lambda values: values.reshape(grid[0].shape)[()], results)
