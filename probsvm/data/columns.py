"""`ColumnEncoder`: converts training rows and new rows to a numeric matrix by the same rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from probsvm.data import frames
from probsvm.data.cells import format_items
from probsvm.data.encoding import Encoding, UnusableColumnError, encode_frame, fit_encoding
from probsvm.data.identifiers import find_first_name, is_identifier_candidate
from probsvm.data.matrices import IndexedRows, convert_to_floats, has_finite_sum, validate_matrix
from probsvm.data.outlier_bounds import OutlierBounds
from probsvm.data.sentinels import Sentinels
from probsvm.linalg.matrix import Matrix
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.exceptions import warn_caller

type WeightedColumn = tuple[pd.Series, np.ndarray]
"""The cells of a column in the rows of positive weight, and those weights."""


@declare_schema(
    "Columns",
    "input_names names notes encodings averages index_base file_options sentinels",
    width="input_count",
    fences="outlier_bounds",
    ranges="integer_ranges",
)
@dataclass(frozen=True)
class ColumnEncoder:
    """The fitted conversion from input columns to features.

    Attributes
    ----------
    input_count : int
        The number of input columns.
    input_names : tuple of str or None
        Their names, or None if the input was not a data frame.
    names : tuple of str or None
        The names of the features, or None if the input was not a data frame.
    notes : tuple of str
        One sentence per transformation applied to the input, for summaries.
    encodings : tuple of Encoding
        One per column that yields features. Empty if the input needed no encoding.
    averages : ndarray of shape (features,) or None
        The weighted training means, which are imputed for a data frame's missing values. None for
        an array without sentinels.
    index_base : int or None
        The LIBSVM index of column 0, if the rows came from a LIBSVM file.
    outlier_bounds : OutlierBounds or None
        The replacement of outliers, in a model that version 0.2.0 saved.
    integer_ranges : dict
        The minimum and maximum of each integer or boolean column by name, for synthetic rows.
    file_options : dict
        The command line's parsing options, which also apply to later files.
    sentinels : Sentinels or None
        The values that are treated as missing. Their indicators are the last features.
    """

    input_count: int
    input_names: tuple[str, ...] | None
    names: tuple[str, ...] | None
    notes: tuple[str, ...] = ()
    encodings: tuple[Encoding, ...] = ()
    averages: np.ndarray | None = field(default=None, compare=False, repr=False)
    index_base: int | None = None
    outlier_bounds: OutlierBounds | None = field(default=None, compare=False, repr=False)
    integer_ranges: dict[str, tuple] = field(default_factory=dict, compare=False, repr=False)
    file_options: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    sentinels: Sentinels | None = field(default=None, compare=False, repr=False)

    def read(self, X: Any) -> Matrix:
        """Convert new rows to a feature matrix. A data frame's columns are matched by name."""
        X = frames.convert_to_pandas(X)
        if isinstance(X, pd.DataFrame) and self.names is not None:
            matrix = self._convert_frame(X, self.names)
        else:
            matrix = self._convert_array(X)
        if self.sentinels and matrix.shape[1] < len(np.asarray(self.averages)):
            return self.sentinels.encode(matrix)
        return self.outlier_bounds.replace_values(matrix) if self.outlier_bounds else matrix

    def flag_numeric_features(self) -> np.ndarray:
        """Return the mask of the features that hold numbers or dates, before any sentinel's."""
        if not self.encodings:
            return np.ones(self.input_count, dtype=bool)
        return np.concatenate(
            [
                (np.arange(len(e.feature_names)) == 0) & (e.kind != "category")
                for e in self.encodings
            ]
        )

    def flag_imputed_values(self, index: int, values: np.ndarray) -> np.ndarray:
        """Return the mask of the `values` of the feature `index` that were missing."""
        return values == (np.asarray(self.averages)[index] if self.encodings else np.nan)

    def with_sentinels(self, sentinels: Sentinels, averages: np.ndarray) -> "ColumnEncoder":
        """Return the encoder that also encodes `sentinels`, given the means of all its features."""
        if names := self.names:
            pairs = zip(sentinels.index, sentinels.values, strict=True)
            names += tuple(f"{names[j]}={value:.15g}" for j, value in pairs)
        return replace(self, names=names, averages=averages, sentinels=sentinels)

    def _convert_array(self, X: Any) -> Matrix:
        if self.encodings:
            raise ValueError(
                "This model encodes the columns of a data frame, so it needs a data frame with "
                f"the columns {format_items(encoding.name for encoding in self.encodings)}."
            )
        if isinstance(X, IndexedRows):
            X = X.align_columns(self.index_base, self.input_count)
        matrix = convert_to_floats(X)
        if matrix.shape[1] != self.input_count:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but probsvm is expecting {self.input_count} "
                "features as input."
            )
        return validate_matrix(matrix, self.names)

    def _convert_frame(self, frame: pd.DataFrame, names: tuple[str, ...]) -> Matrix:
        if len(frame) == 0:
            raise ValueError("X has no rows.")
        encodings = self.encodings
        derived_names = set(names).difference(self.input_names or ())
        # A sample from a fit can contain the encoded features, which must not be encoded again.
        is_encoded = derived_names and derived_names.issubset(frames.get_column_names(frame))
        if self.sentinels and not is_encoded:
            names = names[: -len(self.sentinels.index)]
        if is_encoded or not encodings:
            frame = frames.select_columns(frame, names)
            if _has_numeric_dtypes(frame):
                matrix = convert_to_floats(frame)
                if sparse.issparse(matrix):
                    return validate_matrix(matrix, names)
                if has_finite_sum(matrix):
                    return matrix
            encodings = tuple(map(Encoding, names))
        else:
            frame = frames.select_columns(frame, tuple(encoding.name for encoding in encodings))
        return _impute_missing(
            encode_frame(frame, encodings), np.asarray(self.averages)[: len(names)]
        )


