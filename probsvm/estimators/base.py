"""The base classes of all estimators and of the regressors: input validation and encoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from probsvm.data.columns import fit_columns
from probsvm.data.dataset import (
    convert_to_array,
    validate_labels,
    validate_row_alignment,
    validate_weights,
)
from probsvm.data.outliers import RobustRows, bound_outliers
from probsvm.estimators.constraints import validate_parameters
from probsvm.linalg.feature_maps import fit_kernel_scaling
from probsvm.linalg.matrix import Matrix, take_rows
from probsvm.models.kernels import Kernel, get_kernel_class, parse_kernel
from probsvm.utils.exceptions import warn_caller
from probsvm.utils.validation import validate_fraction


def _delete_fit(estimator: BaseEstimator) -> None:
    for name in [name for name in vars(estimator) if name.endswith("_") and name[0] != "_"]:
        delattr(estimator, name)


def _delete_fit_on_error(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `fit`, so that a failed or interrupted call leaves the estimator unfitted."""

    @wraps(fit)
    def run_fit(self: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            _delete_fit(self)
            raise

    return run_fit


class Estimator(BaseEstimator):
    """A scikit-learn estimator that accepts arrays, sparse matrices and data frames.

    Attributes
    ----------
    columns_ : ColumnEncoder
        The encoder of new rows. Its `names` label the columns of `encoded_coef_`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Defined only after a fit to a data frame.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "fit" in vars(cls):
            cls.fit = _delete_fit_on_error(cls.fit)

    def _encode_training_rows(self, X: Any, weights: np.ndarray | None = None) -> Matrix:
        """Begin a fit: validate the parameters, delete any previous fit, and encode X."""
        validate_parameters(vars(self), get_tags(self).estimator_type)
        _delete_fit(self)
        matrix, self.columns_ = fit_columns(X, weights)
        self.n_features_in_ = self.columns_.input_count
        if self.columns_.input_names is not None:
            self.feature_names_in_ = np.array(self.columns_.input_names, dtype=object)
        return matrix

    def _validate_training_data(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Matrix, np.ndarray, np.ndarray]:
        """Begin a supervised fit: return the encoded X, and each row's label and weight."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        labels = convert_to_array(y)
        labels = validate_labels(
            column_or_1d(labels, warn=True) if labels.shape[1:] == (1,) else labels
        )
        X = validate_row_alignment(X, y, sample_weight)
        weights = validate_weights(sample_weight, len(labels))
        return self._encode_training_rows(X, weights), labels, weights

    def _bound_outliers(self, X: Matrix, weights: np.ndarray) -> RobustRows:
        """Apply `bound_outliers` if this estimator is robust and scales the columns."""
        parameters = self.get_params(deep=False)
        kernels = np.ravel(np.array(parameters["kernel"], dtype=object))
        is_scaled = parameters["scale"] and all(get_kernel_class(k).uses_scaling for k in kernels)
        if not (parameters["robust"] and is_scaled):
            return RobustRows.from_unchanged(X, self.columns_)
        rows = bound_outliers(X, self.columns_, weights)
        self.columns_ = rows.columns
        return rows

    def _encode_new_rows(self, X: Any) -> Matrix:
        """Validate the rows to predict, and encode them like the training rows."""
        check_is_fitted(self)
        return self.columns_.read(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = get_kernel_class(getattr(self, "kernel", None)).takes_gram
        return tags


class Regressor(RegressorMixin, Estimator, ABC):
    """A regressor with predictive intervals."""

    kernel: Any
    gamma: float | None
    scale: bool
    degree: int
    coef0: float

    @abstractmethod
    def _fit(self, kernel: Kernel, X: Matrix, targets: np.ndarray, weights: np.ndarray) -> None:
        """Set the fitted attributes, given the scaled kernel. Rows of weight 0 have no effect."""

    @abstractmethod
    def _compute_interval(self, X: Matrix, coverage: float) -> np.ndarray:
        """Return the lower and upper bounds, of shape (m, 2)."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)
        y : array-like of shape (m,)
            Numeric targets.
        sample_weight : array-like of shape (m,), optional
            Frequency weights: the number of times that each row counts.

        Returns
        -------
        self
        """
        matrix, labels, weights = self._validate_training_data(X, y, sample_weight)
        targets = check_array(labels, ensure_2d=False, dtype=np.float64, input_name="y")
        rows = self._bound_outliers(matrix, weights)
        kernel = parse_kernel(self.kernel, self.gamma, self.degree, self.coef0)
        kernel = fit_kernel_scaling(kernel, rows.clipped, weights * rows.influence, self.scale)
        matrix, influence = rows.encoded, rows.compute_regression_influence()
        if len(excluded := np.flatnonzero((influence == 0) & (weights > 0))):
            warn_caller(
                f"Outliers in X exclude {len(excluded):,} of the rows from the fit, first at index "
                f"{excluded[0]}. If their values are valid, pass robust=False."
            )
            # Their values could overflow in a kernel, so they repeat a row that has weight.
            index = np.where(influence > 0, np.arange(len(targets)), (weights * influence).argmax())
            matrix = take_rows(matrix, index)
        self._fit(kernel, matrix, targets, weights * influence)
        return self

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict a central interval for each row's target.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, n)
        coverage : float in (0, 1), default=0.9
            The probability that an interval contains its target.

        Returns
        -------
        ndarray of shape (m, 2)
            The lower and upper bounds.
        """
        return self._compute_interval(
            self._encode_new_rows(X), float(validate_fraction("coverage", coverage))
        )
