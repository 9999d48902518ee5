"""The SVM with the squared hinge loss, solved with the components of the hinge solver."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.solvers.hinge import build_ridge_penalty, solve_svm
from probsvm.inference.solvers.hinge_solution import HingeSolution, to_fractions
from probsvm.inference.solvers.smoothed_hinge import SmoothedProblem, minimize_smoothed_hinge
from probsvm.linalg.design_matrix import DesignMatrix, Scaling

_MAX_NEWTON_FEATURES, _MAX_RESTARTS = 1000, 10
_RELATIVE_WIDTH = 1e12
"""A hinge smoothed over a width that no slack reaches is a squared hinge."""


def solve_squared_hinge(
    hinge_loss: HingeLoss, C: float, *, tol: float = 1e-10, start: HingeSolution | None = None
) -> HingeSolution:
    """Minimize ‖w‖²/2 + C Σ cᵢ max(0, slackᵢ)². An intercept is not penalized.

    The duals are 2C cᵢ max(0, slackᵢ). The `bounds` of the result are never active.
    """
    design, costs, n = hinge_loss.design, hinge_loss.costs, hinge_loss.design.feature_count
    # No row's loss can exceed the objective at theta = 0.
    max_loss = C * costs @ np.maximum(hinge_loss.targets, 0) ** 2
    bounds = 4 * np.sqrt(C * costs * (max_loss or 1.0))
    if n > _MAX_NEWTON_FEATURES and (design.is_sparse or 2 * n > len(design)):
        return _solve_as_hard_margin(hinge_loss, C, tol, start, bounds)

    width = _RELATIVE_WIDTH * (1 + np.abs(hinge_loss.targets).max())
    scaled_loss = HingeLoss(design, hinge_loss.signs, 2 * width * costs, hinge_loss.targets)
    theta = start.theta if start else np.zeros(design.shape[1])
    penalty, slack = build_ridge_penalty(design, C), hinge_loss.compute_slack(theta)
    for _ in range(_MAX_RESTARTS):
        problem = SmoothedProblem(scaled_loss, penalty, theta, slack / width, width)
        result = minimize_smoothed_hinge(problem)
        theta, slack = result.theta, hinge_loss.compute_slack(result.theta)
        if result.converged:
            break
    violations = np.maximum(slack, 0)
    objective = float(theta[:n] @ theta[:n] / 2 + C * costs @ violations**2)
    gap = C * result.decrement / objective if objective else 0.0
    fractions = to_fractions(2 * C * costs * violations, bounds)
    return HingeSolution(theta, fractions, bounds, objective, gap, gap <= tol)


def _solve_as_hard_margin(
    hinge_loss: HingeLoss, C: float, tol: float, start: HingeSolution | None, bounds: np.ndarray
) -> HingeSolution:
    """Append one column for each row, whose penalized weight represents that row's slack."""
    design, m, n = hinge_loss.design, len(bounds), hinge_loss.design.feature_count
    csr, center = design.to_shifted_csr()
    diagonal = 1 / np.sqrt(2 * C * np.where(hinge_loss.costs > 0, hinge_loss.costs, np.inf))
    csr = sparse.hstack([csr, sparse.diags_array(diagonal, format="csr")], format="csr")
    scaling = Scaling(np.pad(center, (0, m)), np.ones(n + m))
    design = DesignMatrix(csr, scaling, design.has_intercept)
    if start is not None:
        slack_weights = diagonal * hinge_loss.signs * start.duals
        start = replace(start, theta=np.insert(start.theta, n, slack_weights))
    augmented_loss = HingeLoss(design, hinge_loss.signs, bounds, hinge_loss.targets)
    solution = solve_svm(augmented_loss, 1.0, tol=tol, start=start)
    return replace(solution, theta=np.delete(solution.theta, slice(n, n + m)))
