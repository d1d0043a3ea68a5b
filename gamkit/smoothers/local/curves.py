"""The curves of a local polynomial fit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats, Mask
from gamkit.errors import GamError
from gamkit.grid.grids import Axis, locate
from gamkit.smoothers.curves import NodeCurve, Piecewise
from gamkit.smoothers.local.fit import LocalFit
from gamkit.smoothers.local.lattice import Lattice, LatticeSurface
from gamkit.smoothers.local.space import distinct_rows
from gamkit.smoothers.tabulation import Tabulated

_MANY_POINTS = 10_000
_FEW_NODES = 1000
_TABLE_ERROR = 1e-8
"""As a share of the curve's range."""
_LATTICES = {2: (48, 10, 200), 3: (12, 4, 32)}
"""By the number of axes, the cells along each: at least, in a window's width, and at most.

An `exact` surface has twice as many.
"""
_MOST_BASIS_CELLS = 100
"""For the many surfaces that make up a standard error, which need less precision."""
_GRADING = 0.15
"""How much longer a cell may be than its neighbour. A cubic swings across cells that differ."""
_WITHIN_A_GAP = np.sin(np.linspace(0, np.pi / 2, 16, endpoint=False)) ** 2
_DAMPING = 1e-3
"""Keeps a lattice from swinging in order to pass through rows that lie very close together."""


