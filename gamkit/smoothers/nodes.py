"""The nodes that a built-in smoother is given, and the resolution that it asks for."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from gamkit.arrays import Floats
from gamkit.grid.grids import Axis, ProductGrid
from gamkit.grid.histogram import Histogram
from gamkit.grid.warp import Warp

Period: TypeAlias = float | tuple[float | None, ...] | None
"""The length of a curve's cycle, or that of each axis of a surface; `None` if there is none."""


@dataclass(frozen=True)
class Nodes:
    """The points at which a smoother is given a response and a weight.

    A node's response is the weighted mean of its rows, and its weight is their sum. Nodes in a
    gap of the data have no rows and no weight; their response is finite but means nothing.
    """

    points: Floats
    """Shape (m,) and increasing, or (m, d)."""
    counts: Floats
    """The rows at each node; fractional where rows are shared between nodes."""
    exact: bool
    """Whether every row lies on a node."""
    histograms: tuple[Histogram, ...]
    """The distribution of each predictor over the rows, in more detail than the nodes give."""
    axes: tuple[Floats, ...] | None = None
    """If the nodes are a full product grid (last axis fastest), its axes."""
    is_guarded: bool = False
    """Whether to avoid interpolating an isolated row: in local scoring, or beside other smooths."""
    period: Period = None
    """The smoother's period. A trend has no slope along a cyclic axis."""
    warp: Warp | None = None
    """The compressed scale, if any, on which curves are to be smooth and lines straight."""
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """Where a smoother may keep, between scoring steps, what does not depend on the weights."""

    def __len__(self) -> int:
        return len(self.points)

    @property
    def n_predictors(self) -> int:
        return 1 if self.points.ndim == 1 else int(self.points.shape[1])

    @cached_property
    def n_rows(self) -> int:
        return round(float(self.counts.sum()))

    @property
    def compressed(self) -> Nodes:
        """The same nodes on the scale of the `warp`."""
        return self if self.warp is None else self._warped

    @cached_property
    def _warped(self) -> Nodes:
        assert self.warp is not None
        points, (histogram,) = self.warp.distinct(self.points), self.histograms
        histogram = replace(histogram, values=self.warp.distinct(histogram.values))
        axes = None if self.axes is None else (points,)
        return replace(self, points=points, histograms=(histogram,), axes=axes, warp=None)

    def quadrature(self, weights: Floats, count: int) -> tuple[Floats, Floats]:
        """About `count` points and their weights, to stand for the nodes in a smooth sum."""
        used = weights > 0
        points, weights = self.points[used], weights[used]
        if len(points) <= count:
            return points, weights
        if self.n_predictors > 1:
            through = np.cumsum(weights)
            # Steps of the golden ratio do not fall in with the rows of a grid.
            chosen = np.searchsorted(through, np.arange(1, count + 1) * 0.618034 % 1 * through[-1])
            return points[chosen], np.full(count, through[-1] / count)
        if ("quadrature", count) not in self.memo:
            self.memo["quadrature", count] = ProductGrid((Axis.over(self.histograms[0], count),))
        coarse = self.memo["quadrature", count]
        totals = coarse.basis([np.clip(points, *coarse.points[[0, -1]])]).collect(weights)
        return coarse.points[totals > 0], totals[totals > 0]


@dataclass(frozen=True)
class Resolution:
    """Where a smoother wants its nodes."""

    placement: Literal["grid", "distinct", "rounded", "rows", "groups"] = "grid"
    """On a grid that is refined as needed, at each distinct value, likewise once very many have
    been rounded, at each row in data order, or at each value of the last predictor, which numbers
    groups."""
    per_axis: int = 200
    """The size of the first grid."""
    most: int = 30_000
    """The size past which the grid is not refined."""
    most_exact: int | None = None
    """The limit on distinct values under `exact=True`, if that costs more than linear time."""
    grows: bool = False
    """Whether a surface's first grid grows with the rows, and with gaps in the data."""
