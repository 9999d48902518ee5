"""The link from an SVM's score to log-odds, fitted on held-out scores."""

from dataclasses import dataclass, replace

import numpy as np

from probsvm.data.dataset import to_frequency_weights
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.solvers.newton import NewtonStep
from probsvm.inference.solvers.options import SolverOptions
from probsvm.inference.solvers.search import minimize_over_integers
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.models.links import Link
from probsvm.serialization.schemas import declare_schema

_IDENTITY_LINK = Link(logistic=True)
_BARRIER_WEIGHT = 0.25
"""The weight of −log(slope) in the objective. It keeps the slope positive at a cost of 1/8 nat."""
_SLOPE_PENALTY = 0.05
"""The weight of the slope in the objective. It bounds the slope if the scores are uninformative."""
_RELATIVE_TOLERANCE = 1e-7


@declare_schema("Calibration", "link slope offset")
@dataclass(frozen=True)
class Calibration:
    """The log-odds link(slope × score + offset). By default they equal the score."""

    link: Link = _IDENTITY_LINK
    slope: float = 1.0
    offset: float = 0.0

    def compute_log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Compute the calibrated log-odds of `scores`."""
        return self.link.compute_log_odds(self.slope * scores + self.offset)

    def undo_standardization(self, mean: float, deviation: float) -> "Calibration":
        """Convert a calibration of (score − mean) / deviation to one of the raw score."""
        slope = self.slope / (deviation or np.inf)
        return Calibration(self.link, slope, self.offset - slope * mean)


def fit_calibration(
    link: Link, scores: np.ndarray, signs: np.ndarray, weights: np.ndarray
) -> tuple[Calibration, float]:
    """Fit a positive slope and an offset. Also return the loss in nats per unit of weight.

    `scores` should be approximately standardized. As in Platt's method, each class gets about one
    pseudo-observation with the opposite label, at its mean score, so that separable scores and
    rare classes get finite log-odds.
    """
    weights = to_frequency_weights(weights)
    class_weights = np.stack([signs < 0, signs > 0]) * weights
    counts = class_weights.sum(axis=1)
    label_loss = LabelLoss(
        DesignMatrix(np.append(scores, class_weights @ scores / counts)[:, None], intercept=True),
        np.append(signs, [1.0, -1.0]),
        np.append(weights, counts / (counts + 1)),
        link,
    )
    point = label_loss.evaluate(np.array([2.0, np.log(counts[1] / counts[0])]), rounded=True)
    for _ in range(SolverOptions.get_active().max_newton_steps):
        step = NewtonStep(label_loss, _compute_slope_penalty, point)
        point, accepted = step.search_line(_RELATIVE_TOLERANCE * point.loss)
        if not accepted:
            break
    return Calibration(link, *point.theta.tolist()), float(point.loss / counts.sum())


def _compute_slope_penalty(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Compute the penalty on theta = (slope, offset), its gradient and its Hessian."""
    slope, gradient, hessian = theta[0], np.zeros(2), np.zeros((2, 2))
    if not slope > 0:
        return np.inf, gradient, hessian
    gradient[0] = _SLOPE_PENALTY - _BARRIER_WEIGHT / slope
    hessian[0, 0] = _BARRIER_WEIGHT / slope**2
    return _SLOPE_PENALTY * slope - _BARRIER_WEIGHT * np.log(slope), gradient, hessian


def fit_skewed_calibration(
    link: Link, scores: np.ndarray, signs: np.ndarray, weights: np.ndarray
) -> Calibration:
    """Run `fit_calibration`, and also learn eq. 10's ω if that lowers the loss by two nats.

    The candidates are 0.2 to 0.8 in steps of 0.05. A kernel SVM's scores concentrate at the margin
    of the majority class. ω sets the link's slope beyond each margin, so the two sides can differ.
    """

    def fit_candidate(step: int) -> tuple[float, Calibration]:
        return fit_calibration(replace(link, omega=0.5 + step / 20), scores, signs, weights)[::-1]

    limit = 0 if link.logistic else 6
    return minimize_over_integers(fit_candidate, stride=3, tol=2 / len(scores), limit=limit)[1]
