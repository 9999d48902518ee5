"""The prior that `Priors.w` gives, as a function of the weights of the design matrix's columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, Independent, biject_to, constraints

from probsvm.utils.batching import map_in_batches

_BATCH_POINTS = 64
_DRAW_COUNT = 255
"""The number of draws that give the prior's median and spread."""
_GRID_DISTANCES = 2 ** np.arange(-10, 6, 1 / 8)
"""The distances from the median, in interquartile ranges, at which the curvature is measured."""
_POLE_DISTANCES, _MIN_POLE_GROWTH = (15.0, 25.0), 1e-3
"""Between these unconstrained distances from the median, only a pole adds this many nats."""


def _accept_numpy(method: Callable[..., Any]) -> Callable[..., Any]:
    """Let a JAX method of an array (..., n) take and return NumPy arrays too, in float64."""
    compiled = jax.jit(method)

    @wraps(method)
    def dispatch(self: Any, points: Any) -> Any:
        if not isinstance(points, np.ndarray):
            return method(self, points)
        rows = points.reshape(-1, points.shape[-1])
        results = map_in_batches(partial(compiled, self), _BATCH_POINTS, rows)
        return jax.tree.map(lambda a: a.reshape(points.shape[:-1] + a.shape[1:]), results)

    return dispatch


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WeightPrior:
    """A `distribution` of w, with event shape (n,). The *weights* in theta are w × `scale`.

    *Unconstrained* coordinates are those of NumPyro's bijection to the support. Methods take NumPy
    or JAX arrays of shape (..., n).
    """

    distribution: Distribution
    scale: Any

    @property
    def is_independent(self) -> bool:
        """Whether the distribution is a batch of scalar ones."""
        distribution = self.distribution
        while isinstance(distribution, Independent):
            distribution = distribution.base_dist
        return not distribution.event_shape

    @property
    def is_constrained(self) -> bool:
        return self._get_element_support() != constraints.real

    @cached_property
    def unconstrained_quartiles(self) -> np.ndarray:
        """The quartiles (3, n). An improper prior has no draws, and takes a standard normal's."""
        with jax.enable_x64(True):
            try:
                draws = np.asarray(self.distribution.sample(jax.random.key(0), (_DRAW_COUNT,)))
                draws = self.unconstrain(draws * self.scale)
            except NotImplementedError:
                draws = np.random.default_rng(0).normal(size=(_DRAW_COUNT, len(self.scale)))
        return np.quantile(draws, [0.25, 0.5, 0.75], axis=0, method="nearest")

    @property
    def center(self) -> np.ndarray:
        """Typical weights under the prior, in the interior of its support."""
        return self.constrain(self.unconstrained_quartiles[1])

    @cached_property
    def max_concavity(self) -> np.ndarray:
        """For independent weights, the largest second derivative (n,) of each log density."""
        lower, median, upper = self.unconstrained_quartiles
        steps = np.outer(np.append(_GRID_DISTANCES, -_GRID_DISTANCES), upper - lower)
        return np.fmax.reduce(-self.compute_curvatures(self.constrain(median + steps)), initial=0)

    @cached_property
    def has_pole(self) -> bool:
        """Whether the density is infinite at a bound, as that of Gamma(0.5, 1) is."""
        if not self.is_constrained:
            return False
        axes = np.concatenate([np.eye(len(self.scale)), -np.eye(len(self.scale))])
        points = self.unconstrained_quartiles[1] + np.multiply.outer(_POLE_DISTANCES, axes)
        inner, outer = self.compute_log_density(self.constrain(points))
        return bool(np.any(outer > inner + _MIN_POLE_GROWTH))

    def get_interior_bounds(self) -> tuple[jax.Array, jax.Array]:
        """Return the bounds of each entry of w, moved inside the support by a rounding error."""
        support, precision = self._get_element_support(), jnp.finfo(float)
        lower, upper = (
            jnp.asarray(getattr(support, name, sign * precision.max), float)
            for name, sign in (("lower_bound", -1), ("upper_bound", 1))
        )
        # The margin at 0 leaves room for a derivative such as log(w) / w.
        margins = [4 * precision.eps * abs(b) + precision.tiny**0.9 for b in (lower, upper)]
        return lower + margins[0], upper - margins[1]

    @_accept_numpy
    def compute_log_density(self, weights: Any) -> Any:
        """Return the log density of w. On a bound, it is the limit from inside the support."""
        w = (weights / self.scale).clip(*self.get_interior_bounds())
        return jnp.where(self.distribution.support(w), self.distribution.log_prob(w), -jnp.inf)

    def compute_slopes(self, weights: jax.Array) -> jax.Array:
        """For independent JAX weights, return the derivative of each negative log density."""
        w = (weights / self.scale).clip(*self.get_interior_bounds())
        return -jax.grad(lambda w: self.distribution.log_prob(w).sum())(w) / self.scale

    @_accept_numpy
    def compute_curvatures(self, weights: Any) -> Any:
        """Return the derivative of each entry of `compute_slopes`."""
        return jax.jvp(self.compute_slopes, (weights,), (jnp.ones_like(weights),))[1]

    @_accept_numpy
    def constrain(self, coordinates: Any) -> Any:
        """Map unconstrained coordinates to weights."""
        return biject_to(self.distribution.support)(coordinates) * self.scale

    @_accept_numpy
    def unconstrain(self, weights: Any) -> Any:
        """Map weights to unconstrained coordinates."""
        w = (weights / self.scale).clip(*self.get_interior_bounds())
        return biject_to(self.distribution.support).inv(w)

    @_accept_numpy
    def compute_log_jacobian(self, coordinates: Any) -> Any:
        """Return the log determinant of the derivative of `constrain`, up to a constant."""
        transform = biject_to(self.distribution.support)
        return transform.log_abs_det_jacobian(coordinates, transform(coordinates))

    def _get_element_support(self) -> constraints.Constraint:
        support = self.distribution.support
        while isinstance(support, constraints.independent):
            support = support.base_constraint
        return support
