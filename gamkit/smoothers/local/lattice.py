"""Cubic interpolation from a product of vertices, so that a local fit need not visit every node."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import GamError
from gamkit.grid.grids import Axis, ProductGrid, locate
from gamkit.smoothers.curves import NodeCurve, Trend

_CHUNK = 2**13


@dataclass(frozen=True)
class Lattice:
    """Values are in the order of `points`, with shape (vertices,) or (vertices, K)."""

    axes: tuple[Floats, ...]

    @classmethod
    def spaced(cls, axes: Sequence[Floats], spacings: Sequence[Floats], fewest: int) -> Lattice:
        """Some of each axis's points: about `spacings` apart, and `fewest` if there are as many."""
        kept = []
        for axis, spacing in zip(axes, spacings, strict=True):
            steps = np.minimum(np.diff(axis) / np.minimum(spacing[1:], spacing[:-1]), 1.0)
            along = np.append(0, np.cumsum(steps + (fewest - 1) / max(len(steps), 1) / 2))
            count = max(math.ceil(along[-1] - 1e-6) + 1, fewest)
            position = np.interp(np.linspace(0, along[-1], count), along, np.arange(len(axis)))
            # With an offset of exactly 0.5, rounding errors would decide on an evenly spaced axis.
            kept.append(axis[np.unique((position + 0.4871).astype(int))])
        return cls(tuple(kept))

    @property
    def points(self) -> Floats:
        return ProductGrid(tuple(Axis(axis, exact=False) for axis in self.axes)).points

    def faces(self, axis: int) -> Lattice:
        """The vertices at the two ends of one axis."""
        return Lattice(tuple(x[[0, -1]] if k == axis else x for k, x in enumerate(self.axes)))

    def on_axes(self, axes: Sequence[Floats]) -> Resampling:
        """The interpolation to every combination of the points on `axes`."""
        both = zip(self.axes, axes, strict=True)
        return Resampling([Lattice((own,)).matrix(x[:, None]) for own, x in both])

    def at(self, x: Matrix, values: Floats) -> Floats:
        """The interpolant at scattered points."""
        result = np.empty((len(x), *values.shape[1:]))
        for start in range(0, len(x), _CHUNK):
            result[start : start + _CHUNK] = self.matrix(x[start : start + _CHUNK]) @ values
        return result

    def matrix(self, x: Matrix) -> Any:
        from scipy.sparse import csr_array

        index, weights = _stencil(self.axes[0], x[:, 0])
        for axis, column in zip(self.axes[1:], x.T[1:], strict=True):
            own_index, own_weights = _stencil(axis, column)
            index = (index[:, None] * len(axis) + own_index).reshape(-1, len(x))
            weights = (weights[:, None] * own_weights).reshape(-1, len(x))
        starts = np.arange(len(x) + 1) * len(index)
        shape = len(x), math.prod(map(len, self.axes))
        return csr_array((weights.T.ravel(), index.T.ravel(), starts), shape=shape)


@dataclass(frozen=True)
class LatticeSurface(NodeCurve):
    """On each cell, the cubic in each predictor through the `values` at the nearest vertices."""

    lattice: Lattice
    values: Floats
    slopes: tuple[Floats, ...]
    """For each axis, the slopes with which the surface leaves the lattice's `faces`."""

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        if derivative:
            raise GamError("Derivatives are for smooths of one predictor.")
        return self.lattice.at(x, self.values)

    def slope(self, x: Floats, axis: int) -> Floats:
        return self.lattice.faces(axis).at(x, self.slopes[axis])

    def plus(self, trend: Trend) -> LatticeSurface:
        slopes = tuple(own + added for own, added in zip(self.slopes, trend.slopes, strict=True))
        return LatticeSurface(self.lattice, self.values + trend(self.lattice.points), slopes)


@dataclass(frozen=True)
class Resampling:
    """Interpolates along one axis after another, by a sparse matrix for each."""

    matrices: list[Any]

    def __call__(self, values: Floats) -> Floats:
        table = values.reshape(*(each.shape[1] for each in self.matrices), -1)
        # Each step brings the last axis to the front, so that they end in their first order.
        for matrix in self.matrices[::-1]:
            table = np.moveaxis(table, -2, 0)
            table = (matrix @ table.reshape(len(table), -1)).reshape(-1, *table.shape[1:])
        return table.reshape(-1, *values.shape[1:])


def _stencil(vertices: Floats, x: Floats) -> tuple[Indices, Matrix]:
    """The four vertices around each x and their Lagrange weights, both of shape (4, len(x))."""
    size = min(len(vertices), 4)
    cell = locate(x, vertices, fractions=False)[0].astype(np.intp)
    index = np.clip(cell - 1, 0, len(vertices) - size) + np.arange(size)[:, None]
    return index, lagrange_weights(vertices[index], x)


def lagrange_weights(vertices: Matrix, x: Floats) -> Matrix:
    """The weights at each x of the polynomial through that column of `vertices`."""
    weights = np.ones(vertices.shape)
    for shift in range(1, len(vertices)):
        other = vertices[np.arange(len(vertices)) - shift]
        weights *= (x - other) / (vertices - other)
    return weights
