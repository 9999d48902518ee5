"""The model check: its distributions against quadrature, its rejection rate, and its report."""

import re
from dataclasses import replace
from itertools import product

import arviz as az
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import integrate, sparse, stats
from sklearn.datasets import load_breast_cancer, make_circles
from sklearn.metrics import log_loss

import probsvm
from probsvm import (
    Elliptical,
    Gaussian,
    GaussianScaleMixture,
    StudentT,
    SVMJoint,
    check_model,
    fit_map,
    sample_dataset,
)
from probsvm.diagnostics import linearity, moments
from probsvm.diagnostics.subject import build_sample
from probsvm.inference.results.score_distribution import compute_score_distribution
from tests.densities import RADIAL

JOINT = SVMJoint(2.0, 0.5, [1.0, 1.0, 0.0, -1.0], offset=-0.5)


@pytest.fixture(scope="module")
def training_case():
    X, y = sample_dataset(JOINT, 2000, seed=0)
    return fit_map(X, y), X, y


def get_p_values(check):
    """Return the p-values of the tests that were run."""
    return [finding.p_value for finding in check.findings.values() if not np.isnan(finding.p_value)]


def follow_advice(check, fit, X, y):
    call = re.search(r"fit_map\(.*\)", check.findings[check.failed[0]].advice)[0]
    names = {name: getattr(probsvm, name) for name in probsvm.__all__ if name in call}
    return eval(call, names | {"X": X, "y": y, "fit": fit})


def test_score_distribution_matches_quadrature(training_case):
    fit = training_case[0]
    distribution = compute_score_distribution(fit)
    assert distribution.masses[1].sum() == pytest.approx(fit.class_prior, rel=1e-9)

    def integrate_mass(sign, end):
        def compute_density(f):
            tilt = np.exp(-(fit.omega if sign > 0 else 1 - fit.omega) * max(0, 1 - sign * f))
            return tilt * stats.norm.pdf(f, fit.unit_offset, fit.unit_tau)

        return integrate.quad(compute_density, -40, end, points=[k for k in (-1, 1) if k < end])[0]

    total = integrate_mass(-1, 40) + integrate_mass(1, 40)
    for bin_index in distribution.edges.searchsorted([-4, -1, 0.3, 2.5]):
        expected = [integrate_mass(sign, distribution.edges[bin_index]) / total for sign in (-1, 1)]
        np.testing.assert_allclose(
            distribution.masses[:, :bin_index].sum(axis=1), expected, rtol=1e-7
        )


@given(st.integers(0, 10**6), st.floats(-50, 50))
def test_p_value_is_invariant_to_learned_parameters(seed, step):
    rng = np.random.default_rng(seed)
    root, sums = rng.normal(size=(6, 12)), rng.normal(size=6)
    covariance = root @ root.T
    shifted = sums + step * covariance[:, 5]
    assert moments.compute_p_value(shifted, covariance, 4, None) == pytest.approx(
        moments.compute_p_value(sums, covariance, 4, None)
    )


@pytest.mark.parametrize("subject", ["fit", "distribution", "truth"])
def test_p_values_are_uniform_under_the_model(subject):
    X, y = sample_dataset(JOINT, 80 * 300, seed=1)
    checks = []
    for rows, labels in zip(np.split(X, 80), np.split(y, 80), strict=True):
        model = JOINT if subject == "truth" else fit_map(rows, labels)
        model = model.distribution if subject == "distribution" else model
        checks.append(check_model(model, rows, labels, advise=False))
    assert {check.new_rows for check in checks} == {subject == "truth"}
    # A test that ignored the fitting would give p-values concentrated near 1.
    p_values = np.array([[check.p_value, *get_p_values(check)] for check in checks]).T
    assert len(p_values) == (3 if subject == "fit" else 5)
    for values in p_values:
        assert stats.kstest(values, "uniform").pvalue > 0.002


def test_cumulants_of_the_linearity_statistic_match_enumeration():
    rng = np.random.default_rng(0)
    features, probabilities = rng.normal(size=(10, 3)), rng.uniform(0.02, 0.6, 10)
    labels = np.array(list(product([0, 1], repeat=10)))
    masses = np.where(labels, probabilities, 1 - probabilities).prod(axis=1)
    statistics = np.sum(((labels - probabilities) @ features) ** 2, axis=1)
    deviations = statistics - masses @ statistics
    mean, variance, third = linearity._compute_cumulants(features, probabilities, np.ones(10))
    assert [mean, variance] == pytest.approx([masses @ statistics, masses @ deviations**2])
    assert third == pytest.approx(masses @ deviations**3, rel=0.1)


