"""The samplers' coordinates, and the Gaussian approximation of each mode that they whiten by."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.objectives.likelihoods import ConditionalLikelihood
from probsvm.inference.objectives.log_posterior import LogPosterior
from probsvm.inference.objectives.objective import HingeObjective, Objective
from probsvm.inference.objectives.scalar_term import ScalarTerm
from probsvm.inference.objectives.weight_prior import WeightPrior
from probsvm.inference.samplers.active_set import LikelihoodData, aggregate_inactive_rows
from probsvm.inference.samplers.mixture import Mixture
from probsvm.inference.samplers.options import SamplerOptions
from probsvm.inference.samplers.scale_map import Gaussian, compute_radial_power, fit_scale_map
from probsvm.inference.samplers.target import SamplingProblem, Target
from probsvm.inference.samplers.variational import (
    QuadraticModel,
    estimate_prior_precision,
    fit_variational_gaussian,
)
from probsvm.inference.solvers.generative import Optimum, find_modes, get_omega_range
from probsvm.inference.solvers.label_mode import make_positive_definite
from probsvm.models import links

_LOGIT_PRECISION = 0.3
"""The approximate precision of the logit of a uniform variable."""


def build_sampling_problem(objective: Objective, optimum: Optimum) -> SamplingProblem:
    """Choose coordinates around the highest mode, and a Gaussian approximation of each mode."""
    spec, log_posterior, n = objective.spec, objective.log_posterior, objective.design.feature_count
    modes, size = find_modes(objective, optimum), objective.design.shape[1]
    omega_range = np.array(get_omega_range(objective) if spec.omega is None else [spec.omega] * 2)
    gaussians = [_approximate_mode(objective, mode, *omega_range) for mode in modes]
    center, covariance = gaussians[0]

    data = LikelihoodData(objective.design, objective.dataset.signs, objective.dataset.weights)
    if isinstance(objective, HingeObjective):
        hinge_loss = objective.build_hinge_loss(modes[0].omega)
        data = aggregate_inactive_rows(data, hinge_loss, center[:size], covariance[:size, :size])

    sphere = transform = None
    if spec.tau is not None:
        # The auxiliary norm is as uncertain as the direction.
        deviation = np.sqrt(covariance[:n, :n].trace() / (n - 1)) / spec.tau
        sphere = np.array([spec.tau, min(deviation, 0.25, (2 * n) ** -0.5)])
        gaussians = [_add_auxiliary_norm(n, sphere[1], *gaussian) for gaussian in gaussians]
    elif prior := log_posterior.weight_prior:
        pairs = zip(modes, gaussians, strict=True)
        gaussians = [_apply_weight_prior(prior, mode, *gaussian) for mode, gaussian in pairs]
    elif "tau" in log_posterior.term.priors:
        transform = _fit_radial_transform(log_posterior, center, covariance)
        gaussians = [_apply_radial_transform(log_posterior, transform, *g) for g in gaussians]
        gaussians = [_correct_for_curvature(log_posterior, *g) for g in gaussians]
    target = Target(log_posterior, omega_range, sphere, transform, None, spec.omega is None)
    if log_posterior.typical_precision is not None:
        precision = log_posterior.prior_precision[0]
        piece_weights = np.mean([_compute_piece_weights(objective, mode) for mode in modes], axis=0)
        scale_map, gaussians = fit_scale_map(
            gaussians, (n, size), precision, piece_weights, target.get_omega
        )
        target = replace(target, scale_map=scale_map)
    return SamplingProblem(target, data, _build_mixture(gaussians))


def build_gaussian_prior_problem(
    label_loss: LabelLoss, prior_precision: np.ndarray, center: np.ndarray, covariance: np.ndarray
) -> SamplingProblem:
    """Return the problem of sampling theta under eq. 10 and a Gaussian prior, at a fixed ω."""
    link, size = label_loss.link, len(center)
    maps = np.zeros((1, size)), np.zeros((2, size)), label_loss.offset
    likelihood, term = ConditionalLikelihood(link.logistic), ScalarTerm(0.0, 1.0, {})
    target = Target(LogPosterior(likelihood, term, prior_precision, *maps), np.full(2, link.omega))
    data = LikelihoodData(label_loss.design, label_loss.signs, label_loss.weights)
    return SamplingProblem(target, data, _build_mixture([(center, covariance)]))


def _build_mixture(gaussians: list[Gaussian]) -> Mixture:
    """Return a mixture of the Gaussians, without those that duplicate an earlier one."""
    centers, covariances = map(np.array, zip(*gaussians, strict=True))
    mixture = Mixture.from_components(centers, np.linalg.cholesky(covariances))
    distances = np.linalg.norm((centers - centers[:, None]) @ mixture.inverse_factors.mT, axis=-1)
    is_close = np.maximum(distances, distances.T) < SamplerOptions.get_active().min_mode_distance
    kept: list[int] = []
    for index in range(len(centers)):
        if not is_close[index, kept].any():
            kept.append(index)
    return Mixture(*(array[kept] for array in mixture))


def _approximate_mode(objective: Objective, mode: Optimum, lower: float, upper: float) -> Gaussian:
    """Return the Laplace approximation, with ω as its logit between `lower` and `upper`."""
    theta, omega, size = mode.theta, mode.omega, len(mode.theta)
    learns_omega, h_count = lower < upper, len(objective.log_posterior.term.h_parameter_names)
    fraction = (omega - lower) / (upper - lower) if learns_omega else 0.5
    is_sampled = (np.arange(size + 1 + h_count) != size) | learns_omega
    center = np.concatenate([theta, [logit(fraction)], mode.h_log_ratios[:h_count]])[is_sampled]
    jacobian = np.ones(len(is_sampled))
    jacobian[size] = (upper - lower) * fraction * (1 - fraction)
    penalty_precision = _compute_penalty_precision(objective, theta, omega)

    def compute_covariance(loss_precision: np.ndarray) -> np.ndarray:
        """Return the covariance of positions, given the row losses' precision in (theta, ω)."""
        precision = penalty_precision + np.pad(loss_precision, (0, h_count))
        precision *= np.outer(jacobian, jacobian)
        precision[size, size] += _LOGIT_PRECISION
        inverse = np.linalg.inv(make_positive_definite(precision[np.ix_(is_sampled, is_sampled)]))
        return (inverse + inverse.T) / 2

    if isinstance(objective, HingeObjective):
        hinge_loss, weights = objective.build_hinge_loss(omega), objective.dataset.weights
        return center, _estimate_hinge_covariance(hinge_loss, weights, theta, compute_covariance)
    return center, compute_covariance(_compute_fisher_information(objective, theta, omega))


