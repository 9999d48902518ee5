"""`compare_tables` and its report."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from probsvm.data.cells import format_items
from probsvm.diagnostics.tables import metrics
from probsvm.diagnostics.tables.alignment import MAX_CLASS_COUNT, AlignedTables, align_tables
from probsvm.utils.summary import Summarized, Summary
from probsvm.utils.validation import validate_integer

_MIN_DETECTION_ROWS = 30
"""With fewer rows a table, the classifier's two training folds cannot fill two leaves of 20."""


@dataclass(frozen=True, repr=False, eq=False)
class TableComparison(Summarized):
    """The result of `compare_tables`. A metric that is unavailable is NaN, and `notes` says why.

    Attributes
    ----------
    detection_auc : float
        The AUC of gradient boosting that tells synthetic rows from held-out rows. ½ is ideal.
    marginal_distance : float
        The mean distance of a synthetic column from the real one: Kolmogorov–Smirnov for numbers
        and dates, and total variation for categories. 0 is ideal.
    utility_loss : float
        The held-out AUC for y that gradient boosting loses when it trains on the synthetic rows
        instead of the real ones. 0 is ideal.
    proximity : float
        The rate of synthetic rows that are nearer to the real rows than to the held-out rows.
        ½ is ideal, and a copy of the real table gives 1.
    copy_rate, holdout_copy_rate : float
        The fractions of synthetic rows and of held-out rows that equal a real row.
    out_of_range_count : int
        The synthetic cells below the minimum or above the maximum of their real column.
    unseen_level_count : int
        The other synthetic cells with a level that their real column lacks. A missing value is a
        level, and so are the values of a numeric column that has at most 10, each repeated.
    columns : DataFrame
        `marginal_distance`, `out_of_range_count` and `unseen_level_count` by column, with y last.
    notes : tuple of str

    Examples
    --------
    >>> report = ps.compare_tables(([[1.0], [2.0]], [0, 1]), ([[1.0], [3.0]], [0, 1]))
    >>> report.copy_rate, report.out_of_range_count
    (0.5, 1)
    """

    detection_auc: float
    marginal_distance: float
    utility_loss: float
    proximity: float
    copy_rate: float
    holdout_copy_rate: float
    out_of_range_count: int
    unseen_level_count: int
    columns: pd.DataFrame
    notes: tuple[str, ...]

    def _build_summary(self) -> Summary:
        distances = self.columns["marginal_distance"]
        largest = f"the largest is {distances.max():.3f}, in {format_items([distances.idxmax()])}"
        holdout_copies = f"{_format_metric(self.holdout_copy_rate, '.1%')} for held-out rows"
        rows = [
            ("detection AUC", _format_metric(self.detection_auc), "0.5 is ideal; 1 is separable"),
            ("marginal distance", _format_metric(self.marginal_distance), f"0 is ideal; {largest}"),
            (
                "utility loss",
                _format_metric(self.utility_loss),
                "AUC for y that is lost; 0 is ideal",
            ),
            ("proximity", _format_metric(self.proximity), "0.5 is ideal; 1 is a copy"),
            ("exact copies", f"{self.copy_rate:.1%}", holdout_copies),
            self._describe_cells("cells out of range", "out_of_range_count"),
            self._describe_cells("cells in unseen levels", "unseen_level_count"),
        ]
        return Summary("Synthetic table against the real one", rows, self.notes)

    def _describe_cells(self, title: str, metric: str) -> tuple[str, str, str]:
        counts = self.columns[metric].sort_values(ascending=False, kind="stable")
        names = format_items(counts.index[counts > 0], 4)
        return title, f"{counts.sum():,}", f"in {names}" if names else "0 is ideal"


