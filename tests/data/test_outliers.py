"""One training value changes a fit little, valid extremes are kept, and sentinels are missing."""

from dataclasses import replace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

import probsvm as ps
from probsvm.data.columns import fit_columns
from probsvm.data.outliers import bound_outliers
from probsvm.models.links import compute_log_odds
from tests.cases import make_binary_blobs

FITS = {
    "fit_map": ps.fit_map,
    "fit_ml": ps.fit_ml,
    "BayesianSVC": lambda X, y, **options: ps.BayesianSVC(**options).fit(X, y),
    "ProbabilisticSVC": lambda X, y, **options: ps.ProbabilisticSVC(**options).fit(X, y),
}
parametrize_fits = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
ignore_sentinel_warning = pytest.mark.filterwarnings("ignore:.*is treated as missing")
ignore_exclusion_warning = pytest.mark.filterwarnings("ignore:Outliers in X exclude")


def bound_rows(X, weights=None):
    weights = np.ones(X.shape[0]) if weights is None else weights
    return bound_outliers(*fit_columns(X, weights), weights)


def insert_values(X, rows=(0,), value=999999.0):
    X = X.copy()
    X[list(rows), 0] = value
    return X


def make_amounts(first_amount):
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(4, 1, 1000)
    y = rng.random(1000) < expit(amounts / 80 - 3)
    amounts[0], y[0] = first_amount, False
    return amounts[:, None], y


def make_ages(sentinel_count=220):
    rng = np.random.default_rng(0)
    ages = rng.integers(18, 90, 1000)
    y = rng.random(1000) < expit((ages - 55) / 10)
    ages[:sentinel_count] = 999
    return ages[:, None], y


@pytest.mark.parametrize("name", ["fit_map", "BayesianSVC"])
@pytest.mark.parametrize("amount", [1000, 2000, 16_000, 1e300])
def test_one_large_amount_barely_flattens_the_tail_of_a_learned_link(name, amount):
    X, y = make_amounts(amount)
    actual, expected = (FITS[name](X[start:], y[start:]) for start in (0, 1))
    rows = [[100], [300], [500], [10_000]]
    assert_allclose(actual.predict_proba(rows), expected.predict_proba(rows), atol=0.05)


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: FITS["fit_map"](X, y, omega=0.5),
        lambda X, y: FITS["BayesianSVC"](X, y, omega=0.5),
        FITS["fit_ml"],
        FITS["ProbabilisticSVC"],
    ],
)
@pytest.mark.parametrize("amount", [2000, 16_000, 17_000, 1e9, 1e300])
def test_one_large_amount_does_not_change_the_trend(fit, amount):
    model = fit(*make_amounts(amount))
    assert model.predict_proba([[500]])[0, 1] == pytest.approx(0.92, abs=0.025)
    probabilities = model.predict_proba(np.geomspace(10, 1e9, 33)[:, None])[:, 1]
    assert np.all(np.diff(probabilities) > -1e-9)
    assert model.predict_proba([[10_000]])[0, 1] > 0.999


@pytest.mark.parametrize("name", ["fit_map", "BayesianSVC", "ProbabilisticSVC"])
@pytest.mark.parametrize("seed", range(6))
def test_moving_one_training_value_changes_probabilities_little(name, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=600), rng.lognormal(0, 0.7, 600), rng.poisson(3, 600)]
    y = rng.random(600) < expit(X @ [1.5, -1, 0.4])
    expected = FITS[name](X, y).predict_proba(X)
    for value in rng.choice([-1, 1], 8) * np.array([2, 5, 10, 20, 50, 1e3, 1e9, 1e300]):
        moved = X.copy()
        moved[rng.integers(600), rng.integers(3)] = value
        assert np.abs(FITS[name](moved, y).predict_proba(X) - expected).mean() < 0.03


def test_weights_and_clipped_values_are_continuous():
    X = make_binary_blobs(100, 100)[0]
    results = [bound_rows(insert_values(X, value=value)) for value in np.geomspace(1, 1e3, 700)]
    weights = np.array([[r.influence[0], r.compute_regression_influence()[0]] for r in results])
    assert_allclose(weights[[0, -1]], [[1, 1], [0.25, 0]])
    assert np.abs(np.diff(weights, axis=0)).max() < 0.025
    assert np.abs(np.diff(np.log([result.clipped[0, 0] for result in results]))).max() < 0.02


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_kernel_classifier_is_robust_to_outlier(kernel):
    X, y = make_binary_blobs(100, 100)
    clean, moved = (ps.BayesianSVC(kernel).fit(rows, y) for rows in (X, insert_values(X)))
    assert np.abs(moved.predict_proba(X) - clean.predict_proba(X)).mean() < 0.02


