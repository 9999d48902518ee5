"""Utilities of all experiments: argument parsing, data loading, timing and table output."""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets as bundled

LabeledArrays = tuple[Any, np.ndarray]
LOSS_TIE_TOLERANCE = 0.005  # nats


def build_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the options that every experiment takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="a directory of NAME.npz data sets")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run only these data sets")
    return parser


def load_datasets(args: argparse.Namespace, *tasks: str) -> Iterator[tuple[str, Any, np.ndarray]]:
    """Yield (name, X, y), shuffled, for the data sets of the given tasks.

    The tasks are "binary" (dense, y = ±1), "text" (sparse, y = ±1), "multiclass" and "regression".
    """
    for name, (X, y) in _load_directory(args.data) if args.data else _load_bundled():
        if _infer_task(X, y) in tasks and (not args.only or name in args.only):
            order = np.random.default_rng(0).permutation(len(y))
            yield name, X[order], y[order]


def time_call(call: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """Return the minimum wall time of `repeats` calls, in seconds, and the last result."""
    min_seconds = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        min_seconds = min(min_seconds, time.perf_counter() - start)
    return min_seconds, result


def compute_geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def compute_loss_ratio(loss: float, baseline_loss: float) -> float:
    """Return loss / baseline_loss, or 1 if they differ by less than LOSS_TIE_TOLERANCE."""
    return 1.0 if abs(loss - baseline_loss) < LOSS_TIE_TOLERANCE else loss / baseline_loss


def print_table(records: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """Print the records as a table, and return it."""
    table = pd.DataFrame(records)
    print(table.to_string(index=False, float_format="{:.4g}".format), flush=True)
    return table


def _infer_task(X: Any, y: np.ndarray) -> str:
    values = np.unique(y)
    if len(values) == 2:
        return "text" if sparse.issparse(X) else "binary"
    return "multiclass" if np.array_equal(values, np.arange(len(values))) else "regression"


def _load_directory(directory: Path) -> Iterator[tuple[str, LabeledArrays]]:
    for path in sorted(directory.glob("*.npz")):
        with np.load(path) as file:
            if "X" in file:
                X = file["X"]
            else:
                X = sparse.csr_matrix(
                    (file["data"], file["indices"], file["indptr"]), shape=tuple(file["shape"])
                )
            yield path.stem, (X.astype(np.float64), file["y"])


def _load_bundled() -> Iterator[tuple[str, LabeledArrays]]:
    X, y = bundled.load_breast_cancer(return_X_y=True)
    yield "breast_cancer", (X, 1 - 2 * y)
    X, y = bundled.load_digits(return_X_y=True)
    yield "odd_digits", (X, 2 * (y % 2) - 1)
    yield "digits", (X, y)
    yield "wine", bundled.load_wine(return_X_y=True)
    yield "diabetes", bundled.load_diabetes(return_X_y=True)
    yield "friedman", bundled.make_friedman1(3000, noise=1.0, random_state=0)
    X, y = bundled.make_classification(20_000, 40, n_informative=10, random_state=0)
    yield "clusters", (X, 2 * y - 1)
    yield "topics", _make_topic_counts()


def _make_topic_counts() -> LabeledArrays:
    """Return word counts of 4,000 documents on two topics, with Zipf frequencies."""
    rng = np.random.default_rng(0)
    document_count, document_length, vocabulary_size = 4000, 60, 20_000
    rates = np.exp(0.4 * rng.normal(size=(2, vocabulary_size))) / np.arange(
        10, vocabulary_size + 10
    )
    tokens = np.concatenate(
        [
            rng.choice(vocabulary_size, document_count * document_length // 2, p=rate / rate.sum())
            for rate in rates
        ]
    )
    document_indices = np.repeat(np.arange(document_count), document_length)
    X = sparse.csr_matrix(
        (np.ones(len(tokens)), (document_indices, tokens)), shape=(document_count, vocabulary_size)
    )
    return X, np.repeat([-1, 1], document_count // 2)