def fit_columns(X: Any, weights: np.ndarray | None = None) -> tuple[Matrix, ColumnEncoder]:
    """Return the training matrix (finite, float32 or float64, dense or CSR) and its encoder.

    An array must be finite, and is not copied if its dtype is float. A data frame may also contain
    text, dates and missing values: see `Encoding`. Rows of weight 0 stay in the matrix, but do not
    affect the encoder and may contain any value. A frame with many categories yields CSR.
    """
    X = frames.convert_to_pandas(X)
    if not isinstance(X, pd.DataFrame):
        matrix = validate_matrix(convert_to_floats(X), None, weights)
        index_base = X.index_base if isinstance(X, IndexedRows) else None
        return matrix, ColumnEncoder(matrix.shape[1], None, None, index_base=index_base)

    if 0 in X.shape:
        raise ValueError(f"X has shape {X.shape}. A fit needs at least one row and one column.")
    names = frames.get_column_names(X)
    frames.validate_unique_names(names, names)
    weights = np.ones(len(X)) if weights is None else weights
    if _has_numeric_dtypes(X):
        matrix = convert_to_floats(X)
        if sparse.issparse(matrix):
            matrix = validate_matrix(matrix, names, weights)
            averages = weights @ matrix / weights.sum()
            return matrix, ColumnEncoder(len(names), names, names, averages=averages)
        # One pass computes the means and detects any value that is not finite.
        averages = np.einsum("i,ij->j", weights / weights.sum(), matrix)
        if np.isfinite(averages).all():
            row, first_name = matrix[weights.argmax()], find_first_name(names)
            candidates = [
                j
                for j, n in enumerate(names)
                if is_identifier_candidate(n, n == first_name, row[j])
            ]
            encodings, notes, drop_notes = _fit_encodings(
                names, candidates, _iter_weighted_columns(X, weights, candidates)
            )
            if not drop_notes and all(e.kind == "number" for e in encodings.values()):
                return matrix, ColumnEncoder(len(names), names, names, notes, averages=averages)
    return _fit_frame(X, names, weights)


