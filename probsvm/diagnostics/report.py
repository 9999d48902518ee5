"""The result of `check_model`."""

from dataclasses import dataclass
from math import isnan

from probsvm.utils.summary import Summarized, Summary

DENSITY_TESTS = ("scores", "radial law")
"""The names of the tests of h."""
PROBABILITY_TESTS = ("calibration", "linearity")
"""The names of the tests of p(y | x)."""


@dataclass(frozen=True)
class Finding:
    """The result of one test.

    Attributes
    ----------
    p_value : float
        Not adjusted for the number of tests. NaN if the test was skipped.
    evidence : str
        The largest discrepancy between the data and the model, or why the test was skipped.
    advice : str
        If the test fails, what to change. Otherwise empty.
    """

    p_value: float
    evidence: str
    advice: str = ""


@dataclass(frozen=True, repr=False)
class ModelCheck(Summarized):
    """The result of `check_model`. It prints as a summary, and shows as a table in Jupyter.

    Attributes
    ----------
    findings : dict
        For each of "scores", "radial law", "calibration" and "linearity", the `p_value`
        (unadjusted, and NaN if the test was skipped), the `evidence` and the `advice`.
    level : float
        The significance level: the fraction of data sets drawn from the model that fail.
    new_rows : bool
        Whether the rows differ from the training rows. For an `SVMJoint`, True unless it is
        the `distribution` of a fit without h to these rows.
    p_value : float
        The smallest p-value, adjusted for the number of tests.
    failed : tuple of str
        The names of the tests that reject the model.
    passed : bool
        Whether `failed` is empty.

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0], ps.StudentT(3)), 2000, seed=0)
    >>> check = ps.check_model(ps.fit_map(X, y, h=ps.Gaussian(None)), X, y, advise=False)
    >>> check.passed, check.new_rows, "radial law" in check.failed
    (False, False, True)
    """

    findings: dict[str, Finding]
    level: float
    new_rows: bool

    @property
    def p_value(self) -> float:
        return min(self._adjust_p_values().values())

    @property
    def failed(self) -> tuple[str, ...]:
        return tuple(name for name, value in self._adjust_p_values().items() if value < self.level)

    @property
    def passed(self) -> bool:
        return not self.failed

    def _adjust_p_values(self) -> dict[str, float]:
        """Return the p-values of the tests that were run, with Šidák's correction."""
        p_values = {name: f.p_value for name, f in self.findings.items() if not isnan(f.p_value)}
        return {name: 1 - (1 - value) ** len(p_values) for name, value in p_values.items()}

    def _build_summary(self) -> Summary:
        failed, adjusted, rows = self.failed, self._adjust_p_values(), []
        for name, finding in self.findings.items():
            if name not in adjusted:
                rows.append((name, "skipped", finding.evidence))
                continue
            p_value = "p < 0.001" if adjusted[name] < 0.001 else f"p = {adjusted[name]:.2g}"
            details = f"{p_value}. {finding.evidence}"
            rows.append((name, "failed", details) if name in failed else (name, "passed", p_value))
        if not failed:
            note = f"Data drawn from the model pass {100 * (1 - self.level):g}% of the time."
            return Summary("The data show no departure from the model.", rows, [note])
        notes = []
        if not set(failed).isdisjoint(PROBABILITY_TESTS):
            notes.append("The probabilities do not fit. Check whether the discrepancy is material.")
        elif "calibration" in adjusted:
            notes.append("No miscalibration was detected.")
        if not set(failed).isdisjoint(DENSITY_TESTS):
            notes.append("Implied priors, implied errors and rows that come from h are unreliable.")
        advice = dict.fromkeys(self.findings[name].advice for name in failed)
        return Summary("The data do not fit the model.", rows, [*notes, *filter(None, advice)])
