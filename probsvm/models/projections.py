"""The distribution of the projection t = ⟨u, x⟩ under a radial h, in JAX.

The normalizer and the Bayes error need two integrals of that distribution: its mass below an upper
limit, and that mass under an exponential tilt. All arguments broadcast.
"""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erfc
from numpy.polynomial import hermite_e, polynomial

from probsvm.models.piecewise import PiecewiseDensity, get_gauss_legendre_rule

NORMAL_QUARTILE = 0.6745
_MAX_TILT_DECAY = 30.0
"""The quadrature near the kink ends where the tilt has decayed by this many nats."""


class ProjectionDistribution(Protocol):
    """A symmetric distribution on the real line. As a pytree, it changes without recompilation.

    A batch of them broadcasts against all but the last axis of a method's arguments.
    """

    @property
    def robust_scale(self) -> float:
        """Approximately the standard deviation of a normal distribution with the same quartiles."""

    def compute_log_mass(self, tau: Array, limit: Array) -> Array:
        """Return log P(τt < limit)."""

    def compute_log_tilted_mass(self, rate: Array, tau: Array, limit: Array) -> Array:
        """Return log E[exp(−rate · (limit − τt)) ; τt < limit]."""


@jax.tree_util.register_static
class NormalProjection:
    """The standard normal distribution, in closed form."""

    robust_scale = 1.0

    def compute_log_mass(self, tau: Array, limit: Array) -> Array:
        return self.compute_log_tilted_mass(jnp.zeros_like(tau), tau, limit)

    def compute_log_tilted_mass(self, rate: Array, tau: Array, limit: Array) -> Array:
        """Return log(exp(−rate·limit + c²/2) Φ(−z)), with c = rate·τ, k = limit/τ and z = c − k.

        For z > 6 the two factors cancel, so the product is computed as φ(k) times Mills' ratio,
        E[z / (z² + t²)], by Gauss–Hermite quadrature. That also keeps tail gradients accurate.
        """
        kink = limit / tau
        z = rate * tau - kink
        in_tail = z > 6
        bulk_z, tail_z = jnp.where(in_tail, 0, z), jnp.where(in_tail, z, 6)[..., None]
        direct = (rate * tau) ** 2 / 2 - rate * limit + jnp.log(erfc(bulk_z / 2**0.5) / 2)
        nodes, weights = (_cast_like(values[8:], z) for values in hermite_e.hermegauss(16))
        mills_sum = jnp.sum(weights / (tail_z + nodes**2 / tail_z), axis=-1)
        return jnp.where(in_tail, jnp.log(mills_sum / jnp.pi) - kink**2 / 2, direct)


