import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from probsvm.data.columns import fit_columns
from probsvm.linalg.matrix import to_dense

ROW_COUNT = 60
NOISE = np.random.default_rng(0).normal(size=ROW_COUNT)


def build_people():
    return pd.DataFrame(
        {
            "age": [30, None, 50, 40, None, 20],
            "sex": ["f", "m", "m", "f", "f", "f"],
            "port": ["S", "C", None, "Q", "S", "S"],
            "member": [True, False, True, True, False, False],
        }
    )


def test_encoding_matches_sklearn_imputer_and_one_hot_encoder():
    frame = build_people().fillna({"port": "C"})
    matrix, columns = fit_columns(frame)
    expected = np.column_stack(
        [
            SimpleImputer(add_indicator=True).fit_transform(frame[["age"]]),
            OneHotEncoder(drop="if_binary").fit_transform(frame[["sex", "port"]]).toarray(),
            frame["member"],
        ]
    )
    assert columns.names == ("age", "age missing", "sex=m", "port=C", "port=Q", "port=S", "member")
    assert_array_equal(matrix, expected)
    assert_array_equal(columns.read(frame), expected)
    assert columns.notes == (
        "Missing values are imputed with the mean and get an indicator feature: 'age' (2).",
        "Categories are one-hot encoded: 'sex' (2), 'port' (3).",
    )


def test_new_rows_match_by_name_ignoring_order_case_and_padding():
    matrix, columns = fit_columns(build_people())
    new_rows = build_people().iloc[:, ::-1].rename(columns={"sex": " SEX"}).assign(extra="x")
    new_rows["port"] = new_rows["port"].str.lower() + " "
    new_rows["member"] = new_rows["member"].map({True: "TRUE", False: "false"})
    assert_array_equal(columns.read(new_rows), matrix)
    assert_array_equal(columns.read(new_rows.iloc[[2]]), matrix[[2]])


def test_numeric_frame_matches_by_name_and_rejects_duplicates():
    frame = pd.DataFrame({"a": [1.0, 2.0], "A": [3.0, 4.0]})
    matrix, columns = fit_columns(frame)
    assert_array_equal(columns.read(frame[["A", "a"]]), matrix)
    assert_array_equal(columns.read(frame.to_numpy()), matrix)
    with pytest.raises(ValueError, match=r"no column 'A'\. The columns are 'a'"):
        columns.read(frame[["a"]])
    with pytest.raises(ValueError, match="Several columns are named 'a'"):
        columns.read(frame[["a", "A", "a"]])
    with pytest.raises(ValueError, match="Several columns are named 'a'"):
        fit_columns(frame[["a", "a"]])


def test_long_text_column_is_dropped_but_numeric_strings_are_kept():
    indices = np.arange(5000)
    frame = pd.DataFrame({"who": [f"n{i}" for i in indices], "x": (indices / 4).astype(str)})
    with pytest.warns(UserWarning, match="free text: 'who'"):
        assert_array_equal(fit_columns(frame)[0][:, 0], indices / 4)


def test_unseen_categories_and_new_missing_values_are_imputed_with_warning():
    _, columns = fit_columns(build_people()[["sex"]])
    with pytest.warns(UserWarning, match="unseen categories.*: 'x'"):
        assert_allclose(columns.read(pd.DataFrame({"sex": ["x", "m"]})), [[1 / 3], [1]])
    _, columns = fit_columns(pd.DataFrame({"a": [1.0, 3.0]}))
    with pytest.warns(UserWarning, match="no missing values in training but has 1"):
        assert_array_equal(columns.read(pd.DataFrame({"a": [np.nan, 5]})), [[2], [5]])


def test_encoder_accepts_encoded_frame_but_rejects_array():
    matrix, columns = fit_columns(build_people())
    assert_array_equal(columns.read(pd.DataFrame(matrix, columns=columns.names)), matrix)
    with pytest.raises(ValueError, match="needs a data frame with the columns 'age'"):
        columns.read(matrix)


@pytest.mark.parametrize("dtype", ["Int64", "Float64", object, "string"])
def test_numbers_are_parsed_in_every_dtype(dtype):
    matrix, _ = fit_columns(pd.DataFrame({"a": pd.array([1, None, 5], "Int64")}).astype(dtype))
    assert_array_equal(matrix, [[1, 0], [3, 1], [5, 0]])


