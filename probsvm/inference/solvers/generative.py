"""Minimization of an `Objective`.

Eq. 10 learns ω inside Newton's method. The hinge objectives search for it around the hinge solver.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from probsvm.inference.objectives.hinge_loss import SmoothFunction
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.objectives.log_posterior import Parameters
from probsvm.inference.objectives.objective import ConditionalObjective, HingeObjective, Objective
from probsvm.inference.objectives.omega_prior import BOUND_MARGIN
from probsvm.inference.objectives.scalar_term import H_PARAMETERS
from probsvm.inference.solvers.conditional import build_label_loss
from probsvm.inference.solvers.hinge import EXACT_TOLERANCE, solve_hinge
from probsvm.inference.solvers.label_mode import find_mode, find_mode_on_sphere
from probsvm.inference.solvers.laplace import fit_laplace
from probsvm.inference.solvers.mode_search import find_candidate_modes
from probsvm.inference.solvers.options import SolverOptions
from probsvm.inference.solvers.sphere import build_warm_start, minimize_on_sphere, solve_sphere
from probsvm.inference.solvers.weight_penalty import add_weight_penalty, build_weight_penalty
from probsvm.linalg.design_matrix import MAX_DENSE_COLUMNS
from probsvm.linalg.threads import limit_blas_threads
from probsvm.models.links import Link
from probsvm.models.priors import get_support_bounds

_BOUNDARY_DISTANCE = 0.01
"""A prior that vanishes at its bounds stops ω just inside them. This counts as on the boundary."""
_OMEGA_STEP = 0.17
"""The step by which the search brackets ω: three steps from the middle reach either end."""
_MAX_OMEGA_STANDARD_ERROR = 0.15
"""With a larger standard error, ω is reported as not identified."""
_OMEGA_SEARCH_TOLERANCE = 1e-3
"""The accuracy of theta, in nats, during the search for ω. The last digits cost the most."""
_CANDIDATE_TOLERANCE = 0.1
"""The accuracy, in nats, at which local minima are compared."""
_EXACT_WEIGHT_ERROR = 1e-9
"""The error, in nats for each unit of the total weight, of an exact mode under `Priors.w`."""


@dataclass(frozen=True)
class Optimum:
    """The result of `minimize_objective`.

    Attributes
    ----------
    solution
        The hinge solver's state, for a warm start.
    C
        The C at which `fit_svm`, given the same ω and offset, finds the same w, if there is one.
    h_log_ratios
        The optimal parameters of h: see `LearnedDensity`.
    other_modes
        The other local minima that `find_modes` returned, or None if it has not run.
    prior_gradient
        Under `Priors.w`, the subgradient (n,) of its negative log density at which the objective is
        stationary.
    """

    theta: np.ndarray
    omega: float
    converged: bool
    solution: Any = None
    C: float | None = None
    is_global: bool = False
    omega_on_boundary: bool = False
    omega_identified: bool = True
    h_log_ratios: Any = ()
    other_modes: tuple["Optimum", ...] | None = None
    prior_gradient: np.ndarray | None = None


def minimize_objective(objective: Objective, tolerance: float = 0.0) -> Optimum:
    """Return the lowest local minimum found, or a point within about `tolerance` nats of it."""
    optimum, spec = _minimize_locally(objective, None, tolerance), objective.spec
    # Under its default prior, eq. 10 is convex except at the kink y·f = −1.
    has_tau_prior = spec.priors is not None and spec.priors.tau is not None
    if optimum.is_global or not (spec.h or spec.tau or has_tau_prior or spec.has_weight_prior):
        return optimum
    best, *others = find_modes(objective, optimum)
    if best is not optimum and tolerance < _CANDIDATE_TOLERANCE:
        best = _minimize_locally(objective, best, tolerance)
    return replace(best, other_modes=tuple(others))


def find_modes(objective: Objective, optimum: Optimum) -> list[Optimum]:
    """Return `optimum` and the local minima reached from dispersed starts, the lowest first.

    Several results can approximate the same minimum.
    """
    if optimum.other_modes is not None:
        return [optimum, *optimum.other_modes]
    omega, modes = objective.spec.omega, [optimum]
    parameters = Parameters(optimum.theta, optimum.omega, optimum.h_log_ratios)
    omega_range = get_omega_range(objective) if omega is None else (omega, omega)
    with limit_blas_threads(objective.design.feature_count):
        candidates = find_candidate_modes(objective, parameters, omega_range)
    if prior := objective.log_posterior.weight_prior:
        # A prior that is not log-concave can have a mode at its center, too narrow for the search.
        theta = np.append(prior.center, optimum.theta[len(prior.scale) :])
        candidates.append((theta, optimum.omega))
    if not candidates:
        return modes
    for theta, omega in candidates:
        start = Optimum(theta, omega, converged=False)
        if isinstance(objective, HingeObjective):
            solution = build_warm_start(objective.build_hinge_loss(omega), theta)
            start = replace(start, solution=solution)
        # Far from a minimum, a line search can try a step that overflows. It rejects that step.
        with np.errstate(over="ignore", invalid="ignore"):
            mode = _minimize_locally(objective, start, _CANDIDATE_TOLERANCE)
        if mode.converged:
            modes.append(mode)
    return sorted(modes, key=lambda mode: objective.compute_value(mode.theta, mode.omega))


def _minimize_locally(objective: Objective, start: Optimum | None, tolerance: float) -> Optimum:
    with limit_blas_threads(objective.design.feature_count):
        if isinstance(objective, ConditionalObjective):
            # From here on the objective omits ω's prior, which Newton's method has applied.
            objective, optimum = _minimize_conditional(objective, start, tolerance)
        elif objective.spec.omega is None:
            optimum = _search_omega(objective, start, tolerance)
        else:
            optimum = _minimize_at_omega(objective, objective.spec.omega, start, tolerance)
    if objective.design.feature_count > MAX_DENSE_COLUMNS:
        return optimum
    return complete_optimum(objective, optimum)


def complete_optimum(objective: Objective, optimum: Optimum) -> Optimum:
    """Return `optimum` with the optimal parameters of h, unconverged if a prior excludes it."""
    log_posterior = objective.log_posterior
    term = objective.density_term if isinstance(objective, HingeObjective) else log_posterior.term
    initial = Parameters(optimum.theta, optimum.omega, np.zeros(len(term.h_parameter_names)))
    scalars = log_posterior.compute_scalars(initial)
    scalars = term.expand(scalars)[-1] if term.learned_h else scalars
    is_feasible = not term.priors or np.isfinite(term(scalars[None])).all()
    converged = bool(optimum.converged and is_feasible)
    return replace(optimum, h_log_ratios=scalars[H_PARAMETERS], converged=converged)


def is_separable(objective: Objective) -> bool:
    """Return whether theta can grow without bound while no row's loss increases."""
    design, signs, weights = objective.design, objective.dataset.signs, objective.dataset.weights
    (row_count, size), link = design.shape, Link(logistic=True)
    # If a sample of full rank is not separable, neither are all rows.
    sample_size = 5000 + 20 * size
    if row_count > 2 * sample_size:
        index = np.random.default_rng(0).choice(row_count, sample_size, replace=False)
        sample = LabelLoss(design.take_rows(index), signs[index], weights[index], link)
        rank = np.linalg.matrix_rank(sample.design.compute_gram(sample.weights), hermitian=True)
        if rank == size and not find_mode(sample).diverged:
            return False
    return find_mode(LabelLoss(design, signs, weights, link)).diverged


