import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_iris, make_moons
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from probsvm import ProbabilisticSVC, SearchOptions, load, save, use_options
from probsvm.models.links import compute_log_odds
from tests.cases import make_binary_blobs

LIBSVM_OPTIONS = {"calibrate": False, "scale": False}
MOONS, TEST_MOONS = (
    make_moons(400, noise=0.3, random_state=0),
    make_moons(4000, noise=0.3, random_state=1),
)


def compute_moons_loss(model):
    return log_loss(TEST_MOONS[1], model.fit(*MOONS).predict_proba(TEST_MOONS[0]))


@parametrize_with_checks([ProbabilisticSVC(), ProbabilisticSVC(kernel="rbf")])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@given(st.sampled_from(["linear", "poly", "rbf"]), st.sampled_from([0.1, 1, 30]), st.integers(0, 9))
def test_uncalibrated_fit_matches_libsvm(kernel, C, seed):
    X, y = make_binary_blobs(40, 25, seed=seed)
    X, y = X[::-1] + 0.5, y[::-1]
    options = {"C": C, "kernel": kernel, "gamma": 0.4, "coef0": 1.0, "class_weight": {1: 1.7}}
    model, reference = (
        ProbabilisticSVC(**options, **LIBSVM_OPTIONS).fit(X, y),
        SVC(**options, tol=1e-9).fit(X, y),
    )
    assert model.gap_ < 1e-7
    assert_array_equal(model.support_, reference.support_)
    assert_array_equal(model.predict(X), reference.predict(X))
    # LIBSVM keeps its kernel in float32.
    assert_allclose(model.dual_coef_, reference.dual_coef_, atol=2e-3 * C)
    assert_allclose(model.intercept_, reference.intercept_, atol=1e-3)
    assert_allclose(
        model.decision_function(X), reference.decision_function(X), atol=1e-3, rtol=1e-3
    )
    assert hasattr(model, "coef_") == (kernel == "linear")
    if kernel == "linear":
        assert_allclose(model.coef_, reference.coef_, atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_multiclass_pair_scores_match_libsvm(kernel):
    X, y = load_iris(return_X_y=True)
    model = ProbabilisticSVC(1.0, kernel, 0.5, **LIBSVM_OPTIONS).fit(X, y)
    reference = SVC(kernel=kernel, gamma=0.5, tol=1e-9, decision_function_shape="ovo").fit(X, y)
    assert_allclose(model.svm_score(X), -reference.decision_function(X), atol=1e-3)


def test_duals_reconstruct_coef_with_duplicate_and_zero_weight_rows():
    X, y = make_binary_blobs(30, 30)
    X, y, weights = np.vstack([X, X[:40]]), np.append(y, y[:40]), np.arange(100) % 3
    model = ProbabilisticSVC(1.0, **LIBSVM_OPTIONS).fit(X, y, weights)
    assert weights[model.support_].min() > 0
    assert np.all(np.abs(model.dual_coef_) <= weights[model.support_] + 1e-9)
    assert_allclose(model.dual_coef_ @ X[model.support_], model.coef_, atol=1e-6)


def test_unscaled_data_converge_to_a_small_duality_gap():
    model = ProbabilisticSVC(1.0, scale=False).fit(*load_breast_cancer(return_X_y=True))
    assert model.converged_
    assert model.gap_ < 1e-8


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_squared_hinge_minimizes_its_primal(kernel):
    X, y = make_binary_blobs(25, 20)
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.5))
    Z = X if kernel == "linear" else vectors * np.sqrt(values.clip(min=0))

    def compute_primal(theta):
        slack = (1 - (2 * y - 1) * (Z @ theta[1:] + theta[0])).clip(min=0)
        return theta[1:] @ theta[1:] / 2 + 2.0 * slack @ slack

    theta = optimize.minimize(compute_primal, np.zeros(Z.shape[1] + 1)).x
    model = ProbabilisticSVC(2.0, kernel, 0.5, loss="squared_hinge", **LIBSVM_OPTIONS).fit(X, y)
    assert_allclose(model.svm_score(X), Z @ theta[1:] + theta[0], atol=1e-4)
    assert model.gap_ < 1e-8


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_tau_and_the_equivalent_C_give_the_same_svm(kernel):
    X, y = make_binary_blobs(40, 40)
    by_C = ProbabilisticSVC(0.05, kernel, 0.5).fit(X, y)
    by_tau = ProbabilisticSVC(None, kernel, 0.5, tau=by_C.tau_).fit(X, y)
    assert by_tau.tau_ == pytest.approx(by_C.tau_, rel=1e-6)
    assert_allclose(by_tau.svm_score(X), by_C.svm_score(X), atol=1e-5)


