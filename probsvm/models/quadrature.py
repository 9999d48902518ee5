"""A sum over many radii, compressed to a Gaussian quadrature rule for their distribution."""

import numpy as np
from numpy.typing import ArrayLike

_NODES_PER_PANEL = 8
_MIN_NODE_COUNT = 256
"""The node count is padded to a power of two from this on, so that few shapes are compiled."""
_MIN_SQUARED_RADIUS = 1e-100


def build_radius_rule(
    squared_radii: np.ndarray,
    weights: np.ndarray,
    panel_widths: ArrayLike,
    breakpoints: ArrayLike = (),
) -> tuple[np.ndarray, np.ndarray]:
    """Return squared radii and nonnegative weights that have the same weighted sums.

    The sums are exact for every function that is a polynomial of degree 15 in the log squared
    radius on each panel. For a function whose nearest complex singularity is at a distance d, the
    error per row is about (panel width / 4d)¹⁶. The increasing squared radii `breakpoints` divide
    the rows into segments, and `panel_widths` has one width for each.
    """
    segments = np.where(weights > 0, np.searchsorted(breakpoints, squared_radii), -1)
    rules = [
        _compress_segment(squared_radii[is_member], weights[is_member], width)
        for index, width in enumerate(np.ravel(panel_widths))
        if (is_member := segments == index).any()
    ]
    squared_radii, weights = map(np.concatenate, zip(*rules, strict=True))
    padding = max(_MIN_NODE_COUNT, 1 << (weights.size - 1).bit_length()) - weights.size
    return np.pad(squared_radii, (0, padding), "edge"), np.pad(weights, (0, padding))


def _compress_segment(
    squared_radii: np.ndarray, weights: np.ndarray, panel_width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rule for panels of one width, or the rows themselves if they are fewer."""
    positions = np.log(squared_radii.clip(min=_MIN_SQUARED_RADIUS)) / panel_width
    rounded = np.rint(positions).astype(int)
    is_occupied = np.bincount(rounded - rounded.min()) > 0
    centers = np.flatnonzero(is_occupied) + rounded.min()
    if len(centers) * _NODES_PER_PANEL >= len(weights):
        return squared_radii, weights
    panels = (np.cumsum(is_occupied) - 1)[rounded - rounded.min()]
    nodes, weights = _solve_gauss_rules(positions - rounded, weights, panels)
    return np.exp((centers[:, None] + nodes).ravel() * panel_width), weights.ravel()


def _solve_gauss_rules(
    points: np.ndarray, weights: np.ndarray, panels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each panel's nodes and weights, by the Lanczos and Golub–Welsch algorithms."""
    totals = np.bincount(panels, weights)
    jacobi = np.zeros((len(totals), _NODES_PER_PANEL + 1, _NODES_PER_PANEL + 1))
    vector, previous_term = np.sqrt(weights / totals[panels]), np.zeros(1)
    for j in range(_NODES_PER_PANEL):
        residual = points * vector - previous_term
        jacobi[:, j, j] = np.bincount(panels, residual * vector)
        residual -= jacobi[:, j, j][panels] * vector
        jacobi[:, j + 1, j] = np.sqrt(np.bincount(panels, residual**2))
        # In a panel with few distinct points the norm reaches 0, and later nodes have weight 0.
        norms = jacobi[:, j + 1, j][panels]
        vector, previous_term = residual / np.where(norms > 1e-12, norms, np.inf), norms * vector
    nodes, eigenvectors = np.linalg.eigh(jacobi[:, :-1, :-1])
    return nodes, totals[:, None] * eigenvectors[:, 0] ** 2