def get_omega_range(objective: Objective) -> tuple[float, float]:
    """Return the intersection of (0, 1) with the support of ω's prior."""
    lower, upper = get_support_bounds(objective.log_posterior.term.priors.get("omega"))
    return max(lower, 0.0), min(upper, 1.0)


def _minimize_at_omega(
    objective: Objective, omega: float, previous: Optimum | None, tolerance: float
) -> Optimum:
    assert isinstance(objective, HingeObjective)
    accuracy = {"tol": _to_relative_tolerance(objective, tolerance)}
    if previous:
        accuracy["start_distance"] = min(
            max(abs(omega - previous.omega), previous.solution.gap**0.5), 0.1
        )
    if not objective.spec.has_weight_prior:
        penalty, start = objective.build_penalty(omega), previous and previous.solution
        return _minimize_hinge_objective(objective, omega, penalty, start, accuracy)

    def solve(penalty: SmoothFunction, start: Optimum) -> Optimum:
        state = start.solution or start.theta
        return replace(
            _minimize_hinge_objective(objective, omega, penalty, state, accuracy), C=None
        )

    if previous is None:
        theta = _select_start(objective, omega, _compute_mean_difference(objective))
        previous = Optimum(theta, omega, converged=False)
    return _minimize_under_weight_prior(objective, omega, solve, previous, tolerance)