def test_tau_above_tau_max_raises():
    with pytest.raises(ValueError, match=r"largest has 2\.\d+.*fit_ml"):
        ProbabilisticSVC(tau=50).fit(*make_binary_blobs(100, 100))


@pytest.mark.parametrize(("calibrate", "link"), [(True, compute_log_odds), ("platt", lambda f: f)])
def test_log_odds_are_the_link_of_an_increasing_affine_score(calibrate, link):
    X, y = make_binary_blobs(100, 100)
    model = ProbabilisticSVC(calibrate=calibrate).fit(X, y)
    (fitted,) = model.calibrations_
    assert fitted.slope > 0
    expected = link(fitted.slope * model.svm_score(X) + fitted.offset)
    assert_allclose(model.decision_function(X), expected)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_uncalibrated_search_gives_accurate_raw_scores(kernel):
    model = ProbabilisticSVC(kernel=kernel, calibrate=False).fit(*make_binary_blobs(60, 40))
    X, y = make_binary_blobs(600, 400, seed=1)
    assert_allclose(model.decision_function(X), model.svm_score(X))
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_uncalibrated_search_has_lower_log_loss_than_a_smaller_C(kernel):
    train, (X, y) = make_binary_blobs(60, 40), make_binary_blobs(600, 400, seed=1)
    model = ProbabilisticSVC(kernel=kernel, calibrate=False).fit(*train)
    underfitted = ProbabilisticSVC(model.C_ / 30, kernel, model.gamma_, calibrate=False).fit(*train)
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, underfitted.predict_proba(X))


def test_learned_balance_discriminates_a_rare_overlapping_class():
    train, (X, y) = make_binary_blobs(950, 50, 0.6), make_binary_blobs(9500, 500, 0.6, seed=1)
    bayes_loss = log_loss(y, special.expit(1.2 * X[:, 0] + np.log(1 / 19)))
    model = ProbabilisticSVC().fit(*train)
    assert log_loss(y, model.predict_proba(X)) < 1.03 * bayes_loss
    refitted = ProbabilisticSVC(model.C_, balance=model.balance_).fit(*train)
    assert_allclose(refitted.coef_, model.coef_, atol=1e-5)
    with pytest.warns(UserWarning, match="constant"):
        unbalanced = ProbabilisticSVC(C=1.0).fit(*train)
    assert_allclose(unbalanced.predict_proba(X)[:, 1], 0.05, atol=0.002)


def test_grouped_splitter_prevents_leakage_from_near_duplicates():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 5)
    X, y = rng.normal(size=(60, 40))[groups] + 0.01 * rng.normal(size=(300, 40)), groups % 2
    for kernel in ("linear", "rbf"):
        ungrouped = ProbabilisticSVC(kernel=kernel).fit(X, y)
        grouped = ProbabilisticSVC(kernel=kernel, cv=GroupKFold(5)).fit(X, y, groups=groups)
        assert ungrouped.predict_proba(X).max() > 0.95
        assert grouped.predict_proba(X).max() < 0.8


def test_time_series_splitter_lowers_confidence_after_concept_drift():
    X, y = make_binary_blobs(300, 300, 2)
    order = np.random.default_rng(0).permutation(600)
    X, y = X[order], np.where(np.arange(600) < 400, y[order], np.arange(600) % 2)
    assert ProbabilisticSVC().fit(X, y).predict_proba(X).max() > 0.9
    splitter = TimeSeriesSplit(2, test_size=100)
    assert ProbabilisticSVC(cv=splitter).fit(X, y).predict_proba(X).max() < 0.7


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_leave_one_out_calibration_matches_five_fold_calibration(loss):
    five_fold_loss = compute_moons_loss(CalibratedClassifierCV(SVC(gamma=2), ensemble=False))
    model = ProbabilisticSVC(1.0, "rbf", 2, scale=False, calibrate="platt", loss=loss)
    assert compute_moons_loss(model) < 1.03 * five_fold_loss


def test_unreliable_leave_one_out_falls_back_to_folds():
    X, y = make_binary_blobs(60, 40)
    model, cross_validated = (
        ProbabilisticSVC(1e8, "poly", 0.5, cv=cv).fit(X, y) for cv in (None, 5)
    )
    assert log_loss(y, model.predict_proba(X)) < 1.1 * log_loss(y, cross_validated.predict_proba(X))


@pytest.mark.parametrize("kernel", ["poly", "rbf"])
def test_learned_kernel_has_lower_loss_than_the_linear_kernel(kernel):
    assert compute_moons_loss(ProbabilisticSVC(kernel=kernel)) < 0.8 * compute_moons_loss(
        ProbabilisticSVC()
    )


