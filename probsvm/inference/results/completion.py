"""The elliptical Gaussian h that completes a fit of eq. 10 to a generative model.

Let x̄ and S be the mean and covariance of the rows, f̄ = ⟨w, x̄⟩ + b and v = wᵀSw. The score's
distribution under h, N(c, s²), is chosen so that the model has the data's class rate and score
variance. Then

    μ = x̄ + (c − f̄) Sw / v,     Σ = S + (s² − v) Sw wᵀS / v²

change x̄ and S only along the score.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit

from probsvm.inference.objectives.objective import Objective
from probsvm.inference.results.integral_evaluator import IntegralEvaluator
from probsvm.linalg.backends import build_design_matrix
from probsvm.linalg.design_matrix import MAX_DENSE_COLUMNS
from probsvm.linalg.scaling import fit_scaling
from probsvm.models.elliptical import Elliptical
from probsvm.models.projections import NORMAL_PROJECTION
from probsvm.models.radial_densities import Gaussian

_MIN_SCORE_DEVIATION = 1e-8
"""Scores that vary less are treated as constant."""


def fit_elliptical_density(
    objective: Objective, w: np.ndarray, scores: np.ndarray, omega: float
) -> tuple[Elliptical | None, float, float]:
    """Return h, s and c. h is None for a kernel, and where Σ would be too large."""
    dataset, design = objective.dataset, objective.design
    weights = dataset.weights / dataset.weights.sum()
    mean = weights @ scores
    residuals = np.where(weights > 0, scores - mean, 0.0)
    variance = weights @ residuals**2
    deviation, center = _MIN_SCORE_DEVIATION, mean
    if is_varying := not variance < deviation**2:
        deviation, center = _match_score_moments(dataset.class_rate, variance, omega)
    if design.feature_count > MAX_DENSE_COLUMNS or dataset.feature_map:
        return None, deviation, center

    if not design.has_intercept:
        design = build_design_matrix(dataset.X, fit_scaling(dataset.X, dataset.weights))
    scaling, n = design.scaling, design.feature_count
    loc, covariance = np.zeros(n), design.compute_gram(weights)[:n, :n]
    if is_varying:
        slopes = covariance @ (w * scaling.scale) / variance
        loc = (center - mean) * slopes
        covariance += (deviation**2 - variance) * np.outer(slopes, slopes)
    factor = scaling.scale[:, None] * _factor_semidefinite(covariance)
    return Elliptical(Gaussian(), scaling.center + scaling.scale * loc, factor), deviation, center


def _match_score_moments(class_rate: float, variance: float, omega: float) -> tuple[float, float]:
    """Return s and c, by alternating between the equations of the class rate and the variance."""
    evaluator, deviation = IntegralEvaluator(NORMAL_PROJECTION), np.sqrt(variance)
    for _ in range(50):
        limit = 100 / min(omega, 1 - omega) + 10 * deviation
        center = brentq(
            lambda c, s: evaluator.compute_prior_log_odds(s, omega, c) - logit(class_rate),
            *(-limit, limit),
            args=(deviation,),
        )
        # Tilting a normal distribution makes its variance s² + s⁴ ∂²log(I⁺ + I⁻)/∂c².
        step = 1e-3
        centers = center + step * deviation * np.array([-1, 0, 1])
        log_totals = np.logaddexp(*evaluator.compute_log_integrals(deviation, omega, centers))
        updated = np.sqrt(variance / (1 + np.diff(log_totals, 2)[0] / step**2))
        if abs(updated / deviation - 1) < 1e-7:
            break
        deviation = updated
    return float(deviation), float(center)


def _factor_semidefinite(covariance: np.ndarray) -> np.ndarray:
    """Return the Cholesky factor, with a zero column for each linearly dependent feature."""
    factor = np.zeros_like(covariance)
    for j in range(len(covariance)):
        column = covariance[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > 1e-10 * covariance[j, j] + 1e-20:
            factor[j:, j] = column / np.sqrt(column[0])
    return factor
