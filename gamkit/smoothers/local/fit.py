"""The local polynomial fit, as weights on the nodes' responses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import GamError
from gamkit.smoothers.local.kernels import KERNELS
from gamkit.smoothers.local.neighbourhoods import Radius
from gamkit.smoothers.local.orthogonal import Window
from gamkit.smoothers.local.space import clusters, distances, distinct_rows

_MOST_PERIODS = 4
"""How many periods a window can reach to either side."""

_BLOCK_ENTRIES = 2**16
_BLOCK_ZEROS = 2**14
"""A block with more zeros than this costs more than two blocks would."""


@dataclass(frozen=True)
class Sites:
    """The nodes that have weight. A cyclic predictor's are repeated in the nearby periods."""

    points: Floats
    weights: Floats
    node: Indices
    n_nodes: int
    units: Floats
    """The length along each axis that counts as a distance of 1."""
    period: float | None

    @classmethod
    def of(cls, points: Floats, weights: Floats, units: Floats, period: float | None) -> Sites:
        node = np.flatnonzero(weights > 1e-200 * weights.max())
        if not node.size:
            raise GamError("No row has any weight, so there is nothing to smooth.")
        if period is None:
            return cls(points[node], weights[node], node, len(points), units, None)
        unrolled = (
            points[node] + period * np.arange(-_MOST_PERIODS, _MOST_PERIODS + 1)[:, None]
        ).ravel()
        node = np.tile(node, 2 * _MOST_PERIODS + 1)
        return cls(unrolled, weights[node], node, len(points), units, period)

    def pooled(self, sides: Floats) -> tuple[Sites, Any]:
        """Merge the sites that share a cube, whose side is at most each one's own of the `sides`.

        A pool lies at its sites' weighted mean. The sparse matrix gives its mean of a response.
        """
        from scipy.sparse import csr_array

        levels = np.floor(np.log2(sides))
        corners = np.floor(
            (self.points - self.points.min(axis=0)) / self.units / 2 ** levels[:, None]
        )
        pool = distinct_rows(np.column_stack([levels, corners]))[1]
        weights = np.bincount(pool, self.weights)
        shares = self.weights / weights[pool]
        means = csr_array((shares, (pool, self.node)), shape=(len(weights), self.n_nodes))
        points = np.column_stack([np.bincount(pool, shares * axis) for axis in self.by_axis])
        return Sites.of(points, weights, self.units, None), means

    @cached_property
    def by_axis(self) -> Matrix:
        """The points, a row for each axis."""
        return np.array(self.points.T, order="C", ndmin=2)


class Block(NamedTuple):
    """Part of the matrix that carries the sites' responses to the fit."""

    rows: Indices
    columns: Any
    matrix: Any
    influence: Floats
    """Σ φₖ(x₀)²/‖φₖ‖²: the share in the fit of a unit of weight at x₀ itself."""


