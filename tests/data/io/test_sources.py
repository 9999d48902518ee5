import bz2
import gzip
import io
import lzma
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from probsvm.data.io.libsvm import read_libsvm
from probsvm.data.io.tables import read_table

EXPECTED = pd.DataFrame({"PAR1": [1.5, 2.25, 3.5], "city": ["Köln", "Oslo", "Bern"]})
CSV = EXPECTED.to_csv(index=False).encode()


def build_zip(members):
    file = io.BytesIO()
    with ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def build_xlsx():
    file = io.BytesIO()
    EXPECTED.to_excel(file, index=False)
    return file.getvalue()


CONTENTS = {
    "text": CSV,
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip": build_zip({"data/": "", "data/a.csv": CSV, "__MACOSX/data/._a.csv": "\0"}),
    "xlsx": build_xlsx(),
    "zipped xlsx": build_zip({"a.xlsx": build_xlsx()}),
    "parquet": EXPECTED.to_parquet(),
}


@pytest.mark.parametrize("name", ["table.csv", "table.zip", "table.gz", "TABLE.XLSX"])
@pytest.mark.parametrize("file_format", CONTENTS)
def test_content_determines_format(tmp_path, file_format, name):
    (tmp_path / name).write_bytes(CONTENTS[file_format])
    assert_frame_equal(read_table(tmp_path / name), EXPECTED)


@pytest.mark.parametrize("file_format", CONTENTS)
def test_standard_input_and_binary_file_are_read(monkeypatch, file_format):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CONTENTS[file_format]), "ascii"))
    assert_frame_equal(read_table("-"), EXPECTED)
    assert_frame_equal(read_table(io.BytesIO(CONTENTS[file_format])), EXPECTED)


def test_text_file_is_read_from_its_position_and_stays_open():
    file = io.StringIO("a,b,c\n" + CSV.decode())
    file.readline()
    assert_frame_equal(read_table(file, encoding="cp1252"), EXPECTED)
    assert not file.closed


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="requires named pipes")
def test_named_pipe_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as executor:
        result = executor.submit(read_table, tmp_path / "pipe")
        (tmp_path / "pipe").write_bytes(CSV)
    assert_frame_equal(result.result(), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"% Plants\r\n\r\n@RELATION iris\r\n@ATTRIBUTE a REAL\r\n@DATA\r\n1\r\n", "ARFF format"),
        (gzip.compress(b"@relation r\n@attribute a {x,y}\n@data\nx\n"), "ARFF format"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "xls .* not supported"),
        (build_zip({"a.csv": CSV, "b.csv": CSV}), "ZIP archive .*'a.csv', 'b.csv'"),
        (build_zip({"xl/workbook.xml": "<"}), "Content_Types"),
        (CONTENTS["xlsx"][:-40], "damaged"),
        (CONTENTS["gzip"][:-20], "ended before"),
        (CONTENTS["parquet"][:-40], "Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_or_damaged_file_error_names_cause(content, message):
    with pytest.raises(ValueError, match=f"BytesIO: .*{message}"):
        read_table(io.BytesIO(content))


@pytest.mark.parametrize(
    ("file_format", "options", "message"),
    [
        ("text", {"sheet": "a"}, "--sheet applies only"),
        ("xlsx", {"delimiter": ";"}, "--delimiter does not apply"),
        ("parquet", {"skip_lines": 1}, "--skip-lines do not apply"),
        ("parquet", {"header": False}, "--no-header"),
    ],
)
def test_option_of_other_format_raises(file_format, options, message):
    with pytest.raises(ValueError, match=message):
        read_table(io.BytesIO(CONTENTS[file_format]), **options)


def test_read_libsvm_names_other_format():
    with pytest.raises(ValueError, match="the format is XLSX"):
        read_libsvm(io.BytesIO(CONTENTS["xlsx"]))
