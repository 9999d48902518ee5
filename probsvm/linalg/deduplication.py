"""Identical rows merged into one weighted row, in an order that is invariant to shuffling."""

from dataclasses import dataclass

import numpy as np

from probsvm.linalg.design_matrix import DesignMatrix

_BLOCK_PAIRS = 2**13
"""The number of pairs of rows that are compared at once."""


@dataclass(frozen=True)
class UniqueRows:
    """The k distinct (row, label) pairs of positive weight.

    Attributes
    ----------
    index : (k,)
        The row index of one copy of each pair.
    weights : (k,)
        The total weight of its copies.
    inverse : (m,)
        For each input row, its index among the k pairs, or −1 if its weight is 0.
    """

    index: np.ndarray
    weights: np.ndarray
    inverse: np.ndarray

    def distribute_values(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Divide `values` (k,), such as duals, among the m rows in proportion to `weights`."""
        return (values / self.weights)[self.inverse] * weights


def deduplicate_rows(design: DesignMatrix, labels: np.ndarray, weights: np.ndarray) -> UniqueRows:
    """Merge the rows that are equal in every column and in their numeric label.

    The result is sorted by the projection on a fixed direction. It is therefore the same for
    shuffled, repeated, weighted and sparse versions of the data and, if `design` is scaled, in any
    units.
    """
    direction = np.random.default_rng(0).normal(size=design.shape[1])
    if design.is_sparse:
        keys = design.compute_scores(direction)
    else:
        # The rounding of a matrix product depends on the row index. That of einsum does not.
        keys = np.concatenate([np.einsum("ij,j->i", Z, direction) for _, Z in design.iter_blocks()])
    order = np.flatnonzero(weights > 0)
    order = order[np.argsort(keys[order])]
    is_tied = np.diff(keys[order]) == 0
    if is_tied.any():
        order = order[np.lexsort((labels[order], np.append(0, np.cumsum(~is_tied))))]
    candidates = np.flatnonzero(is_tied & (labels[order[1:]] == labels[order[:-1]]))

    is_first = np.ones(len(order), dtype=bool)
    for start in range(0, len(candidates), _BLOCK_PAIRS):
        pairs = candidates[start : start + _BLOCK_PAIRS]
        left, right = design.take_rows(order[pairs]), design.take_rows(order[pairs + 1])
        is_first[pairs + 1] = _flag_unequal_rows(left, right)
    inverse = np.full(len(design), -1)
    inverse[order] = np.cumsum(is_first) - 1
    total_weights = np.add.reduceat(weights[order], np.flatnonzero(is_first))
    return UniqueRows(order[is_first], total_weights, inverse)


def _flag_unequal_rows(left: DesignMatrix, right: DesignMatrix) -> np.ndarray:
    if left.is_sparse:
        return np.diff((left.to_shifted_csr()[0] != right.to_shifted_csr()[0]).indptr) > 0
    return (left.to_dense() != right.to_dense()).any(axis=1)
