"""The method of multipliers for a hinge loss plus a smooth term.

Each iteration minimizes the loss smoothed over a width δ around the current dual fractions, takes
new fractions from the result, and reduces δ. Only the active set, the rows near their kinks, enters
the subproblem. The other rows add a linear term, and one pass over the data afterwards verifies
that they stayed linear.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probsvm.inference.objectives.hinge_loss import HingeLoss, SmoothFunction
from probsvm.inference.solvers.options import SolverOptions
from probsvm.inference.solvers.smoothed_hinge import (
    SmoothedProblem,
    SmoothedSolution,
    compute_step_length,
    minimize_smoothed_hinge,
)
from probsvm.linalg.subsampling import draw_stratified_indices

_MAX_ITERATIONS = 80
_MIN_WIDTH, _MAX_WIDTH = 1e-9, 3.0
_WARM_WIDTH_RANGE = (1e-4, 0.5)
"""The range of the initial smoothing width after a warm start."""
_MIN_INEXACT_ERROR = 1e-10
"""Subproblems are solved exactly once the expected error is below this or the tolerance."""
_SAMPLE_TOL, _SAMPLE_ERROR = 1e-5, 0.03
"""The tolerance that sets the schedule of a solve on a subsample, and the error that stops it."""


class Iterate(NamedTuple):
    """The state after an iteration.

    Attributes
    ----------
    theta : (d,)
    dual_fractions, slack : (m,)
    error
        The relative violation of the optimality conditions. Infinite if theta diverged.
    """

    theta: np.ndarray
    dual_fractions: np.ndarray
    slack: np.ndarray
    error: float


def iterate_multipliers(
    hinge_loss: HingeLoss,
    smooth_term: SmoothFunction,
    theta: np.ndarray,
    tol: float,
    warm_start: tuple[np.ndarray, float] | None = None,
    max_theta: float = np.inf,
) -> Iterator[Iterate]:
    """Yield a bounded number of iterates from `theta`, on a schedule for an error of `tol`.

    `warm_start` holds dual fractions and an estimate of their error. A theta with an entry above
    `max_theta` in magnitude has diverged.
    """
    max_stalled_iterations = SolverOptions.get_active().max_stalled_iterations
    row_count, dimension = hinge_loss.design.shape
    min_active_count, active_factor = max(1000, 6 * dimension), 3
    if warm_start is None:
        theta, width = _solve_subsample(hinge_loss, smooth_term, theta, min_active_count, max_theta)
        fractions, error = np.full(row_count, 1 / 2), width**2 / 100
    else:
        fractions, error = warm_start
        width = float(np.clip(np.sqrt(error), *_WARM_WIDTH_RANGE))
    slack = hinge_loss.compute_slack(theta)
    _, scale = _compute_row_gaps(hinge_loss, fractions, slack, smooth_term(theta)[0])
    expected_error, min_error, stalled_count = min(error, width**2 / 100), np.inf, 0
    for _ in range(_MAX_ITERATIONS):
        # Subproblems far from convergence need not be solved exactly.
        is_inexact = expected_error > max(tol, _MIN_INEXACT_ERROR)
        tolerance = expected_error * scale / 10 if is_inexact else 0.0
        count = active_factor * int(np.count_nonzero(np.abs(slack) < width / 2)) + min_active_count
        problem = SmoothedProblem(hinge_loss, smooth_term, theta, fractions + slack / width, width)
        active, result = _minimize_on_active_set(problem, count, tolerance)
        new_slack, value = hinge_loss.compute_slack(result.theta), smooth_term(result.theta)[0]
        new_fractions = problem.raw_fractions.clip(0, 1)
        new_fractions[active] = result.raw_fractions.clip(0, 1)
        row_gaps, new_scale = _compute_row_gaps(hinge_loss, new_fractions, new_slack, value)
        gap = row_gaps.sum()
        has_crossed = gap > 3 * row_gaps[active].sum() + tol * scale
        if len(result.raw_fractions) < row_count and (has_crossed or not result.converged):
            # Inactive rows crossed their kinks: search the line on all rows, and enlarge the set.
            step, change = result.theta - theta, new_slack - slack
            length = _search_line(problem, step, change)
            theta, slack = theta + length * step, slack + length * change
            min_active_count, active_factor = 2 * min_active_count, 2 * active_factor
            continue

        theta, slack, fractions, scale = result.theta, new_slack, new_fractions, new_scale
        if np.abs(theta).max() > max_theta:
            yield Iterate(theta, fractions, slack, np.inf)
            return
        previous_error, error = error, abs(gap + result.decrement) / scale if scale else 0.0
        yield Iterate(theta, fractions, slack, error)
        stalled_count += 1
        if error < min_error / 2:
            min_error, stalled_count = error, 0
        if stalled_count == max_stalled_iterations:
            return
        # The error is proportional to width² until the free rows are identified. After that it
        # decreases quickly at any width, and a smaller one would only worsen the conditioning.
        max_reduction = 16 if result.step_count <= 1 and result.decrement == 0 else 4
        reduction = min(max_reduction, max(3 * error / tol, 1) ** 0.5)
        expected_error = error / reduction**2
        if result.converged and error * 50 > previous_error:
            width = max(width / reduction, _MIN_WIDTH)


def _compute_row_gaps(
    hinge_loss: HingeLoss, fractions: np.ndarray, slack: np.ndarray, smooth_value: float
) -> tuple[np.ndarray, float]:
    """Compute each row's violation of complementary slackness, and the objective's magnitude."""
    # Costs far above every dual, as on separable data, would only magnify rounding errors.
    losses = np.maximum(slack, 0)
    losses *= min(3 * (fractions * (hinge_loss.costs > 0)).max(), 1.0) or 1.0
    scale = float(hinge_loss.costs @ losses + abs(smooth_value))
    losses -= fractions * slack
    losses *= hinge_loss.costs
    return losses, scale


def _solve_subsample(
    hinge_loss: HingeLoss,
    smooth_term: SmoothFunction,
    theta: np.ndarray,
    min_count: int,
    max_theta: float,
) -> tuple[np.ndarray, float]:
    """Return an initial theta from a subsample if there are many rows, and a matching width."""
    row_count, dimension = hinge_loss.design.shape
    if row_count < 6 * min_count:
        return theta, _MAX_WIDTH
    count = max(min_count, int(min(row_count / 5, (row_count * dimension) ** (2 / 3) / 2)))
    index = draw_stratified_indices(hinge_loss.costs, count, np.random.default_rng(0))
    sample = hinge_loss.take_rows(index)
    sample.costs = np.full(count, hinge_loss.costs.sum() / count)
    for state in iterate_multipliers(sample, smooth_term, theta, _SAMPLE_TOL, None, max_theta):
        if state.error < _SAMPLE_ERROR:
            return state.theta, 4 * np.sqrt(dimension / count)
    return theta, _MAX_WIDTH


def _minimize_on_active_set(
    problem: SmoothedProblem, active_count: int, decrement_tolerance: float
) -> tuple[np.ndarray | slice, SmoothedSolution]:
    """Minimize on about `active_count` rows nearest their kinks, treating the others as linear."""
    hinge_loss, smooth_term, theta, raw_fractions, width = problem
    if 2 * active_count > len(raw_fractions):
        return slice(None), minimize_smoothed_hinge(problem, decrement_tolerance)
    distances = np.abs(raw_fractions - 1 / 2)
    radius = max(np.partition(distances, active_count)[active_count], 1 / 2)
    active = np.flatnonzero(distances <= radius)
    linear = -hinge_loss.compute_negative_gradient((distances > radius) & (raw_fractions > 1))

    def add_inactive_rows(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, hessian = smooth_term(point)
        return value + linear @ (point - theta), gradient + linear, hessian

    active_loss = hinge_loss.take_rows(active)
    problem = SmoothedProblem(active_loss, add_inactive_rows, theta, raw_fractions[active], width)
    trust_radius = radius if len(active) < len(raw_fractions) else np.inf
    return active, minimize_smoothed_hinge(problem, decrement_tolerance, trust_radius)


def _search_line(problem: SmoothedProblem, step: np.ndarray, slack_change: np.ndarray) -> float:
    """Return the fraction of `step` that minimizes the objective on all rows."""
    hinge_loss, smooth_term, theta, raw_fractions, width = problem
    _, gradient, hessian = smooth_term(theta)
    slope = gradient @ step + (hinge_loss.costs * raw_fractions.clip(0, 1)) @ slack_change
    if slope >= 0:
        return 0.0
    curvature = step @ hessian @ step
    return compute_step_length(problem, raw_fractions, slack_change / width, slope, curvature)[0]
