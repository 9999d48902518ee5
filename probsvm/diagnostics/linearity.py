"""A test of a linear score against any smooth one. It assumes nothing about h.

Probabilities can be calibrated and still differ from p(y | x), as a constant does for two
concentric classes. The statistic is Q = ‖Φᵀr‖², where r holds the labels minus their probabilities,
and Φ holds random Fourier features of an RBF kernel, with the derivatives of the log-odds in all
linear parameters regressed out. So Q does not depend on those parameters to first order.
"""

import numpy as np
from scipy import linalg
from scipy.special import chdtrc, expit

from probsvm.diagnostics.report import Finding
from probsvm.diagnostics.sample import Sample
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.matrix import take_rows
from probsvm.linalg.scaling import fit_scaling
from probsvm.linalg.subsampling import select_spaced_indices
from probsvm.models import links

MAX_ROWS, MAX_COLUMNS = 10_000, 500
_FREQUENCY_COUNT = 96
_FREQUENCY_SCALES = (0.7, 2.8)
"""The range of the frequencies' norms for standardized rows, which mixes several kernel widths."""
_MIN_VARIANCE_PER_PARAMETER = 2.0
"""The total variance of the labels that is required for each weight and for the offset."""
_MIN_MEAN = 1e-9


def check_linearity(sample: Sample) -> Finding:
    """Test that the residuals of nearby rows are uncorrelated."""
    if sample.dim > MAX_COLUMNS:
        return Finding(np.nan, f"This test accepts at most {MAX_COLUMNS} columns.")
    index = select_spaced_indices(len(sample.scores), MAX_ROWS)
    scores, counts = sample.scores[index], sample.counts[index]
    probabilities = expit(links.compute_log_odds(scores, sample.fit.omega))
    variances = probabilities * (1 - probabilities)
    if counts @ variances < _MIN_VARIANCE_PER_PARAMETER * (sample.dim + 1):
        return Finding(np.nan, "Too few rows lie near the boundary for this number of columns.")
    features = _compute_residual_features(sample, index, counts * variances)
    mean, variance, third_cumulant = _compute_cumulants(features, probabilities, counts)
    if mean < _MIN_MEAN * (counts @ variances):
        return Finding(np.nan, "The rows are so few or discrete that every score is linear.")
    residuals = counts * ((sample.dataset.signs[index] > 0) - probabilities)
    statistic = np.sum((residuals @ features) ** 2)
    # Pearson's approximation: a shifted and scaled χ² with the same first three cumulants.
    df = 8 * variance**3 / third_cumulant**2
    p_value = chdtrc(df, max(df + (statistic - mean) * np.sqrt(2 * df / variance), 0))
    evidence = (
        "The probabilities are too high in some regions and too low in others: the local sums of "
        f"the residuals have {statistic / mean:.2g} times their expected variance."
    )
    return Finding(float(p_value), evidence)


def _compute_residual_features(
    sample: Sample, index: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the Fourier features of the indexed rows, orthogonal to the derivatives."""
    X, scores = take_rows(sample.dataset.X, index), sample.scores[index]
    design = DesignMatrix(X, fit_scaling(X, sample.counts[index]))
    scales = np.geomspace(*_FREQUENCY_SCALES, _FREQUENCY_COUNT)
    total_variance = design.compute_gram_diagonal(sample.counts[index] / sample.counts[index].sum())
    frequencies = np.random.default_rng(0).normal(size=(sample.dim, _FREQUENCY_COUNT)) * scales
    phases = design.compute_scores(frequencies / np.sqrt(total_variance.sum() or 1.0))
    features = np.hstack([np.cos(phases), np.sin(phases)])

    slopes = links.compute_log_odds_slope(scores, sample.fit.omega)
    omega_derivative = links.compute_hinge(scores) + links.compute_hinge(-scores)
    derivatives = np.column_stack([design.to_dense() * slopes[:, None], slopes, omega_derivative])
    weighted = derivatives.T * weights
    return features - derivatives @ (linalg.pinvh(weighted @ derivatives) @ (weighted @ features))


def _compute_cumulants(
    features: np.ndarray, probabilities: np.ndarray, counts: np.ndarray
) -> tuple[float, float, float]:
    """Return three cumulants of Q for independent labels.

    The terms beyond those of Gaussian residuals matter when few labels are uncertain. The third
    cumulant keeps only the diagonal of the term that is quadratic in the number of rows.
    """
    v = probabilities * (1 - probabilities)
    k3, k4, k6 = v * (1 - 2 * probabilities), v * (1 - 6 * v), v * (1 - 30 * v + 120 * v**2)
    covariance, diagonal = (features.T * (counts * v)) @ features, np.vecdot(features, features)
    variance = 2 * np.sum(covariance**2) + counts @ (k4 * diagonal**2)
    third_cumulant = (
        8 * np.sum(covariance @ covariance * covariance)
        + 12 * counts @ (k4 * diagonal * np.vecdot(features @ covariance, features))
        + 6 * np.sum(((counts * k3 * diagonal) @ features) ** 2)
        + counts @ ((k6 + 4 * k3**2) * diagonal**3)
    )
    return np.trace(covariance), variance, third_cumulant
