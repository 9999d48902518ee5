"""The posterior mean and covariance by expectation propagation (EP), where Laplace is inaccurate.

When the scores have a large posterior variance, as with separable data and narrow kernels, the
posterior is skewed. Its mode then lies much closer to 0 than its mean, and probabilities averaged
around the mode are underconfident. EP matches the mean and variance of each row's score instead.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize, special

from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.solvers.laplace import GaussianApproximation, GaussianPrior, iterate_laplace
from probsvm.inference.solvers.omega_step import (
    EVIDENCE_TOLERANCE,
    OmegaProfile,
    OmegaTerms,
    compute_influence_correction,
    compute_intercept_prior_slope,
    compute_omega_step,
)
from probsvm.inference.solvers.options import SolverOptions
from probsvm.inference.solvers.precision import Precision
from probsvm.linalg.block_design import BlockDesign
from probsvm.linalg.threads import limit_blas_threads
from probsvm.models.averaged_link import (
    compute_averaged_log_odds,
    compute_omega_column,
    match_moments,
)
from probsvm.models.links import Link

_MIN_STEP_SIZE, _MAX_STEP_SIZE, _STEP_SIZE_GROWTH = 0.05, 0.9, 1.2
"""The range of the fraction of each site update that is applied, and its growth per iteration."""
_UPDATE_TOLERANCE = 1e-4
_LINK_VARIANCE = 15.0
"""The variance of a score above which the link's heavy tails no longer determine its site."""
_MAX_OMEGA_UPDATE_NORM = 0.03
"""The size of the sites' update below which the updates of ω begin."""
_TINY = 1e-300


def approximate_posterior(
    label_loss: LabelLoss,
    scale: float | None,
    max_columns: int,
    start: GaussianApproximation | None = None,
) -> GaussianApproximation:
    """Fit a Gaussian posterior, at the prior `scale` or else at the one of maximum evidence.

    If the loss has an `omega_prior`, ω maximizes the evidence times that prior. The loss must have
    no offset. `start` is a posterior for the same labels and weights, on similar features.
    """
    threshold, has_failed = SolverOptions.get_active().propagation_threshold, False
    with limit_blas_threads(label_loss.design.feature_count):
        if start and start.score_variance > threshold:
            dimension = label_loss.design.shape[1]
            start = replace(start, theta=np.zeros(dimension), covariance=np.zeros((dimension,) * 2))
            if result := _run_propagation(label_loss, scale, start):
                return result
        for laplace in iterate_laplace(label_loss, scale, max_columns):
            if laplace.score_variance > threshold and not has_failed:
                # EP minimizes no objective, and very unequal weights can prevent its convergence.
                if result := _run_propagation(label_loss, scale, laplace):
                    return result
                has_failed = True
    return laplace


