"""Measures of convergence: the last change, the remaining error, and the change in the weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gamkit.arrays import Floats


class Norm(NamedTuple):
    """Measures a change in the coefficients, as a bound on the change in standard errors."""

    blocks: Sequence[slice]
    root_weights: Floats
    scale: float

    @np.errstate(over="ignore")  # Backfitting reports divergence.
    def by_block(self, change: Floats) -> Floats:
        # An empty block gets the first entry of the next, which cannot change the largest.
        starts = [block.start for block in self.blocks]
        squares = np.concatenate([(change * self.root_weights) ** 2, [0.0]])
        return np.sqrt(np.add.reduceat(squares, starts) / self.scale)

    def distance(self, change: Floats) -> float:
        """The largest change in any block."""
        return float(self.by_block(change).max())


def still_to_come(step: float, previous: float) -> float:
    """The sum of the later steps, if they go on shrinking as these two did, within reason."""
    rate = min(max(step / (previous + 1e-300), 0.05), 0.9)
    return step * rate / (1 - rate)


def have_held(weights: Floats, earlier: Floats, share: float) -> bool:
    """Whether the weights have moved by less than `share` on average, and not far at any node.

    An update overshoots, and sweeps diverge, at a node whose weight has doubled unnoticed. One
    whose weight has fallen is merely slower to settle.
    """
    if weights.shape != earlier.shape:
        return False
    moves = np.abs(weights - earlier)
    nowhere_far = (moves <= 10 * share * earlier).all() and (weights <= 1.5 * earlier).all()
    return bool(nowhere_far and moves.sum() < share * earlier.sum())
