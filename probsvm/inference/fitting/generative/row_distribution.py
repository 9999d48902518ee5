"""The distribution of the rows of a conditional fit, which is learned only if it is used."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from probsvm.data.dataset import Dataset
from probsvm.data.frames import concatenate_rows, convert_to_pandas
from probsvm.inference.results.fit import Fit
from probsvm.linalg.matrix import take_rows
from probsvm.linalg.partitions import PartitionedRows
from probsvm.linalg.subsampling import select_spaced_indices
from probsvm.row_model.fitting import MAX_COLUMNS, fit_row_model
from probsvm.serialization.deferred import Deferred

_MAX_COPIED_ENTRIES = 2**23
"""The size (64 MB) of the sample of an array or a Dask collection that a fit keeps."""


def attach_row_model(fit: Fit, X: Any, dataset: Dataset) -> Fit:
    """Return `fit` with a deferred row model of the user's table X, if it can have one."""
    if fit.get_likelihood().models_features or issparse(X):
        return fit
    table: Any
    if isinstance(dataset.X, PartitionedRows):
        table = replace(dataset.X, transforms=(), column_count=X.shape[1])
    else:
        table = convert_to_pandas(X)
        table = table if isinstance(table, pd.DataFrame) else np.asarray(table)
    if table.shape[1] > MAX_COLUMNS:
        return fit
    is_positive, weights = dataset.signs > 0, dataset.sample_weights.copy()
    if isinstance(table, pd.DataFrame):
        # Copy-on-write isolates this view from later changes, at no cost.
        table = table.copy(deep=False)
    else:
        class_size, parts = _MAX_COPIED_ENTRIES // table.shape[1] // 2, []
        for mask in (is_positive, ~is_positive):
            members = np.flatnonzero(mask & (weights > 0))
            parts.append(members[select_spaced_indices(len(members), class_size)])
            weights[parts[-1]] *= weights[members].sum() / weights[parts[-1]].sum()
        index = np.sort(np.concatenate(parts))
        is_positive, weights = is_positive[index], weights[index]
        is_dask_frame = hasattr(X, "columns")
        table = (
            table.fetch_rows(index, concatenate_rows) if is_dask_frame else take_rows(table, index)
        )
        if issparse(table):
            return fit
    return replace(fit, row_model=Deferred(partial(fit_row_model, table, is_positive, weights)))
