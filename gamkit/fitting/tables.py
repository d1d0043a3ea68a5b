"""The tables BᵢᵀWBⱼ of all pairs of blocks, kept in step with the working weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.grid.products import Tables, Weighted, pooled_product
from gamkit.grid.threads import in_parallel

_MOST_SHARE_TO_UPDATE = 0.5


def tabulated(
    rows: Sequence[Weighted], pairs: Sequence[tuple[int, int]], others: Tables | None = None
) -> Tables:
    """The tables of some rows, added to those of any `others`."""

    @np.errstate(all="ignore")
    def table(pair: tuple[int, int]) -> Any:
        own = pooled_product(rows, *pair)
        if others:
            own += others[pair]
        return own

    return dict(zip(pairs, in_parallel(table, pairs), strict=True))


class TableCache:
    """The last tables that were made of some rows in memory, and the weights that they hold.

    After the first steps of local scoring few rows' weights still move, and only those rows are
    tabulated again. The steps' fixed point depends on the scores, and not on the tables.
    """

    def __init__(self) -> None:
        self._weights: Sequence[Floats] = ()
        self._tables: Tables = {}

    def at(self, rows: Sequence[Weighted], pairs: Sequence[tuple[int, int]]) -> Tables:
        earlier = list(zip(rows, self._weights, strict=False))
        moved = [
            np.flatnonzero(np.abs(piece.weights - held) > defaults.TABLE_DRIFT * held)
            for piece, held in earlier
        ]
        count = sum(map(len, moved))
        if not earlier or count > _MOST_SHARE_TO_UPDATE * sum(map(len, self._weights)):
            self._tables = {}
            self._weights, self._tables = [piece.weights for piece in rows], tabulated(rows, pairs)
        elif count:
            changes, self._weights = [], [held.copy() for held in self._weights]
            for (bases, weights), held, own in zip(rows, self._weights, moved, strict=True):
                changes.append(Weighted([b.rows(own) for b in bases], weights[own] - held[own]))
                held[own] = weights[own]
            changes = [each for each in changes if len(each.weights)]
            self._tables = tabulated(changes, pairs, self._tables)
        return self._tables
