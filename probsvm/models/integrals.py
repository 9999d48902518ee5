"""The integrals I⁺ and I⁻ of eq. 5, and the quantities that derive from them.

This is the only implementation of the normalizer. Here τ multiplies a projection t with the
distribution `projection`, so it already includes the scale of h. All arguments broadcast.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from probsvm.models.projections import ProjectionDistribution


@jax.jit
def compute_log_integrals(
    projection: ProjectionDistribution, tau: ArrayLike, omega: ArrayLike, offset: ArrayLike
) -> tuple[Array, Array]:
    """Return log I⁺ and log I⁻, where Iʸ = E[exp(−ωʸ ℓ(y (τt + b)))].

    The integrand is an exponential tilt below the kink of the hinge loss, and 1 above it.
    """
    cost, tau, signed_offset = _stack_classes(tau, omega, offset)
    log_below_kink = projection.compute_log_tilted_mass(cost, tau, 1 - signed_offset)
    log_total = jnp.logaddexp(projection.compute_log_mass(tau, signed_offset - 1), log_below_kink)
    return log_total[..., 0], log_total[..., 1]


def compute_log_normalizer(
    projection: ProjectionDistribution, tau: ArrayLike, omega: ArrayLike, offset: ArrayLike
) -> Array:
    """Evaluate eq. 7: log Z = −log(I⁺ + I⁻)."""
    return -jnp.logaddexp(*compute_log_integrals(projection, tau, omega, offset))


def compute_prior_log_odds(
    projection: ProjectionDistribution, tau: ArrayLike, omega: ArrayLike, offset: ArrayLike
) -> Array:
    """Evaluate eq. 8 as log-odds: log p(y = +1) − log p(y = −1) = log I⁺ − log I⁻."""
    return jnp.subtract(*compute_log_integrals(projection, tau, omega, offset))


@jax.jit
def compute_log_bayes_error(
    projection: ProjectionDistribution, tau: ArrayLike, omega: ArrayLike, offset: ArrayLike
) -> Array:
    """Return the log probability that the rule of eq. 12 misclassifies a draw.

    Class y is misclassified where y·f < 2ωʸ − 1. At that threshold its tilt is exp(−2ω⁺ω⁻).
    """
    log_normalizer = compute_log_normalizer(projection, tau, omega, offset)
    cost, tau, signed_offset = _stack_classes(tau, omega, offset)
    log_error = projection.compute_log_tilted_mass(cost, tau, 2 * cost - 1 - signed_offset)
    log_error -= 2 * cost * (1 - cost)
    return jnp.logaddexp(log_error[..., 0], log_error[..., 1]) + log_normalizer


def _stack_classes(tau: ArrayLike, omega: ArrayLike, offset: ArrayLike) -> tuple[Array, ...]:
    """Return ωʸ, τ and y·b with the class on a last axis. By symmetry, y·t is distributed as t."""
    dtype = jnp.result_type(tau, omega, offset, float)
    tau, omega, offset = (jnp.asarray(value, dtype) for value in (tau, omega, offset))
    return jnp.stack([omega, 1 - omega], -1), tau[..., None], jnp.stack([offset, -offset], -1)
