"""How far a local fit reaches from each point: to a share of the rows, or by a bandwidth."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError
from gamkit.grid.histogram import Histogram
from gamkit.smoothers.nodes import Nodes

_SAMPLED_RUNS = 1000


class Radius(ABC):
    """Subclasses are frozen dataclasses of arrays and plain values, as curves are."""

    @abstractmethod
    def __call__(self, x: Floats) -> Floats:
        """The distance that the kernel takes as its unit, at each of the points `x`."""


@dataclass(frozen=True)
class Bandwidth(Radius):
    value: float | Callable[[Floats], Floats]

    def __call__(self, x: Floats) -> Floats:
        if not callable(self.value):
            return np.full(len(x), float(self.value))
        try:
            widths = np.broadcast_to(np.asarray(self.value(x.copy()), float), len(x))
        except (TypeError, ValueError):  # The function takes one point at a time.
            widths = np.array([self.value(point) for point in x], float)
        valid = np.isfinite(widths) & (widths > 0)
        if not valid.all():
            bad = np.argmin(valid)
            raise GamError(f"bandwidth must be above 0, but is {widths[bad]:g} at x = {x[bad]}.")
        return widths


def neighbours(span: float, n_rows: int) -> int:
    """The rows in a window. The guard keeps 100 × 0.29 from rounding down to 28."""
    return max(math.floor(n_rows * min(span, 1) + 1e-5), 1)


@dataclass(frozen=True)
class NearestRun(Radius):
    """The distance to the k-th nearest row, for one predictor.

    The k nearest rows are consecutive, so this is the least over all runs of k rows of the
    distance to the run's farther end. The best run is one of the two centred on either side of x.
    """

    left: Floats
    right: Floats
    sampled: bool
    """Whether the runs are only a sample, to be interpolated."""
    stretch: float

    def __call__(self, x: Floats) -> Floats:
        centres = (self.left + self.right) / 2
        if self.sampled:
            left, right = np.interp(x, centres, self.left), np.interp(x, centres, self.right)
            return self.stretch * np.maximum(x - left, right - x)
        after = np.searchsorted(centres, x)
        runs = np.clip([after - 1, after], 0, len(centres) - 1)
        farther = np.maximum(x - self.left[runs], self.right[runs] - x)
        return np.asarray(self.stretch * farther.min(axis=0))


@dataclass(frozen=True)
class RankedRows:
    """The rows of one predictor in increasing order: at `ranks`, they have `values`."""

    ranks: Floats
    values: Floats
    complete: bool
    """Whether each value is listed, with its last rank. If not, the rest lie evenly between."""
    n_rows: int

    @classmethod
    def of(cls, nodes: Nodes, period: float | None) -> RankedRows:
        histogram = nodes.histograms[0]
        occupied = nodes.counts > 0
        if nodes.exact:
            ranks, values = np.cumsum(nodes.counts[occupied]).round(), nodes.points[occupied]
            complete = True
        elif round(histogram.counts.sum()) != nodes.n_rows:  # These rows are one level's.
            (ranks, values), complete = _ranks_from_nodes(nodes), False
        elif histogram.complete:
            ranks, values, complete = np.cumsum(histogram.counts), histogram.values, True
        else:
            (ranks, values), complete = _ranks_from_bins(histogram), False
        if period is not None:
            laps = np.arange(3)[:, None]
            ranks = (ranks + laps * nodes.n_rows).ravel()
            values = (values + (laps - 1) * period).ravel()
        return cls(ranks, values, complete, nodes.n_rows)

    def radius(self, span: float) -> NearestRun:
        further, stretch = neighbours(span, self.n_rows) - 1, math.sqrt(max(span, 1))
        last_start = round(self.ranks[-1]) - further
        if not self.complete:
            starts = np.linspace(1, last_start, _SAMPLED_RUNS)
            left, right = np.interp([starts, starts + further], self.ranks, self.values)
            return NearestRun(left, right, True, stretch)
        if self.ranks[-1] == len(self.ranks):  # No ties.
            return NearestRun(self.values[:last_start], self.values[further:], False, stretch)
        starts = np.concatenate([[1], self.ranks[: np.searchsorted(self.ranks, last_start)] + 1])
        right = self.values[np.searchsorted(self.ranks, starts + further)]
        return NearestRun(self.values[: len(right)], right, False, stretch)


def _ranks_from_bins(histogram: Histogram) -> tuple[Floats, Floats]:
    """A bin is listed as its least and greatest value with equal counts, or as one tied value."""
    counts, position = histogram.counts, np.arange(len(histogram.counts))
    repeated = np.diff(counts, prepend=0) == 0
    greatest = (position - np.maximum.accumulate(position * ~repeated)) % 2 == 1
    least = np.append(greatest[1:], False)
    through = np.cumsum(counts)
    known = np.column_stack([~greatest, ~least])
    ranks = np.column_stack([through - counts + 1, through])[known]
    return ranks, np.repeat(histogram.values, known.sum(axis=1))


def _ranks_from_nodes(nodes: Nodes) -> tuple[Floats, Floats]:
    """Spread each node's rows half way to its neighbours, unless they lie on the node."""
    x, counts = nodes.points, nodes.counts
    shared = counts % 1 != 0
    half = np.diff(x) / 2 * (shared[:-1] & shared[1:])
    values = np.column_stack([x - np.append(0, half), x + np.append(half, 0)])
    through = np.cumsum(counts)
    ranks = np.column_stack([through - counts, through]) + 0.5
    ranks = np.maximum.accumulate(np.clip(ranks[counts > 0].ravel(), 1, nodes.n_rows))
    return ranks, values[counts > 0].ravel()


def distances(x: Matrix, sites: Matrix) -> Matrix:
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(x, sites))


@dataclass(frozen=True)
class NearestInSpace(Radius):
    """The distance to the k-th nearest row, for several predictors."""

    points: Matrix
    counts: Floats
    units: Floats
    span: float

    def __call__(self, x: Matrix) -> Floats:
        wanted = neighbours(self.span, round(self.counts.sum())) - 1e-6
        radii = []
        for block in np.array_split(x, 1 + len(x) * len(self.points) // 2**16):
            apart = distances(block / self.units, self.points / self.units)
            order = np.argsort(apart, axis=1)
            last = (np.cumsum(self.counts[order], axis=1) < wanted).sum(axis=1)
            each = np.arange(len(block))
            radii.append(apart[each, order[each, last]])
        return np.concatenate(radii) * math.sqrt(max(self.span, 1))
