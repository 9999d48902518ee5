"""The posterior of the implied class prior, as a function of ω."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from probsvm.inference.results.fit import Fit
from probsvm.inference.results.implied_draws import compute_implied_priors
from probsvm.inference.results.posterior_data import PosteriorView
from probsvm.inference.results.posterior_layout import SAMPLE_DIMS
from probsvm.inference.results.prediction import get_quantile_levels
from probsvm.utils.validation import validate_fraction


def sample_implied_prior(
    posterior: Any, omega: ArrayLike, *, mode: Fit | None = None
) -> xr.DataArray:
    """Compute the class prior (eq. 8) at each `omega`, for every draw of a posterior.

    It is `Fit.implied_prior` with the uncertainty of w, b and h. A free h, that of eq. 10, also
    carries the uncertainty of the fitted ω and of the distribution of the rows. At a draw's own ω
    the result is that draw's class_prior, and repeated calls give the same result.

    Parameters
    ----------
    posterior : xarray.DataTree
        The result of `sample_posterior`.
    omega : float or array of shape (k,)
        Cost factors in (0, 1).
    mode : Fit, optional
        `fit_map` with the posterior's arguments. It is read only if the posterior cannot store
        its h, as for a `Radial`.

    Returns
    -------
    xarray.DataArray of shape (chain, draw, omega)
        The probability of the positive class, which the attribute "class" names.

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), 500, seed=0)
    >>> priors = ps.sample_implied_prior(ps.sample_posterior(X, y, seed=0), [0.2, 0.8])
    >>> priors.median(["chain", "draw"]).values.round(1).tolist()
    [0.6, 0.4]
    """
    view, omega = PosteriorView(posterior), np.atleast_1d(validate_fraction("omega", omega))
    if omega.ndim > 1 or not omega.size:
        raise ValueError(
            f"omega must be a number or a non-empty vector, but has shape {omega.shape}."
        )
    mode = get_mode(view, mode)
    rows = (view.X.values, view.weights) if view.has_rows else ()
    priors = compute_implied_priors(mode, view.get_parameters(mode), omega, *rows)
    return xr.DataArray(
        priors.reshape(*view.shape, -1),
        coords={dim: view.tree.posterior[dim].values for dim in SAMPLE_DIMS} | {"omega": omega},
        dims=(*SAMPLE_DIMS, "omega"),
        name="implied_prior",
        attrs={"class": str(mode.pos_label)},
    )


def compute_prior_intervals(
    posterior: Any, omega: ArrayLike, coverage: float, mode: Fit | None = None
) -> np.ndarray:
    """Return the lower and upper limits (2, k) of central intervals of `sample_implied_prior`."""
    levels = get_quantile_levels(coverage)
    return np.quantile(sample_implied_prior(posterior, omega, mode=mode).values, levels, (0, 1))


def get_mode(view: PosteriorView, default: Fit | None) -> Fit:
    """Return the mode that a posterior stores, or `default` if it cannot store one."""
    try:
        return view.mode
    except ValueError as error:
        if isinstance(default, Fit):
            return default
        raise ValueError(
            "This posterior does not store its h. Pass mode=fit_map(...), with the arguments of "
            "sample_posterior."
        ) from error
