from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from probsvm import GPRegressor, SearchOptions, load, save, use_options
from probsvm.inference.fitting.gaussian_process import regression


@parametrize_with_checks([GPRegressor(), GPRegressor("linear")])
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def make_sine_data(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(row_count, 2))
    return X, 5 + np.sin(2 * X[:, 0]) + X[:, 1] / 2 + 0.2 * rng.normal(size=row_count)


X_NEW = 1.5 * make_sine_data(40, seed=9)[0]


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_prediction_matches_kernel_ridge_on_y_minus_the_intercept(kernel):
    X, y = make_sine_data(80)
    weights = np.random.default_rng(0).uniform(0.2, 3, 80)
    model = GPRegressor(kernel, gamma=0.7, scale=False, alpha=0.3).fit(X, y, weights)
    oracle = KernelRidge(0.3, kernel=kernel, gamma=0.7).fit(X, y - model.intercept_, weights)
    assert_allclose(model.predict(X_NEW), oracle.predict(X_NEW) + model.intercept_, atol=1e-7)


@pytest.mark.parametrize("feature_count", [3, 200])
@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_linear_kernel_matches_ridge(feature_count, to_matrix):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, feature_count)) + 2, rng.normal(size=40)
    model = GPRegressor("linear", scale=False, alpha=3).fit(to_matrix(X), y)
    oracle = Ridge(3).fit(X, y)
    assert_allclose(model.coef_, oracle.coef_, atol=1e-9)
    assert model.intercept_ == pytest.approx(oracle.intercept_)
    assert_allclose(model.predict(to_matrix(X + 1)), oracle.predict(X + 1), atol=1e-8)


def test_mean_variance_and_evidence_match_scikit_learn_gaussian_process():
    X, y = make_sine_data(80)
    model = GPRegressor(gamma=0.5, scale=False, alpha=0.01, noise=0.2).fit(X, y)
    covariance = ConstantKernel(4.0) * RBF(1.0) + WhiteKernel(0.04)
    oracle = GaussianProcessRegressor(covariance, optimizer=None).fit(X, y - model.intercept_)
    assert_allclose(model.predict(X_NEW), oracle.predict(X_NEW) + model.intercept_, atol=1e-6)

    # A very broad prior on the intercept is a flat one, apart from its normalizing constant.
    broad = GaussianProcessRegressor(covariance + ConstantKernel(1e6), optimizer=None).fit(X, y)
    assert_allclose(model.predict(X_NEW, True), broad.predict(X_NEW, return_std=True), atol=1e-4)
    flat = broad.log_marginal_likelihood_value_ + np.log(2 * np.pi * 1e6) / 2
    assert model.log_evidence_ == pytest.approx(flat, abs=1e-3)


def test_learned_hyperparameters_maximize_the_evidence():
    X, y = make_sine_data(150)
    model = GPRegressor().fit(X, y)
    best = {"gamma": model.gamma_, "alpha": model.alpha_, "noise": model.noise_}
    assert GPRegressor(**best).fit(X, y).log_evidence_ == pytest.approx(model.log_evidence_)
    assert model.noise_ == pytest.approx(0.2, rel=0.15)
    for name, step in [("gamma", 2), ("alpha", 1.05), ("noise", 1.05)]:
        for factor in (step, 1 / step):
            other = GPRegressor(**best | {name: best[name] * factor}).fit(X, y)
            assert other.log_evidence_ < model.log_evidence_


@pytest.mark.parametrize(("row_count", "max_rank", "exact"), [(300, 2000, True), (3000, 60, False)])
def test_intervals_have_nominal_coverage(row_count, max_rank, exact):
    model = GPRegressor(max_rank=max_rank).fit(*make_sine_data(row_count))
    X, y = make_sine_data(3000, seed=1)
    lower, upper = model.predict_interval(X, 0.9).T
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.9, abs=0.03)
    assert model.exact_ == exact


@pytest.mark.parametrize(("factor", "shift"), [(1, 100), (1e-100, 0), (1e100, 0)])
def test_intervals_are_equivariant_to_scale_and_shift_of_y(factor, shift):
    X, y = make_sine_data(60)
    expected = GPRegressor().fit(X, y).predict_interval(X_NEW)
    transformed = GPRegressor().fit(X, factor * y + shift).predict_interval(X_NEW)
    assert_allclose((transformed - shift) / factor, expected, atol=1e-6)


@pytest.mark.parametrize("weight", [2, 1 / 60])
def test_intervals_are_invariant_to_uniform_weights(weight):
    X, y = make_sine_data(60)
    model = GPRegressor().fit(X, y, np.full(60, weight))
    assert_allclose(model.predict_interval(X_NEW), GPRegressor().fit(X, y).predict_interval(X_NEW))


def test_duplicate_rows_with_varying_targets_count_in_full():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(5000, 1))
    y = rng.random(5000) < 0.3 + 0.4 * X[:, 0]
    assert_allclose(GPRegressor("linear").fit(X, y).predict([[0], [1]]), [0.3, 0.7], atol=0.02)


def test_constant_target_is_predicted_exactly():
    assert_allclose(
        GPRegressor().fit(make_sine_data(20)[0], np.full(20, 7.0)).predict_interval(X_NEW), 7, 1e-6
    )


def test_search_options_limit_the_gamma_search(monkeypatch):
    spy = Mock(wraps=regression.fit_feature_map)
    monkeypatch.setattr(regression, "fit_feature_map", spy)
    with use_options(SearchOptions(gp_regressor_row_count=30)):
        GPRegressor().fit(*make_sine_data(80))
    row_counts = [np.count_nonzero(call.args[2]) for call in spy.call_args_list]
    assert (row_counts[0], row_counts[-1]) == (30, 80)


def test_saved_model_predicts_identically(tmp_path):
    model = GPRegressor().fit(*make_sine_data(40))
    save(model, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(X_NEW, True), model.predict(X_NEW, True))


@pytest.mark.parametrize(
    ("options", "x_factor", "y_factor", "message"),
    [
        ({}, 1, 1e160, "y is too large"),
        ({"kernel": "linear", "scale": False}, 1e160, 1, "scale=True"),
        ({"kernel": lambda X, Z: -X @ Z.T}, 1, 1, "not positive semi-definite"),
    ],
)
def test_invalid_input_raises(options, x_factor, y_factor, message):
    X, y = make_sine_data(20)
    with pytest.raises(ValueError, match=message):
        GPRegressor(**options).fit(x_factor * X, y_factor * y)
