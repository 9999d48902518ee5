"""A test of the label frequencies against eq. 10. It assumes nothing about h."""

import numpy as np
from scipy.special import expit, ndtr

from probsvm.data.cells import format_items
from probsvm.diagnostics import moments, refitting
from probsvm.diagnostics.report import Finding
from probsvm.diagnostics.sample import Sample
from probsvm.models import links

_MIN_DEVIATION = 1e-9
_MIN_VARIANCE = 4.0
"""The minimum total variance of the labels: that of 16 labels with probability ½."""
_OUT_OF_FOLD_VARIANCE_RATIO = 4 / 3
"""Each fold's labels determine the other folds' scores, which multiplies the variance of a sum over
all folds by a factor between 1 and 2. This value keeps the level in simulations."""


def check_calibration(sample: Sample) -> Finding:
    """Test that label minus probability has mean 0 at every score."""
    return _check_rows(sample, *sample.debiased_rows)


def check_out_of_fold_calibration(sample: Sample) -> Finding:
    """Run the test on cross-validated scores, for training rows whose own scores are overfitted."""
    fit, signs = sample.fit, sample.dataset.signs
    if (folds := refitting.assign_folds(signs)) is None:
        return Finding(np.nan, f"Cross-validation requires {refitting.FOLD_COUNT} rows per class.")
    arguments = refitting.get_arguments(fit) | {"omega": fit.omega}
    scores, _ = refitting.predict_out_of_fold(
        sample.dataset, np.arange(len(signs)), folds, **arguments
    )
    return _check_rows(sample, scores, signs, sample.counts / _OUT_OF_FOLD_VARIANCE_RATIO)


def _check_rows(
    sample: Sample, scores: np.ndarray, signs: np.ndarray, counts: np.ndarray
) -> Finding:
    fit = sample.fit
    probabilities = expit(links.compute_log_odds(scores, fit.omega))
    excess = counts * ((signs > 0) - probabilities)
    variances = counts * probabilities * (1 - probabilities)
    # Large residuals are evidence even where the model predicts no variance.
    if max(variances.sum(), np.abs(excess).sum() / 4) < _MIN_VARIANCE:
        return Finding(np.nan, "Too few rows lie near the boundary to test the probabilities.")

    weights = (variances + moments.TINY) / (variances + moments.TINY).sum()
    centered = scores - weights @ scores
    levels = ndtr(centered / (np.sqrt(weights @ centered**2) + _MIN_DEVIATION))
    slopes = links.compute_log_odds_slope(scores, fit.omega)
    derivatives = {
        "tau": slopes * (scores - sample.pivot),
        "offset": slopes,
        "omega": links.compute_hinge(scores) + links.compute_hinge(-scores),
    }
    learned = [values for name, values in derivatives.items() if name in fit.learned]
    values = np.column_stack([moments.evaluate_legendre_basis(levels), *learned])
    covariance = (values.T * variances) @ values
    sums, test_count = excess @ values, moments.DEGREE + 1
    p_value = moments.compute_p_value(sums, covariance, test_count, sample.variance_ratio)
    if np.isnan(p_value):
        return Finding(np.nan, "The rows have too few distinct scores.")
    evidence = _describe_discrepancy(sample, probabilities, excess, counts)
    return Finding(p_value, evidence)


def _describe_discrepancy(
    sample: Sample, probabilities: np.ndarray, excess: np.ndarray, counts: np.ndarray
) -> str:
    values, inverse = np.unique(probabilities, return_inverse=True)
    excess, counts = np.bincount(inverse, excess), np.bincount(inverse, counts)
    bins = moments.find_max_discrepancy(excess) if excess.any() else slice(0, len(values))
    expected = np.average(values[bins], weights=counts[bins])
    observed = expected + excess[bins].sum() / counts[bins].sum()
    return (
        f"Of the rows with a probability from {values[bins][0]:.2g} to {values[bins][-1]:.2g}, "
        f"{abs(observed):.1%} are of class {format_items([sample.fit.pos_label])}, where the "
        f"model expects {expected:.1%}."
    )
