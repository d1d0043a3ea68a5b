"""Tensor products of natural splines: their bases at the nodes, and the fitted surface."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Codes, Floats, Matrix, OutMatrix
from gamkit.errors import GamError
from gamkit.grid.grids import locate
from gamkit.grid.histogram import Histogram
from gamkit.grid.jit import compiled
from gamkit.smoothers.basis.bsplines import SplineSpace
from gamkit.smoothers.basis.fit import WeightedBasis, row_squares
from gamkit.smoothers.basis.knots import within_cycle
from gamkit.smoothers.curves import NodeCurve, Piecewise, Trend
from gamkit.smoothers.nodes import Nodes


@dataclass(frozen=True)
class Margin:
    """One axis's natural or cyclic splines, rotated so that ∫f″² is diagonal.

    The first function is constant, the next a line unless it is cyclic, and the rest ever rougher.
    """

    space: SplineSpace
    mixing: Matrix
    """The functions' B-spline coefficients."""
    roughness: Floats

    @classmethod
    def on(cls, breaks: Floats, period: float | None = None) -> Margin:
        if period is None:
            space = SplineSpace.natural(breaks)
            curvature = space.curvature()
        else:
            space = SplineSpace.periodic(within_cycle(breaks, period), 3, period)
            # Its first piece belongs to the cycle before.
            curvature = np.delete(space.curvature(), [0, len(space.breaks) - 1], axis=0)
        first = space.unpenalised.shape[1]
        rotation = np.linalg.qr(space.unpenalised, mode="complete")[0]
        _, singular, bends = np.linalg.svd(curvature @ rotation[:, first:], full_matrices=False)
        rotation[:, first:] = rotation[:, first:] @ bends[::-1].T
        # Scaled so that the constant is 1, and sums over functions are means over coefficients.
        mixing = space.ties @ rotation / rotation[0, 0]
        roughness = np.maximum(singular[::-1], 1e-15 * singular.max(initial=0)) ** 2
        return cls(space, mixing, np.concatenate([np.zeros(first), space.size * roughness]))

    def centred(self, histogram: Histogram) -> Margin:
        """The same, but that each function after the constant has mean zero over the rows."""
        means = histogram.counts @ self.functions(histogram.values) / histogram.counts.sum()
        return replace(self, mixing=self.mixing - np.append(0, means[1:]))

    @cached_property
    def functions(self) -> Piecewise:
        return self.space.curve(self.mixing)

    def __len__(self) -> int:
        return len(self.roughness)


class SurfaceDesign(WeightedBasis):
    """Every product of a function of the first predictor and one of the second."""

    def __init__(self, nodes: Nodes, weights: Floats, margins: tuple[Margin, Margin]) -> None:
        super().__init__(nodes, weights)
        self.margins = margins
        self.shape = len(margins[0]), len(margins[1])
        self.constant = np.eye(1, self.shape[0] * self.shape[1])[0]

    def curve(self, coefficients: Floats) -> Surface:
        across, along = (margin.functions for margin in self.margins)
        table = coefficients.reshape(*self.shape, -1)
        table = np.tensordot(across.coefficients, along.coefficients @ table[:, None], (2, 0))
        patches = np.ascontiguousarray(table.swapaxes(1, 2))
        patches = patches.reshape(*patches.shape[:4], *coefficients.shape[1:])
        return Surface(across.breaks, along.breaks, patches)


class GridDesign(SurfaceDesign):
    """On a product grid the basis is a Kronecker product, which is never formed."""

    def __init__(self, nodes: Nodes, weights: Floats, margins: tuple[Margin, Margin]) -> None:
        super().__init__(nodes, weights, margins)
        assert nodes.axes is not None
        self.first, self.second = (m.functions(x) for m, x in zip(margins, nodes.axes, strict=True))
        first, second = _products(self.first, self.first), _products(self.second, self.second)
        table = first.T @ weights.reshape(len(first), -1) @ second
        a, b = self.shape
        self.gram = table.reshape(a, a, b, b).swapaxes(1, 2).reshape(a * b, a * b)

    def collect(self, values: Floats) -> Floats:
        return _kronecker(self.first.T, self.second.T, values)

    def spread(self, coefficients: Floats) -> Floats:
        return _kronecker(self.first, self.second, coefficients)

    def variances(self, root: Matrix) -> Floats:
        first, second = _products(self.first, self.first), _products(self.second, self.second)
        table = (root @ root.T).reshape(*self.shape, *self.shape).swapaxes(1, 2)
        return _kronecker(first, second, table.ravel())


class ScatteredDesign(SurfaceDesign):
    """At scattered points it is the sparse products of B-splines, sixteen to a node, mixed."""

    def __init__(self, nodes: Nodes, weights: Floats, margins: tuple[Margin, Margin]) -> None:
        super().__init__(nodes, weights, margins)
        self._mixing = margins[0].mixing, margins[1].mixing
        self._rows = _sparse_products(
            *map(SplineSpace.at, (m.space for m in margins), nodes.points.T)
        )
        self._columns = self._rows.T
        products = (self._columns @ self._rows.multiply(weights[:, None])).toarray()
        self.gram = self._mixed(self._mixed(products).T)

    def _mixed(self, sums: Floats) -> Floats:
        return _kronecker(self._mixing[0].T, self._mixing[1].T, sums)

    def collect(self, values: Floats) -> Floats:
        return self._mixed(self._columns @ values)

    def spread(self, coefficients: Floats) -> Floats:
        return np.asarray(self._rows @ _kronecker(*self._mixing, coefficients))

    def variances(self, root: Matrix) -> Floats:
        return row_squares(self._rows, _kronecker(*self._mixing, root))


