import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import probsvm as ps
from tests.cases import make_binary_blobs
from tests.compilations import record_compilations


@pytest.fixture(scope="module")
def joint():
    return ps.SVMJoint(2.0, 0.3, [0.6, 0.8], ps.Gaussian(1.5), offset=-3.0)


def test_draws_match_svm_joint_sample(joint):
    X, y = ps.sample_dataset(joint, 150_000, seed=0)
    other, labels = ps.unpack(np.asarray(joint.sample(jax.random.key(0), (20_000,))))
    assert (X.shape, X.dtype) == ((150_000, 2), np.float64)
    assert len(np.unique(X[:, 1])) == len(X)
    for direction in ([0.6, 0.8], [0.8, -0.6]):
        assert stats.ks_2samp(y * (X @ direction), labels * (other @ direction)).pvalue > 1e-3


def test_seed_is_reproducible_and_no_size_recompiles(joint):
    first = ps.sample_dataset(joint, 100, seed=1)[0]
    with record_compilations() as compiled:
        np.testing.assert_array_equal(first, ps.sample_dataset(joint, 100, seed=1)[0])
        assert not np.isin(first, ps.sample_dataset(joint, 333, seed=2)[0]).any()
    assert compiled == []
    with record_compilations() as compiled:
        jax.jit(lambda x: x + 1)(1)
    assert len(compiled) == 1


def test_class_counts_preserve_class_distributions(joint):
    X, y = ps.sample_dataset(joint, class_counts=(1000, 3000), seed=0)
    unconditioned, labels = ps.sample_dataset(joint, 20_000, seed=1)
    assert np.sum(y == 1) == 3000
    assert 0.6 < np.mean(y[:200] == 1) < 0.9
    assert stats.ks_2samp(X[y == 1, 0], unconditioned[labels == 1, 0]).pvalue > 1e-3


def test_omega_replaces_that_of_the_distribution(joint):
    other = ps.SVMJoint(2.0, 0.8, [0.6, 0.8], ps.Gaussian(1.5), offset=-3.0)
    X, y = ps.sample_dataset(joint, 1000, omega=0.8, seed=0)
    expected_X, expected_y = ps.sample_dataset(other, 1000, seed=0)
    np.testing.assert_allclose(X, expected_X, atol=1e-4)
    np.testing.assert_array_equal(y, expected_y)


@pytest.mark.parametrize("convert", [np.asarray, lambda X: pd.DataFrame(X).round().astype(int)])
def test_fit_with_h_has_the_implied_prior_at_omega(convert):
    X, y = ps.sample_dataset(ps.SVMJoint(0.5, 0.5, [1.0, 1.0], ps.Gaussian(4.0)), 2000, seed=0)
    fit = ps.fit_map(convert(X), y, h=ps.Gaussian(4.0))
    labels = ps.sample_dataset(fit, 20_000, omega=0.1, seed=0)[1]
    assert fit.implied_prior(0.1) > 0.55
    assert np.mean(labels == 1) == pytest.approx(fit.implied_prior(0.1), abs=0.012)


def test_fit_yields_its_labels():
    X, y = make_binary_blobs(50, 50, 2)
    fit = ps.fit_map(X, np.where(y, "a", "b"), pos_label="a")
    drawn, labels = ps.sample_dataset(fit, 110, class_counts={"a": 100, "b": 10}, seed=0)
    assert np.sum(labels == "a") == 100
    assert drawn[labels == "a", 0].mean() > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "as size or as class_counts"),
        ({"size": 2.5}, "size must be an integer"),
        ({"size": 10**10}, "at most"),
        ({"size": 5, "omega": 1}, "omega must lie strictly between 0 and 1"),
        ({"size": 5, "omega": [0.2, 0.3]}, "omega must be one number"),
        ({"size": 5, "class_counts": (1, 2)}, "sums to 3"),
        ({"class_counts": {"x": 1}}, r"each of \[-1, 1\]"),
        ({"class_counts": (0, 9 * 10**8)}, "would take more than"),
    ],
)
def test_invalid_arguments_raise(joint, arguments, message):
    with pytest.raises(ValueError, match=message):
        ps.sample_dataset(joint, **arguments)


def test_batched_distribution_raises():
    with pytest.raises(ValueError, match="batch shape"):
        ps.sample_dataset(ps.SVMJoint([1.0, 2.0], 0.5, [1.0]), 5)


def fit_without_row_model(*arguments, **keywords):
    """Return a fit that decodes its elliptical density, as one from a file of format 1 does."""
    return dataclasses.replace(ps.fit_map(*arguments, **keywords), row_model=None, free_h=None)


@pytest.fixture(scope="module")
def customers():
    rng = np.random.default_rng(0)
    plan = rng.choice(["basic", "free", "pro"], 3000, p=[0.6, 0.35, 0.05])
    table = pd.DataFrame(
        {
            "plan": plan,
            "paper": rng.choice(["no", "yes"], 3000, p=[0.8, 0.2]),
            "age": np.where(rng.random(3000) < 0.1, np.nan, rng.normal(40, 5, 3000)),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=3000), "D"),
        }
    )
    y = pd.Series(np.where(rng.random(3000) < np.where(plan == "free", 0.5, 0.1), "churn", "stay"))
    return table, y, fit_without_row_model(table, y)


