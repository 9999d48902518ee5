"""Labeled rows, with the statistics of them that depend on a fit and on its likelihood."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

import jax
import numpy as np
from scipy.special import expit, softmax

from probsvm.data import evaluation
from probsvm.data.dataset import Dataset, to_frequency_weights
from probsvm.data.outliers import bound_outliers
from probsvm.inference.objectives.radii import Radii, measure_radii
from probsvm.inference.results.fit import Fit
from probsvm.linalg.design_matrix import MAX_DENSE_COLUMNS, DesignMatrix
from probsvm.linalg.matrix import Matrix
from probsvm.linalg.scaling import fit_scaling
from probsvm.linalg.subsampling import select_spaced_indices
from probsvm.models import links

_MARGIN_TOLERANCE = 1e-6
_LOG_STEP = 1e-4
"""The step of a central difference in the logarithm of a parameter of h."""
_MIN_INFORMATION = 1.0
"""With less Fisher information, the data leave a parameter uncertain by a factor of e."""
_MAX_INFORMATION_ROWS = 10_000
_MIN_EIGENVALUE = 1e-9
_MIN_SCORE_VARIANCE = 1e-16


class Sample(ABC):
    """Labeled rows of positive weight, and a fit.

    Attributes
    ----------
    scores, counts, fractions : ndarray of shape (m,)
        The score of each row, its effective count, and its fraction of `row_count`.
    self_weights : float or ndarray of shape (m,)
        The weight with which one observation influences its own score: 1 for a repeated row.
    pivot : float
        The score that is invariant to τ. With a learned offset any value is valid, and the offset
        itself can be large enough to cause cancellation.
    relies_on_h : bool
        Whether the model's results assume its h, which is then tested.
    """

    relies_on_h: ClassVar[bool] = False

    def __init__(self, fit: Fit, dataset: Dataset) -> None:
        self.fit, self.dataset, self.dim = fit, dataset, len(fit.w)
        self.scores = _compute_scores(fit, dataset.X)
        self.counts = evaluation.to_effective_counts(dataset.weights)
        self.row_count = float(self.counts.sum())
        self.fractions = self.counts / self.row_count
        is_repeated = evaluation.are_frequency_weights(dataset.weights)
        self.self_weights = 1.0 if is_repeated else self.counts
        self.pivot = 0.0 if "offset" in fit.learned else fit.offset

    @property
    @abstractmethod
    def whitened(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Squared distances (m,) along the score and orthogonal to it, and the latter's rank."""

    @abstractmethod
    def compute_gradients(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the log-likelihood's slope in each score, its variance and the prior precision."""

    def compute_projection_derivatives(self, projections: np.ndarray) -> list[np.ndarray]:
        """Differentiate the log density of ⟨u, z⟩ in each estimated parameter of h.

        z has unit scale. Each derivative may be off by an additive and a multiplicative constant.
        """
        return []

    @property
    def is_new(self) -> bool:
        """Whether the rows differ from the training rows."""
        return self.variance_ratio is not None

    def compute_log_likelihoods(self) -> np.ndarray:
        """Return the log-likelihood (m,) of each row."""
        likelihood = self.fit.get_likelihood()
        return -likelihood.compute_row_losses(self.scores, self.dataset.signs, self.fit.omega)

    @cached_property
    def variance_ratio(self) -> float | None:
        """For new rows, the variance due to the fit's estimation error, as a multiple of theirs.

        None for the training rows, which are recognized by their log-likelihood.
        """
        fit, weights = self.fit, to_frequency_weights(self.dataset.weights)
        is_training_data = np.isclose(weights.sum(), fit.size, rtol=1e-6) and any(
            np.isclose(total, fit.log_likelihood, rtol=1e-6)
            for total in self._iter_total_log_likelihoods(weights)
        )
        return None if is_training_data else self.row_count / fit.size

    def _iter_total_log_likelihoods(self, weights: np.ndarray) -> Iterator[float]:
        """Yield each value that `fit.log_likelihood` can have if these are the training rows."""
        yield weights @ self.compute_log_likelihoods()

    @cached_property
    def debiased_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Scores, signs and counts, without the bias of a direction fitted to the same rows.

        A fit increases the margins of its training rows, and a hinge fit puts about one row per
        column exactly on the margin. Leave-one-out scores instead have the extra variance of the
        direction's error. To first order the two biases are equal and opposite, so a row counts
        half at each of its two scores.
        """
        scores, signs, counts = rows = self.scores, self.dataset.signs, self.counts
        if self.is_new or self.dim > MAX_DENSE_COLUMNS:
            return rows
        gradients, curvatures, prior_precision = self.compute_gradients()
        # Above this information, the bias is less than a twentieth of the noise.
        if counts @ curvatures > 10 * self.dim**2 or self.whitened[2] < 1:
            return rows
        _, orthogonal, rank = self.whitened
        # The information about the direction is assumed to be isotropic.
        information = counts @ (curvatures * orthogonal) / rank + prior_precision
        loo_scores = scores - self.self_weights * gradients * orthogonal / (information or 1.0)
        return np.append(scores, loo_scores), np.tile(signs, 2), np.tile(counts / 2, 2)


class JointSample(Sample):
    """For a likelihood of x and y (eqs. 13 and 14). Distances are measured under `fit.h`."""

    relies_on_h = True

    @cached_property
    def radii(self) -> Radii:
        assert self.fit.h is not None
        return measure_radii(self.dataset, self.fit.h)

    @property
    def h_parameters(self) -> list[str]:
        """The estimated parameters of h. If h was not given, its scale was fitted afterwards."""
        if not self.fit.get_likelihood().has_normalizer:
            return [self.radii.h.length_scale_field]
        return [name for name in self.fit.learned if name not in ("tau", "omega", "offset")]

    @cached_property
    def whitened(self) -> tuple[np.ndarray, np.ndarray, int]:
        parallel = ((self.scores - self.fit.unit_offset) / (self.fit.unit_tau or 1.0)) ** 2
        return parallel, (self.radii.squared - parallel).clip(min=0), self.dim - 1

    def compute_log_likelihoods(self) -> np.ndarray:
        scalars = self.fit.unit_tau, self.fit.omega, self.fit.unit_offset
        log_total = np.logaddexp(*self.fit.build_evaluator().compute_log_integrals(*scalars))
        return self.radii.compute_log_h() + super().compute_log_likelihoods() - log_total

    def compute_gradients(self) -> tuple[np.ndarray, np.ndarray, float]:
        signs, tolerance = self.dataset.signs, _MARGIN_TOLERANCE
        is_active = np.interp(signs * self.scores - 1, [-tolerance, tolerance], [1, 0])
        gradients = is_active * signs * np.where(signs > 0, self.fit.omega, 1 - self.fit.omega)
        return gradients, gradients**2, 0.0

    def compute_h_derivatives(self, squared_radii: np.ndarray) -> list[np.ndarray]:
        """Differentiate log h along each direction of its parameters that the data determine."""
        return list(np.tensordot(self._h_directions, self._differentiate_h(squared_radii), 1))

    @cached_property
    def _h_directions(self) -> np.ndarray:
        """The combinations (j, k) of the k log parameters that have enough Fisher information.

        The others, such as the weight of an unused mixture component, lie at a bound or follow
        their prior. Regressing them out would discard evidence that the fit has not absorbed.
        """
        index = select_spaced_indices(len(self.scores), _MAX_INFORMATION_ROWS)
        derivatives, counts = self._differentiate_h(self.radii.squared[index]), self.counts[index]
        centered = derivatives - (derivatives @ counts / counts.sum())[:, None]
        information, axes = np.linalg.eigh(centered * counts @ centered.T / counts.sum())
        return axes.T[information * self.fit.size > _MIN_INFORMATION]

    def _differentiate_h(self, squared_radii: np.ndarray) -> np.ndarray:
        """Differentiate log h in the logarithm of each estimated number, on a new first axis."""
        h, derivatives = self.radii.h, []
        for name in self.h_parameters:
            value = np.asarray(getattr(h, name), np.float64)
            for direction in np.eye(value.size).reshape(-1, *value.shape):
                lower, upper = (
                    self._compute_log_h({name: value * np.exp(step * direction)}, squared_radii)
                    for step in (-_LOG_STEP, _LOG_STEP)
                )
                # Outside the support of h, where no row lies, the difference is not finite.
                with np.errstate(invalid="ignore"):
                    derivatives.append(np.nan_to_num(upper - lower, posinf=0, neginf=0))
        return np.reshape(derivatives, (len(derivatives), *squared_radii.shape)) / (2 * _LOG_STEP)

    def _compute_log_h(self, parameters: dict, squared_radii: np.ndarray) -> np.ndarray:
        """Return log h with other `parameters`, up to a constant."""
        perturbed = self.radii.h.with_parameters(parameters)
        with jax.enable_x64(True):
            scaled = squared_radii * float(self.radii.h.length_scale / perturbed.length_scale) ** 2
            return np.asarray(perturbed.compute_unit_log_density(scaled, self.dim))

    def compute_projection_derivatives(self, projections: np.ndarray) -> list[np.ndarray]:
        # The derivative of a log marginal is the conditional mean of that of log h. The mean over
        # the orthogonal norm uses a logarithmic grid that extends beyond the observed radii.
        if not self.h_parameters:
            return []
        observed, extension = self.radii.squared[self.radii.squared > 0], np.exp(6 / self.dim**0.5)
        orthogonal = np.geomspace(observed.min() / extension, observed.max() * extension, 32)
        squared = np.add.outer(projections**2, orthogonal * (self.dim > 1))
        log_h = np.nan_to_num(self.radii.h.compute_unit_log_density(squared, self.dim))
        weights = softmax(log_h + (self.dim - 1) / 2 * np.log(orthogonal), axis=1)
        return [np.vecdot(weights, values) for values in self.compute_h_derivatives(squared)]


class ConditionalSample(Sample):
    """For the likelihood of y given x (eq. 10). Distances use the rows' mean and covariance."""

    @cached_property
    def whitened(self) -> tuple[np.ndarray, np.ndarray, int]:
        X, fractions = self.dataset.X, self.fractions
        design = DesignMatrix(X, fit_scaling(X, fractions, range_fraction=0))
        variances, axes = np.linalg.eigh(design.compute_gram(fractions))
        kept = variances > _MIN_EIGENVALUE
        squared = design.compute_quadratic_forms(axes[:, kept] / variances[kept] @ axes[:, kept].T)
        deviations = (self.scores - fractions @ self.scores) ** 2
        has_variance = fractions @ deviations > _MIN_SCORE_VARIANCE
        parallel = deviations / (fractions @ deviations) if has_variance else 0 * deviations
        return parallel, (squared - parallel).clip(min=0), int(kept.sum() - has_variance)

    def _iter_total_log_likelihoods(self, weights: np.ndarray) -> Iterator[float]:
        yield from super()._iter_total_log_likelihoods(weights)
        fit, (X, influence) = self.fit, bound_influence(self.dataset)
        scores, signs = _compute_scores(fit, X), self.dataset.signs
        yield -(weights * influence) @ fit.get_likelihood().compute_row_losses(
            scores, signs, fit.omega
        )

    def compute_gradients(self) -> tuple[np.ndarray, np.ndarray, float]:
        probabilities = expit(links.compute_log_odds(self.scores, self.fit.omega))
        slopes = links.compute_log_odds_slope(self.scores, self.fit.omega)
        gradients = slopes * ((self.dataset.signs > 0) - probabilities)
        # At the mode, the gradient of the prior cancels that of the likelihood.
        centered = self.scores - self.fractions @ self.scores
        variance = self.fractions @ centered**2 + _MIN_SCORE_VARIANCE
        prior_precision = max(self.counts @ (gradients * centered) / variance, 0.0)
        return gradients, slopes**2 * probabilities * (1 - probabilities), prior_precision


class CompletionSample(ConditionalSample):
    """For the `SVMJoint` whose elliptical Gaussian h was fitted after eq. 10."""

    relies_on_h = True

    def compute_projection_derivatives(self, projections: np.ndarray) -> list[np.ndarray]:
        # On the training rows, the location and the scale of h were estimated.
        return [] if self.is_new else [projections, projections**2]


def bound_influence(dataset: Dataset) -> tuple[Matrix, np.ndarray]:
    """Return the clipped rows and the multipliers of their weights, as in a robust fit to them."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rows = bound_outliers(dataset.X, dataset.columns, dataset.weights)
    # A sentinel that is not yet encoded adds a column, and shows that no robust fit saw these rows.
    is_same_shape = rows.clipped.shape == dataset.X.shape
    return rows.clipped if is_same_shape else dataset.X, rows.influence


def _compute_scores(fit: Fit, X: Matrix) -> np.ndarray:
    """Return `fit.score` for rows that are already encoded."""
    if fit.feature_map:
        return fit.feature_map.to_expansion(fit.w)(X) + fit.offset
    return DesignMatrix(X).compute_scores(fit.w) + fit.offset
