"""A kernel as a finite set of columns, on which the generative model can be fitted."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from probsvm.data.dataset import count_rows
from probsvm.estimators.base import Estimator
from probsvm.estimators.probabilistic_svc import ProbabilisticSVC
from probsvm.inference.solvers.search import subsample_weights
from probsvm.inference.solvers.search_options import SearchOptions
from probsvm.linalg.feature_maps import estimate_gamma, fit_kernel_scaling
from probsvm.linalg.matrix import Matrix
from probsvm.linalg.principal_map import fit_principal_map
from probsvm.models.kernels import Kernel, parse_kernel
from probsvm.serialization.schemas import declare_schema

_MAX_CLASSES = 10
"""With more distinct values, y does not select gamma."""


@declare_schema(
    "KernelFeatures",
    "coef0 degree gamma kernel max_rank robust scale variance columns_ explained_ "
    "feature_names_in_ gamma_ map_ n_features_in_",
)
class KernelFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A transformer that maps rows to the centered principal subspace of a kernel's feature space.

    A linear model of the output is a kernel model of the input. So `fit_map`, `fit_ml` and
    `sample_posterior` give a non-linear SVM its τ, its implied priors and its posterior.

    The density of such a fit is defined on the feature space, where the rows occupy only a curved
    manifold. So it is not a density of X, and a sample from it need not be the image of any row.

    Parameters
    ----------
    kernel : {"rbf", "poly", "linear", "precomputed"} or callable
        As in `ProbabilisticSVC`.
    gamma : float, optional
        None uses the gamma that `ProbabilisticSVC` learns, if `fit` is given from 2 to 10 classes,
        and otherwise the reciprocal of the rows' total variance.
    scale : bool
        Whether to standardize the columns first.
    variance : float in (0, 1]
        The fraction of the variance in feature space to retain.
    max_rank : int
        The maximum number of output columns.
    degree : int
        The degree of "poly".
    coef0 : float
        The constant term of "poly".
    robust : bool
        Whether to bound the influence of outliers in X, and to treat sentinel values as missing.
        It applies only with `scale` and a built-in kernel.

    Attributes
    ----------
    gamma_ : float or None
        The given or learned `gamma`. None for a kernel without one.
    explained_ : float
        The fraction of the variance retained. At 1, an SVM of the output is the kernel SVM.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(300, noise=0.3, random_state=0)
    >>> fit = ps.fit_map(ps.KernelFeatures().fit_transform(X, y), y)
    >>> round(fit.class_prior, 2)
    0.5
    """

    def __init__(
        self,
        kernel: Any = "rbf",
        gamma: float | None = None,
        scale: bool = True,
        *,
        variance: float = 0.999,
        max_rank: int = 100,
        degree: int = 3,
        coef0: float = 1.0,
        robust: bool = True,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.scale = scale
        self.variance = variance
        self.max_rank = max_rank
        self.degree = degree
        self.coef0 = coef0
        self.robust = robust

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the feature map.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (m, n)
        y : array of shape (m,), optional
            Labels or numbers. Used only to learn `gamma`.
        sample_weight : array of shape (m,), optional
            The frequency weight of each row.
        """
        kernel = parse_kernel(self.kernel, self.gamma, self.degree, self.coef0)
        # Without labels, all rows belong to one class.
        y = np.zeros(count_rows(X)) if y is None else y
        matrix, labels, weights = self._validate_training_data(X, y, sample_weight)
        codes = pd.factorize(labels, sort=True)[0]
        rows = self._bound_outliers(matrix, weights)
        matrix, weights = rows.clipped, weights * rows.influence
        kernel = fit_kernel_scaling(kernel, matrix, weights, self.scale)
        if kernel.needs_gamma:
            kernel = kernel.with_parameters(gamma=self._learn_gamma(kernel, matrix, codes, weights))
        self.map_ = fit_principal_map(kernel, matrix, weights, self.variance, self.max_rank)
        self.gamma_, self.explained_ = kernel.gamma, self.map_.explained
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the features of the rows, of shape (m, rank)."""
        matrix = self._encode_new_rows(X)
        return self.map_(matrix)

    @property
    def _n_features_out(self) -> int:
        return len(self.map_.mean)

    def _learn_gamma(
        self, kernel: Kernel, X: Matrix, codes: np.ndarray, weights: np.ndarray
    ) -> float | None:
        if not 2 <= len(np.unique(codes[weights > 0])) <= _MAX_CLASSES:
            return estimate_gamma(kernel, X, weights)
        svc = ProbabilisticSVC(
            None, self.kernel, None, self.scale, degree=self.degree, coef0=self.coef0, robust=False
        )
        row_count = SearchOptions.get_active().svc_coarse_row_count
        return svc.fit(X, codes, subsample_weights(kernel, X, codes, weights, row_count)).gamma_
