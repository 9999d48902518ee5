"""`coef_`: the weights of the encoded features, reduced to one value for each input column."""

import numpy as np

from probsvm.data.columns import ColumnEncoder


class CoefficientsMixin:
    """Derives `coef_` from the `encoded_coef_` that a fit with the linear kernel sets."""

    columns_: ColumnEncoder
    encoded_coef_: np.ndarray

    @property
    def coef_(self) -> np.ndarray:
        """The coefficient of each input column, as scikit-learn's feature selectors expect.

        It is 0 for a dropped column, and the weight for a numeric, date or two-category column.
        For more categories it is the standard deviation of their weights over the training rows.
        An indicator of weight v, which is 1 in a fraction p of those rows, adds its variance
        v² p (1 − p) to the square of that value, whose sign is kept.

        Scores are computed from `encoded_coef_`, which has one weight for each encoded feature.
        """
        if not hasattr(self, "encoded_coef_"):
            raise AttributeError(
                f"{type(self).__name__} has coef_ only after a fit with kernel='linear'."
            )
        return compute_column_coefficients(self.encoded_coef_, self.columns_)


def map_features_to_columns(columns: ColumnEncoder) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's input column index, and whether it is a missing-value indicator."""
    column_index, is_indicator = _map_encoded_features(columns)
    sources = columns.sentinels.index if columns.sentinels else np.zeros(0, dtype=int)
    is_indicator = np.append(is_indicator, np.ones(len(sources), dtype=bool))
    return np.append(column_index, column_index[sources]), is_indicator


def _map_encoded_features(columns: ColumnEncoder) -> tuple[np.ndarray, np.ndarray]:
    """Return `map_features_to_columns` without the sentinels' indicators."""
    if not columns.encodings:
        return np.arange(columns.input_count), np.zeros(columns.input_count, dtype=bool)
    index_by_name = {name: j for j, name in enumerate(columns.input_names or ())}
    widths = [len(encoding.feature_names) for encoding in columns.encodings]
    column_index = np.repeat([index_by_name[e.name] for e in columns.encodings], widths)
    is_indicator = np.zeros(len(column_index), dtype=bool)
    is_indicator[np.cumsum(widths) - 1] = [e.has_missing_indicator for e in columns.encodings]
    return column_index, is_indicator


def compute_column_coefficients(weights: np.ndarray, columns: ColumnEncoder) -> np.ndarray:
    """Reduce `weights` (..., features) to (..., input columns), as `coef_` describes.

    A standard deviation is comparable to the weight of a standardized column. Unlike a norm of the
    weights, it is not dominated by the large, noisy weight of a rare category or indicator.
    """
    column_index, is_indicator = map_features_to_columns(columns)
    if np.array_equal(column_index, np.arange(columns.input_count)):
        return weights

    def sum_by_column(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        totals = np.zeros((*values.shape[:-1], columns.input_count))
        np.add.at(totals.T, column_index[mask], values.T[mask])
        return totals

    is_one_hot = ~is_indicator & (np.bincount(column_index, ~is_indicator)[column_index] > 1)
    # The mean of a one-hot or indicator feature is the fraction of the rows in which it is 1.
    fractions = np.asarray(columns.averages)
    deviations = weights - sum_by_column(fractions * weights, is_one_hot)[..., column_index]
    variances = sum_by_column(fractions * deviations**2, is_one_hot)
    variances += sum_by_column(fractions * (1 - fractions) * weights**2, is_indicator)
    slopes = sum_by_column(weights, ~is_one_hot & ~is_indicator)
    return np.copysign(np.hypot(slopes, np.sqrt(variances)), slopes)
