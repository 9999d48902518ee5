"""Reading of the cells of an xlsx sheet."""

import warnings
from datetime import date, time, timedelta
from typing import IO, Any

import numpy as np
import pandas as pd

from probsvm.data.cells import format_items
from probsvm.utils.exceptions import warn_caller

_CELL_OPTIONS: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False}
_PREVIEW_ROW_COUNT = 100


def read_sheet_cells(file: IO[bytes], sheet: str | None) -> np.ndarray:
    """Return an object array of numbers and text, without the empty columns left of the table."""
    with warnings.catch_warnings():
        # openpyxl warns about styles and extensions that it would lose on saving.
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        with pd.ExcelFile(file, engine="openpyxl") as workbook:
            if sheet is None:
                sheet = _select_sheet(workbook)
            elif sheet not in workbook.sheet_names:
                names = format_items(workbook.sheet_names, 20)
                raise ValueError(f"there is no sheet {sheet!r}. The sheets are {names}.")
            frame = pd.read_excel(workbook, sheet, **_CELL_OPTIONS)
    cells = np.frompyfunc(_convert_cell, 1, 1)(frame.fillna("").to_numpy(dtype=object))
    return cells[:, np.logical_or.accumulate((cells != "").any(axis=0))]


def _select_sheet(workbook: pd.ExcelFile) -> str:
    """Return the first visible sheet that has several columns, which a sheet of notes has not."""
    column_counts = {}
    for sheet in workbook.book.worksheets:
        if sheet.sheet_state == "visible":
            preview = pd.read_excel(
                workbook, sheet.title, nrows=_PREVIEW_ROW_COUNT, **_CELL_OPTIONS
            )
            column_counts[sheet.title] = int((preview != "").any().sum())
    names = [name for name, count in column_counts.items() if count] or workbook.sheet_names[:1]
    selected = next((name for name in names if column_counts.get(name, 0) > 1), names[0])
    if skipped := [name for name in names if name != selected]:
        warn_caller(f"The sheet {selected!r} is read. Use --sheet to read {format_items(skipped)}.")
    return selected


def _convert_cell(cell: Any) -> Any:
    """Return numbers and text unchanged, durations in days, and other cells as CSV has them."""
    if isinstance(cell, timedelta):
        return cell / timedelta(days=1)
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, bool | date | time) else cell
