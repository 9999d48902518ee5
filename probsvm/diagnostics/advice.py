"""Advice after a failed test: only a change that helps in a refit of the rows."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from probsvm.diagnostics import refitting
from probsvm.diagnostics.report import DENSITY_TESTS, PROBABILITY_TESTS
from probsvm.diagnostics.sample import Sample
from probsvm.inference.objectives.radii import measure_radii
from probsvm.inference.results.fit import Fit
from probsvm.linalg.design_matrix import MAX_DENSE_COLUMNS
from probsvm.linalg.subsampling import select_spaced_indices
from probsvm.models import links
from probsvm.models.gaussian_scale_mixture import GaussianScaleMixture
from probsvm.models.radial_densities import Gaussian
from probsvm.models.student_t import StudentT

MAX_VALIDATION_ROWS = 4000
"""The size of the subsample on which alternatives are cross-validated."""
MIN_STANDARD_ERRORS, MIN_RELATIVE_GAIN = 1.0, 0.005
"""An alternative must lower the log-loss by this many standard errors, and by this fraction."""
_DEFAULT_CALL = "fit_map(X, y)"
_CALLS: dict[str, dict[str, Any]] = {
    _DEFAULT_CALL: {},
    'fit_map(X, y, kernel="rbf")': {"kernel": "rbf"},
}
"""The fits without h that are tried, the simplest first, with their arguments."""
_DENSITIES = {
    "Gaussian(None)": Gaussian(None),
    "StudentT(None, None)": StudentT(None, None),
    "GaussianScaleMixture()": GaussianScaleMixture(),
}
"""The learned h that are tried, the simplest first."""


def build_advice(
    sample: Sample, failed: tuple[str, ...], passes_check: Callable[[Fit], bool]
) -> str:
    """Return one recommendation for all `failed` tests."""
    has_wrong_h = not set(failed).isdisjoint(DENSITY_TESTS)
    if sample.relies_on_h and (call := _find_adequate_h(sample, passes_check)):
        return f"Use {call}: on these rows it passes the check."
    if not set(failed).isdisjoint(PROBABILITY_TESTS):
        if improvement := _find_lower_loss(sample):
            call, before, after = improvement
            return (
                f"{'Refit on rows like these with' if sample.is_new else 'Use'} {call}: in "
                f"cross-validation it lowers the log-loss from {before:.3f} to {after:.3f}."
            )
        if not has_wrong_h:
            return "Keep this fit: cross-validation on these rows finds none with a lower log-loss."
    return (
        f"No built-in h was found that passes. Use the Fit that {_DEFAULT_CALL} returns: its "
        "probabilities, implied priors and synthetic rows assume no h."
    )


def _find_lower_loss(sample: Sample) -> tuple[str, float, float] | None:
    """Return the call that lowers the log-loss of the rows, with the losses before and after."""
    dataset, fit = sample.dataset, sample.fit
    index = select_spaced_indices(len(dataset.signs), MAX_VALIDATION_ROWS)
    if (folds := refitting.assign_folds(dataset.signs[index])) is None:
        return None
    counts, signs = sample.counts[index], dataset.signs[index]

    def compute_losses(arguments: dict[str, Any]) -> np.ndarray:
        log_odds = refitting.predict_out_of_fold(dataset, index, folds, **arguments)[1]
        return np.logaddexp(0, -signs * log_odds)

    losses = np.logaddexp(0, -signs * links.compute_log_odds(sample.scores[index], fit.omega))
    if not sample.is_new and not sample.relies_on_h:
        # The training loss is optimistic, but only it reflects the user's own priors.
        losses = max(losses, compute_losses(refitting.get_arguments(fit)), key=counts.dot)
    best_call, best_losses = None, losses
    for call in _CALLS if dataset.X.shape[1] <= MAX_DENSE_COLUMNS else [_DEFAULT_CALL]:
        candidate_losses = compute_losses(_CALLS[call])
        if _is_lower(candidate_losses, best_losses, counts):
            best_call, best_losses = call, candidate_losses
    before, after = (np.average(values, weights=counts) for values in (losses, best_losses))
    return (best_call, before, after) if best_call else None


def _find_adequate_h(sample: Sample, passes_check: Callable[[Fit], bool]) -> str | None:
    """Return the call with the simplest built-in h whose fit passes the check."""
    h = sample.fit.h
    assert h is not None
    # The base of an `Elliptical` cannot be learned.
    for call, candidate in _DENSITIES.items() if h.is_radial else ():
        # A ValueError means that the rows are outside the support of h, or too few to test it.
        with suppress(ValueError):
            # This finds a gross misfit without a refit, also in directions that no test covers.
            if measure_radii(sample.dataset, candidate).find_contradiction(sample.fit.w):
                continue
            arguments = {"h": candidate, "omega": None, "offset": None}
            if passes_check(refitting.refit_rows(sample.dataset, slice(None), **arguments)):
                return f"fit_map(X, y, h={call}, omega=None, offset=None)"
    return None


def _is_lower(losses: np.ndarray, baseline: np.ndarray, counts: np.ndarray) -> bool:
    gains = baseline - losses
    total, deviations = counts @ gains, gains - np.average(gains, weights=counts)
    standard_error = np.sqrt(counts @ deviations**2)
    return total > max(MIN_STANDARD_ERRORS * standard_error, MIN_RELATIVE_GAIN * counts @ baseline)