def test_none_is_missing_in_numeric_column_but_category_in_text_column():
    frame = pd.DataFrame({"a": ["1", " ?", "3 ", "None"], "b": ["None", "x", "y", "n/a"]})
    matrix, columns = fit_columns(frame)
    assert_array_equal(matrix[:, 0], [1, 2, 3, 2])
    assert columns.names[2:] == ("b=None", "b=x", "b=y", "b missing")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*map(str, NOISE[1:]), "oops"], "row 59 is 'oops'"),
        (["1", "2", "3+"] * 20, r"row 2 is '3\+'"),
        ([f"{x:.2f}".replace(".", ",") for x in NOISE], "row 0 is '0,13'"),
        ([f"${1000 + 37 * i:,}" for i in range(ROW_COUNT)], r"row 0 is '\$1,000'"),
        ([f"{i % 15} kg" for i in range(ROW_COUNT)], "row 0 is '0 kg'"),
        ([f"{i % 4}%" for i in range(ROW_COUNT)], "row 0 is '0%'"),
        ([f"0{1 + i % 9}/02/2024" for i in range(ROW_COUNT)], "row 0 is '01/02/2024'"),
        ([*NOISE[1:], np.inf], "infinity in row 59"),
    ],
)
def test_mostly_numeric_column_with_invalid_cell_raises(cells, message):
    with pytest.raises(ValueError, match=f"Column 'a' .*{message}"):
        fit_columns(pd.DataFrame({"x": NOISE, "a": cells}))


def test_category_dtype_is_used_verbatim():
    frame = pd.DataFrame({"n": [1, 2, 3, 1], "gene": ["AA", "Aa", "aa", "aa"]}, dtype="category")
    matrix, columns = fit_columns(frame)
    assert columns.names == ("n=1", "n=2", "n=3", "gene=AA", "gene=Aa", "gene=aa")
    assert_array_equal(columns.read(frame.astype({"n": float, "gene": str})), matrix)
    _, columns = fit_columns(pd.DataFrame({"zip": ["01", "02"]}, dtype="category"))
    assert_array_equal(columns.read(pd.DataFrame({"zip": [2, 1]})), [[1], [0]])


def test_dates_become_days_since_1970():
    frame = pd.DataFrame({"when": ["1970-01-03", "1970-01-01 12:00"]})
    matrix, columns = fit_columns(frame)
    assert_array_equal(matrix, [[2], [0.5]])
    parsed = frame.assign(when=pd.to_datetime(frame["when"], format="ISO8601"))
    assert_array_equal(columns.read(parsed), matrix)
    assert_array_equal(fit_columns(parsed)[0], matrix)
    formatted = pd.DataFrame({"when": ["2 Feb 1970", "January 5, 1970"]})
    assert_array_equal(columns.read(formatted), [[32], [4]])


@pytest.mark.parametrize(("unambiguous", "days"), [("13.01.1970", 31), ("1/13/1970 0:00", 1)])
def test_day_above_twelve_fixes_date_order_for_new_rows(unambiguous, days):
    ambiguous = pd.DataFrame({"when": ["01/02/1970"]})
    matrix, columns = fit_columns(pd.DataFrame({"when": [unambiguous, "01/02/1970"]}))
    assert_array_equal(matrix, [[12], [days]])
    assert_array_equal(columns.read(ambiguous), [[days]])
    with pytest.raises(ValueError, match="invalid or ambiguous"):
        fit_columns(ambiguous)
    with pytest.raises(ValueError, match="invalid or ambiguous"):
        fit_columns(pd.DataFrame({"when": ["13/01/1970", "01/13/1970"]}))


@pytest.mark.parametrize(
    "spelling", ["Sa\u0303o Paulo", "São Paulo.", "'são paulo'", "São\u00a0 Paulo", "Ｓão Paulo"]
)
def test_spelling_variants_match_category_and_column_name(spelling):
    matrix, columns = fit_columns(pd.DataFrame({"São Paulo": ["São Paulo", "Oslo", spelling]}))
    assert_array_equal(matrix, [[1], [0], [1]])
    assert_array_equal(columns.read(pd.DataFrame({spelling: [spelling]})), [[1]])


