"""Drawing a smoothed scatterplot. Importing this module does not import Matplotlib."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gamkit.arrays import Floats, Matrix

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw_curve(
    ax: Axes | None,
    names: Sequence[str],
    points: tuple[Any, Floats] | None,
    x: Any,
    values: Floats,
    band: tuple[Floats, Floats] | None,
) -> Figure:
    """A curve with its `band`, over the data's `points`."""
    from gamkit.report import drawing

    (ax,) = drawing.panel_axes(1, ax)
    if points is not None:
        drawing.draw_points(ax, *points)
    drawing.draw_band(ax, x, values, band)
    drawing.format_axis(ax.xaxis, x)
    drawing.label(ax, names[0], names[1])
    return drawing.figure_of(ax)


def draw_surface(
    ax: Axes | None,
    names: Sequence[str],
    points: Sequence[Any] | None,
    axes: Sequence[Any],
    values: Matrix,
) -> Figure:
    """Contours of `values`, whose rows follow the first of the `axes`; the last name is theirs."""
    from gamkit.report import drawing

    (ax,) = drawing.panel_axes(1, ax)
    drawing.draw_contours(ax, axes[0], axes[1], values.T, names[-1], levels=14)
    if points is not None:
        drawing.draw_points(ax, points[0], points[1], "black")
    drawing.label(ax, names[0], names[1])
    return drawing.figure_of(ax)
