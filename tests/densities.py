"""One table of base densities, each with its h written independently in NumPy."""

import jax.numpy as jnp
import numpy as np

from probsvm import Ball, Gaussian, GaussianScaleMixture, Radial, StudentT


def compute_log_exponential(r):
    return -r / 0.5


def compute_log_step(r):
    """Return a piecewise constant log h, with jumps at r = 0.7 and r = 2."""
    return jnp.where(r < 0.7, 0.0, jnp.where(r < 2.0, -2.0, -jnp.inf))


# name: (h, the unnormalized h(r, dim), the radii at which it jumps or ends)
RADIAL = {
    "gaussian": (Gaussian(0.8), lambda r, n: np.exp(-(r**2) / 1.28), [12.0]),
    "ball": (Ball(2.0), lambda r, n: 1.0 * (r <= 2), [2.0]),
    "student": (StudentT(4, 0.7), lambda r, n: (1 + r**2 / 1.96) ** (-(4 + n) / 2), [5.0, np.inf]),
    "mixture": (
        GaussianScaleMixture([3, 1], [0.5, 1.0]),
        lambda r, n: 3 * 2**n * np.exp(-2 * r**2) + np.exp(-(r**2) / 2),
        [12.0],
    ),
    "exponential": (Radial(compute_log_exponential), lambda r, n: np.exp(-2 * r), [30.0]),
    "jumps": (Radial(compute_log_step), lambda r, n: np.where(r < 0.7, 1, np.exp(-2)), [0.7, 2.0]),
}
