"""A log posterior bound to a data set."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from probsvm.data.dataset import Dataset
from probsvm.inference.objectives.hinge_loss import HingeLoss, SmoothFunction
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.objectives.learned_density import LearnedDensity
from probsvm.inference.objectives.likelihoods import OFFSET_PRIOR_SCALE
from probsvm.inference.objectives.log_posterior import LogPosterior, Parameters
from probsvm.inference.objectives.radii import Radii, measure_radii
from probsvm.inference.objectives.scalar_term import ScalarTerm
from probsvm.inference.objectives.scale_prior import compute_typical_precision
from probsvm.inference.objectives.spec import ModelSpec
from probsvm.inference.objectives.weight_prior import WeightPrior
from probsvm.linalg.backends import build_design_matrix
from probsvm.linalg.design_matrix import DesignMatrix, Scaling
from probsvm.linalg.scaling import fit_scaling
from probsvm.models import links
from probsvm.models.base_density import RadialDensity
from probsvm.models.priors import expand_weight_prior
from probsvm.models.radial_densities import Gaussian


@dataclass(frozen=True)
class Objective(ABC):
    """The negative log posterior of a fit, as a function of theta and ω."""

    dataset: Dataset
    spec: ModelSpec
    design: DesignMatrix

    @property
    def fixed_offset(self) -> float:
        return self.spec.offset or 0.0

    @property
    @abstractmethod
    def log_posterior(self) -> LogPosterior:
        """All of the objective but the rows."""

    @abstractmethod
    def compute_loss_gradient(self, theta: np.ndarray, omega: float) -> np.ndarray:
        """Return a subgradient of `compute_loss` in theta."""

    def compute_scores(self, theta: np.ndarray) -> np.ndarray:
        return self.design.compute_scores(theta) + self.fixed_offset

    def compute_loss(self, theta: np.ndarray, omega: float) -> float:
        """Return the weighted sum of the row losses."""
        scores, signs = self.compute_scores(theta), self.dataset.signs
        losses = self.spec.likelihood.compute_row_losses(scores, signs, omega)
        return float(self.dataset.weights @ losses)

    def compute_value(self, theta: np.ndarray, omega: float) -> float:
        penalty = self.log_posterior.expand_penalty(theta, omega)[0]
        penalty += self.log_posterior.compute_weight_penalty(theta)
        return self.compute_loss(theta, omega) + penalty

    def build_penalty(self, omega: float) -> SmoothFunction:
        """Return `expand_penalty` as a function of theta, with the parameters of h profiled out."""

        def evaluate_penalty(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            value, gradient, hessian = self.log_posterior.expand_penalty(theta, omega)
            size = len(theta)
            cross, h_block = hessian[size + 1 :, :size], hessian[size + 1 :, size + 1 :]
            correction = cross.T @ np.linalg.solve(h_block, cross) if len(cross) else 0
            return value, gradient[:size], hessian[:size, :size] - correction

        return evaluate_penalty

    def unscale_theta(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return w and b in the user's units, for theta of shape (..., d)."""
        w, offset = self.design.scaling.unscale_weights(theta)
        return w, offset + self.fixed_offset

    def _build_scalar_priors(self, h: RadialDensity | None) -> dict:
        with jax.enable_x64(True):
            priors = self.spec.build_priors(h, self.design.feature_count)
            return _to_float64({name: prior for name, prior in priors.items() if name != "w"})

    def _build_weight_prior(self) -> WeightPrior | None:
        if self.spec.priors is None or self.spec.priors.w is None:
            return None
        with jax.enable_x64(True):
            prior = _to_float64(expand_weight_prior(self.spec.priors.w, self.design.feature_count))
        return WeightPrior(prior, self.design.scaling.scale)


def _to_float64(priors: Any) -> Any:
    return jax.tree.map(lambda leaf: jax.device_put(np.array(leaf, float)), priors)


@dataclass(frozen=True)
class HingeObjective(Objective):
    """Eq. 13 or 14: weighted hinge losses plus a smooth penalty.

    Without a given h, `radii` are those under a radial Gaussian, which is fitted after theta.
    """

    radii: Radii

    @classmethod
    def from_dataset(cls, dataset: Dataset, spec: ModelSpec) -> Self:
        radii = measure_radii(dataset, spec.h or Gaussian(None))
        center, scale = radii.design.scaling.center, radii.design.scaling.scale
        center = center if spec.offset is None else np.zeros_like(center)
        # A fixed τ is a sphere only in the user's units.
        scale = scale * radii.projection_scale if spec.tau is None else np.ones_like(scale)
        design = build_design_matrix(dataset.X, Scaling(center, scale), spec.offset is None)
        return cls(dataset, spec, design, radii)

    @cached_property
    def density_term(self) -> ScalarTerm:
        """The scalar term of the joint likelihood, even if the objective itself omits it."""
        h, names = self.radii.h, (self.spec.h or Gaussian(None)).learned_parameters
        return ScalarTerm(
            float(self.dataset.weights.sum()),
            float(h.length_scale),
            self._build_scalar_priors(h),
            h.get_projection(self.design.feature_count),
            LearnedDensity.from_radii(self.radii, names) if names else None,
        )

    @cached_property
    def log_posterior(self) -> LogPosterior:
        term, likelihood, size = self.density_term, self.spec.likelihood, self.design.shape[1]
        if not likelihood.has_normalizer:
            term = ScalarTerm(term.total_weight, term.length_scale, {})
        w, offset = self.design.scaling.unscale_weights(np.eye(size))
        score_maps = np.stack([offset + w @ self.radii.design.scaling.center, offset])
        maps = (w @ self.radii.factor).T, score_maps
        prior = self._build_weight_prior()
        return LogPosterior(likelihood, term, np.zeros(size), *maps, self.fixed_offset, None, prior)

    def build_density(self, log_ratios: np.ndarray) -> RadialDensity:
        """Return the radial part of h, with its learned parameters at `log_ratios` (..., k)."""
        learned_h = self.density_term.learned_h
        return learned_h.build_density(log_ratios) if learned_h else self.radii.h

    def to_unit_scale(self, parameters: Parameters) -> tuple[RadialDensity, Any, Any]:
        """Return the radial part of h, and τ and b of the same model for x of unit scale."""
        h = self.build_density(parameters.h_log_ratios)
        ratio = np.asarray(h.length_scale, float) / float(self.radii.h.length_scale)
        radius = self.log_posterior.compute_radius(parameters.theta)
        center = parameters.theta @ self.log_posterior.score_maps[0] + self.fixed_offset
        return h, radius * ratio, center

    def compute_loss_gradient(self, theta: np.ndarray, omega: float) -> np.ndarray:
        hinge_loss = self.build_hinge_loss(omega)
        return -hinge_loss.compute_negative_gradient(hinge_loss.compute_slack(theta) > 0)

    def build_hinge_loss(self, omega: float) -> HingeLoss:
        """Return the row losses in the form that the hinge solvers take."""
        signs = self.dataset.signs
        costs = self.dataset.weights * links.compute_weighted_hinge(0.0 * signs, signs, omega)
        return HingeLoss(self.design, signs, costs, 1 - signs * self.fixed_offset)


