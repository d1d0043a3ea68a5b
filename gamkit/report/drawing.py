"""Figures, labels and axes, as every plot needs them. Users' names are never read as mathtext."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates, ticker
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from gamkit.errors import GamError
from gamkit.report.markup import printable
from gamkit.smoothers.base import require_number

_PANEL_INCHES = 3.9, 3.1


class ShownOnce(Figure):
    """A notebook shows a cell's value and then every open figure, so being shown closes this."""

    def _repr_mimebundle_(self, **_: Any) -> None:
        if "inline" in mpl.get_backend():
            plt.close(self)


def panel_axes(
    count: int, ax: Any = None, figsize: Any = None, ncols: int | None = None
) -> list[Axes]:
    """The user's axes, or a grid of them on a new figure."""
    if ax is not None:
        if figsize is not None or ncols is not None:
            raise GamError("figsize and ncols shape a new figure, so they cannot go with ax.")
        given = list(np.ravel(ax))
        if len(given) < count or not all(isinstance(each, Axes) for each in given):
            raise GamError(
                f"ax must hold Matplotlib axes for {count} panel(s), but is {ax!r:.80}. "
                "Pass that many, or name fewer terms."
            )
        return given[:count]
    require_number("ncols", ncols, at_least=1, whole=True)
    across = int(ncols or (count if count <= 3 else math.ceil(math.sqrt(count))))
    down, (width, height) = math.ceil(count / across), _PANEL_INCHES
    if figsize is None:
        figsize = (5.5, 4.0) if count == 1 else (width * across, height * down)
    if np.shape(figsize) != (2,):
        raise GamError(f"figsize must be a width and a height in inches, not {figsize!r}.")
    for inches in figsize:
        require_number("figsize", inches, above=0)
    figure = plt.figure(figsize=figsize, layout="constrained", FigureClass=ShownOnce)
    axes = [figure.add_subplot(down, across, k + 1) for k in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return axes


def figure_of(ax: Axes) -> Figure:
    return ax.figure.figure  # The outermost, should `ax` belong to a subfigure.


def wrapped(text: str, width: int, lines: int = 3) -> str:
    parts = textwrap.wrap(printable(text), width)
    return "\n".join(parts[:lines]) + "…" * (len(parts) > lines)


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    ax.set_xlabel(wrapped(x, 40), parse_math=False)
    ax.set_ylabel(wrapped(y, 32), parse_math=False)
    if title:
        ax.set_title(wrapped(title, 38), parse_math=False, fontsize="medium")


def name_ticks(ax: Axes, names: Sequence[str]) -> None:
    """Name the positions 0, 1, ... along x, slanting the names if they would collide."""
    style: dict[str, Any] = {"parse_math": False}
    texts = [wrapped(name, 22, lines=1) for name in names]
    if max(map(len, texts)) * len(texts) > 32:
        crowded = len(texts) > 12
        style |= {"rotation": 90 if crowded else 35, "rotation_mode": "anchor", "ha": "right"}
        style |= {"va": "center", "fontsize": "x-small"} if crowded else {"fontsize": "small"}
    ax.set_xticks(range(len(texts)), texts, **style)


def add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], title: str) -> None:
    style: dict[str, Any] = {"fontsize": "small", "frameon": False, "handlelength": 1.2}
    if len(names) > 4:
        style |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "x-small"}
        style |= {"ncols": math.ceil(len(names) / 12), "columnspacing": 0.8, "labelspacing": 0.25}
    # The names go in afterwards, since Matplotlib drops any that starts with an underscore.
    legend = ax.legend(handles, ["level"] * len(names), title=" ", title_fontsize="small", **style)
    for text, name in zip([legend.get_title(), *legend.get_texts()], [title, *names], strict=True):
        text.set(text=wrapped(name, 22, lines=2), parse_math=False)


def colours(count: int) -> list[Any]:
    """The style's own, if it has enough."""
    cycle = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count <= len(cycle):
        return list(cycle[:count])
    return list(mpl.colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def draw_points(ax: Axes, x: Any, y: Any, colour: Any = "0.45") -> None:
    """Smaller and fainter as they grow in number, and beneath any lines."""
    root = math.sqrt(max(len(x), 1))
    size, opacity = float(np.clip(200 / root, 3, 14)), float(np.clip(12 / root, 0.25, 0.6))
    ax.scatter(x, y, s=size, color=colour, alpha=opacity, linewidths=0, zorder=1)


def draw_band(ax: Axes, x: Any, curve: Any, band: Any, colour: Any, opacity: float = 0.22) -> Any:
    """A curve between the two limits in `band`, if any. Returns the line."""
    if band is not None:
        ax.fill_between(x, *band, color=colour, alpha=opacity, linewidth=0, zorder=2)
    return ax.plot(x, curve, color=colour, linewidth=1.8, zorder=3)[0]


def guide(ax: Axes, height: float) -> None:
    ax.axhline(height, color="0.55", linewidth=0.8, linestyle="--", zorder=1.5)


def format_axis(axis: Axis, values: Any, *, cyclic: bool = False) -> None:
    """Few enough ticks for a small panel. Dates on a cycle belong to no year."""
    if np.asarray(values).dtype.kind != "M":
        axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10]))
        return
    untyped: Any = dates
    locator = untyped.AutoDateLocator(minticks=3, maxticks=8)
    formatter = untyped.ConciseDateFormatter(locator, show_offset=not cyclic)
    if cyclic:
        formatter.zero_formats[1] = "%b"
    axis.set_major_locator(locator)
    axis.set_major_formatter(formatter)


def ratio_ticks(low: float, high: float) -> list[float]:
    """Round numbers that are spread about evenly on a log axis."""
    decades = math.log10(high) - math.log10(low)
    if decades < 0.8:
        locator: ticker.Locator = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    else:
        multiples = (1, 2, 5) if decades < 2.6 else (1, 3) if decades < 4 else (1,)
        locator = ticker.LogLocator(subs=multiples, numticks=9)
    return [float(tick) for tick in locator.tick_values(low, high) if low <= tick <= high]
