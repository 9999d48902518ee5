"""What all scale mixtures of Gaussians share: x = σz, for a random σ and a standard normal z."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import atanh
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from probsvm.models.base_density import RadialDensity
from probsvm.models.projections import NORMAL_PROJECTION
from probsvm.models.tracing import get_namespace

_BISECTION_STEPS = 16


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class MixtureProjection:
    """A mixture of centered normal distributions. Each integral is a sum of closed forms.

    Attributes
    ----------
    log_weights, log_scales : (..., K)
        The normalized log weight and the log standard deviation of each component. Their batch
        axes broadcast against all but the last axis of a method's arguments.
    """

    log_weights: Any
    log_scales: Any

    @cached_property
    def robust_scale(self) -> Any:
        """Solve for the median of |t|, with P(|z| < x) approximated by a hyperbolic tangent."""
        xp = get_namespace(self.log_weights, self.log_scales)
        weights, lower = xp.exp(self.log_weights), self.log_scales.min()
        width = self.log_scales.max() - lower
        for _ in range(_BISECTION_STEPS):
            width = width / 2
            mass = weights @ xp.tanh(atanh(0.5) * xp.exp(lower + width - self.log_scales))
            lower = lower + width * (mass < 0.5)
        return xp.exp(lower)

    def compute_log_mass(self, tau: Array, limit: Array) -> Array:
        return self.compute_log_tilted_mass(jnp.zeros_like(tau), tau, limit)

    def compute_log_tilted_mass(self, rate: Array, tau: Array, limit: Array) -> Array:
        log_weights, log_scales = (
            jnp.asarray(values.astype(jnp.result_type(tau)))[..., None, :]
            for values in (self.log_weights, self.log_scales)
        )
        rate, tau, limit = (jnp.asarray(value)[..., None] for value in (rate, tau, limit))
        terms = NORMAL_PROJECTION.compute_log_tilted_mass(rate, tau * jnp.exp(log_scales), limit)
        return jax.nn.logsumexp(log_weights + terms, axis=-1)


class ScaleMixtureDensity(RadialDensity):
    """A radial h that is Gaussian given a scale σ. It needs no table, so its shape is traceable."""

    projection_depends_on_dim = False

    @abstractmethod
    def draw_scales(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Draw σ at unit scale."""

    def validate_dim(self, dim: int) -> None:
        """A scale mixture is a density in every dimension."""

    def draw_radius(self, key: Array, shape: tuple[int, ...], dim: int) -> Array:
        scale_key, radius_key = jax.random.split(key)
        squared_norms = jax.random.chisquare(radius_key, dim, shape)
        return self.draw_scales(scale_key, shape) * jnp.sqrt(squared_norms)

    # Given σ the orthogonal component is normal noise, so σ takes the role of its norm.
    def draw_components(self, key: Array, shape: tuple[int, ...], dim: int) -> tuple[Array, Array]:
        scale_key, normal_key = jax.random.split(key)
        scales = self.draw_scales(scale_key, shape)
        return scales * jax.random.normal(normal_key, shape), scales

    def scale_orthogonal_noise(self, noise: Array, norm: Array) -> Array:
        return noise * norm[..., None]


def compute_logsumexp(terms: Any) -> Any:
    """Return log Σ exp(terms) over the last axis of a NumPy or a JAX array."""
    xp, peak = get_namespace(terms), terms.max(axis=-1)
    peak = jax.lax.stop_gradient(peak) if xp is jnp else peak
    return peak + xp.log(xp.exp(terms - peak[..., None]).sum(axis=-1))
