"""Validation of labels, weights and thresholds. Inner functions assume validated input."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from probsvm.data.columns import ColumnEncoder, fit_columns
from probsvm.data.frames import convert_to_pandas
from probsvm.linalg.matrix import Matrix
from probsvm.linalg.partitions import PartitionedRows
from probsvm.utils.dask_input import reject_dask
from probsvm.utils.exceptions import warn_caller
from probsvm.utils.validation import validate_fraction


@dataclass(frozen=True)
class Dataset:
    """Validated two-class training data.

    Attributes
    ----------
    X : ndarray, CSR array or PartitionedRows of shape (m, n)
    signs : ndarray of shape (m,)
        +1.0 for the positive class and −1.0 for the negative class.
    weights : ndarray of shape (m,)
        Nonnegative. A row of weight 0 must be equivalent to a deleted row.
    classes : ndarray of shape (2,)
        The user's labels, sorted.
    positive : int
        The index of the positive class in `classes`.
    columns : ColumnEncoder
        Converts new rows to the features of X.
    unadjusted_weights : ndarray of shape (m,) or None
        The weights before those of rows with outliers were reduced. None means `weights`.
    feature_map : FeatureMap or None
        If not None, X holds these kernel features of the encoded rows.
    """

    X: Matrix
    signs: np.ndarray
    weights: np.ndarray
    classes: np.ndarray
    positive: int
    columns: ColumnEncoder
    unadjusted_weights: np.ndarray | None = None
    feature_map: Any = None

    @property
    def sample_weights(self) -> np.ndarray:
        """The weights (m,) by which results count rows. The objective uses `weights`."""
        return self.weights if self.unadjusted_weights is None else self.unadjusted_weights

    @property
    def is_partitioned(self) -> bool:
        """Whether X is in Dask's partitions, so that no result may hold its rows."""
        return isinstance(self.X, PartitionedRows)

    @property
    def class_rate(self) -> float:
        """The positive class's fraction of `sample_weights`."""
        return float(np.average(self.signs > 0, weights=self.sample_weights))


def validate_dataset(X: Any, y: Any, sample_weight: Any = None, pos_label: Any = None) -> Dataset:
    """Validate and convert the data of a two-class fit."""
    labels = validate_labels(y)
    weights = validate_weights(sample_weight, len(labels))
    matrix, columns = fit_columns(validate_row_alignment(X, y, sample_weight), weights)
    return build_dataset(matrix, columns, labels, weights, pos_label)


def build_dataset(
    matrix: Any, columns: ColumnEncoder, labels: np.ndarray, weights: np.ndarray, pos_label: Any
) -> Dataset:
    """Return the `Dataset` of encoded rows, or raise unless their labels have two classes."""
    classes = np.sort(pd.unique(labels[weights > 0]))
    if len(classes) == 1:
        raise ValueError(f"y contains one class, {classes.tolist()[0]!r}, but a fit needs two.")
    if len(classes) > 2:
        raise ValueError(
            f"y contains {len(classes)} classes, but this model has two. Use BayesianSVC or "
            "ProbabilisticSVC, or fit one class against the rest."
        )
    if pos_label is not None and pos_label not in classes.tolist():
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels {classes.tolist()}.")
    positive_index = 1 if pos_label is None else classes.tolist().index(pos_label)
    signs = np.where(labels == classes[positive_index], 1.0, -1.0)
    return Dataset(matrix, signs, weights, classes, positive_index, columns)


def to_labels(is_positive: np.ndarray, classes: np.ndarray, positive_index: int) -> np.ndarray:
    """Convert a mask of positive rows to the user's labels."""
    return classes[np.where(is_positive, positive_index, 1 - positive_index)]


def to_frequency_weights(weights: Any) -> Any:
    """Convert NumPy or JAX weights to row counts, for a fit with a prior.

    If the nonzero weights have a mean below 1, as when they sum to 1, they are scaled to mean 1.
    """
    return weights / (weights.sum() / (weights > 0).sum()).clip(max=1.0)


def validate_threshold(
    threshold: Any, classes: np.ndarray, positive_index: int
) -> tuple[int, np.ndarray]:
    """Return a threshold's class index and value. A scalar applies to the positive class."""
    labels = classes.tolist()
    by_label = threshold if isinstance(threshold, Mapping) else {labels[positive_index]: threshold}
    if list(by_label) not in (labels[:1], labels[1:]):
        raise ValueError(f"threshold must name one of {labels}, but names {list(by_label)}.")
    [(label, value)] = by_label.items()
    return labels.index(label), validate_fraction("threshold", value)


def count_rows(X: Any) -> int:
    """Count the rows of any input that is accepted as X or y."""
    reject_dask(X)
    X = X if hasattr(X, "shape") else convert_to_pandas(X)
    return X.shape[0] if getattr(X, "shape", ()) else len(np.atleast_1d(np.asarray(X, object)))


def validate_row_alignment(X: Any, y: Any, sample_weight: Any) -> Any:
    """Return X, with any table converted to pandas.

    Raise if X and y differ in length, and warn if a pandas index contradicts the row order.
    """
    rows = convert_to_pandas(X)
    if count_rows(rows) != count_rows(y):
        raise ValueError(f"X has {count_rows(rows)} rows but y has {count_rows(y)}.")
    for name, other in {"y": y, "sample_weight": sample_weight}.items():
        if (
            isinstance(X, pd.DataFrame)
            and isinstance(other, pd.Series | pd.DataFrame)
            and not X.index.equals(other.index)
            and X.index.is_unique
            and other.index.isin(X.index).all()
        ):
            warn_caller(
                f"{name} has the index of X in another order, and they are paired by position. To "
                f"pair them by index, pass {name}.loc[X.index]; otherwise pass {name}.to_numpy()."
            )
    return rows


def convert_to_array(column: Any) -> np.ndarray:
    """Convert a column of any library to NumPy, with NaN or NA for null and masked values."""
    if np.ma.is_masked(column):
        return np.where(column.mask, np.nan, column.data.astype(object))
    return np.asarray(convert_to_pandas(column))


def validate_labels(y: Any) -> np.ndarray:
    """Return y as a vector without missing values. A single column is accepted."""
    labels = convert_to_array(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y must contain one label for each row, but has shape {labels.shape}.")
    if len(labels) == 0:
        raise ValueError("y has no rows.")
    missing = np.flatnonzero(pd.isna(labels))
    if len(missing):
        raise ValueError(
            f"y is missing (NaN) in {len(missing)} rows, first at index {missing[0]}. "
            "Label or drop those rows."
        )
    if labels.dtype == object and len({isinstance(label, str) for label in pd.unique(labels)}) > 1:
        raise ValueError("y mixes text and numbers. Give all labels one type.")
    return labels


def validate_weights(sample_weight: Any, row_count: int) -> np.ndarray:
    """Return `row_count` finite, nonnegative float64 weights."""
    if sample_weight is None:
        return np.ones(row_count)
    weights = convert_to_array(sample_weight)
    weights = np.where(pd.isna(weights), np.nan, weights).astype(np.float64)
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight must have shape ({row_count},), but has {weights.shape}.")
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, so no rows are left to fit.")
    return weights
