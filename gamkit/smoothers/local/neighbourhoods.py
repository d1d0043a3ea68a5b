"""How far a local fit reaches from each point: to a share of the rows, or by a bandwidth."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Mask
from gamkit.errors import GamError
from gamkit.grid.histogram import Histogram
from gamkit.smoothers.nodes import Nodes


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


@dataclass(frozen=True)
class Widened(Radius):
    """A bandwidth that is wider at some of the increasing `points`."""

    points: Floats
    widths: Floats

    def __call__(self, x: Floats) -> Floats:
        return np.interp(x, self.points, self.widths)


@dataclass(frozen=True)
class Stretched(Radius):
    radius: Radius
    factor: float

    def __call__(self, x: Floats) -> Floats:
        return self.factor * self.radius(x)


@dataclass(frozen=True)
class Between(Radius):
    """A `share` of the way from one radius to another."""

    inner: Radius
    outer: Radius
    share: float

    def __call__(self, x: Floats) -> Floats:
        return (1 - self.share) * self.inner(x) + self.share * self.outer(x)


@dataclass(frozen=True)
class Wider(Radius):
    first: Radius
    second: Radius

    def __call__(self, x: Floats) -> Floats:
        return np.maximum(self.first(x), self.second(x))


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

    def __call__(self, x: Floats) -> Floats:
        centres = (self.left + self.right) / 2
        if self.sampled:
            left, right = np.interp(x, centres, self.left), np.interp(x, centres, self.right)
            return np.maximum(x - left, right - x)
        after = np.searchsorted(centres, x)
        runs = np.clip([after - 1, after], 0, len(centres) - 1)
        farther = np.maximum(x - self.left[runs], self.right[runs] - x)
        return np.asarray(farther.min(axis=0))


@dataclass(frozen=True)
class RankedRows:
    """The rows of one predictor in increasing order: at `ranks`, they have `values`."""

    ranks: Floats
    values: Floats
    complete: bool
    """Whether each value is listed, with its last rank. If not, the rest lie evenly between."""

    @classmethod
    def of(cls, nodes: Nodes, period: float | None) -> RankedRows:
        histogram = nodes.histograms[0]
        occupied = nodes.counts > 0
        if nodes.exact:
            ranks, values = np.cumsum(nodes.counts[occupied]).round(), nodes.points[occupied]
            complete = True
        elif histogram.complete:
            ranks, values, complete = np.cumsum(histogram.counts), histogram.values, True
        elif len(histogram.values) > len(nodes):
            (ranks, values), complete = _ranks_from_bins(histogram), False
        else:
            (ranks, values), complete = _ranks_from_nodes(nodes), False
        if period is not None:
            cycles = np.arange(3)[:, None]
            ranks = (ranks + cycles * nodes.n_rows).ravel()
            values = (values + (cycles - 1) * period).ravel()
        return cls(ranks, values, complete)

    def nearest(self, count: int) -> Radius:
        further = count - 1
        last_start = round(self.ranks[-1]) - further
        if not self.complete:
            # Between these, both ends of a run move in a line.
            starts = np.sort(np.append(self.ranks - further, self.ranks), kind="stable")
            starts = np.concatenate(
                [[1], starts[(starts > 1) & (starts < last_start)], [last_start]]
            )
            left, right = np.interp([starts, starts + further], self.ranks, self.values)
            return NearestRun(left, right, True)
        if self.ranks[-1] == len(self.ranks):  # No ties.
            return NearestRun(self.values[:last_start], self.values[further:], False)
        starts = np.concatenate([[1], self.ranks[: np.searchsorted(self.ranks, last_start)] + 1])
        right = self.values[np.searchsorted(self.ranks, starts + further)]
        return NearestRun(self.values[: len(right)], right, False)


def across_gaps(nodes: Nodes, weights: Floats) -> Radius | None:
    """A radius that spans each run of weightless rows, and falls off at slope 1 beside it."""
    x, lost = nodes.points, (nodes.counts > 0) & (weights == 0)
    if not lost.any():
        return None
    kept = np.concatenate([x[:1], x[weights > 0], x[-1:]])
    after = np.searchsorted(kept[1:-1], x) + 1
    widths = defaults.REACH_ACROSS_OUTLIERS * (kept[after] - kept[after - 1]) * lost
    rightwards = np.maximum.accumulate(widths + x) - x
    leftwards = np.maximum.accumulate((widths - x)[::-1])[::-1] + x
    return Widened(x, np.maximum(rightwards, leftwards))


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
    half = np.diff(x) / 2 * _has_rows_inside(counts)
    values = np.column_stack([x - np.append(0, half), x + np.append(half, 0)])
    through = np.cumsum(counts)
    ranks = np.column_stack([through - counts, through]) + 0.5
    ranks = np.maximum.accumulate(np.clip(ranks[counts > 0].ravel(), 1, nodes.n_rows))
    return ranks, values[counts > 0].ravel()


def cell_widths(nodes: Nodes) -> list[Floats]:
    """For each axis of a product grid, how far from each node its rows lie: 0 if all are on it."""
    assert nodes.axes is not None
    counts = nodes.counts.reshape([len(axis) for axis in nodes.axes])
    widths = []
    for k, axis in enumerate(nodes.axes):
        marginal = np.moveaxis(counts, k, 0).reshape(len(axis), -1).sum(axis=1)
        gaps = np.diff(axis) * _has_rows_inside(marginal)
        left, right = np.append(0, gaps), np.append(gaps, 0)
        widths.append(np.where(left * right > 0, np.sqrt(left * right), left + right))
    return widths


def _has_rows_inside(counts: Floats) -> Mask:
    """For each cell between nodes. A row inside one gives a share of itself to both ends."""
    shared = np.abs(counts - counts.round()) > 1e-7
    return np.asarray(shared[:-1] & shared[1:])
