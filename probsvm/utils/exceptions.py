"""Warning categories, and the function that issues every warning."""

import os
import warnings
from pathlib import Path

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


class FitWarning(UserWarning):
    """A fit or a posterior was computed, but is unreliable for the reason in the message.

    Examples
    --------
    >>> import warnings
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 1.0]), 500, seed=0)
    >>> with warnings.catch_warnings(action="error", category=ps.FitWarning):
    ...     ps.fit_map(10 * X, y, h=ps.Gaussian())  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    probsvm.utils.exceptions.FitWarning: The data contradict h...
    """


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that is attributed to the nearest caller outside the package."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE_PREFIX,))
