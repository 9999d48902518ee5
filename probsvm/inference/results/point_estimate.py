"""Construction of a `Fit` from an objective's optimum."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from scipy.special import expit

from probsvm.data.dataset import Dataset, to_frequency_weights
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.objectives.log_posterior import Parameters
from probsvm.inference.objectives.objective import ConditionalObjective, HingeObjective, Objective
from probsvm.inference.objectives.spec import ModelSpec
from probsvm.inference.results.class_prior import to_log_likelihoods
from probsvm.inference.results.completion import fit_elliptical_density
from probsvm.inference.results.confusion import Confusion
from probsvm.inference.results.fit import Fit
from probsvm.inference.results.free_density import FreeDensity
from probsvm.inference.results.integral_evaluator import IntegralEvaluator
from probsvm.inference.results.notes import collect_notes
from probsvm.inference.solvers.generative import Optimum, complete_optimum
from probsvm.inference.solvers.leave_one_out import estimate_mode_loo_shifts
from probsvm.models import links
from probsvm.models.base_density import BaseDensity
from probsvm.utils.exceptions import FitWarning, warn_caller


def build_fit(
    objective: Objective, optimum: Optimum, *, warn: bool = True, with_confusion: bool = True
) -> Fit:
    """Return the `Fit` at `optimum`. If `warn`, issue a `FitWarning` for each problem with it.

    Only `estimate_class_prior` reads `Fit.confusion`, which takes passes over the rows.
    """
    spec, dataset, theta, omega = objective.spec, objective.dataset, optimum.theta, optimum.omega
    w, offset = objective.unscale_theta(theta)
    log_likelihood, weights = -objective.compute_loss(theta, omega), dataset.sample_weights
    scores = objective.compute_scores(theta)

    h: BaseDensity | None
    expected_error = predicted_rate = contradiction = free_h = None
    if isinstance(objective, HingeObjective):
        radii, parameters = objective.radii, Parameters(theta, omega, optimum.h_log_ratios)
        radial, unit_tau, unit_offset = objective.to_unit_scale(parameters)
        h = jax.tree.map(_to_host, radial) if objective.density_term.learned_h else spec.h
        evaluator = IntegralEvaluator(radial.get_projection(len(w)))
        log_total = np.logaddexp(*evaluator.compute_log_integrals(unit_tau, omega, unit_offset))
        log_likelihood += weights @ (radii.compute_log_h(radial) - log_total)
        contradiction = radii.find_contradiction(w)
    else:
        h, unit_tau, unit_offset = fit_elliptical_density(objective, w, scores, omega)
        expected_error = float(np.average(links.compute_error_rate(scores, omega), weights=weights))
        free_h = FreeDensity.from_scores(scores, weights, omega, dataset.class_rate)
        if spec.offset is not None:
            probabilities = expit(links.compute_log_odds(scores, omega))
            predicted_rate = float(np.average(probabilities, weights=weights))

    fit = Fit(
        w=w,
        omega=omega,
        offset=float(offset),
        h=h,
        unit_tau=float(unit_tau),
        unit_offset=float(unit_offset),
        estimator="ML" if spec.priors is None else "MAP",
        likelihood=spec.likelihood.name,
        learned=spec.learned,
        log_likelihood=float(log_likelihood),
        converged=bool(optimum.converged),
        is_global=bool(optimum.is_global),
        C=optimum.C,
        omega_on_boundary=optimum.omega_on_boundary,
        omega_identified=optimum.omega_identified,
        classes=dataset.classes,
        positive=dataset.positive,
        columns=dataset.columns,
        size=float(weights.sum()),
        class_rate=dataset.class_rate,
        expected_error=expected_error,
        free_h=free_h,
        feature_map=dataset.feature_map,
        confusion=_build_confusion(objective, optimum, scores) if with_confusion else None,
    )
    problems, remarks = collect_notes(fit, contradiction, predicted_rate)
    for problem in problems if warn else ():
        warn_caller(problem, FitWarning)
    return replace(fit, notes=(*problems, *remarks))


def _build_confusion(objective: Objective, optimum: Optimum, scores: np.ndarray) -> Confusion:
    """Count the training rows' leave-one-out predictions, given their fitted `scores`."""
    dataset, link = objective.dataset, links.Link(optimum.omega)
    signs, counts = dataset.signs, to_frequency_weights(dataset.sample_weights)
    label_loss = LabelLoss(objective.design, signs, dataset.weights, link, objective.fixed_offset)
    scores = scores + estimate_mode_loo_shifts(label_loss, counts, optimum.theta)
    log_likelihoods = to_log_likelihoods(
        link.compute_log_odds(scores), dataset.class_rate, dataset.positive
    )
    codes = (signs > 0) == dataset.positive
    return Confusion.from_predictions(log_likelihoods, codes, counts)


def build_fit_at(
    dataset: Dataset, spec: ModelSpec, parameters: dict[str, Any]
) -> tuple[Objective, Fit]:
    """Return the objective and the `Fit` at the w, omega and offset of `parameters`.

    w is scaled to a fixed τ, and the learned parameters of h take their optimal values.
    """
    objective_class = HingeObjective if spec.likelihood.models_features else ConditionalObjective
    objective, w = objective_class.from_dataset(dataset, spec), parameters["w"]
    w = w if spec.tau is None else w * (spec.tau / np.linalg.norm(w))
    scaling = objective.design.scaling
    intercept = [parameters["offset"] + w @ scaling.center] * objective.design.has_intercept
    optimum = Optimum(np.append(w * scaling.scale, intercept), float(parameters["omega"]), True)
    if spec.learned_h_parameters or spec.lacks_normalizer:
        optimum = complete_optimum(objective, optimum)
    return objective, build_fit(objective, optimum, warn=False, with_confusion=False)


def _to_host(parameter: Any) -> Any:
    """Return a scalar as a float, and a vector as a NumPy array."""
    return np.asarray(parameter, float)[()] if np.ndim(parameter) else float(parameter)
