"""Rejection rates of `check_model`, and the effect of following its advice.

For the rates, every data set is sampled independently, fitted, and checked at level 0.05. The
advice is followed on half of each real or simulated table, and scored on the other half.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

import probsvm
from experiments import benchmark_synthetic, harness
from probsvm import Ball, Elliptical, Gaussian, GaussianScaleMixture, Radial, StudentT, SVMJoint
from probsvm.models.links import compute_log_odds

MIXTURE = GaussianScaleMixture([0.7, 0.3], [0.5, 2.0])


@dataclass(frozen=True)
class Case:
    """A data generator and the fit to check on its data.

    `sample(row_count, rng)` returns X and y. If `new_row_count` is positive, that many held-out
    rows are checked instead of the training rows. `repeat_divisor` divides the number of data sets
    for a case that is slow to fit.
    """

    sample: Callable[..., tuple[np.ndarray, np.ndarray]]
    row_count: int
    arguments: dict[str, Any] = field(default_factory=dict)
    new_row_count: int = 0
    weighted: bool = False
    repeat_divisor: int = 1
    fit: Callable[..., Any] = probsvm.fit_map


def make_sampler(tau, omega, feature_count, h=Gaussian(), offset=0.0):  # noqa: B008
    joint = SVMJoint(tau, omega, np.ones(feature_count), h, offset)
    return lambda row_count, rng: probsvm.sample_dataset(joint, row_count, seed=rng)


def make_fit_arguments(h):
    return {"h": h, "omega": 0.7}


def compute_exponential_log_h(radius):
    return -radius


def sample_singular(row_count, rng):
    X, y = make_sampler(2, 0.5, 4)(row_count, rng)
    return np.column_stack([X, X[:, 0] - X[:, 1], np.ones(row_count)]), y


def sample_labeled(sample_features, log_odds, row_count, rng):
    X = sample_features(rng, (row_count, 5))
    return X, rng.logistic(size=row_count) < log_odds(X)


def sample_lognormal(rng, shape):
    return rng.lognormal(size=shape)


def fit_distribution(X, y, **arguments):
    return probsvm.fit_map(X, y, **arguments).distribution


def build_true_case(joint, row_count):
    return Case(
        lambda count, rng: probsvm.sample_dataset(joint, count, seed=rng),
        row_count,
        fit=lambda X, y, sample_weight: joint,
    )


def build_null_cases() -> dict[str, Case]:
    scale_tril = np.linalg.cholesky(0.5 * np.eye(5) + 0.5) * np.geomspace(0.1, 10, 5)[:, None]
    elliptical = Elliptical(Gaussian(), 0.1 * np.ones(5), scale_tril)
    posterior = partial(probsvm.sample_posterior, draws=100, chains=2, seed=0, progress=False)
    cases = {
        "default, 100 x 2": Case(make_sampler(2, 0.5, 2), 100),
        "default, 1000 x 1": Case(make_sampler(2, 0.5, 1), 1000),
        "default, 1000 x 5, elliptical": Case(make_sampler(0.5, 0.5, 5, elliptical, -1), 1000),
        "default, 300 x 30": Case(make_sampler(3, 0.5, 30), 300),
        "default, 1000 x 60": Case(make_sampler(3, 0.5, 60), 1000),
        "default, 20000 x 10": Case(make_sampler(2, 0.5, 10, offset=1), 20_000, repeat_divisor=2),
        "default, weak signal": Case(make_sampler(0.3, 0.5, 5), 1000),
        "default, nearly separable": Case(make_sampler(20, 0.5, 5), 1000),
        "default, rare class": Case(make_sampler(2, 0.5, 5, offset=-6), 1000),
        "default, singular": Case(sample_singular, 1000),
        "default, weights": Case(make_sampler(2, 0.5, 5), 1000, weighted=True),
        "default, new rows": Case(make_sampler(2, 0.5, 5), 1000, new_row_count=1000),
        "default, 200 x 50": Case(make_sampler(3, 0.5, 50), 200, repeat_divisor=3),
        "default, Student t rows": Case(make_sampler(2, 0.5, 5, StudentT(3)), 500),
        "default, log-normal rows": Case(
            partial(sample_labeled, sample_lognormal, lambda X: compute_log_odds(X[:, 0] - 1.5)),
            1000,
        ),
        "kernel, 500 x 5": Case(make_sampler(2, 0.5, 5), 500, {"kernel": "rbf"}, repeat_divisor=3),
        "SVMJoint, true": build_true_case(SVMJoint(2.0, 0.7, np.ones(5), StudentT(4), -0.5), 500),
        "SVMJoint of a default fit": Case(make_sampler(3, 0.5, 30), 500, fit=fit_distribution),
        "SVMJoint of a fit with h": Case(
            make_sampler(3, 0.7, 30), 500, make_fit_arguments(Gaussian()), fit=fit_distribution
        ),
        "given tau, 500 x 5": Case(make_sampler(1, 0.5, 5), 500, {"tau": 1}, repeat_divisor=3),
        "given tau, 1000 x 30": Case(make_sampler(3, 0.5, 30), 1000, {"tau": 3}, repeat_divisor=10),
        "posterior, default": Case(make_sampler(2, 0.5, 5), 500, repeat_divisor=5, fit=posterior),
        "posterior, Gaussian": Case(
            make_sampler(3, 0.7, 10),
            500,
            make_fit_arguments(Gaussian()),
            repeat_divisor=5,
            fit=posterior,
        ),
        "Gaussian, omega learned": Case(
            make_sampler(3, 0.7, 5), 500, {"h": Gaussian()}, repeat_divisor=3
        ),
        "Gaussian, scale learned": Case(
            make_sampler(2, 0.7, 5), 500, make_fit_arguments(Gaussian(None))
        ),
        "Student t, df and scale learned": Case(
            make_sampler(2, 0.7, 5, StudentT(4)),
            500,
            make_fit_arguments(StudentT(None, None)),
            repeat_divisor=3,
        ),
        "mixture, learned": Case(
            make_sampler(2, 0.7, 5, MIXTURE),
            500,
            make_fit_arguments(GaussianScaleMixture()),
            repeat_divisor=3,
        ),
        "Gaussian, new rows": Case(
            make_sampler(2, 0.7, 5), 500, make_fit_arguments(Gaussian()), new_row_count=500
        ),
        "Gaussian, 1000 x 30": Case(make_sampler(3, 0.7, 30), 1000, make_fit_arguments(Gaussian())),
    }
    for name, h, tau in [
        ("ball", Ball(2.0), 3),
        ("Student t", StudentT(3), 3),
        ("user's h", Radial(compute_exponential_log_h), 1),
        ("elliptical", elliptical, 0.5),
    ]:
        cases[f"{name}, 500 x 5"] = Case(make_sampler(tau, 0.7, 5, h), 500, make_fit_arguments(h))
    return cases


def build_misspecified_cases() -> dict[str, Case]:
    gaussian = {"h": Gaussian(None), "omega": 0.5}
    skewed = partial(sample_labeled, sample_lognormal, lambda X: X[:, 0] - 1.5)
    normal = partial(sample_labeled, np.random.Generator.standard_normal)
    return {
        "Student t(5) rows, Gaussian": Case(make_sampler(2, 0.5, 5, StudentT(5)), 500, gaussian),
        "mixture rows, Gaussian": Case(make_sampler(2, 0.5, 5, MIXTURE), 500, gaussian),
        "ball rows, mixture": Case(
            make_sampler(4, 0.5, 5, Ball()), 500, gaussian | {"h": GaussianScaleMixture()}
        ),
        "ball rows, Gaussian": Case(make_sampler(4, 0.5, 5, Ball()), 500, gaussian),
        "log-normal columns, Gaussian": Case(skewed, 500, gaussian),
        "log-normal columns, SVMJoint": Case(skewed, 500, fit=fit_distribution),
        "cubic log-odds, default": Case(partial(normal, lambda X: X[:, 0] ** 3), 2000),
        "interaction, default": Case(partial(normal, lambda X: X[:, 0] * (1 + X[:, 1])), 500),
        "concentric classes, default": Case(partial(normal, lambda X: (X**2).sum(1) - 5), 500),
        "wrong omega, Gaussian": Case(make_sampler(2, 0.9, 5), 2000, gaussian),
        "scale 10% off, Gaussian": Case(
            make_sampler(2, 0.7, 5, Gaussian(1.1)), 500, make_fit_arguments(Gaussian())
        ),
    }


def estimate_rejection_rates(name: str, case: Case, repeats: int) -> dict[str, Any]:
    """Return the fraction of data sets with p < 0.05, for the whole check and each finding."""
    rng = np.random.default_rng(0)
    total_rows = case.row_count + case.new_row_count
    repeats = max(repeats // case.repeat_divisor, 1)
    p_values = []
    # Splitting one large sample is much faster than drawing many small ones.
    all_X, all_y = case.sample(total_rows * repeats, rng)
    for X, y in zip(np.split(all_X, repeats), np.split(all_y, repeats), strict=True):
        weights = rng.uniform(0.2, 2, case.row_count) if case.weighted else None
        fit_slice = slice(case.row_count)
        check_slice = slice(-(case.new_row_count or total_rows), None)
        fit = case.fit(X[fit_slice], y[fit_slice], sample_weight=weights, **case.arguments)
        check = probsvm.check_model(
            fit, X[check_slice], y[check_slice], sample_weight=weights, advise=False
        )
        p_values.append([check.p_value, *(finding.p_value for finding in check.findings.values())])
    rejection_rates = np.mean(np.array(p_values) < 0.05, axis=0)
    return {"case": name, "sets": repeats} | dict(
        zip(["fails", *check.findings], rejection_rates, strict=True)
    )


def follow_advice(name: str, arguments: dict[str, Any], X: Any, y: np.ndarray) -> dict[str, Any]:
    """Return the held-out log-loss of a fit to the first half, before and after its advice."""
    half = len(y) // 2
    X, y, X_test, y_test = X[:half], y[:half], X[half:], y[half:]
    fit = probsvm.fit_map(X, y, **arguments)
    check = probsvm.check_model(fit, X, y)
    call = (
        re.search(r"fit_map\(.*\)", check.findings[check.failed[0]].advice)
        if check.failed
        else None
    )
    names = {name: getattr(probsvm, name) for name in probsvm.__all__ if call and name in call[0]}
    advised = eval(call[0], names | {"X": X, "y": y, "fit": fit}) if call else fit
    return {
        "data": name,
        "failed": ", ".join(check.failed) or "none",
        "advice": call[0] if call else "keep",
        "loss before": log_loss(y_test, fit.predict_proba(X_test)),
        "loss after": log_loss(y_test, advised.predict_proba(X_test)),
    }


def measure_advice(args: Any) -> Iterator[dict[str, Any]]:
    for name, table in benchmark_synthetic.load_tables(args):
        rows = table.sample(frac=1, random_state=0).head(2 * benchmark_synthetic.MAX_PART_ROWS)
        X, y = benchmark_synthetic.split_label(rows)
        yield follow_advice(f"{name}, default", {}, X, y.to_numpy())
        yield follow_advice(
            f"{name}, Gaussian", {"h": Gaussian(None), "omega": 0.5}, X, y.to_numpy()
        )
    for name, case in select_cases(build_misspecified_cases(), args).items():
        if case.fit is probsvm.fit_map:
            yield follow_advice(name, case.arguments, *case.sample(4000, np.random.default_rng(0)))


def select_cases(cases: dict[str, Case], args: Any) -> dict[str, Case]:
    return {name: c for name, c in cases.items() if any(w in name for w in args.only or [""])}


def print_rejection_rates(title: str, cases: dict[str, Case], repeats: int) -> None:
    if cases:
        print(title)
        table = harness.print_table(
            estimate_rejection_rates(*item, repeats) for item in cases.items()
        )
        rate, dataset_count = np.average(table["fails"], weights=table["sets"]), table["sets"].sum()
        standard_error = np.sqrt(rate * (1 - rate) / dataset_count)
        print(f"{rate:.1%} ± {standard_error:.1%} of {dataset_count:,} fail.")


def main() -> None:
    parser = harness.build_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=100, help="data sets per case")
    parts = ["null", "misspecified", "advice"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if "null" in args.parts:
        cases = select_cases(build_null_cases(), args)
        print_rejection_rates("Data from the model: 5% should fail", cases, args.repeats)
    if "misspecified" in args.parts:
        cases = select_cases(build_misspecified_cases(), args)
        print_rejection_rates("Misspecified data: all should fail", cases, args.repeats // 5)
    if "advice" in args.parts:
        print("Held-out log-loss before and after following the advice")
        harness.print_table(measure_advice(args))


if __name__ == "__main__":
    main()
