"""The solution of a hinge problem, and its duality gap."""

from dataclasses import dataclass, replace

import numpy as np

from probsvm.inference.objectives.hinge_loss import HingeLoss

ROUNDING_ERROR = 1e-14
"""The relative error that float64 rounding can leave in a sum of many terms."""


@dataclass(frozen=True)
class HingeSolution:
    """The result of a hinge solver, which also serves as a warm start.

    Attributes
    ----------
    theta : (d,)
    dual_fractions : (m,)
        The dual variables as fractions of their bounds: 0 for a row whose margin exceeds its
        target, 1 for one whose margin is smaller, and in between if the two are equal.
    bounds : (m,)
        The costs, times C for an SVM.
    objective
        The value of the minimized function.
    gap
        For an SVM, the relative duality gap, which bounds the excess of `objective` over its
        minimum. Otherwise, the relative violation of the optimality conditions.
    converged
        Whether `gap` is within the tolerance.
    """

    theta: np.ndarray
    dual_fractions: np.ndarray
    bounds: np.ndarray
    objective: float
    gap: float
    converged: bool

    @property
    def duals(self) -> np.ndarray:
        """The dual variables α, of shape (m,). For an SVM, w = Σ αᵢ yᵢ zᵢ."""
        return self.dual_fractions * self.bounds

    def take_rows(self, index: np.ndarray) -> "HingeSolution":
        """Return a warm start for `HingeLoss.take_rows(index)`."""
        return replace(self, dual_fractions=self.dual_fractions[index], bounds=self.bounds[index])

    def rescale_fractions(self, bounds: np.ndarray) -> np.ndarray:
        """Return the initial dual fractions for a problem with new `bounds`."""
        if _has_active_bound(self.dual_fractions, self.bounds):
            return self.dual_fractions
        # No bound is active, so the duals do not depend on the bounds.
        return to_fractions(self.duals, bounds)


def to_fractions(duals: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Divide `duals` by their `bounds`, with a result of 0 where a bound is 0."""
    return np.divide(duals, bounds, out=np.zeros(len(duals)), where=bounds > 0).clip(max=1)


def certify_svm(
    hinge_loss: HingeLoss,
    C: float,
    tol: float,
    theta: np.ndarray,
    fractions: np.ndarray,
    slack: np.ndarray,
) -> HingeSolution:
    """Bound the error of `theta` by weak duality, given its `slack` and the dual `fractions`.

    Primal: ‖w‖²/2 + C Σ cᵢ max(0, rᵢ − yᵢ fᵢ).
    Dual: Σ αᵢ rᵢ − ‖Σ αᵢ yᵢ zᵢ‖²/2, for 0 ≤ αᵢ ≤ C cᵢ and, with an intercept, Σ αᵢ yᵢ = 0.
    """
    n, bounds = hinge_loss.design.feature_count, C * hinge_loss.costs
    feasible = _make_feasible(hinge_loss, fractions)
    w = C * hinge_loss.compute_negative_gradient(feasible)[:n]
    # α = 0 is also feasible, so the minimum is never below 0.
    dual = max(float((feasible * hinge_loss.targets) @ bounds - w @ w / 2), 0.0)
    primal = float(theta[:n] @ theta[:n] / 2 + bounds @ np.maximum(slack, 0))
    if primal * (1 - tol) > dual and not _has_active_bound(fractions, bounds):
        # With a hard margin, a large C magnifies any positive slack. Scaling theta up removes it.
        scaled = theta * (1 + ROUNDING_ERROR + max(slack[bounds > 0].max(), 0))
        scaled_primal = float(scaled[:n] @ scaled[:n] / 2 + C * hinge_loss.compute_loss(scaled))
        if scaled_primal < primal:
            theta, primal = scaled, scaled_primal
    gap = max(1 - dual / primal, 0.0) if primal else 0.0
    return HingeSolution(theta, fractions, bounds, primal, gap, gap <= tol)


def _has_active_bound(fractions: np.ndarray, bounds: np.ndarray) -> bool:
    return bool(np.any((fractions >= 1) & (bounds > 0)))


def _make_feasible(hinge_loss: HingeLoss, fractions: np.ndarray) -> np.ndarray:
    """Reduce one class's dual fractions until Σ αᵢ yᵢ = 0: only the free ones, if they suffice."""
    if not hinge_loss.design.has_intercept:
        return fractions
    duals = fractions * hinge_loss.costs
    excess = duals @ hinge_loss.signs
    if excess == 0:
        return fractions
    in_class = hinge_loss.signs * excess > 0
    is_free = in_class & (fractions < 1)
    is_reduced = is_free if duals @ is_free >= abs(excess) else in_class
    return fractions * (1 - is_reduced * min(abs(excess) / (duals @ is_reduced), 1.0))
