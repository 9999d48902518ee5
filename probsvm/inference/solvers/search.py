"""The search for a hyperparameter, such as a kernel's gamma, and the samples that it runs on."""

from collections.abc import Callable

import numpy as np

from probsvm.linalg.deduplication import deduplicate_rows
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import estimate_gamma, get_kernel_scaling
from probsvm.linalg.matrix import Matrix
from probsvm.linalg.subsampling import select_spaced_indices
from probsvm.models.kernels import Kernel

_PLATEAU_TOLERANCE = 0.005
"""Losses within this many nats of each other form a plateau."""


def subsample_weights(
    kernel: Kernel, X: Matrix, labels: np.ndarray, weights: np.ndarray, size: int
) -> np.ndarray:
    """Return `weights` with all but `size` unique rows set to 0: a sample for a search.

    The sample is stratified by the numeric `labels`, and does not depend on the row order.
    """
    unique_rows = deduplicate_rows(DesignMatrix(X, get_kernel_scaling(kernel)), labels, weights)
    order = np.argsort(labels[unique_rows.index], kind="stable")
    kept = order[select_spaced_indices(len(order), size)]
    return weights * np.isin(unique_rows.inverse, kept)


def search_gamma[Result](
    kernel: Kernel,
    X: Matrix,
    weights: np.ndarray,
    evaluate: Callable[[Kernel], tuple[float, Result]],
    *,
    start: float | None = None,
    stride: int = 4,
    tol: float = 1e-4,
) -> tuple[Kernel, Result]:
    """Return the kernel with the best gamma, and the result of `evaluate` for it.

    `evaluate(kernel)` returns a loss in nats per row, and any result. A kernel that needs no gamma
    is evaluated once. Otherwise the candidates are `start` (by default `estimate_gamma`) times the
    powers of √2, so that rounding errors in the loss cannot change the selection. `stride` and
    `tol` are those of `minimize_over_integers`.
    """
    if not kernel.needs_gamma:
        return kernel, evaluate(kernel)[1]
    origin = start or estimate_gamma(kernel, X, weights)

    def build_candidate(step: int) -> Kernel:
        return kernel.with_parameters(gamma=origin * 2 ** (step / 2))

    # Without `start`, an RBF kernel may begin too wide to resolve a fine pattern.
    lookahead = 6 if kernel.is_stationary and start is None else 0
    step, result = minimize_over_integers(
        lambda step: evaluate(build_candidate(step)), stride, tol, limit=24, lookahead=lookahead
    )
    return build_candidate(step), result


def minimize_over_integers[Result](
    evaluate: Callable[[int], tuple[float, Result]],
    stride: int,
    tol: float,
    limit: int,
    lookahead: int = 0,
) -> tuple[int, Result]:
    """Return the integer within ±`limit` that minimizes the loss of `evaluate`, and its result.

    The search moves from 0 by `stride` while the loss decreases by more than `tol`. Then it tries
    the vertex of the parabola through the last three points, if their second difference exceeds
    `tol`. That usually takes four evaluations.

    A model that underfits a pattern has the same loss at all nearby steps. So if the loss has a
    plateau above the best step, the search tries `lookahead` steps higher, and may continue there.
    """
    best, losses = 0, {}
    losses[0], result = evaluate(0)

    def try_step(step: int) -> bool:
        nonlocal best, result
        if step in losses or abs(step) > limit:
            return False
        losses[step], step_result = evaluate(step)
        if losses[step] < losses[best] - tol:
            best, result = step, step_result
        return best == step

    def search_both_directions() -> None:
        for direction in (stride, -stride):
            while try_step(best + direction):
                pass

    search_both_directions()
    is_plateau = losses.get(best + stride, np.inf) < losses[best] + _PLATEAU_TOLERANCE
    if lookahead and is_plateau and try_step(max(losses) + lookahead):
        search_both_directions()
    below, above = (losses.get(best + side, -np.inf) - losses[best] for side in (-stride, stride))
    if min(below, above) >= 0 and tol < below + above < np.inf:
        try_step(best + round(stride * (below - above) / (2 * (below + above))))
    return best, result
