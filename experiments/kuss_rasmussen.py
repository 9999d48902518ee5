"""The information in held-out probabilities, by the protocol of Kuss and Rasmussen.

Kuss and Rasmussen (JMLR 6, 2005, Table 1) use an RBF kernel on standardized inputs and 10 folds.
Information is the mean log₂ probability of the true label plus the entropy of the training labels:
0 for predicting the class rate, and at most 1 bit. They split once; here the split is repeated, and
the standard deviation between repeats is the uncertainty of one split.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import KFold

from experiments.harness import build_parser, load_datasets, print_table
from probsvm import BayesianSVC, ProbabilisticSVC

PUBLISHED_BITS = {"ionosphere": 0.681, "wisconsin": 0.805, "pima": 0.253, "sonar": 0.567}
"""The better of their Gaussian process and their SVM."""


def compute_information(model: Any, X: np.ndarray, y: np.ndarray, seed: int) -> float:
    """Return the mean bits per held-out row, over one split into 10 folds."""
    bits = np.empty(len(y))
    for train, test in KFold(10, shuffle=True, random_state=seed).split(X):
        fitted = clone(model).fit(X[train], y[train])
        log_probabilities = fitted.predict_log_proba(X[test])[y[test, None] == fitted.classes_]
        bits[test] = (log_probabilities + stats.entropy(fitted.class_prior_)) / np.log(2)
    return bits.mean()


def load_problems(args: argparse.Namespace) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if args.data is None:
        yield "breast_cancer", *load_breast_cancer(return_X_y=True)
        return
    yield from (
        problem for problem in load_datasets(args, "binary") if problem[0] in PUBLISHED_BITS
    )
    if not args.only or "wisconsin" in args.only:
        path = args.data / "raw" / "breast-cancer-wisconsin.data"
        table = pd.read_csv(path, header=None, na_values="?").dropna().to_numpy()
        yield "wisconsin", table[:, 1:-1], table[:, -1]  # Column 0 is the sample ID.


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="number of splits into 10 folds")
    args = parser.parse_args()
    records = []
    for name, X, y in load_problems(args):
        for model in (BayesianSVC(kernel="rbf"), ProbabilisticSVC(kernel="rbf")):
            bits = pd.Series(
                [compute_information(model, X, y, seed) for seed in range(args.repeats)]
            )
            records.append(
                {
                    "data": name,
                    "method": type(model).__name__,
                    "bits": bits.mean(),
                    "sd": bits.std(),
                    "best split": bits.max(),
                    "published": PUBLISHED_BITS.get(name, np.nan),
                }
            )
    print_table(records)


if __name__ == "__main__":
    main()
