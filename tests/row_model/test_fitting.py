import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy import stats
from scipy.spatial import KDTree

import probsvm as ps
from probsvm.row_model.fitting import MAX_COLUMNS, fit_row_model
from probsvm.serialization.codec import Decoder, Encoder
from tests.data.tables import FRAME_BUILDERS, make_mixed_table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit_model(table, weights=None):
    row_count = len(table)
    weights = np.ones(row_count) if weights is None else weights
    return fit_row_model(table, np.arange(row_count) % 3 == 0, weights)


def synthesize(table, size=4000, weights=None):
    return fit_model(table, weights).draw(size, np.random.default_rng(1))


def encode_model(model):
    encoder = Encoder()
    return encoder.encode(model), encoder.buffers


@pytest.mark.parametrize("seed", range(3))
def test_mixed_table_keeps_dtypes_ranges_and_missing_rates(seed):
    table = make_mixed_table(seed)
    synthetic = synthesize(table)
    assert synthetic.dtypes.equals(table.dtypes)
    np.testing.assert_allclose(synthetic.isna().mean(), table.isna().mean(), atol=0.003)
    for name in ["size", "NO", "time", "duration"]:
        assert synthetic[name].dropna().between(table[name].min(), table[name].max()).all()
    for name in ["member", "gene", "grade", "zip", "store_id"]:
        rates, expected = (t[name].value_counts(normalize=True) for t in (synthetic, table))
        assert (rates - expected).abs().max(skipna=False) < 0.005


@pytest.mark.parametrize("library", ["polars", "pyarrow", "ArrowDtype"])
def test_other_libraries_give_a_pandas_frame(library):
    table = make_mixed_table(0)[["size", "NO", "gene"]]
    synthetic = synthesize(FRAME_BUILDERS[library](table), 10)
    assert list(synthetic.columns) == list(table.columns)
    assert set(synthetic["gene"].dropna()) <= set(table["gene"])


def test_sparse_columns_become_dense(rng):
    table = pd.DataFrame({"count": rng.poisson(0.2, 500)})
    synthetic = synthesize(table.astype(pd.SparseDtype(int, 0)))
    pd.testing.assert_frame_equal(synthetic, synthesize(table))


@given(st.data(), st.sampled_from(["?", "u1", "i8", "f4", "f8"]), st.integers(0, 300))
def test_array_keeps_its_dtype_and_range(data, dtype, size):
    bounds = {"min_value": -(2.0**100), "max_value": 2.0**100} if dtype[0] == "f" else {}
    shapes = st.tuples(st.integers(1, 40), st.integers(1, 4))
    table = data.draw(hnp.arrays(dtype, shapes, elements=bounds))
    weights = data.draw(hnp.arrays(float, len(table), elements=st.floats(1e-200, 1e100)))
    synthetic = synthesize(table, size, weights)
    assert (synthetic.dtype, synthetic.shape) == (table.dtype, (size, table.shape[1]))
    assert np.all((table.min(axis=0) <= synthetic) & (synthetic <= table.max(axis=0)))


def test_fit_is_deterministic_and_survives_storage(rng):
    table = make_mixed_table(0)
    node, buffers = encode_model(fit_model(table))
    assert (node, buffers) == encode_model(fit_model(table))
    loaded = Decoder({str(i): buffer for i, buffer in enumerate(buffers)}, {}).decode(node)
    pd.testing.assert_frame_equal(loaded.draw(50, np.random.default_rng(1)), synthesize(table, 50))


def test_skewed_marginal_is_reproduced_without_its_values(rng):
    values = rng.lognormal(sigma=1.5, size=2000)
    synthetic = synthesize(values[:, None])[:, 0]
    assert stats.ks_2samp(values, synthetic).statistic < 0.01
    assert synthetic.mean() == pytest.approx(values.mean(), rel=0.03)
    assert np.isin(synthetic, values).mean() < 0.005


def test_resolution_follows_significant_digits(rng):
    values = np.array([float(f"{value:.3g}") for value in rng.uniform(10, 999, 300)])
    synthetic = synthesize(values[:, None])[:, 0]
    assert np.all(synthetic[synthetic > 200] % 1 == 0)
    assert np.array_equal(synthetic, synthetic.round(1))
    assert np.any(synthetic % 1 > 0)


def test_single_rows_keep_their_correlation(rng):
    model = fit_model(rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 1000))
    rows = np.vstack([model.draw(1, rng) for _ in range(200)])
    np.testing.assert_allclose(np.cov(rows.T), [[1, 0.9], [0.9, 1]], atol=0.25)


def test_nonlinear_dependence_is_learned(rng):
    angles, radii = rng.uniform(0, 2 * np.pi, 2000), rng.normal(1, 0.03, 2000)
    synthetic = synthesize(np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]))
    assert np.mean(np.abs(np.hypot(*synthetic.T) - 1) < 0.1) > 0.97


