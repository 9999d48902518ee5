"""The class probability averaged over a Gaussian score.

The average p̄(mean, variance) = E[σ(q(f))] has no closed form, and the kinks of q require dozens of
quadrature nodes. So it is integrated on a grid of means and variances and then interpolated, with
an error of about 0.001. A grid is built on first use, for each of the two nearest tabulated ω.
"""

from collections.abc import Callable
from functools import cache
from math import ceil, floor
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from probsvm.models.links import SMOOTHING_WIDTH, Link, compute_omega_slopes

# The grid is uniform in asinh(mean / shrinkage), in asinh(std / SMOOTHING_WIDTH) and in logit(ω).
# Both kinks of eq. 11 are grid nodes. The node counts are those at ω = ½.
_MEAN_STEP, _MEAN_NODES = np.arcsinh(1.0) / 10, 60
_STD_STEP, _STD_NODES = 0.25, 32
_LOGIT_STEP = 0.25
_MAX_LOGIT = 12.0
"""Closer to 0 or 1, ω has a slope too small for the quadrature, and uses the outermost grid."""


class _Tables(NamedTuple):
    """Smooth functions on the grid. The slope is the derivative of log p̄ in the mean.

    Attributes
    ----------
    central_log_odds
        logit(p̄) at a mean of 0, as a single row. It is 0 if the link is odd.
    log_odds_ratio
        logit(p̄) − central_log_odds, divided by q(shrunk mean) − q(0).
    log_slope, precision_ratio
        log(slope) and precision / slope, for the shrunk mean.
    omega_column
        The derivative of p̄ in ω, divided by that in the mean.
    """

    central_log_odds: np.ndarray
    log_odds_ratio: np.ndarray
    log_slope: np.ndarray
    precision_ratio: np.ndarray
    omega_column: np.ndarray


