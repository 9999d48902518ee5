"""`Encoding`: the conversion of one data frame column to features."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from probsvm.data import cells, identifiers, parsing
from probsvm.data.cells import factorize_text, is_missing, normalize_text
from probsvm.data.identifiers import Role
from probsvm.linalg.matrix import Matrix
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.exceptions import warn_caller

MAX_DENSE_CATEGORIES = 100
MAX_DENSE_ENTRIES = 100_000_000
"""A data frame that encoding expands beyond this size (800 MB) becomes a sparse matrix."""
_SAMPLE_SIZE = 2000
_IDENTIFIER_NOTE = "Dropped as identifiers or free text"

type Notes = dict[str, str]
"""Each rule that was applied to a column, with a suffix to print after the column's name."""


class UnusableColumnError(Exception):
    """A column yields no feature. The message gives the reason."""


@declare_schema(
    "Encoding",
    "name kind categories day_first pooled_categories",
    marks_gaps="has_missing_indicator",
    numbered="has_numeric_categories",
)
@dataclass(frozen=True)
class Encoding:
    """The conversion of one column to features.

    Attributes
    ----------
    name : str
        The column's name.
    kind : {"number", "date", "category"}
        Numbers are unchanged, dates become days since 1970, and categories are one-hot encoded.
        Two categories yield a single feature.
    categories : tuple of str
        In sorted order.
    has_missing_indicator : bool
        Whether the last feature is a missing-value indicator. True if training values were missing.
    day_first : bool or None
        Whether 01/02/2024 is in February, or None if the training dates did not determine it.
    has_numeric_categories : bool
        Whether the categories had a numeric dtype in training.
    pooled_categories : tuple of str
        Rare training categories that have no feature, because the fit limits their number.
    """

    name: str
    kind: Literal["number", "date", "category"] = "number"
    categories: tuple[str, ...] = ()
    has_missing_indicator: bool = False
    day_first: bool | None = None
    has_numeric_categories: bool = False
    pooled_categories: tuple[str, ...] = ()

    @property
    def feature_names(self) -> list[str]:
        """The names of the features."""
        scalar_name = f"{self.name} in days" if self.kind == "date" else self.name
        names = [f"{self.name}={self.categories[i]}" for i in self._one_hot_codes] or [scalar_name]
        return [*names, f"{self.name} missing"] if self.has_missing_indicator else names

    @property
    def is_sparse(self) -> bool:
        """Whether the column has too many categories for dense features.

        Imputing the mean would fill a row, so a missing or unseen category has all indicators 0.
        Its effect is then the mean of the weights' prior.
        """
        return len(self.categories) + len(self.pooled_categories) > MAX_DENSE_CATEGORIES

    @property
    def _one_hot_codes(self) -> range:
        return range(int(len(self.categories) == 2 and not self.is_sparse), len(self.categories))

    def encode_column(self, column: pd.Series, as_sparse: bool = False) -> Matrix:
        """Return the features (m, len(feature_names)), with NaN for the caller to impute."""
        codes: np.ndarray | slice
        if self.kind == "category":
            codes, text = factorize_text(column)
            features, missing = self._encode_categories(text)
        else:
            values = self.parse_values(column)
            features, missing, codes = values[:, None], np.isnan(values), slice(None)
        if as_sparse or self.is_sparse:
            parts = [features, missing[:, None]] if self.has_missing_indicator else [features]
            features = sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")
        elif self.has_missing_indicator:
            features = np.column_stack([features, missing])
        if missing.any() and not self.has_missing_indicator:
            warn_caller(
                f"Column {self.name!r} had no missing values in training but has "
                f"{missing[codes].sum()} here. They are imputed with the training mean."
            )
        return features[codes]

    def parse_values(self, column: pd.Series) -> np.ndarray:
        """Parse a numeric or date column as float64, with NaN for missing values."""
        if self.kind == "date":
            return parsing.parse_dates(self.name, column, self.day_first)
        return parsing.parse_numbers(self.name, column)

    def _encode_categories(self, text: pd.Series) -> tuple[Matrix, np.ndarray]:
        """Return the indicators of each distinct cell, and the mask of missing cells."""
        indices = self._find_categories(text)
        unknown = indices < 0
        missing = unknown & is_missing(text)
        if np.any(unknown & ~missing):
            warn_caller(
                f"Column {self.name!r} contains unseen categories, which are treated as an average "
                f"category: {cells.format_items(text[unknown & ~missing])}."
            )
        if self.is_sparse:
            rows = np.flatnonzero(~unknown & (indices < len(self.categories)))
            shape = len(text), len(self.categories)
            return sparse.csr_array((np.ones(len(rows)), (rows, indices[rows])), shape), missing
        one_hot = indices[:, None] == np.array(self._one_hot_codes)
        return np.where(unknown[:, None], np.nan, one_hot), missing

    def _find_categories(self, text: pd.Series) -> np.ndarray:
        """Return each cell's category index: an exact match, a unique normalized one, or −1."""
        exact = {category: i for i, category in enumerate(self.categories + self.pooled_categories)}
        indices = np.array([exact.get(cell, -1) for cell in text])
        if indices.min() < 0:
            matches = defaultdict(set)
            for category, i in exact.items():
                matches[normalize_text(category)].add(i)
                if category.isdigit():
                    # A reader may have parsed the codes 01 and 02 as the numbers 1 and 2.
                    matches[category.lstrip("0") or "0"].add(i)
            inexact = {key: min(found) for key, found in matches.items() if len(found) == 1}
            indices[indices < 0] = [inexact.get(normalize_text(x), -1) for x in text[indices < 0]]
        return indices


