"""The hyperprior on the scale of the weights' Gaussian prior, in every fit of eq. 10.

Given a scale s, the weights are independent N(0, s²). s² has a scaled inverse χ² distribution, so
marginally the weights have a multivariate Student t distribution. Its scale is chosen such that the
scores have a prior standard deviation near `SCORE_DEVIATION`, whatever the number of features.
"""

from typing import NamedTuple

import numpy as np

from probsvm.linalg.design_matrix import DesignMatrix

DEGREES_OF_FREEDOM = 2.0
SCORE_DEVIATION = 3.0
_MAX_SQUARED_NORM = 1e200


def compute_typical_precision(design: DesignMatrix, weights: np.ndarray) -> float:
    """Return the precision 1/s² at which the scores have the deviation `SCORE_DEVIATION`."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = design.compute_gram_diagonal(weights / weights.sum())[: design.feature_count]
    if not squares.sum() < _MAX_SQUARED_NORM:
        index = np.argmax(~(squares < _MAX_SQUARED_NORM / design.feature_count))
        raise ValueError(f"Column {index} is too large to be squared. Pass scale=True.")
    return (squares.sum() if squares.sum() > 1 / _MAX_SQUARED_NORM else 1.0) / SCORE_DEVIATION**2


class LogNormVariances(NamedTuple):
    """The variance of log ‖w‖: given s, along the center of w and across it; and due to s."""

    radial: float
    tangential: float
    scale: float


def compute_log_norm_variances(
    center: np.ndarray, covariance: np.ndarray, precision: float
) -> tuple[float, LogNormVariances]:
    """Return the typical ‖w‖ and its uncertainty, from the posterior of w at a prior precision."""
    squared_norm, square = center @ center + covariance.trace(), np.sum(covariance**2)
    form = center @ covariance @ center
    slope = precision * (2 * form + square) / squared_norm  # Of log ‖w‖ in log s.
    effective_count = max(len(center) - precision * covariance.trace(), 0.0)
    scale_variance = slope**2 / (2 * (effective_count + DEGREES_OF_FREEDOM))
    conditional = form / squared_norm**2, square / 2 / squared_norm**2
    return np.sqrt(squared_norm), LogNormVariances(*conditional, scale_variance)
