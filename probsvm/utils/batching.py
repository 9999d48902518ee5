"""Compiled JAX functions on NumPy arrays of any length, in float64."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def get_host_device() -> Any:
    """Return the CPU, which compiles and starts a small function much faster than a GPU."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS excludes it.
        return jax.local_devices()[0]


def map_in_batches(function: Callable[..., Any], batch_size: int, *arrays: np.ndarray) -> Any:
    """Apply `function` along the first axis. The last batch is padded, so that it compiles once.

    It runs on the CPU, unless it has an argument that is committed to another device.
    """
    count = len(arrays[0])
    index = np.arange(-(-count // batch_size) * batch_size).reshape(-1, batch_size)
    batches = (array.take(index, axis=0, mode="clip") for array in arrays)
    with jax.enable_x64(True), jax.default_device(get_host_device()):
        results = [function(*batch) for batch in zip(*batches, strict=True)]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)
