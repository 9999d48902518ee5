"""A test of the rows' distances from the center of h."""

from typing import NamedTuple

import jax
import numpy as np
from scipy.special import betaincinv, softmax

from probsvm.diagnostics import moments
from probsvm.diagnostics.report import Finding
from probsvm.diagnostics.sample import JointSample, Sample
from probsvm.linalg.design_matrix import MAX_DENSE_COLUMNS
from probsvm.models.piecewise import get_gauss_legendre_rule, tabulate_radius

_BIN_COUNT, _ANGLE_COUNT = 2000, 512
_EPSILON, _TAIL_PROBABILITY = 1e-12, 1e-9
_MIN_ROWS = 20
"""The rows required in addition to one per column of an estimated covariance."""


class Distances(NamedTuple):
    """The distances (m,) of the rows in `dim` dimensions, and their model distribution in k bins.

    `derivatives` contains that of the log density (k,) in each estimated parameter of h.
    """

    values: np.ndarray
    dim: int
    edges: np.ndarray
    masses: np.ndarray
    derivatives: list[np.ndarray]
    is_scale_estimated: bool


def check_radius(sample: Sample) -> Finding:
    """Test that the model's distribution function maps the distances to uniform values."""
    is_joint = isinstance(sample, JointSample)
    if sample.dim == 1:
        return Finding(np.nan, "With one feature, the score determines the distance.")
    if sample.dim > MAX_DENSE_COLUMNS:
        return Finding(np.nan, f"There is no h for more than {MAX_DENSE_COLUMNS:,} columns.")
    if sample.row_count < (min_rows := _MIN_ROWS + (0 if is_joint else sample.dim)):
        return Finding(np.nan, f"Testing the distances requires at least {min_rows} rows.")
    if isinstance(sample, JointSample):
        distances, variance_ratio = _compute_radial_distances(sample), sample.variance_ratio
    elif sample.whitened[2] < 1:
        return Finding(np.nan, "The rows vary only along the score.")
    else:
        # The mean and covariance are estimated from these rows, even if they are new.
        distances, variance_ratio = _compute_leverage_distances(sample), None
    masses, derivatives = distances.masses, distances.derivatives
    counts = moments.count_in_bins(distances.values, sample.counts, distances.edges)
    tests = moments.evaluate_legendre_basis(moments.compute_midpoint_cdf(masses))[:, 1:]
    p_value = moments.compute_binned_p_value(counts, masses, tests, derivatives, variance_ratio)
    if np.isnan(p_value):
        return Finding(np.nan, "The learned h is too flexible to be tested on its training rows.")
    return Finding(p_value, _describe_discrepancy(sample, distances))


def _compute_leverage_distances(sample: Sample) -> Distances:
    """Return distances orthogonal to the score, for an elliptical Gaussian fitted afterwards.

    Given their scores the rows are exactly Gaussian. A row's leverage in the regression on all
    columns, beyond that in the regression on the score, then has a Beta distribution for any
    sample size and any rank of the covariance.
    """
    (parallel, orthogonal, rank), row_count = sample.whitened, sample.row_count
    weights = sample.self_weights / row_count
    max_leverage = np.maximum(1 - weights * (1 + parallel), _EPSILON)
    leverage = (weights * orthogonal / max_leverage).clip(0, 1 - _EPSILON)
    # This is the distance from the other rows, which does not depend on the row's own weight.
    values = np.sqrt(leverage / (1 - leverage) / weights)
    levels = np.linspace(0, 1, _BIN_COUNT + 1).clip(_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY)
    quantiles = betaincinv(rank / 2, (row_count - 2 - rank) / 2, levels)
    edges = np.sqrt(row_count * quantiles / (1 - quantiles))
    masses, derivative = np.full(_BIN_COUNT, 1 / _BIN_COUNT), quantiles[:-1] + quantiles[1:]
    return Distances(values, rank, edges, masses, [derivative], is_scale_estimated=True)


def _compute_radial_distances(sample: JointSample) -> Distances:
    """Return the radii. Their density is that under h times eq. 4's mean tilt on each sphere."""
    fit, h, dim, names = sample.fit, sample.radii.h, sample.dim, sample.h_parameters

    def compute_log_h(radius: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
            return np.asarray(h.compute_unit_log_density(radius**2, dim))

    panels = tabulate_radius(compute_log_h, dim)
    # The density is smooth on each panel, so four nodes integrate a bin within it.
    bins_per_panel, indices = _BIN_COUNT // len(panels.masses) + 1, np.arange(len(panels.edges))
    positions = np.arange(indices[-1] * bins_per_panel + 1) / bins_per_panel
    edges = np.interp(positions, indices, panels.edges)
    nodes, weights = get_gauss_legendre_rule(4)
    radii = edges[:-1, None] + np.outer(np.diff(edges), nodes)
    log_volumes = (dim - 1) * np.log(radii) + np.log(np.diff(edges))[:, None]
    masses = softmax(compute_log_h(radii) + log_volumes) @ weights

    midpoints, levels = (edges[:-1] + edges[1:]) / 2, (np.arange(_ANGLE_COUNT) + 0.5) / _ANGLE_COUNT
    cosines = 2 * betaincinv((dim - 1) / 2, (dim - 1) / 2, levels) - 1
    scores = fit.unit_offset + fit.unit_tau * np.outer(midpoints, cosines)
    compute_losses = fit.get_likelihood().compute_row_losses
    masses *= sum(np.exp(-compute_losses(scores, sign, fit.omega)).mean(axis=1) for sign in (-1, 1))
    derivatives = sample.compute_h_derivatives(midpoints**2)
    values, masses = np.sqrt(sample.radii.squared), masses / masses.sum()
    is_fully_learned = bool(names) and set(names) == set(h.learnable_parameters)
    is_scale_estimated = is_fully_learned or h.length_scale_field in names
    return Distances(values, dim, edges, masses, derivatives, is_scale_estimated)


def _describe_discrepancy(sample: Sample, distances: Distances) -> str:
    """Compare the median and two extreme quantiles."""
    tail = 0.01 if sample.row_count >= 500 else 0.05
    levels = np.array([tail, 0.5, 1 - tail])
    observed = np.quantile(distances.values, levels, weights=sample.counts, method="inverted_cdf")
    observed = observed.clip(min=_EPSILON)
    expected = np.interp(levels, distances.masses.cumsum(), distances.edges[1:])
    low, median, high = np.log(observed / expected)
    if not distances.is_scale_estimated and abs(median) > abs(high - low):
        diagnosis = f"h is too {'narrow' if median > 0 else 'wide'}"
    else:
        diagnosis = f"the tails are {'heavier' if high > median else 'lighter'} than those of h"
    return (
        f"The middle {1 - 2 * tail:.0%} of the rows lie {observed[0]:.3g} to {observed[2]:.3g} "
        f"units from the center, where the model expects {expected[0]:.3g} to {expected[2]:.3g}: "
        f"{diagnosis}."
    )
