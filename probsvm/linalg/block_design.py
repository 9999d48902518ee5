"""The design matrices of independent problems as one block-diagonal matrix."""

from collections.abc import Sequence

import numpy as np

from probsvm.linalg.design_matrix import DesignMatrix


class BlockDesign:
    """B small design matrices with intercepts, on which one call computes all B products.

    It has the products of a `DesignMatrix`. Its rows are those of the blocks, in order. The blocks
    are padded with zero columns to a width d, and theta is a flattened (d, B) array, so it ends
    with the B intercepts. A block-diagonal matrix over theta is a stack (B, d, d).

    Attributes
    ----------
    shape : tuple of int
        The total number of rows, and d · B.
    feature_count : int
        (d − 1) · B.
    """

    def __init__(self, designs: Sequence[DesignMatrix]) -> None:
        row_counts, self._widths = np.transpose([design.shape for design in designs])
        self._blocks = np.zeros((len(designs), row_counts.max(), self._widths.max()))
        for index, design in enumerate(designs):
            self._blocks[index][: len(design), self.get_columns(index)] = design.to_dense()
        self._is_row = np.arange(row_counts.max()) < row_counts[:, None]
        self.shape = int(row_counts.sum()), int(self._widths.max()) * len(designs)
        self.feature_count = self.shape[1] - len(designs)

    def get_columns(self, block_index: int) -> np.ndarray:
        """Return the indices, among the d padded columns, of a block's own columns."""
        return np.append(np.arange(self._widths[block_index] - 1), -1)

    def compute_scores(self, theta: np.ndarray) -> np.ndarray:
        return np.matvec(self._blocks, theta.reshape(-1, len(self._blocks)).T)[self._is_row]

    def compute_weighted_sum(self, weights: np.ndarray) -> np.ndarray:
        return np.vecmat(self._pad_rows(weights), self._blocks).T.ravel()

    def compute_gram(self, weights: np.ndarray) -> np.ndarray:
        return self._blocks.mT @ (self._blocks * self._pad_rows(weights)[..., None])

    def compute_gram_diagonal(self, weights: np.ndarray) -> np.ndarray:
        return np.vecmat(self._pad_rows(weights), self._blocks**2).T.ravel()

    def compute_quadratic_forms(self, A: np.ndarray) -> np.ndarray:
        return np.einsum("bij,bij->bi", self._blocks @ A, self._blocks)[self._is_row]

    def _pad_rows(self, values: np.ndarray) -> np.ndarray:
        padded = np.zeros(self._is_row.shape)
        padded[self._is_row] = values
        return padded
