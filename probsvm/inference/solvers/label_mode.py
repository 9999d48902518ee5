"""The exact mode of eq. 10, with any smooth penalty or without one."""

from dataclasses import dataclass, replace

import numpy as np

from probsvm.inference.objectives.hinge_loss import HingeLoss, SmoothFunction, build_quadratic
from probsvm.inference.objectives.label_loss import LabelLoss, LossEvaluation
from probsvm.inference.solvers.hinge import solve_hinge
from probsvm.inference.solvers.hinge_solution import HingeSolution
from probsvm.inference.solvers.newton import NewtonStep
from probsvm.inference.solvers.omega_step import OmegaTerms
from probsvm.inference.solvers.options import SolverOptions
from probsvm.linalg.threads import limit_blas_threads

_LARGE_SCORE_CHANGE = 0.5
"""A Newton step that changes a score by more than this is not near a minimum."""
_ROUNDED_TOLERANCE, _DIVERGENCE_TOLERANCE = 1e-3, 1e-8
"""The decrements, in nats, at which the rounded problem stops on a small and on a large step."""
_EXACT_TOLERANCE = 1e-9
"""The decrement, relative to the loss, at which the exact problem stops."""
_MIN_EIGENVALUE = 1e-11

_SPHERE_TOLERANCE = 1e-6
"""The relative error of ‖w‖ that is left to a final rescaling."""


@dataclass(frozen=True)
class Mode:
    """The result of `find_mode`.

    Attributes
    ----------
    theta : (d,)
    curvature : (d, d)
        The Fisher information plus the penalty's Hessian, made positive definite.
    diverged
        Whether theta diverges: the objective approaches its infimum only as theta grows, because
        the rows are completely or quasi-completely separable. Then `converged` is False.
    omega, omega_variance
        ω, and the inverse curvature of the objective's profile in it, or 0 if it is fixed.
    """

    theta: np.ndarray
    log_likelihood: float
    curvature: np.ndarray
    converged: bool
    diverged: bool
    omega: float
    omega_variance: float = 0.0


def find_mode(
    label_loss: LabelLoss,
    penalty: SmoothFunction | None = None,
    start: np.ndarray | None = None,
    tolerance: float = 0.0,
) -> Mode:
    """Minimize the loss plus `penalty`, in a bounded number of steps.

    Newton's method on the rounded link finds an approximate mode, which `_refine_mode` makes
    exact. The penalty need not be convex, and may be infinite where theta is infeasible. If the
    loss has an `omega_prior`, the result is the joint mode in (theta, ω). It may be about
    `tolerance` nats above the minimum.
    """
    design, weights = label_loss.design, label_loss.weights
    dimension, diverged = design.shape[1], False
    penalty = penalty or build_quadratic(np.zeros((dimension, dimension)))
    with limit_blas_threads(dimension):
        omega = label_loss.link.omega
        if start is not None and (
            mode := _refine_near_kinks(label_loss, penalty, start, omega, tolerance)
        ):
            return mode
        point = label_loss.evaluate(np.zeros(dimension) if start is None else start, rounded=True)
        for _ in range(SolverOptions.get_active().max_newton_steps):
            step = NewtonStep(label_loss, penalty, point, regularize=make_positive_definite)
            if step.can_include_omega:
                terms = step.compute_omega_terms()
                step.include_omega(terms, terms.compute_profile(step.solve))
            # If theta diverges, the decrement vanishes while the steps keep their length.
            score_changes = design.compute_scores(step.direction)
            is_large = np.abs(score_changes[weights > 0]).max() > _LARGE_SCORE_CHANGE
            min_decrement = _DIVERGENCE_TOLERANCE if is_large else _ROUNDED_TOLERANCE
            point, accepted = step.search_line(min_decrement * min(weights.max(), 1), score_changes)
            if not accepted and not is_large:
                arguments = label_loss, penalty, point.theta, point.link.omega, tolerance
                return _refine_near_kinks(*arguments) or _refine_mode(*arguments)
            if diverged := not accepted:
                break
        loss = label_loss.evaluate(point.theta, omega=point.link.omega).loss
    return Mode(point.theta, -loss, step.hessian, False, diverged, point.link.omega)