@dataclass(frozen=True)
class LocalFit:
    """Everything that defines a local polynomial fit, except the response."""

    sites: Sites
    radius: Radius
    kernel: str
    degree: int

    def check_derivative(self, derivative: int) -> None:
        if derivative > self.degree:
            raise GamError(
                f"Derivative {derivative} needs a local polynomial of at least that degree, "
                f"not degree={self.degree}."
            )

    def blocks(
        self, x: Floats, derivative: int = 0, axis: int = 0, radii: Floats | None = None
    ) -> Iterator[Block]:
        """The weights in the fit, or in its `derivative` along `axis`, at the points `x`."""
        self.check_derivative(derivative)
        period = self.sites.period
        for window in self.windows(x, radii):
            weights = self.sites.weights[window.columns]
            matrix, influence = window.solved(weights, self.degree, derivative, axis)
            if period is not None and np.ptp(window.sites) > 0.99 * period:
                cycles = window.offsets[0] / period  # So wide a window can meet its own node again.
                again = (np.abs(cycles - cycles.round()) < 1e-13) & (np.abs(cycles) > 0.5)
                influence += (matrix * again) @ (1 / weights)
            yield Block(window.rows, window.columns, matrix, influence)

    def products(
        self, x: Floats, derivative: int = 0, axis: int = 0, radii: Floats | None = None
    ) -> Iterator[Block]:
        """Like `blocks`, but a matrix may be anything that can multiply a response."""
        return self.blocks(x, derivative, axis, radii)

    def smooth(self, blocks: Iterable[Block], size: int, response: Floats) -> Floats:
        """The fit at the `size` points that the `blocks` were made for."""
        at_sites = response[self.sites.node]
        values = np.empty((size, *response.shape[1:]))
        for rows, columns, matrix, _ in blocks:
            values[rows] = matrix @ at_sites[columns]
        return values

    def by_node(self, parts: Iterable[tuple[Indices, Any, Matrix]], size: int) -> Matrix:
        """Assemble blocks over the sites into one matrix over the nodes."""
        whole = np.zeros((size, self.sites.n_nodes))
        for rows, columns, matrix in parts:
            np.add.at(whole, (rows[:, None], self.sites.node[columns]), matrix)
        return whole

    def radii(self, x: Floats) -> Floats:
        kernel, period = KERNELS[self.kernel], self.sites.period
        # A node on a window's edge is to be on the same side of it whatever the rounding.
        nudge = 1 + 1e-10 if kernel.outer == 0 else 1 - 1e-10
        farthest = 1e100 if period is None else _MOST_PERIODS * period / kernel.reach
        return np.asarray(np.minimum(np.maximum(self.radius(x) * nudge, 1e-200), farthest))

    def widths(self, x: Floats) -> Floats:
        """The half-width of each window, on a scale that is the same for every kernel."""
        return self.radii(x) * KERNELS[self.kernel].width

    def extents(self, x: Floats, radii: Floats) -> tuple[Indices, Indices]:
        """For one predictor, the first site in each window and the first beyond it."""
        points, reach = self.sites.points, radii * KERNELS[self.kernel].reach
        return np.searchsorted(points, x - reach, "right"), np.searchsorted(points, x + reach)

    def windows(self, x: Floats, radii: Floats | None = None) -> Iterator[Window]:
        """The kernel round each x. Any `radii` that are given replace the fit's own."""
        if not len(x):
            return iter(())
        radii = self.radii(x) if radii is None else radii
        return (self._on_a_line if x.ndim == 1 else self._in_space)(x.astype(float), radii)

    def _on_a_line(self, x: Floats, radii: Floats) -> Iterator[Window]:
        """A window too empty for a slope is replaced by interpolation between the nearest sites."""
        kernel, points = KERNELS[self.kernel], self.sites.points
        first, end = self.extents(x, radii)
        too_few = end - first <= min(self.degree, 1)
        if too_few.any():
            yield from self._interpolating(x, np.flatnonzero(too_few)[np.argsort(x[too_few])])
        order = np.lexsort((first, np.frexp((end - first) // 64)[1]))  # Like windows together.
        order = order[~too_few[order]]
        for rows in _runs(order, first[order], end[order]):
            columns = slice(first[rows].min(), end[rows].max())
            centres, sites = x[rows], points[columns]
            reach = first[rows] - columns.start, end[rows] - columns.start
            heights = kernel.around(centres, radii[rows], sites, *reach)
            yield Window(rows, columns, centres[None], sites[None], *reach, heights)

    def _interpolating(self, x: Floats, order: Indices) -> Iterator[Window]:
        points = self.sites.points
        below = np.searchsorted(points[1:-1], x[order], side="right")
        for part in _runs(np.arange(len(order)), below, below + 2):
            rows, columns = order[part], slice(below[part[0]], below[part[-1]] + 2)
            position = np.arange(len(points))[columns]
            if self.degree:
                kernel = np.abs(position - below[part, None] - 0.5) < 1.0
            else:
                place = np.interp(x[rows], points[columns], position)
                tent = np.maximum(1 - np.abs(position - place[:, None]), 0)
                kernel = tent * np.interp(place, position, self.sites.weights[columns])[:, None]
                kernel /= self.sites.weights[columns]
            yield self._window(x, rows, columns, kernel.astype(float))

    def _in_space(self, x: Matrix, radii: Floats) -> Iterator[Window]:
        """An empty window is widened to twice the distance of the nearest site."""
        kernel, units = KERNELS[self.kernel], self.sites.units
        sites, centres = self.sites.by_axis / units[:, None], x / units
        for group in clusters(centres):
            # No site beyond these can be in a window, even a widened one.
            middle = centres[group].mean(axis=0, keepdims=True)
            away, spread = distances(middle, sites)[0], distances(middle, centres[group].T).max()
            bound = max(radii[group].max() * kernel.reach, 2 * (away.min() + spread)) + spread
            near = np.flatnonzero(away <= bound * (1 + 1e-9))
            apart = distances(centres[group], sites.take(near, axis=1))
            nearest, reach = apart.min(axis=1), radii[group] * kernel.reach
            reach = np.where(nearest < reach * (1 - 1e-12), reach, 2 * nearest)
            inside = apart < reach[:, None]
            size = 1 + _BLOCK_ENTRIES // np.count_nonzero(inside[0])
            for start in range(0, len(group), size):
                part = slice(start, start + size)
                rows, columns = group[part], np.flatnonzero(inside[part].any(axis=0))
                scaled = apart[part].take(columns, axis=1) * (kernel.reach / reach[part, None])
                yield self._window(x, rows, near[columns], kernel.profile(scaled))

    def _window(self, x: Floats, rows: Indices, columns: slice | Indices, kernel: Matrix) -> Window:
        centres = np.array(x[rows].T, order="C", ndmin=2)
        sites = np.ascontiguousarray(self.sites.by_axis[:, columns])
        first = np.zeros(len(rows), np.intp)
        return Window(rows, columns, centres, sites, first, first + sites.shape[1], kernel)


def _runs(rows: Indices, first: Indices, end: Indices) -> Iterator[Indices]:
    """Cut `rows`, whose windows run from `first` to `end`, into blocks that fit the cache."""
    start = 0
    while start < len(rows):
        part = slice(start, start + _BLOCK_ENTRIES // (end[start] - first[start]) + 4)
        widths = np.maximum.accumulate(end[part]) - np.minimum.accumulate(first[part])
        entries = widths * np.arange(1, len(widths) + 1)
        zeros = entries - np.cumsum(end[part] - first[part])
        count = max(int(np.count_nonzero((entries < _BLOCK_ENTRIES) & (zeros < _BLOCK_ZEROS))), 4)
        yield rows[start : start + count]
        start += count
