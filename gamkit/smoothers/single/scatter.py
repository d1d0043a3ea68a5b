"""One scatterplot: its rows, and their sums on a grid."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Codes, Floats, Fractions, Matrix, OutMatrix
from gamkit.errors import DataError
from gamkit.grid.basis import NodeBasis
from gamkit.grid.grids import RowGrid
from gamkit.grid.jit import compiled
from gamkit.grid.matrices import tridiagonal
from gamkit.grid.partitions import InMemory
from gamkit.grid.products import cross_product
from gamkit.grid.threads import chunks
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.layout import Layout, lay_out, wrapped
from gamkit.smoothers.nodes import Nodes

_LARGEST_VALUE = 1e100


@dataclass(frozen=True)
class Scatter:
    """Finite, contiguous rows. Each counts towards a neighbourhood, whatever its weight."""

    x: tuple[Floats, ...]
    y: Floats
    weights: Floats

    @classmethod
    def checked(cls, x: Any, y: Any, weights: Any = None) -> Scatter:
        """Copies of numeric arrays, with `x` of shape (n,) or (n, d)."""
        x, y = as_floats("x", x), as_floats("y", y)
        if x.ndim not in (1, 2) or x.shape[1:] == (0,):
            raise DataError(f"x must have shape (n,) or (n, d), not {x.shape}.")
        columns = tuple(_finite_copy("x", column, len(x)) for column in np.atleast_2d(x.T))
        y = _finite_copy("y", y, len(x))
        if weights is None:
            return cls(columns, y, np.ones(len(y)))
        weights = _finite_copy("weights", as_floats("weights", weights), len(y))
        if weights.min(initial=0) < 0:
            raise DataError(f"weights must not be negative, but one is {weights.min():g}.")
        return cls(columns, y, weights)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> Scatter:
        return Scatter(tuple(column[rows] for column in self.x), self.y[rows], self.weights[rows])

    def seen_by(self, smoother: NodeSmoother) -> Scatter:
        """The rows with some weight, within one period if the smoother is cyclic."""
        rows = self if self.weights.min(initial=1) > 0 else self[self.weights > 0]
        if len(rows) < 2:
            raise DataError(f"Smoothing needs two or more rows with weight, not {len(rows)}.")
        return Scatter(tuple(wrapped(rows.x, smoother.cycle)), rows.y, rows.weights)

    def layout(self, smoother: NodeSmoother, exact: bool) -> Layout:
        pieces: Any = InMemory([[self[rows].x] for rows in chunks(len(self))])
        return lay_out([smoother], ["x"], pieces, [len(self.x)], len(self), exact)[0]


def as_floats(name: str, values: Any) -> Floats:
    try:
        return np.asarray(values).astype(float, copy=False, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be an array of real numbers: {error}") from error


def _finite_copy(name: str, values: Floats, n_rows: int) -> Floats:
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise DataError(
            f"{name} must have one value for each of x's {n_rows} rows, not shape {values.shape}."
        )
    values = values.flatten()
    if not -_LARGEST_VALUE < values.min(initial=0) <= values.max(initial=0) < _LARGEST_VALUE:
        row = int(np.argmin(np.abs(values) < _LARGEST_VALUE))
        advice = "Please rescale it" if np.isfinite(values[row]) else "Leave such rows out"
        raise DataError(f"{name} is {values[row]} at position {row}. {advice}.")
    return values


@dataclass(frozen=True)
class Binned:
    """All that a smoother needs of the rows, given the matrix B that interpolates to them."""

    rows: Scatter
    layout: Layout
    nodes: Nodes
    weights: Floats
    """Bᵀw."""
    centre: float
    """The mean of y, taken out so that the sums of squares keep their digits."""
    sums: Floats
    """BᵀW(y − centre)."""
    squares: float
    """Σ w(y − centre)²."""
    gram: Any
    """BᵀWB, sparse."""

    @classmethod
    def of(cls, rows: Scatter, layout: Layout) -> Binned:
        grid = layout.grid
        centre = float(rows.weights @ rows.y / rows.weights.sum())
        whole = isinstance(grid, RowGrid) or len(grid.points) > len(rows) / 8
        pieces = InMemory([rows] if whole else [rows[part] for part in chunks(len(rows), 2**17)])
        if len(rows.x) == 1 or grid.exact:
            table = pieces.total(lambda piece: _tabulate(piece, grid.basis(piece.x), centre))
            counts, sums, squares, diagonal, beside = table
            gram = tridiagonal(diagonal, beside[:-1])
        else:
            totals = pieces.total(lambda piece: _collect(piece, grid.basis(piece.x), centre))
            counts, sums, squares, gram = totals
        weights = gram @ np.ones(len(counts))
        total = float(squares.sum())
        if not 1e-150 < total < 1e200:
            _require_moderate("y", rows.y)
            _require_moderate("weights", rows.weights)
        return cls(rows, layout, layout.nodes(counts), weights, centre, sums, total, gram)

    @cached_property
    def per_weight(self) -> Floats:
        """1/weights, and 0 at a node without any."""
        used = self.weights > 1e-290
        return np.asarray(np.divide(1, self.weights, out=np.zeros(len(used)), where=used))

    @cached_property
    def means(self) -> Floats:
        return np.asarray(self.centre + self.sums * self.per_weight)

    @property
    def least_scale(self) -> float:
        """The variance below which residuals cannot be told from rounding error."""
        level = float(self.weights.sum()) * (1e-13 * self.centre) ** 2
        return (1e-15 * self.squares + level) / len(self.rows) + 1e-200

    def to_rows(self, kernel: Matrix) -> Matrix:
        """Turn weights on the nodes' `means` into weights on the rows' responses."""
        basis = self.layout.grid.basis(self.rows.x)
        by_row = np.zeros((len(kernel), len(self.rows)))
        for per_sum, out in zip(kernel * self.per_weight, by_row, strict=True):
            basis.spread(per_sum, out, self.rows.weights)
        return by_row

    def response(self, fit: Floats) -> Floats:
        """The `fit` at the nodes, plus the mean at each node of the rows' residuals from it."""
        return np.asarray(fit + (self.sums - self.gram @ (fit - self.centre)) * self.per_weight)

    def rss(self, fit: Floats) -> float:
        """The weighted sum of squared residuals from the `fit` at the nodes."""
        centred = fit - self.centre
        return max(self.squares + float(centred @ (self.gram @ centred - 2 * self.sums)), 0.0)


