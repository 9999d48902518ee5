"""Gaussian approximations from the gradients of the log posterior at a batch of positions."""

import numpy as np

from probsvm.inference.samplers.blocks import BATCH_SIZE
from probsvm.inference.samplers.density import LogDensity
from probsvm.inference.samplers.mixture import Mixture

_MAX_ITERATIONS = 8
_DRAWS_PER_DIMENSION = 4
"""`match_scores` then gives the draws at least four times the weight of the old Gaussian."""


def match_scores(old: Mixture, positions: np.ndarray, gradients: np.ndarray) -> Mixture:
    """Minimize the Fisher divergence at `positions`, which is exact for a Gaussian posterior.

    The covariance is the geometric mean of that of the positions and the inverse of that of the
    gradients. Both are shrunk towards the first Gaussian of `old`, worth one draw per dimension.
    """
    center, factor, (count, size) = old.centers[0], old.factors[0], positions.shape
    z, scores = (positions - center) @ old.inverse_factors[0].T, gradients @ factor
    spread, information = (
        (count * np.atleast_2d(np.cov(values.T)) + size * np.eye(size)) / (count + size)
        for values in (z, scores)
    )
    root = np.linalg.cholesky(spread)
    eigenvalues, axes = np.linalg.eigh(root.T @ information @ root)
    new_factor = root @ axes * eigenvalues**-0.25
    shift = z.mean(axis=0) + new_factor @ (scores.mean(axis=0) @ new_factor)
    return Mixture.from_components([center + factor @ shift], [factor @ new_factor])


def refit_gaussian(density: LogDensity, gaussian: Mixture, rng: np.random.Generator) -> Mixture:
    """Match the scores at the Gaussian's own draws, until its center moves by under 1 deviation.

    This is Newton's method on the curvature that the rows have, not the one that the model expects.
    """
    size = gaussian.centers.shape[1]
    count = -(-_DRAWS_PER_DIMENSION * size // BATCH_SIZE) * BATCH_SIZE
    for _ in range(_MAX_ITERATIONS):
        positions = gaussian.draw_positions(np.zeros(count, int), rng)
        gradients = density.differentiate(positions)[1]
        if not np.isfinite(gradients).all():
            break
        center, gaussian = gaussian.centers[0], match_scores(gaussian, positions, gradients)
        if np.linalg.norm(gaussian.inverse_factors[0] @ (gaussian.centers[0] - center)) < 1:
            break
    return gaussian
