"""Wider windows for a kernel estimator where rows are sparse.

One bandwidth cannot suit both the bulk of a skewed predictor and its tail, where a window may hold
one row. The link of a single count of 0 or of a single binary outcome is infinite, so local scoring
diverges. And if two terms both interpolate a row, backfitting cannot split it between them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gamkit.arrays import Floats
from gamkit.smoothers.classical.running import Neighborhoods
from gamkit.smoothers.local.kernels import KERNELS
from gamkit.smoothers.nodes import Nodes

_LEAST_SHARE = 0.25
"""Of the rows in a typical window. On an even design, the windows at the ends hold twice this."""
_FEWEST_ROWS = 30
"""In a long tail, a widened window holds no more rows than a typical one, or than this."""
_LONG_TAILED = 20
"""A range, in interquartile ranges. That of a million normal rows is about 7."""
_LARGEST_TIE = 0.01
"""The most that one value counts for, as a share of the rows."""
_TYPICAL = np.linspace(0.02, 0.98, 25)


def needs_widening(nodes: Nodes) -> bool:
    """Where a lone row must not be interpolated, and in a very long tail."""
    rows = nodes.histograms[0]
    return nodes.is_guarded or _is_long_tailed(rows.values, _without_masses(rows.counts))


def _is_long_tailed(values: Floats, counts: Floats) -> bool:
    through = np.cumsum(counts)
    lower, upper = values[np.searchsorted(through, through[-1] * np.array([0.25, 0.75]))]
    return bool(np.ptp(values) > _LONG_TAILED * (upper - lower))


def _without_masses(counts: Floats) -> Floats:
    """A value that very many rows share, such as 0, says nothing of how dense the others are."""
    return np.asarray(np.minimum(counts, np.ceil(_LARGEST_TIE * counts.sum())))


@dataclass(frozen=True)
class Widening:
    """The rows of one design, with a turn of the period on either side if it is cyclic."""

    around: Neighborhoods
    kernel: str
    is_long_tailed: bool

    @classmethod
    def of(cls, points: Floats, counts: Floats, kernel: str, period: float | None) -> Widening:
        counts = _without_masses(counts)
        is_long_tailed = _is_long_tailed(points, counts)
        if period is not None:
            points = np.concatenate([points - period, points, points + period])
            counts = np.tile(counts, 3)
        before = np.concatenate([[0], np.cumsum(counts)])
        around = Neighborhoods(points, counts, before, 1, symmetric=False, degree=0)
        return cls(around, kernel, is_long_tailed)

    def bandwidths(self, bandwidth: float, at: Floats | None = None) -> tuple[Floats, Floats]:
        """`at` or the points, and there the `bandwidth` or one that reaches its share of rows."""
        points, before = self.around.points, self.around.rows_before
        # A box of half-width d is as high as a kernel of bandwidth `per_distance`·d.
        per_distance = 2 * KERNELS[self.kernel].height
        radius = 1.5 * bandwidth / per_distance
        centres = points[np.searchsorted(before[1:], before[-1] * _TYPICAL)]
        starts, stops = before[np.searchsorted(points, [centres - radius, centres + radius])]
        usual, at = np.median(stops - starts), points if at is None else at
        wanted = per_distance * self._distances(at, max(int(_LEAST_SHARE * usual), 1))
        if self.is_long_tailed:  # From far out that would take in the bulk, and extrapolate it.
            widest = self._distances(at, max(int(usual), _FEWEST_ROWS))
            wanted = np.minimum(wanted, widest / KERNELS[self.kernel].width)
        return at, np.maximum(bandwidth, wanted)

    def _distances(self, at: Floats, count: int) -> Floats:
        """To the `count`-th nearest row."""
        first, stop = replace(self.around, k=count).ranges(at)
        points = self.around.points
        return np.asarray(np.maximum(at - points[first], points[stop - 1] - at))
