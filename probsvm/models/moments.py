"""The moments of x under eq. 4, at unit scale, along u and orthogonal to it.

They need only the distribution of t = ⟨u, x⟩ under h. Let M(t) be the sum of both classes' tilts.
Under any radial h, an orthogonal coordinate z has E[z² M(t)] = E[t ∫₀ᵗ M].
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from probsvm.models import integrals, links
from probsvm.models.projections import ProjectionDistribution

_CELLS_PER_OCTAVE = 32
"""The midpoint rule on this geometric grid of |t| has a relative error of about 1e-4."""
_EDGES = 2 ** np.arange(-30, 50, 1 / _CELLS_PER_OCTAVE)
_TAIL_MASS = 1e-6
"""A tail of less mass is treated as a power law."""
_EXPONENT_ERROR = 1e-3


class Moments(NamedTuple):
    """A mean that does not exist is NaN, and a variance that does not is infinite."""

    axial_mean: Array
    axial_variance: Array
    orthogonal_variance: Array


@jax.jit
def compute_moments(
    projection: ProjectionDistribution, tau: Array, omega: Array, offset: Array, tail_exponent: Any
) -> Moments:
    """Return the moments. The arguments are those of the integrals, and h's `tail_exponent`."""
    normalizer = jnp.exp(integrals.compute_log_normalizer(projection, tau, omega, offset))
    edges = jnp.asarray(_EDGES.astype(normalizer.dtype))
    survival = jnp.exp(projection.compute_log_mass(jnp.ones_like(edges), -edges))
    # Beyond a bounded support the tabulated mass is a constant rounding error.
    survival = jnp.where(survival > survival[..., -1:], survival, 0)
    end = jnp.sum(survival > _TAIL_MASS, axis=-1, keepdims=True)
    masses = jnp.where(jnp.arange(len(edges) - 1) < end, -jnp.diff(survival), 0)
    points, widths = (edges[1:] + edges[:-1]) / 2, jnp.diff(edges)

    def compute_tilts(sign: int) -> Array:
        scores = sign * tau[..., None] * points + offset[..., None]
        losses = [links.compute_weighted_hinge(scores, y, omega[..., None]) for y in (1, -1)]
        return jnp.exp(-losses[0]) + jnp.exp(-losses[1])

    right, left = compute_tilts(1), compute_tilts(-1)
    areas = (right + left) * widths
    factors = right - left, (right + left) * points, areas.cumsum(axis=-1) - areas / 2
    mean, square, orthogonal = (normalizer * (masses * points * f).sum(axis=-1) for f in factors)

    # Far in both tails M is 1, and t has a Pareto distribution with this exponent.
    last, previous = (
        jnp.take_along_axis(survival, end - lag, axis=-1)[..., 0] for lag in (0, _CELLS_PER_OCTAVE)
    )
    exponent = jnp.where(last > 0, jnp.log2(previous / jnp.where(last > 0, last, 1)), jnp.inf)
    exponent = exponent if tail_exponent is None else tail_exponent
    tail = 2 * normalizer * last * edges[end[..., 0]] ** 2 / (1 - 2 / exponent)
    tail = jnp.where(exponent > 2 + _EXPONENT_ERROR, tail, jnp.inf)
    variances = square - mean**2 + tail, orthogonal + tail
    return Moments(jnp.where(exponent > 1 + _EXPONENT_ERROR, mean, jnp.nan), *variances)
