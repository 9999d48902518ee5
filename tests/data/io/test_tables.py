import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from probsvm.data.columns import fit_columns
from probsvm.data.io.tables import read_table, write_table

HEADER = ["city", "income", "age", "bought"]
ROWS = [
    ["Köln", "1234.5", "31", "yes"],
    ["Paris, TX", "-0.25", "", "no"],
    ["Köln", "20000.75", "45", "no"],
    ["Oslo", "7", "22", "yes"],
]
EXPECTED = pd.DataFrame(
    {
        "city": ["Köln", "Paris, TX", "Köln", "Oslo"],
        "income": [1234.5, -0.25, 20000.75, 7],
        "age": [31, np.nan, 45, 22],
        "bought": ["yes", "no", "no", "yes"],
    }
)


def format_csv(rows=(HEADER, *ROWS), transform=str, delimiter=",", terminator="\n"):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, lineterminator=terminator)
    writer.writerows([[transform(cell) for cell in row] for row in rows])
    return file.getvalue()


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read_content


def assert_table_equal(frame, expected=EXPECTED):
    pd.testing.assert_frame_equal(frame, expected, check_dtype=False)


def format_german(cell):
    return {"1234.5": "1.234,5", "20000.75": "20.000,75"}.get(cell, cell.replace(".", ","))


EQUIVALENT_FILES = {
    "clean": format_csv(),
    "decimal commas": format_csv(transform=lambda cell: cell.replace(".", ","), delimiter=";"),
    "quoted decimal commas": format_csv(transform=lambda cell: cell.replace(".", ",")),
    "thousands points": format_csv(transform=format_german, delimiter=";"),
    "thousands commas": format_csv().replace("20000.75", '"20,000.75"'),
    "thousands spaces": format_csv().replace("20000.75", "20\u202f000.75"),
    "tabs": format_csv(delimiter="\t"),
    "spaces": format_csv(transform=lambda cell: cell or "?", delimiter=" "),
    "bars": format_csv(delimiter="|"),
    "byte-order mark": "\ufeff" + format_csv(),
    "CRLF": format_csv(terminator="\r\n"),
    "CR": format_csv(terminator="\r"),
    "blank lines": "\n" + format_csv(terminator="\n\n"),
    "no last newline": format_csv().rstrip(),
    "padded": format_csv(transform=lambda cell: f"  {cell} "),
    "padded decimal commas": format_csv(
        transform=lambda cell: f" {format_german(cell or '?')} ", delimiter=";"
    ),
    "space after commas": format_csv().replace(",", ", ").replace(",  TX", ", TX"),
    "question mark": format_csv(transform=lambda cell: cell or "?"),
    "trailing delimiter": format_csv([HEADER, *([*row, ""] for row in ROWS)]),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_files_give_equal_tables(read_content, name):
    assert_table_equal(read_content(EQUIVALENT_FILES[name]))


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("Sales, 2024\n\n" + format_csv(), "above the table are skipped: 'Sales 2024'"),
        ("Sales,,,\n,,,\n" + format_csv(), "above the table are skipped: 'Sales'"),
        ("sep=;\n" + format_csv(delimiter=";"), "above the table are skipped: 'sep='"),
        (format_csv().replace("\n", "\n,,,\n"), "no values are skipped: 5"),
        (format_csv() + "Total,21242,98,\n", "last row, 'Total', is skipped"),
        (format_csv() + "Total,21242,98,\n,,,\n", "'Total', is skipped|no values are skipped: 1"),
    ],
)
def test_non_data_rows_are_skipped_with_warning(read_content, content, warning):
    with pytest.warns(UserWarning, match=warning):
        assert_table_equal(read_content(content))


def test_letter_case_does_not_change_features(read_content):
    matrix, columns = fit_columns(read_content(format_csv()))
    uppercase = read_content(format_csv(transform=str.upper))
    assert_array_equal(columns.read(uppercase), matrix)
    assert_array_equal(fit_columns(uppercase)[0], matrix)
    assert_array_equal(
        fit_columns(read_content(format_csv().replace("Köln", "köln", 1)))[0], matrix
    )


