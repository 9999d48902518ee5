"""Validation of the labeled rows on which a fitted model is evaluated."""

from typing import Any

import numpy as np
import pandas as pd

from probsvm.data.cells import format_items
from probsvm.data.dataset import validate_labels, validate_row_alignment, validate_weights


def validate_evaluation_data(
    X: Any, y: Any, sample_weight: Any, classes: np.ndarray, positive_index: int
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return the rows of positive weight, not yet encoded, with their signs and weights."""
    labels = validate_labels(y)
    weights = validate_weights(sample_weight, len(labels))
    X = validate_row_alignment(X, y, sample_weight)
    X = X if hasattr(X, "shape") else np.asarray(X)
    if not weights.all():
        X, labels, weights = X[weights > 0], labels[weights > 0], weights[weights > 0]
    known = classes.tolist()
    if unknown := [label for label in pd.unique(labels).tolist() if label not in known]:
        raise ValueError(
            f"y contains {format_items(unknown)}, but the model's labels are {format_items(known)}."
        )
    return X, np.where(labels == classes[positive_index], 1.0, -1.0), weights


def are_frequency_weights(weights: np.ndarray) -> bool:
    """Return whether the weights are integers, which count repeated rows. Others are relative."""
    return bool(np.all(weights % 1 == 0))


def to_effective_counts(weights: np.ndarray) -> np.ndarray:
    """Convert weights to counts of independent rows. Relative weights then sum to (Σw)² / Σw²."""
    if are_frequency_weights(weights):
        return weights
    relative = weights / weights.max()
    return relative * relative.sum() / (relative @ relative)
