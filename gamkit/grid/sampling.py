"""Some of the rows, from which cross-products can be estimated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats
from gamkit.grid.basis import Basis
from gamkit.grid.products import Weighted


@dataclass(frozen=True)
class Sample:
    """A `share` of the rows, and more of those whose leverage is high, as in a long tail."""

    share: float
    boosts: Mapping[int, Floats]
    """By block, what each node adds to the chance of a row of unit weight."""

    def of(self, bases: Sequence[Basis], weights: Floats) -> Weighted:
        """The chosen rows, weighted by the inverse of their chance."""
        random = np.random.default_rng(0)
        if self.boosts:
            chances = np.full(len(weights), self.share)
            for block, boost in self.boosts.items():
                bases[block].spread(boost, chances, weights)
            np.abs(chances, out=chances)  # A negative `by` variable makes a boost negative.
            chosen = np.flatnonzero(random.random(len(weights), np.float32) < chances)
            inflated = weights[chosen] / np.minimum(chances[chosen], 1)
        else:
            count = round(self.share * len(weights))
            chosen = np.sort(random.choice(len(weights), count, replace=False, shuffle=False))
            inflated = weights[chosen] / self.share
        return Weighted([basis.rows(chosen) for basis in bases], inflated)
