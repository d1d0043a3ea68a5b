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
from gamkit.grid.matrices import block_slices, dense, is_sparse, tridiagonal
from gamkit.grid.partitions import add, sum_in_parallel
from gamkit.grid.threads import chunks, in_parallel

_LARGEST_DENSE_DIAGONAL = 256
_CELLS_AT_A_TIME = 2**19
_MOST_CELLS_KEPT = 2**24
_MOST_CELLS_OF_SUMS = 2**21
_MOST_WRITTEN = 1500
"""Columns of smooths. Each thread holds their products."""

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
    if left.size * right.size > _largest_table(len(weights)):
        return (left.scaled(weights).sparse().T @ right.sparse()).tocsr()
    return _table([(left, right, weights)])


def pooled_product(
    pieces: Sequence[Weighted], left: int, right: int, zeros: Floats | None = None
) -> Any:
    """The sum of the pieces' products. Two grids share one table, which may be made in `zeros`."""
    parts: list[Any] = [(piece.bases[left], piece.bases[right], piece.weights) for piece in pieces]
    if table_cells(pieces[0], left, right):
        return _table(parts, zeros)
    return functools.reduce(add, starmap(cross_product, parts))


def table_cells(piece: Weighted, left: int, right: int) -> int:
    """The room that two grids' dense table takes, or 0 if these blocks have no such table."""
    first, second = piece.bases[left], piece.bases[right]
    are_grids = left != right and isinstance(first, NodeBasis) and isinstance(second, NodeBasis)
    is_dense = are_grids and first.size * second.size <= _largest_table(len(piece.weights))
    return is_dense * (first.size + 1) * (second.size + 1)


def _largest_table(n_rows: int) -> int:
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


def gram(
    pieces: Sequence[Weighted], maps: Sequence[Matrix | None], tables: Tables | None = None
) -> Matrix:
    """XᵀWX for X = (B₁·map₁, B₂·map₂, ...), where a map of `None` is the identity.

    Narrow blocks are written out, a stretch of rows at a time, and multiplied by BLAS. Wide ones
    are cross-tabulated on their nodes, which costs the same however many columns they have.
    Those `tables` are kept for the next call, if they are not too large.
    """
    bases, n_rows = pieces[0].bases, sum(len(piece.weights) for piece in pieces)
    widths = [b.size if m is None else m.shape[1] for b, m in zip(bases, maps, strict=True)]
    spans = block_slices(widths)
    is_small = sum(basis.size for basis in bases) ** 2 < _MOST_CELLS_KEPT
    kept = tables if tables is not None and is_small else None
    wide = _worth_tabulating(bases, widths, n_rows, kept)
    wide = sorted({*wide, *(k for k, own in enumerate(maps) if is_sparse(own))})
    narrow = [k for k, width in enumerate(widths) if width and k not in wide]
    written = np.array([c for k in narrow for c in range(spans[k].start, spans[k].stop)], np.intp)

    def with_narrow(stretch: tuple[Weighted, slice]) -> list[Matrix]:
        (bases, weights), rows = stretch
        root = np.sqrt(weights[rows])
        columns = np.zeros((len(root), len(written)))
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
        result[spans[left], spans[right]] = block = sandwiched(maps[left], table, maps[right])
        result[spans[right], spans[left]] = block.T

    result = np.empty((sum(widths), sum(widths)))
    length = _CELLS_AT_A_TIME // (len(written) + 1)
    # Every stretch's sums are mapped from the nodes, so it should have far more rows than those.
    most_nodes = max((bases[k].size for k in wide), default=0)
    length = max(length, 8 * min(most_nodes, length), 1024)
    stretches = [(piece, rows) for piece in pieces for rows in chunks(len(piece.weights), length)]
    at_a_time = max(_MOST_CELLS_OF_SUMS // (len(written) * len(result) + 1), 2)
    own, *crossed = sum_in_parallel(with_narrow, stretches, at_a_time)
    result[written[:, None], written] = own
    for k, block in zip(wide, crossed, strict=True):
        result[written, spans[k]], result[spans[k], written] = block, block.T
    del own, crossed
    in_parallel(fill_between_wide, [(wide[j], wide[k]) for j, k in pairs(len(wide))])
    return result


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


def _worth_tabulating(
    bases: Sequence[Basis], widths: Sequence[int], n_rows: int, kept: Tables | None
) -> list[int]:
    """Large factors, and as many of the widest smooths as rough costs in nanoseconds call for."""
    factors = [k for k, b in enumerate(bases) if isinstance(b, CodedBasis) and widths[k] > 3]
    smooths = [k for k, b in enumerate(bases) if isinstance(b, NodeBasis) and widths[k]]
    smooths.sort(key=lambda k: -widths[k])
    sizes = np.array([bases[k].size for k in smooths], float)
    cells = np.outer(sizes, sizes)
    is_vast = cells > _largest_table(n_rows // 2)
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
