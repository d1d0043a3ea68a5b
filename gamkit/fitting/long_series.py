"""Absorbing a long series without a matrix of its times by the model's columns.

The reduced system needs AᵀH⁻¹A, where H = ZᵀWZ + P is tridiagonal and A = ZᵀW(X U) = T·maps. T is
the sparse table of times against the other terms' nodes. With H = LDLᵀ and l below L's diagonal,
H⁻¹[s, t] is H⁻¹[t, t] times the product of −l from s to t. So for the rows aₜ of T,

    TᵀH⁻¹T = Σ H⁻¹[t, t]·(aₜaₜᵀ + uₜaₜᵀ + aₜuₜᵀ),   uₜ₊₁ = −lₜ(uₜ + aₜ).

u forgets geometrically, and so holds only the nodes that the series has lately passed. One pass
gives the table, at a cost that does not depend on the number of columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Codes, Floats, Indices, Matrix, OutCodes, OutFloats, OutMatrix
from gamkit.fitting.problem import Problem
from gamkit.fitting.random_block import RandomFactor
from gamkit.fitting.residuals import Residuals
from gamkit.grid.jit import compiled
from gamkit.grid.matrices import block_slices, dense
from gamkit.grid.sparse import SparseFactor
from gamkit.grid.threads import chunks

_FEWEST_TIMES, _MOST_NODES = 2000, 3000
_STEP = 1e-3
"""The step of a finite difference in H. The products are differences themselves, and have few
digits."""
_COLUMNS_AT_A_TIME = 16


def has_long_series(problem: Problem) -> bool:
    """Whether a noise term is the only random one, and has far more nodes than all the rest."""
    if len(problem.random_terms) != 1 or not problem.noise_terms:
        return False
    (size,) = (term.size for term in problem.noise_terms.values())
    others = problem.size - size
    return size >= max(_FEWEST_TIMES, 2 * others) and 0 < others <= _MOST_NODES


@dataclass(frozen=True, eq=False)
class Factored:
    """The matrix H⁻¹·table·maps, or without a `factor` table·maps, which is seldom written out."""

    table: Any
    maps: Matrix
    factor: RandomFactor | None = None

    __array_ufunc__ = None

    def __len__(self) -> int:
        return int(self.table.shape[0])

    def __matmul__(self, right: Floats) -> Floats:
        return self._solved(self.table @ (self.maps @ right))

    def __rmatmul__(self, left: Floats) -> Floats:
        return np.asarray((self.table.T @ self._solved(left.T)).T @ self.maps)

    def __getitem__(self, rows: Any) -> Matrix:
        """Some rows of the matrix. A forecast needs one, which is far quicker than all of it."""
        rows = np.arange(len(self))[rows] if isinstance(rows, slice) else rows
        distinct, which = np.unique(rows, return_inverse=True)
        if len(distinct) > _COLUMNS_AT_A_TIME or "_whole" in vars(self):
            return np.asarray(self._whole[rows])
        units = np.zeros((len(self), len(distinct)))
        units[distinct, np.arange(len(distinct))] = 1.0
        return np.asarray((units.T @ self)[which])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Matrix:
        return self._whole

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self._whole,)

    def times(self, mixing: Matrix) -> Factored:
        """Its first columns times `mixing`."""
        return replace(self, maps=self.maps[:, : len(mixing)] @ mixing)

    @property
    def explained(self) -> Matrix:
        """AᵀH⁻¹A."""
        return np.asarray(self.maps.T @ self._on_nodes() @ self.maps)

    def sandwich(self, middle: Any) -> Matrix:
        """SᵀMS for this matrix S and one of `RandomFactor.matrices`: minus `explained`'s slope."""
        slope = (self._on_nodes() - self._on_nodes(middle)) / _STEP
        return np.asarray(self.maps.T @ slope @ self.maps)

    def _on_nodes(self, middle: Any = None) -> Matrix:
        """TᵀH⁻¹T, after a small step of H along `middle`. The factor keeps it, for any `maps`."""
        own, size, table = self.factor, len(self.maps), self.table
        assert own is not None
        change = np.empty(0) if middle is None else middle.data[: len(own.block.places)]
        if (key := ("table", change.sum(), change @ change)) not in own.memo:
            factor: SparseFactor = own
            if middle is not None:
                entries = own.entries.copy()
                entries[own.block.places] += _STEP * change
                factor = SparseFactor(own.pattern, entries)
            half, state, active = np.zeros((size, size)), np.zeros(size), np.zeros(size, np.uint32)
            rows = table.indptr.view(np.uint32), table.indices.view(np.uint32), table.data
            _tabulate(*rows, own.pattern.starts, factor.lower, factor.inverse, state, active, half)
            own.memo[key] = half + half.T
        return np.asarray(own.memo[key])

    def _solved(self, right: Floats) -> Floats:
        return right if self.factor is None else self.factor.solve(right)

    @cached_property
    def _whole(self) -> Matrix:
        whole = np.empty((len(self), self.maps.shape[1]))
        for columns in chunks(whole.shape[1], _COLUMNS_AT_A_TIME):
            whole[:, columns] = self._solved(self.table @ self.maps[:, columns])
        return whole


def factored(
    residuals: Residuals, block: int, maps: Sequence[Matrix], places: Sequence[Indices]
) -> Factored:
    """A for the series in this `block`, from each block's part of the columns and its places."""
    from scipy.sparse import csr_array, hstack

    others = [k for k in range(len(maps)) if k != block]
    if "series" not in residuals.memo:
        table = hstack([csr_array(residuals.table(block, k)) for k in others], format="csr")
        indices = (each.astype(np.int32, copy=False) for each in (table.indices, table.indptr))
        residuals.memo["series"] = csr_array((table.data, *indices), shape=table.shape)
    spans = block_slices(maps[k].shape[0] for k in others)
    whole = np.zeros((spans[-1].stop, sum(map(len, places))))
    for k, span in zip(others, spans, strict=True):
        whole[span, places[k]] = dense(maps[k])
    return Factored(residuals.memo["series"], whole)


@compiled
def _tabulate(
    starts: Codes,
    nodes: Codes,
    entries: Floats,
    columns: Codes,
    factor: Floats,
    inverse: Floats,
    state: OutFloats,
    active: OutCodes,
    half: OutMatrix,
) -> None:
    """Add Σ H⁻¹[t, t]·aₜ(uₜ + aₜ/2)ᵀ to `half`. `state` is u, which is zero unless `active`."""
    count = 0
    for t in range(starts.size - 1):
        largest = 0.0
        for k in range(starts[t], starts[t + 1]):
            if state[nodes[k]] == 0:
                active[count] = nodes[k]
                count += 1
            state[nodes[k]] += entries[k] / 2
            largest = max(largest, abs(entries[k]))
            if state[nodes[k]] == 0:
                state[nodes[k]] = 1e-300
        for k in range(starts[t], starts[t + 1]):
            weight, row = inverse[columns[t]] * entries[k], half[nodes[k]]
            if 4 * count > state.size:  # Consecutive entries are added four at a time.
                for j in range(state.size):
                    row[j] += weight * state[j]
            else:
                for j in range(count):
                    row[active[j]] += weight * state[active[j]]
        for k in range(starts[t], starts[t + 1]):
            state[nodes[k]] += entries[k] / 2
        decay = -factor[columns[t] + 1] if columns[t + 1] > columns[t] + 1 else 0.0
        kept = 0
        for j in range(count):
            node = active[j]
            value = decay * state[node]
            if abs(value) > 1e-13 * largest:
                active[kept], state[node] = node, value
                kept += 1
            else:
                state[node] = 0.0
        count = kept
