"""The class prior of new rows: its estimate from unlabeled rows, and the `class_prior` argument."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from probsvm.inference.results.confusion import Confusion
from probsvm.inference.solvers.class_fractions import (
    compute_prior_interval,
    maximize_mixture_likelihood,
)
from probsvm.utils.validation import validate_finite, validate_fraction

_PRIOR_SUM_TOLERANCE = 0.02
"""Allows for a `class_prior` that was rounded to two decimals."""


class ClassPriorMixin(ABC):
    """The methods by which `Fit` and the classifiers estimate the class prior of unlabeled rows."""

    @abstractmethod
    def _get_confusion(self) -> Confusion | None:
        """Return the held-out predictions of the training rows, if the model has them."""

    @abstractmethod
    def _compute_log_likelihoods(self, X: Any) -> np.ndarray:
        """Return the log probabilities (m, K) under equal class priors, up to a row's constant."""

    def estimate_class_prior(self, X: Any) -> np.ndarray:
        """Estimate the class fractions of unlabeled rows, to pass as `class_prior`.

        This assumes label shift: the distribution of X within each class is as in training. It
        corrects for the model's errors on held-out training rows, so the probabilities need not be
        calibrated. A model without held-out scores maximizes the likelihood of the rows instead.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)

        Returns
        -------
        ndarray of shape (K,)
            Positive fractions that sum to 1, in the order of the columns of `predict_proba`.
        """
        log_likelihoods, confusion = self._compute_log_likelihoods(X), self._get_confusion()
        if confusion is None:
            return maximize_mixture_likelihood(log_likelihoods)
        return confusion.infer_fractions(log_likelihoods).mean

    def estimate_class_prior_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Estimate an interval for each class's fraction in the population of unlabeled rows.

        It includes the uncertainty due to the training rows and due to the sample X, but not that
        of a violation of label shift. It contains the value of `estimate_class_prior`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)
        coverage : float in (0, 1), default=0.9
            The probability of each central interval.

        Returns
        -------
        ndarray of shape (K, 2)
            The lower and upper bound for each class.

        Raises
        ------
        ValueError
            If the model has no held-out scores.
        """
        coverage = float(validate_fraction("coverage", coverage))
        log_likelihoods, confusion = self._compute_log_likelihoods(X), self._get_confusion()
        if confusion is None:
            raise ValueError(
                "An interval requires held-out scores, which a model lacks if it was saved by an "
                "earlier version, has calibrate=False, or is a SemiSupervisedSVC. Fit a new "
                "BayesianSVC, ProbabilisticSVC or fit_map."
            )
        moments = confusion.infer_fractions(log_likelihoods)
        return compute_prior_interval(moments, len(log_likelihoods), coverage)


def to_log_likelihoods(log_odds: np.ndarray, prior: float, positive_index: int) -> np.ndarray:
    """Return log probabilities (m, 2) under equal class priors, up to a row's constant.

    `log_odds` (m,) are those of the class `positive_index`, whose prior they take to be `prior`.
    """
    return np.outer(np.arange(2) == positive_index, log_odds - logit(prior)).T


def validate_class_prior(class_prior: Any, classes: np.ndarray, positive_index: int) -> np.ndarray:
    """Return the `class_prior` argument as one fraction for each class.

    For two classes, a scalar is the fraction of `classes[positive_index]`.
    """
    labels = classes.tolist()
    if isinstance(class_prior, Mapping | pd.Series):
        if set(class_prior.keys()) != set(labels):
            raise ValueError(f"class_prior has the keys {list(class_prior.keys())}, not {labels}.")
        class_prior = [class_prior[label] for label in labels]
    if np.ndim(class_prior) == 0 and len(labels) == 2:
        fraction = validate_finite("class_prior", class_prior)
        class_prior = [1 - fraction, fraction] if positive_index else [fraction, 1 - fraction]
    prior = validate_finite("class_prior", class_prior)
    is_distribution = np.all(prior >= 0) and np.isclose(prior.sum(), 1, atol=_PRIOR_SUM_TOLERANCE)
    if prior.shape != classes.shape or not is_distribution:
        raise ValueError(
            f"class_prior must have one fraction for each of {labels}, from 0 to 1, and sum to 1, "
            f"but got {prior.tolist()}."
        )
    return prior
