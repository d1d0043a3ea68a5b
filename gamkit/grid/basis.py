"""The matrix B that carries a term's coefficients to the rows, and the two operations on it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gamkit.arrays import Codes, Floats, Fractions, Indices, Matrix
from gamkit.grid import loops
from gamkit.grid.matrices import dense
from gamkit.grid.threads import chunks

NO_FRACTIONS: Fractions = np.empty(0, np.float32)
ONES: Floats = np.empty(0)
"""Stands for a vector of ones in the row loops."""
_ROWS_AT_A_TIME = 2**12


class Stencil(NamedTuple):
    """Puts scale·(1 − fraction) in column `index` of each row of B, and scale·fraction next."""

    node: Codes
    fraction: Fractions = NO_FRACTIONS
    scale: Floats = ONES

    def rows(self, rows: slice | Indices) -> Stencil:
        fraction, scale = (each[rows] if each.size else each for each in self[1:])
        return Stencil(self.node[rows], fraction, scale)

    def scaled(self, factor: Floats) -> Stencil:
        return Stencil(self.node, self.fraction, self.scale * factor if self.scale.size else factor)


@dataclass(frozen=True)
class NodeBasis:
    """A sparse B: one stencil for a factor or a curve, 2^(d−1) for a surface in d predictors."""

    size: int
    stencils: tuple[Stencil, ...]

    def collect(self, rows: Floats) -> Floats:
        """Bᵀ·rows."""
        sums = np.zeros(self.size + 1)
        for stencil in self.stencils:
            loops.collect(*stencil, rows, sums)
        return sums[:-1]

    def spread(self, values: Floats, out: Floats, weights: Floats = ONES) -> None:
        """Add weights·(B·values) to `out`."""
        padded = np.zeros(self.size + 1)
        padded[:-1] = values
        for stencil in self.stencils:
            loops.spread(*stencil, padded, weights, out)

    def write(self, columns: Matrix | None, scales: Floats, out: Matrix, first: int = 0) -> None:
        """Add scales·(B·columns) to `out` from its `first` column on; `None` is the identity."""
        padded = np.zeros((self.size + 1, self.size if columns is None else columns.shape[1]))
        padded[:-1] = np.eye(self.size) if columns is None else columns
        for stencil in self.stencils:
            loops.spread_columns(*stencil.scaled(scales), padded, first, out)

    def collect_columns(self, rows: Matrix, scales: Floats) -> Matrix:
        """Bᵀ·(scales·rows)."""
        sums = np.zeros((self.size + 1, rows.shape[1]))
        for stencil in self.stencils:
            loops.collect_columns(*stencil.scaled(scales), rows, sums)
        return sums[:-1]

    def node_weights(self, weights: Floats) -> Floats:
        """The row sums of BᵀWB, for a basis whose rows interpolate and are then scaled."""
        return self.collect(weights * self.row_sums if self.stencils[0].scale.size else weights)

    @property
    def row_sums(self) -> Any:
        return (
            sum(stencil.scale for stencil in self.stencils) if self.stencils[0].scale.size else 1.0
        )

    def rows(self, rows: slice | Indices) -> NodeBasis:
        return replace(self, stencils=tuple(stencil.rows(rows) for stencil in self.stencils))

    def per_level(self, level: Codes, n_levels: int) -> NodeBasis:
        """A copy of the columns for each level of a factor."""
        shift = level * np.uint32(self.size)
        stencils = tuple(stencil._replace(node=stencil.node + shift) for stencil in self.stencils)
        return NodeBasis(self.size * n_levels, stencils)

    def scaled(self, factor: Floats) -> NodeBasis:
        return replace(self, stencils=tuple(stencil.scaled(factor) for stencil in self.stencils))

    def sparse(self) -> Any:
        """B as a SciPy array."""
        from scipy.sparse import csr_array

        columns, entries = [], []
        for index, fraction, scale in self.stencils:
            whole = scale if scale.size else np.ones(len(index))
            columns.append(index)
            entries.append(whole - whole * fraction if fraction.size else whole)
            if fraction.size:
                columns.append(np.minimum(index + 1, self.size - 1))
                entries.append(whole * fraction)
        n_rows = len(columns[0])
        integers = np.int32 if n_rows * len(columns) < 2**31 else np.int64
        starts = np.arange(n_rows + 1, dtype=integers) * len(columns)
        flat = np.column_stack(entries).ravel(), np.column_stack(columns).ravel().astype(integers)
        return csr_array((*flat, starts), shape=(n_rows, self.size))


@dataclass(frozen=True)
class GroupBasis(NodeBasis):
    """Each group has a column for each of a few functions, and each function is a stencil."""

    @classmethod
    def of(cls, groups: Floats, n_groups: int, values: Matrix) -> GroupBasis:
        """From each row's group, and its `values` of the functions."""
        width = values.shape[1]
        first = groups.astype(np.uint32) * np.uint32(width)
        stencils = (
            Stencil(first + np.uint32(k), scale=np.ascontiguousarray(own))
            for k, own in enumerate(values.T)
        )
        return cls(n_groups * width, tuple(stencils))

    def node_weights(self, weights: Floats) -> Floats:
        """The diagonal of BᵀWB."""
        sums = np.zeros(self.size + 1)
        for stencil in self.stencils:
            loops.collect(*stencil, weights * stencil.scale, sums)
        return sums[:-1]

    def own_products(self, weights: Floats) -> Any:
        """BᵀWB, which has a block for each group, as a SciPy array."""
        from scipy.sparse import csr_array

        width = len(self.stencils)
        sums = np.zeros((self.size + 1, width))
        for rows in chunks(len(weights), _ROWS_AT_A_TIME):
            stencils = self.rows(rows).stencils
            weighted = np.column_stack([weights[rows] * each.scale for each in stencils])
            for stencil in stencils:
                loops.collect_columns(*stencil, weighted, sums)
        columns = np.arange(self.size)[:, None] // width * width + np.arange(width)
        starts = width * np.arange(self.size + 1)
        return csr_array((sums[:-1].ravel(), columns.ravel(), starts), (self.size,) * 2)


