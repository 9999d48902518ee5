"""`ConditionalFitter`: fits the distribution of each column, given the earlier ones."""

import numpy as np
from scipy.special import ndtri

from probsvm.row_model import features as layout
from probsvm.row_model.conditionals import RankConditional, StateConditional
from probsvm.row_model.forest import Forest, fit_forest
from probsvm.row_model.marginal import Marginal
from probsvm.row_model.options import RowModelOptions
from probsvm.row_model.regression import Regression, evaluate_terms, fit_weights, standardize_rows
from probsvm.row_model.trees import TARGET_COUNT

_RESIDUAL_BINS = 256
_MAX_INDICATORS = 32
"""The number of states of one column that can be terms of a regression."""
_ROWS_IN_ALL_TREES = 60_000
_CELLS_IN_ALL_TREES = 1_200_000
"""These two budgets limit the number of trees, and so the time of a fit."""
_MIN_TREES = 2
_MAX_UNEXPLAINED_FRACTION = 0.25
"""A prediction is subtracted if it leaves less than this fraction of the variance."""
_VALUE_SCALE_ADVANTAGE = 0.8
"""A regression of values replaces that of scores if it has less than this multiple of its error."""


class ConditionalFitter:
    """Fits conditionals to the training rows, given the columns that have been added so far."""

    def __init__(self, column_count: int, weights: np.ndarray, options: RowModelOptions) -> None:
        self._features = layout.allocate_features(column_count, len(weights))
        self._weights, self._options = weights / weights.mean(), options
        self._rng = np.random.default_rng(0)
        self._terms = np.empty((0, 2), np.int32)
        self._standardized_terms = np.empty((0, len(weights)), np.float32)
        self._column_count = 0

    def add_column(self, states: np.ndarray, values: np.ndarray, scale: Marginal | None) -> None:
        """Make a column a predictor of the later ones."""
        position, counts = self._column_count, np.bincount(states)
        self._column_count += 1
        layout.write_column(self._features, position, states, values, scale)
        frequent = np.argsort(-counts, kind="stable")[: min(len(counts) - 1, _MAX_INDICATORS)]
        # The weight of a rarer state would disclose the values of its few rows.
        terms = [(position, s) for s in frequent if counts[s] >= self._options.min_leaf_rows]
        if scale and len(scale.knots) > 4:
            terms.append((layout.get_index(self._features, layout.SCORE, position), -1))
        pairs = np.array(terms, np.int32).reshape(-1, 2)
        standardized, _ = standardize_rows(evaluate_terms(self._features, *pairs.T), self._weights)
        start, self._terms = len(self._terms), np.vstack([self._terms, pairs])
        if len(self._terms) > len(self._standardized_terms):
            # Doubling the capacity keeps the copying linear in the number of terms.
            padding = [(0, len(self._terms)), (0, 0)]
            self._standardized_terms = np.pad(self._standardized_terms, padding)
        self._standardized_terms[start : len(self._terms)] = standardized

    def fit_states(self, states: np.ndarray, rates: np.ndarray) -> StateConditional:
        """Fit the distribution of `states`, whose marginal probabilities are `rates`."""
        frequent = np.argsort(-rates, kind="stable")[: min(len(rates) - 1, layout.PREDICTION_COUNT)]
        rows, indicators = np.arange(len(states)), states == frequent[:, None]
        terms = self._rank_terms(rows, indicators)
        regression = self._fit_regression(rows, terms, indicators)
        # Random vectors have the distances of the one-hot vectors, on average over the trees.
        shape = self._count_trees(rows), max(len(rates), TARGET_COUNT), TARGET_COUNT
        embeddings = np.linalg.qr(self._rng.standard_normal(shape)).Q
        forest = self._fit_forest(rows, terms, regression, states, embeddings)
        return StateConditional(regression, forest, rates)

    def fit_ranks(self, rows: np.ndarray, values: np.ndarray, scale: Marginal) -> RankConditional:
        """Fit the distribution of `values`, which belong to `rows`, with marginal `scale`."""
        scores, weights = scale.compute_scores(values), self._weights[rows]
        terms = self._rank_terms(rows, scores[None])
        regression, targets = self._select_scale(rows, terms, scores, scale.scale_values(values))
        predictions = regression.predict(self._features)[0, rows]
        slope = float(np.var(targets - predictions) < _MAX_UNEXPLAINED_FRACTION * np.var(targets))
        residuals = targets - predictions if slope else scores
        bin_count = int(np.clip(len(rows) // 2, 1, _RESIDUAL_BINS))
        bins = np.sort(residuals).searchsorted(residuals) * bin_count // len(rows)
        masses = np.bincount(bins, weights, bin_count)
        centers = np.bincount(bins, weights * residuals, bin_count) / np.where(masses, masses, 1)
        # Cosines of the rank respond to the location, the scale and the shape of a distribution.
        ranks = (np.arange(bin_count)[:, None] + 0.5) / bin_count
        embedding = np.cos(np.pi * ranks * np.arange(1, TARGET_COUNT + 1))
        embeddings = np.tile(embedding, (self._count_trees(rows), 1, 1))
        forest = self._fit_forest(rows, terms, regression, bins, embeddings)
        return RankConditional(regression, slope, forest, centers, self._options.smoothing)

    def _select_scale(
        self, rows: np.ndarray, terms: np.ndarray, scores: np.ndarray, values: np.ndarray
    ) -> tuple[Regression, np.ndarray]:
        """Return the better regression and its targets: scores, or values, as suits a sum."""
        value_terms = terms.copy()
        value_terms[terms[:, 1] < 0, 0] += layout.count_columns(self._features)
        fits, errors = [], []
        for predictors, targets in ((terms, scores), (value_terms, values)):
            regression = self._fit_regression(rows, predictors, targets[None])
            predictions = regression.predict(self._features)[0, rows]
            _, inverse, counts = np.unique(predictions, return_inverse=True, return_counts=True)
            ranks = (np.cumsum(counts) - counts / 2)[inverse]
            fits.append((regression, targets))
            errors.append(np.mean((ndtri(ranks / len(rows)) - scores) ** 2))
        return fits[int(errors[1] < _VALUE_SCALE_ADVANTAGE * errors[0])]

    def _count_trees(self, rows: np.ndarray) -> int:
        budget = min(
            _ROWS_IN_ALL_TREES, _CELLS_IN_ALL_TREES // layout.count_columns(self._features)
        )
        return min(max(budget // len(rows), _MIN_TREES), self._options.max_trees)

    def _rank_terms(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return all terms as (feature, code), with those most correlated with a target first."""
        padded = np.zeros((len(self._weights), len(targets)), np.float32)
        padded[rows] = standardize_rows(targets, self._weights[rows])[0].T
        correlations = self._standardized_terms[: len(self._terms)] @ padded
        return self._terms[np.argsort(-np.abs(correlations).max(axis=1), kind="stable")]

    def _fit_regression(
        self, rows: np.ndarray, terms: np.ndarray, targets: np.ndarray
    ) -> Regression:
        indices, codes = terms[: self._options.max_predictors].T
        values = evaluate_terms(self._features, indices, codes)[:, rows]
        solution = fit_weights(values, targets, self._weights[rows]).astype(np.float32)
        is_used = solution.any(axis=0)
        return Regression(indices[is_used], codes[is_used], solution[:, is_used])

    def _fit_forest(
        self,
        rows: np.ndarray,
        terms: np.ndarray,
        regression: Regression,
        codes: np.ndarray,
        embeddings: np.ndarray,
    ) -> Forest:
        predictions = layout.write_predictions(self._features, regression.predict(self._features))
        predictors = list(dict.fromkeys(terms[:, 0].tolist()))[: self._options.max_predictors]
        candidates = np.array([*predictions[regression.weights.any(axis=1)], *predictors], int)
        is_complete = len(rows) == len(self._weights)
        features = self._features if is_complete else self._features.take(rows, axis=1)
        weights, options = self._weights[rows], self._options
        return fit_forest(features, candidates, codes, weights, embeddings, options, self._rng)
