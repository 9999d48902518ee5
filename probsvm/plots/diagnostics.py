"""Plots of a fit in any dimension: its scores, its calibration and its weights."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv, expit

from probsvm.data.evaluation import to_effective_counts, validate_evaluation_data
from probsvm.diagnostics.moments import compute_midpoint_cdf
from probsvm.diagnostics.sample import Sample
from probsvm.diagnostics.subject import build_sample
from probsvm.inference.results.fit import Fit
from probsvm.inference.results.posterior_data import PosteriorView
from probsvm.inference.results.prediction import predict_posterior
from probsvm.inference.results.score_distribution import (
    ScoreDistribution,
    compute_score_distribution,
)
from probsvm.models import links
from probsvm.plots import style
from probsvm.utils.validation import validate_fraction, validate_integer

_MIN_SCORE_RANGE = 1e-6
"""With a smaller interquartile range, the range of the plot does not follow from the quartiles."""


def plot_scores(
    fit: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a histogram of each class's scores, with their density under the fit.

    The area of each class is its fraction of the rows, so the curves cross at the boundary of
    eq. 12. If the model relies on h, the curves follow from h. Otherwise they divide the histogram
    of all rows between the classes by the fit's probabilities.

    Parameters
    ----------
    fit : Fit, xarray.DataTree or SVMJoint
        A posterior is evaluated at its mode, by default on its training rows.
    X : array, sparse matrix or data frame of shape (m, n)
    y : array of shape (m,)
    sample_weight : array of shape (m,), optional
    pos_label : optional
        For an `SVMJoint`, the label in y that is +1. By default, the one that sorts last.
    ax : Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [0.8, 0.6]), 200, seed=0)
    >>> ps.plot_scores(ps.fit_map(X, y), X, y, ax=Figure().add_subplot()).get_xlabel()
    'score f(x)'
    """
    sample = build_sample(fit, X, y, sample_weight, pos_label)
    fit, fractions, levels = sample.fit, sample.fractions, [0.002, 0.25, 0.75, 0.998]
    quantiles = np.quantile(sample.scores, [levels], weights=fractions, method="inverted_cdf")
    distribution = compute_score_distribution(fit) if sample.relies_on_h else None
    if distribution:
        cumulative = distribution.masses.sum(axis=0).cumsum()
        quantiles = np.vstack([quantiles, np.interp(levels, cumulative, distribution.edges[1:])])
    (lowest, lower), (upper, highest) = quantiles.min(axis=0)[:2], quantiles.max(axis=0)[2:]
    # Without these limits, heavy tails would put most rows in one bin.
    low, high = max(lowest, 3 * lower - 2 * upper), min(highest, 3 * upper - 2 * lower)
    if upper - lower < _MIN_SCORE_RANGE:
        low, high = lowest - 1, highest + 1
    bins = np.linspace(low, high, int(np.clip(3 * sample.row_count**0.4, 12, 80)))
    grid, densities = (
        _interpolate_densities(distribution, bins, fit.unit_tau)
        if distribution
        else _split_histogram(sample, bins)
    )

    ax = style.ensure_axes(ax)
    ax.axvspan(-1, 1, color=style.LIGHT_GRAY, label="margin")
    names = style.format_class_names(fit.classes, fit.positive)
    for index, (name, color) in enumerate(zip(names, style.CLASS_COLORS, strict=True)):
        in_class = (sample.dataset.signs > 0) == index
        heights = np.histogram(sample.scores[in_class], bins, weights=fractions[in_class])[0]
        ax.stairs(heights / np.diff(bins), bins, fill=True, color=color, alpha=0.35, label=name)
        ax.plot(grid, densities[index], ["--", "-"][index], color=color, label=f"{name}, model")
    ax.axvline(2 * fit.omega - 1, color=style.BLACK, linewidth=1, label="boundary")
    ax.set_xlim(low, high)
    return style.label_axes(ax, "score f(x)", "density")


