"""Conversion of synthetic features to a table's integers, categories, dates and missing values.

h is continuous, so it draws a 0/1 feature as a real number whose mean is the fraction of ones. That
fraction of the rows, those with the largest values, is set to one. Integer columns keep their mean
in the same way.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from probsvm.data.columns import ColumnEncoder
from probsvm.data.encoding import Encoding
from probsvm.inference.results.fit import Fit

_SHIFT_SAMPLE_SIZE = 2**15
"""The number of rows from which the shift of an integer column is estimated."""
_OFFSET_STEP = 1e-4
"""The step of a central difference."""


def needs_decoding(columns: ColumnEncoder) -> bool:
    """Return whether the input columns differ from real-valued features."""
    return bool(columns.encodings or columns.integer_ranges or columns.sentinels)


def decode_features(features: np.ndarray, fit: Fit) -> pd.DataFrame:
    """Return the table for features that were drawn from the fit."""
    columns, bias = fit.columns, _compute_mean_bias(fit)
    table, start, averages = {}, 0, np.asarray(columns.averages)
    names = columns.input_names or map(str, range(columns.input_count))
    for encoding in columns.encodings or map(Encoding, names):
        span = slice(start, start + len(encoding.feature_names))
        bounds, mean = columns.integer_ranges.get(encoding.name), averages[start]
        sentinels = _decode_sentinels(columns, start, features, bias)
        table[encoding.name] = _decode_column(
            encoding, features[:, span], bias[span], bounds, mean, sentinels
        )
        start = span.stop
    return pd.DataFrame(table)


def _compute_mean_bias(fit: Fit) -> np.ndarray:
    """Return the model's mean row minus the data's, for an h fitted to match the class rate."""
    if fit.h is None or fit.get_likelihood().models_features:
        return np.zeros(len(fit.w))
    loc, scale_tril = fit.h.get_affine_map(len(fit.w))
    offsets = fit.unit_offset + np.array([-_OFFSET_STEP, _OFFSET_STEP])
    log_integrals = fit.build_evaluator().compute_log_integrals(fit.unit_tau, fit.omega, offsets)
    # Tilting a normal density shifts its mean by Σw times the log total's derivative in the offset.
    slope = np.diff(np.logaddexp(*log_integrals)) / (2 * _OFFSET_STEP)
    return loc + scale_tril @ (fit.w @ scale_tril) * slope - fit.columns.averages


def _decode_sentinels(
    columns: ColumnEncoder, index: int, features: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    """Return each row's sentinel value in the feature `index`, or NaN if it has none."""
    if not columns.sentinels or index not in columns.sentinels.index:
        return np.full(len(features), np.nan)
    # The indicators are the last features, so these indices are negative.
    selected = np.flatnonzero(columns.sentinels.index == index) - len(columns.sentinels.index)
    codes = _assign_categories(_prepend_complement(features[:, selected] - bias[selected]))
    return np.append(np.nan, columns.sentinels.values[selected])[codes]


def _decode_column(
    encoding: Encoding,
    features: np.ndarray,
    bias: np.ndarray,
    bounds: Any,
    mean: float,
    sentinels: np.ndarray,
) -> pd.Series:
    indicators, is_missing = features - bias, np.zeros(len(features), bool)
    if encoding.has_missing_indicator:
        is_missing = _assign_categories(_prepend_complement(indicators[:, -1:])) == 1
        indicators = indicators[:, :-1]
    values: Any = features[:, 0]
    is_sentinel = ~np.isnan(sentinels)
    if (is_imputed := is_missing | is_sentinel).any():
        # h was fitted to mean-imputed values, which have a smaller variance.
        values = values.mean() + (values - values.mean()) / np.sqrt(np.mean(~is_imputed) or 1.0)
    if bounds and encoding.kind == "number":
        values = _round_to_mean(values, np.array(bounds), mean)
    values = values.copy()
    values[is_sentinel] = sentinels[is_sentinel]
    if encoding.kind == "date":
        values = (values * 86_400).round().astype(np.int64).astype("datetime64[s]")
    elif encoding.kind == "category":
        is_binary = indicators.shape[1] < len(encoding.categories)
        codes = _assign_categories(_prepend_complement(indicators) if is_binary else indicators)
        categories = pd.Index(encoding.categories)
        labels = pd.to_numeric(categories) if encoding.has_numeric_categories else categories
        values = pd.Categorical(labels[codes], labels.sort_values())
    return pd.Series(values).mask(is_missing)


def _round_to_mean(values: np.ndarray, bounds: np.ndarray, mean: float) -> np.ndarray:
    """Round to integers within `bounds`, after a shift that gives the result this `mean`."""
    sample, (low, high) = values[:_SHIFT_SAMPLE_SIZE], bounds.astype(float)
    mean = np.clip(mean, low, high)
    shift = brentq(
        lambda shift: np.mean((sample + shift).round().clip(low, high) - mean),
        low - sample.max() - 1,
        high - sample.min() + 1,
        xtol=1e-3,
        disp=False,
    )
    return (values + shift).round().clip(low, high).astype(bounds.dtype)


def _prepend_complement(indicators: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - indicators.sum(axis=1), indicators])


def _assign_categories(indicators: np.ndarray) -> np.ndarray:
    """Assign each row a column index of `indicators` (m, k), starting with the rarest category."""
    fractions = indicators.mean(axis=0).clip(min=0)
    order = np.argsort(fractions)
    totals = np.round(len(indicators) * np.cumsum(fractions[order]) / fractions.sum()).astype(int)
    codes, unassigned = np.empty(len(indicators), int), np.arange(len(indicators))
    for column, count in zip(order, np.diff(totals, prepend=0), strict=True):
        if count:
            ranked = unassigned[np.argpartition(-indicators[unassigned, column], count - 1)]
            codes[ranked[:count]], unassigned = column, ranked[count:]
    return codes
