"""Fidelity and disclosure metrics on the matrices of `AlignedTables`."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

DETECTION_FOLD_COUNT = 3
MAX_NUMERIC_LEVEL_COUNT = 10
"""A numeric column has levels if it has at most this many values, and each of them repeats."""
_MAX_LEVEL_CODE = 254
"""The classifier accepts 255 levels, so the rarer ones share this code."""
_BLOCK_ENTRIES = 2**21
_TIE_TOLERANCE = 1e-9


def compute_marginal_distance(first: np.ndarray, second: np.ndarray, is_categorical: bool) -> float:
    """Return the Kolmogorov–Smirnov distance, or the total variation distance for level codes.

    NaN counts as a value above all others, so the rate of missing values is compared too.
    """
    values, indices = np.unique(np.concatenate([first, second]), return_inverse=True)
    masses = np.repeat([1 / len(first), -1 / len(second)], [len(first), len(second)])
    differences = np.bincount(indices, masses, len(values))
    distance = abs(differences).sum() / 2 if is_categorical else abs(differences.cumsum()).max()
    return round(float(distance), 10)


def count_invalid_cells(
    real: np.ndarray, synthetic: np.ndarray, is_categorical: bool
) -> tuple[int, int]:
    """Count one column's synthetic cells outside the real range, and those in unseen levels."""
    values, counts = np.unique(real, return_counts=True)
    is_unseen = np.where(np.isnan(synthetic), not np.isnan(values[-1]), ~np.isin(synthetic, values))
    if is_categorical or np.isnan(values[0]):
        return 0, int(is_unseen.sum())
    is_outside = (synthetic < values[0]) | (synthetic > np.nanmax(values))
    if len(values) > MAX_NUMERIC_LEVEL_COUNT or counts.min() == 1:
        is_unseen &= np.isnan(synthetic)
    return int(is_outside.sum()), int(np.sum(is_unseen & ~is_outside))


def compute_copy_rate(rows: np.ndarray, reference: np.ndarray) -> float:
    """Return the fraction of `rows` that equal a row of `reference`."""
    groups = _group_equal_rows(np.concatenate([rows, reference]))
    return float(np.isin(groups[: len(rows)], groups[len(rows) :]).mean())


def compute_detection_auc(
    real: np.ndarray, synthetic: np.ndarray, is_categorical: np.ndarray, rng: np.random.Generator
) -> float:
    """Return the cross-validated AUC of real against synthetic rows, or NaN if no fold has both.

    Equal rows share a fold. Otherwise the classifier would assign each the label of its duplicate.
    """
    rows = np.concatenate([real, synthetic])
    is_synthetic = np.arange(len(rows)) >= len(real)
    groups = _group_equal_rows(rows)
    folds = rng.permutation(groups.max() + 1)[groups] % DETECTION_FOLD_COUNT
    aucs = [
        compute_test_auc(
            rows[~is_test],
            is_synthetic[~is_test],
            rows[is_test],
            is_synthetic[is_test],
            is_categorical,
        )
        for is_test in (folds == fold for fold in range(DETECTION_FOLD_COUNT))
        if all(len(np.unique(is_synthetic[part])) == 2 for part in (is_test, ~is_test))
    ]
    return float(np.mean(aucs)) if aucs else np.nan


def compute_test_auc(
    train_rows: np.ndarray,
    train_labels: np.ndarray,
    test_rows: np.ndarray,
    test_labels: np.ndarray,
    is_categorical: np.ndarray,
) -> float:
    """Return the mean one-vs-rest AUC of gradient boosting, or NaN if the test has one class."""
    test_classes = np.unique(test_labels)
    if len(test_classes) < 2:
        return np.nan
    is_observed = ~np.isnan(train_rows).all(axis=0)
    if len(np.unique(train_labels)) < 2 or not is_observed.any():
        return 0.5
    train_features, test_features = (
        np.minimum(rows, np.where(is_categorical, _MAX_LEVEL_CODE, np.inf))[:, is_observed]
        for rows in (train_rows, test_rows)
    )
    classifier = HistGradientBoostingClassifier(
        categorical_features=is_categorical[is_observed], early_stopping=False, random_state=0
    ).fit(train_features, train_labels)
    probabilities = classifier.predict_proba(test_features)
    aucs = [
        roc_auc_score(test_labels == label, probabilities @ (classifier.classes_ == label))
        for label in test_classes
    ]
    return float(np.mean(aucs))


def compute_proximity(
    real: np.ndarray, holdout: np.ndarray, synthetic: np.ndarray, is_categorical: np.ndarray
) -> float:
    """Return the rate of synthetic rows whose nearest neighbor is in `real`, not in `holdout`.

    The distance is L1 on ranks in [0, 1], plus 1 for each different level. Ties are split equally
    among the nearest rows. The odds are divided by len(real) / len(holdout), so that independent
    rows give ½ for any sizes.
    """
    reference = np.concatenate([real, holdout])
    reference_ranks, reference_codes = _embed_rows(reference, reference, is_categorical)
    ranks, codes = _embed_rows(synthetic, reference, is_categorical)
    block_size, total = max(_BLOCK_ENTRIES // len(reference), 1), 0.0
    for start in range(0, len(synthetic), block_size):
        block = slice(start, start + block_size)
        distances = cdist(ranks[block], reference_ranks, "cityblock")
        if codes.size:
            distances += codes.shape[1] * cdist(codes[block], reference_codes, "hamming")
        is_nearest = distances <= distances.min(axis=1, keepdims=True) + _TIE_TOLERANCE
        total += np.sum(is_nearest[:, : len(real)].sum(axis=1) / is_nearest.sum(axis=1))
    real_rate, holdout_rate = total / len(real), (len(synthetic) - total) / len(holdout)
    return float(real_rate / (real_rate + holdout_rate))


def compute_ranks(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the midranks of `values` in `reference`, scaled to [0, 1]. NaN gets ½."""
    ordered = np.sort(reference[~np.isnan(reference)])
    doubled_ranks = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return np.where(np.isnan(values), 0.5, doubled_ranks / (2 * max(len(ordered), 1)))


def _embed_rows(
    rows: np.ndarray, reference: np.ndarray, is_categorical: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ranks with missing-value indicators, and the level codes with −1 for NaN."""
    numeric = np.flatnonzero(~is_categorical)
    ranks = [compute_ranks(rows[:, j], reference[:, j]) for j in numeric]
    has_missing = ~is_categorical & np.isnan(reference).any(axis=0)
    embedded = np.column_stack([*ranks, np.isnan(rows[:, has_missing]).astype(float)])
    return embedded, np.nan_to_num(rows[:, is_categorical], nan=-1)


def _group_equal_rows(rows: np.ndarray) -> np.ndarray:
    """Return consecutive group indices. NaN equals NaN."""
    return pd.DataFrame(rows).groupby(list(range(rows.shape[1])), dropna=False).ngroup().to_numpy()