NORMAL_PROJECTION = NormalProjection()


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False)
class TabulatedProjection:
    """A distribution given by piecewise polynomials on the real line, with a row per panel.

    Attributes
    ----------
    support_end : ()
        The upper end of the support.
    low, width : (P,)
        The lower edge and the width of each panel.
    pdf, cdf : (P, 17) and (P, 18)
        The density and the distribution function, in the format of `PiecewiseDensity.coefficients`.
    points, masses : (P, 9)
        A fixed quadrature rule for the distribution.
    """

    robust_scale: Any
    support_end: Any
    low: Any
    width: Any
    pdf: Any
    cdf: Any
    points: Any
    masses: Any

    @classmethod
    def from_half_density(cls, half_density: PiecewiseDensity) -> Self:
        """Return the symmetric distribution whose absolute value has the density `half_density`."""
        density = half_density.symmetrize()
        quartile = float(np.interp(3 / 4, density.masses.cumsum(), density.edges[1:]))
        low, width = density.edges[:-1], np.diff(density.edges)
        nodes, weights = get_gauss_legendre_rule(9)
        points = low[:, None] + width[:, None] * nodes
        masses = 2 * weights * polynomial.polyval(2 * nodes - 1, density.coefficients.T)
        # Unreachable panels at infinity pad P to a multiple of 16, so that few shapes are compiled.
        padding = -len(low) % 16
        tables = (width, density.coefficients, density.cdf_coefficients, points, masses)
        padded = (np.concatenate([rows, np.zeros((padding, *rows.shape[1:]))]) for rows in tables)
        low = np.append(low, [np.inf] * padding)
        return cls(quartile / NORMAL_QUARTILE, np.asarray(density.edges[-1]), low, *padded)

    def tree_flatten(self) -> tuple[list[Any], None]:
        # JAX caches the precision of a NumPy array's first conversion, so it gets copies.
        return [v.copy() if isinstance(v, np.ndarray) else v for v in vars(self).values()], None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: Any) -> Self:
        return cls(*leaves)

    def compute_log_mass(self, tau: Array, limit: Array) -> Array:
        limit, _, panel = self._locate_limit(tau, limit)
        low, width, cdf = (_cast_like(v, tau)[panel] for v in (self.low, self.width, self.cdf))
        coordinate = 2 * _clip_to_panel(limit / tau - low, width) / width - 1
        return _compute_floored_log(_evaluate_polynomial(cdf, coordinate))

    def compute_log_tilted_mass(self, rate: Array, tau: Array, limit: Array) -> Array:
        """Integrate up to the kink, resolving the boundary layer of width 1/(rate·τ) below it.

        The two panels nearest to the kink have nodes that move with it. From the third on, the
        tilt is either smooth or negligible, so fixed nodes with precomputed masses suffice.
        """
        rate, tau, limit = jnp.broadcast_arrays(rate, tau, limit)
        limit, excess, panel = self._locate_limit(tau, limit)
        mass = self._integrate_near_panels(rate * tau, limit / tau, panel)
        mass += self._integrate_far_panels(rate, tau, limit, panel)
        return _compute_floored_log(mass) - rate * excess

    def _locate_limit(self, tau: Array, limit: Array) -> tuple[Array, Array, Array]:
        """Return `limit` clipped to the support of τt, its excess above it, and its panel index."""
        end = tau * _cast_like(self.support_end, tau)
        # `clip` would halve the gradient where the kink lies exactly on the surface of a ball.
        clipped = jnp.where(limit >= end, end, jnp.where(limit <= -end, -end, limit))
        # On an edge, select the panel nearer to 0. A point and its reflection then have the same
        # density, even at a jump, so their terms in the gradient of an integral cancel.
        kink, inner_edges = (clipped / tau)[..., None], _cast_like(self.low, tau)[1:]
        panel = jnp.sum(jnp.where(kink > 0, inner_edges < kink, inner_edges <= kink), axis=-1)
        return clipped, jnp.where(limit >= end, limit - end, 0), panel

    def _integrate_near_panels(self, decay: Array, kink: Array, panel: Array) -> Array:
        # Nodes and panels are the leading axes, so that XLA vectorizes over the points.
        shape = (-1, 1, *(1,) * kink.ndim)
        nodes, weights = (_cast_like(v, kink).reshape(shape) for v in get_gauss_legendre_rule(16))
        pair = jnp.stack([panel, panel - 1])
        index = pair.clip(min=0)
        low, width, pdf = (_cast_like(v, kink)[index] for v in (self.low, self.width, self.pdf))
        span = jnp.stack([_clip_to_panel(kink - low[0], width[0]), width[1]])
        distance_to_kink = jnp.stack([jnp.zeros_like(kink), span[0]])
        length = span / jnp.maximum(1, decay * span / _MAX_TILT_DECAY)

        offsets = length * nodes
        density = _evaluate_polynomial(pdf, 2 * (span - offsets) / width - 1)
        masses = jnp.sum(density * jnp.exp(-decay * (distance_to_kink + offsets)) * weights, axis=0)
        return jnp.sum(jnp.where(pair >= 0, masses * 2 * length / width, 0), axis=0)

    def _integrate_far_panels(self, rate: Array, tau: Array, limit: Array, panel: Array) -> Array:
        points, masses = (_cast_like(v, tau).ravel() for v in (self.points, self.masses))
        is_far = jnp.arange(len(points)) < self.points.shape[1] * (panel[..., None] - 1)
        distance = limit[..., None] - tau[..., None] * points
        tilt = jnp.exp(-rate[..., None] * jnp.where(is_far, distance, 0))
        return jnp.sum(tilt * jnp.where(is_far, masses, 0), axis=-1)


def compute_quantile(density: PiecewiseDensity, level: Array) -> Array:
    """Evaluate the inverse distribution function of a tabulated density.

    Each panel has 256 subintervals, so that two Newton steps from a linear interpolation reach
    rounding error. The exception is a subinterval of negligible mass where the density vanishes.
    """
    count, step, cdf = 256, 2 / 256, density.cdf_coefficients
    levels = polynomial.polyval(np.arange(-1, 1, step), cdf.T)
    levels = np.maximum.accumulate(np.append(levels, 1.0))
    index = jnp.searchsorted(_cast_like(levels[1:-1], level), level, side="right")
    lower, upper = (_cast_like(levels, level)[index + k] for k in (0, 1))
    panel, start = index // count, index % count * step - 1
    tables = (density.edges[:-1], np.diff(density.edges), density.coefficients, cdf)
    low, width, pdf, panel_cdf = (_cast_like(table, level)[panel] for table in tables)
    # The floor of each denominator prevents 0 / 0 in float32.
    coordinate = start + step * (level - lower) / (upper - lower).clip(min=1e-30)
    for _ in range(2):
        residual = _evaluate_polynomial(panel_cdf, coordinate) - level
        slope = _evaluate_polynomial(pdf, coordinate).clip(min=1e-30)
        coordinate = jnp.clip(coordinate - residual / slope, start, start + step)
    return low + width * (coordinate + 1) / 2


def _clip_to_panel(distance: Array, width: Array) -> Array:
    """Clip to [0, width] a distance that rounding moved outside, preserving its gradient."""
    constant = jax.lax.stop_gradient(distance)
    return constant.clip(0, width) + (distance - constant)


def _compute_floored_log(mass: Array) -> Array:
    return jnp.log(jnp.maximum(mass, jnp.finfo(mass.dtype).tiny))


def _evaluate_polynomial(coefficients: Array, x: Array) -> Array:
    value = coefficients[..., -1]
    for degree in range(coefficients.shape[-1] - 2, -1, -1):
        value = value * x + coefficients[..., degree]
    return value


def _cast_like(values: Any, prototype: Array) -> Array:
    # `astype` copies, as it must: JAX caches the precision of a NumPy array's first conversion.
    return jnp.asarray(values.astype(jnp.result_type(prototype)))
