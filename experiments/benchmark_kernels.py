"""The RBF `ProbabilisticSVC` against scikit-learn's calibrated SVC, all on one thread.

given    C = 1 and 16 at gamma = 1 / feature count: a fit with probabilities, and prediction.
learned  all parameters learned, against a 5 × 5 grid search followed by calibration.
large    100,000 rows: time and peak memory.

scikit-learn-intelex is included in the first part if it is installed.
"""

import argparse
import resource
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from experiments.harness import (
    build_parser,
    compute_geometric_mean,
    load_datasets,
    print_table,
    time_call,
)
from probsvm import ProbabilisticSVC

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
MIN_TRAIN_ROWS, MAX_TEST_ROWS = 3000, 10_000


def split_datasets(args: argparse.Namespace, max_train_rows: int) -> Iterator[tuple[str, Split]]:
    """Yield a 75/25 split of each large enough data set, with at most `max_train_rows` rows."""
    for name, X, y in load_datasets(args, "binary"):
        train_count = min(len(y) * 3 // 4, max_train_rows)
        if train_count >= MIN_TRAIN_ROWS:
            test = slice(train_count, train_count + MAX_TEST_ROWS)
            yield name, (X[:train_count], y[:train_count], X[test], y[test])


def standardize_split(split: Split) -> Split:
    X, y, X_test, y_test = split
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), y, scaler.transform(X_test), y_test


def add_calibration(svc: Any) -> CalibratedClassifierCV:
    return CalibratedClassifierCV(svc, ensemble=False)


def compare_fixed_parameters(name: str, split: Split) -> Iterator[dict[str, Any]]:
    X, y, X_test, y_test = standardize_split(split)
    gamma = 1 / X.shape[1]
    for C in (1, 16):
        make_svc = partial(ProbabilisticSVC, C, "rbf", gamma, scale=False)
        models = {
            "scikit-learn": add_calibration(SVC(C=C, gamma=gamma)),
            "probsvm": make_svc(),
            "probsvm, Platt": make_svc(calibrate="platt"),
        }
        if find_spec("sklearnex"):
            svc = import_module("sklearnex.svm").SVC(C=C, gamma=gamma, n_jobs=1)
            models["intelex"] = add_calibration(svc)
        for method, model in models.items():
            seconds = time_call(partial(model.fit, X, y))[0]
            # The peers predict without their calibration wrapper.
            is_peer = "probsvm" not in method
            predictor = model.calibrated_classifiers_[0].estimator if is_peer else model
            yield {
                "data": f"{name}, C={C}",
                "rows": len(y),
                "method": method,
                "fit": seconds,
                "predict": time_call(partial(predictor.predict, X_test))[0],
                "log-loss": log_loss(y_test, model.predict_proba(X_test)),
            }


def compare_learned_parameters(name: str, split: Split) -> Iterator[dict[str, Any]]:
    def fit_grid_search(X: np.ndarray, y: np.ndarray) -> CalibratedClassifierCV:
        grid = {"C": 4.0 ** np.arange(-1, 4), "gamma": 4.0 ** np.arange(-2, 3) / X.shape[1]}
        best = GridSearchCV(SVC(), grid, refit=False).fit(X, y).best_params_
        return add_calibration(SVC(**best)).fit(X, y)

    fit_svc = ProbabilisticSVC(kernel="rbf").fit
    for method, fit, data in (
        ("scikit-learn", fit_grid_search, standardize_split(split)),
        ("probsvm", fit_svc, split),
    ):
        X, y, X_test, y_test = data
        seconds, model = time_call(partial(fit, X, y))
        loss = log_loss(y_test, model.predict_proba(X_test))
        yield {"data": name, "rows": len(y), "method": method, "fit": seconds, "log-loss": loss}


def measure_large_fit(train_count: int) -> dict[str, Any]:
    """Measure one large fit. Run it in a new process, so that the peak memory is its own."""
    X, y = make_classification(
        train_count + 10_000,
        20,
        n_informative=8,
        n_clusters_per_class=4,
        flip_y=0.05,
        random_state=0,
    )
    with threadpool_limits(1):
        seconds, model = time_call(
            partial(ProbabilisticSVC(kernel="rbf").fit, X[:train_count], y[:train_count])
        )
    return {
        "rows": train_count,
        "exact": model.exact_,
        "fit": seconds,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "log-loss": log_loss(y[train_count:], model.predict_proba(X[train_count:])),
    }


def summarize_ratios(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield each method's geometric mean speedup and log-loss ratio against scikit-learn."""
    measurements = table.drop(columns="rows").set_index(["method", "data"])
    for method in table["method"].unique()[1:]:
        ratio = measurements.loc[method] / measurements.loc["scikit-learn"]
        speedups = {
            f"{step} speedup": 1 / compute_geometric_mean(ratio[step])
            for step in ratio.columns[:-1]
        }
        losses = ratio["log-loss"]
        yield {
            "method": method,
            **speedups,
            "loss": compute_geometric_mean(losses),
            "worst": losses.max(),
        }


def main() -> None:
    parts = ["given", "learned", "large"]
    parser = build_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rows", type=int, help="maximum training rows per data set")
    args = parser.parse_args()
    # Imports and compiled code are loaded once per process, and are not timed.
    list(compare_fixed_parameters("warm-up", 2 * make_classification(200, random_state=0)))
    for part in args.parts:
        print(f"\n{part}")
        if part == "large":
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                print_table([pool.submit(measure_large_fit, 100_000).result()])
            continue
        compare, default_rows = (
            (compare_fixed_parameters, 6000)
            if part == "given"
            else (compare_learned_parameters, MIN_TRAIN_ROWS)
        )
        with threadpool_limits(1):
            records = [
                row
                for data in split_datasets(args, args.rows or default_rows)
                for row in compare(*data)
            ]
        if records:
            print_table(summarize_ratios(print_table(records)))


if __name__ == "__main__":
    main()
