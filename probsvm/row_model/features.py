"""The layout of the features from which each column is predicted.

The array has one row for each feature: the states of all columns, their normal scores, their values
scaled to [0, 1], and finally the predictions of the current column's regression.
"""

import numpy as np

from probsvm.row_model.marginal import Marginal

PREDICTION_COUNT = 4
STATE, SCORE, VALUE = range(3)


def allocate_features(column_count: int, row_count: int) -> np.ndarray:
    """Return zeros for the features of `column_count` columns."""
    return np.zeros((3 * column_count + PREDICTION_COUNT, row_count), np.float32)


def count_columns(features: np.ndarray) -> int:
    """Return the number of columns, which is also the number of features that contain states."""
    return (len(features) - PREDICTION_COUNT) // 3


def get_index(features: np.ndarray, kind: int, position: int) -> int:
    """Return the index of the `STATE`, `SCORE` or `VALUE` of the column at `position`."""
    return kind * count_columns(features) + position


def write_column(
    features: np.ndarray,
    position: int,
    states: np.ndarray,
    values: np.ndarray,
    scale: Marginal | None,
    indices: np.ndarray | slice = slice(None),
) -> None:
    """Store the features of the column `values[indices]`. Without a `scale`, it has only states."""
    features[get_index(features, STATE, position)] = states
    if scale:
        features[get_index(features, SCORE, position)] = scale.compute_scores(values)[indices]
        features[get_index(features, VALUE, position)] = scale.scale_values(values)[indices]


def write_predictions(features: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Store `predictions` (output_count, m), and return the indices of their features."""
    indices = len(features) - PREDICTION_COUNT + np.arange(len(predictions))
    features[indices] = predictions
    return indices
