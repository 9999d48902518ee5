"""The sigmoid kernel makes an SVM a two-layer perceptron, but it is not an inner product.

Each support vector is a hidden unit. The kernel's matrix has negative eigenvalues, so there is no
feature space and the dual is not concave: `ProbabilisticSVC` raises ValueError, while LIBSVM stops
at some stationary point. A linear SVM on the hidden units fits the same network, and is convex.
"""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.datasets import make_moons
from sklearn.svm import SVC

from experiments.harness import build_parser, print_table
from probsvm import ProbabilisticSVC

SLOPE, THRESHOLD = 2.0, 2.0


def compute_sigmoid_kernel(X: np.ndarray, Z: np.ndarray) -> np.ndarray:
    return expit(SLOPE * X @ Z.T - THRESHOLD)


def compare_with_network() -> dict[str, Any]:
    X, y = make_moons(300, noise=0.2, random_state=0)
    X_test, y_test = make_moons(2000, noise=0.2, random_state=1)
    libsvm = SVC(kernel=compute_sigmoid_kernel).fit(X, y)
    activations = expit(X_test @ (SLOPE * X[libsvm.support_].T) - THRESHOLD)
    network_scores = activations @ libsvm.dual_coef_[0] + libsvm.intercept_
    linear_svm = ProbabilisticSVC().fit(compute_sigmoid_kernel(X, X), y)
    return {
        "min eigenvalue": np.linalg.eigvalsh(compute_sigmoid_kernel(X, X))[0],
        "hidden units": activations.shape[1],
        "max SVM-network difference": np.abs(
            libsvm.decision_function(X_test) - network_scores
        ).max(),
        "LIBSVM error": 1 - libsvm.score(X_test, y_test),
        "error on hidden units": 1 - linear_svm.score(compute_sigmoid_kernel(X_test, X), y_test),
    }


def main() -> None:
    build_parser(__doc__).parse_args()
    print_table([compare_with_network()])


if __name__ == "__main__":
    main()
