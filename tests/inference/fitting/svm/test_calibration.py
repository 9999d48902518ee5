import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from probsvm.inference.fitting.svm.calibration import fit_calibration, fit_skewed_calibration
from probsvm.models.links import Link


def draw_scores(link, row_count=30_000):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=row_count)
    probabilities = special.expit(link.compute_log_odds(2.5 * scores - 0.7))
    return scores, np.where(rng.random(row_count) < probabilities, 1.0, -1.0), np.ones(row_count)


@pytest.mark.parametrize("link", [Link(), Link(logistic=True)])
def test_fit_calibration_recovers_the_slope_and_offset(link):
    fitted, _ = fit_calibration(link, *draw_scores(link))
    assert (fitted.slope, fitted.offset) == pytest.approx((2.5, -0.7), abs=0.08)


@pytest.mark.parametrize("shift", [-3.0, 0.0, 5.0])
def test_fit_calibration_matches_nelder_mead_on_reversed_random_and_separable_scores(shift):
    signs = np.repeat([-1.0, 1.0], [20, 10])
    scores = shift * signs + np.random.default_rng(0).normal(size=30)
    class_means = np.array([scores[:20].mean(), scores[20:].mean()])

    def compute_objective(theta):
        slope, offset = np.exp(theta[0]), theta[1]
        observed = special.log_expit(signs * (slope * scores + offset)).sum()
        pseudo = special.log_expit([1, -1] * (slope * class_means + offset)) @ [20 / 21, 10 / 11]
        return 0.05 * slope - 0.25 * np.log(slope) - observed - pseudo

    oracle = optimize.minimize(compute_objective, [0, 0], method="Nelder-Mead", tol=1e-10).x
    fitted, _ = fit_calibration(Link(logistic=True), scores, signs, np.ones(30))
    assert (np.log(fitted.slope), fitted.offset) == pytest.approx(oracle, abs=0.01)


@pytest.mark.parametrize("omega", [0.3, 0.5, 0.75])
def test_fit_skewed_calibration_recovers_omega(omega):
    fitted = fit_skewed_calibration(Link(), *draw_scores(Link(omega)))
    assert fitted.link.omega == pytest.approx(omega, abs=0.06)


@given(st.integers(1, 30), st.integers(1, 30), st.floats(-5, 5), st.floats(1e-6, 1e6))
def test_slope_is_positive_and_finite_for_any_scores(negative_count, positive_count, shift, weight):
    signs = np.repeat([-1.0, 1.0], [negative_count, positive_count])
    scores = shift * signs + np.random.default_rng(0).normal(size=len(signs))
    fitted, loss = fit_calibration(Link(), scores, signs, np.full(len(signs), weight))
    assert 0 < fitted.slope < np.inf
    assert np.isfinite([fitted.offset, loss]).all()
