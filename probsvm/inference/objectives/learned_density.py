"""The likelihood of the learned parameters of h."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax

from probsvm.inference.objectives.radii import Radii
from probsvm.models.base_density import RadialDensity
from probsvm.models.projections import ProjectionDistribution


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LearnedDensity:
    """A radial h as a function of k `log_ratios`, the coordinates of `models.transforms`.

    Attributes
    ----------
    initial_h
        h at the initial values, where all log ratios are 0.
    squared_radii, weights
        The rows at the initial length scale, after `RadialDensity.compress_radii`.
    initial_log_h
        The log density at each of those radii. Subtracting it keeps the total near 0.
    dim, static_dim
        The number of features. It is static only if h requires that, since a new static value
        triggers a compilation.
    names
        The learned fields of h.
    """

    initial_h: RadialDensity
    squared_radii: Any
    weights: Any
    initial_log_h: Any
    dim: Any
    static_dim: int | None = field(metadata={"static": True})
    names: tuple[str, ...] = field(metadata={"static": True})

    @classmethod
    def from_radii(cls, radii: Radii, names: tuple[str, ...]) -> Self:
        h, dim = radii.h, len(radii.factor)
        squared, weights = h.compress_radii(radii.squared, radii.weights, dim)
        log_h = h.compute_unit_log_density(squared, dim)
        return cls(
            h, squared, weights, log_h, dim, dim if h.projection_depends_on_dim else None, names
        )

    @property
    def slices(self) -> dict[str, slice]:
        """The entries of each learned field in `log_ratios`."""
        return self.initial_h.get_log_ratio_slices(self.names)

    @property
    def learns_shape(self) -> bool:
        """Whether the density at unit scale, and so its projection, depends on `log_ratios`."""
        return self.names != (self.initial_h.length_scale_field,)

    def build_density(self, log_ratios: Any) -> RadialDensity:
        """Return h at `log_ratios` (..., k), a NumPy or a JAX array."""
        return self.initial_h.apply_log_ratios(self.names, log_ratios)

    def build_projection(self, log_ratios: Any) -> ProjectionDistribution:
        """Return the distribution of ⟨u, x⟩ at unit scale, batched as `log_ratios` (..., k) is."""
        return self.build_density(log_ratios).get_projection(self.static_dim or 1)

    def compute_log_likelihood(self, log_ratios: jax.Array) -> jax.Array:
        """Return Σ log h(x) over the rows, minus its initial value."""
        h, dim = self.build_density(log_ratios[..., None, :]), self.static_dim or self.dim
        ratio = h.length_scale / self.initial_h.length_scale
        log_h = h.compute_unit_log_density(self.squared_radii / ratio**2, dim)
        return (log_h - self.initial_log_h - dim * jax.numpy.log(ratio)) @ self.weights

    def compute_log_jacobian(self, log_ratios: Any) -> Any:
        """Return the log Jacobian of the learned fields in `log_ratios`, up to a constant."""
        h = self.initial_h
        return sum(
            h.get_transform(name).compute_log_jacobian(
                h.get_parameter(name), log_ratios[..., entries]
            )
            for name, entries in self.slices.items()
        )
