"""The part of the negative log posterior that depends on theta through only a few scalars."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from probsvm.inference.objectives.learned_density import LearnedDensity
from probsvm.inference.objectives.omega_prior import compute_beta_penalty
from probsvm.models.integrals import compute_log_normalizer
from probsvm.models.priors import get_support_bounds
from probsvm.models.projections import ProjectionDistribution
from probsvm.utils.batching import map_in_batches

RADIUS, CENTER, OFFSET, OMEGA = range(4)
H_PARAMETERS = slice(4, None)
"""The entries of a vector of *scalars*.

RADIUS is τ, or ‖Lᵀw‖ for an elliptical h, times the initial length scale. CENTER is the score at
the center of h. H_PARAMETERS are the `log_ratios` of `LearnedDensity`.
"""
_BOUND_MARGIN = 1e-3
"""Optimizers stay this far inside a prior's bounds; for positive parameters, relatively."""
_DIFFERENCE_STEP, _GRADIENT_DIFFERENCE_STEP = 3e-5, 3e-7
_MAX_SHAPE_LOG_RATIO = 6.0
"""The bound on a shape parameter without a prior. Its likelihood can increase without end."""
_MAX_NEWTON_STEPS, _MAX_BACKTRACKS, _MAX_STEP = 100, 12, 1.0
_STEP_TOLERANCE, _DECREMENT_TOLERANCE = 1e-5, 1e-10
_MIN_CURVATURE, _ROUNDING_ERROR = 1e-7, 1e-12
"""The errors of the Hessian and of the value, for each unit of the total weight."""
_WARM_START_DISTANCE = 0.25


