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
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gamkit.errors import GamError, require_number
from gamkit.report.markup import printable

_PANEL_INCHES = 3.9, 3.1
_LETTERS_ACROSS, _LETTERS_UP = 34, 30
_HATCH, _HATCH_COLOUR = "///", "0.6"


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
        require_number("figsize", inches, above=0, required=True)
    layout = ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.08)
    figure = plt.figure(figsize=figsize, layout=layout, FigureClass=ShownOnce)
    axes = [figure.add_subplot(down, across, k + 1) for k in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return axes


def figure_of(ax: Axes) -> Figure:
    return ax.figure.figure  # The outermost, should `ax` belong to a subfigure.


def wrapped(text: str, width: int, lines: int = 3) -> str:
    parts = textwrap.wrap(printable(text), width)
    return "\n".join(parts[:lines]) + "…" * (len(parts) > lines)


def _upright(text: str) -> str:
    """A label for a panel's short side. A long comparison breaks before its "vs"."""
    what, versus, other = text.partition(" vs ")
    if versus and len(text) > _LETTERS_UP:
        return f"{wrapped(what, _LETTERS_UP)}\n{wrapped('vs ' + other, _LETTERS_UP)}"
    return wrapped(text, _LETTERS_UP)


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    ax.set_xlabel(wrapped(x, 40), parse_math=False)
    ax.set_ylabel(_upright(y), parse_math=False)
    if title:
        ax.set_title(wrapped(title, 38), parse_math=False, fontsize="medium")


def name_ticks(ax: Axes, names: Sequence[str]) -> None:
    """Name the positions 0, 1, ... along x, slanting the names if they would collide."""
    style: dict[str, Any] = {"parse_math": False}
    room = _LETTERS_ACROSS // len(names)
    if len(names) <= 4 and all(len(word) <= room for name in names for word in name.split()):
        texts = [wrapped(name, room, lines=4) for name in names]
    else:
        texts = [_abridged(name) for name in names]
    if any(len(line) > room for text in texts for line in text.split("\n")):
        crowded = len(texts) > 12
        style |= {"rotation": 90 if crowded else 35, "rotation_mode": "anchor", "ha": "right"}
        style |= {"va": "center", "fontsize": "x-small"} if crowded else {"fontsize": "small"}
    ax.set_xticks(range(len(texts)), texts, **style)


def name_extremes(ax: Axes, lowest: str, highest: str) -> None:
    """Name the lowest and highest levels at the top left, which a rising plot leaves empty."""
    text = f"Highest: {_abridged(highest)}\nLowest: {_abridged(lowest)}"
    ax.text(0.03, 0.97, text, transform=ax.transAxes, va="top", fontsize="small", parse_math=False)


def _abridged(name: str) -> str:
    """Shorten a name in the middle, since long names often differ only at one end."""
    text = printable(name)
    return text if len(text) <= 22 else f"{text[:12]}…{text[-9:]}"


def add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], title: str) -> None:
    style: dict[str, Any] = {"fontsize": "small", "edgecolor": "none", "handlelength": 1.2}
    if len(names) > 4:
        style |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "x-small"}
        style |= {"ncols": math.ceil(len(names) / 12), "columnspacing": 0.8, "labelspacing": 0.25}
    # The names go in afterwards, since Matplotlib drops any that starts with an underscore.
    legend = ax.legend(handles, ["level"] * len(names), title=" ", title_fontsize="small", **style)
    for text, name in zip([legend.get_title(), *legend.get_texts()], [title, *names], strict=True):
        text.set(text=wrapped(name, 22, lines=2), parse_math=False)


