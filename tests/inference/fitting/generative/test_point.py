from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro.infer import SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoDelta
from numpyro.optim import Adam
from scipy import optimize, sparse, stats
from sklearn.datasets import load_breast_cancer
from sklearn.svm import LinearSVC

import probsvm as ps
from experiments import recovery
from probsvm.inference.results.notes import collect_notes
from tests.cases import make_binary_blobs
from tests.compilations import record_compilations

H = ps.Gaussian()
ELLIPSE = ps.Elliptical(H, [0.5, -0.3], [[2.0, 0.0], [0.6, 0.5]])
LIKELIHOOD_ARGUMENTS = [{}, {"h": ps.Gaussian(None)}, {"tau": 0.5}]


def draw_model_data(size=500, tau=2.0, h=H, offset=0.0, seed=0):
    return ps.sample_dataset(ps.SVMJoint(tau, 0.3, [0.6, 0.8], h, offset), size, seed=seed)


@jax.jit
def sum_log_probs(w, omega, h, offset, value):
    return ps.SVMJoint.from_weights(w, omega, h, offset).log_prob(value).sum()


def compute_log_likelihood(X, y, w, omega, h=H, offset=0.0):
    with jax.enable_x64(True):
        return float(
            sum_log_probs(np.array(w), float(omega), h, float(offset), np.column_stack([X, y]))
        )


def maximize_by_nelder_mead(function, start):
    result = optimize.minimize(lambda p: -function(p), start, method="Nelder-Mead", tol=1e-7)
    return -result.fun


@pytest.mark.parametrize(
    ("name", "tau_sigma", "omega", "offset"),
    [
        ("Gaussian", 0.3, 0.2, -1.0),
        ("Gaussian", 20, 0.9, 0.0),
        ("ball", 5, 0.2, -1.0),
        ("elliptical", 2, 0.5, 0.0),
    ],
)
def test_parameters_are_recovered_within_four_standard_errors(name, tau_sigma, omega, offset):
    assert recovery.compute_max_error(recovery.DENSITIES[name], tau_sigma, omega, offset) < 4


@pytest.mark.parametrize("h", [H, ELLIPSE])
@settings(max_examples=4)
@given(tau=st.floats(0.5, 5), seed=st.integers(0, 1000))
def test_joint_fit_matches_nelder_mead_from_the_true_parameters(h, tau, seed):
    X, y = draw_model_data(tau=tau, h=h, offset=0.5, seed=seed)
    fit = ps.fit_ml(X, y, h=h, omega=0.3, offset=None)
    assert fit.log_likelihood == pytest.approx(
        compute_log_likelihood(X, y, fit.w, 0.3, h, fit.offset)
    )
    maximum = maximize_by_nelder_mead(
        lambda p: compute_log_likelihood(X, y, p[:2], 0.3, h, p[2]), [tau * 0.6, tau * 0.8, 0]
    )
    # Eq. 13 is not concave, so neighboring vertices of the hinge sum can each be a local optimum.
    assert fit.log_likelihood >= maximum - 0.02
    nearby = [*fit.w, fit.offset] + 1e-6 * np.random.default_rng(0).normal(size=(30, 3))
    assert all(
        compute_log_likelihood(X, y, p[:2], 0.3, h, p[2]) < fit.log_likelihood for p in nearby
    )


def test_learned_omega_and_scale_match_nelder_mead():
    X, y = draw_model_data(h=ps.Gaussian(3.0), tau=1.0)
    fit = ps.fit_ml(X, y, h=ps.Gaussian(None))

    def evaluate(p):
        return compute_log_likelihood(X, y, p[:2], p[2], ps.Gaussian(float(p[3])))

    assert fit.learned == ("tau", "omega", "scale")
    assert fit.log_likelihood == pytest.approx(evaluate([*fit.w, fit.omega, fit.h.scale]))
    assert fit.log_likelihood >= maximize_by_nelder_mead(evaluate, [0.6, 0.8, 0.3, 3]) - 1e-6


