from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR

from probsvm import SolverOptions, fit_svm, use_options
from probsvm.inference.solvers.kernel_dual import DualProblem, compute_loo_scores, solve_dual
from probsvm.inference.solvers.kernel_dual_block import find_free_rows
from probsvm.linalg.feature_maps import fit_kernel_scaling
from probsvm.linalg.kernel_gram import KernelGram, build_gram
from probsvm.models.kernels import parse_kernel
from tests.cases import make_binary_blobs


def build_rbf_gram(X):
    return KernelGram(parse_kernel("rbf", 0.5), X, np.arange(len(X)))


def build_hinge_problem(gram, y, C):
    signs = 2.0 * y - 1
    return DualProblem(
        gram, signs, (C * signs).clip(max=0), (C * signs).clip(min=0), np.zeros(len(y))
    )


def compute_objective(K, targets, duals, epsilon=0.0):
    return duals @ K @ duals / 2 - targets @ duals + epsilon * np.abs(duals).sum()


def extract_duals(model, row_count):
    duals = np.zeros(row_count)
    duals[model.support_] = model.dual_coef_[0]
    return duals


@given(
    row_count=st.sampled_from([5, 60, 400]),
    C=st.sampled_from([0.01, 1, 100]),
    seed=st.integers(0, 9),
)
def test_dual_objective_matches_svc(row_count, C, seed):
    X, y = make_binary_blobs(row_count, row_count // 2, seed=seed)
    K, problem = rbf_kernel(X, gamma=0.5), build_hinge_problem(build_rbf_gram(X), y, C)
    solution, reference = solve_dual(problem), SVC(C=C, gamma=0.5, tol=1e-9).fit(X, y)
    assert solution.converged
    assert compute_objective(K, problem.targets, solution.duals) == pytest.approx(
        compute_objective(K, problem.targets, extract_duals(reference, len(y))), rel=1e-6
    )
    assert_allclose(solution.scores, reference.decision_function(X), atol=1e-2)


@pytest.mark.parametrize("epsilon", [0.0, 0.3])
def test_dual_objective_matches_svr(epsilon):
    X, y = make_binary_blobs(250, 250)
    targets, K, bound = np.sin(2 * X[:, 1]) + y, rbf_kernel(X, gamma=0.5), np.full(500, 3.0)
    solution = solve_dual(
        DualProblem(build_rbf_gram(X), targets, -bound, bound, 0 * bound, epsilon)
    )
    reference = extract_duals(SVR(C=3, gamma=0.5, epsilon=epsilon, tol=1e-9).fit(X, targets), 500)
    assert compute_objective(K, targets, solution.duals, epsilon) == pytest.approx(
        compute_objective(K, targets, reference, epsilon), rel=1e-6
    )


def test_scores_are_unchanged_by_explicit_features_a_small_working_set_and_a_warm_start():
    X, y = make_binary_blobs(100, 100)
    expected = solve_dual(build_hinge_problem(build_rbf_gram(X), y, 10))
    kernel = fit_kernel_scaling(parse_kernel("rbf", 0.5), X, np.ones(200), scale=False)
    gram = build_gram(kernel, X, np.arange(200), max_exact=100)
    problem = build_hinge_problem(gram, y, 10)
    with use_options(SolverOptions(max_working_set_size=10)):
        solution = solve_dual(problem, 10 * solve_dual(build_hinge_problem(gram, y, 1)).duals)
    assert len(find_free_rows(solution.duals, problem.lower, problem.upper)) > 10
    assert_allclose(solution.scores, expected.scores, atol=1e-7)


def test_newton_steps_solve_a_singular_problem_at_large_C():
    X, y = make_binary_blobs(200, 200)
    gram = KernelGram(parse_kernel("linear"), X, np.arange(400))
    solution = solve_dual(build_hinge_problem(gram, y, 1e5), tol=1e-6)
    assert solution.converged
    assert_allclose(solution.scores, fit_svm(X, y, C=1e5).decision_function(X), atol=1e-3)


def test_solve_dual_reports_nonconvergence_at_max_kernel_work():
    X, y = make_binary_blobs(100, 100)
    problem = build_hinge_problem(build_rbf_gram(X), y, 1e3)
    assert solve_dual(problem).converged
    with use_options(SolverOptions(max_kernel_work=10)):
        assert not solve_dual(problem).converged


@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_loo_scores_match_refits_with_the_same_free_set(ridge):
    X, y = make_binary_blobs(40, 40)
    problem = replace(build_hinge_problem(build_rbf_gram(X), y, 1.0), ridge=np.full(80, ridge))
    solution = solve_dual(problem)
    loo_scores, row_kinds = compute_loo_scores(problem, solution), set()
    free = set(find_free_rows(solution.duals, problem.lower, problem.upper))
    for i in range(80):
        kept = np.arange(80) != i
        # A small step toward removing the row changes no other row's active bound.
        fixed_duals = np.where(kept, 0, solution.duals * (1 - 1e-4))
        bounds = {
            name: np.where(kept, getattr(problem, name), fixed_duals) for name in ("lower", "upper")
        }
        start = solution.duals.copy()
        start[min(free - {i})] += start[i] - fixed_duals[i]
        start[i] = fixed_duals[i]
        refit = solve_dual(replace(problem, **bounds), start)
        slope = (refit.scores[i] - solution.scores[i]) / 1e-4
        assert loo_scores[i] == pytest.approx(solution.scores[i] + slope, abs=1e-4)
        row_kinds.add("free" if i in free else "bounded" if solution.duals[i] else "non-support")
    assert row_kinds == {"free", "bounded", "non-support"}
