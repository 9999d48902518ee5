"""The result of `fit_ml` and `fit_map`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.special import expit, logit

from probsvm.data.columns import ColumnEncoder
from probsvm.data.dataset import to_labels, validate_threshold
from probsvm.inference.objectives.likelihoods import Likelihood, parse_likelihood
from probsvm.inference.results.class_prior import (
    ClassPriorMixin,
    to_log_likelihoods,
    validate_class_prior,
)
from probsvm.inference.results.confusion import Confusion
from probsvm.inference.results.free_density import FreeDensity
from probsvm.inference.results.implied import find_omega
from probsvm.inference.results.integral_evaluator import IntegralEvaluator
from probsvm.inference.results.lazy_prediction import accept_dask
from probsvm.linalg.design_matrix import MAX_DENSE_COLUMNS, DesignMatrix
from probsvm.linalg.feature_maps import FeatureMap
from probsvm.models import links
from probsvm.models.base_density import BaseDensity
from probsvm.models.joint import SVMJoint
from probsvm.models.radial_densities import Gaussian
from probsvm.row_model.model import RowModel
from probsvm.serialization.deferred import Deferred, resolve_value
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.summary import Summarized, Summary
from probsvm.utils.validation import validate_fraction

_MAX_ROUNDING_ERROR = 4e-3
"""Of a score or a standardized feature. It changes a probability by at most 0.001."""


@declare_schema(
    "Fit",
    "w omega offset h unit_tau unit_offset estimator likelihood learned log_likelihood converged "
    "is_global C omega_on_boundary omega_identified classes positive columns size class_rate notes "
    "expected_error free_h feature_map row_model confusion",
)
@dataclass(frozen=True, repr=False, eq=False)
class Fit(ClassPriorMixin, Summarized):
    """A fitted generative model, in the units, column names and labels of the user's data.

    For a Dask array or data frame, the predictions are a Dask array that is not yet computed.

    Attributes
    ----------
    w : ndarray of shape (n,)
        τu. `tau` and `u` give its norm and direction.
    omega, offset : float
    h : base density or None
        As given, or an elliptical Gaussian fitted afterwards. None for a kernel, or above 2,000
        columns.
    unit_tau, unit_offset : float
        τ and b of the same model for x of unit scale, centered on h. Unlike `tau`, `unit_tau`
        does not change with the units of x.
    estimator : {"ML", "MAP"}
    likelihood : {"joint", "direction", "conditional"}
    learned : tuple of str
        The names of the learned parameters other than u.
    log_likelihood : float
        Of the rows and labels; for the conditional likelihood, of the labels given the rows.
    converged : bool
    is_global : bool
        Whether the optimum is proven to be global, which is possible only at a given τ.
    C : float or None
        `fit_svm(X, y == fit.pos_label, C=fit.C, omega=fit.omega, offset=fit.offset)` finds the
        same w. None if no SVM does.
    omega_on_boundary, omega_identified : bool
        Whether a learned ω reached a bound of its range, and whether the data determine it.
    classes : ndarray of shape (2,)
        The labels, sorted.
    positive : int
        The index of the positive class in `classes`.
    size, class_rate : float
        The total weight of the rows, and the positive class's fraction of it.
    notes : tuple of str
        Warnings and remarks about the fit.
    expected_error : float or None
        For the conditional likelihood, the value of `bayes_error`.
    free_h : FreeDensity or None
        For the conditional likelihood, the distribution of the score under an h of no fixed form.
    feature_map : FeatureMap or None
        For a kernel fit, the features that `w` weights.
    row_model
        For the conditional likelihood, the distribution of the rows: see `get_row_model`.
    confusion : Confusion or None
        The leave-one-out predictions of the training rows, as counts, for `estimate_class_prior`.

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), 1000, seed=0)
    >>> fit = ps.fit_map(X, y)
    >>> fit.predict([[3.0, 0.0], [-3.0, 0.0]]).tolist()
    [1, -1]
    >>> (fit.implied_prior([0.1, 0.9]) > fit.class_prior).tolist()
    [True, False]
    """

    w: np.ndarray
    omega: float
    offset: float
    h: BaseDensity | None
    unit_tau: float
    unit_offset: float
    estimator: str
    likelihood: str
    learned: tuple[str, ...]
    log_likelihood: float
    converged: bool
    is_global: bool
    C: float | None
    omega_on_boundary: bool
    omega_identified: bool
    classes: np.ndarray
    positive: int
    columns: ColumnEncoder
    size: float
    class_rate: float
    notes: tuple[str, ...] = ()
    expected_error: float | None = None
    free_h: FreeDensity | None = None
    feature_map: FeatureMap | None = None
    row_model: RowModel | Deferred[RowModel] | None = None
    confusion: Confusion | None = None

    @property
    def tau(self) -> float:
        return float(linalg.norm(self.w))

    @property
    def u(self) -> np.ndarray:
        return self.w / self.tau if self.tau else np.eye(1, len(self.w))[0]

    @property
    def coefficients(self) -> pd.Series:
        """`w`, indexed by the names of the features."""
        prefix, names = ("phi", None) if self.feature_map else ("x", self.columns.names)
        names = names or tuple(f"{prefix}{j}" for j in range(len(self.w)))
        return pd.Series(self.w, index=list(names), name="w")

    @property
    def pos_label(self) -> Any:
        """The label of the positive class, whose prior is `class_prior`."""
        return self.classes.tolist()[self.positive]

    @property
    def distribution(self) -> SVMJoint:
        """The fitted `SVMJoint`, in JAX's current precision. Its label +1 is `pos_label`.

        In float32 it raises ValueError if the features are too far from 0 for that precision.
        """
        if self.feature_map:
            raise ValueError(
                "A kernel fit is no SVMJoint, whose score is linear in x. Use fit.predict_proba, "
                "fit.implied_prior and sample_dataset(fit)."
            )
        if self.h is None:
            raise ValueError(
                f"h is only fitted for up to {MAX_DENSE_COLUMNS:,} columns, and this fit has "
                f"{len(self.w):,}. It predicts and gives priors, but has no density of x."
            )
        if jnp.result_type(float) == np.float32:
            self._validate_float32_precision(self.h)
        return SVMJoint.from_weights(self.w, self.omega, self.h, self.offset)

    @property
    def class_prior(self) -> float:
        """The probability of the positive class under the fitted model (eq. 8)."""
        return float(self.implied_prior(self.omega))

    @property
    def bayes_error(self) -> float:
        """The error rate of `predict`, if the fitted probabilities are correct.

        The conditional likelihood assumes no distribution of x, so there it is averaged over the
        training rows. Otherwise it is `implied_error(omega)`.
        """
        if self.expected_error is None:
            return float(self.implied_error(self.omega))
        return self.expected_error

    def implied_error(self, omega: ArrayLike) -> Any:
        """Return the Bayes error of the model at each `omega`, with w, b and h fixed."""
        if self.free_h:
            return self.free_h.compute_bayes_error(validate_fraction("omega", omega))
        scalars = self.unit_tau, validate_fraction("omega", omega), self.unit_offset
        return np.exp(self.build_evaluator().compute_log_bayes_error(*scalars))

    def implied_prior(self, omega: ArrayLike) -> Any:
        """Return the class prior at each `omega`, with w, b and h fixed.

        Under eq. 10, h has no assumed form: it follows from the training scores.
        """
        return expit(self._compute_prior_log_odds(validate_fraction("omega", omega)))

    def omega_for_prior(self, prior: ArrayLike) -> Any:
        """Return the ω at which `implied_prior` equals each `prior`.

        If no ω gives a prior, it raises a ValueError that states the attainable range.
        """
        return find_omega(
            lambda _tau, omega, _offset: self._compute_prior_log_odds(omega),
            *(prior, self.tau, self.offset),
            remedy="For probabilities at any prior, pass class_prior to predict_proba.",
        )

    @accept_dask
    def score(self, X: Any) -> np.ndarray:
        """Return the scores f(x) of shape (m,)."""
        rows = self.columns.read(X)
        if self.feature_map:
            return self.feature_map.to_expansion(self.w)(rows) + self.offset
        return DesignMatrix(rows).compute_scores(self.w) + self.offset

    @accept_dask
    def log_odds(self, X: Any, class_prior: Any = None) -> np.ndarray:
        """Return the log-odds (m,) of the positive class (eq. 11), or those at a `class_prior`."""
        log_odds = links.compute_log_odds(self.score(X), self.omega)
        if class_prior is None:
            return log_odds
        prior = validate_class_prior(class_prior, self.classes, self.positive)
        return log_odds + (logit(prior[self.positive] / prior.sum()) - logit(self.class_prior))

    @accept_dask
    def predict_proba(self, X: Any, class_prior: Any = None) -> np.ndarray:
        """Return the probabilities (m, 2) of `classes` (eq. 10).

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (m, n)
        class_prior : float, array-like of shape (2,) or dict, optional
            The class fractions in the population of X, if they differ from the fit's `class_prior`.
            A scalar is the fraction of `pos_label`, an array is in the order of `classes`, and a
            dict maps labels to fractions.
        """
        log_odds = self.log_odds(X, class_prior)
        return expit(np.outer(log_odds, [-1, 1] if self.positive else [1, -1]))

    @accept_dask
    def predict(
        self, X: Any, threshold: float | Mapping[Any, float] = 0.5, *, class_prior: Any = None
    ) -> np.ndarray:
        """Return the positive label where its probability is at least `threshold`.

        At 0.5 this is the Bayes rule (eq. 12). If a false negative costs k times as much as a
        false positive, use 1 / (1 + k). `{label: threshold}` sets the threshold of either label.
        `class_prior` is as in `predict_proba`.
        """
        index, minimum = validate_threshold(threshold, self.classes, self.positive)
        probabilities = self.predict_proba(X, class_prior)[:, index]
        return to_labels(probabilities >= minimum, self.classes, index)

    def get_row_model(self) -> RowModel | None:
        """Return the distribution of the rows, which is learned on the first call or on saving.

        Until then the fit refers to the training table. It is None if h was given, for a sparse X
        and above 1,000 columns.
        """
        return resolve_value(self.row_model)

    def get_likelihood(self) -> Likelihood:
        """Return the object that `likelihood` names."""
        return parse_likelihood(self.likelihood)

    def build_evaluator(self) -> IntegralEvaluator:
        """Return the evaluator of the integrals that take `unit_tau` and `unit_offset`."""
        return IntegralEvaluator((self.h or Gaussian()).radial.get_projection(len(self.w)))

    def _get_confusion(self) -> Confusion | None:
        return self.confusion

    def _compute_log_likelihoods(self, X: Any) -> np.ndarray:
        # For Dask input, this loads one number for each row.
        return to_log_likelihoods(np.asarray(self.log_odds(X)), self.class_rate, self.positive)

    def _compute_prior_log_odds(self, omega: np.ndarray) -> Any:
        if self.free_h:
            return self.free_h.compute_prior_log_odds(omega)
        return self.build_evaluator().compute_prior_log_odds(self.unit_tau, omega, self.unit_offset)

    def _validate_float32_precision(self, h: BaseDensity) -> None:
        """Raise if rounding to float32 visibly changes a score or a standardized feature."""
        loc, scale_tril = h.get_affine_map(len(self.w))
        varies = scale_tril.diagonal() > 0
        standardized = np.abs(loc[varies]) / np.hypot.reduce(np.abs(scale_tril[varies]), axis=1)
        magnitude = standardized.max(initial=np.abs(self.w) @ np.abs(loc) + abs(self.offset))
        if (error := magnitude * np.finfo(np.float32).epsneg) > _MAX_ROUNDING_ERROR:
            raise ValueError(
                "The features are too far from 0 for float32: rounding changes a score or a "
                f"standardized feature by about {error:.2g}. Call "
                "jax.config.update('jax_enable_x64', True) first, or center the features and "
                "refit. fit.predict_proba and sample_dataset(fit) always use float64."
            )

    def _build_summary(self) -> Summary:
        def get_status(name: str) -> str:
            return "learned" if name in self.learned else "fixed"

        likelihood, names, count = self.get_likelihood(), self.coefficients.index, len(self.w)
        # Weights are ranked by their effect on the score, which does not depend on the units.
        scales = np.hypot.reduce(np.abs(self.h.get_affine_map(count)[1]), axis=1) if self.h else 1
        largest = np.argsort(-np.abs(self.w * scales))[:3]
        weights = [f"{names[j]} {self.w[j]:+.3g}" for j in largest] + ["…"] * (count > 3)
        h = re.sub(r"\d+\.\d{5,}", lambda number: f"{float(number[0]):.4g}", repr(self.h))
        h_status = "fixed" if {"tau", "omega", "offset"}.issuperset(self.learned) else "learned"
        h_row = f"{h}  ({h_status if likelihood.has_normalizer else 'fitted afterwards'})"
        prior = f"{self.class_prior:.4g} for {self.pos_label!r}"
        optimum = "certified global" if self.is_global else "local, not certified global"
        rows = {
            "tau": f"{self.tau:.4g}  ({get_status('tau')}; {self.unit_tau:.4g} at unit scale)",
            "omega": f"{self.omega:.4g}  ({get_status('omega')})",
            "offset": f"{self.offset:.4g}  ({get_status('offset')})",
            "w = tau u": f"{', '.join(weights)}  (u learned)",
            "h": "free form  (learned from the rows)" if self.free_h else h_row,
            "class prior": f"{prior}  (observed {self.class_rate:.4g})",
            "log-likelihood": f"{self.log_likelihood:.2f}",
            "optimum": optimum if self.converged else "not converged",
            "equivalent SVM": "none" if self.C is None else f"C = {self.C:.4g}",
        }
        if self.feature_map:
            kernel = self.feature_map.kernel
            rows["w = tau u"] = (
                f"weights of the {kernel.name} kernel's features, gamma {kernel.gamma:.4g}"
            )
        title = (
            f"{self.estimator} fit of {likelihood.description}: "
            f"{self.size:,.10g} rows, {count:,} feature{'s' * (count > 1)}"
        )
        return Summary(title, list(rows.items()), self.notes + self.columns.notes)
