"""Weighted cross-products of row bases."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.grid import loops
from gamkit.grid.basis import Basis, CodedBasis, DenseBasis, NodeBasis, Strand
from gamkit.grid.matrices import block_slices, tridiagonal
from gamkit.grid.partitions import add
from gamkit.grid.threads import chunks, in_parallel

_LARGEST_TABLE = 2**21
_LARGEST_DENSE_DIAGONAL = 256
_CELLS_AT_A_TIME = 2**19


def cross_product(left: Basis, right: Basis, weights: Floats) -> Any:
    """leftᵀ·W·right, as a SciPy sparse array where a table would be large."""
    if isinstance(left, CodedBasis):
        return left.coding.T @ cross_product(left.cells, right, weights)
    if isinstance(right, CodedBasis):
        return cross_product(left, right.cells, weights) @ right.coding
    if isinstance(left, DenseBasis):
        if isinstance(right, DenseBasis):
            return (left.columns * weights) @ right.columns.T
        rows = [right.collect(column * weights) for column in left.columns]
        return np.reshape(rows, (left.size, right.size))
    if isinstance(right, DenseBasis):
        return cross_product(right, left, weights).T
    if left is right and len(left.strands) == 1 and left.size > _LARGEST_DENSE_DIAGONAL:
        return _with_itself(left, weights)
    if left.size * right.size > _LARGEST_TABLE:
        return (left.scaled(weights).sparse().T @ right.sparse()).tocsr()
    return _table(left, right, weights)


def _with_itself(basis: NodeBasis, weights: Floats) -> Any:
    """Tridiagonal, since on one strand a row touches only two neighbouring nodes."""
    node, fraction, scale = basis.strands[0]
    sums, beside = basis.node_weights(weights), np.zeros(basis.size)
    if fraction.size:
        shared = weights * fraction * (1 - fraction.astype(float))
        beside = NodeBasis(basis.size, (Strand(node),)).collect(
            shared * scale**2 if scale.size else shared
        )
    return tridiagonal(sums - beside - np.roll(beside, 1), beside[:-1])


def _table(left: NodeBasis, right: NodeBasis, weights: Floats) -> Matrix:
    table = np.zeros((left.size + 1, right.size + 1))
    for node, fraction, scale in left.strands:
        scaled = weights * scale if scale.size else weights
        for other_node, other_fraction, other_scale in right.strands:
            both = scaled * other_scale if other_scale.size else scaled
            loops.cross_tabulate(node, fraction, other_node, other_fraction, both, table)
    return table[:-1, :-1]


def pairs(count: int) -> Sequence[tuple[int, int]]:
    """The positions on and above the diagonal of a `count` × `count` matrix of blocks."""
    return [(row, column) for row in range(count) for column in range(row, count)]


def gram(bases: Sequence[Basis], maps: Sequence[Matrix | None], weights: Floats) -> Matrix:
    """XᵀWX for X = (B₁·map₁, B₂·map₂, ...), where a map of `None` is the identity.

    Narrow blocks are written out, a stretch of rows at a time, and multiplied by BLAS. Wide ones
    are cross-tabulated on their nodes, which costs the same however many columns they have.
    """
    widths = [b.size if m is None else m.shape[1] for b, m in zip(bases, maps, strict=True)]
    spans = block_slices(widths)
    present = [k for k, width in enumerate(widths) if width]
    wide = _worth_tabulating(bases, widths, present, len(weights))
    narrow = [k for k in present if k not in wide]
    written = np.array([c for k in narrow for c in range(spans[k].start, spans[k].stop)], np.intp)

    def with_narrow(rows: slice) -> list[Matrix]:
        root = np.sqrt(weights[rows])
        columns = np.zeros((len(written), len(root)))
        start = 0
        for k in narrow:
            bases[k].rows(rows).write(maps[k], root, columns[start : start + widths[k]])
            start += widths[k]
        others = (cross_product(DenseBasis(columns), bases[k].rows(rows), root) for k in wide)
        return [columns @ columns.T, *others]

    def fill_between_wide(pair: tuple[int, int]) -> None:
        left, right = pair
        table = mapped(cross_product(bases[left], bases[right], weights), maps[right])
        result[spans[right], spans[left]] = block = mapped(table.T, maps[left])
        result[spans[left], spans[right]] = block.T

    result = np.empty((sum(widths), sum(widths)))
    stretches = chunks(len(weights), max(_CELLS_AT_A_TIME // (len(written) + 1), 4096))
    own, *crossed = functools.reduce(add, in_parallel(with_narrow, stretches))
    result[written[:, None], written] = own
    for k, table in zip(wide, crossed, strict=True):
        result[written, spans[k]] = mapped(table, maps[k])
        result[spans[k], written] = result[written, spans[k]].T
    in_parallel(fill_between_wide, [(wide[j], wide[k]) for j, k in pairs(len(wide))])
    return result


def mapped(table: Any, columns: Matrix | None) -> Matrix:
    """`table` times a map, as a dense matrix."""
    if columns is not None:
        return np.asarray(table @ columns)
    return table if isinstance(table, np.ndarray) else np.asarray(table.toarray())


def _worth_tabulating(
    bases: Sequence[Basis], widths: Sequence[int], present: Sequence[int], n_rows: int
) -> list[int]:
    """Decided by rough costs in nanoseconds: for the smooths together, and for each factor."""
    factors = [k for k in present if isinstance(bases[k], CodedBasis) and widths[k] > 3]
    smooths = [k for k in present if isinstance(bases[k], NodeBasis)]
    width = sum(widths[k] for k in smooths)
    writing = n_rows * width * (1.2 + width / 30) + 4000 * width
    sizes = np.array([bases[k].size for k in smooths], float)
    cells = np.outer(sizes, sizes)
    tables = np.where(cells > _LARGEST_TABLE, 75 * n_rows, 3 * n_rows + cells * 4) + 30_000
    tabulating = (tables.sum() + tables.trace()) / 2
    return sorted(factors + smooths) if tabulating < writing else factors