def _interpolate_densities(
    distribution: ScoreDistribution, bins: np.ndarray, unit_tau: float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a grid over `bins`, and each class's density on it under h."""
    grid = np.union1d(np.linspace(bins[0], bins[-1], 400), np.clip([-1, 1], bins[0], bins[-1]))
    widths = np.diff(distribution.edges)
    # The mass of a narrower bin is dominated by rounding error.
    is_wide = widths > 1e-7 * unit_tau
    densities = (distribution.masses / widths)[:, is_wide]
    return grid, [np.interp(grid, distribution.midpoints[is_wide], values) for values in densities]


def _split_histogram(sample: Sample, bins: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the midpoints of `bins`, and each class's expected density given the rows' scores."""
    log_odds = links.compute_log_odds(sample.scores, sample.fit.omega)
    return (bins[:-1] + bins[1:]) / 2, [
        np.histogram(sample.scores, bins, weights=sample.fractions * expit(sign * log_odds))[0]
        / np.diff(bins)
        for sign in (-1, 1)
    ]


def plot_reliability(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, bins: int = 10, ax: Axes | None = None
) -> Axes:
    """Plot the observed rate against the predicted probability, with 90% Jeffreys intervals.

    Parameters
    ----------
    model : Fit, xarray.DataTree or classifier
        A fit, a posterior, or a fitted two-class scikit-learn classifier.
    X : array, sparse matrix or data frame of shape (m, n)
    y : array of shape (m,)
        Preferably held out from the fit.
    sample_weight : array of shape (m,), optional
    bins : int
        The number of bins, which are narrower where there are many rows.
    ax : Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [0.8, 0.6]), 200, seed=0)
    >>> ps.plot_reliability(ps.fit_map(X, y), X, y, ax=Figure().add_subplot()).get_xlabel()
    'predicted probability of class 1'
    """
    bins = validate_integer("bins", bins)
    if isinstance(model, Fit):
        classes, positive_index = model.classes, model.positive
    elif hasattr(model, "predict_proba") and hasattr(model, "classes_"):
        classes, positive_index = model.classes_, 1
        if len(classes) != 2:
            raise TypeError(f"plot_reliability requires two classes, but got {len(classes)}.")
    elif hasattr(model, "posterior"):
        view = PosteriorView(model)
        model, classes, positive_index = view.tree, view.classes, view.positive
    else:
        raise TypeError(
            "Expected a Fit, a posterior, or a fitted classifier with predict_proba, but "
            f"got {type(model).__name__}."
        )
    X, signs, weights = validate_evaluation_data(X, y, sample_weight, classes, positive_index)
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)[:, positive_index]
    else:
        probabilities = predict_posterior(model, X)["probability"].to_numpy()

    # Equal-frequency bins would all lie at 0 or 1 for a confident model, and equal-width bins would
    # put a rare class in one bin. The mean of the rank and the probability avoids both.
    counts = to_effective_counts(weights)
    values, inverse = np.unique(probabilities, return_inverse=True)
    positions = (compute_midpoint_cdf(np.bincount(inverse, counts)) + values) / 2
    bin_index = np.unique((positions * bins).astype(int).clip(max=bins - 1), return_inverse=True)[1]
    totals, positives, predicted = (
        np.bincount(bin_index[inverse], counts * value) for value in (1, signs > 0, probabilities)
    )
    rate, predicted = positives / totals, predicted / totals
    low, high = betaincinv(positives + 0.5, totals - positives + 0.5, [[0.05], [0.95]])

    ax = style.ensure_axes(ax)
    ax.plot([0, 1], [0, 1], "--", color=style.GRAY, linewidth=1, label="perfect calibration")
    errors = np.clip([rate - low, high - rate], 0, None)
    ax.errorbar(predicted, rate, errors, fmt="o-", color=style.BLUE, label="observed, 90% interval")
    limits = min(1.2 * max(predicted.max(), high.max()), 1.0) * np.array([-0.03, 1.03])
    ax.set(xlim=limits, ylim=limits)
    xlabel = f"predicted probability of {style.format_class_names(classes, positive_index)[1]}"
    return style.label_axes(ax, xlabel, "observed rate", loc="upper left")


def plot_weights(
    model: Any,
    *,
    most: int = 15,
    coverage: float = 0.9,
    standardise: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the largest weights of a fit, or their posterior medians and central intervals.

    Parameters
    ----------
    model : Fit or xarray.DataTree
    most : int
        The maximum number of features to show.
    coverage : float
        The probability of each interval.
    standardise : bool
        Whether to multiply each weight by its column's standard deviation, which makes columns
        in different units comparable. A fit takes the deviations from h, if h is elliptical.
    ax : Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [0.8, 0.6]), 200, seed=0)
    >>> ps.plot_weights(ps.fit_map(X, y), most=1, ax=Figure().add_subplot()).get_ylabel()
    'top 1 of 2 features'
    """
    most, coverage = validate_integer("most", most), float(validate_fraction("coverage", coverage))
    if isinstance(model, Fit):
        if model.feature_map:
            raise ValueError(
                "The weights of a kernel fit belong to kernel features, not to columns. Plot those "
                "of a linear fit, or use plot_scores."
            )
        draws, columns, label = model.w[None], model.columns, model.pos_label
        deviations = None
        if model.h and not model.h.is_radial:
            deviations = np.hypot.reduce(np.abs(model.h.get_affine_map(len(model.w))[1]), axis=1)
    elif not hasattr(model, "posterior"):
        raise TypeError(
            "Expected the result of fit_map, fit_ml or sample_posterior, but got "
            f"{type(model).__name__}. A linear classifier's weights are its coef_."
        )
    else:
        view = PosteriorView(model)
        draws, columns, label = view.get_draws("w"), view.columns, view.classes[view.positive]
        deviations = view.X.weighted(view.tree.constant_data["sample_weight"]).std("row").values
    is_scaled = standardise and deviations is not None
    levels = [(1 - coverage) / 2, 0.5, (1 + coverage) / 2]
    low, median, high = np.quantile(draws * deviations if is_scaled else draws, levels, axis=0)
    indices = np.argsort(-np.abs(median), kind="stable")[:most]
    positions = np.arange(len(indices))

    ax = style.ensure_axes(ax)
    ax.axvline(0, color=style.GRAY, linewidth=1)
    notes = [f"+ favors class {style.format_label(label)}"]
    if isinstance(model, Fit):
        ax.barh(positions, median[indices], 0.6, color=style.BLUE)
    else:
        errors = [(median - low)[indices], (high - median)[indices]]
        ax.errorbar(median[indices], positions, xerr=errors, fmt="o", color=style.BLUE)
        notes.insert(0, f"median and {coverage:.0%} interval")
    names = style.format_feature_names(columns.names, len(median))
    ax.set_yticks(positions, [names[j] for j in indices], fontsize="small")
    ax.set_ylim(len(indices) - 0.4, -0.6)
    quantity = "weight × standard deviation" if is_scaled else "weight"
    ylabel = f"top {most} of {len(names):,} features" if most < len(names) else "feature"
    return style.label_axes(ax, f"{quantity}\n({'; '.join(notes)})", ylabel)
