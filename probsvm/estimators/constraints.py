"""The constraints on the estimators' constructor parameters.

`parse_kernel` validates `kernel`, `gamma`, `degree` and `coef0`, which depend on each other.
`class_weight` and `cv` are validated against the data.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from probsvm.data.outliers import validate_robust
from probsvm.utils.validation import (
    validate_finite,
    validate_fraction,
    validate_integer,
    validate_positive,
)

type Validator = Callable[[str, Any], object]


def _validate_range(
    name: str, value: Any, upper: float = np.inf, validate: Callable[..., Any] = validate_positive
) -> None:
    """Require one number in [0, upper] that also passes `validate`."""
    if validate(name, value).ndim:
        raise TypeError(f"{name} must be a scalar, but got {value!r}.")
    if not 0 <= float(value) <= upper:
        rule = "not be negative" if float(value) < 0 else f"be at most {upper:g}"
        raise ValueError(f"{name} must {rule}, but got {value!r}.")


_validate_nonnegative = partial(_validate_range, validate=validate_finite)


def _validate_choice(name: str, value: Any, choices: list[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, but got {value!r}.")


def _allow_none(validate: Validator) -> Validator:
    return lambda name, value: value is None or validate(name, value)


PARAMETER_CONSTRAINTS: dict[str, Validator] = {
    **dict.fromkeys(["C", "alpha", "noise", "prior_scale", "tau"], _allow_none(_validate_range)),
    **dict.fromkeys(["max_exact", "max_rank", "n_clusters"], validate_integer),
    "calibrate": partial(_validate_choice, choices=[True, "platt", False]),
    "epsilon": _allow_none(_validate_nonnegative),
    "link": partial(_validate_choice, choices=["hinge", "logistic"]),
    "omega": _allow_none(partial(_validate_range, validate=validate_fraction)),
    "robust": lambda _, value: validate_robust(value),
    "variance": partial(_validate_range, upper=1),
    # An exponent of the ratio of the class sizes, or the minimum fraction on each side of a split.
    "classifier.balance": _allow_none(partial(_validate_nonnegative, upper=1)),
    "clusterer.balance": partial(_validate_nonnegative, upper=0.5),
    "classifier.loss": partial(_validate_choice, choices=["hinge", "squared_hinge"]),
    "regressor.loss": partial(
        _validate_choice, choices=["epsilon_insensitive", "squared_epsilon_insensitive"]
    ),
}
"""Each parameter's validator. A name with two meanings is qualified by the estimator type."""


def validate_parameters(parameters: Mapping[str, Any], estimator_type: str | None) -> None:
    """Apply `PARAMETER_CONSTRAINTS` to an estimator with this scikit-learn `estimator_type` tag."""
    for name, value in parameters.items():
        for key in PARAMETER_CONSTRAINTS.keys() & {name, f"{estimator_type}.{name}"}:
            PARAMETER_CONSTRAINTS[key](name, value)