@pytest.mark.parametrize("cells", [["(0, 10]", "(10, 20]"], ["1.0.2", "1.10.0"]])
def test_intervals_and_versions_are_categories(cells):
    assert fit_columns(pd.DataFrame({"x": cells}))[1].names == (f"x={cells[1]}",)


PERMUTATION = np.random.default_rng(1).permutation(ROW_COUNT)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("PassengerId", PERMUTATION),
        ("passengerid", PERMUTATION),
        ("user_id", PERMUTATION * 977.0),
        ("Unnamed: 0", np.arange(ROW_COUNT)),
        ("Case no.", PERMUTATION + 500),
        ("account number", 1_000_003 + 7919 * PERMUTATION),
        ("NO", PERMUTATION + 1),
        ("index", np.random.default_rng(0).choice(150, ROW_COUNT, replace=False)),
        ("transaction", np.append(PERMUTATION[1:], PERMUTATION[1]) + 7000),
        (1, np.arange(ROW_COUNT) + 1),
        (1, 1_000_003 + 7919 * PERMUTATION),
        ("who", [f"person {i}" for i in PERMUTATION]),
        ("ticket", [f"PC {i}" if i % 4 == 0 else str(1000 + i) for i in range(ROW_COUNT)]),
        ("blank", [None] * ROW_COUNT),
    ],
)
def test_identifiers_are_dropped_with_warning(name, cells):
    with pytest.warns(UserWarning, match=f"Dropped as .*: '{name}'") as caught:
        matrix, columns = fit_columns(pd.DataFrame({name: cells, "x": NOISE}))
    assert columns.notes == (str(caught[0].message),)
    assert (columns.names, columns.input_count) == (("x",), 2)
    assert_array_equal(columns.read(pd.DataFrame({"x": NOISE})), matrix)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("dose", np.arange(ROW_COUNT) + 1),
        ("year", np.arange(ROW_COUNT) + 1960),
        ("atomic number", np.arange(ROW_COUNT) + 1),
        ("patient age", np.arange(ROW_COUNT) + 20),
        ("amount paid", 1_000_003 + 7919 * PERMUTATION),
        ("Id", NOISE),
        ("case number", PERMUTATION % 4),
        ("has_id", PERMUTATION % 2),
        (1, np.arange(ROW_COUNT) + 20),
        (1, 30_000 + 500 * PERMUTATION),
    ],
)
def test_measurements_are_not_identifiers(name, cells):
    matrix, _ = fit_columns(pd.DataFrame({name: cells, "x": NOISE}))
    assert_array_equal(matrix[:, 0], cells)


def test_ambiguous_identifier_is_kept_with_note():
    for frame in ({"dose": np.arange(ROW_COUNT)}, {0: NOISE, 1: 1_000_003 + 7919 * PERMUTATION}):
        matrix, columns = fit_columns(pd.DataFrame(frame))
        assert matrix.shape[1] == len(frame)
        assert "drop them if they are row identifiers" in columns.notes[0]


def test_frame_with_only_identifiers_raises():
    with pytest.raises(ValueError, match=r"No column is left.*identifiers.*'id'"):
        fit_columns(pd.DataFrame({"id": PERMUTATION}))


@pytest.mark.parametrize("name", ["NO", "index", "ID (mm)", "transaction"])
@pytest.mark.parametrize("scale", [100, 300, 10_000, 10**9])
def test_measurements_with_names_of_keys_are_kept(name, scale):
    values = np.random.default_rng(0).gamma(4, scale / 4, 500).round().astype(int)
    matrix, _ = fit_columns(pd.DataFrame({name: values}))
    assert_array_equal(matrix[:, 0], values)


@pytest.mark.parametrize("dtype", [int, float, str])
@pytest.mark.parametrize("group_count", [4, 150])
def test_repeated_entity_ids_are_categories(dtype, group_count):
    frame = pd.DataFrame({"store_id": np.arange(600) % group_count}).astype(dtype)
    matrix, columns = fit_columns(frame)
    expected = pd.get_dummies(frame.astype(int).astype(str), prefix_sep="=")
    assert columns.names == tuple(expected)
    assert_array_equal(to_dense(matrix), expected)
    assert_array_equal(to_dense(columns.read(frame)), expected)


def test_unnamed_key_is_dropped_in_any_column_order():
    frame = pd.DataFrame({2: 1_000_003 + 7919 * PERMUTATION, 1: np.arange(ROW_COUNT)})
    with pytest.warns(UserWarning, match="identifiers or free text: '1'.$"):
        assert fit_columns(frame)[1].names == ("2",)


