"""The joint distribution of the score and the label under a fit, as a fine histogram."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from probsvm.inference.results.fit import Fit
from probsvm.models import links
from probsvm.models.projections import ProjectionDistribution
from probsvm.utils.batching import map_in_batches


class ScoreDistribution(NamedTuple):
    """Bin `edges` (k + 1,), which include ±1, and `masses` (2, k), the negative class first."""

    edges: np.ndarray
    masses: np.ndarray

    @property
    def midpoints(self) -> np.ndarray:
        return (self.edges[:-1] + self.edges[1:]) / 2


def compute_score_distribution(fit: Fit) -> ScoreDistribution:
    """Return exact bin masses, from the integral that also gives the normalizer."""
    projection = fit.build_evaluator().projection
    # Bins widen with the distance from the center of h, and are narrow again at the kinks.
    standard_edges = projection.robust_scale * np.sinh(np.linspace(-12, 12, 1024))
    bulk = fit.unit_offset + fit.unit_tau * standard_edges
    kinks = np.add.outer([-1, 1], np.sinh(np.linspace(-5, 5, 201)))
    edges, masses = np.union1d(bulk, kinks.clip(bulk[0], bulk[-1])), []
    for sign, cost in ((-1, 1 - fit.omega), (1, fit.omega)):
        cumulative = partial(
            _integrate_below, projection, fit.unit_tau, cost, sign * fit.unit_offset
        )
        masses.append(sign * np.diff(map_in_batches(cumulative, 1024, sign * edges)))
    return ScoreDistribution(edges, np.clip(masses, 0, None) / np.sum(masses))


@jax.jit
def _integrate_below(
    projection: ProjectionDistribution, tau: jax.Array, cost: float, center: float, limit: jax.Array
) -> jax.Array:
    """Return E[exp(−cost · ℓ(m)); m < limit] for the margin m = τt + center."""
    limits = jnp.stack([jnp.minimum(limit, 1), jnp.maximum(limit, 1)], axis=-1)
    # The integrand is an exponential tilt up to the kink at m = 1, and constant beyond it.
    rates = jnp.array([cost, 0.0])
    tilted, untilted = jnp.exp(projection.compute_log_tilted_mass(rates, tau, limits - center)).T
    at_kink = jnp.exp(projection.compute_log_tilted_mass(rates[1], tau, jnp.asarray(1 - center)))
    return tilted * jnp.exp(-cost * links.compute_hinge(limits[..., 0])) + (untilted - at_kink)
