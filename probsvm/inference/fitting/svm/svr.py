"""SVR with a noise distribution: select C, ε and gamma by the likelihood of held-out residuals.

The search starts from the Gaussian process of maximum evidence, which is the quadratic SVR at
ε = 0 and is cheap to tune.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from probsvm.inference.fitting.gaussian_process.regression import fit_regression
from probsvm.inference.fitting.svm.folds import HeldOut
from probsvm.inference.fitting.svm.machines import MachineFit
from probsvm.inference.fitting.svm.regressors import KernelRegressor, LinearRegressor, TubeRegressor
from probsvm.inference.solvers.search import minimize_over_integers, search_gamma, subsample_weights
from probsvm.inference.solvers.search_options import SearchOptions
from probsvm.linalg.deduplication import UniqueRows, deduplicate_rows
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import get_kernel_scaling
from probsvm.linalg.kernel_gram import build_gram
from probsvm.linalg.matrix import Matrix, take_rows
from probsvm.models.kernels import Kernel
from probsvm.models.tube import Tube

_EPSILON_RATIOS = (0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0)
"""The candidates for ε / scale of the noise distribution."""
_MIN_NOISE, _MIN_INITIAL_NOISE = 1e-6, 1e-3
"""Lower bounds on the standardized noise, in the noise distribution and at the search's start."""
_MAX_PROCESS_FITS = 6


