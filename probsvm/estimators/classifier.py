"""The base class of the classifiers: labels, class weights, coupling, thresholds and priors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils import gen_batches

from probsvm.data.dataset import to_frequency_weights, to_labels, validate_threshold
from probsvm.estimators.base import Estimator
from probsvm.estimators.held_out_rows import collect_held_out_rows
from probsvm.inference.fitting.multiclass import (
    ClassPair,
    couple_pairwise_log_odds,
    iter_class_pairs,
)
from probsvm.inference.results.class_prior import (
    ClassPriorMixin,
    to_log_likelihoods,
    validate_class_prior,
)
from probsvm.inference.results.confusion import Confusion
from probsvm.linalg.matrix import Matrix, take_rows
from probsvm.utils.validation import validate_finite

MAX_CLASSES = 200
_BATCH_ENTRIES = 2**23
"""The maximum of rows × classes² in one batch of predictions."""
_TIE_TOLERANCE = 1e-14
"""Smaller log-odds become 0, or `predict` could disagree with their sign after rounding."""


class Classifier(ClassPriorMixin, ClassifierMixin, Estimator, ABC):
    """A classifier that consists of one binary model for each pair of classes.

    `decision_function` is the final log-odds, and every other prediction derives from it.

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
        The sorted labels, without any class whose rows all have weight 0.
    class_prior_ : ndarray of shape (K,)
        The fraction of the training weight in each class. The probabilities assume this prior
        unless `class_prior` is passed.
    confusion_ : Confusion
        The predictions of held-out training rows, as counts. Not defined without such rows.
    """

    class_weight: Mapping[Any, float] | str | None = None

    @abstractmethod
    def _fit(self, X: Matrix, pairs: list[ClassPair]) -> None:
        """Fit one model to each pair, and set the fitted attributes."""

    @abstractmethod
    def _compute_pair_log_odds(self, X: Matrix) -> np.ndarray:
        """Return the log-odds of each pair's second class, of shape (m, pairs)."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)
        y : array-like of shape (m,)
            Labels of any one type.
        sample_weight : array-like of shape (m,), optional
            Frequency weights: the number of times that each row counts.

        Returns
        -------
        self
        """
        self._fit(*self._build_class_pairs(X, y, sample_weight))
        return self

    def decision_function(self, X: Any, *, class_prior: Any = None) -> np.ndarray:
        """Predict the log-odds.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)
        class_prior : float, array-like of shape (K,) or dict, optional
            The class fractions in the population of X, if they differ from `class_prior_`. A
            scalar is the fraction of `classes_[1]`, and a dict maps labels to fractions. A class
            of fraction 0 gets probability 0.

        Returns
        -------
        ndarray of shape (m,) or (m, K)
            The log-odds of `classes_[1]` for two classes, and otherwise the log probabilities.
        """
        matrix = self._encode_new_rows(X)
        batches = self._iter_batches(matrix.shape[0])
        log_odds = (self._compute_pair_log_odds(take_rows(matrix, batch)) for batch in batches)
        return np.concatenate([self._combine_pairs(values, class_prior) for values in log_odds])

    def predict_log_proba(self, X: Any, *, class_prior: Any = None) -> np.ndarray:
        """Return the logarithm (m, K) of `predict_proba`, computed without underflow."""
        decision = self.decision_function(X, class_prior=class_prior)
        if decision.ndim == 2:
            return decision
        return special.log_expit(np.column_stack([-decision, decision]))

    def predict_proba(self, X: Any, *, class_prior: Any = None) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)
        class_prior : float, array-like of shape (K,) or dict, optional
            As in `decision_function`.

        Returns
        -------
        ndarray of shape (m, K)
            The columns are in the order of `classes_`.
        """
        return to_probabilities(self.decision_function(X, class_prior=class_prior))

    def predict(
        self,
        X: Any,
        *,
        threshold: float | Mapping[Any, float] | None = None,
        class_prior: Any = None,
    ) -> np.ndarray:
        """Predict the most probable label of each row, or apply a threshold.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)
        threshold : float or dict of one label to a float, optional
            For two classes: predict the label, by default `classes_[1]`, where its probability
            exceeds this value. If a false negative costs k times a false positive, the optimal
            threshold is 1 / (1 + k).
        class_prior : float, array-like of shape (K,) or dict, optional
            As in `decision_function`.

        Returns
        -------
        ndarray of shape (m,)
        """
        probabilities = self.predict_proba(X, class_prior=class_prior)
        if threshold is None:
            return self.classes_[probabilities.argmax(axis=1)]
        if len(self.classes_) > 2:
            raise ValueError(
                f"threshold requires two classes, but there are {len(self.classes_)}. Multiply "
                "predict_proba by a cost matrix, and take the class of minimum expected cost."
            )
        code, cutoff = validate_threshold(threshold, self.classes_, 1)
        return to_labels(probabilities[:, code] > cutoff, self.classes_, code)

    def _build_class_pairs(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Matrix, list[ClassPair]]:
        """Return the encoded X and its class pairs, and set `classes_` and `class_prior_`."""
        matrix, labels, sample_weights = self._validate_training_data(X, y, sample_weight)
        codes, classes = _encode_labels(labels)
        totals = np.bincount(codes, sample_weights)
        class_weights = _compute_class_weights(self.class_weight, classes, totals)
        weights, totals = sample_weights * class_weights[codes], totals * class_weights

        is_present = totals > 0
        classes = classes[is_present]
        if len(classes) < 2:
            found = f"one class, {classes.tolist()[0]!r}" if len(classes) else "no class"
            raise ValueError(f"The rows of positive weight contain {found}. A fit requires two.")
        self.classes_, self.class_prior_ = classes, totals[is_present] / totals.sum()
        codes = np.where(weights > 0, np.cumsum(is_present)[codes] - 1, -1)
        rows = self._bound_outliers(matrix, sample_weights * (weights > 0))
        pairs = iter_class_pairs(codes, weights * rows.influence)
        counts = to_frequency_weights(sample_weights)
        return rows.clipped, [replace(pair, counts=counts[pair.index]) for pair in pairs]

    def _iter_batches(self, row_count: int) -> Iterator[slice]:
        return gen_batches(row_count, _BATCH_ENTRIES // len(self.classes_) ** 2)

    def _get_confusion(self) -> Confusion | None:
        return getattr(self, "confusion_", None)

    def _compute_plug_in_log_odds(self, X: Matrix) -> np.ndarray:
        """Return the pairs' log-odds on the scale of the held-out ones of `_store_confusion`."""
        return self._compute_pair_log_odds(X)

    def _compute_log_likelihoods(self, X: Any) -> np.ndarray:
        if self._get_confusion() is None:
            return self.predict_log_proba(X) - np.log(self.class_prior_)
        matrix = self._encode_new_rows(X)
        batches = (take_rows(matrix, batch) for batch in self._iter_batches(matrix.shape[0]))
        log_odds = map(self._compute_plug_in_log_odds, batches)
        return np.concatenate([self._to_log_likelihoods(values) for values in log_odds])

    def _to_log_likelihoods(self, pair_log_odds: np.ndarray) -> np.ndarray:
        """Convert the pairs' log-odds (m, pairs) to the values of `_compute_log_likelihoods`."""
        if len(self.classes_) == 2:
            return to_log_likelihoods(pair_log_odds[:, 0], self.class_prior_[1], 1)
        logits = couple_pairwise_log_odds(pair_log_odds, len(self.classes_))
        return logits - np.log(self.class_prior_)

    def _store_confusion(
        self, X: Matrix, pairs: list[ClassPair], held_out_log_odds: list[np.ndarray]
    ) -> None:
        """Set `confusion_` from the log-odds of each pair's rows, NaN where never held out."""
        rows = collect_held_out_rows(pairs, held_out_log_odds, X.shape[0])
        log_likelihoods = []
        for batch in self._iter_batches(len(rows.index)):
            log_odds = rows.log_odds[batch]
            if len(pairs) > 1:
                # A row is new to the models of the pairs that do not contain its class.
                fitted = self._compute_plug_in_log_odds(take_rows(X, rows.index[batch]))
                log_odds = rows.fill_pairs(batch, fitted)
            log_likelihoods.append(self._to_log_likelihoods(log_odds))
        self.confusion_ = Confusion.from_predictions(
            np.concatenate(log_likelihoods), rows.codes, rows.counts
        )

    def _combine_pairs(self, pair_log_odds: np.ndarray, class_prior: Any) -> np.ndarray:
        """Convert the pairs' log-odds (m, pairs) to the values of `decision_function`."""
        shift = np.zeros(len(self.classes_))
        if class_prior is not None:
            prior = validate_class_prior(class_prior, self.classes_, 1)
            with np.errstate(divide="ignore"):
                shift = np.log(prior / self.class_prior_)
        if len(shift) > 2:
            logits = couple_pairwise_log_odds(pair_log_odds, len(shift))
            return special.log_softmax(logits + shift, axis=1)
        decision = pair_log_odds[:, 0] + (shift[1] - shift[0])
        return np.where(np.abs(decision) < _TIE_TOLERANCE, 0.0, decision)


def to_probabilities(decision: np.ndarray) -> np.ndarray:
    """Convert values of `decision_function` to class probabilities (m, K)."""
    if decision.ndim == 2:
        return np.exp(decision)
    return special.expit(np.column_stack([-decision, decision]))


def _encode_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's index in the sorted classes, and those classes."""
    codes, classes = pd.factorize(labels, sort=True)
    if len(classes) > 2 and any(isinstance(c, float) and c % 1 for c in classes.tolist()):
        raise ValueError(
            "y appears to be continuous, but a classifier requires discrete labels. Use "
            "ProbabilisticSVR or GPRegressor, or pass the labels as integers or strings."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, but at most {MAX_CLASSES} are supported, because "
            "each pair needs a model. For a numeric target, use ProbabilisticSVR or GPRegressor. "
            "Otherwise wrap this classifier in scikit-learn's OneVsRestClassifier."
        )
    return codes, classes.astype(labels.dtype)


def _compute_class_weights(
    class_weight: Any, classes: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """Return the multiplier (K,) of each class, given the `totals` (K,) of its sample weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, Mapping | pd.Series):
        labels = classes.tolist()
        unknown = [label for label in dict(class_weight) if label not in labels]
        # A cross-validation fold may lack a class, so an extra key alone is not an error.
        if unknown and not all(label in class_weight for label in labels):
            raise ValueError(f"class_weight has the keys {unknown}, but the labels are {labels}.")
        factors = validate_finite("class_weight", [class_weight.get(label, 1) for label in labels])
        if factors.min() < 0:
            raise ValueError(f"class_weight must not be negative, but got {factors.min():g}.")
        return factors
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
    raise ValueError(f"class_weight must be None, 'balanced' or a dict, but got {class_weight!r}.")
