"""The multivariate Student t density: a Gaussian whose precision is Gamma(df/2, rate df/2)."""

from dataclasses import dataclass
from functools import lru_cache
from math import log, pi
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy.special import digamma, polygamma

from probsvm.models.piecewise import tabulate_density
from probsvm.models.projections import ProjectionDistribution, TabulatedProjection
from probsvm.models.quadrature import build_radius_rule
from probsvm.models.scale_mixture import MixtureProjection, ScaleMixtureDensity, compute_logsumexp
from probsvm.models.tracing import get_namespace, is_concrete, to_floats
from probsvm.serialization.schemas import declare_schema

_MIN_TABULATED_DF = 0.35
"""A heavier tail has mass beyond the range of a table."""
_NODE_COUNT = 96
_MAX_WEIGHT_DECAY = 36.0
"""The nodes cover the log precisions whose density is within this many nats of its peak."""
_MIN_LOG_PRECISION = -38.0
"""At lower precisions the integrals are constant, so the first node carries all of their mass."""
_PANEL_WIDTH = 1.0
"""For `build_radius_rule`. The log density's singularities are at a distance of π."""
_INITIAL_DF_RANGE = (0.3, 30.0)
_STIRLING_SHIFT = 12
_STIRLING_COEFFICIENTS = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)


@declare_schema("StudentT", "df scale")
@dataclass(frozen=True)
class StudentT(ScaleMixtureDensity):
    """The multivariate Student t density.

    Parameters
    ----------
    df : float, array or None
        The degrees of freedom; positive. In a fit, None learns it, by default under the prior
        Gamma(2, rate 0.1).
    scale : float, array or None
        In a fit, None learns it.

    Examples
    --------
    >>> print(ps.class_prior(tau=1.0, omega=0.9, h=ps.StudentT(df=4)).round(2))
    0.35
    >>> X, y = ps.sample_dataset(ps.SVMJoint(1.0, 0.5, [1, 1], ps.StudentT(3, 2.0)), 5000, seed=0)
    >>> h = ps.fit_map(X, y, h=ps.StudentT(df=None, scale=None), omega=0.5).h
    >>> round(h.df), round(h.scale)
    (3, 2)
    """

    df: Any
    scale: Any = 1.0
    learnable_parameters = ("df", "scale")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.df, int | np.number):
            object.__setattr__(self, "df", float(self.df))

    @property
    def tail_exponent(self) -> Any:
        return self.get_parameter("df")

    def compute_unit_log_density(self, squared_radius: Any, dim: int) -> Any:
        df = to_floats(self.df)
        constant = _compute_log_gamma_ratio(df / 2, dim / 2) - dim / 2 * log(2 * pi)
        return constant - (df + dim) / 2 * get_namespace(df, squared_radius).log1p(
            squared_radius / df
        )

    def get_projection(self, dim: int) -> ProjectionDistribution:
        # A table evaluates ten times as fast as the mixture, but needs one concrete df.
        if is_concrete(self.df) and np.ndim(self.df) == 0 and self.df >= _MIN_TABULATED_DF:
            return _tabulate_student_projection(float(self.df))
        return self._build_mixture_projection()

    def _build_mixture_projection(self) -> MixtureProjection:
        """Apply the trapezoidal rule in the log precision, where it converges exponentially."""
        shape, xp = to_floats(self.df)[..., None] / 2, get_namespace(self.df)
        # The rule integrates the derivative in df too, so its nodes need no gradient.
        decay = _MAX_WEIGHT_DECAY / (jax.lax.stop_gradient(shape) if xp is jnp else shape)
        extent = decay + xp.sqrt(2 * decay)
        lower, upper = xp.maximum(-extent, _MIN_LOG_PRECISION), xp.log1p(extent)
        step, index = (upper - lower) / (_NODE_COUNT - 1), xp.arange(_NODE_COUNT)
        nodes = lower + step * index
        # The weights of the omitted nodes below the first are a geometric series.
        log_tail_factor = -xp.log(-xp.expm1(-shape * step))
        log_weights = shape * (nodes - xp.expm1(nodes)) + xp.where(index == 0, log_tail_factor, 0)
        return MixtureProjection(
            log_weights - compute_logsumexp(log_weights)[..., None], -nodes / 2
        )

    def draw_scales(self, key: Array, shape: tuple[int, ...]) -> Array:
        half_df = jnp.asarray(to_floats(self.df)) / 2
        return jnp.exp((jnp.log(half_df) - _draw_log_gamma(key, half_df, shape)) / 2)

    def estimate_parameters(self, squared_radii: Any, weights: Any, dim: int) -> dict[str, Any]:
        """Match the mean and variance of the log squared radius, which exist for every df."""
        xp = get_namespace(squared_radii, weights)
        weights = weights * (squared_radii > 0)
        logs = xp.log(xp.where(squared_radii > 0, squared_radii, 1))
        mean = weights @ logs / weights.sum()
        variance = weights @ (logs - mean) ** 2 / weights.sum() - polygamma(1, dim / 2)
        # The log precision has variance ψ′(a) and mean ψ(a) − log a, for a = df / 2.
        variance = xp.maximum(variance, 1e-6)
        df = xp.clip((1 + xp.sqrt(1 + 2 * variance)) / variance, *_INITIAL_DF_RANGE)
        df = df if self.df is None else self.df
        log_variance = mean - digamma(dim / 2) - log(2) + xp.log1p(1 / df) - 2 / df
        estimates = {"df": df, "scale": xp.exp(log_variance / 2)}
        return {name: estimates[name] for name in self.learned_parameters}

    def build_default_priors(self) -> dict[str, dist.Distribution]:
        return super().build_default_priors() | {"df": dist.Gamma(2.0, 0.1)}

    def compress_radii(self, squared_radii: Any, weights: Any, dim: int) -> tuple[Any, Any]:
        return build_radius_rule(squared_radii, weights, _PANEL_WIDTH)