def _minimize_under_weight_prior(
    objective: Objective,
    omega: float,
    solve: Callable[[SmoothFunction, Optimum], Optimum],
    optimum: Optimum,
    tolerance: float,
) -> Optimum:
    """Repeat `solve(penalty, start)` from `optimum`, with penalties that converge to `Priors.w`."""
    prior, total = objective.log_posterior.weight_prior, objective.dataset.weights.sum()
    assert prior is not None
    term, count = build_weight_penalty(prior, total, optimum.prior_gradient), len(prior.scale)
    if not np.isfinite(term.differentiate(optimum.theta[:count])[0]):
        optimum = Optimum(np.append(prior.center, optimum.theta[count:]), omega, converged=False)
    max_error = max(tolerance / total, _EXACT_WEIGHT_ERROR)
    for _ in range(SolverOptions.get_active().max_newton_steps):
        optimum = solve(add_weight_penalty(objective.build_penalty(omega), term), optimum)
        gradient = term.differentiate(optimum.theta[:count])[1]
        term, weights, error = term.update(optimum.theta[:count], total)
        if error <= max_error:
            break
    theta, converged = np.append(weights, optimum.theta[count:]), optimum.converged
    converged = converged and error <= max_error
    return replace(optimum, theta=theta, converged=converged, prior_gradient=gradient)


def _to_relative_tolerance(objective: Objective, tolerance: float) -> float:
    # The objective is about one nat a row, and small problems are cheap to solve more accurately.
    return max(tolerance / max(objective.dataset.weights.sum(), 1e4), EXACT_TOLERANCE)


def _minimize_conditional(
    objective: ConditionalObjective, previous: Optimum | None, tolerance: float
) -> tuple[ConditionalObjective, Optimum]:
    """Return the objective without ω's prior, and the optimum of the original one.

    Under the default prior on theta, ω stays at the evidence's maximum unless `previous` is given.
    """
    spec, evidence_fit = objective.spec, objective.evidence_fit
    initial = previous or evidence_fit
    label_loss = build_label_loss(objective, initial.omega if initial else None)
    omega, omega_prior = label_loss.link.omega, label_loss.omega_prior
    start, variance = initial.theta if initial else None, 0.0
    objective = replace(objective, spec=replace(spec, omega=omega))
    if evidence_fit and spec.priors and not previous:
        if spec.priors.tau is not None:
            start = _select_start(objective, omega, evidence_fit.theta)
        elif spec.priors.offset is None and not spec.has_weight_prior:
            label_loss, variance = (
                replace(label_loss, omega_prior=None),
                evidence_fit.omega_variance,
            )

    if evidence_fit and objective.design.feature_count > MAX_DENSE_COLUMNS:
        optimum = Optimum(evidence_fit.theta, omega, evidence_fit.converged)
    elif spec.has_weight_prior:

        def solve(penalty: SmoothFunction, start: Optimum) -> Optimum:
            nonlocal variance
            mode = find_mode(replace(label_loss, link=Link(start.omega)), penalty, start.theta)
            variance = mode.omega_variance
            return Optimum(mode.theta, mode.omega, mode.converged)

        assert start is not None
        first = previous or Optimum(start, omega, converged=False)
        optimum = _minimize_under_weight_prior(objective, omega, solve, first, tolerance)
    else:
        penalty = objective.build_penalty(omega)
        if spec.tau is None:
            mode = find_mode(label_loss, penalty, start, tolerance)
        else:
            start = fit_laplace(label_loss).theta if start is None else start
            mode = find_mode_on_sphere(label_loss, penalty, start, spec.tau)
        optimum = Optimum(mode.theta, mode.omega, mode.converged)
        variance = variance or mode.omega_variance
    if omega_prior is None:
        return objective, optimum
    return objective, replace(
        optimum,
        omega_on_boundary=_is_on_boundary(optimum.omega, omega_prior.lower, omega_prior.upper),
        omega_identified=variance <= _MAX_OMEGA_STANDARD_ERROR**2,
    )


