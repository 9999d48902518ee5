"""Synthetic tables from probsvm, sequential CART, arfpy and SDV, scored by `compare_tables`.

Each table is split into equal parts of at most 4,000 rows. A method is fitted to one part and draws
as many rows; the other part is held out. "cpu_s" is the CPU time to fit and draw, without imports
and compilation. The row model's defaults were tuned on the tables marked "tuned".

arfpy and SDV run with their default settings in the interpreter given by --peer-python, which needs
`arfpy`, `sdv` and `numpy<2.4`. That interpreter imports this file, so probsvm is imported late.
"""

import argparse
import contextlib
import io
import json
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets as bundled
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from experiments import harness

MAX_PART_ROWS = 4000
CART_LEAF_SIZE = 5
LABEL = "label"
TUNED_TABLES = {"titanic", "bank", "winequality-white", "pima", "phoneme", "wdbc", "breast_cancer"}
METRICS = {
    "detection": "detection_auc",
    "marginals": "marginal_distance",
    "utility": "utility_loss",
    "proximity": "proximity",
    "copies": "copy_rate",
    "holdout_copies": "holdout_copy_rate",
    "out_of_range": "out_of_range_count",
    "unseen": "unseen_level_count",
}


def build_table(X: Any, y: Any) -> pd.DataFrame:
    """Return the columns of X, and y as the boolean column `LABEL`."""
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    return table.assign(**{LABEL: np.asarray(y, dtype=bool)})


