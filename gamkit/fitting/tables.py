"""The tables BᵢᵀWBⱼ of all pairs of blocks, kept in step with the working weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.grid.matrices import block_slices
from gamkit.grid.products import Tables, Weighted, pooled_product, table_cells
from gamkit.grid.threads import in_parallel

_MOST_SHARE_TO_UPDATE = 0.5
_TINY = 1e-100


def tabulated(
    rows: Sequence[Weighted], pairs: Sequence[tuple[int, int]], others: Tables | None = None
) -> Tables:
    """The tables of some rows, added to those of any `others`."""
    sizes = [table_cells(rows, *pair) for pair in pairs]
    # One large array gets huge pages, which are several times as quick to fill for the first time.
    zeros, places = np.zeros(sum(sizes)), dict(zip(pairs, block_slices(sizes), strict=True))

    @np.errstate(all="ignore")
    def table(pair: tuple[int, int]) -> Any:
        own = pooled_product(rows, *pair, zeros[places[pair]])
        if others:
            own += others[pair]
        return own

    return dict(zip(pairs, in_parallel(table, pairs), strict=True))


class TableCache:
    """The last tables that were made of some rows in memory, and the weights that they hold.

    After the first steps of local scoring the weights hardly move. So the logarithm of each one's
    change is rounded to a multiple of a step, up or down with the chances that leave no bias, and
    only the rows whose multiple has changed are tabulated again. The errors cancel over the rows.
    The fixed point of scoring depends on the scores, and not on the tables.
    """

    def __init__(self) -> None:
        self._exact: Sequence[Floats] = ()
        """The weights when all rows were last tabulated."""
        self._multiples: Sequence[Any] = ()
        self._tables: Tables = {}

    def at(self, rows: Sequence[Weighted], pairs: Sequence[tuple[int, int]]) -> Tables:
        multiples = in_parallel(_multiples, list(zip(rows, self._exact, strict=False)))
        moved = [np.flatnonzero(a != b) for a, b in zip(multiples, self._multiples, strict=True)]
        count = sum(map(len, moved))
        if not moved or count > _MOST_SHARE_TO_UPDATE * sum(map(len, multiples)):
            self._tables = {}
            self._exact, self._tables = [piece.weights for piece in rows], tabulated(rows, pairs)
            multiples = [np.zeros(len(each), np.int16) for each in self._exact]
        elif count:

            def change(k: int) -> Weighted:
                own, step = moved[k], defaults.TABLE_STEP
                new, old = (np.exp(step * each[k][own]) for each in (multiples, self._multiples))
                bases = [basis.rows(own) for basis in rows[k].bases]
                return Weighted(bases, (self._exact[k][own] + _TINY) * (new - old))

            changes = in_parallel(change, [k for k, own in enumerate(moved) if len(own)])
            self._tables = tabulated(changes, pairs, self._tables)
        self._multiples = multiples
        return self._tables


def _multiples(both: tuple[Weighted, Floats]) -> Any:
    (_, weights), exact = both
    steps = np.log((weights + _TINY) / (exact + _TINY)) / defaults.TABLE_STEP
    return np.floor(steps + _offsets(len(steps))).astype(np.int16)


def _offsets(count: int) -> Any:
    """Uniform on (0, 1), and the same each time."""
    return np.random.default_rng(0).random(count, np.float32)