def _refine_near_kinks(
    label_loss: LabelLoss,
    penalty: SmoothFunction,
    theta: np.ndarray,
    omega: float,
    tolerance: float,
) -> Mode | None:
    """Run `_refine_mode` on the rows near a kink and a quadratic expansion of the other rows.

    The expansion is renewed until its gradient is accurate at the result. Return None if theta
    is too far from the mode for that, or if too few rows would be omitted to save time.
    """
    options, weights = SolverOptions.get_active(), label_loss.weights
    row_count = np.count_nonzero(weights)
    if label_loss.link.logistic or row_count <= options.get_min_subsample_size(len(theta)):
        return None
    point, previous_error = label_loss.evaluate(theta, omega=omega), np.inf
    derivatives = label_loss.compute_derivatives(point)
    while True:
        step = NewtonStep(
            label_loss, penalty, point, derivatives=derivatives, regularize=make_positive_definite
        )
        distances = np.where(weights > 0, np.abs(np.abs(point.scores) - 1), np.inf)
        radius = options.kink_radius * np.sqrt(step.decrement / (weights @ point.information))
        # At the mode, as many rows as there are weights can lie on a kink.
        radius = np.maximum(radius, np.partition(distances, len(theta))[len(theta)])
        index = np.flatnonzero(distances <= radius)
        if not radius < _LARGE_SCORE_CHANGE or len(index) > row_count / 2:
            return None
        model = label_loss.approximate_other_rows(index, point, derivatives)
        mode = _refine_mode(model, penalty, point.theta, point.link.omega, tolerance)

        point = label_loss.evaluate(mode.theta, omega=mode.omega)
        # Equal scores put each row on the same side of a kink in both gradients.
        model_point = model.evaluate(mode.theta, omega=mode.omega, scores=point.scores[index])
        residual = label_loss.compute_gradient(point) - model.compute_gradient(model_point)
        error = residual @ step.solve(residual)
        if mode.converged and error < max(tolerance, _EXACT_TOLERANCE * point.loss):
            return replace(mode, log_likelihood=-point.loss)
        if not error < previous_error / 2:
            return None
        derivatives, previous_error = label_loss.compute_derivatives(point), error


def _refine_mode(
    label_loss: LabelLoss,
    penalty: SmoothFunction,
    theta: np.ndarray,
    omega: float,
    tolerance: float,
) -> Mode:
    """Run the proximal Newton method on the exact link, from an approximate mode (theta, ω).

    The logistic link has no kink and takes plain Newton steps.
    """
    point, solution, omega_variance = label_loss.evaluate(theta, omega=omega), None, 0.0
    for _ in range(SolverOptions.get_active().max_newton_steps):
        step = NewtonStep(label_loss, penalty, point, regularize=make_positive_definite)
        terms = step.compute_omega_terms() if label_loss.omega_prior else None
        if terms:
            omega_variance = terms.compute_profile(step.solve).variance
        if not point.link.logistic:
            solution = _set_proximal_step(step, label_loss, point, terms, solution)
        point, accepted = step.search_line(min_decrement=0)
        max_decrement = max(tolerance, _EXACT_TOLERANCE * point.loss)
        if converged := not accepted or bool(step.decrement < max_decrement):
            break
    omega = point.link.omega
    return Mode(point.theta, -point.loss, step.hessian, converged, False, omega, omega_variance)


