"""Conversion between a column's cells and the floats that the model draws, with NaN for missing."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from probsvm.data.cells import factorize_text
from probsvm.data.encoding import Encoding, UnusableColumnError, fit_encoding
from probsvm.data.identifiers import LOW_CARDINALITY
from probsvm.data.personal import is_personal_column
from probsvm.row_model.grid import Grid, find_decimals, fit_grid
from probsvm.row_model.labels import Labels, describe_dtype, pack_labels
from probsvm.row_model.text_dates import parse_text_dates
from probsvm.serialization.schemas import declare_schema


class Format:
    """The base of the conversions."""

    is_ordered = True

    def build_cells(self, values: np.ndarray) -> pd.Series:
        """Convert values to cells."""
        raise NotImplementedError


@declare_schema("NumberFormat", "dtype grid decimals")
@dataclass(frozen=True)
class NumberFormat(Format):
    """Numbers as indices into a grid in units of 10^−decimals, or verbatim without a grid."""

    dtype: str
    grid: Grid | None = None
    decimals: int = 0

    def build_cells(self, values: np.ndarray) -> pd.Series:
        numbers = self.grid.compute_integers(values) if self.grid else values
        cells = pd.Series(numbers / 10.0**self.decimals if self.decimals else numbers, copy=False)
        return _mask_missing(cells.astype(self.dtype), values)


@declare_schema("TimeFormat", "dtype grid time_zone")
@dataclass(frozen=True)
class TimeFormat(Format):
    """Dates, durations or periods as indices into a grid of ticks.

    With a `time_zone`, the ticks are local times, so that midnight stays midnight in summer.
    """

    dtype: str
    grid: Grid
    time_zone: str | None = None

    def build_cells(self, values: np.ndarray) -> pd.Series:
        ticks, dtype = self.grid.compute_integers(values), pd.api.types.pandas_dtype(self.dtype)
        if isinstance(dtype, pd.PeriodDtype):
            cells = pd.Series(pd.PeriodIndex.from_ordinals(ticks, freq=dtype.freq))
        else:
            cells = pd.Series(ticks.view(dtype.base))
        if self.time_zone:
            cells = _localize_times(cells, self.time_zone)
        elif isinstance(dtype, pd.DatetimeTZDtype):
            cells = cells.dt.tz_localize("UTC").dt.tz_convert(dtype.tz)
        return _mask_missing(cells, values)


@declare_schema("CategoryFormat", "labels dtype is_ordered")
@dataclass(frozen=True)
class CategoryFormat(Format):
    """Categories as indices into `labels`."""

    labels: Labels
    dtype: str
    is_ordered: bool = False

    def build_cells(self, values: np.ndarray) -> pd.Series:
        codes, labels = np.nan_to_num(values, nan=-1).astype(int), self.labels.build_index()
        if self.dtype == "category":
            return pd.Series(pd.Categorical.from_codes(codes, labels, self.is_ordered))
        return pd.Series(labels.array.take(codes, allow_fill=True), dtype=self.dtype)


@declare_schema("ObjectFormat", "inner dtype cell_type pattern missing_marker")
@dataclass(frozen=True)
class ObjectFormat(Format):
    """Numbers or dates that a column stores as text or as Python objects.

    Attributes
    ----------
    inner : NumberFormat or TimeFormat
    dtype : str
    cell_type : str
        The result of `pandas.api.types.infer_dtype`.
    pattern : str or None
        The `strftime` pattern of dates that are text.
    missing_marker : str or None
        The text of a missing cell.
    """

    inner: Format
    dtype: str
    cell_type: str
    pattern: str | None
    missing_marker: str | None

    def build_cells(self, values: np.ndarray) -> pd.Series:
        distinct, inverse = np.unique(values, return_inverse=True)
        cells = self._convert_cells(self.inner.build_cells(distinct)).astype(object)
        cells[np.isnan(distinct)] = self.missing_marker
        return pd.Series(cells.astype(self.dtype).array.take(inverse), dtype=self.dtype)

    def _convert_cells(self, cells: pd.Series) -> pd.Series:
        if self.pattern:
            return cells.dt.strftime(self.pattern)
        if not isinstance(self.inner, NumberFormat):
            return cells.dt.date if self.cell_type == "date" else cells
        if self.cell_type == "integer":
            return cells.astype("Int64")
        if self.cell_type in ("floating", "mixed-integer-float"):
            return cells
        text = cells.map(f"{{:.{self.inner.decimals}f}}".format if self.inner.grid else repr)
        return text.map(Decimal) if self.cell_type == "decimal" else text


@declare_schema("SurrogateFormat", "dtype prefix suffix first_number")
@dataclass(frozen=True)
class SurrogateFormat(Format):
    """Keys, contact details or free text. Only the missing cells are modeled.

    The other cells are consecutive numbers, between `prefix` and `suffix` in a text column.
    """

    dtype: str
    prefix: str | None
    suffix: str
    first_number: int
    is_ordered = False

    def build_cells(self, values: np.ndarray) -> pd.Series:
        numbers = range(self.first_number, self.first_number + len(values))
        if self.prefix is not None:
            cells = pd.Series([f"{self.prefix}{n}{self.suffix}" for n in numbers], dtype=self.dtype)
        else:
            cells = pd.Series(np.arange(numbers.start, numbers.stop))
            if (cells.astype(self.dtype).astype(cells.dtype) == cells).all():
                cells = cells.astype(self.dtype)
        return _mask_missing(cells, values)


def _mask_missing(cells: pd.Series, values: np.ndarray) -> pd.Series:
    is_missing = np.isnan(values)
    return cells.mask(is_missing) if is_missing.any() else cells


def _localize_times(times: pd.Series, time_zone: str) -> pd.Series:
    is_summer = np.ones(len(times), bool)
    return times.dt.tz_localize(time_zone, ambiguous=is_summer, nonexistent="shift_forward")


def fit_format(name: str, is_first: bool, cells: pd.Series) -> tuple[Format, np.ndarray]:
    """Return the format of a data frame's column, and its values."""
    if cells.isna().all():
        return _fit_category_format(cells)
    if is_personal_column(name, cells):
        return _fit_surrogate_format(name, cells)
    try:
        encoding, _ = fit_encoding(name, is_first, cells, np.ones(len(cells)))
    except UnusableColumnError:
        return _fit_surrogate_format(name, cells)
    if cells.dtype.kind in "mM" or isinstance(cells.dtype, pd.PeriodDtype):
        return _fit_time_format(cells)
    is_numeric = cells.dtype.kind in "biuf"
    if encoding.kind == "category" or (not is_numeric and cells.nunique() <= LOW_CARDINALITY):
        return _fit_category_format(cells)
    return fit_number_format(cells) if is_numeric else _fit_object_format(encoding, cells)