def _compute_penalty_precision(objective: Objective, theta: np.ndarray, omega: float) -> np.ndarray:
    """Return the precision in (theta, ω, h_log_ratios) that everything but the rows contributes."""
    log_posterior, tau = objective.log_posterior, objective.spec.tau
    n, d = objective.design.feature_count, len(theta)
    _, gradient, precision = log_posterior.expand_penalty(theta, omega, penalty_curvature=False)
    if "tau" in log_posterior.term.priors:
        # The area of the sphere of directions, which the mode in (τ, u) ignores.
        metric = log_posterior.metric
        normal = metric @ theta
        squared_radius = theta @ normal
        tangent_metric = metric - np.outer(normal, normal) / squared_radius
        precision[:d, :d] += (n - 1) / squared_radius * tangent_metric
    if log_posterior.weight_prior:
        precision[:n, :n] += np.diag(estimate_prior_precision(log_posterior.weight_prior))
    if tau is not None:
        u, descent = theta[:n] / tau, -objective.compute_loss_gradient(theta, omega)
        multiplier = u @ (descent[:n] - gradient[:n]) / tau
        precision[:n, :n] += (multiplier + n / tau**2) * np.eye(n)
        # A precision large enough to fix the norm while the other directions are estimated.
        norm_precision = 1e4 * (np.abs(precision).max() + objective.dataset.weights.sum() / tau**2)
        precision[:n, :n] += norm_precision * np.outer(u, u)
    return precision


