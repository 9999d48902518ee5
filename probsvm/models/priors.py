"""Priors on the parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import inf
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, biject_to, constraints

from probsvm.models.joint import compute_norm
from probsvm.models.piecewise import compute_log_sphere_area


@dataclass(frozen=True)
class Priors:
    """NumPyro distributions for the parameters that a fit learns. None selects the default.

    The direction u is uniform on the sphere. Below, σ is the typical magnitude of ⟨u, x⟩ under h.

    Parameters
    ----------
    tau : Distribution, optional
        By default τσ is LogNormal(log 2, 1.25). With an elliptical h this is the prior of the
        dimensionless ‖Lᵀw‖. Without h, the default is instead a Gaussian prior on the weights of
        the scaled columns, whose scale maximizes the evidence.
    omega : Distribution, optional
        Beta(2, 2) by default.
    offset : Distribution, optional
        Normal(0, 10) by default. Without h, it is the prior of the score at the mean row.
    scale : Distribution, optional
        For a learned `scale` of h. By default LogNormal(log s, 2), where s is the data's scale.
    h : mapping of str to Distribution, optional
        The priors of any learned parameters of h, by field name, such as `{"df": Gamma(2, 0.5)}`.
        Each has the shape of its parameter. The class of h describes the defaults.
    w : Distribution, optional
        A continuous prior on the weights, in the units of X, in place of those on τ and u. A
        scalar distribution applies to each weight. Otherwise its shape is (n,), for the n encoded
        features in `Fit.w`. Its support may be constrained, but must have n dimensions.

    Examples
    --------
    >>> from numpyro.distributions import Beta, LogNormal
    >>> priors = ps.Priors(tau=LogNormal(1.0, 0.5), omega=Beta(5.0, 5.0))
    >>> print(priors.omega.mean, priors.offset)
    0.5 None
    >>> from numpyro.distributions import Laplace
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0, 0.0]), 200, seed=0)
    >>> ps.fit_map(X, y, priors=ps.Priors(w=Laplace(0.0, 0.1))).w != 0
    array([ True, False, False])
    """

    tau: Distribution | None = None
    omega: Distribution | None = None
    offset: Distribution | None = None
    scale: Distribution | None = None
    h: Mapping[str, Distribution] | None = None
    w: Distribution | None = None

    def __post_init__(self) -> None:
        named = self._get_named_priors()
        for name, prior in named.items():
            if name == "w":
                _validate_weight_prior(prior)
            elif not (isinstance(prior, Distribution) and prior.shape() == ()):
                raise TypeError(
                    f"Priors.{name} must be a scalar NumPyro distribution, but got "
                    f"{prior!r}. To fix a parameter, pass it to the fit itself."
                )
        if self.w is not None and self.tau is not None:
            raise ValueError("Priors.w determines the prior of tau = ‖w‖. Give w or tau, not both.")
        h = {} if self.h is None else self.h
        if not (isinstance(h, Mapping) and all(isinstance(p, Distribution) for p in h.values())):
            raise TypeError(
                f"Priors.h must map parameter names to NumPyro distributions, but got {h!r}."
            )
        if duplicates := named.keys() & h.keys():
            raise ValueError(f"{duplicates.pop()} has a prior both in Priors.h and as an argument.")

    def to_dict(self) -> dict[str, Distribution]:
        """Return the given priors, those in `h` included, by parameter name."""
        return self._get_named_priors() | dict(self.h or {})

    def _get_named_priors(self) -> dict[str, Any]:
        priors = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: p for name, p in priors.items() if p is not None and name != "h"}


def _validate_weight_prior(prior: Any) -> None:
    if not isinstance(prior, Distribution):
        raise TypeError(f"Priors.w must be a NumPyro distribution, but got {prior!r}.")
    if len(shape := prior.shape()) > 1:
        raise ValueError(f"Priors.w must have shape () or (features,), but has shape {shape}.")
    try:
        has_density = biject_to(prior.support).inverse_shape(shape) == shape
    except NotImplementedError:
        has_density = False
    if not has_density:
        raise ValueError(
            f"Priors.w must be continuous, with one degree of freedom for each weight, but its "
            f"support is {prior.support}. Sample w in a NumPyro model of your own, and pass it to "
            "SVMJoint.from_weights."
        )


def expand_weight_prior(prior: Distribution, dim: int) -> Distribution:
    """Return `Priors.w` as one distribution with event shape (dim,)."""
    if prior.shape() not in ((), (dim,)):
        raise ValueError(
            f"Priors.w has shape {prior.shape()}, but the fit has {dim} features. Categories, "
            "missing values and sentinel values add features: see fit_map(X, y).columns.names."
        )
    return prior if prior.event_shape else prior.expand((dim,)).to_event(1)


def get_support_bounds(prior: Distribution | None) -> tuple[float, float]:
    """Return the lower and upper bound of the support of `prior`, or ±inf where it has none."""
    support = getattr(prior, "support", None)
    support = getattr(support, "base_constraint", support)
    lower, upper = getattr(support, "lower_bound", -inf), getattr(support, "upper_bound", inf)
    return float(np.max(np.asarray(lower))), float(np.min(np.asarray(upper)))


class Isotropic(Distribution):
    """A vector w with a uniform direction, whose norm has the distribution `radius`.

    Its density is p(‖w‖) / ‖w‖ⁿ⁻¹, divided by the area of the unit sphere. Samplers mix better on
    such a w than on a norm and a direction, and `SVMJoint.from_weights` accepts it directly.

    Parameters
    ----------
    radius : Distribution
        The distribution of ‖w‖, with positive support. It determines the batch shape.
    dim : int
        n, the number of components of w.
    validate_args : bool, optional
        Whether NumPyro validates the parameters.

    Examples
    --------
    >>> import jax
    >>> from numpyro.distributions import Uniform
    >>> w = ps.Isotropic(Uniform(2.0, 3.0), dim=4).sample(jax.random.key(0))
    >>> print(w.shape, 2 < np.linalg.norm(w) < 3)
    (4,) True
    """

    support = constraints.real_vector
    pytree_data_fields = ("radius",)

    def __init__(self, radius: Distribution, dim: int, *, validate_args: bool | None = None):
        self.radius = radius
        super().__init__(radius.batch_shape, (dim,), validate_args=validate_args)

    @property
    def has_rsample(self) -> bool:
        return self.radius.has_rsample

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        radius_key, direction_key = jax.random.split(key)
        noise = jax.random.normal(direction_key, self.shape(sample_shape))
        radius = self.radius.sample(radius_key, sample_shape)
        return noise * (radius / compute_norm(noise))[..., None]

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        (dim,), radius = self.event_shape, compute_norm(value)
        log_area = (dim - 1) * jnp.log(radius) + compute_log_sphere_area(dim)
        return self.radius.log_prob(radius) - log_area
