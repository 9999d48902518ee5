import bz2
import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file

from probsvm.data.columns import fit_columns
from probsvm.data.io.libsvm import is_libsvm_file, read_libsvm


@pytest.fixture
def write_file(tmp_path):
    def write_file(text):
        path = tmp_path / "rows"
        path.write_bytes(text.encode())
        return path

    return write_file


def test_comments_qid_signs_crlf_and_label_only_line_are_parsed(write_file, tmp_path):
    text = "\ufeff# a comment\r\n+1 qid:3 1:0.5 3:2 # why \r\n1.0 qid:3 2:-1e1 \r\n\r\n-1\r\n"
    (tmp_path / "rows.bz2").write_bytes(bz2.compress(text.encode()))
    for path in (write_file(text), tmp_path / "rows.bz2"):
        assert is_libsvm_file(path)
        X, y = read_libsvm(path)
        assert_array_equal(X.toarray(), [[0.5, 0, 2], [0, -10, 0], [0, 0, 0]])
        assert_array_equal(y, [1, 1, -1], strict=True)


def test_unsorted_indices_are_read():
    X, y = read_libsvm(io.StringIO("1 3:0.5 1:2"))
    assert (X.toarray().tolist(), y.tolist()) == ([[2, 0, 0.5]], [1])


def test_shuffled_pairs_match_matrix_written_by_scikit_learn():
    rng = np.random.default_rng(0)
    expected = rng.normal(size=(40, 9)).round(6) * (rng.random((40, 9)) < 0.3)
    labels, file = rng.normal(size=40).round(6), io.BytesIO()
    dump_svmlight_file(expected, labels, file, zero_based=False)
    rows = [line.split() for line in file.getvalue().decode().splitlines()]
    text = "\n".join(" ".join([label, *rng.permutation(pairs)]) for label, *pairs in rows)
    X, y = read_libsvm(io.StringIO(text))
    assert X.has_canonical_format
    assert_array_equal(X.toarray(), expected)
    assert_array_equal(y, labels)


@pytest.mark.parametrize("text", ["a,b\n1,2\n", "2024-01-01 12:30,5\n", "n\ttime\n1\t12:30\n"])
def test_tables_are_not_detected_as_libsvm(write_file, text):
    assert not is_libsvm_file(write_file(text))


@pytest.mark.parametrize(
    ("training_text", "new_text", "expected"),
    [
        ("1 0:1 2:5", "1 2:5", [0, 0, 5]),
        ("1 1:1 3:5", "1 2:7", [0, 7, 0]),
        ("1 0:1 2:5", "1 0:7", [7, 0, 0]),
        ("1 1:1 3:5", "1", [0, 0, 0]),
    ],
)
def test_indices_align_with_training_and_narrow_files_are_padded(
    write_file, training_text, new_text, expected
):
    _, columns = fit_columns(read_libsvm(write_file(training_text))[0])
    assert_array_equal(columns.read(read_libsvm(write_file(new_text))[0]).toarray(), [expected])


def test_unseen_indices_are_ignored_with_warning(write_file):
    _, columns = fit_columns(read_libsvm(write_file("1 1:1 2:5"))[0])
    with pytest.warns(UserWarning, match="ignored: index '0', '9'"):
        matrix = columns.read(read_libsvm(write_file("1 0:3 2:4 9:1"))[0])
    assert_array_equal(matrix.toarray(), [[0, 4]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 5000000000:1", "exceeds the limit of 10,000,000"),
        ("1 10000001:1", "exceeds the limit of 10,000,000"),
        ("1 1:1\n\n1 2:1 1:1 2:3\n1 1:1", "line 3 contains an index more than once"),
        ("# comment\n1 1:1\n1 2:1 3", "line 3 must be .*'1 2:1 3'"),
        ("1 -1:1", "line 1 must be"),
        ("1 1.5:1", "line 1 must be"),
        ("@relation r\n@data\n{1 2}", "ARFF format"),
        ("1:1 2:1", "numeric label"),
        ("1 1:x", "line 1 .*'x'"),
        ("# nothing", "no rows"),
    ],
)
def test_invalid_file_error_names_cause(write_file, text, message):
    with pytest.raises(ValueError, match=f"rows: .*{message}"):
        read_libsvm(write_file(text))
