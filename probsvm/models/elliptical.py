"""An affine transformation of a radial h."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from probsvm.models.base_density import BaseDensity, RadialDensity
from probsvm.models.radial_densities import Gaussian
from probsvm.models.tracing import is_concrete
from probsvm.serialization.schemas import declare_schema
from probsvm.utils import validation


@declare_schema("Elliptical", "base loc scale_tril")
@dataclass(frozen=True, eq=False)
class Elliptical(BaseDensity):
    """The density of x = loc + scale_tril @ z, where z has the radial density `base`.

    The model is then the paper's model on z, with τ' = ‖Lᵀw‖ and b' = b + ⟨w, loc⟩, so the
    normalizer and the class prior depend on the direction u.

    Parameters
    ----------
    base : RadialDensity
    loc : array of shape (..., n)
    scale_tril : array of shape (..., n, n)
        Lower triangular. With a Gaussian base a whole column may be 0: that feature is then
        constant or a linear function of earlier ones, and the density is that of the others.

    Examples
    --------
    >>> h = ps.Elliptical(ps.Gaussian(), loc=[0.0, 5.0], scale_tril=np.eye(2))
    >>> print(ps.class_prior(tau=1.0, omega=0.9, h=h, u=[1, 0]).round(3))
    0.351
    """

    base: RadialDensity
    loc: Any
    scale_tril: Any

    def __post_init__(self) -> None:
        if not isinstance(self.base, RadialDensity):
            raise TypeError(f"base must be a radial h such as Gaussian(), but got {self.base!r}.")
        if names := self.base.learned_parameters:
            raise ValueError(
                f"base has {names[0]}=None, but a fit learns only the parameters of a radial h. "
                "Give a value, or map the rows by the inverse of scale_tril and fit base itself."
            )
        for name in ("loc", "scale_tril"):
            value = getattr(self, name)
            array = (
                validation.validate_finite(name, value)
                if is_concrete(value)
                else jnp.asarray(value)
            )
            object.__setattr__(self, name, array)
        if self.loc.ndim == 0 or self.scale_tril.shape[-2:] != 2 * self.loc.shape[-1:]:
            raise ValueError(
                "loc must have shape (..., n) and scale_tril (..., n, n), but they have "
                f"{self.loc.shape} and {self.scale_tril.shape}."
            )
        if is_concrete(self.scale_tril):
            diagonal = np.diagonal(self.scale_tril, axis1=-2, axis2=-1)
            degenerate = ~self.scale_tril.any(axis=-2) & isinstance(self.base, Gaussian)
            if np.triu(self.scale_tril, 1).any() or not np.all((diagonal > 0) | degenerate):
                raise ValueError(
                    "scale_tril must be lower triangular with a positive diagonal. "
                    "For a covariance matrix S, pass np.linalg.cholesky(S)."
                )

    def __repr__(self) -> str:
        return f"Elliptical({self.base!r}, {self.loc.shape[-1]} features)"

    @property
    def radial(self) -> RadialDensity:
        return self.base

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(
            self.base.batch_shape, self.loc.shape[:-1], self.scale_tril.shape[:-2]
        )

    @property
    def is_singular(self) -> bool:
        return not np.diagonal(self.scale_tril, axis1=-2, axis2=-1).all()

    def validate_dim(self, dim: int) -> None:
        if self.loc.shape[-1] != dim:
            raise ValueError(f"h has {self.loc.shape[-1]} features, but the model has {dim}.")
        super().validate_dim(dim)

    def get_affine_map(self, dim: int) -> tuple[np.ndarray, np.ndarray]:
        return self.loc, self.scale_tril

    def compute_log_density(self, x: Array) -> Array:
        loc, factor = self._get_jax_arrays()
        diagonal = jnp.diagonal(factor, axis1=-2, axis2=-1)
        degenerate = diagonal == 0
        inverse = jnp.linalg.inv(factor + degenerate[..., None] * jnp.eye(x.shape[-1]))
        z = jnp.where(degenerate, 0, jnp.einsum("...ij,...j->...i", inverse, x - loc))
        # A degenerate feature has z = 0, where it would add the peak of a univariate density.
        peak = Gaussian(self.base.length_scale).compute_log_density(jnp.zeros(1))
        log_volume = jnp.log(jnp.where(degenerate, 1, diagonal)).sum(axis=-1)
        return self.base.compute_log_density(z) - log_volume - degenerate.sum(axis=-1) * peak

    def to_unit_score(self, w: Array, offset: Array) -> tuple[Array, Array]:
        loc, factor = self._get_jax_arrays()
        return self.base.to_unit_score(
            jnp.einsum("...ij,...i->...j", factor, w), offset + jnp.sum(w * loc, axis=-1)
        )

    def from_unit(self, z: Array) -> Array:
        loc, factor = self._get_jax_arrays()
        return loc + jnp.einsum("...ij,...j->...i", factor, self.base.from_unit(z))

    def _get_jax_arrays(self) -> tuple[Array, Array]:
        # Copy, because JAX caches the precision in which it first converted a NumPy array.
        return jnp.asarray(self.loc.copy()), jnp.asarray(self.scale_tril.copy())
