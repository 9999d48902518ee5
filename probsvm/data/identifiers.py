"""Detection of identifier columns, which name the rows and carry no signal.

Neither the name nor the values are sufficient alone: `NO` and `index` also name measurements, and
doses, years and ranks are also consecutive integers.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np
import pandas as pd
from scipy.special import pdtr

LOW_CARDINALITY = 10
"""Text with at most this many distinct values is categorical, unless named as an identifier."""
_MIN_CODE_VALUE = 10_000
_MIN_DISTINCT_FRACTION = 0.9
"""The fraction of distinct values in a key. It is below 1 because tables contain duplicate rows."""
_SIGNIFICANCE_LEVEL = 1e-3
_ENTITY = (
    "account|case|client|customer|employee|invoice|obs|observation|participant|patient|record"
    "|respondent|row|sample|serial|student|subject|transaction|user"
)
_KEY_WORD = "( ?(#|code|id|idx|index|key|names?|no|nr|num|number))"
_ID_NAME = "(id|identifier|uuid|guid)( number| no)?"
_ENTITY_ID_NAME = re.compile(rf".+ {_ID_NAME}")
"""Names whose values are nominal even if they repeat, such as PassengerId or store_id."""
_KEY_NAME = re.compile(rf"{_ID_NAME}|unnamed \d+|({_ENTITY}){_KEY_WORD}+")
"""Names that imply a key if the values are distinct, such as id or "Case no."."""
_AMBIGUOUS_NAME = re.compile(rf"id .*|{_ENTITY}|{_KEY_WORD}+")
"""Names of both keys and measurements, such as NO, index, "ID (mm)" or transaction."""


class Role(Enum):
    """What the numbers in a column represent."""

    MEASUREMENT = auto()
    POSSIBLE_KEY = auto()
    KEY = auto()
    GROUP = auto()
    """A key of another table, such as store_id, whose values are categories."""


def _matches_name(name: str, *patterns: re.Pattern[str]) -> bool:
    """Match the words of `name`, which punctuation or camel case separates."""
    words = re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return any(pattern.fullmatch(" ".join(words)) for pattern in patterns)


def _is_identifier_name(name: str) -> bool:
    return _matches_name(name, _ENTITY_ID_NAME, _KEY_NAME, _AMBIGUOUS_NAME)


def find_first_name(names: Sequence[str]) -> str | None:
    """Return the name of the table's first column, which often contains a key.

    A table without a header has its column numbers as names, so their order is irrelevant. They
    start at 0 or 1, or at 2 if the target was first.
    """
    numbered = (name for name in ("0", "1", "2") if name in names)
    return next(numbered, None if names[0].isdigit() else names[0])


def is_identifier_candidate(name: str, is_first: bool, value: float) -> bool:
    """Return whether a numeric column that contains `value` needs `infer_numeric_role`."""
    if name.isdigit():
        return is_first or value >= _MIN_CODE_VALUE
    return is_first or name.casefold().endswith("id") or _is_identifier_name(name)


def infer_numeric_role(name: str, is_first: bool, values: np.ndarray) -> Role:
    """Return the role of a column with these observed values."""
    # Testing a prefix first avoids a full pass over most continuous columns.
    are_integers = (np.array_equal(part, np.floor(part)) for part in (values[:10], values))
    if not (is_identifier_candidate(name, is_first, values[0]) and all(are_integers)):
        return Role.MEASUREMENT
    row_count, distinct_count = len(values), len(pd.unique(values))
    if distinct_count <= 2:
        return Role.MEASUREMENT
    if _matches_name(name, _ENTITY_ID_NAME):
        return Role.KEY if distinct_count > row_count / 2 else Role.GROUP
    if distinct_count <= _MIN_DISTINCT_FRACTION * row_count:
        return Role.MEASUREMENT
    if _matches_name(name, _KEY_NAME):
        return Role.KEY
    if _matches_name(name, _AMBIGUOUS_NAME):
        return Role.KEY if _is_unique_by_design(values, distinct_count) else Role.POSSIBLE_KEY
    if distinct_count <= LOW_CARDINALITY:
        return Role.MEASUREMENT
    # "paid" has the same suffix as "orderid".
    if name.casefold().endswith("id") and _is_unique_by_design(values, distinct_count):
        return Role.KEY
    is_row_number = is_first and values[0] in (0, 1) and np.all(np.diff(values) == 1)
    # Most large amounts, such as prices, are multiples of 10. Most codes are not.
    are_codes = values.min() >= _MIN_CODE_VALUE and np.sum(values % 10 == 0) < row_count / 2
    if is_row_number or (name.isdigit() and are_codes):
        return Role.KEY if is_first and name.isdigit() else Role.POSSIBLE_KEY
    return Role.MEASUREMENT


def _is_unique_by_design(values: np.ndarray, distinct_count: int) -> bool:
    """Return whether the integers are consecutive, or repeat too rarely to be measurements.

    Of all distributions on a range, the uniform one gives the fewest repeats in independent draws.
    Their number is approximately Poisson, as in the birthday problem.
    """
    row_count, range_size = len(values), np.ptp(values) + 1
    expected_repeats = row_count + range_size * np.expm1(row_count * np.log1p(-1 / range_size))
    p_value = pdtr(row_count - distinct_count, max(expected_repeats, 0.0))
    return bool(row_count == distinct_count == range_size or p_value < _SIGNIFICANCE_LEVEL)


def is_text_identifier(name: str, is_text: bool, distinct_count: int, row_count: int) -> bool:
    """Return whether a string column with `row_count` observed values is an identifier.

    `is_text` is false if the strings are measurements with a few typos.
    """
    if _matches_name(name, _ENTITY_ID_NAME, _KEY_NAME) or (is_text and _is_identifier_name(name)):
        return distinct_count > max(2, row_count / 2)
    return is_text and distinct_count > max(LOW_CARDINALITY, row_count / 2)
