"""Simulation-based calibration of `sample_posterior`.

Parameters are drawn from the prior, data from the model, and the posterior from the data. If the
sampler is right, the rank of each true value among the draws is uniform, and 90% intervals cover
it 90% of the time. Saves the rank plots.
"""

import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
from scipy import stats

import probsvm as ps
from experiments.harness import build_parser, print_table

PRIORS = {
    "tau": dist.LogNormal(np.log(2), 0.8),
    "omega": dist.Beta(3.0, 3.0),
    "offset": dist.Normal(0.0, 0.5),
}
MIN_CLASS_RATE = 0.15


def simulate_given_priors(shape, is_joint, learned, rng, sampler="auto"):
    """Return X, y, the true values and the model's arguments, under `PRIORS`."""
    truth = {"tau": 2 * rng.lognormal(0, 0.8), "omega": rng.beta(3, 3), "offset": 0.0}
    if "offset" in learned:
        truth["offset"] = rng.normal(0, 0.5)
    u = stats.uniform_direction(shape[1]).rvs(random_state=rng)
    X, y = ps.sample_dataset(ps.SVMJoint(u=u, **truth), shape[0], seed=rng)
    if not is_joint:
        # Under the conditional likelihood X must be independent of the parameters.
        X = rng.normal(size=shape)
        y = draw_labels(X @ u * truth["tau"] + truth["offset"], truth["omega"], rng)
    priors = ps.Priors(**{name: PRIORS[name] for name in learned})
    model = {"h": ps.Gaussian() if is_joint else None, "priors": priors, "sampler": sampler}
    truth = {name: truth[name] for name in learned} | {"w": truth["tau"] * u}
    return X, y, truth, model | dict.fromkeys(learned)


def simulate_default_priors(shape, rng):
    """Likewise for the default call. Selecting data sets by their labels keeps ranks uniform."""
    X = stats.zscore(rng.normal(size=shape))
    while True:
        w = rng.normal(0, 3 / np.sqrt(shape[1] * rng.exponential()), shape[1])
        omega, offset = rng.beta(2, 2), rng.normal(0, 10)
        y = draw_labels(X @ w + offset, omega, rng)
        if MIN_CLASS_RATE < y.mean() < 1 - MIN_CLASS_RATE:
            return X, y, {"tau": np.linalg.norm(w), "omega": omega, "offset": offset, "w": w}, {}


def draw_labels(scores, omega, rng):
    log_odds = (1 - omega) * np.maximum(0, 1 + scores) - omega * np.maximum(0, 1 - scores)
    return rng.logistic(size=len(scores)) < log_odds


SCALARS = ("tau", "omega", "offset")
CASES = {
    "default, 20,000 × 3": partial(simulate_default_priors, (20_000, 3)),
    "default, 500 × 30": partial(simulate_default_priors, (500, 30)),
    "conditional, 300 × 2": partial(simulate_given_priors, (300, 2), False, SCALARS),
    "joint, 600 × 40": partial(simulate_given_priors, (600, 40), True, SCALARS[:2]),
    "joint, 20,000 × 3": partial(simulate_given_priors, (20_000, 3), True, SCALARS),
    "joint, 40 × 3": partial(simulate_given_priors, (40, 3), True, SCALARS[:2]),
    "the same by NUTS": partial(simulate_given_priors, (40, 3), True, SCALARS[:2], sampler="nuts"),
}


def simulate_ranks(simulate, rng):
    """Return the normalized rank of each true value, the sampler and the divergence count."""
    X, y, truth, model = simulate(rng)
    data = ps.sample_posterior(
        X, y, **model, draws=500, chains=2, log_likelihood=False, progress=False, seed=rng
    )
    ranks = {name: (data.posterior[name].values < truth[name]).mean((0, 1)) for name in truth}
    ranks["w[0]"] = ranks.pop("w")[0]
    return ranks, data.sample_stats.attrs["sampler"], int(data.sample_stats["diverging"].sum())


def repeat_simulation(case, repeats):
    warnings.simplefilter("ignore", ps.FitWarning)  # Runs that mix poorly count too.
    rng = np.random.default_rng(0)
    return [simulate_ranks(case, rng) for _ in range(repeats)]


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--figure", type=Path, default=Path("docs/ranks.png"))
    args = parser.parse_args()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        results = list(pool.map(partial(repeat_simulation, repeats=args.repeats), CASES.values()))
    figure, axes = plt.subplots(len(CASES), 4, figsize=(10, 12), sharex=True, sharey=True)
    uniform_interval = stats.binom(args.repeats, 0.1).interval(0.99)
    records = []
    for row, name, result in zip(axes, CASES, results, strict=True):
        ranks, samplers, divergences = zip(*result, strict=True)
        print(name, dict(Counter(samplers)), f"{sum(divergences)} divergences", flush=True)
        for ax, parameter in zip(row, ["tau", "omega", "w[0]", "offset"], strict=True):
            if parameter not in ranks[0]:
                ax.set_visible(False)
                continue
            values = np.array([rank[parameter] for rank in ranks])
            ax.axhspan(*uniform_interval, color="0.88")
            ax.hist(values, 10, range=(0, 1), color="#0072B2", rwidth=0.85)
            ax.set_title(parameter, fontsize=10)
            records.append(
                {
                    "case": name,
                    "parameter": parameter,
                    "90% coverage": np.mean(np.abs(values - 0.5) < 0.45),
                    "p of uniform ranks": stats.kstest(values, "uniform").pvalue,
                }
            )
        row[0].set_ylabel(f"{name}\ndata sets", fontsize=9)
    print_table(records)
    print(f"The standard error of a coverage is {0.3 / np.sqrt(args.repeats):.3f}.")
    figure.supxlabel("rank of the true value among the draws (gray: 99% band)", fontsize=10)
    figure.tight_layout()
    figure.savefig(args.figure, dpi=80)


if __name__ == "__main__":
    main()
