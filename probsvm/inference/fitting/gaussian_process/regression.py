"""Gaussian process regression: kernel ridge with an intercept, tuned by its evidence.

The targets are f(x) plus Gaussian noise. With alpha = noise² / prior_scale², the posterior mean
minimizes Σ weight · (target − f)² + alpha · ‖w‖². `RidgeSpectrum` gives the evidence at every
alpha, so only gamma needs repeated fits.
"""

from typing import NamedTuple

import numpy as np

from probsvm.inference.fitting.gaussian_process.process import GaussianProcess
from probsvm.inference.fitting.gaussian_process.ridge_spectrum import RidgeSpectrum
from probsvm.inference.solvers.search import search_gamma, subsample_weights
from probsvm.inference.solvers.search_options import SearchOptions
from probsvm.linalg.deduplication import deduplicate_rows
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import fit_feature_map, to_degree_one_kernel
from probsvm.linalg.matrix import Matrix, take_rows
from probsvm.linalg.threads import limit_blas_threads
from probsvm.models.kernels import Kernel

_MIN_LOG_EVIDENCE_GAIN = 3.0
"""The gain that justifies doubling gamma, which requires more features."""
_MAX_NOISE_STD = 1e140
"""A larger standard deviation of the noise could overflow the posterior covariance."""


class RegressionFit(NamedTuple):
    """The posterior of f, the standard deviation of the noise, and the ridge penalty."""

    process: GaussianProcess
    noise: float
    alpha: float


def fit_regression(
    kernel: Kernel,
    X: Matrix,
    targets: np.ndarray,
    weights: np.ndarray,
    *,
    alpha: float | None = None,
    noise: float | None = None,
    max_rank: int,
) -> RegressionFit:
    """Fit a kernel from `fit_kernel_scaling`. Unset gamma, alpha and noise maximize evidence."""
    search_row_count = SearchOptions.get_active().gp_regressor_row_count
    if kernel.is_linear and X.shape[1] > min(2 * np.count_nonzero(weights), max_rank):
        kernel = to_degree_one_kernel(kernel)

    def fit_kernel(kernel: Kernel, weights: np.ndarray) -> RegressionFit:
        # NumPy's and SciPy's thread pools alternate here, and help only on the largest matrices.
        with limit_blas_threads(min(int(np.count_nonzero(weights)), max_rank) // 3):
            return _fit_fixed_kernel(kernel, X, targets, weights, alpha, noise, max_rank)

    if not kernel.needs_gamma:
        return fit_kernel(kernel, weights)
    search_weights = subsample_weights(kernel, X, targets, weights, search_row_count)

    def evaluate_kernel(kernel: Kernel) -> tuple[float, RegressionFit]:
        fit = fit_kernel(kernel, search_weights)
        return -fit.process.log_evidence / search_row_count, fit

    kernel, best_fit = search_gamma(kernel, X, weights, evaluate_kernel)
    if np.array_equal(search_weights, weights):
        return best_fit
    # More rows can only support finer detail than the subsample did, so gamma only increases.
    best_fit = fit_kernel(kernel, weights)
    for gamma in kernel.gamma * 2 ** np.arange(1, 7):
        fit = fit_kernel(kernel.with_parameters(gamma=gamma), weights)
        if fit.process.log_evidence < best_fit.process.log_evidence + _MIN_LOG_EVIDENCE_GAIN:
            break
        best_fit = fit
    return best_fit


def _fit_fixed_kernel(
    kernel: Kernel,
    X: Matrix,
    targets: np.ndarray,
    weights: np.ndarray,
    alpha: float | None,
    noise: float | None,
    max_rank: int,
) -> RegressionFit:
    observation_count = weights.sum() if noise else _count_observations(X, targets, weights)
    feature_map = fit_feature_map(kernel, X, weights, max_rank)
    if not weights.all():
        X, targets, weights = take_rows(X, weights > 0), targets[weights > 0], weights[weights > 0]
    y_mean = targets @ (weights / weights.sum())
    y_scale = np.abs(targets - y_mean).max() or 1.0
    design = feature_map.build_design(X, intercept=True)
    variance = (noise / y_scale) ** 2 if noise else None
    spectrum = RidgeSpectrum(
        design, (targets - y_mean) / y_scale, weights, observation_count, variance
    )
    alpha = alpha or spectrum.optimize_alpha()
    noise_std = y_scale * np.sqrt(spectrum.compute_noise_variance(alpha))
    if noise_std > _MAX_NOISE_STD:
        raise ValueError("y is too large: its variance would overflow. Divide y by a constant.")

    theta, covariance = spectrum.compute_posterior(alpha)
    theta *= y_scale
    theta[-1] += y_mean
    log_evidence = spectrum.compute_log_evidence(alpha) - (observation_count - 1) * np.log(y_scale)
    process = GaussianProcess(
        feature_map, theta, noise_std**2 * covariance, noise_std / np.sqrt(alpha), log_evidence
    )
    return RegressionFit(process, noise_std * np.sqrt(observation_count / weights.sum()), alpha)


def _count_observations(X: Matrix, targets: np.ndarray, weights: np.ndarray) -> float:
    """Count the independent observations of the noise.

    Duplicates of a row that all have the same target would imply zero noise, and the fit would
    interpolate, so they count once. Duplicates count in full where their targets vary.
    """
    design = DesignMatrix(X)
    unique = deduplicate_rows(design, targets, weights)
    if len(unique.index) < 2:
        raise ValueError("noise cannot be learned from one sample. Add rows, or set noise.")
    input_ids = deduplicate_rows(design, np.zeros(len(targets)), weights).inverse[unique.index]
    has_varying_target = np.bincount(input_ids)[input_ids] > 1
    return float(np.where(has_varying_target, unique.weights.clip(min=1), 1.0).sum())
