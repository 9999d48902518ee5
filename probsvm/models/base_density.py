"""The interface of the base density h of eq. 4. Every h is normalized to integrate to 1."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from probsvm.models.piecewise import (
    LogDensity,
    PiecewiseDensity,
    tabulate_projection,
    tabulate_radius,
)
from probsvm.models.projections import (
    ProjectionDistribution,
    TabulatedProjection,
    compute_quantile,
)
from probsvm.models.tracing import is_concrete, to_floats
from probsvm.models.transforms import PositiveTransform
from probsvm.utils.validation import validate_positive

_MAX_LOG_INTEGRAL = 1e-6
"""A tabulated density counts as normalized if its log integral is within this of 0."""


class BaseDensity(ABC):
    """An affine image of a radial density of unit scale. A frozen dataclass and a JAX pytree."""

    is_radial: ClassVar[bool] = False
    static_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that cannot be traced. The others are pytree leaves."""
    learnable_parameters: ClassVar[tuple[str, ...]] = ()
    """The positive fields that a fit learns if they are None."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    @property
    def learned_parameters(self) -> tuple[str, ...]:
        """The learnable fields that are None."""
        return tuple(name for name in self.learnable_parameters if getattr(self, name) is None)

    @property
    def is_singular(self) -> bool:
        """Whether some feature is constant, or a linear function of the others."""
        return False

    @property
    @abstractmethod
    def radial(self) -> "RadialDensity":
        """The underlying radial density."""

    @property
    @abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """The shape to which the parameters broadcast."""

    @abstractmethod
    def get_affine_map(self, dim: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (loc, scale_tril) such that x = loc + scale_tril @ z, with z from `radial`."""

    @abstractmethod
    def compute_log_density(self, x: Array) -> Array:
        """Return log h(x) for x of shape (..., n)."""

    @abstractmethod
    def to_unit_score(self, w: Array, offset: Array) -> tuple[Array, Array]:
        """Return the weights and offset of the same score, for x of unit scale."""

    @abstractmethod
    def from_unit(self, z: Array) -> Array:
        """Map points of unit scale to the user's units."""

    def validate_dim(self, dim: int) -> None:
        """Raise ValueError unless h is an integrable density of `dim` features."""
        self.radial.get_projection(dim)

    @classmethod
    def _get_leaf_names(cls: Any) -> list[str]:
        return [field.name for field in fields(cls) if field.name not in cls.static_fields]

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        leaves = [getattr(self, name) for name in self._get_leaf_names()]
        return leaves, tuple(getattr(self, name) for name in self.static_fields)

    @classmethod
    def _unflatten(cls, static: tuple[Any, ...], leaves: Any) -> Self:
        # JAX rebuilds pytrees from placeholders, which must not be validated.
        h, names = object.__new__(cls), [*cls.static_fields, *cls._get_leaf_names()]
        vars(h).update(zip(names, [*static, *leaves], strict=True))
        return h


