"""Effective sample size per second, against the same model in plain NumPyro and in nutpie.

Each run has a fresh process. Compilation and setup are timed, and imports are not. The figure is
the smallest bulk effective sample size of w over the wall time, for 4 chains of 1,000 draws.

The peers are given the scaled columns, which are not timed. The plain model has 500 warm-up steps,
runs in NumPyro's default float32, and leaves out the constant log h(x). Its chains are
sequential, as NumPyro's are by default; "vectorized" runs them as one batch, which suits a GPU.
nutpie has its defaults. "baseline" is another checkout of probsvm.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import expit
from sklearn.datasets import load_breast_cancer

from experiments import posterior_runner
from experiments.harness import build_parser, print_table
from probsvm import Priors, SVMJoint, sample_dataset
from probsvm.inference.fitting.generative.preparation import validate_inputs
from probsvm.inference.objectives.objective import ConditionalObjective


def draw_model_rows(row_count, feature_count):
    u = np.random.default_rng(0).normal(size=feature_count)
    return sample_dataset(SVMJoint(2.0, 0.4, u), row_count, seed=0)


def draw_one_hot_rows(row_count, feature_count):
    """Columns of 12 categories each, with Zipf frequencies, and labels from a logistic model."""
    rng, frequencies = np.random.default_rng(0), 1 / np.arange(1, 13)
    codes = rng.choice(12, (row_count, feature_count // 12), p=frequencies / frequencies.sum())
    X = np.eye(12)[codes].reshape(row_count, feature_count)
    probabilities = expit((X - X.mean(axis=0)) @ rng.normal(0, 0.6, feature_count) - 1)
    return X, np.where(rng.random(row_count) < probabilities, 1, -1)


def load_tumor_rows(row_count, feature_count):
    X, y = load_breast_cancer(return_X_y=True)
    return X[:row_count, :feature_count], 1 - 2 * y[:row_count]


CASES = {
    "breast_cancer": ("conditional", load_tumor_rows, 569, 30),
    "medium": ("conditional", draw_model_rows, 20_000, 20),
    "wide": ("conditional", draw_model_rows, 10_000, 200),
    "one_hot": ("conditional", draw_one_hot_rows, 10_000, 120),
    "million": ("conditional", draw_model_rows, 1_000_000, 20),
    "joint_small": ("joint", draw_model_rows, 2000, 10),
    "joint_large": ("joint", draw_model_rows, 100_000, 20),
    "joint_million": ("joint", draw_model_rows, 1_000_000, 20),
    "joint_wide": ("joint", draw_model_rows, 20_000, 200),
}
GPU_CASES = {
    "large_and_wide": ("conditional", draw_model_rows, 100_000, 200),
    "ten_million": ("conditional", draw_model_rows, 10_000_000, 20),
}


def save_data(case, directory, has_peers):
    _, get_rows, *shape = case
    X, y = get_rows(*shape)
    arrays = {"X": X, "y": y}
    if has_peers:
        defaults = {"h": None, "tau": None, "omega": "auto", "offset": "auto", "priors": Priors()}
        objective = ConditionalObjective.from_dataset(*validate_inputs(X, y, **defaults))
        arrays["Z"] = objective.design.to_dense()[:, :-1]
        arrays["typical_scale"] = objective.typical_precision**-0.5
    np.savez(Path(directory, "data.npz"), **arrays)


def measure_method(directory, likelihood, method, args):
    python = args.nutpie_python if method == "nutpie" else sys.executable
    checkout = args.baseline if method == "baseline" else Path(__file__).parents[1]
    paths = os.pathsep.join([str(checkout), os.environ.get("PYTHONPATH", "")])
    command = [python, "-P", posterior_runner.__file__, directory, likelihood, method]
    environment = os.environ | {"PYTHONPATH": paths}
    if method == "nutpie":
        # Its chains have a thread each, with which those of BLAS would compete.
        environment |= {"OMP_NUM_THREADS": "1"}
    subprocess.run([*command, str(args.chains)], check=True, env=environment)
    record = json.loads(Path(directory, "record.json").read_text())
    ess = array_stats.ess(np.load(Path(directory, "w.npy")), chain_axis=0, draw_axis=1).min()
    print(f"{method}: {record['seconds']:.1f} s, ESS {ess:.0f}", file=sys.stderr, flush=True)
    return {"method": method, **record, "ESS": ess, "ESS/s": ess / record["seconds"]}


def main() -> None:
    parser, cases = build_parser(__doc__), CASES | GPU_CASES
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(CASES))
    methods = posterior_runner.METHODS
    parser.add_argument("--methods", nargs="+", choices=methods, default=["auto", "plain"])
    parser.add_argument("--chains", type=int, default=4, help="fewer shorten a long run")
    parser.add_argument("--baseline", type=Path, help="the checkout that the method baseline runs")
    parser.add_argument("--nutpie-python", default=sys.executable, help="has nutpie and PyMC")
    args = parser.parse_args()
    if "baseline" in args.methods and not args.baseline:
        parser.error("the method baseline needs --baseline")
    has_peers = not {"auto", "nuts", "baseline"}.issuperset(args.methods)
    for name in args.cases:
        likelihood, _, *shape = cases[name]
        with TemporaryDirectory() as directory:
            # A child starts with its parent's peak memory, so the parent never holds the data.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(save_data, cases[name], directory, has_peers).result()
            records = [measure_method(directory, likelihood, m, args) for m in args.methods]
        print(f"\n{name}: {likelihood}, {shape[0]:,} × {shape[1]}")
        print_table(r | {"first / this": records[0]["ESS/s"] / r["ESS/s"]} for r in records)


if __name__ == "__main__":
    main()
