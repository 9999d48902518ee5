"""`Marginal`: the distribution of one numeric column, as levels plus a continuous part."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from probsvm.serialization.schemas import declare_schema

_MAX_LEVELS = 1024
_MAX_KNOTS = 256
_VALUES_PER_KNOT = 4
"""The continuous part has fewer knots than values, so that it does not store the values."""
_VALUES_PER_STEP = 12
"""This many differences rarely have a common divisor by chance."""


@declare_schema("Marginal", "knots probabilities anchors steps")
@dataclass(frozen=True, eq=False)
class Marginal:
    """A piecewise linear quantile function.

    Attributes
    ----------
    knots : ndarray
        Each value twice, in increasing order.
    probabilities : ndarray
        The distribution function just below and at each value. The two differ at a level.
    anchors, steps : ndarray
        From each anchor to the next, values are the anchor plus a multiple of its step. Both are
        empty unless the values are integers.
    """

    knots: np.ndarray
    probabilities: np.ndarray
    anchors: np.ndarray
    steps: np.ndarray

    def compute_quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the values at these probabilities."""
        values = np.interp(probabilities, self.probabilities, self.knots)
        if not len(self.anchors):
            return values
        indices = self.anchors[1:].searchsorted(values, "right")
        anchors, steps = self.anchors[indices], self.steps[indices]
        return anchors + steps * np.rint((values - anchors) / steps)

    def scale_values(self, values: np.ndarray) -> np.ndarray:
        """Map the range of the knots linearly to [0, 1], and NaN to 0."""
        return np.nan_to_num((values - self.knots[0]) / (np.ptp(self.knots) or 1.0))

    def compute_scores(self, values: np.ndarray) -> np.ndarray:
        """Return the normal scores of the mid-ranks of `values`, with 0 for NaN."""
        ranks = self.probabilities.reshape(-1, 2).mean(axis=1)
        limit = 0.25 / len(ranks) / _VALUES_PER_KNOT**2
        scores = np.interp(values, self.knots[::2], ndtri(ranks.clip(limit, 1 - limit)))
        return np.where(np.isnan(values), 0.0, scores)


def fit_marginal(values: np.ndarray, masses: np.ndarray, is_level: np.ndarray) -> Marginal:
    """Fit sorted distinct `values`. Levels keep their mass, and the others are interpolated."""
    level_masses, other_masses = masses * is_level, masses[~is_level]
    knots, cumulative = values[:1], np.zeros(1)
    if len(other_masses):
        knot_count = min(_MAX_KNOTS, len(other_masses) // _VALUES_PER_KNOT + 2)
        # Cosine spacing resolves the tails, where uniform spacing would inflate a skewed mean.
        cumulative = (1 - np.cos(np.linspace(0, np.pi, knot_count))) / 2 * other_masses.sum()
        mid_ranks = np.cumsum(other_masses) - other_masses / 2
        knots = np.interp(cumulative, mid_ranks, values[~is_level])
    grid = np.union1d(knots, values[is_level])
    jumps = np.zeros(len(grid))
    jumps[grid.searchsorted(values[is_level])] = level_masses[is_level]
    # A value with more mass than an interval is several knots, of which the first has this rank.
    below = np.interp(-grid, -knots[::-1], cumulative[::-1]) + np.cumsum(jumps) - jumps
    above = np.interp(grid, knots, cumulative) + np.cumsum(jumps)
    probabilities = np.maximum.accumulate(np.column_stack([below, above]).ravel())
    return Marginal(grid.repeat(2), probabilities / probabilities[-1], *_find_steps(values))


def _find_steps(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the local resolution of integers, which varies with rounding to k digits."""
    if len(values) < 2 or np.abs(values).max() > 2**53 or np.any(values != np.rint(values)):
        return np.empty(0), np.empty(0)
    segment_count = np.clip(len(values) // _VALUES_PER_STEP, 1, _MAX_KNOTS)
    starts = np.arange(segment_count) * (len(values) - 1) // segment_count
    steps = np.gcd.reduceat(np.diff(values).astype(np.int64), starts)
    is_new = np.diff(steps, prepend=0) != 0
    return values[starts[is_new]], steps[is_new].astype(float)


def find_levels(counts: np.ndarray) -> np.ndarray:
    """Return the mask of the distinct values to reproduce exactly, given their row counts.

    The fraction of values that occur once estimates the probability of an unseen value (Good and
    Turing), so those are interpolated, unless the column has very few distinct values.
    """
    is_level = counts >= (1 if len(counts) ** 2 <= counts.sum() else 2)
    is_level[np.argsort(-counts, kind="stable")[_MAX_LEVELS:]] = False
    return is_level
