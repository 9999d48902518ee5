"""The log posterior in the unconstrained coordinates that the samplers use.

A *position* holds theta, then the logit of ω if that is learned, then `Parameters.h_log_ratios`.
Under `Priors.w`, its weights are the unconstrained coordinates of `WeightPrior`.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from probsvm.inference.objectives.log_posterior import LogPosterior, Parameters
from probsvm.inference.samplers.active_set import LikelihoodData
from probsvm.inference.samplers.mixture import Mixture
from probsvm.inference.samplers.scale_map import ScaleMap


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Target:
    """A change of variables from positions to parameters. Methods take NumPy or JAX arrays.

    Attributes
    ----------
    omega_range : (2,)
        The bounds of ω, which are equal if it is fixed.
    sphere : (2,) or None
        For a fixed τ: τ, and the standard deviation of the log norm of a position's weights. That
        norm is an auxiliary variable, which lets the direction move without a constraint.
    radial_transform : (2,) or None
        For a prior on τ: a radius r₀ and a power γ. A position's weights of radius r₀·k denote a
        radius of r₀·k^γ, which removes the funnel that an uncertain τ makes in w.
    scale_map
        The same for the default prior of eq. 10.
    """

    log_posterior: LogPosterior
    omega_range: np.ndarray
    sphere: np.ndarray | None = None
    radial_transform: np.ndarray | None = None
    scale_map: ScaleMap | None = None
    learns_omega: bool = field(default=False, metadata={"static": True})

    def to_parameters(self, position: Any) -> Parameters:
        """Map positions (..., size) to the model's parameters."""
        xp, (n, d) = position.__array_namespace__(), self.log_posterior.radius_map.shape
        theta, is_weight = position[..., :d], np.arange(d) < n
        if prior := self.log_posterior.weight_prior:
            theta = xp.concatenate([prior.constrain(theta[..., :n]), theta[..., n:]], axis=-1)
        if self.sphere is not None:
            norm = xp.linalg.norm(theta[..., :n], axis=-1, keepdims=True)
            theta = theta * xp.where(is_weight, self.sphere[0] / norm, 1.0)
        if (transform := self.radial_transform) is not None:
            ratio = self.log_posterior.compute_radius(theta)[..., None] / transform[0]
            theta = theta * xp.where(is_weight, ratio ** (transform[1] - 1), 1.0)
        omega = self.get_omega(position)
        if self.scale_map is not None:
            theta = self.scale_map.to_theta(theta, omega, n)[0]
        return Parameters(theta, omega, position[..., d + self.learns_omega :])

    def compute_log_prior(self, position: Any, stop_gradient_radius: Any = None) -> Any:
        """Return the log density of positions without the row losses, up to a constant.

        With one feature, w can change sign only through 0, where a prior on τ has a pole or a
        zero. Within `stop_gradient_radius` its unbounded gradient is omitted. The density is
        unchanged, so Hamiltonian dynamics still samples it exactly.
        """
        xp, (n, d) = position.__array_namespace__(), self.log_posterior.radius_map.shape
        parameters, transform = self.to_parameters(position), self.radial_transform
        radius = self.log_posterior.compute_radius(parameters.theta)
        if stop_gradient_radius is not None and transform is not None and n == 1:
            radius = xp.where(radius < stop_gradient_radius, jax.lax.stop_gradient(radius), radius)
        # The terms that follow the penalty are log Jacobians, and the auxiliary norm's density.
        total = -self.log_posterior.compute_penalty(parameters, radius)
        if learned_h := self.log_posterior.term.learned_h:
            total += learned_h.compute_log_jacobian(parameters.h_log_ratios)
        if prior := self.log_posterior.weight_prior:
            total += prior.compute_log_jacobian(position[..., :n])
        if transform is not None:
            total += (1 - n / transform[1]) * xp.log(radius / transform[0])
        if self.scale_map is not None:
            log_jacobian = self.scale_map.to_theta(position[..., :d], parameters.omega, n)[1]
            total += log_jacobian + (1 - n) * xp.log(radius)
        if self.learns_omega:
            total -= xp.logaddexp(0, position[..., d]) + xp.logaddexp(0, -position[..., d])
        if self.sphere is not None:
            log_norm = xp.log(xp.linalg.norm(position[..., :n], axis=-1) / self.sphere[0])
            total -= (log_norm / self.sphere[1]) ** 2 / 2 + n * log_norm
        return total

    def get_omega(self, position: Any) -> Any:
        """Return the ω (...) of positions (..., size)."""
        xp, index = position.__array_namespace__(), self.log_posterior.radius_map.shape[1]
        logit = position[..., index] if self.learns_omega else 0 * position[..., 0]
        lower, upper = self.omega_range
        return lower + (upper - lower) * xp.exp(-xp.logaddexp(0, -logit))


class SamplingProblem(NamedTuple):
    """A sampler's input. The `mixture` approximates the posterior of the positions."""

    target: Target
    data: LikelihoodData
    mixture: Mixture

    @property
    def center(self) -> np.ndarray:
        """Around its first mode, the posterior is close to center + factor @ z for normal z."""
        return self.mixture.centers[0]

    @property
    def factor(self) -> np.ndarray:
        return self.mixture.factors[0]
