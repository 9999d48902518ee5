"""Parsing of delimited text (CSV and TSV) with pandas."""

import csv
import io
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any, TextIO

import numpy as np
import pandas as pd

from probsvm.data.cells import contains_codes, factorize_text
from probsvm.data.io.layout import Layout, detect_layout

MAX_COLUMNS = 50_000
_DELIMITERS = "\t;|,"
"""In order of precedence for ties: in 1,5;2,5 the commas are decimal marks."""


def detect_text_layout(
    file: TextIO, skip_lines: int, delimiter: str | None, decimal: str | None, header: bool | None
) -> Layout:
    """Return the layout of the lines after `skip_lines`, inferring each None argument."""
    lines = _read_first_lines(file, skip_lines)
    delimiter = delimiter or _detect_delimiter(lines)
    # A row spans several lines if a quoted cell contains a newline.
    rows, line_counts = [], [0]
    for line_count, row in _split_rows(lines, delimiter):
        rows.append(row)
        line_counts.append(line_count)
    layout = detect_layout(rows, delimiter, decimal, header)
    return layout._replace(
        skip_count=skip_lines + line_counts[layout.skip_count],
        is_padded=delimiter == " " or any(f"{delimiter} " in delimiter + line for line in lines),
    )


def _split_rows(lines: Any, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of each row's last line, and its cells as pandas splits them."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise ValueError(f"{error}. Check for an unclosed quotation mark.") from None


def _seek_line(file: IO[Any], line_index: int) -> None:
    file.seek(0)
    for _ in range(line_index):
        if not file.readline():
            break


def _read_first_lines(file: TextIO, skip_count: int) -> list[str]:
    """Read a sample for layout detection: 32 kB, plus ten lines in case the lines are long."""
    _seek_line(file, skip_count)
    lines = file.readlines(2**15) + list(islice(file, 10))
    if any("\0" in line for line in lines):
        raise ValueError("NUL bytes found. The file is corrupt, binary or needs --encoding utf-16.")
    if any(line.count(delimiter) >= MAX_COLUMNS for line in lines for delimiter in _DELIMITERS):
        raise ValueError(f"a table may have {MAX_COLUMNS:,} columns. Use LIBSVM format for more.")
    return lines


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter for which the most rows have the same cell count."""

    def count_consistent_rows(delimiter: str) -> int:
        try:
            widths = Counter(len(row) for _, row in _split_rows(lines, delimiter) if row)
        except ValueError:  # With the wrong delimiter, a long line exceeds the field size limit.
            return 0
        row_count = max((count for width, count in widths.items() if width > 1), default=0)
        return row_count if 10 * row_count > widths.total() else 0

    best = max(_DELIMITERS, key=count_consistent_rows)
    if count_consistent_rows(best):
        return best
    # Spaces also occur inside cells, so they are the delimiter only if every row is consistent.
    return " " if count_consistent_rows(" ") == sum(line != "\n" for line in lines) else ","


def parse_text_rows(file: TextIO, layout: Layout, markers: list[list[str]]) -> pd.DataFrame:
    """Parse the rows below the header, into columns labeled by index."""
    indices = range(len(layout.names))
    text_indices = [j for j in indices if layout.is_text[j]]
    # These keep numeric columns on pandas's fast path. In a text column, "NA" may be a category.
    common_markers = ["", "?", "NA", "NaN", "nan"]
    na_values = {j: [""] if layout.is_text[j] else common_markers + markers[j] for j in indices}
    na_values[len(indices)] = [""]  # The empty field after a trailing delimiter.
    frame = _read_csv(
        file,
        layout,
        dtype=dict.fromkeys(text_indices, object),
        na_values=na_values if text_indices or any(markers) else common_markers,
    )
    # pandas pads a short row with NaN, although its cells may have shifted to other columns.
    if frame[indices[-1]].hasnans and not _has_all_delimiters(file, layout, len(frame)):
        _validate_row_widths(file, layout)
    _restore_leading_zeros(frame, file, layout)
    return frame


def _read_csv(file: TextIO, layout: Layout, **options: Any) -> pd.DataFrame:
    # pandas parses a path on several cores. But it counts a title's lines differently, and shifts
    # cells after a bare carriage return, which the open file translates to a newline.
    source: Any = file
    is_plain_file = isinstance(file.buffer, io.BufferedReader)
    if is_plain_file and layout.skip_count <= 1 and file.newlines in ("\n", "\r\n"):
        source = Path(file.name).absolute()
        options |= {"skiprows": layout.skip_count, "encoding": file.encoding, "compression": None}
    _seek_line(file, layout.skip_count)
    try:
        with warnings.catch_warnings():
            # pandas only warns when it truncates a first row that is too long.
            warnings.simplefilter("error", pd.errors.ParserWarning)
            # `read_table` converts a column whose chunks have different dtypes.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(
                source,
                sep=layout.delimiter,
                decimal=layout.decimal or ".",
                names=range(len(layout.names)),
                index_col=False,
                skipinitialspace=layout.is_padded,
                keep_default_na=False,
                **options,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _validate_row_widths(file, layout)
        raise ValueError(str(error)) from None


def _read_blocks(file: TextIO, layout: Layout) -> Iterator[bytes]:
    """Yield the rows' UTF-8 bytes in blocks of whole lines, each with a leading newline."""
    # Decoding takes longer than the scans that use these blocks.
    is_utf8 = file.encoding in ("utf-8", "utf-8-sig") and file.newlines in ("\n", "\r\n")
    stream: IO[Any] = file.buffer if is_utf8 else file
    _seek_line(stream, layout.skip_count)
    while block := stream.read(2**18) + stream.readline():
        yield b"\n" + (block if is_utf8 else block.encode())


def _has_all_delimiters(file: TextIO, layout: Layout, row_count: int) -> bool:
    """Prove quickly that no row is short. Return false if quotes could enclose delimiters."""
    delimiter_count = 0
    for block in _read_blocks(file, layout):
        if b'"' in block:
            return False
        # Several times faster than bytes.count.
        byte_values = np.frombuffer(block, np.uint8)
        delimiter_count += int(np.count_nonzero(byte_values == ord(layout.delimiter)))
    return delimiter_count == row_count * (len(layout.names) - 1)


def _validate_row_widths(file: TextIO, layout: Layout) -> None:
    _seek_line(file, layout.skip_count)
    width = len(layout.names)
    for line_count, row in _split_rows(file, layout.delimiter):
        if len(row) != width and "".join(row).strip():
            raise ValueError(
                f"line {layout.skip_count + line_count} has {len(row)} cells, but the table "
                f"has {width} columns. Correct the line, or check --delimiter and --skip-lines."
            )


def _restore_leading_zeros(frame: pd.DataFrame, file: TextIO, layout: Layout) -> None:
    """Reread as text the fixed-width codes whose leading zeros occur only after the first lines."""
    # pandas has dropped such a zero only if a number has fewer digits than the column's width.
    indices = [
        j
        for j, digit_count in layout.digit_counts.items()
        if (values := frame[j].to_numpy()).dtype == object
        or np.any(values < 10 ** (digit_count - 1))
    ]
    if indices and _has_leading_zero(file, layout):
        columns = _read_csv(file, layout, usecols=indices, dtype=object, na_values=[""])
        for j, column in columns.items():
            if contains_codes(factorize_text(column)[1]):
                frame[j] = column


def _has_leading_zero(file: TextIO, layout: Layout) -> bool:
    """Return whether a 0 and a digit follow a delimiter, a quote or whitespace in any row."""
    for block in _read_blocks(file, layout):
        byte_values = np.frombuffer(block, np.uint8)
        before, zero, after = byte_values[:-2], byte_values[1:-1], byte_values[2:]
        is_boundary = (before == ord(layout.delimiter)) | (before <= ord('"'))
        if np.any(is_boundary & (zero == ord("0")) & (after - ord("0") < 10)):
            return True
    return False
