"""Support vector regression with predictive intervals."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from probsvm.estimators.base import Regressor
from probsvm.estimators.coefficients import CoefficientsMixin
from probsvm.inference.fitting.svm.svr import SVRSettings, fit_svr
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import MAX_RANK
from probsvm.linalg.kernel_gram import MAX_EXACT_ROWS
from probsvm.linalg.matrix import Matrix
from probsvm.linalg.threads import limit_blas_threads
from probsvm.models.kernel_expansion import KernelExpansion
from probsvm.models.kernels import Kernel
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.exceptions import warn_caller

if TYPE_CHECKING:
    from probsvm.models.noise import EpsilonInsensitive


@declare_schema(
    "ProbabilisticSVR",
    "C coef0 degree epsilon gamma kernel loss max_exact max_rank robust scale C_ columns_ "
    "dual_coef_ epsilon_ exact_ expansion_ feature_names_in_ gamma_ intercept_ n_features_in_ "
    "noise_ support_",
    coef_="encoded_coef_",
)
class ProbabilisticSVR(CoefficientsMixin, Regressor):
    """The exact SVR, with its loss as a noise distribution, and learned hyperparameters.

    The prediction f minimizes ‖f‖²/2 + C Σ weight · max(0, |y − f(x)| − ε), or the same with the
    loss squared, with an unpenalized intercept. The noise distribution is fitted to held-out
    residuals. Its likelihood selects the parameters that are None, and its quantiles give the
    prediction intervals.

    Parameters
    ----------
    C, epsilon : float, optional
        As in scikit-learn's `SVR`, for y in its own units. None learns them.
    kernel : {"linear", "rbf", "poly", "precomputed"} or callable
        As in `ProbabilisticSVC`.
    gamma : float, optional
        The coefficient of "rbf" and "poly", for the scaled columns. None learns it.
    scale : bool
        Whether to standardize the columns, so that their units do not matter.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}
        The loss outside the tube: linear or quadratic.
    degree : int
        The degree of the polynomial kernel (gamma · ⟨x, z⟩ + coef0)^degree.
    coef0 : float
        Its constant term.
    max_exact, max_rank : int
        A kernel fit is exact up to `max_exact` distinct rows, and has rank `max_rank` above that.
    robust : bool
        Whether to bound the influence of outliers in X, and to treat sentinel values as missing.
        It applies only with `scale` and a built-in kernel.

    Attributes
    ----------
    C_, epsilon_, gamma_ : float
        The given or learned values. `gamma_` is None for a kernel without one.
    noise_ : Tube
        The distribution of the residuals of new rows, with its `scale`, `epsilon` and `variance`.
    intercept_ : float
    coef_ : ndarray of shape (n_features_in_,)
        One value for each input column, derived from `encoded_coef_`. Linear kernel only.
    encoded_coef_ : ndarray of shape (features,)
        The weights of the encoded features, which `columns_.names` labels, in the units of X.
    support_ : ndarray of shape (k,)
        The indices of the support vectors among the training rows.
    dual_coef_ : ndarray of shape (k,)
        Their signed duals.
    exact_ : bool
        False if a low-rank approximation replaced the kernel.

    Examples
    --------
    >>> X = np.linspace(0, 6, 30)[:, None]
    >>> svr = ps.ProbabilisticSVR(kernel="rbf").fit(X, np.sin(X[:, 0]))
    >>> svr.predict([[1.5]]).round(2).tolist()
    [1.0]
    """

    def __init__(
        self,
        C: float | None = None,
        epsilon: float | None = None,
        kernel: Any = "linear",
        gamma: float | None = None,
        scale: bool = True,
        *,
        loss: str = "epsilon_insensitive",
        degree: int = 3,
        coef0: float = 1.0,
        max_exact: int = MAX_EXACT_ROWS,
        max_rank: int = MAX_RANK,
        robust: bool = True,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.gamma = gamma
        self.scale = scale
        self.loss = loss
        self.degree = degree
        self.coef0 = coef0
        self.max_exact = max_exact
        self.max_rank = max_rank
        self.robust = robust

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predicted targets (m,), and with `return_std` their standard deviations."""
        means = self._compute_means(self._encode_new_rows(X))
        return (means, np.full(len(means), self.noise_.variance**0.5)) if return_std else means

    def predict_distribution(self, X: Any) -> "EpsilonInsensitive":
        """Return the targets' predictive distribution, a NumPyro one of batch shape (m,)."""
        from probsvm.models.noise import EpsilonInsensitive

        means, noise = self.predict(X), self.noise_
        return EpsilonInsensitive(means, noise.scale, noise.epsilon, quadratic=noise.quadratic)

    def _fit(self, kernel: Kernel, X: Matrix, targets: np.ndarray, weights: np.ndarray) -> None:
        C, epsilon = self.C and float(self.C), self.epsilon and float(self.epsilon)
        quadratic = self.loss == "squared_epsilon_insensitive"
        settings = SVRSettings(C, epsilon, quadratic, self.max_exact, self.max_rank)
        with limit_blas_threads(X.shape[1]):
            best, fit, self.noise_ = fit_svr(kernel, X, targets, weights, settings)
        self.C_, self.epsilon_, self.gamma_ = best.C, best.epsilon, best.kernel.gamma
        self.support_ = np.flatnonzero(fit.duals)
        self.dual_coef_ = fit.duals[self.support_]
        self.intercept_, self.exact_, self.expansion_ = fit.offset, fit.exact, None
        if fit.centers is None:
            self.encoded_coef_ = fit.coefficients
        else:
            centers = best.kernel.select_centers(X, fit.centers)
            self.expansion_ = KernelExpansion(best.kernel, centers, fit.coefficients)

        target_range = np.ptp(targets[weights > 0])
        if epsilon and target_range <= 2 * epsilon:
            warn_caller(
                f"Every target is inside the tube: y spans {target_range:.3g} and epsilon="
                f"{epsilon:.3g}, so the model is constant. Use a smaller epsilon, or epsilon=None."
            )
        if not fit.converged:
            warn_caller(
                f"The solver did not converge at C={self.C_:g}. Use scale=True or a smaller C.",
                ConvergenceWarning,
            )

    def _compute_means(self, X: Matrix) -> np.ndarray:
        if self.expansion_ is None:
            return DesignMatrix(X).compute_scores(self.encoded_coef_) + self.intercept_
        return self.expansion_(X) + self.intercept_

    def _compute_interval(self, X: Matrix, coverage: float) -> np.ndarray:
        half_width = self.noise_.compute_inverse_survival((1 - coverage) / 2)
        return self._compute_means(X)[:, None] + [-half_width, half_width]