@dataclass(frozen=True)
class SVRSettings:
    """The parameters of `ProbabilisticSVR`. A value of None is learned."""

    C: float | None
    epsilon: float | None
    quadratic: bool
    max_exact: int
    max_rank: int


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters of an SVR, and the approximate standard deviation of its residuals."""

    kernel: Kernel
    C: float
    epsilon: float
    noise_std: float


def fit_svr(
    kernel: Kernel, X: Matrix, targets: np.ndarray, weights: np.ndarray, settings: SVRSettings
) -> tuple[Hyperparameters, MachineFit, Tube]:
    """Fit an SVR and its noise distribution, learning whatever `settings` and `kernel` leave None.

    `kernel` has its scaling fitted. The results are in the units of `targets`, and the fit's
    `duals` have one entry for each row of X.
    """
    center = _compute_quantile(targets, weights, 0.5)
    unit = _clip_outliers(targets - center, weights, settings.quadratic)[1] or 1.0
    targets = (targets - center) / unit * (weights > 0)
    # Dividing y by `unit` divides ‖w‖² by unit², and the loss by unit or by unit².
    C_unit = 1.0 if settings.quadratic else unit
    C, epsilon = settings.C and settings.C / C_unit, settings.epsilon and settings.epsilon / unit
    settings = replace(settings, C=C, epsilon=epsilon)

    best = _search_hyperparameters(kernel, X, targets, weights, settings)
    unique_rows = deduplicate_rows(DesignMatrix(X, get_kernel_scaling(kernel)), targets, weights)
    regressor = _build_regressor(best, X, targets, unique_rows, settings)
    fit = regressor.fit(best.C, best.epsilon)
    _, noise = _fit_tube(regressor.compute_held_out(best.C, best.epsilon), settings.quadratic)
    duals = unique_rows.distribute_values(fit.duals, weights) * unit
    offset = fit.offset * unit + center
    return (
        Hyperparameters(best.kernel, best.C * C_unit, best.epsilon * unit, best.noise_std * unit),
        replace(fit, duals=duals, coefficients=fit.coefficients * unit, offset=offset),
        Tube(noise.scale * unit, noise.epsilon * unit, settings.quadratic),
    )


def _fit_tube(held_out: HeldOut, quadratic: bool) -> tuple[float, Tube]:
    """Return the loss in nats per row and the maximum-likelihood distribution of the residuals."""
    scores, targets, weights, _ = held_out
    residuals, mean_magnitude = _clip_outliers(targets - scores, weights, quadratic)
    fractions = weights / weights.sum()

    def build_tube(log_scale: float, ratio: float) -> Tube:
        scale = max(mean_magnitude, _MIN_NOISE) * float(np.exp(log_scale))
        return Tube(scale, ratio * scale, quadratic)

    def compute_loss(log_scale: float, ratio: float) -> float:
        return -float(fractions @ build_tube(log_scale, ratio).compute_log_density(residuals))

    fits = {r: minimize_scalar(compute_loss, bounds=(-3, 8), args=(r,)) for r in _EPSILON_RATIOS}
    ratio = min(fits, key=lambda ratio: fits[ratio].fun)
    return float(fits[ratio].fun), build_tube(fits[ratio].x, ratio)


def _clip_outliers(
    values: np.ndarray, weights: np.ndarray, quadratic: bool
) -> tuple[np.ndarray, float]:
    """Return `values` clipped at 3 times their 90% magnitude quantile, and their mean magnitude.

    Outliers barely affect a fit under the linear loss, so they must not determine its units, search
    or intervals. Under the quadratic loss nothing is clipped.
    """
    nonzero_weights = weights * (values != 0)
    if not quadratic and nonzero_weights.any():
        limit = 3 * _compute_quantile(np.abs(values), nonzero_weights, 0.9)
        values = values.clip(-limit, limit)
    return values, float(weights / weights.sum() @ np.abs(values))


def _compute_quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def _search_hyperparameters(
    kernel: Kernel, X: Matrix, targets: np.ndarray, weights: np.ndarray, settings: SVRSettings
) -> Hyperparameters:
    """Initialize from a Gaussian process, and refine on samples of increasing size."""
    if settings.C is not None and settings.epsilon is not None and not kernel.needs_gamma:
        return Hyperparameters(kernel, settings.C, settings.epsilon, 1.0)
    options = SearchOptions.get_active()
    best = _initialize_from_process(kernel, X, targets, weights, settings)
    kernel_sizes = [options.svr_coarse_row_count, options.svr_fine_row_count]
    for size in [options.svr_linear_row_count] if kernel.is_linear else kernel_sizes:
        sample_weights = subsample_weights(kernel, X, targets, weights, size)
        best = _refine_hyperparameters(best, kernel, X, targets, sample_weights, settings)
        if np.array_equal(sample_weights, weights):
            break
    return best


def _initialize_from_process(
    kernel: Kernel, X: Matrix, targets: np.ndarray, weights: np.ndarray, settings: SVRSettings
) -> Hyperparameters:
    """Return the SVR whose prior and noise are closest to those of the Gaussian process."""
    row_count = SearchOptions.get_active().svr_initial_row_count
    sampled = subsample_weights(kernel, X, targets, weights, row_count)
    if not kernel.is_linear:
        # A kernel would interpolate an outlier. A line fits an extreme target only if it is valid.
        sampled *= _clip_outliers(targets, weights, settings.quadratic)[0] == targets
    index, clipped_targets = np.flatnonzero(sampled), targets.copy()
    for _ in range(_MAX_PROCESS_FITS):
        fit = fit_regression(kernel, X, clipped_targets, sampled, max_rank=row_count)
        # Outliers barely affect the linear loss, so they must not determine the process's noise.
        # Refit while clipping at 3 times the upper quartile removes 2/3 of the squared error.
        means = fit.process.predict_mean(take_rows(X, index))
        residuals = clipped_targets[index] - means
        limit = 3 * _compute_quantile(np.abs(residuals), sampled[index], 0.75)
        clipped = residuals.clip(-limit, limit)
        if settings.quadratic or 3 * sampled[index] @ clipped**2 >= sampled[index] @ residuals**2:
            break
        clipped_targets[index] = means + (targets[index] - means).clip(-limit, limit)

    std = max(fit.noise, _MIN_INITIAL_NOISE)
    # The linear loss is closest to a normal distribution with ε and scale near half of its std.
    epsilon, loss_scale = (std / 8, 2 * std**2) if settings.quadratic else (std / 2, std / 2)
    C = settings.C or fit.process.prior_scale**2 / loss_scale
    epsilon = epsilon if settings.epsilon is None else settings.epsilon
    return Hyperparameters(fit.process.feature_map.kernel, C, epsilon, std)


def _refine_hyperparameters(
    initial: Hyperparameters,
    kernel: Kernel,
    X: Matrix,
    targets: np.ndarray,
    weights: np.ndarray,
    settings: SVRSettings,
) -> Hyperparameters:
    """Search near `initial`: gamma, C at each gamma, and then ε. `kernel` is the user's."""
    tol = SearchOptions.get_active().svr_min_gain
    unique_rows = deduplicate_rows(DesignMatrix(X, get_kernel_scaling(kernel)), targets, weights)

    def search_parameter(name: str, start: Hyperparameters) -> tuple[float, Hyperparameters]:
        regressor = _build_regressor(start, X, targets, unique_rows, settings)

        def evaluate_step(step: int) -> tuple[float, tuple[float, Hyperparameters]]:
            trial = replace(start, **{name: getattr(start, name) * 2 ** (step / 2)})
            held_out = regressor.estimate_held_out(trial.C, trial.epsilon)
            loss, _ = _fit_tube(held_out, settings.quadratic)
            return loss, (loss, trial)

        limit = 18 if getattr(settings, name) is None else 0
        return minimize_over_integers(evaluate_step, stride=3, tol=tol, limit=limit)[1]

    def evaluate_kernel(trial: Kernel) -> tuple[float, Hyperparameters]:
        return search_parameter("C", replace(initial, kernel=trial))

    gamma = initial.kernel.gamma
    _, best = search_gamma(kernel, X, weights, evaluate_kernel, start=gamma, stride=2, tol=tol)
    return search_parameter("epsilon", best)[1] if settings.epsilon is None else best


def _build_regressor(
    trial: Hyperparameters, X: Matrix, targets: np.ndarray, rows: UniqueRows, settings: SVRSettings
) -> TubeRegressor:
    kernel, arguments = trial.kernel, (targets[rows.index], rows.weights, settings.quadratic)
    if kernel.is_linear:
        design = DesignMatrix(X, get_kernel_scaling(kernel), True)
        return LinearRegressor(design.take_rows(np.tile(rows.index, 2)), *arguments)
    gram = build_gram(kernel, X, rows.index, settings.max_exact, settings.max_rank)
    return KernelRegressor(gram, *arguments, min(trial.noise_std, 1.0))