@pytest.mark.parametrize("estimator_class", [ps.GPRegressor, ps.ProbabilisticSVR])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("value", [100, 1e300])
def test_regressor_excludes_distant_row(estimator_class, kernel, value):
    X = make_binary_blobs(50, 50)[0]
    y = X @ [2.0, -1.0] + 0.1 * np.random.default_rng(1).normal(size=100)
    with pytest.warns(UserWarning, match="exclude 1 of the rows from the fit, first at index 3"):
        model = estimator_class(kernel=kernel).fit(insert_values(X, [3], value), y)
    assert np.abs(model.predict(X) - X @ [2.0, -1.0]).mean() < 0.05


@ignore_exclusion_warning
@pytest.mark.parametrize("value", [10, 15, 20, 1e4])
def test_valid_extreme_value_does_not_bias_regression(value):
    X = insert_values(make_binary_blobs(100, 100)[0], value=value)
    y = X @ [2.0, -1.0] + 0.01 * np.random.default_rng(1).normal(size=200)
    assert_allclose(ps.GPRegressor("linear").fit(X, y).coef_, [2, -1], atol=2e-3)


@pytest.mark.parametrize("name", ["fit_map", "BayesianSVC", "ProbabilisticSVC"])
@pytest.mark.parametrize("typical_count", [0, 3])
def test_rare_class_of_extreme_values_is_learned(name, typical_count):
    rng = np.random.default_rng(0)
    X = insert_values(rng.lognormal(3, 0.6, (1000, 3)), range(5), rng.uniform(5e4, 2e5, 5))
    model = FITS[name](X, np.arange(1000) < 5 + typical_count)
    assert_allclose(model.predict_proba([[20, 20, 20], [1e5, 20, 20]])[:, 1], [0, 1], atol=0.05)


def test_rows_in_other_units_barely_shrink_the_coefficient():
    X, y = make_binary_blobs(300, 300)
    heights = 1.7 + 0.1 * X
    heights[::30, 0] *= 100
    actual, expected = (ps.BayesianSVC().fit(rows, y).coef_[0, 0] for rows in (heights, X))
    assert 0.1 * actual == pytest.approx(expected, rel=0.2)


def generate_valid_columns():
    rng = np.random.default_rng(0)
    yield "normal", rng.normal(size=20_000)
    yield "counts", rng.negative_binomial(0.2, 0.02, 2000)
    yield "a heavy tail", np.append(rng.lognormal(0, 1, 2000), [30, 50, 80, 90, 100])
    yield "a rare word", np.append(rng.random(1999) < 0.005, 40)
    yield "an indicator", 1e6 * (rng.random(2000) < 0.02)
    yield "mostly zero", (rng.random(2000) < 0.1) * rng.integers(100, 105, 2000)
    yield "powers of two", 2 ** rng.integers(0, 11, 2000)
    yield "a distant cluster", rng.integers(0, 30, 2000) + 1000 * (np.arange(2000) % 10 == 0)
    yield "a few rows", np.array([1, 2, 3, 2, 900, 900])


@pytest.mark.parametrize(("name", "column"), list(generate_valid_columns()))
def test_valid_columns_are_unchanged(name, column):
    X = column[:, None].astype(float)
    rows = bound_rows(X)
    assert rows.clipped is X
    assert np.all(rows.influence == 1)


@ignore_sentinel_warning
@given(seed=st.integers(0, 10**6), size=st.sampled_from([20, 300]), outlier_is_zero=st.booleans())
def test_result_is_invariant_to_weights_storage_order_and_units(seed, size, outlier_is_zero):
    rng = np.random.default_rng(seed)
    X = make_binary_blobs(size, size, seed=seed)[0]
    # If the outlier is 0, a sparse matrix does not store it.
    X = insert_values(X + 1000, value=0.0) if outlier_is_zero else insert_values(X)
    X[1:5, 1] = -99_999
    counts = np.append([1, 1, 1], rng.integers(0, 4, size=len(X) - 3))
    order, original = rng.permutation(np.arange(len(X)).repeat(counts)), X.copy()
    expected = bound_rows(X, counts.astype(float))
    repeated, rescaled = bound_rows(sparse.csr_array(X[order])), bound_rows(5 + 1e6 * X[order])
    assert_array_equal(X, original)
    assert expected.influence[0] < 1
    assert expected.columns.sentinels.values[-1] == -99_999
    assert_allclose(repeated.clipped.toarray(), expected.clipped[order], atol=1e-9)
    assert_allclose((rescaled.clipped[:, :2] - 5) / 1e6, expected.clipped[order, :2], atol=1e-9)
    assert_allclose([repeated.influence, rescaled.influence], [expected.influence[order]] * 2)


