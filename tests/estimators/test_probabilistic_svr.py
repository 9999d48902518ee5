import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from probsvm import GPRegressor, ProbabilisticSVR, load, save

SQUARED = "squared_epsilon_insensitive"


@parametrize_with_checks([ProbabilisticSVR(), ProbabilisticSVR(kernel="rbf", loss=SQUARED)])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def make_wave(size, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(size, 2))
    return X, 5 + np.sin(2 * X[:, 0]) + 3 * X[:, 1] + 0.2 * rng.normal(size=size)


X_TEST, Y_TEST = make_wave(3000, seed=9)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_dual_objective_matches_libsvm(kernel):
    X, y = make_wave(400)
    weights = np.arange(400) % 3 + 0.5
    options = {"C": 2.0, "epsilon": 0.15, "kernel": kernel, "gamma": 0.3, "coef0": 1.0}
    model = ProbabilisticSVR(scale=False, **options).fit(X, y, weights)
    reference = SVR(tol=1e-9, **options).fit(X, y, weights)

    def compute_objective(fitted):
        a, index = fitted.dual_coef_.ravel(), fitted.support_
        gram = pairwise_kernels(X[index], metric=kernel, filter_params=True, gamma=0.3)
        return a @ gram @ a / 2 - a @ y[index] + 0.15 * np.abs(a).sum()

    assert compute_objective(model) == pytest.approx(compute_objective(reference), rel=1e-6)
    assert_allclose(model.predict(X_TEST), reference.predict(X_TEST), atol=5e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_quadratic_loss_at_zero_epsilon_matches_ridge_and_the_gp_mean(kernel):
    X, y = make_wave(80)
    model = ProbabilisticSVR(2.0, 0.0, kernel, 0.5, scale=False, loss=SQUARED).fit(X, y)
    process = GPRegressor(kernel, 0.5, scale=False, alpha=0.25).fit(X, y)
    assert_allclose(model.predict(X_TEST), process.predict(X_TEST), atol=1e-6)
    if kernel == "linear":
        assert_allclose(model.coef_, Ridge(0.25).fit(X, y).coef_)


@pytest.mark.parametrize("loss", ["epsilon_insensitive", SQUARED])
def test_linear_callable_precomputed_and_sparse_agree(loss):
    X, y = make_wave(60)
    options = {"C": 1.0, "epsilon": 0.2, "scale": False, "loss": loss}
    expected = ProbabilisticSVR(**options).fit(X, y).predict(X_TEST)
    for kernel, convert_rows in [
        (lambda A, B: A @ B.T, np.asarray),
        ("precomputed", lambda A: A @ X.T),
        ("linear", sparse.csr_array),
    ]:
        model = ProbabilisticSVR(kernel=kernel, **options).fit(convert_rows(X), y)
        assert_allclose(model.predict(convert_rows(X_TEST)), expected, atol=1e-6)


@pytest.mark.parametrize("loss", ["epsilon_insensitive", SQUARED])
def test_default_fit_estimates_the_noise_and_reaches_nominal_coverage(loss):
    model = ProbabilisticSVR(kernel="rbf", loss=loss).fit(*make_wave(400))
    means, stds = model.predict(X_TEST, return_std=True)
    low, high = model.predict_interval(X_TEST).T
    assert np.std(means - Y_TEST) < 0.225
    assert_allclose(stds, 0.21, rtol=0.15)
    assert 0.87 < np.mean((low < Y_TEST) & (high > Y_TEST)) < 0.93
    assert_allclose(model.predict_distribution(X_TEST).cdf(high), 0.95, atol=1e-4)


def test_default_fit_and_intervals_are_robust_to_outliers():
    X, y = make_wave(300)
    y[::20] += 100
    model = ProbabilisticSVR(kernel="rbf").fit(X, y)
    low, high = model.predict_interval(X_TEST).T
    assert np.std(model.predict(X_TEST) - Y_TEST) < 0.25
    assert np.mean((low < Y_TEST) & (high > Y_TEST)) > 0.9
    assert np.all(high - low < 2 * 0.66)  # twice the width that the noise alone needs


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_fit_is_robust_to_one_extreme_target(kernel):
    X, y = make_wave(100)
    clean, contaminated = (
        ProbabilisticSVR(kernel=kernel).fit(X, t) for t in (y, np.append(1e9, y[1:]))
    )
    assert np.std(contaminated.predict(X_TEST) - Y_TEST) < 1.1 * np.std(
        clean.predict(X_TEST) - Y_TEST
    )
    assert contaminated.noise_.variance < 2 * clean.noise_.variance


def test_extreme_row_on_the_regression_line_preserves_the_slope():
    X, y = make_wave(100)
    X[0, 1], y[0] = 1e5, 3e5
    assert ProbabilisticSVR(robust=False).fit(X, y).coef_[1] == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("shift", "factor"), [(100, 1), (0, 1e160)])
def test_intervals_are_equivariant_to_affine_maps_of_y(kernel, shift, factor):
    X, y = make_wave(60)
    original = ProbabilisticSVR(kernel=kernel).fit(X, y)
    transformed = ProbabilisticSVR(kernel=kernel).fit(X * [1e6, 1], y * factor + shift)
    assert_allclose(
        (transformed.predict_interval(X_TEST * [1e6, 1]) - shift) / factor,
        original.predict_interval(X_TEST),
        atol=1e-5,
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_targets_inside_the_tube_give_a_constant_and_a_warning(kernel):
    X, y = make_wave(30)
    with pytest.warns(UserWarning, match="inside the tube.*constant"):
        model = ProbabilisticSVR(epsilon=50, kernel=kernel).fit(X, y)
    assert_allclose(model.predict(X_TEST), (y.min() + y.max()) / 2)
    assert len(model.support_) == 0
    assert_allclose(ProbabilisticSVR(kernel=kernel).fit(X, np.full(30, 0.1)).predict(X_TEST), 0.1)


def test_fit_above_max_exact_uses_a_low_rank_kernel():
    X, y = make_wave(300)
    options = {"C": 10, "epsilon": 0.1, "kernel": "rbf", "gamma": 0.5}
    exact = ProbabilisticSVR(**options).fit(X, y)
    low_rank = ProbabilisticSVR(max_exact=100, max_rank=80, **options).fit(X, y)
    assert exact.exact_
    assert not low_rank.exact_
    assert_allclose(low_rank.predict(X), exact.predict(X), atol=0.05)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_loaded_model_returns_identical_intervals(tmp_path, kernel):
    model = ProbabilisticSVR(kernel=kernel).fit(*make_wave(40))
    save(model, tmp_path / "svr")
    assert np.array_equal(
        load(tmp_path / "svr").predict_interval(X_TEST), model.predict_interval(X_TEST)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": 0}, "C must"),
        ({"epsilon": -1}, "epsilon must"),
        ({"loss": "huber"}, "loss must"),
        ({"kernel": lambda A, B: -rbf_kernel(A, B)}, "positive semi-definite"),
    ],
)
def test_invalid_parameters_raise(options, message):
    with pytest.raises(ValueError, match=message):
        ProbabilisticSVR(**options).fit(*make_wave(20))
