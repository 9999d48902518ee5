"""Gaussian process classification: a posterior on a kernel's features for each pair of classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from probsvm.data.dataset import to_frequency_weights
from probsvm.inference.fitting.gaussian_process.pair_batches import plan_batches
from probsvm.inference.fitting.gaussian_process.process import GaussianProcess
from probsvm.inference.fitting.multiclass import ClassPair, get_class_codes, iter_class_pairs
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.objectives.omega_prior import OmegaPrior
from probsvm.inference.solvers.expectation_propagation import (
    approximate_batch_posteriors,
    approximate_posterior,
)
from probsvm.inference.solvers.laplace import GaussianApproximation
from probsvm.inference.solvers.leave_one_out import estimate_posterior_loo_shifts
from probsvm.inference.solvers.search import search_gamma, subsample_weights
from probsvm.inference.solvers.search_options import SearchOptions
from probsvm.linalg.deduplication import deduplicate_rows
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import (
    FeatureMap,
    fit_feature_map,
    get_kernel_scaling,
    to_degree_one_kernel,
)
from probsvm.linalg.matrix import Matrix
from probsvm.models.kernels import Kernel
from probsvm.models.links import Link

_MAX_COLD_START_FEATURES = 400
"""A posterior on more features is warm-started from the posterior on their first quarter."""
_RANK_RTOL = 1e-9
"""A fraction of the kernel's variance that is too small to be estimated from labels."""


@dataclass(frozen=True)
class ClassifierSpec:
    """The model and the rank limit that define the posterior.

    Attributes
    ----------
    kernel
        The result of `fit_kernel_scaling`.
    prior_scale
        The prior standard deviation of each feature's weight. None maximizes the evidence.
    omega_prior
        If not None, each pair's ω is learned under this prior.
    """

    kernel: Kernel
    link: Link
    prior_scale: float | None
    max_rank: int
    omega_prior: OmegaPrior | None = None


class PairPosterior(NamedTuple):
    """A pair's process, and a function that returns the leave-one-out log-odds (k,) of its rows.

    The function refers to the features of those rows, so it should not be kept.
    """

    process: GaussianProcess
    compute_loo_log_odds: Callable[[], np.ndarray]


class _PairProblem(NamedTuple):
    """A pair's loss on its merged rows, their counts, and the position (k,) of each row's copy."""

    feature_map: FeatureMap
    label_loss: LabelLoss
    counts: np.ndarray
    positions: np.ndarray


def fit_pairs(spec: ClassifierSpec, X: Matrix, pairs: list[ClassPair]) -> list[GaussianProcess]:
    """Return the processes of `iter_pair_posteriors`."""
    processes = {index: fit.process for index, fit in iter_pair_posteriors(spec, X, pairs)}
    return [processes[index] for index in range(len(pairs))]


