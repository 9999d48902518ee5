"""The SVM of one class pair at any cost, linear or with a kernel, and its held-out scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probsvm.inference.fitting.svm.folds import Fold, HeldOut, PairData, cross_validate
from probsvm.inference.fitting.svm.machines import MachineFit, WarmStartCache, compute_dual_terms
from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.solvers.hinge import solve_svm
from probsvm.inference.solvers.hinge_solution import HingeSolution
from probsvm.inference.solvers.kernel_dual import (
    DualProblem,
    DualSolution,
    compute_loo_scores,
    solve_dual,
)
from probsvm.inference.solvers.squared_hinge import solve_squared_hinge
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.kernel_gram import Gram

_SCORE_TOLERANCE = 1e-6
"""Scores with a smaller standard deviation differ only by solver error."""
_MIN_VARIANCE = 1e-200
"""The reciprocal of a smaller variance could overflow in the search for C."""
_MAX_LOO_SHIFT = 3.0
"""The mean score shift per support vector above which one-step leave-one-out is unreliable."""
_FOLD_TOLERANCE = 3e-3
"""The relative duality gap of a linear fold. A smaller one does not lower the held-out loss."""


class Cost(NamedTuple):
    """The cost of slack: 2 C ω for a positive row and 2 C (1 − ω) for a negative one.

    ω / (1 − ω) is the ratio of negative to positive rows, to the power `balance`.
    """

    C: float
    balance: float


@dataclass(frozen=True)
class ClassifierFit(MachineFit):
    """A trained SVM.

    Attributes
    ----------
    tau
        ‖w‖ in the scaled space or the feature space: the reciprocal of the margin.
    scores : (k,)
        Of the training rows.
    gap
        The duality gap, relative to the objective.
    """

    tau: float
    scores: np.ndarray
    gap: float


class PairClassifier(ABC):
    """The SVMs of one class pair, each warm-started from an earlier solution.

    Attributes
    ----------
    variance
        The rows' mean squared norm in feature space.
    """

    data: PairData
    variance: float

    @abstractmethod
    def fit(self, cost: Cost) -> ClassifierFit:
        """Train on all rows."""

    @abstractmethod
    def compute_fold_scores(self, cost: Cost, fold: Fold) -> np.ndarray:
        """Return the scores (k,) of the SVM trained on `fold`."""

    def compute_held_out(self, cost: Cost) -> HeldOut:
        """Return held-out scores, each standardized on the training rows of its own fit.

        The fits' offsets and norms differ by chance, and at a small C by more than their
        directions do.
        """

        def compute_scores(fold: Fold) -> np.ndarray:
            scores = self.compute_fold_scores(cost, fold)
            return _standardize_scores(scores, scores, fold.train)

        return cross_validate(self.data.folds, self.data.signs, compute_scores)

    def compute_unit_C(self, balance: float) -> float:
        """Return the C at which a typical row's cost times its squared norm is 1."""
        variance = self.variance if self.variance > _MIN_VARIANCE else 1.0
        return 1 / float(self._compute_row_costs(balance, None).mean() * variance)

    def _compute_row_costs(self, balance: float, fold: Fold | None) -> np.ndarray:
        """Return each row's cost at C = 1. A fold's weights are rescaled to the full total."""
        weights, signs = self.data.weights, self.data.signs
        train = fold.train if fold else weights
        omega = 1 / (1 + (train @ (signs > 0) / (train @ (signs < 0))) ** balance)
        return train * np.where(signs > 0, 2 * omega, 2 - 2 * omega) * (weights.sum() / train.sum())


