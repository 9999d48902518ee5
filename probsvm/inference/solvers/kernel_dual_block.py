"""A dense subproblem of the kernel SVM's dual: SMO, with Newton steps where it converges slowly."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from probsvm.utils.compilation import compile_native

_MAX_ITERATIONS = 20
_INFEASIBLE = 1e300
"""The finite slope that represents a direction in which a dual is at its bound."""
_JITTERS = (1e-10, 1e-7, 1e-4)
"""Relative ridges. The larger ones are for custom kernels that float32 rounding made indefinite."""
_MIN_CURVATURE, _STEP_TOLERANCE = 1e-12, 1e-12


class DualBlock(NamedTuple):
    """The dual restricted to a working set. `duals` and `residuals` are updated in place.

    `residuals` are the targets minus the scores without an offset.
    """

    hessian: np.ndarray
    residuals: np.ndarray
    duals: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float


def solve_block(block: DualBlock, tol: float) -> int:
    """Optimize `block.duals` in place, normally to within `tol`. Return the work done."""
    size = work = len(block.duals)
    # This many SMO steps take about as long as one Newton step.
    max_steps = size * (3 + size // 100) + 500
    for _ in range(_MAX_ITERATIONS):
        step_count = _run_smo(block, tol, max_steps)
        work += 2 * step_count
        if step_count < max_steps:
            break
        _take_newton_steps(block)
    return work * (size + 100)


def find_free_rows(duals: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the indices of the support vectors whose duals are not at a bound."""
    return np.flatnonzero((duals != 0) & (duals > lower) & (duals < upper))


def compute_inverse_factor(hessian: np.ndarray) -> tuple[np.ndarray, float]:
    """Compute a lower triangular R and a constant c with RᵀR = (hessian + c)⁻¹.

    Since the duals sum to 0, adding a constant to the kernel does not change the problem. It makes
    `hessian` positive definite whenever that matrix bordered by ones is nonsingular.
    """
    constant = hessian.diagonal().mean() or 1.0
    for jitter in _JITTERS:
        shifted = hessian + constant
        shifted.flat[:: len(hessian) + 1] *= 1 + jitter
        factor, failed = lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)
        if not failed:
            return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0], constant
    raise ValueError("The kernel is not positive semi-definite on the support vectors.")


def _take_newton_steps(block: DualBlock) -> None:
    """Minimize over the free duals by an active-set method with exact line searches.

    A dual that reaches its bound is fixed there. The kink of ε|a| at 0 also counts as a bound.
    """
    index = find_free_rows(block.duals, block.lower, block.upper)
    if len(index) < 2:
        return
    hessian, duals = block.hessian[np.ix_(index, index)], block.duals[index]
    lower = np.where(duals > 0, 0, block.lower[index])
    upper = np.where(duals > 0, block.upper[index], 0)
    negative_gradient = block.residuals[index] - block.epsilon * np.sign(duals)
    factor = compute_inverse_factor(hessian)[0]
    inverse = np.asfortranarray(factor.T @ factor)
    # Each constraint is a rank-one downdate of the inverse. The first is Σ a = 0.
    column = inverse.sum(axis=1)
    pivot, free_mask = column.sum(), np.ones(len(index))
    for free_count in range(len(index), 1, -1):
        blas.dger(-1 / pivot, column, column, a=inverse, overwrite_a=True)
        negative_gradient -= negative_gradient @ free_mask / free_count
        direction = free_mask * (inverse @ negative_gradient)
        direction -= free_mask * (direction.sum() / free_count)
        change, slope = hessian @ direction, negative_gradient @ direction
        bounds = np.where(direction > 0, upper, lower)
        with np.errstate(all="ignore"):
            max_lengths = np.where(direction == 0, np.inf, (bounds - duals) / direction)
            blocking = max_lengths.argmin()
            length = min(slope / np.maximum(direction @ change, 0), max_lengths[blocking])
        if not (slope > 0 and length < np.inf):
            break
        duals = np.clip(duals + length * direction, lower, upper)
        if length < max_lengths[blocking] or inverse[blocking, blocking] <= 0:
            break
        negative_gradient -= length * change
        duals[blocking], free_mask[blocking] = bounds[blocking], 0.0
        column, pivot = inverse[:, blocking].copy(), inverse[blocking, blocking]
    block.residuals[:] -= (duals - block.duals[index]) @ block.hessian[index]
    block.duals[index] = duals


@compile_native(inline="always")
def _compute_slopes(dual: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    """Compute what ε|a| and the bounds add to a residual, if `dual` increases or decreases."""
    up = -_INFEASIBLE if dual >= upper else -epsilon if dual >= 0 else epsilon
    down = _INFEASIBLE if dual <= lower else epsilon if dual <= 0 else -epsilon
    return up, down


@compile_native()
def compute_offset_bounds(
    residuals: np.ndarray, duals: np.ndarray, lower: np.ndarray, upper: np.ndarray, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the offsets below which each dual would increase, and above which it would decrease.

    The duals are optimal if one offset lies within all of these bounds.
    """
    up, down = np.empty(len(duals)), np.empty(len(duals))
    for k in range(len(duals)):
        up_slope, down_slope = _compute_slopes(duals[k], lower[k], upper[k], epsilon)
        up[k], down[k] = residuals[k] + up_slope, residuals[k] + down_slope
    return up, down


@compile_native(error_model="numpy")
def _run_smo(block: DualBlock, tol: float, max_steps: int) -> int:
    """Run sequential minimal optimization on `block` in place. Return the number of steps.

    Each step increases the dual of the largest violator, and decreases the dual that gives the
    largest decrease of the objective with it.
    """
    hessian, residuals, duals, lower, upper, epsilon = block
    size = len(duals)
    diagonal, up, down, values = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for k in range(size):
        diagonal[k] = hessian[k, k]
        up[k], down[k] = _compute_slopes(duals[k], lower[k], upper[k], epsilon)
    for step_count in range(max_steps):
        for k in range(size):
            values[k] = residuals[k] + up[k]
        i = _find_argmax(values)
        maximum, row_i, violator_count = values[i], hessian[i], 0
        for k in range(size):
            slope = max(maximum - residuals[k] - down[k], 0.0)
            curvature = max(diagonal[i] + diagonal[k] - 2 * row_i[k], _MIN_CURVATURE)
            values[k] = slope * slope / curvature
            violator_count += slope > tol
        if violator_count == 0:
            return step_count
        j = _find_argmax(values)

        # A step is truncated at a bound, or at 0, where ε|a| has its kink.
        upper_i = 0.0 if duals[i] < 0 else upper[i]
        lower_j = 0.0 if duals[j] > 0 else lower[j]
        slope = maximum - residuals[j] - down[j]
        step = min(values[j] / slope, upper_i - duals[i], duals[j] - lower_j)
        snap_distance = step * (1 + _STEP_TOLERANCE)
        duals[i] = upper_i if upper_i - duals[i] <= snap_distance else duals[i] + step
        duals[j] = lower_j if duals[j] - lower_j <= snap_distance else duals[j] - step
        up[i], down[i] = _compute_slopes(duals[i], lower[i], upper[i], epsilon)
        up[j], down[j] = _compute_slopes(duals[j], lower[j], upper[j], epsilon)
        row_j = hessian[j]
        for k in range(size):
            residuals[k] -= step * (row_i[k] - row_j[k])
    return max_steps


@compile_native()
def _find_argmax(values: np.ndarray) -> int:
    index, maximum = 0, values[0]
    for k in range(len(values)):
        if values[k] > maximum:
            index, maximum = k, values[k]
    return index
