"""Small data sets that several test files share."""

import numpy as np


def make_binary_blobs(negative_count, positive_count, shift=1.0, seed=0):
    """Draw rows of class 0, then of class 1: two normal columns, the first with mean ∓shift."""
    X = np.random.default_rng(seed).normal(size=(negative_count + positive_count, 2))
    y = np.repeat([0, 1], [negative_count, positive_count])
    X[:, 0] += shift * (2 * y - 1)
    return X, y
