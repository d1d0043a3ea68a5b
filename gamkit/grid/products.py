"""Weighted cross-products of row bases."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.grid import loops
from gamkit.grid.basis import Basis, CodedBasis, DenseBasis, NodeBasis

_LARGEST_TABLE = 2**21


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
    if left.size * right.size > _LARGEST_TABLE:
        return (left.scaled(weights).sparse().T @ right.sparse()).tocsr()
    return _table(left, right, weights)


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
