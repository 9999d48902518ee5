"""Dual coordinate descent for the SVM on sparse or wide data, where a Newton step is expensive.

The rows are z = x − μ with x sparse. With v = Σ αyx and s = Σ αy, w = v − sμ, so a step updates
only the stored entries of one row and two running sums. An unpenalized intercept is the multiplier
of the constraint s = 0 in an augmented Lagrangian, and is updated after every sweep.
"""

import numpy as np

from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.solvers.hinge_solution import HingeSolution, certify_svm, to_fractions
from probsvm.utils.compilation import compile_native

_PASSES_PER_CALL = 8
"""The compiled loop returns after this much work, for a convergence check and to handle SIGINT."""
_ROW_OVERHEAD = 10
"""Visiting a row takes about as long as reading this many entries."""
_CONSTRAINT_WEIGHT = 0.03
"""The weight rho of the penalty on s², relative to the median squared norm of the rows."""
_STALLED_GAP = 0.3
"""The solver stops early if the duality gap exceeds this after a fifth of its passes."""
_MIN_CURVATURE = 1e-100


def run_coordinate_descent(
    hinge_loss: HingeLoss, C: float, tol: float, start: HingeSolution | None, max_passes: float
) -> HingeSolution:
    """Minimize ‖w‖²/2 + C × hinge_loss to a gap of `tol`, within `max_passes` over the data."""
    design, signs, bounds = hinge_loss.design, hinge_loss.signs, C * hinge_loss.costs
    csr, center = design.to_shifted_csr()
    # Unsigned indices remove the compiled loop's test for negative ones.
    arrays = (csr.data, csr.indices.view(f"u{csr.indices.itemsize}"), csr.indptr)
    center_dots = csr @ center
    squared_norms = _compute_squared_norms(csr.data, csr.indptr) - 2 * center_dots + center @ center
    rho = design.has_intercept * (_CONSTRAINT_WEIGHT * float(np.median(squared_norms)) or 1.0)
    duals = np.zeros(len(design)) if start is None else start.rescale_fractions(bounds) * bounds
    intercept = float(start.theta[design.feature_count :].sum()) if start else 0.0
    # One row of the table holds all the scalars that a step needs, for cache locality.
    curvatures = (squared_norms + rho).clip(min=_MIN_CURVATURE)
    table = np.column_stack([duals, bounds, signs, hinge_loss.targets, center_dots, curvatures])
    v = csr.T @ (duals * signs) if start else np.zeros(design.feature_count)

    active, rng = np.flatnonzero(bounds), np.random.default_rng(0)
    work_per_pass, pass_count, momentum_steps = csr.nnz + _ROW_OVERHEAD * len(design), 0.0, 0
    while True:
        previous_duals, initial_duals = duals, table[:, 0].copy()
        max_work, seed = _PASSES_PER_CALL * work_per_pass, int(rng.integers(2**63))
        intercept, work = _sweep_rows(
            arrays, center, table, active, v, intercept, rho, tol / 2, max_work, seed
        )
        pass_count += work / work_per_pass + 2
        duals = table[:, 0].copy()
        theta = np.append(v - (duals @ signs) * center, [intercept] * design.has_intercept)
        slack, fractions = hinge_loss.compute_slack(theta), to_fractions(duals, bounds)
        solution = certify_svm(hinge_loss, C, tol, theta, fractions, slack)
        is_stalled = pass_count > max_passes / 5 and solution.gap > _STALLED_GAP
        if solution.converged or is_stalled or pass_count >= max_passes:
            return solution

        # Correlated rows slow the convergence of the duals. Nesterov's momentum extrapolates them
        # for as long as successive calls move them in the same direction.
        change = duals - previous_duals
        is_aligned = work >= max_work and (duals - initial_duals) @ change > 0
        momentum_steps = momentum_steps + 1 if is_aligned else 0
        if momentum_steps > 1:
            momentum = (momentum_steps - 1) / (momentum_steps + 2)
            table[:, 0] = (duals + momentum * change).clip(0, bounds)
            v = csr.T @ (table[:, 0] * signs)
        violations = np.where(slack > 0, duals < bounds, duals > 0) * np.abs(slack)
        active = np.flatnonzero(bounds * ((np.abs(slack) <= violations.max()) | (change != 0)))