@pytest.mark.parametrize("h", [H, ELLIPSE])
def test_joint_fit_at_a_given_tau_matches_nelder_mead(h):
    X, y = draw_model_data(h=h, offset=0.5)
    fit = ps.fit_ml(X, y, h=h, tau=3.0, omega=None, offset=None)

    def evaluate(p):
        return compute_log_likelihood(
            X, y, 3 * np.array([np.cos(p[0]), np.sin(p[0])]), p[1], h, p[2]
        )

    assert fit.tau == pytest.approx(3)
    assert fit.log_likelihood >= maximize_by_nelder_mead(evaluate, [0.9, 0.3, 0.5]) - 1e-5


def test_fit_map_matches_numpyro_svi_on_svm_model():
    X, y = draw_model_data()
    svi = SVI(ps.svm_model, AutoDelta(ps.svm_model), Adam(0.02), Trace_ELBO())
    result = svi.run(jax.random.key(0), 1000, X, y, h=H, progress_bar=False).params

    def compute_log_posterior(w, omega):
        priors = stats.lognorm(1.25, scale=2).logpdf(np.linalg.norm(w))
        return compute_log_likelihood(X, y, w, omega) + priors + stats.beta(2, 2).logpdf(omega)

    fit = ps.fit_map(X, y, h=H)
    svi_maximum = compute_log_posterior(
        np.array(result["w_auto_loc"], float), float(result["omega_auto_loc"])
    )
    assert 0 <= compute_log_posterior(fit.w, fit.omega) - svi_maximum < 0.1
    best = maximize_by_nelder_mead(lambda p: compute_log_posterior(p[:2], p[2]), [1, 1, 0.5])
    assert compute_log_posterior(fit.w, fit.omega) >= best - 1e-6


@pytest.mark.parametrize("arguments", [{"tau": 0.5, "offset": 0}, {"h": H, "omega": 0.3}])
def test_equivalent_svm_matches_liblinear(arguments):
    X, y = draw_model_data(tau=0.6, size=2000)
    fit = ps.fit_ml(X, y, **arguments)
    costs = {1: 2 * fit.omega, -1: 2 - 2 * fit.omega}
    peer = LinearSVC(
        C=fit.C,
        loss="hinge",
        fit_intercept=False,
        class_weight=costs,
        tol=1e-8,
        max_iter=10**6,
        random_state=0,
    )
    np.testing.assert_allclose(peer.fit(X, y).coef_[0], fit.w, atol=1e-5)
    assert fit.is_global == ("tau" in arguments)


def test_fitted_tau_can_exceed_the_end_of_the_svm_path():
    X, y = draw_model_data(tau=5.0, size=5000)
    fit = ps.fit_ml(X, y, h=H, omega=0.3)
    assert fit.C is None
    assert ps.fit_svm(X, y, C=1e4, omega=0.3, offset=0).tau < 3.5 < fit.tau
    assert "not certified global" in repr(ps.fit_ml(X, y, tau=5.0))


def test_the_default_fit_recovers_an_elliptical_model():
    truth = ps.SVMJoint(2.0, 0.5, [0.6, 0.8], ELLIPSE, -2.0)
    fit = ps.fit_map(*ps.sample_dataset(truth, 100_000, seed=0))
    np.testing.assert_allclose([*fit.w, fit.offset], [1.2, 1.6, -2], atol=0.06)
    np.testing.assert_allclose(fit.h.loc, ELLIPSE.loc, atol=0.03)
    np.testing.assert_allclose(fit.h.scale_tril, ELLIPSE.scale_tril, atol=0.02)
    assert fit.bayes_error == pytest.approx(float(truth.bayes_error), abs=0.005)


def test_raw_data_with_one_hot_and_constant_columns_fit_and_sample():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    large = (X["mean radius"] > 14).astype(float)
    X = X.assign(large=large, small=1 - large, constant=7.0)
    y = np.array(["malignant", "benign"])[y]
    fit = ps.fit_map(X, y)
    assert fit.class_prior == pytest.approx(np.mean(y == "malignant"), rel=1e-6)
    assert float(fit.distribution.class_prior) == pytest.approx(fit.class_prior, rel=1e-3)

    drawn, labels = ps.sample_dataset(fit, 50_000, seed=0)
    assert list(drawn.columns) == list(X.columns)
    np.testing.assert_allclose(drawn["large"] + drawn["small"], 1, atol=1e-6)
    np.testing.assert_allclose(drawn["constant"], 7)
    assert np.mean(labels == "malignant") == pytest.approx(fit.class_prior, abs=0.01)
    assert (drawn @ fit.w).std() == pytest.approx((X @ fit.w).std(), rel=0.02)
    np.testing.assert_array_equal(fit.predict(X[X.columns[::-1]]), fit.predict(X))


