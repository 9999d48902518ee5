"""A distribution whose observations count several times."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, constraints


class Weighted(Distribution):
    """`base`, with its log density multiplied by `weights`, which broadcast with its batch shape.

    `numpyro.handlers.scale` has the same effect on inference. But `az.from_numpyro` fails if that
    scale is an array, and `numpyro.infer.log_likelihood` ignores it.
    """

    pytree_data_fields = ("base", "weights")

    def __init__(self, base: Distribution, weights: Array) -> None:
        batch_shape = np.broadcast_shapes(base.batch_shape, weights.shape)
        self.base, self.weights = base.expand(batch_shape), weights
        super().__init__(batch_shape, base.event_shape)

    @property
    def support(self) -> constraints.Constraint:
        return self.base.support

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.base.sample(key, sample_shape)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return jnp.where(self.weights == 0, 0.0, self.weights * self.base.log_prob(value))
