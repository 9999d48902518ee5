"""The exact SVM, with probabilities from held-out scores."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv

from probsvm.estimators.classifier import Classifier
from probsvm.estimators.coefficients import CoefficientsMixin
from probsvm.inference.fitting.multiclass import ClassPair, get_class_codes
from probsvm.inference.fitting.svm.folds import Splits
from probsvm.inference.fitting.svm.svc import PairFit, SVCSettings, fit_svc
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import MAX_RANK
from probsvm.linalg.kernel_gram import MAX_EXACT_ROWS
from probsvm.linalg.matrix import Matrix
from probsvm.linalg.threads import limit_blas_threads
from probsvm.models.kernel_expansion import KernelExpansion
from probsvm.models.kernels import Kernel, parse_kernel
from probsvm.models.links import Link
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.exceptions import warn_caller

_LINKS = {True: Link(), "platt": Link(logistic=True), False: None}


@declare_schema(
    "ProbabilisticSVC",
    "C balance calibrate class_weight coef0 cv degree gamma kernel loss max_exact max_rank robust "
    "scale tau C_ balance_ calibrations_ class_prior_ classes_ columns_ confusion_ converged_ "
    "dual_coef_ exact_ expansion_ feature_names_in_ gamma_ gap_ intercept_ n_features_in_ support_ "
    "tau_",
    coef_="encoded_coef_",
)
class ProbabilisticSVC(CoefficientsMixin, Classifier):
    """The exact support vector classifier, with calibrated probabilities and automatic tuning.

    It minimizes ‖w‖²/2 + C Σᵢ weightᵢ · max(0, 1 − yᵢ f(xᵢ)) with f(x) = ⟨w, φ(x)⟩ + b, so that
    w = Σᵢ `dual_coef_`ᵢ φ(xᵢ). The log-odds are eq. 11 of slope × f + offset, fitted on held-out
    scores. More than two classes are fitted pair by pair, with the later class positive, in the
    order (0, 1), (0, 2), …, (1, 2), …

    Parameters
    ----------
    C : float, optional
        The cost of slack. None selects it by the log-loss of held-out rows.
    kernel : {"linear", "poly", "rbf", "precomputed"} or callable
        "poly" is (gamma ⟨x, z⟩ + coef0)^degree and "rbf" is exp(−gamma ‖x − z‖²). A callable
        maps two sets of unscaled rows to their matrix of kernel values.
    gamma : float, optional
        The coefficient of "poly" and "rbf", for the scaled columns. None learns it.
    scale : bool
        Whether to standardize the columns first. `coef_` is in the units of X either way.
    calibrate : {True, "platt", False}
        The link to fit: eq. 10, or Platt's sigmoid. False fits none, and uses the SVM's score as
        the log-odds: `decision_function` is then that of scikit-learn's `SVC`, and the
        probabilities are not calibrated.
    tau : float, optional
        ‖w‖ for the scaled columns, which is the reciprocal of the margin. An alternative to `C`.
    balance : float in [0, 1], optional
        Multiplies the relative cost of the minority class by this power of the ratio of the class
        sizes: the paper's ω. Without that, the SVM of a rare class that overlaps a common one is
        w = 0. The link corrects for the shift, so the probabilities stay calibrated. None learns it
        when C and the link are learned, and is otherwise 0.
    loss : {"hinge", "squared_hinge"}
        Linear or quadratic slack.
    cv : int, splitter or iterable of (train, test), optional
        How to hold rows out, for data that are grouped or ordered in time. By default a linear SVM
        uses stratified folds, and a kernel SVM leave-one-out scores from its one fit.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, and so shifts the probabilities too.
    degree : int
        The degree of "poly".
    coef0 : float
        The constant term of "poly".
    max_exact : int
        The maximum number of distinct rows in a class pair for which a kernel is exact.
    max_rank : int
        The maximum rank of the approximate kernel that is used above `max_exact`.
    robust : bool
        Whether to bound the influence of outliers in X, and to treat sentinel values as missing.
        It applies only with `scale` and a built-in kernel.

    Attributes
    ----------
    C_, tau_ : float, or ndarray of shape (pairs,) for more than two classes
        The cost of slack, and ‖w‖ for the scaled columns.
    balance_ : float
        The given or learned `balance`.
    gamma_ : float or None
        The given or learned `gamma`. None for a kernel without one.
    coef_ : ndarray of shape (pairs, n_features_in_)
        One value for each input column, derived from `encoded_coef_`. Linear kernel only.
    encoded_coef_ : ndarray of shape (pairs, features)
        The weights of the encoded features, which `columns_.names` labels.
    intercept_ : ndarray of shape (pairs,)
    support_ : ndarray of shape (s,)
        The indices of the support vectors among the training rows, sorted by class.
    dual_coef_ : ndarray of shape (pairs, s)
        Their signed duals.
    calibrations_ : tuple of Calibration
        Each pair's `slope`, `offset` and `link`. With a kernel the link's ω is learned too.
    exact_ : bool
        False if a low-rank approximation replaced the kernel.
    gap_ : float
        The duality gap relative to the objective: the maximum over the pairs.
    converged_ : bool
        Whether the solver reached its tolerance on every pair.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> ps.ProbabilisticSVC().fit(X, y).predict_proba(X[:5]).shape
    (5, 2)
    """

    def __init__(
        self,
        C: float | None = None,
        kernel: Any = "linear",
        gamma: float | None = None,
        scale: bool = True,
        calibrate: bool | str = True,
        *,
        tau: float | None = None,
        balance: float | None = None,
        loss: str = "hinge",
        cv: Any = None,
        class_weight: Mapping[Any, float] | str | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        max_exact: int = MAX_EXACT_ROWS,
        max_rank: int = MAX_RANK,
        robust: bool = True,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.scale = scale
        self.calibrate = calibrate
        self.tau = tau
        self.balance = balance
        self.loss = loss
        self.cv = cv
        self.class_weight = class_weight
        self.degree = degree
        self.coef0 = coef0
        self.max_exact = max_exact
        self.max_rank = max_rank
        self.robust = robust

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (m, n)
        y : array of shape (m,)
            Labels of any one type.
        sample_weight : array of shape (m,), optional
            The frequency weight of each row.
        groups : array of shape (m,), optional
            Group labels, for a `cv` that keeps groups of rows together.
        """
        matrix, pairs = self._build_class_pairs(X, y, sample_weight)
        splits = None
        if self.cv is not None:
            codes = np.unique(np.asarray(y).ravel(), return_inverse=True)[1]
            splits = list(check_cv(self.cv, codes, classifier=True).split(matrix, codes, groups))
        elif groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        self._fit(matrix, pairs, splits)
        return self

    def svm_score(self, X: Any) -> np.ndarray:
        """Return the score f(x) before the link: (m,), or (m, pairs) for more than two classes."""
        scores = self._compute_scores(self._encode_new_rows(X))
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def _fit(self, X: Matrix, pairs: list[ClassPair], splits: Splits | None = None) -> None:
        if self.C is not None and self.tau is not None:
            raise ValueError("C and tau each fix the margin. Give one of them, or neither.")
        kernel = parse_kernel(self.kernel, self.gamma, self.degree, self.coef0)
        settings = SVCSettings(
            C=self.C and float(self.C),
            tau=self.tau and float(self.tau),
            balance=self.balance,
            scale=self.scale,
            quadratic=self.loss == "squared_hinge",
            link=_LINKS[self.calibrate],
            splits=splits,
            max_exact=self.max_exact,
            max_rank=self.max_rank,
        )
        # The matrix products have one column for each feature, or for each free support vector.
        with limit_blas_threads(max(X.shape[1], X.shape[0] // 16 * (not kernel.is_linear))):
            self._store_fits(X, pairs, *fit_svc(X, pairs, kernel, settings))
        if not self.converged_:
            warn_caller(
                f"The solver stopped at a relative duality gap of {self.gap_:.1e}. Use scale=True "
                "or a smaller C.",
                ConvergenceWarning,
            )
        if self.C and not self.balance and any(c.slope == 0 for c in self.calibrations_):
            warn_caller(
                f"The SVM at C={settings.C:g} is constant, as is common when a rare class "
                "overlaps a frequent one, so it predicts the class prior. Use balance=1 or C=None."
            )

    def _store_fits(
        self, X: Matrix, pairs: list[ClassPair], kernel: Kernel, fits: list[PairFit]
    ) -> None:
        """Set the fitted attributes."""
        svms = [fit.svm for fit in fits]
        self.C_ = fits[0].cost.C if len(fits) == 1 else np.array([fit.cost.C for fit in fits])
        self.balance_ = fits[0].cost.balance
        self.tau_ = svms[0].tau if len(svms) == 1 else np.array([svm.tau for svm in svms])
        self.gamma_ = kernel.gamma
        self.intercept_ = np.array([svm.offset for svm in svms])
        self.calibrations_ = tuple(fit.calibration for fit in fits)
        self.exact_ = all(svm.exact for svm in svms)
        self.gap_ = max(svm.gap for svm in svms)
        self.converged_ = all(svm.converged for svm in svms)

        support, duals = _stack_columns([(fit.support, fit.duals) for fit in fits])
        order = np.argsort(get_class_codes(pairs, X.shape[0])[0][support], kind="stable")
        self.support_, self.dual_coef_ = support[order], duals[order].T

        self.expansion_ = None
        if kernel.is_linear:
            self.encoded_coef_ = np.array([svm.coefficients for svm in svms])
        else:
            index, coefficients = _stack_columns([(svm.centers, svm.coefficients) for svm in svms])
            self.expansion_ = KernelExpansion(kernel, kernel.select_centers(X, index), coefficients)
        if held_out := [fit.held_out_log_odds for fit in fits if fit.held_out_log_odds is not None]:
            self._store_confusion(X, pairs, held_out)

    def _compute_scores(self, X: Matrix) -> np.ndarray:
        if self.expansion_ is None:
            return DesignMatrix(X).compute_scores(self.encoded_coef_.T) + self.intercept_
        with limit_blas_threads(X.shape[1]):
            return self.expansion_(X) + self.intercept_

    def _compute_pair_log_odds(self, X: Matrix) -> np.ndarray:
        columns = zip(self.calibrations_, self._compute_scores(X).T, strict=True)
        return np.transpose(
            [calibration.compute_log_odds(scores) for calibration, scores in columns]
        )


def _stack_columns(columns: list[tuple[Any, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Stack (index, values) vectors: return the sorted union of the indices, and a dense matrix."""
    union = np.unique(np.concatenate([index for index, _ in columns]))
    matrix = np.zeros((len(union), len(columns)))
    for column, (index, values) in enumerate(columns):
        matrix[np.searchsorted(union, index), column] = values
    return union, matrix
