"""The design matrix of rows that stay in Dask's partitions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from probsvm.linalg.design_matrix import MAX_DENSE_COLUMNS, DesignMatrix, Scaling
from probsvm.linalg.matrix import Matrix, take_rows
from probsvm.linalg.partitions import CLIENT_COLUMNS, PartitionedRows
from probsvm.linalg.subsampling import MAX_SAMPLE_ENTRIES


class DistributedDesignMatrix(DesignMatrix):
    """A `DesignMatrix` whose products are those of each partition's own, one pass for each.

    Vectors with an entry for each row are in the client's memory. The methods that return all rows,
    such as `to_dense`, are not available.
    """

    is_distributed, is_on_host = True, False

    def __init__(
        self, X: PartitionedRows, scaling: Scaling | None = None, intercept: bool = False
    ) -> None:
        m, n = X.shape
        self.shape, self.feature_count, self.has_intercept = (m, n + intercept), n, intercept
        self.scaling, self.is_sparse = scaling or Scaling(np.zeros(n), np.ones(n)), False
        self._rows = X
        self._last_calls: dict[Callable, tuple[np.ndarray, np.ndarray]] = {}

    def compute_scores(self, theta: np.ndarray) -> np.ndarray:
        return self._reuse_result(self._map_scores, theta)

    def compute_weighted_sum(self, weights: np.ndarray) -> np.ndarray:
        return self.sum_partitions(DesignMatrix.compute_weighted_sum, weights)

    def compute_gram(self, weights: np.ndarray | None = None) -> np.ndarray:
        return self._reuse_result(
            self._sum_grams, np.ones(len(self)) if weights is None else weights
        )

    def compute_gram_diagonal(self, weights: np.ndarray) -> np.ndarray:
        if self.feature_count > MAX_DENSE_COLUMNS:
            return self.sum_partitions(DesignMatrix.compute_gram_diagonal, weights)
        # A fit needs the whole matrix later, which then costs no pass.
        return self.compute_gram(weights).diagonal()

    def compute_quadratic_forms(self, A: np.ndarray) -> np.ndarray:
        return self.map_partitions(partial(DesignMatrix.compute_quadratic_forms, A=A))

    def sum_partitions(
        self, function: Callable[..., np.ndarray], *vectors: np.ndarray
    ) -> np.ndarray:
        return self._rows.reduce(self._wrap_function(function), sum, *vectors)

    def map_partitions(
        self, function: Callable[..., np.ndarray], *vectors: np.ndarray
    ) -> np.ndarray:
        return np.concatenate(self._rows.map(self._wrap_function(function), *vectors))

    def take_rows(self, index: np.ndarray) -> DesignMatrix:
        """Return the rows in memory, unless they are a large, increasing selection."""
        index = np.flatnonzero(index) if index.dtype == bool else index
        max_entries = max(MAX_SAMPLE_ENTRIES, CLIENT_COLUMNS * len(self))
        if len(index) * self.feature_count > max_entries and np.all(np.diff(index) > 0):
            rows = self._rows.select_rows(np.bincount(index, minlength=len(self)) > 0)
            return DistributedDesignMatrix(rows, self.scaling, self.has_intercept)
        return DesignMatrix(take_rows(self._rows, index), self.scaling, self.has_intercept)

    def _map_scores(self, theta: np.ndarray) -> np.ndarray:
        return self.map_partitions(partial(DesignMatrix.compute_scores, theta=theta))

    def _sum_grams(self, weights: np.ndarray) -> np.ndarray:
        return self.sum_partitions(DesignMatrix.compute_gram, weights)

    def _reuse_result(self, method: Any, argument: np.ndarray) -> np.ndarray:
        """Skip a repeated call: several steps of a fit need the scores of the mode, for example."""
        last_call = self._last_calls.get(method.__func__)
        if last_call is None or not np.array_equal(last_call[0], argument):
            last_call = self._last_calls[method.__func__] = argument.copy(), method(argument)
        return last_call[1].copy()

    def _wrap_function(self, function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
        return partial(_apply_to_design, function, self.scaling, self.has_intercept)


def _apply_to_design(
    function: Callable[..., np.ndarray],
    scaling: Scaling,
    intercept: bool,
    partition: Matrix,
    *vectors: np.ndarray,
) -> np.ndarray:
    return function(DesignMatrix(partition, scaling, intercept), *vectors)