class Expansion(NamedTuple):
    """The value and derivatives of the term. `smooth_hessian` omits the penalty of the bounds."""

    value: float
    gradient: np.ndarray
    hessian: np.ndarray
    smooth_hessian: np.ndarray


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ScalarTerm:
    """−total_weight · log Z − Σ log h(x) − Σ log prior, up to a constant.

    Attributes
    ----------
    length_scale
        That of h, or its initial estimate.
    projection
        The distribution of ⟨u, x⟩ under the initial h, or None if there is no normalizer.
    learned_h
        None if h has no learned parameters, which makes Σ log h(x) constant.
    is_default_omega_prior
        Whether the whole term is the default prior of ω, which then needs no JAX compilation.
    """

    total_weight: float
    length_scale: float
    priors: dict[str, Distribution]
    projection: ProjectionDistribution | None = None
    learned_h: LearnedDensity | None = None
    is_default_omega_prior: bool = field(default=False, metadata={"static": True})

    @cached_property
    def h_parameter_names(self) -> tuple[str, ...]:
        """For each entry of H_PARAMETERS, the name of its field of h."""
        slices = self.learned_h.slices if self.learned_h else {}
        return tuple(name for name, s in slices.items() for _ in range(s.start, s.stop))

    def __call__(self, scalars: Any) -> Any:
        """Evaluate the term at NumPy scalars of shape (points, 4 + k), or any JAX ones."""
        if self.is_default_omega_prior:
            with np.errstate(divide="ignore"):
                return compute_beta_penalty(scalars[..., OMEGA].clip(0, 1))
        if isinstance(scalars, np.ndarray):
            if self.projection is None and not self.priors:
                return np.zeros(len(scalars))
            return map_in_batches(partial(_evaluate_compiled, self._on_device), 64, scalars)
        radius, center, offset, omega = (scalars[..., j] for j in range(4))
        values = {"tau": radius / self.length_scale, "omega": omega, "offset": offset}
        total, projection = jnp.zeros_like(radius), self.projection
        if learned := self.learned_h:
            h = learned.build_density(scalars[..., H_PARAMETERS])
            values |= {name: getattr(h, name) for name in learned.names}
            total -= learned.compute_log_likelihood(scalars[..., H_PARAMETERS])
            radius = values["tau"] * h.length_scale
            if learned.learns_shape:
                projection = learned.build_projection(scalars[..., H_PARAMETERS])
        if projection is not None:
            total -= self.total_weight * compute_log_normalizer(projection, radius, omega, center)
        for name, prior in self.priors.items():
            total -= jnp.where(prior.support(values[name]), prior.log_prob(values[name]), -jnp.inf)
        return total

    def expand(
        self, scalars: np.ndarray, penalty_curvature: bool = True
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """Return the value, gradient and Hessian after minimizing over the parameters of h.

        The last result is the scalars at that minimum. Outside a prior's bounds the term continues
        as a steep quadratic penalty, so that a search may start anywhere and may end on a bound.
        `penalty_curvature=False` omits that penalty from the Hessian.
        """
        if self.learned_h:
            expansion, scalars = self._minimize_over_h(self._select_start(scalars))
            self._last_minimum[:] = scalars
        else:
            expansion = self._expand_with_penalty(scalars)
        value, gradient, hessian, smooth_hessian = expansion
        return value, gradient, hessian if penalty_curvature else smooth_hessian, scalars

    @cached_property
    def _on_device(self) -> "ScalarTerm":
        """The argument of the compiled functions. An unused table would change its shape."""
        learns_shape = self.learned_h and self.learned_h.learns_shape
        with jax.enable_x64(True):
            return jax.device_put(replace(self, projection=None) if learns_shape else self)

    @cached_property
    def _last_minimum(self) -> np.ndarray:
        """A buffer for the scalars that `expand` last returned."""
        return np.full(4 + len(self.h_parameter_names), np.nan)

    def _select_start(self, scalars: np.ndarray) -> np.ndarray:
        """Start h at its last minimum, unless that was far away, possibly in another basin."""
        start, last, radius = scalars.copy(), self._last_minimum, scalars[RADIUS]
        differences = np.abs(scalars - last)[[RADIUS, CENTER, OMEGA]]
        if np.all(differences < _WARM_START_DISTANCE * np.array([radius, 1 + radius, 1])):
            start[H_PARAMETERS] = last[H_PARAMETERS]
        return start

    def _minimize_over_h(self, scalars: np.ndarray) -> tuple[Expansion, np.ndarray]:
        """Apply Newton's method with backtracking. The Hessian of h is made positive definite."""
        expansion, block = self._expand_with_penalty(scalars), (H_PARAMETERS, H_PARAMETERS)
        for _ in range(_MAX_NEWTON_STEPS):
            value, gradient, hessian, _ = expansion
            curvatures, axes = np.linalg.eigh(hessian[block])
            curvatures = np.abs(curvatures).clip(min=_MIN_CURVATURE * self.total_weight)
            hessian[block] = axes * curvatures @ axes.T
            step = np.pad(-axes @ (gradient[H_PARAMETERS] @ axes / curvatures), (4, 0))
            length, decrement = np.abs(step).max(), -gradient @ step
            if not (length > _STEP_TOLERANCE and decrement > _DECREMENT_TOLERANCE):
                # The quadratic model is as accurate as another evaluation after so short a step.
                final = {"value": value - decrement / 2, "gradient": gradient + hessian @ step}
                return expansion._replace(**final), scalars + step
            if not (accepted := self._backtrack(scalars, step / max(1, length / _MAX_STEP), value)):
                break
            expansion, scalars = accepted
        return expansion, scalars

    def _backtrack(
        self, scalars: np.ndarray, step: np.ndarray, value: float
    ) -> tuple[Expansion, np.ndarray] | None:
        """Return the first point along `step` that is no higher than `value`, or None."""
        # A step that crosses a bound ends just beyond it, where the Hessian includes the penalty.
        lower, upper = self._bounds
        lower = np.where(scalars < lower, -np.inf, lower - _ROUNDING_ERROR)
        upper = np.where(scalars > upper, np.inf, upper + _ROUNDING_ERROR)
        for index in range(_MAX_BACKTRACKS):
            trial = (scalars + step / 3**index).clip(lower, upper)
            expansion = self._expand_with_penalty(trial)
            if expansion.value <= value + _ROUNDING_ERROR * (self.total_weight + abs(value)):
                return expansion, trial
        return None

    def _expand_with_penalty(self, scalars: np.ndarray) -> Expansion:
        feasible = scalars.clip(*self._bounds)
        value, gradient, smooth_hessian = self._differentiate(feasible)
        excess, units = scalars - feasible, np.ones(len(scalars))
        units[RADIUS] = feasible[RADIUS]
        max_slopes = self.total_weight + np.abs(gradient * units) + 1 / _BOUND_MARGIN
        penalty_weights = (excess != 0) * 10 * max_slopes / _BOUND_MARGIN / units**2
        hessian = smooth_hessian + np.diag(penalty_weights)
        value += excess @ (gradient + hessian @ excess / 2)
        return Expansion(value, gradient + hessian @ excess, hessian, smooth_hessian)

    @cached_property
    def _bounds(self) -> np.ndarray:
        """The lower and upper bounds (2, 4 + k) under the priors. ω has its own bounded search."""

        def get_support(name: str) -> np.ndarray:
            return np.array(get_support_bounds(self.priors.get(name)))

        margins, unbounded = np.array([_BOUND_MARGIN, -_BOUND_MARGIN]), np.array([-np.inf, np.inf])
        bounds = {
            "tau": get_support("tau").clip(min=0) * self.length_scale * (1 + margins),
            "center": unbounded,
            "offset": get_support("offset") + margins,
            "omega": unbounded,
        }
        if learned := self.learned_h:
            for name in learned.names:
                initial = learned.initial_h.get_parameter(name)
                if name not in self.priors and name != learned.initial_h.length_scale_field:
                    bounds[name] = np.array([-_MAX_SHAPE_LOG_RATIO, _MAX_SHAPE_LOG_RATIO])
                elif initial.ndim:
                    bounds[name] = unbounded
                else:
                    log_support = np.log(get_support(name).clip(min=1e-300))
                    bounds[name] = log_support - np.log(initial) + margins
        for name, (lower, upper) in bounds.items():
            if lower >= upper:
                raise ValueError(f"The support of the prior of {name} is too narrow. Fix {name}.")
        names = ("tau", "center", "offset", "omega", *self.h_parameter_names)
        return np.array([bounds[name] for name in names]).T

    def _differentiate(self, scalars: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the value, gradient and Hessian, or an infinite value where they do not exist."""
        size, radius, omega = len(scalars), scalars[RADIUS], scalars[OMEGA]
        score_scale = max(radius * self.projection.robust_scale, 0.01) if self.projection else 1.0
        units = np.ones(size)
        units[[RADIUS, CENTER, OMEGA]] = radius, score_scale, min(omega, 1 - omega)
        with np.errstate(invalid="ignore"):
            if self.learned_h and self.learned_h.learns_shape:
                result = self._difference_gradients(scalars, _GRADIENT_DIFFERENCE_STEP * units)
            else:
                result = self._difference_values(scalars, _DIFFERENCE_STEP * units)
        is_finite = all(np.isfinite(part).all() for part in result)
        return result if is_finite else (np.inf, np.zeros(size), np.eye(size))

    def _difference_values(
        self, scalars: np.ndarray, steps: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Use central differences, good to nine digits. For five scalars they are one batch.

        Automatic second derivatives compile six times as slowly.
        """
        size = len(scalars)
        shifts = (np.diag(steps)[:, None] + np.diag(steps)).reshape(-1, size)
        values = self(scalars + np.concatenate([shifts, -shifts, np.zeros((1, size))]))
        forward, backward = values[:-1].reshape(2, size, size) - values[-1]
        diagonal = (forward + backward).diagonal() / 4
        hessian = (forward + backward - diagonal - diagonal[:, None]) / (2 * np.outer(steps, steps))
        return float(values[-1]), (forward - backward).diagonal() / (4 * steps), hessian

    def _difference_gradients(
        self, scalars: np.ndarray, steps: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Use forward differences of the automatic gradient: one point for each scalar."""
        points = scalars + np.vstack([np.diag(steps), np.zeros_like(steps)])
        evaluate = partial(_differentiate_compiled, self._on_device)
        values, gradients = map_in_batches(evaluate, len(points), points)
        hessian = (gradients[:-1] - gradients[-1]) / steps[:, None]
        return float(values[-1]), gradients[-1], (hessian + hessian.T) / 2


_evaluate_compiled = jax.jit(ScalarTerm.__call__)


@jax.jit
def _differentiate_compiled(term: ScalarTerm, points: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the value and the gradient at each of `points` (count, 4 + k)."""
    values, pullback = jax.vjp(term, points)
    return values, pullback(jnp.ones_like(values))[0]
