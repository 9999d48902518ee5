"""One-vs-one decomposition and pairwise coupling."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from math import isqrt

import numpy as np

from probsvm.linalg.matrix import Matrix, take_rows


@dataclass(frozen=True)
class ClassPair:
    """The training rows of two classes. The class with the higher code is positive.

    Attributes
    ----------
    index : (k,)
        The indices of the rows in X, ascending.
    signs : (k,)
        +1.0 or −1.0.
    weights : (k,)
        Positive: the sample weight times the class weight.
    counts : (k,) or None
        The number of observations in each row. None means `weights`.
    """

    index: np.ndarray
    signs: np.ndarray
    weights: np.ndarray
    counts: np.ndarray | None = None

    def get_counts(self) -> np.ndarray:
        """Return the number of observations (k,) in each row."""
        return self.weights if self.counts is None else self.counts

    def take_rows(self, X: Matrix) -> Matrix:
        """Return the pair's rows of X, without a copy if those are all the rows."""
        return X if len(self.index) == X.shape[0] else take_rows(X, self.index)


def iter_class_pairs(codes: np.ndarray, weights: np.ndarray) -> Iterator[ClassPair]:
    """Yield the pairs (0, 1), (0, 2), …, (1, 2), … of class codes. Code −1 excludes a row."""
    members = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
    for first, second in combinations(range(len(members)), 2):
        # The stable sort merges the two ascending runs in linear time.
        index = np.sort(np.concatenate([members[first], members[second]]), kind="stable")
        yield ClassPair(index, np.where(codes[index] == second, 1.0, -1.0), weights[index])


def get_class_codes(pairs: list[ClassPair], row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Invert `iter_class_pairs`: return the class code (m,) and weight (m,) of every row."""
    codes, weights = np.full(row_count, -1), np.zeros(row_count)
    # The K − 1 pairs of class 0 come first, and together contain every row.
    for second, pair in enumerate(pairs[: isqrt(2 * len(pairs))], start=1):
        codes[pair.index], weights[pair.index] = second * (pair.signs > 0), pair.weights
    return codes, weights


def couple_pairwise_log_odds(pair_log_odds: np.ndarray, class_count: int) -> np.ndarray:
    """Convert the log-odds (m, pairs) of `iter_class_pairs` to unnormalized log probabilities.

    For any distribution, 1 / pᵢ = Σⱼ pⱼ / pᵢ, and each pair's model estimates one of those
    ratios. So the result (m, class_count) is exact when the pairs are consistent, and the entry of
    a class depends only on the models that were trained on that class.
    """
    first, second = np.triu_indices(class_count, 1)
    log_inverse = np.empty((class_count, len(pair_log_odds)))
    for code in range(class_count):
        # The ratios log pⱼ / pᵢ, for i = `code`. That of j = i is 0.
        log_ratios = pair_log_odds.T[(first == code) | (second == code)]
        log_ratios[:code] *= -1
        peak = log_ratios.max(axis=0, initial=0)
        log_ratios -= peak
        log_inverse[code] = peak + np.log(np.exp(log_ratios).sum(axis=0) + np.exp(-peak))
    return -log_inverse.T