def _require_moderate(name: str, values: Floats) -> None:
    size = np.abs(values).max()
    if size and not 1e-60 < size < 1e60:
        raise DataError(f"The largest of {name} is of size {size:g}. Please rescale it.")


def _collect(rows: Scatter, basis: NodeBasis, centre: float) -> list[Any]:
    from scipy.sparse import csr_array

    deviations = rows.y - centre
    weighted = deviations * rows.weights
    gram = csr_array(cross_product(basis, basis, rows.weights))
    return [basis.collect(np.ones(len(rows))), basis.collect(weighted), deviations @ weighted, gram]


def _tabulate(rows: Scatter, basis: NodeBasis, centre: float) -> Matrix:
    """What `_collect` finds, in one pass, where BᵀWB is tridiagonal."""
    index, fraction, _ = basis.strands[0]
    table = np.zeros((basis.size + 1, 5))
    _add_rows(index, fraction, rows.y, rows.weights, centre, table)
    return np.ascontiguousarray(table[:-1].T)


@compiled
def _add_rows(
    index: Codes, fraction: Fractions, y: Floats, weights: Floats, centre: float, out: OutMatrix
) -> None:
    """By node: the count, Σw(y − centre), Σw(y − centre)², and two diagonals of BᵀWB."""
    for row in range(index.size):
        below = np.uint64(index[row])
        above = below + np.uint64(1)
        upper = np.float64(fraction[row]) if fraction.size else np.float64(0.0)
        lower, weight, deviation = 1.0 - upper, weights[row], y[row] - centre
        out[below, 0] += lower
        out[below, 1] += lower * weight * deviation
        out[below, 2] += weight * deviation * deviation
        out[below, 3] += lower * weight * lower
        out[below, 4] += lower * weight * upper
        out[above, 0] += upper
        out[above, 1] += upper * weight * deviation
        out[above, 3] += upper * weight * upper
