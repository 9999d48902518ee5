"""A test of each class's scores against their density under the model."""

import numpy as np
from scipy import linalg

from probsvm.data.cells import format_items
from probsvm.diagnostics import moments
from probsvm.diagnostics.report import Finding
from probsvm.diagnostics.sample import Sample
from probsvm.inference.results.fit import Fit
from probsvm.inference.results.score_distribution import compute_score_distribution
from probsvm.models import links

_MIN_UNIT_TAU = 1e-6
_MIN_CLASS_ROWS = 15
"""A class is tested if the model expects this many rows of it."""


def check_scores(sample: Sample) -> Finding:
    """Test that each class's distribution function maps its scores to uniform values."""
    if sample.fit.unit_tau < _MIN_UNIT_TAU:
        return Finding(np.nan, "The fit gives every row the same score.")
    edges, masses = distribution = compute_score_distribution(sample.fit)
    is_tested = masses.sum(axis=1) * sample.row_count >= _MIN_CLASS_ROWS
    if not is_tested.any():
        return Finding(np.nan, f"Testing the scores requires {_MIN_CLASS_ROWS} rows of one class.")
    scores, signs, row_counts = sample.debiased_rows
    counts, tests = np.empty_like(masses), []
    for index, in_class in enumerate([signs < 0, signs > 0]):
        counts[index] = moments.count_in_bins(scores[in_class], row_counts[in_class], edges)
        basis = moments.evaluate_legendre_basis(moments.compute_midpoint_cdf(masses[index]))
        tests.append(basis[:, 1:] if is_tested[index] else basis[:, :0])
    derivatives = _compute_derivatives(sample, distribution.midpoints)
    p_value = moments.compute_binned_p_value(
        counts.ravel(),
        masses.ravel(),
        linalg.block_diag(*tests),
        derivatives,
        sample.variance_ratio,
    )
    evidence = _describe_discrepancy(sample.fit, edges, masses, counts)
    return Finding(p_value, evidence)


def _compute_derivatives(sample: Sample, midpoints: np.ndarray) -> list[np.ndarray]:
    """Differentiate the log density in the learned parameters, by class and bin, up to constants.

    The direction is omitted, because a rotation does not change the distribution of the score.
    """
    fit, signs, scores = sample.fit, np.repeat([-1, 1], len(midpoints)), np.tile(midpoints, 2)
    slopes = np.where(signs > 0, fit.omega, fit.omega - 1) * (signs * scores < 1)
    by_name = {
        "tau": slopes * (scores - sample.pivot),
        "offset": slopes,
        "omega": signs * links.compute_hinge(signs * scores),
    }
    of_h = sample.compute_projection_derivatives((midpoints - fit.unit_offset) / fit.unit_tau)
    return [by_name[n] for n in fit.learned if n in by_name] + [np.tile(d, 2) for d in of_h]


def _describe_discrepancy(
    fit: Fit, edges: np.ndarray, masses: np.ndarray, counts: np.ndarray
) -> str:
    totals = counts.sum(axis=1, keepdims=True)
    observed = counts / totals.clip(min=moments.TINY)
    expected = masses / masses.sum(axis=1, keepdims=True)
    excess = (observed - expected) * np.sqrt(totals)
    index = int(np.ptp(excess.cumsum(axis=1), axis=1).argmax())
    bins = moments.find_max_discrepancy(excess[index])
    label = format_items([fit.classes[fit.positive if index else 1 - fit.positive]])
    return (
        f"{observed[index, bins].sum():.1%} of the rows of class {label} score from "
        f"{edges[bins.start]:.3g} to {edges[bins.stop]:.3g}, where the model expects "
        f"{expected[index, bins].sum():.1%}."
    )
