"""Helpers for values that JAX may be tracing."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from probsvm.utils.dask_input import reject_dask


def is_concrete(value: Any) -> bool:
    """Return whether `value` contains no tracer of `jit` or `vmap`, so that it can be validated."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def to_jax_floats(value: Any) -> Array:
    """Convert an array-like or a data frame to a JAX float array in the active precision."""
    reject_dask(value)
    if np.ma.is_masked(value):
        raise ValueError("JAX arrays have no mask. Fill or drop the masked values first.")
    # JAX caches the precision of a NumPy array's first conversion, so convert a copy.
    value = np.array(value) if is_concrete(value) and not isinstance(value, Array) else value
    array = jnp.asarray(value)
    return array.astype(jnp.result_type(array, float))


def get_namespace(*values: Any) -> Any:
    """Return `jax.numpy` if `values` contain a JAX array, and else NumPy, which keeps float64."""
    return jnp if any(isinstance(leaf, Array) for leaf in jax.tree.leaves(values)) else np


def to_floats(value: Any) -> Any:
    """Convert an array-like to a new NumPy float array, or to a JAX one if it contains one."""
    return np.array(value, float) if get_namespace(value) is np else to_jax_floats(value)
