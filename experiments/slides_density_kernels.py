"""The histogram, Parzen and series classifiers are kernel machines with equal row weights.

Each estimates p(x | y) p(y) for both classes and takes the sign of the difference. That difference
is Σᵢ yᵢ K(xᵢ, x) / m for a suitable kernel K. An SVM with the same kernel learns the weights
instead, and sets many of them to 0.
"""

from typing import Any

import numpy as np
from scipy import stats

from experiments.harness import build_parser, print_table
from probsvm import ProbabilisticSVC

BIN_COUNT, BANDWIDTH, TERM_COUNT = 12, 0.05, 8


def estimate_histogram_density(sample: np.ndarray, x: np.ndarray) -> np.ndarray:
    return stats.rv_histogram(np.histogram(sample, BIN_COUNT, (0, 1)), density=False).pdf(x)


def compute_histogram_kernel(X: np.ndarray, Z: np.ndarray) -> np.ndarray:
    return BIN_COUNT * (np.floor(X * BIN_COUNT) == np.floor(Z.T * BIN_COUNT))


def estimate_parzen_density(sample: np.ndarray, x: np.ndarray) -> np.ndarray:
    return stats.gaussian_kde(sample, BANDWIDTH / sample.std(ddof=1))(x)


def compute_parzen_kernel(X: np.ndarray, Z: np.ndarray) -> np.ndarray:
    return stats.norm.pdf(X - Z.T, scale=BANDWIDTH)


def compute_cosine_basis(x: np.ndarray) -> np.ndarray:
    """Evaluate the first TERM_COUNT orthonormal cosine functions on (0, 1), one per column."""
    k = np.arange(TERM_COUNT)
    return np.cos(np.pi * np.outer(x, k)) * np.where(k, np.sqrt(2), 1)


def estimate_series_density(sample: np.ndarray, x: np.ndarray) -> np.ndarray:
    return compute_cosine_basis(x) @ compute_cosine_basis(sample).mean(axis=0)


def compute_series_kernel(X: np.ndarray, Z: np.ndarray) -> np.ndarray:
    return compute_cosine_basis(X) @ compute_cosine_basis(Z).T


METHODS = {
    "histogram": (estimate_histogram_density, compute_histogram_kernel),
    "Parzen": (estimate_parzen_density, compute_parzen_kernel),
    "series": (estimate_series_density, compute_series_kernel),
}


def make_data(row_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sample (0, 1) in four intervals of alternating class, and flip 10% of the labels."""
    rng = np.random.default_rng(seed)
    x = rng.random(row_count)
    return x, np.sign(np.sin(4 * np.pi * x)) * rng.choice([1, -1], row_count, p=[0.9, 0.1])


def compare_with_svm(method: str) -> dict[str, Any]:
    density, kernel = METHODS[method]
    (x, y), (x_test, y_test) = make_data(400, 0), make_data(2000, 1)
    density_scores = sum(
        label * np.mean(y == label) * density(x[y == label], x_test) for label in (-1, 1)
    )
    kernel_scores = kernel(x_test[:, None], x[:, None]) @ y / len(y)
    svm = ProbabilisticSVC(kernel=kernel).fit(x[:, None], y)
    return {
        "method": method,
        "max difference": np.abs(density_scores - kernel_scores).max(),
        "error": np.mean(np.sign(density_scores) != y_test),
        "SVM error": 1 - svm.score(x_test[:, None], y_test),
        "support vector fraction": len(svm.support_) / len(y),
    }


def main() -> None:
    build_parser(__doc__).parse_args()
    print_table(map(compare_with_svm, METHODS))


if __name__ == "__main__":
    main()
