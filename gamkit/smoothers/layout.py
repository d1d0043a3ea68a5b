"""Giving smoothers their grids, and refining a grid that a fit shows to be too coarse."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.errors import GamError, LimitError, blaming
from gamkit.grid.grids import Axis, Grid, ProductGrid, RoundedGrid, RowGrid, ScatteredGrid
from gamkit.grid.histogram import Histogram, histograms
from gamkit.grid.partitions import InMemory, Partitions
from gamkit.grid.warp import Warp
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.nodes import Nodes, Period, Resolution
from gamkit.smoothers.operator import Operator

_FEW_TIED_VALUES = 1200
_ROWS_PER_TIED_VALUE = 100
_MOST_COMBINATIONS = 2**20
_MOST_PARTS = 45
_MOST_NODES_PER_ROW = 1.5
"""Of a surface. A scattered node costs more than one of a grid."""
_LEAST_CAPPED_GAIN = 1.1
"""A grid is refined only if its limit lets it grow by at least this factor."""


def wrapped(x: Sequence[Floats], period: Period) -> Sequence[Floats]:
    """The predictors as a smoother sees them: within one period if it is cyclic."""
    if period is None:
        return x
    axes = zip(x, period if isinstance(period, tuple) else [period] * len(x), strict=True)
    return [column if own is None else _within_period(column, own) for column, own in axes]


def _within_period(x: Floats, period: float) -> Floats:
    # Rounding makes x and x + period one value even where the sum was inexact.
    cycles = np.rint(x / period * 2.0**34) / 2.0**34
    return np.asarray((cycles - np.floor(cycles)) * period)


def stacked(x: Sequence[Floats]) -> Floats:
    """Shape (n,) for one predictor, (n, d) for d."""
    return x[0] if len(x) == 1 else np.column_stack(x)


@dataclass(frozen=True)
class Layout:
    """One term's grid, with what is needed to refine it."""

    grid: Grid
    histograms: tuple[Histogram, ...]
    resolution: Resolution
    exact: bool = False
    """Whether the user asked for `exact=True`."""
    warp: Warp | None = None

    @property
    def low(self) -> Floats:
        return np.array([histogram.values[0] for histogram in self.histograms])

    @property
    def high(self) -> Floats:
        return np.array([histogram.values[-1] for histogram in self.histograms])

    def nodes(self, counts: Floats) -> Nodes:
        grid = self.grid
        axes = tuple(axis.nodes for axis in grid.axes) if isinstance(grid, ProductGrid) else None
        return Nodes(grid.points, counts, grid.exact, self.histograms, axes)

    def refined(
        self, fits: Sequence[tuple[Operator, NodeCurve]], scale: float, least: int = 1
    ) -> Layout | None:
        """A finer layout if any of the `fits` on this grid needs one and it is allowed.

        Each cell is cut into `least` parts or more.
        """
        if isinstance(self.grid, RoundedGrid):
            needed = defaults.ROUNDED_NODES_PER_DF * max(operator.df for operator, _ in fits)
            if needed <= len(self.grid.points):
                return None
            return replace(self, grid=_rounded(self.histograms[0], math.ceil(3 * needed)))
        if not isinstance(self.grid, ProductGrid) or self.grid.exact:
            return None
        parts = [np.full(size - 1, float(least)) for size in self.grid.shape]
        for operator, curve in fits:
            for k, axis in enumerate(self.grid.axes):
                if not axis.exact:
                    own = _parts_needed(operator, curve, scale, k)
                    first = np.searchsorted(
                        axis.nodes,
                        operator.nodes.points.T[k].min()
                        if len(parts) > 1
                        else operator.nodes.points[0],
                    )
                    cells = slice(first, first + len(own))
                    parts[k][cells] = np.maximum(parts[k][cells], own)
        growth = math.prod(part.sum() + 1 for part in parts) / max(self.resolution.most, 1)
        if growth > 1:
            shrink = growth ** (-1 / len(parts))
            parts = [np.maximum(np.floor(part * shrink), 1) for part in parts]
        gain = math.prod(part.mean() for part in parts if len(part))
        if gain <= (_LEAST_CAPPED_GAIN if growth > 1 else 1):
            return None
        axes = []
        for axis, part, histogram in zip(self.grid.axes, parts, self.histograms, strict=True):
            few_values = histogram.complete and len(histogram.values) <= 2 * part.sum()
            few_values &= len(parts) == 1 and len(histogram.values) <= self.resolution.most
            if few_values:
                axes.append(Axis(histogram.values, exact=True))
            else:
                axes.append(
                    axis.subdivided(part) if len(parts) > 1 else axis.following(histogram, part)
                )
        finer = ProductGrid(tuple(axes))
        is_new = finer.exact or finer.shape != self.grid.shape
        resolution = self.resolution
        if growth > 1 and len(axes) > 1:  # It would creep up to its limit, a whole fit at a time.
            resolution = replace(resolution, most=min(math.prod(finer.shape), resolution.most))
        return replace(self, grid=finer, resolution=resolution) if is_new else None


