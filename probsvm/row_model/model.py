"""`RowModel`: the fitted distribution of the rows, and drawing from it."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from probsvm.row_model.conditionals import RankConditional, StateConditional
from probsvm.row_model.features import allocate_features, write_column
from probsvm.row_model.formats import Format, SurrogateFormat
from probsvm.row_model.marginal import Marginal
from probsvm.serialization.schemas import declare_schema

_MIN_BLOCK_ROWS = 256
"""Values are assigned by their rank in a block, so a block needs enough rows to estimate ranks."""
_MAX_BLOCK_ROWS = 2**14


@declare_schema("ColumnModel", "indices state_values states scale remainder ranks")
@dataclass(frozen=True, eq=False)
class ColumnModel:
    """The distribution of one column, given the earlier ones.

    A cell has a state: a category, a frequent number, missing, or the remainder, which comprises
    all other numbers.

    Attributes
    ----------
    indices : tuple of int
        The column's index in the table. A one-hot group is modeled as one column, which has several
        indices. The class has none.
    state_values : ndarray of shape (len(indices), state_count)
        The value of each state, with NaN for missing. The remainder is the state after these.
    states : StateConditional or None
        None if there is only one state.
    scale : Marginal or None
        The distribution that defines the normal scores. None for unordered values.
    remainder : Marginal or None
        The distribution of the values in the remainder, if there are any.
    ranks : RankConditional or None
        The distribution of their ranks.
    """

    indices: tuple[int, ...]
    state_values: np.ndarray
    states: StateConditional | None
    scale: Marginal | None
    remainder: Marginal | None
    ranks: RankConditional | None

    def draw_values(
        self, features: np.ndarray, position: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the values (len(indices), m), and store their features at `position`."""
        row_count = features.shape[1]
        states = self.states.draw_states(features, rng) if self.states else np.zeros(row_count, int)
        distinct, inverse = self.state_values, states
        if self.remainder and self.ranks:
            rows = np.flatnonzero(states == distinct.shape[1])
            strata = (np.arange(len(rows)) + rng.random(len(rows))) / max(len(rows), 1)
            inverse = states.astype(np.intp)
            inverse[self.ranks.draw_order(features, rows, rng)] += np.arange(len(rows))
            distinct = np.hstack([distinct, self.remainder.compute_quantiles(strata)[None]])
        # Interpolating the scores is several times faster while the values are sorted.
        write_column(features, position, states, distinct.ravel(), self.scale, inverse)
        return distinct.take(inverse, axis=1)


@declare_schema("RowModel", "columns formats names array_dtype")
@dataclass(frozen=True, eq=False)
class RowModel:
    """A distribution of the rows of a table. It contains histograms and quantiles, but no row.

    Attributes
    ----------
    columns : tuple of ColumnModel
        In the order in which they are drawn. The first is the class, which is not returned.
    formats : tuple of Format
        The conversion from values to cells, in the table's order.
    names : tuple
        The column labels.
    array_dtype : str or None
        The dtype of the table if it is an array, or None if it is a data frame.
    """

    columns: tuple[ColumnModel, ...]
    formats: tuple[Format, ...]
    names: tuple[Any, ...]
    array_dtype: str | None

    def draw(self, size: int, rng: np.random.Generator) -> Any:
        """Return `size` rows, as a data frame or an array like the training table.

        The rows are exchangeable, and each column is a stratified sample of its distribution.
        """
        row_count = max(size, _MIN_BLOCK_ROWS)
        values = np.empty((len(self.formats), row_count))
        bounds = np.linspace(0, row_count, -(-row_count // _MAX_BLOCK_ROWS) + 1).astype(int)
        blocks = [values[:, start:stop] for start, stop in pairwise(bounds)]
        # With one stream for each block, the result does not depend on the number of cores.
        streams = np.random.default_rng(rng.integers(2**63)).spawn(len(blocks))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self._fill_block, blocks, streams))
        return build_table(self.formats, values[:, :size], self.names, self.array_dtype)

    def renumber_surrogates(self, table: Any) -> Any:
        """Make the surrogates distinct again, in place, in a table that combines several draws."""
        for name, form in zip(self.names, self.formats, strict=True):
            if isinstance(form, SurrogateFormat):
                table[name] = form.build_cells(np.where(table[name].isna(), np.nan, 0.0)).array
        return table

    def _fill_block(self, block: np.ndarray, rng: np.random.Generator) -> None:
        features = allocate_features(len(self.columns), block.shape[1])
        for position, column in enumerate(self.columns):
            block[list(column.indices)] = column.draw_values(features, position, rng)


def build_table(
    formats: tuple[Format, ...], values: Any, names: tuple[Any, ...], array_dtype: str | None
) -> Any:
    """Convert the `values` of each column to a data frame, or to an array of `array_dtype`."""
    cells = (form.build_cells(row) for form, row in zip(formats, values, strict=True))
    if array_dtype is None:
        return pd.DataFrame(dict(zip(names, cells, strict=True)), copy=False)
    table = np.empty((len(values[0]), len(values)), array_dtype, order="F")
    for index, column in enumerate(cells):
        table[:, index] = column
    return table
