"""The values of `SVMJoint`: arrays (..., n + 1) of features followed by a ±1 label."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import constraints

from probsvm.models.tracing import is_concrete, to_jax_floats


class LabeledVector(constraints.ParameterFreeConstraint):
    """Finite features followed by a label of −1 or +1."""

    event_dim = 1

    def __call__(self, x: Any) -> Array:
        return jnp.isfinite(x).all(axis=-1) & (jnp.abs(x[..., -1]) == 1)

    def feasible_like(self, prototype: Any) -> Array:
        return jnp.zeros_like(prototype).at[..., -1].set(1)


def pack(X: Any, y: Any) -> Array:
    """Join features and labels into values of `SVMJoint`.

    Parameters
    ----------
    X : array_like of shape (..., n)
        The features.
    y : array_like of shape (...) or (..., 1)
        The labels: −1/+1, 0/1 or booleans. For other labels pass `y == positive_label`. They
        raise ValueError, or become NaN under `jit`.

    Returns
    -------
    jax.Array of shape (..., n + 1)
        The features, followed by a label of −1 or +1.

    Examples
    --------
    >>> ps.pack([[0.5], [2.0]], [False, True]).tolist()
    [[0.5, -1.0], [2.0, 1.0]]
    """
    X, signs = to_jax_floats(X), to_signs(y)
    if signs.shape == (*X.shape[:-1], 1):
        signs = signs[..., 0]
    if X.ndim == 0 or signs.shape != X.shape[:-1]:
        raise ValueError(
            "X must have shape (..., n) and y one label for each row, but they have shapes "
            f"{X.shape} and {signs.shape}."
        )
    return jnp.concatenate([X, signs[..., None].astype(X.dtype)], axis=-1)


def unpack(value: Any) -> tuple[Array, Array]:
    """Split values of `SVMJoint` into features and labels.

    Parameters
    ----------
    value : array of shape (..., n + 1)
        The result of `pack` or of `SVMJoint.sample`.

    Returns
    -------
    X : array of shape (..., n)
        The features.
    y : array of shape (...)
        The labels, −1 or +1.

    Examples
    --------
    >>> ps.unpack(np.array([[0.5, 2.0, -1.0]]))
    (array([[0.5, 2. ]]), array([-1.]))
    """
    return value[..., :-1], value[..., -1]


def to_signs(y: Any) -> Array:
    """Map the label 1 to +1, and 0 or −1 to −1. An invalid label raises, or is NaN if traced."""
    if is_concrete(y):
        labels = dict.fromkeys(np.ravel(y).tolist()).keys()
        if not (labels <= {-1, 1} or labels <= {0, 1}):
            raise ValueError(
                f"y must contain −1/+1, 0/1 or booleans, but contains {list(labels)[:5]}. For two "
                "other labels, pass y == positive_label. Remove rows whose label is missing."
            )
        y = np.asarray(y, float)
    y = to_jax_floats(y)
    # Beside −1, a 0 is a second or third class, which must not be merged with it.
    is_negative = (y == -1) | ((y == 0) & ~jnp.any(y == -1))
    return jnp.where(y == 1, 1.0, jnp.where(is_negative, -1.0, jnp.nan))
