import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.svm import SVC, LinearSVC

from probsvm import SolverOptions, use_options
from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.solvers.coordinate_descent import run_coordinate_descent
from probsvm.inference.solvers.hinge import build_ridge_penalty, solve_hinge, solve_svm
from probsvm.inference.solvers.squared_hinge import solve_squared_hinge
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.scaling import fit_scaling


def make_dataset(row_count, feature_count, seed=0, density=1.0, noise=1.0):
    rng = np.random.default_rng(seed)
    shape = (row_count, feature_count)
    X = rng.normal(size=shape) * (rng.random(shape) < density)
    scores = X @ rng.normal(size=feature_count) / np.sqrt(feature_count * density)
    y = np.where(scores + noise * rng.normal(size=row_count) > 0.3, 1.0, -1.0)
    y[:2] = -1, 1
    return X, y


def solve_quadratic_program(Z, y, costs, targets, C, intercept):
    """Return the minimum found by SLSQP, over theta and one slack variable for each row."""
    m, d = Z.shape
    penalized = np.r_[np.ones(d - intercept), np.zeros(intercept + m)]
    linear = np.r_[np.zeros(d), C * costs]
    return optimize.minimize(
        lambda v: (penalized @ v**2 / 2 + linear @ v, penalized * v + linear),
        np.r_[np.zeros(d), np.abs(targets)],
        jac=True,
        bounds=[(None, None)] * d + [(0, None)] * m,
        constraints=optimize.LinearConstraint(np.c_[y[:, None] * Z, np.eye(m)], targets),
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 1000},
    ).fun