@parametrize_fits
def test_robust_false_uses_the_values_as_given(fit):
    assert fit(*make_amounts(16_000), robust=False).predict_proba([[500]])[0, 1] < 0.85
    assert np.ptp(fit(*make_ages(), robust=False).predict_proba([[25], [85]])[:, 1]) < 0.1
    with pytest.raises(ValueError, match="robust must be True or False"):
        fit(*make_ages(), robust="no")


@pytest.mark.parametrize(
    "estimator_class",
    [ps.GPRegressor, ps.ProbabilisticSVR, ps.KernelFeatures, ps.SemiSupervisedSVC],
)
def test_other_estimators_take_robust(estimator_class):
    X, y = (values[::5] for values in make_ages())
    with pytest.warns(UserWarning, match="999 occurs in 44 rows"):
        assert estimator_class().fit(X, y).columns_.sentinels
    assert estimator_class(robust=False).fit(X, y).columns_.sentinels is None


def test_unscaled_columns_and_custom_kernels_are_unchanged():
    X, y = (values[::10] for values in make_ages())
    assert ps.BayesianSVC(scale=False).fit(X, y).columns_.sentinels is None
    assert ps.BayesianSVC(lambda A, B: A @ B.T / 1e6).fit(X, y).columns_.sentinels is None


@parametrize_fits
@pytest.mark.parametrize("convert", [np.asarray, np.float32, sparse.csr_array, pd.DataFrame])
def test_frequent_sentinel_leaves_the_effect_of_other_rows(fit, convert, tmp_path):
    X, y = make_ages()
    with pytest.warns(UserWarning, match="value 999 occurs in 220 rows and is treated as missing"):
        ps.save(fit(convert(X), y), tmp_path / "model")
    model, ages = ps.load(tmp_path / "model"), np.array([[25], [40], [85], [998], [1000]])
    assert_allclose(model.predict_proba(convert(ages))[:, 1:], expit((ages - 55) / 10), atol=0.1)


@ignore_sentinel_warning
@pytest.mark.parametrize("count", [3, 220, 900])
def test_sentinel_equals_a_missing_value(count):
    X, y = make_ages(count)
    coded = pd.DataFrame({"age": X[:, 0], "ward": ["a", "b", "c", None] * 250})
    missing = coded.replace(999, np.nan)
    actual, expected = (ps.fit_map(X, y).predict_proba(X) for X in (coded, missing))
    assert_allclose(actual, expected, atol=1e-6)


@ignore_sentinel_warning
@pytest.mark.parametrize("stray", [150, 300, 998, 5000, -1e9])
def test_each_sentinel_is_detected_despite_a_stray_value(stray):
    X = insert_values(make_ages()[0].astype(float), range(500, 550), -999)
    sentinels = bound_rows(insert_values(X, [900], stray)).columns.sentinels
    assert sentinels.values.tolist() == [-999, 999]


def test_missing_values_are_not_outliers_and_get_a_robust_mean():
    X = make_binary_blobs(500, 500)[0]
    frame = pd.DataFrame({"a": insert_values(X, value=1e9)[:, 0], "b": np.arange(1000) % 40 == 1})
    frame = frame.astype(float).assign(c=np.where(frame["b"], "rare", "common"))
    frame.iloc[5::10] = np.nan
    rows = bound_rows(frame)
    assert np.flatnonzero(rows.influence < 1).tolist() == [0]
    assert_allclose(rows.clipped[5::10, 0], frame["a"][1:].mean(), atol=0.02)
    assert_allclose(rows.columns.read(frame), rows.encoded)
    assert rows.columns.read(frame)[0, 0] == 1e9


