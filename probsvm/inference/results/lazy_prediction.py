"""Predictions for a Dask array or data frame, as a Dask collection that is not yet computed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from typing import Any, cast

import numpy as np
import pandas as pd

from probsvm.data.columns import ColumnEncoder
from probsvm.linalg.partitions import PartitionedRows
from probsvm.utils.dask_input import is_dask_collection


def accept_dask[Method: Callable[..., Any]](method: Method) -> Method:
    """Decorate a method of `Fit` that predicts the rows X, so that it is lazy for Dask input."""

    @wraps(method)
    def predict(fit: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask_collection(X):
            return method(fit, X, *args, **kwargs)
        # The row model can hold training rows, which the workers do not need.
        bound_method = getattr(replace(fit, row_model=None), method.__name__)
        return predict_lazily(partial(_call_with_rows, bound_method, args, kwargs), X, fit.columns)

    return cast(Method, predict)


def predict_lazily(predict: Callable[[Any], Any], X: Any, columns: ColumnEncoder) -> Any:
    """Map `predict`, which reads rows by `columns`, over the partitions of X.

    The result is a Dask data frame if `predict` returns a data frame, and otherwise a Dask array.
    """
    rows = PartitionedRows.from_dask(X)
    # One row of encoded features validates the other arguments, and shows the result's type.
    features = np.zeros((1, len(columns.names) if columns.names else columns.input_count))
    empty = predict(pd.DataFrame(features, columns=columns.names) if columns.names else features)[
        :0
    ]
    tasks = rows.build_tasks(partial(_predict_partition, predict, empty))
    if isinstance(empty, pd.DataFrame):
        import dask.dataframe as dd

        meta = empty.set_axis(X._meta.index) if hasattr(X, "columns") else empty
        return dd.from_delayed(tasks, meta, verify_meta=False)
    import dask.array as da

    row_counts = rows.row_counts or [np.nan] * len(tasks)
    chunks = [
        da.from_delayed(task, (row_count, *empty.shape[1:]), meta=empty)
        for task, row_count in zip(tasks, row_counts, strict=True)
    ]
    return da.concatenate(chunks)


def _call_with_rows(method: Callable[..., Any], args: tuple, kwargs: dict, X: Any) -> Any:
    return method(X, *args, **kwargs)


def _predict_partition(predict: Callable[[Any], Any], empty: Any, partition: Any) -> Any:
    return predict(partition) if partition.shape[0] else empty
