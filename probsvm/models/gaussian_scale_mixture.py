"""A finite scale mixture of Gaussians. It approximates any h that is radial in every dimension."""

from dataclasses import dataclass
from math import log, pi
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import transforms
from scipy.ndimage import maximum_filter1d

from probsvm.models.mixture_estimation import estimate_mixture
from probsvm.models.quadrature import build_radius_rule
from probsvm.models.scale_mixture import MixtureProjection, ScaleMixtureDensity, compute_logsumexp
from probsvm.models.tracing import get_namespace, is_concrete, to_floats
from probsvm.models.transforms import OrderedTransform, PositiveTransform, SimplexTransform
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.validation import validate_integer


@declare_schema("GaussianScaleMixture", "weights scales component_count")
@dataclass(frozen=True, eq=False)
class GaussianScaleMixture(ScaleMixtureDensity):
    """The radial density Σₖ weights[k] · N(0, scales[k]² I), with K components.

    Its length scale is the weighted geometric mean s of the scales. Learned scales are increasing,
    which identifies the components. The default priors are Dirichlet(2, …, 2) on the weights,
    LogNormal(log s − 1, 2) on the first scale, with s from the data, and LogNormal(log(2/K), 1) on
    each log(scales[k + 1] / scales[k]).

    Parameters
    ----------
    weights : array of shape (..., K) or None
        Positive; they are normalized to sum to 1. In a fit, None learns them.
    scales : array of shape (..., K) or None
        The standard deviations. In a fit, None learns them.
    component_count : int, optional
        K, if both are learned. By default a fit adds components, up to 16, while each improves the
        BIC of the rows' radii and gains at least 0.001 nats a row. A posterior keeps that K.
        Very heavy tails in many dimensions need more than 16: `StudentT` suits them better.

    Examples
    --------
    >>> h = ps.GaussianScaleMixture(weights=[0.7, 0.3], scales=[1.0, 4.0])
    >>> X, y = ps.sample_dataset(ps.SVMJoint(1.0, 0.5, [1, 1, 0], h), 5000, seed=0)
    >>> fit = ps.fit_map(X, y, h=ps.GaussianScaleMixture(), omega=0.5)
    >>> np.round(fit.h.weights, 1).tolist(), np.round(fit.h.scales).tolist()
    ([0.7, 0.3], [1.0, 4.0])
    """

    weights: Any = None
    scales: Any = None
    component_count: int | None = None
    static_fields = ("component_count",)
    learnable_parameters = ("weights", "scales")
    parameter_transforms: ClassVar[dict[str, PositiveTransform]] = {
        "weights": SimplexTransform(),
        "scales": OrderedTransform(),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        counts = {}
        if self.component_count is not None:
            counts["component_count"] = validate_integer("component_count", self.component_count)
        for name in self.learnable_parameters:
            if (value := getattr(self, name)) is None:
                continue
            array = to_floats(value)
            if array.ndim == 0 or array.shape[-1] == 0:
                raise ValueError(f"{name} must have shape (..., K), with one entry per component.")
            counts[name] = array.shape[-1]
            object.__setattr__(self, name, array)
        if len(set(counts.values())) > 1:
            raise ValueError(f"The numbers of components must be equal, but are {counts}.")

    def __repr__(self) -> str:
        values = [(name, getattr(self, name)) for name in self.learnable_parameters]
        if self.component_count and len(self.learned_parameters) == 2:
            values.append(("component_count", self.component_count))
        # Lists print on one line, and with every digit.
        values = [(name, v.tolist() if isinstance(v, np.ndarray) else v) for name, v in values]
        return f"GaussianScaleMixture({', '.join(f'{name}={v}' for name, v in values)})"

    @property
    def length_scale(self) -> Any:
        self.validate_parameters_given()
        weights, log_scales = self._get_components()
        return get_namespace(weights, log_scales).exp((weights * log_scales).sum(axis=-1))

    def compute_unit_log_density(self, squared_radius: Any, dim: int) -> Any:
        projection = self.get_projection(dim)
        log_weights, log_scales = projection.log_weights, projection.log_scales
        precisions = get_namespace(log_scales).exp(-2 * log_scales)
        terms = (
            log_weights - dim * log_scales - to_floats(squared_radius)[..., None] * precisions / 2
        )
        return compute_logsumexp(terms) - dim / 2 * log(2 * pi)

    def get_projection(self, dim: int) -> MixtureProjection:
        weights, log_scales = self._get_components()
        log_length_scale = (weights * log_scales).sum(axis=-1, keepdims=True)
        return MixtureProjection(get_namespace(weights).log(weights), log_scales - log_length_scale)

    def draw_scales(self, key: Array, shape: tuple[int, ...]) -> Array:
        projection = self.get_projection(1)
        cumulative = jnp.cumsum(jnp.exp(projection.log_weights), axis=-1)[..., :-1]
        is_above = jax.random.uniform(key, shape)[..., None] >= cumulative
        increments = jnp.where(is_above, jnp.diff(projection.log_scales), 0).sum(axis=-1)
        return jnp.exp(projection.log_scales[..., 0] + increments)

    def estimate_parameters(self, squared_radii: Any, weights: Any, dim: int) -> dict[str, Any]:
        if not is_concrete([squared_radii, weights, self]):
            raise ValueError(
                "The default priors of a GaussianScaleMixture are set from the data, but the data "
                "are traced. Pass concrete data, or sample weights and scales in your own model."
            )
        given = [None if v is None else np.array(v) for v in (self.weights, self.scales)]
        count = next((len(v) for v in given if v is not None), self.component_count)
        estimate = estimate_mixture(
            np.asarray(squared_radii), np.asarray(weights), dim, count, *given
        )
        return {name: getattr(estimate, name) for name in self.learned_parameters}

    def build_default_priors(self) -> dict[str, dist.Distribution]:
        count = len(self.scales)
        is_first = np.arange(count) == 0
        loc = np.where(is_first, np.log(self.length_scale) - 1, np.log(2 / count))
        increments = dist.Normal(jnp.asarray(loc), jnp.where(is_first, 2.0, 1.0)).to_event(1)
        to_scales = [transforms.OrderedTransform(), transforms.ExpTransform()]
        return {
            "weights": dist.Dirichlet(jnp.full(count, 2.0)),
            "scales": dist.TransformedDistribution(increments, to_scales),
        }

    def compress_radii(self, squared_radii: Any, weights: Any, dim: int) -> tuple[Any, Any]:
        # Where one component takes over from the next, the log density has a singularity at a
        # distance of π / (dim · log ratio of their scales + log ratio of their weights).
        log_scales = np.sort(self.get_projection(dim).log_scales)
        # Each segment allows for its neighbors' transitions too, since the parameters will move.
        differences = maximum_filter1d(np.pad(np.diff(log_scales), 1), 3)
        widths, breakpoints = 3 / (dim * differences + 8), dim * np.exp(2 * log_scales)
        return build_radius_rule(squared_radii, weights, widths, breakpoints)

    def _get_components(self) -> tuple[Any, Any]:
        """Return the normalized weights and the log scales."""
        weights, scales = map(self.get_parameter, ("weights", "scales"))
        xp = get_namespace(weights, scales)
        return xp.asarray(weights / weights.sum(axis=-1, keepdims=True)), xp.log(scales)