@pytest.mark.parametrize("arguments", [{}, {"h": Gaussian(), "omega": 0.5}])
def test_leave_one_out_scores_match_refits(arguments):
    X, y = sample_dataset(SVMJoint(2.0, 0.5, np.ones(20)), 600, seed=0)
    fit = fit_map(X, y, **arguments)
    fitted, left_out = build_sample(fit, X, y, None).debiased_rows[0].reshape(2, -1)
    rows = np.flatnonzero(np.abs(y * fitted) < 0.5)[:12]
    refits = [fit_map(np.delete(X, i, 0), np.delete(y, i), **arguments) for i in rows]
    exact = np.array([X[i] @ refit.w + refit.offset for i, refit in zip(rows, refits, strict=True)])
    shifted, expected = (y[rows] @ (fitted[rows] - scores) for scores in (left_out[rows], exact))
    assert shifted == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize("arguments", [{}, {"h": StudentT(5), "omega": 0.5}])
def test_loaded_posterior_is_checked_at_its_mode(training_case, arguments, tmp_path):
    _, X, y = training_case
    X, y = pd.DataFrame(X[:400]).add_prefix("x"), np.where(y[:400] > 0, "yes", "no")
    posterior = probsvm.sample_posterior(X, y, chains=2, seed=0, **arguments)
    posterior.to_netcdf(str(tmp_path / "posterior.nc"))
    check = check_model(az.from_netcdf(tmp_path / "posterior.nc"))
    assert not check.new_rows
    assert get_p_values(check) == pytest.approx(get_p_values(check_model(posterior, X, y)))
    mode = check_model(fit_map(X, y, **arguments), X, y)
    assert get_p_values(check) == pytest.approx(get_p_values(mode), abs=0.1)
    assert check_model(posterior, 1.5 * X, y, advise=False).new_rows
    labels = probsvm.plot_scores(posterior, ax=Figure().add_subplot()).get_legend_handles_labels()
    assert "class yes, model" in labels[1]


