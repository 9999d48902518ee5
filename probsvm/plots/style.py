"""Colors, axes and labels that the plots share. Matplotlib's global settings are not modified."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's palette, which stays distinct under the common kinds of color blindness.
BLUE, VERMILION, GREEN, PURPLE, ORANGE = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"
BLACK, GRAY, LIGHT_GRAY = "#222222", "#777777", "#E6E6E6"
CLASS_COLORS = (BLUE, VERMILION)
"""The negative class, then the positive one."""
FIGURE_SIZE = (6.0, 4.2)
_MAX_LABEL_LENGTH = 32


def ensure_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure if it is None."""
    if ax is not None:
        return ax
    # Deferred, because pyplot selects a backend, which a caller who passes axes does not need.
    from matplotlib import pyplot

    return pyplot.figure(figsize=FIGURE_SIZE, layout="constrained").add_subplot()


def label_axes(ax: Axes, xlabel: str, ylabel: str, **legend_options: Any) -> Axes:
    """Label the axes, and add a legend if any artist has a label."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", edgecolor="none", framealpha=0.85, **legend_options)
    return ax


def iter_line_styles() -> Iterator[dict[str, Any]]:
    """Yield line properties that differ in both color and dash pattern."""
    colors, dashes = [BLUE, VERMILION, GREEN, PURPLE, ORANGE], ["-", "--", "-.", ":"]
    return ({"color": c, "linestyle": d} for c, d in zip(cycle(colors), cycle(dashes)))


def format_label(name: Any) -> str:
    """Truncate a class label or column name, and escape `$`, which would start mathtext."""
    text, half = " ".join(str(name).split()), _MAX_LABEL_LENGTH // 2
    if len(text) > _MAX_LABEL_LENGTH:
        text = f"{text[:half]}…{text[1 - half :]}"
    return text.replace("$", r"\$")


def format_class_names(classes: Any, positive_index: int) -> list[str]:
    """Return the legend entries of the negative class and the positive one."""
    return [f"class {format_label(classes[i])}" for i in (1 - positive_index, positive_index)]


def format_feature_names(names: tuple[str, ...] | None, feature_count: int) -> list[str]:
    return [format_label(name) for name in names or [f"x{j}" for j in range(feature_count)]]
