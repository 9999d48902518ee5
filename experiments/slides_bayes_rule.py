"""The SVM's score tends to the Bayes rule, sign(2p − 1), and not to the probability p.

With a flexible kernel and more rows, the hinge score saturates at ±1 and keeps only the sign, so
no link function can recover p from it. With quadratic slack the score tends to 2p − 1 instead.
"""

from typing import Any

import numpy as np

from experiments.harness import build_parser, print_table
from probsvm import ProbabilisticSVC

GRID = np.linspace(0, 1, 501)


def compute_probability(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.4 * np.sin(2 * np.pi * x - 1)


def compute_limit_distances(row_count: int, loss: str) -> dict[str, Any]:
    """Return the mean distance of the score from each of its two possible limits."""
    rng = np.random.default_rng(0)
    x = rng.random(row_count)
    y = rng.random(row_count) < compute_probability(x)
    model = ProbabilisticSVC(1.0, "rbf", np.sqrt(row_count) / 10, calibrate=False, loss=loss)
    score = model.fit(x[:, None], y).svm_score(GRID[:, None])
    expected_label = 2 * compute_probability(GRID) - 1
    return {
        "loss": loss,
        "rows": row_count,
        "from the Bayes rule": np.abs(score - np.sign(expected_label)).mean(),
        "from 2p − 1": np.abs(score - expected_label).mean(),
    }


def main() -> None:
    build_parser(__doc__).parse_args()
    print_table(
        compute_limit_distances(row_count, loss)
        for loss in ("hinge", "squared_hinge")
        for row_count in (100, 1000, 5000)
    )


if __name__ == "__main__":
    main()
