"""Wider windows for a kernel estimator where rows are sparse.

One bandwidth cannot suit both the bulk of a skewed predictor and its tail, where it leaves rows
alone in their windows. The link of a lone count of 0 or of a lone binary outcome is infinite, and
local scoring heads there. And two terms that both interpolate a row never settle how to share it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gamkit.arrays import Floats
from gamkit.smoothers.classical.running import Neighborhoods
from gamkit.smoothers.local.kernels import KERNELS

_LEAST_SHARE = 0.25
"""Of the rows in a typical window. On an even design, the windows at the ends hold twice this."""
_TYPICAL = np.linspace(0.02, 0.98, 25)


@dataclass(frozen=True)
class Widening:
    """The rows of one design, with a turn of the period on either side if it is cyclic."""

    around: Neighborhoods
    kernel: str

    @classmethod
    def of(cls, points: Floats, counts: Floats, kernel: str, period: float | None) -> Widening:
        if period is not None:
            points = np.concatenate([points - period, points, points + period])
            counts = np.tile(counts, 3)
        before = np.concatenate([[0], np.cumsum(counts)])
        return cls(Neighborhoods(points, counts, before, 1, symmetric=False, degree=0), kernel)

    def bandwidths(self, bandwidth: float) -> tuple[Floats, Floats]:
        """The points, and at each the `bandwidth` or one that reaches its share of the rows."""
        points, before = self.around.points, self.around.rows_before
        # A box of half-width d is as high as a kernel of bandwidth `per_distance`·d.
        per_distance = 2 * KERNELS[self.kernel].height
        radius = 1.5 * bandwidth / per_distance
        centres = points[np.searchsorted(before[1:], before[-1] * _TYPICAL)]
        starts, stops = before[np.searchsorted(points, [centres - radius, centres + radius])]
        least = max(int(_LEAST_SHARE * np.median(stops - starts)), 1)
        first, stop = replace(self.around, k=least).ranges(points)
        distances = np.maximum(points - points[first], points[stop - 1] - points)
        return points, np.maximum(bandwidth, per_distance * distances)