class RadialDensity(BaseDensity):
    """The base class of every h that depends only on ‖x‖, as Theorem 1 requires.

    A subclass is a frozen dataclass whose fields are its parameters. It needs a length scale and
    `compute_unit_log_density`. By default the distributions of the radius and of ⟨u, x⟩ are
    tabulated from that density, which requires every shape parameter to be in `static_fields`.
    To trace or learn a shape parameter, override `get_projection` and `draw_radius` instead.

    Attributes
    ----------
    length_scale_field : str
        The field that holds the length scale; "scale" by default.
    static_fields : tuple of str
        The fields that cannot be traced. All other fields must be positive.
    learnable_parameters : tuple of str
        The fields that a fit learns if they are None. `estimate_parameters` gives their initial
        values, and `build_default_priors` their priors.
    parameter_transforms : dict
        The transform of each learnable field that is not a positive scalar.
    projection_depends_on_dim : bool
        Whether the distribution of ⟨u, x⟩ changes with the number of features.

    Examples
    --------
    >>> import math
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class Normal(ps.RadialDensity):
    ...     scale: float = 1.0
    ...
    ...     def compute_unit_log_density(self, squared_radius, dim):
    ...         return -(squared_radius + dim * math.log(2 * math.pi)) / 2
    >>> print(ps.class_prior(1.0, 0.9, Normal(), dim=3).round(3))
    0.351
    """

    is_radial = True
    length_scale_field: ClassVar[str] = "scale"
    projection_depends_on_dim: ClassVar[bool] = True
    parameter_transforms: ClassVar[dict[str, PositiveTransform]] = {}
    _is_profile_normalized: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name in self._get_leaf_names():
            if name not in self.learned_parameters and is_concrete(getattr(self, name)):
                validate_positive(name, getattr(self, name))

    @abstractmethod
    def compute_unit_log_density(self, squared_radius: Any, dim: int) -> Any:
        """Return the normalized log density at unit scale, for a NumPy or a JAX array."""

    @property
    def length_scale(self) -> Any:
        """The length that the unit-scale density treats as 1."""
        self.validate_parameters_given()
        return getattr(self, self.length_scale_field)

    @property
    def tail_exponent(self) -> Any:
        """The α for which P(‖x‖ > r) decays as r^−α, or None to measure it where it is needed."""
        return None

    def validate_parameters_given(self) -> None:
        """Raise ValueError if a parameter is None."""
        if names := self.learned_parameters:
            raise ValueError(f"{self!r} can only be fitted. Give its {names[0]}, or use fit.h.")

    def get_parameter(self, name: str) -> Any:
        """Return the named field as a NumPy or a JAX float array."""
        return to_floats(getattr(self, name))

    def with_parameters(self: Any, values: dict[str, Any]) -> "RadialDensity":
        """Return a copy in which the named fields have these values."""
        return replace(self, **values)

    def get_transform(self, name: str) -> PositiveTransform:
        """Return the coordinates in which a fit learns the named field."""
        return self.parameter_transforms.get(name, PositiveTransform())

    def get_log_ratio_slices(self, names: Sequence[str]) -> dict[str, slice]:
        """Return the entries that each named field has in a vector of log ratios."""
        slices, start = {}, 0
        for name in names:
            count = self.get_transform(name).count_log_ratios(self.get_parameter(name).size)
            slices[name], start = slice(start, start + count), start + count
        return slices

    def count_log_ratios(self, names: Sequence[str]) -> int:
        """Return the number of free scalars in the named fields."""
        return max(
            (entries.stop for entries in self.get_log_ratio_slices(names).values()), default=0
        )

    def apply_log_ratios(self, names: Sequence[str], log_ratios: Any) -> "RadialDensity":
        """Return h with the named fields moved by `log_ratios` (..., k), in NumPy or JAX."""
        values = {
            name: self.get_transform(name).apply(self.get_parameter(name), log_ratios[..., entries])
            for name, entries in self.get_log_ratio_slices(names).items()
        }
        return self.with_parameters(values)

    def estimate_parameters(self, squared_radii: Any, weights: Any, dim: int) -> dict[str, Any]:
        """Return initial values of `learned_parameters`, given the rows' squared radii.

        The length scale starts at the root mean square coordinate. A shape parameter has no units,
        and starts at its field's default, or at 1.
        """
        values = {name: getattr(type(self), name, None) or 1.0 for name in self.learned_parameters}
        if self.length_scale_field in values:
            mean_square = weights @ squared_radii / (weights.sum() * dim)
            values[self.length_scale_field] = mean_square**0.5
        return values

    def build_default_priors(self) -> dict[str, dist.Distribution]:
        """Return the prior of each learnable field, given that this h has the initial values."""
        return {
            name: dist.LogNormal(jnp.log(getattr(self, name)), 2.0)
            for name in self.learnable_parameters
        }

    def compress_radii(self, squared_radii: Any, weights: Any, dim: int) -> tuple[Any, Any]:
        """Return squared radii and weights with the same likelihood of the learned parameters."""
        return squared_radii, weights

    def get_projection(self, dim: int) -> ProjectionDistribution:
        """Return the distribution of ⟨u, x⟩ at unit scale."""
        h = self._drop_leaves()
        get_radius_table(h, dim)  # Validates h in this dimension.
        return _tabulate_projection(h, dim if self.projection_depends_on_dim else 1)

    def draw_radius(self, key: Array, shape: tuple[int, ...], dim: int) -> Array:
        """Draw ‖x‖ at unit scale, by inverting its tabulated distribution function."""
        radius = get_radius_table(self._drop_leaves(), dim)
        return compute_quantile(radius, jax.random.uniform(key, shape))

    def draw_components(self, key: Array, shape: tuple[int, ...], dim: int) -> tuple[Array, Array]:
        """Draw ⟨u, x⟩ and the norm of the component orthogonal to u, at unit scale."""
        radius_key, angle_key = jax.random.split(key)
        radius = self.draw_radius(radius_key, shape, dim)
        first, second = jax.random.uniform(angle_key, (2, *shape))
        # Two coordinates of a point on the sphere have a uniform angle, and their squared norm
        # is Beta(1, (n − 2)/2).
        cosine = jnp.cos(jnp.pi * first)
        if dim == 1:
            cosine = jnp.where(first < 0.5, 1.0, -1.0)
        elif dim > 2:
            cosine *= jnp.sqrt(-jnp.expm1(jnp.log1p(-second) * 2 / (dim - 2)))
        return radius * cosine, radius * jnp.sqrt(1 - cosine**2)

    def scale_orthogonal_noise(self, noise: Array, norm: Array) -> Array:
        """Scale normal noise that is orthogonal to u to a `norm` from `draw_components`."""
        noise_norm = jnp.linalg.norm(noise, axis=-1)
        return noise * (norm / jnp.where(noise_norm > 0, noise_norm, 1))[..., None]

    @property
    def radial(self) -> "RadialDensity":
        return self

    @property
    def batch_shape(self) -> tuple[int, ...]:
        scalar_names = set(self._get_leaf_names()) - set(self.parameter_transforms)
        values = [self.length_scale, *(getattr(self, name) for name in scalar_names)]
        return np.broadcast_shapes(*map(np.shape, values))

    def get_affine_map(self, dim: int) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(dim), np.eye(dim)

    def compute_log_density(self, x: Array) -> Array:
        dim, scale = x.shape[-1], jnp.asarray(self.length_scale)
        squared_radius = jnp.sum((x / scale[..., None]) ** 2, axis=-1)
        return self.compute_unit_log_density(squared_radius, dim) - dim * jnp.log(scale)

    def to_unit_score(self, w: Array, offset: Array) -> tuple[Array, Array]:
        return self.from_unit(w), offset

    def from_unit(self, z: Array) -> Array:
        # A traced scale cannot be validated, and a negative one would act as its absolute value.
        scale = jnp.asarray(self.length_scale)[..., None]
        return z * jnp.where(scale > 0, scale, jnp.nan)

    def _build_log_profile(self, dim: int) -> LogDensity:
        """Return the function from NumPy radii to log h at unit scale, which is tabulated."""
        return lambda radii: self.compute_unit_log_density(radii**2, dim)

    def _drop_leaves(self) -> "RadialDensity":
        """Return a hashable copy that has only the static fields: the cache key of the tables."""
        return jax.tree.map(lambda _: None, self)


@lru_cache(maxsize=64)
def get_radius_table(h: RadialDensity, dim: int) -> PiecewiseDensity:
    """Tabulate the distribution of ‖x‖, for an h whose traceable fields are None."""
    class_name = type(h).__name__
    try:
        table = tabulate_radius(h._build_log_profile(dim), dim)
    except (TypeError, AttributeError) as error:
        if not (names := [name for name in h._get_leaf_names() if name != h.length_scale_field]):
            raise
        raise TypeError(
            f"{class_name} cannot be tabulated, because its shape parameters {names} are not in "
            "static_fields. List them there, or, to trace or learn them, override get_projection "
            "and draw_radius."
        ) from error
    if h._is_profile_normalized and abs(table.log_total) > _MAX_LOG_INTEGRAL:
        raise ValueError(
            f"{class_name}.compute_unit_log_density must be normalized, but for dim={dim} the "
            f"logarithm of its integral is {table.log_total:.7g}. Subtract that constant."
        )
    return table


@lru_cache(maxsize=64)
def _tabulate_projection(h: RadialDensity, dim: int) -> ProjectionDistribution:
    half = tabulate_projection(h._build_log_profile(dim), dim, get_radius_table(h, dim))
    return TabulatedProjection.from_half_density(half)
