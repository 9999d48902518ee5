"""`TrainingColumn`: the states and the marginal distribution of a column, or of a one-hot group."""

from dataclasses import dataclass

import numpy as np

from probsvm.row_model.marginal import Marginal, find_levels, fit_marginal

_MIN_STATE_RATE = 0.15
"""A number with this rate is a state: it is drawn like a category, not through its rank."""
_MAX_STATE_LEVELS = 4
"""A column with at most this many distinct numbers has only states."""


@dataclass(frozen=True)
class TrainingColumn:
    """The `values` and `states` of the rows, and the `rates` of the states. See `ColumnModel`."""

    indices: tuple[int, ...]
    values: np.ndarray
    states: np.ndarray
    rates: np.ndarray
    state_values: np.ndarray
    scale: Marginal | None = None
    remainder: Marginal | None = None


def summarize_column(
    indices: tuple[int, ...], values: np.ndarray, weights: np.ndarray, is_ordered: bool
) -> TrainingColumn:
    """Divide `values` into states, and fit the distribution of the remainder."""
    distinct, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    masses, is_observed = np.bincount(inverse, weights) / weights.sum(), ~np.isnan(distinct)
    is_state, scale, remainder = np.ones(len(distinct), bool), None, None
    if is_ordered and is_observed.any():
        is_level = find_levels(counts)
        if is_observed.sum() > _MAX_STATE_LEVELS:
            is_state = ~is_observed | (is_level & (masses >= _MIN_STATE_RATE))
        scale = fit_marginal(distinct[is_observed], masses[is_observed], is_level[is_observed])
        if np.array_equal(~is_state, is_observed):
            remainder = scale
        elif not is_state.all():
            remainder = fit_marginal(distinct[~is_state], masses[~is_state], is_level[~is_state])
    state_indices = np.where(is_state, np.cumsum(is_state) - 1, is_state.sum()).astype(np.int32)
    state_values = np.tile(distinct[is_state], (len(indices), 1))
    rates = np.bincount(state_indices, masses)
    return TrainingColumn(
        indices, values, state_indices[inverse], rates, state_values, scale, remainder
    )


def merge_one_hot_groups(
    columns: list[TrainingColumn], weights: np.ndarray
) -> list[TrainingColumn]:
    """Merge adjacent two-valued columns, if each row has the larger value in at most one."""
    groups: list[list[TrainingColumn]] = []
    is_active = None
    for column in columns:
        is_binary = len(column.rates) == 2 and not column.remainder
        if is_binary and is_active is not None and not column.states[is_active].any():
            groups[-1].append(column)
            is_active |= column.states == 1
        else:
            groups.append([column])
            is_active = column.states == 1 if is_binary else None
    return [_merge_group(group, weights) if len(group) > 1 else group[0] for group in groups]


def _merge_group(group: list[TrainingColumn], weights: np.ndarray) -> TrainingColumn:
    codes = np.sum([number * column.states for number, column in enumerate(group, 1)], axis=0)
    distinct, states = np.unique(codes, return_inverse=True)
    state_values = np.array(
        [column.state_values[0, 1 * (distinct == number)] for number, column in enumerate(group, 1)]
    )
    indices = tuple(column.indices[0] for column in group)
    rates = np.bincount(states, weights) / weights.sum()
    return TrainingColumn(indices, codes, states, rates, state_values)
