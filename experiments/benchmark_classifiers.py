"""The linear classifiers and `fit_map` against a grid-searched, calibrated LinearSVC.

Every method sees the same stratified splits, each of which holds out a fifth of the rows.
"""

import argparse
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import LinearSVC

from experiments.harness import (
    build_parser,
    compute_geometric_mean,
    compute_loss_ratio,
    load_datasets,
    print_table,
    time_call,
)
from probsvm import BayesianSVC, ProbabilisticSVC, fit_map

ESTIMATORS = (BayesianSVC, ProbabilisticSVC)


def fit_calibrated_grid_search(X: Any, y: np.ndarray, scaler: Any = None) -> Any:
    """Fit scikit-learn's replacement for `SVC(probability=True)`, with no redundant refit."""
    scaler = scaler or StandardScaler(with_mean=not sparse.issparse(X))
    pipeline = make_pipeline(scaler, LinearSVC())
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        search = GridSearchCV(pipeline, {"linearsvc__C": np.logspace(-3, 2, 6)}, refit=False)
        best = pipeline.set_params(**search.fit(X, y).best_params_)
        return CalibratedClassifierCV(best, ensemble=False).fit(X, y)


def fit_generative(X: Any, y: np.ndarray) -> Any:
    """Run the default `fit_map`, and assert that `class_prior` equals the observed class rate."""
    fit = fit_map(X, y)
    np.testing.assert_allclose(fit.class_prior, np.mean(y == fit.pos_label), rtol=1e-6)
    return SimpleNamespace(classes_=fit.classes, predict_proba=fit.predict_proba)


def evaluate_on_splits(fit: Callable[..., Any], X: Any, y: np.ndarray) -> dict[str, float]:
    """Return the mean held-out losses and fit time. Small data sets get more splits."""
    split_count = 10 if X.size < 70_000 else 5 if X.size < 200_000 else 1
    splits = list(RepeatedStratifiedKFold(n_repeats=2, random_state=0).split(X, y))[:split_count]
    records = []
    for train, test in splits:
        seconds, model = time_call(partial(fit, X[train], y[train]))
        proba, one_hot = model.predict_proba(X[test]), y[test, None] == model.classes_
        records.append(
            {
                "log-loss": log_loss(y[test], proba),
                "error": np.mean(model.classes_[proba.argmax(axis=1)] != y[test]),
                "Brier": np.sum((proba - one_hot) ** 2, axis=1).mean() / 2,
                "seconds": seconds,
            }
        )
    return pd.DataFrame(records).mean().to_dict()


def compare_methods(args: argparse.Namespace, task: str) -> Iterator[dict[str, Any]]:
    methods = {
        estimator.__name__: lambda X, y, estimator=estimator: estimator().fit(X, y)
        for estimator in ESTIMATORS
    }
    if task == "binary":
        methods["fit_map"] = fit_generative
    if task == "text":
        # Standardizing inflates the counts of rare words, so this is the stronger baseline on text.
        methods["baseline, MaxAbs"] = partial(fit_calibrated_grid_search, scaler=MaxAbsScaler())
    for name, X, y in load_datasets(args, task):
        baseline = evaluate_on_splits(fit_calibrated_grid_search, X, y)
        results = {"baseline": baseline} | {
            key: evaluate_on_splits(fit, X, y) for key, fit in methods.items()
        }
        for method, result in results.items():
            ratio = compute_loss_ratio(result["log-loss"], baseline["log-loss"])
            speedup = baseline["seconds"] / result["seconds"]
            yield {
                "data": name,
                "method": method,
                **result,
                "loss ratio": ratio,
                "speedup": speedup,
            }


def summarize_ratios(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for method, rows in table.groupby("method", sort=False):
        yield {
            "method": method,
            "loss ratio": compute_geometric_mean(rows["loss ratio"]),
            "worst ratio": rows["loss ratio"].max(),
            "speedup": compute_geometric_mean(rows["speedup"]),
            "min speedup": rows["speedup"].min(),
            "mean error": rows["error"].mean(),
            "mean Brier": rows["Brier"].mean(),
        }


def measure_scaling(row_counts: list[int]) -> Iterator[dict[str, Any]]:
    """Measure time and peak extra memory against the row count, with 20 features."""
    rng = np.random.default_rng(0)
    w = rng.normal(size=20)
    for row_count in row_counts:
        X = rng.normal(size=(row_count, 20))
        y = X @ w + 2 * rng.normal(size=row_count) > 0
        for estimator in ESTIMATORS:
            seconds, model = time_call(partial(estimator().fit, X, y))
            tracemalloc.start()
            estimator().fit(X, y)
            peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield {
                "rows": row_count,
                "method": estimator.__name__,
                "fit seconds": seconds,
                "predict seconds": time_call(partial(model.predict_proba, X))[0],
                "peak MB": peak_bytes / 1e6,
                "data MB": X.nbytes / 1e6,
            }


def main() -> None:
    parts = ["binary", "multiclass", "text", "scaling"]
    parser = build_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    # Warm up: imports and lookup tables are loaded once per process, and are not timed.
    for estimator in ESTIMATORS:
        estimator().fit(np.arange(20.0)[:, None], np.arange(20) % 2).predict([[0]])
    fit_generative(np.arange(20.0)[:, None], np.arange(20) % 2)
    for part in args.parts:
        print(f"\n{part}")
        if part == "scaling":
            print_table(measure_scaling([10**5, 3 * 10**5, 10**6]))
        elif records := list(compare_methods(args, part)):
            print_table(summarize_ratios(print_table(records)))


if __name__ == "__main__":
    main()
