"""Where the basis smoothers put their knots."""

from __future__ import annotations

import numpy as np

from gamkit.arrays import Floats
from gamkit.grid.histogram import Histogram

MOST_KNOTS = 1000
"""The fit takes cubic time in the number of knots."""

_CLOSEST = 1e-6
"""Knots nearer than this share of the bulk of the data are merged, for numerical stability."""


def quantile_breaks(histogram: Histogram, n_pieces: int) -> Floats:
    """The ends of the range and the quantiles between, spread out if ties make some coincide."""
    values = histogram.values
    if n_pieces >= len(values):  # A piece for each value.
        return np.concatenate([values[:1], (values[:-1] + values[1:]) / 2, values[-1:]])
    breaks = histogram.quantile(np.linspace(0, 1, n_pieces + 1))
    if (np.diff(breaks) > 0).all():
        return breaks
    return _equal_steps(values, histogram.gap_shares, n_pieces)


def resolving_breaks(histogram: Histogram, n_pieces: int) -> Floats:
    """Breaks that follow the rows and, half as closely, the range: every value if there are few."""
    values = histogram.values
    lengths = np.diff(values) / (values[-1] - values[0])
    breaks = _equal_steps(values, histogram.gap_shares + lengths / 2, n_pieces)
    low, high = histogram.quantile(np.array([0.1, 0.9]))
    bulk = high - low or np.median(np.diff(breaks))
    distinct = breaks[np.diff(breaks, prepend=-np.inf) > _CLOSEST * bulk]
    return np.append(distinct[: max(len(distinct) - 1, 1)], breaks[-1])


def with_room_to_turn(breaks: Floats, n_pieces: int) -> Floats:
    """More breaks inside the gaps of the data, where a constrained curve may have to level off."""
    parts = int(np.clip(n_pieces // (len(breaks) - 1), 1, 8))
    steps = np.arange(parts * (len(breaks) - 1) + 1) / parts
    return graded(np.interp(steps, np.arange(len(breaks)), breaks))


def graded(breaks: Floats) -> Floats:
    """Add breaks at growing distances wherever a piece is far wider than its neighbour."""
    gaps = np.diff(breaks)
    added = [breaks]
    for reach in 4.0 ** np.arange(1, 20):
        after, before = gaps[1:] > 3 * reach * gaps[:-1], gaps[:-1] > 3 * reach * gaps[1:]
        added.append((breaks[1:-1] + reach * gaps[:-1])[after])
        added.append((breaks[1:-1] - reach * gaps[1:])[before])
    return np.unique(np.concatenate(added))


def within_cycle(breaks: Floats, period: float) -> Floats:
    """The `breaks`, less the last if it all but meets the first of the next cycle."""
    meets = breaks[0] + period - breaks[-1] < _CLOSEST * period
    return breaks[:-1] if meets else breaks


def _equal_steps(values: Floats, sizes: Floats, n_steps: int) -> Floats:
    """Cut the sum of the gaps' `sizes` into equal steps, no gap counting for more than one step."""
    if len(sizes) <= n_steps:
        return values
    without_largest = np.cumsum(np.sort(sizes))[::-1][:n_steps]
    step = (without_largest / np.arange(n_steps, 0, -1)).min()
    position = np.concatenate([[0], np.cumsum(np.minimum(sizes / step, 1))])
    # Rounding must not carry a break that belongs on a value into a vast gap beside it.
    inner = np.interp(np.arange(1, n_steps), position.round(6), values)
    return np.concatenate([values[:1], inner, values[-1:]])