@pytest.mark.parametrize("bom", ["", "\ufeff"])
def test_file_without_header_keeps_first_row(read_content, bom):
    assert_table_equal(
        read_content(bom + format_csv(ROWS)), EXPECTED.set_axis(["1", "2", "3", "4"], axis=1)
    )
    assert_array_equal(read_content(bom + "1,,\n4,5,6\n7,8,9\n")["1"], [1, 4, 7])
    assert read_content(bom + "a,x\nb,y\na,y\nb,x\n").shape == (4, 2)
    assert read_content(bom + "1.5,2.5,3\n").shape == (1, 3)


@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r", "\r\r\n"])
def test_empty_first_cell_after_blank_line_keeps_its_column(read_content, terminator):
    frame = read_content(terminator.join(["a,b", "1,2", "", ",4", " 5,6", ""]))
    assert_array_equal(frame, [[1, 2], [np.nan, 4], [5, 6]])


def test_options_resolve_ambiguous_layouts(read_content):
    assert_array_equal(read_content("a;b\n1,234;2\n", decimal=",")["a"], [1.234])
    assert_array_equal(read_content("a;b\n1,234;2\n", decimal=".")["a"], [1234])
    assert read_content("0,1,y\n5,6,a\n7,8,a\n", header=True).shape == (2, 3)
    assert read_content("0,1,y\n5,6,a\n7,8,a\n", header=False).shape == (3, 3)
    assert_table_equal(read_content("one,two,three,four\n" + format_csv(), skip_lines=1))
    assert_table_equal(read_content(format_csv().encode("cp1252"), encoding="cp1252"))
    assert_table_equal(read_content(format_csv().encode("utf-16"), encoding="utf-16"))
    assert_table_equal(read_content(format_csv(delimiter=":"), delimiter=":"))
    assert_table_equal(
        read_content(format_csv(transform=lambda cell: cell or "-999"), missing=["-999"])
    )
    assert_table_equal(
        read_content(format_csv(transform=lambda cell: cell or " n.d. "), missing=["n.d."])
    )
    assert_table_equal(read_content(gzip.compress(format_csv().encode()), name="table.csv.gz"))
    zips = read_content("zip,n\n01,1\n002,2\n", categorical=["ZIP"])["zip"]
    assert (zips.dtype, zips.tolist()) == ("category", ["01", "002"])


def test_years_can_be_column_names(read_content):
    assert list(read_content("size,2022,2023\n1,5,6\n2,7,8\n")) == ["size", "2022", "2023"]


