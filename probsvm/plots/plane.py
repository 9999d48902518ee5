"""Plots in the plane of two features: the data, the density, the boundary and the margin."""

from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from probsvm.data.columns import ColumnEncoder
from probsvm.data.evaluation import validate_evaluation_data
from probsvm.inference.fitting.svm.linear import LinearRule
from probsvm.inference.results.fit import Fit
from probsvm.inference.results.posterior_data import PosteriorView
from probsvm.linalg.matrix import take_rows, to_dense
from probsvm.models.joint import SVMJoint
from probsvm.plots import style
from probsvm.utils.validation import validate_fraction

_MAX_POINTS, _MIN_CLASS_POINTS = 2000, 200
_GRID_SIZE = 301

_compute_log_marginal = jax.jit(SVMJoint.log_marginal)


def plot_boundary(
    model: Fit | SVMJoint | LinearRule,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the rows, the contours of the model's p(x), its boundary and its margin.

    Parameters
    ----------
    model : Fit, SVMJoint or LinearRule
        A `LinearRule`, such as the result of `fit_svm`, has no density.
    X : array, sparse matrix or data frame of shape (m, 2)
        2,000 random rows are plotted, and enough others to show 200 of a rare class.
    y : array of shape (m,)
    sample_weight : array of shape (m,), optional
        Rows of weight 0 are omitted.
    ax : Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [0.8, 0.6]), 200, seed=0)
    >>> ps.plot_boundary(ps.fit_map(X, y), X, y, ax=Figure().add_subplot()).get_xlabel()
    'x0'
    """
    if not isinstance(model, Fit | SVMJoint | LinearRule) or np.ndim(model.offset):
        raise TypeError(
            "Expected a Fit, the result of fit_svm, or one SVMJoint. For a classifier, use "
            "sklearn.inspection.DecisionBoundaryDisplay."
        )
    feature_map = getattr(model, "feature_map", None)
    _validate_two_features(feature_map.centers.shape[1] if feature_map else np.size(model.w))
    if isinstance(model, SVMJoint):
        classes, positive_index, columns = np.array([-1, 1]), 1, ColumnEncoder(2, None, None)
    else:
        classes, columns = model.classes, model.columns
        positive_index = model.positive if isinstance(model, Fit) else 1
    X, signs, _ = validate_evaluation_data(X, y, sample_weight, classes, positive_index)

    ax = style.ensure_axes(ax)
    names = style.format_class_names(classes, positive_index)
    grid = _draw_rows(ax, columns.read(X), signs > 0, names)
    threshold = model.threshold if isinstance(model, LinearRule) else 2 * float(model.omega) - 1
    w, offset = np.asarray(model.w, float), float(model.offset)
    if feature_map:
        scores = feature_map.to_expansion(w)(np.concatenate(grid)).reshape(grid.shape[:2]) + offset
        for levels, label, line in (([threshold], "boundary", "-"), ([-1, 1], "margin", "--")):
            ax.contour(*grid.T, scores.T, levels, colors=style.BLACK, linestyles=line, linewidths=1)
            ax.plot([], [], line, color=style.BLACK, linewidth=1, label=label)
        return _label_plane(ax, columns, scores - threshold)
    if not isinstance(model, LinearRule):
        with jax.enable_x64(True):
            joint = model.distribution if isinstance(model, Fit) else model
            # A singular h lies on a line, and has no density in the plane.
            if not joint.h.is_singular:
                _draw_density(ax, grid, np.asarray(_compute_log_marginal(joint, grid)))
    _draw_lines(ax, w, offset - threshold, colors=style.BLACK, linewidths=1.8, label="boundary")
    margins = offset + np.array([-1, 1])
    _draw_lines(ax, w, margins, colors=style.BLACK, linewidths=1, linestyles="--", label="margin")
    return _label_plane(ax, columns, grid @ w + offset - threshold)


def plot_posterior_boundary(
    posterior: Any, *, coverage: float = 0.9, ax: Axes | None = None
) -> Axes:
    """Plot the training rows, the median boundary, its credible band and up to 20 draws of it.

    Parameters
    ----------
    posterior : xarray.DataTree
        The result of `sample_posterior`, for two features.
    coverage : float
        A point is shaded if the central interval of its probability, at this coverage, includes ½.
    ax : Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [0.8, 0.6]), 200, seed=0)
    >>> posterior = ps.sample_posterior(X, y, seed=0, progress=False)
    >>> ps.plot_posterior_boundary(posterior, ax=Figure().add_subplot()).get_ylabel()
    'x1'
    """
    view, coverage = PosteriorView(posterior), float(validate_fraction("coverage", coverage))
    w = view.get_draws("w")
    _validate_two_features(w.shape[1])
    offsets = view.get_draws("offset") - (2 * view.get_draws("omega") - 1)
    is_positive = view.y == view.classes[view.positive]

    ax = style.ensure_axes(ax)
    names = style.format_class_names(view.classes, view.positive)
    grid = _draw_rows(ax, view.X.values, is_positive, names)[::4, ::4]
    thinned = slice(None, None, len(w) // 1000 + 1)
    scores = (row @ w[thinned].T + offsets[thinned] for row in grid)
    # The band ends at the zeros of these quantiles, which are smooth, unlike a fraction of draws.
    levels = [(1 - coverage) / 2, 0.5, (1 + coverage) / 2]
    low, median, high = np.stack([np.quantile(row, levels, axis=1) for row in scores], axis=1)
    axes = np.moveaxis(grid, -1, 0)
    ax.contourf(*axes, np.minimum(-low, high), [0, np.inf], colors=style.GREEN, alpha=0.3, zorder=0)
    ax.fill([], [], color=style.GREEN, alpha=0.3, linewidth=0, label=f"{coverage:.0%} band")
    plotted = slice(None, None, len(w) // 20 + 1)
    _draw_lines(ax, w[plotted], offsets[plotted], colors=style.GRAY, linewidths=0.4, label="draws")
    ax.contour(*axes, median, [0], colors=style.BLACK, linewidths=1.8, zorder=3)
    ax.plot([], [], color=style.BLACK, linewidth=1.8, label="median boundary")
    return _label_plane(ax, view.columns, grid @ w.mean(axis=0) + offsets.mean())


def _validate_two_features(feature_count: int) -> None:
    if feature_count != 2:
        raise ValueError(
            f"A boundary plot requires a model of two features, but got {feature_count} weights. "
            "plot_scores and plot_weights accept any number."
        )


def _label_plane(ax: Axes, columns: ColumnEncoder, grid_scores: np.ndarray) -> Axes:
    """Label the axes. The boundary is where `grid_scores` (k, k) is 0."""
    dates = {style.format_label(e.feature_names[0]) for e in columns.encodings if e.kind == "date"}
    names = style.format_feature_names(columns.names, 2)
    xlabel, ylabel = (f"{name} from 1970" if name in dates else name for name in names)
    # Matplotlib's default legend location can cover the boundary, so use the farthest corner.
    distances = np.abs(grid_scores[[0, 0, -1, -1], [0, -1, 0, -1]])
    corner = ["lower left", "lower right", "upper left", "upper right"][distances.argmax()]
    return style.label_axes(ax, xlabel, ylabel, loc=corner)


def _draw_rows(ax: Axes, X: Any, is_positive: np.ndarray, names: list[str]) -> np.ndarray:
    """Scatter the rows, set the axis limits, and return a grid (k, k, 2) that spans them."""
    shuffled = np.random.default_rng(0).permutation(len(is_positive))
    by_class = (shuffled[is_positive[shuffled] == index][:_MIN_CLASS_POINTS] for index in (0, 1))
    indices = np.union1d(shuffled[:_MAX_POINTS], np.concatenate(list(by_class)))
    points = to_dense(take_rows(X, indices))
    for index, (name, color) in enumerate(zip(names, style.CLASS_COLORS, strict=True)):
        x, y = points[is_positive[indices] == index].T
        # The rarer class has larger markers and is drawn last.
        size, order = np.clip(3000 / (len(x) + 1), 6, 30), 2 - len(x) / len(indices)
        ax.scatter(x, y, size, color, marker="o^"[index], alpha=0.7, lw=0, zorder=order, label=name)

    # Without these limits, heavy tails would compress most rows into a few pixels.
    minimum, lower, upper, maximum = np.quantile(points, [0, 0.02, 0.98, 1], axis=0)
    extension = (upper - lower) / 3
    low, high = np.maximum(minimum, lower - extension), np.minimum(maximum, upper + extension)
    padding = np.where(high > low, 0.06 * (high - low), 1 + 0.06 * np.abs(low))
    x_values, y_values = np.linspace(low - padding, high + padding, _GRID_SIZE).T
    ax.set(xlim=x_values[[0, -1]], ylim=y_values[[0, -1]])
    return np.stack(np.meshgrid(x_values, y_values), axis=-1)


def _draw_density(ax: Axes, grid: np.ndarray, log_density: np.ndarray) -> None:
    density = np.exp(log_density - log_density.max())
    levels = np.linspace(0.05, 0.95, 7)
    axes = np.moveaxis(grid, -1, 0)
    ax.contourf(*axes, density, [*levels, 1.001], cmap="Greys", vmin=-0.2, vmax=3.2, zorder=0)
    ax.contour(*axes, density, levels, colors="0.6", linewidths=0.5, zorder=0)
    ax.fill([], [], color="0.82", linewidth=0, label="density p(x)")


def _draw_lines(ax: Axes, w: np.ndarray, offsets: Any, **line_options: Any) -> None:
    """Draw the lines ⟨w, x⟩ + offset = 0 across the axes. w is (2,) or (k, 2)."""
    corners = np.array([ax.get_xlim(), ax.get_ylim()])
    center, half_size = corners.mean(axis=1), np.diff(corners)[:, 0] / 2
    # In coordinates where the view is a square, whatever the units of the features.
    normal, level = np.atleast_2d(w * half_size), np.atleast_1d(offsets + w @ center)
    length = np.linalg.norm(normal, axis=1, keepdims=True).clip(min=1e-100)
    nearest, tangent = -level[:, None] * normal / length**2, normal[:, ::-1] * [1, -1] / length
    segments = center + half_size * np.stack([nearest - 2 * tangent, nearest + 2 * tangent], axis=1)
    ax.add_collection(LineCollection(list(segments), **line_options), autolim=False)
