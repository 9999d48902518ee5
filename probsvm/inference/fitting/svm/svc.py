"""The SVM with probabilities: select the cost and gamma on held-out scores, fit, and calibrate."""

from dataclasses import dataclass
from functools import cache, partial
from math import isqrt

import numpy as np
from scipy.optimize import brentq

from probsvm.inference.fitting.multiclass import ClassPair, get_class_codes
from probsvm.inference.fitting.svm.calibration import (
    Calibration,
    fit_calibration,
    fit_skewed_calibration,
)
from probsvm.inference.fitting.svm.classifiers import (
    ClassifierFit,
    Cost,
    KernelClassifier,
    LinearClassifier,
    PairClassifier,
    compute_score_moments,
)
from probsvm.inference.fitting.svm.folds import PairData, Splits, build_pair_data
from probsvm.inference.solvers.search import minimize_over_integers, search_gamma, subsample_weights
from probsvm.inference.solvers.search_options import SearchOptions
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import fit_kernel_scaling, get_kernel_scaling
from probsvm.linalg.kernel_gram import build_gram
from probsvm.linalg.matrix import Matrix, take_rows, to_dense
from probsvm.linalg.subsampling import select_spaced_indices
from probsvm.models.kernels import Kernel
from probsvm.models.links import Link

_MAX_DUAL_ROWS = 1200
"""On up to this many scaled rows, the folds of a linear SVM are solved fastest in the dual."""
_MAX_DENSIFIED_ENTRIES = 2**14
"""On up to this many entries, sparse storage saves no memory and takes ten times as long."""
_SEARCH_TOLERANCE, _FINAL_TOLERANCE = 1e-2, 1e-4
"""The allowed violations of a kernel SVM's optimality conditions, in units of the score."""
_LOG_C_TOLERANCE = 1e-7
_MIN_SCORE_STD = 0.1
"""Below this, w is near 0, and the directions of the folds say little about that of the fit."""


@dataclass(frozen=True)
class SVCSettings:
    """The parameters of `ProbabilisticSVC`. `C` and `tau` are both None if C is to be learned.

    Attributes
    ----------
    link
        The link to fit on held-out scores, or None to use the scores as log-odds.
    """

    C: float | None
    tau: float | None
    balance: float | None
    scale: bool
    quadratic: bool
    link: Link | None
    splits: Splits | None
    max_exact: int
    max_rank: int

    @property
    def learns_C(self) -> bool:
        return self.C is None and self.tau is None


@dataclass(frozen=True)
class PairFit:
    """The SVM of a class pair, its calibration, and its support vectors' row indices and duals.

    `held_out_log_odds` (k,) belong to the pair's rows, and are NaN for a row that no fold tests.
    Without a link there are none.
    """

    cost: Cost
    svm: ClassifierFit
    calibration: Calibration
    support: np.ndarray
    duals: np.ndarray
    held_out_log_odds: np.ndarray | None


def fit_svc(
    X: Matrix, pairs: list[ClassPair], kernel: Kernel, settings: SVCSettings
) -> tuple[Kernel, list[PairFit]]:
    """Fit every class pair with one kernel and one cost, learning whichever is not given."""
    if settings.tau and kernel.needs_gamma:
        raise ValueError("tau is a norm in the kernel's feature space, so it requires gamma.")
    if np.prod(X.shape) <= _MAX_DENSIFIED_ENTRIES and (kernel.uses_scaling or kernel.takes_gram):
        X = to_dense(X)
    _, weights = get_class_codes(pairs, X.shape[0])
    kernel = fit_kernel_scaling(kernel, X, weights, settings.scale)

    def build_classifier(pair_index: int) -> PairClassifier:
        data = build_pair_data(X, get_kernel_scaling(kernel), pairs[pair_index], settings.splits)
        return _build_classifier(X, data, kernel, settings, _FINAL_TOLERANCE)

    searched = select_spaced_indices(len(pairs), SearchOptions.get_active().svc_pair_count)
    cost, warm_started = None, {}
    if kernel.is_linear and settings.learns_C:
        warm_started = {i: build_classifier(i) for i in searched}
        cost = _search_cost(list(warm_started.values()), settings, None)[1]
    elif kernel.needs_gamma or settings.learns_C:
        kernel, cost = _search_kernel(X, weights, [pairs[i] for i in searched], kernel, settings)
    # Each pair's rows or Gram matrix are released before those of the next pair are built.
    return kernel, [
        _fit_pair(warm_started.pop(i) if i in warm_started else build_classifier(i), cost, settings)
        for i in range(len(pairs))
    ]