def test_concentric_classes_fail_linearity_and_the_advised_kernel_passes():
    (X, y), new = (make_circles(300, noise=0.2, factor=0.4, random_state=s) for s in (0, 1))
    fit = fit_map(X, y)
    check = check_model(fit, X, y)
    assert "linearity" in check.failed
    advised = follow_advice(check, fit, X, y)
    assert log_loss(new[1], advised.predict_proba(new[0])) < 0.3
    for rows, is_new in [((X, y), False), (new, True)]:
        check = check_model(advised, *rows)
        assert (check.passed, check.new_rows) == (True, is_new)
    assert not check_model(advised, new[0], 1 - new[1], advise=False).passed
    with pytest.raises(ValueError, match="kernel features"):
        probsvm.plot_weights(advised)
    curve = probsvm.plot_scores(advised, X, y, ax=Figure().add_subplot()).lines[1]
    assert integrate.trapezoid(*curve.get_data()[::-1]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.filterwarnings("ignore:Column .* is treated as missing")
def test_training_rows_with_outliers_and_sentinels_are_recognized(training_case):
    X, y = training_case[1].copy(), training_case[2]
    X[:3, 0], X[100:140, 1] = [50, -80, 1e4], 999
    fit = fit_map(X, y)
    assert not check_model(fit, X, y, advise=False).new_rows
    assert check_model(fit, X, y[::-1], advise=False).new_rows


def test_advice_on_real_data_lowers_the_held_out_loss():
    X, y = load_breast_cancer(return_X_y=True)
    assert check_model(fit_map(X[::2], y[::2]), X[::2], y[::2]).passed
    with pytest.warns(probsvm.FitWarning):
        fit = fit_map(X[::2], y[::2], h=Gaussian(None), omega=0.5)
    advised = follow_advice(check_model(fit, X[::2], y[::2]), fit, X[::2], y[::2])
    before, after = (log_loss(y[1::2], f.predict_proba(X[1::2])) for f in (fit, advised))
    assert after < min(before, 0.2)


def test_distribution_takes_user_labels_and_detects_a_wrong_parameter(training_case):
    _, X, y = training_case
    labels = np.where(y > 0, "fraud", "normal")
    expected = check_model(JOINT, X, y, advise=False)
    assert expected.passed
    actual = check_model(JOINT, pd.DataFrame(X), labels, pos_label="fraud", advise=False)
    assert get_p_values(actual) == pytest.approx(get_p_values(expected))
    wrong = SVMJoint(1.4, 0.5, JOINT.u, offset=-0.5)
    assert "calibration" in check_model(wrong, X, y, advise=False).failed


def test_singular_distribution_is_checked_on_training_rows_and_new_rows(training_case):
    _, X, y = training_case
    X = np.column_stack([X, X[:, 0] - X[:, 1]])
    joint = fit_map(X[:1800], y[:1800]).distribution
    for rows, is_new in [(slice(1800), False), (slice(1800, None), True)]:
        check = check_model(joint, X[rows], y[rows], level=0.01)
        assert (check.passed, check.new_rows) == (True, is_new)


@pytest.mark.parametrize("name", ["ball", "jumps"])
def test_true_h_passes_and_rows_scaled_by_three_percent_fail(name):
    h = RADIAL[name][0]
    X, y = sample_dataset(SVMJoint(3.0, 0.7, [1.0, 2.0, 0.0], h), 20_000, seed=2)
    fit = fit_map(X, y, h=h, tau=3, omega=0.7)
    check = check_model(fit, X, y, level=0.01)
    assert check.passed
    assert not check.new_rows
    assert len(get_p_values(check)) == 4
    assert "radial law" in check_model(fit, 0.97 * X, y, advise=False).failed


@pytest.mark.parametrize("h", [StudentT(4, 0.5), GaussianScaleMixture([0.7, 0.3], [0.5, 2.0])])
def test_heavy_tails_are_reported_with_the_true_family(h):
    X, y = sample_dataset(SVMJoint(2.0, 0.5, np.ones(4), h), 2000, seed=0)
    fit = fit_map(X, y, h=Gaussian(None), omega=0.5)
    check = check_model(fit, X, y)
    assert "radial law" in check.failed
    assert "heavier" in check.findings["radial law"].evidence
    advised = follow_advice(check, fit, X, y)
    assert type(advised.h) is type(h)
    assert advised.h.length_scale == pytest.approx(h.length_scale, rel=0.05)
    assert check_model(advised.distribution, X, y, advise=False).passed


def test_unused_mixture_components_do_not_hide_light_tails():
    X, y = sample_dataset(SVMJoint(3.0, 0.5, np.ones(4), probsvm.Ball()), 1000, seed=0)
    fit = fit_map(X, y, h=GaussianScaleMixture(component_count=3), omega=0.5)
    check = check_model(fit, X, y, advise=False)
    assert "radial law" in check.failed
    assert not check.new_rows


def test_wrong_scale_is_reported_and_the_advice_recovers_it():
    X, y = sample_dataset(SVMJoint(2.0, 0.5, np.ones(4), Gaussian(1.3)), 3000, seed=0)
    fit = fit_map(X, y, h=Gaussian(), omega=0.5)
    check = check_model(fit, X, y)
    assert "h is too narrow" in " ".join(repr(check).split())
    assert follow_advice(check, fit, X, y).h.scale == pytest.approx(1.3, abs=0.03)


def test_uniform_columns_pass_a_default_fit_but_fail_its_distribution():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (3000, 4))
    y = rng.random(3000) < np.asarray(JOINT.predict_proba(X))[:, 1]
    fit = fit_map(X, y)
    assert check_model(fit, X, y).passed
    check = check_model(fit.distribution, X, y)
    assert "assume no h" in check.findings["radial law"].advice
    assert "calibration" not in check.failed
    assert "lighter" in check.findings["radial law"].evidence
    assert "No miscalibration was detected" in repr(check)


def test_quadratic_log_odds_fail_calibration():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = rng.logistic(size=3000) < X[:, 0] ** 2 + X[:, 0] - 1
    assert "calibration" in check_model(fit_map(X, y), X, y, advise=False).failed


def test_new_rows_pass_unless_the_class_prior_shifts(training_case):
    same = check_model(training_case[0], *sample_dataset(JOINT, 2000, seed=1))
    assert same.new_rows
    assert same.passed
    shifted = sample_dataset(JOINT, class_counts=[1800, 200], seed=1)
    check = check_model(training_case[0], *shifted)
    assert "Refit on rows like these with fit_map(X, y):" in check.findings["calibration"].advice


def test_p_values_are_invariant_to_units_sparsity_and_redundant_columns(training_case):
    fit, X, y = training_case
    expected = get_p_values(check_model(fit, X, y))
    assert get_p_values(check_model(fit, sparse.csr_array(X), y)) == pytest.approx(expected)
    shifted = X * [1e6, 1, 1e-6, 1] + [0, 100, 0, 0]
    assert get_p_values(check_model(fit_map(shifted, y), shifted, y)) == pytest.approx(
        expected, abs=1e-4
    )
    wide = np.column_stack([X, X[:, 0] - X[:, 1], np.full(len(X), 7.0)])
    calibration = check_model(fit_map(wide, y), wide, y).findings["calibration"]
    assert calibration.p_value == pytest.approx(expected[0], abs=0.03)


