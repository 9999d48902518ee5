"""The warnings and remarks of a fit."""

import numpy as np

from probsvm.inference.objectives.radii import OMIT_H_ADVICE
from probsvm.inference.results.fit import Fit


def collect_notes(
    fit: Fit, contradiction: str | None, predicted_rate: float | None
) -> tuple[list[str], list[str]]:
    """Return the problems, which are issued as warnings, and remarks for the summary only.

    `contradiction` describes how the rows misfit h. `predicted_rate` is the rows' mean probability
    under eq. 10 at a fixed offset, where the fitted h would conceal a wrong class rate.
    """
    problems, remarks, relies_on_h = [], [], fit.get_likelihood().has_normalizer
    if contradiction and relies_on_h:
        problems.append(
            f"The data contradict h, which biases the fit: {contradiction}. {OMIT_H_ADVICE}"
        )
    elif contradiction:
        remarks.append(
            f"The rows do not follow the radial Gaussian reported as h: {contradiction}. w is "
            "valid, but the implied priors, the Bayes error and synthetic rows are not. Leave tau "
            "out for those."
        )
    if not fit.converged:
        problems.append("The optimizer did not converge. Check the bounds of the priors.")

    learns_offset = "offset" in fit.learned
    prior = fit.class_prior if predicted_rate is None else predicted_rate
    if abs(prior - fit.class_rate) > 4 * np.sqrt(prior * (1 - prior) / fit.size):
        advice = "Learn the offset (offset=None), which attains every prior."
        # A user who fixed both ω and the offset has chosen the prior.
        is_unintended = "omega" in fit.learned or (learns_offset and relies_on_h)
        (problems if is_unintended else remarks).append(
            f"The model gives {fit.pos_label!r} a prior of {prior:.3g}, but its class rate is "
            f"{fit.class_rate:.3g}, so the probabilities are miscalibrated. "
            + ("The rows do not follow h: fit without h and tau." if learns_offset else advice)
        )
    # Under its prior in eq. 10, ω only shapes the link: every value gives valid probabilities.
    if fit.estimator == "MAP" and not fit.get_likelihood().models_features:
        return problems, remarks
    if fit.omega_on_boundary:
        remarks.append("omega is on its boundary: no interior value fits these data. Fix omega.")
    if not fit.omega_identified:
        reason = "it is confounded with the offset" if learns_offset else "there are too few rows"
        remarks.append(f"omega is not identified: {reason}. Fix it, or inspect its posterior.")
    return problems, remarks