def iter_pair_posteriors(
    spec: ClassifierSpec, X: Matrix, pairs: list[ClassPair]
) -> Iterator[tuple[int, PairPosterior]]:
    """Yield each pair's index and the posterior of its score, in any order.

    An unset gamma is learned for all pairs jointly.
    """
    if not spec.kernel.needs_gamma:
        return _iter_batched_posteriors(spec, X, pairs)
    options = SearchOptions.get_active()
    codes, weights = get_class_codes(pairs, X.shape[0])
    # Subsampling each class separately, to no fewer than 100 rows, keeps the rare classes.
    rows_per_class = max(options.gp_classifier_row_count // (codes.max() + 1), 100)
    search_weights: Any = sum(
        subsample_weights(spec.kernel, X, codes, weights * (codes == code), rows_per_class)
        for code in range(codes.max() + 1)
    )
    search_pairs = list(iter_class_pairs(np.where(search_weights > 0, codes, -1), search_weights))
    search_pairs = search_pairs[:: ceil(len(pairs) / options.gp_classifier_pair_count)]
    uses_all_data = len(search_pairs) == len(pairs) and np.array_equal(search_weights, weights)
    search_pairs = pairs if uses_all_data else search_pairs
    search_spec = replace(spec, max_rank=min(spec.max_rank, options.gp_classifier_max_rank))
    posteriors: dict[float, list[GaussianApproximation]] = {}

    def evaluate_kernel(kernel: Kernel) -> tuple[float, list[PairPosterior]]:
        """Fit the search pairs, warm-started from the `posteriors` at the nearest log gamma."""
        log_gamma = np.log(kernel.gamma)
        nearest = min(posteriors, key=lambda key: round(abs(key - log_gamma), 6), default=log_gamma)
        starts = posteriors.get(nearest, [None] * len(search_pairs))
        problems = [_build_problem(replace(search_spec, kernel=kernel), X, p) for p in search_pairs]
        posteriors[log_gamma] = list(map(partial(_solve_problem, search_spec), problems, starts))
        fits = list(map(partial(_build_posterior, search_spec), problems, posteriors[log_gamma]))
        log_evidence = np.mean([fit.process.log_evidence for fit in fits]).item()
        return -log_evidence / options.gp_classifier_row_count, fits

    kernel, fits = search_gamma(spec.kernel, X, weights, evaluate_kernel, stride=2)
    if uses_all_data and all(fit.process.exact for fit in fits):
        return enumerate(fits)
    return iter_pair_posteriors(replace(spec, kernel=kernel), X, pairs)


def build_pair_loss(feature_map: FeatureMap, link: Link, X: Matrix, pair: ClassPair) -> LabelLoss:
    """Build the loss of eq. 10 on the pair's rows, with duplicate rows merged into weights."""
    return _build_loss(feature_map, link, X, _merge_duplicates(feature_map.kernel, X, pair)[0])


def _merge_duplicates(kernel: Kernel, X: Matrix, pair: ClassPair) -> tuple[ClassPair, np.ndarray]:
    """Return the merged pair, and for each row of `pair` the position of its copy in it."""
    design = DesignMatrix(pair.take_rows(X), get_kernel_scaling(kernel))
    unique = deduplicate_rows(design, pair.signs, pair.weights)
    weights = np.bincount(unique.index, to_frequency_weights(unique.weights), len(pair.index))
    # Removing duplicates copies the other rows, which pays off only if a quarter are duplicates.
    kept = (weights > 0) | (len(unique.index) >= 0.75 * len(weights))
    copies = unique.index[unique.inverse]
    counts = np.bincount(copies, pair.get_counts(), len(copies))
    merged = ClassPair(pair.index[kept], pair.signs[kept], weights[kept], counts[kept])
    return merged, np.cumsum(kept)[copies] - 1


def _build_loss(feature_map: FeatureMap, link: Link, X: Matrix, pair: ClassPair) -> LabelLoss:
    design = feature_map.build_design(pair.take_rows(X), intercept=True)
    return LabelLoss(design, pair.signs, pair.weights, link)


def _iter_batched_posteriors(
    spec: ClassifierSpec, X: Matrix, pairs: list[ClassPair]
) -> Iterator[tuple[int, PairPosterior]]:
    """Fit each batch as one problem, or else pair by pair.

    A batch needs full covariances, which `max_rank` limits, and EP may not converge on it.
    """
    latest_scale = 0.0
    for batch in plan_batches(spec.kernel, X, pairs):
        problems = [_build_problem(spec, X, pairs[index]) for index in batch]
        losses, fits = [problem.label_loss for problem in problems], None
        if len(batch) > 1 and max(loss.design.feature_count for loss in losses) <= spec.max_rank:
            fits = approximate_batch_posteriors(losses, spec.prior_scale, latest_scale)
        fits = fits or [_solve_problem(spec, problem, None) for problem in problems]
        latest_scale = fits[0].prior_scale
        yield from zip(batch, map(partial(_build_posterior, spec), problems, fits), strict=True)


def _build_problem(spec: ClassifierSpec, X: Matrix, pair: ClassPair) -> _PairProblem:
    kernel, max_rank, row_count = spec.kernel, spec.max_rank, len(pair.index)
    if kernel.is_linear and row_count <= max_rank and X.shape[1] > min(2 * row_count, max_rank):
        kernel = to_degree_one_kernel(kernel)
    weights = np.bincount(pair.index, pair.weights, X.shape[0])
    feature_map = fit_feature_map(kernel, X, weights, max_rank, _RANK_RTOL)
    merged, positions = _merge_duplicates(feature_map.kernel, X, pair)
    label_loss = _build_loss(feature_map, spec.link, X, merged)
    label_loss = replace(label_loss, omega_prior=spec.omega_prior)
    return _PairProblem(feature_map, label_loss, merged.get_counts(), positions)


def _solve_problem(
    spec: ClassifierSpec, problem: _PairProblem, start: GaussianApproximation | None
) -> GaussianApproximation:
    feature_map, label_loss, max_rank = problem.feature_map, problem.label_loss, spec.max_rank
    rank = label_loss.design.feature_count
    if start is None and feature_map.factor is not None and rank > _MAX_COLD_START_FEATURES:
        # The features are in pivot order, and the cost of a step is quadratic in their number.
        design = DesignMatrix(label_loss.design.to_dense()[:, : rank // 4], intercept=True)
        low_rank_loss = replace(label_loss, design=design)
        start = approximate_posterior(low_rank_loss, spec.prior_scale, max_rank)
    return approximate_posterior(label_loss, spec.prior_scale, max_rank, start)


def _build_posterior(
    spec: ClassifierSpec, problem: _PairProblem, fit: GaussianApproximation
) -> PairPosterior:
    feature_map, label_loss, counts, positions = problem
    process = GaussianProcess(
        feature_map,
        fit.theta,
        fit.covariance,
        fit.prior_scale,
        fit.log_evidence,
        fit.converged,
        fit.omega,
        fit.compute_hyperparameter_directions(learns_scale=spec.prior_scale is None),
    )

    def compute_loo_log_odds() -> np.ndarray:
        scores = label_loss.design.compute_scores(fit.theta)
        scores += estimate_posterior_loo_shifts(label_loss, counts, fit)
        return replace(spec.link, omega=fit.omega).compute_log_odds(scores)[positions]

    return PairPosterior(process, compute_loo_log_odds)
