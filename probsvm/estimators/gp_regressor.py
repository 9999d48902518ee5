"""Kernel ridge regression, interpreted as a Gaussian process."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from probsvm.estimators.base import Regressor
from probsvm.estimators.coefficients import CoefficientsMixin
from probsvm.inference.fitting.gaussian_process.regression import fit_regression
from probsvm.linalg.feature_maps import MAX_RANK
from probsvm.linalg.matrix import Matrix
from probsvm.models.kernels import Kernel
from probsvm.serialization.schemas import declare_schema


@declare_schema(
    "GPRegressor",
    "alpha coef0 degree gamma kernel max_rank noise robust scale alpha_ columns_ exact_ "
    "feature_names_in_ gamma_ intercept_ log_evidence_ n_features_in_ noise_ prior_scale_ "
    "process_",
    coef_="encoded_coef_",
)
class GPRegressor(CoefficientsMixin, Regressor):
    """Kernel ridge regression with predictive variances, tuned by maximizing the evidence.

    The prediction f minimizes Σ weight · (y − f(x))² + alpha · ‖f‖², with an unpenalized
    intercept. That is the posterior mean of a Gaussian process with covariance
    prior_scale² · k(x, z), observed with Gaussian noise, and alpha = noise² / prior_scale².

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "precomputed"} or callable, default="rbf"
        A callable k(X, Z) returns the kernel matrix.
    gamma : float, optional
        The inverse width of "rbf" and "poly", on the scaled columns. None maximizes the evidence.
    scale : bool, default=True
        Whether to standardize the columns, which makes the fit independent of their units.
    alpha : float, optional
        The ridge penalty, as in scikit-learn's `KernelRidge`. None maximizes the evidence.
    noise : float, optional
        The standard deviation of the noise, in the units of y. None maximizes the evidence.
    degree : int, default=3
    coef0 : float, default=1.0
        The parameters of the polynomial kernel (gamma · ⟨x, z⟩ + coef0)^degree.
    max_rank : int, default=2000
        The fit is exact up to this many distinct rows (or columns, for the linear kernel), and
        has at most this rank for more.
    robust : bool, default=True
        Whether to bound the influence of outliers in X, and to treat sentinel values as missing.
        It applies only with `scale` and a built-in kernel.

    Attributes
    ----------
    intercept_ : float
    coef_ : ndarray of shape (n_features_in_,)
        One value for each input column, derived from `encoded_coef_`. Linear kernel only.
    encoded_coef_ : ndarray of shape (features,)
        The weights of the encoded features, which `columns_.names` labels, in the units of X.
    alpha_, noise_, prior_scale_ : float
        The given or learned values.
    gamma_ : float or None
        None if the kernel has no gamma.
    log_evidence_ : float
        log p(y | X) at those values. Between fits to the same rows, higher is better.
    exact_ : bool
        False if the data exceeded `max_rank`.

    Examples
    --------
    >>> X = np.linspace(0, 6, 30)[:, None]
    >>> ps.GPRegressor().fit(X, np.sin(X[:, 0])).predict([[1.5]]).round(2).tolist()
    [1.0]
    """

    def __init__(
        self,
        kernel: str | Callable[..., Any] = "rbf",
        gamma: float | None = None,
        scale: bool = True,
        *,
        alpha: float | None = None,
        noise: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        max_rank: int = MAX_RANK,
        robust: bool = True,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.scale = scale
        self.alpha = alpha
        self.noise = noise
        self.degree = degree
        self.coef0 = coef0
        self.max_rank = max_rank
        self.robust = robust

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the targets.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)
        return_std : bool, default=False

        Returns
        -------
        mean : ndarray of shape (m,)
        std : ndarray of shape (m,)
            Only if `return_std`. The standard deviation of a new target, which includes `noise_`.
        """
        matrix = self._encode_new_rows(X)
        return self._predict_with_std(matrix) if return_std else self.process_.predict_mean(matrix)

    def _fit(self, kernel: Kernel, X: Matrix, targets: np.ndarray, weights: np.ndarray) -> None:
        alpha = None if self.alpha is None else float(self.alpha)
        noise = None if self.noise is None else float(self.noise)
        process, self.noise_, self.alpha_ = fit_regression(
            kernel, X, targets, weights, alpha=alpha, noise=noise, max_rank=int(self.max_rank)
        )
        self.process_, self.exact_ = process, process.exact
        self.prior_scale_, self.log_evidence_ = process.prior_scale, process.log_evidence
        self.gamma_ = None if kernel.is_linear else process.feature_map.kernel.gamma
        if kernel.is_linear:
            self.encoded_coef_, self.intercept_ = process.compute_linear_coefficients()
        else:
            self.intercept_ = process.theta[-1]

    def _predict_with_std(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        means, variances = self.process_.predict_moments(X)
        return means, np.sqrt(variances + self.noise_**2)

    def _compute_interval(self, X: Matrix, coverage: float) -> np.ndarray:
        means, stds = self._predict_with_std(X)
        return means[:, None] + np.outer(stds, [-1, 1]) * special.ndtri((1 + coverage) / 2)
