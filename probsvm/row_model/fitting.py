"""`fit_row_model`: learns the columns of a table in sequence, each given the earlier ones."""

from typing import Any

import numpy as np
import pandas as pd

from probsvm.data.frames import convert_to_pandas, get_column_names
from probsvm.data.identifiers import find_first_name
from probsvm.row_model.columns import TrainingColumn, merge_one_hot_groups, summarize_column
from probsvm.row_model.fitter import ConditionalFitter
from probsvm.row_model.formats import fit_format, fit_number_format
from probsvm.row_model.model import ColumnModel, RowModel
from probsvm.row_model.options import RowModelOptions

MAX_COLUMNS = 1000
"""The time to select each column's predictors is quadratic in the number of columns."""
_MIN_SUBSAMPLE_ROWS = 2000
_SUBSAMPLE_ROWS_PER_STATE = 200
_MIN_RELATIVE_WEIGHT = 1e-12
"""A smaller weight could underflow in the trees, which sum in float32."""


def fit_row_model(table: Any, is_positive: np.ndarray, weights: np.ndarray) -> RowModel:
    """Learn the distribution of the rows of a data frame or a dense 2-D array.

    The result depends only on the arguments and the active `RowModelOptions`. `is_positive` is the
    class of each row, which is drawn first as an auxiliary variable. Rows of weight 0 are ignored.
    """
    frame, array_dtype = convert_to_frame(convert_to_pandas(table))
    if frame.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"A row model has at most {MAX_COLUMNS:,} columns, but X has {frame.shape[1]:,}."
        )
    if not weights.all():
        frame, is_positive, weights = (part[weights > 0] for part in (frame, is_positive, weights))
    weights = (weights / weights.max()).clip(min=_MIN_RELATIVE_WEIGHT)

    names, formats, columns = get_column_names(frame), [], []
    first_name = find_first_name(names)
    for index, name in enumerate(names):
        cells = frame.iloc[:, index]
        cells = cells.sparse.to_dense() if isinstance(cells.dtype, pd.SparseDtype) else cells
        form, values = (
            fit_number_format(cells) if array_dtype else fit_format(name, name == first_name, cells)
        )
        formats.append(form)
        columns.append(summarize_column((index,), values, weights, form.is_ordered))
    label = summarize_column((), np.asarray(is_positive, float), weights, is_ordered=False)
    ordered = sorted(merge_one_hot_groups(columns, weights), key=_measure_detail)
    models = _fit_columns([label, *ordered], weights, RowModelOptions.get_active())
    return RowModel(models, tuple(formats), get_stored_names(frame), array_dtype)


def convert_to_frame(table: Any) -> tuple[pd.DataFrame, str | None]:
    """Return a pandas frame or a dense 2-D array as a frame, and the dtype of the array or None."""
    if isinstance(table, pd.DataFrame):
        return table, None
    array = np.asarray(table)
    array = array if array.dtype.kind in "biuf" else array.astype(np.float64)
    return pd.DataFrame(array, copy=False), array.dtype.name


def get_stored_names(frame: pd.DataFrame) -> tuple[Any, ...]:
    """Return the column labels, as text unless all are text or integers."""
    labels = tuple(frame.columns.tolist())
    return labels if all(type(label) in (str, int) for label in labels) else get_column_names(frame)


def _measure_detail(column: TrainingColumn) -> tuple[int, int]:
    """Return a key that sorts columns from coarse to fine, so that a city follows its country."""
    return len(column.remainder.knots) if column.remainder else 0, len(column.rates)


def _select_rows(
    columns: list[TrainingColumn], weights: np.ndarray, max_cells: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a subsample that contains every state, and weights that compensate for it."""
    row_count = max(max_cells // len(columns), _MIN_SUBSAMPLE_ROWS)
    if len(weights) <= row_count:
        return np.arange(len(weights)), weights
    probabilities = weights * (row_count / weights.sum())
    state_count = sum(len(column.rates) for column in columns)
    rows_per_state = min(_SUBSAMPLE_ROWS_PER_STATE, row_count / state_count)
    for column in columns:
        minimum = rows_per_state / np.bincount(column.states)
        np.maximum(probabilities, minimum[column.states], out=probabilities)
    is_selected = np.random.default_rng(0).random(len(weights)) < probabilities
    for column in columns:
        counts = np.bincount(column.states[is_selected], minlength=len(column.rates))
        absent = np.flatnonzero(counts[column.states] == 0)
        is_selected[absent[np.unique(column.states[absent], return_index=True)[1]]] = True
    rows = np.flatnonzero(is_selected)
    return rows, weights[rows] / probabilities[rows].clip(max=1)


def _fit_columns(
    columns: list[TrainingColumn], weights: np.ndarray, options: RowModelOptions
) -> tuple[ColumnModel, ...]:
    rows, weights = _select_rows(columns, weights, options.max_cells)
    fitter, models = ConditionalFitter(len(columns), weights, options), []
    for column in columns:
        values, states = column.values[rows], column.states[rows]
        state_model = fitter.fit_states(states, column.rates) if len(column.rates) > 1 else None
        rank_model = None
        if column.remainder:
            remaining = np.flatnonzero(states == column.state_values.shape[1])
            rank_model = fitter.fit_ranks(remaining, values[remaining], column.remainder)
        fitter.add_column(states, values, column.scale)
        parts = state_model, column.scale, column.remainder, rank_model
        models.append(ColumnModel(column.indices, column.state_values, *parts))
    return tuple(models)
