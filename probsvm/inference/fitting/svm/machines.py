"""Shared parts of the classifiers and regressors: results, warm starts and dual bounds."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class MachineFit:
    """A trained support vector machine on k unique rows.

    Attributes
    ----------
    duals : (k,)
        Signed: positive for the positive class, or for a target above the tube.
    coefficients
        Of the user's columns for a linear machine, and otherwise of the kernels at `centers`.
    centers
        Row indices into the user's X, or None for a linear machine.
    exact
        False if a low-rank approximation replaced the kernel.
    """

    duals: np.ndarray
    coefficients: np.ndarray
    centers: np.ndarray | None
    offset: float
    converged: bool
    exact: bool


class WarmStartCache[Solution]:
    """Earlier solutions by key and C. A key, such as a fold, identifies all of a problem but C.

    Parameters
    ----------
    keeps_all
        Whether a key keeps its solution at every C, or only its latest one.
    """

    def __init__(self, *, keeps_all: bool = False) -> None:
        self.paths: dict[Hashable, dict[float, Solution]] = {}
        self._keeps_all = keeps_all

    def get_nearest(self, C: float, *keys: Hashable) -> tuple[Solution | None, float]:
        """Return the solution nearest to `C` under the first of `keys` that has one, or None.

        The second value is the ratio of `C` to that solution's C, by which to rescale its duals.
        """
        path = next((self.paths[key] for key in keys if key in self.paths), {})
        nearest = min(path, key=lambda cached: abs(np.log(cached / C)), default=C)
        return path.get(nearest), C / nearest

    def store_solution(self, solution: Solution, C: float, *keys: Hashable) -> None:
        """Cache the solution at `C` under each of `keys`."""
        for key in keys:
            self.paths[key] = (self.paths.get(key, {}) if self._keeps_all else {}) | {C: solution}


def compute_dual_terms(costs: np.ndarray, quadratic: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds (k,) on |duals| and the ridge (k,): see `solvers.kernel_dual`."""
    if not quadratic:
        return costs, np.zeros_like(costs)
    return np.where(costs > 0, np.inf, 0.0), 0.5 / np.where(costs > 0, costs, np.inf)
