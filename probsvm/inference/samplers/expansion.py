"""Eq. 10 on many rows: a cubic polynomial for the inactive ones, with a bound on its error.

Inside an ellipsoid of (theta, ω), a row that is far from both kinks stays on one linear piece of
the link. On each piece the log-odds are ⟨(z, 1), β⟩ for coefficients β(theta, ω), so its rows form
a logistic regression. Their loss is expanded to third order in β, once. Only the active set, the
rows that can reach a kink, is evaluated row by row.

If a row's log-odds change by δ, with |δ| ≤ b, its remainder is at most c b² δ² / 24. Here c bounds
the loss's fourth derivative v (1 − 6v), with v = p (1 − p), by the largest v within b and by 1/8.
The sum of these remainders is a quadratic form in the shift of β.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from probsvm.inference.objectives.label_loss import compute_logistic_loss
from probsvm.inference.objectives.likelihoods import ConditionalLikelihood
from probsvm.inference.samplers.blocks import BlockedLoss
from probsvm.inference.samplers.options import SamplerOptions
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.matrix import iter_row_slices
from probsvm.models.links import KINKS, PIECE_SCORES, Link, compute_omega_slopes


class Ellipsoid(NamedTuple):
    """The points x = (theta, ω) with (x − center)ᵀ shape⁻¹ (x − center) ≤ 1."""

    center: np.ndarray
    shape: np.ndarray

    @classmethod
    def from_points(cls, points: np.ndarray, coverage: float) -> "Ellipsoid":
        """Enclose the fraction `coverage` of `points` (count, d + 1)."""
        # Without the floor, a fixed ω would make the shape singular.
        floor = np.diag((np.finfo(float).eps ** 0.5 * points[0]) ** 2)
        unit = cls(points.mean(axis=0), np.cov(points.T) + floor)
        radius = np.quantile(unit.compute_squared_radii(points), coverage)
        return unit._replace(shape=radius * unit.shape)

    def compute_squared_radii(self, points: np.ndarray) -> np.ndarray:
        whitened = np.linalg.solve(np.linalg.cholesky(self.shape), (points - self.center).T)
        return np.sum(whitened**2, axis=0)


class Polynomial(NamedTuple):
    """The loss of the inactive rows on one piece, as a function of the shift in β.

    `remainder` is the quadratic form that bounds its error.
    """

    value: float
    linear: np.ndarray
    quadratic: np.ndarray
    cubic: np.ndarray
    remainder: np.ndarray

    def evaluate(self, shifts: np.ndarray) -> np.ndarray:
        """Return values and bounds on their errors (2, k), for `shifts` of shape (k, d + 1)."""
        slopes = self.linear + shifts @ self.quadratic
        slopes += np.vecdot(shifts @ self.cubic, shifts).T
        errors = np.vecdot(shifts @ self.remainder, shifts)
        return np.stack([self.value + np.vecdot(slopes, shifts), errors])


@dataclass(frozen=True)
class LossExpansion:
    """The loss of the active set, and one polynomial for each piece of the link."""

    ellipsoid: Ellipsoid
    active_loss: BlockedLoss
    polynomials: list[Polynomial]

    def estimate(self, thetas: np.ndarray, omegas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the losses (k,) and bounds on their errors, which are infinite outside."""
        points, loss = np.column_stack([thetas, omegas]), self.active_loss
        shifts = _compute_coefficients(loss, points)
        shifts -= _compute_coefficients(loss, self.ellipsoid.center[None])
        values, errors = np.sum(list(map(Polynomial.evaluate, self.polynomials, shifts)), axis=0)
        # b is proportional to the radius at most.
        squared_radii = self.ellipsoid.compute_squared_radii(points)
        errors = np.where(squared_radii <= 1, errors * squared_radii, np.inf)
        return values + loss.evaluate(thetas, omegas), errors


