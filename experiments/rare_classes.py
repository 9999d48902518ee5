"""Coverage of 90% intervals for a probability when one class has 6 to 15 rows.

Each data set has 200 to 1,000 normal rows in 3 to 10 columns, and scores with a standard deviation
of 1.5, 3 or 6. Half follow eq. 10, and half a logistic link with the slope of its tails.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import probsvm as ps
from experiments.harness import build_parser, print_table

DEVIATIONS = (1.5, 3.0, 6.0)


def draw_case(seed):
    """Return X, y, 300 new rows, their true probabilities and the scores' standard deviation."""
    rng = np.random.default_rng(seed)
    dim, row_count, deviation = rng.integers(3, 11), rng.integers(200, 1001), rng.choice(DEVIATIONS)
    u = rng.normal(size=dim)
    X, X_new = rng.normal(size=(row_count, dim)), rng.normal(size=(300, dim))

    def compute_probabilities(rows, offset):
        scores = rows @ u * deviation / np.linalg.norm(u) + offset
        return expit((scores + (seed % 2 == 0) * scores.clip(-1, 1)) / 2)

    expected_count = rng.integers(6, 16)
    offset = brentq(lambda b: compute_probabilities(X, b).sum() - expected_count, -90, 0)
    while not 6 <= (y := rng.random(row_count) < compute_probabilities(X, offset)).sum() <= 15:
        pass
    return X, y, X_new, compute_probabilities(X_new, offset), deviation


def predict_intervals(X, y, X_new):
    """Return the lower and upper bounds (2, rows) of each method."""
    posterior = ps.sample_posterior(X, y, seed=0, log_likelihood=False, progress=False)
    table = ps.predict_posterior(posterior, X_new)
    return {
        "sample_posterior": table[["lower", "upper"]].to_numpy().T,
        "BayesianSVC": ps.BayesianSVC().fit(X, y).predict_proba_interval(X_new)[:, 1].T,
    }


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ps.FitWarning)  # Runs that mix poorly count too.
    rows = []
    # The prior was chosen on seeds below 1,000.
    for seed in range(1000, 1000 + args.repeats):
        X, y, X_new, truth, deviation = draw_case(seed)
        is_riskiest = truth >= np.quantile(truth, 0.95)
        for method, (lower, upper) in predict_intervals(X, y, X_new).items():
            is_covered = (lower <= truth) & (truth <= upper)
            rows.append((method, deviation, is_covered.mean(), is_covered[is_riskiest].mean()))
    table = pd.DataFrame(rows, columns=["method", "deviation", "all rows", "riskiest 5%"])
    for keys in (["method", "deviation"], ["method"]):
        means = table.groupby(keys)[["all rows", "riskiest 5%"]].mean()
        print_table(means.reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