def test_subsampled_search_resolves_a_high_frequency_pattern():
    X = np.random.default_rng(0).random((2000, 1))
    y = np.sin(60 * X[:, 0]) > 0
    with use_options(SearchOptions(svc_coarse_row_count=300, svc_fine_row_count=500)):
        model = ProbabilisticSVC(kernel="rbf").fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.95


def test_duplicated_rows_do_not_cause_overconfidence():
    X, y = make_binary_blobs(50, 50, 0.5)
    model = ProbabilisticSVC(kernel="rbf").fit(np.tile(X, (3, 1)), np.tile(y, 3))
    X_test, y_test = make_binary_blobs(1000, 1000, 0.5, seed=1)
    assert log_loss(y_test, model.predict_proba(X_test)) < 0.65


@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_probabilities_match_class_rates_on_binary_columns(noise):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (2000, 2))
    rates = np.where(X.sum(axis=1) == 1, 1 - noise, noise)
    model = ProbabilisticSVC(kernel="rbf").fit(X, rng.random(2000) < rates)
    assert_allclose(model.predict_proba(X)[:, 1], rates, atol=0.04)


@pytest.mark.parametrize("row_count", [1, 2, 3])
def test_rbf_kernel_separates_a_class_of_few_rows(row_count):
    X, y = make_binary_blobs(40, row_count, 3)
    proba = ProbabilisticSVC(kernel="rbf").fit(X, y).predict_proba(X)[:, 1]
    assert proba[y == 1].min() > proba[y == 0].max()
    assert proba[y == 0].mean() < 0.1


def test_named_callable_and_precomputed_kernels_agree():
    X, y = load_iris(return_X_y=True)
    expected = ProbabilisticSVC(None, "rbf", 0.5, scale=False).fit(X, y).predict_proba(X + 0.1)
    function = ProbabilisticSVC(kernel=lambda A, B: rbf_kernel(A, B, 0.5)).fit(X, y)
    assert_allclose(function.predict_proba(X + 0.1), expected, atol=1e-6)
    gram, precomputed = rbf_kernel(X, gamma=0.5), ProbabilisticSVC(kernel="precomputed")
    cross = rbf_kernel(X + 0.1, X, 0.5)
    assert_allclose(precomputed.fit(gram, y).predict_proba(cross), expected, atol=1e-6)
    assert cross_val_score(precomputed, gram.astype(np.float32), y).mean() > 0.93


@pytest.mark.parametrize("kernel", ["poly", "rbf"])
def test_sparse_input_matches_dense_input(kernel):
    X, y = make_binary_blobs(40, 40)
    X = np.column_stack([X.clip(min=0), np.zeros((80, 300))])
    dense = ProbabilisticSVC(None, kernel, 0.3).fit(X, y).predict_proba(X)
    model = ProbabilisticSVC(None, kernel, 0.3).fit(sparse.csr_array(X), y)
    assert_allclose(model.predict_proba(sparse.csr_array(X)), dense, atol=1e-6)
    assert_allclose(model.predict_proba(X), dense, atol=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_fit_above_max_exact_uses_a_low_rank_kernel(loss):
    exact = ProbabilisticSVC(1.0, "rbf", 1.0, loss=loss)
    low_rank = ProbabilisticSVC(1.0, "rbf", 1.0, loss=loss, max_exact=300, max_rank=50)
    assert compute_moons_loss(low_rank) == pytest.approx(compute_moons_loss(exact), rel=0.03)
    assert exact.exact_
    assert not low_rank.exact_
    assert len(low_rank.expansion_.centers) == 50


def test_loaded_kernel_model_returns_identical_probabilities(tmp_path):
    model = ProbabilisticSVC(kernel="rbf").fit(*MOONS)
    save(model, tmp_path / "model")
    assert_array_equal(
        load(tmp_path / "model").predict_proba(MOONS[0]), model.predict_proba(MOONS[0])
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": 1, "tau": 1}, "one of them"),
        ({"tau": 1, "kernel": "rbf"}, "requires gamma"),
        ({"C": -1}, "C must be positive"),
        ({"balance": 2}, "balance must be at most 1"),
        ({"calibrate": "isotonic"}, "calibrate must be"),
        ({"loss": "log"}, "loss must be"),
        ({"cv": KFold(2)}, "never tests some class"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": lambda A, B: -A @ B.T}, "not positive semi-definite"),
    ],
)
def test_invalid_parameters_raise(options, message):
    with pytest.raises(ValueError, match=message):
        ProbabilisticSVC(**options).fit(*make_binary_blobs(10, 10))


def test_groups_without_a_splitter_raises():
    with pytest.raises(ValueError, match="GroupKFold"):
        ProbabilisticSVC().fit(*make_binary_blobs(10, 10), groups=np.arange(20))