def test_integer_weights_repeat_rows_and_other_weights_are_relative(training_case):
    _, X, y = training_case
    weights = np.random.default_rng(0).choice(3, len(y), p=[0.05, 0.9, 0.05])
    with_missing = np.where(weights[:, None] > 0, X, np.nan)
    fit = fit_map(with_missing, y, sample_weight=weights)
    weighted = check_model(fit, with_missing, y, sample_weight=weights)
    repeated = check_model(fit, X.repeat(weights, axis=0), y.repeat(weights))
    assert not weighted.new_rows
    assert get_p_values(weighted) == pytest.approx(get_p_values(repeated))
    large, small = (
        check_model(training_case[0], X, y, sample_weight=weights * k) for k in (1e6 / 7, 1 / 7)
    )
    assert get_p_values(large) == pytest.approx(get_p_values(small))


def test_given_elliptical_h_passes():
    h = Elliptical(Gaussian(), [5.0, -1.0], [[10.0, 0.0], [0.3, 0.1]])
    X, y = sample_dataset(SVMJoint(0.3, 0.5, [1.0, 1.0], h, -1.0), 3000, seed=0)
    check = check_model(fit_map(X, y, h=h, omega=0.5, offset=None), X, y)
    assert check.passed
    assert not check.new_rows


def test_untestable_data_are_skipped_or_raise(training_case):
    _, X, y = training_case
    one = check_model(fit_map(X[:, :1], y).distribution, X[:, :1], y)
    assert np.isnan(one.findings["radial law"].p_value)
    assert "skipped" in repr(one)
    with pytest.raises(ValueError, match="Nothing can be checked"):
        check_model(training_case[0], X[:5], y[:5])


def test_overfitted_scores_are_cross_validated(training_case):
    _, X, y = training_case
    X = np.hstack([X, np.random.default_rng(0).normal(size=(len(X), 96))])
    fit = fit_map(X[:200], y[:200])
    fitted = check_model(fit, X[:200], y[:200])
    assert fitted.passed
    assert get_p_values(fitted) == [fitted.findings["calibration"].p_value]
    assert "requires new rows" in fitted.findings["linearity"].evidence
    assert len(get_p_values(check_model(fit, X[200:], y[200:], advise=False))) == 2


def test_html_escapes_labels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(size=(800, 2)), columns=["a", "b"])
    y = np.where(X["a"] + rng.logistic(size=800) > 1.5, "<b>x", "<b>y")
    fit = fit_map(X, y, pos_label="<b>x")
    html = check_model(fit, X[["b", "a"]] + 1, y, advise=False)._repr_html_()
    assert "&lt;b&gt;" in html
    assert html.count("<b>") == 1


def test_invalid_input_raises(training_case):
    fit, X, y = training_case
    with pytest.raises(ValueError, match=r"y contains '0'.*'-1', '1'"):
        check_model(fit, X, (y > 0).astype(int))
    with pytest.raises(ValueError, match=r"X has 2000 rows but y has 10\."):
        check_model(fit, X, y[:10])
    with pytest.raises(ValueError, match="both X and y"):
        check_model(fit)
    with pytest.raises(ValueError, match="level"):
        check_model(fit, X, y, level=5)
    with pytest.raises(ValueError, match="X has 2 features, but the SVMJoint has 4"):
        check_model(JOINT, X[:, :2], y)
    with pytest.raises(ValueError, match="batch shape"):
        check_model(SVMJoint(np.ones(2), 0.5, np.ones(4)), X, y)
    with pytest.raises(ValueError, match="that of the fit is 1"):
        check_model(fit, X, y, pos_label=-1)
    with pytest.raises(TypeError, match="fit_map"):
        check_model(probsvm.fit_svm(X, y, C=1), X, y)


def test_p_values_are_invariant_to_column_shifts():
    (X, y), (new, y_new) = (sample_dataset(JOINT, size, seed=size) for size in (500, 5000))
    near, far = (
        check_model(fit_map(X + shift, y), new + shift, y_new).findings for shift in (0, 1e6)
    )
    for part in ("linearity", "calibration"):
        assert far[part].p_value == pytest.approx(near[part].p_value, rel=0.02)


@pytest.mark.parametrize("dim", [1, 2, 30])
def test_scale_derivative_of_the_projection_matches_student_t(dim):
    h = StudentT(4, 0.5)
    X, y = sample_dataset(SVMJoint(2.0, 0.5, np.ones(dim), h), 500, seed=0)
    fit = replace(fit_map(X, y, h=h, omega=0.5), learned=("tau", "scale"))
    t = np.linspace(0, 5, 11)
    (derivative,) = build_sample(fit, X, y, None).compute_projection_derivatives(t)
    # The projection is t-distributed in any dimension.
    np.testing.assert_allclose(derivative - derivative[0], 5 * t**2 / (4 + t**2), atol=0.02)
