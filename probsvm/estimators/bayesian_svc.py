"""The SVM's conditional likelihood under a Gaussian or Gaussian process prior."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from probsvm.data.frames import convert_to_pandas, select_columns
from probsvm.estimators.classifier import Classifier, to_probabilities
from probsvm.estimators.coefficients import CoefficientsMixin
from probsvm.inference.fitting.gaussian_process.classification import (
    ClassifierSpec,
    iter_pair_posteriors,
)
from probsvm.inference.fitting.gaussian_process.process import build_shared_design
from probsvm.inference.fitting.multiclass import ClassPair, get_class_codes
from probsvm.inference.objectives.omega_prior import OmegaPrior
from probsvm.linalg.feature_maps import FeatureMap, fit_kernel_scaling
from probsvm.linalg.matrix import Matrix
from probsvm.models.averaged_link import compute_averaged_log_odds
from probsvm.models.kernels import LinearKernel, get_kernel_class, parse_kernel
from probsvm.models.links import Link
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.exceptions import warn_caller
from probsvm.utils.validation import validate_fraction

_INTERVAL_DRAW_COUNT, _BATCH_ENTRIES = 400, 2**20
"""Intervals of more than two classes: the Monte Carlo sample size, and the scores per batch."""


@declare_schema(
    "BayesianSVC",
    "class_weight coef0 degree gamma kernel link max_rank omega prior_scale robust scale "
    "class_prior_ classes_ columns_ confusion_ exact_ feature_names_in_ gamma_ intercept_ kernel_ "
    "link_ log_evidence_ n_features_in_ prior_scale_ processes_",
    coef_="encoded_coef_",
)
class BayesianSVC(CoefficientsMixin, Classifier):
    """A Bayesian classifier with credible intervals, whose hyperparameters maximize the evidence.

    The probability of a label given its score f is eq. 10, the conditional distribution of the
    SVM's generative model. The score is linear in the kernel's features, whose weights have a
    Gaussian prior. Probabilities are averaged over the posterior. More than two classes are fitted
    one-vs-one, with pairwise coupling. With more than ten classes, similar pairs are fitted in
    batches, each of which learns one `prior_scale_` and one `omega_`.

    Parameters
    ----------
    kernel : {"linear", "rbf", "poly", "precomputed"}, callable or list, default="linear"
        A callable k(X, Z) returns the kernel matrix. From a list, the kernel with the highest
        evidence is selected.
    gamma : float, optional
        The inverse width of "rbf" and "poly", on the scaled columns. None maximizes the evidence.
    scale : bool, default=True
        Whether to standardize the columns, which makes the fit independent of their units.
    link : {"hinge", "logistic"}, default="hinge"
        Eq. 10, or the sigmoid of the score, which gives (kernel) logistic regression.
    omega : float in (0, 1), optional
        The ω of eq. 10: the log-odds have slope ω below the margin and 1 − ω above it. None learns
        it for each pair of classes, by the evidence under a Beta(2, 2) prior. 0.5 gives a symmetric
        link. It is not a cost, and the logistic link ignores it.
    prior_scale : float, optional
        The prior standard deviation of each weight. None maximizes the evidence.
    degree : int, default=3
    coef0 : float, default=1.0
        The parameters of the polynomial kernel (gamma · ⟨x, z⟩ + coef0)^degree.
    class_weight : "balanced" or dict, optional
        Multiplies the sample weights of each class, and therefore shifts the probabilities.
    max_rank : int, default=1000
        A kernel is exact up to this many distinct rows in a pair of classes, and has at most this
        rank for more. A linear model with more rows and more columns than this stores only the
        diagonal of its covariance.
    robust : bool, default=True
        Whether to bound the influence of outliers in X, and to treat sentinel values as missing.
        It applies only with `scale` and a built-in kernel.

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
        The sorted labels.
    class_prior_ : ndarray of shape (K,)
        The fraction of the training weight in each class.
    coef_ : ndarray of shape (pairs, n_features_in_)
        One value for each input column, derived from `encoded_coef_`. Linear kernel only.
    encoded_coef_ : ndarray of shape (pairs, features)
        The weights of the encoded features, which `columns_.names` labels.
    intercept_ : ndarray of shape (pairs,)
        With the weights, the posterior mean of the score, in the units of X. The pairs are
        (0, 1), (0, 2), …, (1, 2), …, and a score above 2ω − 1 favors the second class.
    log_evidence_ : float
        log p(y | X) at `prior_scale_`, `omega_` and `gamma_`, summed over the pairs. Between fits
        to the same rows, higher is better.
    prior_scale_ : ndarray of shape (pairs,)
    omega_ : ndarray of shape (pairs,) or None
        None for the logistic link.
    kernel_ : str or callable
        The selected kernel.
    gamma_ : float or None
        None if the kernel has no gamma.
    exact_ : bool
        False if the data exceeded `max_rank`.

    Examples
    --------
    >>> model = ps.BayesianSVC().fit([[0], [1], [2], [5], [6], [7]], list("aaabbb"))
    >>> model.predict([[1], [6]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        kernel: str | Callable[..., Any] | Sequence[Any] = "linear",
        gamma: float | None = None,
        scale: bool = True,
        *,
        link: str = "hinge",
        omega: float | None = None,
        prior_scale: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        class_weight: Mapping[Any, float] | str | None = None,
        max_rank: int = 1000,
        robust: bool = True,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.scale = scale
        self.link = link
        self.omega = omega
        self.prior_scale = prior_scale
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.max_rank = max_rank
        self.robust = robust

    @property
    def omega_(self) -> np.ndarray | None:
        return None if self.link_.logistic else np.array([gp.omega for gp in self.processes_])

    def predict_proba_interval(
        self, X: Any, coverage: float = 0.9, *, class_prior: Any = None
    ) -> np.ndarray:
        """Predict the central credible interval of each class probability.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)
        coverage : float in (0, 1), default=0.9
            The posterior probability of each interval.
        class_prior : float, array-like of shape (K,) or dict, optional
            As in `decision_function`.

        Returns
        -------
        ndarray of shape (m, K, 2)
            The lower and upper bound for each row and class.
        """
        levels = (1 + np.array([-1, 1]) * validate_fraction("coverage", coverage)) / 2
        matrix, links, pair_count = (
            self._encode_new_rows(X),
            self._get_links(),
            len(self.processes_),
        )
        means, variances = self._predict_score_moments(matrix)
        stds, columns = np.sqrt(variances), zip(self.processes_, links, means.T, strict=True)
        added_variances = [
            gp.predict_hyperparameter_variance(matrix, link, f) for gp, link, f in columns
        ]
        added_stds = np.sqrt(np.column_stack(added_variances))

        def apply_links(scores: np.ndarray) -> np.ndarray:
            pairs = zip(links, np.unstack(scores, axis=-1), strict=True)
            return np.stack([link.compute_log_odds(values) for link, values in pairs], axis=-1)

        def compute_probabilities(batch: slice, z_scores: np.ndarray) -> np.ndarray:
            """Map standardized scores (draws, pairs) to probabilities (rows, K, draws)."""
            scores = means[batch, None] + stds[batch, None] * z_scores
            medians = apply_links(means[batch, None])
            # The deviations due to theta and to the hyperparameters are independent.
            distances = np.hypot(apply_links(scores) - medians, added_stds[batch, None] * z_scores)
            log_odds = (medians + np.sign(z_scores) * distances).reshape(-1, pair_count)
            probabilities = to_probabilities(self._combine_pairs(log_odds, class_prior))
            return probabilities.reshape(len(scores), len(z_scores), -1).swapaxes(1, 2)

        if pair_count == 1:
            # The probability is monotonic in the one score, so their quantiles correspond.
            return np.sort(compute_probabilities(slice(None), special.ndtri(levels)[:, None]))
        z_scores = np.random.default_rng(0).standard_normal((_INTERVAL_DRAW_COUNT, pair_count))
        batches = gen_batches(len(means), 1 + _BATCH_ENTRIES // z_scores.size)
        draws = (compute_probabilities(batch, z_scores) for batch in batches)
        bounds = np.hstack([np.quantile(values, levels, axis=-1) for values in draws])
        return np.moveaxis(bounds, 0, -1)

    def sample_posterior(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        at: Any = None,
        pair: int | None = None,
        draws: int = 1000,
        chains: int = 4,
        seed: int | np.random.Generator | None = None,
    ) -> Any:
        """Draw from the exact posterior at the fitted `prior_scale_`, `omega_` and `gamma_`.

        Parameters
        ----------
        X, y, sample_weight
            The arguments of `fit`, which the model does not store.
        at : array-like, sparse matrix or data frame of shape (k, n), optional
            Rows at which to draw the probability of the pair's second class.
        pair : int, optional
            The index of the class pair, as in `coef_`. Required for more than two classes.
        draws : int, default=1000
            The number of draws in each chain, after warmup.
        chains : int, default=4
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        xarray.DataTree
            ArviZ data. The posterior contains w, offset and, at the rows `at`, probability. For
            the linear kernel w is in the units of X; otherwise it multiplies the kernel's
            features. The pointwise log-likelihood is stored up to 10 million draws × rows.
        """
        # Deferred, because these import JAX and ArviZ, which no other method needs.
        from probsvm.inference.fitting.gaussian_process.posterior import sample_pair_posterior
        from probsvm.inference.samplers.chains import ChainConfig

        check_is_fitted(self)
        X, estimator = convert_to_pandas(X), clone(self)
        if isinstance(X, pd.DataFrame) and self.columns_.input_names:
            X = select_columns(X, self.columns_.input_names)
        matrix, pairs = estimator._build_class_pairs(X, y, sample_weight)
        if matrix.shape[1] != self._encode_new_rows(X).shape[1]:
            raise ValueError("X must contain the same rows as in fit.")
        if not np.array_equal(estimator.classes_, self.classes_):
            raise ValueError("y must contain the same classes as in fit.")
        pair = 0 if pair is None and len(pairs) == 1 else pair
        if pair is None or pair not in range(len(pairs)):
            raise ValueError(f"pair must be an index from 0 to {len(pairs) - 1}, but got {pair}.")
        process, is_linear = self.processes_[pair], get_kernel_class(self.kernel_).is_linear
        kernel = process.feature_map.kernel
        # A wide linear model is fitted in the span of its rows, but w is uncertain outside it too.
        linear_map = FeatureMap(LinearKernel(kernel.center, kernel.scale))
        tree = sample_pair_posterior(
            linear_map if is_linear else process.feature_map,
            self._get_links()[pair],
            process.prior_scale,
            matrix,
            pairs[pair],
            at=None if at is None else self._encode_new_rows(at),
            names=self.columns_.names if is_linear else None,
            sampling=ChainConfig(draws, chains),
            seed=seed,
        )
        if "log_likelihood" in tree:
            # A row counts in full in a model comparison, even if an outlier reduced its weight.
            _, unadjusted = estimator.set_params(robust=False)._build_class_pairs(
                X, y, sample_weight
            )
            tree.log_likelihood["y"].values *= unadjusted[pair].weights / pairs[pair].weights
        return tree

    def _fit(self, X: Matrix, pairs: list[ClassPair]) -> None:
        is_logistic = self.link == "logistic"
        self.link_ = Link(0.5 if is_logistic else float(self.omega or 0.5), is_logistic)
        omega_prior = OmegaPrior() if self.omega is None and not is_logistic else None
        prior_scale = None if self.prior_scale is None else float(self.prior_scale)
        _, weights = get_class_codes(pairs, X.shape[0])
        candidates = self.kernel if isinstance(self.kernel, list | tuple) else []
        fits = []
        for candidate in candidates or [self.kernel]:
            kernel = parse_kernel(candidate, self.gamma, self.degree, self.coef0)
            kernel = fit_kernel_scaling(kernel, X, weights, self.scale)
            spec = ClassifierSpec(kernel, self.link_, prior_scale, int(self.max_rank), omega_prior)
            processes: list[Any] = [None] * len(pairs)
            held_out = processes.copy()
            for index, posterior in iter_pair_posteriors(spec, X, pairs):
                processes[index] = posterior.process
                held_out[index] = posterior.compute_loo_log_odds()
            fits.append((sum(gp.log_evidence for gp in processes), candidate, processes, held_out))
        self.log_evidence_, self.kernel_, self.processes_, held_out = max(fits, key=itemgetter(0))
        self._store_confusion(X, pairs, held_out)

        self.prior_scale_ = np.array([process.prior_scale for process in self.processes_])
        self.exact_ = all(process.exact for process in self.processes_)
        is_linear = get_kernel_class(self.kernel_).is_linear
        self.gamma_ = None if is_linear else self.processes_[0].feature_map.kernel.gamma
        if is_linear:
            coefficients = [process.compute_linear_coefficients() for process in self.processes_]
            self.encoded_coef_, self.intercept_ = map(np.array, zip(*coefficients, strict=True))
        if not all(process.converged for process in self.processes_):
            message = "The posterior did not converge. Use scale=True, or set prior_scale."
            warn_caller(message, ConvergenceWarning)

    def _get_links(self) -> list[Link]:
        return [Link(process.omega, self.link_.logistic) for process in self.processes_]

    def _predict_score_moments(self, X: Matrix) -> np.ndarray:
        """Return the means and variances of the pairs' scores, of shape (2, m, pairs)."""
        design = build_shared_design(self.processes_, X)
        return np.stack([gp.predict_moments(X, design) for gp in self.processes_], axis=-1)

    def _compute_plug_in_log_odds(self, X: Matrix) -> np.ndarray:
        """Use the mean scores, since the variances of all pairs cost as much as part of the fit."""
        pairs = zip(self._get_links(), self.processes_, strict=True)
        design = build_shared_design(self.processes_, X)
        return np.transpose(
            [link.compute_log_odds(gp.predict_mean(X, design)) for link, gp in pairs]
        )

    def _compute_pair_log_odds(self, X: Matrix) -> np.ndarray:
        pairs = zip(self._get_links(), self.processes_, strict=True)
        design = build_shared_design(self.processes_, X)
        return np.transpose(
            [compute_averaged_log_odds(link, *gp.predict_moments(X, design)) for link, gp in pairs]
        )
