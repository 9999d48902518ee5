"""Data frames: conversion to pandas, and lookup of columns by name."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from probsvm.data.cells import format_items, normalize_text
from probsvm.utils.dask_input import reject_dask


def convert_to_pandas(X: Any) -> Any:
    """Convert a table or a column of any library to pandas. Return other input as is.

    A table is an eager or lazy data frame, a mapping of names to columns, or a structured array.
    A converted table has no `ArrowDtype`, so one set of dtypes describes all libraries.
    """
    if isinstance(X, pd.DataFrame):
        return _convert_arrow_dtypes(X)
    if isinstance(X, np.ndarray):
        return pd.DataFrame({name: X[name] for name in X.dtype.names}) if X.dtype.names else X
    if isinstance(X, pd.Series | list | tuple) or sparse.issparse(X):
        return X
    if isinstance(X, Mapping):
        return _convert_mapping(X)
    reject_dask(X)
    # Deferred, because arrays and pandas frames do not need it.
    import narwhals as nw

    # narwhals wraps only the chunked containers of pyarrow.
    if pyarrow := nw.dependencies.get_pyarrow():
        if isinstance(X, pyarrow.Array):
            X = pyarrow.chunked_array([X])
        elif isinstance(X, pyarrow.RecordBatch):
            X = pyarrow.table(X)
    data = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(data, nw.LazyFrame):
        data = data.collect()
    if isinstance(data, nw.DataFrame):
        # narwhals's `to_pandas` requires pyarrow for a Polars frame, so columns go through NumPy.
        return pd.DataFrame(
            {column.name: _convert_series(column) for column in data.iter_columns()}
        )
    return pd.Series(_convert_series(data)) if isinstance(data, nw.Series) else X


def _convert_mapping(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """Build a frame as pandas does. Only a pandas Series has an index on which to align."""
    arrays = {}
    for name, column in columns.items():
        converted = convert_to_pandas(column)
        arrays[name] = column if converted is column else converted.array
    return _convert_arrow_dtypes(pd.DataFrame(arrays))


def _convert_arrow_dtypes(frame: pd.DataFrame) -> pd.DataFrame:
    indices = [j for j, dtype in enumerate(frame.dtypes.tolist()) if type(dtype) is pd.ArrowDtype]
    converted = frame.copy(deep=False) if indices else frame
    for j in indices:
        converted.isetitem(j, convert_to_pandas(frame.iloc[:, j].array.__arrow_array__()).array)
    return converted


def _convert_series(column: Any) -> Any:
    """Convert a narwhals Series to a NumPy or pandas array."""
    import narwhals as nw

    if column.dtype in (nw.Categorical, nw.Enum):
        # `to_numpy` would replace the nulls of a pyarrow dictionary array with a category.
        return pd.Categorical(column.to_list())
    if (column.dtype.is_integer() or column.dtype.is_boolean()) and column.null_count():
        # NumPy has no nullable integer or boolean dtype.
        values = pd.array(column.fill_null(0 if column.dtype.is_integer() else False).to_numpy())
        values[column.is_null().to_numpy()] = None
        return values
    return column.to_numpy()


def concatenate_rows(parts: Sequence[Any]) -> Any:
    """Concatenate Series or data frames. A category dtype remains even if its categories vary."""
    result = pd.concat(parts)
    if isinstance(result, pd.Series):
        return result.astype("category") if parts[0].dtype == "category" else result
    return result.astype({n: "category" for n, t in parts[0].dtypes.items() if t == "category"})


def get_column_names(frame: pd.DataFrame) -> tuple[str, ...]:
    """Return the column labels as strings."""
    return tuple(map(str, frame.columns.tolist()))


def find_columns(available: Sequence[str], requested: Sequence[str]) -> list[int]:
    """Return the index of each requested name: an exact match, or a unique normalized one."""
    exact = {name: j for j, name in enumerate(available)}
    keys = list(map(normalize_text, available))
    key_counts, unmatched = Counter(keys), set(available) - set(requested)
    inexact = {k: j for j, k in enumerate(keys) if key_counts[k] == 1 and available[j] in unmatched}
    indices = [exact.get(name, inexact.get(normalize_text(name), -1)) for name in requested]
    if -1 in indices:
        absent = format_items(name for name, j in zip(requested, indices, strict=True) if j < 0)
        raise ValueError(
            f"There is no column {absent}. The columns are {format_items(available, 20)}."
        )
    validate_unique_names(available, requested)
    return indices


def select_columns(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """Return the columns that `find_columns` matches to `names`, in that order."""
    available = get_column_names(frame)
    return frame if available == names else frame.iloc[:, find_columns(available, names)]


def validate_unique_names(available: Sequence[str], requested: Sequence[str]) -> None:
    """Raise ValueError if a requested name occurs more than once in `available`."""
    counts = Counter(available)
    if duplicates := sorted({name for name in requested if counts[name] > 1}):
        raise ValueError(f"Several columns are named {format_items(duplicates)}. Rename them.")
