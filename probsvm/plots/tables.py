"""A figure that compares a synthetic table with the real one."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from probsvm.data.frames import find_columns
from probsvm.diagnostics.tables import metrics
from probsvm.diagnostics.tables.alignment import AlignedTables, TableColumn, align_tables
from probsvm.diagnostics.tables.dependence import compute_dependence
from probsvm.linalg.subsampling import select_spaced_indices
from probsvm.plots import style
from probsvm.utils.validation import validate_integer

_GRID_WIDTH, _PANEL_WIDTH, _PANEL_HEIGHT, _MATRIX_HEIGHT = 4, 2.7, 1.8, 4.2
_BIN_COUNT, _MAX_BAR_COUNT, _MAX_POINT_COUNT = 30, 12, 600
_TAIL_FRACTION = 0.005
"""The fraction of each table's values on each side that may lie outside a panel."""
_SERIES = {"real": style.BLUE, "synthetic": style.VERMILION}


def plot_table_comparison(
    real: tuple[Any, Any],
    synthetic: tuple[Any, Any],
    *,
    columns: list[Any] | None = None,
    max_columns: int = 12,
    figure: Figure | None = None,
) -> Figure:
    """Plot the marginals and the pairwise dependence of a real and a synthetic table.

    The figure has a histogram of each column, scatter plots of the four most dependent pairs of
    continuous columns, and matrices of the dependence of all pairs. The dependence is Cramér's V
    of levels or quantile bins: 0 for independent columns, and 1 if one determines the other.

    Parameters
    ----------
    real, synthetic : tuple (X, y)
        As in `compare_tables`.
    columns : list, optional
        The names of the columns of X to show, or the indices for an array. y is always shown.
    max_columns : int
        Without `columns`, the number of columns to show: y, and those whose marginals differ most.
    figure : Figure, optional
        An empty figure, which is resized. By default, a new pyplot figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> joint = ps.SVMJoint(2.0, 0.5, [0.8, 0.6])
    >>> real, synthetic = (ps.sample_dataset(joint, 200, seed=seed) for seed in (0, 1))
    >>> figure = ps.plot_table_comparison(real, synthetic, figure=Figure())
    >>> [ax.get_xlabel() for ax in figure.axes[:3]]
    ['x0', 'x1', 'y']
    """
    tables = align_tables(real, synthetic)
    indices = _select_columns(tables, columns, validate_integer("max_columns", max_columns, 2))
    shown = [tables.columns[j] for j in indices]
    parts = tables.real[:, indices], tables.synthetic[:, indices]
    matrices = [compute_dependence(p, parts[0], tables.is_categorical[indices]) for p in parts]
    pairs = _select_pairs(shown, parts[0], matrices[0])

    if figure is None:
        # Deferred, because pyplot selects a backend, which a caller's own figure does not need.
        from matplotlib import pyplot

        figure = pyplot.figure()
    row_count = -(-len(shown) // _GRID_WIDTH)
    heights = [_PANEL_HEIGHT] * row_count + [_PANEL_WIDTH] * bool(pairs)
    figure.set_layout_engine("constrained")
    figure.set_size_inches(_GRID_WIDTH * _PANEL_WIDTH, sum(heights) + _MATRIX_HEIGHT)
    sections = figure.add_gridspec(2, height_ratios=[sum(heights), _MATRIX_HEIGHT])
    upper, lower = figure.add_subfigure(sections[0]), figure.add_subfigure(sections[1])
    grid = upper.add_gridspec(len(heights), _GRID_WIDTH, height_ratios=heights)
    for j, column in enumerate(shown):
        _plot_marginal(upper.add_subplot(grid[j]), column, [part[:, j] for part in parts])
    for k, pair in enumerate(pairs):
        _plot_pair(
            upper.add_subplot(grid[-1, k]), [shown[j] for j in pair], [p[:, pair] for p in parts]
        )
    _plot_matrices(lower.subplots(1, 3, sharey=True), shown, *matrices)
    handles = [
        Patch(color=_SERIES["real"], alpha=0.4, label="real"),
        Line2D([], [], color=_SERIES["synthetic"], marker="x", label="synthetic"),
    ]
    upper.legend(handles=handles, loc="outside upper center", ncols=2, frameon=False)
    return figure


def _select_columns(tables: AlignedTables, names: list[Any] | None, max_count: int) -> list[int]:
    label_index = len(tables.columns) - 1
    if names is not None:
        if isinstance(names, str) or len(names) == 0:
            raise ValueError(f"columns must be a list of column names, but got {names!r}.")
        available = [column.name for column in tables.columns[:-1]]
        requested = [
            str(n) if str(n) in available or isinstance(n, str) else f"x{n}" for n in names
        ]
        return [*find_columns(available, requested), label_index]
    distances = [
        metrics.compute_marginal_distance(*arguments)
        for arguments in zip(tables.real.T, tables.synthetic.T, tables.is_categorical, strict=True)
    ]
    largest = np.argsort(np.negative(distances[:-1]), kind="stable")[: max_count - 1]
    return [*sorted(largest.tolist()), label_index]


def _select_pairs(
    columns: list[TableColumn], real: np.ndarray, dependence: np.ndarray
) -> list[list[int]]:
    """Return the most dependent pairs among the numeric columns with many values."""
    continuous = [
        j
        for j, column in enumerate(columns)
        if column.levels is None and len(np.unique(real[:, j])) > _MAX_BAR_COUNT
    ]
    pairs = [[i, j] for i in continuous for j in continuous if i < j]
    return sorted(pairs, key=lambda pair: -dependence[tuple(pair)])[:_GRID_WIDTH]


def _plot_marginal(ax: Axes, column: TableColumn, parts: list[np.ndarray]) -> None:
    observed = [values[~np.isnan(values)] for values in parts]
    if column.levels is None:
        edges = _compute_bin_edges(observed)
        _format_axis(ax.xaxis, column)
    else:
        # Codes are in descending order of frequency, and the last bar collects the rare levels.
        names = [style.format_label(level) for level in column.levels]
        if len(names) > _MAX_BAR_COUNT:
            names[_MAX_BAR_COUNT - 1 :] = [f"{len(names) - _MAX_BAR_COUNT + 1} others"]
        observed = [codes.clip(max=len(names) - 1) for codes in observed]
        edges = np.arange(max(len(names), 1) + 1) - 0.5
        is_long = sum(map(len, names)) > 24
        ax.set_xticks(
            range(len(names)), names, rotation=45 * is_long, ha="right" if is_long else "center"
        )
    real, synthetic = (
        np.histogram(values, edges)[0] / len(part)
        for values, part in zip(observed, parts, strict=True)
    )
    edges = _to_axis_units(edges, column)
    ax.stairs(real, edges, fill=True, color=_SERIES["real"], alpha=0.4)
    ax.stairs(synthetic, edges, color=_SERIES["synthetic"], linewidth=1.3)
    if any(missing := [np.isnan(part).mean() for part in parts]):
        ax.set_title("missing: {:.1%} real, {:.1%} synthetic".format(*missing), fontsize="x-small")
    style.label_axes(ax, style.format_label(column.name), "fraction of rows").tick_params(
        labelsize="x-small"
    )
    ax.yaxis.label.set_fontsize("x-small")


def _compute_limits(parts: list[np.ndarray]) -> tuple[float, float]:
    levels = [_TAIL_FRACTION, 1 - _TAIL_FRACTION]
    quantiles = [np.quantile(values, levels, method="nearest") for values in parts if len(values)]
    return (np.min(quantiles), np.max(quantiles)) if quantiles else (0.0, 0.0)


def _compute_bin_edges(observed: list[np.ndarray]) -> np.ndarray:
    """Return edges halfway between multiples of the real column's resolution, to avoid aliasing."""
    low, high = _compute_limits(observed)
    values = np.unique(observed[0])
    resolution = np.diff(values).min() if len(values) > 1 else max(abs(low), 1.0) / _BIN_COUNT
    width = resolution * max(np.ceil((high - low) / resolution / _BIN_COUNT), 1)
    origin = (values[0] if len(values) else low) - resolution / 2
    first, last = np.floor((np.array([low, high]) - origin) / width)
    return origin + width * np.arange(first, last + 2)


def _plot_pair(ax: Axes, columns: list[TableColumn], parts: list[np.ndarray]) -> None:
    point_count = min(_MAX_POINT_COUNT, *map(len, parts))
    for rows, color, marker in zip(parts, _SERIES.values(), "ox", strict=True):
        points = rows[select_spaced_indices(len(rows), point_count)]
        x, y = map(_to_axis_units, points.T, columns)
        ax.plot(x, y, marker, color=color, alpha=0.45, markersize=2.8, markeredgewidth=0.6)
    for j, (axis, limits) in enumerate([(ax.xaxis, "xlim"), (ax.yaxis, "ylim")]):
        low, high = _compute_limits([rows[~np.isnan(rows[:, j]), j] for rows in parts])
        if high > low:
            padded = np.array([low, high]) + 0.04 * (high - low) * np.array([-1, 1])
            ax.set(**{limits: _to_axis_units(padded, columns[j])})
        _format_axis(axis, columns[j])
    style.label_axes(ax, *(style.format_label(column.name) for column in columns))
    ax.tick_params(labelsize="x-small")


def _plot_matrices(
    axes: Any, columns: list[TableColumn], real: np.ndarray, synthetic: np.ndarray
) -> None:
    names = [style.format_label(column.name) for column in columns]
    is_diagonal = np.eye(len(names), dtype=bool)
    limit = max(real[~is_diagonal].max(), synthetic[~is_diagonal].max(), 0.1)
    panels = [
        ("dependence, real", real, "Blues", 0),
        ("dependence, synthetic", synthetic, "Blues", 0),
        ("synthetic − real", synthetic - real, "PuOr_r", -limit),
    ]
    for ax, (title, matrix, colormap, minimum) in zip(axes, panels, strict=True):
        image = ax.imshow(
            np.ma.masked_array(matrix, is_diagonal),
            colormap,
            vmin=minimum,
            vmax=limit,
            aspect="auto",
        )
        ax.set_title(title, fontsize="medium")
        ax.set_xticks(range(len(names)), names, rotation=90, fontsize="x-small")
        ax.set_yticks(range(len(names)), names, fontsize="x-small")
        ax.figure.colorbar(image, ax=ax).ax.tick_params(labelsize="x-small")


def _to_axis_units(values: np.ndarray, column: TableColumn) -> np.ndarray:
    """Shift days since 1970 to matplotlib's epoch, which is configurable."""
    return values + date2num(np.datetime64(0, "D")) if column.is_date else values


def _format_axis(axis: Any, column: TableColumn) -> None:
    if column.is_date:
        axis.set_major_locator(AutoDateLocator(minticks=2, maxticks=7))
        axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
