"""The posterior's variables: the draws in the user's units, and the quantities that they imply."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from probsvm.data.dataset import Dataset
from probsvm.inference.objectives.likelihoods import OFFSET_PRIOR_SCALE
from probsvm.inference.objectives.log_posterior import Parameters
from probsvm.inference.objectives.objective import ConditionalObjective, HingeObjective, Objective
from probsvm.inference.objectives.omega_prior import compute_beta_penalty
from probsvm.inference.objectives.scale_prior import DEGREES_OF_FREEDOM
from probsvm.inference.objectives.spec import ModelSpec
from probsvm.inference.results.fit import Fit
from probsvm.inference.results.implied_draws import (
    compute_implied_priors,
    compute_unit_scalars,
    integrate_draws,
)
from probsvm.linalg.matrix import take_rows, to_dense
from probsvm.linalg.subsampling import draw_stratified_indices
from probsvm.models import integrals, links

type Variables = dict[str, np.ndarray]
"""Arrays by name, each with the leading axes (chains, draws)."""

_ERROR_SAMPLE_ROWS = 512
"""The number of rows on which a draw's Bayes error is compared with the mode's."""


def to_user_units(objective: Objective, fit: Fit, draws: Parameters) -> Variables:
    """Return w and the other learned parameters, except τ."""
    theta = draws.theta.copy()
    if (projection := _get_projection(objective, fit)) is not None:
        theta[..., : len(fit.w)] @= projection
    w, offset = objective.unscale_theta(theta)
    values = {"omega": draws.omega, "offset": offset}
    if isinstance(objective, HingeObjective) and (names := objective.spec.learned_h_parameters):
        h = objective.build_density(draws.h_log_ratios)
        values |= {name: np.asarray(getattr(h, name)) for name in names}
    return {name: values[name] for name in values if name in objective.spec.learned} | {"w": w}


def compute_direction_and_norm(parameters: Variables, spec: ModelSpec) -> Variables:
    """Return `parameters` with u, and with τ if that is learned."""
    tau = np.hypot.reduce(np.abs(w := parameters["w"]), axis=-1)
    return ({"tau": tau} if spec.tau is None else {}) | parameters | {"u": w / tau[..., None]}


def compute_implied_quantities(fit: Fit, dataset: Dataset, parameters: Variables) -> Variables:
    """Return unit_tau and class_prior. `fit` gives h and the parameters that are fixed."""
    draws = _flatten_draws(fit, parameters)
    rows = () if dataset.is_partitioned else (dataset.X, dataset.sample_weights)
    quantities = {
        "unit_tau": compute_unit_scalars(fit, draws)[0],
        "class_prior": compute_implied_priors(fit, draws, draws["omega"][:, None], *rows),
    }
    return _restore_chains(quantities, parameters)


def find_constant_quantities(spec: ModelSpec, dim: int) -> list[str]:
    """Return the names of the implied quantities that the fixed parameters determine."""
    if not spec.likelihood.models_features:
        return []
    h_is_radial = spec.h is None or spec.h.is_radial
    # A mixture has no field for its length scale, which depends on all of its parameters.
    field = spec.h.radial.length_scale_field if spec.h else ""
    learns_scale = field in spec.learned if hasattr(spec.h, field) else spec.learned_h_parameters
    has_fixed_scale = h_is_radial and spec.tau is not None and not learns_scale
    is_centered = spec.h is None or not spec.h.get_affine_map(dim)[0].any()
    is_symmetric = is_centered and (spec.omega, spec.offset) == (0.5, 0)
    has_fixed_prior = is_symmetric or (h_is_radial and not spec.learned)
    return ["unit_tau"] * has_fixed_scale + ["class_prior"] * has_fixed_prior


def compute_statistics(
    fit: Fit, dataset: Dataset, parameters: Variables, rng: np.random.Generator
) -> Variables:
    """Return each draw's log_normalizer and bayes_error, for the group sample_stats."""
    draws = _flatten_draws(fit, parameters)
    arguments = fit, draws, draws["omega"][:, None]
    log_integrals = integrate_draws(integrals.compute_log_integrals, *arguments)
    if fit.get_likelihood().models_features:
        errors = np.exp(integrate_draws(integrals.compute_log_bayes_error, *arguments))
    else:
        errors = _draw_bayes_errors(fit, dataset, draws, rng)
    statistics = {"log_normalizer": -np.logaddexp(*log_integrals), "bayes_error": errors}
    return _restore_chains(statistics, parameters)


