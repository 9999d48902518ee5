"""Validation and encoding of a Dask array or data frame, by the rules for data in memory."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from probsvm.data import frames
from probsvm.data.columns import ColumnEncoder, fit_frame_encoder, sum_observed_values
from probsvm.data.dataset import Dataset, build_dataset, validate_labels, validate_weights
from probsvm.data.encoding import Encoding, encode_frame
from probsvm.data.identifiers import find_first_name, is_identifier_candidate
from probsvm.data.personal import find_personal_columns, has_personal_name
from probsvm.data.sketches import MAX_DISTINCT_CELLS, ColumnSketch, find_extreme_rows
from probsvm.linalg.partitions import PartitionedRows


class _FrameSketch(NamedTuple):
    """The length of each partition, and the sketch of each column."""

    row_counts: list[int]
    columns: list[ColumnSketch]


def validate_partitioned_dataset(
    X: Any, y: Any, sample_weight: Any, pos_label: Any
) -> tuple[Dataset, pd.DataFrame]:
    """Drop personal columns and validate as `validate_dataset` does, for a Dask collection X.

    The labels and weights are loaded, and the rows of weight 0 are removed.

    Returns
    -------
    dataset : Dataset
        Its X is a `PartitionedRows`.
    extremes : DataFrame
        For each numeric column of a data frame, the values of `find_extreme_rows`.
    """
    import dask

    rows = PartitionedRows.from_dask(X)
    y, sample_weight = dask.compute(y, sample_weight, traverse=False)
    labels = validate_labels(y)
    weights = validate_weights(sample_weight, len(labels))
    if not rows.column_count:
        raise ValueError("X has no columns. A fit needs at least one.")
    is_frame, vectors = hasattr(X, "columns"), []
    if sample_weight is not None or not is_frame:
        rows = _validate_row_count(rows.with_row_counts(), len(labels))
        if not (has_weight := weights > 0).all():
            rows, labels, weights = (
                rows.select_rows(has_weight),
                labels[has_weight],
                weights[has_weight],
            )
        vectors.append(weights)

    if is_frame:
        names = frames.get_column_names(X)
        frames.validate_unique_names(names, names)
        # Without weights, this pass also measures the partitions.
        sketch = rows.reduce(_sketch_partition, _merge_sketches, *vectors)
        rows = _validate_row_count(rows.with_row_counts(sketch.row_counts), len(labels))
        sketches = dict(zip(names, sketch.columns, strict=True))
        columns = _fit_encoder(rows, sketches, weights)
    else:
        columns, sketches = ColumnEncoder(rows.column_count, None, None), {}
    extremes = {
        name: sketch.cells.array[find_extreme_rows(sketch.cells)]
        for name, sketch in sketches.items()
        if sketch.cells.dtype.kind in "biuf"
    }
    matrix = rows.transform(columns.read, len(columns.names or range(rows.column_count)))
    return build_dataset(matrix, columns, labels, weights, pos_label), pd.DataFrame(extremes)


def _validate_row_count(rows: PartitionedRows, label_count: int) -> PartitionedRows:
    if rows.shape[0] != label_count:
        raise ValueError(f"X has {rows.shape[0]} rows but y has {label_count}.")
    return rows


def _fit_encoder(
    rows: PartitionedRows, sketches: dict[str, ColumnSketch], weights: np.ndarray
) -> ColumnEncoder:
    """Fit the encodings to the sketches, and compute the features' means in one pass."""
    is_personal, notes = find_personal_columns(
        tuple(sketches), (sketch.expand()[0] for sketch in sketches.values())
    )
    names = tuple(
        name for name, is_dropped in zip(sketches, is_personal, strict=True) if not is_dropped
    )
    columns = fit_frame_encoder(names, (sketches[name].expand() for name in names))[1]
    for encoding in columns.encodings:
        if encoding.kind == "category" and not sketches[encoding.name].is_complete:
            raise ValueError(
                f"Column {encoding.name!r} has more than {MAX_DISTINCT_CELLS:,} categories, the "
                "limit for Dask input. Drop it, or group its categories."
            )
    sums, totals = rows.reduce(partial(_sum_features, columns.encodings), sum, weights)
    # As in memory, a table of complete numbers needs no encodings, and its model takes arrays too.
    is_numeric = all(sketches[name].cells.dtype.kind in "biuf" for name in names)
    encodings = () if is_numeric and columns.names == names else columns.encodings
    return replace(
        columns, encodings=encodings, averages=sums / totals, notes=notes + columns.notes
    )


def _sketch_partition(frame: pd.DataFrame, weights: np.ndarray | None = None) -> _FrameSketch:
    frame, weights = (
        frames.convert_to_pandas(frame),
        np.ones(len(frame)) if weights is None else weights,
    )
    names, sketches = frames.get_column_names(frame), []
    first_name = find_first_name(names)
    for j, name in enumerate(names if len(frame) else ()):
        column = frame.iloc[:, j]
        may_be_key = is_identifier_candidate(name, name == first_name, 0) or has_personal_name(name)
        max_size = MAX_DISTINCT_CELLS if may_be_key or column.dtype.kind not in "biufmM" else 0
        sketches.append(ColumnSketch.from_column(column, weights, max_size))
    return _FrameSketch([len(frame)], sketches)


def _merge_sketches(parts: Sequence[_FrameSketch]) -> _FrameSketch:
    by_column = zip(*(part.columns for part in parts if part.columns), strict=True)
    row_counts = [count for part in parts for count in part.row_counts]
    return _FrameSketch(row_counts, list(map(ColumnSketch.merge, by_column)))


def _sum_features(
    encodings: tuple[Encoding, ...], frame: pd.DataFrame, weights: np.ndarray
) -> np.ndarray:
    names = tuple(encoding.name for encoding in encodings)
    frame = frames.select_columns(frames.convert_to_pandas(frame), names)
    return sum_observed_values(encode_frame(frame, encodings), weights)
