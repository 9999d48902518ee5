"""The coverage of `sample_implied_prior`'s 90% intervals, at an ω other than the fitted one.

The true prior is a plain Monte Carlo average of eq. 5, which uses no code of probsvm. Where ω is
learned, each data set has its own true ω, drawn from the default prior.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import probsvm as ps
from experiments.harness import build_parser, print_table

ROW_COUNT, ORACLE_ROW_COUNT = 1000, 500_000
W, OFFSET = np.array([1.5, -1.0, 0.5]), -1.0
TARGET_OMEGAS = (0.15, 0.85)
COLUMNS: dict[str, Callable[..., np.ndarray]] = {
    "Gaussian": lambda rng, count: rng.normal(size=(count, 3)),
    "skewed": lambda rng, count: rng.lognormal(size=(count, 3)) - 1,
    "Student t": lambda rng, count: (
        rng.normal(size=(count, 3)) / np.sqrt(rng.chisquare(3, (count, 1)) / 3)
    ),
}
SCENARIOS = {
    "gaussian": ("Gaussian", {}),
    "skewed": ("skewed", {}),
    "gaussian-omega": ("Gaussian", {"omega": 0.5}),
    "skewed-omega": ("skewed", {"omega": 0.5}),
    "given-h": ("Gaussian", {"h": ps.Gaussian(), "offset": None}),
    "learned-h": ("Student t", {"h": ps.StudentT(None, None), "offset": None}),
}
"""The distribution h of the columns, and the arguments of `sample_posterior`."""


def compute_class_factors(scores: np.ndarray, omega: float) -> np.ndarray:
    """Return the integrands of I⁺ and I⁻."""
    return np.exp([-omega * (1 - scores).clip(0), (omega - 1) * (1 + scores).clip(0)])


def draw_dataset(
    draw_from_h: Callable[[int], np.ndarray], omega: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw from eq. 4 by rejection: a row from h and a fair label, accepted with its factor."""
    X = draw_from_h(4 * ROW_COUNT)
    y = rng.random(len(X)) < 0.5
    is_accepted = rng.random(len(X)) < np.where(y, *compute_class_factors(X @ W + OFFSET, omega))
    return X[is_accepted][:ROW_COUNT], y[is_accepted][:ROW_COUNT]


def measure_coverage(name: str, dataset_count: int, draws: int) -> dict[str, Any]:
    (columns, arguments), rng = SCENARIOS[name], np.random.default_rng(list(SCENARIOS).index(name))
    draw_from_h = partial(COLUMNS[columns], rng)
    scores = draw_from_h(ORACLE_ROW_COUNT) @ W + OFFSET
    integrals = np.array([compute_class_factors(scores, o).mean(axis=1) for o in TARGET_OMEGAS])
    true_priors, limits = integrals[:, 0] / integrals.sum(axis=1), []
    for _ in range(dataset_count):
        X, y = draw_dataset(draw_from_h, arguments.get("omega") or rng.beta(2, 2), rng)
        # Short chains are enough for two quantiles, but warn.
        with warnings.catch_warnings(action="ignore", category=ps.FitWarning):
            posterior = ps.sample_posterior(
                X, y, draws=draws, seed=rng, log_likelihood=False, progress=False, **arguments
            )
        priors = ps.sample_implied_prior(posterior, TARGET_OMEGAS)
        limits.append(priors.quantile([0.05, 0.95], ["chain", "draw"]).values)
    lower, upper = np.swapaxes(limits, 0, 1)
    coverages = ((lower < true_priors) & (true_priors < upper)).mean(axis=0)
    record = {f"coverage at {o}": value for o, value in zip(TARGET_OMEGAS, coverages, strict=True)}
    return {"scenario": name, **record, "mean width": (upper - lower).mean()}


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--datasets", type=int, default=200)
    parser.add_argument("--draws", type=int, default=150, help="in each of four chains")
    args = parser.parse_args()
    names = [name for name in SCENARIOS if not args.only or name in args.only]
    print_table(measure_coverage(name, args.datasets, args.draws) for name in names)


if __name__ == "__main__":
    main()
