"""The weighted hinge loss, and the smooth terms that the solvers add to it."""

from collections.abc import Callable

import numpy as np

from probsvm.linalg.design_matrix import DesignMatrix

SmoothFunction = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""A smooth term φ: theta (d,) → value, gradient (d,), Hessian (d, d)."""


class HingeLoss:
    """The sum over the rows z of `design` of costs × max(0, targets − signs × ⟨z, theta⟩).

    `signs` are ±1, `costs` are non-negative, and `targets` default to 1. All have shape (m,).
    """

    def __init__(
        self,
        design: DesignMatrix,
        signs: np.ndarray,
        costs: np.ndarray,
        targets: np.ndarray | None = None,
    ) -> None:
        self.design, self.signs, self.costs = design, signs, costs
        self.targets = np.broadcast_to(1.0, len(design)) if targets is None else targets

    def take_rows(self, index: np.ndarray) -> "HingeLoss":
        """Return the loss of the rows that an index array or a boolean mask selects."""
        return HingeLoss(
            self.design.take_rows(index), self.signs[index], self.costs[index], self.targets[index]
        )

    def compute_slack(self, theta: np.ndarray) -> np.ndarray:
        """Compute each row's target minus its margin, which is negative beyond the target."""
        margins = self.design.compute_scores(theta)
        margins *= self.signs
        return np.subtract(self.targets, margins, out=margins)

    def compute_loss(self, theta: np.ndarray) -> float:
        """Compute the value of the loss at `theta`."""
        return float(self.costs @ np.maximum(self.compute_slack(theta), 0))

    def compute_negative_gradient(self, dual_fractions: np.ndarray) -> np.ndarray:
        """Compute the negative subgradient in which each row has this fraction of its slope."""
        return self.design.compute_weighted_sum(dual_fractions * self.costs * self.signs)


def build_quadratic(
    hessian: np.ndarray,
    center: np.ndarray | float = 0.0,
    gradient: np.ndarray | float = 0.0,
    value: float = 0.0,
) -> SmoothFunction:
    """Build the quadratic function that has this `value`, `gradient` and `hessian` at `center`."""

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        step = theta - center
        change = hessian @ step
        return value + float(step @ (gradient + change / 2)), gradient + change, hessian

    return evaluate
