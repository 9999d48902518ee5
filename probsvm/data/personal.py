"""Detection of personal keys, contact details and free text, which no model may store.

`identifiers` finds the columns whose values are mostly distinct. These rules also apply to values
that repeat, as a customer's do in a table of orders, and to the category dtype.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from probsvm.data.cells import factorize_text, format_items, is_missing
from probsvm.data.frames import convert_to_pandas, get_column_names
from probsvm.data.identifiers import LOW_CARDINALITY, _matches_name
from probsvm.linalg.subsampling import select_spaced_indices
from probsvm.utils.exceptions import warn_caller

_PERSON = (
    "account|acct|applicant|author|borrower|buyer|card|cardholder|child|citizen|client|contact|cust"
    "|customer|device|doctor|donor|driver|emp|employee|guest|household|member|owner|participant"
    "|passenger|patient|person|player|policy|recipient|respondent|seller|sender|session|staff"
    "|student|subject|subscriber|teacher|user|visitor|voter|worker"
)
_CONTACT = (
    "e ?mail( address)?|(tele|cell ?|mobile )?phone|mobile|tel|fax|msisdn|ssn|social security"
    "|passport|iban|imei|mrn|(credit )?card|licen[cs]e( plate)?"
)
_NUMBER = "(#|no|nr|num|number)"
_KEY_NAME = re.compile(
    rf"(.* )?({_PERSON}) ?(id|identifier|uuid|guid|key|name|{_NUMBER})( {_NUMBER})?|uid"
    rf"|id ({_PERSON})|(.* )?({_CONTACT}) ?({_NUMBER}|id)"
)
"""Names that imply a personal key whatever the values are, such as customer_id."""
_CODE_NAME = re.compile(rf"(.* )?({_CONTACT})( \d)?|id|identifier|uuid|guid|{_PERSON}")
"""Names that imply one if the values are long integers. `phone` also names a count of calls."""
_TEXT_NAME = re.compile(
    rf"{_CODE_NAME.pattern}|((first|last|full|given|family|middle|maiden|nick|sur) ?)?name|login"
    r"|(.* )?(address|street|comments?|notes?|remarks?|feedback|message|ip)( line)?( \d)?"
)
"""Names that imply one if the values are varied text."""
_CONTACT_VALUE = re.compile(
    r".*[^@\s]@[^@\s]+\.[^\W\d]{2,}.*"  # contains an e-mail address
    r"|\+\d[\d ()./-]{7,}"  # +44 20 7946 0958
    r"|(1[ .-])?(\(\d{2,5}\) ?|\d{3}[ .-])\d{3,4}[ .-]\d{4}( ?(x|ext\.?) ?\d+)?"  # (212) 555-0100
    r"|0\d{1,4}[ /-]?\d{3,4} ?\d{4}|0\d([ .]\d\d){4}"  # 020 7946 0958 or 01 23 45 67 89
    r"|\d{3}-\d\d-\d{4}|\d{4}([ -]\d{4}){3}|[a-z]{2}\d\d( ?[a-z\d]{4}){3,7} ?[a-z\d]{0,3}"
    r"|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{2}(:[\da-f]{2}){5}"  # UUID or MAC address
    r"|[1-9]\d{1,2}(\.\d{1,3}){3}",  # IPv4 address
    re.IGNORECASE | re.DOTALL,
)
_MIN_CODE_VALUE = 100_000
_MIN_CONTACT_FRACTION = 0.1
_MIN_SENTENCE_WORDS = 6
_MAX_ROWS_PER_SENTENCE = 20
"""Sentences that repeat more often are the options of a questionnaire."""
_SAMPLE_SIZE = 500
_MAX_CELL_LENGTH = 300


def drop_personal_columns(X: Any) -> tuple[Any, tuple[str, ...]]:
    """Return X without the columns whose values a generative model must not store, and a note."""
    frame = convert_to_pandas(X)
    if not isinstance(frame, pd.DataFrame):
        return X, ()
    columns = (column for _, column in frame.items())
    mask, notes = find_personal_columns(get_column_names(frame), columns)
    return frame.iloc[:, ~mask] if notes else X, notes


def find_personal_columns(
    names: Sequence[str], columns: Iterable[pd.Series]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the mask of the columns to drop. If there are any, warn and return that note too."""
    mask = np.array(list(map(is_personal_column, names, columns)), bool)
    if not mask.any():
        return mask, ()
    dropped = format_items(compress(names, mask))
    note = f"Dropped as identifiers, contact details or free text: {dropped}."
    if mask.all():
        raise ValueError(f"No column is left to fit on. {note}")
    warn_caller(note)
    return mask, (note,)


def has_personal_name(name: str) -> bool:
    """Return whether a numeric column of this name can be personal."""
    return _matches_name(name, _KEY_NAME, _CODE_NAME)


def is_personal_column(name: str, column: pd.Series) -> bool:
    """Return whether a column contains personal keys, contact details or free text."""
    if column.dtype.kind in "bcmM":
        return False
    if column.dtype.kind in "iuf":
        return _is_personal_number(name, column)
    codes, text = factorize_text(column)
    is_observed = ~is_missing(text)
    distinct = text[is_observed].to_numpy()
    sample = [cell[:_MAX_CELL_LENGTH] for cell in distinct[_select_sample(distinct)]]
    contact_count = sum(_CONTACT_VALUE.fullmatch(cell) is not None for cell in sample)
    if contact_count > _MIN_CONTACT_FRACTION * len(sample):
        return True
    if len(distinct) > 2 and _matches_name(name, _KEY_NAME):
        return True
    if len(distinct) <= LOW_CARDINALITY:
        return False
    numbers = pd.to_numeric(pd.Series(sample), errors="coerce")
    if numbers.notna().all():
        return _is_personal_number(name, numbers)
    has_sentences = np.mean([len(cell.split()) for cell in sample]) >= _MIN_SENTENCE_WORDS
    is_varied = is_observed[codes].sum() <= _MAX_ROWS_PER_SENTENCE * len(distinct)
    return bool(_matches_name(name, _TEXT_NAME) or (has_sentences and is_varied))


def _select_sample(values: np.ndarray) -> np.ndarray:
    return select_spaced_indices(len(values), _SAMPLE_SIZE)


def _is_personal_number(name: str, column: pd.Series) -> bool:
    if not has_personal_name(name):
        return False
    values = column.dropna().unique().astype(float)
    if len(values) <= 2 or np.any(values != np.floor(values)):
        return False
    return bool(_matches_name(name, _KEY_NAME) or values.min() >= _MIN_CODE_VALUE)
