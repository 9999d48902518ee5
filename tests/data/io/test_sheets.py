import io
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook
from pandas.testing import assert_frame_equal

from probsvm.data.io.tables import read_table

HEADER = ["city", "zip", "income", "age", "joined", "member"]
ROWS = [
    ["Köln", "01067", 1.234, 31, datetime(2024, 1, 31), True],
    ["NA", 10115, -0.25, None, datetime(2024, 2, 1, 18, 30), False],
    [" Köln ", "007", 0.1234567890123456, "n/a", None, True],
    ["Oslo", 20095, 7, 22, datetime(2023, 12, 5), False],
]
EXPECTED = pd.DataFrame(
    {
        "city": ["Köln", "NA", "Köln", "Oslo"],
        "zip": ["01067", "10115", "007", "20095"],
        "income": [1.234, -0.25, 0.1234567890123456, 7],
        "age": [31, np.nan, np.nan, 22],
        "joined": ["2024-01-31", "2024-02-01 18:30:00", np.nan, "2023-12-05"],
        "member": ["True", "False", "True", "False"],
    }
)


def build_workbook(**rows_by_sheet):
    workbook, file = Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(file)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_cells_are_read_whatever_the_decimal_mark(decimal):
    frame = read_table(build_workbook(data=[HEADER, *ROWS]), decimal=decimal)
    assert_frame_equal(frame, EXPECTED, check_exact=True)


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ([["Sales", 2024], [], HEADER, *ROWS], "above the table are skipped: 'Sales 2024'"),
        ([[], *([None] * 5 + row for row in [["Sales"], HEADER, *ROWS])], "skipped: 'Sales'"),
        ([HEADER, ROWS[0], [], *ROWS[1:]], "no values are skipped: 1"),
        ([HEADER, *ROWS, ["Total", None, 8.1, 53]], "last row, 'Total', is skipped"),
    ],
)
def test_non_data_rows_are_skipped_with_warning(rows, warning):
    with pytest.warns(UserWarning, match=warning):
        assert_frame_equal(read_table(build_workbook(data=rows)), EXPECTED)


def test_numeric_cells_do_not_depend_on_decimal_mark_of_text_cells():
    rows = [["a", "b"], [1.234, "1.204,50"], [2.5, 1.125], [3.5, "19,99"]]
    frame = read_table(build_workbook(data=rows))
    assert frame.to_dict("list") == {"a": [1.234, 2.5, 3.5], "b": [1204.5, 1.125, 19.99]}
    with pytest.raises(ValueError, match=r"'1\.234' could contain a decimal mark"):
        read_table(build_workbook(data=[["a", "b"], [2.5, "1.234"]]))


def test_options_apply_to_sheet():
    rows = [["x", "y", "z"], [], [1, -999, "a\nb"], [2, 5, "none"], [1, 6.5, "c"]]
    options = {"skip_lines": 1, "header": False, "missing": ["-999", "none"], "categorical": ["1"]}
    expected = pd.DataFrame(
        {"1": pd.Categorical(["1", "2", "1"]), "2": [np.nan, 5, 6.5], "3": ["a\nb", np.nan, "c"]}
    )
    assert_frame_equal(read_table(build_workbook(data=rows), **options), expected)


def test_durations_are_days_and_error_cells_are_missing():
    rows = [["a", "b"], [timedelta(hours=36), "#DIV/0!"], [timedelta(hours=6), 2]]
    expected = pd.DataFrame({"a": [1.5, 0.25], "b": [np.nan, 2]})
    assert_frame_equal(read_table(build_workbook(data=rows)), expected)


def test_first_visible_sheet_with_several_columns_is_default():
    other = [["a", "b"], [1, 2]]
    sheets = {"notes": [["Read me"]], "hidden": other, "data": [HEADER, *ROWS], "test": other}
    with pytest.warns(UserWarning, match=r"'data' is read\. Use --sheet to read 'notes', 'test'\."):
        assert_frame_equal(read_table(build_workbook(**sheets, empty=[])), EXPECTED)
    assert read_table(build_workbook(**sheets), sheet="test").to_numpy().tolist() == [[1, 2]]
    with pytest.raises(ValueError, match=r"no sheet 'x'\. The sheets are 'notes'"):
        read_table(build_workbook(**sheets), sheet="x")


@pytest.mark.parametrize("rows", [[], [HEADER]])
def test_sheet_without_data_raises(rows):
    with pytest.raises(ValueError, match="no rows"):
        read_table(build_workbook(data=rows))
