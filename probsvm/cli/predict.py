"""`probsvm predict`."""

import sys
import warnings
from argparse import Namespace
from typing import Any

import pandas as pd

import probsvm
from probsvm.cli.options import get_specified, read_rows, reject_options
from probsvm.data.cells import normalize_text
from probsvm.data.columns import ColumnEncoder
from probsvm.data.frames import find_columns
from probsvm.data.io.tables import write_table


def run_command(options: Namespace) -> None:
    """Write the --keep columns and the predictions for FILE as CSV."""
    model = probsvm.load(options.model)
    columns = getattr(model, "columns", None) or getattr(model, "columns_", None)
    if columns is None or not hasattr(model, "predict"):
        raise ValueError(f"{options.model} does not contain a fitted model with a predict method.")

    X, kept = _read_prediction_rows(options, columns), None
    if isinstance(X, pd.DataFrame):
        kept = X.iloc[:, find_columns(list(X), options.keep)].reset_index(drop=True)
        X = _restore_column_names(X, columns)
    write_table(pd.concat([kept, _build_predictions(model, X, options)], axis=1), sys.stdout)


def _read_prediction_rows(options: Namespace, columns: ColumnEncoder) -> Any:
    """Read FILE with the parsing options that `probsvm fit` stored in the model."""
    options.decimal = options.decimal or columns.file_options.get("decimal")
    options.missing = [*options.missing, *columns.file_options.get("missing", ())]
    # An identifier such as 007 must be copied verbatim, whereas a feature must be parsed.
    features = set(map(normalize_text, columns.names or ()))
    verbatim = [name for name in options.keep if normalize_text(name) not in features]
    X, _ = read_rows(options, verbatim, expect_libsvm=columns.index_base is not None)
    categorical = columns.file_options.get("categorical", [])
    if isinstance(X, pd.DataFrame) and (categorical or (verbatim and options.missing)):
        # Per-column options need this file's column names, so it is read a second time.
        copied = X.columns[find_columns(list(X), verbatim)]
        parsed = X.columns.drop(copied).drop_duplicates(keep=False)
        options.missing = dict.fromkeys(parsed, options.missing)
        training_names = list(_restore_column_names(X, columns))
        verbatim += list(X.columns[find_columns(training_names, categorical)])
        with warnings.catch_warnings(action="ignore"):
            X, _ = read_rows(options, verbatim)
    return X


def _restore_column_names(frame: pd.DataFrame, columns: ColumnEncoder) -> pd.DataFrame:
    """Undo the renumbering caused by removing the target from a file without a header."""
    names = columns.input_names or ()
    is_numbered = list(frame.columns) == [str(j + 1) for j in range(len(names))]
    return frame.set_axis(names, axis=1) if is_numbered and all(map(str.isdigit, names)) else frame


def _build_predictions(model: Any, X: Any, options: Namespace) -> pd.DataFrame:
    classes = getattr(model, "classes", getattr(model, "classes_", None))
    table = pd.DataFrame()
    if classes is not None and hasattr(model, "predict_proba"):
        table = pd.DataFrame(model.predict_proba(X), columns=[f"p({c})" for c in classes.tolist()])
    else:
        reject_options(options, ["threshold"], "to a model without class probabilities")
        if hasattr(model, "predict_interval"):
            table = pd.DataFrame(model.predict_interval(X, 0.9), columns=["lower 5%", "upper 95%"])
    table.insert(0, "prediction", model.predict(X, **get_specified(options, "threshold")))
    return table