def find_sparse_spans(encodings: tuple[Encoding, ...]) -> dict[int, slice]:
    """Return the features that are category indicators, for the index of each sparse encoding."""
    starts = np.cumsum([0, *(len(encoding.feature_names) for encoding in encodings)])
    return {
        j: slice(starts[j], starts[j] + len(encoding.categories))
        for j, encoding in enumerate(encodings)
        if encoding.is_sparse
    }


def encode_frame(frame: pd.DataFrame, encodings: tuple[Encoding, ...]) -> Matrix:
    """Encode column j with `encodings[j]`, and concatenate the features as a dense or CSR array."""
    widths = [len(encoding.feature_names) for encoding in encodings]
    is_large = len(frame) * sum(widths) > max(MAX_DENSE_ENTRIES, 2 * frame.size)
    if is_large or any(encoding.is_sparse for encoding in encodings):
        blocks = [
            e.encode_column(frame.iloc[:, j], as_sparse=True) for j, e in enumerate(encodings)
        ]
        return sparse.hstack(blocks, format="csr")
    matrix = np.empty((len(frame), sum(widths)), order="F")
    for j, (encoding, end) in enumerate(zip(encodings, np.cumsum(widths), strict=True)):
        matrix[:, end - widths[j] : end] = encoding.encode_column(frame.iloc[:, j])
    return matrix


