"""Which coefficients belong to one level of a `by` factor that has many.

A level's curves and its dummy touch only that level's rows. So the products of the model's columns
are block diagonal, with a block for each level, but for a border of all the other columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gamkit import defaults
from gamkit.arrays import Indices, Mask, Matrix
from gamkit.grid.basis import Basis, CodedBasis, NodeBasis
from gamkit.grid.bordered import BORDER
from gamkit.grid.partitions import Partitions
from gamkit.terms.base import TermSpec


def sparse_codings(codings: Sequence[Matrix], specs: Sequence[TermSpec]) -> list[Any]:
    """Beside a term of many levels, the factors' contrasts are SciPy arrays."""
    if not any(spec.has_many_levels for spec in specs):
        return list(codings)
    from scipy.sparse import csr_array

    return [csr_array(c) if len(c) > defaults.MOST_DENSE_BY_LEVELS else c for c in codings]


def coefficient_levels(
    pieces: Partitions[Any], slices: Sequence[slice], specs: Sequence[TermSpec]
) -> Indices | None:
    """For each coefficient, its level of the `by` factor that has most, or `BORDER`.

    The `pieces` hold a basis for each block of coefficients, and the `specs` are the last blocks'.
    """
    if not any(spec.has_many_levels for spec in specs):
        return None
    counts = [0] * (len(slices) - len(specs)) + [spec.n_curves for spec in specs]
    count = max(counts)

    def row_levels(basis: Basis, own_count: int) -> Any:
        if isinstance(basis, CodedBasis) and basis.cells.size == count:
            return basis.cells.stencils[0].node
        if isinstance(basis, NodeBasis) and own_count == count:
            return basis.stencils[0].node // (basis.size // count)
        return None

    def compare(bases: Sequence[Basis]) -> tuple[Mask, dict[int, Indices]]:
        found = list(map(row_levels, bases, counts))
        is_same = np.array([np.array_equal(own, found[counts.index(count)]) for own in found])
        cells = np.arange(count)
        factors = {k: b for k, b in enumerate(bases) if isinstance(b, CodedBasis) and is_same[k]}
        return is_same, {k: column_levels(own.coding, cells) for k, own in factors.items()}

    is_same, dummies = pieces.total(compare, lambda a, b: (a[0] & b[0], a[1]))
    levels = np.full(slices[-1].stop, BORDER)
    for block in np.flatnonzero(is_same).tolist():
        own = levels[slices[block]]
        own[:] = dummies[block] if block in dummies else np.arange(len(own)) * count // len(own)
    return levels


def column_levels(columns: Any, row_levels: Indices) -> Indices:
    """The one level in whose rows each column has entries, or else `BORDER`."""
    from scipy.sparse import csc_array

    columns = csc_array(columns)
    levels, is_used = np.full(columns.shape[1], BORDER), np.diff(columns.indptr) > 0
    if is_used.any():
        own, starts = row_levels[columns.indices], columns.indptr[:-1][is_used]
        least, most = np.minimum.reduceat(own, starts), np.maximum.reduceat(own, starts)
        levels[is_used] = np.where(least == most, least, BORDER)
    return levels


def mapped_levels(levels: Indices, slices: Sequence[slice], maps: Sequence[Any]) -> Indices:
    """The `column_levels` of each block's map in turn. A map of `None` is the identity."""
    blocks = zip((levels[each] for each in slices), maps, strict=True)
    return np.concatenate([own if m is None else column_levels(m, own) for own, m in blocks])
