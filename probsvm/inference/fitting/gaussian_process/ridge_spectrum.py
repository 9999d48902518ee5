"""Ridge regression with an intercept, and its evidence at any alpha, from one decomposition."""

import numpy as np
from scipy import optimize

from probsvm.linalg.design_matrix import DesignMatrix

_ALPHA_GRID = np.exp(np.arange(-27.0, 10.0))
"""The initial candidates for alpha, relative to the trace of the features' Gram matrix."""
_EIGENVALUE_RTOL, _RESIDUAL_RTOL, _ALPHA_RTOL, _LOG_EVIDENCE_ATOL = 1e-14, 1e-12, 1e-12, 1e-5
"""Rounding tolerances: smaller values, or smaller differences, are treated as 0."""
_EXACT_FIT_VARIANCE = 1e-30
"""The mean squared residual assigned to an exact fit, which keeps its evidence finite."""


class RidgeSpectrum:
    """The ridge problem in the eigenbasis of the centered features' Gram matrix.

    Parameters
    ----------
    design
        The features, with an intercept column.
    targets, weights : (m,)
        The targets have a weighted mean of 0.
    observation_count
        The number of independent observations of the noise.
    noise_variance
        The noise variance of a row of weight 1. None maximizes the evidence at each alpha.
    """

    def __init__(
        self,
        design: DesignMatrix,
        targets: np.ndarray,
        weights: np.ndarray,
        observation_count: float,
        noise_variance: float | None,
    ) -> None:
        self._count, self._noise_variance = observation_count, noise_variance
        self._total_weight = weights.sum()
        gram = design.compute_gram(weights)
        self._trace = np.trace(gram[:-1, :-1]) or 1.0
        self._means = gram[-1, :-1] / self._total_weight
        centered_gram = gram[:-1, :-1] - np.outer(self._means, gram[-1, :-1])
        eigenvalues, self._eigenvectors = np.linalg.eigh(centered_gram)
        # In the null space of the features, a small alpha would amplify rounding errors.
        is_nonzero = eigenvalues > _EIGENVALUE_RTOL * self._trace
        self._eigenvalues = eigenvalues * is_nonzero
        cross_products = design.compute_weighted_sum(weights * targets)[:-1]
        self._loadings = cross_products @ self._eigenvectors * is_nonzero
        self._explained_squares = self._loadings**2 / np.where(is_nonzero, eigenvalues, 1.0)
        total_squares = weights @ targets**2
        self._residual_squares = total_squares - self._explained_squares.sum()
        if self._residual_squares <= _RESIDUAL_RTOL * total_squares:
            self._residual_squares = _EXACT_FIT_VARIANCE * self._total_weight

    def compute_noise_variance(self, alpha: float) -> float:
        """Return the given noise variance, or else the one that maximizes the evidence."""
        return self._noise_variance or self._compute_min_objective(alpha) / (self._count - 1)

    def compute_log_evidence(self, alpha: float) -> float:
        """Return log p(targets | alpha) under a flat prior on the intercept."""
        variance = self.compute_noise_variance(alpha)
        observation_variance = variance * self._count / self._total_weight
        log_determinant = np.log1p(self._eigenvalues / alpha).sum() + np.log(self._count)
        normalizer = (self._count - 1) * np.log(2 * np.pi * observation_variance)
        return -(self._compute_min_objective(alpha) / variance + log_determinant + normalizer) / 2

    def optimize_alpha(self) -> float:
        """Maximize the evidence on a grid, since it may be multimodal, and refine the result."""

        def compute_slope(alpha: float) -> float:
            effective_dimension = np.sum(self._eigenvalues / (self._eigenvalues + alpha))
            squared_norm = np.sum((self._loadings / (self._eigenvalues + alpha)) ** 2)
            return effective_dimension - alpha * squared_norm / self.compute_noise_variance(alpha)

        grid = self._trace * _ALPHA_GRID
        log_evidence = np.array([self.compute_log_evidence(alpha) for alpha in grid])
        # On a plateau, take the largest alpha, so that rounding errors do not decide.
        best = np.flatnonzero(log_evidence > log_evidence.max() - _LOG_EVIDENCE_ATOL)[-1]
        lower, upper = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        if compute_slope(lower) > 0 > compute_slope(upper):
            return optimize.brentq(compute_slope, lower, upper, xtol=_ALPHA_RTOL * lower)
        return grid[best]

    def compute_posterior(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean of theta, and its covariance per unit of noise variance."""
        # The intercept cancels the weights' contribution at the mean of the features.
        factor = np.vstack([self._eigenvectors, -self._means @ self._eigenvectors])
        factor /= np.sqrt(self._eigenvalues + alpha)
        covariance = factor @ factor.T
        covariance[-1, -1] += 1 / self._total_weight
        return factor @ (self._loadings / np.sqrt(self._eigenvalues + alpha)), covariance

    def _compute_min_objective(self, alpha: float) -> float:
        """Return the minimum of the ridge objective, as a sum with no cancellation."""
        shrinkage = alpha / (self._eigenvalues + alpha)
        return self._residual_squares + float(self._explained_squares @ shrinkage)
