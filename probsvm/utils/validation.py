"""Range validation of concrete parameter values. Each error message starts with `name`."""

from typing import Any

import numpy as np


def validate_positive(name: str, value: Any) -> np.ndarray:
    """Return `value` as a float64 array, or raise unless every element is positive and finite."""
    return _validate_interval(name, value, 0, np.inf, "be positive and finite")


def validate_fraction(name: str, value: Any) -> np.ndarray:
    """Return `value` as a float64 array, or raise unless every element is in (0, 1)."""
    return _validate_interval(name, value, 0, 1, "lie strictly between 0 and 1")


def validate_finite(name: str, value: Any) -> np.ndarray:
    """Return `value` as a float64 array, or raise unless every element is finite."""
    return _validate_interval(name, value, -np.inf, np.inf, "be finite")


def validate_integer(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int, or raise unless it is an integer of at least `minimum`."""
    if not isinstance(value, int | np.integer) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, but got {value!r}.")
    return int(value)


def _validate_interval(name: str, value: Any, low: float, high: float, rule: str) -> np.ndarray:
    if value is None:
        raise TypeError(f"{name} must be a number here: it cannot be learned.")
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number, but got {value!r}.") from None
    is_outside = ~((array > low) & (array < high))
    if is_outside.any():
        raise ValueError(f"{name} must {rule}, but got {array[is_outside][0]:g}.")
    return array