def _minimize_hinge_objective(
    objective: HingeObjective,
    omega: float,
    penalty: SmoothFunction,
    start: Any,
    accuracy: dict[str, float],
) -> Optimum:
    spec, hinge_loss = objective.spec, objective.build_hinge_loss(omega)
    is_radial = spec.h is None or spec.h.is_radial
    if spec.tau is None:
        # A search along the SVM path would fail: the model's own data usually lie past its end.
        if start is None:
            start = _select_start(objective, omega, _compute_mean_difference(objective))
        solution = solve_hinge(hinge_loss, penalty, start=start, **accuracy)
        theta = solution.theta
    else:
        # At a given τ, eq. 13 reduces to eq. 14 if the normalizer does not depend on theta.
        is_constant = spec.h is None or (is_radial and spec.offset is not None)
        if start is None:
            sphere = solve_sphere(hinge_loss, spec.tau, tol=accuracy["tol"])
            start, solution = sphere.theta, sphere.solution
            if is_constant:
                # The solver's C multiplies costs of ωʸ, and the conventional C costs of 2ωʸ.
                C = sphere.C and sphere.C / 2
                return Optimum(start, omega, solution.converged, solution, C, sphere.is_global)
        theta, solution = minimize_on_sphere(
            hinge_loss, spec.tau, start, None if is_constant else penalty, **accuracy
        )
    # Under a radial h, the negative gradient of the loss is λw, and an SVM has C = 1/2λ > 0.
    w = objective.unscale_theta(theta)[0]
    slope = (
        hinge_loss.compute_negative_gradient(solution.dual_fractions)[: len(w)] @ theta[: len(w)]
    )
    C = float(w @ w / (2 * slope)) if is_radial and slope > 0 else None
    return Optimum(theta, omega, solution.converged, solution, C)


def _compute_mean_difference(objective: HingeObjective) -> np.ndarray:
    """Return the theta along the difference of the class means, with rows weighted by 1/radius."""
    signs, count = objective.dataset.signs, objective.design.feature_count
    weights = objective.dataset.weights / np.sqrt(objective.radii.squared + 1e-12)
    class_totals = np.bincount(signs > 0, weights)[(signs > 0).astype(int)]
    theta = objective.design.compute_weighted_sum(signs * weights / class_totals)
    theta[:count] = np.linalg.solve(objective.log_posterior.metric[:count, :count], theta[:count])
    theta[count:] = 0
    return theta


def _select_start(objective: Objective, omega: float, theta: np.ndarray) -> np.ndarray:
    """Return the best of several multiples of theta, since the objective is not convex in τ."""
    count = objective.design.feature_count
    if not theta[:count].any():
        theta = theta + np.eye(len(theta))[0]
    starts = np.outer(np.geomspace(0.1, 30, 6), theta / np.linalg.norm(theta[:count]))
    return min(starts, key=lambda start: objective.compute_value(start, omega))


def _is_on_boundary(omega: float, lower: float, upper: float) -> bool:
    return not lower + _BOUNDARY_DISTANCE < omega < upper - _BOUNDARY_DISTANCE


def _search_omega(objective: Objective, start: Optimum | None, tolerance: float) -> Optimum:
    """Bracket a sign change in the slope of ω's profile, then find its root."""
    lower, upper = np.add(get_omega_range(objective), [BOUND_MARGIN, -BOUND_MARGIN]).tolist()
    slopes: dict[float, float] = {}
    optimum, search_tolerance = start, max(tolerance, _OMEGA_SEARCH_TOLERANCE)

    def compute_slope(omega: float) -> float:
        """At a minimum over theta, the slope of the profile is the partial derivative in ω."""
        nonlocal optimum
        if omega not in slopes:
            optimum = _minimize_at_omega(objective, omega, optimum, search_tolerance)
            theta, step = optimum.theta, 1e-5
            forward, backward = (objective.compute_loss(theta, omega + s) for s in (step, -step))
            penalty_slope = objective.log_posterior.expand_penalty(theta, omega)[1][len(theta)]
            slopes[omega] = (forward - backward) / (2 * step) + penalty_slope
        return slopes[omega]

    omega, omega_step = (lower + upper) / 2, _OMEGA_STEP
    if start:
        # Short first steps keep ω in the basin of `start`.
        omega_step = (upper - lower) / 100
        omega = min(max(start.omega, lower + omega_step), upper - omega_step)
    direction = -1 if compute_slope(omega) > 0 else 1
    while True:
        previous, omega = omega, min(max(omega + omega_step * direction, lower), upper)
        omega_step = min(2 * omega_step, _OMEGA_STEP)
        is_bracketed = compute_slope(omega) * direction >= 0
        if is_bracketed or omega in (lower, upper):
            break
    curvature = (compute_slope(omega) - compute_slope(previous)) / (omega - previous)
    if is_bracketed:
        xtol = np.sqrt(search_tolerance / max(curvature, 1e4))
        omega = brentq(compute_slope, previous, omega, xtol=xtol)
    return replace(
        _minimize_at_omega(objective, omega, optimum, tolerance),
        is_global=False,
        omega_on_boundary=not is_bracketed or _is_on_boundary(omega, lower, upper),
        omega_identified=not curvature < _MAX_OMEGA_STANDARD_ERROR**-2,
    )
