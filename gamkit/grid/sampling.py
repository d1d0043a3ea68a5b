"""Some of the rows, from which cross-products can be estimated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats
from gamkit.grid.products import Weighted


@dataclass(frozen=True)
class Sample:
    """A `share` of the rows, and more of those whose leverage is high, as in a long tail."""

    share: float
    boosts: Mapping[int, Floats]
    """By block, what each node adds to the chance of a row of unit weight."""

    def of(self, rows: Weighted) -> Weighted:
        """The chosen rows, weighted by the inverse of their chance."""
        chances = np.full(len(rows.weights), self.share)
        for block, boost in self.boosts.items():
            rows.bases[block].spread(boost, chances, rows.weights)
        draws = np.random.default_rng(0).random(len(chances), np.float32)
        # A negative `by` variable makes a boost negative.
        chosen = np.flatnonzero(draws < np.abs(chances, out=chances))
        bases = [basis.rows(chosen) for basis in rows.bases]
        return Weighted(bases, rows.weights[chosen] / np.minimum(chances[chosen], 1))
