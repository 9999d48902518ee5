"""Parsing and normalization of the text in table cells."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

_QUOTES_OR_FINAL_PERIOD = re.compile(r"^'(.+)'$|(?<=[^\W\d])\.$")

_MISSING_MARKERS = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"})
"""Case-insensitive text that denotes a missing value in any column."""
_NUMERIC_MARKERS = _MISSING_MARKERS | {"-", "--", "–", "—", ".", "none", "missing", "unknown"}
"""The same for a numeric column. In a text column, "none" is a category."""
_MIN_SPELLING_COUNT = 5
"""A spelling that occurs in this many rows is intentional, as in mW and MW."""


def factorize_cells(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each row's index into the distinct cells, and those cells, missing ones included."""
    try:
        return pd.factorize(column, use_na_sentinel=False)
    except TypeError as error:
        raise TypeError(f"Column {column.name!r} must contain numbers or text ({error}).") from None


def factorize_text(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return each row's index into the distinct cells, and those cells as stripped strings.

    String operations are slow, so callers apply them once per distinct cell. NaN becomes "".
    """
    codes, cells = factorize_cells(column)
    return codes, pd.Series([_format_cell(cell) for cell in cells.tolist()], dtype=object)


def _format_cell(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float) and cell.is_integer():
        # One NaN casts an integer column to float, which must not change its category names.
        return str(int(cell))
    return "" if pd.isna(cell) is True else str(cell)


def is_missing(text: pd.Series, numeric: bool = False) -> np.ndarray:
    """Return the mask of missing-value markers. `numeric` selects those of a numeric column."""
    markers = _NUMERIC_MARKERS if numeric else _MISSING_MARKERS
    return text.str.casefold().isin(markers).to_numpy()


def contains_codes(cells: Iterable[str]) -> bool:
    """Return whether a cell is an integer with a leading zero, and none has a decimal mark."""
    text = "\n".join(cells)
    return bool(re.search(r"(?m)^0\d+$", text)) and not re.search(r"[.,]\d", text)


def parse_floats(text: pd.Series) -> np.ndarray:
    """Parse the cells as float64, with NaN where a cell is not a plain number."""
    return pd.to_numeric(text.str.replace("−", "-"), errors="coerce").to_numpy(dtype=np.float64)


def cast_integer_labels(labels: np.ndarray) -> np.ndarray:
    """Cast float labels to int64 if all are integers, so that 1.0 is reported as 1."""
    is_int = labels.dtype.kind == "f" and np.all((labels == labels.round()) & (abs(labels) < 2**53))
    return labels.astype(np.int64) if is_int else labels


def normalize_text(text: str) -> str:
    """Normalize case, whitespace and Unicode form, and strip single quotes or a final period."""
    normalized = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return _QUOTES_OR_FINAL_PERIOD.sub(lambda match: match[1] or "", normalized)


def unify_spellings(text: pd.Series, counts: np.ndarray | None = None) -> pd.Series:
    """Give cells with equal `normalize_text` one spelling, independent of the row order.

    With the row `counts` of the cells, a frequent spelling is never replaced. A rare one becomes
    the frequent one, unless there are several.
    """
    totals = pd.Series(0 if counts is None else counts, text.index).groupby(text).sum().to_dict()
    variants = defaultdict(list)
    for cell in totals:
        variants[normalize_text(cell)].append(cell)
    replacements: dict[str, str] = {}
    for group in variants.values():
        frequent = [cell for cell in group if totals[cell] >= _MIN_SPELLING_COUNT]
        if len(frequent) <= 1:
            replacements |= dict.fromkeys(group, max(frequent or group, key=lambda x: (-len(x), x)))
    return pd.Series([replacements.get(cell, cell) for cell in text], text.index, dtype=object)


def format_items(items: Any, max_count: int = 8) -> str:
    """Format the first `max_count` items for a message."""
    items = list(items)
    suffix = f" and {len(items) - max_count} more" if len(items) > max_count else ""
    return ", ".join(repr(str(item)[:60]) for item in items[:max_count]) + suffix