def test_conditional_bayes_error_is_the_mean_over_the_rows():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_t(1.2, 3000), rng.normal(size=3000)])
    probabilities = np.asarray(ps.SVMJoint(2.0, 0.5, [1, 1]).predict_proba(X))[:, 1]
    fit = ps.fit_map(X, rng.random(3000) < probabilities)
    assert fit.bayes_error == pytest.approx(
        np.minimum(probabilities, 1 - probabilities).mean(), abs=0.02
    )
    assert fit.implied_error(fit.omega) == pytest.approx(fit.bayes_error, abs=0.005)


@pytest.mark.parametrize(("omega", "tolerance"), [(0.5, 0.03), ("auto", 0.1)])
def test_outlier_barely_changes_predictions(omega, tolerance):
    X, y = make_binary_blobs(200, 200)
    with_outlier = X.copy()
    with_outlier[0, 0] = 999_999
    actual, expected = (ps.fit_map(Z, y, omega=omega).predict_proba(X) for Z in (with_outlier, X))
    np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_conditional_fit_with_priors_matches_nelder_mead():
    X, y = make_binary_blobs(100, 100)
    priors = ps.Priors(tau=dist.Gamma(50.0, 100.0), offset=dist.Normal(1.0, 0.1))
    fit = ps.fit_map(X, y, priors=priors, omega=None)

    def compute_log_posterior(p):
        f, omega = X @ p[:2] + p[2], p[3]
        odds = (1 - omega) * np.maximum(0, 1 + f) - omega * np.maximum(0, 1 - f)
        prior = stats.gamma(50, scale=0.01).logpdf(np.hypot(*p[:2])) + stats.norm(1, 0.1).logpdf(
            p[2]
        )
        return prior + stats.beta(2, 2).logpdf(omega) - np.logaddexp(0, (1 - 2 * y) * odds).sum()

    best = maximize_by_nelder_mead(compute_log_posterior, [0.5, 0, 1, 0.5])
    assert compute_log_posterior(np.array([*fit.w, fit.offset, fit.omega])) >= best - 1e-5


def test_omega_is_learned_by_default_only_under_its_prior():
    X, y = draw_model_data(size=20_000, tau=5.0)
    fit, free_ml = ps.fit_map(X, y), ps.fit_ml(X, y, omega=None)
    assert fit.learned == ("tau", "omega", "offset")
    assert [fit.omega, free_ml.omega] == pytest.approx([0.3, 0.3], abs=0.02)
    assert (fit.omega_identified, fit.notes, ps.fit_ml(X, y).omega) == (True, (), 0.5)
    assert free_ml.log_likelihood >= fit.log_likelihood
    np.testing.assert_array_equal(fit.predict(X), fit.classes[fit.predict_proba(X).argmax(axis=1)])
    assert np.any((fit.predict(X) > 0) != (fit.score(X) > 0))


def test_omega_is_learned_above_the_column_limit():
    X, y = draw_model_data(size=3000, tau=5.0)
    wide = sparse.hstack([X, sparse.eye_array(3000, 2500) * 0], format="csr")
    fit = ps.fit_map(wide, y)
    assert fit.converged
    assert fit.omega == pytest.approx(ps.fit_map(X, y).omega, abs=0.03)


@pytest.mark.parametrize("offset_prior", [None, dist.Normal(0.0, 3.0)])
def test_conditional_fit_follows_a_given_prior_on_omega(offset_prior):
    X, y = draw_model_data(size=2000, tau=5.0)
    bounded = ps.fit_map(X, y, priors=ps.Priors(omega=dist.Uniform(0.6, 0.8), offset=offset_prior))
    assert (bounded.converged, bounded.omega_on_boundary) == (True, True)
    assert bounded.omega == pytest.approx(0.6, abs=0.005)
    narrow = ps.fit_map(X, y, priors=ps.Priors(omega=dist.Beta(7e3, 3e3), offset=offset_prior))
    assert narrow.omega == pytest.approx(0.7, abs=0.03)


