"""Cross-validation on unique weighted rows: fold assignment and the held-out loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probsvm.inference.fitting.multiclass import ClassPair
from probsvm.inference.solvers.search_options import SearchOptions
from probsvm.linalg.deduplication import UniqueRows, deduplicate_rows
from probsvm.linalg.design_matrix import DesignMatrix, Scaling
from probsvm.linalg.matrix import Matrix

type Splits = Sequence[tuple[np.ndarray, np.ndarray]]
"""The training and test row indices of each of a user's folds."""


@dataclass(frozen=True, eq=False)
class Fold:
    """The training weight (k,) and test weight (k,) of each unique row. Hashed by identity."""

    train: np.ndarray
    test: np.ndarray


class HeldOut(NamedTuple):
    """Scores of rows that were excluded from training, with those rows' targets and weights.

    `rows` selects them from the unique rows. A row that several folds test is repeated.
    """

    scores: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    rows: np.ndarray | slice = slice(None)

    def average_by_row(self, row_count: int) -> np.ndarray:
        """Return the mean score (row_count,) of each unique row, or NaN if no fold tests it."""
        index = np.arange(row_count)[self.rows]
        sums, totals = (np.bincount(index, self.weights * v, row_count) for v in (self.scores, 1))
        return sums / np.where(totals > 0, totals, np.nan)


@dataclass(frozen=True)
class PairData:
    """The k unique rows of a class pair, in an order independent of the user's, and their folds.

    Attributes
    ----------
    index : (k,)
        Row indices into the user's X.
    copy_counts : (k,)
        The number of parts into which a row's weight is split when it is held out. Usually 1,
        because a duplicate left in training makes the held-out score optimistic.
    allows_loo
        Whether leave-one-out scores may replace the folds. False if the user supplied the folds, or
        if a class has one row.
    """

    pair: ClassPair
    unique_rows: UniqueRows
    index: np.ndarray
    signs: np.ndarray
    weights: np.ndarray
    copy_counts: np.ndarray
    folds: list[Fold]
    allows_loo: bool


def assign_folds(*sort_keys: np.ndarray) -> np.ndarray:
    """Return each row's fold index (k,), assigned round-robin in the order of `sort_keys`.

    Each key has shape (k,), the first is the primary one, and ties keep the row order. So the folds
    are stratified by the keys, and `assign_folds(signs, rng.random(k))` gives random folds
    stratified by class. There are `SearchOptions.fold_count` folds.
    """
    return np.argsort(np.lexsort(sort_keys[::-1])) % SearchOptions.get_active().fold_count


def build_folds(
    weights: np.ndarray, strata: np.ndarray, is_shared: np.ndarray, test_fraction: float
) -> list[Fold]:
    """Return stratified folds, only as many as hold out `test_fraction` of the rows.

    A row with `is_shared` set contributes an equal part of its weight to the test set of each fold.
    """
    fold_count = SearchOptions.get_active().fold_count
    assignment = assign_folds(is_shared, strata)
    used_count = min(fold_count, int(np.ceil(fold_count * test_fraction)))
    if used_count < fold_count:
        # Each stratum starts at fold 0, so that all pairs of a class test the same rows of it.
        _, first_rows, inverse = np.unique(strata, return_index=True, return_inverse=True)
        assignment = (assignment - assignment[first_rows][inverse]) % fold_count
    tests = (
        weights * np.where(is_shared, 1 / fold_count, assignment == i) for i in range(used_count)
    )
    return [Fold(weights - test, test) for test in tests if test.any()]


def cross_validate(
    folds: list[Fold], targets: np.ndarray, compute_scores: Callable[[Fold], np.ndarray]
) -> HeldOut:
    """Collect the test rows of all folds. `compute_scores` trains on one and scores all k rows."""
    scores = [compute_scores(fold)[fold.test > 0] for fold in folds]
    index = np.concatenate([np.flatnonzero(fold.test > 0) for fold in folds])
    weights = [fold.test[fold.test > 0] for fold in folds]
    return HeldOut(np.concatenate(scores), targets[index], np.concatenate(weights), index)


def build_pair_data(
    X: Matrix, scaling: Scaling | None, pair: ClassPair, splits: Splits | None
) -> PairData:
    """Deduplicate the rows of `pair`, and build folds from `splits` or by stratification."""
    design = DesignMatrix(pair.take_rows(X), scaling)
    unique_rows = deduplicate_rows(design, pair.signs, pair.weights)
    index, weights = unique_rows.index, unique_rows.weights
    signs = pair.signs[index]

    # If the columns take few values, new rows repeat training rows, and a fit without any copy of a
    # row says nothing about them. Evidence of that: a row with both labels, or 5% of the weight.
    recurs = weights > weights.sum() / 20
    if weights.max() >= 2:
        groups = deduplicate_rows(design, np.zeros(len(design)), pair.weights).inverse[index]
        recurs |= np.bincount(groups)[groups] > 1
    copy_counts = np.where(recurs & (weights >= 2), weights, 1.0)

    class_sizes = np.where(signs > 0, np.sum(signs > 0), np.sum(signs < 0))
    if splits is None:
        test_fraction = SearchOptions.get_active().svc_test_row_count / class_sizes.min()
        # The only row of a class must stay in every training set.
        folds = build_folds(weights, signs, (copy_counts > 1) | (class_sizes == 1), test_fraction)
    else:
        folds = _convert_splits(splits, X.shape[0], pair, unique_rows)
    allows_loo = splits is None and class_sizes.min() > 1
    return PairData(
        pair, unique_rows, pair.index[index], signs, weights, copy_counts, folds, allows_loo
    )


def _convert_splits(
    splits: Splits, row_count: int, pair: ClassPair, unique_rows: UniqueRows
) -> list[Fold]:
    """Return the user's splits as folds, except those that train on one class or test no row."""

    def sum_weights(index: np.ndarray) -> np.ndarray:
        counts = np.bincount(np.arange(row_count)[index], minlength=row_count)[pair.index]
        return np.bincount(unique_rows.inverse, counts * pair.weights)

    def has_both_classes(weights: np.ndarray) -> bool:
        return len(np.unique(pair.signs[unique_rows.index][weights > 0])) == 2

    folds = [Fold(sum_weights(train), sum_weights(test)) for train, test in splits]
    folds = [fold for fold in folds if has_both_classes(fold.train) and fold.test.any()]
    if not folds or not has_both_classes(np.sum([fold.test for fold in folds], axis=0)):
        raise ValueError(
            "cv never tests some class after training on it, so that class has no held-out "
            "scores. Use a stratified splitter, or cv=None."
        )
    return folds
