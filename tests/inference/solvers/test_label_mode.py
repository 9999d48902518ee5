import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from probsvm import SolverOptions, use_options
from probsvm.inference.objectives.hinge_loss import build_quadratic
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.objectives.omega_prior import OmegaPrior
from probsvm.inference.solvers.label_mode import find_mode
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.models.links import Link, compute_log_odds
from tests.cases import make_binary_blobs


def build_label_loss(X, y, **options):
    return LabelLoss(DesignMatrix(X, intercept=True), 2.0 * y - 1, np.ones(len(y)), **options)


@pytest.mark.parametrize("omega", [0.5, 0.25])
@pytest.mark.parametrize("ridge", [0.0, 3.0])
@pytest.mark.parametrize("intercept", [True, False])
def test_find_mode_matches_nelder_mead(omega, ridge, intercept):
    X, y = make_binary_blobs(60, 40)
    signs, (weights, offset) = 2.0 * y - 1, np.random.default_rng(1).random((2, 100))
    design = DesignMatrix(X, intercept=intercept)
    Z, dimension = design.to_dense(), design.shape[1]

    def compute_objective(theta):
        log_probabilities = special.log_expit(signs * compute_log_odds(Z @ theta + offset, omega))
        return ridge * theta @ theta / 2 - weights @ log_probabilities

    label_loss = LabelLoss(design, signs, weights, Link(omega), offset)
    mode = find_mode(label_loss, build_quadratic(ridge * np.eye(dimension)))
    tolerances = {"xatol": 1e-9, "fatol": 1e-12}
    oracle = optimize.minimize(
        compute_objective, np.ones(dimension), method="Nelder-Mead", options=tolerances
    )
    assert mode.converged
    assert compute_objective(mode.theta) < oracle.fun + 1e-7
    penalty_value = ridge * mode.theta @ mode.theta / 2
    assert penalty_value - mode.log_likelihood == pytest.approx(oracle.fun, rel=1e-4)


@pytest.mark.parametrize("ridge", [0.0, 3.0])
@pytest.mark.parametrize("bounds", [(0.0, 1.0), (0.4, 0.8)])
def test_find_mode_with_a_learned_omega_matches_nelder_mead(ridge, bounds):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = rng.random(600) < special.expit(compute_log_odds(X @ [5.0, 2.0], 0.2))
    label_loss = build_label_loss(X, y, omega_prior=OmegaPrior(lower=bounds[0], upper=bounds[1]))

    def compute_objective(parameters):
        theta, omega = parameters[:3], np.clip(parameters[3], bounds[0] + 1e-3, bounds[1] - 1e-3)
        margins = (2 * y - 1) * compute_log_odds(X @ theta[:2] + theta[2], omega)
        penalty = ridge * theta @ theta / 2 - np.log(omega * (1 - omega))
        return penalty - special.log_expit(margins).sum()

    mode = find_mode(label_loss, build_quadratic(ridge * np.eye(3)))
    tolerances = {"xatol": 1e-9, "fatol": 1e-12}
    found = np.append(mode.theta, mode.omega)
    nearby = tolerances | {"initial_simplex": found + 1e-3 * np.eye(5, 4)}
    local = optimize.minimize(compute_objective, found, method="Nelder-Mead", options=nearby)
    distant = optimize.minimize(
        compute_objective, [4, 2, 0, 0.41], method="Nelder-Mead", options=tolerances
    )
    assert mode.converged
    assert bounds[0] < mode.omega < 0.45
    # The kink at y·f = −1 is concave, and causes shallow local minima.
    assert compute_objective(found) < min(local.fun + 1e-6, distant.fun + 0.05)


def test_find_mode_matches_logistic_regression_with_the_logistic_link():
    X, y = make_binary_blobs(60, 40)
    label_loss = build_label_loss(X, y, link=Link(logistic=True))
    mode = find_mode(label_loss, build_quadratic(np.diag([1.0, 1, 0])))
    oracle = LogisticRegression(tol=1e-12).fit(X, y)
    assert_allclose(mode.theta, np.append(oracle.coef_, oracle.intercept_), atol=1e-5)


def test_find_mode_finds_a_local_minimum_with_a_nonconvex_barrier_penalty():
    def compute_penalty(theta):
        square = theta[1] ** 2
        value = np.inf if theta[0] >= 1 else -2 * square / (1 + square) - np.log(1 - theta[0])
        gradient = [1 / (1 - theta[0]), -4 * theta[1] / (1 + square) ** 2, 0]
        hessian = np.diag([(1 - theta[0]) ** -2, (12 * square - 4) / (1 + square) ** 3, 0])
        return value, np.array(gradient), hessian

    label_loss = build_label_loss(*make_binary_blobs(8, 8))
    mode = find_mode(label_loss, compute_penalty)
    neighbors = mode.theta + 1e-3 * np.random.default_rng(0).normal(size=(50, 3))
    minimum = compute_penalty(mode.theta)[0] - mode.log_likelihood
    assert mode.converged
    assert all(
        label_loss.evaluate(theta).loss + compute_penalty(theta)[0] > minimum for theta in neighbors
    )


def test_collinear_and_zero_columns_do_not_change_the_maximum_likelihood():
    X, y = make_binary_blobs(60, 40)
    mode = find_mode(build_label_loss(np.column_stack([X, X[:, 0], np.zeros(100)]), y))
    assert mode.converged
    assert mode.log_likelihood == pytest.approx(find_mode(build_label_loss(X, y)).log_likelihood)


def test_find_mode_reports_divergence_under_complete_and_quasi_complete_separation():
    X, y = make_binary_blobs(200, 200)
    for data in (make_binary_blobs(20, 20, 6), (np.column_stack([X, np.arange(400) == 3]), y)):
        mode = find_mode(build_label_loss(*data))
        assert mode.diverged
        assert not mode.converged
        assert np.isfinite(mode.theta).all()


def test_find_mode_reports_nonconvergence_without_divergence_at_max_newton_steps():
    with use_options(SolverOptions(max_newton_steps=1)):
        mode = find_mode(build_label_loss(*make_binary_blobs(60, 40)))
    assert not mode.converged
    assert not mode.diverged


@pytest.mark.parametrize("omega_prior", [None, OmegaPrior()])
@pytest.mark.parametrize("start_error", [0.0, 0.05, 3.0])
def test_mode_from_the_rows_near_a_kink_equals_that_from_all_rows(omega_prior, start_error):
    X, y = make_binary_blobs(5000, 3000)
    weights, offset = np.random.default_rng(0).integers(3, size=(2, 8000)) / 2
    label_loss = LabelLoss(
        DesignMatrix(X, intercept=True), 2.0 * y - 1, weights, Link(0.4), offset, omega_prior
    )
    with use_options(SolverOptions(min_subsample_rows=10**6)):
        expected = find_mode(label_loss)
    mode = find_mode(label_loss, start=expected.theta + start_error)
    assert mode.converged
    assert mode.log_likelihood == pytest.approx(expected.log_likelihood, abs=5e-3)
    assert_allclose([*mode.theta, mode.omega], [*expected.theta, expected.omega], atol=5e-3)
    exact_loss = label_loss.evaluate(mode.theta, omega=mode.omega).loss
    assert mode.log_likelihood == pytest.approx(-exact_loss, rel=1e-12)
