"""An approximation of the posterior with one component for each mode."""

from typing import Any, NamedTuple, Self

import numpy as np


class Mixture(NamedTuple):
    """Component k is centers[k] + factors[k] @ z, for a nearly normal z: a multivariate Student t.

    Methods take NumPy or JAX arrays unless they say otherwise.

    Attributes
    ----------
    centers : (k, size)
    factors, inverse_factors : (k, size, size)
    log_determinants : (k,)
        Those of `factors`.
    log_weights : (k,)
    """

    centers: Any
    factors: Any
    inverse_factors: Any
    log_determinants: Any
    log_weights: Any

    @classmethod
    def from_components(cls, centers: Any, factors: Any, weights: Any = None) -> Self:
        """Build a mixture of NumPy arrays. The weights are equal by default."""
        centers, factors = np.array(centers), np.array(factors)
        weights = np.ones(len(centers)) if weights is None else weights
        log_determinants, log_weights = (
            np.linalg.slogdet(factors)[1],
            np.log(weights / sum(weights)),
        )
        return cls(centers, factors, np.linalg.inv(factors), log_determinants, log_weights)

    @property
    def df(self) -> int:
        """Polynomial tails dominate the likelihood's exponential ones, and cost little."""
        return 6 + 3 * self.centers.shape[1]

    def to_positions(self, z: np.ndarray, components: np.ndarray) -> np.ndarray:
        """Map NumPy points z (..., size) to positions, each by its component (...)."""
        positions = np.empty_like(z)
        for index, (center, factor) in enumerate(zip(self.centers, self.factors, strict=True)):
            is_member = components == index
            positions[is_member] = center + z[is_member] @ factor.T
        return positions

    def draw_positions(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one NumPy position from each of `components` (count,)."""
        z = rng.standard_normal((len(components), self.centers.shape[1]))
        z /= np.sqrt(rng.chisquare(self.df, (len(components), 1)) / self.df)
        return self.to_positions(z, components)

    def compute_log_densities(self, positions: Any) -> Any:
        """Return unnormalized log joint densities (k, count) of positions (count, size)."""
        xp, size = positions.__array_namespace__(), positions.shape[1]
        z = (positions - self.centers[:, None]) @ self.inverse_factors.mT
        log_kernels = -(self.df + size) / 2 * xp.log1p(xp.vecdot(z, z) / self.df)
        return log_kernels + (self.log_weights - self.log_determinants)[:, None]

    def pad(self, multiple: int) -> Self:
        """Append components of weight 0 to NumPy arrays, up to a multiple of `multiple`."""
        count = len(self.centers)
        index = np.arange(count + -count % multiple)
        padded = type(self)(*(array[index % count] for array in self))
        return padded._replace(log_weights=np.where(index < count, padded.log_weights, -np.inf))