class Subspace(WeightedBasis):
    """Some combinations of another design's functions, the first of which is the constant."""

    def __init__(self, whole: WeightedBasis, mixing: Matrix) -> None:
        super().__init__(whole.nodes, whole.weights)
        self._whole, self._mixing = whole, mixing
        self.gram = mixing.T @ whole.gram @ mixing
        self.constant = np.eye(1, len(self.gram))[0]

    def collect(self, values: Floats) -> Floats:
        return np.asarray(self._mixing.T @ self._whole.collect(values))

    def spread(self, coefficients: Floats) -> Floats:
        return self._whole.spread(self._mixing @ coefficients)

    def curve(self, coefficients: Floats) -> NodeCurve:
        return self._whole.curve(self._mixing @ coefficients)

    def variances(self, root: Matrix) -> Floats:
        return self._whole.variances(self._mixing @ root)


def _sparse_products(left: Any, right: Any) -> Any:
    """`_products` of two sparse arrays that have four entries in every row."""
    from scipy.sparse import csr_array

    entries = _products(left.data.reshape(-1, 4), right.data.reshape(-1, 4))
    columns = left.indices.reshape(-1, 4, 1) * right.shape[1] + right.indices.reshape(-1, 1, 4)
    shape = len(entries), left.shape[1] * right.shape[1]
    return csr_array((entries.ravel(), columns.ravel(), 4 * left.indptr), shape=shape)


def _products(left: Matrix, right: Matrix) -> Matrix:
    """The product of each column of `left` with each of `right`."""
    return np.asarray(left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def _kronecker(left: Matrix, right: Matrix, vectors: Floats) -> Floats:
    """(left ⊗ right)·vectors."""
    tables = np.ascontiguousarray(vectors.T).reshape(-1, left.shape[1], right.shape[1])
    products = (left @ tables @ right.T).reshape(len(tables), -1)
    return np.asarray(products.T.reshape(-1, *vectors.shape[1:]))


@dataclass(frozen=True)
class Surface(NodeCurve):
    """Σ patches[i, j, p, q]·(x − x_breaks[i])^p·(z − z_breaks[j])^q on cell (i, j)."""

    x_breaks: Floats
    z_breaks: Floats
    patches: Floats
    """Shape (cells, cells, 4, 4), and then K if there are K surfaces."""

    def __post_init__(self) -> None:
        cells = len(self.x_breaks), len(self.z_breaks)
        if not all(cells) or self.patches.shape[:4] != (*cells, 4, 4):
            raise GamError("A surface needs sixteen coefficients for each cell.")

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        if derivative:
            raise GamError("Derivatives are for smooths of one predictor.")
        return self._evaluate(x, self.patches)

    def slope(self, x: Floats, axis: int) -> Floats:
        scaled = np.moveaxis(self.patches, 2 + axis, -1) * np.arange(4)
        return self._evaluate(x, np.moveaxis(np.roll(scaled, -1, axis=-1), -1, 2 + axis))

    def plus(self, trend: Trend) -> Surface:
        corners = np.stack(np.meshgrid(self.x_breaks, self.z_breaks, indexing="ij"), axis=-1)
        patches = self.patches.copy()
        patches[:, :, 0, 0] += trend(corners.reshape(-1, 2)).reshape(patches[:, :, 0, 0].shape)
        patches[:, :, 1, 0] += trend.slopes[0]
        patches[:, :, 0, 1] += trend.slopes[1]
        return Surface(self.x_breaks, self.z_breaks, patches)

    def _evaluate(self, points: Floats, patches: Floats) -> Floats:
        x, z = np.ascontiguousarray(points.T, float)
        x_cell = locate(x, self.x_breaks, fractions=False)[0]
        z_cell = locate(z, self.z_breaks, fractions=False)[0]
        table = np.ascontiguousarray(patches).reshape(np.prod(patches.shape[:4]), -1)
        values = np.zeros((len(x), table.shape[1]))
        _bicubic(x, x_cell, self.x_breaks, z, z_cell, self.z_breaks, table, values)
        return values.reshape(len(x), *patches.shape[4:])


@compiled
def _bicubic(
    x: Floats,
    x_cell: Codes,
    x_breaks: Floats,
    z: Floats,
    z_cell: Codes,
    z_breaks: Floats,
    table: Matrix,
    out: OutMatrix,
) -> None:
    """Horner's rule in both predictors; `out` is zero on entry."""
    for row in range(x.size):
        s, t = x[row] - x_breaks[x_cell[row]], z[row] - z_breaks[z_cell[row]]
        patch = 16 * (x_cell[row] * z_breaks.size + z_cell[row])
        for power in range(3, -1, -1):
            at = patch + 4 * power
            for k in range(out.shape[1]):
                along = table[at + 1, k] + t * (table[at + 2, k] + t * table[at + 3, k])
                out[row, k] = s * out[row, k] + table[at, k] + t * along
