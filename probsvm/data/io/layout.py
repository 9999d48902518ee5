"""Detection of a table's layout from its first rows. An ambiguous layout raises ValueError."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from probsvm.data.cells import contains_codes, format_items, is_missing
from probsvm.utils.exceptions import warn_caller

_GROUP_SEPARATORS = "'’ \u00a0\u202f"
"""The thousands separators other than the point and the comma."""
_NUMBER = rf"[-+−]?(?:[.,]?\d[\d.,{_GROUP_SEPARATORS}]*(?:[eE][-+]?\d+)?|inf)"


class Layout(NamedTuple):
    """The parameters that are needed to parse a table.

    Attributes
    ----------
    delimiter : str
        Empty unless the table is delimited text.
    skip_count : int
        The number of lines above the first data row.
    names : list of str
        The header's cells, or "1", "2", … if there is no header.
    is_text : list of bool
        Whether each column contains mostly non-numeric text, or codes with leading zeros.
    decimal : str or None
        The decimal mark, or None if the first lines do not determine it.
    digit_counts : dict
        By column index, the number of digits where all numbers have the same, as codes do.
    is_padded : bool
        Whether cells have leading spaces. Skipping them makes parsing 25% slower.
    """

    delimiter: str
    skip_count: int
    names: list[str]
    is_text: list[bool]
    decimal: str | None
    digit_counts: dict[int, int]
    is_padded: bool = False

    def normalize_numbers(self, text: pd.Series) -> pd.Series:
        """Rewrite numbers with a decimal point and no thousands separator. Clear other cells."""
        decimal = self.decimal or "."
        if self.decimal is None:
            text = text.mask(text.str.contains(","), "")
        table = str.maketrans(decimal, ".", ".,".replace(decimal, "") + _GROUP_SEPARATORS)
        return text.str.translate(table).where(text.str.fullmatch(_build_number_regex(decimal)), "")


def _build_number_regex(decimal: str) -> str:
    """Return a regex for a number with this decimal mark and optional thousands separators."""
    group = "[" + ".,".replace(decimal, "") + _GROUP_SEPARATORS + "]"
    return rf"[-+−]?(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d*)(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?"


def detect_layout(
    all_rows: list[list[Any]], delimiter: str, decimal: str | None, header: bool | None
) -> Layout:
    """Return the layout of a table that starts with `all_rows`, inferring each None argument.

    A cell is text or, in a sheet, a number. `skip_count` is a number of rows.
    """
    all_text = [[str(cell).strip() for cell in row] for row in all_rows]
    indices = [i for i, row in enumerate(all_text) if any(row)]
    if not indices:
        raise ValueError("the file contains no rows.")
    indices = indices[_count_title_rows([all_text[i] for i in indices]) :]
    first_row = all_text[indices[0]]

    # Extra cells are left to the parser, which raises unless they are empty.
    width = len(first_row)
    table = np.array([(all_text[i] + [""] * width)[:width] for i in indices], dtype=object)
    cells = pd.Series(table.ravel(), dtype=object)
    is_number = cells.str.fullmatch(_NUMBER).to_numpy(dtype=bool).reshape(table.shape)
    is_word = ~is_number & ~is_missing(cells, numeric=True).reshape(table.shape)
    if header is None:
        header = _has_header(table, is_number, is_word)

    body = slice(int(header), None)
    is_text = is_word[body].sum(axis=0) > is_number[body].sum(axis=0)
    if header and len(table) > 3 and np.sum(~is_text) > 1 and is_word[1, ~is_text].all():
        raise ValueError(
            f"the header appears to continue in a second row ({format_items(table[1], 4)}). Delete "
            "one of the two, or skip the first with --skip-lines."
        )
    code_indices, digit_counts = _find_code_columns(table[body], is_number[body] & ~is_text)
    is_text[code_indices] = True
    if not delimiter:
        # A sheet's numeric cells are no evidence of the decimal mark in its text cells.
        is_number = is_number & [[isinstance(cell, str) for cell in all_rows[i]] for i in indices]
    numbers = table[body][is_number[body] & ~is_text]
    characters = "".join(numbers)
    if decimal == delimiter == "," and "." in characters and "," not in characters:
        raise ValueError(
            "the delimiter is a comma and the numbers contain only points, so the decimal mark is "
            "unlikely to be a comma. Use --decimal ."
        )
    names = [cell or f"Unnamed: {j}" for j, cell in enumerate(first_row)]
    return Layout(
        delimiter,
        skip_count=indices[0] + int(header),
        names=names if header else [str(j + 1) for j in range(width)],
        is_text=is_text.tolist(),
        decimal=decimal or _detect_decimal(numbers, delimiter),
        digit_counts=digit_counts,
    )


def _find_code_columns(
    table: np.ndarray, is_number: np.ndarray
) -> tuple[list[int], dict[int, int]]:
    """Return the indices of the columns of codes, and `Layout.digit_counts`."""
    code_indices, digit_counts = [], {}
    for j in range(table.shape[1]):
        numbers = table[is_number[:, j], j].tolist()
        lengths = set(map(len, numbers))
        if contains_codes(numbers):
            code_indices.append(j)
        elif len(lengths) == 1 and min(lengths) > 1 and "".join(numbers).isdecimal():
            digit_counts[j] = min(lengths)
    return code_indices, digit_counts


def _count_title_rows(rows: list[list[str]]) -> int:
    """Count the leading text rows that span at most half of the table's width, and warn of them."""
    widths = [next(j for j in range(len(row), 0, -1) if row[j - 1]) for row in rows]
    upper_quartile = int(np.percentile(widths, 75, method="lower" if len(rows) > 4 else "higher"))
    count = 0
    while 2 * widths[count] <= upper_quartile and not re.fullmatch(_NUMBER, rows[count][0]):
        count += 1
    if count:
        title = format_items((" ".join(row).strip() for row in rows[:count]), 3)
        warn_caller(f"The lines above the table are skipped: {title}.")
    return count


