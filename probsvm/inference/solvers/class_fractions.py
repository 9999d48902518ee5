"""The class fractions c of an unlabeled sample, under label shift.

For any function ψ of a row, its mean over the sample has the expectation Σ cₖ Eₖ[ψ], where Eₖ
averages over class k. Held-out training rows estimate each Eₖ[ψ], so this equation for c holds
whether or not the classifier is calibrated. ψ is the vector of class probabilities under the prior
c. With calibrated probabilities, that makes it the equation of maximum likelihood.

The residual of the equation is approximately Gaussian. Class k contributes its covariance of ψ
times cₖ / n + cₖ² / nₖ: the noise of the n unlabeled rows, and that of its nₖ training rows.

The prior on c is Dirichlet(2 / K). That is uniform for two classes, and allows for absent ones
among many. Expectation propagation (EP) approximates the posterior, with one site for each class.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-3
"""The iteration stops once the mean and deviation change by this fraction of the deviation."""
_STEP_SIZE = 0.5
"""The fraction of each site update that is applied. Undamped parallel updates oscillate."""
_MIN_CONCENTRATION = 0.25
"""Of the Dirichlet prior, for each class. With less, EP stops converging for dozens of classes."""
_JITTER = 1e-12
_MAX_CENTER = 30.0
"""Parabolic cylinder functions grow like exp(x² / 4), so their argument is bounded."""


class Moments(NamedTuple):
    """The posterior mean (K,) and variance (K,) of the class fractions."""

    mean: np.ndarray
    variance: np.ndarray


def infer_fractions(counts: np.ndarray, observed: np.ndarray, likelihoods: np.ndarray) -> Moments:
    """Return the posterior of the class fractions in a sample whose rows are grouped into bins.

    Parameters
    ----------
    counts : (K, bins)
        The number of held-out training rows of each class in each bin.
    observed : (bins,)
        The number of unlabeled rows in each bin.
    likelihoods : (bins, K)
        Approximately proportional to each class's density in the bin. Errors cause no bias.
    """
    is_occupied = counts.any(axis=0) | (observed > 0)
    counts, observed = counts[:, is_occupied], observed[is_occupied]
    likelihoods, class_sizes, size = likelihoods[is_occupied], counts.sum(axis=1), observed.sum()
    histograms = np.vstack([counts / class_sizes[:, None], observed / size])

    class_count = len(counts)
    moments = Moments(np.full(class_count, 1 / class_count), np.zeros(class_count))
    sites = np.outer([class_count**2, class_count], np.ones(class_count))
    for _ in range(_MAX_ITERATIONS):
        mean, variance = moments
        values = _compute_statistics(likelihoods, histograms[:-1], mean)
        noise_weights = mean / size + (mean**2 + variance) / class_sizes
        precision, shift = _build_likelihood(values, histograms, class_sizes, noise_weights)
        moments, new_sites = _apply_prior(precision, shift, sites)
        sites += _STEP_SIZE * (new_sites - sites)
        std = np.sqrt(moments.variance)
        if np.all(np.hypot(moments.mean - mean, std - np.sqrt(variance)) < _TOLERANCE * std):
            break
    return moments


def compute_prior_interval(moments: Moments, size: float, coverage: float) -> np.ndarray:
    """Return central intervals (K, 2) for the class prior from which `size` rows were drawn.

    Each is the Jeffreys interval of a binomial sample whose size gives it the total variance. With
    known labels that size is about `size`, and with no information it is about 1. Its bounds are
    never 0 or 1, so they are extended to those where a normal interval would reach them.
    """
    mean, complement = moments.mean, 1 - moments.mean
    variance = moments.variance + mean * complement / size
    effective_size = (mean * complement / variance - 2).clip(min=0)
    shapes = effective_size[:, None] * np.stack([mean, complement])[..., None] + 0.5
    lower, upper = special.betaincinv(*shapes, [(1 - coverage) / 2, (1 + coverage) / 2]).T
    margin = special.ndtri((1 + coverage) / 2) * np.sqrt(variance)
    lower = np.where(mean < margin, 0.0, np.minimum(lower, mean))
    return np.column_stack([lower, np.where(complement < margin, 1.0, np.maximum(upper, mean))])


def maximize_mixture_likelihood(log_likelihoods: np.ndarray) -> np.ndarray:
    """Return the fractions (K,) that maximize the likelihood, given each row's (m, K) by class.

    Each class gets a pseudocount of 0.5, so that a small sample never gives it probability 0.
    """
    likelihoods, class_count = special.softmax(log_likelihoods, axis=1), log_likelihoods.shape[1]
    total_count = len(likelihoods) + class_count / 2

    def compute_loss_and_gradient(logits: np.ndarray) -> tuple[float, np.ndarray]:
        fractions = special.softmax(logits)
        mixture = likelihoods @ fractions
        log_posterior = np.log(mixture).sum() + special.log_softmax(logits).sum() / 2
        expected_counts = fractions * (likelihoods.T @ (1 / mixture)) + 0.5
        return -log_posterior / total_count, fractions - expected_counts / total_count

    start, tolerances = np.zeros(class_count), {"ftol": 1e-14, "gtol": 1e-10}
    result = optimize.minimize(
        compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", options=tolerances
    )
    return special.softmax(result.x)


def _compute_statistics(
    likelihoods: np.ndarray, histograms: np.ndarray, fractions: np.ndarray
) -> np.ndarray:
    """Return ψ (bins, ≤ K): the contrasts of the class probabilities that agree with the labels.

    A model without signal fits noise, which its held-out scores contradict, often significantly.
    New rows do not share that reversal, so those contrasts are dropped.
    """
    roots = np.sqrt(fractions)
    values = roots * likelihoods / (likelihoods @ fractions)[:, None]
    class_means = histograms @ values
    agreement = roots[:, None] * (class_means - fractions @ class_means)
    eigenvalues, contrasts = np.linalg.eigh(agreement + agreement.T)
    return values @ contrasts[:, eigenvalues > 0]


def _build_likelihood(
    values: np.ndarray, histograms: np.ndarray, class_sizes: np.ndarray, noise_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the precision (K, K) and shift (K,) of the Gaussian likelihood of the fractions.

    `values` is ψ. `histograms` (K + 1, bins) has the classes, then the unlabeled sample.
    """
    pooled = histograms.mean(axis=0)
    values = values - pooled @ values
    class_means, sample_mean = histograms[:-1] @ values, histograms[-1] @ values
    # Each class's covariance includes one row from the pooled histogram, so that a class without
    # held-out errors is not taken to have none.
    prior_weights = noise_weights / class_sizes
    bin_weights = noise_weights @ histograms[:-1] + prior_weights.sum() * pooled
    covariance = (values.T * bin_weights) @ values
    covariance -= (class_means.T * (noise_weights - prior_weights)) @ class_means
    covariance += _JITTER * noise_weights.sum() * np.eye(len(covariance))
    gain = np.linalg.solve(covariance, class_means.T).T
    return gain @ class_means.T, gain @ sample_mean