def split_label(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    return table.drop(columns=LABEL), table[LABEL]


def read_npz(path: Path, is_positive: Callable[[Any], Any] = lambda y: y > 0) -> pd.DataFrame:
    with np.load(path) as file:
        return build_table(file["X"], is_positive(file["y"]))


def read_csv(
    path: Path, label: str, is_positive: Callable[[Any], Any], keys: tuple = (), **options: Any
) -> pd.DataFrame:
    """Read a table without its `keys`: identifiers and free text, which no method should draw."""
    table = pd.read_csv(path, **options)
    return build_table(table.drop(columns=[label, *keys]), is_positive(table[label]))


READERS = {
    "titanic.csv": partial(
        read_csv,
        label="Survived",
        is_positive=lambda y: y == 1,
        keys=("PassengerId", "Name", "Ticket", "Cabin"),
    ),
    "bank.csv": partial(read_csv, label="y", is_positive=lambda y: y == "yes", sep=";"),
    "winequality-white.csv": partial(
        read_csv, label="quality", is_positive=lambda y: y >= 6, sep=";"
    ),
    "pima.npz": read_npz,
    "phoneme.npz": read_npz,
    "wdbc.npz": read_npz,
    "australian.npz": read_npz,
    "german.npz": read_npz,
    "svmguide1.npz": read_npz,
    "mammography.npz": read_npz,
    "abalone.npz": partial(read_npz, is_positive=lambda y: y > 9),
    "breast-cancer-wisconsin.data": partial(
        read_csv,
        label="class",
        is_positive=lambda y: y == 4,
        keys=("id",),
        names=["id", *(f"x{j}" for j in range(9)), "class"],
        na_values="?",
    ),
    "power_plant.npz": partial(read_npz, is_positive=lambda y: y > np.median(y)),
}


def load_tables(args: argparse.Namespace) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the tables of `READERS` that are in --data or its raw/, or else the bundled ones."""
    tables = {}
    if args.data:
        for file_name, read in READERS.items():
            for path in (args.data / file_name, args.data / "raw" / file_name):
                if path.exists():
                    tables[path.stem] = read(path)
    else:
        X, y = bundled.load_breast_cancer(return_X_y=True)
        tables["breast_cancer"] = build_table(X, y == 0)
        X, y = bundled.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        tables["diabetes"] = build_table(X, y > y.median())
        X, y = bundled.load_wine(return_X_y=True)
        tables["wine"] = build_table(X, y == 1)
        X, y = bundled.load_digits(return_X_y=True)
        tables["odd_digits"] = build_table(X, y % 2)
    return ((name, table) for name, table in tables.items() if not args.only or name in args.only)


def synthesize_probsvm(table: pd.DataFrame, seed: int, **arguments: Any) -> pd.DataFrame:
    import probsvm

    fit = probsvm.fit_map(*split_label(table), **arguments)
    return build_table(*probsvm.sample_dataset(fit, len(table), seed=seed))


def synthesize_cart(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Draw each column from the rows in its leaf of a tree on the earlier ones, the label first."""
    rng, row_count = np.random.default_rng(seed), len(table)
    real, drawn = np.zeros((2, row_count, 1))
    columns = {}
    for name in [LABEL, *table.columns.drop(LABEL)]:
        if table[name].dtype.kind in "iuf":
            # The indicator has twice the range of the values, so missing cells separate first.
            values = table[name].to_numpy(float)
            features, tree_class = values[:, None], DecisionTreeRegressor
            is_missing = np.isnan(values)
            spread = np.nanmax(values) - np.nanmin(values)
            target = np.column_stack(
                [np.nan_to_num(values, nan=np.nanmean(values)), 2 * spread * is_missing]
            )
        else:
            target, tree_class = pd.factorize(table[name])[0], DecisionTreeClassifier
            features = target[:, None] == np.unique(target)
        tree = tree_class(min_samples_leaf=CART_LEAF_SIZE, random_state=seed).fit(real, target)
        real_leaves, drawn_leaves = tree.apply(real), tree.apply(drawn)
        order = np.argsort(real_leaves, kind="stable")
        starts, ends = (real_leaves[order].searchsorted(drawn_leaves, s) for s in ("left", "right"))
        donors = order[rng.integers(starts, ends)]
        columns[name] = table[name].array[donors]
        real, drawn = np.hstack([real, features]), np.hstack([drawn, features[donors]])
    return pd.DataFrame(columns)[table.columns]


def import_arfpy() -> Callable[[pd.DataFrame, int], pd.DataFrame]:
    from arfpy.arf import arf

    def synthesize(table: pd.DataFrame, seed: int) -> pd.DataFrame:
        """arfpy has no missing values, integers or booleans, so they are encoded and restored."""
        np.random.seed(seed)  # noqa: NPY002
        numeric = [n for n in table if table[n].dtype.kind in "iuf" and table[n].nunique() > 2]
        indicators = {n: f"{n} is missing" for n in numeric if table[n].isna().any()}
        encoded = table.fillna(table[numeric].median())
        encoded = encoded.assign(**{new: table[n].isna() for n, new in indicators.items()})
        model = arf(encoded.astype(dict.fromkeys(encoded.columns.drop(numeric), "category")))
        model.forde()
        drawn = model.forge(len(table))
        for name in numeric:
            if (encoded[name] % 1 == 0).all():
                drawn[name] = drawn[name].round()
        for name, indicator in indicators.items():
            drawn[name] = drawn[name].mask(drawn.pop(indicator).astype(bool))
        return drawn

    return synthesize


def import_sdv_copula() -> Callable[[pd.DataFrame, int], pd.DataFrame]:
    from sdv.metadata import Metadata
    from sdv.single_table import GaussianCopulaSynthesizer

    def synthesize(table: pd.DataFrame, seed: int) -> pd.DataFrame:
        """SDV uses a fixed seed of its own. No table has a key, so none is inferred."""
        tables = {"table": table}
        model = GaussianCopulaSynthesizer(Metadata.detect_from_dataframes(tables, infer_keys=None))
        model.fit(tables)
        return model.sample(len(table))["table"]

    return synthesize


METHODS = {
    "probsvm": synthesize_probsvm,
    "probsvm_rbf": partial(synthesize_probsvm, kernel="rbf"),
    "cart": synthesize_cart,
}
PEER_IMPORTS = {"arfpy": import_arfpy, "sdv_copula": import_sdv_copula}


def measure_cpu_time(synthesize: Callable, table: pd.DataFrame, seed: int) -> tuple[Any, float]:
    start = time.process_time()
    synthetic = synthesize(table, seed)
    return synthetic, time.process_time() - start


def write_json(table: pd.DataFrame, path: str | Path) -> None:
    """Write the exact floats, in a format that does not depend on the version of pandas."""
    Path(path).write_text(json.dumps(table.to_dict("list")), encoding="utf-8")


def read_json(path: str | Path) -> pd.DataFrame:
    return pd.DataFrame(json.loads(Path(path).read_text(encoding="utf-8")))


def run_peer_worker(method: str, path: str, seed: str) -> None:
    """Replace the table at `path` by a synthetic one, and print the CPU time."""
    synthesize, table = PEER_IMPORTS[method](), read_json(path)
    with contextlib.redirect_stdout(io.StringIO()):
        synthetic, seconds = measure_cpu_time(synthesize, table, int(seed))
    write_json(synthetic, path)
    print(seconds)


def run_peer(
    method: str, table: pd.DataFrame, seed: int, args: argparse.Namespace
) -> tuple[pd.DataFrame, float]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.json")
        write_json(table, path)
        command = [args.peer_python.absolute(), "-m", __spec__.name, "--worker"]
        process = subprocess.run(
            [*command, method, path, str(seed)],
            cwd=Path(__file__).parents[1],
            capture_output=True,
            text=True,
            timeout=args.timeout,
        )
        if process.returncode:
            raise subprocess.SubprocessError(process.stderr.strip().rpartition("\n")[2])
        float_dtypes = {name: dtype for name, dtype in table.dtypes.items() if dtype.kind == "f"}
        synthetic = read_json(path).astype(float_dtypes)
    return synthetic, float(process.stdout)


def evaluate_method(
    method: str, name: str, table: pd.DataFrame, seed: int, args: argparse.Namespace
) -> dict[str, float]:
    """Return the metrics of one split."""
    import probsvm

    row_count = min(len(table) // 2, MAX_PART_ROWS)
    order = np.random.default_rng(seed).permutation(len(table))[: 2 * row_count]
    real, holdout = (table.iloc[rows].reset_index(drop=True) for rows in np.split(order, 2))
    if method in PEER_IMPORTS:
        synthetic, seconds = run_peer(method, real, seed, args)
    else:
        if seed == 0:
            METHODS[method](real, seed)  # Compile for this table's shape.
        synthetic, seconds = measure_cpu_time(METHODS[method], real, seed)
    pairs = [split_label(part) for part in (real, synthetic, holdout)]
    if args.figures and seed == 0:
        args.figures.mkdir(parents=True, exist_ok=True)
        save_figure(pairs[0], pairs[1], args.figures / f"{name}_{method}.png")
    report = probsvm.compare_tables(*pairs)
    return {key: getattr(report, field) for key, field in METRICS.items()} | {"cpu_s": seconds}


def save_figure(real: tuple, synthetic: tuple, path: Path) -> None:
    from matplotlib import pyplot

    import probsvm

    figure = probsvm.plot_table_comparison(real, synthetic)
    figure.savefig(path, dpi=100)
    pyplot.close(figure)


def evaluate_tables(method: str, args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    for name, table in load_tables(args):
        try:
            splits = [evaluate_method(method, name, table, s, args) for s in range(args.splits)]
        except subprocess.SubprocessError as error:
            print(f"{method} failed on {name}: {error}", flush=True)
        else:
            yield {"table": name, "tuned": name in TUNED_TABLES, **pd.DataFrame(splits).mean()}


def main() -> None:
    parser = harness.build_parser(__doc__)
    parser.add_argument("--methods", nargs="+", choices=[*METHODS, *PEER_IMPORTS])
    parser.add_argument("--peer-python", type=Path, help="an interpreter with arfpy and SDV")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each run of a peer")
    parser.add_argument("--splits", type=int, default=1, help="random splits to average over")
    parser.add_argument("--figures", type=Path, help="an output directory for comparison plots")
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        run_peer_worker(*args.worker)
        return
    methods = args.methods or [*METHODS, *(PEER_IMPORTS if args.peer_python else ())]
    if not args.peer_python and PEER_IMPORTS.keys() & methods:
        parser.error("arfpy and sdv_copula require --peer-python")
    if not any(load_tables(args)):
        print("No table matches --data and --only.")
        return
    warnings.simplefilter("ignore", UserWarning)
    summaries = []
    for method in methods:
        print(f"\n{method}")
        results = harness.print_table(evaluate_tables(method, args))
        subsets = {"all": results} if len(results) else {}
        if subsets and results["tuned"].nunique() == 2:
            subsets["not tuned"] = results[~results["tuned"]]
        for subset, rows in subsets.items():
            summary = {"method": method, "tables": f"{subset} ({len(rows)})"}
            summary |= rows[[*METRICS, "cpu_s"]].mean().to_dict()
            summaries.append(summary | {"max_detection": rows["detection"].max()})
    print("\nMeans")
    harness.print_table(summaries)


if __name__ == "__main__":
    main()