def test_sum_of_skewed_columns_is_nearly_preserved(rng):
    parts = rng.lognormal(size=(1000, 3))
    synthetic = synthesize(np.column_stack([parts, parts.sum(axis=1)]))
    assert np.median(np.abs(synthetic[:, :3].sum(axis=1) / synthetic[:, 3] - 1)) < 0.03


def test_structural_zeros_and_missing_values_hold(rng):
    city = rng.integers(40, size=1500)
    has_loan = rng.random(1500) < 0.3
    table = pd.DataFrame(
        {
            "city": [f"c{index}" for index in city],
            "country": [f"n{index // 5}" for index in city],
            "debt": has_loan * rng.lognormal(size=1500),
            "rate": np.where(has_loan, rng.random(1500), np.nan),
        }
    )
    synthetic = synthesize(table)
    countries = "n" + (synthetic["city"].str[1:].astype(int) // 5).astype(str)
    assert (countries == synthetic["country"]).all()
    assert ((synthetic["debt"] == 0) == synthetic["rate"].isna()).all()


@pytest.mark.parametrize("first_column", [0, 1])
def test_one_hot_groups_stay_mutually_exclusive(first_column, rng):
    rates = 0.7 ** np.arange(14)
    group = np.eye(14)[rng.choice(14, 600, p=rates / rates.sum())][:, first_column:]
    synthetic = synthesize(np.column_stack([rng.normal(size=600), group]))[:, 1:]
    assert set(synthetic.sum(axis=1)) == set(group.sum(axis=1))
    np.testing.assert_allclose(synthetic.mean(axis=0), group.mean(axis=0), atol=0.003)


def test_weights_set_marginals_and_dependence(rng):
    table = rng.normal(size=(3000, 2))
    weights = np.where(table[:, 0] * table[:, 1] > 0, 9.0, 1.0) * np.where(table[:, 0] > 0, 3, 1)
    synthetic = synthesize(table, weights=weights)
    assert np.mean(synthetic[:, 0] > 0) == pytest.approx(0.75, abs=0.02)
    assert np.mean(synthetic[:, 0] * synthetic[:, 1] > 0) == pytest.approx(0.9, abs=0.03)


def test_rows_of_weight_zero_are_ignored(rng):
    table = make_mixed_table(0)
    is_positive, weights = rng.random(400) < 0.5, 1.0 * (np.arange(400) < 300)
    expected = fit_row_model(table[:300], is_positive[:300], weights[:300])
    assert encode_model(fit_row_model(table, is_positive, weights)) == encode_model(expected)


def test_subsample_keeps_rare_categories_and_the_rare_class(rng):
    row_count = 60_000
    is_positive = np.arange(row_count) < 60
    kind = np.where(np.arange(row_count) < row_count - 3, "common", "rare")
    table = pd.DataFrame({"kind": kind, "a": rng.random(row_count) + is_positive})
    table["b"] = rng.random(row_count) + is_positive
    with ps.use_options(ps.RowModelOptions(max_cells=1)):
        synthetic = fit_row_model(table, is_positive, np.ones(row_count)).draw(row_count, rng)
    assert 1 <= (synthetic["kind"] == "rare").sum() <= 5
    assert 45 <= ((synthetic["a"] > 1) & (synthetic["b"] > 1)).sum() <= 65


def test_synthetic_rows_are_no_nearer_to_training_rows_than_to_new_rows(rng):
    table, holdout = rng.normal(size=(2, 1000, 6)) @ rng.normal(size=(6, 6))
    synthetic = synthesize(table)
    distances = [KDTree(rows).query(synthetic)[0] for rows in (table, holdout)]
    assert np.mean(distances[0] < distances[1]) < 0.58


def test_model_stores_no_keys_and_few_training_values(rng):
    salaries = rng.lognormal(size=600)
    emails = pd.Categorical([f"person{index % 80}@mail.org" for index in range(600)])
    node, buffers = encode_model(fit_model(pd.DataFrame({"to": emails, "salary": salaries})))
    assert "person" not in str(node)
    stored = b"".join(buffers)
    assert sum(salary.tobytes() in stored for salary in salaries) <= 2


def test_too_many_columns_raise():
    with pytest.raises(ValueError, match="at most 1,000 columns, but X has 1,001"):
        fit_model(np.zeros((3, MAX_COLUMNS + 1)))


def test_corrupt_trees_raise(rng):
    model = fit_model(rng.normal(size=(50, 1)))
    forest = model.columns[1].ranks.forest
    with pytest.raises(ValueError, match="cycle"):
        dataclasses.replace(forest, children=np.zeros_like(forest.children))
    forest.roots[:] = 10**6
    with pytest.raises(IndexError):
        model.draw(1, rng)


def test_import_does_not_load_jax():
    code = "import sys, probsvm.row_model.fitting; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