def approximate_batch_posteriors(
    label_losses: Sequence[LabelLoss], scale: float | None, initial_scale: float = 0.0
) -> list[GaussianApproximation] | None:
    """Run EP on several problems as one, with one prior scale and one ω. None unless it converges.

    These maximize the sum of the objectives that they have in each problem alone. The losses must
    have intercepts and equal links. Each result has an equal part of the total log evidence.
    `initial_scale` is the learned scale of similar problems, if it is known.
    """
    design: Any = BlockDesign([loss.design for loss in label_losses])
    signs = np.concatenate([loss.signs for loss in label_losses])
    weights = np.concatenate([loss.weights for loss in label_losses])
    count, link, prior = len(label_losses), label_losses[0].link, label_losses[0].omega_prior
    total_prior = prior and replace(prior, penalty=lambda omegas: count * prior.penalty(omegas))
    total_loss = LabelLoss(design, signs, weights, link, omega_prior=total_prior)
    point = total_loss.evaluate(np.zeros(design.shape[1]))
    default_scale = GaussianPrior(design, weights, scale).precision ** -0.5
    # The sites scale with the prior. Otherwise the first updates would undo the initial scale.
    growth = max(initial_scale / default_scale, 1.0)
    start = GaussianApproximation(
        theta=point.theta,
        covariance=np.zeros((count, 0, 0)),  # `Precision` reads only its number of axes.
        prior_scale=default_scale * growth,
        log_evidence=0.0,
        sites=(point.information / growth**2, point.score_gradients / growth),
        score_variance=0.0,
        converged=False,
        omega=link.omega,
        omega_profile=None,
    )
    with limit_blas_threads(design.feature_count // count):
        total = _run_propagation(total_loss, scale, start)
    if total is None:
        return None

    def extract_block(index: int, sites: np.ndarray) -> GaussianApproximation:
        columns, profile = design.get_columns(index), total.omega_profile
        if profile:
            # A problem's own ω is as uncertain as if that problem alone had estimated it.
            profile = OmegaProfile(
                count * profile.variance, profile.theta_slope[index::count][columns]
            )
        return replace(
            total,
            theta=total.theta[index::count][columns],
            covariance=total.covariance[index][np.ix_(columns, columns)],
            log_evidence=total.log_evidence / count,
            sites=(sites[0], sites[1]),
            omega_profile=profile,
        )

    ends = np.cumsum([len(loss.signs) for loss in label_losses[:-1]], dtype=int)
    return list(map(extract_block, range(count), np.split(np.array(total.sites), ends, axis=1)))


def _run_propagation(
    label_loss: LabelLoss, scale: float | None, start: GaussianApproximation
) -> GaussianApproximation | None:
    """Update all sites in parallel, and the hyperparameters. Return None unless they converge."""
    design, signs, weights = label_loss.design, label_loss.signs, label_loss.weights
    prior = GaussianPrior(design, weights, scale)
    prior.precision = start.prior_scale**-2.0
    theta, covariance, (precisions, shifts) = start.theta, start.covariance, start.sites
    link, block_count = replace(label_loss.link, omega=start.omega), prior.block_count
    omega_search = _OmegaSearch(label_loss, block_count)
    # A row of weight k represents k copies, of which one is left out at a time.
    copy_weights = weights.clip(max=1)
    step_size, previous = _MAX_STEP_SIZE, np.zeros((2, len(weights)))
    for _ in range(SolverOptions.get_active().max_propagation_steps):
        posterior = Precision(design, weights, precisions, prior.ridge, covariance)
        covariance, prior_scale = posterior.covariance, prior.precision**-0.5
        total_shift = design.compute_weighted_sum(weights * shifts)
        theta = posterior.solve(total_shift, theta)
        scores, variances = design.compute_scores(theta), posterior.compute_cavity_variances()
        means = scores + variances * copy_weights * (precisions * scores - shifts)
        log_volume = prior.compute_log_volume(posterior) + theta @ total_shift / 2

        new_precisions, new_shifts = match_moments(link, signs, means, variances)
        precision_step, shift_step = new_precisions - precisions, new_shifts - shifts
        # The standardized changes that the full update makes to each score's mean and variance.
        tilted_variances = variances / (1 + new_precisions * variances)
        mean_changes = (shift_step - precision_step * scores) * np.sqrt(tilted_variances)
        update = np.sqrt(weights) * np.stack([mean_changes, precision_step * tilted_variances])
        effective_count = block_count + prior.count_effective_weights(posterior)
        update_norm = np.vdot(update, update) / np.sqrt(effective_count * block_count)
        # Similar rows all make the same correction and overshoot. A reversal shows by how much.
        projection = np.vdot(update, previous) / (np.vdot(previous, previous) + _TINY)
        step_size *= 1 / (1 - projection) if projection < 0 else _STEP_SIZE_GROWTH
        step_size, previous = np.clip(step_size, _MIN_STEP_SIZE, _MAX_STEP_SIZE), update

        # The evidence is unreliable while the sites are far from their fixed point.
        damping = step_size / _MAX_STEP_SIZE / (1 + update_norm)
        has_converged_scale = prior.update_precision(theta, posterior, damping)
        # The evidence's gradient in ω assumes a fixed point, so ω waits until one is near.
        is_near = has_converged_scale and update_norm < _MAX_OMEGA_UPDATE_NORM
        omega_step, score_changes = 0.0, np.zeros(1)
        if label_loss.omega_prior and (is_near or omega_search.profile):
            column = compute_omega_column(link, means, variances)
            gradients = new_shifts - new_precisions * scores
            terms = OmegaTerms.from_rows(label_loss, link.omega, column, gradients, precisions)
            profile = terms.compute_profile(posterior.solve)
            path = design.compute_scores(profile.theta_slope)
            log_odds = compute_averaged_log_odds(link, means, variances)
            slope = terms.gradient + (weights * (precision_step * scores - shift_step)) @ path
            row_slopes = weights * gradients * (column + path)
            slope += compute_influence_correction(row_slopes, log_odds, weights)
            slope += compute_intercept_prior_slope(link, means, weights * precisions)
            omega_step = damping * omega_search.compute_step(link.omega, slope, profile)
            score_changes = omega_step * column
        if has_converged_scale and update_norm < _UPDATE_TOLERANCE and not omega_step:
            log_odds = signs * compute_averaged_log_odds(link, means, variances)
            log_integrals = _compute_log_site_integrals(means, variances, precisions, shifts)
            log_evidence = log_volume + weights @ (special.log_expit(log_odds) - log_integrals)
            if covariance.ndim == 1:
                covariance = covariance * _fit_variance_scale(label_loss, link, means, variances)
            sites, variance = (precisions, shifts), start.score_variance
            return GaussianApproximation(
                theta,
                covariance,
                prior_scale,
                float(log_evidence),
                sites,
                variance,
                True,
                link.omega,
                omega_search.profile,
            )
        # The site of a row whose variance far exceeds the link's scales with the prior. Rescaling
        # it here saves many iterations.
        prior_growth = 1 / (prior.precision * prior_scale**2)
        site_growth = 1 + (prior_growth - 1) * variances**2 / (variances**2 + _LINK_VARIANCE**2)
        precisions = (precisions + step_size * precision_step) / site_growth
        shifts = (shifts + step_size * shift_step) / np.sqrt(site_growth)
        shifts -= score_changes * precisions
        link = replace(link, omega=float(link.omega + omega_step))
    return None


class _OmegaSearch:
    """Newton steps on the evidence in ω, whose curvature the sites underestimate.

    A step that reverses the previous one shows by how much, and reduces the gain accordingly.
    """

    def __init__(self, label_loss: LabelLoss, block_count: int) -> None:
        # The tolerance is in standard errors of one block's ω.
        self._tolerance = EVIDENCE_TOLERANCE * block_count**0.5
        self._label_loss, self._gain, self._previous_step = label_loss, 0.7, 0.0
        self.profile: OmegaProfile | None = None

    def compute_step(self, omega: float, slope: float, profile: OmegaProfile) -> float:
        """Return the change in ω, or 0 if it has converged, and update `profile`."""
        self.profile = profile
        step = compute_omega_step(self._label_loss, omega, slope, profile.variance, self._tolerance)
        if step * self._previous_step < 0:
            self._gain /= 1 + min(-step / self._previous_step, 3.0)
        elif step:
            self._gain = min(self._gain * _STEP_SIZE_GROWTH, 1.0)
        self._previous_step = step
        return self._gain * step


def _fit_variance_scale(
    label_loss: LabelLoss, link: Link, means: np.ndarray, variances: np.ndarray
) -> float:
    """Find the factor on the cavity `variances` that maximizes the leave-one-out likelihood.

    A diagonal covariance is inexact, and a single Gaussian prior overestimates the weights of the
    many rare columns of text. Without the factor, both make the probabilities underconfident.
    """
    signs, weights = label_loss.signs, label_loss.weights

    def compute_objective(log_factor: float) -> float:
        log_odds = signs * compute_averaged_log_odds(link, means, variances * np.exp(log_factor))
        # A standard normal prior on the log keeps the factor near 1 when few rows are informative.
        return log_factor**2 / 2 - weights @ special.log_expit(log_odds)

    return float(np.exp(optimize.minimize_scalar(compute_objective, bounds=(-5, 2)).x))


def _compute_log_site_integrals(
    means: np.ndarray, variances: np.ndarray, precisions: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    """Compute log ∫ N(f; mean, variance) · exp(shift · f − precision · f² / 2) df for each row."""
    ratios = 1 + precisions * variances
    exponents = (2 * shifts * means + shifts**2 * variances - precisions * means**2) / ratios
    return (exponents - np.log(ratios)) / 2