def _fit_frame(
    frame: pd.DataFrame, names: tuple[str, ...], weights: np.ndarray
) -> tuple[Matrix, ColumnEncoder]:
    all_columns = _iter_weighted_columns(frame, weights, range(len(names)))
    (indices, columns), has_weight = fit_frame_encoder(names, all_columns), weights > 0
    matrix = encode_frame(frame.iloc[has_weight, indices], columns.encodings)
    averages = np.divide(*sum_observed_values(matrix, weights[has_weight]))
    matrix = _impute_missing(matrix, averages)
    if not has_weight.all():
        # Each row of weight 0 repeats a weighted row, which adds no new value to any column.
        matrix = matrix[(np.cumsum(has_weight) - 1).clip(min=0)]
    return matrix, replace(columns, averages=averages)


def fit_frame_encoder(
    names: tuple[str, ...], columns: Iterable[WeightedColumn]
) -> tuple[list[int], ColumnEncoder]:
    """Return the indices of the usable columns, and their encoder without its `averages`."""
    by_index, notes, drop_notes = _fit_encodings(names, range(len(names)), columns)
    if not by_index:
        raise ValueError(f"No column is left to fit on. {' '.join(drop_notes)}")
    for note in drop_notes:
        warn_caller(note)
    encodings = tuple(by_index.values())
    features = tuple(name for encoding in encodings for name in encoding.feature_names)
    return list(by_index), ColumnEncoder(len(names), names, features, drop_notes + notes, encodings)


def sum_observed_values(matrix: Matrix, weights: np.ndarray) -> np.ndarray:
    """Return each column's weighted sum and total weight, as an array (2, n), ignoring NaN."""
    if isinstance(matrix, np.ndarray):
        pairs = ((feature, ~np.isnan(feature)) for feature in matrix.T)
        return np.array([((x * weights)[rows].sum(), weights[rows].sum()) for x, rows in pairs]).T
    entry_weights, is_nan = weights.repeat(np.diff(matrix.indptr)), np.isnan(matrix.data)
    sums, missing_weights = (
        np.bincount(matrix.indices, entry_weights * values, matrix.shape[1])
        for values in (np.where(is_nan, 0, matrix.data), is_nan)
    )
    return np.array([sums, weights.sum() - missing_weights])


def _impute_missing(matrix: Matrix, averages: np.ndarray) -> Matrix:
    """Replace each NaN in place by the entry of `averages` for its column."""
    if isinstance(matrix, np.ndarray):
        np.copyto(matrix, averages, where=np.isnan(matrix))
    else:
        is_nan = np.isnan(matrix.data)
        matrix.data[is_nan] = averages[matrix.indices[is_nan]]
    return matrix


def _iter_weighted_columns(
    frame: pd.DataFrame, weights: np.ndarray, indices: Iterable[int]
) -> Iterator[WeightedColumn]:
    rows = slice(None) if weights.all() else weights > 0
    return ((frame.iloc[:, j].iloc[rows], weights[rows]) for j in indices)


def _fit_encodings(
    names: tuple[str, ...], indices: Iterable[int], columns: Iterable[WeightedColumn]
) -> tuple[dict[int, Encoding], tuple[str, ...], tuple[str, ...]]:
    """Return the encodings by column index, their notes, and the notes on dropped columns."""
    encodings, first_name = {}, find_first_name(names)
    applied: dict[str, list[str]] = defaultdict(list)
    dropped: dict[str, list[str]] = defaultdict(list)
    for j, (column, weights) in zip(indices, columns, strict=True):
        try:
            encodings[j], rules = fit_encoding(names[j], names[j] == first_name, column, weights)
            for rule, suffix in rules.items():
                applied[rule].append(f"{names[j]!r}{suffix}")
        except UnusableColumnError as reason:
            dropped[str(reason)].append(repr(names[j]))
    return encodings, _format_notes(applied), _format_notes(dropped)


def _format_notes(names_by_rule: dict[str, list[str]]) -> tuple[str, ...]:
    return tuple(f"{rule}: {', '.join(names)}." for rule, names in names_by_rule.items())


def _has_numeric_dtypes(frame: pd.DataFrame) -> bool:
    return all(dtype.kind in "biufc" for dtype in set(frame.dtypes.tolist()))
