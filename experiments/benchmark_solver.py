"""Time to come within 1e-4 of the optimal SVM objective, against LinearSVC and ReHLine.

All three solve one problem: a column of ones is appended, and there is no other intercept. Each
runs at the loosest tolerance that reaches that accuracy. A peer is stopped after --cap seconds,
or 30 times probsvm's time, and the ratio is then a lower bound; ReHLine is also stopped once it is
slower than LinearSVC. Requires `pip install rehline`.
"""

import multiprocessing
import tracemalloc
import warnings
from functools import partial

import numpy as np
from rehline import ReHLine
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import maxabs_scale, scale
from sklearn.svm import LinearSVC

from experiments.harness import (
    build_parser,
    compute_geometric_mean,
    load_datasets,
    print_table,
    time_call,
)
from probsvm import fit_svm

ACCURACY = 1e-4
TOLERANCES = (0.9, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6, 1e-7)
SYNTHETIC_SHAPES = [(200_000, 20), (50_000, 100), (20_000, 400), (200, 5000), (1500, 3000)]


def solve_probsvm(X, y, C, tol):
    return fit_svm(X, y, C=C, offset=0, tol=tol).w


def solve_liblinear(X, y, C, tol):
    model = LinearSVC(loss="hinge", C=C, tol=tol, fit_intercept=False, max_iter=10**7)
    return model.set_params(random_state=0).fit(X, y).coef_[0]


def solve_rehline(X, y, C, tol):
    model = ReHLine(C=C, U=-y[None] * 1.0, V=np.ones((1, len(y))), tol=tol, max_iter=10**7)
    return model.fit(X).coef_


def measure_time_to_accuracy(solve, X, y, C, optimum, timeout):
    """Return the seconds at the loosest sufficient tolerance, or inf if a fit exceeds `timeout`."""

    def search_tolerance():
        warnings.simplefilter("ignore")
        for tol in TOLERANCES:
            seconds, w = time_call(partial(solve, X, y, C, tol))
            if w @ w / 2 + C * (1 - y * (X @ w)).clip(0).sum() <= optimum * (1 + ACCURACY):
                for _ in range(min(int(0.2 / seconds), 10)):
                    sender.send(None)
                    seconds = min(seconds, time_call(partial(solve, X, y, C, tol))[0])
                return sender.send(seconds)
            sender.send(None)
        return sender.send(np.inf)

    # Compiled peers cannot be interrupted, so they run in a process that can be killed.
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=search_tolerance)
    process.start()
    seconds = None
    while seconds is None:
        seconds = receiver.recv() if receiver.poll(timeout + 0.1) else np.inf
    process.kill()
    process.join()
    return seconds


def compare_solvers(name, X, y, C, timeout):
    row_count, feature_count = X.shape
    free_offset_seconds, _ = time_call(partial(fit_svm, X, y, C=C, tol=ACCURACY), 2)
    ones = np.ones((row_count, 1))
    X = sparse.hstack([X, ones], format="csr") if sparse.issparse(X) else np.hstack([X, ones])
    optimum = fit_svm(X, y, C=C, offset=0, tol=ACCURACY / 20).objective
    certified_seconds, _ = time_call(partial(solve_probsvm, X, y, C, ACCURACY), 2)
    seconds = measure_time_to_accuracy(solve_probsvm, X, y, C, optimum, 60)
    timeout = min(timeout, 30 * seconds)
    liblinear_seconds = measure_time_to_accuracy(solve_liblinear, X, y, C, optimum, timeout)
    rehline_seconds = measure_time_to_accuracy(
        solve_rehline, X, y, C, optimum, min(timeout, liblinear_seconds)
    )
    peer_seconds = min(timeout, liblinear_seconds, rehline_seconds)
    size = "small" if row_count < 5000 else "medium" if row_count < 10_000 else "large"
    return {
        "kind": "text" if sparse.issparse(X) else "wide" if feature_count > row_count else size,
        "data": name,
        "C": C,
        "ms": 1e3 * seconds,
        "LinearSVC": 1e3 * liblinear_seconds,
        "ReHLine": 1e3 * rehline_seconds,
        "ratio": peer_seconds / seconds,
        "to LinearSVC": min(timeout, liblinear_seconds) / seconds,
        "ratio, gap proven": peer_seconds / certified_seconds,
        "ms, free offset": 1e3 * free_offset_seconds,
    }


def make_clusters(row_count, feature_count):
    """Return overlapping clusters in which 10% of the features are combinations of others."""
    X, y = make_classification(
        row_count,
        feature_count,
        n_informative=feature_count // 2,
        n_redundant=feature_count // 10,
        random_state=1,
    )
    return scale(X), 2 * y - 1


def generate_problems(args):
    for name, X, y in load_datasets(args, "binary", "text"):
        if sparse.issparse(X):
            yield f"{name}, counts", X, y
            yield f"{name}, tf-idf", TfidfTransformer().fit_transform(X), y
        else:
            yield f"{name}, standardized", scale(X), y
            yield f"{name}, max 1", maxabs_scale(X), y
    if not args.only or "synthetic" in args.only:
        for row_count, feature_count in SYNTHETIC_SHAPES:
            yield (
                f"synthetic {row_count} x {feature_count}",
                *make_clusters(row_count, feature_count),
            )


def measure_scaling():
    X, y = make_clusters(1_000_000, 20)
    for row_count in (100_000, 300_000, 1_000_000):
        fit = partial(fit_svm, X[:row_count], y[:row_count], C=1)
        seconds, _ = time_call(fit, 2)
        tracemalloc.start()
        fit()
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {
            "rows": row_count,
            "seconds at the default tol": seconds,
            "memory / X": peak_bytes / X[:row_count].nbytes,
        }


def main():
    parser = build_parser(__doc__)
    parser.add_argument(
        "--cap",
        dest="timeout",
        type=float,
        default=2.0,
        help="time limit of a peer's fit, in seconds",
    )
    args = parser.parse_args()
    records = [
        compare_solvers(*problem, C, args.timeout)
        for problem in generate_problems(args)
        for C in (0.01, 1)
    ]
    table = print_table(sorted(records, key=lambda record: record["kind"]))
    print()
    print_table(
        {
            "kind": kind,
            "cases": len(group),
            "geometric mean": compute_geometric_mean(group["ratio"]),
            "worst": group["ratio"].min(),
            "mean to LinearSVC": compute_geometric_mean(group["to LinearSVC"]),
            "worst to LinearSVC": group["to LinearSVC"].min(),
            "mean, gap proven": compute_geometric_mean(group["ratio, gap proven"]),
        }
        for kind, group in table.groupby("kind")
    )
    if not args.only or "synthetic" in args.only:
        print()
        print_table(measure_scaling())


if __name__ == "__main__":
    main()