def _parts_needed(operator: Operator, curve: NodeCurve, scale: float, axis: int) -> Floats:
    """How many parts each cell along `axis` needs. A chord's error falls as 1/parts²."""
    nodes = operator.nodes
    assert nodes.axes is not None
    shape = [len(along) for along in nodes.axes]
    position = np.moveaxis(np.arange(len(nodes)).reshape(shape), axis, 0)
    below, above = position[:-1].ravel(), position[1:].ravel()
    values, influence = curve(nodes.points), operator.influence
    se = np.sqrt(scale * np.abs(np.minimum(influence[below], influence[above]))) + 1e-300
    # A row inside a cell gives a share of itself to both ends.
    shared = nodes.counts % 1 != 0
    has_rows = shared[below] & shared[above]

    def at(share: float) -> Floats:
        return curve((1 - share) * nodes.points[below] + share * nodes.points[above])

    def chord_excess(start: Floats, middle: Floats, end: Floats) -> Floats:
        errors = np.abs(middle - (start + end) / 2) * has_rows / se
        worst = errors.reshape(shape[axis] - 1, -1).max(axis=1)
        return np.asarray(worst / defaults.CHORD_ERRORS[len(shape)])

    excess = chord_excess(values[below], at(0.5), values[above])
    crowding = operator.crowding() * has_rows if len(shape) == 1 else np.zeros(1)
    if max(excess.max(), crowding.max()) <= 1:
        return np.ones(len(excess))
    # In a long cell, most of the bend may be near one end.
    first = chord_excess(values[below], at(1 / 8), at(1 / 4))
    last = chord_excess(at(3 / 4), at(7 / 8), values[above])
    excess = np.maximum(excess, 16 * np.maximum(first, last))
    # A refit is expensive, so one is made to do with room to spare.
    return np.asarray(
        np.clip(np.ceil(np.maximum(np.sqrt(3 * excess), 2 * crowding)), 1, _MOST_PARTS)
    )


def lay_out(
    smoothers: Sequence[NodeSmoother],
    labels: Sequence[str],
    data: Partitions[Sequence[Sequence[Floats]]],
    n_predictors: Sequence[int],
    n_rows: int,
    exact: bool,
    known: Sequence[Histogram] = (),
) -> list[Layout]:
    """A layout for each smoother. A piece of `data` holds each smoother's `wrapped` predictors.

    Their histograms are found unless they are `known`.
    """
    resolutions = []
    for smoother, label, count in zip(smoothers, labels, n_predictors, strict=True):
        with blaming(label):
            resolutions.append(_resolution(smoother, count, exact, isinstance(data, InMemory)))
    complete = [
        k == count - 1 if resolution.placement == "groups" else resolution.placement != "grid"
        for resolution, count in zip(resolutions, n_predictors, strict=True)
        for k in range(count)
    ]
    columns = data.map(lambda piece: [column for term in piece for column in term])
    found = iter(known or histograms(columns, n_rows, complete))
    layouts = []
    for term, resolution in enumerate(resolutions):
        own = tuple(next(found) for _ in range(n_predictors[term]))
        with blaming(labels[term]):
            grid = _grid(smoothers[term], resolution, own, data, term, n_rows)
        layouts.append(Layout(grid, own, resolution, exact))
    return layouts


def no_finer_than_rows(
    layouts: Sequence[Layout], data: Partitions[Sequence[Sequence[Floats]]], n_rows: int
) -> list[Layout]:
    """A refined surface's grid that has outgrown the rows gives way to a node at each."""

    def has_outgrown(layout: Layout) -> bool:
        grid, most = layout.grid, layout.resolution.most_exact or n_rows
        if not isinstance(grid, ProductGrid) or grid.exact or len(grid.axes) == 1:
            return False
        return n_rows <= min(math.prod(grid.shape) / _MOST_NODES_PER_ROW, most)

    return [
        replace(each, grid=_scattered(data, k))
        if isinstance(data, InMemory) and has_outgrown(each)
        else each
        for k, each in enumerate(layouts)
    ]


def _resolution(smoother: NodeSmoother, count: int, exact: bool, in_memory: bool) -> Resolution:
    if count > smoother.most_predictors:
        raise GamError(
            f"{type(smoother).__name__} takes at most {smoother.most_predictors} predictor(s), "
            f"not {count}. Splines take two, and loess three."
        )
    resolution = smoother.resolution(count)
    if exact and resolution.placement in ("grid", "rounded"):
        resolution = replace(resolution, placement="distinct")
    if resolution.placement != "grid" and not in_memory and not smoother.is_random:
        raise GamError(
            "This term needs all its rows in one place, so it cannot be fitted to partitioned "
            "data. Use a spline, loess or kernel without exact=True, or compute() the frame."
        )
    return resolution


