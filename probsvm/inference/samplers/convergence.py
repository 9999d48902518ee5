"""Convergence diagnostics of draws."""

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri
from scipy.stats import rankdata

from probsvm.utils.exceptions import FitWarning, warn_caller

MAX_R_HAT = 1.01
MIN_EFFECTIVE_DRAWS_PER_CHAIN = 100


@np.errstate(all="ignore")
def compute_diagnostics(draws: np.ndarray) -> tuple[float, float]:
    """Return the largest `az.rhat` and the smallest `az.ess` of draws (chains, draws, ...).

    ArviZ's "rank" and "bulk" methods rank each scalar three times. Passing it normal scores gives
    the same values in half the time.
    """
    bulk = _to_normal_scores(draws)
    both = np.stack([bulk, _to_normal_scores(np.abs(draws - np.median(draws, (0, 1))))], axis=-1)
    # Splitting the chains here lets a single chain be diagnosed too.
    half = draws.shape[1] // 2
    halves = np.concatenate([both[:, :half], both[:, -half:]])
    r_hat = array_stats.rhat(halves, chain_axis=0, draw_axis=1, method="identity")
    return r_hat.max(), compute_min_ess(bulk)


def compute_min_ess(draws: np.ndarray) -> float:
    """Return the smallest effective sample size of a mean of draws (chains, draws, ...)."""
    return np.min(array_stats.ess(draws, chain_axis=0, draw_axis=1, method="mean"))


def _to_normal_scores(draws: np.ndarray) -> np.ndarray:
    ranks = rankdata(np.concatenate(draws), axis=0)
    return ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(draws.shape)


def warn_if_not_mixed(variables: dict[str, np.ndarray], diverging: np.ndarray) -> None:
    """Issue one warning for all problems with draws of shape (chains, draws, ...)."""
    problems = [f"{diverging.sum()} of {diverging.size} draws diverged"] * bool(diverging.any())
    r_hats, sizes = {}, {}
    for name, values in variables.items():
        r_hats[name], sizes[name] = compute_diagnostics(values)
    if unmixed := [name for name, r_hat in r_hats.items() if not r_hat <= MAX_R_HAT]:
        problems.append(f"the chains disagree on {unmixed[0]} (R-hat {r_hats[unmixed[0]]:.3f})")
    name = min(sizes, key=sizes.__getitem__)
    if sizes[name] < MIN_EFFECTIVE_DRAWS_PER_CHAIN * len(diverging):
        problems.append(f"{name} has only {sizes[name]:.0f} effective draws")
    if problems:
        warn_caller(
            f"These draws may not represent the posterior: {'; '.join(problems)}. Increase draws, "
            "fix a parameter that the data do not determine, or give it a more informative prior.",
            FitWarning,
        )
