import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from probsvm import BayesianSVC, check_model, fit_map
from probsvm.data.columns import fit_columns
from probsvm.data.frames import convert_to_pandas
from probsvm.linalg.matrix import to_dense
from tests.cases import make_binary_blobs
from tests.data.tables import FRAME_BUILDERS, make_mixed_table

COLUMNS = {
    "count": [1, 5, 3],
    "nullable count": [4, None, 2],
    "flag": [True, False, True],
    "nullable flag": [True, None, False],
    "size": [0.5, None, 2.5],
    "price": [Decimal("1.5"), None, Decimal("2.5")],
    "city": ["Oslo", None, "Bern"],
    "day": [date(2024, 1, 31), None, date(2024, 2, 2)],
    "time": [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (0, 6, 12)],
    "duration": [timedelta(hours=12), None, timedelta(days=2)],
    "gene": ["AA", None, "x"],
}
EXPECTED = pd.DataFrame(COLUMNS).astype(
    {"nullable count": "Int64", "nullable flag": "boolean", "gene": "category"}
)
FRAMES = {
    "polars categorical": pl.DataFrame(COLUMNS, schema_overrides={"gene": pl.Categorical}),
    "polars enum": pl.DataFrame(COLUMNS, schema_overrides={"gene": pl.Enum(["x", "AA", "unused"])}),
    "pyarrow": pa.table(COLUMNS | {"gene": pa.array(COLUMNS["gene"]).dictionary_encode()}),
}
FRAMES |= {
    "polars lazy": FRAMES["polars categorical"].lazy(),
    "record batch": FRAMES["pyarrow"].to_batches()[0],
    "ArrowDtype": FRAMES["pyarrow"].to_pandas(types_mapper=pd.ArrowDtype),
    "dict of lists": COLUMNS | {"gene": EXPECTED["gene"]},
    "dict of polars": FRAMES["polars enum"].to_dict(),
    "dict of pyarrow": dict(zip(COLUMNS, FRAMES["pyarrow"].columns, strict=True)),
}


@pytest.mark.parametrize("library", [name for name in FRAMES if name != "dict of lists"])
def test_conversion_keeps_names_dtypes_and_nulls(library):
    frame = convert_to_pandas(FRAMES[library])
    assert list(frame) == list(COLUMNS)
    assert [frame[name].dtype.kind for name in ("day", "time", "duration")] == ["M", "M", "m"]
    names = ["count", "nullable count", "flag", "nullable flag", "size", "city", "gene"]
    pd.testing.assert_frame_equal(frame[names], EXPECTED[names])


@pytest.mark.parametrize("library", FRAMES)
def test_encoding_matches_pandas(library):
    expected_matrix, expected_columns = fit_columns(EXPECTED)
    matrix, columns = fit_columns(FRAMES[library])
    assert columns == expected_columns
    assert_array_equal(matrix, expected_matrix)
    assert_array_equal(
        fit_columns(EXPECTED.iloc[:, ::-1])[1].read(FRAMES[library])[:, -1], [1, 5, 3]
    )


@pytest.mark.parametrize("library", FRAME_BUILDERS)
@pytest.mark.parametrize("seed", range(10))
def test_features_are_equal_in_every_library_and_column_order(library, seed):
    table, rng = make_mixed_table(seed), np.random.default_rng(seed)
    with pytest.warns(UserWarning, match="identifiers or free text: 'user_id'"):
        expected, expected_columns = fit_columns(table)
    training, new_rows = (
        FRAME_BUILDERS[library](table[rng.permutation(list(table))]) for _ in "ab"
    )
    with pytest.warns(UserWarning, match="identifiers or free text: 'user_id'"):
        matrix, columns = fit_columns(training)
    assert sorted(columns.names) == sorted(expected_columns.names)
    order = [columns.names.index(name) for name in expected_columns.names]
    for features in (matrix, columns.read(new_rows)):
        assert_allclose(to_dense(features)[:, order], to_dense(expected), rtol=1e-13)


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"n": ["1", "2", "3"]}, {"n": pl.Categorical}),
        pl.DataFrame({"n": ["1", "2", "3"]}, {"n": pl.Enum(["3", "2", "1"])}),
        pa.table({"n": pa.array(["1", "2", "3"]).dictionary_encode()}),
        pa.table({"n": pa.array([1, 2, 3]).dictionary_encode()}).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
    ],
)
def test_categorical_digits_are_one_hot_encoded(frame):
    matrix, columns = fit_columns(frame)
    assert columns.names == ("n=1", "n=2", "n=3")
    assert_array_equal(matrix, np.eye(3))