def _has_header(table: np.ndarray, is_number: np.ndarray, is_word: np.ndarray) -> bool:
    """Return whether the first row contains column names."""
    # A name does not recur in its own column, whereas a category or a rating does.
    recurs = (table[1:] == table[0]).any(axis=0)
    # A row of recurring numbers is data, even if a typo has put a word among them.
    is_data = np.sum(recurs & is_number[0]) > max(is_word[0].sum(), is_number[0].sum() / 2)
    is_numeric_column = is_number[1:].sum(axis=0) > is_word[1:].sum(axis=0)
    if np.any(is_word[0] & is_numeric_column) and not is_data:
        return True
    recurs = recurs[is_word[0]]
    has_unique_words = len(recurs) > 0 and not recurs.any()
    if has_unique_words and not is_number[0].any():
        return True
    is_range = len(table[0]) > 2 and all(cell == str(j) for j, cell in enumerate(table[0]))
    if has_unique_words or is_range or not (is_number[0].any() or recurs.all()):
        raise ValueError(
            f"the first row ({format_items(table[0], 4)}) could be names or data. Pass --header or "
            "--no-header."
        )
    return False


def _detect_decimal(numbers: np.ndarray, delimiter: str) -> str | None:
    """Return the decimal mark that the numbers determine, or None. 1,234 alone is ambiguous."""
    with_mark = [cell for cell in numbers if "." in cell or "," in cell]
    point_matches, comma_matches = (
        list(filter(re.compile(_build_number_regex(mark)).fullmatch, with_mark)) for mark in ".,"
    )
    if len(point_matches) != len(comma_matches):
        minority, majority = sorted([point_matches, comma_matches], key=len)
        # If both decimal marks occur, 1,234 must not be parsed as a grouped number.
        mark = "." if majority is point_matches else ","
        return mark if set(minority) <= set(majority) else None
    # Programs write decimal points. Sheets and files with semicolons may group with points.
    ambiguous = [cell for cell in point_matches if "," in cell or delimiter in (";", "")]
    if ambiguous and point_matches == comma_matches:
        raise ValueError(
            f"{ambiguous[0]!r} could contain a decimal mark or a thousands separator. Pass "
            "--decimal . or --decimal ,"
        )
    return None