@dataclass(frozen=True)
class DenseBasis:
    """A dense B, held as its transpose."""

    columns: Matrix

    @property
    def size(self) -> int:
        return len(self.columns)

    def collect(self, rows: Floats) -> Floats:
        return np.asarray(self.columns @ rows)

    def times(self, values: Floats) -> Floats:
        """B·values. BLAS is slow with a single column."""
        return np.asarray(values[0] * self.columns[0] if self.size == 1 else values @ self.columns)

    def spread(self, values: Floats, out: Floats, weights: Floats = ONES) -> None:
        rows = self.times(values)
        if weights.size:
            rows *= weights
        out += rows

    def write(self, columns: Matrix | None, scales: Floats, out: Matrix, first: int = 0) -> None:
        rows = self.columns if columns is None else columns.T @ self.columns
        out[:, first : first + len(rows)] += (rows * scales).T

    def collect_columns(self, rows: Matrix, scales: Floats) -> Matrix:
        return np.asarray(self.columns * scales @ rows)

    def rows(self, rows: slice | Indices) -> DenseBasis:
        # Indexing by an array would leave each column strided, which the loops cannot take.
        return DenseBasis(
            self.columns[:, rows] if isinstance(rows, slice) else self.columns.take(rows, axis=1)
        )


@dataclass(frozen=True)
class CodedBasis:
    """B = cells·coding: a factor's contrasts, without its dummies ever being formed."""

    cells: NodeBasis
    coding: Any
    """A row for each cell. It is sparse for a factor of many levels."""

    @property
    def size(self) -> int:
        return int(self.coding.shape[1])

    def collect(self, rows: Floats) -> Floats:
        return np.asarray(self.cells.collect(rows) @ self.coding)

    def spread(self, values: Floats, out: Floats, weights: Floats = ONES) -> None:
        self.cells.spread(self.coding @ values, out, weights)

    def write(self, columns: Matrix | None, scales: Floats, out: Matrix, first: int = 0) -> None:
        coded = self.coding if columns is None else self.coding @ columns
        self.cells.write(dense(coded), scales, out, first)

    def collect_columns(self, rows: Matrix, scales: Floats) -> Matrix:
        return np.asarray(self.coding.T @ self.cells.collect_columns(rows, scales))

    def rows(self, rows: slice | Indices) -> CodedBasis:
        return CodedBasis(self.cells.rows(rows), self.coding)


Basis: TypeAlias = NodeBasis | DenseBasis | CodedBasis
