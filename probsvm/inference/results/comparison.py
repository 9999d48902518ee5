"""Leave-one-out comparison of posteriors, without storing draws × rows in memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from probsvm.inference.results.posterior_data import PosteriorView
from probsvm.utils.exceptions import FitWarning, warn_caller

MAX_PARETO_K = 0.7
_MIN_UNSMOOTHED_EFFICIENCY = 0.8
"""Importance weights with at least this relative effective sample size are not smoothed."""


@dataclass(frozen=True)
class Loo:
    """The expected log predictive density of a posterior, by leave-one-out cross-validation.

    Attributes
    ----------
    elpd, se : float
        The sum of `pointwise`, and its standard error.
    unreliable : int
        The number of rows whose Pareto k is above 0.7.
    pointwise : ndarray of shape (m,)

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), 500, seed=0)
    >>> result = ps.loo(ps.sample_posterior(X, y, seed=0))
    >>> result.pointwise.shape, result.unreliable
    ((500,), 0)
    """

    elpd: float
    se: float
    unreliable: int
    pointwise: np.ndarray

    def __repr__(self) -> str:
        return f"Loo(elpd={self.elpd:.2f}, se={self.se:.2f}, unreliable={self.unreliable})"


def loo(posterior: Any, *, labels_only: bool = False) -> Loo:
    """Estimate the leave-one-out log density from the draws and one block of rows at a time.

    Rows with little influence, which on large data are nearly all, use raw importance weights.
    The others are Pareto-smoothed by ArviZ. A row of weight k counts as k rows, of which one is
    left out.

    Parameters
    ----------
    posterior : xarray.DataTree
        The result of `sample_posterior`, or of `az.from_numpyro` for `svm_model`. It needs no
        log_likelihood group.
    labels_only : bool
        Whether a joint posterior is scored by p(y | x), as `az.loo` scores it, in place of p(x, y).

    Returns
    -------
    Loo

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), 500, seed=0)
    >>> bool(ps.loo(ps.sample_posterior(X, y, seed=0)).elpd > 500 * np.log(0.5))
    True
    """
    view = PosteriorView(posterior)
    blocks, counts, start, unreliable = [], view.weights.clip(min=1), 0, 0
    for values in view.iter_log_likelihoods(labels_only=labels_only):
        values /= counts[start : start + len(values), None]
        influence = view.influence[start : start + len(values)]
        start += len(values)
        minimum = values.min(axis=1)
        ratios = np.exp(minimum[:, None] - values)
        mean = ratios.mean(axis=1)
        blocks.append(minimum - np.log(mean))
        efficiency = mean**2 * values.shape[1] / np.vecdot(ratios, ratios)
        if (is_influential := (efficiency < _MIN_UNSMOOTHED_EFFICIENCY) | (influence < 1)).any():
            # A row with an outlier is in the posterior at a reduced weight, but is scored in full.
            removed = values[is_influential] * influence[is_influential, None]
            log_weights, pareto_k = array_stats.psislw(removed)
            blocks[-1][is_influential] = logsumexp(log_weights + values[is_influential], axis=1)
            unreliable += int(np.sum(pareto_k > MAX_PARETO_K))
    if unreliable:
        warn_caller(
            f"{unreliable} rows are too influential for their leave-one-out density to be "
            f"estimated from these draws (Pareto k above {MAX_PARETO_K}), so elpd may be too high.",
            FitWarning,
        )
    pointwise = np.concatenate(blocks) * counts
    return Loo(float(pointwise.sum()), _compute_se(pointwise, view.weights), unreliable, pointwise)


def compare(posteriors: Mapping[str, Any], *, labels_only: bool = False) -> pd.DataFrame:
    """Rank posteriors of the same data by `loo`, best first.

    Parameters
    ----------
    posteriors : dict of str to xarray.DataTree
        As for `loo`. Without `labels_only`, either all or none have the conditional likelihood.
    labels_only : bool
        As for `loo`.

    Returns
    -------
    DataFrame
        elpd, se, the difference elpd_diff from the best with its own standard error dse, and
        `unreliable`. `az.plot_compare` draws it.

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.2, [1.0, 0.0]), 500, seed=0)
    >>> posteriors = {
    ...     str(omega): ps.sample_posterior(X, y, h=ps.Gaussian(), omega=omega, seed=0)
    ...     for omega in (0.8, 0.2)
    ... }
    >>> ps.compare(posteriors).index.tolist()
    ['0.2', '0.8']
    """
    if not isinstance(posteriors, Mapping) or not posteriors:
        raise TypeError("posteriors must be a dict from names to results of sample_posterior.")
    views = {name: PosteriorView(posterior) for name, posterior in posteriors.items()}
    first, *others = views.values()
    scores_rows = first.likelihood.models_features and not labels_only
    for other in others:
        if not labels_only and scores_rows != other.likelihood.models_features:
            raise ValueError(
                "The posteriors must all have an h or a tau, or all have neither: a joint "
                "likelihood also scores the rows, and a conditional one only their labels. To "
                "compare the labels alone, pass labels_only=True."
            )
        has_same_rows = not scores_rows or np.array_equal(first.X, other.X)
        # The labels may be coded differently, and either class may be the positive one.
        has_same_labels = any(np.array_equal(first.signs, sign * other.signs) for sign in (1, -1))
        if not (has_same_rows and has_same_labels):
            raise ValueError(
                "The posteriors must be of the same rows, in the same order and units."
            )
        if not np.array_equal(first.weights, other.weights):
            raise ValueError("The posteriors must have the same sample_weight.")

    results = {name: loo(view.tree, labels_only=labels_only) for name, view in views.items()}
    best = max(results.values(), key=lambda result: result.elpd)
    rows = {
        name: {
            "elpd": result.elpd,
            "se": result.se,
            "elpd_diff": result.elpd - best.elpd,
            "dse": _compute_se(best.pointwise - result.pointwise, first.weights),
            "unreliable": result.unreliable,
        }
        for name, result in results.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").sort_values("elpd", ascending=False)


def _compute_se(pointwise: np.ndarray, weights: np.ndarray) -> float:
    counts = weights.clip(min=1)
    return float(np.sqrt(counts @ (pointwise / counts - pointwise.sum() / counts.sum()) ** 2))
