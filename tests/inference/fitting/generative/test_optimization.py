import numpy as np
import numpyro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from scipy.special import log_expit, softmax

import probsvm as ps

H = ps.Gaussian()


def draw_data(size, rate, seed=0, tau=2.0):
    joint = ps.SVMJoint(tau, 0.5, [0.6, 0.8], H, ps.offset_for_prior(rate, tau, 0.5, H))
    count = round(size * rate)
    return ps.sample_dataset(joint, class_counts=(size - count, count), seed=seed)


def compute_log_likelihood(X, y, angle, offset):
    """Eq. 10 at τ = 2 and ω = ½."""
    scores = 2 * np.stack([np.cos(angle), np.sin(angle)], -1) @ X.T + np.expand_dims(offset, -1)
    return log_expit(y * (scores + scores.clip(-1, 1)) / 2).sum(axis=-1)


def test_given_h_reproduces_a_rate_of_13_percent_in_60_rows():
    fit = ps.fit_map(*draw_data(60, 8 / 60), h=H)
    assert "offset" in fit.learned
    assert fit.class_prior == pytest.approx(8 / 60, abs=0.02)


@pytest.mark.parametrize("fit_model", [ps.fit_ml, ps.fit_map])
@settings(max_examples=6)
@given(rate=st.floats(0.03, 0.3), shift=st.floats(-50, 50), seed=st.integers(0, 100))
def test_given_tau_reproduces_the_class_rate_at_any_origin(fit_model, rate, shift, seed):
    X, y = draw_data(1000, rate, seed)
    fit = fit_model(X + shift, y, tau=2.0)
    assert fit.tau == pytest.approx(2)
    assert fit.class_prior == pytest.approx(rate, abs=1e-3)
    assert fit.predict_proba(X + shift)[:, 1].mean() == pytest.approx(rate, rel=0.12)


def test_given_tau_with_a_learned_offset_matches_nelder_mead():
    X, y = draw_data(500, 0.06)
    fit = ps.fit_ml(X, y, tau=2.0)
    expected = optimize.minimize(
        lambda p: -compute_log_likelihood(X, y, *p), [1, -5], method="Nelder-Mead", tol=1e-9
    )
    assert fit.log_likelihood == pytest.approx(-expected.fun, abs=1e-5)


def test_posterior_at_a_given_tau_with_a_learned_offset_matches_a_grid():
    X, y = draw_data(150, 0.1)
    draws = ps.sample_posterior(X, y, tau=2.0, seed=0).posterior
    angle, offset = (a.ravel() for a in np.mgrid[-np.pi : np.pi : 200j, -10:0:150j])
    central_score = offset + 2 * np.stack([np.cos(angle), np.sin(angle)], -1) @ X.mean(axis=0)
    weights = softmax(compute_log_likelihood(X, y, angle, offset) - central_score**2 / 200)
    for actual, grid in [(draws["offset"], offset), (draws["w"][..., 0], 2 * np.cos(angle))]:
        deviation = np.sqrt(np.cov(grid, aweights=weights))
        assert actual.mean() == pytest.approx(weights @ grid, abs=0.1 * deviation)
        assert actual.std() == pytest.approx(deviation, rel=0.08)


@pytest.mark.parametrize("arguments", [{"h": H}, {"tau": 2.0}])
def test_svm_model_learns_the_offset_when_the_fit_does(arguments):
    model = numpyro.handlers.trace(numpyro.handlers.seed(ps.svm_model, 0))
    assert "offset" in model.get_trace(*draw_data(200, 0.1), **arguments)
    assert "offset" not in model.get_trace(*draw_data(200, 0.5), **arguments)


@pytest.mark.filterwarnings("ignore::probsvm.FitWarning")
@pytest.mark.parametrize("choice", [{"offset": 0.0}, {"omega": 0.5}])
@pytest.mark.parametrize("arguments", [{"h": H}, {"tau": 2.0}])
def test_explicit_omega_or_offset_keeps_the_offset_at_zero(arguments, choice):
    assert ps.fit_map(*draw_data(200, 0.1), **arguments, **choice).offset == 0