@pytest.mark.parametrize("library", FRAME_BUILDERS)
def test_day_first_order_applies_to_new_rows(library):
    build_frame = FRAME_BUILDERS[library]
    _, columns = fit_columns(build_frame(pd.DataFrame({"day": ["13/01/1970", "01/02/1970"]})))
    assert_array_equal(columns.read(build_frame(pd.DataFrame({"day": ["03/02/1970"]}))), [[33]])


def test_conversion_keeps_index_and_does_not_modify_arrow_backed_frame():
    frame = pd.DataFrame({"a": ["x", "y"]}, [7, 3], dtype=pd.ArrowDtype(pa.string()))
    assert convert_to_pandas(frame)["a"].to_dict() == {7: "x", 3: "y"}
    assert isinstance(frame["a"].dtype, pd.ArrowDtype)


def test_structured_array_is_a_table_and_sparse_dictionary_is_a_matrix():
    records = np.ma.array([(1.0, "x"), (9.0, "y"), (3.0, "x")], dtype=[("a", float), ("b", "U1")])
    records["a"][1] = np.ma.masked
    matrix, columns = fit_columns(records)
    assert columns.names == ("a", "a missing", "b=y")
    assert_array_equal(matrix, [[1, 0, 0], [2, 1, 1], [3, 0, 0]])
    assert_array_equal(fit_columns(sparse.dok_array(np.eye(2)))[0].toarray(), np.eye(2))


@pytest.mark.parametrize("dtype", [int, np.float32, np.float64])
def test_masked_value_raises_unless_its_row_has_zero_weight(dtype):
    X = np.ma.masked_equal(np.array([[1, 2], [3, -999], [5, 6]], dtype), -999)
    matrix, columns = fit_columns(X, np.array([1.0, 0.0, 1.0]))
    assert_array_equal(matrix[[0, 2]], [[1, 2], [5, 6]])
    assert_array_equal(columns.read(X[[0, 2]]), [[1, 2], [5, 6]])
    for convert in (fit_columns, columns.read):
        with pytest.raises(ValueError, match=r"column 1, row 1\. .* unmasked"):
            convert(X)


@pytest.mark.parametrize("build_frame", [pl.DataFrame, pa.table])
def test_fits_and_checks_match_pandas(build_frame):
    X, y = make_binary_blobs(60, 60)
    values = {"a": X[:, 0], "b": X[:, 1]}
    frame, expected = build_frame(values), pd.DataFrame(values)
    assert BayesianSVC().fit(frame, y).feature_names_in_.tolist() == ["a", "b"]
    fit = fit_map(frame, y)
    assert_allclose(fit.predict_proba(frame), fit_map(expected, y).predict_proba(expected))
    weights = np.arange(len(y)) % 3
    reports = [repr(check_model(fit, rows, y, sample_weight=weights)) for rows in (frame, expected)]
    assert reports[0] == reports[1]


def test_duplicate_pyarrow_column_names_raise():
    with pytest.raises(ValueError, match="'a'"):
        fit_columns(pa.table([[1, 2], [3, 4]], names=["a", "a"]))


def test_narwhals_is_imported_lazily_and_polars_does_not_need_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import numpy as np, pandas as pd
from probsvm.data.columns import fit_columns
fit_columns(np.eye(2))
fit_columns(pd.DataFrame({"a": [0.5, None], "b": ["x", "y"]}))
assert "narwhals" not in sys.modules
import polars as pl
frame = pl.DataFrame({"a": [1, None], "b": ["x", "y"], "c": ["u", "v"]}).cast({"c": pl.Categorical})
assert fit_columns(frame)[1].names == ("a", "a missing", "b=y", "c=v")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
