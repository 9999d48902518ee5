"""`PartitionedRows`: rows that Dask computes in partitions, and never all at once.

Dask is an optional dependency, so only the functions that need it import it.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any, Self

import numpy as np

CLIENT_COLUMNS = 8
"""The numbers for each row that the client fetches at once: fewer than the solvers' own vectors."""
_REDUCTION_FAN_IN = 8
"""The number of partial results that one task combines."""


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """A matrix or a table whose consecutive partitions are computed anew in each pass.

    No worker holds any state between passes, so the scheduler can repeat a lost task anywhere.
    Results are combined in a fixed order, and therefore do not depend on the schedule.

    Attributes
    ----------
    sources : tuple of Delayed
        Each yields one partition: an array, a sparse matrix or a pandas data frame.
    row_counts : tuple of int, or None
        The length of each partition, or None if no pass has measured it.
    column_count : int
        The number of columns after `transforms`.
    transforms : tuple of functions
        Row-wise functions that each pass applies to each partition, in this order.
    """

    sources: tuple[Any, ...]
    row_counts: tuple[int, ...] | None
    column_count: int
    transforms: tuple[Callable[[Any], Any], ...] = ()

    @classmethod
    def from_dask(cls, X: Any) -> Self:
        """Wrap a Dask array or data frame, without computing anything."""
        if not hasattr(X, "to_delayed") or getattr(X, "ndim", None) != 2:
            raise ValueError(f"X must be a Dask array or data frame with 2 axes, but got {X!r}.")
        if hasattr(X, "columns"):
            return cls(tuple(X.to_delayed()), None, len(X.columns))
        if np.isnan(X.shape[1]):
            raise ValueError("X has an unknown number of columns. Call X.compute_chunk_sizes().")
        X = X.rechunk({1: -1})
        row_counts = None if np.isnan(X.shape[0]) else X.chunks[0]
        return cls(tuple(X.to_delayed()[:, 0]), row_counts, X.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return int(self._boundaries[-1]), self.column_count

    def with_row_counts(self, row_counts: Sequence[int] | None = None) -> Self:
        """Return these rows without empty partitions. Unknown `row_counts` cost one pass."""
        row_counts = row_counts or self.row_counts or self.map(_count_rows)
        sources = tuple(s for s, count in zip(self.sources, row_counts, strict=True) if count)
        return replace(self, sources=sources, row_counts=tuple(filter(None, row_counts)))

    def transform(self, function: Callable[[Any], Any], column_count: int) -> Self:
        """Return the rows to which `function` maps each partition, lazily."""
        return replace(self, column_count=column_count, transforms=(*self.transforms, function))

    def select_rows(self, mask: np.ndarray) -> Self:
        """Return the rows in `mask`, lazily."""
        tasks = replace(self, transforms=()).build_tasks(_take_local_rows, mask)
        row_counts = [int(part.sum()) for part in self._split_vector(mask)]
        return replace(self, sources=tuple(tasks)).with_row_counts(row_counts)

    def fetch_rows(self, index: np.ndarray, concatenate: Callable[[list], Any]) -> Any:
        """Return the rows with these indices in memory. Only their partitions are read."""
        distinct, inverse = np.unique(index, return_inverse=True)
        parts = np.split(distinct, distinct.searchsorted(self._boundaries[1:-1]))
        tasks = [
            self._build_task(number, _take_local_rows, part - start)
            for number, (part, start) in enumerate(zip(parts, self._boundaries, strict=False))
            if len(part) or not (number or len(index))
        ]
        return _take_local_rows(concatenate(compute_tasks(tasks)), inverse)

    def map(self, function: Callable[..., Any], *vectors: np.ndarray) -> list[Any]:
        """Return `function(partition, *its entries of vectors)` for each partition, in one pass."""
        return compute_tasks(self.build_tasks(function, *vectors))

    def reduce(
        self, function: Callable[..., Any], combine: Callable[[list], Any], *vectors: np.ndarray
    ) -> Any:
        """Like `map`, but the workers merge lists of consecutive results by `combine`."""
        import dask

        tasks, merge = self.build_tasks(function, *vectors), dask.delayed(combine)
        while len(tasks) > 1:
            tasks = [merge(list(batch)) for batch in batched(tasks, _REDUCTION_FAN_IN)]
        return compute_tasks(tasks)[0]

    def build_tasks(self, function: Callable[..., Any], *vectors: np.ndarray) -> list[Any]:
        """Return the results of `map` as Dask's Delayed objects."""
        parts = [self._split_vector(vector) for vector in vectors]
        return [self._build_task(k, function, *map(next, parts)) for k in range(len(self.sources))]

    @property
    def _boundaries(self) -> np.ndarray:
        assert self.row_counts is not None
        return np.cumsum([0, *self.row_counts])

    def _split_vector(self, vector: np.ndarray) -> Iterator[np.ndarray]:
        return iter(np.split(vector, self._boundaries[1:-1]))

    def _build_task(self, number: int, function: Callable[..., Any], *arguments: Any) -> Any:
        import dask

        row_count = self.row_counts[number] if self.row_counts else None
        # Dask neither searches nor hashes the arguments inside a partial object.
        job = partial(_process_partition, row_count, self.transforms, function, arguments)
        return dask.delayed(job, name="probsvm", pure=False)(self.sources[number])


def compute_tasks(tasks: list[Any]) -> list[Any]:
    """Return the results of Delayed objects, from the active Dask client or local scheduler."""
    import dask

    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if not hasattr(client, "futures"):
        return list(dask.compute(*tasks))
    from distributed import as_completed

    # Tasks contain their vectors, because scattered data would be lost with a worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        futures = client.compute(tasks)  # type: ignore[union-attr]
    results = dict.fromkeys(future.key for future in futures)
    try:
        # A result leaves its worker as soon as it is ready.
        for future in as_completed(futures, loop=client.loop):  # type: ignore[union-attr]
            results[future.key] = future.result()
            future.release()
    finally:
        for future in futures:
            future.release()
    return list(results.values())


def _process_partition(
    row_count: int | None,
    transforms: Sequence[Callable[[Any], Any]],
    function: Callable[..., Any],
    arguments: Sequence[Any],
    partition: Any,
) -> Any:
    if row_count not in (None, partition.shape[0]):
        raise ValueError(
            f"A partition of X has {partition.shape[0]} rows, but {row_count} were expected. Each "
            "pass recomputes X, so it must yield the same rows in the same order every time."
        )
    try:
        for transform in transforms:
            partition = transform(partition)
    except ValueError as error:
        error.add_note("Row numbers refer to one partition of X.")
        raise
    return function(partition, *arguments)


def _count_rows(partition: Any) -> int:
    return partition.shape[0]


def _take_local_rows(partition: Any, index: np.ndarray) -> Any:
    return getattr(partition, "iloc", partition)[index]
