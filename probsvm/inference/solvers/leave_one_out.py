"""Approximate leave-one-out scores of eq. 10: one Newton step from the fit to all rows."""

import numpy as np

from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.solvers.laplace import GaussianApproximation
from probsvm.inference.solvers.precision import Precision
from probsvm.linalg.design_matrix import MAX_DENSE_COLUMNS
from probsvm.linalg.threads import limit_blas_threads

_MAX_OPTIMISM = 0.2
"""The bias of a class's mean probability, in standard errors, up to which it is not corrected."""


def estimate_posterior_loo_shifts(
    label_loss: LabelLoss, counts: np.ndarray, fit: GaussianApproximation
) -> np.ndarray | float:
    """Return the change (m,) in each row's mean score if one observation of it is left out.

    `counts` (m,) are the numbers of observations that the rows' weights stand for.
    """
    if _has_negligible_optimism(label_loss, counts):
        return 0.0
    precisions, shifts = fit.sites
    gradients = shifts - precisions * label_loss.design.compute_scores(fit.theta)
    return _compute_shifts(
        label_loss, counts, gradients, precisions, fit.prior_scale**-2.0, fit.covariance
    )


def estimate_mode_loo_shifts(
    label_loss: LabelLoss, counts: np.ndarray, theta: np.ndarray
) -> np.ndarray | float:
    """Return the same for a point estimate `theta` under any prior or constraint.

    These are replaced by the Gaussian prior that balances the gradient of the loss along theta.
    """
    weights = theta[: label_loss.design.feature_count]
    if _has_negligible_optimism(label_loss, counts) or not weights @ weights:
        return 0.0
    point = label_loss.evaluate(theta, rounded=True)
    slope = -label_loss.compute_gradient(point)[: len(weights)] @ weights
    covariance = np.zeros((len(theta),) * (2 if len(weights) <= MAX_DENSE_COLUMNS else 1))
    prior_precision = max(slope / (weights @ weights), 0.0)
    return _compute_shifts(
        label_loss, counts, point.score_gradients, point.information, prior_precision, covariance
    )


def _has_negligible_optimism(label_loss: LabelLoss, counts: np.ndarray) -> bool:
    """With d parameters, the bias for a class of k rows is about d / √k standard errors."""
    class_size = (counts.sum() - abs(counts @ label_loss.signs)) / 2
    return bool(label_loss.design.shape[1] ** 2 <= _MAX_OPTIMISM**2 * class_size)


def _compute_shifts(
    label_loss: LabelLoss,
    counts: np.ndarray,
    gradients: np.ndarray,
    precisions: np.ndarray,
    prior_precision: float,
    covariance: np.ndarray,
) -> np.ndarray:
    design = label_loss.design
    unit_weights = label_loss.weights / np.where(counts > 0, counts, 1.0)
    ridge = prior_precision * (np.arange(design.shape[1]) < design.feature_count)
    with limit_blas_threads(design.feature_count):
        posterior = Precision(design, counts, unit_weights * precisions, ridge, covariance)
        variances = posterior.compute_cavity_variances()
    if design.has_intercept:
        # Leaving out a row also makes its class rarer. That shift of all scores would separate
        # the classes, in reverse, even where X says nothing about them.
        variances = (variances - 1 / posterior.information).clip(min=0)
    return -variances * counts.clip(max=1) * unit_weights * gradients
