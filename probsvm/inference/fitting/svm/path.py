"""The SVMs along a range of C, and Theorem 3's map between C and τ."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from probsvm.data.dataset import validate_dataset
from probsvm.inference.fitting.svm.linear import (
    build_hinge_loss,
    unscale_theta,
    warn_unless_converged,
)
from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.solvers.hinge import solve_svm
from probsvm.inference.solvers.hinge_solution import HingeSolution
from probsvm.inference.solvers.sphere import compute_svm_path, estimate_min_C, solve_sphere
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.validation import validate_fraction, validate_positive

_TAU_TOLERANCE = 1e-6
"""Values of τ within this relative distance are equal."""


@declare_schema("SVMPath", "C tau w offset loss tau_max")
@dataclass(frozen=True, repr=False, eq=False)
class SVMPath:
    """Linear classifiers at k points in increasing order of C and τ, as `svm_path` returns them.

    Attributes
    ----------
    C : ndarray of shape (k,)
        NaN where τ exceeds `tau_max`. Where an interval of C gives one τ, this is one value in it.
    tau : ndarray of shape (k,)
        ‖w‖ at each point.
    w : ndarray of shape (k, n)
        The weights, in the units of X.
    offset : ndarray of shape (k,)
        The intercepts.
    loss : ndarray of shape (k,)
        The hinge sum Σ 2ωʸ ℓ(y f).
    tau_max : float
        The norm of the smallest minimizer of the hinge sum. No SVM has a larger one.
    flat_stretches : list of (float, float)
        The intervals of C, between points of the path, on which w is constant.

    Examples
    --------
    >>> path = ps.svm_path([[1.0], [-0.5]], [1, 0], C=[0.5, 1, 2, 3], offset=0)
    >>> path.flat_stretches, round(path.tau_max, 3)
    ([(1.0, 2.0)], 2.0)
    """

    C: np.ndarray
    tau: np.ndarray
    w: np.ndarray
    offset: np.ndarray
    loss: np.ndarray
    tau_max: float

    @property
    def flat_stretches(self) -> list[tuple[float, float]]:
        """The intervals of C, between points of the path, on which w is constant."""
        equal = np.diff(self.tau) <= _TAU_TOLERANCE * self.tau[1:]
        runs = [list(run) for flat, run in groupby(range(len(equal)), equal.__getitem__) if flat]
        return [(float(self.C[run[0]]), float(self.C[run[-1] + 1])) for run in runs]

    def __repr__(self) -> str:
        table = pd.DataFrame({name: getattr(self, name) for name in ["C", "tau", "offset", "loss"]})
        body = table.to_string(index=False, float_format="{:.5g}".format, na_rep="no SVM")
        return f"SVM path, tau_max = {self.tau_max:.6g}\n{body}"


def svm_path(
    X: Any,
    y: Any,
    *,
    C: Any = None,
    tau: Any = None,
    omega: float = 0.5,
    offset: float | None = None,
    sample_weight: Any = None,
) -> SVMPath:
    """Compute the linear SVM and its τ at each given C, or the SVM and its C at each given τ.

    Parameters
    ----------
    X, y, omega, offset, sample_weight
        As in `fit_svm`.
    C, tau : float or array of shape (k,), optional
        Give one of them. With neither, 25 values of C span the path from τ near 0 to `tau_max`.

    Returns
    -------
    SVMPath

    Examples
    --------
    >>> ps.svm_path([[1.0], [-0.5]], [1, 0], C=[0.5, 3], offset=0).tau.round(3).tolist()
    [0.75, 1.5]
    """
    if C is not None and tau is not None:
        raise ValueError("Give C or tau, not both: each determines the other.")
    dataset = validate_dataset(X, y, sample_weight)
    hinge_loss = build_hinge_loss(dataset, float(validate_fraction("omega", omega)), offset)
    default_grid, tau_max = compute_default_grid(hinge_loss, 25)
    parameter, values = ("C", C) if tau is None else ("tau", tau)
    grid = default_grid if values is None else validate_grid(parameter, values)
    thetas, C_values, solutions = zip(*solve_grid(hinge_loss, parameter, grid), strict=True)
    warn_unless_converged(max(solutions, key=lambda solution: solution.gap))
    w, offsets = zip(*(unscale_theta(hinge_loss, theta, offset) for theta in thetas), strict=True)
    losses = np.array([hinge_loss.compute_loss(theta) for theta in thetas])
    C, tau = np.array([value or np.nan for value in C_values]), np.linalg.norm(w, axis=1)
    return SVMPath(C, tau, np.array(w), np.array(offsets), losses, tau_max)


def solve_grid(
    hinge_loss: HingeLoss, parameter: str, grid: np.ndarray
) -> Iterator[tuple[np.ndarray, float | None, HingeSolution]]:
    """Yield theta, its C and the solver's result at each value of `grid`, with warm starts.

    `parameter` is "C" for eq. 2, or "tau" for eq. 14, where C is None above τ_max.
    """
    solution = point = None
    for value in grid:
        if parameter == "C":
            solution = solve_svm(hinge_loss, value, start=solution)
            yield solution.theta, float(value), solution
        else:
            point = solve_sphere(hinge_loss, value, point)
            yield point.theta, point.C, point.solution


def compute_default_grid(hinge_loss: HingeLoss, size: int) -> tuple[np.ndarray, float]:
    """Return `size` log-spaced values of C that cover the whole path, and τ_max."""
    grid, solutions = zip(*compute_svm_path(hinge_loss, estimate_min_C(hinge_loss)), strict=True)
    taus = np.linalg.norm([s.theta[: hinge_loss.design.feature_count] for s in solutions], axis=1)
    max_C = grid[np.argmax(taus >= taus[-1] * (1 - _TAU_TOLERANCE))]
    return np.geomspace(grid[0], max(max_C, 10 * grid[0]), size), float(taus[-1])


def validate_grid(name: str, values: Any) -> np.ndarray:
    """Return the sorted unique `values`, which must be positive."""
    grid = np.unique(validate_positive(name, values))
    if len(grid) == 0:
        raise ValueError(f"{name} is empty. Give at least one value, or None for a default range.")
    return grid
