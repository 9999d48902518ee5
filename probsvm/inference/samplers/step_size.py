"""The adaptation of the step size, for HMC and NUTS."""

import numpy as np
from scipy.special import ndtri

_MAX_GROWTH = 1.5
"""An acceptance rate near 1 says little about how much longer a step could be."""


def compute_step_factor(acceptance: float, target: float, gain: float = 1.0) -> float:
    """Return the step size's multiplier that moves the rate `acceptance` to `target`.

    The rate is 2Φ(−s/2), where the energy error s grows as step_size^1.5. `gain` is the fraction of
    the implied correction that is applied, on a log scale.
    """
    error_ratio = ndtri(target / 2) / ndtri(np.clip(acceptance, 0.01, 0.99) / 2)
    return min(error_ratio ** (gain * 2 / 3), _MAX_GROWTH)