def test_fit_stays_inside_bounded_priors():
    priors = ps.Priors(tau=dist.Uniform(0.5, 8.0), omega=dist.Uniform(0.6, 0.8))
    with pytest.warns(ps.FitWarning, match="probabilities are miscalibrated"):
        fit = ps.fit_map(*draw_model_data(size=2000), h=H, priors=priors)
    assert fit.converged
    assert fit.omega == pytest.approx(0.6, abs=0.002)


def test_omega_is_flagged_on_its_boundary_and_when_not_identified():
    X, y = draw_model_data(size=3000, offset=-4.0)
    for fit in (ps.fit_ml, ps.fit_map):
        with pytest.warns(ps.FitWarning, match="prior of 0.2.*offset=None"):
            assert "omega is on its boundary" in repr(fit(X, y, h=H, offset=0))
    assert ps.fit_map(X, y, h=H, offset=None).notes == ()
    default = ps.fit_map(*draw_model_data(tau=0.2))
    assert (default.notes, default.omega_identified) == ((), False)
    remarks = collect_notes(replace(default, estimator="ML"), None, None)[1]
    assert "omega is not identified" in remarks[0]
    plain = ps.fit_ml(*draw_model_data(size=3000), h=H)
    assert (plain.notes, plain.omega_identified, plain.omega_on_boundary) == ((), True, False)


def test_a_rare_column_barely_moves_the_default_fit_and_contradicts_h():
    X, y = draw_model_data(size=5000)
    wider = np.column_stack([X, np.arange(5000) == np.argmax(X @ [0.6, 0.8] * -y)])
    np.testing.assert_allclose(ps.fit_map(wider, y).w[:2], ps.fit_map(X, y).w, rtol=0.02)
    with pytest.warns(ps.FitWarning, match="contradict h.*Leave h out"):
        ps.fit_map(wider, y, h=H, omega=0.3)
    with pytest.warns(ps.FitWarning, match="times as far from its center"):
        ps.fit_map(10 * X, y, h=H, omega=0.3)
    for h in (None, H):
        with pytest.raises(ValueError, match="separable"):
            ps.fit_ml(wider, y, h=h)


@pytest.mark.parametrize("change", [lambda x: x * 1e6, lambda x: x + 100, lambda x: x * 1e160])
def test_the_default_fit_ignores_units_and_origin(change):
    X, y = make_binary_blobs(50, 50)
    moved = np.column_stack([change(X[:, 0]), X[:, 1]])
    fit = ps.fit_map(moved, y)
    np.testing.assert_allclose(
        fit.predict_proba(moved), ps.fit_map(X, y).predict_proba(X), atol=1e-6
    )
    assert np.isfinite(ps.sample_dataset(fit, 10, seed=0)[0]).all()
    assert "class prior     0.5 for 1" in repr(fit)


@pytest.mark.parametrize("arguments", LIKELIHOOD_ARGUMENTS)
def test_weights_equal_repeated_rows_in_every_storage_format(arguments, tmp_path):
    X, y = draw_model_data(size=200)
    weights = np.random.default_rng(0).integers(0, 4, 200)
    expected = ps.fit_map(np.repeat(X, weights, axis=0), np.repeat(y, weights), **arguments)
    np.save(tmp_path / "X.npy", X)
    for stored in (X, sparse.csr_array(X), np.load(tmp_path / "X.npy", mmap_mode="r")):
        fit = ps.fit_map(stored, y, sample_weight=weights, **arguments)
        np.testing.assert_allclose(fit.w, expected.w, rtol=1e-4)
        assert fit.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-5)
        assert fit.class_prior == pytest.approx(expected.class_prior, rel=1e-4)


@pytest.mark.parametrize("arguments", LIKELIHOOD_ARGUMENTS)
def test_label_types_give_the_same_fit(arguments):
    X, y = draw_model_data(size=200)
    expected = ps.fit_map(X, y, **arguments)
    text_labels = np.where(y > 0, "ill", "well")
    for labels in (y > 0, (y > 0).astype(int)[:, None]):
        np.testing.assert_allclose(ps.fit_map(X, labels, **arguments).w, expected.w)
    fit = ps.fit_map(X[::-1], text_labels[::-1], pos_label="ill", **arguments)
    np.testing.assert_allclose(fit.predict_proba(X), expected.predict_proba(X)[:, ::-1], atol=1e-5)
    np.testing.assert_array_equal(fit.predict(X) == "ill", expected.predict(X) == 1)
    assert "for 'ill'" in repr(fit)