@dataclass(frozen=True)
class LocalCurve(NodeCurve):
    """A polynomial is fitted at each point, and gives the value and the derivatives there."""

    fit: LocalFit
    response: Floats

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        if derivative and x.ndim > 1:
            raise GamError("Derivatives are for smooths of one predictor.")
        return self._evaluate(x, derivative, 0)

    def slope(self, x: Floats, axis: int) -> Floats:
        if self.fit.degree == 0:
            return np.zeros((len(x), *self.response.shape[1:]))
        return self._evaluate(x, 1, axis)

    def tabulated(self, low: Floats, high: Floats, *, exact: bool = False) -> NodeCurve:
        points, exact = self.fit.sites.points, exact and self.response.ndim == 1
        if points.ndim == 1:
            direct = LocalCurve(self.fit, self.response)
            return Tabulated.of(direct, points, self.fit.widths, (low, high), exact=exact)
        n_cells, per_width, most = (count * (1 + exact) for count in _LATTICES[len(low)])
        if self.response.ndim > 1:
            most = min(most, _MOST_BASIS_CELLS)
        spacings = self.fit.widths(points) * self.fit.sites.units[:, None] / per_width
        sides = zip(points.T, spacings, np.column_stack([low, high]), strict=True)
        axes = tuple(_vertices(*side, n_cells, most) for side in sides)
        return _OnLattice(self, Lattice(axes))

    @cached_property
    def _tables(self) -> dict[Any, Any]:
        return {}

    def _evaluate(self, x: Floats, derivative: int, axis: int) -> Floats:
        sample = x[:: 1 + len(x) // (4 * _MANY_POINTS)]
        worth_a_table = x.ndim == self.response.ndim == 1 and len(self.response) <= _FEW_NODES
        if not (worth_a_table and len(x) > _MANY_POINTS and len(pd.unique(sample)) > _MANY_POINTS):
            return self._direct(x, derivative, axis)
        if derivative not in self._tables:
            self._tables[derivative] = self._checked_table(derivative)
        table, is_accurate = self._tables[derivative]
        values: Floats = table(x)
        rest = np.flatnonzero(~is_accurate[locate(x, table.breaks, fractions=False)[0]])
        values[rest] = self._direct(x[rest], derivative)
        return values

    def _direct(self, x: Floats, derivative: int = 0, axis: int = 0) -> Floats:
        points, position = distinct_rows(x)
        blocks = self.fit.products(points, derivative, axis)
        return self.fit.smooth(blocks, len(points), self.response)[position]

    def _pieces(self, starts: Floats, widths: Floats, order: int, derivative: int) -> Floats:
        """In each cell, the polynomial through `order` + 1 evenly spaced values of the fit."""
        steps = np.arange(order + 1) / order
        values = self._direct((starts[:, None] + widths[:, None] * steps).ravel(), derivative)
        values = values.reshape(len(widths), order + 1, -1)
        coefficients = np.zeros((len(widths), 4, values.shape[2]))
        rises = values - values[:, :1]
        coefficients[:, : order + 1] = np.linalg.inv(np.vander(steps, increasing=True)) @ rises
        coefficients[:, 0] = values[:, 0]
        coefficients /= (widths[:, None] ** np.arange(4))[:, :, None]
        return coefficients.reshape(-1, 4, *self.response.shape[1:])

    def _checked_table(self, derivative: int) -> tuple[Piecewise, Mask]:
        """Cubics on cells that are cut to match the fit, and a mask of the cells that do."""
        sites, period = self.fit.sites.points, self.fit.sites.period
        low, high = sites[[0, -1]] if period is None else (0, period)
        breaks = np.union1d(np.linspace(low, high, 1500), sites[(low < sites) & (sites < high)])
        coefficients, is_accurate = np.zeros((len(breaks) - 1, 4)), np.zeros(len(breaks) - 1, bool)
        for parts in (1, 5, 5, 5):
            cuts = np.where(is_accurate | (np.diff(breaks) < 1e-11 * np.abs(breaks[1:])), 1, parts)
            breaks = Axis(breaks, exact=False).subdivided(cuts).nodes
            coefficients, is_accurate = (
                np.repeat(coefficients, cuts, axis=0),
                np.repeat(is_accurate, cuts),
            )
            if is_accurate.all():
                break
            starts, widths = breaks[:-1][~is_accurate], np.diff(breaks)[~is_accurate]
            coefficients[~is_accurate] = self._pieces(starts, widths, 3, derivative)
            probes = (starts[:, None] + widths[:, None] * [0.13, 0.87]).ravel()
            errors = Piecewise(breaks[:-1], coefficients)(probes) - self._direct(probes, derivative)
            levels = np.quantile(coefficients[:, 0], [0.1, 0.9])
            allowed = _TABLE_ERROR * np.ptp(levels) + 1e-13 * np.abs(levels).max()
            is_accurate[~is_accurate] = np.abs(errors).reshape(-1, 2).max(axis=1) <= allowed
        # A cell at either end stands for all that lies beyond the sites.
        breaks = np.append(low - (high - low), breaks)
        return Piecewise(breaks, np.pad(coefficients, [(1, 1), (0, 0)])), np.pad(is_accurate, 1)


@dataclass(frozen=True)
class TabulatedCurve(LocalCurve):
    """On a grid in one predictor: polynomials through the fit's own values within each cell."""

    breaks: Floats

    def cubics(self, low: float, high: float) -> Piecewise | None:
        return self._table(0) if self.breaks[0] <= low and high <= self.breaks[-1] else None

    def _table(self, derivative: int) -> Piecewise:
        if derivative not in self._tables:
            starts, order = self.breaks[:-1], max(self.fit.degree, 2)
            pieces = self._pieces(starts, np.diff(self.breaks), order, derivative)
            self._tables[derivative] = Piecewise(starts, pieces)
        table: Piecewise = self._tables[derivative]
        return table

    def _evaluate(self, x: Floats, derivative: int, axis: int) -> Floats:
        values = self._table(derivative)(x)
        if len(x) and (x.min() < self.breaks[0] or x.max() > self.breaks[-1]):
            beyond = (x < self.breaks[0]) | (x > self.breaks[-1])
            values[beyond] = self._direct(x[beyond], derivative)
        return values


@dataclass(frozen=True)
class LatticeCurve(LocalCurve):
    """On a grid in several predictors: cubics through the fit's own values at the vertices."""

    lattice: Lattice
    values: Floats

    def _evaluate(self, x: Floats, derivative: int, axis: int) -> Floats:
        if derivative and axis not in self._tables:
            self._tables[axis] = self._direct(self.lattice.points, 1, axis)
        return self.lattice.at(x, self._tables[axis] if derivative else self.values)

    def tabulated(self, low: Floats, high: Floats, *, exact: bool = False) -> NodeCurve:
        return _OnLattice(LocalCurve(self.fit, self.response), self.lattice, self.values)


@dataclass(frozen=True)
class _OnLattice(NodeCurve):
    """A `LatticeSurface` whose values and slopes are each found on first use."""

    source: LocalCurve
    lattice: Lattice
    known_values: Floats | None = None

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        return LatticeSurface(self.lattice, self._values, ())(x, derivative)

    def slope(self, x: Floats, axis: int) -> Floats:
        return LatticeSurface(self.lattice, np.empty(0), self._slopes).slope(x, axis)

    def polynomials(self) -> LatticeSurface:
        return LatticeSurface(self.lattice, self._values, self._slopes)

    @cached_property
    def _values(self) -> Floats:
        """The fit at the vertices, with the least change that makes it exact at the rows."""
        from scipy.sparse.linalg import lsqr

        if self.known_values is not None:
            return self.known_values
        values, rows = self.source(self.lattice.points), self.source.fit.sites.points
        if values.ndim == 1:
            to_rows = self.lattice.matrix(rows)
            errors = self.source(rows) - to_rows @ values
            values += lsqr(to_rows, errors, damp=_DAMPING, atol=1e-8, btol=1e-8, iter_lim=500)[0]
        return values

    @cached_property
    def _slopes(self) -> tuple[Floats, ...]:
        axes = range(len(self.lattice.axes))
        return tuple(self.source.slope(self.lattice.faces(k).points, k) for k in axes)


def _vertices(x: Floats, spacings: Floats, ends: Floats, fewest: int, most: int) -> Floats:
    """Along one axis: as close as each row's spacing at that row, and ever wider away from it.

    If the rows `x` share a few values, those are among the vertices.
    """
    values, position = np.unique(np.append(x, ends), return_inverse=True)
    widest = np.ptp(ends) / fewest
    if len(values) <= min(fewest, len(x) / 2):
        parts = np.maximum(np.ceil(np.diff(values) / widest - 1e-6), 1)
        return Axis(values, exact=False).subdivided(parts).nodes
    own = np.full(len(values), widest)
    np.minimum.at(own, position[: len(x)], spacings)
    # The least of own + _GRADING × distance, over the rows to the left and then to the right.
    along = _GRADING * (values - values[0])
    own = np.minimum.accumulate(own - along) + along
    own = np.minimum.accumulate((own + along)[::-1])[::-1] - along
    gaps = np.diff(values)[:, None]
    offsets = gaps * _WITHIN_A_GAP
    wanted = np.minimum(
        own[:-1, None] + _GRADING * offsets, own[1:, None] + _GRADING * (gaps - offsets)
    )
    points = np.append(values[:-1, None] + offsets, values[-1])
    cells = np.append(
        0, np.cumsum(np.diff(points) / np.clip(wanted.ravel(), 1e-12 * widest, widest))
    )
    count = min(math.ceil(cells[-1] - 1e-6), most)
    return np.unique(np.interp(np.linspace(0, cells[-1], count + 1), cells, points))
