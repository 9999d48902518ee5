"""The distances of the rows from the center of h, and whether they contradict h."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from probsvm.data.dataset import Dataset
from probsvm.linalg.design_matrix import DesignMatrix, Scaling
from probsvm.models.base_density import BaseDensity, RadialDensity
from probsvm.models.projections import NORMAL_QUARTILE

OMIT_H_ADVICE = "Leave h out to fit the conditional likelihood, which assumes nothing about x."


@dataclass(frozen=True)
class Radii:
    """The rows in the coordinates z in which h has unit scale: x = center + factor @ z.

    Attributes
    ----------
    h
        The radial part of h. Learned parameters have their initial estimates.
    design
        The rows, centered on h and scaled by the norms of the rows of `factor`.
    factor : (n, n)
    squared : (m,)
        ‖z‖² of each row, and 1 for rows of weight 0.
    """

    h: RadialDensity
    design: DesignMatrix
    weights: np.ndarray
    factor: np.ndarray
    squared: np.ndarray

    @property
    def projection_scale(self) -> float:
        """The robust standard deviation of ⟨u, z⟩ under h."""
        return self.h.get_projection(len(self.factor)).robust_scale

    def compute_log_h(self, h: RadialDensity | None = None) -> np.ndarray:
        """Return log h(x) of each row, optionally with other parameter values in `h`."""
        h, dim = h or self.h, len(self.factor)
        ratio = float(h.length_scale) / float(self.h.length_scale)
        log_density = h.compute_unit_log_density(self.squared / ratio**2, dim)
        log_determinant = np.log(self.factor.diagonal() * ratio).sum()
        return np.where(self.weights > 0, log_density - log_determinant, 0.0)

    @cached_property
    def min_variance(self) -> float:
        """The smallest variance of the rows' directions, relative to that under any radial h."""
        weights = self.weights / self.weights.sum() / self.squared.clip(min=1e-100)
        correlation = _compute_correlation(self.factor, self.design.scaling.scale)
        eigenvalues = linalg.eigvalsh(self.design.compute_gram(weights), correlation)
        return float(len(self.factor) * eigenvalues[0])

    def find_contradiction(self, w: np.ndarray) -> str | None:
        """Describe a gross misfit of h that would bias eq. 13, or return None."""
        dim, effective_count = len(w), self.weights.sum() ** 2 / (self.weights**2).sum()
        if effective_count < 10 + 2 * dim:
            return None
        # The marginal is within a factor of 2 of h. The other factors allow for sampling error.
        if self.min_variance < 0.3 * (1 - np.sqrt(dim / effective_count)) ** 2:
            return (
                f"in one direction their variance is {max(self.min_variance, 0):.2g} times what "
                "it implies (a column may be rare, collinear, uncentered or in other units)"
            )
        if not w.any():
            return None
        scores = self.design.compute_scores(w * self.design.scaling.scale)
        median = np.quantile(np.abs(scores), 0.5, weights=self.weights, method="inverted_cdf")
        ratio = median / linalg.norm(w @ self.factor) / (NORMAL_QUARTILE * self.projection_scale)
        max_ratio = 2 * np.exp(4 / np.sqrt(effective_count))
        if not 1 / max_ratio < ratio < max_ratio:
            return f"along u they lie {ratio:.2g} times as far from its center as it implies"
        return None


def measure_radii(dataset: Dataset, h: BaseDensity) -> Radii:
    """Return the radii of the rows under h. Raise ValueError if h is 0 at some row."""
    radial, weights, dim = h.radial, dataset.weights, dataset.X.shape[1]
    center, shape = h.get_affine_map(dim)
    length_scale = 1.0 if h.learned_parameters else float(radial.length_scale)
    column_scales = np.hypot.reduce(np.abs(shape * length_scale), axis=1)
    design = DesignMatrix(dataset.X, Scaling(center, column_scales))
    with np.errstate(over="ignore", invalid="ignore"):
        precision = np.linalg.inv(_compute_correlation(shape * length_scale, column_scales))
        squared = np.where(weights > 0, design.compute_quadratic_forms(precision).clip(min=0), 1.0)
    if not np.all(is_finite := squared < 1e200):
        raise ValueError(
            f"Row {np.argmin(is_finite)} is too far from the center of h for its density to be "
            f"computed. Rescale the columns. {OMIT_H_ADVICE}"
        )
    if h.learned_parameters:
        if not weights @ squared:
            raise ValueError("Every value of X is 0, so there is no scale or direction to fit.")
        radial = radial.with_parameters(radial.estimate_parameters(squared, weights, dim))
        length_scale = float(radial.length_scale)
        design = DesignMatrix(dataset.X, Scaling(center, column_scales * length_scale))
        squared /= length_scale**2
    radii = Radii(radial, design, weights, shape * length_scale, squared)

    if len(outside := np.flatnonzero(radii.compute_log_h() == -np.inf)):
        max_radius = length_scale * np.sqrt(squared[outside].max())
        raise ValueError(
            f"{len(outside)} rows lie outside the support of {h!r}, first row {outside[0]}; the "
            f"farthest has radius {max_radius:.6g}. Widen h to contain them. {OMIT_H_ADVICE}"
        )
    return radii


def _compute_correlation(factor: np.ndarray, column_scales: np.ndarray) -> np.ndarray:
    scaled = factor / column_scales[:, None]
    return scaled @ scaled.T