def fit_number_format(cells: pd.Series) -> tuple[Format, np.ndarray]:
    """Return the format and the values of a column that has a numeric or boolean dtype."""
    is_observed = cells.notna().to_numpy()
    numbers = cells[is_observed].to_numpy()
    decimals = find_decimals(numbers) if numbers.dtype.kind == "f" else 0
    if decimals is None:
        return NumberFormat(str(cells.dtype)), cells.to_numpy(np.float64, na_value=np.nan)
    if numbers.dtype.kind == "f":
        numbers = np.rint(numbers.astype(np.float64) * 10.0**decimals).astype(np.int64)
    grid, values = fit_grid(numbers, is_observed)
    return NumberFormat(str(cells.dtype), grid, decimals), values


def _fit_time_format(cells: pd.Series) -> tuple[Format, np.ndarray]:
    is_observed, dtype = cells.notna().to_numpy(), describe_dtype(cells.dtype)
    observed = cells[is_observed]
    grid, values = fit_grid(observed.array.asi8, is_observed)
    if time_zone := getattr(pd.api.types.pandas_dtype(dtype), "tz", None):
        local_times = observed.dt.tz_convert(time_zone).dt.tz_localize(None)
        local_grid, local_values = fit_grid(local_times.array.asi8, is_observed)
        if local_grid.step > grid.step:
            return TimeFormat(dtype, local_grid, str(time_zone)), local_values
    return TimeFormat(dtype, grid), values


def _fit_category_format(cells: pd.Series) -> tuple[Format, np.ndarray]:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes, labels, is_ordered = cells.cat.codes, cells.cat.categories, cells.cat.ordered
    else:
        (codes, labels), is_ordered = pd.factorize(cells), False
    form = CategoryFormat(pack_labels(labels), describe_dtype(cells.dtype), bool(is_ordered))
    return form, np.where(codes < 0, np.nan, codes)


def _fit_object_format(encoding: Encoding, cells: pd.Series) -> tuple[Format, np.ndarray]:
    cell_type, pattern = infer_dtype(cells), None
    if encoding.kind == "date":
        times, pattern = parse_text_dates(encoding, cells)
        inner, values = _fit_time_format(times)
    else:
        inner, values = fit_number_format(pd.Series(encoding.parse_values(cells)))
    markers = cells[np.isnan(values)].dropna()
    marker = str(markers.mode().iloc[0]) if len(markers) else None
    pattern = None if cell_type in ("date", "datetime") else pattern
    return ObjectFormat(inner, describe_dtype(cells.dtype), cell_type, pattern, marker), values


def _fit_surrogate_format(name: str, cells: pd.Series) -> tuple[Format, np.ndarray]:
    dtype, values = describe_dtype(cells.dtype), np.where(cells.isna(), np.nan, 0.0)
    if cells.dtype.kind in "iuf":
        # Numbers with more digits than any real key cannot equal one.
        digit_count = len(str(int(cells.abs().max())))
        return SurrogateFormat(dtype, None, "", 10**digit_count if digit_count < 16 else 1), values
    has_addresses = factorize_text(cells.dropna().head())[1].str.fullmatch(r"\S+@\S+").all()
    return SurrogateFormat(dtype, "synthetic-", "@example.com" if has_addresses else "", 1), values