def _apply_prior(
    precision: np.ndarray, shift: np.ndarray, sites: np.ndarray
) -> tuple[Moments, np.ndarray]:
    """Run one EP step. `sites` (2, K) are the precisions and shifts of the prior's K factors."""
    class_count = len(shift)
    # c = 1/K + basis @ z sums to 1 for every z.
    basis = np.vstack([np.eye(class_count - 1), -np.ones(class_count - 1)])
    precision = precision + np.diag(sites[0])
    covariance = basis @ np.linalg.solve(basis.T @ precision @ basis, basis.T)
    mean = 1 / class_count + covariance @ (shift + sites[1] - precision.mean(axis=1))

    cavity_precision = (1 / covariance.diagonal() - sites[0]).clip(min=_JITTER)
    cavity_shift, cavity_std = mean / covariance.diagonal() - sites[1], cavity_precision**-0.5
    concentration = max(2 / class_count, _MIN_CONCENTRATION)
    mean, variance = _compute_tilted_moments(cavity_shift * cavity_std, concentration)
    mean, variance = mean * cavity_std, variance / cavity_precision
    # A factor that is not log-concave can ask for a negative precision. Then only the mean matches.
    total_precision = np.maximum(1 / variance, cavity_precision)
    sites = np.stack([total_precision - cavity_precision, mean * total_precision - cavity_shift])
    return Moments(mean / mean.sum(), variance), sites


def _compute_tilted_moments(centers: np.ndarray, shape: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and variance of the density ∝ x^(shape − 1) · N(x; center, 1) on x > 0."""
    # Beyond the bound it is a gamma or a normal density, which only scales or shifts.
    bounded = centers.clip(-_MAX_CENTER, _MAX_CENTER)
    mean = shape * special.pbdv(-shape - 1, -bounded)[0] / special.pbdv(-shape, -bounded)[0]
    scale = _MAX_CENTER / np.maximum(-centers, _MAX_CENTER)
    variance = (shape + mean * (bounded - mean)) * scale**2
    return mean * scale + (centers - _MAX_CENTER).clip(min=0), variance