def colours(count: int) -> list[Any]:
    """The style's colours, or a larger palette if it has too few."""
    cycle = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count <= len(cycle):
        return list(cycle[:count])
    return list(mpl.colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def draw_points(ax: Axes, x: Any, y: Any, colour: Any = "0.45") -> None:
    """A scatter beneath any lines, whose points are smaller and fainter the more there are."""
    root = math.sqrt(max(len(x), 1))
    size, opacity = float(np.clip(200 / root, 3, 14)), float(np.clip(12 / root, 0.25, 0.6))
    ax.scatter(x, y, s=size, color=colour, alpha=opacity, linewidths=0, zorder=1)


def draw_band(
    ax: Axes, x: Any, curve: Any, band: Any, colour: Any = None, opacity: float = 0.22
) -> Line2D:
    """A curve between the two limits in `band`, if any."""
    (line,) = ax.plot(x, curve, color=colour, linewidth=1.8, zorder=3)
    if band is not None:
        ax.fill_between(x, *band, color=line.get_color(), alpha=opacity, linewidth=0, zorder=2)
    return line


def draw_contours(ax: Axes, x: Any, y: Any, heights: Any, name: str, **style: Any) -> Colorbar:
    """Filled contours of `heights`, shape (y, x), that are blank where it is NaN."""
    heights = np.ma.masked_invalid(heights)
    filled = ax.contourf(x, y, heights, **style)
    ax.contour(x, y, heights, filled.levels, colors="0.3", linewidths=0.3, linestyles="solid")
    format_axis(ax.xaxis, x)
    format_axis(ax.yaxis, y)
    bar = ax.figure.colorbar(filled, ax=ax)
    bar.set_label(_upright(name), parse_math=False)
    return bar


def hatch_negative(ax: Axes, x: Any, y: Any, heights: Any, name: str) -> None:
    """Hatch where `heights`, shape (y, x), are below 0, with a key in the panel's corner."""
    if not (heights < 0).any():
        return
    levels = [2 * np.nanmin(heights), 0]
    area = ax.contourf(x, y, np.ma.masked_invalid(heights), levels, colors="none", hatches=[_HATCH])
    area.set(edgecolor=_HATCH_COLOUR, linewidth=0)
    key = Patch(facecolor="none", edgecolor=_HATCH_COLOUR, hatch=_HATCH, linewidth=0.5)
    style: dict[str, Any] = {"fontsize": "x-small", "edgecolor": "none", "framealpha": 0.9}
    ax.legend([key], [name], loc="upper right", borderaxespad=0.2, **style)


def draw_rug(ax: Axes, x: Any, bottom: float, top: float, colour: Any) -> None:
    """`bottom` and `top` are shares of the panel's height."""
    style: dict[str, Any] = {"color": colour, "linewidth": 0.6, "alpha": 0.5}
    ax.vlines(np.unique(x), bottom, top, transform=ax.get_xaxis_transform(), **style)


def guide(ax: Axes, height: float) -> None:
    ax.axhline(height, color="0.55", linewidth=0.8, linestyle="--", zorder=1.5)


def format_axis(axis: Axis, values: Any) -> None:
    """Give an axis few enough ticks for a small panel."""
    if np.asarray(values).dtype.kind != "M":
        axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10]))
        plain = axis.get_major_formatter()
        if axis is axis.axes.xaxis and isinstance(plain, ticker.ScalarFormatter):
            plain.set_powerlimits((-3, 5))  # Longer labels would run into each other.
        return
    untyped: Any = dates
    locator = untyped.AutoDateLocator(minticks=3, maxticks=8)
    axis.set_major_locator(locator)
    axis.set_major_formatter(untyped.ConciseDateFormatter(locator))


def format_log_axis(axis: Axis) -> None:
    """Label a log axis with plain numbers, and few enough for a panel's width."""
    ticks = ratio_ticks(*axis.get_view_interval())
    axis.set_major_locator(
        ticker.FixedLocator(ticks) if len(ticks) <= 6 else ticker.LogLocator(numticks=6)
    )
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_formatter(ticker.NullFormatter())


def ratio_ticks(low: float, high: float) -> list[float]:
    """Round numbers that are spread about evenly on a log axis."""
    decades = math.log10(high) - math.log10(low)
    if decades < 0.8:
        locator: ticker.Locator = ticker.MaxNLocator(8, steps=[1, 2, 2.5, 5, 10])
    else:
        multiples = (1, 2, 5) if decades < 2.6 else (1, 3) if decades < 4 else (1,)
        locator = ticker.LogLocator(subs=multiples, numticks=9)
    return [float(tick) for tick in locator.tick_values(low, high) if low <= tick <= high]
