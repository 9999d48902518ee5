"""The negative log posterior: a sum of row losses, plus a penalty that involves no row.

This is its only definition. Solvers take `expand_penalty` and samplers take `compute_penalty`.
`svm_model` declares the same likelihood and the same prior distributions as NumPyro sites.

*theta* holds the weights of the design matrix's columns, then the intercept if b is learned.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from probsvm.inference.objectives.likelihoods import Likelihood
from probsvm.inference.objectives.scalar_term import OMEGA, RADIUS, ScalarTerm
from probsvm.inference.objectives.scale_prior import DEGREES_OF_FREEDOM
from probsvm.inference.objectives.weight_prior import WeightPrior

_MIN_EXPANDED_RADIUS = 0.01
"""A prior on w can put the mode at 0. Below this radius, the scalar term is quadratic in w."""


class Parameters(NamedTuple):
    """theta (..., d), omega (...) and the `log_ratios` (..., k) of h's learned parameters."""

    theta: Any
    omega: Any
    h_log_ratios: Any


class RowBlock(NamedTuple):
    """Dense rows (k, d) of the design matrix, with their signs and weights (k,)."""

    rows: Any
    signs: Any
    weights: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LogPosterior:
    """Everything but the rows. Methods take NumPy or JAX arrays unless they say otherwise.

    Attributes
    ----------
    prior_precision : (d,)
        The precisions of a zero-mean Gaussian prior on theta, or 0.
    radius_map : (n, d)
        Maps theta to the vector whose norm is the scalar RADIUS.
    score_maps : (2, d)
        Map theta to the scalars CENTER and OFFSET, excluding `fixed_offset`.
    typical_precision
        If not None, the weights' precision has the hyperprior of `scale_prior`. `compute_penalty`
        integrates over it. `expand_penalty` conditions on its estimate in `prior_precision`, since
        a mode of the marginal density would shrink weakly determined weights too far.
    weight_prior
        That of `Priors.w`. It need not be differentiable, so `expand_penalty` omits it: see
        `solvers/weight_penalty.py`.
    """

    likelihood: Likelihood = field(metadata={"static": True})
    term: ScalarTerm
    prior_precision: Any
    radius_map: Any
    score_maps: Any
    fixed_offset: Any
    typical_precision: Any = None
    weight_prior: WeightPrior | None = None

    @cached_property
    def metric(self) -> np.ndarray:
        """The quadratic form (d, d) that gives the squared radius."""
        return self.radius_map.T @ self.radius_map

    def compute_radius(self, theta: Any) -> Any:
        return (((theta @ self.radius_map.T) ** 2).sum(axis=-1) + 1e-100) ** 0.5

    def compute_scalars(self, parameters: Parameters, radius: Any = None) -> Any:
        """Return the arguments (..., 4 + k) of the scalar term, optionally at a given radius."""
        theta, omega, log_ratios = parameters
        radius = self.compute_radius(theta) if radius is None else radius
        scores = theta @ self.score_maps.T + self.fixed_offset
        xp = theta.__array_namespace__()
        parts = [xp.asarray(radius)[..., None], scores, xp.asarray(omega)[..., None], log_ratios]
        return xp.concatenate(parts, axis=-1)

    def compute_penalty(self, parameters: Parameters, radius: Any = None) -> Any:
        """Return the negative log posterior without the row losses."""
        scalars = self.compute_scalars(parameters, radius)
        theta = parameters.theta
        total = self.term(scalars) + self.compute_weight_penalty(theta)
        if self.typical_precision is None:
            return total + self._compute_gaussian_penalty(theta)
        count, df, xp = len(self.radius_map), DEGREES_OF_FREEDOM, theta.__array_namespace__()
        squared_norm = self.typical_precision * (theta[..., :count] ** 2).sum(axis=-1)
        total += self._compute_gaussian_penalty(theta * (np.arange(theta.shape[-1]) >= count))
        # Like a prior on τ, this is the density of the radius, so it includes the sphere's area.
        log_area = (count - 1) / 2 * xp.log(squared_norm + 1e-300)
        return total + (df + count) / 2 * xp.log1p(squared_norm / df) - log_area

    def compute_weight_penalty(self, theta: Any) -> Any:
        """Return the negative log density of `weight_prior`, or 0 without one."""
        prior = self.weight_prior
        return -prior.compute_log_density(theta[..., : len(prior.scale)]) if prior else 0.0

    def expand_penalty(
        self, theta: np.ndarray, omega: float, penalty_curvature: bool = True
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the penalty and its derivatives in (theta, ω, h_log_ratios), in NumPy.

        The parameters of h take their optimal values: see `ScalarTerm.expand`.
        """
        size, h_count = len(theta), len(self.term.h_parameter_names)
        scalars = self.compute_scalars(Parameters(theta, omega, np.zeros(h_count)))
        radius = scalars[RADIUS]
        scalars[RADIUS] = max(radius, _MIN_EXPANDED_RADIUS) if self.weight_prior else radius
        value, slopes, curvatures, _ = self.term.expand(scalars, penalty_curvature)
        value += slopes[RADIUS] * (radius**2 - scalars[RADIUS] ** 2) / (2 * scalars[RADIUS])
        radius_gradient = self.metric @ theta / scalars[RADIUS]
        jacobian = np.eye(len(scalars), size + 1 + h_count, size - OMEGA)
        jacobian[:OMEGA, :size] = radius_gradient, *self.score_maps
        gradient, hessian = slopes @ jacobian, jacobian.T @ curvatures @ jacobian
        gradient[:size] += self.prior_precision * theta
        radius_hessian = (self.metric - np.outer(radius_gradient, radius_gradient)) / scalars[
            RADIUS
        ]
        hessian[:size, :size] += np.diag(self.prior_precision) + slopes[RADIUS] * radius_hessian
        return value + self._compute_gaussian_penalty(theta), gradient, hessian

    def _compute_gaussian_penalty(self, theta: Any) -> Any:
        return theta**2 @ self.prior_precision / 2


def compute_block_loss(
    likelihood: Likelihood, block: RowBlock, theta: Any, omega: Any, fixed_offset: Any
) -> Any:
    """Return the weighted sum of the block's row losses, for theta of shape (d,) or (k, d)."""
    scores = theta @ block.rows.T + fixed_offset
    losses = likelihood.compute_row_losses(scores, block.signs, omega[..., None])
    return (losses * block.weights).sum(axis=-1)