@lru_cache(maxsize=64)
def _tabulate_student_projection(df: float) -> ProjectionDistribution:
    half = tabulate_density(lambda t: -(df + 1) / 2 * np.log1p(t**2 / df))
    return TabulatedProjection.from_half_density(half)


def _compute_log_gamma_ratio(a: Any, d: Any) -> Any:
    """Return log(Γ(a + d) / (Γ(a) aᵈ)). Subtracting two log-gammas would cancel for large a."""
    xp, shifted = get_namespace(a, d), a + _STIRLING_SHIFT
    series = sum(
        coefficient * ((1 / (shifted + d)) ** (2 * j + 1) - (1 / shifted) ** (2 * j + 1))
        for j, coefficient in enumerate(_STIRLING_COEFFICIENTS)
    )
    leading = (shifted - 0.5) * xp.log1p(d / shifted) - d + d * xp.log1p((_STIRLING_SHIFT + d) / a)
    recurrence = xp.log1p(d / (a[..., None] + xp.arange(_STIRLING_SHIFT))).sum(axis=-1)
    return leading + series - recurrence


def _draw_log_gamma(key: Array, concentration: Array, shape: tuple[int, ...]) -> Array:
    """Draw log Gamma(concentration) by Marsaglia and Tsang's method, for all elements at once.

    `jax.random.loggamma` loops over the elements, which is several times slower on a CPU.
    """
    power_key, loop_key = jax.random.split(key)
    d = jax.lax.stop_gradient(concentration) + 2 / 3

    def redraw_rejected(state: tuple[Array, Array]) -> tuple[Array, Array]:
        attempt, log_v = state
        normal_key, level_key = jax.random.split(jax.random.fold_in(loop_key, attempt))
        z = jax.random.normal(normal_key, shape)
        # A proposal outside the support is NaN, and so stays pending, as a rejected one does.
        proposal = 3 * jnp.log1p(z / jnp.sqrt(9 * d))
        log_acceptance = z**2 / 2 + d * (proposal - jnp.expm1(proposal))
        is_accepted = jax.random.uniform(level_key, shape) < jnp.exp(log_acceptance)
        return attempt + 1, jnp.where(jnp.isnan(log_v) & is_accepted, proposal, log_v)

    def has_pending(state: tuple[Array, Array]) -> Array:
        return jnp.any(jnp.isnan(state[1]) & (d > 2 / 3) & jnp.isfinite(d))

    start = jnp.array(0), jnp.full(shape, jnp.nan, float)
    log_v = jax.lax.while_loop(has_pending, redraw_rejected, start)[1]
    # Gamma(a) is Gamma(a + 1) times a uniform variable to the power 1/a.
    return jnp.log(d) + log_v - jax.random.exponential(power_key, shape) / concentration