def test_pandas_na_markers_stay_text_in_text_column(read_content):
    assert read_content("region,n\nNA,1\nNone,2\nEU,NA\n")["region"].tolist() == [
        "NA",
        "None",
        "EU",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1,234;2\n", "'1,234'.*--decimal"),
        ("a;b\n1.234;2\n987;3\n", r"'1\.234'.*--decimal"),
        ("0,1,y\n5,6,a\n7,8,a\n", "names or data.*--no-header"),
        ("#DIV/0!,5,1,2\n17,5,4,2\n23,3,1,4\n", "names or data.*--no-header"),
        ("0,1,2\n0.5,6,1\n", "names or data.*--no-header"),
        (format_csv([HEADER, ["", "euro", "years", ""], *ROWS]), "second row.*--skip-lines"),
        (format_csv() + "Oslo,1,2,yes,3\n", "line 6 has 5 cells, but the table has 4"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 cells"),
        ("\na,b,c\n1,2,3\n4,5\n6,7,8\n", "line 4 has 2 cells"),
        ('a,b\n1,2\n3,"x\n', "EOF inside string"),
        (format_csv().encode("cp1252"), "not utf-8 text.*--encoding"),
        (format_csv().encode("utf-16"), "not utf-8 text.*--encoding"),
        (b"a,b\n1\x002,3\n", "NUL bytes"),
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("1," * 50_000, "50,000 columns"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_ambiguous_or_invalid_file_error_names_cause(read_content, content, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        read_content(content)


def test_mixed_decimal_marks_are_not_parsed_as_thousands(read_content):
    with pytest.raises(ValueError, match="Column 'b' must contain numbers"):
        fit_columns(read_content("a;b\n1.5;1,234\n2.5;1,5\n3.5;2\n4.5;3\n"))


def test_missing_marker_in_later_chunk_does_not_change_other_numbers(read_content):
    # pandas parses 2^18 rows of this width at a time, and would parse the first chunk as floats.
    frame = read_content("a;b\n0,5;1\n" + "1,234;1\n" * 2**18 + "? ;1\n")
    assert_array_equal(frame["a"].iloc[[0, 1, -2, -1]], [0.5, 1.234, 1.234, np.nan])


@given(
    st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")]),
    st.booleans(),
)
def test_numbers_round_trip(tmp_path_factory, values, dialect, header):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    frame = pd.DataFrame({"x": values, "y": values[::-1]})
    frame.to_csv(
        path, sep=dialect[0], decimal=dialect[1], header=header, index=False, float_format="%.4f"
    )
    assert_allclose(read_table(path), frame, atol=6e-5)


def test_write_table_escapes_formulas():
    file = io.StringIO()
    labels = ["=1+1", "@SUM(A1)", "-2+3", "+1", "plain"]
    write_table(pd.DataFrame({"=name": labels, "p": [-0.5, 1, 1, 1, 1]}), file)
    assert file.getvalue().splitlines() == [
        "'=name,p",
        "'=1+1,-0.5",
        "'@SUM(A1),1.0",
        "'-2+3,1.0",
        "+1,1.0",
        "plain,1.0",
    ]


def test_missing_marker_applies_to_named_column_only(read_content):
    frame = read_content("pressure,ill\n0,0\n70,1\n82,0\n", missing={"Pressure": ["0"]})
    assert frame["pressure"].isna().tolist() == [True, False, False]
    assert frame["ill"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("delimiter", [",", ";", "\t", ", "])
def test_codes_with_leading_zeros_stay_text(read_content, delimiter):
    text = 'zip,agent,n,x\n01067,"007",0,00.5\n10115,"07",10,01.5\n,7,0,012\n'
    expected = pd.DataFrame(
        {
            "zip": ["01067", "10115", np.nan],
            "agent": ["007", "07", "7"],
            "n": [0, 10, 0],
            "x": [0.5, 1.5, 12],
        }
    )
    pd.testing.assert_frame_equal(read_content(text.replace(",", delimiter)), expected)


@pytest.mark.parametrize(("title", "encoding"), [("", "utf-8-sig"), ("Codes\n\n", "utf-16")])
@pytest.mark.parametrize("last_code", ["01067", '"01067"', " 01067"])
@pytest.mark.parametrize("other_code", ["", "-", "10115"])
def test_fixed_width_code_with_leading_zero_in_last_row_stays_text(
    read_content, title, encoding, last_code, other_code
):
    text = f"{title}age,zip\n" + "31,10115\n" * 5000 + f"45,{other_code}\n5,{last_code}\n"
    frame = read_content(text.encode(encoding), skip_lines=title.count("\n"), encoding=encoding)
    assert frame["zip"].iloc[[0, -1]].tolist() == ["10115", "01067"]
    assert frame["age"].iloc[[0, -1]].tolist() == [31, 5]


@pytest.mark.parametrize("skip_lines", [-1, 1.5])
def test_invalid_skip_lines_raises(read_content, skip_lines):
    with pytest.raises(ValueError, match="skip_lines must be"):
        read_content(format_csv(), skip_lines=skip_lines)


def test_codes_become_categories_after_missing_markers_are_removed(read_content):
    frame = read_content("agent,n\n" + "007,1\n07,2\n7,3\n" * 3 + "-1,4\n", missing=["-1"])
    assert fit_columns(frame)[1].names == ("agent=007", "agent=07", "agent=7", "agent missing", "n")
