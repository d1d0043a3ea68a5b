"""How each predictor's values are distributed, whatever the order or partition of the rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats, Mask, Matrix
from gamkit.grid import loops
from gamkit.grid.partitions import Partitions

FEW_VALUES = 300
"""A predictor with no more distinct values than this has each of them found."""

_MOST_ROWS_TO_SORT = 20_000
_ROOT_BINS = 2048
_BINS_PER_SPLIT = 64
_LARGEST_SHARE = 1 / 128
_TAIL_ROWS = 2000


@dataclass(frozen=True)
class Histogram:
    """Increasing values that occur in the data, and the number of rows at or next to each."""

    values: Floats
    counts: Floats
    complete: bool = True
    """Whether every distinct value is listed."""

    @classmethod
    def of(cls, x: Floats) -> Histogram:
        values, counts = np.unique(x, return_counts=True)
        return cls(values, counts.astype(float))

    def __add__(self, other: Histogram) -> Histogram:
        both = np.concatenate([self.values, other.values])
        order = np.argsort(both, kind="stable")
        both = both[order]
        starts = np.flatnonzero(np.diff(both, prepend=-np.inf))
        counts = np.add.reduceat(np.concatenate([self.counts, other.counts])[order], starts)
        return Histogram(both[starts], counts, self.complete and other.complete)

    @property
    def hides_rows(self) -> Mask:
        """Which gaps are bins: an incomplete histogram halves each bin between its two ends."""
        return np.asarray((np.diff(self.counts) == 0) & (not self.complete))

    @property
    def gap_shares(self) -> Floats:
        """The share of the rows that belongs to each gap between neighbouring values."""
        shares = self.counts / self.counts.sum()
        rightwards = (1 + np.diff(self.hides_rows.astype(float), prepend=0, append=0)) / 2
        rightwards[[0, -1]] = 1, 0
        return np.asarray((shares * rightwards)[:-1] + (shares * (1 - rightwards))[1:])

    def quantile(self, probabilities: Floats) -> Floats:
        """Quantiles as `numpy.quantile` gives them, with each bin's rows spread evenly in it."""
        probabilities, ends = np.asarray(probabilities), np.cumsum(self.counts)
        rank = probabilities * (ends[-1] - 1)
        below, above = (
            self.values[np.minimum(np.searchsorted(ends, at + 0.5), len(ends) - 1)]
            for at in (np.floor(rank), np.floor(rank) + 1)
        )
        listed = np.asarray(below + (rank - np.floor(rank)) * (above - below))
        if not self.hides_rows.any():
            return listed
        shares = np.append(0, np.cumsum(self.gap_shares))
        in_a_bin = self.hides_rows[np.searchsorted(shares[1:-1], probabilities)]
        spread = np.interp(probabilities, shares, self.values)
        return np.where(in_a_bin & (probabilities % 1 > 0), spread, listed)


def histograms(
    columns: Partitions[Sequence[Floats]], n_rows: int, complete: Sequence[bool]
) -> list[Histogram]:
    """A histogram of each column: by sorting if it must be `complete` or is short, else in bins."""
    sort = [k for k, whole in enumerate(complete) if whole or n_rows <= _MOST_ROWS_TO_SORT]
    rest = [k for k in range(len(complete)) if k not in sort]
    found: dict[int, Histogram] = {}
    if sort:
        exact = columns.total(lambda piece: [Histogram.of(piece[k]) for k in sort])
        found.update(zip(sort, exact, strict=True))
    if rest:
        binned = _binned(columns.map(lambda piece: [piece[k] for k in rest]), n_rows)
        found.update(zip(rest, binned, strict=True))
    return [found[k] for k in range(len(complete))]


def _binned(columns: Partitions[Sequence[Floats]], n_rows: int) -> list[Histogram]:
    """Count the rows in equal-width bins, splitting crowded bins until none is left."""
    roots = columns.total(lambda piece: [_root_bin(x) for x in piece], _merge_bins)
    trees = {k: _BinTree().split(root, n_rows) for k, root in enumerate(roots)}
    leaves = dict(enumerate(roots))
    while growing := {k: tree for k, tree in trees.items() if tree is not None}:
        tallies = columns.total(
            lambda piece: [tree.tally(piece[k]) for k, tree in growing.items()], _merge_bins
        )
        leaves.update(zip(growing, tallies, strict=True))
        trees = {k: tree.split(leaves[k], n_rows) for k, tree in growing.items()}
    return [_from_bins(bins) for bins in leaves.values()]


def _root_bin(x: Floats) -> Matrix:
    return np.array([[len(x), x.min(initial=np.inf), x.max(initial=-np.inf)]])


def _merge_bins(left: list[Matrix], right: list[Matrix]) -> list[Matrix]:
    """A bin is a row of count, least value and greatest value."""
    return [
        np.column_stack([a[:, 0] + b[:, 0], np.minimum(a, b)[:, 1], np.maximum(a, b)[:, 2]])
        for a, b in zip(left, right, strict=True)
    ]


def _from_bins(bins: Matrix) -> Histogram:
    occupied = bins[bins[:, 0] > 0]
    occupied = occupied[np.argsort(occupied[:, 1])]
    ends = occupied[:, 1:].ravel()
    starts = np.flatnonzero(np.diff(ends, prepend=-np.inf))
    counts = np.add.reduceat(np.repeat(occupied[:, 0] / 2, 2), starts)
    return Histogram(ends[starts], counts, complete=len(starts) == len(occupied))


def _in_a_tail(bins: Matrix) -> Mask:
    order = np.argsort(bins[:, 1])
    counts, through = bins[order, 0], np.cumsum(bins[order, 0])
    outer = np.empty(len(bins), bool)
    outer[order] = np.minimum(through, through[-1] - through + counts) <= _TAIL_ROWS
    return outer


class _BinTree:
    """Equal-width bins, some of them split again, in the form that `loops.tally` reads."""

    def __init__(self, size: int = 1) -> None:
        self.origin = np.zeros(size)
        self.per_unit = np.zeros(size)
        self.children = np.zeros((size, 2), np.intp)

    def tally(self, x: Floats) -> Matrix:
        bins = np.tile([0.0, np.inf, -np.inf], (len(self.origin), 1))
        loops.tally(x, self.origin, self.per_unit, self.children.ravel(), bins)
        return bins

    def split(self, bins: Matrix, n_rows: int) -> _BinTree | None:
        """The tree with its crowded leaves split, or `None` if there are none."""
        count, least, greatest = bins.T
        crowded = divisible = greatest - least > 1e-290
        if np.count_nonzero(count) > FEW_VALUES:
            crowded = divisible & (count > _LARGEST_SHARE * n_rows)
        if not crowded.any():
            return None
        # So uneven a predictor may be fitted row by row in its tails, and the pass is paid for.
        parents = np.flatnonzero(crowded | (divisible & (count > 2) & _in_a_tail(bins)))
        size = len(bins)
        width = _ROOT_BINS if size == 1 else _BINS_PER_SPLIT
        tree = _BinTree(size + width * len(parents))
        tree.origin[:size], tree.per_unit[:size] = self.origin, self.per_unit
        tree.children[:size] = self.children
        tree.origin[parents] = least[parents]
        # The odd factor keeps round numbers off the bins' edges.
        tree.per_unit[parents] = 0.9999317 * width / (greatest - least)[parents]
        tree.children[parents, 0] = size + width * np.arange(len(parents))
        tree.children[parents, 1] = width - 1
        return tree
