"""Reading and validation of the features, targets and weights of `probsvm fit`."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from probsvm.cli import log_message
from probsvm.cli.options import get_specified, read_rows
from probsvm.cli.parser import ModelChoice
from probsvm.data import cells
from probsvm.data.cells import format_items, normalize_text
from probsvm.data.frames import find_columns
from probsvm.data.parsing import parse_numbers


def read_training_rows(
    options: Namespace, choice: ModelChoice
) -> tuple[Any, np.ndarray, np.ndarray | None]:
    """Read X, y and the sample weights from FILE, dropping rows whose target is missing."""
    frame, labels = read_rows(options)
    if labels is not None:
        return frame, labels, None
    names = list(frame.columns)
    if options.target is None:
        raise ValueError(f"Select the labels with --target: one of {format_items(names, 20)}.")
    target_and_weight = get_specified(options, "target", "weight").values()
    excluded = find_columns(names, [*target_and_weight, *options.ignore])

    target = (_parse_numeric if choice.is_regressor else _parse_labels)(frame.iloc[:, excluded[0]])
    if target.isna().all():
        raise ValueError(f"The target {names[excluded[0]]!r} is empty. Check --target.")
    if target.hasnans:
        rows = target.index[target.isna()]
        log_message(f"note: Dropped {len(rows)} rows with a missing label, first row {rows[0]}.")
        frame, target = frame.drop(rows), target.drop(rows)
    weights = None
    if options.weight is not None:
        weights = _parse_numeric(frame.iloc[:, excluded[1]]).to_numpy()
    X = frame.iloc[:, np.delete(np.arange(len(names)), excluded)]
    return X, cells.cast_integer_labels(target.to_numpy()), weights


def _parse_numeric(column: pd.Series) -> pd.Series:
    return pd.Series(parse_numbers(str(column.name), column), column.index)


def _parse_labels(column: pd.Series) -> pd.Series:
    """Return the labels, with NaN for missing values and one spelling for "yes" and "Yes"."""
    if column.dtype.kind in "biuf":
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(object).infer_objects()
    codes, text = cells.factorize_text(column)
    is_number = ~np.isnan(cells.parse_floats(text))
    if is_number[codes].mean() > 0.5 and not cells.contains_codes(text):
        return _parse_numeric(column)  # Raises for a typo that would otherwise become a class.
    labels = cells.unify_spellings(text).mask(cells.is_missing(text))
    if labels.nunique() < text[labels.notna()].nunique():
        log_message("note: Spelling variants of a label are merged (--categorical keeps them).")
    return pd.Series(labels.to_numpy()[codes], column.index)


def validate_class_count(y: np.ndarray, options: Namespace, choice: ModelChoice) -> None:
    """Raise a ValueError that names command-line options if y has too many classes."""
    classes = pd.unique(y)
    if choice.is_regressor or len(classes) <= 2:
        return
    prefix = f"The target has {len(classes):,} values ({format_items(np.sort(classes), 4)})"
    if choice.estimator_name is None:
        raise ValueError(
            f"{prefix}, but the generative model has two classes. Use --model bayesian or svc for "
            "more classes, or --model svr or gp for regression."
        )
    if options.posterior:
        raise ValueError(f"{prefix}, but --posterior requires two classes.")
    # Deferred, because it imports scikit-learn, which the generative model does not need.
    from probsvm.estimators.classifier import MAX_CLASSES

    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{prefix}, but the limit is {MAX_CLASSES}. For regression, use --model svr or gp."
        )


def find_label(text: str | None, y: np.ndarray) -> Any:
    """Return the label that matches `text`, or else `text`, for which the fit lists the labels."""
    if text is None:
        return None
    labels = pd.unique(y).tolist()
    if y.dtype.kind in "iuf":
        return next((label for label in labels if label == pd.to_numeric(text, "coerce")), text)
    matches = [label for label in labels if normalize_text(str(label)) == normalize_text(text)]
    return matches[0] if len(matches) == 1 else text
