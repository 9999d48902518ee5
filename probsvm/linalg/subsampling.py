"""Row indices that represent a larger data set."""

import numpy as np

MAX_SAMPLE_ENTRIES = 2**22
"""The size (32 MB) of a sample of rows that stands for all rows, however many they are."""


def draw_stratified_indices(
    weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw one row index from each of `count` strata of equal total weight."""
    cumulative_weights = np.cumsum(weights)
    levels = (np.arange(count) + rng.random(count)) * (cumulative_weights[-1] / count)
    return cumulative_weights[:-1].searchsorted(levels, side="right")


def select_spaced_indices(total_count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced indices from `range(total_count)`."""
    return np.linspace(0, total_count - 1, min(max_count, total_count)).round().astype(int)
