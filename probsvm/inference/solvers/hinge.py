"""The hinge solver: minimize Σ cᵢ max(0, rᵢ − yᵢ⟨zᵢ, theta⟩) + φ(theta)."""

from dataclasses import replace

import numpy as np

from probsvm.inference.objectives.hinge_loss import HingeLoss, SmoothFunction, build_quadratic
from probsvm.inference.solvers.augmented_lagrangian import iterate_multipliers
from probsvm.inference.solvers.hinge_solution import ROUNDING_ERROR, HingeSolution, certify_svm
from probsvm.inference.solvers.options import SolverOptions
from probsvm.linalg.design_matrix import DesignMatrix

EXACT_TOLERANCE = 1e-12
"""A relative error close to that of rounding."""
_SMALL_NEWTON_COST = 1e8
"""If m × min(m, d)² is below this, Newton's method takes less time than importing Numba."""
_DIVERGENCE_FACTOR = 1e9
"""A theta that has grown by this factor is treated as divergent."""
_MAX_REFINED_TOLERANCE, _MAX_REFINED_ENTRIES = 1e-8, 10**6
"""Within these limits on `tol` and on the size of the data, an SVM is solved to rounding error."""


def solve_hinge(
    hinge_loss: HingeLoss,
    smooth_term: SmoothFunction,
    *,
    start: HingeSolution | np.ndarray,
    tol: float = EXACT_TOLERANCE,
    start_distance: float = 0.1,
) -> HingeSolution:
    """Find a local minimum of the hinge loss plus any smooth term φ, convex or not.

    `start` is a theta at which φ is smooth, or the solution of a similar problem on the same rows,
    whose scores are expected to differ by about `start_distance`. If theta diverges, the result
    has `converged` False.
    """
    theta = start.theta if isinstance(start, HingeSolution) else start
    warm = (start.dual_fractions, start_distance**2) if isinstance(start, HingeSolution) else None
    max_theta = _DIVERGENCE_FACTOR * max(np.abs(theta).max(), 1.0)
    for iterate in iterate_multipliers(hinge_loss, smooth_term, theta, tol, warm, max_theta):
        if iterate.error <= tol:
            break
    theta, fractions, slack, error = iterate
    objective = float(hinge_loss.costs @ np.maximum(slack, 0) + smooth_term(theta)[0])
    return HingeSolution(theta, fractions, hinge_loss.costs, objective, error, error <= tol)


def solve_svm(
    hinge_loss: HingeLoss, C: float, *, tol: float = 1e-10, start: HingeSolution | None = None
) -> HingeSolution:
    """Minimize ‖w‖²/2 + C × hinge_loss to a relative duality gap of `tol`.

    An intercept is not penalized. Large problems that are sparse or wide start with coordinate
    descent, and switch to Newton's method after about as much time as that would take.
    """
    options, design = SolverOptions.get_active(), hinge_loss.design
    (row_count, dimension), rank = design.shape, min(design.shape)
    can_use_newton = rank <= options.max_newton_dimension
    is_large = row_count * rank**2 > _SMALL_NEWTON_COST
    try:
        with np.errstate(over="raise", invalid="raise"):
            if not can_use_newton or (is_large and (design.is_sparse or 2 * dimension > row_count)):
                from probsvm.inference.solvers.coordinate_descent import run_coordinate_descent

                max_passes: float = options.max_coordinate_passes
                if can_use_newton:
                    max_passes = min(100 + rank**3 / (design.entry_count + row_count), max_passes)
                start = run_coordinate_descent(hinge_loss, C, tol, start, max_passes)
                if start.converged or not can_use_newton:
                    return start
            solve = _solve_in_row_space if design.feature_count > row_count else _solve_by_newton
            return solve(hinge_loss, C, tol, start)
    except FloatingPointError:
        with np.errstate(all="ignore"):
            index = design.compute_gram_diagonal(np.ones(row_count)).argmax()
        raise ValueError(
            f"The SVM solver overflowed at C={C:g}. The column at index {index} has the largest "
            "values: scale the columns, or reduce C."
        ) from None


def build_ridge_penalty(design: DesignMatrix, C: float) -> SmoothFunction:
    """Build φ = ‖w‖²/2C, which excludes the intercept."""
    return build_quadratic(np.diag((np.arange(design.shape[1]) < design.feature_count) / C))


def _solve_by_newton(
    hinge_loss: HingeLoss, C: float, tol: float, start: HingeSolution | None
) -> HingeSolution:
    design = hinge_loss.design
    # A gap of g determines w only to √g. One or two more iterations reach rounding error.
    is_refined = tol <= _MAX_REFINED_TOLERANCE and design.entry_count <= _MAX_REFINED_ENTRIES
    target_gap = min(tol, ROUNDING_ERROR) if is_refined else tol
    theta, warm = np.zeros(design.shape[1]), None
    if start is not None:
        theta, fractions = start.theta, start.rescale_fractions(C * hinge_loss.costs)
        slack = hinge_loss.compute_slack(theta)
        warm = fractions, certify_svm(hinge_loss, C, tol, theta, fractions, slack).gap
    penalty, solutions = build_ridge_penalty(design, C), []
    iterates = iterate_multipliers(hinge_loss, penalty, theta, target_gap, warm)
    for theta, fractions, slack, error in iterates:
        if error <= tol:
            solutions.append(certify_svm(hinge_loss, C, tol, theta, fractions, slack))
            # Each further iteration is allowed ten times more rounding error.
            if solutions[-1].gap <= min(target_gap * 10 ** (len(solutions) - 1), tol):
                return solutions[-1]
    solutions.append(certify_svm(hinge_loss, C, tol, theta, fractions, slack))
    return min(solutions, key=lambda solution: solution.gap)


def _solve_in_row_space(
    hinge_loss: HingeLoss, C: float, tol: float, start: HingeSolution | None
) -> HingeSolution:
    """Solve in an orthonormal basis of the row space, which contains w. Used if n > m."""
    design, n = hinge_loss.design, hinge_loss.design.feature_count
    values, vectors = np.linalg.eigh(design.compute_inner_products(design) - design.has_intercept)
    is_nonzero = values > ROUNDING_ERROR * values[-1]
    singular_values, vectors = np.sqrt(values[is_nonzero]), vectors[:, is_nonzero]
    reduced_design = DesignMatrix(vectors * singular_values, None, design.has_intercept)
    reduced_loss = HingeLoss(reduced_design, hinge_loss.signs, hinge_loss.costs, hinge_loss.targets)
    if start is not None:
        scores = design.compute_scores(start.theta) - start.theta[n:].sum()
        start = replace(start, theta=np.append(scores @ vectors / singular_values, start.theta[n:]))
    solution = _solve_by_newton(reduced_loss, C, tol / 2, start)
    coordinates, intercept = np.split(solution.theta, [len(singular_values)])
    w = design.compute_weighted_sum(vectors @ (coordinates / singular_values))[:n]
    theta, fractions = np.append(w, intercept), solution.dual_fractions
    return certify_svm(hinge_loss, C, tol, theta, fractions, hinge_loss.compute_slack(theta))
