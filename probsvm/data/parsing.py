"""Parsing of numeric and date columns, which may be stored as text, to float64."""

import numpy as np
import pandas as pd

from probsvm.data.cells import factorize_text, format_items, is_missing, parse_floats

_NOT_A_CODE = r"(?!.*,\s|.*\.\d\d?\.\d)"  # (0, 10] and 1.0.2 are categories
FORMATTED_NUMBER = _NOT_A_CODE + r"\W*\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\W*"  # $1,200 or 12% or <0.5
NUMBER_WITH_UNIT = _NOT_A_CODE + r"\W*\d[\d.,'’\s]*\W*[^\W\d]+(?:/\w+)?\W*"  # 12 kg, but also 1st

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NAMED_MONTH_DATE = rf"(?:\d\d?[-/ ]{_MONTH}|{_MONTH} \d\d?),?[-/ ]\d{{4}}"  # 31 Jan 2024
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b"
_TIME = r"(?i),? ([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])m)? ?(?:utc|gmt)?$"
_NUMERIC_DATE = r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}(?:(?:,? |T).*)?"
DATE_PATTERN = rf"{_NUMERIC_DATE}|(?:{_NAMED_MONTH_DATE}|\d\d?-{_MONTH}-\d\d)(?:,? \d\d?:.*)?"


def parse_numbers(name: str, column: pd.Series) -> np.ndarray:
    """Parse a numeric column as float64, with NaN for missing values. Durations become days."""
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        codes, text = factorize_text(column)
        values = parse_floats_or_booleans(text)
        if np.any(np.isnan(values) & ~is_missing(text, numeric=True)):
            raise build_parse_error(name, column, codes, text)
        values = values[codes]
    infinite = np.isinf(values)
    if infinite.any():
        raise ValueError(
            f"Column {name!r} contains infinity in row {column.index[infinite.argmax()]}. "
            "Replace it with a finite number or a missing value."
        )
    return values


def parse_floats_or_booleans(text: pd.Series) -> np.ndarray:
    """Parse as `parse_floats` does, with true and false as 1 and 0."""
    return parse_floats(text.str.casefold().replace({"true": "1", "false": "0"}))


def build_parse_error(
    name: str, column: pd.Series, codes: np.ndarray, text: pd.Series
) -> ValueError:
    """Build the error for the first invalid cell. `codes` and `text` are from `factorize_text`."""
    invalid = np.isnan(parse_floats_or_booleans(text)) & ~is_missing(text, numeric=True)
    # One word prevents the parsing of a whole column of decimal commas, so it is reported first.
    is_word = invalid & ~text.str.fullmatch(FORMATTED_NUMBER).to_numpy()
    row = (is_word if is_word.any() else invalid)[codes].argmax()
    return ValueError(
        f"Column {name!r} must contain numbers, but row {column.index[row]} is "
        f"{format_items([text[codes[row]]])}. Use plain numbers, or pass --decimal, --missing, "
        "--categorical or --ignore (in Python, read_table's options or the category dtype)."
    )


def is_day_first(column: pd.Series) -> bool | None:
    """Return whether dates such as 31/01/2024 start with the day, or None if that is ambiguous."""
    if column.dtype.kind != "O":
        return None
    parts = factorize_text(column)[1].str.extract(_YEAR_LAST)
    first_is_day, second_is_day = (pd.to_numeric(parts[k]).max() > 12 for k in (0, 1))
    return None if first_is_day == second_is_day else bool(first_is_day)


def parse_dates(name: str, column: pd.Series, day_first: bool | None) -> np.ndarray:
    """Return days since 1970 in UTC, with NaN if missing. `day_first=None` infers the order."""
    if column.dtype.kind == "M":
        return _to_epoch_days(pd.to_datetime(column, utc=True))
    codes, text = factorize_text(column)
    day_first = is_day_first(text) if day_first is None else day_first
    iso_order = {True: r"\3-\2-\1", False: r"\3-\1-\2", None: r"\g<0>"}[day_first]
    missing = is_missing(text, numeric=True)
    dates = text.str.replace(_TIME, "", regex=True).str.replace(_YEAR_LAST, iso_order, regex=True)
    has_month_names = np.all(dates.str.fullmatch(_NAMED_MONTH_DATE, case=False) | missing)
    date_format = "mixed" if has_month_names else "ISO8601"
    timestamps = pd.to_datetime(dates, format=date_format, utc=True, errors="coerce")
    days = _to_epoch_days(timestamps + _parse_times(text))
    # pandas would read a spreadsheet's serial number of four digits as a year.
    is_serial = text.str.fullmatch(r"\d{4}(\.\d*)?").to_numpy()
    invalid = ((np.isnan(days) | is_serial) & ~missing)[codes]
    if invalid.any():
        raise ValueError(
            f"Column {name!r} must contain dates, but row {column.index[invalid.argmax()]} is "
            f"{format_items([text[codes[invalid.argmax()]]])}, which is invalid or ambiguous. Use "
            "the format 2024-01-31 or 2024-01-31 18:30, or pass --categorical or --ignore (in "
            "Python, convert the column)."
        )
    return days[codes]


def _parse_times(text: pd.Series) -> pd.Series:
    """Return the time of day at the end of each cell as a timedelta, or 0 if there is none."""
    parts = text.str.extract(_TIME)
    hours, minutes, seconds = parts[[0, 1, 2]].astype(float).fillna(0).to_numpy().T
    hours = np.where(parts[3].isna(), hours, hours % 12 + 12 * parts[3].isin(["p", "P"]))
    return pd.Series(pd.to_timedelta(3600 * hours + 60 * minutes + seconds, unit="s").as_unit("us"))


def _to_epoch_days(timestamps: pd.Series) -> np.ndarray:
    days = (timestamps - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    return days.to_numpy(dtype=np.float64)