def _grid(
    smoother: NodeSmoother,
    resolution: Resolution,
    distributions: tuple[Histogram, ...],
    data: Partitions[Sequence[Sequence[Floats]]],
    term: int,
    n_rows: int,
) -> Grid:
    _require_spread(distributions)
    if resolution.placement == "groups":
        return ProductGrid((Axis(distributions[-1].values, exact=True),))
    single = len(distributions) == 1
    if resolution.placement == "grid" and not (single and _is_tied(distributions[0], n_rows)):
        size = resolution.per_axis
        if single:  # More rows mean smaller errors, which the grid has to stay well within.
            size = round(
                max(
                    size,
                    Resolution.per_axis * min(n_rows / 1e5, 100) ** 0.2,
                    10 * (smoother.df or 0),
                )
            )
        sizes = [min(size, resolution.most)] * len(distributions)
        if resolution.grows:
            for_rows = size * min(max(n_rows / 2000, 1) ** 0.15, 1.8)
            sizes = [round(for_rows * (1 + _empty_share(each))) for each in distributions]
        axes = zip(distributions, sizes, strict=True)
        grid = ProductGrid(tuple(Axis.over(each, count, tails=single) for each, count in axes))
        if not (single or grid.exact) and resolution.most_exact is None:
            occupied = _combinations(distributions, data, term)
            if occupied is not None and len(occupied) <= 3 * math.prod(grid.shape):
                return ScatteredGrid(occupied)
        if single or math.prod(grid.shape) < n_rows or not isinstance(data, InMemory):
            return grid
    if resolution.placement == "rounded":
        return _rounded(distributions[0], defaults.ROUNDED_NODES)
    if resolution.placement == "rows":
        return RowGrid(_gathered(data, term))
    distinct: Grid = (
        ProductGrid((Axis(distributions[0].values, exact=True),))
        if single
        else _scattered(data, term)
    )
    if resolution.most_exact is not None and len(distinct.points) > resolution.most_exact:
        raise LimitError(
            f"exact=True takes quadratic time for this smoother, so it is limited to "
            f"{resolution.most_exact:,} distinct values; there are {len(distinct.points):,}. "
            "Leave it off: the default is within 0.1 standard error of the exact fit."
        )
    return distinct


def _rounded(histogram: Histogram, size: int) -> Grid:
    """About `size` nodes, unless a node at each distinct value would take few more."""
    axis = Axis.over(histogram, size)
    return ProductGrid((axis,)) if axis.exact else RoundedGrid(axis.nodes)


def _combinations(
    distributions: tuple[Histogram, ...], data: Partitions[Sequence[Sequence[Floats]]], term: int
) -> Floats | None:
    """The distinct rows of several predictors, if each has few enough values for a tally."""
    axes = [each.values for each in distributions]
    shape = tuple(map(len, axes))
    if not all(each.complete for each in distributions) or math.prod(shape) > _MOST_COMBINATIONS:
        return None
    every = ProductGrid(tuple(Axis(values, exact=True) for values in axes))
    counts = data.total(
        lambda piece: every.basis(piece[term]).collect(np.ones(len(piece[term][0])))
    )
    places = np.nonzero(counts.reshape(shape))
    return np.column_stack([values[place] for values, place in zip(axes, places, strict=True)])


def _empty_share(histogram: Histogram) -> float:
    """The share of the range that lies in wide gaps between clusters of rows."""
    gaps = np.diff(histogram.values) / np.ptp(histogram.values)
    below = np.cumsum(histogram.counts)[:-1] / histogram.counts.sum()
    return float(gaps[(gaps > 0.03) & (np.abs(below - 0.5) < 0.49)].sum())


def _is_tied(histogram: Histogram, n_rows: int) -> bool:
    """Whether there are so few distinct values that each can be a node."""
    most = min(_FEW_TIED_VALUES, n_rows / _ROWS_PER_TIED_VALUE)
    return histogram.complete and len(histogram.values) <= most


def _require_spread(distributions: tuple[Histogram, ...]) -> None:
    for histogram in distributions:
        low, high = histogram.values[[0, -1]]
        if low == high:
            raise GamError(f"The predictor is always {low:g}, so there is nothing to smooth.")
        if not 1e-60 < high / 2 - low / 2 < 1e60:
            raise GamError(f"The predictor runs from {low:g} to {high:g}. Please rescale it.")


def _scattered(data: Partitions[Sequence[Sequence[Floats]]], term: int) -> Grid:
    return ScatteredGrid(np.unique(_gathered(data, term), axis=0))


def _gathered(data: Partitions[Sequence[Sequence[Floats]]], term: int) -> Floats:
    return data.total(lambda piece: stacked(piece[term]), lambda a, b: np.concatenate([a, b]))