def compute_log_priors(objective: Objective, fit: Fit, variables: Variables) -> Variables:
    """Return the log prior density of each parameter, each up to a constant."""
    w, spec, scaling = variables["w"], objective.spec, objective.design.scaling
    given, values, log_priors = spec.priors.to_dict() if spec.priors else {}, dict(variables), {}
    # NumPyro's Beta density takes over a second to compile.
    if spec.omega is None and "omega" not in given:
        log_priors["omega"] = -compute_beta_penalty(values.pop("omega"))
    if spec.h:
        values["tau"] = np.hypot.reduce(np.abs(w @ spec.h.get_affine_map(len(fit.w))[1]), axis=-1)
    if spec.h or given:
        initial_h = objective.radii.h if isinstance(objective, HingeObjective) else None
        with jax.enable_x64(True):
            priors = {
                n: p for n, p in spec.build_priors(initial_h, len(fit.w)).items() if n in values
            }
            log_priors |= jax.device_get(_evaluate_priors(priors, {n: values[n] for n in priors}))
    if isinstance(objective, ConditionalObjective):
        if objective.has_gaussian_prior:
            projection = _get_projection(objective, fit)
            rank = len(fit.w) if projection is None else projection.trace()
            squared_norm = objective.typical_precision * ((w * scaling.scale) ** 2).sum(axis=-1)
            df = DEGREES_OF_FREEDOM
            log_priors["w"] = -(df + rank) / 2 * np.log1p(squared_norm / df)
        if spec.offset is None and "offset" not in given:
            central_score = variables["offset"] + w @ scaling.center
            log_priors["offset"] = -((central_score / OFFSET_PRIOR_SCALE) ** 2) / 2
    return log_priors if "w" in log_priors else log_priors | {"u": np.zeros(w.shape[:2])}


@jax.jit
def _evaluate_priors(priors: dict[str, Any], values: dict[str, Any]) -> dict[str, jax.Array]:
    return {name: prior.log_prob(values[name]) for name, prior in priors.items()}


def _get_projection(objective: Objective, fit: Fit) -> np.ndarray | None:
    """Return `row_space_projection`. The fit's h shows full rank without a pass over the rows."""
    if isinstance(objective, ConditionalObjective) and fit.h and fit.h.is_singular:
        return objective.row_space_projection
    return None


def _flatten_draws(fit: Fit, parameters: Variables) -> dict[str, np.ndarray]:
    """Merge the axes of chains and draws, and repeat a fixed ω and offset."""
    draws = {name: values.reshape(-1, *values.shape[2:]) for name, values in parameters.items()}
    return {n: np.full(len(draws["w"]), getattr(fit, n)) for n in ("omega", "offset")} | draws


def _restore_chains(scalars: Mapping[str, np.ndarray], parameters: Variables) -> Variables:
    return {name: values.reshape(parameters["w"].shape[:2]) for name, values in scalars.items()}


def _draw_bayes_errors(
    fit: Fit, dataset: Dataset, draws: Mapping[str, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Return `Fit.bayes_error` for each draw, with the sampling error of a mean over the rows."""
    index = draw_stratified_indices(dataset.weights, _ERROR_SAMPLE_ROWS, rng)
    index, counts = np.unique(index, return_counts=True)
    rows, weights = to_dense(take_rows(dataset.X, index)), counts / _ERROR_SAMPLE_ROWS
    mean, mean_square = np.zeros((2, len(draws["w"])))
    for row, weight in zip(rows, weights, strict=True):
        errors = links.compute_error_rate(draws["w"] @ row + draws["offset"], draws["omega"])
        mean += weight * errors
        mean_square += weight * errors**2
    standard_error = np.sqrt((mean_square - mean**2).clip(min=0) / fit.size)
    # The mode is a control variate: the subsample has nearly the same bias in every draw.
    at_mode = links.compute_error_rate(rows @ fit.w + fit.offset, fit.omega)
    bias = at_mode @ weights - fit.bayes_error
    return (mean - bias + standard_error * rng.normal(size=mean.shape)).clip(0, 0.5)
