"""The nearest rows in two or three predictors."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gamkit.arrays import Floats, Indices, Matrix, OutFloats, OutMatrix
from gamkit.grid.jit import compiled
from gamkit.smoothers.local.neighbourhoods import Radius, cell_widths
from gamkit.smoothers.nodes import Nodes

_CLUSTER_SIZE = 32
_MOST_STEPS = 60


def clusters(x: Matrix) -> Iterator[Indices]:
    """The points, in small groups that lie close together."""
    from scipy.spatial import KDTree

    waiting = [KDTree(x, leafsize=_CLUSTER_SIZE).tree]
    while waiting:
        branch = waiting.pop()
        if hasattr(branch, "idx"):
            yield from np.array_split(branch.idx, -(-len(branch.idx) // _CLUSTER_SIZE))
        else:
            waiting += [branch.less, branch.greater]


def distinct_rows(x: Floats) -> tuple[Floats, Indices]:
    """The distinct points, and the place of each x among them. Hashing is quicker than sorting."""
    if x.ndim == 1 and (x[1:] > x[:-1]).all():
        return x, np.arange(len(x))
    position = np.zeros(len(x), np.intp)
    for column in np.atleast_2d(x.T):
        codes, values = pd.factorize(column, use_na_sentinel=False)
        position = pd.factorize(position * len(values) + codes)[0] if x.ndim > 1 else codes
    points = np.empty((position.max(initial=-1) + 1, *x.shape[1:]))
    points[position] = x
    return points, position


def distances(x: Matrix, sites: Matrix) -> Matrix:
    """A row for each of `x`. The `sites` have a row for each axis."""
    apart = np.zeros((len(x), sites.shape[1]))
    _add_distances(np.ascontiguousarray(x), np.ascontiguousarray(sites), apart)
    return apart


@compiled
def _add_distances(x: Matrix, sites: Matrix, apart: OutMatrix) -> None:
    for i in range(x.shape[0]):
        row = apart[i]
        for axis in range(x.shape[1]):
            along, centre = sites[axis], x[i, axis]
            for j in range(row.size):
                row[j] += (along[j] - centre) * (along[j] - centre)
        for j in range(row.size):
            row[j] = math.sqrt(row[j])


@dataclass(frozen=True)
class RowsInSpace:
    """The nodes of several predictors that have rows, in the `units` of distance."""

    points: Matrix
    counts: Floats
    cells: Matrix | None
    """On a grid, the sides of the cell round each node over which its rows are spread."""
    units: Floats

    @classmethod
    def of(cls, nodes: Nodes, units: Floats) -> RowsInSpace:
        occupied, cells = nodes.counts > 0, None
        if not nodes.exact:
            sides = np.meshgrid(*cell_widths(nodes), indexing="ij")
            cells = np.column_stack([side.ravel()[occupied] for side in sides]) / units
        return cls(nodes.points[occupied] / units, nodes.counts[occupied], cells, units)

    def nearest(self, count: int) -> Radius:
        return NearestInSpace(self, count)


@dataclass(frozen=True)
class NearestInSpace(Radius):
    """The distance to the `count`-th nearest row, for several predictors."""

    rows: RowsInSpace
    count: int

    def __call__(self, x: Matrix) -> Floats:
        rows, x = self.rows, x / self.rows.units
        radii = np.empty(len(x))
        if rows.cells is None or self.count > rows.counts.sum() - 0.5:
            sites = np.ascontiguousarray(rows.points.T)
            for group in clusters(x):
                radii[group] = self._of_cluster(x[group], sites)
            return radii
        # The loop takes three axes, so a flat one may be added.
        x, points, cells = (
            np.ascontiguousarray(np.pad(each, [(0, 0), (0, 3 - each.shape[1])]).T)
            for each in (x, rows.points, rows.cells)
        )
        margins, shell = cells.max(axis=0) / 2 * 1.001, np.empty((3, len(rows.counts)))
        # The nodes are in lexical order, so those in reach along the first axis are consecutive.
        rightmost = np.maximum.accumulate(points[0] + margins)
        leftmost = np.minimum.accumulate((points[0] - margins)[::-1])[::-1]
        extents = np.array([margins, leftmost, rightmost])
        _spread_radii(x, points, cells, extents, rows.counts, self.count - 0.5, shell, radii)
        return radii

    def _of_cluster(self, x: Matrix, sites: Matrix) -> Floats:
        """Only the nodes near the edge of the cluster's central window have to be sorted."""
        counts = self.rows.counts
        if self.count > counts.sum() - 0.5:
            return np.asarray(distances(x, sites).max(axis=1))
        centre = x.mean(axis=0, keepdims=True)
        apart = distances(centre, sites)
        excess = apart[0] - _reach_of_count(apart, counts, self.count)[0]
        margin = 2 * distances(centre, x.T).max() + 1e-9 * apart.max()
        shell, wanted = np.abs(excess) <= margin, self.count - counts[excess < -margin].sum()
        return _reach_of_count(distances(x, sites.compress(shell, axis=1)), counts[shell], wanted)


