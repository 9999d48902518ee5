"""Divisive maximum-margin clustering: repeated splits at the most significant density minimum."""

from dataclasses import dataclass, replace

import numpy as np

from probsvm.inference.fitting.clustering.boundary import (
    Boundary,
    build_boundary,
    build_centered_design,
)
from probsvm.inference.fitting.clustering.cem import CMLProblem, Step
from probsvm.inference.fitting.clustering.continuation import Stage, iter_stages, refine_stage
from probsvm.inference.fitting.clustering.geometry import build_candidate_kernels, subsample_index
from probsvm.inference.fitting.clustering.sketch import Sketch
from probsvm.inference.fitting.clustering.thresholds import find_cut
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import FeatureMap, fit_feature_map
from probsvm.linalg.matrix import Matrix, take_rows
from probsvm.models.kernels import Kernel
from probsvm.serialization.schemas import declare_schema

DEFAULT_BALANCE = 0.05
_SCHEDULE: tuple[float, ...] = (0.6, 1.0, 1.5, 2.2, 3.3)
"""The standard deviation of the scores at each stage."""
_DUPLICATE_TOLERANCE = 0.02
"""Two splits are duplicates if they differ in at most this fraction of the rows."""
_DENSITY_RATIO_OFFSET, _NORMALIZED_CUT_OFFSET = 0.3, 0.01
"""These limit the quality of a split whose density ratio, or whose normalized cut, is 0."""
_MAX_GAMMA_SEARCH_ROWS, _MAX_GAMMA_SEARCH_RANK = 1000, 200
_FEATURE_TOLERANCE = 1e-6
"""The unexplained kernel variance at which the features resolve a cluster's shape."""


@declare_schema("Split", "cluster boundary fullness steps")
@dataclass(frozen=True)
class Split:
    """The division of one cluster into two.

    Attributes
    ----------
    cluster
        The cluster that was split. Its rows with a positive score form a new cluster, numbered 1
        for the first split, 2 for the second, and so on.
    fullness
        The density ratio: near 0 if the boundary lies in an empty region, and 1 if it does not lie
        at a density minimum.
    steps
        The CEM steps of the best start, on a sample and then on all the cluster's rows. Their
        directions are in the space of the scaled columns, or of the kernel's features.
    """

    cluster: int
    boundary: Boundary
    fullness: float
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class _Candidate:
    """A split of the rows at `index`. `positive` marks one side among the rows of their sketch."""

    index: np.ndarray
    sketch: Sketch
    stage: Stage
    positive: np.ndarray
    density_ratio: float
    quality: float


def select_feature_map(
    kernel: Kernel,
    X: Matrix,
    index: np.ndarray,
    balance: float,
    max_rank: int,
    rng: np.random.Generator,
) -> FeatureMap:
    """Fit the feature map of the rows at `index`, and select the kernel's gamma if it has none.

    Margins under different gammas are not comparable, so each gamma is scored by the normalized cut
    of its first split. A larger gamma must halve that score.
    """

    def fit_features(kernel: Kernel, index: np.ndarray, rank: int) -> FeatureMap:
        weights = np.bincount(index, minlength=X.shape[0]).astype(float)
        return fit_feature_map(kernel, X, weights, min(rank, max_rank), _FEATURE_TOLERANCE)

    sample = subsample_index(index, rng, _MAX_GAMMA_SEARCH_ROWS)
    kernels = build_candidate_kernels(kernel, take_rows(X, sample))
    best_kernel, best_score = kernels[0], np.inf
    for kernel in kernels if len(kernels) > 1 else []:
        feature_map = fit_features(kernel, sample, _MAX_GAMMA_SEARCH_RANK)
        if candidate := _find_best_split(feature_map, X, sample, balance, rng):
            score = candidate.sketch.compute_normalized_cut(candidate.positive) + 1 / len(sample)
            if score < best_score / 2:
                best_kernel, best_score = kernel, score
    return fit_features(best_kernel, index, max_rank)


