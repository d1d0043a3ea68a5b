"""Piecewise polynomials in any number of variables, as nested CASEs.

The coefficients on each cell are found by interpolating the function there. That is exact for a
polynomial, and so needs to know nothing of a curve but its breaks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import LimitError
from gamkit.sql.dialect import case, number

MOST_COEFFICIENTS = 200_000
_BRANCHES = 24
"""The most branches of one CASE. A binary search would be fastest, but SQLite's parser allows
little nesting."""
_ROUNDING = 2e-14


@dataclass(frozen=True)
class Axis:
    """A variable's cells: one below the first edge, one from each edge to the next, one beyond."""

    sql: str
    edges: Floats
    degree: int = 3
    tail_degree: int = 1

    @cached_property
    def origins(self) -> Floats:
        return np.append(self.edges[0], self.edges)

    @cached_property
    def widths(self) -> Floats:
        reach = float(np.ptp(self.edges)) or 1.0
        return np.concatenate([[-reach], np.diff(self.edges), [reach]])

    @cached_property
    def points(self) -> Matrix:
        """The Chebyshev points within each cell."""
        shares = (np.polynomial.chebyshev.chebpts1(self.degree + 1) + 1) / 2
        points = self.origins[:, None] + self.widths[:, None] * shares
        points[1:-1] = np.minimum(points[1:-1], np.nextafter(self.edges[1:, None], -np.inf))
        return np.asarray(points)

    @property
    def interpolation(self) -> Floats:
        """For each cell, the matrix from the values at its points to a polynomial on (0, 1)."""
        shares = (self.points - self.origins[:, None]) / self.widths[:, None]
        powers = shares[..., None] ** np.arange(self.degree + 1)
        powers[[0, -1], :, self.tail_degree + 1 :] = 0
        return np.asarray(np.linalg.pinv(powers, rcond=1e-10))


def piecewise(function: Callable[[Sequence[Floats]], Floats], axes: Sequence[Axis]) -> str:
    """SQL for a function that takes a vector for each axis, and is a polynomial on each cell."""
    shape = [size for axis in axes for size in axis.points.shape]
    if math.prod(shape) > MOST_COEFFICIENTS:
        raise LimitError(
            f"in SQL it needs {math.prod(shape):,} coefficients, and the limit is "
            f"{MOST_COEFFICIENTS:,}. Use a spline, and leave out exact=True."
        )
    mesh = np.meshgrid(*(axis.points.ravel() for axis in axes), indexing="ij")
    table = function([each.ravel() for each in mesh]).reshape(shape)
    for k, axis in enumerate(axes):
        own = np.moveaxis(table, (2 * k, 2 * k + 1), (0, 1))
        # Less their first value, a constant's other coefficients are exactly zero.
        solved = np.einsum("cpq,cq...->cp...", axis.interpolation, own - own[:, :1])
        solved[:, 0] += own[:, 0]
        solved[np.abs(solved) < _ROUNDING * np.abs(own).max(axis=1, keepdims=True)] = 0
        scales = axis.widths[:, None] ** np.arange(axis.degree + 1)
        table = np.moveaxis((solved.T / scales.T).T, (0, 1), (2 * k, 2 * k + 1))
    count = len(axes)
    return _cells(table.transpose(*range(0, 2 * count, 2), *range(1, 2 * count, 2)), axes, ())


def _cells(table: Floats, axes: Sequence[Axis], offsets: tuple[str, ...]) -> str:
    """`offsets` are x − origin along the axes whose cell is settled."""
    if len(offsets) == len(axes):
        return _horner(table, offsets)
    axis = axes[len(offsets)]
    own = (f"({axis.sql} - {number(origin)})" for origin in axis.origins)
    cells = [_cells(part, axes, (*offsets, each)) for part, each in zip(table, own, strict=True)]
    return search(axis.sql, axis.edges, cells)


def search(x: str, edges: Floats, cells: Sequence[str]) -> str:
    """The cell that x falls in. There is one more of them than of the `edges` between them."""
    if len(cells) > _BRANCHES:
        step = min(math.isqrt(len(cells)) + 1, _BRANCHES)
        starts = range(0, len(cells), step)
        groups = [search(x, edges[k : k + step - 1], cells[k : k + step]) for k in starts]
        return search(x, edges[step - 1 :: step], groups)
    below = zip(edges, cells, cells[1:], strict=False)
    return case({f"{x} < {number(e)}": own for e, own, then in below if own != then}, cells[-1])


def _horner(coefficients: Floats, offsets: Sequence[str]) -> str:
    if not offsets or not coefficients.any():
        return number(coefficients.flat[0])
    last = max(power for power, own in enumerate(coefficients) if np.any(own))
    sql = _horner(coefficients[last], offsets[1:])
    for own in coefficients[:last][::-1]:
        sql = f"({sql} * {offsets[0]} + {_horner(own, offsets[1:])})"
    return sql
