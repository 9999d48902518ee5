"""Support vector regression at any C and ε, linear or with a kernel, and its held-out scores.

The targets are standardized, and the k rows are unique.
"""

from abc import ABC, abstractmethod
from functools import cached_property, partial

import numpy as np

from probsvm.inference.fitting.svm.folds import Fold, HeldOut, build_folds, cross_validate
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
from probsvm.inference.solvers.search_options import SearchOptions
from probsvm.inference.solvers.squared_hinge import solve_squared_hinge
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.kernel_gram import Gram

_FOLD_GAP, _FINAL_GAP = 1e-4, 1e-10
"""The relative duality gaps of a linear fit."""
_SEARCH_TOLERANCE, _FINAL_TOLERANCE = 3e-2, 1e-4
"""The allowed violations of a kernel fit's optimality conditions, relative to the noise."""


class TubeRegressor(ABC):
    """The SVRs of one set of weighted rows, each warm-started from an earlier solution."""

    targets: np.ndarray
    weights: np.ndarray

    @abstractmethod
    def fit(self, C: float, epsilon: float) -> MachineFit:
        """Train on all rows."""

    @abstractmethod
    def compute_fold_scores(self, C: float, epsilon: float, fold: Fold) -> np.ndarray:
        """Return the predictions (k,) of the SVR trained on `fold`."""

    @cached_property
    def folds(self) -> list[Fold]:
        """The rows form one stratum, and none is shared between folds."""
        zeros = np.zeros(len(self.targets))
        test_fraction = SearchOptions.get_active().svr_test_row_count / len(zeros)
        return build_folds(self.weights, zeros, zeros, test_fraction)

    def compute_held_out(self, C: float, epsilon: float) -> HeldOut:
        """Return cross-validated predictions. A single row predicts itself."""
        if len(self.targets) == 1:
            return HeldOut(self.targets, self.targets, self.weights)
        compute_scores = partial(self.compute_fold_scores, C, epsilon)
        return cross_validate(self.folds, self.targets, compute_scores)

    def estimate_held_out(self, C: float, epsilon: float) -> HeldOut:
        """Approximate `compute_held_out` well enough for a search, if there is a cheaper way."""
        return self.compute_held_out(C, epsilon)


class LinearRegressor(TubeRegressor):
    """The ε-insensitive loss is a sum of two hinges, so `design` holds the k rows twice."""

    def __init__(
        self, design: DesignMatrix, targets: np.ndarray, weights: np.ndarray, quadratic: bool
    ) -> None:
        self.targets, self.weights, self._design = targets, weights, design
        self._solver = solve_squared_hinge if quadratic else solve_svm
        self._cache = WarmStartCache[HingeSolution]()

    def fit(self, C: float, epsilon: float) -> MachineFit:
        solution = self._solve_primal(C, epsilon, None, _FINAL_GAP)
        above, below = np.split(solution.duals, 2)
        w, offset = self._design.scaling.unscale_weights(solution.theta)
        return MachineFit(above - below, w, None, float(offset), solution.converged, exact=True)

    def compute_fold_scores(self, C: float, epsilon: float, fold: Fold) -> np.ndarray:
        # The duality gap is relative, and outliers inflate the objective.
        inflation = max(float(np.average(np.abs(self.targets), weights=self.weights)), 1.0)
        theta = self._solve_primal(C, epsilon, fold, _FOLD_GAP / inflation).theta
        return self._design.compute_scores(theta)[: len(self.targets)]

    def _solve_primal(
        self, C: float, epsilon: float, fold: Fold | None, tol: float
    ) -> HingeSolution:
        costs = np.tile(C * (fold.train if fold else self.weights), 2)
        targets, signs = np.tile(self.targets, 2), np.repeat([1.0, -1.0], len(self.targets))
        low, high = np.min(targets[costs > 0]), np.max(targets[costs > 0])
        if high - low <= 2 * epsilon:
            # Any offset that keeps every target in the tube is optimal. Take the midpoint.
            theta = np.append(np.zeros(self._design.feature_count), (low + high) / 2)
            return HingeSolution(theta, np.zeros_like(costs), costs, 0.0, 0.0, True)
        hinge_loss = HingeLoss(self._design, signs, costs, signs * targets - epsilon)
        start, _ = self._cache.get_nearest(C, fold, *self._cache.paths)
        solution = self._solver(hinge_loss, 1.0, tol=tol, start=start)
        self._cache.store_solution(solution, C, fold)
        return solution


class KernelRegressor(TubeRegressor):
    """Kernel SVRs on the rows' Gram matrix. `noise` is the approximate size of the residuals."""

    def __init__(
        self, gram: Gram, targets: np.ndarray, weights: np.ndarray, quadratic: bool, noise: float
    ) -> None:
        self.targets, self.weights, self._gram = targets, weights, gram
        self._quadratic, self._noise = quadratic, noise
        self._cache = WarmStartCache[DualSolution]()

    def fit(self, C: float, epsilon: float) -> MachineFit:
        _, solution = self._solve_dual(C, epsilon, None, _FINAL_TOLERANCE)
        duals, exact = solution.duals, self._gram.exact
        centers, coefficients = self._gram.to_expansion_terms(duals)
        return MachineFit(duals, coefficients, centers, solution.offset, solution.converged, exact)

    def estimate_held_out(self, C: float, epsilon: float) -> HeldOut:
        """Return one-step leave-one-out predictions.

        Their residuals rank fits well, but are too large for prediction intervals.
        """
        scores = compute_loo_scores(*self._solve_dual(C, epsilon, None, _SEARCH_TOLERANCE))
        if scores is None:
            return self.compute_held_out(C, epsilon)
        return HeldOut(scores, self.targets, self.weights)

    def compute_fold_scores(self, C: float, epsilon: float, fold: Fold) -> np.ndarray:
        return self._solve_dual(C, epsilon, fold, _SEARCH_TOLERANCE)[1].scores

    def _solve_dual(
        self, C: float, epsilon: float, fold: Fold | None, tol: float
    ) -> tuple[DualProblem, DualSolution]:
        costs = C * (fold.train if fold else self.weights)
        bounds, ridge = compute_dual_terms(costs, self._quadratic)
        problem = DualProblem(self._gram, self.targets, -bounds, bounds, ridge, epsilon)
        start, ratio = self._cache.get_nearest(costs.sum(), fold)
        solution = solve_dual(problem, start.duals * ratio if start else None, tol * self._noise)
        self._cache.store_solution(solution, costs.sum(), fold)
        return problem, solution