@compile_native(fastmath=True)
def _compute_squared_norms(data: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """Compute the squared norm of each CSR row without copying the matrix, as SciPy would."""
    norms = np.zeros(len(indptr) - 1)
    for i in range(len(norms)):
        for value in data[indptr[i] : indptr[i + 1]]:
            norms[i] += value * value
    return norms


@compile_native(nogil=True, fastmath=True)
def _sweep_rows(
    csr_arrays: tuple[np.ndarray, np.ndarray, np.ndarray],
    center: np.ndarray,
    table: np.ndarray,
    active: np.ndarray,
    v: np.ndarray,
    intercept: float,
    rho: float,
    tol: float,
    max_work: float,
    seed: int,
) -> tuple[float, int]:
    """Sweep the `active` rows in random order, updating `v` and the duals in `table` in place.

    Shrinking removes a row whose dual is at a bound and whose slack exceeds a threshold. Returns
    the intercept and the work done, once the relative gap of the remaining rows is at most `tol`
    or has decreased enough to justify a check of all rows.
    """
    data, indices, indptr = csr_arrays
    s = linear_term = center_dot_v = center_squared = v_squared = 0.0
    for i in range(len(table)):
        s += table[i, 0] * table[i, 2]
        linear_term += table[i, 0] * table[i, 3]
    for j in range(len(v)):
        center_dot_v += center[j] * v[j]
        center_squared += center[j] * center[j]
        v_squared += v[j] * v[j]
    dual_objective = linear_term - v_squared / 2 + s * center_dot_v - s * s * center_squared / 2

    active_count, work, threshold, first_gap, state = len(active), 0, np.inf, -1.0, np.uint64(seed)
    while work < max_work:
        state = _shuffle_indices(active[:active_count], state)
        kept_count, max_violation, gap = 0, 0.0, 0.0
        for i in active[:active_count]:
            alpha, bound, sign = table[i, 0], table[i, 1], table[i, 2]
            target, center_dot, curvature = table[i, 3], table[i, 4], table[i, 5]
            entries = range(np.uint64(indptr[i]), np.uint64(indptr[i + 1]))
            work += indptr[i + 1] - indptr[i] + _ROW_OVERHEAD
            score = 0.0
            for k in entries:
                score += data[k] * v[indices[k]]
            score += intercept - center_dot_v + s * (center_squared + rho - center_dot)
            slack = target - sign * score
            if (alpha == 0 and slack < -threshold) or (alpha == bound and slack > threshold):
                continue
            active[kept_count] = i
            kept_count += 1
            table[i, 0] = min(max(alpha + slack / curvature, 0.0), bound)
            change = table[i, 0] - alpha
            if change != 0:
                gap += bound * max(slack, 0.0) - alpha * slack
                dual_objective += change * (slack - change * curvature / 2)
                max_violation = max(max_violation, abs(slack))
                s += change * sign
                center_dot_v += change * sign * center_dot
                for k in entries:
                    v[indices[k]] += change * sign * data[k]
        intercept += rho * s
        active_count, threshold = kept_count, max_violation / 5
        first_gap = gap if first_gap < 0 else first_gap
        if gap <= max(tol * abs(dual_objective), min(first_gap, abs(dual_objective)) / 30):
            break
    return intercept, work


@compile_native()
def _shuffle_indices(indices: np.ndarray, state: np.uint64) -> np.uint64:
    """Run Fisher–Yates with a linear congruential generator, several times faster than NumPy's."""
    for k in range(len(indices) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        indices[k], indices[other] = indices[other], indices[k]
    return state
