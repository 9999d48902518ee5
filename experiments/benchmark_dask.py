"""Fit and sample Parquet files of four times the workers' memory, and compare with X in memory.

The table has a category, missing values and outliers. Passes are counted as reads of its files.
The reference needs about three times the table's size in memory.
"""

import os
import resource
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import probsvm as ps
from experiments.harness import build_parser, print_table, time_call
from probsvm.models.links import compute_log_odds

SIZE_TO_MEMORY_RATIO = 4
PARTITION_ENTRIES = 2_000_000
FATAL_PASS = 12.5
"""One run ends a worker's process in the middle of this pass."""
STEPS = "fit", "kill", "posterior"


def write_table(directory: Path, size: float, column_count: int) -> tuple[list[Path], np.ndarray]:
    """Write partitions until their size in memory exceeds `size` bytes. Return the labels too."""
    rng, row_count = np.random.default_rng(0), PARTITION_ENTRIES // column_count
    w, paths, labels = rng.normal(size=column_count - 1) * 2 / column_count**0.5, [], []
    while size > 0:
        numbers, codes = rng.normal(size=(row_count, len(w))), rng.integers(4, size=row_count)
        log_odds = compute_log_odds(numbers @ w + (codes == 0) - 0.5, 0.4)
        labels.append(rng.logistic(size=row_count) < log_odds)
        numbers[rng.random(row_count) < 0.1, 1] = np.nan
        numbers[rng.random(row_count) < 1e-5, 2] = 1e3 * rng.random()
        table = pd.DataFrame(numbers).add_prefix("x")
        table["region"] = pd.Categorical.from_codes(codes, ["east", "north", "south", "west"])
        paths.append(directory / f"{len(paths):05}.parquet")
        table.to_parquet(paths[-1], compression=None, use_dictionary=["region"])
        size -= table.memory_usage().sum()
    return paths, np.concatenate(labels)


def read_partition(path: Path, log: Path, fatal_read: int) -> pd.DataFrame:
    """Read a file and append a byte to `log`. Read number `fatal_read` ends its own worker."""
    with log.open("ab", buffering=0) as file:
        file.write(b".")
        if file.tell() == fatal_read:
            os._exit(1)
    return pd.read_parquet(path, use_threads=False)


def run_step(step: str, X: Any, y: np.ndarray, draws: int) -> Any:
    if step == "posterior":
        return ps.sample_posterior(X, y, draws=draws, seed=0, progress=False)
    return ps.fit_map(X, y)


def iter_dask_results(paths: list[Path], y: np.ndarray, args: Any) -> Iterator[tuple[dict, Any]]:
    """Yield the measurements and the result of each step."""
    meta = pd.read_parquet(paths[0])[:0]
    with (
        LocalCluster(
            n_workers=args.workers,
            threads_per_worker=1,
            memory_limit=int(args.worker_megabytes * 1e6),
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster),
    ):
        for step in args.steps:
            log = paths[0].with_name(f"{step}.log")
            fatal_read = int(FATAL_PASS * len(paths)) if step == "kill" else 0
            X = dd.from_map(
                partial(read_partition, log=log, fatal_read=fatal_read), paths, meta=meta
            )
            seconds, result = time_call(partial(run_step, step, X, y, args.draws))
            record = {"step": step, "passes": log.stat().st_size / len(paths), "seconds": seconds}
            record["client peak GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(record, flush=True)
            yield record, result


def compare_results(result: Any, expected: Any) -> dict[str, float]:
    """Return the largest differences: of parameters, or in Monte Carlo standard errors."""
    if isinstance(result, ps.Fit):
        first, second = (np.r_[fit.w, fit.offset, fit.omega] for fit in (result, expected))
        return {"max difference": np.abs(first - second).max()}
    # Each worker imports this module, and ArviZ would take a third of its memory.
    import arviz as az

    names = ["w", "offset", "omega", "class_prior"]
    first, second = (az.summary(tree, names, round_to="none") for tree in (result, expected))
    return {
        f"max z of {name}": (
            abs(first[name] - second[name])
            / np.hypot(first[f"mcse_{name}"], second[f"mcse_{name}"])
        ).max()
        for name in ("mean", "sd")
    } | {"min ESS": first["ess_bulk"].min()}


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--worker-megabytes", type=float, default=900)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--draws", type=int, default=500, help="of each of four chains")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    args = parser.parse_args()
    size = SIZE_TO_MEMORY_RATIO * args.workers * args.worker_megabytes * 1e6
    with tempfile.TemporaryDirectory() as directory:
        paths, y = write_table(Path(directory), size, args.columns)
        print(f"{len(y):,} rows, {args.columns} columns, {size / 1e9:.2g} GB, {len(paths)} files")
        results = list(iter_dask_results(paths, y, args))
        table = pd.concat(map(pd.read_parquet, paths), ignore_index=True)
    references = {}
    for record, result in results:
        step = record["step"].replace("kill", "fit")
        if step not in references:
            references[step] = time_call(partial(run_step, step, table, y, args.draws))
        record["seconds in memory"], expected = references[step]
        record |= compare_results(result, expected)
    print_table(record for record, _ in results)


if __name__ == "__main__":
    main()