def test_series_of_class_counts_is_indexed_by_label(customers):
    _, y, fit = customers
    assert list(y.value_counts().index) == ["stay", "churn"]
    drawn = ps.sample_dataset(fit, class_counts=y.value_counts(), seed=np.random.RandomState(0))[1]
    assert np.sum(drawn == "churn") == np.sum(y == "churn")
    with pytest.raises(ValueError, match="for each of"):
        ps.sample_dataset(fit, class_counts=pd.Series([5, 5]))


def test_decoded_table_matches_training_statistics(customers):
    table, y, fit = customers
    drawn, labels = ps.sample_dataset(fit, 20_000, seed=0)
    assert list(drawn.columns) == list(table.columns)
    for name in ("plan", "paper"):
        for category, frequency in table[name].value_counts(normalize=True).items():
            assert np.mean(drawn[name] == category) == pytest.approx(frequency, abs=0.015)
    assert drawn["age"].isna().mean() == pytest.approx(table["age"].isna().mean(), abs=0.01)
    assert abs(drawn["joined"].mean() - table["joined"].mean()) < pd.Timedelta(days=10)
    expected = np.mean(y[table["plan"] == "free"] == "churn")
    assert np.mean(labels[drawn["plan"] == "free"] == "churn") == pytest.approx(expected, abs=0.03)
    assert len(ps.sample_dataset(fit, 1, seed=0)[0]) == 1

    residuals = pd.Series((labels == "stay") - fit.predict_proba(drawn)[:, 1]).groupby(
        drawn["plan"].astype(str)
    )
    assert all(residuals.mean().abs() < 3 * residuals.sem())

    features = ps.sample_dataset(fit, 10, seed=0, decode=False)[0]
    assert list(features.columns) == list(fit.coefficients.index)


def test_integer_columns_keep_dtype_range_and_mean(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "smoker": rng.random(3000) < 0.1,
            "sex": rng.integers(1, 3, 3000),
            "children": rng.poisson(0.4, 3000),
            "floor": rng.integers(-2, 9, 3000).astype(float),
            "wing": 7,
            "height": rng.normal(170, 8, 3000),
        }
    )
    y = rng.random(3000) < 0.2 + 0.5 * table["smoker"]
    ps.save(fit_without_row_model(table, y), tmp_path / "fit")
    drawn, labels = ps.sample_dataset(ps.load(tmp_path / "fit"), 20_000, seed=0)
    assert drawn.dtypes.equals(table.dtypes)
    for name in table.columns[:-1]:
        assert set(drawn[name]) <= set(table[name])
        assert abs(drawn[name].mean() - table[name].mean()) <= 0.03 * table[name].std()
    assert drawn["height"].nunique() == len(drawn)
    assert labels[drawn["smoker"]].mean() == pytest.approx(0.7, abs=0.06)


def test_integer_range_ignores_missing_values_and_zero_weight_rows():
    rng = np.random.default_rng(0)
    visits = pd.Series(rng.poisson(2, 500), dtype="Int64").mask(rng.random(500) < 0.2)
    table = pd.DataFrame({"visits": visits, "rooms": np.append(-0.5, rng.integers(1, 4, 499))})
    fit = fit_without_row_model(table, rng.random(500) < 0.4, sample_weight=np.arange(500) > 0)
    drawn = ps.sample_dataset(fit, 5000, seed=0)[0]
    assert set(drawn["rooms"]) == {1, 2, 3}
    assert set(drawn["visits"].dropna()) <= set(range(visits.max() + 1))
    assert drawn["visits"].isna().mean() == pytest.approx(visits.isna().mean(), abs=0.02)


def test_missing_values_preserve_variance_and_numeric_categories_keep_dtype():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    size = pd.Categorical(rng.choice([1, 2, 10], 4000))
    table = pd.DataFrame({"x": np.where(rng.random(4000) < 0.6, np.nan, x), "size": size})
    drawn = ps.sample_dataset(
        fit_without_row_model(table, x > rng.logistic(size=4000)), 20_000, seed=0
    )[0]
    assert drawn["x"].std() == pytest.approx(table["x"].std(), rel=0.03)
    assert drawn["size"].dtype == size.dtype


def test_sample_dataset_does_not_depend_on_the_default_jax_generator():
    # Code that was compiled under the default generator would hide a failure.
    jax.clear_caches()
    joint = ps.SVMJoint(2.0, 0.5, [1.0, 1.0])
    with jax.default_prng_impl("rbg"):
        X, _ = ps.sample_dataset(joint, 200, seed=0)
    np.testing.assert_array_equal(X, ps.sample_dataset(joint, 200, seed=0)[0])
