"""The ε-insensitive loss as a normalized noise distribution.

Each formula takes the array library as an argument, so it serves NumPy and JAX alike.
"""

from dataclasses import dataclass
from math import pi, sqrt
from typing import Any

import numpy as np
import scipy.special

from probsvm.models.links import Array
from probsvm.serialization.schemas import declare_schema


@declare_schema("Tube", "scale epsilon quadratic")
@dataclass(frozen=True)
class Tube:
    """Noise r whose density is constant on the tube [−ε, ε], and decays outside it.

    With e = (|r| − ε) / scale, the decay is exp(−e), or exp(−e²/2) if `quadratic`. At ε = 0 these
    are the Laplace and the normal distribution.
    """

    scale: Array
    epsilon: Array
    quadratic: bool

    @property
    def normalizer(self) -> Array:
        return 2 * (self.epsilon + self._tail_area)

    @property
    def variance(self) -> Array:
        s, epsilon = self.scale, self.epsilon
        # These are moments of |r| − ε, given that r lies outside the tube.
        mean, mean_square = (2 * s / sqrt(2 * pi), s**2) if self.quadratic else (s, 2 * s**2)
        tail_moment = self._tail_area * (epsilon**2 + 2 * epsilon * mean + mean_square)
        return 2 * (epsilon**3 / 3 + tail_moment) / self.normalizer

    def compute_log_density(self, noise: Array, xp: Any = np) -> Array:
        """Return the normalized log density of `noise`."""
        excess = xp.maximum(xp.abs(noise) - self.epsilon, 0) / self.scale
        return -(excess**2 / 2 if self.quadratic else excess) - xp.log(self.normalizer)

    def compute_survival(self, r: Array, xp: Any = np, special: Any = scipy.special) -> Array:
        """Return the probability that the noise exceeds `r`, for r ≥ 0."""
        excess = xp.maximum(r - self.epsilon, 0) / self.scale
        fraction = 2 * special.ndtr(-excess) if self.quadratic else xp.exp(-excess)
        return (xp.maximum(self.epsilon - r, 0) + self._tail_area * fraction) / self.normalizer

    def compute_inverse_survival(
        self, p: Array, xp: Any = np, special: Any = scipy.special
    ) -> Array:
        """Return the inverse of `compute_survival`, for a probability `p` of at most ½."""
        area = p * self.normalizer
        fraction = xp.minimum(area / self._tail_area, 1)
        excess = -special.ndtri(fraction / 2) if self.quadratic else -xp.log(fraction)
        return self.epsilon + self.scale * excess - xp.maximum(area - self._tail_area, 0)

    @property
    def _tail_area(self) -> Array:
        """The integral of the unnormalized density over r > ε."""
        return self.scale * (sqrt(2 * pi) / 2 if self.quadratic else 1.0)
