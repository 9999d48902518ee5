"""Coordinates for eq. 10 under the default prior, in which the scale of theta makes no funnel.

Two things leave that scale uncertain. The prior's own scale is learned. And the labels determine
the log-odds, not the scores, so theta must follow the inverse of the link as ω changes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from probsvm.inference.objectives.scale_prior import compute_log_norm_variances
from probsvm.models import links

type Gaussian = tuple[np.ndarray, np.ndarray]
"""A center and a covariance."""

_MIN_SLOPE = 1e-12
"""Keeps the inverse link finite where ω rounds to 0 or 1."""
_DIFFERENCE_STEP = 1e-5
_MAX_POWER = 3.0
"""At this power the prior's Student t tail gives positions a finite fourth moment."""


class ScaleMap(NamedTuple):
    """A map from a position's first d entries x to theta. Methods take NumPy or JAX arrays.

    x is multiplied by (‖its weights‖ / radius)^(power − 1), which gives the coefficients of the
    log-odds. The inverse of the link, averaged over its linear pieces, then gives the score's.

    Attributes
    ----------
    piece_weights : (3,)
        The fraction of the labels' variance that is on each piece.
    """

    radius: Any
    power: Any
    piece_weights: Any

    def to_theta(self, x: Any, omega: Any, n: int) -> tuple[Any, Any]:
        """Return theta (..., d) of n weights and any intercept, and the log Jacobian (...)."""
        xp, d = x.__array_namespace__(), x.shape[-1]
        squared_norm = xp.vecdot(x[..., :n], x[..., :n]) / self.radius**2 + 1e-300
        scale, shift = self.invert_link(omega)
        scale *= squared_norm ** ((self.power - 1) / 2)
        return scale[..., None] * x + shift[..., None] * (np.arange(d) >= n), d * xp.log(scale)

    def invert_link(self, omega: Any) -> tuple[Any, Any]:
        """Return the slope and intercept (...) of the average map from log-odds to scores."""
        omega = omega[..., None].clip(_MIN_SLOPE, 1 - _MIN_SLOPE)
        slopes = links.compute_log_odds_slope(links.PIECE_SCORES, omega)
        roots = links.PIECE_SCORES - links.compute_log_odds(links.PIECE_SCORES, omega) / slopes
        return (1 / slopes) @ self.piece_weights, roots @ self.piece_weights


def compute_radial_power(n: int, deviation: float) -> float:
    """Return the power for n weights whose log norm has the standard deviation `deviation`.

    It makes that a third of the deviation of a standard normal vector's log norm, 1 / √(2n). With
    one weight, a power would only widen the low-density region that it must cross to change sign.
    """
    return max(3 * min(deviation, 0.5) * np.sqrt(2 * n), 1) if n > 1 else 1.0


def fit_scale_map(
    gaussians: list[Gaussian],
    shape: tuple[int, int],
    precision: float,
    piece_weights: np.ndarray,
    get_omega: Callable[[np.ndarray], np.ndarray],
) -> tuple[ScaleMap, list[Gaussian]]:
    """Return a map around the first Gaussian, and all Gaussians in its coordinates.

    Parameters
    ----------
    gaussians
        Of theta and the logit of a learned ω, given the weights' prior precision `precision`.
    shape
        (n, d).
    get_omega
        Returns the ω (...) of points (..., size) of those Gaussians.
    """
    n, link_map = shape[0], ScaleMap(1.0, 1.0, piece_weights)
    precisions = [precision * link_map.invert_link(get_omega(c))[0] ** 2 for c, _ in gaussians]
    gaussians = [_apply_link(link_map, shape, get_omega, *gaussian) for gaussian in gaussians]
    center, covariance = gaussians[0]
    radius, variances = compute_log_norm_variances(center[:n], covariance[:n, :n], precisions[0])
    power = min(compute_radial_power(n, np.sqrt(sum(variances))), _MAX_POWER)
    scale_map, pairs = (
        ScaleMap(radius, power, piece_weights),
        zip(precisions, gaussians, strict=True),
    )
    return scale_map, [_remove_radial_scale(scale_map, shape, p, *g) for p, g in pairs]


def _apply_link(
    link_map: ScaleMap,
    shape: tuple[int, int],
    get_omega: Callable[[np.ndarray], np.ndarray],
    center: np.ndarray,
    covariance: np.ndarray,
) -> Gaussian:
    """Apply the inverse of a map of power 1, to first order."""
    (n, d), size = shape, len(center)
    points = center + _DIFFERENCE_STEP * np.eye(size + 1, size)
    scales, shifts = link_map.invert_link(get_omega(points))
    points[:, n:d] -= shifts[:, None]
    points[:, :d] /= scales[:, None]
    jacobian = (points[:-1] - points[-1]).T / _DIFFERENCE_STEP
    return points[-1], jacobian @ covariance @ jacobian.T


def _remove_radial_scale(
    scale_map: ScaleMap,
    shape: tuple[int, int],
    precision: float,
    center: np.ndarray,
    covariance: np.ndarray,
) -> Gaussian:
    """Rescale the Gaussian along its center, so that the map gives log ‖w‖ its whole variance."""
    (n, d), index = shape, np.arange(len(center))
    radius, variances = compute_log_norm_variances(center[:n], covariance[:n, :n], precision)
    excess = max(sum(variances) / scale_map.power**2 - variances.tangential, 0)
    ratio = np.sqrt(excess / (variances.radial or 1)).clip(1 / scale_map.power, 1)
    normal = center * (index < n) / (center[:n] @ center[:n] or 1)
    jacobian = np.eye(len(center)) + (ratio - 1) * np.outer(center * (index < d), normal)
    scales = np.where(index < d, (radius / scale_map.radius) ** (1 / scale_map.power - 1), 1.0)
    return scales * center, np.outer(scales, scales) * (jacobian @ covariance @ jacobian.T)
