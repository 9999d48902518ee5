"""The class pairs that are fitted together, because a call on one small pair is mostly overhead."""

from math import ceil

import numpy as np
from scipy.spatial.distance import pdist

from probsvm.inference.fitting.multiclass import ClassPair, get_class_codes
from probsvm.inference.solvers.search_options import SearchOptions
from probsvm.linalg.deduplication import deduplicate_rows
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import get_kernel_scaling
from probsvm.linalg.matrix import Matrix
from probsvm.models.kernels import Kernel


def plan_batches(kernel: Kernel, X: Matrix, pairs: list[ClassPair]) -> list[np.ndarray]:
    """Partition the indices of `pairs`. A batch's pairs have a similar size and separation.

    Its pairs share hyperparameters, which depend on how far apart the classes are. They are padded
    to one size, so their numbers of distinct rows are within a factor of 2.
    """
    options = SearchOptions.get_active()
    max_pairs = ceil(len(pairs) / options.gp_classifier_batch_count)
    if max_pairs == 1:
        return list(np.arange(len(pairs))[:, None])
    sizes, distances = _measure_pairs(kernel, X, pairs)
    size_bounds, batches = np.ceil(np.log2(sizes)), []
    for bound in np.unique(size_bounds):
        index = np.flatnonzero(size_bounds == bound)
        row_count = max(len(pairs[i].index) for i in index)
        # A linear model that is over twice as wide as long is fitted in the span of its rows.
        width = 1 + (min(X.shape[1], 2 * row_count) if kernel.is_linear else row_count)
        capacity = max(options.gp_classifier_batch_entries // (width * (row_count + width)), 1)
        index = index[np.argsort(distances[index], kind="stable")]
        batches += np.array_split(index, ceil(len(index) / min(max_pairs, capacity)))
    return batches


def _measure_pairs(
    kernel: Kernel, X: Matrix, pairs: list[ClassPair]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's number of distinct rows, and the distance between its class means."""
    codes, weights = get_class_codes(pairs, X.shape[0])
    design = DesignMatrix(X, get_kernel_scaling(kernel))
    unique = deduplicate_rows(design, codes, weights)
    sizes, means = [], []
    for code in range(codes.max() + 1):
        is_member = codes[unique.index] == code
        fractions = unique.weights[is_member] / unique.weights[is_member].sum()
        means.append(design.take_rows(unique.index[is_member]).compute_weighted_sum(fractions))
        sizes.append(len(fractions))
    first, second = np.triu_indices(len(sizes), 1)
    return np.take(sizes, first) + np.take(sizes, second), pdist(means)
