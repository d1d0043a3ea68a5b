"""XᵀWX, where each block of X is a basis on the rows, reduced to a few columns by a map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from gamkit.arrays import Indices, Matrix
from gamkit.grid.basis import Basis, CodedBasis, NodeBasis
from gamkit.grid.matrices import block_slices, is_sparse
from gamkit.grid.partitions import add, sum_in_parallel
from gamkit.grid.products import (
    Tables,
    Weighted,
    largest_table,
    mapped,
    pairs,
    pooled_product,
    sandwiched,
)
from gamkit.grid.threads import chunks, in_parallel

_CELLS_AT_A_TIME = 2**19
_MOST_CELLS_KEPT = 2**23
_MOST_CELLS_OF_SUMS = 2**21
_MOST_WRITTEN = 1500
"""Columns of smooths. Each thread holds their products."""

Maps: TypeAlias = Sequence[Matrix | None]
"""One for each block. `None` is the identity."""


@dataclass(frozen=True)
class Gram:
    """The products of the model's columns, bordered by those with any extra columns.

    Products between the extras of different blocks are left out. No test needs them, and with many
    terms they would take most of the memory.
    """

    model: Matrix
    border: Matrix
    """A row for each extra column."""
    extras: list[Matrix]
    """For each block, its extras' own products."""

    def __add__(self, other: Gram) -> Gram:
        return Gram(
            self.model + other.model, self.border + other.border, add(self.extras, other.extras)
        )

    def __sub__(self, whole: Matrix) -> Gram:
        """Less a matrix that has all the model's columns, and then all the extras."""
        size = len(self.model)
        corner, spans = whole[size:, size:], block_slices(map(len, self.extras))
        extras = [own - corner[at, at] for own, at in zip(self.extras, spans, strict=True)]
        return Gram(self.model - whole[:size, :size], self.border - whole[size:, :size], extras)


class _Places(NamedTuple):
    """Where some blocks' columns are among themselves, and where they belong in a `Gram`."""

    own_model: slice | Indices
    own_extras: slice | Indices
    model: slice | Indices
    extras: slice | Indices


class GramBuilder:
    """Fills in a `Gram`. Threads may fill different blocks at once."""

    def __init__(self, widths: Sequence[int], n_extras: Sequence[int] = ()) -> None:
        """The extras are the last of each block's columns."""
        self._widths, n_extras = widths, n_extras or [0] * len(widths)
        self._counts = [width - own for width, own in zip(widths, n_extras, strict=True)]
        spans = zip(self._counts, block_slices(self._counts), block_slices(n_extras), strict=True)
        self._places = [_Places(slice(n), slice(n, None), *at) for n, *at in spans]
        size, corners = sum(self._counts), [np.empty((own, own)) for own in n_extras]
        self.gram = Gram(np.empty((size, size)), np.empty((sum(n_extras), size)), corners)

    def put(self, left: int, right: Sequence[int], products: Matrix) -> None:
        """The `products` of a block with some others, in order."""
        self._put(left, self._side_by_side(right), products)
        if list(right) == [left]:
            self._put_extras(left, products)

    def put_among(self, blocks: Sequence[int], products: Matrix) -> None:
        """The `products` of some blocks with one another."""
        if products.shape == self.gram.model.shape and not self.gram.border.size:
            self.gram.model[:] = products
            return
        columns = self._side_by_side(blocks)
        for k, own in zip(blocks, block_slices(self._widths[k] for k in blocks), strict=True):
            self._put(k, columns, products[own])
            self._put_extras(k, products[own, own])

    def _put(self, block: int, columns: _Places, products: Matrix) -> None:
        rows, model, border = self._places[block], self.gram.model, self.gram.border
        model[rows.model, columns.model] = own = products[rows.own_model, columns.own_model]
        model[columns.model, rows.model] = own.T
        if border.size:
            border[rows.extras, columns.model] = products[rows.own_extras, columns.own_model]
            border[columns.extras, rows.model] = products[rows.own_model, columns.own_extras].T

    def _put_extras(self, block: int, products: Matrix) -> None:
        own = self._places[block].own_extras
        self.gram.extras[block][:] = products[own, own]

    def _side_by_side(self, blocks: Sequence[int]) -> _Places:
        if len(blocks) == 1:
            return self._places[blocks[0]]
        is_chosen = np.zeros(len(self._widths), bool)
        is_chosen[list(blocks)] = True
        is_chosen = np.repeat(is_chosen, self._widths)
        ends = np.cumsum(self._widths) - self._widths + self._counts
        is_model = np.arange(len(is_chosen)) < np.repeat(ends, self._widths)
        masks = is_model[is_chosen], ~is_model[is_chosen], is_chosen[is_model], is_chosen[~is_model]
        return _Places(*map(np.flatnonzero, masks))


