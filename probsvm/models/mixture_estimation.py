"""Initial values of a Gaussian scale mixture, by expectation-maximization on the radii."""

from typing import NamedTuple

import numpy as np

from probsvm.models.quadrature import build_radius_rule
from probsvm.models.scale_mixture import compute_logsumexp

MAX_SELECTED_COMPONENTS = 16
MIN_GAIN_PER_ROW = 1e-3
"""In nats. The labels' tilt distorts the radii, and a smaller gain would only fit that."""
_MIN_LOG_SCALE_DIFFERENCE = 0.02
_MAX_ITERATIONS = 300
_TOLERANCE = 1e-6
"""The iteration stops at a smaller gain, in nats per row."""
_PANEL_COUNT = 30


class MixtureEstimate(NamedTuple):
    """The log-likelihood of the radii, and the weights and scales (K,) that attain it."""

    log_likelihood: float
    weights: np.ndarray
    scales: np.ndarray


def estimate_mixture(
    squared_radii: np.ndarray,
    row_weights: np.ndarray,
    dim: int,
    component_count: int | None,
    weights: np.ndarray | None,
    scales: np.ndarray | None,
) -> MixtureEstimate:
    """Estimate whichever of `weights` and `scales` is None. Estimated scales are increasing.

    If `component_count` is None, add components while each gains more than its BIC penalty and
    more than `MIN_GAIN_PER_ROW`.
    """
    # A component could collapse onto a row at the origin, with unbounded likelihood.
    row_weights = row_weights * (squared_radii > 0)
    if not (total := row_weights.sum()):
        raise ValueError("Every value of X is 0, so there is no scale to fit.")
    panel_width = np.ptp(np.log(squared_radii[row_weights > 0])) / _PANEL_COUNT
    squared_radii, row_weights = build_radius_rule(
        squared_radii, row_weights, max(panel_width, 1e-3)
    )

    def fit_components(count: int) -> MixtureEstimate:
        starts = _generate_starts(squared_radii / dim, row_weights, count)
        estimates = (
            _run_em(squared_radii, row_weights, dim, weights, start, scales is None)
            for start in (starts if scales is None else [scales])
        )
        return max(estimates, key=lambda estimate: estimate.log_likelihood)

    best = fit_components(component_count or 1)
    while component_count is None and len(best.scales) < MAX_SELECTED_COMPONENTS:
        larger = fit_components(len(best.scales) + 1)
        min_gain = max(np.log(total), MIN_GAIN_PER_ROW * total)
        if not larger.log_likelihood - best.log_likelihood > min_gain:
            break
        best = larger
    return best


def _generate_starts(variances: np.ndarray, row_weights: np.ndarray, count: int) -> np.ndarray:
    """Return scales (3, count) at equal probabilities, at equal ratios, and halfway between."""
    levels = (np.arange(count) + 0.5) / count
    quantiles = np.quantile(
        np.log(variances), [0.01, 1, *levels], weights=row_weights, method="inverted_cdf"
    )
    by_probability, by_ratio = quantiles[2:], np.interp(levels, [0, 1], quantiles[:2])
    return np.exp(np.array([by_probability, by_ratio, (by_probability + by_ratio) / 2]) / 2)


def _run_em(
    squared_radii: np.ndarray,
    row_weights: np.ndarray,
    dim: int,
    fixed_weights: np.ndarray | None,
    scales: np.ndarray,
    learns_scales: bool,
) -> MixtureEstimate:
    weights = np.full(len(scales), 1 / len(scales)) if fixed_weights is None else fixed_weights
    previous, total = -np.inf, row_weights.sum()
    spacing = _MIN_LOG_SCALE_DIFFERENCE * np.arange(len(scales))
    for _ in range(_MAX_ITERATIONS):
        terms = np.log(weights) - dim * np.log(scales) - squared_radii[:, None] / (2 * scales**2)
        log_densities = compute_logsumexp(terms)
        memberships, value = np.exp(terms - log_densities[:, None]), row_weights @ log_densities
        if value - previous < _TOLERANCE * total:
            break
        # Half a row at each component's current scale keeps an empty component finite.
        previous, counts = value, row_weights @ memberships + 0.5
        if fixed_weights is None:
            weights = counts / counts.sum()
        if learns_scales:
            variances = (row_weights * squared_radii @ memberships / dim + scales**2 / 2) / counts
            scales = np.exp(np.maximum.accumulate(np.log(variances) / 2 - spacing) + spacing)
    return MixtureEstimate(float(value), weights, scales)
