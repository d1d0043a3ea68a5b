"""Piecewise cubics in place of a curve that is worked out afresh from the rows at each point.

A model predicts from these tables, so that its saved file needs no rows to predict the same. They
pass through the curve at the nodes, which keeps the fitted values. But they break only where the
range has been halved, so the nodes themselves are not among the numbers that define them.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError
from gamkit.smoothers.curves import NodeCurve, Piecewise

_FEWEST_CELLS = 64
_MOST_HALVINGS = 48
_ALL_NODES = 2000
"""The table interpolates all nodes up to this many. Of more, it interpolates about as many, or
`_NODES_PER_WIDTH`."""
_NODES_PER_WIDTH = 16
_TOLERANCE, _EXTRA_CELLS = 2e-4, 2**11
"""The error allowed, as a share of the curve's range, and how many cells may be added for it."""
_EXACT_TOLERANCE, _EXACT_EXTRA_CELLS = 1e-9, 2**14
_BASIS_TOLERANCE, _BASIS_EXTRA_CELLS, _BASIS_NODES = 4e-3, 2**8, 2**8
"""Curves side by side are the basis of a standard error, which needs fewer digits. Its table meets
the nodes only if they are few."""
_SAME_POINT = 1e-6
"""As a share of a cell. Interpolating at two points any nearer would magnify rounding errors."""


@dataclass(frozen=True)
class Tabulated(NodeCurve):
    """`source` from `low` to `high`. The table of each derivative is made on first use."""

    source: NodeCurve
    nodes: Floats
    """Increasing points at which the tables equal the source."""
    low: float
    high: float
    exact: bool

    @classmethod
    def of(
        cls,
        source: NodeCurve,
        nodes: Floats,
        widths: Callable[[Floats], Floats],
        ends: tuple[Floats, Floats],
        *,
        exact: bool,
    ) -> Tabulated:
        """`widths` gives the distance over which the source can change, at each point."""
        low, high = float(ends[0][0]), float(ends[1][0])
        nodes = nodes[(low <= nodes) & (nodes <= high)]
        if len(nodes) > _ALL_NODES and not exact:
            steps = np.diff(nodes) / widths(nodes[1:]) * _NODES_PER_WIDTH + _ALL_NODES / len(nodes)
            passed = np.floor(np.cumsum(np.minimum(steps, 1)))
            nodes = nodes[np.append(True, np.diff(passed, prepend=0) > 0)]
        return cls(source, nodes, low, high, exact)

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        return self._table(derivative)(x)

    def add_to(self, out: Floats, x: Floats) -> None:
        self._table(0).add_to(out, x)

    def slope(self, x: Floats, axis: int) -> Floats:
        return self._end_slopes[(x > self.low).astype(np.intp)]

    def cubics(self, low: float, high: float) -> Piecewise:
        return self._table(0)

    def polynomials(self) -> Piecewise:
        derivatives = []
        with suppress(GamError):  # The source refuses the first derivative that it does not have.
            for order in (1, 2, 3):
                derivatives.append(self._table(order))
        return replace(self._table(0), derivatives=tuple(derivatives), end_slopes=self._end_slopes)

    @cached_property
    def _end_slopes(self) -> Floats:
        return self.source.slope(np.array([self.low, self.high]), 0)

    @cached_property
    def _tables(self) -> dict[int, Piecewise]:
        return {}

    def _table(self, derivative: int) -> Piecewise:
        if derivative not in self._tables:
            nodes, most_nodes = self.nodes, 2.0
            limits = (
                (_EXACT_TOLERANCE, _EXACT_EXTRA_CELLS) if self.exact else (_TOLERANCE, _EXTRA_CELLS)
            )
            if self.source(np.empty(0)).ndim > 1:
                limits = _BASIS_TOLERANCE, _BASIS_EXTRA_CELLS
                if len(nodes) > _BASIS_NODES:
                    nodes, most_nodes = nodes[:0], 2 * len(nodes) / _FEWEST_CELLS
            breaks = halved(self.low, self.high, self.nodes, _FEWEST_CELLS, most_nodes)
            self._tables[derivative] = _interpolant(
                lambda x: self.source(x, derivative), breaks, nodes, *limits
            )
        return self._tables[derivative]


def halved(low: float, high: float, nodes: Floats, n_cells: int, most_nodes: float) -> Floats:
    """Breaks of `n_cells` equal cells, halved until none holds over `most_nodes` of the `nodes`."""
    breaks = np.unique(np.linspace(low, high, n_cells + 1))
    for _ in range(_MOST_HALVINGS):
        first, stop = _inside(nodes, breaks[:-1], breaks[1:])
        full = np.flatnonzero(stop - first > most_nodes)
        if not full.size:
            break
        breaks = np.union1d(breaks, (breaks[full] + breaks[full + 1]) / 2)
    return breaks