def compare_tables(
    real: tuple[Any, Any],
    synthetic: tuple[Any, Any],
    holdout: tuple[Any, Any] | None = None,
    *,
    max_rows: int = 4000,
    seed: int | np.random.Generator | None = 0,
) -> TableComparison:
    """Measure how closely a synthetic table resembles the real one, and how much of it it copies.

    Parameters
    ----------
    real : tuple (X, y)
        The rows on which the generator was fitted. X is an array or a data frame of any dtypes.
    synthetic : tuple (X, y)
        The generated rows. Real columns that X lacks, such as keys, are not compared.
    holdout : tuple (X, y), optional
        Real rows that the generator has not seen. `utility_loss`, `proximity` and
        `holdout_copy_rate` require them. Without them, `detection_auc` uses the rows of `real`.
    max_rows : int
        The size of the random subsample of each table for the classifiers, and of the synthetic
        table for `proximity`. The other metrics use all rows.
    seed : int or Generator, optional
        For the subsamples and the folds.

    Returns
    -------
    TableComparison

    Examples
    --------
    >>> joint = ps.SVMJoint(2.0, 0.5, [1.0, 0.0])
    >>> real, holdout = (ps.sample_dataset(joint, 200, seed=seed) for seed in (0, 1))
    >>> report = ps.compare_tables(real, real, holdout)
    >>> report.proximity, report.copy_rate, report.holdout_copy_rate
    (1.0, 1.0, 0.0)
    """
    max_rows = validate_integer("max_rows", max_rows, _MIN_DETECTION_ROWS)
    tables, rng = align_tables(real, synthetic, holdout), np.random.default_rng(seed)
    columns, notes = _compare_columns(tables), []
    if tables.omitted_names:
        notes.append(f"Not in the synthetic table: {format_items(tables.omitted_names)}.")
    detection_auc = _measure_detection(tables, max_rows, rng)
    if np.isnan(detection_auc):
        notes.append(f"The detection AUC needs {_MIN_DETECTION_ROWS} varied rows in each table.")
    if tables.holdout is None:
        utility_loss = proximity = holdout_copy_rate = np.nan
        notes.append(
            "The utility loss, the proximity and the copies among held-out rows need holdout=(X, y)"
            ": real rows that the generator has not seen. The detection AUC used the training "
            "rows instead, so near copies lower it."
        )
    else:
        utility_loss = _measure_utility_loss(tables, tables.holdout, max_rows, rng)
        if np.isnan(utility_loss):
            notes.append(f"The utility loss needs 2 to {MAX_CLASS_COUNT} classes in held-out y.")
        queries = _subsample_rows(tables.synthetic, max_rows, rng)
        proximity = metrics.compute_proximity(
            tables.real, tables.holdout, queries, tables.is_categorical
        )
        holdout_copy_rate = metrics.compute_copy_rate(tables.holdout, tables.real)
    return TableComparison(
        detection_auc=detection_auc,
        marginal_distance=float(columns["marginal_distance"].mean()),
        utility_loss=utility_loss,
        proximity=proximity,
        copy_rate=metrics.compute_copy_rate(tables.synthetic, tables.real),
        holdout_copy_rate=holdout_copy_rate,
        out_of_range_count=int(columns["out_of_range_count"].sum()),
        unseen_level_count=int(columns["unseen_level_count"].sum()),
        columns=columns,
        notes=tuple(notes),
    )


def _compare_columns(tables: AlignedTables) -> pd.DataFrame:
    records = [
        (metrics.compute_marginal_distance(*arguments), *metrics.count_invalid_cells(*arguments))
        for arguments in zip(tables.real.T, tables.synthetic.T, tables.is_categorical, strict=True)
    ]
    names = [column.name for column in tables.columns]
    return pd.DataFrame(
        records, names, ["marginal_distance", "out_of_range_count", "unseen_level_count"]
    )


def _measure_detection(tables: AlignedTables, max_rows: int, rng: np.random.Generator) -> float:
    parts = tables.real if tables.holdout is None else tables.holdout, tables.synthetic
    row_count = min(max_rows, *map(len, parts))
    if row_count < _MIN_DETECTION_ROWS:
        return np.nan
    real, synthetic = (_subsample_rows(part, row_count, rng) for part in parts)
    return metrics.compute_detection_auc(real, synthetic, tables.is_categorical, rng)


def _measure_utility_loss(
    tables: AlignedTables, holdout: np.ndarray, max_rows: int, rng: np.random.Generator
) -> float:
    levels = tables.columns[-1].levels
    if levels is None or len(levels) > MAX_CLASS_COUNT:
        return np.nan
    test, *training_sets = (
        (rows[:, :-1], np.nan_to_num(rows[:, -1], nan=-1))
        for part in (holdout, tables.real, tables.synthetic)
        for rows in [_subsample_rows(part, max_rows, rng)]
    )
    real_auc, synthetic_auc = (
        metrics.compute_test_auc(*training, *test, tables.is_categorical[:-1])
        for training in training_sets
    )
    return real_auc - synthetic_auc


def _subsample_rows(rows: np.ndarray, max_rows: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= max_rows else rows[rng.choice(len(rows), max_rows, replace=False)]


def _format_metric(value: float, specification: str = ".3f") -> str:
    return "unavailable" if np.isnan(value) else format(value, specification)
