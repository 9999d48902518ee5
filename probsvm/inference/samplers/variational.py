"""A Gaussian approximation of a posterior under `Priors.w`, in the samplers' coordinates.

The curvature at the mode does not describe a prior that has a kink or a bound there. Natural
gradient variational inference uses the mean curvature over the approximation instead. It reads no
rows: all of the log posterior but this prior is replaced by its quadratic model at the mode.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from probsvm.inference.objectives.weight_prior import WeightPrior
from probsvm.inference.solvers.label_mode import make_positive_definite
from probsvm.utils.batching import map_in_batches

_ITERATION_COUNT, _STEP_SIZE = 30, 0.5
_MIN_DRAW_PAIRS, _DRAW_PAIRS_PER_ENTRY = 256, 5
_MAX_CURVATURE = 16.0
"""The limit on a whitened curvature, which a draw far up an exponential bijection would exceed."""
_BATCH_POSITIONS = 128
_NORMAL_INTERQUARTILE_RANGE = 1.349


class QuadraticModel(NamedTuple):
    """The negative log posterior without the `prior`, as a quadratic function around `mode`.

    Its argument holds the weights, then the other entries of a position.
    """

    prior: WeightPrior
    mode: np.ndarray
    gradient: np.ndarray
    precision: np.ndarray

    def compute_energy(self, position: Any) -> Any:
        """Return the negative log density of one JAX position, with the exact prior."""
        prior, count = self.prior, len(self.prior.scale)
        weights = prior.constrain(position[:count])
        step = jnp.concatenate([weights, position[count:]]) - self.mode
        log_prior = prior.compute_log_density(weights) + prior.compute_log_jacobian(
            position[:count]
        )
        return step @ (self.gradient + self.precision @ step / 2) - log_prior

    def differentiate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the energies and their gradients at positions (k, size)."""
        return map_in_batches(lambda p: _differentiate(self, p), _BATCH_POSITIONS, positions)


_differentiate = jax.jit(jax.vmap(jax.value_and_grad(QuadraticModel.compute_energy, 1), (None, 0)))


def estimate_prior_precision(prior: WeightPrior) -> np.ndarray:
    """Return the precision (n,) of Gaussian weights that have about the prior's quartiles."""
    lower, _, upper = prior.constrain(prior.unconstrained_quartiles)
    return (_NORMAL_INTERQUARTILE_RANGE / (upper - lower)) ** 2


def fit_variational_gaussian(model: QuadraticModel) -> tuple[np.ndarray, np.ndarray]:
    """Return the center and the covariance of the positions."""
    center, factor = _initialize_gaussian(model)
    size, rng = len(center), np.random.default_rng(0)
    for _ in range(_ITERATION_COUNT):
        noise = rng.standard_normal((max(_MIN_DRAW_PAIRS, _DRAW_PAIRS_PER_ENTRY * size), size))
        steps = noise @ factor.T
        forward, backward = (model.differentiate(center + sign * steps)[1] for sign in (1, -1))
        if not np.isfinite(forward + backward).all():
            factor = factor / 2
            continue
        # The regression of the gradient on the position estimates the mean Hessian.
        hessian = np.linalg.solve(noise.T @ noise, noise.T @ (forward - backward) / 2) @ factor
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        precisions = 1 + _STEP_SIZE * (curvatures.clip(0, _MAX_CURVATURE) - 1)
        factor = factor @ axes / np.sqrt(precisions)
        gradient = (forward + backward).mean(axis=0) / 2 @ factor
        center = center - factor @ (_STEP_SIZE * gradient).clip(-1, 1)
    return center, factor @ factor.T


def _initialize_gaussian(model: QuadraticModel) -> tuple[np.ndarray, np.ndarray]:
    """Return a center and a factor. The mode can lie on a bound, so move it towards the prior."""
    prior, count = model.prior, len(model.prior.scale)
    weights, fractions = model.mode[:count], np.geomspace(1e-9, 1, 32)[:, None]
    candidates = np.tile(model.mode, (len(fractions), 1))
    candidates[:, :count] = prior.unconstrain(weights + fractions * (prior.center - weights))
    center = candidates[np.nanargmin(model.differentiate(candidates)[0])]

    lower, _, upper = prior.unconstrained_quartiles
    deviations = np.append(
        (upper - lower) / _NORMAL_INTERQUARTILE_RANGE, np.ones(len(center) - count)
    )
    jacobian, step = np.eye(len(center)), 1e-6
    shifted = prior.constrain(center[:count] + step * np.diag(deviations[:count]))
    jacobian[:count, :count] = (shifted - prior.constrain(center[:count])).T / step
    precision = jacobian.T @ model.precision @ jacobian + np.diag(np.arange(len(center)) < count)
    factor = np.linalg.inv(np.linalg.cholesky(make_positive_definite(precision))).T
    return center, deviations[:, None] * factor
