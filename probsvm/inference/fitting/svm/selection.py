"""The paper's two ways to choose hyperparameters by validation: eq. 3 and eq. 15."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold, check_cv

from probsvm.data.dataset import Dataset, validate_dataset, validate_labels
from probsvm.inference.fitting.svm.linear import LinearRule, build_hinge_loss, unscale_theta
from probsvm.inference.fitting.svm.path import compute_default_grid, solve_grid, validate_grid
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.matrix import take_rows
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.validation import validate_fraction

_GRID_SIZE = 12
_MIN_TAU_FRACTION = 0.03
"""The smallest τ of the default grid, as a fraction of τ_max."""


@declare_schema(
    "Selection", "w offset threshold classes columns C omega parameter grid omegas errors"
)
@dataclass(frozen=True, repr=False, eq=False)
class Selection(LinearRule):
    """The classifier that `select_C` or `select_tau` selects. Ties go to the smallest C or τ.

    Attributes
    ----------
    w : ndarray of shape (n,)
        The weights, in the units of X.
    offset, tau, omega : float
        The intercept, ‖w‖, and the cost factor of the positive class.
    threshold : float
        0 for the SVM's rule (eq. 1), and 2ω − 1 for the Bayes rule (eq. 12).
    C : float or None
        Of the equivalent SVM, or None if τ exceeds τ_max.
    parameter : {"C", "tau"}
        The parameter whose candidates `grid` holds.
    grid : ndarray of shape (k,)
    omegas : ndarray of shape (p,)
        The candidates for omega.
    errors : ndarray of shape (k, p)
        The estimated error rate of each candidate.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 2))
    >>> selection = ps.select_C(X, X[:, 0] > 0, C=[0.1, 1, 10], omega=[0.4, 0.6])
    >>> selection.parameter, selection.errors.shape
    ('C', (3, 2))
    """

    C: float | None
    omega: float
    parameter: str
    grid: np.ndarray
    omegas: np.ndarray
    errors: np.ndarray

    def __repr__(self) -> str:
        table = pd.DataFrame(self.errors, self.grid, self.omegas)
        table = table.rename("{:.4g}".format).rename_axis(index=self.parameter, columns="omega")
        return (
            f"Selected {self.parameter} = {getattr(self, self.parameter):.4g}, "
            f"omega = {self.omega:g}\n{self._format_summary()}\n"
            f"Estimated error rates\n{table.to_string(float_format='{:.4f}'.format)}"
        )


def select_C(
    X: Any,
    y: Any,
    *,
    C: Any = None,
    omega: Any = 0.5,
    offset: float | None = None,
    cv: Any = 5,
    validation: tuple[Any, Any] | None = None,
    sample_weight: Any = None,
) -> Selection:
    """Select the SVM of minimum estimated error over a grid of C and ω (eq. 3).

    Parameters
    ----------
    X, y, offset, sample_weight
        As in `fit_svm`.
    C : array of shape (k,), optional
        By default, 12 values that span the whole path.
    omega : float or array of shape (p,)
        The candidate cost factors of the positive class.
    cv : int or scikit-learn splitter
        The folds that estimate the error. The best candidate is then fitted to all rows.
    validation : tuple (X, y), optional
        Independent rows on which to count errors, instead of folds.

    Returns
    -------
    Selection

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 2))
    >>> ps.select_C(X, X[:, 0] > 0.5, C=[0.001, 10]).C
    10.0
    """
    dataset = validate_dataset(X, y, sample_weight)
    if C is None:
        C, _ = compute_default_grid(build_hinge_loss(dataset, 0.5, offset), _GRID_SIZE)
    return _select_rule(dataset, "C", C, omega, offset, cv, validation)


def select_tau(
    X: Any,
    y: Any,
    *,
    tau: Any = None,
    omega: Any = 0.5,
    offset: float | None = None,
    cv: Any = 5,
    validation: tuple[Any, Any] | None = None,
    sample_weight: Any = None,
) -> Selection:
    """Select the plug-in Bayes classifier of minimum estimated error over τ and ω (eq. 15).

    At ω = ½, with matching grids and the same `validation`, `select_C` selects the same classifier.

    Parameters
    ----------
    X, y, omega, offset, cv, validation, sample_weight
        As in `select_C`.
    tau : array of shape (k,), optional
        By default, 12 values up to τ_max.

    Returns
    -------
    Selection

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 2))
    >>> round(ps.select_tau(X, X[:, 0] > 0.5, tau=[0.01, 2]).tau, 3)
    2.0
    """
    dataset = validate_dataset(X, y, sample_weight)
    if tau is None:
        _, tau_max = compute_default_grid(build_hinge_loss(dataset, 0.5, offset), _GRID_SIZE)
        tau = np.geomspace(_MIN_TAU_FRACTION, 1, _GRID_SIZE) * (tau_max or 1.0)
    return _select_rule(dataset, "tau", tau, omega, offset, cv, validation)


def _select_rule(
    dataset: Dataset,
    parameter: str,
    values: Any,
    omega: Any,
    offset: float | None,
    cv: Any,
    validation: tuple[Any, Any] | None,
) -> Selection:
    grid, omegas = validate_grid(parameter, values), np.unique(validate_fraction("omega", omega))
    thresholds = 2 * omegas - 1 if parameter == "tau" else np.zeros(len(omegas))
    errors, total_weight = np.zeros((len(grid), len(omegas))), 0.0
    for train, test in _iter_splits(dataset, cv, validation):
        total_weight += test.weights.sum()
        design = DesignMatrix(test.X)
        for j, threshold in enumerate(thresholds):
            hinge_loss = build_hinge_loss(train, omegas[j], offset)
            for i, (theta, _, _) in enumerate(solve_grid(hinge_loss, parameter, grid)):
                w, intercept = unscale_theta(hinge_loss, theta, offset)
                is_positive = design.compute_scores(w) + intercept >= threshold
                errors[i, j] += test.weights @ (is_positive != (test.signs > 0))

    row, column = np.unravel_index(errors.argmin(), errors.shape)
    hinge_loss = build_hinge_loss(dataset, omegas[column], offset)
    [(theta, C, _)] = solve_grid(hinge_loss, parameter, grid[[row]])
    return Selection(
        *unscale_theta(hinge_loss, theta, offset),
        threshold=float(thresholds[column]),
        classes=dataset.classes,
        columns=dataset.columns,
        C=C,
        omega=float(omegas[column]),
        parameter=parameter,
        grid=grid,
        omegas=omegas,
        errors=errors / total_weight,
    )


def _iter_splits(
    dataset: Dataset, cv: Any, validation: tuple[Any, Any] | None
) -> Iterator[tuple[Dataset, Dataset]]:
    """Yield the training and test rows of each fold, or all rows with the validation rows."""
    if validation is not None:
        yield dataset, _encode_validation(dataset, *validation)
        return
    X, signs, weights = dataset.X, dataset.signs, dataset.weights

    def take_subset(index: np.ndarray) -> Dataset:
        return replace(dataset, X=take_rows(X, index), signs=signs[index], weights=weights[index])

    if isinstance(cv, int):
        cv = StratifiedKFold(cv, shuffle=True, random_state=0)
    for train, test in check_cv(cv).split(X, signs):
        if len(np.unique(signs[train][weights[train] > 0])) < 2:
            raise ValueError("A training fold holds one class. Use another cv, or validation=.")
        yield take_subset(train), take_subset(test)


def _encode_validation(dataset: Dataset, X: Any, y: Any) -> Dataset:
    matrix, labels = dataset.columns.read(X), validate_labels(y)
    if matrix.shape[0] != len(labels):
        raise ValueError(f"validation has {matrix.shape[0]} rows but {len(labels)} labels.")
    if not np.isin(labels, dataset.classes).all():
        raise ValueError(f"validation holds labels other than {dataset.classes.tolist()}.")
    signs = np.where(labels == dataset.classes[dataset.positive], 1.0, -1.0)
    return replace(dataset, X=matrix, signs=signs, weights=np.ones(len(labels)))
