"""Maximum-margin clustering, whose boundaries lie in low-density regions."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import check_random_state

from probsvm.estimators.base import Estimator
from probsvm.estimators.coefficients import CoefficientsMixin
from probsvm.inference.fitting.clustering import divisive, geometry
from probsvm.linalg.deduplication import deduplicate_rows
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.scaling import fit_scaling
from probsvm.models.kernels import parse_kernel
from probsvm.serialization.schemas import declare_schema


@declare_schema(
    "MaxMarginClustering",
    "balance coef0 degree gamma kernel max_rank n_clusters random_state scale columns_ "
    "exact_ feature_names_in_ gamma_ intercept_ labels_ n_features_in_ outliers_ splits_",
    coef_="encoded_coef_",
)
class MaxMarginClustering(CoefficientsMixin, ClusterMixin, Estimator):
    """Clusters that an SVM separates with a wide margin, found without labels or tuning.

    Each split maximizes the classification likelihood (eq. 24) by CEM, from several starts and
    under a margin that narrows in stages. A boundary at a density minimum is preferred; without
    one, the split is close to that of k-means. Further splits give more than two clusters.

    Parameters
    ----------
    n_clusters : int
    kernel : {"linear", "rbf", "poly", "precomputed"} or callable k(X, Z)
    gamma : float, optional
        The coefficient of "rbf" and "poly", on the scaled columns. None selects it from the data.
    scale : bool
        Whether to divide each column by its range, which makes the result independent of units.
        In both cases, a discrete column is weighted by its correlation with the other columns.
    balance : float in [0, 0.5]
        The minimum fraction of a cluster's rows on each side of a split, rounded down.
    degree : int
    coef0 : float
        The polynomial kernel is (gamma · ⟨x, z⟩ + coef0)^degree.
    max_rank : int
        A kernel is exact up to this many distinct rows, and is approximated at this rank above it.
    random_state : int, RandomState or None
        Seeds the starts and the samples on which they are compared.

    Attributes
    ----------
    labels_ : ndarray of shape (m,)
        The cluster index of each training row.
    splits_ : tuple of Split
        In the order of fitting. Each has a `boundary`, its density ratio `fullness`, and the CEM
        `steps`.
    coef_ : ndarray of shape (n_clusters - 1, n_features_in_)
        One value for each input column, derived from `encoded_coef_`. Linear kernel only.
    encoded_coef_ : ndarray of shape (n_clusters - 1, features)
        The weights of the encoded features, which `columns_.names` labels.
    intercept_ : ndarray of shape (n_clusters - 1,)
        With the weights, each split's score in the units of X.
    outliers_ : ndarray of shape (k,)
        The indices of the rows that were excluded from the fit as outliers. They have labels too.
    gamma_ : float or None
    exact_ : bool
        False if the kernel was replaced by a low-rank approximation.

    Examples
    --------
    >>> labels = ps.MaxMarginClustering().fit_predict([[0], [1], [2], [10], [11], [12]])
    >>> (labels == labels[0]).tolist()
    [True, True, True, False, False, False]
    """

    def __init__(
        self,
        n_clusters: int = 2,
        kernel: Any = "linear",
        gamma: float | None = None,
        scale: bool = True,
        *,
        balance: float = divisive.DEFAULT_BALANCE,
        degree: int = 3,
        coef0: float = 1.0,
        max_rank: int = 500,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernel = kernel
        self.gamma = gamma
        self.scale = scale
        self.balance = balance
        self.degree = degree
        self.coef0 = coef0
        self.max_rank = max_rank
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)
        y : ignored

        Returns
        -------
        self
        """
        kernel = parse_kernel(self.kernel, self.gamma, self.degree, self.coef0)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        X = self._encode_training_rows(X)
        (m, n), cluster_count, balance = X.shape, self.n_clusters, float(self.balance)
        if m < cluster_count:
            raise ValueError(f"X has fewer rows (n_samples={m}) than n_clusters={cluster_count}.")
        unique = deduplicate_rows(DesignMatrix(X, fit_scaling(X)), np.zeros(m), np.ones(m)).index
        if len(unique) < cluster_count:
            raise ValueError(
                f"X has fewer distinct rows ({len(unique)}) than n_clusters={cluster_count}."
            )

        kernel = geometry.fit_robust_scaling(kernel, X, np.arange(m), self.scale, rng)
        inliers = geometry.remove_outlier_rows(kernel, X, np.arange(m))
        feature_map = divisive.select_feature_map(kernel, X, inliers, balance, self.max_rank, rng)
        splits = divisive.fit_splits(feature_map, X, inliers, cluster_count, balance, rng)
        if len(splits) < cluster_count - 1:
            raise ValueError(
                f"Only {len(splits) + 1} of {cluster_count} clusters can be formed: duplicate rows "
                f"prevent any further split with balance={balance:g}. Lower balance or n_clusters."
            )
        self.splits_, self.outliers_ = splits, np.delete(np.arange(m), inliers)
        self.gamma_, self.exact_ = feature_map.kernel.gamma, feature_map.exact
        self.labels_ = divisive.compute_memberships(splits, X).argmax(axis=1)
        if kernel.is_linear:
            self.encoded_coef_ = np.reshape([split.boundary.weights for split in splits], (-1, n))
            self.intercept_ = np.array([split.boundary.offset for split in splits])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute each row's membership scores. A score of 1 or more is outside all margins.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)

        Returns
        -------
        ndarray of shape (m,) or (m, n_clusters)
            For two clusters, the score of cluster 1. Otherwise one score per cluster, which is
            positive only for the row's own cluster.
        """
        X = self._encode_new_rows(X)
        margins = divisive.compute_memberships(self.splits_, X)
        return margins[:, 1] if len(self.splits_) == 1 else margins

    def predict(self, X: Any) -> np.ndarray:
        """Predict the cluster of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)

        Returns
        -------
        ndarray of shape (m,)
        """
        X = self._encode_new_rows(X)
        return divisive.compute_memberships(self.splits_, X).argmax(axis=1)