class EvidenceFit(NamedTuple):
    """The weights' prior standard deviation and the ω that maximize the evidence, and the mode."""

    prior_scale: float
    theta: np.ndarray
    converged: bool
    omega: float = 0.5
    omega_variance: float = 0.0


@dataclass(frozen=True)
class ConditionalObjective(Objective):
    """Eq. 10. With an `evidence_fit`, theta has a Gaussian prior unless the user gives others."""

    evidence_fit: EvidenceFit | None = None

    @classmethod
    def from_dataset(cls, dataset: Dataset, spec: ModelSpec) -> Self:
        learns_offset = spec.offset is None
        # Scaling would distort the sphere of a fixed τ, and the norm of a kernel's features.
        scale = spec.tau is None and dataset.feature_map is None
        scaling = fit_scaling(dataset.X, dataset.weights, center=learns_offset, scale=scale)
        return cls(dataset, spec, build_design_matrix(dataset.X, scaling, intercept=learns_offset))

    @cached_property
    def log_posterior(self) -> LogPosterior:
        priors, total_weight = self.spec.priors, float(self.dataset.weights.sum())
        if priors is not None and priors.to_dict().keys() <= {"w"}:
            term = ScalarTerm(total_weight, 1.0, {}, is_default_omega_prior=self.spec.omega is None)
        else:
            term = ScalarTerm(total_weight, 1.0, self._build_scalar_priors(None))
        feature_count, size = self.design.feature_count, self.design.shape[1]
        precision = np.zeros(size)
        if self.evidence_fit and self.has_gaussian_prior:
            precision[:feature_count] = self.evidence_fit.prior_scale**-2
        if self.spec.priors:
            precision[feature_count:] = OFFSET_PRIOR_SCALE**-2 * ("offset" not in term.priors)
        w, offset = self.design.scaling.unscale_weights(np.eye(size))
        # A prior on τ applies in the user's units, and the default prior to the scaled columns.
        radius_map = w.T if "tau" in term.priors else np.eye(feature_count, size)
        maps = radius_map, np.stack([offset, offset])
        typical = self.typical_precision if self.has_gaussian_prior else None
        prior = self._build_weight_prior()
        return LogPosterior(
            self.spec.likelihood, term, precision, *maps, self.fixed_offset, typical, prior
        )

    @cached_property
    def typical_precision(self) -> float:
        return compute_typical_precision(self.design, self.dataset.weights)

    @property
    def has_gaussian_prior(self) -> bool:
        priors = self.spec.priors
        return priors is not None and all(p is None for p in (priors.w, priors.tau, self.spec.tau))

    @cached_property
    def row_space_projection(self) -> np.ndarray | None:
        """The projection (n, n) that restricts the Gaussian prior to the span of the rows.

        Outside that span, as along the sum of a category's indicators, w would follow the prior
        alone and inflate τ. None if the rows have full rank, or are too few to determine it.
        """
        feature_count, weights = self.design.feature_count, self.dataset.weights
        if np.count_nonzero(weights) < 2 * feature_count or not self.has_gaussian_prior:
            return None
        gram = self.design.compute_gram(weights / weights.sum())[:feature_count, :feature_count]
        eigenvalues, axes = np.linalg.eigh(gram)
        basis = axes[:, eigenvalues > 1e-11 * eigenvalues[-1]]
        return basis @ basis.T if 0 < basis.shape[1] < feature_count else None

    def compute_loss_gradient(self, theta: np.ndarray, omega: float) -> np.ndarray:
        label_loss = self.build_label_loss(omega)
        return label_loss.compute_gradient(label_loss.evaluate(theta))

    def build_label_loss(self, omega: float) -> LabelLoss:
        """Return the row losses in the form that Newton's method takes."""
        signs, weights = self.dataset.signs, self.dataset.weights
        return LabelLoss(self.design, signs, weights, links.Link(omega), self.fixed_offset)
