"""The rows of a posterior, with the inactive ones aggregated into one row for each class.

Inside an ellipsoid of theta, a row that is far from its kink stays on one side of it. Beyond the
margin its loss is 0. Inside the margin its loss is linear, so all such rows of a class contribute
exactly the loss of their mean row times their total weight. Only the active set, the rows near the
kink, is evaluated row by row. Outside the ellipsoid all rows are, so the density is always exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.objectives.log_posterior import RowBlock
from probsvm.linalg.design_matrix import DesignMatrix


class ActiveSet(NamedTuple):
    """Rows whose loss equals that of all rows wherever ‖whitening @ (theta − center)‖ ≤ 1."""

    block: RowBlock
    center: Any
    whitening: Any

    def is_valid_at(self, theta: Any) -> Any:
        """Return whether theta (..., d), a NumPy or a JAX array, lies inside the ellipsoid."""
        return (((theta - self.center) @ self.whitening.T) ** 2).sum(axis=-1) <= 1


@dataclass(frozen=True)
class LikelihoodData:
    """All rows, and their active set if that is much smaller."""

    design: DesignMatrix
    signs: np.ndarray
    weights: np.ndarray
    active_set: ActiveSet | None = None

    @cached_property
    def full_block(self) -> RowBlock:
        """A dense copy of all rows."""
        if self.design.is_distributed:
            raise ValueError(
                "No sampler for Dask input mixes on this posterior, and NUTS needs X in memory. "
                "Pass X.compute() or a sample, group rare categories, or use fit_map."
            )
        return self.take_rows(np.arange(len(self.design)))

    def take_rows(self, index: np.ndarray) -> RowBlock:
        rows = self.design.take_rows(index).to_dense()
        return RowBlock(rows, self.signs[index], self.weights[index])

    def count_rows(self) -> int:
        """Return the number of rows that a typical evaluation reads."""
        return len(self.active_set.block.signs if self.active_set else self.signs)


def aggregate_inactive_rows(
    data: LikelihoodData, hinge_loss: HingeLoss, center: np.ndarray, covariance: np.ndarray
) -> LikelihoodData:
    """Return `data` with the active set for a posterior of this center and covariance."""
    design, slack = data.design, hinge_loss.compute_slack(center)
    row_count, size = design.shape
    # The Mahalanobis distance that theta must move to put each row on its kink.
    distances = np.abs(slack) / np.sqrt(design.compute_quadratic_forms(covariance).clip(min=1e-300))
    # A Gaussian has next to no mass beyond a Mahalanobis distance of √d + 4.5.
    min_count = max(
        np.count_nonzero(distances < np.sqrt(size) + 4.5), 3 * size * np.sqrt(row_count)
    )
    # With the two mean rows this is a power of two, so other data reuse the compiled sampler.
    active_count = 2 ** int(np.ceil(np.log2(min_count + 2))) - 2
    if active_count > row_count / 2:
        return data

    order = np.argpartition(distances, active_count)
    radius, active_index = distances[order[active_count]], np.sort(order[:active_count])
    linear_weights = data.weights * (slack > 0)
    linear_weights[active_index] = 0
    class_weights = [linear_weights * (data.signs == sign) for sign in (-1, 1)]
    totals = np.array([weights.sum() for weights in class_weights])
    means = np.array(list(map(design.compute_weighted_sum, class_weights)))
    aggregated: Any = (means / totals.clip(1e-300)[:, None], [-1, 1], totals)
    block = RowBlock(
        *map(np.concatenate, zip(data.take_rows(active_index), aggregated, strict=True))
    )
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)) / radius
    return replace(data, active_set=ActiveSet(block, center, whitening))
