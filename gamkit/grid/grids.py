"""Grids: where a smooth term's nodes lie, and where each row lies among them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gamkit.arrays import Codes, Floats, Fractions, Matrix
from gamkit.grid import loops
from gamkit.grid.basis import NO_FRACTIONS, NodeBasis, Stencil
from gamkit.grid.histogram import Histogram


def locate(x: Floats, nodes: Floats, *, fractions: bool = True) -> tuple[Codes, Fractions]:
    """The last node at or below each x (else the first), and the fraction of the way onwards."""
    index = np.empty(len(x), np.uint32)
    fraction = np.empty(len(x), np.float32) if fractions else NO_FRACTIONS
    buckets = np.zeros(2 + _bucket_count(len(x), nodes), np.uint32)
    loops.locate(np.ascontiguousarray(x, float), nodes, buckets, index, fraction)
    return index, fraction


def _bucket_count(n_rows: int, nodes: Floats) -> int:
    """Enough equal buckets to part most neighbouring nodes, if the rows are worth so many."""
    count = max(2**13, 2 * len(nodes))
    if n_rows > 4 * count and len(nodes) > 1:
        narrow = np.sort(np.diff(nodes))[len(nodes) // 10]
        count = max(count, int(min(2 * (nodes[-1] - nodes[0]) / (narrow + 1e-200), 2**22)))
    return min(n_rows // 2, count)


class Grid(Protocol):
    @property
    def points(self) -> Floats:
        """The nodes: shape (m,) for one predictor, (m, d) for d."""

    @property
    def exact(self) -> bool:
        """Whether every row lies on a node."""

    def basis(self, x: Sequence[Floats]) -> NodeBasis:
        """The matrix that interpolates from the nodes to the training rows `x`."""


@dataclass(frozen=True)
class Axis:
    """Increasing nodes along one predictor."""

    nodes: Floats
    exact: bool

    @classmethod
    def over(cls, histogram: Histogram, size: int, *, tails: bool = True) -> Axis:
        """About `size` nodes, half by quantile and half by range.

        The nodes cut u(x) = F(x) + (x − min)/range into equal steps. A value at which u jumps by
        most of a step is a node too, so that point masses, isolated rows and the edges of gaps
        are met exactly. With `tails`, so are the rows of rank 2, 4, 8... from either end.
        """
        values, counts = histogram.values, histogram.counts
        if histogram.complete and len(values) <= 1.5 * size:
            return cls(values, exact=True)
        through = np.cumsum(counts)
        n_rows = through[-1]
        u = (through - counts / 2) / n_rows + (values - values[0]) / (values[-1] - values[0])
        step = (u[-1] - u[0]) / (size - 1)
        jumps = np.diff(u) > 0.7071 * step
        kept = np.zeros(len(values), bool)
        kept[:-1] = jumps
        kept[1:] |= jumps
        kept[[0, -1]] = True
        if tails:
            ranks = 2.0 ** np.arange(1, max(math.log2(n_rows / size) + 1, 2)) - 0.25
            kept[np.searchsorted(through, np.concatenate([ranks, n_rows - ranks]))] = True
        targets, taken = u[0] + step * np.arange(1, size - 1), u[kept]
        after = np.searchsorted(taken, targets)
        clear = np.minimum(taken[after] - targets, targets - taken[after - 1]) > 0.3183 * step
        nodes = np.concatenate([values[kept], np.interp(targets[clear], u, values)])
        return cls(np.unique(nodes), exact=False)

    def subdivided(self, parts: Floats) -> Axis:
        """Cut each cell into its number of equal `parts`."""
        position = np.concatenate([[0], np.cumsum(parts)])
        nodes = np.interp(np.arange(position[-1] + 1), position, self.nodes)
        return Axis(np.unique(nodes), self.exact)

    def following(self, histogram: Histogram, parts: Floats) -> Axis:
        """Like `subdivided`, but a cell with few enough values is cut at each of them."""
        values = histogram.values
        cell = np.searchsorted(self.nodes[1:-1], values, side="right")
        listed = np.bincount(cell, minlength=len(parts))
        met = (parts > 1) & (listed <= 2 * parts)
        hidden = np.flatnonzero(histogram.hides_rows & (histogram.counts[1:] > 1))
        entered = np.bincount(cell[hidden], minlength=len(parts) + 1)
        left = np.bincount(cell[hidden + 1] + 1, minlength=len(parts) + 1)
        met &= np.cumsum(entered - left)[:-1] == 0
        cuts = self.subdivided(np.where(met, 1, parts)).nodes
        return Axis(np.union1d(cuts, values[met[cell]]), self.exact)


@dataclass(frozen=True)
class ProductGrid:
    """Every combination of the axes' nodes, the last axis fastest; rows interpolate linearly."""

    axes: tuple[Axis, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.nodes) for axis in self.axes)

    @property
    def exact(self) -> bool:
        return all(axis.exact for axis in self.axes)

    @cached_property
    def points(self) -> Floats:
        if len(self.axes) == 1:
            return self.axes[0].nodes
        mesh = np.meshgrid(*(axis.nodes for axis in self.axes), indexing="ij")
        return np.column_stack([coordinate.ravel() for coordinate in mesh])

    def basis(self, x: Sequence[Floats]) -> NodeBasis:
        *outer, last = self.axes
        stencils = [Stencil(*locate(x[-1], last.nodes, fractions=not last.exact))]
        stride = len(last.nodes)
        for axis, column in zip(outer[::-1], x[-2::-1], strict=True):
            index, fraction = locate(column, axis.nodes, fractions=not axis.exact)
            below = [s._replace(node=s.node + index * np.uint32(stride)) for s in stencils]
            if axis.exact:
                stencils = below
            else:
                upper = fraction.astype(float)
                onward = (index < len(axis.nodes) - 1) * np.uint32(stride)
                stencils = [s.scaled(1 - upper) for s in below]
                stencils += [s._replace(node=s.node + onward).scaled(upper) for s in below]
            stride *= len(axis.nodes)
        return NodeBasis(stride, tuple(stencils))


