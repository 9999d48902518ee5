"""The raw table of a conditional posterior, from which `sample_dataset` learns a row model.

A numeric column that equals one of the features is stored as that feature's index, so an array
without outliers takes no time and no space. Keys and contact details are stored as surrogates.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from probsvm.data.dataset import Dataset
from probsvm.data.frames import convert_to_pandas, get_column_names
from probsvm.data.identifiers import find_first_name
from probsvm.linalg.matrix import iter_dense_columns, take_rows
from probsvm.row_model.fitting import MAX_COLUMNS, convert_to_frame, get_stored_names
from probsvm.row_model.formats import Format, NumberFormat, fit_format
from probsvm.row_model.model import build_table
from probsvm.serialization.schemas import declare_schema


@declare_schema("TableLayout", "formats feature_indices names array_dtype")
@dataclass(frozen=True)
class TableLayout:
    """For each column, its format and the feature that holds its values, or None.

    `names` and `array_dtype` are as in `RowModel`.
    """

    formats: tuple[Format, ...]
    feature_indices: tuple[int | None, ...]
    names: tuple[Any, ...]
    array_dtype: str | None


class TrainingTable(NamedTuple):
    """A layout, and the `values` (rows, k) of its columns that have no feature index."""

    layout: TableLayout
    values: np.ndarray

    def decode(self, features: np.ndarray) -> Any:
        """Return the data frame or the array, given the features of its rows."""
        layout, stored = self.layout, iter(self.values.T)
        indices = layout.feature_indices
        shared = iter_dense_columns(features, [index for index in indices if index is not None])
        columns = [next(stored if index is None else shared) for index in indices]
        return build_table(layout.formats, columns, layout.names, layout.array_dtype)


def encode_training_table(X: Any, dataset: Dataset) -> TrainingTable | None:
    """Return the rows of positive weight of the user's table X, if it can have a row model."""
    table = convert_to_pandas(X)
    if issparse(table):
        return None
    frame, array_dtype = convert_to_frame(table)
    if frame.shape[1] > MAX_COLUMNS:
        return None
    names, columns, has_weight = get_column_names(frame), dataset.columns, dataset.weights > 0
    index_by_name = {name: j for j, name in enumerate(columns.names or names)}
    sentinel_indices = columns.sentinels.index.tolist() if columns.sentinels else []
    outlier_rows = np.flatnonzero(dataset.weights < dataset.sample_weights)
    clipped, first_name = take_rows(dataset.X, outlier_rows), find_first_name(names)

    def equals_feature(cells: pd.Series, index: int) -> bool:
        if index in sentinel_indices or (columns.encodings and cells.hasnans):
            return False
        return np.array_equal(cells.iloc[outlier_rows], next(iter_dense_columns(clipped, [index])))

    formats, feature_indices, values = [], [], []
    for name, (_, cells) in zip(names, frame.items(), strict=True):
        cells = cells.sparse.to_dense() if isinstance(cells.dtype, pd.SparseDtype) else cells
        index = index_by_name.get(name) if cells.dtype.kind in "biuf" else None
        form: Format = NumberFormat(str(cells.dtype))
        if index is None:
            form, column = fit_format(name, name == first_name, cells[has_weight])
            values.append(column)
        elif not equals_feature(cells, index):
            index = None
            values.append(cells.to_numpy(np.float64, na_value=np.nan)[has_weight])
        formats.append(form)
        feature_indices.append(index)
    stored_names = get_stored_names(frame)
    layout = TableLayout(tuple(formats), tuple(feature_indices), stored_names, array_dtype)
    return TrainingTable(layout, np.array(values).T)