def expand_loss(loss: BlockedLoss, points: np.ndarray) -> LossExpansion | None:
    """Expand eq. 10 around typical `points` (theta, ω), unless most rows are then active."""
    design, options = loss.design, SamplerOptions.get_active()
    ellipsoid = Ellipsoid.from_points(points, options.expansion_coverage)
    (*theta, omega), shape = ellipsoid.center, ellipsoid.shape
    scores = design.compute_scores(np.array(theta)) + loss.fixed_offset
    score_bounds = np.sqrt(design.compute_quadratic_forms(shape[:-1, :-1]).clip(min=0))
    clearances = np.abs(np.abs(scores) - 1) - score_bounds
    is_active = clearances <= max(clearances.min(), 0)  # Never empty.
    if not np.count_nonzero(is_active) < len(design) / 2:
        return None

    link = _build_link(loss, omega)
    log_odds, slopes = link.compute_log_odds_and_slope(scores, smoothed=False)
    omega_slopes = compute_omega_slopes(scores, smoothed=False)[0] * (not link.logistic)
    cross_terms = 2 * slopes * design.compute_scores(shape[-1, :-1]) + omega_slopes * shape[-1, -1]
    # The log-odds are bilinear in the score and ω. The second term bounds their product.
    bounds = np.sqrt(((slopes * score_bounds) ** 2 + omega_slopes * cross_terms).clip(min=0))
    bounds += score_bounds * np.sqrt(shape[-1, -1])
    pieces = np.where(is_active, -1, np.searchsorted(KINKS, scores))
    polynomials = []
    for piece in range(len(PIECE_SCORES)):
        index = np.flatnonzero(pieces == piece)
        row_values = (values[index] for values in (loss.signs, loss.weights, log_odds, bounds))
        polynomials.append(_expand_rows(design, index, *row_values))
    rows = design.take_rows(is_active)
    loss = replace(loss, design=rows, signs=loss.signs[is_active], weights=loss.weights[is_active])
    return LossExpansion(ellipsoid, loss, polynomials)


def _expand_rows(
    design: DesignMatrix,
    index: np.ndarray,
    signs: np.ndarray,
    weights: np.ndarray,
    log_odds: np.ndarray,
    bounds: np.ndarray,
) -> Polynomial:
    """Expand the loss of the rows `index`, whose log-odds change by at most `bounds`."""
    probabilities, nearest = expit(log_odds), (np.abs(log_odds) - bounds).clip(min=0)
    slopes = weights * (probabilities - (signs > 0))
    curvatures = weights * probabilities * expit(-log_odds)
    third_derivatives = curvatures * (1 - 2 * probabilities)
    remainders = weights * (expit(nearest) * expit(-nearest)).clip(max=1 / 8) * bounds**2 / 24

    size = design.shape[1] + 1
    linear, (quadratic, remainder) = np.zeros(size), np.zeros((2, size, size))
    cubic = np.zeros((size, size, size))
    for block in iter_row_slices(len(index), size):
        columns = np.ones((size, len(index[block])))
        columns[:-1] = design.take_rows(index[block]).to_dense().T
        linear += columns @ slopes[block]
        quadratic += columns * curvatures[block] @ columns.T
        remainder += columns * remainders[block] @ columns.T
        for j, factors in enumerate(columns * third_derivatives[block]):
            cubic[j, j:, j:] += columns[j:] * factors @ columns[j:].T
    for j in range(size):
        cubic[j:, j, j:] = cubic[j:, j:, j] = cubic[j, j:, j:].copy()
    value = weights @ compute_logistic_loss(signs * log_odds)[0]
    return Polynomial(value, linear, quadratic / 2, cubic / 6, remainder)


def _build_link(loss: BlockedLoss, omega: Any) -> Link:
    assert isinstance(loss.likelihood, ConditionalLikelihood)
    return Link(omega, loss.likelihood.logistic)


def _compute_coefficients(loss: BlockedLoss, points: np.ndarray) -> np.ndarray:
    """Return β (pieces, k, d + 1) at `points` (k, d + 1)."""
    link, scores = _build_link(loss, points[:, -1]), PIECE_SCORES[:, None]
    log_odds, slopes = link.compute_log_odds_and_slope(scores + 0 * points[:, -1], smoothed=False)
    intercepts = log_odds + slopes * (loss.fixed_offset - scores)
    return np.concatenate([slopes[..., None] * points[:, :-1], intercepts[..., None]], axis=-1)
