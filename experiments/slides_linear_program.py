"""With the 1-norm of w instead of its squared 2-norm, the SVM is a linear program.

It then maximizes the margin in the ∞-norm, and most weights are exactly 0. In this experiment 3 of
50 features are informative.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import linprog

from experiments.harness import build_parser, print_table
from probsvm import fit_svm


def fit_l1_svm(X: np.ndarray, y: np.ndarray, C: float) -> tuple[np.ndarray, float]:
    """Minimize ‖w‖₁ + C Σ ξ, with y (⟨w, x⟩ + b) ≥ 1 − ξ and ξ ≥ 0, over w = w⁺ − w⁻ and b."""
    m, n = X.shape
    signed_X = y[:, None] * X
    solution = linprog(
        np.concatenate([np.ones(2 * n), np.full(m, C), [0]]),
        A_ub=-np.column_stack([signed_X, -signed_X, np.eye(m), y]),
        b_ub=-np.ones(m),
        bounds=[(0, None)] * (2 * n + m) + [(None, None)],
    ).x
    return solution[:n] - solution[n : 2 * n], solution[-1]


def make_data(row_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(seed).normal(size=(row_count, 51))
    return X[:, :50], np.sign(X[:, :3].sum(axis=1) + 0.3 * X[:, 50])


def compare_norms(C: float = 0.1) -> Iterator[dict[str, Any]]:
    (X, y), (X_test, y_test) = make_data(150, 0), make_data(5000, 1)
    l2_fit = fit_svm(X, y, C=C)
    for norm, (w, offset) in {1: fit_l1_svm(X, y, C), 2: (l2_fit.w, l2_fit.offset)}.items():
        yield {
            "norm": norm,
            "nonzero weights": np.count_nonzero(w),
            "largest three": sorted(np.argsort(-np.abs(w))[:3].tolist()),
            "error": np.mean(np.sign(X_test @ w + offset) != y_test),
        }


def main() -> None:
    build_parser(__doc__).parse_args()
    print_table(compare_norms())


if __name__ == "__main__":
    main()
