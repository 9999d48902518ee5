"""The damped Newton step on a `LabelLoss` plus a smooth penalty."""

from collections.abc import Callable
from functools import partial

import numpy as np

from probsvm.inference.objectives.hinge_loss import SmoothFunction
from probsvm.inference.objectives.label_loss import LabelLoss, LossDerivatives, LossEvaluation
from probsvm.inference.solvers.omega_step import OmegaProfile, OmegaTerms, compute_omega_step

_MAX_HALVINGS = 30
_ARMIJO_FRACTION = 0.2
"""The fraction of the predicted decrease that an accepted step must achieve."""
_MAX_RELATIVE_DECREMENT = 0.1
"""While the decrement exceeds this fraction of the loss, the scores say too little about ω."""


class NewtonStep:
    """The Newton step on `label_loss` plus `penalty` that starts at `point`.

    Parameters
    ----------
    derivatives
        Those of `label_loss` at `point`, if they are known.
    solve
        Returns the inverse Hessian times a vector. If given, no Hessian is formed.
    regularize
        Is applied to the Hessian before the solve, to make it positive definite.

    Attributes
    ----------
    gradient, direction : (d,)
    hessian : (d, d)
        The Fisher information plus the penalty's Hessian. Not set if `solve` is given.
    decrement
        The rate at which the objective decreases at the start of `direction`.
    solve
        Returns the inverse Hessian times a vector.
    omega_step
        The change in ω that accompanies `direction`. It is 0 until `include_omega` is called.
    """

    def __init__(
        self,
        label_loss: LabelLoss,
        penalty: SmoothFunction,
        point: LossEvaluation,
        *,
        derivatives: LossDerivatives | None = None,
        solve: Callable[[np.ndarray], np.ndarray] | None = None,
        regularize: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        self._label_loss, self._penalty, self._point = label_loss, penalty, point
        value, gradient, hessian = penalty(point.theta)
        self._objective = point.loss + value
        self.derivatives = derivatives or label_loss.compute_derivatives(point, solve is None)
        self.gradient = gradient + self.derivatives.gradient[:-1]
        if solve is None:
            self.hessian = regularize(hessian + self.derivatives.hessian[:-1, :-1])
            solve = partial(np.linalg.solve, self.hessian)
        self.direction = -solve(self.gradient)
        self.decrement = -float(self.gradient @ self.direction)
        self.solve, self.omega_step, self._omega_slope = solve, 0.0, 0.0

    @property
    def can_include_omega(self) -> bool:
        """Whether ω is learned, and theta is near enough to its optimum to update ω too."""
        is_near = self.decrement <= _MAX_RELATIVE_DECREMENT * self._point.loss + 1
        return is_near and self._label_loss.omega_prior is not None

    def compute_omega_terms(self) -> OmegaTerms:
        """Return the derivatives that involve a learned ω."""
        (gradient, hessian), omega = self.derivatives, self._point.link.omega
        return OmegaTerms.from_derivatives(self._label_loss, omega, gradient[-1], hessian[-1])

    def include_omega(
        self,
        terms: OmegaTerms,
        profile: OmegaProfile,
        added_slope: float = 0.0,
        tolerance: float = 0.0,
    ) -> None:
        """Extend this to the Newton step in (theta, ω), with `added_slope` · ω in the objective.

        A change in ω of less than `tolerance` standard errors is omitted.
        """
        gradient = terms.gradient + added_slope
        slope = gradient + float(terms.cross_curvature @ self.direction)
        omega, self._omega_slope = self._point.link.omega, added_slope
        self.omega_step = compute_omega_step(
            self._label_loss, omega, slope, profile.variance, tolerance
        )
        self.direction += self.omega_step * profile.theta_slope
        self.decrement = -float(self.gradient @ self.direction) - gradient * self.omega_step

    def search_line(
        self, min_decrement: float, score_changes: np.ndarray | None = None
    ) -> tuple[LossEvaluation, bool]:
        """Halve the step until it meets Armijo's condition. Return the point, and whether it did.

        If no length is accepted, or `decrement` is at most `min_decrement`, the point is unchanged.
        `score_changes` are the design matrix times `direction`, if they are known.
        """
        point = self._point
        if self.decrement > min_decrement:
            if score_changes is None:
                score_changes = self._label_loss.design.compute_scores(self.direction)
            for length in (2**-halvings for halvings in range(_MAX_HALVINGS)):
                theta = point.theta + length * self.direction
                omega = point.link.omega + length * self.omega_step
                scores = point.scores + length * score_changes
                trial = self._label_loss.evaluate(theta, point.rounded, omega, scores)
                decrease = self._objective - trial.loss - self._penalty(theta)[0]
                decrease -= self._compute_omega_penalty_change(omega)
                if decrease >= _ARMIJO_FRACTION * length * self.decrement:
                    return trial, True
        return point, False

    def _compute_omega_penalty_change(self, omega: float) -> float:
        prior, previous = self._label_loss.omega_prior, self._point.link.omega
        if prior is None or omega == previous:
            return 0.0
        before, after = prior.penalty(np.array([previous, omega]))
        return after - before + self._omega_slope * (omega - previous)
