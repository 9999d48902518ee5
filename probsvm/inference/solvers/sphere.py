"""Eq. 14: the minimum of the hinge loss at a given norm ‖w‖ = τ.

Up to τ_max the minimizer is an SVM (Theorem 3), which a search over C finds, and is global. Above
τ_max no SVM has that norm and the problem is not convex, so it requires a local search.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from probsvm.inference.objectives.hinge_loss import HingeLoss, SmoothFunction
from probsvm.inference.solvers.hinge import EXACT_TOLERANCE, solve_hinge, solve_svm
from probsvm.inference.solvers.hinge_solution import HingeSolution

_RTOL = 1e-8
"""Norms or losses that agree to this relative tolerance count as equal."""
_ZERO_LOSS = 1e-10
"""A loss below this fraction of the total cost counts as 0."""
_SCREENING_TOL = 1e-6
"""The tolerance at which local minima are compared. Only the best is then solved to `tol`."""
_MAX_SEARCH_FEATURES, _MAX_PATH_STEPS, _MAX_PENALTY_UPDATES = 1000, 40, 30
_MAX_RANDOM_START_ENTRIES = 10_000
"""Data of up to this many entries can have many local minima, and also get random starts."""
_MAX_START_DISTANCE = 0.1


@dataclass(frozen=True)
class SphereSolution:
    """The best theta found with ‖w‖ = τ.

    Attributes
    ----------
    theta : (d,)
    loss
        The hinge loss at theta.
    C
        A C for which `solve_svm` on the same loss returns theta, or None above τ_max.
    is_global
        Whether theta is proven to be a global minimum.
    solution
        The hinge solver's last result, which holds the duals and the status, and is a warm start.
    """

    theta: np.ndarray
    loss: float
    C: float | None
    is_global: bool
    solution: HingeSolution


def solve_sphere(
    hinge_loss: HingeLoss,
    tau: float,
    start: SphereSolution | None = None,
    tol: float = EXACT_TOLERANCE,
) -> SphereSolution:
    """Minimize the hinge loss over ‖w‖ = `tau`, and over the intercept if the design has one.

    `tol` is the relative tolerance of a local minimum above τ_max.
    """
    n = hinge_loss.design.feature_count
    C = start.C if start and start.C else estimate_min_C(hinge_loss)
    # A solution takes O(m) memory, and only the last two can bracket τ.
    path = compute_svm_path(hinge_loss, C, tau, start.solution if start else None)
    solutions = {np.log(C): solution for C, solution in deque(path, maxlen=2)}
    low, high = min(solutions), max(solutions)
    if np.linalg.norm(solutions[high].theta[:n]) < tau * (1 - _RTOL):
        path_end = solutions[high]
        solutions.clear()
        return _search_sphere(hinge_loss, tau, path_end, tol)

    def compute_norm_error(log_C: float) -> float:
        if log_C not in solutions:
            nearest = solutions[min(solutions, key=lambda other: abs(other - log_C))]
            solutions[log_C] = solve_svm(hinge_loss, np.exp(log_C), start=nearest)
        error = np.linalg.norm(solutions[log_C].theta[:n]) / tau - 1
        return 0.0 if abs(error) <= _RTOL else error

    while (error := compute_norm_error(low)) > 0:
        high, low = low, low - np.log(2 + 2 * error)
    log_C = brentq(compute_norm_error, low, high, xtol=_RTOL / 10)
    solution, C = solutions[log_C], float(np.exp(log_C))
    theta = _project_onto_sphere(solution.theta, n, tau)
    return SphereSolution(theta, hinge_loss.compute_loss(theta), C, solution.converged, solution)


def estimate_min_C(hinge_loss: HingeLoss) -> float:
    """Return a C at which the scores ⟨w, z⟩ are still well inside the margin."""
    squares = hinge_loss.design.compute_gram_diagonal(hinge_loss.costs)
    return 1 / (squares[: hinge_loss.design.feature_count].sum() or 1.0)


def compute_svm_path(
    hinge_loss: HingeLoss, C: float, tau: float = np.inf, start: HingeSolution | None = None
) -> Iterator[tuple[float, HingeSolution]]:
    """Yield (C, solution) for increasing C, until ‖w‖ reaches `tau` or the path ends at τ_max."""
    previous_norm = 0.0
    for _ in range(_MAX_PATH_STEPS):
        start = solve_svm(hinge_loss, C, start=start)
        yield C, start
        norm = float(np.linalg.norm(start.theta[: hinge_loss.design.feature_count]))
        loss = hinge_loss.compute_loss(start.theta)
        # No w of norm r can reduce the loss of this SVM by more than r²/2C.
        max_decrease = max(tau if tau < np.inf else 0, 3 * norm) ** 2 / (2 * C)
        has_converged = max_decrease <= _RTOL * loss and norm <= 2 * previous_norm
        if norm >= tau * (1 - _RTOL) or has_converged or _is_zero_loss(loss, hinge_loss):
            return
        C *= 100 if norm <= previous_norm * (1 + _RTOL) else 10
        previous_norm = norm


def _search_sphere(
    hinge_loss: HingeLoss, tau: float, path_end: HingeSolution, tol: float
) -> SphereSolution:
    """Find the best local minimum from several starts. `path_end` is the unconstrained minimum."""
    lower_bound = hinge_loss.compute_loss(path_end.theta)

    def attains_lower_bound(loss: float) -> bool:
        is_minimal = loss <= lower_bound * (1 + _RTOL) or _is_zero_loss(loss, hinge_loss)
        return path_end.converged and is_minimal

    best, min_loss = path_end, np.inf
    for theta in _generate_starts(hinge_loss, tau, path_end.theta):
        if attains_lower_bound(loss := hinge_loss.compute_loss(theta)):
            return SphereSolution(theta, loss, None, True, path_end)
        theta, solution = minimize_on_sphere(hinge_loss, tau, theta, tol=max(tol, _SCREENING_TOL))
        if (loss := hinge_loss.compute_loss(theta)) < min_loss:
            best, min_loss = solution, loss
    distance = _SCREENING_TOL**0.5
    theta, solution = minimize_on_sphere(hinge_loss, tau, best, tol=tol, start_distance=distance)
    loss = hinge_loss.compute_loss(theta)
    is_global = attains_lower_bound(loss) or hinge_loss.design.feature_count == 1
    return SphereSolution(theta, loss, None, is_global, solution)


def _generate_starts(hinge_loss: HingeLoss, tau: float, theta: np.ndarray) -> Iterator[np.ndarray]:
    """Yield points on the sphere around the unconstrained minimizer `theta`, the best first."""
    design, n = hinge_loss.design, hinge_loss.design.feature_count
    norm = np.linalg.norm(theta[:n])
    if norm > 0 and _is_zero_loss(hinge_loss.compute_loss(theta * tau / norm), hinge_loss):
        yield theta * tau / norm
    if n > _MAX_SEARCH_FEATURES:
        raise ValueError(
            f"No SVM on these data has tau={tau:g}: the maximum is {norm:.6g}. The search above it "
            f"is limited to {_MAX_SEARCH_FEATURES} columns. Pass a smaller tau, or pass C."
        )
    gram = design.compute_gram(hinge_loss.costs)
    if design.has_intercept:
        gram = gram[:n, :n] - np.outer(gram[n, :n], gram[n, :n]) / gram[n, n]
    axes = np.linalg.eigh(gram).eigenvectors

    def extend_to_sphere(direction: np.ndarray) -> np.ndarray:
        unit_vector = direction / np.linalg.norm(direction)
        projection = theta[:n] @ unit_vector
        step = (np.sqrt(projection**2 + tau**2 - norm**2) - projection) * unit_vector
        return theta + np.pad(step, (0, int(design.has_intercept)))

    # The loss increases most slowly along the principal axes with the smallest variance.
    directions = [theta[:n]] * int(norm > 0 and n > 1) + [*axes.T[:2], *-axes.T[:2]]
    yield from sorted(map(extend_to_sphere, directions), key=hinge_loss.compute_loss)
    if n > 1 and design.entry_count <= _MAX_RANDOM_START_ENTRIES:
        random_starts = map(extend_to_sphere, np.random.default_rng(0).normal(size=(300, n)))
        yield from sorted(random_starts, key=hinge_loss.compute_loss)[:3]


def minimize_on_sphere(
    hinge_loss: HingeLoss,
    tau: float,
    start: HingeSolution | np.ndarray,
    smooth_term: SmoothFunction | None = None,
    *,
    tol: float = EXACT_TOLERANCE,
    start_distance: float = 0.1,
) -> tuple[np.ndarray, HingeSolution]:
    """Find a local minimum of the hinge loss, plus a smooth term if given, over ‖w‖ = `tau`.

    It is an augmented Lagrangian method: the target of a quadratic penalty on ‖w‖ is shifted until
    ‖w‖ = τ. The keyword arguments are those of `solve_hinge`.
    """
    if not isinstance(start, HingeSolution):
        start = build_warm_start(hinge_loss, start)
    n = hinge_loss.design.feature_count
    # With this weight, the largest gradient of the loss changes ‖w‖ by about a tenth.
    weight = 10 * np.sqrt(hinge_loss.costs.sum() / estimate_min_C(hinge_loss) / n) / tau
    # The initial target makes the penalty cancel the radial component of the current gradient.
    gradient = -hinge_loss.compute_negative_gradient(start.dual_fractions)
    gradient += smooth_term(start.theta)[1] if smooth_term else 0
    target_norm, previous_error = tau + gradient[:n] @ start.theta[:n] / (tau * weight), np.inf
    for _ in range(_MAX_PENALTY_UPDATES):
        # A subproblem need not be more accurate than the norm is.
        inner_tol = max(tol, start_distance**2 / 1000)
        penalty = _build_norm_penalty(n, weight, target_norm, smooth_term)
        start = solve_hinge(
            hinge_loss, penalty, start=start, tol=inner_tol, start_distance=start_distance
        )
        error = tau - np.linalg.norm(start.theta[:n])
        if abs(error) <= max(_RTOL, 100 * tol) * tau and inner_tol == tol:
            break
        weight_growth = 4 if abs(error) > previous_error / 10 else 1
        target_norm = tau + (target_norm + error - tau) / weight_growth
        weight, previous_error = weight * weight_growth, abs(error)
        start_distance = min(3 * abs(error) / tau, _MAX_START_DISTANCE)
    return _project_onto_sphere(start.theta, n, tau), start


def build_warm_start(hinge_loss: HingeLoss, theta: np.ndarray) -> HingeSolution:
    """A cold start would smooth the loss so much that theta could leave its basin of attraction."""
    fractions = (hinge_loss.compute_slack(theta) > 0).astype(float)
    return HingeSolution(theta, fractions, hinge_loss.costs, np.inf, np.inf, False)


def _build_norm_penalty(
    feature_count: int, weight: float, target_norm: float, smooth_term: SmoothFunction | None
) -> SmoothFunction:
    """Build φ = weight × (‖w‖ − target_norm)²/2 + smooth_term."""

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        in_w, norm = np.arange(len(theta)) < feature_count, np.linalg.norm(theta[:feature_count])
        u, excess = theta * in_w / norm, norm - target_norm
        value, gradient, hessian = smooth_term(theta) if smooth_term else (0.0, 0.0, 0.0)
        unit_hessian = np.diag(in_w * (excess / norm)) + target_norm / norm * np.outer(u, u)
        value += weight * excess**2 / 2
        return value, gradient + weight * excess * u, hessian + weight * unit_hessian

    return evaluate


def _project_onto_sphere(theta: np.ndarray, feature_count: int, tau: float) -> np.ndarray:
    w, intercept = np.split(theta, [feature_count])
    return np.concatenate([w * (tau / np.linalg.norm(w)), intercept])


def _is_zero_loss(loss: float, hinge_loss: HingeLoss) -> bool:
    return loss <= _ZERO_LOSS * hinge_loss.costs.sum()