def _reach_of_count(apart: Matrix, counts: Floats, wanted: float) -> Floats:
    """In each row of distances, the least that takes in the `wanted` count."""
    whole = counts.astype(np.intp)
    if whole.sum() <= 3 * len(counts) and (whole == counts).all():  # Selecting is quicker.
        by_row = apart if (whole == 1).all() else np.repeat(apart, whole, axis=1)
        return np.partition(by_row, round(wanted) - 1)[:, round(wanted) - 1]
    order = np.argsort(apart, axis=1)
    last = (np.cumsum(counts[order[:, :-1]], axis=1) < wanted - 1e-6).sum(axis=1)
    each = np.arange(len(apart))
    return np.asarray(apart[each, order[each, last]])


@compiled
def _spread_radii(
    x: Matrix,
    points: Matrix,
    cells: Matrix,
    extents: Matrix,
    counts: Floats,
    wanted: float,
    shell: OutMatrix,
    radii: OutFloats,
) -> None:
    """The radii that hold `wanted` rows, when a node's rows lie evenly through its cell's depth.

    The radius changes hardly faster than x moves, so the last one brackets the next; if it turns
    out not to, the point is done again. The nodes in the bracket are gathered in `shell`: where the
    rows of each start, their depth and their density.
    """
    margins, leftmost, rightmost = extents[0], extents[1], extents[2]
    radius, first, i, is_bracketed = 0.0, 0, 0, False
    while i < radii.size:
        a, b, c = x[0, i], x[1, i], x[2, i]
        step = math.sqrt((a - x[0, i - 1]) ** 2 + (b - x[1, i - 1]) ** 2 + (c - x[2, i - 1]) ** 2)
        step = step * 1.2 + 1e-3 * radius if is_bracketed else 1e100
        low, high = max(radius - step, 0.0), radius + step
        while first > 0 and rightmost[first] >= a - high:
            first -= 1
        while first < counts.size - 1 and rightmost[first] < a - high:
            first += 1
        size, short, farthest = 0, wanted, 0.0
        for j in range(np.uint64(first), np.uint64(counts.size)):
            if leftmost[j] > a + high:
                break
            u, v, w = points[0, j] - a, points[1, j] - b, points[2, j] - c
            square = u * u + v * v + w * w
            if square > (high + margins[j]) ** 2:
                continue
            if square < max(low - margins[j], 0.0) ** 2:
                short -= counts[j]
                continue
            apart = math.sqrt(square)
            across = (u * cells[0, j]) ** 2 + (v * cells[1, j]) ** 2 + (w * cells[2, j]) ** 2
            depth = math.sqrt(across / (square + 1e-300)) + 1e-6 * (apart + cells[0, j]) + 1e-100
            shell[0, size], shell[1, size], shell[2, size] = (
                apart - depth / 2,
                depth,
                counts[j] / depth,
            )
            size, farthest = size + 1, max(farthest, apart + depth)
        high, is_found = min(high, farthest), False
        for _ in range(_MOST_STEPS):  # Newton's method, kept within the bracket.
            excess, slope = -short, 1e-200
            for j in range(size):
                covered = min(max(radius - shell[0, j], 0.0), shell[1, j])
                excess += covered * shell[2, j]
                slope += shell[2, j] * ((covered > 0) & (covered < shell[1, j]))
            is_found = abs(excess) < 1e-7 * wanted
            if is_found:
                break
            low, high = (radius, high) if excess < 0 else (low, radius)
            radius -= excess / slope
            radius = radius if low < radius < high else (low + high) / 2
        is_bracketed = is_found or not is_bracketed
        radii[i] = radius
        i += is_bracketed
