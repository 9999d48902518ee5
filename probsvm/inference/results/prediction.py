"""Probabilities and credible intervals from a posterior."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from probsvm.data.columns import ColumnEncoder
from probsvm.data.dataset import to_labels
from probsvm.inference.results.implied_draws import compute_unit_scalars
from probsvm.inference.results.lazy_prediction import predict_lazily
from probsvm.inference.results.posterior_data import PosteriorView
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.matrix import take_rows
from probsvm.models import links
from probsvm.utils.dask_input import is_dask_collection
from probsvm.utils.validation import validate_fraction

_BLOCK_ENTRIES = 2**17


def predict_posterior(posterior: Any, X: Any, *, coverage: float = 0.9) -> pd.DataFrame:
    """Average the probability of the positive class over the posterior, with an interval.

    Parameters
    ----------
    posterior : xarray.DataTree
        The result of `sample_posterior`, or of `az.from_numpyro` for `svm_model`.
    X : array, data frame or sparse matrix of shape (m, n)
        New rows. A data frame's columns are matched by name.
    coverage : float
        The posterior probability of each central interval.

    Returns
    -------
    DataFrame
        For each row of X: probability, lower, upper, and the more probable label. For a Dask
        array or data frame, it is a Dask data frame that is not yet computed.

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), 500, seed=0)
    >>> table = ps.predict_posterior(ps.sample_posterior(X, y, seed=0), [[3, 0], [-3, 0]])
    >>> table["label"].tolist()
    [1, -1]
    """
    view, levels = PosteriorView(posterior), get_quantile_levels(coverage)
    draws = tuple(map(view.get_draws, ("w", "offset", "omega")))
    predict = partial(_predict_rows, view.columns, draws, levels, view.classes, view.positive)
    return predict_lazily(predict, X, view.columns) if is_dask_collection(X) else predict(X)


def _predict_rows(
    columns: ColumnEncoder,
    draws: tuple[np.ndarray, ...],
    levels: np.ndarray,
    classes: np.ndarray,
    positive: int,
    X: Any,
) -> pd.DataFrame:
    matrix, (w, offset, omega) = columns.read(X), draws
    summary, block_rows = np.empty((3, matrix.shape[0])), max(_BLOCK_ENTRIES // len(w), 1)
    for start in range(0, matrix.shape[0], block_rows):
        block = slice(start, start + block_rows)
        scores = DesignMatrix(take_rows(matrix, block)).compute_scores(w.T) + offset
        probabilities = expit(links.compute_log_odds(scores, omega))
        summary[0, block] = probabilities.mean(axis=1)
        # A full sort is vectorized, and so faster than the selection in `quantile`.
        probabilities.sort(axis=1)
        summary[1:, block] = probabilities[:, np.round(levels * (len(w) - 1)).astype(int)].T
    index = X.index if isinstance(X, pd.DataFrame) else None
    table = pd.DataFrame(summary.T, index=index, columns=["probability", "lower", "upper"])
    return table.assign(label=to_labels(summary[0] >= 0.5, classes, positive))


def posterior_intervals(posterior: Any, *, coverage: float = 0.9) -> pd.DataFrame:
    """Summarize the posterior of the class prior, the margin 1/τ, the Bayes error and unit_tau.

    τ and the margin change with the units of X. The unit-free τ does not: it is τ for rows of unit
    scale under h, and without h the standard deviation of the score.

    The intervals do not test for the presence of signal: every draw has a Bayes error below ½.

    Parameters
    ----------
    posterior : xarray.DataTree
        The result of `sample_posterior`, or of `az.from_numpyro` for `svm_model`.
    coverage : float
        The posterior probability of each central interval.

    Returns
    -------
    DataFrame
        A row for each quantity, with the columns median, lower and upper.

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), 500, seed=0)
    >>> ps.posterior_intervals(ps.sample_posterior(X, y, seed=0)).index.tolist()
    ['class prior of 1', 'margin', 'Bayes error', 'unit-free tau']
    """
    view = PosteriorView(posterior)
    quantities = {
        f"class prior of {view.classes.tolist()[view.positive]!r}": view.get_draws("class_prior"),
        "margin": 1 / view.get_draws("tau"),
        "Bayes error": view.get_draws("bayes_error"),
    }
    if view.has_variable("unit_tau"):
        quantities["unit-free tau"] = view.get_draws("unit_tau")
    elif view.tree.constant_data.attrs.get("mode"):
        # Format 1 has no unit_tau, but its mode has the h that defines it.
        mode = view.mode
        quantities["unit-free tau"] = compute_unit_scalars(mode, view.get_parameters(mode))[0]
    table = pd.DataFrame(quantities).quantile([0.5, *get_quantile_levels(coverage)]).T
    return table.set_axis(["median", "lower", "upper"], axis=1)


def get_quantile_levels(coverage: float) -> np.ndarray:
    """Return the levels (2,) of the limits of a central interval."""
    return 0.5 + np.array([-0.5, 0.5]) * validate_fraction("coverage", coverage)