class LinearClassifier(PairClassifier):
    """Linear SVMs on `design`, which has an intercept. `dual`, if given, solves the folds."""

    def __init__(
        self, data: PairData, design: DesignMatrix, quadratic: bool, dual: PairClassifier | None
    ) -> None:
        self.data, self._design, self._dual = data, design, dual
        self._solver = solve_squared_hinge if quadratic else solve_svm
        self.variance = design.compute_gram_diagonal(data.weights / data.weights.sum())[:-1].sum()
        self._fold_thetas: dict[tuple[Cost, Fold], np.ndarray] = {}
        self._cache = WarmStartCache[HingeSolution]()

    def fit(self, cost: Cost) -> ClassifierFit:
        solution = self._solve_primal(cost, None)
        w, offset = self._design.scaling.unscale_weights(solution.theta)
        return ClassifierFit(
            duals=solution.duals * self.data.signs,
            coefficients=w,
            centers=None,
            offset=float(offset),
            converged=solution.converged,
            exact=True,
            tau=float(np.linalg.norm(solution.theta[:-1])),
            scores=self._design.compute_scores(solution.theta),
            gap=solution.gap,
        )

    def compute_fold_scores(self, cost: Cost, fold: Fold) -> np.ndarray:
        if self._dual:
            return self._dual.compute_fold_scores(cost, fold)
        if (cost, fold) not in self._fold_thetas:
            self._fold_thetas[cost, fold] = self._solve_primal(
                cost, fold, tol=_FOLD_TOLERANCE
            ).theta
        return self._design.compute_scores(self._fold_thetas[cost, fold])

    def _solve_primal(self, cost: Cost, fold: Fold | None, **tolerance: float) -> HingeSolution:
        costs = self._compute_row_costs(cost.balance, fold)
        hinge_loss = HingeLoss(self._design, self.data.signs, costs)
        # The key None holds the latest solution of any fold.
        start, _ = self._cache.get_nearest(cost.C, fold, None)
        solution = self._solver(hinge_loss, cost.C, start=start, **tolerance)
        self._cache.store_solution(solution, cost.C, fold, None)
        return solution


class KernelClassifier(PairClassifier):
    """Kernel SVMs on the Gram matrix of the pair's rows. `tol` is in units of the score."""

    def __init__(self, data: PairData, gram: Gram, quadratic: bool, tol: float) -> None:
        self.data, self._gram, self._quadratic, self._tol = data, gram, quadratic, tol
        self.variance = np.average(gram.diagonal, weights=data.weights)
        self._cache = WarmStartCache[DualSolution](keeps_all=True)

    def fit(self, cost: Cost) -> ClassifierFit:
        problem, solution = self._solve_dual(cost, None)
        duals, signs = solution.duals, self.data.signs
        squared_norm = max(float(duals @ (solution.scores - solution.offset)), 0.0)
        slack = (1 - signs * solution.scores).clip(min=0) ** (2 if self._quadratic else 1)
        primal = squared_norm / 2 + cost.C * self._compute_row_costs(cost.balance, None) @ slack
        dual = signs @ duals - (squared_norm + problem.ridge @ duals**2) / 2
        centers, coefficients = self._gram.to_expansion_terms(duals)
        return ClassifierFit(
            duals=duals,
            coefficients=coefficients,
            centers=centers,
            offset=solution.offset,
            converged=solution.converged,
            exact=self._gram.exact,
            tau=squared_norm**0.5,
            scores=solution.scores,
            gap=max(float(1 - dual / primal), 0.0),
        )

    def compute_held_out(self, cost: Cost) -> HeldOut:
        """Return leave-one-out scores from one fit if they are reliable, or else use folds."""
        if self.data.allows_loo:
            problem, solution = self._solve_dual(cost, None)
            scores = compute_loo_scores(problem, solution)
            shifts = np.inf if scores is None else scores - solution.scores
            if np.sum(np.abs(shifts)) <= _MAX_LOO_SHIFT * np.count_nonzero(solution.duals):
                scores = solution.scores + shifts / self.data.copy_counts
                scores = _standardize_scores(scores, solution.scores, self.data.weights)
                return HeldOut(scores, self.data.signs, self.data.weights)
        return super().compute_held_out(cost)

    def compute_fold_scores(self, cost: Cost, fold: Fold) -> np.ndarray:
        return self._solve_dual(cost, fold)[1].scores

    def _solve_dual(self, cost: Cost, fold: Fold | None) -> tuple[DualProblem, DualSolution]:
        (C, balance), signs = cost, self.data.signs
        costs = C * self._compute_row_costs(balance, fold)
        bounds, ridge = compute_dual_terms(costs, self._quadratic)
        bounds *= signs
        problem = DualProblem(self._gram, signs, bounds.clip(max=0), bounds.clip(min=0), ridge)
        solution, ratio = self._cache.get_nearest(C, (balance, fold))
        if solution is None or ratio != 1:
            solution = solve_dual(problem, solution.duals * ratio if solution else None, self._tol)
            self._cache.store_solution(solution, C, (balance, fold))
        return problem, solution


def compute_score_moments(scores: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the mean and the standard deviation, which is exactly 0 for a constant SVM."""
    mean = float(weights @ scores / weights.sum())
    std = float(np.sqrt(weights @ (scores - mean) ** 2 / weights.sum()))
    return mean, std if std > _SCORE_TOLERANCE else 0.0


def _standardize_scores(scores: np.ndarray, train: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Standardize `scores` by the moments of the training scores `train` under `weights`."""
    mean, std = compute_score_moments(train, weights)
    return (scores - mean) / (std or np.inf)
