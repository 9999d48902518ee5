"""Conversion from raw rows to the centered features of CEM, and from its solution to raw rows."""

from dataclasses import dataclass

import numpy as np

from probsvm.linalg.design_matrix import DesignMatrix, Scaling
from probsvm.linalg.feature_maps import FeatureMap
from probsvm.linalg.matrix import Matrix, take_rows
from probsvm.linalg.scaling import fit_scaling
from probsvm.models.kernel_expansion import KernelExpansion
from probsvm.serialization.schemas import declare_schema


@declare_schema("Boundary", "weights offset")
@dataclass(frozen=True)
class Boundary:
    """The score f(x) of raw rows. `weights` is a vector or a kernel expansion."""

    weights: np.ndarray | KernelExpansion
    offset: float

    def __call__(self, X: Matrix) -> np.ndarray:
        if isinstance(self.weights, KernelExpansion):
            return self.weights(X) + self.offset
        return DesignMatrix(X).compute_scores(self.weights) + self.offset


def build_centered_design(feature_map: FeatureMap, X: Matrix, index: np.ndarray) -> DesignMatrix:
    """Return the features of the rows at `index`, minus their mean."""
    rows, is_linear = take_rows(X, index), feature_map.factor is None
    features = rows if is_linear else feature_map(rows)
    scale = np.asarray(feature_map.kernel.scale) if is_linear else np.ones(features.shape[1])
    return DesignMatrix(features, Scaling(fit_scaling(features, scale=False).center, scale))


def build_boundary(
    feature_map: FeatureMap, design: DesignMatrix, w: np.ndarray, offset: float
) -> Boundary:
    """Express the score of `w` and `offset` on a centered design as a function of raw rows."""
    w, raw_offset = design.scaling.unscale_weights(np.append(w, offset))
    weights = w if feature_map.factor is None else feature_map.to_expansion(w)
    return Boundary(weights, float(raw_offset))
