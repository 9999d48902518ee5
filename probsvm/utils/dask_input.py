"""Detection of Dask input, without importing Dask."""

import sys
from typing import Any


def is_dask_collection(value: Any) -> bool:
    """Return whether `value` is a lazy Dask object. None can exist unless Dask is imported."""
    return "dask" in sys.modules and bool(sys.modules["dask"].is_dask_collection(value))


def reject_dask(*values: Any) -> None:
    """Raise TypeError if a value is a Dask collection, which converting it would load whole."""
    for value in values:
        if is_dask_collection(value):
            raise TypeError(
                f"This call needs its data in memory, but got a Dask {type(value).__name__}. Pass "
                "its .compute(), or a sample. A Dask array or data frame is accepted as X by "
                "fit_map, fit_ml, sample_posterior, predict_posterior and the methods of Fit."
            )