def _estimate_hinge_covariance(
    hinge_loss: HingeLoss,
    weights: np.ndarray,
    theta: np.ndarray,
    compute_covariance: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Iterate between the covariance and the Hessian of hinges smoothed by the scores' variance."""
    design, size, slack = hinge_loss.design, len(theta), hinge_loss.compute_slack(theta)
    omega_cross_term, smoothing_width = -design.compute_weighted_sum(weights * (slack > 0)), 0.3
    for _ in range(3):
        index = np.flatnonzero(np.abs(slack) < 3 * smoothing_width)
        curvatures = hinge_loss.costs[index] * np.exp(-((slack[index] / smoothing_width) ** 2) / 2)
        curvatures /= smoothing_width * np.sqrt(2 * np.pi)
        # Taking rows copies them, which is faster only if they are few.
        if len(index) < len(design) / 8:
            gram = design.take_rows(index).compute_gram(curvatures)
        else:
            gram = design.compute_gram(np.bincount(index, curvatures, len(design)))
        covariance = compute_covariance(_append_border(gram, omega_cross_term, 0.0))
        score_variance = np.sum(covariance[:size, :size] * gram) / (curvatures.sum() or 1.0)
        smoothing_width = 1.1 * np.sqrt(score_variance) or 1.0
    return covariance


def _compute_fisher_information(
    objective: Objective, theta: np.ndarray, omega: float
) -> np.ndarray:
    """Return the Fisher information of eq. 10 in (theta, ω)."""
    scores = objective.compute_scores(theta)
    log_odds = links.compute_log_odds(scores, omega)
    variances = objective.dataset.weights * expit(log_odds) * expit(-log_odds)
    score_slopes = links.compute_log_odds_slope(scores, omega)
    omega_slopes = links.compute_log_odds(scores, 1.0) - links.compute_log_odds(scores, 0.0)
    [cross_term], gram = objective.design.compute_moments(
        [variances * score_slopes * omega_slopes], variances * score_slopes**2
    )
    return _append_border(gram, cross_term, variances @ omega_slopes**2)


def _compute_piece_weights(objective: Objective, mode: Optimum) -> np.ndarray:
    """Return `ScaleMap.piece_weights` at a mode."""
    scores = objective.compute_scores(mode.theta)
    errors = links.compute_error_rate(scores, mode.omega).clip(min=1e-100)
    variances = objective.dataset.weights * errors * (1 - errors)
    return np.bincount(np.searchsorted(links.KINKS, scores), variances, 3) / variances.sum()


def _add_auxiliary_norm(
    n: int, deviation: float, center: np.ndarray, covariance: np.ndarray
) -> Gaussian:
    """Add the variance of the log norm that `Target.sphere` describes."""
    w = center * (np.arange(len(center)) < n)
    return center, covariance + deviation**2 * np.outer(w, w)


def _apply_weight_prior(
    prior: WeightPrior, mode: Optimum, center: np.ndarray, covariance: np.ndarray
) -> Gaussian:
    """Replace the estimate of the prior's precision in a mode's Gaussian by the prior itself."""
    assert mode.prior_gradient is not None
    padding = 0, len(center) - len(prior.scale)
    prior_precision = np.diag(np.pad(estimate_prior_precision(prior), padding))
    precision = make_positive_definite(np.linalg.inv(covariance) - prior_precision)
    gradient = np.pad(-mode.prior_gradient, padding)
    return fit_variational_gaussian(QuadraticModel(prior, center, gradient, precision))


def _fit_radial_transform(
    log_posterior: LogPosterior, center: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """Return `Target.radial_transform`."""
    n, (radius, gradient) = len(log_posterior.radius_map), _linearize_radius(log_posterior, center)
    return np.array([radius, compute_radial_power(n, np.sqrt(gradient @ covariance @ gradient))])


def _apply_radial_transform(
    log_posterior: LogPosterior, transform: np.ndarray, center: np.ndarray, covariance: np.ndarray
) -> Gaussian:
    """Return the Gaussian in the coordinates of `transform`, to first order."""
    is_weight = np.arange(len(center)) < len(log_posterior.radius_map)
    (radius, gradient), exponent = _linearize_radius(log_posterior, center), 1 / transform[1] - 1
    scales = np.where(is_weight, (radius / transform[0]) ** exponent, 1.0)
    jacobian = np.diag(scales) + exponent * np.outer(scales * center * is_weight, gradient)
    return scales * center, jacobian @ covariance @ jacobian.T


def _linearize_radius(log_posterior: LogPosterior, center: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the radius of `center`, and the gradient of its logarithm."""
    d = len(log_posterior.metric)
    normal = np.pad(log_posterior.metric @ center[:d], (0, len(center) - d))
    return np.sqrt(normal @ center), normal / (normal @ center)


def _correct_for_curvature(
    log_posterior: LogPosterior, center: np.ndarray, covariance: np.ndarray
) -> Gaussian:
    """Shrink the center, so that positions with tangential noise keep the radius of the mode.

    As u becomes uncertain, the Gaussian tends to an isotropic one at the origin. Its radial
    variance is that of the cosine under a von Mises–Fisher distribution.
    """
    (n, d), metric = log_posterior.radius_map.shape, log_posterior.metric
    w, block = center * (np.arange(len(center)) < n), covariance[:d, :d]
    normal = metric @ center[:d]
    squared_radius = normal @ center[:d]
    tangential_variance = np.sum(metric * block) - normal @ block @ normal / squared_radius
    fraction = min(tangential_variance / squared_radius, 1)
    radial_variance = fraction**2 / (n * (2 - fraction))
    return center + (np.sqrt(1 - fraction) - 1) * w, covariance + radial_variance * np.outer(w, w)


def _append_border(matrix: np.ndarray, border: np.ndarray, corner: float) -> np.ndarray:
    return np.block([[matrix, border[:, None]], [border, corner]])
