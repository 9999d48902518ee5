"""The paper's two radial base densities, and one that a user's function defines."""

from dataclasses import dataclass
from functools import lru_cache
from math import lgamma, log, pi
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import xlog1py

from probsvm.models.base_density import RadialDensity, get_radius_table
from probsvm.models.piecewise import LogDensity, tabulate_density
from probsvm.models.projections import (
    NORMAL_PROJECTION,
    ProjectionDistribution,
    TabulatedProjection,
)
from probsvm.models.traced_profile import TracedProfile
from probsvm.serialization.schemas import declare_schema


@declare_schema("Gaussian", "scale")
@dataclass(frozen=True)
class Gaussian(RadialDensity):
    """The paper's h₁: the normal density N(0, scale² I).

    Parameters
    ----------
    scale : float, array or None
        The standard deviation of each feature. In a fit, None learns it.

    Examples
    --------
    >>> print(ps.class_prior(tau=1.0, omega=0.9, h=ps.Gaussian()).round(3))
    0.351
    """

    scale: Any = 1.0
    learnable_parameters = ("scale",)
    projection_depends_on_dim = False

    def compute_unit_log_density(self, squared_radius: Any, dim: int) -> Any:
        return -(squared_radius + dim * log(2 * pi)) / 2

    def compress_radii(self, squared_radii: Any, weights: Any, dim: int) -> tuple[Any, Any]:
        # The log density is linear in the squared radius, so its mean is sufficient.
        total_weight = weights.sum(keepdims=True)
        return weights @ squared_radii / total_weight, total_weight

    def get_projection(self, dim: int) -> ProjectionDistribution:
        return NORMAL_PROJECTION

    # The components along and orthogonal to u are independent, so normal noise needs no scaling.
    def draw_components(self, key: Array, shape: tuple[int, ...], dim: int) -> tuple[Array, Array]:
        return jax.random.normal(key, shape), jnp.zeros(shape)

    def scale_orthogonal_noise(self, noise: Array, norm: Array) -> Array:
        return noise


@declare_schema("Ball", "radius")
@dataclass(frozen=True)
class Ball(RadialDensity):
    """The paper's h₂: the uniform density on the ball ‖x‖ ≤ radius.

    Parameters
    ----------
    radius : float or array

    Examples
    --------
    >>> print(ps.class_prior(tau=1.0, omega=0.9, h=ps.Ball(2.0), dim=2).round(2))
    0.36
    """

    radius: Any = 1.0
    length_scale_field = "radius"

    def compute_unit_log_density(self, squared_radius: Any, dim: int) -> Any:
        # In many dimensions, draws lie within float32 rounding error of the surface.
        is_inside = squared_radius <= 1 + 2e-6
        xp = squared_radius.__array_namespace__()
        return xp.where(is_inside, lgamma(dim / 2 + 1) - dim / 2 * log(pi), -np.inf)

    def get_projection(self, dim: int) -> ProjectionDistribution:
        return _tabulate_ball_projection(dim)

    def draw_radius(self, key: Array, shape: tuple[int, ...], dim: int) -> Array:
        return jax.random.uniform(key, shape) ** (1 / dim)


@lru_cache(maxsize=64)
def _tabulate_ball_projection(dim: int) -> ProjectionDistribution:
    half = tabulate_density(lambda t: xlog1py((dim - 1) / 2, -(t**2)), upper=1)
    return TabulatedProjection.from_half_density(half)


@declare_schema("Radial", "log_h")
@dataclass(frozen=True)
class Radial(RadialDensity):
    """Any radial h, given by its unnormalized logarithm.

    Parameters
    ----------
    log_h : callable
        Maps an array of radii to log h, elementwise, in `jax.numpy`; −inf where h is 0. It may be
        discontinuous, but a spherical shell thinner than 1% of its radius can be missed. The
        constructor traces it, and copies the values that it reads, which cannot be JAX tracers.
        Each instance is integrated once for each dimension, so reuse it.

    Examples
    --------
    >>> h = ps.Radial(lambda r: -(r**2) / 2)
    >>> print(ps.class_prior(tau=1.0, omega=0.9, h=h, dim=3).round(3))
    0.351
    """

    log_h: Any
    static_fields = ("log_h",)
    length_scale = 1.0
    _is_profile_normalized = False

    def __post_init__(self) -> None:
        if not callable(self.log_h):
            raise TypeError(f"log_h must be a function of the radius, but got {self.log_h!r}.")
        if not isinstance(self.log_h, TracedProfile):
            object.__setattr__(self, "log_h", TracedProfile(self.log_h))

    def __repr__(self) -> str:
        return f"Radial({self.log_h.__name__})"

    def compute_unit_log_density(self, squared_radius: Any, dim: int) -> Any:
        is_numpy = isinstance(squared_radius, np.ndarray)
        log_h = self.log_h.evaluate_numpy if is_numpy else self.log_h
        return log_h(squared_radius**0.5) - get_radius_table(self, dim).log_total

    def _build_log_profile(self, dim: int) -> LogDensity:
        return self.log_h.evaluate_numpy