def _build_classifier(
    X: Matrix, data: PairData, kernel: Kernel, settings: SVCSettings, tol: float
) -> PairClassifier:
    def build_dual(tol: float) -> KernelClassifier:
        gram = build_gram(kernel, X, data.index, settings.max_exact, settings.max_rank)
        return KernelClassifier(data, gram, settings.quadratic, tol)

    if not kernel.is_linear:
        return build_dual(tol)
    is_small = settings.scale and len(data.index) <= min(_MAX_DUAL_ROWS, settings.max_exact)
    design = DesignMatrix(take_rows(X, data.index), get_kernel_scaling(kernel), True).sparsify()
    dual = build_dual(_SEARCH_TOLERANCE) if is_small else None
    return LinearClassifier(data, design, settings.quadratic, dual)


def _fit_pair(classifier: PairClassifier, cost: Cost | None, settings: SVCSettings) -> PairFit:
    """Fit and calibrate one pair at the learned `cost`, or at the user's if that is None."""
    cost, data = cost or _resolve_cost(classifier, settings), classifier.data
    svm, calibration, log_odds = classifier.fit(cost), Calibration(), None
    if settings.link:
        held_out = classifier.compute_held_out(cost)
        if isinstance(classifier, KernelClassifier):
            calibration = fit_skewed_calibration(settings.link, *held_out[:3])
        else:
            calibration, _ = fit_calibration(settings.link, *held_out[:3])
        mean, std = compute_score_moments(svm.scores, data.weights)
        calibration = calibration.undo_standardization(mean, std)
        scores = mean + std * held_out.average_by_row(len(data.index))
        log_odds = calibration.compute_log_odds(scores)[data.unique_rows.inverse]
    duals = data.unique_rows.distribute_values(svm.duals, data.pair.weights)
    return PairFit(cost, svm, calibration, data.pair.index[duals != 0], duals[duals != 0], log_odds)


def _compute_loss(
    classifiers: list[PairClassifier], settings: SVCSettings, cost: Cost | None
) -> float:
    """Return the held-out log-loss of all pairs, in nats per row."""
    losses = [
        _compute_pair_loss(classifier, cost or _resolve_cost(classifier, settings), settings.link)
        for classifier in classifiers
    ]
    mean = np.average(losses, weights=[c.data.weights.sum() for c in classifiers])
    # With K classes each row is in K − 1 pairs.
    return float(mean * isqrt(2 * len(classifiers)))


def _compute_pair_loss(classifier: PairClassifier, cost: Cost, link: Link | None) -> float:
    scores, signs, weights, _ = classifier.compute_held_out(cost)
    if link:
        return fit_calibration(link, scores, signs, weights)[1]
    mean, std = compute_score_moments(classifier.fit(cost).scores, classifier.data.weights)
    return np.average(np.logaddexp(0, -signs * (mean + std * scores)), weights=weights)


def _search_cost(
    classifiers: list[PairClassifier], settings: SVCSettings, start: Cost | None
) -> tuple[float, Cost]:
    """Return the minimum held-out loss and its cost: search the balance, unless given, then C."""
    options = SearchOptions.get_active()
    compute_loss = cache(partial(_compute_loss, classifiers, settings))

    def build_initial_cost(balance: float) -> Cost:
        unit_C = float(np.mean([c.compute_unit_C(balance) for c in classifiers]))
        return Cost(options.svc_initial_C * unit_C, balance)

    if start is None:
        start, *alternatives = map(build_initial_cost, _list_balances(classifiers, settings))
        for cost in alternatives:
            stds = (
                compute_score_moments(c.fit(cost).scores, c.data.weights)[1] for c in classifiers
            )
            if (
                any(std < _MIN_SCORE_STD for std in stds)
                or compute_loss(cost) > compute_loss(start) - options.svc_min_gain
            ):
                break
            start = cost

    def evaluate_step(step: int) -> tuple[float, Cost]:
        cost = Cost(start.C * 2 ** (step / 2), start.balance)
        return compute_loss(cost), cost

    _, best = minimize_over_integers(evaluate_step, stride=4, tol=options.svc_min_gain, limit=24)
    return compute_loss(best), best