@dataclass(frozen=True)
class RoundedGrid:
    """Nodes along one predictor. Each row is moved to the nearest, as if x had been rounded."""

    points: Floats
    exact: bool = True

    def basis(self, x: Sequence[Floats]) -> NodeBasis:
        starts = np.append(self.points[0], midpoints(self.points[:-1], self.points[1:]))
        return NodeBasis(len(starts), (Stencil(*locate(x[0], starts, fractions=False)),))


def midpoints(below: Floats, above: Floats) -> Floats:
    """Half way between the two, and above `below` even if they are neighbouring floats."""
    return np.asarray(np.maximum((below + above) / 2, np.nextafter(below, np.inf)))


@dataclass(frozen=True)
class ScatteredGrid:
    """A node at each distinct combination of several predictors."""

    points: Matrix
    """In lexical order."""
    exact: bool = True

    def basis(self, x: Sequence[Floats]) -> NodeBasis:
        # Each row is numbered by its first predictor, then by its first two, and so on.
        node_keys = np.zeros(len(self.points), np.intp)
        row_keys = np.zeros(len(x[0]), np.uint32)
        for coordinate, column in zip(self.points.T, x, strict=True):
            values, ranks = np.unique(coordinate, return_inverse=True)
            extended = row_keys * float(len(values)) + locate(column, values, fractions=False)[0]
            keys, node_keys = np.unique(node_keys * float(len(values)) + ranks, return_inverse=True)
            row_keys = locate(extended, keys, fractions=False)[0]
        return NodeBasis(len(self.points), (Stencil(row_keys),))


@dataclass(frozen=True)
class RowGrid:
    """A node for each row, in data order. The rows must be in one piece."""

    points: Floats
    exact: bool = True

    def basis(self, x: Sequence[Floats]) -> NodeBasis:
        return NodeBasis(len(self.points), (Stencil(np.arange(len(x[0]), dtype=np.uint32)),))
