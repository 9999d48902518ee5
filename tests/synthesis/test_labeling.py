"""Synthetic tables from a default fit: rows from its row model, and labels from eq. 10."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import probsvm as ps
from probsvm.cli import main


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def synthesize_beside_signal(columns, size=5000):
    """Return a table of `columns` and one informative column, and a synthetic table like it."""
    rng, table = np.random.default_rng(1), pd.DataFrame(columns)
    table["signal"] = rng.normal(size=len(table))
    fit = ps.fit_map(table, table["signal"] > rng.logistic(size=len(table)))
    return table, ps.sample_dataset(fit, size, seed=0)[0]


def get_rates(column):
    return column.value_counts(normalize=True, dropna=False).sort_index()


def test_skewed_amounts_and_ordinal_levels_keep_range_and_rates(rng):
    cabin_class = rng.choice([1, 2, 3], 900, p=[0.24, 0.21, 0.55])
    fare = (rng.lognormal(size=900) * 80 / cabin_class**2).round(2)
    table, drawn = synthesize_beside_signal({"class": cabin_class, "fare": fare})
    assert drawn["fare"].between(fare.min(), fare.max()).all()
    np.testing.assert_allclose(get_rates(drawn["class"]), get_rates(table["class"]), atol=0.01)
    medians = [frame.groupby("class")["fare"].median() for frame in (drawn, table)]
    np.testing.assert_allclose(*medians, rtol=0.15)


def test_no_value_piles_up_at_a_bound(rng):
    duration = np.append(4, 5 + rng.exponential(260, 2999).astype(int))
    balance = np.append(-3313, (500 * rng.lognormal(sigma=1.3, size=2999)).astype(int))
    _, drawn = synthesize_beside_signal({"duration": duration, "balance": balance}, 3000)
    assert (drawn["duration"] == 4).sum() <= 3
    assert drawn["balance"].isin([balance.min(), balance.max()]).sum() <= 4


def test_rare_class_of_a_skewed_count_keeps_its_rate(rng):
    table = pd.DataFrame({"count": rng.negative_binomial(0.3, 0.1, 4000), "x": rng.random(4000)})
    y = rng.random(4000) < expit(table["count"] / 4 - 5)
    drawn, labels = ps.sample_dataset(ps.fit_map(table, y), 20_000, seed=0)
    assert abs(labels.sum() - 20_000 * y.mean()) <= 1
    assert drawn["count"][labels].mean() == pytest.approx(table["count"][y].mean(), rel=0.15)


def test_table_of_indicators_keeps_its_class_rate_and_groups(rng):
    groups = [np.eye(8, dtype=int)[rng.geometric(0.4, 2000).clip(max=8) - 1] for _ in range(12)]
    table = pd.DataFrame(np.hstack(groups)).add_prefix("a")
    y = table @ rng.normal(size=96) > 2 + rng.logistic(size=2000)
    drawn, labels = ps.sample_dataset(ps.fit_map(table, y), 2000, seed=0)
    assert labels.sum() == y.sum()
    assert (drawn.sum(axis=1) == 12).all()


@pytest.mark.parametrize("levels", [(36, 60), (-1.0, 1.0)])
def test_two_levels_stay_two_levels(levels, rng):
    _, drawn = synthesize_beside_signal({"term": rng.choice(levels, 500)})
    assert set(drawn["term"]) == set(levels)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_two_decimals_stay_two_decimals(container, dtype, rng):
    X = rng.normal(45, 10, (500, 2)).round(2).astype(dtype)
    fit = ps.fit_map(container(X), X[:, 0] > 45 + 10 * rng.logistic(size=500))
    drawn = ps.sample_dataset(fit, 1000, seed=0)[0]
    assert type(drawn) is type(container(X))
    values = np.asarray(drawn).ravel()
    assert values.dtype == dtype
    np.testing.assert_array_equal(values, np.array([f"{value:.2f}" for value in values], dtype))


def test_times_keep_resolution_range_and_dtype(rng):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(366, size=500), "D")
    table, drawn = synthesize_beside_signal(
        {
            "day": days,
            "local": days[::-1].tz_localize("Europe/Paris"),
            "wait": pd.to_timedelta(15 * rng.integers(400, size=500), "min"),
        }
    )
    assert drawn.dtypes.equals(table.dtypes)
    for name, resolution in {"day": "D", "local": "D", "wait": "15min"}.items():
        assert drawn[name].between(table[name].min(), table[name].max()).all()
        assert drawn[name].equals(drawn[name].dt.floor(resolution))


def test_categorical_and_nullable_dtypes_are_kept(rng):
    is_missing = rng.random(500) < 0.2
    table, drawn = synthesize_beside_signal(
        {
            "size": pd.Categorical.from_codes(rng.integers(3, size=500), ["S", "M", "L"], True),
            "flag": pd.Categorical(rng.random(500) < 0.3),
            "visits": pd.Series(rng.poisson(3, 500), dtype="Int64").mask(is_missing),
            "member": pd.Series(rng.random(500) < 0.5, dtype="boolean").mask(is_missing),
        }
    )
    assert drawn.dtypes.equals(table.dtypes)
    assert drawn["visits"].isna().equals(drawn["member"].isna())


def test_many_small_categories_keep_their_rates():
    towns = [f"town {index % 160}" for index in range(2400)]
    _, drawn = synthesize_beside_signal({"town": towns}, 24_000)
    assert set(drawn["town"]) == set(towns)
    assert drawn["town"].value_counts().between(130, 170).all()


def test_table_with_more_features_than_an_elliptical_density_allows():
    postcodes = [f"P{index % 2500}" for index in range(7500)]
    _, drawn = synthesize_beside_signal({"postcode": postcodes}, 7500)
    assert set(drawn["postcode"]) <= set(postcodes)
    assert drawn["postcode"].nunique() > 2300


def test_sentinel_value_keeps_its_rate_and_its_distance(rng):
    ages = np.where(rng.random(1000) < 0.2, 999, rng.integers(18, 90, 1000))
    with pytest.warns(UserWarning, match="999"):
        _, drawn = synthesize_beside_signal({"age": ages})
    assert np.mean(drawn["age"] == 999) == pytest.approx(np.mean(ages == 999), abs=0.01)
    assert not drawn["age"].between(90, 998).any()


@pytest.mark.parametrize(
    ("name", "pattern"), [("contact", "real{}@mail.org"), ("customer_id", "real{}")]
)
def test_repeated_keys_reach_neither_the_output_nor_the_file(name, pattern, rng, tmp_path):
    owners = np.arange(600) % 80
    salary = rng.lognormal(10, 0.5, 80)[owners] + rng.normal(0, 100, 600)
    table = pd.DataFrame({name: [pattern.format(owner) for owner in owners], "salary": salary})
    with pytest.warns(UserWarning, match=name):
        fit = ps.fit_map(table, salary > 25_000 + 5000 * rng.logistic(size=600))
    ps.save(fit, tmp_path / "fit")
    drawn = ps.sample_dataset(ps.load(tmp_path / "fit"), class_counts=(20, 900), seed=0)[0]
    assert drawn[name].is_unique
    assert drawn[name].str.startswith("synthetic-").all()
    with zipfile.ZipFile(tmp_path / "fit") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"salary" in content
    assert pattern.format(17).encode() not in content
    assert sum(value.tobytes() in content for value in salary) <= 2


@pytest.fixture(scope="module")
def truth():
    return ps.SVMJoint(1.5, 0.4, [0.6, 0.8], offset=-0.8)


@pytest.fixture(scope="module")
def fit(truth):
    return ps.fit_map(*ps.sample_dataset(truth, 20_000, seed=0))


@pytest.mark.parametrize("omega", [None, 0.05, 0.95])
def test_labels_have_the_implied_prior_and_follow_eq_10(fit, omega):
    X, y = ps.sample_dataset(fit, 40_000, omega=omega, seed=0)
    omega = omega or fit.omega
    assert abs(np.sum(y == 1) - 40_000 * fit.implied_prior(omega)) <= 1
    scores = X @ fit.w + fit.offset
    log_odds = (1 - omega) * np.maximum(1 + scores, 0) - omega * np.maximum(1 - scores, 0)
    residuals = pd.Series((y == 1) - expit(log_odds)).groupby(pd.qcut(scores, 5), observed=True)
    assert (residuals.mean().abs() < 0.015).all()


@pytest.mark.parametrize("omega", [0.05, 0.95])
def test_rows_at_another_omega_match_the_true_model_at_that_omega(fit, truth, omega):
    expected = ps.SVMJoint(truth.tau, omega, truth.u, offset=truth.offset)
    sources = [(fit, omega), (expected, None), (fit, None)]
    drawn, exact, untilted = (
        ps.sample_dataset(source, 40_000, omega=value, seed=1)[0] @ [0.6, 0.8]
        for source, value in sources
    )
    assert stats.ks_2samp(drawn, exact).statistic < 0.02 < stats.ks_2samp(untilted, exact).statistic


def test_class_counts_are_shuffled_and_preserve_class_distributions(fit):
    X, y = ps.sample_dataset(fit, class_counts=(500, 4500), seed=0)
    rows, labels = ps.sample_dataset(fit, 20_000, seed=1)
    assert np.sum(y == 1) == 4500
    assert np.mean(y[:1000] == 1) == pytest.approx(0.9, abs=0.04)
    assert stats.ks_2samp(X[y == 1, 0], rows[labels == 1, 0]).pvalue > 1e-3


def test_single_rows_have_the_class_prior(fit, rng):
    labels = [ps.sample_dataset(fit, 1, seed=rng)[1][0] == 1 for _ in range(200)]
    assert np.mean(labels) == pytest.approx(fit.class_prior, abs=0.1)


def test_unreachable_class_counts_raise(fit):
    with pytest.raises(ValueError, match="would take more than"):
        ps.sample_dataset(fit, class_counts=(0, 9 * 10**8))


def test_kernel_fit_keeps_a_nonlinear_boundary(rng):
    X = rng.normal(size=(600, 2))
    fit = ps.fit_map(X, np.hypot(*X.T) < 1, kernel="rbf")
    drawn, labels = ps.sample_dataset(fit, 2000, seed=0)
    assert np.mean((np.hypot(*drawn.T) < 1) == labels) > 0.95


def test_command_line_draws_a_saved_fit_at_another_omega(fit, tmp_path, capsys):
    ps.save(fit, tmp_path / "fit")
    assert not main(["sample", str(tmp_path / "fit"), "--omega", "0.9", "--seed", "0"])
    labels = pd.read_csv(io.StringIO(capsys.readouterr().out))["label"]
    assert abs(np.sum(labels == 1) - 1000 * fit.implied_prior(0.9)) <= 1
