"""Export of figures as PNG files."""

from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from probsvm.inference.results.fit import Fit
from probsvm.plots import style
from probsvm.plots.diagnostics import plot_reliability, plot_scores, plot_weights
from probsvm.plots.plane import plot_boundary, plot_posterior_boundary
from probsvm.plots.theory import plot_prior_by_omega


def save_figures(
    fit: Fit,
    X: Any,
    y: Any,
    folder: str | PathLike[str],
    *,
    sample_weight: Any = None,
    posterior: Any = None,
) -> list[Path]:
    """Write scores.png, reliability.png, weights.png and prior.png, without opening a window.

    Parameters
    ----------
    fit : Fit
        With two features, boundary.png is written too.
    X : array, sparse matrix or data frame of shape (m, n)
    y : array of shape (m,)
    folder : str or path
        The output directory, which is created if it does not exist.
    sample_weight : array of shape (m,), optional
    posterior : xarray.DataTree, optional
        Adds intervals to the weights and the prior and, with two features, posterior_boundary.png.

    Returns
    -------
    list of Path

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [0.8, 0.6]), 200, seed=0)
    >>> [path.stem for path in ps.save_figures(ps.fit_map(X, y), X, y, "figures")]
    ['scores', 'reliability', 'weights', 'prior', 'boundary']
    """
    plots = {
        "scores": partial(plot_scores, fit, X, y, sample_weight=sample_weight),
        "reliability": partial(plot_reliability, fit, X, y, sample_weight=sample_weight),
        "weights": partial(plot_weights, fit if posterior is None else posterior),
        "prior": partial(plot_prior_by_omega, fit if posterior is None else posterior, mode=fit),
    }
    if fit.feature_map:
        del plots["weights"]
    if np.size(fit.feature_map.kernel.scale if fit.feature_map else fit.w) == 2:
        plots["boundary"] = partial(plot_boundary, fit, X, y, sample_weight=sample_weight)
        if posterior is not None:
            plots["posterior_boundary"] = partial(plot_posterior_boundary, posterior)
    return save_plots(plots, Path(folder))


def save_plots(plots: Mapping[str, Callable[..., Any]], output_directory: Path) -> list[Path]:
    """Call each plot with the axes of a new figure, and write the figure as NAME.png."""
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = [output_directory / f"{name}.png" for name in plots]
    for plot, path in zip(plots.values(), paths, strict=True):
        figure = Figure(style.FIGURE_SIZE, layout="constrained")
        plot(ax=figure.add_subplot())
        figure.savefig(path, dpi=120)
    return paths
