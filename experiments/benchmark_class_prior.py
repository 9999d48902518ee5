"""The class prior of unlabeled samples, beside QuaPy's EMQ, KDEy and PACC.

Each split trains on half of a table, and draws 19 samples from the other half. Two classes have
the fractions 0.05 to 0.95, and more classes have uniformly random ones. The error is the mean
absolute difference from the sample's fractions. QuaPy runs on standardized columns, with its
default logistic regression or a random forest. Requires `pip install quapy`.
"""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from joblib import parallel_config
from quapy.method.aggregative import EMQ, PACC, KDEyML
from quapy.method.confidence import AggregativeBootstrap
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import probsvm as ps
from experiments.harness import build_parser, load_datasets, print_table

MAX_TRAINING_ROWS, SAMPLE_SIZE, COVERAGE = 4000, 250, 0.9
POSITIVE_FRACTIONS = np.linspace(0.05, 0.95, 19)
PEERS = ["EMQ", "KDEy", "PACC"]
PARTS = {
    "linear": (20, slice(None), ["BayesianSVC", "ProbabilisticSVC", "fit_map", *PEERS]),
    "rbf": (4, slice(None), ["ProbabilisticSVC rbf", "KDEy forest"]),
    "bootstrap": (3, slice(3, None, 9), ["BayesianSVC", "PACC bootstrap"]),
}
"""The default number of splits, the samples of each split, and the methods."""


def split_rows(codes: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the training indices, and the indices (samples, SAMPLE_SIZE) of the test samples."""
    size = min(len(codes) // 2, MAX_TRAINING_ROWS)
    train, test = train_test_split(
        np.arange(len(codes)), train_size=size, stratify=codes, random_state=seed
    )
    rng, class_count = np.random.default_rng(seed), codes.max() + 1
    priors = np.column_stack([1 - POSITIVE_FRACTIONS, POSITIVE_FRACTIONS])
    if class_count > 2:
        priors = rng.dirichlet(np.ones(class_count), len(priors))
    counts = np.diff(np.round(SAMPLE_SIZE * priors.cumsum(axis=1)).astype(int), prepend=0)
    pools = [test[codes[test] == code] for code in range(class_count)]

    def draw_sample(sizes: np.ndarray) -> np.ndarray:
        """A class is drawn with replacement only if it has too few rows."""
        parts = zip(pools, sizes, strict=True)
        return np.concatenate([rng.choice(pool, size, size > len(pool)) for pool, size in parts])

    return train, np.array([draw_sample(sizes) for sizes in counts])


def fit_probsvm(fit, X, codes):
    """Return the functions that give a sample's estimate and its intervals."""
    model = fit(X, codes)
    return model.estimate_class_prior, partial(
        model.estimate_class_prior_interval, coverage=COVERAGE
    )


def fit_quapy(quantifier, X, codes):
    """Return the same for QuaPy, with None for whichever `quantifier` is not run for."""
    scaler = StandardScaler().fit(X)
    quantifier.fit(scaler.transform(X), codes)
    if not hasattr(quantifier, "predict_conf"):
        return lambda rows: quantifier.predict(scaler.transform(rows)), None

    def compute_interval(rows):
        with parallel_config(backend="sequential"):
            region = quantifier.predict_conf(scaler.transform(rows))[1]
        return np.column_stack([region.I_low, region.I_high])

    return None, compute_interval


def build_methods() -> dict:
    logistic = partial(LogisticRegression, max_iter=1000)
    # The default: 500 resamples of the sample. Resampling the training rows fails in QuaPy 0.2.3.
    bootstrap = AggregativeBootstrap(PACC(logistic()), confidence_level=COVERAGE, random_state=0)
    return {
        "BayesianSVC": partial(fit_probsvm, ps.BayesianSVC().fit),
        "ProbabilisticSVC": partial(fit_probsvm, ps.ProbabilisticSVC().fit),
        "ProbabilisticSVC rbf": partial(fit_probsvm, ps.ProbabilisticSVC(kernel="rbf").fit),
        "fit_map": partial(fit_probsvm, ps.fit_map),
        "EMQ": partial(fit_quapy, EMQ(logistic())),
        "KDEy": partial(fit_quapy, KDEyML(logistic())),
        "PACC": partial(fit_quapy, PACC(logistic())),
        "KDEy forest": partial(fit_quapy, KDEyML(RandomForestClassifier(random_state=0))),
        "PACC bootstrap": partial(fit_quapy, bootstrap),
    }


def measure_split(part: str, X: np.ndarray, codes: np.ndarray, seed: int) -> Iterator[dict]:
    """Yield the measurements of each method on each sample."""
    (_, selected, names), methods = PARTS[part], build_methods()
    train, samples = split_rows(codes, seed)
    for name in names:
        if name == "fit_map" and codes.max() > 1:
            continue
        estimate, compute_interval = methods[name](X[train], codes[train])
        for sample in samples[selected]:
            expected = np.bincount(codes[sample], minlength=codes.max() + 1) / SAMPLE_SIZE
            record = {"method": name}
            if estimate:
                record["error"] = np.abs(estimate(X[sample]) - expected).mean()
            if compute_interval:
                start = time.process_time()
                lower, upper = compute_interval(X[sample]).T
                record["seconds"] = time.process_time() - start
                record["coverage"] = np.mean((lower <= expected) & (expected <= upper))
                record["width"] = np.mean(upper - lower)
            yield record


def print_results(results: pd.DataFrame) -> None:
    """Print each measure by table and method, and the errors relative to the best peer's."""
    means = results.groupby(["table", "method"], sort=False).mean()
    for measure in means:
        table = means[measure].unstack().dropna(axis=1, how="all")
        print(f"\n{measure}")
        print_table(pd.concat([table, table.mean().to_frame("mean").T]).reset_index(names="table"))
    errors = means["error"].unstack()
    if set(PEERS) <= set(errors):
        print("\nerror / that of the best peer, on each table and in the mean")
        for name in errors.columns.difference(PEERS):
            table = errors[[name, *PEERS]].dropna()
            ratios = table[name] / table[PEERS].min(axis=1)
            print(f"{name}: {table[name].mean() / table[PEERS].mean().min():.3f}")
            print("  " + ", ".join(f"{key} {value:.2f}" for key, value in ratios.items()))


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--splits", type=int, help="the number of splits in every part")
    args = parser.parse_args()
    for part in args.parts:
        records = [
            {"table": table} | record
            for table, X, y in load_datasets(args, "binary", "multiclass")
            for seed in range(args.splits or PARTS[part][0])
            for record in measure_split(part, X, np.unique(y, return_inverse=True)[1], seed)
        ]
        print(f"\n== {part}")
        print_results(pd.DataFrame(records))


if __name__ == "__main__":
    main()
