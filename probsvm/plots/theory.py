"""Plots of the model itself: the paper's Figure 1, the implied priors and the SVM path."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.special import expit

from probsvm.inference.fitting.svm.path import SVMPath
from probsvm.inference.results.fit import Fit
from probsvm.inference.results.implied import class_prior
from probsvm.inference.results.implied_posterior import compute_prior_intervals, get_mode
from probsvm.inference.results.posterior_data import PosteriorView
from probsvm.models import links
from probsvm.models.base_density import BaseDensity
from probsvm.plots import style
from probsvm.utils.validation import validate_fraction, validate_positive

_OMEGAS = np.linspace(1e-9, 1 - 1e-9, 101)
_BAND_OMEGAS = _OMEGAS[[0, 1, 2, *range(5, 96, 5), 98, 99, 100]]
"""A band is evaluated for every draw, so it has fewer points, and most where it can be steep."""


def plot_model(tau: float = 1.0, omega: float = 0.5, *, ax: Axes | None = None) -> Axes:
    """Plot one panel of the paper's Figure 1, for a single feature x and u = 1.

    It shows p(y = +1 | x) (eq. 10), that of logistic regression with the same weight, and the
    parametric part of the marginal, p(x) / (Z h(x)).

    Parameters
    ----------
    tau, omega : float
        The reciprocal of the margin, and the cost factor of the positive class.
    ax : Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ps.plot_model(2.0, ax=Figure().add_subplot()).get_title()
    'τ = 2, ω = 0.5'
    """
    tau, omega = float(validate_positive("tau", tau)), float(validate_fraction("omega", omega))
    limit = max(5.0, 2 / tau)
    scores = np.union1d(np.linspace(-limit, limit, 401) * tau, np.linspace(-8, 8, 161))
    scores = scores[np.abs(scores) <= limit * tau]
    marginal = links.compute_class_factors(scores, omega).sum(axis=0)
    x, probabilities = scores / tau, expit(links.compute_log_odds(scores, omega))

    ax = style.ensure_axes(ax)
    ax.axvspan(-1 / tau, 1 / tau, color=style.LIGHT_GRAY, label="margin")
    ax.plot(x, marginal, "-.", color=style.VERMILION, label="p(x) / Z h(x)")
    ax.plot(x, probabilities, color=style.BLUE, label="p(y = +1 | x)")
    ax.plot(x, expit(scores), "--", color=style.GREEN, label="logistic regression")
    ax.set(title=f"τ = {tau:g}, ω = {omega:g}", xlim=(-limit, limit))
    return style.label_axes(ax, "x", "probability, or relative density", loc="center left")


def plot_prior_by_omega(
    tau_or_fit: Any,
    h: BaseDensity | None = None,
    *,
    dim: int | None = None,
    offset: float | None = None,
    u: ArrayLike | None = None,
    coverage: float = 0.9,
    mode: Fit | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the implied class prior (eq. 8) against ω, with the range of attainable priors.

    Parameters
    ----------
    tau_or_fit : float, array of shape (k,), Fit or xarray.DataTree
        One curve is plotted for each τ. A `Fit` determines all the other parameters. A posterior
        gives its mode's curve, and a band of the central intervals of `sample_implied_prior`.
    h : base density, optional
    dim : int, optional
    offset : float, optional
    u : array of shape (n,), optional
        `h`, `dim`, `offset` and `u` are as in `class_prior`.
    coverage : float
        The posterior probability of the band at each ω.
    mode : Fit, optional
        As in `sample_implied_prior`.
    ax : Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> len(ps.plot_prior_by_omega([1, 3], ps.Gaussian(), ax=Figure().add_subplot()).lines)
    2
    """
    posterior = tau_or_fit if hasattr(tau_or_fit, "posterior") else None
    if posterior is not None or isinstance(tau_or_fit, Fit):
        fit = tau_or_fit if posterior is None else get_mode(PosteriorView(posterior), mode)
        if h is not None or offset is not None:
            raise ValueError("A Fit determines h and offset. To set them, pass a value of tau.")
        curves = {"other parameters fixed": fit.implied_prior(_OMEGAS)}
        class_name = f"class {style.format_label(fit.pos_label)}"
    elif h is None:
        raise ValueError("tau is relative to the scale of h: pass h, or a Fit in place of tau.")
    else:
        fit, class_name = None, "y = +1"
        curves = {
            f"τ = {tau:g}": class_prior(tau, _OMEGAS, h, dim=dim, offset=offset, u=u)
            for tau in np.ravel(validate_positive("tau", tau_or_fit))
        }

    if posterior is not None:
        band = compute_prior_intervals(posterior, _BAND_OMEGAS, coverage, fit)

    ax = style.ensure_axes(ax)
    low, high = np.min(list(curves.values())), np.max(list(curves.values()))
    ax.axhspan(low, high, color=style.LIGHT_GRAY, label=f"attainable: {low:.3g} to {high:.3g}")
    if posterior is not None:
        label = f"{100 * coverage:g}% interval"
        ax.fill_between(_BAND_OMEGAS, *band, color=style.BLUE, alpha=0.25, linewidth=0, label=label)
        low, high = min(low, band.min()), max(high, band.max())
    for (label, priors), line_style in zip(curves.items(), style.iter_line_styles(), strict=False):
        ax.plot(_OMEGAS, priors, label=label, **line_style)
    if fit:
        ax.axhline(fit.class_rate, color=style.BLACK, linestyle=":", label="observed rate")
        ax.plot(fit.omega, fit.class_prior, "o", color=style.VERMILION, label="the fit")
    ax.set_xlim(0, 1)
    ax.set_ylim(max(low - (high - low) / 2, 0), min(high + (high - low) / 2, 1))
    return style.label_axes(ax, "cost factor ω", f"implied prior of {class_name}", ncols=2)


