from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from probsvm.inference.objectives.hinge_loss import build_quadratic
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.objectives.omega_prior import OmegaPrior
from probsvm.inference.solvers.expectation_propagation import approximate_posterior
from probsvm.inference.solvers.label_mode import find_mode
from probsvm.inference.solvers.laplace import fit_laplace, iterate_laplace
from probsvm.inference.solvers.omega_step import OmegaTerms
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.models.links import Link, compute_log_odds


def build_label_loss(row_count, column_count, tau, offset=0.0):
    """Draw labels from eq. 10 at ω = 0.25."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    scores = X.sum(axis=1) * tau / np.sqrt(column_count) + offset
    is_positive = rng.random(row_count) < special.expit(compute_log_odds(scores, 0.25))
    design, signs = DesignMatrix(X, intercept=True), 2.0 * is_positive - 1
    return LabelLoss(design, signs, np.ones(row_count), omega_prior=OmegaPrior())


@pytest.mark.parametrize("rounded", [False, True])
def test_gradient_in_omega_matches_finite_differences(rounded):
    label_loss, theta = build_label_loss(200, 2, 3.0), np.array([1.0, 2.0, -0.5])
    below, above = (
        label_loss.evaluate(theta, rounded, omega).loss - np.log(omega * (1 - omega))
        for omega in (0.7 - 1e-6, 0.7 + 1e-6)
    )
    gradient, hessian = label_loss.compute_derivatives(label_loss.evaluate(theta, rounded, 0.7))
    terms = OmegaTerms.from_derivatives(label_loss, 0.7, gradient[-1], hessian[-1])
    assert terms.gradient == pytest.approx((above - below) / 2e-6, rel=1e-5)


@pytest.mark.parametrize(
    ("approximate", "row_count", "column_count"),
    [(fit_laplace, 3000, 30), (approximate_posterior, 300, 10)],
)
def test_omega_and_its_variance_match_the_evidence_on_a_grid(approximate, row_count, column_count):
    label_loss = build_label_loss(row_count, column_count, 8.0)
    fit = approximate(label_loss, 2.0, 100)
    omegas = np.linspace(0.08, 0.7, 32)
    fixed = (replace(label_loss, link=Link(omega), omega_prior=None) for omega in omegas)
    log_evidences = [approximate(loss, 2.0, 100).log_evidence for loss in fixed]
    masses = special.softmax(log_evidences + np.log(omegas * (1 - omegas)))
    deviation = np.sqrt(np.cov(omegas, aweights=masses, ddof=0))
    assert fit.converged
    assert fit.omega == pytest.approx(masses @ omegas, abs=0.7 * deviation)
    assert np.sqrt(fit.omega_profile.variance) == pytest.approx(deviation, rel=0.35)


def test_omega_is_not_traded_for_smaller_weights_where_only_one_tail_has_rows():
    label_loss = build_label_loss(3000, 60, 4.0, offset=-22.0)
    fit = fit_laplace(label_loss)
    penalty = build_quadratic(np.diag(np.append(np.ones(60), 0)) / fit.prior_scale**2)
    assert fit.omega < 0.65 < 0.75 < find_mode(label_loss, penalty, fit.theta).omega


@pytest.mark.parametrize("seed", range(20))
def test_omega_stays_away_from_0_for_a_rare_class_without_signal(seed):
    X = np.random.default_rng(seed).normal(size=(600, 5))
    signs = np.where(np.arange(600) < 8, 1.0, -1.0)
    design = DesignMatrix(X, intercept=True)
    fit = fit_laplace(LabelLoss(design, signs, np.ones(600), omega_prior=OmegaPrior()))
    assert fit.converged
    assert fit.omega > 0.1


def test_learning_omega_takes_at_most_three_times_the_newton_steps():
    learned = build_label_loss(2000, 100, 20.0)
    step_counts = [
        len(list(iterate_laplace(loss, None, 1000)))
        for loss in (learned, replace(learned, omega_prior=None))
    ]
    assert step_counts[0] <= 3 * step_counts[1]


@pytest.mark.parametrize("approximate", [fit_laplace, approximate_posterior])
def test_swapping_the_classes_reflects_omega(approximate):
    label_loss = build_label_loss(200, 5, 8.0)
    fit = approximate(label_loss, None, 100)
    swapped = approximate(replace(label_loss, signs=-label_loss.signs), None, 100)
    assert fit.omega == pytest.approx(1 - swapped.omega, abs=1e-4)
    assert_allclose(fit.theta, -swapped.theta, atol=1e-3)