def map_widths(sizes: Sequence[int], maps: Maps) -> list[int]:
    return [size if own is None else own.shape[1] for size, own in zip(sizes, maps, strict=True)]


def gram(
    pieces: Sequence[Weighted],
    maps: Maps,
    n_extras: Sequence[int] = (),
    tables: Tables | None = None,
) -> Gram:
    """XᵀWX for X = (B₁·map₁, B₂·map₂, ...), of which each block's last `n_extras` are extras.

    Narrow blocks are written out, a stretch of rows at a time, and multiplied by BLAS. Wide ones
    are cross-tabulated on their nodes, which costs the same however many columns they have.
    Those `tables` are kept for the next call, if they are not too large.
    """
    bases, n_rows = pieces[0].bases, sum(len(piece.weights) for piece in pieces)
    widths = map_widths([basis.size for basis in bases], maps)
    kept = tables if tables is not None and _cells(bases, n_rows) < _MOST_CELLS_KEPT else None
    wide = _worth_tabulating(bases, widths, n_rows, kept)
    wide = sorted({*wide, *(k for k, own in enumerate(maps) if is_sparse(own))})
    narrow = [k for k, width in enumerate(widths) if width and k not in wide]
    n_written = sum(widths[k] for k in narrow)

    def with_narrow(stretch: tuple[Weighted, slice]) -> list[Matrix]:
        (bases, weights), rows = stretch
        root = np.sqrt(weights[rows])
        columns = np.zeros((len(root), n_written))
        for k, own in zip(narrow, block_slices(widths[k] for k in narrow), strict=True):
            bases[k].rows(rows).write(maps[k], root, columns, own.start)
        others = (bases[k].rows(rows).collect_columns(columns, root).T for k in wide)
        return [columns.T @ columns, *map(mapped, others, (maps[k] for k in wide))]

    def fill_between_wide(pair: tuple[int, int]) -> None:
        left, right = pair
        if (table := kept.get(pair) if kept else None) is None:
            table = pooled_product(pieces, left, right)
        if kept is not None:
            kept[pair] = table
        builder.put(left, [right], sandwiched(maps[left], table, maps[right]))

    length = _CELLS_AT_A_TIME // (n_written + 1)
    # Every stretch's sums are mapped from the nodes, so it should have far more rows than those.
    most_nodes = max((bases[k].size for k in wide), default=0)
    length = max(length, 8 * min(most_nodes, length), 1024)
    stretches = [(piece, rows) for piece in pieces for rows in chunks(len(piece.weights), length)]
    at_a_time = max(_MOST_CELLS_OF_SUMS // (n_written * sum(widths) + 1), 2)
    own, *crossed = sum_in_parallel(with_narrow, stretches, at_a_time)
    builder = GramBuilder(widths, n_extras)
    builder.put_among(narrow, own)
    for k, block in zip(wide if narrow else (), crossed, strict=False):
        builder.put(k, narrow, block.T)
    del own, crossed
    in_parallel(fill_between_wide, [(wide[j], wide[k]) for j, k in pairs(len(wide))])
    return builder.gram


def _cells(bases: Sequence[Basis], n_rows: int) -> int:
    """About the room that all tables take. A grid's own is banded, and a vast one is sparse."""
    sizes = [basis.size for basis in bases]
    return int(np.triu(np.outer(sizes, sizes).clip(max=largest_table(n_rows)), 1).sum())


def _worth_tabulating(
    bases: Sequence[Basis], widths: Sequence[int], n_rows: int, kept: Tables | None
) -> list[int]:
    """Large factors, and as many of the widest smooths as rough costs in nanoseconds call for."""
    factors = [k for k, b in enumerate(bases) if isinstance(b, CodedBasis) and widths[k] > 3]
    smooths = [k for k, b in enumerate(bases) if isinstance(b, NodeBasis) and widths[k]]
    smooths.sort(key=lambda k: -widths[k])
    sizes = np.array([bases[k].size for k in smooths], float)
    cells = np.outer(sizes, sizes)
    is_vast = cells > largest_table(n_rows)
    tables = np.where(is_vast, 75 * n_rows, 2 * n_rows + 1.5 * cells) + 20_000
    np.fill_diagonal(tables, 2 * n_rows + 400_000)
    if kept:
        is_known = np.array([(k, k) in kept for k in smooths], bool)
        tables = np.where(np.outer(is_known, is_known), cells + 15_000, tables)
    tabulating = np.cumsum([0, *np.tril(tables).sum(axis=1)])
    left = np.cumsum([0, *(widths[k] for k in smooths[::-1])])[::-1]
    passes = 1 + len(factors) + np.arange(len(left))
    writing = left * n_rows * (passes * (0.5 + left / 500) + left / 60) + passes * 20_000
    writing[:-1][left[:-1] > _MOST_WRITTEN] = np.inf
    return sorted(factors + smooths[: np.argmin(tabulating + writing)])
