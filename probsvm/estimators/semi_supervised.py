"""A classifier that also learns from unlabeled rows."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from probsvm.estimators.classifier import Classifier
from probsvm.inference.fitting.clustering import geometry, transduction
from probsvm.inference.fitting.clustering.divisive import DEFAULT_BALANCE, select_feature_map
from probsvm.inference.fitting.gaussian_process.classification import ClassifierSpec, fit_pairs
from probsvm.inference.fitting.multiclass import (
    ClassPair,
    couple_pairwise_log_odds,
    get_class_codes,
)
from probsvm.linalg.feature_maps import fit_kernel_scaling
from probsvm.linalg.matrix import Matrix, stack_rows, take_rows
from probsvm.models.averaged_link import compute_averaged_log_odds
from probsvm.models.kernels import Kernel, parse_kernel
from probsvm.models.links import Link
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.dask_input import reject_dask
from probsvm.utils.exceptions import warn_caller

_MAX_BOUNDARY_RANK = 500


@declare_schema(
    "SemiSupervisedSVC",
    "class_weight coef0 degree gamma kernel max_rank random_state robust scale class_prior_ "
    "classes_ columns_ exact_ feature_names_in_ n_features_in_ processes_ transductions_ trust_",
)
class SemiSupervisedSVC(Classifier):
    """A classifier that moves its boundary to a low-density region of the unlabeled rows.

    It fits the model of `BayesianSVC` to the labeled rows, and a boundary to all rows by the
    classification likelihood (eq. 24). Their log-odds are averaged, with a weight that depends on
    the held-out loss and on the density at the boundary. Without unlabeled rows it equals
    `BayesianSVC(omega=0.5)`.

    Parameters
    ----------
    kernel : {"linear", "rbf", "poly", "precomputed"} or callable k(X, Z)
        The columns of a precomputed kernel are the labeled rows followed by the unlabeled ones,
        in `X`, in `X_unlabeled` and in the rows to predict.
    gamma : float, optional
        The coefficient of "rbf" and "poly", on the scaled columns. None selects one for each model.
    scale : bool
        Whether to scale the columns, which makes the result independent of their units.
    degree : int
    coef0 : float
        The polynomial kernel is (gamma · ⟨x, z⟩ + coef0)^degree.
    class_weight : "balanced" or dict, optional
        Multiplies the weights of each class's labeled rows.
    max_rank : int
        As in `BayesianSVC`. The boundary's kernel has a rank of at most 500.
    random_state : int, RandomState or None
        Seeds the folds and the samples on which the search runs.
    robust : bool
        Whether to bound the influence of outliers in X, and to treat sentinel values as missing.
        It applies only with `scale` and a built-in kernel.

    Attributes
    ----------
    trust_ : ndarray of shape (pairs,)
        For each pair of classes, 0 if the unlabeled rows are ignored. Otherwise the weight of their
        boundary, above 0.5 and at most 1. The pairs are (0, 1), (0, 2), …, (1, 2), ….
    transductions_ : tuple of Transduction or None
        Each pair's `boundary` and CEM `steps`. None where `trust_` is 0.
    exact_ : bool
        False if the number of distinct labeled rows exceeds `max_rank`.

    Examples
    --------
    >>> rows = np.append(np.linspace(0, 1, 50), np.linspace(2, 3, 50))[:, None]
    >>> model = ps.SemiSupervisedSVC().fit([[0.9], [3.0]], ["a", "b"], X_unlabeled=rows)
    >>> model.predict([[1.3], [1.7]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        kernel: Any = "linear",
        gamma: float | None = None,
        scale: bool = True,
        *,
        degree: int = 3,
        coef0: float = 1.0,
        class_weight: Mapping[Any, float] | str | None = None,
        max_rank: int = 1000,
        random_state: Any = 0,
        robust: bool = True,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.scale = scale
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.max_rank = max_rank
        self.random_state = random_state
        self.robust = robust

    def fit(self, X: Any, y: Any, sample_weight: Any = None, X_unlabeled: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)
        y : array-like of shape (m,)
            Labels of any one type. Every value is a class, including −1.
        sample_weight : array-like of shape (m,), optional
            Frequency weights: the number of times that each row counts.
        X_unlabeled : array-like, sparse matrix or data frame of shape (k, n), optional
            Rows from the same distribution as X, with about the same class fractions.

        Returns
        -------
        self
        """
        matrix, pairs = self._build_class_pairs(X, y, sample_weight)
        labeled_count, classes = matrix.shape[0], self.classes_.tolist()
        if X_unlabeled is None and -1 in classes and classes != [-1, 1]:
            raise ValueError(
                "The label -1 is a class and does not mark an unlabeled row. Pass unlabeled rows "
                "separately: fit(X[y != -1], y[y != -1], X_unlabeled=X[y == -1]). If -1 is a class "
                "and no row is unlabeled, pass X_unlabeled=[]."
            )
        reject_dask(X_unlabeled)
        if X_unlabeled is not None and np.shape(X_unlabeled)[:1] != (0,):
            try:
                matrix = stack_rows([matrix, self.columns_.read(X_unlabeled)])
            except ValueError as error:
                raise ValueError(f"X_unlabeled cannot be encoded like X: {error}") from error
        self._fit(matrix, pairs, labeled_count)
        return self

    def _fit(self, X: Matrix, pairs: list[ClassPair], labeled_count: int | None = None) -> None:
        """Fit both models. The rows of X after the first `labeled_count` are unlabeled."""
        kernel = parse_kernel(self.kernel, self.gamma, self.degree, self.coef0)
        scaled = fit_kernel_scaling(kernel, X, get_class_codes(pairs, X.shape[0])[1], self.scale)
        self.processes_ = fit_pairs(ClassifierSpec(scaled, Link(), None, self.max_rank), X, pairs)
        self.exact_ = all(process.exact for process in self.processes_)
        if not all(process.converged for process in self.processes_):
            message = "The supervised fit did not converge in its iteration limit. Use scale=True."
            warn_caller(message, ConvergenceWarning)

        self.transductions_: tuple[transduction.Transduction | None, ...] = (None,) * len(pairs)
        if labeled_count is not None and labeled_count < X.shape[0]:
            self.transductions_ = tuple(self._iter_transductions(kernel, X, pairs, labeled_count))
        self.trust_ = np.array([result.trust if result else 0.0 for result in self.transductions_])

    def _iter_transductions(
        self, kernel: Kernel, X: Matrix, pairs: list[ClassPair], labeled_count: int
    ) -> Iterator[transduction.Transduction | None]:
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        codes, weights = get_class_codes(pairs, X.shape[0])
        index = np.append(np.flatnonzero(weights), np.arange(labeled_count, X.shape[0]))
        kernel = geometry.fit_robust_scaling(kernel, X, index, self.scale, rng)
        inliers = geometry.remove_outlier_rows(kernel, X, index)
        if self.scale and kernel.uses_scaling:
            kernel = geometry.rescale_within_classes(kernel, X, codes, weights)
        max_rank = min(self.max_rank, _MAX_BOUNDARY_RANK)
        feature_map = select_feature_map(kernel, X, inliers, DEFAULT_BALANCE, max_rank, rng)

        # An unlabeled row belongs to the pairs that contain its most probable class.
        unlabeled, class_count = inliers[inliers >= labeled_count], len(self.classes_)
        log_odds = self._compute_supervised_log_odds(take_rows(X, slice(labeled_count, None)))
        predicted = couple_pairwise_log_odds(log_odds[unlabeled - labeled_count], class_count)
        class_pairs = combinations(range(class_count), 2)
        for pair, gp, classes in zip(pairs, self.processes_, class_pairs, strict=True):
            spec = ClassifierSpec(gp.feature_map.kernel, Link(), gp.prior_scale, self.max_rank)
            labeled = transduction.filter_pair(pair, np.isin(pair.index, inliers))
            members = unlabeled[np.isin(predicted.argmax(axis=1), classes)]
            yield transduction.fit_transduction(feature_map, spec, X, labeled, members, rng)

    def _compute_supervised_log_odds(self, X: Matrix) -> np.ndarray:
        moments = np.stack([process.predict_moments(X) for process in self.processes_], axis=-1)
        return compute_averaged_log_odds(Link(), *moments)

    def _compute_pair_log_odds(self, X: Matrix) -> np.ndarray:
        log_odds = self._compute_supervised_log_odds(X) * (1 - self.trust_)
        for column, result in zip(log_odds.T, self.transductions_, strict=True):
            if result:
                column += result.trust * Link().compute_log_odds(result.boundary(X))
        return log_odds