@pytest.mark.parametrize("positives", [1, 2, 3])
def test_rows_of_a_very_rare_class_rank_highest(positives):
    X, y = make_binary_blobs(40, positives, 3)
    probabilities = ps.fit_map(X, y).predict_proba(X)[:, 1]
    assert probabilities[y == 1].min() > probabilities[y == 0].max()


def test_weights_that_sum_to_one_are_rescaled():
    X, y = make_binary_blobs(100, 100)
    fit = ps.fit_map(X, y, sample_weight=np.full(200, 1 / 200))
    np.testing.assert_allclose(fit.w, ps.fit_map(X, y).w, rtol=1e-6)


def test_direction_fit_notes_a_misfit_of_h():
    X, y = make_binary_blobs(100, 100)
    assert "do not follow the radial Gaussian" in " ".join(
        ps.fit_map(X * [1, 100], y, tau=1.0).notes
    )
    assert ps.fit_map(*draw_model_data(size=200), tau=1.0).notes == ()


def test_misaligned_index_warns():
    X, y = make_binary_blobs(30, 30)
    for fit in (ps.fit_map, ps.BayesianSVC().fit):
        with pytest.warns(UserWarning, match="paired by position"):
            fit(pd.DataFrame(X), pd.Series(y)[::-1])
        with pytest.warns(UserWarning, match="sample_weight has the index"):
            fit(pd.DataFrame(X), y, sample_weight=pd.Series(y + 1)[::-1])


def test_lower_threshold_predicts_more_positives():
    X, y = make_binary_blobs(180, 20)
    fit = ps.fit_map(X, y)
    assert fit.predict(X, threshold=0.1).sum() > fit.predict(X).sum()
    first, last = fit.classes
    expected = np.where(fit.predict_proba(X)[:, 1] > 0.8, last, first)
    np.testing.assert_array_equal(fit.predict(X, threshold={first: 0.2}), expected)
    np.testing.assert_array_equal(fit.predict(X), fit.predict_proba(X).argmax(axis=1))


def test_constant_columns_predict_the_class_rate():
    fit = ps.fit_map(np.ones((100, 2)), np.arange(100) < 30)
    np.testing.assert_allclose(fit.predict_proba([[1, 1]]), [[0.7, 0.3]], atol=1e-3)
    assert np.mean(ps.sample_dataset(fit, 5000, seed=0)[1]) == pytest.approx(0.3, abs=0.03)


def test_wide_sparse_data_predict_without_an_h():
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, 5000), density=0.01, rng=rng, format="csr")
    y = X @ rng.normal(size=5000) > 1
    fit = ps.fit_map(X, y)
    assert fit.class_prior == pytest.approx(y.mean())
    assert fit.log_odds(X)[y].mean() > fit.log_odds(X)[~y].mean()
    with pytest.raises(ValueError, match="h is only fitted for up to 2,000"):
        ps.sample_dataset(fit, 1)
    with pytest.raises(ValueError, match="at most 2,000"):
        ps.fit_map(X, y, h=H)


def test_html_summary_escapes_names_and_labels():
    X, y = make_binary_blobs(30, 30)
    fit = ps.fit_map(pd.DataFrame(X, columns=["<script>", "b"]), np.where(y, "<i>", "&"))
    assert "<script>" in repr(fit)
    assert "<script>" not in fit._repr_html_()
    assert "<i>" not in fit._repr_html_()


@pytest.mark.parametrize("arguments", LIKELIHOOD_ARGUMENTS)
def test_new_data_shape_triggers_no_compilation(arguments):
    ps.fit_map(*make_binary_blobs(30, 30, 0.5), **arguments)
    X = np.random.default_rng(0).normal(size=(77, 3))
    with record_compilations() as compiled:
        ps.fit_map(X, X[:, 0] > X[:, 1] ** 3, **arguments)
    assert compiled == []


@pytest.mark.parametrize("h", [ps.Ball(3.0), ps.Radial(lambda r: -r)])
def test_new_dimension_triggers_no_compilation_for_a_tabulated_h(h):
    first, second = (
        ps.sample_dataset(ps.SVMJoint(1.0, 0.3, np.ones(n), h), 30 * n, seed=0) for n in (9, 12)
    )
    ps.fit_map(*first, h=h)
    with record_compilations() as compiled:
        ps.fit_map(*second, h=h)
    assert compiled == []


