"""Newton's method for a smoothed hinge loss plus a smooth term.

A hinge with cost c and dual fraction a, smoothed over a width δ, has the value c δ H(t), where
t = a + slack/δ is the raw (unclipped) dual fraction and H′(t) = clip(t, 0, 1). Rows with
0 < t < 1 are called free: only they have curvature.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from probsvm.inference.objectives.hinge_loss import HingeLoss, SmoothFunction
from probsvm.inference.solvers.hinge_solution import ROUNDING_ERROR

_MAX_STEPS, _MAX_BACKTRACKS = 60, 40
_DECREMENT_REDUCTION = 30
"""A step longer than ½ reduces the decrement by about this factor, which saves computing it."""
_VALUE_TOLERANCE, _NEGLIGIBLE_DECREMENT = 1e-13, 1e-22
"""The rounding error of φ, and the decrement that counts as 0, both relative to φ."""
_ZERO_CURVATURE = 1e-6
"""The fraction of the Hessian's largest diagonal entry that replaces a diagonal entry of 0."""


class SmoothedProblem(NamedTuple):
    """The objective φ(theta) + Σ c δ H(t), with t = `raw_fractions` (m,) at the initial `theta`."""

    hinge_loss: HingeLoss
    smooth_term: SmoothFunction
    theta: np.ndarray
    raw_fractions: np.ndarray
    width: float


class SmoothedSolution(NamedTuple):
    """The result of `minimize_smoothed_hinge`.

    Attributes
    ----------
    raw_fractions : (m,)
    decrement
        Twice the expected decrease from one more step.
    converged
        False if the solver reached its step limit or its trust radius, or a line search failed.
    """

    theta: np.ndarray
    raw_fractions: np.ndarray
    decrement: float
    step_count: int
    converged: bool


def minimize_smoothed_hinge(
    problem: SmoothedProblem, decrement_tolerance: float = 0.0, trust_radius: float = np.inf
) -> SmoothedSolution:
    """Run Newton's method until the decrement is at most `decrement_tolerance`.

    It also stops when the mean absolute change of the raw dual fractions exceeds `trust_radius`.
    """
    hinge_loss, smooth_term, theta, raw_fractions, width = problem
    signed_costs, rates = hinge_loss.signs * hinge_loss.costs, hinge_loss.signs / -width
    start, (value, gradient, hessian) = raw_fractions, smooth_term(theta)
    is_free, gram = np.zeros(len(raw_fractions), dtype=bool), np.zeros_like(hessian)
    for step in range(_MAX_STEPS):
        fractions = raw_fractions.clip(0, 1)
        was_free, is_free = is_free, fractions == raw_fractions
        gram = _update_gram(gram, hinge_loss, was_free, is_free)
        residual = hinge_loss.design.compute_weighted_sum(signed_costs * fractions) - gradient
        direction = _solve_newton_system(hessian + gram / width, residual)
        decrement = float(residual @ direction)
        if decrement <= decrement_tolerance:
            return SmoothedSolution(theta, raw_fractions, decrement, step, True)

        change = hinge_loss.design.compute_scores(direction)
        change *= rates
        slope, curvature = float(gradient @ direction), float(direction @ hessian @ direction)
        length, crossed = compute_step_length(problem, raw_fractions, change, -decrement, curvature)
        # The length is exact if φ is quadratic. Reduce it until the error of φ's quadratic model
        # cancels at most half of the decrease. This also rejects a point where φ is infinite.
        for _ in range(_MAX_BACKTRACKS):
            trial = smooth_term(theta + length * direction)
            model_error = trial[0] - value - length * (slope + length * curvature / 2)
            if model_error <= length * decrement / 4 + _VALUE_TOLERANCE * abs(value):
                break
            length /= 3
        else:
            break
        # With the same free rows and the same Hessian, the quadratic model equals the objective.
        is_exact = not crossed and length == 1 and np.array_equal(trial[2], hessian)
        theta, raw_fractions = theta + length * direction, raw_fractions + length * change
        value, gradient, hessian = trial
        is_exact = is_exact or decrement <= _NEGLIGIBLE_DECREMENT * abs(value)
        next_decrement = 0.0 if is_exact else decrement / _DECREMENT_REDUCTION
        if is_exact or (length > 1 / 2 and next_decrement <= decrement_tolerance):
            return SmoothedSolution(theta, raw_fractions, next_decrement, step + 1, True)
        if trust_radius < np.inf and abs(raw_fractions - start).mean() > trust_radius:
            break
    return SmoothedSolution(theta, raw_fractions, decrement, step + 1, False)


