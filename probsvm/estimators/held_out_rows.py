"""The held-out log-odds of all class pairs, regrouped by row."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from probsvm.inference.fitting.multiclass import ClassPair, get_class_codes


@dataclass(frozen=True)
class HeldOutRows:
    """The k training rows that were held out.

    Attributes
    ----------
    index, codes, counts : (k,)
        Their indices in X, their classes, and their numbers of observations.
    log_odds : (k, K − 1)
        From the pairs that contain the row's class, in their order. NaN if not held out of a pair.
    """

    index: np.ndarray
    codes: np.ndarray
    counts: np.ndarray
    log_odds: np.ndarray

    def fill_pairs(self, batch: slice, fitted: np.ndarray) -> np.ndarray:
        """Write the held-out log-odds of `batch` over its log-odds `fitted` (rows, pairs)."""
        class_count = self.log_odds.shape[1] + 1
        first, second = np.triu_indices(class_count, 1)
        codes = self.codes[batch, None]
        is_own_pair, values = (codes == first) | (codes == second), self.log_odds[batch].ravel()
        fitted[is_own_pair] = np.where(np.isnan(values), fitted[is_own_pair], values)
        return fitted


def collect_held_out_rows(
    pairs: list[ClassPair], pair_log_odds: list[np.ndarray], row_count: int
) -> HeldOutRows:
    """Regroup the log-odds of each pair's rows, which are NaN where a row was not held out.

    A large class can have untested rows. It keeps those of the pair that tested the fewest.
    """
    codes, _ = get_class_codes(pairs, row_count)
    class_count, counts = codes.max() + 1, np.zeros(row_count)
    log_odds = np.full((class_count - 1, row_count), np.nan)
    class_pairs = combinations(range(class_count), 2)
    for (first, second), pair, values in zip(class_pairs, pairs, pair_log_odds, strict=True):
        log_odds[np.where(pair.signs > 0, first, second - 1), pair.index] = values
        counts[pair.index] = pair.get_counts()
    is_tested = ~np.isnan(log_odds)
    tested_counts = [np.bincount(codes[mask], minlength=class_count) for mask in is_tested]
    index = np.flatnonzero(is_tested[np.argmin(tested_counts, axis=0)[codes], np.arange(row_count)])
    return HeldOutRows(index, codes[index], counts[index], log_odds.T[index])
