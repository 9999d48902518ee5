"""The dual of the kernel SVM, for classification and regression, and its leave-one-out scores.

The score is f = K a + b, where the signed duals a minimize

    ½ aᵀ(K + diag(ridge)) a − targetsᵀ a + ε Σ|aᵢ|    with    Σ aᵢ = 0,    lower ≤ a ≤ upper.

| loss                    | targets | bounds on aᵢ            | ridge     |
|-------------------------|---------|-------------------------|-----------|
| C · hinge               | ±1      | from 0 to ±C            | 0         |
| C · hinge²              | ±1      | from 0 to ±∞            | 1 / (2 C) |
| C · ε-insensitive       | y       | from −C to C            | 0         |
| C · ε-insensitive²      | y       | none                    | 1 / (2 C) |
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from probsvm.inference.solvers import kernel_dual_block as block_solver
from probsvm.inference.solvers.hinge_solution import ROUNDING_ERROR
from probsvm.inference.solvers.options import SolverOptions
from probsvm.linalg.kernel_gram import Gram

_MAX_EXACT_ROWS, _EXACT_TOLERANCE = 300, 1e-10
"""Problems of up to this many rows are solved to this tolerance, even if `tol` is larger."""
_EXACT_REDUCTION, _INEXACT_REDUCTION = 1e-3, 0.1
"""The factor by which a subproblem reduces the violation, in such a problem and in a larger one."""
_MAX_ROUNDING_ERROR = 1e-3
"""The largest violation that is attributed to rounding, and so does not prevent convergence."""
_BOUND_TOLERANCE = 1e-13
_MAX_LOO_FREE_ROWS, _LOO_BLOCK_SIZE = 6000, 1024


@dataclass(frozen=True)
class DualProblem:
    """The problem in the module's docstring. All arrays have shape (m,)."""

    gram: Gram
    targets: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    ridge: np.ndarray
    epsilon: float = 0.0

    def compute_hessian(self, index: np.ndarray) -> np.ndarray:
        """Compute the principal submatrix of K + diag(ridge) on the rows in `index`."""
        hessian = self.gram.compute_block(index, index)
        hessian.flat[:: len(index) + 1] += self.ridge[index]
        return hessian


@dataclass(frozen=True)
class DualSolution:
    """The duals a (m,), the offset b and the training scores K a + b (m,)."""

    duals: np.ndarray
    offset: float
    scores: np.ndarray
    converged: bool


def solve_dual(
    problem: DualProblem, start: np.ndarray | None = None, tol: float = 1e-4
) -> DualSolution:
    """Solve until no row violates its optimality condition by more than `tol`, in score units.

    Each iteration solves the subproblem on a working set of the free rows and the largest
    violators, and then updates all scores. `start` is any feasible duals, such as those for
    another C times the ratio of the two values of C.
    """
    options = SolverOptions.get_active()
    gram, lower, upper, epsilon = problem.gram, problem.lower, problem.upper, problem.epsilon
    duals = np.zeros(len(lower)) if start is None else _snap_to_bounds(start, lower, upper)
    support = np.flatnonzero(duals)
    products, work = gram.combine_columns(support, duals[support]), 0
    target, reduction = tol, _INEXACT_REDUCTION
    if len(duals) <= _MAX_EXACT_ROWS:
        target, reduction = min(tol, _EXACT_TOLERANCE), _EXACT_REDUCTION
    while True:
        residuals = problem.targets - products - problem.ridge * duals
        up, down = block_solver.compute_offset_bounds(residuals, duals, lower, upper, epsilon)
        violation = up.max() - down.min()
        rounding_error = ROUNDING_ERROR * np.abs(duals) @ gram.diagonal
        if violation <= target + rounding_error or work > options.max_kernel_work * len(duals):
            break
        free = block_solver.find_free_rows(duals, lower, upper)
        index = _select_working_set(free, up, down, options.max_working_set_size)
        vectors = residuals[index], duals[index], lower[index], upper[index]
        block = block_solver.DualBlock(problem.compute_hessian(index), *vectors, epsilon)
        block_tolerance = max((target + rounding_error) / 2, violation * reduction)
        work += block_solver.solve_block(block, block_tolerance)
        change = block.duals - duals[index]
        products += gram.combine_columns(index[change != 0], change[change != 0])
        duals[index] = block.duals
    offset = float(up.max() + down.min()) / 2
    converged = bool(violation <= tol + min(rounding_error, _MAX_ROUNDING_ERROR))
    return DualSolution(duals, offset, products + offset, converged)


def compute_loo_scores(problem: DualProblem, solution: DualSolution) -> np.ndarray | None:
    """Compute the leave-one-out score (m,) of each row.

    It assumes that removing a row changes no other row's active bound. With M the matrix of the
    free rows bordered by ones, the score of a free row decreases by aᵢ / (M⁻¹)ᵢᵢ, and that of a
    bounded one by aᵢ (Kᵢᵢ − kᵢᵀ M⁻¹ kᵢ), where the last entry of kᵢ is 1.

    The result is None if fewer than two rows are free, or so many that refitting is cheaper.
    """
    gram, duals = problem.gram, solution.duals
    free = block_solver.find_free_rows(duals, problem.lower, problem.upper)
    if not 2 <= len(free) <= _MAX_LOO_FREE_ROWS:
        return None
    factor, constant = block_solver.compute_inverse_factor(problem.compute_hessian(free))
    row_sums = factor.sum(axis=1)
    inverse_sum = row_sums @ row_sums

    spans = np.zeros(len(duals))
    diagonal = np.einsum("ij,ij->j", factor, factor) - (row_sums @ factor) ** 2 / inverse_sum
    spans[free] = 1 / diagonal - problem.ridge[free]
    bounded = np.setdiff1d(np.flatnonzero(duals), free, assume_unique=True)
    for start in range(0, len(bounded), _LOO_BLOCK_SIZE):
        index = bounded[start : start + _LOO_BLOCK_SIZE]
        cross = gram.compute_block(index, free) + constant
        cross = blas.dtrmm(1.0, factor, cross.T, lower=True, overwrite_b=True)
        explained = np.einsum("ij,ij->j", cross, cross) - (row_sums @ cross - 1) ** 2 / inverse_sum
        spans[index] = gram.diagonal[index] + constant - explained
    return solution.scores - duals * spans.clip(min=0)


def _snap_to_bounds(duals: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Copy `duals`, setting those within rounding error of a bound to that bound."""
    factor = 1 - _BOUND_TOLERANCE
    return np.select([duals <= factor * lower, duals >= factor * upper], [lower, upper], duals)


def _select_working_set(
    free: np.ndarray, up: np.ndarray, down: np.ndarray, max_free_count: int
) -> np.ndarray:
    """Select the `free` rows and the largest violators of the offset bounds `up` and `down`."""
    offset = (up.max() + down.min()) / 2
    if len(free) > max_free_count:
        free = free[_find_largest(np.maximum(up - offset, offset - down)[free], max_free_count)]
    is_selected = np.zeros(len(up), dtype=bool)
    is_selected[free] = True
    # An iteration costs a pass over the free rows and one over all scores, so the number of
    # entering rows grows with both.
    entering_count = 64 + len(free) // 4 + min(len(up) // 300, 1000)
    for violations in (up - down.min(), up.max() - down):
        violations[free] = 0
        largest = _find_largest(violations, entering_count)
        is_selected[largest[violations[largest] > 0]] = True
    return np.flatnonzero(is_selected)


def _find_largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` largest values, in no particular order."""
    return np.argpartition(-values, min(count, len(values) - 1))[:count]
