"""The unconstrained coordinates in which a fit learns a parameter of h.

They are *log ratios*, which are 0 at the parameter's initial value. Each method takes NumPy or JAX
arrays: one `initial` value, and `log_ratios` of shape (..., k).
"""

from typing import Any


class PositiveTransform:
    """A positive scalar, with the logarithm of its ratio to the initial value."""

    event_dim = 0

    def count_log_ratios(self, size: int) -> int:
        """Return k for a parameter with `size` elements."""
        return size

    def apply(self, initial: Any, log_ratios: Any) -> Any:
        """Return the parameter's value."""
        return initial * log_ratios.__array_namespace__().exp(log_ratios[..., 0])

    def compute_log_jacobian(self, initial: Any, log_ratios: Any) -> Any:
        """Return the log determinant of the Jacobian of `apply`, up to a constant."""
        return log_ratios.sum(axis=-1)


class SimplexTransform(PositiveTransform):
    """Positive weights that sum to 1, with the odds of each against the first."""

    event_dim = 1

    def count_log_ratios(self, size: int) -> int:
        return size - 1

    def apply(self, initial: Any, log_ratios: Any) -> Any:
        xp = log_ratios.__array_namespace__()
        padded = xp.concatenate([xp.zeros((*log_ratios.shape[:-1], 1)), log_ratios], axis=-1)
        weights = initial * xp.exp(padded - padded.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    def compute_log_jacobian(self, initial: Any, log_ratios: Any) -> Any:
        return log_ratios.__array_namespace__().log(self.apply(initial, log_ratios)).sum(axis=-1)


class OrderedTransform(PositiveTransform):
    """Increasing positive values, with the first value and the differences of their logarithms."""

    event_dim = 1

    def apply(self, initial: Any, log_ratios: Any) -> Any:
        return log_ratios.__array_namespace__().exp(self._compute_log_values(initial, log_ratios))

    def compute_log_jacobian(self, initial: Any, log_ratios: Any) -> Any:
        log_values = self._compute_log_values(initial, log_ratios)
        return log_values.sum(axis=-1) + log_ratios[..., 1:].sum(axis=-1)

    def _compute_log_values(self, initial: Any, log_ratios: Any) -> Any:
        xp = log_ratios.__array_namespace__()
        log_initial = xp.log(initial)
        differences = xp.diff(log_initial) * xp.exp(log_ratios[..., 1:])
        terms = xp.concatenate([log_initial[0] + log_ratios[..., :1], differences], axis=-1)
        return xp.cumsum(terms, axis=-1)
