"""The prior on a learned ω, in the form that Newton's method takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

CONCENTRATION = 2.0
"""Both parameters of the default Beta prior."""
BOUND_MARGIN = 1e-3
"""A learned ω stays this far inside its range."""
_DIFFERENCE_STEP = 1e-4


def compute_beta_penalty(omegas: Any) -> Any:
    """Return the negative log density of the default prior, relative to that at ω = ½."""
    return (1 - CONCENTRATION) * omegas.__array_namespace__().log(4 * omegas * (1 - omegas))


@dataclass(frozen=True)
class OmegaPrior:
    """A negative log density `penalty`, which maps arrays to arrays, on (`lower`, `upper`)."""

    penalty: Callable[[np.ndarray], np.ndarray] = compute_beta_penalty
    lower: float = 0.0
    upper: float = 1.0

    def expand_penalty(self, omega: float) -> tuple[float, float, float]:
        """Return the penalty, its slope and its curvature."""
        step = _DIFFERENCE_STEP * min(omega - self.lower, self.upper - omega) ** 0.5
        below, value, above = self.penalty(omega + step * np.array([-1.0, 0.0, 1.0])).tolist()
        return value, (above - below) / (2 * step), (below + above - 2 * value) / step**2

    def limit_step(self, omega: float, step: float) -> float:
        """Clip a step to the bounds, and to half the distance to 0 or 1, where a slope vanishes."""
        lower = max(self.lower + BOUND_MARGIN, omega / 2)
        upper = min(self.upper - BOUND_MARGIN, (1 + omega) / 2)
        return min(max(step, lower - omega), upper - omega)