def compute_step_length(
    problem: SmoothedProblem, start: np.ndarray, change: np.ndarray, slope: float, curvature: float
) -> tuple[float, bool]:
    """Return the length ≤ 1 that minimizes the objective on a line, and whether t crosses 0 or 1.

    The raw dual fractions t are `start` + length × `change`. At length 0 the objective has the
    derivative `slope`, and φ has the second derivative `curvature`. The derivative is piecewise
    linear, and is accumulated over the sorted breakpoints until it becomes positive.
    """
    costs, width, end = problem.hinge_loss.costs, problem.width, start + change
    lower = ((start >= 0) != (end >= 0)).nonzero()[0]
    upper = ((start > 1) != (end > 1)).nonzero()[0]
    if len(lower) + len(upper) == 0:
        return 1.0, False
    crossing = np.concatenate([lower, upper])
    rates, distances = change[crossing], -start[crossing]
    distances[len(lower) :] += 1
    jumps = width * costs[crossing] * rates * np.abs(rates)
    jumps[len(lower) :] *= -1
    breakpoints = distances / rates
    order = breakpoints.argsort()
    knots = np.concatenate([[0.0], breakpoints[order], [1.0]])
    curvature += width * (costs * change) @ (change * ((start >= 0) & (start <= 1)))
    curvatures = np.concatenate([[curvature], jumps[order]]).cumsum()
    slopes = slope + (curvatures * (knots[1:] - knots[:-1])).cumsum()
    index = (slopes > 0).argmax()
    if slopes[index] <= 0:
        return 1.0, True
    return float(max(knots[index + 1] - slopes[index] / curvatures[index], knots[index])), True


def _update_gram(
    gram: np.ndarray, hinge_loss: HingeLoss, was_free: np.ndarray, is_free: np.ndarray
) -> np.ndarray:
    """Compute Σ c z zᵀ over the free rows, by updating the previous `gram` if that is cheaper."""
    changed = (was_free != is_free).nonzero()[0]
    if len(changed) == 0:
        return gram
    if 2 * len(changed) < np.count_nonzero(is_free):
        weights = np.where(is_free[changed], 1.0, -1.0) * hinge_loss.costs[changed]
        return gram + hinge_loss.design.take_rows(changed).compute_gram(weights)
    index = is_free.nonzero()[0]
    return hinge_loss.design.take_rows(index).compute_gram(hinge_loss.costs[index])


def _solve_newton_system(hessian: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Solve for the direction, with negative eigenvalues negated and zero ones made positive."""
    diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
    magnitudes = np.abs(diagonal)
    if not magnitudes.all():
        is_zero = magnitudes == 0
        magnitudes[is_zero] = diagonal[is_zero] = _ZERO_CURVATURE * magnitudes.max() or 1.0
    diagonal += ROUNDING_ERROR * magnitudes
    with suppress(np.linalg.LinAlgError):
        # Not SciPy's factorization: its BLAS threads would compete with those of NumPy's products.
        factor = np.linalg.cholesky(hessian).T
        return blas.dtrsv(factor, blas.dtrsv(factor, residual, trans=1))
    scales = np.sqrt(magnitudes)
    values, vectors = np.linalg.eigh(hessian / scales / scales[:, None])
    return vectors @ (residual / scales @ vectors / np.abs(values).clip(ROUNDING_ERROR)) / scales