def compute_averaged_log_odds(link: Link, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the log-odds of p̄, which increase with the mean."""
    shrunk_means, coordinates = _compute_coordinates(means, variances)

    def interpolate(node: Link, tables: _Tables) -> np.ndarray:
        changes = node.compute_log_odds(shrunk_means) - node.compute_log_odds(np.zeros(1))
        log_odds = changes * _interpolate_table(tables.log_odds_ratio, coordinates)
        if tables.central_log_odds.any():
            log_odds += _interpolate_table(tables.central_log_odds, coordinates)
        return log_odds

    return _interpolate_omega(link, interpolate)


def match_moments(
    link: Link, signs: np.ndarray, means: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (precision, shift) of the factor exp(shift · f − precision · f² / 2) for each label.

    The product of that factor and N(mean, variance) has the mean of the tilted distribution, and
    also its variance unless that exceeds `variance`.
    """
    margins, shrinkage = signs * means, _compute_shrinkage(variances)
    coordinates = _compute_coordinates(margins, variances, min_std=SMOOTHING_WIDTH)[1]
    values = np.empty((2, len(means)))
    for class_link, is_member in ((link, signs > 0), (link.swap_classes(), signs < 0)):

        def interpolate(
            _: Link, tables: _Tables, points: np.ndarray = coordinates[:, is_member]
        ) -> np.ndarray:
            selected = tables.log_slope, tables.precision_ratio
            return np.stack([_interpolate_table(table, points) for table in selected])

        values[:, is_member] = _interpolate_omega(class_link, interpolate)
    slope = np.exp(values[0]) / shrinkage
    precision = slope * values[1].clip(min=0) / shrinkage
    return precision, signs * (slope + precision * (margins + variances * slope))


def compute_omega_column(link: Link, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the change in each mean that has the same effect on p̄ as a unit change in ω."""
    coordinates = _compute_coordinates(means, variances, min_std=SMOOTHING_WIDTH)[1]
    return _interpolate_omega(
        link, lambda _, tables: _interpolate_table(tables.omega_column, coordinates)
    )


def _compute_shrinkage(variances: np.ndarray) -> np.ndarray:
    """Return the divisor of the mean that approximates averaging, so the tables vary slowly."""
    return np.sqrt(1 + variances / 5)


def _compute_coordinates(
    means: np.ndarray, variances: np.ndarray, min_std: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the shrunk means, and fractional indices (2, ...): from the middle row, and column."""
    shrunk_means, stds = means / _compute_shrinkage(variances), np.sqrt(variances).clip(min=min_std)
    indices = np.arcsinh(shrunk_means) / _MEAN_STEP, np.arcsinh(stds / SMOOTHING_WIDTH) / _STD_STEP
    return shrunk_means, np.stack(indices)


def _interpolate_table(table: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    indices = coordinates[0] + len(table) // 2, coordinates[1]
    return ndimage.map_coordinates(table, indices, order=1, mode="nearest")


def _interpolate_omega(link: Link, evaluate: Callable[[Link, _Tables], np.ndarray]) -> np.ndarray:
    """Interpolate `evaluate` linearly in ω, in which q is linear, between the tabulated links."""
    position = float(np.clip(special.logit(link.omega), -_MAX_LOGIT, _MAX_LOGIT)) / _LOGIT_STEP
    indices = sorted({floor(position), ceil(position)})
    nodes = [_build_node(index, link.logistic) for index in indices]
    first, *others = (
        evaluate(node, _build_tables(index, link.logistic))
        for index, node in zip(indices, nodes, strict=True)
    )
    if not others:
        return first
    fraction = (link.omega - nodes[0].omega) / (nodes[1].omega - nodes[0].omega)
    return first + fraction * (others[0] - first)


def _build_node(index: int, logistic: bool) -> Link:
    return Link(float(special.expit(index * _LOGIT_STEP)), logistic)


@cache
def _build_tables(index: int, logistic: bool) -> _Tables:
    """Tabulate the link at one node of ω.

    Only negative means are integrated, where p̄ is small and so has a small relative error. The rest
    follows from p̄(mean) = 1 − p̄(−mean), with the classes swapped on the right.
    """
    link = _build_node(index, logistic)
    lower, upper = (_integrate_negative_means(i, logistic) for i in (index, -index))
    central = (lower.log_odds[-1:] - upper.log_odds[-1:]) / 2

    def join_halves(negative: np.ndarray, swapped: np.ndarray) -> np.ndarray:
        return np.vstack([negative, swapped[-2::-1]])

    shrunk_mean, std = _build_grid(index)
    shrinkage, means = _compute_shrinkage(std**2), join_halves(shrunk_mean, -shrunk_mean)
    changes = link.compute_log_odds(means) - link.compute_log_odds(np.zeros(1))
    log_slope = join_halves(lower.log_slope, upper.log_slope + upper.log_odds)
    slope, curvature = np.exp(log_slope), join_halves(lower.curvature, -upper.curvature)
    precision_ratio = (slope - curvature) / (1 - std**2 * slope * (slope - curvature))
    return _Tables(
        central,
        (join_halves(lower.log_odds, -upper.log_odds) - central) / changes,
        log_slope + np.log(shrinkage),
        precision_ratio * shrinkage,
        join_halves(lower.omega_column, upper.omega_column),
    )


def _build_grid(index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the negative shrunk means (k, 1) and the deviations, over more for a flatter tail."""
    extension = abs(index) * _LOGIT_STEP
    mean_nodes = np.arange(_MEAN_NODES + ceil(extension / _MEAN_STEP), -1, -1)
    std_nodes = np.arange(_STD_NODES + ceil(extension / _STD_STEP))
    # The nodes at 0 are displaced slightly, because the tabulated ratios are 0 / 0 there.
    shrunk_mean = -np.sinh(_MEAN_STEP * mean_nodes).clip(min=1e-3)[:, None]
    return shrunk_mean, SMOOTHING_WIDTH * np.sinh(_STD_STEP * std_nodes).clip(min=0.01)


class _Integrals(NamedTuple):
    """logit(p̄), log(p̄′ / p̄), p̄″ / p̄′ and (∂p̄/∂ω) / p̄′, where ′ is the derivative in the mean."""

    log_odds: np.ndarray
    log_slope: np.ndarray
    curvature: np.ndarray
    omega_column: np.ndarray


@cache
def _integrate_negative_means(index: int, logistic: bool) -> _Integrals:
    """Integrate over z = (f − mean) / std, by Gauss–Legendre quadrature on several intervals."""
    link, (shrunk_mean, deviations) = _build_node(index, logistic), _build_grid(index)
    mean, std = (shrunk_mean * _compute_shrinkage(deviations**2))[..., None], deviations[:, None]
    # For very negative f the likelihood is exponential, which moves the mode toward f = 0.
    rate = link.compute_log_odds_and_slope(np.array([-np.inf]), smoothed=False)[1]
    mode = np.minimum(-mean / std, rate * std)
    # Above f = 0 only the Gaussian tail remains, and it decays faster the larger the mode is.
    edges = np.concatenate([mode - 7, mode, mode + 7 / (1 + mode / 2), mode + 7], axis=-1)
    # The kinks, and the scores at which each tail of the log-odds has changed by a fixed amount.
    link_scores = np.array(
        [-1 - 14.5 / link.omega, -1 - 3.5 / link.omega, -1, 1, 1 + 3.5 / (1 - link.omega)]
    )
    link_edges = ((link_scores - mean) / std).clip(mode - 7, mode + 7)
    edges = np.sort(np.concatenate([edges, link_edges], axis=-1))

    nodes, weights = special.roots_legendre(14)
    half_widths = np.diff(edges)[..., None] / 2
    z = (edges[..., :-1, None] + half_widths * (nodes + 1)).reshape(*mean.shape[:-1], -1)
    scores = mean + std * z
    log_odds, slopes = link.compute_log_odds_and_slope(scores, smoothed=False)
    minority_odds = np.exp(-np.abs(log_odds).clip(max=300))
    log_integrand = log_odds.clip(max=0) - np.log(1 + minority_odds) - z**2 / 2
    log_peak = log_integrand.max(axis=-1, keepdims=True)
    mass = np.exp(log_integrand - log_peak) * (half_widths * weights).reshape(z.shape)
    total = mass.sum(axis=-1)
    log_average = log_peak[..., 0] + np.log(total / np.sqrt(2 * np.pi))
    z_mean, z_mean_square = np.vecdot(mass, z) / total, np.vecdot(mass, z**2) / total
    residuals = mass * np.where(log_odds > 0, minority_odds, 1) / (1 + minority_odds)
    omega_slopes = compute_omega_slopes(scores, smoothed=False)[0]
    return _Integrals(
        log_average - np.log1p(-np.exp(log_average)),
        np.log(z_mean / deviations),
        (z_mean_square - 1) / (deviations * z_mean),
        np.vecdot(residuals, omega_slopes) / np.vecdot(residuals, slopes),
    )
