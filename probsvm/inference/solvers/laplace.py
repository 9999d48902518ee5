"""Laplace's approximation for eq. 10, under a Gaussian prior whose scale maximizes the evidence.

The weights are independent N(0, scale²), and the intercept has a flat prior. The scale has the weak
hyperprior of `objectives.scale_prior`, which keeps it above 0 on pure noise. On separable data the
evidence approaches a limit as the scale grows, and the search stops once a larger scale would
change no prediction.

A learned ω maximizes the evidence times its prior. At the joint mode it would be biased: it is the
link's slope on one side, so it can grow in exchange for smaller weights, whose prior is higher.
Each row's influence on ω is bounded.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from probsvm.inference.objectives import scale_prior
from probsvm.inference.objectives.label_loss import LabelLoss, LossEvaluation, map_blocks
from probsvm.inference.solvers.newton import NewtonStep
from probsvm.inference.solvers.omega_step import (
    EVIDENCE_TOLERANCE,
    OmegaProfile,
    compute_influence_correction,
    compute_intercept_prior_slope,
)
from probsvm.inference.solvers.options import SolverOptions
from probsvm.inference.solvers.precision import Precision
from probsvm.linalg.design_matrix import MAX_DENSE_COLUMNS, DesignMatrix
from probsvm.linalg.subsampling import MAX_SAMPLE_ENTRIES, draw_stratified_indices
from probsvm.linalg.threads import limit_blas_threads
from probsvm.models.links import compute_omega_slopes

_MAX_SCORE_VARIANCE = 300.0
"""At this variance the link acts as a step function, so a wider prior changes no probability."""
_MIN_DECREMENT = 1e-6
"""The Newton decrement, in nats, below which theta is not updated."""
_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = 1e-3, 1e-6
"""The tolerances on the Newton decrement: in nats, and relative to the loss."""
_LEVERAGE_TOLERANCE = 0.01
"""Leverages cost as much as a Newton step, so they are reused within this relative loss change."""


@dataclass(frozen=True)
class GaussianApproximation:
    """A Gaussian approximation to the posterior of theta.

    Attributes
    ----------
    theta : (d,)
        The mean.
    covariance : (d, d) or (d,)
        Only the diagonal for data with very many columns.
    prior_scale
        The prior standard deviation of each weight.
    log_evidence
        log p(labels | rows, prior_scale, omega), with a prior density of 1 for the intercept.
    sites : two arrays (m,)
        The precisions and shifts of the sites exp(shift · f − precision · f² / 2), which
        approximate the rows' likelihoods.
    score_variance
        The posterior variance of the scores, averaged with their information as weights.
    omega
        The value of ω, on which all of the above are conditional.
    omega_profile
        The uncertainty of a learned ω, or None.
    """

    theta: np.ndarray
    covariance: np.ndarray
    prior_scale: float
    log_evidence: float
    sites: tuple[np.ndarray, np.ndarray]
    score_variance: float
    converged: bool
    omega: float
    omega_profile: OmegaProfile | None

    def compute_hyperparameter_directions(self, learns_scale: bool) -> np.ndarray:
        """Return the change (k, d + 1) in (theta, ω) per standard deviation of each learned one.

        theta changes by −covariance @ ridge @ theta for each unit of the log precision, whose
        posterior variance is 2 / (effective weights + the hyperprior's degrees of freedom). The
        design must have an intercept. A diagonal covariance has too many weights for it to matter.
        """
        directions = []
        if learns_scale and self.covariance.ndim == 2:
            ridge = np.append(np.full(len(self.theta) - 1, self.prior_scale**-2.0), 0.0)
            effective_count = max(len(ridge) - 1 - ridge @ self.covariance.diagonal(), 0.0)
            variance = 2 / (effective_count + scale_prior.DEGREES_OF_FREEDOM)
            directions.append(variance**0.5 * np.append(self.covariance @ (ridge * self.theta), 0))
        if profile := self.omega_profile:
            directions.append(profile.variance**0.5 * np.append(profile.theta_slope, 1))
        return np.reshape(directions, (-1, len(self.theta) + 1))


class GaussianPrior:
    """The prior on the weights. If `scale` is None, `update_precision` learns its precision.

    Each of the `block_count` blocks of a `BlockDesign` contributes one factor of the hyperprior.
    """

    def __init__(self, design: DesignMatrix, weights: np.ndarray, scale: float | None) -> None:
        self._typical_precision = scale_prior.compute_typical_precision(design, weights)
        self._is_weight = np.arange(design.shape[1]) < design.feature_count
        self._weight_count = design.feature_count
        self._intercept_count = design.shape[1] - design.feature_count
        self.block_count = max(self._intercept_count, 1)
        self._is_learned, self._gain, self._previous_step = scale is None, 1.0, 0.0
        self.precision = self._typical_precision if scale is None else scale**-2.0

    @property
    def ridge(self) -> np.ndarray:
        """The prior precision (d,) of each entry of theta."""
        return self.precision * self._is_weight

    def compute_penalty(self, theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Compute thetaᵀ diag(ridge) theta / 2, its gradient and the diagonal of its Hessian."""
        ridge = self.ridge
        return float(ridge @ theta**2) / 2, ridge * theta, ridge

    def count_effective_weights(self, posterior: Precision) -> float:
        """Compute the effective number of weights: those that the data determine."""
        return max(float(self._weight_count - self.ridge @ posterior.variances), 0.0)

    def compute_log_volume(self, posterior: Precision) -> float:
        """Compute the term that integration over theta adds to the log integrand at its mode."""
        log_det = self._weight_count * np.log(self.precision)
        return (log_det + self._intercept_count * np.log(2 * np.pi) - posterior.log_det) / 2

    def compute_score_variance(self, posterior: Precision) -> float:
        """Compute the information-weighted mean of the scores' posterior variances."""
        parameter_count = self.count_effective_weights(posterior) + self._intercept_count
        return parameter_count / posterior.information

    def update_precision(self, theta: np.ndarray, posterior: Precision, damping: float = 1) -> bool:
        """Apply MacKay's update to the precision, and return whether it had already converged.

        The update is slow where the evidence is flat. So its gain grows by a factor of 1.5, up to
        8, while each step keeps the sign and 0.7 of the size of the previous one. The log
        precision changes by at most 1.5. The evidence determines it only to within a standard
        error of √(2 / effective_count), and a step below 0.05 of that counts as converged.
        """
        if not self._is_learned:
            return True
        df = scale_prior.DEGREES_OF_FREEDOM * self.block_count
        effective_count = self.count_effective_weights(posterior) + df
        prior_norm = df * self.precision / self._typical_precision
        squared_norm = 2 * self.compute_penalty(theta)[0] + prior_norm
        step = np.log(effective_count / squared_norm)
        if step < 0 and self.compute_score_variance(posterior) > _MAX_SCORE_VARIANCE:
            return True
        is_slow = step * self._previous_step > 0 and abs(step) > 0.7 * abs(self._previous_step)
        self._gain = min(1.5 * self._gain, 8) if is_slow else max(self._gain / 2, 1)
        self._previous_step = step
        self.precision *= np.exp(np.clip(damping * self._gain * step, -1.5, 1.5))
        return bool(abs(step) < 0.05 * np.sqrt(2 * self.block_count / effective_count))


def fit_laplace(
    label_loss: LabelLoss, scale: float | None = None, max_columns: int = MAX_DENSE_COLUMNS
) -> GaussianApproximation:
    """Find the mode and its covariance, at the prior `scale` or else at the learned one.

    The kinks of eq. 11 are rounded, which shifts the mode by a small fraction of its standard
    deviation. `find_mode` refines it to the exact mode.
    """
    with limit_blas_threads(label_loss.design.feature_count):
        return deque(iterate_laplace(label_loss, scale, max_columns), maxlen=1)[0]


def iterate_laplace(
    label_loss: LabelLoss, scale: float | None, max_columns: int
) -> Iterator[GaussianApproximation]:
    """Yield the approximation after each Newton step and update of the hyperparameters."""
    design, weights = label_loss.design, label_loss.weights
    prior, dimension = GaussianPrior(design, weights, scale), design.shape[1]
    is_full = design.feature_count <= max_columns
    covariance = np.zeros((dimension,) * 2 if is_full else dimension)
    if is_full and (subsample := _draw_subsample(label_loss)):
        start = fit_laplace(subsample, scale, max_columns)
        point = label_loss.evaluate(start.theta, rounded=True, omega=start.omega)
        prior.precision = start.prior_scale**-2.0
    else:
        point = label_loss.evaluate(np.zeros(dimension), rounded=True)
    leverages, leverage_loss = np.zeros(0), np.inf
    omega_tolerance, previous_omega_step = EVIDENCE_TOLERANCE, 0.0
    for _ in range(SolverOptions.get_active().max_newton_steps):
        derivatives = label_loss.compute_derivatives(point, with_information=is_full)
        gram = derivatives.hessian[:-1, :-1] if is_full else None
        posterior = Precision(design, weights, point.information, prior.ridge, covariance, gram)
        step = NewtonStep(
            label_loss, prior.compute_penalty, point, derivatives=derivatives, solve=posterior.solve
        )
        profile = score_changes = None
        if step.can_include_omega:
            terms = step.compute_omega_terms()
            profile = terms.compute_profile(posterior.solve)
            is_stale = abs(point.loss - leverage_loss) > _LEVERAGE_TOLERANCE * point.loss
            (score_changes, path), forms = design.compute_row_products(
                [step.direction, profile.theta_slope], posterior.covariance if is_stale else None
            )
            if is_stale:
                leverages, leverage_loss = posterior.compute_leverages(forms), point.loss
            added_slope = _compute_added_slope(label_loss, point, leverages, path)
            step.include_omega(terms, profile, added_slope, omega_tolerance)
            score_changes = score_changes + step.omega_step * path
            # The slope is noisy where few rows cross the kinks, which makes the steps reverse.
            omega_tolerance *= 2 if step.omega_step * previous_omega_step < 0 else 1
            previous_omega_step = step.omega_step or previous_omega_step
        point, accepted = step.search_line(_MIN_DECREMENT, score_changes)

        theta, covariance, prior_scale = point.theta, posterior.covariance, prior.precision**-0.5
        log_volume = prior.compute_log_volume(posterior)
        log_evidence = log_volume - point.loss - prior.compute_penalty(theta)[0]
        score_variance = prior.compute_score_variance(posterior)
        is_small = step.decrement < _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * point.loss
        converged = prior.update_precision(theta, posterior) and (is_small or not accepted)
        shifts = point.score_gradients + point.information * (point.scores - label_loss.offset)
        sites = point.information, shifts
        yield GaussianApproximation(
            theta,
            covariance,
            prior_scale,
            log_evidence,
            sites,
            score_variance,
            converged,
            point.link.omega,
            profile,
        )
        if converged:
            return


def _draw_subsample(label_loss: LabelLoss) -> LabelLoss | None:
    """Return the loss of a sample whose mode is a good start, or None if the rows are too few.

    Each class has half of the sample, which keeps a rare one, and its original weight fraction.
    """
    options, weights = SolverOptions.get_active(), label_loss.weights
    row_count, dimension = int(np.count_nonzero(weights)), label_loss.design.shape[1]
    min_size = options.get_min_subsample_size(dimension)
    max_size = max(MAX_SAMPLE_ENTRIES // dimension, min_size)
    size = min(int(options.subsample_fraction * row_count), max_size, row_count // 2)
    if size < min_size:
        return None
    rng, class_size = np.random.default_rng(0), (size + 1) // 2
    class_weights = [weights * (label_loss.signs == sign) for sign in (-1, 1)]
    index = np.concatenate([draw_stratified_indices(w, class_size, rng) for w in class_weights])
    sample_weights = np.repeat([2 * w.sum() / row_count for w in class_weights], class_size)
    return replace(label_loss.take_rows(index), weights=sample_weights)


def _compute_added_slope(
    label_loss: LabelLoss, point: LossEvaluation, leverages: np.ndarray, path: np.ndarray
) -> float:
    """Compute the terms of the slope in ω that the loss and ω's prior do not include.

    The first is half the derivative of the precision's log determinant, while the scores follow
    the mode with the derivatives `path`. A row's information is slope² · p (1 − p). Its movement
    across a kink is ignored.
    """

    def differentiate_rows(*rows: np.ndarray) -> tuple[np.ndarray, ...]:
        scores, gradients, leverages, path = rows
        log_odds, slopes = point.link.compute_log_odds_and_slope(scores, point.rounded)
        omega_slopes, mixed_derivatives = compute_omega_slopes(scores, point.rounded)
        log_odds_changes = omega_slopes + slopes * path
        changes = 2 * mixed_derivatives / slopes - np.tanh(log_odds / 2) * log_odds_changes
        volume_slopes = leverages * changes / 2
        return volume_slopes, gradients * log_odds_changes / slopes - volume_slopes, log_odds

    weights = label_loss.weights
    volume_slopes, row_slopes, log_odds = map_blocks(
        differentiate_rows, point.scores, weights * point.score_gradients, leverages, path
    )
    return (
        volume_slopes.sum()
        + compute_intercept_prior_slope(point.link, point.scores, weights * point.information)
        + compute_influence_correction(row_slopes, log_odds, weights)
    )