def plot_prior_by_tau(
    omega: ArrayLike,
    h: BaseDensity,
    *,
    tau: ArrayLike | None = None,
    dim: int | None = None,
    offset: float | None = None,
    u: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the implied class prior (eq. 8) against τ, with the range of attainable priors.

    Parameters
    ----------
    omega : float or array of shape (j,)
        One curve is plotted for each ω.
    h : base density
    tau : array of shape (k,), optional
        The values of τ, by default from 0.01 to 100.
    dim : int, optional
    offset : float, optional
    u : array of shape (n,), optional
        `h`, `dim`, `offset` and `u` are as in `class_prior`.
    ax : Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> len(ps.plot_prior_by_tau([0.1, 0.9], ps.Gaussian(), ax=Figure().add_subplot()).lines)
    2
    """
    taus = np.geomspace(0.01, 100, 121) if tau is None else np.unique(tau)
    omegas = np.ravel(validate_fraction("omega", omega))
    all_omegas = np.append(_OMEGAS[[0, -1]], omegas)[:, None]
    high, low, *curves = class_prior(taus, all_omegas, h, dim=dim, offset=offset, u=u)

    ax = style.ensure_axes(ax)
    ax.fill_between(taus, low, high, color=style.LIGHT_GRAY, label="attainable")
    for value, priors, line_style in zip(omegas, curves, style.iter_line_styles(), strict=False):
        ax.plot(taus, priors, label=f"ω = {value:g}", **line_style)
    ax.set_xscale("log")
    ax.margins(x=0)
    return style.label_axes(ax, "τ, the reciprocal of the margin", "implied prior of y = +1")


def plot_path(path: SVMPath, *, ax: Axes | None = None) -> Axes:
    """Plot Theorem 3's map from C to τ, and τ_max, which no SVM exceeds.

    Parameters
    ----------
    path : SVMPath
        The result of `svm_path`.
    ax : Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [0.8, 0.6]), 200, seed=0)
    >>> ps.plot_path(ps.svm_path(X, y, C=[0.01, 1.0]), ax=Figure().add_subplot()).get_xlabel()
    'C'
    """
    if not isinstance(path, SVMPath):
        raise TypeError(f"Expected the result of svm_path, but got {type(path).__name__}.")
    ax = style.ensure_axes(ax)
    has_svm, top = np.isfinite(path.C), 1.2 * max(path.tau_max, path.tau.max()) or 1.0
    ax.plot(path.C[has_svm], path.tau[has_svm], "o-", color=style.BLUE, markersize=4, label="SVM")
    ax.axhline(path.tau_max, color=style.BLACK, linestyle="--", label=f"τ_max = {path.tau_max:.3g}")
    ax.axhspan(path.tau_max, top, color=style.LIGHT_GRAY, label="no SVM has this τ")
    for index, tau in enumerate(path.tau[~has_svm]):
        label = None if index else "requested τ"
        ax.axhline(tau, color=style.VERMILION, linestyle=":", label=label)
    ax.set(xscale="log", ylim=(0, top))
    return style.label_axes(ax, "C", "τ = ‖w‖", loc="lower right")
