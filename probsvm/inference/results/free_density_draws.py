"""The implied prior of a free h (see `free_density`) under each draw of a posterior.

Each draw has its own scores, and its own distribution g of the rows: Dirichlet weights, as in the
Bayesian bootstrap. A weighted sample represents the rows, so the cost of a draw does not grow with
their number. The mode is a control variate: the sample only measures how a draw differs from it.
"""

import zlib
from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import expit

from probsvm.inference.results.fit import Fit
from probsvm.inference.results.free_density import FreeDensity
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.matrix import Matrix, take_rows, to_dense
from probsvm.linalg.subsampling import draw_stratified_indices
from probsvm.models import links

_MIN_SAMPLE_ROWS = 512
_SAMPLE_ROWS_PER_FEATURE = 8
"""A sample of s rows of n features inflates the prior's variance by a fraction of up to n / s."""
_BLOCK_ENTRIES = 2**15
"""The number of scores processed at once, so that every temporary array stays in the cache."""
_BIAS_NODES = np.sin(np.linspace(0, np.pi / 2, 129)) ** 2
"""The values of ω between which the sample's bias is interpolated. It is steepest near 0 and 1."""


def compute_free_log_odds(
    mode: Fit,
    draws: Mapping[str, np.ndarray],
    omega: np.ndarray,
    X: Matrix | None,
    weights: np.ndarray | None,
) -> np.ndarray:
    """Return the log-odds (N, k) of eq. 8. The arguments are as in `compute_implied_priors`."""
    if X is None or weights is None:
        assert mode.free_h is not None
        free_h, (rows, weights) = mode.free_h, _simulate_rows(mode, mode.free_h)
    else:
        scores = DesignMatrix(X).compute_scores(mode.w) + mode.offset
        # The posteriors of file format 1 store rows, but no free h.
        free_h = mode.free_h or FreeDensity.from_scores(
            scores, weights, mode.omega, mode.class_rate
        )
        index = np.flatnonzero(weights)
        if len(index) > _count_sample_rows(mode):
            index, weights = _draw_balanced_indices(mode, scores, weights)
        else:
            weights = weights[index]
        rows = to_dense(take_rows(X, index))

    at_mode = FreeDensity.from_row_masses(rows @ mode.w + mode.offset, weights, mode.omega)
    log_odds = np.empty((len(draws["w"]), omega.shape[-1]))
    draw_masses, step = _build_dirichlet_sampler(weights), -(-_BLOCK_ENTRIES // len(rows))
    for block in (slice(start, start + step) for start in range(0, len(log_odds), step)):
        w, offset, fitted_omega = (draws[name][block] for name in ("w", "offset", "omega"))
        scores = w @ rows.T + offset[:, None]
        density = FreeDensity.from_row_masses(scores, draw_masses(w), fitted_omega)
        for column, values in enumerate((omega[block] if omega.ndim == 2 else omega).T):
            log_odds[block, column] = density.compute_prior_log_odds(values)
    bias = at_mode.compute_prior_log_odds(_BIAS_NODES) - free_h.compute_prior_log_odds(_BIAS_NODES)
    return log_odds - np.interp(omega, _BIAS_NODES, bias)


def _count_sample_rows(mode: Fit) -> int:
    return max(_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_FEATURE * len(mode.w))


def _draw_balanced_indices(
    mode: Fit, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of an importance sample, and the total weight that each represents.

    Half of it follows each class's distribution under `mode`, so a rare class is represented too.
    """
    probabilities = expit(links.compute_log_odds(scores, mode.omega))
    ratios = (probabilities / mode.class_rate + (1 - probabilities) / (1 - mode.class_rate)) / 2
    count = _count_sample_rows(mode)
    index = draw_stratified_indices(weights * ratios, count, np.random.default_rng(0))
    return index, (weights @ ratios) / (count * ratios[index])


def _simulate_rows(mode: Fit, free_h: FreeDensity) -> tuple[np.ndarray, np.ndarray]:
    """Return rows and weights with the scores of `free_h`, and Gaussian given the score.

    That conditional distribution is the one of the mode's elliptical h, which has it from the mean
    and covariance of the training rows.
    """
    assert mode.h is not None
    masses = free_h.compute_row_masses(mode.omega)
    index, weights = _draw_balanced_indices(mode, free_h.scores, masses * mode.size / masses.sum())
    loc, scale_tril = mode.h.get_affine_map(len(mode.w))
    unit_w, scores = mode.w @ scale_tril, free_h.scores[index]
    noise = np.random.default_rng(0).normal(size=(len(index), len(loc)))
    residuals = scores - (noise @ unit_w + loc @ mode.w + mode.offset)
    return loc + (noise + residuals[:, None] * np.linalg.pinv([unit_w]).T) @ scale_tril.T, weights


def _build_dirichlet_sampler(concentrations: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from draws w (N, n) to their unnormalized Dirichlet weights (N, s).

    Each of the four bytes of a draw's checksum selects one of 256 sets of gamma variates for a
    quarter of the rows. A draw thus has the same weights in every call, and in every selection from
    its posterior.
    """
    variates = np.random.default_rng(0).standard_gamma(concentrations, (256, len(concentrations)))
    quarters = np.array_split(variates, 4, axis=1)

    def draw_masses(w: np.ndarray) -> np.ndarray:
        indices = np.array([list(zlib.crc32(draw.tobytes()).to_bytes(4)) for draw in w])
        return np.hstack([sets[index] for sets, index in zip(quarters, indices.T, strict=True)])

    return draw_masses
