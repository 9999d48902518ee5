"""The evidence fit of a `ConditionalObjective`, and its loss with ω as a parameter."""

from dataclasses import replace

import numpy as np

from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.objectives.objective import ConditionalObjective, EvidenceFit
from probsvm.inference.objectives.omega_prior import OmegaPrior
from probsvm.inference.objectives.scalar_term import OMEGA
from probsvm.inference.solvers.laplace import fit_laplace
from probsvm.models.priors import get_support_bounds


def fit_evidence(objective: ConditionalObjective) -> EvidenceFit:
    """Maximize the evidence over the scale of the weights' Gaussian prior, and a learned ω."""
    fit = fit_laplace(build_label_loss(objective))
    variance = fit.omega_profile.variance if fit.omega_profile else 0.0
    return EvidenceFit(fit.prior_scale, fit.theta, fit.converged, fit.omega, variance)


def build_label_loss(objective: ConditionalObjective, omega: float | None = None) -> LabelLoss:
    """Return the loss. A learned ω starts at `omega`, or else in the middle of its range."""
    if objective.spec.omega is not None:
        return objective.build_label_loss(objective.spec.omega)
    prior = _build_omega_prior(objective)
    label_loss = objective.build_label_loss(omega or (prior.lower + prior.upper) / 2)
    return replace(label_loss, omega_prior=prior)


def _build_omega_prior(objective: ConditionalObjective) -> OmegaPrior:
    """Use JAX only for a given prior, since compiling takes longer than a small fit."""
    priors = objective.spec.priors
    if priors is None:
        return OmegaPrior(np.zeros_like)
    if priors.omega is None:
        return OmegaPrior()
    term = objective.log_posterior.term
    term = replace(term, priors={"omega": term.priors["omega"]})
    lower, upper = get_support_bounds(priors.omega)
    return OmegaPrior(
        lambda omegas: term(np.outer(omegas, np.eye(OMEGA + 1)[OMEGA])),
        max(lower, 0.0),
        min(upper, 1.0),
    )
