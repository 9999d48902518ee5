"""Selection of a threshold on one-dimensional projections of the rows."""

from dataclasses import dataclass

import numpy as np

from probsvm.models.links import compute_hinge

_BANDWIDTH = 0.5
"""The half-width of the triangular density kernel, in standard deviations of the projections."""
_SIGNIFICANCE = 2
"""The number of standard errors by which a density minimum must be lower."""
_BIN_CENTERS = np.linspace(-4, 4, 81)
"""The histogram of `estimate_density_ratios`, in standard deviations."""
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Cut:
    """A threshold and the density around it.

    Attributes
    ----------
    between_variance
        The variance between the two sides.
    density, peak_density
        The hinge sum at the threshold, and at the lower of the peaks on its two sides.
    """

    threshold: float
    between_variance: float
    density: float
    peak_density: float


def find_cut(projections: np.ndarray, min_above: int, max_above: int) -> Cut | None:
    """Return the best cut with `min_above` to `max_above` rows above it; None if ties prevent it.

    Minimizing the hinge sum alone would always cut off a tail. So the cut is that of 2-means,
    unless the density between two peaks is significantly lower.
    """
    t, m = np.sort(projections), len(projections)
    above = np.arange(m - 1, 0, -1)
    feasible = (np.diff(t) > _TOLERANCE * t.std()) & (above >= min_above) & (above <= max_above)
    if not feasible.any():
        return None
    thresholds, label_variance = (t[1:] + t[:-1]) / 2, above * (m - above) / m**2
    between_variance = np.cumsum(t - t.mean())[:-1] ** 2 / (m**2 * label_variance)
    best = np.argmax(np.where(feasible, between_variance, -1))

    density, peaks = _estimate_density(t, thresholds), _find_lower_peaks(_estimate_density(t, t))
    upper_bound = density + _SIGNIFICANCE * np.sqrt(density + 1)
    costs = np.where(feasible & (upper_bound < peaks), upper_bound / label_variance, np.inf)
    if costs.min() < density[best] / label_variance[best]:
        best = costs.argmin()
    return Cut(*(float(value[best]) for value in (thresholds, between_variance, density, peaks)))


def estimate_density_ratios(projections: np.ndarray, min_above: int, max_above: int) -> np.ndarray:
    """Estimate by histograms the least density ratio (k,) on k centered projections (k, m)."""
    k, bin_count = len(projections), len(_BIN_CENTERS)
    standardized = projections / projections.std(axis=1, keepdims=True)
    bins = np.rint((standardized - _BIN_CENTERS[0]) / (_BIN_CENTERS[1] - _BIN_CENTERS[0]))
    bins = bins.clip(0, bin_count - 1).astype(int) + bin_count * np.arange(k)[:, None]
    counts = np.bincount(bins.ravel(), minlength=k * bin_count).reshape(k, bin_count)
    density = counts @ compute_hinge(np.abs(_BIN_CENTERS - _BIN_CENTERS[:, None]) / _BANDWIDTH)
    above = counts[:, ::-1].cumsum(axis=1)[:, ::-1][:, 1:]
    ratios = (density + np.sqrt(density + 1))[:, 1:] / _find_lower_peaks(density).clip(_TOLERANCE)
    return np.where((above >= min_above) & (above <= max_above), ratios, np.inf).min(axis=1)


def _find_lower_peaks(density: np.ndarray) -> np.ndarray:
    """Return, between neighbors on the last axis, the lower of the maxima on the two sides."""
    left, right = (np.maximum.accumulate(d, axis=-1) for d in (density, density[..., ::-1]))
    return np.minimum(left[..., :-1], right[..., ::-1][..., 1:])


def _estimate_density(t: np.ndarray, locations: np.ndarray) -> np.ndarray:
    """Return Σᵢ ℓ(|tᵢ − location| / bandwidth) for each location. `t` must be sorted."""
    bandwidth, prefix_sums = _BANDWIDTH * t.std(), np.append(0, np.cumsum(t))
    # The triangular kernel is the second difference of the ramp max(knot − tᵢ, 0).
    knots = locations + bandwidth * np.array([[1], [0], [-1]])
    counts = np.searchsorted(t, knots)
    ramp_sums = counts * knots - prefix_sums[counts]
    return ((ramp_sums[0] - 2 * ramp_sums[1] + ramp_sums[2]) / bandwidth).clip(min=0)
