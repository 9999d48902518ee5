"""Compare clustering with k-means and spectral clustering, and test few-label learning."""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import optimize, sparse, special
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.cluster import contingency_matrix
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

from experiments.harness import build_parser, load_datasets, print_table, time_call
from probsvm import BayesianSVC, MaxMarginClustering, ProbabilisticSVC, SemiSupervisedSVC

MAX_ROWS = 3000
"""Larger data sets are truncated to this many rows, which spectral clustering can handle."""
Record = dict[str, Any]


def compute_cluster_error(labels: np.ndarray, y: np.ndarray) -> float:
    """Return the percentage of misassigned rows under the best matching of clusters to classes."""
    counts = contingency_matrix(y, labels)
    return 100 * (1 - counts[optimize.linear_sum_assignment(counts, maximize=True)].sum() / len(y))


def build_spectral_clustering(cluster_count: int) -> SpectralClustering:
    return SpectralClustering(cluster_count, affinity="nearest_neighbors", random_state=0)


def compare_clusterings(X: Any, y: np.ndarray) -> Record:
    cluster_count = len(np.unique(y))
    k_means = KMeans(cluster_count, n_init=10, random_state=0)
    standardized = StandardScaler(with_mean=not sparse.issparse(X)).fit_transform(X)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Graph is not fully connected")
        return {
            "MaxMarginClustering": compute_cluster_error(
                MaxMarginClustering(cluster_count).fit_predict(X), y
            ),
            "k-means": compute_cluster_error(k_means.fit_predict(X), y),
            "k-means, standardized": compute_cluster_error(k_means.fit_predict(standardized), y),
            "spectral": compute_cluster_error(
                build_spectral_clustering(cluster_count).fit_predict(X), y
            ),
        }


def run_digit_pairs(args: argparse.Namespace) -> Iterator[Record]:
    for name, X, y in load_datasets(args, "multiclass"):
        for pair in combinations(range(10), 2) if "digits" in name else []:
            rows = np.isin(y, pair)
            yield {"data": f"{name} {pair}"} | compare_clusterings(X[rows], y[rows])


def run_other_data(args: argparse.Namespace) -> Iterator[Record]:
    for name, X, y in load_datasets(args, "binary", "text", "multiclass"):
        yield {"data": name} | compare_clusterings(X[:MAX_ROWS], y[:MAX_ROWS])


def compare_classifiers(X: Any, X_unlabeled: Any, y: np.ndarray, y_unlabeled: np.ndarray) -> Record:
    """Return each classifier's error percentage on the unlabeled rows."""
    models = [
        SemiSupervisedSVC().fit(X, y, X_unlabeled=X_unlabeled),
        BayesianSVC().fit(X, y),
        ProbabilisticSVC().fit(X, y),
    ]
    return {
        type(model).__name__: 100 * (1 - model.score(X_unlabeled, y_unlabeled)) for model in models
    }


def average_records(records: list[Record]) -> Record:
    return {key: np.mean([record[key] for record in records]) for key in records[0]}


def sample_two_gaussians(
    rng: np.random.Generator, m: int, u: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sample two unit Gaussians whose means differ along u, with a Bayes error of 5%."""
    y = rng.choice([-1, 1], m)
    means = special.ndtri(0.95) * np.outer(y, u / np.linalg.norm(u))
    return means + rng.normal(size=means.shape), y


def run_g50c(args: argparse.Namespace) -> Iterator[Record]:
    for name, u in [("along a diagonal", np.ones(50)), ("along one column", np.eye(50)[0])]:
        rng, records = np.random.default_rng(2000), []
        for _ in range(args.samples):
            X, y = sample_two_gaussians(rng, 550, u)
            bayes = {"Bayes rule": 100 * np.mean(X[50:] @ u * y[50:] < 0)}
            records.append(bayes | compare_classifiers(X[:50], X[50:], y[:50], y[50:]))
        yield {"data": name} | average_records(records)


def run_few_labels(args: argparse.Namespace) -> Iterator[Record]:
    for name, X, y in load_datasets(args, "binary", "text"):
        split = partial(train_test_split, X, y, train_size=0.05, stratify=y)
        seeds = range(100, 105 if X.shape[0] <= 10_000 and not sparse.issparse(X) else 101)
        yield {"data": name} | average_records(
            [compare_classifiers(*split(random_state=s)) for s in seeds]
        )


def run_speed(args: argparse.Namespace) -> Iterator[Record]:
    for m in (1000, 10_000, 100_000, 1_000_000):
        X, y = sample_two_gaussians(np.random.default_rng(0), m, np.ones(20))
        seconds, labels = time_call(partial(MaxMarginClustering().fit_predict, X), repeats=2)
        k_means_seconds = time_call(partial(KMeans(2, n_init=10, random_state=0).fit, X))[0]
        fit = partial(SemiSupervisedSVC().fit, X[:50], y[:50], X_unlabeled=X[50:])
        self_training = SelfTrainingClassifier(LogisticRegression())
        partial_labels = np.where(np.arange(m) < 50, y > 0, -1)
        yield {
            "rows": m,
            "MaxMarginClustering, s": seconds,
            "error": compute_cluster_error(labels, y),
            "k-means, s": k_means_seconds,
            "spectral, s": time_call(partial(build_spectral_clustering(2).fit, X))[0]
            if m <= MAX_ROWS
            else np.nan,
            "SemiSupervisedSVC, s": time_call(fit)[0],
            "self-training, s": time_call(partial(self_training.fit, X, partial_labels))[0],
        }


def main() -> None:
    runners = (run_digit_pairs, run_other_data, run_g50c, run_few_labels, run_speed)
    parts = {runner.__name__.removeprefix("run_"): runner for runner in runners}
    parser = build_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--samples", type=int, default=50, help="the number of g50c samples")
    args = parser.parse_args()
    for name in args.parts:
        print(f"\n{name}")
        table = print_table(parts[name](args))
        if name in ("digit_pairs", "other_data", "few_labels") and len(table):
            print_table([{"data": "mean", **table.mean(numeric_only=True)}])


if __name__ == "__main__":
    main()