def _inside(nodes: Floats, starts: Floats, stops: Floats) -> tuple[Floats, Floats]:
    """The first node in each cell and the first beyond it, not counting those on its ends."""
    margins = _SAME_POINT * (stops - starts)
    first = np.searchsorted(nodes, starts + margins, "right")
    return first, np.maximum(np.searchsorted(nodes, stops - margins), first)


def _interpolant(
    function: Callable[[Floats], Floats],
    breaks: Floats,
    nodes: Floats,
    tolerance: float,
    spare: int,
) -> Piecewise:
    """Cubics through each cell's ends and nodes. The cells with the largest errors are halved."""
    starts, stops = breaks[:-1], breaks[1:]
    kept_starts, kept_coefficients, allowed = [], [], None
    for remaining in range(_MOST_HALVINGS, -1, -1):
        widths = stops - starts
        x = _sample_points(nodes, starts, stops)
        distinct, position = np.unique(x, return_inverse=True)
        found = function(distinct)
        values = found.reshape(len(distinct), -1)[position.reshape(x.shape)]
        powers, errors = _through((x - starts[:, None]) / widths[:, None], values)
        if allowed is None:
            # The quantiles keep a wild tail from loosening the tolerance for the rest.
            limits = np.quantile(values[:, 0], [0.05, 0.95], axis=0)
            allowed = tolerance * np.ptp(limits, axis=0) + 1e-12 * np.abs(limits).max() + 1e-300
        excess = (errors / allowed).max(axis=1)
        failing = np.flatnonzero(excess > 1)
        split = np.zeros(len(starts), bool)
        split[failing[np.argsort(-excess[failing], kind="stable")[:spare]]] = True
        # A jump between two close nodes makes a cubic swing, which must be mended at any cost.
        split |= (errors > np.ptp(values, axis=1) + allowed).any(axis=1)
        split &= (widths > 1e-12 * np.maximum(np.abs(starts), np.abs(stops))) & (remaining > 0)
        spare = max(spare - int(split.sum()), 0)
        kept_starts.append(starts[~split])
        kept_coefficients.append((powers / (widths[:, None] ** np.arange(4))[..., None])[~split])
        if not split.any():
            break
        middles = (starts[split] + stops[split]) / 2
        starts, stops = np.append(starts[split], middles), np.append(middles, stops[split])
    starts = np.concatenate(kept_starts)
    order = np.argsort(starts)
    coefficients = np.concatenate(kept_coefficients)[order]
    return Piecewise(starts[order], coefficients.reshape(len(order), 4, *found.shape[1:]))


def _sample_points(nodes: Floats, starts: Floats, stops: Floats) -> Matrix:
    """For each cell: its start, two inner points, its end, and a point at which to check them.

    The inner points are the cell's nodes, as far as it has any.
    """
    first, stop = _inside(nodes, starts, stops)
    padded, third = np.append(nodes, 0.0), (stops - starts) / 3
    one = np.where(stop > first, padded[first], starts + third)
    spare = np.where(one - starts < stops - one, one + stops, starts + one) / 2
    has_two = (stop > first) & (padded[stop - 1] - one > _SAME_POINT * third)
    points = np.sort([starts, one, np.where(has_two, padded[stop - 1], spare), stops], axis=0).T
    rows, widest = np.arange(len(points)), np.diff(points).argmax(axis=1)
    return np.column_stack([points, (points[rows, widest] + points[rows, widest + 1]) / 2])


def _through(t: Matrix, values: Floats) -> tuple[Floats, Matrix]:
    """The cubics in t through each row's first four points, and their errors at the fifth.

    They come from Newton's divided differences. Points that have merged in rounding add nothing.
    """
    t, newton = t[:, :, None], values[:, :4].copy()
    for order in (1, 2, 3):
        runs = t[:, order:4] - t[:, : 4 - order]
        newton[:, order:] = np.diff(newton[:, order - 1 :], axis=1) / np.where(runs, runs, np.inf)
    for order in (2, 1):
        for power in range(order, 3):
            newton[:, power] -= t[:, order] * newton[:, power + 1]
    predicted = (newton * t[:, 4:] ** np.arange(4)[:, None]).sum(axis=1)
    return newton, np.abs(predicted - values[:, 4])
