"""The classification likelihood (eq. 24), maximized over labels and direction by CEM.

At a fixed τ, ω and offset b, its negative logarithm is a constant plus

    Σᵢ ωʸⁱ ℓ(yᵢ f(xᵢ)),   f(x) = τ⟨u, x⟩ + b.

The C-step minimizes the sum over the labels, and the M-step, which is an SVM, over the direction u.
"""

from dataclasses import dataclass

import numpy as np

from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.solvers.hinge import solve_svm
from probsvm.inference.solvers.sphere import solve_sphere
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.models.links import compute_log_odds, compute_weighted_hinge
from probsvm.serialization.schemas import declare_schema

MAX_STEPS = 200
_APPROXIMATE_TOLERANCE = 1e-3
"""The duality gap of an approximate M-step, and the relative decrease at which such steps stop."""
_NORM_TOLERANCE = 0.1
"""Approximate steps do not stop while the SVM's norm differs from τ by this fraction or more."""


@dataclass(frozen=True)
class CMLProblem:
    """The classification likelihood of rows whose labels are partly known.

    Attributes
    ----------
    design
        Has no intercept.
    known_signs : (m,)
        +1.0 or −1.0, or 0.0 for an unlabeled row.
    weights : (m,)
        Equal for all unlabeled rows.
    min_positives, max_positives
        The balance constraint: bounds on the number of unlabeled rows that are assigned +1.
    """

    design: DesignMatrix
    known_signs: np.ndarray
    weights: np.ndarray
    min_positives: int
    max_positives: int
    omega: float = 0.5

    def assign_labels(self, scores: np.ndarray) -> np.ndarray:
        """Run the C-step: the Bayes rule (eq. 12), or the nearest labels within the balance."""
        unlabeled = np.flatnonzero(self.known_signs == 0)
        positive = compute_log_odds(scores[unlabeled], self.omega) > 0
        if not self.min_positives <= positive.sum() <= self.max_positives:
            positive_count = np.clip(positive.sum(), self.min_positives, self.max_positives)
            positive = np.argsort(np.argsort(-scores[unlabeled])) < positive_count
        signs = self.known_signs.copy()
        signs[unlabeled] = np.where(positive, 1.0, -1.0)
        return signs

    def build_hinge_loss(self, signs: np.ndarray, offset: float) -> HingeLoss:
        """Return the loss that the M-step minimizes."""
        costs = self.weights * np.where(signs > 0, self.omega, 1 - self.omega)
        return HingeLoss(self.design, signs, costs, 1 - signs * offset)


@declare_schema("Step", "tau u offset objective positives changed")
@dataclass(frozen=True)
class Step:
    """The state of CEM after an M-step and the following C-step.

    Attributes
    ----------
    u : (n,)
        A unit vector.
    objective
        The weighted hinge sum. It is nonincreasing from step to step while `tau` is constant.
    positives
        The number of rows labeled +1.
    changed
        The number of labels that the C-step changed.
    """

    tau: float
    u: np.ndarray
    offset: float
    objective: float
    positives: int
    changed: int


def run_cem(
    problem: CMLProblem,
    tau: float,
    u: np.ndarray,
    offset: float,
    max_steps: int = MAX_STEPS,
    exact: bool = False,
) -> list[Step]:
    """Run CEM from the direction `u`, which is the first of the returned steps.

    An `exact` M-step solves eq. 14, and such steps continue until no label changes. An approximate
    one takes the direction of a single SVM, whose C is updated between steps so that its norm
    approaches `tau`. It costs a tenth as much, and is accepted only if the objective decreases.
    """

    def run_c_step(u: np.ndarray, previous: np.ndarray | None) -> tuple[Step, np.ndarray]:
        scores = tau * problem.design.compute_scores(u) + offset
        signs = problem.assign_labels(scores)
        changed = 0 if previous is None else int(np.sum(signs != previous))
        objective = float(problem.weights @ compute_weighted_hinge(scores, signs, problem.omega))
        return Step(tau, u, offset, objective, int(np.sum(signs > 0)), changed), signs

    step, signs = run_c_step(u, None)
    steps, hinge_loss, solution = [step], problem.build_hinge_loss(signs, offset), None
    # An SVM's w is C times the negative gradient of the loss of the rows inside the margin.
    slope = abs(hinge_loss.compute_negative_gradient(hinge_loss.compute_slack(tau * u) > 0) @ u)
    C = tau / slope if slope > 0 else tau**2
    for _ in range(max_steps):
        if steps[-1].objective == 0:
            break
        if exact:
            w = solve_sphere(hinge_loss, tau).theta
        else:
            solution = solve_svm(hinge_loss, C, tol=_APPROXIMATE_TOLERANCE, start=solution)
            w = solution.theta
        if (norm := np.linalg.norm(w)) == 0:
            break
        step, new_signs = run_c_step(w / norm, signs)
        decrease = 1 - step.objective / steps[-1].objective
        if decrease > 0:
            steps.append(step)
            signs, hinge_loss = new_signs, problem.build_hinge_loss(new_signs, offset)
        stalled = decrease < _APPROXIMATE_TOLERANCE and abs(norm / tau - 1) < _NORM_TOLERANCE
        if (decrease <= 0 or step.changed == 0) if exact else stalled:
            break
        # The norm grows more slowly with C as rows leave the margin.
        active_fraction = np.mean(hinge_loss.compute_slack(w) > 0)
        C *= np.clip(tau / norm, 1 / 2, 2) ** (3 - 2 * active_fraction)
    return steps
