"""The specification of a fit: its likelihood, its priors, and which parameters it learns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from typing import Any, Literal

import numpyro.distributions as dist

from probsvm.inference.objectives.likelihoods import (
    ConditionalLikelihood,
    Likelihood,
    select_likelihood,
)
from probsvm.models.base_density import BaseDensity, RadialDensity
from probsvm.models.joint import validate_base_density
from probsvm.models.priors import Priors, expand_weight_prior, get_support_bounds
from probsvm.utils.validation import validate_finite, validate_fraction, validate_positive

type ParameterChoice = float | Literal["auto"] | None
"""A number fixes a parameter, None learns it, and "auto" takes the likelihood's default."""


@dataclass(frozen=True)
class ModelSpec:
    """A parameter that is None is learned. `priors` is None for maximum likelihood.

    `has_provisional_offset` is true if the offset is 0 only by default, as is the choice of ω.
    """

    likelihood: Likelihood
    h: BaseDensity | None
    tau: float | None
    omega: float | None
    offset: float | None
    priors: Priors | None
    has_provisional_offset: bool = False

    @property
    def learned_h_parameters(self) -> tuple[str, ...]:
        return self.h.learned_parameters if self.h else ()

    @property
    def learned(self) -> tuple[str, ...]:
        """The names of the learned parameters. The direction u is always learned."""
        names = (name for name in ("tau", "omega", "offset") if getattr(self, name) is None)
        return (*names, *self.learned_h_parameters)

    @property
    def fixed_parameters(self) -> dict[str, float]:
        """The values of those of tau, omega and offset that are not learned."""
        names = ("tau", "omega", "offset")
        return {name: getattr(self, name) for name in names if name not in self.learned}

    @property
    def lacks_normalizer(self) -> bool:
        """Whether the likelihood omits a log Z that depends on ω and the offset."""
        return self.likelihood.models_features and not self.likelihood.has_normalizer

    @property
    def has_weight_prior(self) -> bool:
        """Whether `Priors.w` is given."""
        return self.priors is not None and self.priors.w is not None

    def with_learned_offset(self) -> "ModelSpec":
        """Return the specification that learns the offset, which without h only eq. 10 can do."""
        likelihood = ConditionalLikelihood() if self.h is None else self.likelihood
        return replace(self, likelihood=likelihood, offset=None, has_provisional_offset=False)

    def validate_for_posterior(self, dim: int) -> None:
        """Raise ValueError for a specification that has an optimum but cannot be sampled."""
        if self.lacks_normalizer and self.offset is None:
            raise ValueError(
                "A posterior for the offset at a given tau needs the normalizer: pass h as well."
            )
        if self.tau is not None and dim == 1:
            raise ValueError(
                "With one feature and a given tau, u is +1 or −1, which a continuous sampler "
                "cannot move between. Learn tau, or use fit_map."
            )

    def build_priors(self, h: RadialDensity | None, dim: int) -> dict[str, dist.Distribution]:
        """Return the prior of each learned parameter. `h` has its initial parameter values.

        A given prior of "w" replaces that of "tau".
        """
        if self.priors is None:
            return {}
        priors, given = self.likelihood.build_default_priors(h, dim), self.priors.to_dict()
        if h is not None and (names := self.learned_h_parameters):
            priors |= h.build_default_priors()
            given |= {n: _validate_h_prior(h, n, given[n]) for n in names if n in given}
        priors |= given
        if "w" in priors:
            priors.pop("tau", None)
            priors["w"] = expand_weight_prior(priors["w"], dim)
        return {name: priors[name] for name in ("w", *self.learned) if name in priors}


def validate_spec(
    dim: int, h: Any, tau: Any, omega: Any, offset: Any, priors: Priors | None
) -> ModelSpec:
    """Validate the model arguments of a fit to `dim` features, and resolve each "auto"."""
    if h is not None:
        validate_base_density(h, dim)
        if h.is_singular:
            raise ValueError(
                "h is singular, so w is undetermined in its null space. Leave h out, or drop the "
                "features that are constant or collinear."
            )
        if not h.learned_parameters and h.batch_shape:
            raise ValueError(f"h must have scalar parameters, but has batch shape {h.batch_shape}.")
    likelihood = select_likelihood(h, tau)
    is_auto = [isinstance(value, str) and value == "auto" for value in (omega, offset)]
    default_omega, default_offset = likelihood.get_defaults(tau, has_priors=priors is not None)
    omega, offset = default_omega if is_auto[0] else omega, default_offset if is_auto[1] else offset
    spec = ModelSpec(
        likelihood,
        h,
        _validate_optional(validate_positive, "tau", tau),
        _validate_optional(validate_fraction, "omega", omega),
        _validate_optional(validate_finite, "offset", offset),
        priors,
        all(is_auto) and offset is not None and getattr(priors, "omega", None) is None,
    )
    if spec.lacks_normalizer and omega is None:
        raise ValueError("Learning omega at a given tau needs the normalizer: pass h as well.")
    if not isinstance(priors, Priors | None):
        raise TypeError(f"priors must be a probsvm.Priors, but got {priors!r}.")
    if spec.has_weight_prior and tau is not None:
        raise ValueError(f"Priors.w makes tau = ‖w‖ random, but tau={tau} fixes it. Drop one.")
    for name in (priors or Priors()).to_dict():
        if name not in ("w", *spec.learned) or spec.lacks_normalizer:
            is_argument = name in ("tau", "omega", "offset")
            argument = f"{name}=None" if is_argument else f"an h that has {name}=None"
            raise ValueError(
                f"A prior is given for {name}, but it would not be used. Learn {name} with "
                f"{argument} (and with h, if tau is given), or drop the prior."
            )
    return spec


def _validate_h_prior(h: RadialDensity, name: str, prior: dist.Distribution) -> dist.Distribution:
    """Return `prior` as one distribution of the whole parameter `name` of the initial `h`."""
    if prior.shape() != (shape := h.get_parameter(name).shape):
        raise ValueError(
            f"The prior of {name} has shape {prior.shape()}, but {name} has shape {shape}. For a "
            "GaussianScaleMixture, set component_count to match."
        )
    lower, upper = get_support_bounds(prior)
    if shape and (lower > 0 or upper < inf):
        raise ValueError(f"The prior of the vector {name} must have no bound other than 0.")
    return prior.to_event(len(prior.batch_shape))


def _validate_optional(validate: Callable[..., Any], name: str, value: Any) -> float | None:
    if value is None:
        return None
    if (array := validate(name, value)).ndim:
        raise ValueError(f"{name} must be one number or None, but has shape {array.shape}.")
    return float(array)