X0, Y0 = make_binary_blobs(20, 20)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ps.fit_ml(*load_breast_cancer(return_X_y=True)), "separable.*fit_map"),
        (lambda: ps.fit_ml(*make_binary_blobs(20, 20, 9), h=H), "separable.*fit_map"),
        (lambda: ps.fit_ml(X0[:, [0, 0]], Y0, h=H), "do not vary in some direction"),
        (lambda: ps.fit_ml(X0, Y0, h=ps.Ball(1.0)), "outside the support.*radius"),
        (lambda: ps.fit_ml(X0 * 1e160, Y0, h=H), "too far from the center"),
        (lambda: ps.fit_ml(X0, Y0, tau=0), "tau must be positive"),
        (lambda: ps.fit_ml(X0, Y0, omega=1.5), "omega must lie"),
        (lambda: ps.fit_ml(X0, Y0, tau=1, omega=None), "pass h"),
        (lambda: ps.fit_ml(X0, Y0 * 0), "one class"),
        (lambda: ps.fit_ml(X0, np.arange(40) % 3), "3 classes.*BayesianSVC"),
        (lambda: ps.fit_ml(X0, Y0[:-1]), "40 rows but y has 39"),
        (lambda: ps.fit_ml(X0[:0], Y0[:0]), "no rows"),
        (lambda: ps.fit_ml(np.where(X0 > 2, np.nan, X0), Y0), "NaN"),
        (lambda: ps.fit_ml(X0, np.where(Y0, np.nan, 1)), "y is missing"),
        (lambda: ps.fit_ml(X0, Y0, pos_label=5), "not one of the labels"),
        (lambda: ps.fit_ml(X0, Y0, sample_weight=-Y0), "not negative"),
        (
            lambda: ps.fit_map(X0, Y0, omega=0.5, priors=ps.Priors(omega=dist.Beta(1, 1))),
            "not be used",
        ),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("h", [None, H])
def test_fit_converges_from_outside_the_prior_support(h):
    X, y = draw_model_data(size=500, offset=0.5)
    free = ps.fit_map(X, y, h=h, offset=None, priors=ps.Priors(offset=dist.Uniform(-9.0, 9.0)))
    bounded = ps.fit_map(X, y, h=h, offset=None, priors=ps.Priors(offset=dist.Uniform(0.1, 9.0)))
    assert bounded.converged
    assert free.offset > 0.2
    assert (bounded.offset, bounded.tau) == pytest.approx((free.offset, free.tau), abs=0.02)


@pytest.mark.filterwarnings("ignore::probsvm.FitWarning")
@pytest.mark.parametrize(
    ("free", "prior", "fixed"),
    [
        ({"h": H, "offset": None}, {"offset": dist.Uniform(-5.0, -1.0)}, {"h": H, "offset": -1}),
        ({"h": ps.Gaussian(None)}, {"scale": dist.Uniform(1.2, 3.0)}, {"h": ps.Gaussian(1.2)}),
        ({"h": H}, {"tau": dist.Uniform(5.0, 10.0)}, {"h": H, "tau": 5.0}),
    ],
)
def test_optimum_on_a_prior_bound_equals_the_fit_fixed_there(free, prior, fixed):
    X, y = draw_model_data(size=1000)
    bounded = ps.fit_map(X, y, omega=0.3, priors=ps.Priors(**prior), **free)
    assert bounded.converged
    np.testing.assert_allclose(bounded.w, ps.fit_map(X, y, omega=0.3, **fixed).w, rtol=0.01)


def test_miscalibration_from_a_fixed_offset_is_noted():
    X, y = draw_model_data(size=2000, offset=-3.0)
    assert (
        "so the probabilities are miscalibrated. Learn the offset"
        in ps.fit_map(X, y, omega=0.5, offset=0.0).notes[0]
    )


def test_too_narrow_prior_raises():
    with pytest.raises(ValueError, match=r"too narrow\. Fix tau"):
        ps.fit_map(X0, Y0, h=H, priors=ps.Priors(tau=dist.Uniform(1.0, 1.001)))
