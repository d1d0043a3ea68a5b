"""Weighted cross-products of row bases."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.grid import loops
from gamkit.grid.basis import Basis, CodedBasis, DenseBasis, GroupBasis, NodeBasis
from gamkit.grid.matrices import dense, is_sparse, tridiagonal
from gamkit.grid.partitions import add

_LARGEST_DENSE_DIAGONAL = 256

Tables: TypeAlias = dict[tuple[int, int], Any]
"""BᵢᵀWBⱼ for pairs of blocks with i ≤ j."""
_WIDE_MAP, _SPARSE_SHARE = 300, 0.05


class Weighted(NamedTuple):
    """Some rows: a basis for each block of coefficients, and the rows' weights."""

    bases: Sequence[Basis]
    weights: Floats

    def cross_product(self, left: int, right: int) -> Any:
        return cross_product(self.bases[left], self.bases[right], self.weights)


def cross_product(left: Basis, right: Basis, weights: Floats) -> Any:
    """leftᵀ·W·right, as a SciPy sparse array where a table would be large."""
    if isinstance(left, CodedBasis):
        return left.coding.T @ cross_product(left.cells, right, weights)
    if isinstance(right, CodedBasis):
        return cross_product(left, right.cells, weights) @ right.coding
    if isinstance(left, DenseBasis):
        if isinstance(right, DenseBasis):
            return (left.columns * weights) @ right.columns.T
        if right.stencils[0].scale.size:  # Scaling every stencil would copy the whole basis.
            sums = [right.collect(weights * column) for column in left.columns]
        else:
            sums = list(map(right.scaled(weights).collect, left.columns))
        return np.reshape(sums, (left.size, right.size))
    if isinstance(right, DenseBasis):
        return cross_product(right, left, weights).T
    if left is right and isinstance(left, GroupBasis):
        return left.own_products(weights)
    if left is right and left.size > _LARGEST_DENSE_DIAGONAL:
        return _with_itself(left, weights)
    if left.size * right.size > largest_table(len(weights)):
        return (left.scaled(weights).sparse().T @ right.sparse()).tocsr()
    return _table([(left, right, weights)])


def pooled_product(
    pieces: Sequence[Weighted], left: int, right: int, zeros: Floats | None = None
) -> Any:
    """The sum of the pieces' products. Two grids share one table, which may be made in `zeros`."""
    parts: list[Any] = [(piece.bases[left], piece.bases[right], piece.weights) for piece in pieces]
    if table_cells(pieces, left, right):
        return _table(parts, zeros)
    return functools.reduce(add, starmap(cross_product, parts))


def table_cells(pieces: Sequence[Weighted], left: int, right: int) -> int:
    """The room that two grids' dense table takes, or 0 if these blocks have no such table."""
    first, second = pieces[0].bases[left], pieces[0].bases[right]
    n_rows = sum(len(piece.weights) for piece in pieces)
    are_grids = left != right and isinstance(first, NodeBasis) and isinstance(second, NodeBasis)
    is_dense = are_grids and first.size * second.size <= largest_table(n_rows)
    return is_dense * (first.size + 1) * (second.size + 1)


def largest_table(n_rows: int) -> int:
    """The most cells of a dense table. A sparse product takes about eight for each row."""
    return max(2**21, 8 * n_rows)


def _with_itself(basis: NodeBasis, weights: Floats) -> Any:
    """Banded: a row's stencils share its fraction, and lie a fixed number of nodes apart."""
    from scipy.sparse import eye_array

    def of_pair(pair: tuple[int, int]) -> Any:
        first, second = (basis.stencils[k] for k in pair)
        both = weights * first.scale * second.scale if first.scale.size else weights
        bands = np.zeros((basis.size + 1, 2))
        loops.self_tabulate(first.node, first.fraction, both, bands)
        block = tridiagonal(bands[:-1, 0], bands[:-2, 1])
        if first is second or not both.any():
            return block
        row = np.argmax(both != 0)
        block = block @ eye_array(basis.size, k=int(second.node[row]) - int(first.node[row]))
        return block + block.T

    return functools.reduce(add, map(of_pair, pairs(len(basis.stencils))))


def _table(
    parts: Sequence[tuple[NodeBasis, NodeBasis, Floats]], zeros: Floats | None = None
) -> Matrix:
    shape = parts[0][0].size + 1, parts[0][1].size + 1
    table = np.zeros(shape) if zeros is None else zeros.reshape(shape)
    for left, right, weights in parts:
        for node, fraction, scale in left.stencils:
            scaled = weights * scale if scale.size else weights
            for other_node, other_fraction, other_scale in right.stencils:
                both = scaled * other_scale if other_scale.size else scaled
                loops.cross_tabulate(node, fraction, other_node, other_fraction, both, table)
    return table[:-1, :-1]


def pairs(count: int) -> Sequence[tuple[int, int]]:
    """The positions on and above the diagonal of a `count` × `count` matrix of blocks."""
    return [(row, column) for row in range(count) for column in range(row, count)]


def mapped(table: Any, columns: Matrix | None) -> Matrix:
    """`table` times a map, as a dense matrix."""
    if columns is None or is_sparse(columns):
        return dense(table if columns is None else table @ columns)
    if isinstance(table, np.ndarray) and min(len(table), columns.shape[1]) > _WIDE_MAP:
        # A column of one `by` level is constant on all the other levels.
        usual = np.median(columns[:: max(len(columns) // 8, 1)], axis=0)
        if (varies := columns != usual).mean() < _SPARSE_SHARE:
            from scipy.sparse import csr_array

            rows, own = np.nonzero(varies)
            rest = csr_array((columns[rows, own] - usual[own], (own, rows)), columns.T.shape)
            return np.asarray((rest @ table.T).T + np.outer(table.sum(axis=1), usual))
    return np.asarray(table @ columns)


def sandwiched(left: Matrix | None, table: Any, right: Matrix | None) -> Matrix:
    """leftᵀ·table·right, with the map that shrinks the table more applied first."""
    if is_sparse(left) or is_sparse(right):
        return dense(sparse_sandwich(left, table, right))
    shares = [np.inf if m is None else m.shape[1] / max(len(m), 1) for m in (left, right)]
    if shares[0] < shares[1]:
        return mapped(mapped(table.T, left).T, right)
    return mapped(mapped(table, right).T, left).T


def sparse_sandwich(left: Any, table: Any, right: Any) -> Any:
    """leftᵀ·table·right as a SciPy array, for maps that may be dense, sparse or `None`."""
    from scipy.sparse import csr_array

    if is_sparse(left) or is_sparse(right):
        table = csr_array(table)
    table = table if right is None else table @ right
    return csr_array(table if left is None else left.T @ table)


def sparse_gram(table: Callable[[int, int], Any], maps: Sequence[Any]) -> Any:
    """As `gram`, but a SciPy array, from a function that gives the `table` of two blocks."""
    from scipy import sparse

    used = [k for k, own in enumerate(maps) if own is None or own.shape[1]]
    parts = np.empty((len(used), len(used)), object)
    for j, k in pairs(len(used)):
        parts[j, k] = sparse_sandwich(maps[used[j]], table(used[j], used[k]), maps[used[k]])
        parts[k, j] = parts[j, k].T.tocsr() if j < k else parts[j, k]
    return sparse.block_array(parts, format="csr")
