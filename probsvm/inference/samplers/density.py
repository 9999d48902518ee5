"""The exact log posterior of a batch of positions, from as few rows as possible."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from probsvm.inference.samplers.active_set import ActiveSet
from probsvm.inference.samplers.blocks import BlockedLoss
from probsvm.inference.samplers.expansion import LossExpansion, expand_loss
from probsvm.inference.samplers.mixture import Mixture
from probsvm.inference.samplers.options import SamplerOptions
from probsvm.inference.samplers.target import SamplingProblem, Target
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.utils.batching import get_host_device

type ProgressCallback = Callable[[float], object]
"""Receives the completed fraction of a sampler's work."""
type Chains = tuple[np.ndarray, dict[str, np.ndarray]]
"""Positions (chains, draws, size), and sampler statistics (chains, draws) by name."""

_STOP_GRADIENT_DEVIATIONS = 0.15
"""`stop_gradient_radius`, in posterior standard deviations of the weights."""
_MIN_SMOOTHING_WIDTH = 1e-12
"""The smoothed hinge loss divides by its width."""
_ELLIPSOID_POINTS = 4096
"""The draws that set an expansion's ellipsoid. A few lie beyond the default coverage's quantile."""
_CHUNK_POSITIONS = 1024
"""The number of positions between progress reports. Distributed rows take all in one pass."""


def ignore_progress(fraction: float) -> None:
    """The default `ProgressCallback`."""


