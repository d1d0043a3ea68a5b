"""A local polynomial fit as an operator on the nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Matrix
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.local.curves import LatticeCurve, LocalCurve, TabulatedCurve
from gamkit.smoothers.local.fit import Block, LocalFit
from gamkit.smoothers.local.lattice import Lattice
from gamkit.smoothers.local.neighbourhoods import cell_widths
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.operator import Operator


class LocalWeights:
    """The weights in a fit at some points. As many are kept as there is `room` for."""

    def __init__(self, fit: LocalFit, points: Floats, room: int) -> None:
        self._fit, self._points, self._room = fit, points, room
        self._radii: Floats | None = None
        self._kept: list[Block] = []
        self._is_kept = np.zeros(len(points), bool)

    @cached_property
    def influence(self) -> Floats:
        influence = np.empty(len(self._points))
        for block in self._blocks():
            influence[block.rows] = block.influence
        return influence

    def apply(self, response: Floats) -> Floats:
        return self._fit.smooth(self._blocks(), len(self._points), response)

    def _blocks(self) -> Iterable[Block]:
        yield from self._kept
        if self._is_kept.all():
            return
        if self._radii is None:
            self._radii = self._fit.radii(self._points)
        rest = np.flatnonzero(~self._is_kept)
        for part in self._fit.products(self._points[rest], radii=self._radii[rest]):
            block, size = part._replace(rows=rest[part.rows]), getattr(part.matrix, "size", 0)
            if size <= self._room:
                self._kept.append(block)
                self._is_kept[block.rows], self._room = True, self._room - size
            yield block


class LocalOperator(Operator):
    """Fits at every node."""

    def __init__(
        self, nodes: Nodes, weights: Floats, smoothness: Any, fit: LocalFit, room: int
    ) -> None:
        super().__init__(nodes, weights, smoothness)
        self.fit, self.room = fit, room

    @cached_property
    def _fitted(self) -> LocalWeights:
        return LocalWeights(self.fit, self.nodes.points, self.room)

    @cached_property
    def influence(self) -> Floats:
        return self._fitted.influence

    @cached_property
    def df(self) -> float:
        # Over a window of more than a period, the kernel's side lobes can take the trace below 1.
        return max(float(self.weights @ self.influence) - 1, 0.0)

    def apply(self, response: Floats) -> Floats:
        return self._fitted.apply(response)

    def curve(self, response: Floats) -> NodeCurve:
        if self.nodes.exact:
            return LocalCurve(self.fit, response.copy())
        points, period = self.nodes.points, self.fit.sites.period
        breaks = points if period is None else np.union1d(points, [0, period])
        return TabulatedCurve(self.fit, response.copy(), breaks)

    def risk(self, values: Floats, curve: Callable[[Floats], Floats]) -> tuple[float, float]:
        """By quadrature, since a fit at every node is expensive and the integrands are smooth."""
        x, weights = self.nodes.quadrature(self.weights, defaults.RISK_POINTS)
        sites, (fitted, variances) = self.fit.sites, np.empty((2, len(x)))
        for rows, columns, matrix, _ in self.fit.blocks(x):
            fitted[rows] = matrix @ values[sites.node[columns]]
            variances[rows] = matrix**2 @ (1 / sites.weights[columns])
        return float(weights @ (fitted - curve(x)) ** 2), float(weights @ variances)

    def kernel(self, x: Floats, derivative: int = 0) -> Matrix:
        return self.fit.by_node((block[:3] for block in self.fit.blocks(x, derivative)), len(x))

    def crowding(self) -> Floats:
        """A window needs five cells on each side, or more if it holds few rows."""
        x, through = self.nodes.points, np.cumsum(self.nodes.counts)
        widths = self.fit.widths(x)
        rows = np.interp(x + widths, x, through) - np.interp(x - widths, x, through)
        per_length = (5 + 1200 / (rows + 20)) / widths
        return np.asarray(np.diff(x) * np.maximum(per_length[1:], per_length[:-1]))


class LatticeOperator(LocalOperator):
    """Fits at the vertices of a lattice, and interpolates from them to the nodes.

    In a sparse tail the grid is far finer than the windows, so its nodes are first pooled.
    """

    def __init__(self, whole: LocalOperator, lattice: Lattice, pool_sides: Floats) -> None:
        super().__init__(whole.nodes, whole.weights, whole.smoothness, whole.fit, whole.room)
        self._lattice, self._pool_sides = lattice, pool_sides

    @cached_property
    def _pooled(self) -> tuple[LocalFit, Any]:
        """The fit to the pools, and the matrix that gives their means."""
        sites, means = self.fit.sites.pooled(self._pool_sides)
        return replace(self.fit, sites=sites), means

    @cached_property
    def _fitted(self) -> LocalWeights:
        return LocalWeights(self._pooled[0], self._lattice.points, self.room)

    @cached_property
    def _to_nodes(self) -> Callable[[Floats], Floats]:
        axes, lattice = self.nodes.axes, self._lattice
        return lattice.on_axes(axes) if axes else lattice.matrix(self.nodes.points).dot

    @cached_property
    def influence(self) -> Floats:
        # A vertex with next to nothing in its window must not swamp its neighbours.
        of_one_row = self.nodes.n_rows / self.weights.sum()
        logarithms = np.log(np.clip(super().influence, 1e-300, of_one_row))
        influence = np.exp(np.minimum(self._to_nodes(logarithms), logarithms.max()))
        return np.asarray(influence / np.maximum(influence * self.weights, 1))

    def apply(self, response: Floats) -> Floats:
        return self._to_nodes(super().apply(self._pooled[1] @ response))

    def curve(self, response: Floats) -> NodeCurve:
        fit, means = self._pooled
        corrected = means @ (response + self._chord_errors(self.apply(response)))
        return LatticeCurve(fit, corrected, self._lattice, super().apply(corrected))

    def _chord_errors(self, values: Floats) -> Floats:
        """The mean height of the chords above the surface, δ²f″/12 along each axis.

        The rows are fitted by the chords, so the response at the nodes is too low by this much.
        """
        axes = self.nodes.axes
        assert axes is not None
        table = values.reshape(*map(len, axes), -1)
        errors = np.zeros(table.shape)
        for k, (axis, widths) in enumerate(zip(axes, cell_widths(self.nodes), strict=True)):
            if len(axis) > 2:
                gaps = np.diff(axis)
                slopes = np.diff(np.moveaxis(table, k, -1)) / gaps
                bends = np.diff(slopes) / (gaps[1:] + gaps[:-1]) * 2
                bends = np.pad(bends, [(0, 0)] * len(axes) + [(1, 1)], mode="edge")
                errors += np.moveaxis(bends * widths**2 / 12, -1, k)
        return errors.reshape(values.shape)
