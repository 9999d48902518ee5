"""Smooth tests of fit that account for learned parameters.

Each test sums a few functions of the rows, whose mean is 0 under the model. Fitting shrinks those
sums toward 0 along the derivatives of the log-likelihood, so a plain χ² test would almost never
reject. Neyman's C(α) test regresses those derivatives out. The residual does not depend on the
parameters to first order, and so is χ² however they were estimated.
"""

import numpy as np
from numpy.polynomial import legendre
from scipy.special import chdtrc

DEGREE = 4
"""The highest degree of the tested polynomials."""
TINY = 1e-300
_MIN_EIGENVALUE = 1e-9
_MIN_RESIDUAL_VARIANCE = 0.1
"""If the regression leaves less of a function's variance, second-order error dominates it."""


def evaluate_legendre_basis(levels: np.ndarray) -> np.ndarray:
    """Evaluate the Legendre polynomials of degree 0 to `DEGREE` on (0, 1), on a new last axis."""
    return legendre.legvander(2 * levels - 1, DEGREE)


def compute_p_value(
    sums: np.ndarray, covariance: np.ndarray, test_count: int, variance_ratio: float | None
) -> float:
    """Return the p-value of `sums`, or NaN if no degrees of freedom remain.

    Parameters
    ----------
    sums : (k,)
        Of the `test_count` tested functions, then of the derivatives in the learned parameters.
    covariance : (k, k)
    variance_ratio
        See `Sample.variance_ratio`. On new rows the derivatives are tested too.
    """
    tests, learned = np.split(np.eye(len(sums)), [test_count])
    tests, learned = _orthonormalize(tests, covariance), _orthonormalize(learned, covariance)
    residuals = tests - tests @ covariance @ learned.T @ learned
    variances, axes = np.linalg.eigh(residuals @ covariance @ residuals.T)
    kept = variances > _MIN_RESIDUAL_VARIANCE
    squares = (axes.T @ residuals @ sums)[kept] ** 2 / variances[kept]
    if variance_ratio is not None:
        squares = np.append(squares, (learned @ sums) ** 2 / (1 + variance_ratio))
    return float(chdtrc(len(squares), squares.sum())) if len(squares) else np.nan


def compute_binned_p_value(
    counts: np.ndarray,
    masses: np.ndarray,
    tests: np.ndarray,
    derivatives: list[np.ndarray],
    variance_ratio: float | None,
) -> float:
    """Return the p-value of `counts` (k,) in bins of known `masses`, with `tests` (k, j) by bin."""
    values = np.column_stack([tests, *derivatives])
    values = values - masses @ values
    covariance = counts.sum() * (values.T * masses) @ values
    return compute_p_value(counts @ values, covariance, tests.shape[1], variance_ratio)


def count_in_bins(values: np.ndarray, counts: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the total count between consecutive edges. The outer bins are unbounded."""
    return np.bincount(edges[1:-1].searchsorted(values), counts, len(edges) - 1)


def compute_midpoint_cdf(masses: np.ndarray) -> np.ndarray:
    """Return the distribution function at the middle of each bin."""
    return (masses.cumsum() - masses / 2) / masses.sum()


def find_max_discrepancy(excess: np.ndarray) -> slice:
    """Return the range of consecutive bins whose total excess has the largest magnitude."""
    cumulative = np.append(0.0, excess.cumsum())
    return slice(*sorted([cumulative.argmin(), cumulative.argmax()]))


def _orthonormalize(combinations: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return uncorrelated combinations of variance 1 that have the same span."""
    inner = combinations @ covariance @ combinations.T
    deviations = np.sqrt(inner.diagonal().clip(min=TINY))
    variances, axes = np.linalg.eigh(inner / np.outer(deviations, deviations))
    kept = variances > _MIN_EIGENVALUE
    return (axes[:, kept] / np.sqrt(variances[kept])).T @ (combinations / deviations[:, None])