def _list_balances(classifiers: list[PairClassifier], settings: SVCSettings) -> tuple[float, ...]:
    """Return the candidate balances: several if a class ratio exceeds 2:1.

    Only a balance of 1 guarantees an SVM that is not constant.
    """
    if settings.balance is not None or settings.link is None:
        return (settings.balance or 0.0,)
    imbalance = max(abs(np.average(c.data.signs, weights=c.data.weights)) for c in classifiers)
    return (1.0, 0.5, 0.0) if imbalance > 1 / 3 else (1.0,)


def _search_kernel(
    X: Matrix, weights: np.ndarray, pairs: list[ClassPair], kernel: Kernel, settings: SVCSettings
) -> tuple[Kernel, Cost | None]:
    """Return the best kernel and cost. Each gamma's cost search starts from the previous cost."""
    options, scaling = SearchOptions.get_active(), get_kernel_scaling(kernel)
    pair_data = [build_pair_data(X, scaling, pair, settings.splits) for pair in pairs]
    cost: Cost | None = None

    def evaluate_kernel(sample: list[PairData], trial: Kernel) -> tuple[float, Cost | None]:
        nonlocal cost
        classifiers = [_build_classifier(X, d, trial, settings, _SEARCH_TOLERANCE) for d in sample]
        if not settings.learns_C:
            return _compute_loss(classifiers, settings, None), None
        loss, cost = _search_cost(classifiers, settings, cost)
        return loss, cost

    def search_sample(size: int, start: float | None, stride: int) -> tuple[Kernel, Cost | None]:
        # All pairs' Gram matrices are in memory at once, so with many pairs each gets fewer rows.
        size = min(size, int(options.svc_fine_row_count * np.sqrt(2 / len(pairs))))
        sample = [_subsample_pair(X, data, kernel, settings, size) for data in pair_data]
        evaluate, tol = partial(evaluate_kernel, sample), options.svc_min_gain
        return search_gamma(kernel, X, weights, evaluate, start=start, stride=stride, tol=tol)

    best, cost = search_sample(options.svc_coarse_row_count, start=None, stride=4)
    if max(len(data.index) for data in pair_data) <= options.svc_coarse_row_count:
        return best, cost
    return search_sample(options.svc_fine_row_count, start=best.gamma, stride=2)


def _subsample_pair(
    X: Matrix, data: PairData, kernel: Kernel, settings: SVCSettings, size: int
) -> PairData:
    """Return about `size` rows. A rare class is oversampled to size / 8, at lower weights."""
    if len(data.index) <= size:
        return data
    pair, rate = data.pair, size / len(data.index)
    weights = np.zeros(len(pair.index))
    for sign in (-1, 1):
        row_count = max(round(rate * np.count_nonzero(data.signs == sign)), size // 8)
        class_weights = pair.weights * (pair.signs == sign)
        sampled = subsample_weights(kernel, pair.take_rows(X), pair.signs, class_weights, row_count)
        weights += sampled * (rate * class_weights.sum() / sampled.sum())
    kept = weights > 0
    sample = ClassPair(pair.index[kept], pair.signs[kept], weights[kept])
    return build_pair_data(X, get_kernel_scaling(kernel), sample, settings.splits)


def _resolve_cost(classifier: PairClassifier, settings: SVCSettings) -> Cost:
    """Return the user's C, or the C at which ‖w‖, nondecreasing in C, equals the user's tau."""
    balance, tau = settings.balance or 0.0, settings.tau
    if tau is None:
        return Cost(settings.C or 1.0, balance)

    def compute_tau(log_C: float) -> float:
        return classifier.fit(Cost(np.exp(log_C), balance)).tau

    # ‖w‖ ≤ Σ |aᵢ| ‖φ(xᵢ)‖, which is below tau at this C. Multiply C by 8 until tau is bracketed.
    low = np.log(tau / (8 * classifier.data.weights.sum() * np.sqrt(classifier.variance or 1)))
    for high in low + np.log(8) * np.arange(1, 11):
        if compute_tau(high) >= tau:
            bracket = high - np.log(8), high
            root = brentq(lambda log_C: compute_tau(log_C) - tau, *bracket, xtol=_LOG_C_TOLERANCE)
            return Cost(float(np.exp(root)), balance)
    raise ValueError(
        f"No SVM on these rows has tau={tau:g}: the largest has {compute_tau(high):.4g}. Use a "
        "smaller tau, or fit_ml(X, y, tau=...), which accepts any tau."
    )