@ignore_sentinel_warning
@pytest.mark.parametrize("as_frame", [False, True])
def test_synthetic_rows_have_the_sentinel_and_the_range_of_the_inliers(as_frame):
    X, y = make_ages()
    X[500] = 100_000
    fit = ps.fit_map(pd.DataFrame({"age": X[:, 0]}) if as_frame else X, y)
    rows = ps.sample_dataset(replace(fit, row_model=None), 5000, seed=0)[0]
    assert isinstance(rows, pd.DataFrame if as_frame else np.ndarray)
    [ages] = np.asarray(rows).T
    assert np.mean(ages == 999) == pytest.approx(0.22, abs=0.02)
    ages, inliers = ages[ages != 999], X[X < 999]
    assert_allclose([ages.mean(), ages.std()], [inliers.mean(), inliers.std()], rtol=0.1)
    if as_frame:
        assert (ages.min(), ages.max()) == (18, 89)
        features = ps.sample_dataset(fit, 10, seed=0, decode=False)[0]
        assert_array_equal(fit.columns.read(features), features[["age", "age=999"]])


@ignore_sentinel_warning
def test_sentinel_indicator_belongs_to_its_input_column():
    X, y = make_binary_blobs(200, 200)
    X[200:300, 1] = 999
    model = ps.BayesianSVC().fit(pd.DataFrame(X, columns=["a", "b"]), y)
    assert model.columns_.names == ("a", "b", "b=999")
    a, b, indicator = model.encoded_coef_[0]
    assert_allclose(np.abs(model.coef_[0]), [a, np.hypot(b, indicator * np.sqrt(0.25 * 0.75))])


def test_reduced_weights_do_not_change_row_counts():
    X, y = make_binary_blobs(150, 50)
    X, weights = insert_values(X, [0, 1], [1e5, 1e6]), np.append([1, 1], np.full(198, 2.0))
    rate = np.average(y, weights=weights)
    fit = ps.fit_map(X, y, sample_weight=weights)
    assert "reduce the weight of 2 rows" in str(fit)
    assert_allclose([fit.size, fit.class_rate, fit.class_prior], [398, rate, rate], rtol=1e-5)
    assert ps.BayesianSVC().fit(X, y, weights).class_prior_[1] == pytest.approx(rate)
    posterior = ps.sample_posterior(X, y, sample_weight=weights, seed=0)
    assert_array_equal(posterior.constant_data["sample_weight"], weights)
    rows, offset = posterior.constant_data["X"].values, posterior.posterior["offset"].values
    scores = posterior.posterior["w"].values @ rows[0] + offset
    log_odds = compute_log_odds(scores, posterior.posterior["omega"].values)
    assert_allclose(posterior.log_likelihood["y"][..., 0], -np.logaddexp(0, log_odds), atol=1e-9)


def test_estimator_samples_the_posterior_that_it_fitted():
    X, y = make_binary_blobs(100, 100)
    frame = pd.DataFrame(insert_values(X), columns=["a", "b"])
    model = ps.BayesianSVC().fit(frame, y)
    tree = model.sample_posterior(frame[["b", "a"]], y, seed=0)
    w, offset = tree.posterior["w"].values, tree.posterior["offset"].values
    assert_allclose(w.mean(axis=(0, 1)), model.coef_[0], atol=0.15)
    log_odds = compute_log_odds(w @ bound_rows(frame).clipped[0] + offset, model.omega_[0])
    assert_allclose(tree.log_likelihood["y"][..., 0], -np.logaddexp(0, log_odds))


@ignore_sentinel_warning
@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize("sentinel_count", [0, 20])
def test_svm_model_has_the_log_likelihood_of_fit_map(robust, sentinel_count):
    X, y = make_binary_blobs(100, 100)
    X[0, 0], X[90 : 90 + sentinel_count, 1] = 5000, 999
    priors = ps.Priors(tau=dist.HalfNormal(5.0), offset=dist.Normal(0.0, 5.0))
    fit = ps.fit_map(X, y, priors=priors, robust=robust)
    sites = {"w": fit.w, "offset": np.array(fit.offset), "omega": np.array(fit.omega)}
    model = numpyro.handlers.substitute(ps.svm_model, sites)
    site = numpyro.handlers.trace(model).get_trace(X, y, priors=priors, robust=robust)["y"]
    total = site["fn"].log_prob(site["value"]).sum()
    assert float(total) == pytest.approx(fit.log_likelihood, rel=1e-4)
