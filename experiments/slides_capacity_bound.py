"""Structural risk minimization: choose C by a bound on the error, with no held-out rows.

An RBF SVM is a linear rule of norm ‖(w, b)‖ on features (φ(x), 1) of length √2. Among the rules of
capacity h = 2 ‖(w, b)‖² or less, with probability 1 − η,

    error ≤ mean ramp loss + 2 √(h / m) + √(log(N / η) / 2m),

where the ramp is the hinge clipped at 1. This is the margin bound by Rademacher complexity, summed
over a grid of N capacities that is fixed before the data are seen. It is loose, so it selects a
smaller C than the test error would, which gives a higher error.
"""

import numpy as np
import pandas as pd
from sklearn.datasets import make_moons

from experiments.harness import build_parser, print_table
from probsvm import ProbabilisticSVC

CAPACITIES = 2 ** np.arange(0, 25, 0.25)
ETA = 0.05


def compute_error_bound(model: ProbabilisticSVC, X: np.ndarray, y: np.ndarray) -> float:
    m = len(y)
    ramp_loss = np.clip(1 - (2 * y - 1) * model.svm_score(X), 0, 1).mean()
    squared_norm = model.tau_**2 + model.intercept_[0] ** 2
    capacity = CAPACITIES[np.searchsorted(CAPACITIES, 2 * squared_norm)]
    return ramp_loss + 2 * np.sqrt(capacity / m) + np.sqrt(np.log(len(CAPACITIES) / ETA) / (2 * m))


def compute_bound_path(row_count: int = 4000) -> pd.DataFrame:
    X, y = make_moons(row_count, noise=0.25, random_state=0)
    X_test, y_test = make_moons(10_000, noise=0.25, random_state=1)
    records = []
    for C in np.logspace(-3, 2, 11):
        model = ProbabilisticSVC(C, "rbf", 1.0, calibrate=False).fit(X, y)
        error = 1 - model.score(X_test, y_test)
        records.append(
            {"C": C, "tau": model.tau_, "bound": compute_error_bound(model, X, y), "error": error}
        )
    return pd.DataFrame(records)


def main() -> None:
    build_parser(__doc__).parse_args()
    table = print_table(compute_bound_path().to_dict("records"))
    selected = table.loc[table["bound"].idxmin()]
    print(
        f"The bound selects C = {selected.C:.3g}, whose error is {selected.error:.3f}. "
        f"The minimum error on the path is {table.error.min():.3f}."
    )


if __name__ == "__main__":
    main()
