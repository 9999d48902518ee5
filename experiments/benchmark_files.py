"""Unprocessed tables: the time to read and encode them, and the quality of the encoding.

With --data DIR, the files in DIR/raw are also fitted and predicted through the command line.
"""

import contextlib
import io
import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import check_array

from experiments.harness import build_parser, print_table, time_call
from probsvm import BayesianSVC, read_table
from probsvm.cli import main as run_cli
from probsvm.data.columns import fit_columns

FIT_OPTIONS = {
    "a9a.t": "",
    "bank.csv": "--target y",
    "breast-cancer-wisconsin.data": "--target 11",
    "heart_scale": "",
    "horse-colic.csv": "--target 24",
    "titanic.csv": "--target Survived",
    "winequality-white.csv": "--target quality --model bayesian",
}
# The target, and the columns that are dropped manually for the scikit-learn pipeline.
PIPELINE_COLUMNS = {
    "titanic.csv": ("Survived", ["PassengerId", "Name", "Ticket", "Cabin"]),
    "bank.csv": ("y", []),
}


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="row count of the timed table")
    args = parser.parse_args()
    with TemporaryDirectory() as directory_name, warnings.catch_warnings():
        # The encoder warns of dropped identifiers, and of missing values that only a test fold has.
        warnings.filterwarnings("ignore", category=UserWarning)
        directory = Path(directory_name)
        tables = [
            (write_synthetic_customers(directory / "customers.csv"), "bought", ["CustomerId"])
        ]
        if args.data and (args.data / "raw").is_dir():
            raw_paths = {path.name: path for path in (args.data / "raw").iterdir()}
            print_table(
                fit_and_predict(raw_paths[name], directory)
                for name in FIT_OPTIONS
                if name in raw_paths
            )
            tables += [
                (raw_paths[name], *PIPELINE_COLUMNS[name])
                for name in PIPELINE_COLUMNS
                if name in raw_paths
            ]
        print_table(compare_with_pipeline(*table) for table in tables)
        print_table(time_reading(directory / "large.csv", args.rows))
        print_table(time_commands(directory))


def fit_and_predict(path: Path, directory: Path) -> dict[str, Any]:
    model, output = str(directory / "model"), io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()):
        fit_status = run_cli(["fit", str(path), "--output", model, *FIT_OPTIONS[path.name].split()])
    with contextlib.redirect_stdout(output):
        predict_status = run_cli(["predict", model, str(path)])
    return {
        "file": path.name,
        "succeeded": fit_status == predict_status == 0,
        "lines": len(path.read_bytes().splitlines()),
        "predictions": output.getvalue().count("\n") - 1,
    }


def compare_with_pipeline(path: Path, target: str, identifiers: list[str]) -> dict[str, Any]:
    """Return the held-out log-loss of BayesianSVC on the raw table and of a manual pipeline."""
    table = read_table(path)
    X, y = table.drop(columns=target), table[target]
    numeric_encoder = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numeric_encoder, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    pipeline = make_pipeline(encoder, LogisticRegression(max_iter=1000))
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
    loss, peer_loss = (
        -cross_val_score(model, inputs, y, cv=folds, scoring="neg_log_loss").mean()
        for model, inputs in [(BayesianSVC(), X), (pipeline, X.drop(columns=identifiers))]
    )
    return {
        "file": path.name,
        "BayesianSVC": loss,
        "pipeline": peer_loss,
        "ratio": loss / peer_loss,
    }


def write_synthetic_customers(path: Path) -> Path:
    rng, row_count = np.random.default_rng(0), 1500
    age, region = rng.uniform(18, 80, row_count).round(), rng.integers(5, size=row_count)
    bought = rng.logistic((age - 50) / 15 + np.sin(2 * region)) > 0
    table = {
        "CustomerId": np.arange(row_count),
        "age": np.where(rng.random(row_count) < 0.1, np.nan, age),
        "region": np.array(["north", "east", "south", "west", "abroad"])[region],
        "bought": np.where(bought, "yes", "no"),
    }
    pd.DataFrame(table).to_csv(path, index=False)
    return path


def time_reading(path: Path, row_count: int) -> Iterator[dict[str, Any]]:
    """Time reading and validating a table of 20 columns, against pandas and scikit-learn."""
    X = np.random.default_rng(0).normal(size=(row_count, 20))
    frame = pd.DataFrame(X).add_prefix("x")
    # Formatting takes far longer than reading, so one block of rows is repeated.
    block = frame[: row_count // 20].to_csv(index=False, header=False, float_format="%.6g")
    header = ",".join(frame.columns) + "\n"

    def compare_times(step: str, call: Any, peer: str, peer_call: Any) -> dict[str, Any]:
        # Interleaving the calls spreads any drift in the machine's speed over both.
        min_seconds = np.min(
            [[time_call(call)[0], time_call(peer_call)[0]] for _ in range(3)], axis=0
        )
        return {
            "step": step,
            "s": min_seconds[0],
            "peer": peer,
            "peer s": min_seconds[1],
            "ratio": min_seconds[0] / min_seconds[1],
        }

    last_cell_empty = block[: block.rindex(",") + 1] + "\n"
    for step, text in [
        ("read_table", block),
        ("… with missing values in the last column", last_cell_empty),
    ]:
        path.write_text(header + 20 * text)
        yield compare_times(step, lambda: read_table(path), "read_csv", lambda: pd.read_csv(path))
    for step, data in [("validate an array", X), ("validate a data frame", frame)]:
        yield compare_times(
            step, lambda X=data: fit_columns(X), "check_array", lambda X=data: check_array(X)
        )


def time_commands(directory: Path) -> Iterator[dict[str, Any]]:
    """Time each command as a process, and a process that only imports pandas and scikit-learn."""
    script = "import sys, probsvm.cli; sys.exit(probsvm.cli.main())"
    lines = [
        "--help",
        "fit customers.csv --target bought -o generative",
        "predict generative customers.csv",
        "fit customers.csv --target bought -o bayesian --model bayesian",
        "predict bayesian customers.csv",
        "priors --tau 1",
        "sample --tau 1",
        "fit customers.csv --target bought --figures figures",
        "demo",
    ]
    runs = {line: [script, *line.split()] for line in lines}
    runs["(import pandas, sklearn.linear_model)"] = ["import pandas, sklearn.linear_model"]
    for name, arguments in runs.items():
        process = [sys.executable, "-c", *arguments]
        run = partial(subprocess.run, process, cwd=directory, check=True, capture_output=True)
        yield {"command": name, "s": time_call(run, repeats=2)[0]}


if __name__ == "__main__":
    main()
