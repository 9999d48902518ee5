"""Labeled rows from a distribution g of the rows and the labels of eq. 10.

Write M(f) = exp(−ω ℓ(f)) + exp(−(1 − ω) ℓ(−f)). The base density h ∝ g / M(f) makes g the marginal
of eq. 4. At another ω′ the marginal is proportional to g · M′(f) / M(f), which rejection sampling
draws. An exponential tilt in the probability of the positive class then matches the class prior.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from probsvm.inference.results.fit import Fit
from probsvm.models import links

MAX_ENTRIES = 2 * 10**9
"""The limit on the entries of a data set (16 GB), and on the draws needed for a rare class."""
_MAX_BLOCK_ENTRIES = 2**22
_MIN_BLOCK_ROWS = 256
_MAX_TILT = 2.0
"""A larger tilt would distort g and reject most rows. Selecting rows by label corrects the rest."""


def draw_labeled_table(
    draw_table: Callable[[int], Any],
    fit: Fit,
    omega: float | None,
    size: int,
    sign_counts: dict[int, int],
    rng: np.random.Generator,
) -> tuple[Any, np.ndarray]:
    """Return `size` rows and their signs at cost factor `omega`. `draw_table` draws from g.

    If `sign_counts` is empty, the positive class has `size` times its prior in rows, rounded up or
    down at random.
    """
    omega = fit.omega if omega is None else omega
    prior, column_count = float(fit.implied_prior(omega)), fit.columns.input_count
    positive_count = min(int(size * prior + rng.random()), size)
    remaining = dict(sign_counts) or {-1: size - positive_count, 1: positive_count}
    max_rows = max(_MAX_BLOCK_ENTRIES // column_count, _MIN_BLOCK_ROWS)
    tables, labels, tilt, draw_count = [], [], None, float(size)
    totals = np.zeros(3)  # The rows drawn, and the expected accepted rows of each sign.
    while any(remaining.values()):
        table = draw_table(int(np.clip(draw_count, _MIN_BLOCK_ROWS, max_rows)))
        scores = fit.score(table)
        probabilities = expit(links.compute_log_odds(scores, omega))
        weights = links.compute_class_factors(scores, omega).sum(axis=0)
        weights /= links.compute_class_factors(scores, fit.omega).sum(axis=0)
        tilt = _solve_tilt(probabilities, weights, prior) if tilt is None else tilt
        weights *= np.exp(tilt * probabilities)
        acceptance = weights / weights.max()
        signs = np.where(rng.random(len(scores)) < probabilities, 1.0, -1.0)
        signs[rng.random(len(scores)) >= acceptance] = 0
        indices = select_by_sign(signs, remaining)
        tables.append(_take_rows(table, indices))
        labels.append(signs[indices])
        # A class may be far rarer among the drawn rows than its prior implies.
        totals += [len(scores), acceptance @ (1 - probabilities), acceptance @ probabilities]
        validate_draw_count(remaining, totals[2] / totals[1:].sum(), MAX_ENTRIES // column_count)
        counts = np.array([remaining[-1], remaining[1]])
        draw_count = totals[0] * np.max((counts + 2 * np.sqrt(counts)) / totals[1:].clip(min=1e-9))
    order = rng.permutation(size)
    merged = pd.concat(tables) if isinstance(tables[0], pd.DataFrame) else np.concatenate(tables)
    tables.clear()
    return _take_rows(merged, order), np.concatenate(labels)[order]


def select_by_sign(signs: np.ndarray, remaining: dict[int, int]) -> np.ndarray:
    """Return up to `remaining[sign]` indices of each sign, and decrement `remaining`."""
    selected = {sign: np.flatnonzero(signs == sign)[:count] for sign, count in remaining.items()}
    remaining |= {sign: remaining[sign] - len(index) for sign, index in selected.items()}
    return np.concatenate(list(selected.values()))


def validate_draw_count(sign_counts: dict[int, int], prior: float, max_draws: int) -> None:
    """Raise ValueError if `sign_counts` would take more than `max_draws` at this class prior."""
    if sign_counts[1] > max_draws * prior or sign_counts[-1] > max_draws * (1 - prior):
        raise ValueError(
            f"At a class prior of {prior:.3g}, these class_counts would take more than "
            f"{max_draws:,} draws. Request fewer rows of the rare class, or change the offset."
        )


def _solve_tilt(probabilities: np.ndarray, weights: np.ndarray, prior: float) -> float:
    """Return λ such that `probabilities` have the mean `prior` under weights · exp(λ p)."""

    def compute_excess(tilt: float) -> float:
        return float(weights * np.exp(tilt * probabilities) @ (probabilities - prior))

    if compute_excess(-_MAX_TILT) >= 0:
        return -_MAX_TILT
    if compute_excess(_MAX_TILT) <= 0:
        return _MAX_TILT
    return brentq(compute_excess, -_MAX_TILT, _MAX_TILT, xtol=1e-4)


def _take_rows(table: Any, indices: np.ndarray) -> Any:
    is_frame = isinstance(table, pd.DataFrame)
    return table.take(indices).reset_index(drop=True) if is_frame else table[indices]
