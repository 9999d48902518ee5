"""The entry point of the goodness-of-fit tests."""

from dataclasses import replace
from math import isnan, nan
from typing import Any

from probsvm.diagnostics import advice
from probsvm.diagnostics.calibration import check_calibration, check_out_of_fold_calibration
from probsvm.diagnostics.linearity import check_linearity
from probsvm.diagnostics.radius import check_radius
from probsvm.diagnostics.report import DENSITY_TESTS, PROBABILITY_TESTS, Finding, ModelCheck
from probsvm.diagnostics.sample import Sample
from probsvm.diagnostics.scores import check_scores
from probsvm.diagnostics.subject import build_fit_sample, build_sample
from probsvm.inference.results.fit import Fit
from probsvm.utils.validation import validate_fraction

_MIN_ROWS_PER_COLUMN = 10
"""With fewer training rows, the scores are too overfitted for the bias correction."""
_OVERFITTED = Finding(
    nan, f"With under {_MIN_ROWS_PER_COLUMN} training rows per column, this requires new rows."
)
_INDEPENDENT_OF_H = Finding(nan, "This fit assumes no h.")


def check_model(
    fit: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    level: float = 0.05,
    pos_label: Any = None,
    advise: bool = True,
) -> ModelCheck:
    """Test the assumptions on which a fit relies, and report the discrepancies and what helps.

    Every model is tested for its probabilities: their calibration, and the linearity of the score.
    A fit with `h` or `tau`, and an `SVMJoint`, rely on h too. They are also tested for the scores
    of each class and for the distances of the rows from the center of h.

    Parameters
    ----------
    fit : Fit, xarray.DataTree or SVMJoint
        The result of `fit_map`, `fit_ml` or `sample_posterior`, or a distribution such as
        `fit.distribution`. A posterior is tested at its mode.
    X : array, sparse matrix or data frame of shape (m, n)
    y : array of shape (m,)
        The training rows or new ones; the check detects which. For a posterior they default to
        its training rows.
    sample_weight : array of shape (m,), optional
        As in the fit. Integer weights count repeated rows, and other weights are relative.
    level : float
        The significance level: the fraction of data sets drawn from the model that fail.
    pos_label : optional
        For an `SVMJoint`, the label in y that is +1. By default, the one that sorts last.
    advise : bool
        Whether a failed test gets advice. Finding it refits the rows, which takes seconds.

    Returns
    -------
    ModelCheck

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), 1000, seed=0)
    >>> ps.check_model(ps.fit_map(X, y), X, y).passed
    True
    """
    level = float(validate_fraction("level", level))
    sample = build_sample(fit, X, y, sample_weight, pos_label)
    check = _run_tests(sample, level)
    return _add_advice(check, sample) if advise else check


def _run_tests(sample: Sample, level: float) -> ModelCheck:
    has_kernel = sample.fit.feature_map is not None
    has_few_rows = sample.row_count < _MIN_ROWS_PER_COLUMN * sample.dim
    is_overfitted = not sample.is_new and (has_kernel or has_few_rows)
    findings = dict.fromkeys(DENSITY_TESTS + PROBABILITY_TESTS, _OVERFITTED)
    if not sample.relies_on_h:
        findings |= dict.fromkeys(DENSITY_TESTS, _INDEPENDENT_OF_H)
    else:
        findings["radial law"] = check_radius(sample)
        findings["scores"] = _OVERFITTED if is_overfitted else check_scores(sample)
    if not is_overfitted:
        findings["calibration"] = check_calibration(sample)
    elif not sample.relies_on_h:
        findings["calibration"] = check_out_of_fold_calibration(sample)
    if has_kernel:
        findings["linearity"] = Finding(nan, "This fit has a kernel.")
    elif not is_overfitted:
        findings["linearity"] = check_linearity(sample)
    if all(isnan(finding.p_value) for finding in findings.values()):
        reasons = " ".join(f"{name.capitalize()}: {f.evidence}" for name, f in findings.items())
        raise ValueError(f"Nothing can be checked on these rows. {reasons}")
    return ModelCheck(findings, level, sample.is_new)


def _add_advice(check: ModelCheck, sample: Sample) -> ModelCheck:
    def passes_check(fit: Fit) -> bool:
        return _run_tests(build_fit_sample(fit, sample.dataset), check.level).passed

    if check.passed:
        return check
    text = advice.build_advice(sample, check.failed, passes_check)
    failures = {name: replace(check.findings[name], advice=text) for name in check.failed}
    return replace(check, findings=check.findings | failures)
