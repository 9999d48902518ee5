"""Refits of the checked rows, which give out-of-fold scores and measure the effect of advice."""

import warnings
from typing import Any

import numpy as np

from probsvm.data.dataset import Dataset
from probsvm.inference.fitting.generative.point import fit_map
from probsvm.inference.results.fit import Fit
from probsvm.linalg.matrix import take_rows
from probsvm.models import links

FOLD_COUNT = 5


def refit_rows(dataset: Dataset, index: np.ndarray | slice, **arguments: Any) -> Fit:
    """Call `fit_map` on some encoded rows. Its warnings are not about the user's own fit."""
    X, signs, weights = take_rows(dataset.X, index), dataset.signs[index], dataset.weights[index]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return fit_map(X, signs, sample_weight=weights, **arguments)


def get_arguments(fit: Fit) -> dict[str, Any]:
    """Return the arguments of `fit_map` that repeat a fit without h, under the default priors."""
    arguments = {n: None if n in fit.learned else getattr(fit, n) for n in ("omega", "offset")}
    kernel = fit.feature_map.kernel if fit.feature_map else None
    return arguments | ({"kernel": kernel.name, "gamma": kernel.gamma} if kernel else {})


def assign_folds(signs: np.ndarray) -> np.ndarray | None:
    """Return stratified random fold indices, or None if a fold would lack a class."""
    if min(np.sum(signs > 0), np.sum(signs < 0)) < FOLD_COUNT:
        return None
    order = np.lexsort([np.random.default_rng(0).random(len(signs)), signs])
    return np.argsort(order) % FOLD_COUNT


def predict_out_of_fold(
    dataset: Dataset, index: np.ndarray, folds: np.ndarray, **arguments: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return each indexed row's score and log-odds under a fit to those in the other folds."""
    scores, log_odds = np.empty((2, len(index)))
    for is_test in (folds == fold for fold in range(FOLD_COUNT)):
        fit = refit_rows(dataset, index[~is_test], **arguments)
        if fit.feature_map:
            # The search for gamma takes most of the time, so only the first fold runs it.
            arguments["gamma"] = fit.feature_map.kernel.gamma
        scores[is_test] = fit.score(take_rows(dataset.X, index[is_test]))
        log_odds[is_test] = links.compute_log_odds(scores[is_test], fit.omega)
    return scores, log_odds
