"""Category labels and dtypes of pandas as plain data, which a file can store."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from probsvm.serialization.schemas import declare_schema


@declare_schema("Labels", "values dtype")
@dataclass(frozen=True, eq=False)
class Labels:
    """A pandas index of any dtype.

    Attributes
    ----------
    values : ndarray
        Python scalars. Times and periods are ticks, and intervals are their bounds in two rows.
    dtype : str
    """

    values: np.ndarray
    dtype: str

    def build_index(self) -> pd.Index:
        """Return the index that `pack_labels` converted."""
        dtype = pd.api.types.pandas_dtype(self.dtype)
        if isinstance(dtype, pd.IntervalDtype):
            left, right = (Labels(row, str(dtype.subtype)).build_index() for row in self.values)
            return pd.IntervalIndex.from_arrays(left, right, dtype.closed)
        if isinstance(dtype, pd.PeriodDtype):
            return pd.PeriodIndex.from_ordinals(self.values.astype(np.int64), freq=dtype.freq)
        return pd.Index(self.values.astype(np.int64) if dtype.kind in "mM" else self.values, dtype)


def pack_labels(index: pd.Index) -> Labels:
    """Convert an index. Objects other than numbers, booleans and text become text."""
    if isinstance(index, pd.IntervalIndex):
        values = np.array([pack_labels(bounds).values for bounds in (index.left, index.right)])
    else:
        items = index.asi8 if index.dtype.kind in "mM" or type(index) is pd.PeriodIndex else index
        values = np.array([_to_scalar(item) for item in items.tolist()], object)
    return Labels(values, describe_dtype(index.dtype))


def _to_scalar(item: Any) -> Any:
    item = item.item() if isinstance(item, np.generic) else item
    return item if type(item) in (bool, int, float, str) else str(item)


def describe_dtype(dtype: Any) -> str:
    """Return text from which pandas rebuilds `dtype`. A time zone that has no name becomes UTC."""
    try:
        pd.api.types.pandas_dtype(str(dtype))
    except (TypeError, ValueError):
        return f"datetime64[{dtype.unit}, UTC]" if dtype.kind == "M" else "object"
    return str(dtype)