@given(
    seed=st.integers(0, 10_000),
    feature_count=st.sampled_from([1, 3, 40]),
    C=st.sampled_from([1e-3, 1.0, 30.0]),
    intercept=st.booleans(),
    storage=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_solve_svm_matches_a_general_qp_solver(seed, feature_count, C, intercept, storage):
    X, y = make_dataset(25, feature_count, seed, density=0.7)
    rng = np.random.default_rng(seed)
    costs, targets = rng.integers(3, size=25) + np.r_[1.0, 1, np.zeros(23)], rng.normal(1, 1, 25)
    hinge_loss = HingeLoss(DesignMatrix(storage(X), None, intercept), y, costs, targets)
    minimum = solve_quadratic_program(hinge_loss.design.to_dense(), y, costs, targets, C, intercept)
    solution = solve_svm(hinge_loss, C)
    assert solution.converged
    assert solution.objective == pytest.approx(minimum, rel=1e-6, abs=1e-9)
    # The duality gap of an inexact solution bounds its error.
    by_newton = solve_svm(hinge_loss, C, tol=0.05)
    assert by_newton.gap <= 0.05
    for inexact in by_newton, run_coordinate_descent(hinge_loss, C, 0.05, None, 50):
        w = inexact.theta[:feature_count]
        assert inexact.objective == pytest.approx(
            w @ w / 2 + C * hinge_loss.compute_loss(inexact.theta)
        )
        assert inexact.objective * (1 - inexact.gap) <= minimum * (1 + 1e-6) + 1e-9


@given(seed=st.integers(0, 10_000), log_C=st.integers(-6, 7), noise=st.sampled_from([0, 0.1, 5]))
def test_solve_svm_converges_on_degenerate_problems(seed, log_C, noise):
    X, y = make_dataset(120, 6, seed, density=0.5, noise=noise)
    X = np.c_[X.round(), X[:, 0].round(), np.ones(120), 100 * X[:, 1]]
    assert solve_svm(HingeLoss(DesignMatrix(X, None, True), y, np.ones(120)), 10.0**log_C).converged


@pytest.mark.parametrize(
    ("row_count", "feature_count", "density", "storage"),
    [
        (30_000, 5, 1.0, np.float32),
        (9000, 60, 0.01, np.asarray),
        (60, 500, 1.0, np.asarray),
        (500, 900, 1.0, np.asarray),
        (1500, 3000, 0.01, sparse.csr_array),
    ],
)
def test_solve_svm_matches_liblinear_for_every_shape_and_storage(
    row_count, feature_count, density, storage
):
    X, y = make_dataset(row_count, feature_count, density=density)
    X = storage(X)
    reference = LinearSVC(C=0.05, loss="hinge", fit_intercept=False, tol=1e-7, max_iter=10**6)
    hinge_loss = HingeLoss(DesignMatrix(X), y, np.ones(row_count))
    cold = solve_svm(hinge_loss, 0.05)
    warm = solve_svm(hinge_loss, 0.05, start=solve_svm(hinge_loss, 0.01))
    assert cold.converged
    assert warm.converged
    assert_allclose([cold.theta, warm.theta], np.tile(reference.fit(X, y).coef_, (2, 1)), atol=1e-4)


def test_solve_svm_uses_only_coordinate_descent_above_max_newton_dimension():
    X, y = make_dataset(200, 10)
    hinge_loss = HingeLoss(DesignMatrix(X), y, np.ones(200))
    with use_options(SolverOptions(max_coordinate_passes=1)):
        assert solve_svm(hinge_loss, 100.0).converged
    with use_options(SolverOptions(max_coordinate_passes=1, max_newton_dimension=9)):
        assert not solve_svm(hinge_loss, 100.0).converged


def test_coordinate_descent_leaves_the_intercept_unpenalized_under_implicit_centering():
    X, y = make_dataset(300, 200, density=0.1)
    X = sparse.csr_array(np.abs(X))
    scaling = fit_scaling(X, scale=False)
    hinge_loss = HingeLoss(DesignMatrix(X, scaling, True), y, np.ones(300))
    solution = run_coordinate_descent(hinge_loss, 1.0, 1e-10, None, 10_000)
    reference = SVC(kernel="linear", tol=1e-9).fit(X.toarray(), y)
    assert solution.converged
    assert_allclose(
        np.append(*scaling.unscale_weights(solution.theta)),
        np.append(reference.coef_, reference.intercept_),
        atol=1e-4,
    )


@pytest.mark.parametrize(("feature_count", "storage"), [(8, np.asarray), (1200, sparse.csr_array)])
def test_solve_squared_hinge_matches_liblinear(feature_count, storage):
    X, y = make_dataset(600, feature_count, density=min(1, 20 / feature_count))
    costs = np.arange(600) % 3.0
    hinge_loss = HingeLoss(DesignMatrix(storage(X)), y, costs)
    solution = solve_squared_hinge(hinge_loss, 0.5, start=solve_squared_hinge(hinge_loss, 0.1))
    reference = LinearSVC(C=0.5, fit_intercept=False, dual=False, tol=1e-12).fit(X, y, costs)
    assert solution.converged
    assert_allclose(solution.theta, reference.coef_[0], atol=1e-5)
    assert_allclose(
        solution.duals, costs * hinge_loss.compute_slack(solution.theta).clip(0), atol=1e-5
    )


def build_nonconvex_term(strength):
    """Build φ = strength / √(1 + ‖θ‖²): non-convex and minimal at infinity, like log Z."""

    def smooth_term(theta):
        base = 1 + theta @ theta
        hessian = 3 * np.outer(theta, theta) / base - np.eye(len(theta))
        return strength / base**0.5, -strength * theta / base**1.5, strength * hessian / base**1.5

    return smooth_term


@pytest.mark.parametrize("row_count", [200, 30_000])
def test_solve_hinge_finds_a_local_minimum_with_a_nonconvex_term(row_count):
    X, y = make_dataset(row_count, 4, noise=0.3)
    hinge_loss = HingeLoss(DesignMatrix(X, None, True), y, np.ones(row_count))
    smooth_term = build_nonconvex_term(row_count)
    solution = solve_hinge(hinge_loss, smooth_term, start=np.ones(5))
    assert solution.converged
    assert_allclose(
        hinge_loss.compute_negative_gradient(solution.dual_fractions),
        smooth_term(solution.theta)[1],
        atol=1e-8 * row_count,
    )
    perturbations = np.random.default_rng(0).normal(size=(200, 5)) * 1e-4
    neighbor_values = [
        hinge_loss.compute_loss(theta) + smooth_term(theta)[0]
        for theta in solution.theta + perturbations
    ]
    assert min(neighbor_values) > solution.objective


def test_solve_hinge_reports_divergence():
    X, y = make_dataset(5000, 3, noise=0)
    X[:, 0] += 8 * y
    hinge_loss = HingeLoss(DesignMatrix(X, None, True), y, np.ones(5000))
    solution = solve_hinge(hinge_loss, build_nonconvex_term(5000), start=np.ones(4))
    assert not solution.converged
    assert solution.gap == np.inf
    assert np.isfinite(solution.theta).all()


def test_solve_hinge_rejects_steps_at_which_the_smooth_term_is_infinite():
    X, y = make_dataset(200, 2)
    hinge_loss = HingeLoss(DesignMatrix(X), y, np.ones(200))
    unconstrained = solve_svm(hinge_loss, 1.0).theta
    penalty = build_ridge_penalty(hinge_loss.design, 1.0)

    def evaluate_constrained(theta):
        return (
            penalty(theta)
            if theta @ theta < unconstrained @ unconstrained / 4
            else (np.inf, *penalty(theta)[1:])
        )

    solution = solve_hinge(hinge_loss, evaluate_constrained, start=np.zeros(2))
    # Theta moves from 0 to the boundary of the feasible region, but not beyond it.
    assert 0.45 < np.linalg.norm(solution.theta) / np.linalg.norm(unconstrained) < 0.5
    assert not solution.converged


def test_a_small_fit_imports_neither_numba_nor_jax():
    script = (
        "import sys, probsvm; probsvm.fit_svm([[0], [1]], [0, 1], C=1);"
        "assert not {'numba', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