@given(st.lists(st.integers(0, 3), min_size=6, max_size=6).filter(any), st.permutations(range(6)))
def test_weights_equal_repeated_or_deleted_rows_in_any_order(counts, order):
    frame, weights = build_people().iloc[order], np.array(counts, dtype=float)
    with warnings.catch_warnings(action="ignore"):  # a column may become empty
        matrix, columns = fit_columns(frame, weights)
        expected, repeated = fit_columns(frame.loc[frame.index.repeat(counts)].iloc[::-1])
    assert columns.names == repeated.names
    assert_allclose(matrix.repeat(counts, axis=0), expected[::-1])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
def test_zero_weight_row_may_contain_nan_and_infinity(container):
    X = container(np.array([[1.0, 2.0], [np.inf, np.nan], [3.0, 4.0]]))
    matrix, _ = fit_columns(X, np.array([1.0, 0.0, 1.0]))
    matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
    assert_array_equal(matrix[[0, 2]], [[1, 2], [3, 4]])
    assert np.isfinite(matrix).all()


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, np.ndarray.tolist])
@pytest.mark.parametrize(("value", "description"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_non_finite_array_error_locates_cell(container, value, description):
    X = np.ones((3, 4))
    _, columns = fit_columns(X)
    X[1, 2] = value
    for convert in (fit_columns, columns.read):
        with pytest.raises(ValueError, match=f"{description} in column 2, row 1"):
            convert(container(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_finite_float_input_is_not_copied(dtype, tmp_path):
    X = np.random.default_rng(0).normal(size=(ROW_COUNT, 3)).astype(dtype)
    X[:2, 0] = np.finfo(dtype).max  # their sum overflows
    np.save(tmp_path / "X.npy", X)
    for input_X in (X, np.load(tmp_path / "X.npy", mmap_mode="r"), pd.DataFrame(X / 4)):
        matrix, columns = fit_columns(input_X)
        assert matrix.dtype == dtype
        assert np.shares_memory(matrix, np.asarray(input_X))
        assert np.shares_memory(columns.read(input_X), matrix)


def test_sparse_input_is_not_mutated_or_densified():
    X = sparse.csr_array(([1.0, 2.0, 3.0], np.array([2, 0, 2]), np.array([0, 3, 3])), shape=(2, 3))
    X.data.flags.writeable = X.indices.flags.writeable = False
    matrix, _ = fit_columns(X)
    assert_array_equal(matrix.toarray(), [[2, 0, 4], [0, 0, 0]])
    assert_array_equal(X.indices, [2, 0, 2])
    frame = pd.DataFrame(matrix.toarray()).astype(pd.SparseDtype(float, 0))
    from_frame, columns = fit_columns(frame)
    assert_array_equal(from_frame.toarray(), columns.read(frame[[2, 1, 0]]).toarray())


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d %I:%M %p", "%m/%d/%Y %I:%M:%S%p", "%d/%m/%Y, %H:%M", "%d %b %Y %H:%M:%S UTC"],
)
def test_times_of_day_are_parsed(date_format):
    when = pd.DataFrame({"when": pd.date_range("2024-01-10 00:14", periods=24, freq="25h")})
    formatted = when["when"].dt.strftime(date_format).to_frame()
    assert_allclose(fit_columns(formatted)[0], fit_columns(when)[0], rtol=1e-12)


@pytest.mark.parametrize("cell", ["18-Jan-65", 45323.0, 45323.5])
def test_two_digit_year_or_spreadsheet_serial_raises(cell):
    columns = fit_columns(pd.DataFrame({"when": pd.date_range("2024-01-01", periods=9)}))[1]
    assert columns.read(pd.DataFrame({"when in days": [19723.5]})) == 19723.5
    with pytest.raises(ValueError, match="must contain dates"):
        columns.read(pd.DataFrame({"when": [cell]}))


def test_case_is_significant_if_categories_differ_only_in_case():
    genes = pd.DataFrame({"g": ["AA", "Aa", "aa"] * 4})
    matrix, columns = fit_columns(genes)
    assert_array_equal(matrix, np.tile(np.eye(3), (4, 1)))
    assert_array_equal(columns.read(genes), matrix)