def fit_splits(
    feature_map: FeatureMap,
    X: Matrix,
    index: np.ndarray,
    cluster_count: int,
    balance: float,
    rng: np.random.Generator,
) -> tuple[Split, ...]:
    """Split the rows at `index` into `cluster_count` clusters, or as many as `balance` allows."""
    splits: list[Split] = []
    candidates: dict[int, _Candidate] = {}
    new_clusters = {0: index}
    while len(splits) < cluster_count - 1:
        for cluster, members in new_clusters.items():
            if candidate := _find_best_split(feature_map, X, members, balance, rng):
                candidates[cluster] = candidate
        if not candidates:
            break
        cluster = max(candidates, key=lambda cluster: candidates[cluster].quality)
        best, new_clusters = candidates.pop(cluster), {}
        design = build_centered_design(feature_map, X, best.index)
        if stage := refine_stage(_build_problem(design, balance), best.stage, best.sketch.axes):
            boundary = build_boundary(feature_map, design, stage.w, stage.offset)
            splits.append(Split(cluster, boundary, best.density_ratio, stage.steps))
            positive = design.compute_scores(stage.u) > stage.cut.threshold
            new_clusters = {cluster: best.index[~positive], len(splits): best.index[positive]}
    return tuple(splits)


def compute_memberships(splits: tuple[Split, ...], X: Matrix) -> np.ndarray:
    """Return, for each row and cluster, the minimum margin over the cluster's boundaries.

    It is positive only for the row's own cluster.
    """
    margins = np.full((X.shape[0], len(splits) + 1), np.inf)
    for new_cluster, split in enumerate(splits, start=1):
        scores = split.boundary(X)
        margins[:, new_cluster] = np.minimum(margins[:, split.cluster], scores)
        margins[:, split.cluster] = np.minimum(margins[:, split.cluster], -scores)
    return margins


def _find_best_split(
    feature_map: FeatureMap, X: Matrix, index: np.ndarray, balance: float, rng: np.random.Generator
) -> _Candidate | None:
    """Run the continuation from every start on a sketch, and return the stage of best quality."""
    sketch = Sketch(feature_map, X, subsample_index(index, rng), rng)
    if sketch.points.size == 0:
        return None
    problem = _build_problem(DesignMatrix(sketch.points), balance)
    bounds = problem.min_positives, problem.max_positives
    starts = [(u, _SCHEDULE) for u in sketch.iter_variance_starts()]
    # A wide margin would move these starts away from their density minimum.
    starts += [(u, _SCHEDULE[-2:]) for u in sketch.iter_density_starts(*bounds)]
    candidates: list[_Candidate] = []
    for u, schedule in starts:
        for stage in iter_stages(problem, u, schedule):
            positive = sketch.points @ stage.u > stage.cut.threshold
            # A start that reaches the split of an earlier one would repeat its remaining stages.
            peers = (c.positive for c in candidates if c.stage.score_std == stage.score_std)
            mismatches = (np.mean(positive != peer) for peer in peers)
            if any(min(rate, 1 - rate) <= _DUPLICATE_TOLERANCE for rate in mismatches):
                break
            jittered_cut = find_cut(sketch.jittered_points @ stage.u, *bounds) or stage.cut
            ratio = max(stage.density_ratio, replace(stage, cut=jittered_cut).density_ratio)
            # The k-means criterion, increased for a boundary at a density minimum.
            quality = len(index) * stage.cut.between_variance / (ratio + _DENSITY_RATIO_OFFSET) ** 2
            if feature_map.factor is not None:
                # A kernel can create a density minimum anywhere, so also require a small graph cut.
                quality /= sketch.compute_normalized_cut(positive) + _NORMALIZED_CUT_OFFSET
            candidates.append(_Candidate(index, sketch, stage, positive, ratio, quality))
    return max(candidates, key=lambda candidate: candidate.quality, default=None)


def _build_problem(design: DesignMatrix, balance: float) -> CMLProblem:
    m = len(design)
    min_count = max(int(balance * m), 1)
    return CMLProblem(design, np.zeros(m), np.ones(m), min_count, m - min_count)
