"""Reading of CSV, xlsx and Parquet tables, and writing of CSV."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

import numpy as np
import pandas as pd

from probsvm.data.cells import contains_codes, factorize_text, is_missing, parse_floats
from probsvm.data.frames import find_columns, get_column_names
from probsvm.data.io.delimited import detect_text_layout, parse_text_rows
from probsvm.data.io.layout import Layout, detect_layout
from probsvm.data.io.sheets import read_sheet_cells
from probsvm.data.io.sources import FileFormat, PathOrFile, load_source, open_source
from probsvm.utils.exceptions import warn_caller
from probsvm.utils.validation import validate_integer


def read_table(
    path: PathOrFile,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    encoding: str = "utf-8-sig",
    missing: Sequence[str] | Mapping[str, Sequence[str]] = (),
    categorical: Sequence[str] = (),
    sheet: str | None = None,
) -> pd.DataFrame:
    r"""Read a CSV, TSV, xlsx or Parquet file into a data frame that every fit accepts.

    Arguments that are None are inferred from the first lines. If those are ambiguous, a ValueError
    names the option to set. A title, empty rows and a last row of totals are skipped with a
    warning.

    Parameters
    ----------
    path : str, Path or file object
        "-" is standard input. The content determines the format, and may be compressed with gzip,
        bzip2, xz or ZIP.
    delimiter : str, optional
        One ASCII character. A comma, semicolon, tab, vertical bar or space is detected.
    decimal : {".", ","}, optional
        The decimal mark. The other character may then be a thousands separator.
    header : bool, optional
        Whether the first row contains the column names. If not, they are "1", "2", …
    skip_lines : int, default=0
        The number of lines, or rows of a sheet, to skip before the layout is detected.
    encoding : str, default="utf-8-sig"
        Never inferred. The default is UTF-8, with or without a byte-order mark.
    missing : list of str, or dict of them by column name, default=()
        Missing-value markers, in addition to empty cells and, in numeric columns, "?", "NA" and
        similar. A list applies to every column.
    categorical : list of str, default=()
        The columns whose cells are used verbatim as categories, even if they are numeric.
    sheet : str, optional
        The name of an xlsx sheet. The default is the first visible one with several columns.

    Returns
    -------
    pandas.DataFrame of shape (m, n)
        Numeric columns are parsed, text is stripped of padding, and missing values are NaN. Codes
        with leading zeros, such as 01067, stay text. Parquet columns keep their dtypes.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("shop.csv").write_text("city;spent\nOslo;1.204,50\nLyon;?\nBern;19,99\n")
    >>> ps.read_table("shop.csv")["spent"].tolist()
    [1204.5, nan, 19.99]
    """
    if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii()):
        raise ValueError(f"delimiter must be one ASCII character, but got {delimiter!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', but got {decimal!r}.")
    validate_integer("skip_lines", skip_lines, minimum=0)
    marker_lists = list(missing.values()) if isinstance(missing, Mapping) else [missing]
    if any(isinstance(strings, str) for strings in [*marker_lists, categorical]):
        raise TypeError("missing and categorical each take a list of strings.")

    with open_source(load_source(path, encoding)) as (file_format, file):
        _validate_format_options(file_format, delimiter, header, skip_lines, sheet)
        if file_format is FileFormat.PARQUET:
            frame, layout = _read_parquet(file)
        elif file_format is FileFormat.XLSX:
            cells = read_sheet_cells(file, sheet)[skip_lines:]
            layout = detect_layout(cells.tolist(), "", decimal, header)
            cells = cells[layout.skip_count :]
            frame = pd.DataFrame(np.where(cells == "", np.nan, cells)).infer_objects()
        else:
            layout = detect_text_layout(file, skip_lines, delimiter, decimal, header)

        verbatim = find_columns(layout.names, tuple(categorical))
        is_text = [text or j in verbatim for j, text in enumerate(layout.is_text)]
        layout = layout._replace(is_text=is_text)
        markers = _list_missing_markers(missing, layout.names)
        if file_format is FileFormat.TEXT:
            frame = parse_text_rows(file, layout, markers)
        else:
            _mask_numeric_markers(frame, markers)

        # Parquet has a schema, so all of its rows are data and only options change its columns.
        has_schema = file_format is FileFormat.PARQUET
        frame = frame if has_schema else _drop_totals_row(frame)
        for j, dtype in enumerate(frame.dtypes):
            if j in verbatim or (dtype.kind == "O" and (markers[j] or not has_schema)):
                column = frame[j].rename(layout.names[j])
                column = _convert_text_column(column, layout, markers[j], is_text[j])
                frame[j] = column.astype("category") if j in verbatim else column
        frame = frame if has_schema else _drop_empty_rows(frame)
        if frame.empty:
            raise ValueError("the file contains no rows of data.")
    return frame.set_axis(layout.names, axis=1)


def _validate_format_options(
    file_format: FileFormat,
    delimiter: str | None,
    header: bool | None,
    skip_lines: int,
    sheet: str | None,
) -> None:
    if sheet is not None and file_format is not FileFormat.XLSX:
        raise ValueError("--sheet applies only to an xlsx workbook.")
    if delimiter is not None and file_format is not FileFormat.TEXT:
        raise ValueError("--delimiter does not apply to an xlsx or Parquet file.")
    if (header is False or skip_lines) and file_format is FileFormat.PARQUET:
        raise ValueError("--no-header and --skip-lines do not apply to a Parquet file.")


def _read_parquet(file: Any) -> tuple[pd.DataFrame, Layout]:
    """Return the columns, labeled by index, and their layout. A named row index is a column."""
    frame = pd.read_parquet(file)
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels).reset_index(drop=True)
    names = list(get_column_names(frame))
    layout = Layout("", 0, names, is_text=[True] * len(names), decimal=None, digit_counts={})
    return frame.set_axis(range(len(names)), axis=1), layout


def _list_missing_markers(missing: Any, names: list[str]) -> list[list[str]]:
    """Return the user's missing-value markers for each column."""
    if not isinstance(missing, Mapping):
        return [list(missing)] * len(names)
    by_index = dict(zip(find_columns(names, tuple(missing)), missing.values(), strict=True))
    return [list(by_index.get(j, ())) for j in range(len(names))]


