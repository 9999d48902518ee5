"""Eq. 24 as the paper states it: the labels and the direction at a given τ, ω and offset."""

from dataclasses import dataclass
from itertools import product
from math import ceil, floor
from typing import Any

import numpy as np

from probsvm.data.columns import fit_columns
from probsvm.inference.fitting.clustering.cem import CMLProblem, Step, run_cem
from probsvm.inference.fitting.clustering.geometry import subsample_index
from probsvm.inference.fitting.clustering.sketch import Sketch
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import FeatureMap, fit_kernel_scaling
from probsvm.models.kernels import LinearKernel
from probsvm.serialization.schemas import declare_schema
from probsvm.utils.validation import validate_finite, validate_fraction, validate_positive

_SCHEDULES = ((0.25, 0.5, 1.0), (1.0,))
"""Fractions of τ. A wide margin moves far from a start, but most starts reach the same optimum."""
_MAX_APPROXIMATE_STEPS = 10
_EXACT_RUN_COUNT = 3
"""The number of best approximate runs that continue with exact M-steps."""
_ROUNDING_TOLERANCE = 1e-9


@declare_schema("CMLFit", "labels u objective steps")
@dataclass(frozen=True)
class CMLFit:
    """The result of `fit_cml`: the best labels and direction found.

    Attributes
    ----------
    labels : ndarray of shape (m,)
        +1 or −1.
    u : ndarray of shape (n,)
        The unit direction.
    objective : float
        Σᵢ ωʸⁱ ℓ(yᵢ (τ⟨u, xᵢ⟩ + offset)), the negative log-likelihood up to a constant.
    steps : tuple of Step
        The CEM steps of the best run. Each has `tau`, `u`, `offset`, `objective`, and the numbers
        of `positives` and `changed` labels.

    Examples
    --------
    >>> fit = ps.fit_cml([[-3.0], [-2.0], [0.5], [4.0]], [-1, 0, 0, 0], tau=1.0)
    >>> fit.u.tolist(), fit.objective, fit.steps[-1].positives
    ([1.0], 0.25, 2)
    """

    labels: np.ndarray
    u: np.ndarray
    objective: float
    steps: tuple[Step, ...]


def fit_cml(
    X: Any,
    known: Any = None,
    *,
    tau: float,
    omega: float = 0.5,
    offset: float = 0.0,
    balance: tuple[float, float] = (0.0, 1.0),
    random_starts: int = 8,
    seed: Any = 0,
) -> CMLFit:
    """Maximize the classification likelihood over the unknown labels and the direction.

    X is neither centered nor scaled. `MaxMarginClustering` and `SemiSupervisedSVC` do both, and
    select τ and the offset.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (m, n)
    known : array-like of shape (m,), optional
        +1 or −1 for a labeled row, and 0 for an unlabeled one. By default all rows are unlabeled.
    tau, omega, offset : float
        The model's parameters. A larger ω or a smaller offset makes +1 the rarer label.
    balance : tuple of two floats
        The minimum and maximum fractions of the unlabeled rows that are assigned +1.
    random_starts : int
        The number of random initial directions, in addition to those computed from X.
    seed : int or numpy.random.Generator

    Returns
    -------
    CMLFit

    Examples
    --------
    >>> ps.fit_cml([[-3.0], [-2.0], [1.0], [4.0]], [-1, 0, 0, 0], tau=1.0).labels.tolist()
    [-1, -1, 1, 1]
    """
    tau, offset = float(validate_positive("tau", tau)), float(validate_finite("offset", offset))
    omega, rng = float(validate_fraction("omega", omega)), np.random.default_rng(seed)
    X = fit_columns(X)[0]
    row_count, feature_count = X.shape
    known = np.zeros(row_count) if known is None else validate_finite("known", known)
    if known.shape != (row_count,) or not np.isin(known, (-1, 0, 1)).all():
        raise ValueError(f"known must contain +1, -1 or 0 (unlabeled) for all {row_count} rows.")
    design, weights = DesignMatrix(X), np.ones(row_count)
    problem = CMLProblem(design, known, weights, *_parse_balance(balance, known), omega)

    feature_map = FeatureMap(fit_kernel_scaling(LinearKernel(), X, weights, scale=False))
    sketch = Sketch(feature_map, X, subsample_index(np.arange(row_count), rng), rng)
    if sketch.points.size == 0:
        raise ValueError("All rows of X are identical, so no boundary separates them.")
    sketch_starts = [*sketch.iter_variance_starts(), *sketch.iter_density_starts(0, row_count)]
    starts = [*(sketch_starts @ sketch.axes.T), design.compute_weighted_sum(known)]
    starts += list(rng.normal(size=(random_starts, feature_count)))
    starts = [start / norm for start in starts if (norm := np.linalg.norm(start)) > 0]

    runs = []
    for sign, start, schedule in product((1, -1), starts, _SCHEDULES):
        u, steps = sign * start, []
        for factor in schedule:
            steps += run_cem(problem, factor * tau, u, factor * offset, _MAX_APPROXIMATE_STEPS)
            u = steps[-1].u
        runs.append(steps)
    runs = sorted(runs, key=lambda steps: steps[-1].objective)[:_EXACT_RUN_COUNT]
    for steps in runs:
        steps += run_cem(problem, tau, steps[-1].u, offset, exact=True)[1:]
    steps = min(runs, key=lambda steps: steps[-1].objective)
    labels = problem.assign_labels(tau * design.compute_scores(steps[-1].u) + offset)
    return CMLFit(labels.astype(int), steps[-1].u, steps[-1].objective, tuple(steps))


def _parse_balance(balance: Any, known_signs: np.ndarray) -> tuple[int, int]:
    """Convert the fractions in `balance` to minimum and maximum counts of unlabeled rows."""
    fractions, unlabeled_count = validate_finite("balance", balance), np.sum(known_signs == 0)
    if fractions.shape != (2,) or not 0 <= fractions[0] <= fractions[1] <= 1:
        raise ValueError(f"balance must be (min, max) with 0 <= min <= max <= 1, not {balance}.")
    min_count = ceil(fractions[0] * unlabeled_count - _ROUNDING_TOLERANCE)
    max_count = floor(fractions[1] * unlabeled_count + _ROUNDING_TOLERANCE)
    if min_count > max_count:
        raise ValueError(
            f"balance={balance} admits no integer count of the {unlabeled_count} unlabeled rows. "
            "Widen it."
        )
    return min_count, max_count
