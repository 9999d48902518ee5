from functools import partial
from unittest.mock import Mock

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from probsvm import BayesianSVC, SearchOptions, use_options
from probsvm.inference.fitting.gaussian_process import classification
from probsvm.models.links import compute_log_odds
from tests.cases import make_binary_blobs

SAMPLE_DIMS = ["chain", "draw"]


@parametrize_with_checks([BayesianSVC(), BayesianSVC("rbf", link="logistic")])
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def make_noisy_circles(row_count, seed=0):
    return make_circles(row_count, noise=0.15, factor=0.5, random_state=seed)


def draw_asymmetric_labels(row_count, omega, seed=0):
    """Return X, labels from eq. 10, and the true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 1))
    probabilities = special.expit(compute_log_odds(5 * X[:, 0], omega))
    return X, rng.random(row_count) < probabilities, probabilities


@pytest.mark.parametrize(("link", "omega"), [("hinge", 0.5), ("hinge", 0.3), ("logistic", 0.3)])
@pytest.mark.parametrize(
    ("rows_per_class", "shift", "tolerance"),
    [(300, 0.5, 0.01), (15, 1, 0.02), (15, 3, 0.05)],
)
def test_posterior_matches_grid_integration(link, omega, rows_per_class, shift, tolerance):
    # The last case is separable, and its posterior is far from Gaussian.
    X, y = make_binary_blobs(rows_per_class, rows_per_class, shift)
    x, x_new = X[:, 0], np.array([-3, -1, 0.2, 2])
    model = BayesianSVC(scale=False, link=link, omega=omega, prior_scale=2).fit(x[:, None], y)

    apply_link = partial(compute_log_odds, omega=omega) if link == "hinge" else np.asarray
    upper_limit = 14 if rows_per_class < 100 else 2
    axis = np.linspace(-upper_limit, upper_limit, 141)
    w, b = (values.reshape(-1, 1) for values in np.meshgrid(axis, axis))
    joint = special.log_expit((2 * y - 1) * apply_link(w * x + b)).sum(axis=1)
    joint += stats.norm.logpdf(w[:, 0], scale=2)
    posterior, proba = special.softmax(joint), special.expit(apply_link(w * x_new + b))

    evidence = special.logsumexp(joint) + 2 * np.log(axis[1] - axis[0])
    assert model.log_evidence_ == pytest.approx(evidence, abs=12 * tolerance)
    assert model.coef_[0, 0] == pytest.approx(posterior @ w[:, 0], rel=3 * tolerance)
    assert_allclose(model.predict_proba(x_new[:, None])[:, 1], posterior @ proba, atol=tolerance)
    bounds = np.quantile(proba, [0.1, 0.9], axis=0, weights=posterior, method="inverted_cdf")
    assert_allclose(
        model.predict_proba_interval(x_new[:, None], 0.8)[:, 1], bounds.T, atol=3 * tolerance
    )


def test_omega_is_recovered_and_improves_the_probabilities():
    X, y, probabilities = draw_asymmetric_labels(10_000, 0.2)
    learned, fixed = BayesianSVC().fit(X, y), BayesianSVC(omega=0.5).fit(X, y)
    assert learned.omega_ == pytest.approx([0.2], abs=0.03)
    assert fixed.omega_.tolist() == [0.5]
    assert BayesianSVC(link="logistic").fit(X, y).omega_ is None
    errors = [np.abs(m.predict_proba(X)[:, 1] - probabilities).mean() for m in (learned, fixed)]
    assert errors[0] < errors[1] / 3


def test_each_pair_of_classes_has_its_own_omega():
    (X, y, _), far = draw_asymmetric_labels(3000, 0.2), np.linspace(20, 21, 50)[:, None]
    model = BayesianSVC(robust=False).fit(np.vstack([X, far]), np.append(y, [2] * 50))
    assert model.omega_[0] == pytest.approx(0.2, abs=0.05)
    assert np.all(model.omega_[1:] > 0.3)


def test_intervals_include_the_uncertainty_of_omega():
    x_new, is_covered = np.array([[-1.5], [-0.4], [0.4], [1.5]]), []
    expected = special.expit(compute_log_odds(5 * x_new[:, 0], 0.3))
    for seed in range(150):
        model = BayesianSVC().fit(*draw_asymmetric_labels(2000, 0.3, seed)[:2])
        lower, upper = model.predict_proba_interval(x_new)[:, 1].T
        is_covered.append((lower < expected) & (expected < upper))
    assert_allclose(np.mean(is_covered, axis=0), 0.9, atol=0.06)


@pytest.mark.parametrize("omega", [0, 1, -0.2, np.nan])
def test_omega_outside_the_open_unit_interval_raises(omega):
    with pytest.raises(ValueError, match="omega"):
        BayesianSVC(omega=omega).fit(*make_binary_blobs(10, 10))


def test_logistic_link_matches_penalized_logistic_regression():
    X, y = make_binary_blobs(1000, 1000)
    model = BayesianSVC(scale=False, link="logistic", prior_scale=0.1).fit(X, y)
    # Sample weights of prior_scale² are equivalent to C = prior_scale².
    oracle = LogisticRegression(tol=1e-10).fit(X, y, sample_weight=np.full(2000, 0.01))
    assert_allclose(model.coef_, oracle.coef_, atol=1e-3)
    assert_allclose(model.predict_proba(X), oracle.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize("row_count", [40, 2000])
def test_evidence_is_maximal_near_the_learned_prior_scale(row_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 12))
    y = X @ rng.normal(size=12) + 3 * rng.normal(size=row_count) > 0
    model = BayesianSVC(omega=0.5).fit(X, y)
    for factor in (0.4, 2.5):
        other = BayesianSVC(omega=0.5, prior_scale=factor * model.prior_scale_[0]).fit(X, y)
        assert other.log_evidence_ < model.log_evidence_


def test_separable_data_has_low_log_loss():
    rng = np.random.default_rng(0)
    X = np.eye(30)[rng.integers(30, size=(2000, 3))].sum(axis=1)
    y = X[:, :10].sum(axis=1) > 0
    model = BayesianSVC().fit(X[:1500], y[:1500])
    assert log_loss(y[1500:], model.predict_proba(X[1500:])) < 0.01


def test_uninformative_features_predict_the_class_prior():
    X, y = make_binary_blobs(750, 250, shift=0)
    assert np.abs(BayesianSVC().fit(X, y).predict_proba(X)[:, 1] - 0.25).mean() < 0.02


def test_normalized_weights_equal_unit_weights():
    X, y = make_binary_blobs(50, 50)
    model = BayesianSVC().fit(X, y, sample_weight=np.full(100, 0.01))
    assert_allclose(model.predict_proba(X), BayesianSVC().fit(X, y).predict_proba(X), atol=1e-9)


def test_primal_span_and_diagonal_linear_fits_agree():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(160, 150)) * (rng.random((160, 150)) < 0.2)
    y = X[:, :20].sum(axis=1) > 0
    # Columns of zeros change nothing, except that they trigger the fit in the span of the rows.
    padded = np.hstack([X, np.zeros((160, 100))])
    primal = BayesianSVC(prior_scale=0.5).fit(X[:100], y[:100])
    span = BayesianSVC(prior_scale=0.5).fit(padded[:100], y[:100])
    diagonal = BayesianSVC(prior_scale=0.5, max_rank=50).fit(X[:100], y[:100])

    assert (primal.exact_, span.exact_, diagonal.exact_) == (True, True, False)
    assert_allclose(span.coef_[:, :150], primal.coef_, atol=1e-6)
    assert_allclose(span.predict_proba(padded), primal.predict_proba(X), atol=1e-6)
    assert span.log_evidence_ == pytest.approx(primal.log_evidence_)
    assert_allclose(diagonal.coef_, primal.coef_, atol=0.05 * np.abs(primal.coef_).max())
    assert diagonal.log_evidence_ == pytest.approx(primal.log_evidence_, abs=1)


def test_rare_noise_columns_do_not_cause_underconfidence():
    rng = np.random.default_rng(0)
    y = np.arange(2400) % 2
    common = rng.poisson(np.exp(0.15 * np.outer(2 * y - 1, rng.normal(size=100))))
    X = sparse.hstack([common, sparse.random_array((2400, 20_000), density=0.003, rng=rng) > 0])
    X = X.tocsr().astype(float)
    log_odds = BayesianSVC().fit(X[:1200], y[:1200]).decision_function(X[1200:])
    loss, sharpened_loss = (log_loss(y[1200:], special.expit(k * log_odds)) for k in (1, 1.5))
    assert loss < 1.03 * sharpened_loss


def test_unseen_word_adds_similar_variance_to_a_word_seen_once():
    X, y = make_binary_blobs(300, 300)
    model = BayesianSVC().fit(np.hstack([X, np.eye(600, 50), np.zeros((600, 1))]), y)
    rows = np.hstack([np.zeros((2, 51)), np.eye(2)])
    seen_width, unseen_width = np.ptp(
        special.logit(model.predict_proba_interval(rows)[:, 1]), axis=1
    )
    assert 0.9 * seen_width < unseen_width < 3 * seen_width


@pytest.mark.parametrize("class_count", [2, 4])
def test_intervals_narrow_with_more_rows(class_count):
    rng = np.random.default_rng(0)
    y = np.arange(4000) % class_count
    X = rng.normal(size=(4000, 2)) + y[:, None]
    small_model, large_model = BayesianSVC().fit(X[:60], y[:60]), BayesianSVC().fit(X, y)
    wide, narrow = (
        small_model.predict_proba_interval(X[:50]),
        large_model.predict_proba_interval(X[:50]),
    )
    assert narrow.shape == (50, class_count, 2)
    assert np.diff(narrow).mean() < np.diff(wide).mean() / 4
    proba = large_model.predict_proba(X[:50])
    assert np.all((narrow[..., 0] < proba) & (proba < narrow[..., 1]))


def test_evidence_selects_the_kernel():
    kernels = ["linear", "rbf"]
    circles_model = BayesianSVC(kernels).fit(*make_noisy_circles(150))
    assert circles_model.kernel_ == "rbf"
    assert not hasattr(circles_model, "coef_")
    assert circles_model.score(*make_noisy_circles(500, seed=1)) > 0.92
    blobs_model = BayesianSVC(kernels, gamma=5).fit(*make_binary_blobs(75, 75))
    assert (blobs_model.kernel_, blobs_model.gamma_) == ("linear", None)


def test_evidence_is_maximal_near_the_learned_gamma():
    X, y = make_noisy_circles(150)
    model = BayesianSVC("rbf").fit(X, y)
    for factor in (1 / 30, 8):
        other = BayesianSVC("rbf", factor * model.gamma_).fit(X, y)
        assert other.log_evidence_ < model.log_evidence_


def test_rbf_intervals_are_wide_far_from_the_training_rows():
    model = BayesianSVC("rbf", gamma=1).fit(*make_noisy_circles(150))
    center, far = np.diff(model.predict_proba_interval([[0, 0], [30, 30]])[:, 1])
    assert center < 0.25 < 0.6 < far


def test_named_callable_and_precomputed_kernels_agree():
    (X, y), (x_new, _) = make_noisy_circles(80), make_noisy_circles(20, seed=1)
    y[:20] = 2
    expected = BayesianSVC("rbf", gamma=0.5, scale=False).fit(X, y).predict_proba(x_new)
    assert_allclose(BayesianSVC(rbf_kernel).fit(X, y).predict_proba(x_new), expected, atol=1e-4)
    precomputed = BayesianSVC("precomputed").fit(rbf_kernel(X), y)
    assert_allclose(precomputed.predict_proba(rbf_kernel(x_new, X)), expected, atol=1e-4)


def test_low_rank_fit_is_accurate_and_sets_exact_false():
    X, y = make_noisy_circles(2500)
    y[0] = 2
    model = BayesianSVC("rbf", max_rank=30).fit(X, y)
    assert not model.exact_
    assert model.score(*make_noisy_circles(500, seed=1)) > 0.92


def test_search_options_limit_the_gamma_search(monkeypatch):
    spy = Mock(wraps=classification.fit_feature_map)
    monkeypatch.setattr(classification, "fit_feature_map", spy)
    X, y = make_noisy_circles(600)
    y[:200] = 2
    options = SearchOptions(
        gp_classifier_row_count=330, gp_classifier_max_rank=7, gp_classifier_pair_count=1
    )
    with use_options(options):
        BayesianSVC("rbf", max_rank=20).fit(X, y)
    calls = [call.args for call in spy.call_args_list]
    search_calls, final_calls = calls[:-3], calls[-3:]
    assert {(np.count_nonzero(args[2]), args[3]) for args in search_calls} == {(220, 7)}
    assert len({args[0].gamma for args in search_calls}) == len(search_calls)
    assert [args[3] for args in final_calls] == [20] * 3


def test_empty_kernel_list_raises():
    with pytest.raises(ValueError, match="kernel must be one of"):
        BayesianSVC([]).fit(*make_binary_blobs(10, 10))


def test_variance_overflow_raises_with_the_row_index():
    with pytest.raises(ValueError, match="Row 1 of X"):
        BayesianSVC().fit(*make_binary_blobs(10, 10)).predict_proba([[0, 0], [1e200, 0]])


@pytest.mark.parametrize(("link", "omega"), [("hinge", 0.5), ("hinge", 0.3), ("logistic", None)])
def test_posterior_draws_match_the_gaussian_approximation(link, omega):
    X, y = make_binary_blobs(60, 60)
    frame = pd.DataFrame(X * [100, 1] + 5, columns=["height", "age"])
    model = BayesianSVC(link=link, omega=omega).fit(frame, y)
    data = model.sample_posterior(frame, y, at=frame[::10], seed=0)
    w, proba = data.posterior["w"], data.posterior["probability"]

    assert w.feature.values.tolist() == ["height", "age"]
    assert np.all(np.abs(w.mean(SAMPLE_DIMS) - model.coef_[0]) < 0.15 * w.std(SAMPLE_DIMS))
    assert_allclose(proba.mean(SAMPLE_DIMS), model.predict_proba(frame[::10])[:, 1], atol=0.01)
    bounds = proba.quantile([0.05, 0.95], SAMPLE_DIMS)
    assert_allclose(bounds.T, model.predict_proba_interval(frame[::10])[:, 1], atol=0.03)
    assert az.loo(data, pointwise=True).pareto_k.shape == (120,)


def test_sample_posterior_uses_the_requested_pair_of_a_kernel_model():
    X, y = make_noisy_circles(120)
    y[:30] = 2
    model = BayesianSVC("rbf", gamma=0.3, prior_scale=3, max_rank=8).fit(X, y)
    with pytest.raises(ValueError, match="pair must be an index from 0 to 2"):
        model.sample_posterior(X, y)
    data = model.sample_posterior(X, y, at=[[0, 0], [1, 0]], pair=0, seed=0)
    inner, outer = data.posterior["probability"].mean(SAMPLE_DIMS)
    assert outer < 0.4 < 0.8 < inner
    assert data.log_likelihood["row"].values.tolist() == list(range(30, 120))
