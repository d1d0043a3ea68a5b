"""Drawing a smoothed scatterplot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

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
    ax = _labelled(ax, names)
    if points is not None:
        _draw_points(ax, *points, "0.55")
    (line,) = ax.plot(x, values, linewidth=2)
    if band is not None:
        ax.fill_between(x, *band, color=line.get_color(), alpha=0.25, linewidth=0)
    return _figure(ax)


def draw_surface(
    ax: Axes | None,
    names: Sequence[str],
    points: Sequence[Any] | None,
    axes: Sequence[Any],
    values: Matrix,
) -> Figure:
    """Contours of `values`, whose rows follow the first of the `axes`. The last name is theirs."""
    ax = _labelled(ax, names)
    contours = ax.contourf(*axes, values.T, levels=14)
    ax.figure.colorbar(contours, ax=ax).set_label(names[-1], parse_math=False)
    if points is not None:
        _draw_points(ax, points[0], points[1], "black")
    return _figure(ax)


def _labelled(ax: Axes | None, names: Sequence[str]) -> Axes:
    if ax is None:
        from matplotlib import pyplot as plt

        _, ax = plt.subplots(layout="constrained")
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)
    return ax


def _draw_points(ax: Axes, x: Any, y: Any, color: str) -> None:
    from matplotlib.dates import ConciseDateFormatter

    size = float(np.clip(150 / np.sqrt(len(x)), 2, 14))
    ax.scatter(x, y, s=size, color=color, alpha=0.6, linewidths=0)
    for axis, values in ((ax.xaxis, x), (ax.yaxis, y)):
        if values.dtype.kind == "M":
            locator: Any = axis.get_major_locator()
            axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _figure(ax: Axes) -> Figure:
    return ax.figure.figure  # The outermost, should `ax` belong to a subfigure.