@dataclass(frozen=True)
class LogDensity:
    """The log posterior of NumPy positions (k, size), up to a constant.

    Attributes
    ----------
    stop_gradient_radius
        The argument of `Target.compute_log_prior`.
    loss
        That of all rows.
    active_set, active_loss
        For hinge losses, a few rows that have exactly the same loss near the mode.
    expansion
        For eq. 10, an approximation of the loss near the mode, with a bound on its error.
    """

    target: Target
    stop_gradient_radius: float
    loss: BlockedLoss
    active_set: ActiveSet | None = None
    active_loss: BlockedLoss | None = None
    expansion: LossExpansion | None = None

    @classmethod
    def from_problem(cls, problem: SamplingProblem) -> Self:
        target, data, mixture = problem

        def build_loss(design: DesignMatrix, signs: np.ndarray, weights: np.ndarray) -> BlockedLoss:
            model, dtype = target.log_posterior, _select_dtype(target, mixture, weights)
            return BlockedLoss(model.likelihood, model.fixed_offset, design, signs, weights, dtype)

        radius_map = target.log_posterior.radius_map
        deviation = np.linalg.norm(radius_map @ problem.factor[: radius_map.shape[1]])
        loss = build_loss(data.design, data.signs, data.weights)
        density = cls(target, float(_STOP_GRADIENT_DEVIATIONS * deviation), loss)
        if data.active_set is None:
            return density
        rows, signs, weights = data.active_set.block
        active_loss = build_loss(DesignMatrix(rows), signs, weights)
        return replace(density, active_set=data.active_set, active_loss=active_loss)

    @property
    def row_count(self) -> int:
        """The number of rows that `estimate` reads for a typical position."""
        loss = self.expansion.active_loss if self.expansion else self.active_loss or self.loss
        return len(loss.signs)

    @property
    def is_tall(self) -> bool:
        """Whether there are many rows and few columns, which suits independent proposals."""
        options, (row_count, size) = SamplerOptions.get_active(), self.loss.design.shape
        return row_count > options.max_small_rows and size <= options.max_expansion_columns

    def with_expansion(self, mixture: Mixture, rng: np.random.Generator) -> Self:
        """Add an expansion of eq. 10 around a sole mode, if it saves more than it costs."""
        is_expandable = len(mixture.centers) == 1 and not self.loss.likelihood.models_features
        if not (is_expandable and self.is_tall and self.loss.design.is_on_host):
            return self
        positions = mixture.draw_positions(np.zeros(_ELLIPSOID_POINTS, int), rng)
        points = np.column_stack(self.target.to_parameters(positions)[:2])
        return replace(self, expansion=expand_loss(self.loss, points))

    def evaluate(self, positions: np.ndarray) -> np.ndarray:
        """Return the log densities (k,)."""
        losses = self._sum_losses(BlockedLoss.evaluate, positions, np.empty(len(positions)))
        return _replace_nan(self.target.compute_log_prior(positions) - losses)

    def estimate(
        self, positions: np.ndarray, report: ProgressCallback = ignore_progress
    ) -> np.ndarray:
        """Return log densities and bounds on their errors (2, k). Only an expansion has errors."""
        step, parts = len(positions) if self.loss.design.is_distributed else _CHUNK_POSITIONS, []
        for start in range(0, len(positions), step):
            chunk = positions[start : start + step]
            if self.expansion:
                losses, errors = self.expansion.estimate(*self.target.to_parameters(chunk)[:2])
                parts.append([_replace_nan(self.target.compute_log_prior(chunk) - losses), errors])
            else:
                parts.append([self.evaluate(chunk), np.zeros(len(chunk))])
            report((start + len(chunk)) / len(positions))
        return np.concatenate(parts, axis=1)

    def differentiate(
        self, positions: np.ndarray, width: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the exact log densities (k,), and gradients (k, size) with smoothed kinks.

        `width` is that of `BlockedLoss.differentiate`.
        """
        width = max(width, _MIN_SMOOTHING_WIDTH)
        losses = np.empty((len(positions), self.loss.design.shape[1] + 2))
        self._sum_losses(partial(BlockedLoss.differentiate, width=width), positions, losses)
        with jax.enable_x64(True):
            results = _subtract_losses(
                self._device_target, positions, losses, self.stop_gradient_radius
            )
            values, gradients = map(np.asarray, results)
        return _replace_nan(values), gradients

    @cached_property
    def _device_target(self) -> Target:
        with jax.enable_x64(True):
            return jax.device_put(self.target, get_host_device())

    def _sum_losses(
        self, method: Callable[..., np.ndarray], positions: np.ndarray, out: np.ndarray
    ) -> np.ndarray:
        thetas, omegas, _ = self.target.to_parameters(positions)
        is_inside = np.zeros(len(positions), bool)
        if self.active_set:
            is_inside = self.active_set.is_valid_at(thetas)
        for loss, mask in ((self.active_loss, is_inside), (self.loss, ~is_inside)):
            if mask.any():
                out[mask] = method(loss, thetas[mask], omegas[mask])
        return out


def _replace_nan(log_densities: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(log_densities), -np.inf, log_densities)


@np.errstate(over="ignore", invalid="ignore")
def _select_dtype(target: Target, mixture: Mixture, weights: np.ndarray) -> type:
    """Return float32 if its rounding changes the loss by under `max_rounding_error` nats.

    Errors of different rows add in quadrature. Rounding a parameter costs its size times the loss's
    slope, which the precision bounds, but which is of the order of the total weight where a
    normalizer or a sphere balances it. Values beyond the range of float32 overflow here too.
    """
    precisions = np.sum(mixture.inverse_factors**2, axis=1).astype(np.float32)
    squared_slopes = np.sum(precisions * mixture.centers.astype(np.float32) ** 2, axis=1).max()
    error = np.sqrt(weights.max() * (squared_slopes + weights.sum()))
    error += weights.sum() * target.log_posterior.likelihood.models_features
    limit = SamplerOptions.get_active().max_rounding_error / np.finfo(np.float32).eps
    return np.float32 if error < limit else np.float64


@jax.jit
def _subtract_losses(
    target: Target, positions: jax.Array, losses: jax.Array, stop_gradient_radius: Any
) -> tuple[jax.Array, jax.Array]:
    """Combine the prior with the result of `BlockedLoss.differentiate`, by the chain rule."""

    def compute_terms(positions: jax.Array) -> tuple[jax.Array, ...]:
        thetas, omegas, _ = target.to_parameters(positions)
        return target.compute_log_prior(positions, stop_gradient_radius), thetas, omegas

    (log_priors, _, _), pullback = jax.vjp(compute_terms, positions)
    (gradients,) = pullback((jnp.ones_like(log_priors), -losses[:, 1:-1], -losses[:, -1]))
    return log_priors - losses[:, 0], gradients
