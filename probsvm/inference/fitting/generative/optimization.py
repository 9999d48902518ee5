"""The optimum of a model, with the offset learned if its default of 0 misses the class rate."""

import numpy as np
from scipy.special import expit

from probsvm.data.dataset import Dataset
from probsvm.inference.fitting.generative.preparation import build_objective
from probsvm.inference.objectives.log_posterior import Parameters
from probsvm.inference.objectives.objective import HingeObjective, Objective
from probsvm.inference.objectives.radii import OMIT_H_ADVICE
from probsvm.inference.objectives.spec import ModelSpec
from probsvm.inference.results.integral_evaluator import IntegralEvaluator
from probsvm.inference.solvers.generative import Optimum, is_separable, minimize_objective
from probsvm.models.links import compute_log_odds

_MAX_RATE_ERROR = 2.5
"""In binomial standard errors. Data from a model with b = 0 exceed it about 1% of the time."""


def optimize_model(
    dataset: Dataset, spec: ModelSpec, tolerance: float = 0.0
) -> tuple[Objective, Optimum]:
    """Build the objective and minimize it to within `tolerance` nats."""
    objective = build_objective(dataset, spec)
    if spec.priors is None and spec.tau is None:
        _validate_finite_optimum(objective)
    optimum = minimize_objective(objective, tolerance)
    if isinstance(objective, HingeObjective) and _needs_offset(objective, optimum):
        return optimize_model(dataset, spec.with_learned_offset(), tolerance)
    return objective, optimum


def _needs_offset(objective: HingeObjective, optimum: Optimum) -> bool:
    """Return whether a provisional b = 0 makes the class prior or the mean probability wrong."""
    if not objective.spec.has_provisional_offset:
        return False
    theta, omega, weights = optimum.theta, optimum.omega, objective.dataset.weights
    h, tau, offset = objective.to_unit_scale(Parameters(theta, omega, optimum.h_log_ratios))
    evaluator = IntegralEvaluator(h.get_projection(objective.design.feature_count))
    prior = expit(evaluator.compute_prior_log_odds(tau, omega, offset))
    probabilities = expit(compute_log_odds(objective.compute_scores(theta), omega))
    rates = np.array([prior, np.average(probabilities, weights=weights)])
    errors = np.abs(rates - np.average(objective.dataset.signs > 0, weights=weights))
    return bool(np.any(errors > _MAX_RATE_ERROR * np.sqrt(rates * (1 - rates) / weights.sum())))


def _validate_finite_optimum(objective: Objective) -> None:
    if isinstance(objective, HingeObjective) and objective.radii.min_variance < 1e-10:
        raise ValueError(
            "The rows do not vary in some direction (a constant or collinear column, or fewer rows "
            f"than columns), along which the joint likelihood is unbounded. {OMIT_H_ADVICE}"
        )
    if is_separable(objective):
        raise ValueError(
            "The classes are separable, completely or partly by one rare column, so no finite tau "
            "maximizes the likelihood. Use fit_map, or fix tau."
        )
