import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

import probsvm as ps
from probsvm.data import encoding
from probsvm.data.columns import fit_columns


def make_postcodes(category_count, row_count, seed=0):
    """Return a table whose postcode determines the label, except in 5% of the rows."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(row_count) % category_count
    table = pd.DataFrame({"x": rng.normal(size=row_count), "zip": [f"{c:05}" for c in codes]})
    return table, (codes % 2 == 0) ^ (rng.random(row_count) < 0.05)


@pytest.mark.parametrize("spellings", [["AA", "Aa", "aa"], ["mW", "MW", "kW"]])
def test_frequent_spellings_keep_their_own_class_rates(spellings):
    rates = np.array([0.1, 0.9, 0.5])
    table = pd.DataFrame({"g": [*np.repeat(spellings, 100), "-"]})
    y = np.append(np.arange(100) < 100 * rates[:, None], True)
    probabilities = ps.BayesianSVC().fit(table, y).predict_proba(pd.DataFrame({"g": spellings}))
    assert_allclose(probabilities[:, 1], rates, atol=0.04)


def test_rare_spelling_merges_only_into_a_unique_frequent_one():
    frame = pd.DataFrame({"g": ["mW", "MW", "kW"] * 5 + ["KW", "Mw"]})
    matrix, columns = fit_columns(frame)
    assert columns.names == ("g=kW", "g=MW", "g=Mw", "g=mW")
    assert_array_equal(matrix.sum(axis=0), [6, 5, 1, 5])
    assert_array_equal(columns.read(frame), matrix)
    with pytest.warns(UserWarning, match="unseen categories.*: 'mw'.$"):
        columns.read(pd.DataFrame({"g": ["mw", "kw"]}))


def test_frequency_weights_count_as_occurrences_of_a_spelling():
    frame = pd.DataFrame({"g": ["mW", "MW", "kW"]})
    assert fit_columns(frame, np.full(3, 5.0))[1].names == ("g=kW", "g=MW", "g=mW")


@pytest.mark.parametrize("dtype", [object, "str"])
def test_codes_with_leading_zeros_stay_text(dtype):
    frame = pd.DataFrame({"c": ["01067", "007", "07", "10115", "K1A", None] * 3}, dtype=dtype)
    matrix, columns = fit_columns(frame)
    assert columns.names == ("c=007", "c=01067", "c=07", "c=10115", "c=K1A", "c missing")
    assert_array_equal(columns.read(pd.DataFrame({"c": [1067, 10115]})), matrix[[0, 3]])
    with pytest.warns(UserWarning, match="unseen categories.*: '7'"):
        columns.read(pd.DataFrame({"c": [7]}))
    assert fit_columns(frame[:3])[1].names == ("c=007", "c=01067", "c=07")


@pytest.mark.parametrize("cells", [["0", "10", "7"], ["0.5", "08.5", "07"]])
def test_zero_and_padded_decimals_are_numbers(cells):
    assert_array_equal(fit_columns(pd.DataFrame({"c": cells}))[0][:, 0], np.array(cells, float))


def test_sparse_encoding_matches_sklearn_and_ignores_zero_weight_rows():
    table, _ = make_postcodes(130, 600)
    table.loc[::7, "x"], table.loc[::50, "zip"] = np.nan, None
    weights = np.arange(600) % 9
    matrix, columns = fit_columns(table, weights.astype(float))
    repeated = table.loc[table.index.repeat(weights)]
    expected = np.column_stack(
        [
            SimpleImputer(add_indicator=True).fit_transform(repeated[["x"]]),
            OneHotEncoder().fit_transform(repeated[["zip"]].fillna("last")).toarray(),
        ]
    )
    assert_allclose(matrix.toarray().repeat(weights, axis=0), expected)
    assert_allclose(columns.read(repeated).toarray(), expected)
    assert_allclose(columns.averages, expected.mean(axis=0))


def test_large_encoded_frame_is_sparse_with_the_same_values(monkeypatch):
    table, _ = make_postcodes(20, 200)
    table.loc[::7, "x"], table.loc[::50, "zip"] = np.nan, None
    expected, _ = fit_columns(table)
    monkeypatch.setattr(encoding, "MAX_DENSE_ENTRIES", 1000)
    matrix, columns = fit_columns(table)
    assert_allclose(matrix.toarray(), expected)
    assert_allclose(columns.read(table).toarray(), expected)


def test_memory_is_linear_in_rows_with_missing_and_unseen_categories():
    table, _ = make_postcodes(10_000, 50_000)
    table.loc[::3, "zip"] = None
    tracemalloc.start()
    try:
        matrix, columns = fit_columns(table)
        with pytest.warns(UserWarning, match="unseen categories"):
            unseen = columns.read(table.assign(zip="new"))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sparse.issparse(matrix)
    assert (matrix.nnz, unseen.nnz) == (2 * len(table), len(table))
    assert peak_bytes < 500 * len(table)


@pytest.mark.parametrize(
    "fit_model",
    [ps.fit_map, ps.BayesianSVC().fit, ps.ProbabilisticSVC().fit],
    ids=["fit_map", "BayesianSVC", "ProbabilisticSVC"],
)
def test_300_postcodes_determine_the_label_and_unseen_ones_warn(fit_model, tmp_path):
    ps.save(fit_model(*make_postcodes(300, 3000)), tmp_path / "model")
    model, (table, y) = ps.load(tmp_path / "model"), make_postcodes(300, 3000, seed=1)
    assert np.mean(model.predict(table) == y) == pytest.approx(0.95, abs=0.015)
    with pytest.warns(UserWarning, match="unseen categories.*: '99999'"):
        probabilities = model.predict_proba(pd.DataFrame({"x": [0.0], "zip": ["99999"]}))
    assert_allclose(probabilities, 0.5, atol=0.1)


def test_synthetic_table_has_all_postcodes_at_their_rates():
    table, y = make_postcodes(300, 3000)
    drawn, labels = ps.sample_dataset(ps.fit_map(table, y), 60_000, seed=0)
    assert drawn.index.equals(pd.RangeIndex(60_000))
    assert set(drawn["zip"]) == set(table["zip"])
    assert_allclose(drawn["zip"].value_counts(), 200, rtol=0.4)
    assert np.mean((drawn["zip"].astype(int) % 2 == 0) == labels) > 0.88