def _mask_numeric_markers(frame: pd.DataFrame, markers: list[list[str]]) -> None:
    """Set the numbers that equal a missing-value marker to NaN, as the CSV parser does."""
    for j, dtype in enumerate(frame.dtypes):
        if markers[j] and dtype.kind in "iuf":
            values = pd.Series(parse_floats(pd.Series(markers[j], dtype=object)))
            # A float32 column contains the marker after rounding.
            values = values.astype(dtype) if dtype.kind == "f" else values
            frame[j] = frame[j].mask(frame[j].isin(values))


def _convert_text_column(
    column: pd.Series, layout: Layout, markers: list[str], is_text: bool
) -> pd.Series:
    """Convert a text column to numbers, or strip it if it has words or codes."""
    codes, text = factorize_text(column)
    text = text.mask(text.isin(markers), "")
    if not is_text and not contains_codes(text):
        is_parsed = np.empty(len(text), dtype=bool)
        is_parsed[codes] = [not isinstance(cell, str) for cell in column.tolist()]
        numbers = parse_floats(text.where(is_parsed, layout.normalize_numbers(text)))
        missing = is_missing(text, numeric=True)
        if np.all(missing | ~np.isnan(numbers)) and not missing.all():
            return pd.Series(numbers[codes])
    return pd.Series(text.mask(text == "").to_numpy()[codes]).infer_objects()


def _drop_totals_row(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the last row if its only word is like "Total" and does not recur in its column."""
    if all(dtype.kind != "O" for dtype in frame.dtypes):
        return frame
    last = frame.last_valid_index() if frame.tail(1).isna().all(axis=None) else len(frame) - 1
    for j, cell in frame.loc[last].items() if last else ():
        if isinstance(cell, str) and re.fullmatch(r"(?i)(grand )?(totals?|sum):? *", cell):
            is_word = frame.loc[last].dropna().astype(str).str.match(r"[^\W\d]")
            if is_word.sum() == 1 and (frame[j] == cell).sum() == 1:
                warn_caller(f"The last row, {cell!r}, is skipped.")
                return frame.drop(last).reset_index(drop=True)
    return frame


def _drop_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    if not frame[0].hasnans:
        return frame
    is_empty = frame.isna().all(axis=1)
    if is_empty.any():
        warn_caller(f"Rows with no values are skipped: {is_empty.sum()}.")
    return frame[~is_empty].reset_index(drop=True)


def write_table(frame: pd.DataFrame, file: TextIO) -> None:
    """Write CSV, escaping text that a spreadsheet would evaluate as a formula."""
    escaped = frame.set_axis(range(frame.shape[1]), axis=1)
    for j in np.flatnonzero([dtype.kind not in "biuf" for dtype in frame.dtypes]):
        escaped[j] = escaped[j].astype("category").map(_escape_formula, na_action="ignore")
    header = [_escape_formula(name) for name in frame.columns]
    escaped.to_csv(file, header=header, index=False, lineterminator="\n")


def _escape_formula(cell: object) -> object:
    is_formula = isinstance(cell, str) and re.match(r"\s*(?:[=@]|[-+](?![\d.]*$))", cell)
    return f"'{cell}" if is_formula else cell
