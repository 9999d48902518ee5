"""Conversion of real, synthetic and held-out tables to float matrices with one encoding."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from probsvm.data import frames
from probsvm.data.cells import factorize_text, format_items, is_missing
from probsvm.data.dataset import validate_labels, validate_row_alignment
from probsvm.data.parsing import is_day_first, parse_dates, parse_numbers

MAX_CLASS_COUNT = 20
"""A numeric y with more distinct values is a numeric column, and has no classes."""


@dataclass(frozen=True)
class TableColumn:
    """A column's name and type, which the real table determines.

    Attributes
    ----------
    name : str
    levels : tuple of str or None
        The level of each code, or None for a numeric column. Those of the real table come first.
    is_date : bool
        Whether the values are days since 1970.
    """

    name: str
    levels: tuple[str, ...] | None = None
    is_date: bool = False


@dataclass(frozen=True)
class AlignedTables:
    """Matrices of numbers and level codes, with NaN for missing values and y as the last column.

    Attributes
    ----------
    columns : tuple of TableColumn
    omitted_names : tuple of str
        The columns of the real table that the synthetic table lacks.
    real, synthetic : ndarray of shape (row_count, len(columns))
    holdout : ndarray of shape (row_count, len(columns)) or None
    """

    columns: tuple[TableColumn, ...]
    omitted_names: tuple[str, ...]
    real: np.ndarray
    synthetic: np.ndarray
    holdout: np.ndarray | None = None

    @property
    def is_categorical(self) -> np.ndarray:
        return np.array([column.levels is not None for column in self.columns])


def align_tables(real: Any, synthetic: Any, holdout: Any = None) -> AlignedTables:
    """Validate (X, y) pairs and encode them. Columns are matched by name if both sides have any."""
    pairs = {"real": real, "synthetic": synthetic} | (
        {} if holdout is None else {"holdout": holdout}
    )
    tables, labels = {}, {}
    for argument, pair in pairs.items():
        tables[argument], labels[argument] = _validate_pair(argument, pair)
    all_names = _get_names(tables["real"])
    tables = _match_columns(tables)
    names = frames.get_column_names(tables["real"])
    encoded = [
        _encode_column(name, [table.iloc[:, j] for table in tables.values()])
        for j, name in enumerate(names)
    ]
    label_name = str(getattr(real[1], "name", None) or "y")
    while label_name in all_names:
        label_name += " (label)"
    has_classes = labels["real"].nunique() <= MAX_CLASS_COUNT
    encode_labels = _encode_levels if has_classes else _encode_column
    encoded.append(encode_labels(label_name, list(labels.values())))
    columns, values = zip(*encoded, strict=True)
    omitted_names = tuple(name for name in all_names if name not in names)
    return AlignedTables(columns, omitted_names, *map(np.column_stack, zip(*values, strict=True)))


def _validate_pair(argument: str, pair: Any) -> tuple[pd.DataFrame, pd.Series]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"{argument} must be a pair (X, y), but got {type(pair).__name__}.")
    table = frames.convert_to_pandas(pair[0])
    if not isinstance(table, pd.DataFrame):
        array = table if isinstance(table, np.ndarray) else np.asarray(table, dtype=object)
        if array.ndim != 2:
            raise ValueError(
                f"X of {argument} must be a data frame or a dense array with 2 dimensions, but "
                f"got {type(table).__name__} of shape {np.shape(table)}."
            )
        table = pd.DataFrame(array).infer_objects()
    try:
        labels = validate_labels(pair[1])
        validate_row_alignment(pair[0] if pair[0] is table else table.index, pair[1], None)
    except ValueError as error:
        raise ValueError(f"In {argument}: {error}") from None
    if table.shape[1] == 0:
        raise ValueError(f"X of {argument} has no columns.")
    return table, pd.Series(labels)


def _get_names(table: pd.DataFrame) -> tuple[str, ...]:
    """Return the column names, or x0, x1 and so on for an array."""
    is_unnamed = isinstance(table.columns, pd.RangeIndex)
    return frames.get_column_names(table.add_prefix("x") if is_unnamed else table)


def _match_columns(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Restrict all tables to the synthetic table's columns, in the real table's order."""
    real = tables["real"]
    real_names = _get_names(real)
    frames.validate_unique_names(real_names, real_names)
    named = {}
    for argument, table in tables.items():
        is_positional = any(isinstance(t.columns, pd.RangeIndex) for t in (real, table))
        if is_positional and table.shape[1] != real.shape[1]:
            raise ValueError(
                f"X of {argument} has {table.shape[1]} columns, but that of real has "
                f"{real.shape[1]}. Only data frames are matched by column name."
            )
        named[argument] = table.set_axis(real_names, axis=1) if is_positional else table
    synthetic_names = frames.get_column_names(named["synthetic"])
    if unknown := [name for name in synthetic_names if name not in real_names]:
        raise ValueError(f"synthetic has columns that real lacks: {format_items(unknown)}.")
    names = tuple(name for name in real_names if name in synthetic_names)
    return {argument: frames.select_columns(table, names) for argument, table in named.items()}


def _encode_column(name: str, parts: list[pd.Series]) -> tuple[TableColumn, list[np.ndarray]]:
    """Encode one column of each table. Text that parses as numbers or dates in all is numeric."""
    dtype = parts[0].dtype
    if dtype.kind in "iufm":
        return TableColumn(name), [parse_numbers(name, part) for part in parts]
    if dtype.kind == "M":
        return TableColumn(name, is_date=True), [parse_dates(name, part, None) for part in parts]
    if dtype.kind != "b" and not isinstance(dtype, pd.CategoricalDtype):
        with suppress(ValueError):
            return TableColumn(name), [parse_numbers(name, part) for part in parts]
        with suppress(ValueError):
            day_first = is_day_first(parts[0])
            return TableColumn(name, is_date=True), [parse_dates(name, p, day_first) for p in parts]
    return _encode_levels(name, parts)


def _encode_levels(name: str, parts: list[pd.Series]) -> tuple[TableColumn, list[np.ndarray]]:
    """Assign codes in descending order of frequency in the first part, then in the others."""
    codes_by_level: dict[str, int] = {}
    encoded = []
    for part in parts:
        indices, text = factorize_text(part)
        text = text.replace({"True": "1", "False": "0"}) if _mixes_booleans(parts) else text
        counts = pd.Series(np.bincount(indices)).groupby(text.mask(is_missing(text))).sum()
        for level in counts.sort_values(ascending=False, kind="stable").index:
            codes_by_level.setdefault(level, len(codes_by_level))
        encoded.append(
            np.array([codes_by_level.get(cell, np.nan) for cell in text], float)[indices]
        )
    return TableColumn(name, tuple(codes_by_level)), encoded


def _mixes_booleans(parts: list[pd.Series]) -> bool:
    """Return whether one part has a boolean dtype and another a numeric one."""
    kinds = {part.dtype.kind for part in parts}
    return "b" in kinds and not kinds.isdisjoint("iuf")
