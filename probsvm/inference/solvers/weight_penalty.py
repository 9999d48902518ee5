"""Minimization under any prior on the weights, by solvers that take only a smooth penalty.

Independent weights can have kinks, as a Laplace prior has, and bounds. The method of multipliers
replaces their prior by its Moreau envelope, which is smooth and finite everywhere, and converges to
the exact mode. A multivariate prior is taken to be smooth inside its support, and a logarithmic
barrier of decreasing weight keeps the iterates there.

A prior with a pole has no mode in w. Its barrier keeps a weight of 1, which gives the mode in the
unconstrained coordinates.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from probsvm.inference.objectives.hinge_loss import SmoothFunction
from probsvm.inference.objectives.weight_prior import WeightPrior

_INITIAL_STIFFNESS, _MAX_STIFFNESS = 0.01, 1e6
"""For each unit of the total weight, which bounds the loss's curvature in a standardized weight."""
_GROWTH = 4.0
"""The factor by which each iteration increases the stiffness, or decreases the barrier's weight."""
_BRACKET_EXPONENTS, _BISECTION_COUNT = np.arange(-50.0, 30.0), 56
_RESOLUTION = 1e-13
"""A weight that is this close to a kink or a bound lies on it."""


class Envelope(NamedTuple):
    """min over v of −log prior(v) + Σ stiffness/2 · (weights + multipliers/stiffness − v)²."""

    prior: WeightPrior
    stiffness: np.ndarray
    multipliers: np.ndarray

    def differentiate(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, _, _ = self._evaluate(weights)
        return float(value), gradient

    def expand(self, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, curvatures, _ = self._evaluate(weights)
        return float(value), gradient, np.diag(curvatures)

    def update(self, weights: np.ndarray, total_weight: float) -> tuple[Self, np.ndarray, float]:
        """Given the minimizer, return the next penalty, the mode's estimate and its error."""
        _, gradient, _, nearest = self._evaluate(weights)
        stiffness = np.minimum(_GROWTH * self.stiffness, _MAX_STIFFNESS * total_weight)
        following = self._replace(stiffness=stiffness, multipliers=gradient)
        return following, nearest, np.abs(nearest - weights).max()

    def _evaluate(self, weights: np.ndarray) -> list[np.ndarray]:
        target = weights + self.multipliers / self.stiffness
        return _call_in_float64(_evaluate_envelope, self.prior, target, self.stiffness)


class Barrier(NamedTuple):
    """−log prior(weights) − barrier_weight · log Jacobian; infinite outside the support."""

    prior: WeightPrior
    barrier_weight: float

    def differentiate(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _call_in_float64(_differentiate_barrier, weights, *self)
        return float(value), gradient

    def expand(self, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient = self.differentiate(weights)
        hessian = _call_in_float64(_compute_barrier_hessian, weights, *self)
        if not (np.isfinite(value) and np.isfinite(gradient).all() and np.isfinite(hessian).all()):
            return np.inf, np.zeros_like(weights), np.eye(len(weights))
        return value, gradient, hessian

    def update(self, weights: np.ndarray, total_weight: float) -> tuple[Self, np.ndarray, float]:
        """As `Envelope.update`. A barrier's duality gap is its weight times its number of terms."""
        if self.prior.has_pole:
            return self, weights, 0.0
        error = self.barrier_weight * len(weights) / total_weight
        return self._replace(barrier_weight=self.barrier_weight / _GROWTH), weights, error


def build_weight_penalty(
    prior: WeightPrior, total_weight: float, multipliers: np.ndarray | None = None
) -> Envelope | Barrier:
    """Return the first smooth approximation of −log `prior`."""
    if prior.has_pole or not prior.is_independent:
        return Barrier(prior, float(prior.is_constrained))
    multipliers = np.zeros(len(prior.scale)) if multipliers is None else multipliers
    # The envelope is smooth only if its stiffness exceeds the concavity of −log prior.
    stiffness = (2 * prior.max_concavity / total_weight).clip(_INITIAL_STIFFNESS, _MAX_STIFFNESS)
    return Envelope(prior, stiffness * total_weight, multipliers)


def add_weight_penalty(penalty: SmoothFunction, term: Envelope | Barrier) -> SmoothFunction:
    """Return the sum of a `penalty` on theta and a `term` on its weights."""
    count = len(term.prior.scale)

    def evaluate_sum(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, hessian = penalty(theta)
        added_value, added_gradient, added_hessian = term.expand(theta[:count])
        gradient[:count] += added_gradient
        hessian[:count, :count] += added_hessian
        return value + added_value, gradient, hessian

    return evaluate_sum


def _call_in_float64(function: Callable[..., Any], *arguments: Any) -> Any:
    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, function(*arguments))


@jax.jit
def _evaluate_envelope(prior: WeightPrior, target: jax.Array, stiffness: Any) -> list[jax.Array]:
    """Return the envelope's value, gradient and diagonal Hessian, and the minimizing v.

    Each entry of v is the first minimum that descent from `target` reaches. Bisection on the sign
    of the derivative finds it, whether it is a stationary point, a kink or a bound.
    """
    scale, (lower, upper) = prior.scale, prior.get_interior_bounds()

    def compute_slopes(v: jax.Array) -> jax.Array:
        return prior.compute_slopes(v) + stiffness * (v - target)

    def is_inside(v: jax.Array) -> jax.Array:
        return (lower < v / scale) & (v / scale < upper)

    start = target.clip(lower * scale, upper * scale)
    direction = jnp.where(compute_slopes(start) < 0, 1.0, -1.0)

    def is_descending(distances: jax.Array) -> jax.Array:
        v = start + direction * distances
        return is_inside(v) & (direction * compute_slopes(v) < 0)

    def bisect(_: Any, bracket: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        middle = (bracket[0] + bracket[1]) / 2
        is_short = is_descending(middle)
        return jnp.where(is_short, middle, bracket[0]), jnp.where(is_short, bracket[1], middle)

    trials = jnp.asarray(2**_BRACKET_EXPONENTS)
    far = trials[is_descending(trials[:, None]).argmin(axis=0)]
    v = start + direction * jax.lax.fori_loop(0, _BISECTION_COUNT, bisect, (0 * far, far))[0]

    margin = _RESOLUTION * (1 + abs(target) + abs(v))
    secants = (prior.compute_slopes(v + margin) - prior.compute_slopes(v - margin)) / (2 * margin)
    curvatures = prior.compute_curvatures(v)
    curvatures = jnp.where(secants > stiffness, secants, curvatures).clip(min=-stiffness / 2)
    is_free = is_inside(v - margin) & is_inside(v + margin)
    curvatures = stiffness * jnp.where(is_free, curvatures / (stiffness + curvatures), 1.0)
    value = stiffness @ (target - v) ** 2 / 2 - prior.compute_log_density(v)
    return [value, stiffness * (target - v), curvatures, jnp.where(abs(v) < margin, 0.0, v)]


def _compute_barrier(weights: jax.Array, prior: WeightPrior, barrier_weight: Any) -> jax.Array:
    log_jacobian = prior.compute_log_jacobian(prior.unconstrain(weights))
    lower, upper = prior.get_interior_bounds()
    is_inside = jnp.all((lower < weights / prior.scale) & (weights / prior.scale < upper))
    value = -prior.compute_log_density(weights) - barrier_weight * log_jacobian
    return jnp.where(is_inside, value, jnp.inf)


_differentiate_barrier = jax.jit(jax.value_and_grad(_compute_barrier))
_compute_barrier_hessian = jax.jit(jax.hessian(_compute_barrier))