def _set_proximal_step(
    step: NewtonStep,
    label_loss: LabelLoss,
    point: LossEvaluation,
    terms: OmegaTerms | None,
    start: HingeSolution | None,
) -> HingeSolution:
    """Replace the direction and the decrement of `step`, and return the hinge solver's state.

    At the mode some rows lie on the kink y·f = 1, as support vectors do. The loss is a hinge loss
    plus a remainder with no convex kink, so the hinge solver minimizes the hinge loss plus a
    quadratic model of the remainder. A learned ω, described by `terms`, is part of that model.
    """
    signs, theta, omega = label_loss.signs, point.theta, point.link.omega
    cost_factors = np.where(signs > 0, omega, 1 - omega)
    slope_jumps = label_loss.weights * cost_factors / (1 + np.exp(2 * (1 - cost_factors)))
    hinge_loss = HingeLoss(label_loss.design, signs, slope_jumps, 1 - signs * label_loss.offset)
    gradient = step.gradient + hinge_loss.compute_negative_gradient(signs * point.scores < 1)

    def solve_model(gradient: np.ndarray, hessian: np.ndarray) -> HingeSolution:
        remainder = build_quadratic(hessian, theta, gradient, point.loss)
        return solve_hinge(hinge_loss, remainder, start=start or theta)

    if terms and label_loss.omega_prior:
        cross, slopes = terms.cross_curvature, terms.cross_curvature / terms.curvature
        hessian = make_positive_definite(step.hessian - np.outer(cross, slopes))
        solution = solve_model(gradient - terms.gradient * slopes, hessian)
        free_step = -terms.gradient / terms.curvature - float(slopes @ (solution.theta - theta))
        step.omega_step = label_loss.omega_prior.limit_step(omega, free_step)
        if step.omega_step != free_step:
            solution = solve_model(gradient + step.omega_step * cross, step.hessian)
    else:
        solution = solve_model(gradient, step.hessian)
    step.direction = solution.theta - theta
    decrease = hinge_loss.compute_loss(theta) - hinge_loss.compute_loss(solution.theta)
    step.decrement = decrease - gradient @ step.direction
    step.decrement -= terms.gradient * step.omega_step if terms else 0.0
    return solution


def make_positive_definite(hessian: np.ndarray) -> np.ndarray:
    """Replace the eigenvalues of a symmetric matrix by their absolute values, with a floor."""
    # After scaling to a unit diagonal, one floor on the eigenvalues suits columns of any magnitude.
    diagonal = np.abs(hessian.diagonal())
    scales = np.sqrt(np.outer(*[np.where(diagonal > 0, diagonal, 1.0)] * 2))
    values, vectors = np.linalg.eigh(hessian / scales)
    return (vectors * np.abs(values).clip(min=_MIN_EIGENVALUE)) @ vectors.T * scales


def find_mode_on_sphere(
    label_loss: LabelLoss, penalty: SmoothFunction, start: np.ndarray, tau: float
) -> Mode:
    """Minimize as `find_mode` does subject to ‖w‖ = `tau`, by the method of multipliers."""
    is_weight = np.arange(len(start)) < label_loss.design.feature_count
    # The loss has a curvature in log ‖w‖ of at most the order of the scores' total size.
    score_size = tau * np.sqrt(label_loss.design.compute_gram_diagonal(label_loss.weights).max())
    stiffness = label_loss.weights.sum() + score_size * np.sqrt(label_loss.weights.sum())
    multiplier, theta = 0.0, start + is_weight * (not start[is_weight].any())

    def evaluate_lagrangian(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, hessian = penalty(theta)
        norm = np.linalg.norm(theta * is_weight)
        residual, u = norm / tau - 1, theta * is_weight / norm
        slope, normal = (multiplier + stiffness * residual) / tau, np.outer(u, u)
        hessian = (
            hessian + stiffness / tau**2 * normal + slope / norm * (np.diag(is_weight) - normal)
        )
        return (
            value + residual * (multiplier + stiffness * residual / 2),
            gradient + slope * u,
            hessian,
        )

    for _ in range(SolverOptions.get_active().max_newton_steps):
        theta = theta * np.where(is_weight, tau / np.linalg.norm(theta[is_weight]), 1.0)
        mode = find_mode(label_loss, evaluate_lagrangian, theta)
        theta, residual = mode.theta, np.linalg.norm(mode.theta[is_weight]) / tau - 1
        if abs(residual) < _SPHERE_TOLERANCE:
            break
        multiplier += stiffness * residual
    theta = theta / np.where(is_weight, 1 + residual, 1.0)
    return replace(
        mode, theta=theta, converged=mode.converged and abs(residual) < _SPHERE_TOLERANCE
    )