def fit_encoding(
    name: str, is_first: bool, column: pd.Series, weights: np.ndarray
) -> tuple[Encoding, Notes]:
    """Return a training column's encoding and notes, or raise `UnusableColumnError`."""
    if column.dtype.kind in "biufmM":
        return _fit_numeric(name, is_first, column, is_date=column.dtype.kind == "M")

    codes, text = factorize_text(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        # The user has declared the column's type, so its cells are used verbatim.
        encoding, notes = _fit_categories(name, text, codes, (text == "").to_numpy())
        return replace(
            encoding, has_numeric_categories=column.dtype.categories.dtype.kind in "iuf"
        ), notes

    if len(text) > max(2 * _SAMPLE_SIZE, len(column) / 2):
        # Examining a million distinct strings takes seconds. For free text, a sample also raises.
        step = len(column) // _SAMPLE_SIZE
        fit_encoding(name, is_first, column.iloc[::step], weights[::step])

    counts = np.bincount(codes, minlength=len(text)) * ~is_missing(text, numeric=True)

    def is_majority(mask: np.ndarray | pd.Series) -> bool:
        return bool(counts[np.asarray(mask)].sum() > counts.sum() / 2)

    if is_majority(text.str.fullmatch(parsing.DATE_PATTERN, case=False)):
        return _fit_numeric(name, is_first, column, is_date=True)
    is_number = ~np.isnan(parsing.parse_floats_or_booleans(text))
    are_codes = cells.contains_codes(text)
    if not are_codes and not counts[~is_number].any() and counts.any():
        return _fit_numeric(name, is_first, column, is_date=False)

    # A row of fractional weight is still one occurrence of its spelling.
    unified = cells.unify_spellings(text, np.bincount(codes, weights.clip(min=1)))
    missing = is_missing(text)
    if unified[~missing].nunique() == 1:
        unified = text  # The categories differ only in spelling, as the genotypes AA, Aa and aa do.
    distinct_count = unified[~missing].nunique()
    is_number |= text.str.fullmatch(parsing.FORMATTED_NUMBER).to_numpy()
    if distinct_count > identifiers.LOW_CARDINALITY:
        is_number |= text.str.fullmatch(parsing.NUMBER_WITH_UNIT).to_numpy()
    is_numeric = is_majority(is_number) and not are_codes
    # Codes such as ticket numbers include many distinct words. Measurements have only a few typos.
    is_text = not is_numeric or (
        int(np.count_nonzero(counts[~is_number])) > identifiers.LOW_CARDINALITY
        and not text[is_number].str.contains(r"[.,]\d").any()
    )
    if identifiers.is_text_identifier(name, is_text, distinct_count, np.sum(~missing[codes])):
        raise UnusableColumnError(_IDENTIFIER_NOTE)
    if is_numeric:
        raise parsing.build_parse_error(name, column, codes, text)
    encoding, notes = _fit_categories(name, unified, codes, missing)
    if distinct_count < text[~missing].nunique():
        notes["Rare spellings that differ only in case or form are merged"] = ""
    return encoding, notes


def _fit_numeric(
    name: str, is_first: bool, column: pd.Series, is_date: bool
) -> tuple[Encoding, Notes]:
    day_first = parsing.is_day_first(column) if is_date else None
    encoding = Encoding(name, "date" if is_date else "number", day_first=day_first)
    values = encoding.parse_values(column)
    missing = np.isnan(values)
    notes = _describe_missing(missing)
    if is_date or column.dtype.kind == "m":
        notes["Converted to days, since 1970 for dates"] = ""
    elif (role := identifiers.infer_numeric_role(name, is_first, values[~missing])) is Role.KEY:
        raise UnusableColumnError(_IDENTIFIER_NOTE)
    elif role is Role.GROUP:
        codes, text = factorize_text(column)
        encoding, notes = _fit_categories(name, text, codes, is_missing(text, numeric=True))
        return replace(encoding, has_numeric_categories=column.dtype.kind in "iuf"), notes
    elif role is Role.POSSIBLE_KEY:
        notes["Kept as numbers, but drop them if they are row identifiers"] = ""
    return replace(encoding, has_missing_indicator=bool(missing.any())), notes


def _fit_categories(
    name: str, text: pd.Series, codes: np.ndarray, missing: np.ndarray
) -> tuple[Encoding, Notes]:
    notes = _describe_missing(missing[codes])
    categories = tuple(sorted(set(text[~missing]), key=lambda cell: (cell.casefold(), cell)))
    notes["Categories are one-hot encoded"] = f" ({len(categories)})"
    return Encoding(name, "category", categories, bool(missing.any())), notes


def _describe_missing(missing: np.ndarray) -> Notes:
    if missing.all():
        raise UnusableColumnError("Dropped as empty")
    rule = "Missing values are imputed with the mean and get an indicator feature"
    return {rule: f" ({missing.sum()})"} if missing.any() else {}
