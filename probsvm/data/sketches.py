"""A mergeable summary of a data frame's column, from which its encoding can be fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from probsvm.data.cells import factorize_cells, factorize_text, is_missing
from probsvm.data.frames import concatenate_rows

MAX_DISTINCT_CELLS = 2**16
"""The size of a sketch, and so the limit on the categories of a partitioned column."""


@dataclass(frozen=True, eq=False)
class ColumnSketch:
    """The distinct cells of a column, in the order of their first rows.

    If they are too many, those with the lowest hashes remain. That is a random sample, whose counts
    are exact however the rows are partitioned. Missing values and `find_extreme_rows` remain too.

    Attributes
    ----------
    cells : Series (k,)
    totals : (k, 2)
        The number of rows that contain each cell, and the sum of their weights, each at least 1.
    max_size
        The number of cells that are sampled.
    is_complete
        Whether no cell was omitted.
    """

    cells: pd.Series
    totals: np.ndarray
    max_size: int
    is_complete: bool

    @classmethod
    def from_column(cls, column: pd.Series, weights: np.ndarray, max_size: int) -> Self:
        """Summarize the rows. A `max_size` of 0 saves time where only the range matters."""
        rows = slice(None) if max_size else np.flatnonzero(_flag_required_cells(column))
        totals = np.column_stack([np.ones_like(weights[rows]), weights[rows].clip(min=1)])
        return cls(column.iloc[rows], totals, max_size, max_size > 0)._compress()

    @classmethod
    def merge(cls, sketches: Sequence[Self]) -> Self:
        """Return the sketch of the consecutive rows of `sketches`."""
        cells = concatenate_rows([sketch.cells for sketch in sketches])
        totals = np.concatenate([sketch.totals for sketch in sketches])
        is_complete = all(sketch.is_complete for sketch in sketches)
        return cls(cells, totals, sketches[0].max_size, is_complete)._compress()

    def expand(self) -> tuple[pd.Series, np.ndarray]:
        """Return a column in which each cell is as frequent as in the data, and its weights."""
        counts, weights = self.totals.T
        index = np.repeat(np.arange(len(counts)), counts.astype(int))
        return self.cells.iloc[index], (weights / counts)[index]

    def _compress(self) -> Self:
        codes = factorize_cells(self.cells)[0]
        cells = self.cells.iloc[np.unique(codes, return_index=True)[1]]
        totals = np.column_stack([np.bincount(codes, total) for total in self.totals.T])
        if len(cells) <= self.max_size:
            return type(self)(cells, totals, self.max_size, self.is_complete)
        is_kept = _flag_required_cells(cells)
        if self.max_size:
            is_kept[np.argpartition(_hash_cells(cells), self.max_size)[: self.max_size]] = True
        return type(self)(cells.iloc[is_kept], totals[is_kept], self.max_size, False)


def find_extreme_rows(column: pd.Series) -> list[int]:
    """Return the rows of a numeric column's minimum, its maximum and a non-integer if any."""
    values = column.to_numpy(np.float64, na_value=np.nan)
    if np.isnan(values).all():
        return [0] * 3 if len(values) else []
    return [
        int(np.nanargmin(values)),
        int(np.nanargmax(values)),
        int(np.argmax(values > np.floor(values))),
    ]


def _flag_required_cells(column: pd.Series) -> np.ndarray:
    is_required = column.isna().to_numpy(copy=True)
    if column.dtype.kind in "biuf":
        is_required[find_extreme_rows(column)] = True
    elif column.dtype.kind not in "mM":
        codes, text = factorize_text(column)
        is_required |= is_missing(text, numeric=True)[codes]
    else:
        is_required[np.flatnonzero(~is_required)[:1]] = True
    return is_required


def _hash_cells(cells: pd.Series) -> np.ndarray:
    """One missing value casts a partition's integers to floats, which must not change a hash."""
    if cells.dtype.kind in "biuf":
        return pd.util.hash_array(cells.to_numpy(np.float64, na_value=np.nan))
    return pd.util.hash_array(cells.astype(str).to_numpy(object, na_value=""), categorize=False)
