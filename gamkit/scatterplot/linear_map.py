"""A single fit as a linear map from the rows: its effective kernel and its variance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError, LimitError
from gamkit.grid.basis import NodeBasis
from gamkit.grid.grids import Axis, ProductGrid
from gamkit.grid.matrices import whitening
from gamkit.grid.products import cross_product
from gamkit.scatterplot.domain import Domain, tabulated
from gamkit.scatterplot.scatter import Scatter
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.layout import Layout
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.operator import Operator

_FEW_NODES = 2000
"""Up to this size, the smoother is held as a square matrix."""
_MOST_NODES_TO_PROBE = 20_000
_MOST_WORK = 5e9
"""The multiplications to spend on carrying the correction for binning into a variance."""
_BLOCK = 2**22
"""The most numbers in one block of a matrix."""
_USUAL_STEPS, _MOST_STEPS = 5, 40
"""Of the iteration that corrects a kernel for binning."""


@dataclass(frozen=True)
class Binned:
    """The rows on a grid, given the matrix B that interpolates to them."""

    rows: Scatter
    layout: Layout
    nodes: Nodes

    @cached_property
    def _basis(self) -> NodeBasis:
        return self.layout.grid.basis(self.rows.x)

    @cached_property
    def weights(self) -> Floats:
        """Bᵀw."""
        return self._basis.collect(self.rows.weights)

    @cached_property
    def per_weight(self) -> Floats:
        """1/weights, and 0 at a node without any."""
        return np.asarray(1 / np.where(self.weights > 1e-290, self.weights, np.inf))

    @cached_property
    def gram(self) -> Any:
        """BᵀWB, sparse."""
        from scipy.sparse import csr_array

        return csr_array(cross_product(self._basis, self._basis, self.rows.weights))

    def means(self, y: Floats) -> Floats:
        return self._basis.collect(self.rows.weights * y) * self.per_weight

    def to_rows(self, kernel: Matrix) -> Matrix:
        """Turn weights on the nodes' `means` into weights on the rows' responses."""
        by_row = np.zeros((len(kernel), len(self.rows)))
        for per_sum, out in zip(kernel * self.per_weight, by_row, strict=True):
            self._basis.spread(per_sum, out, self.rows.weights)
        return by_row


@dataclass(frozen=True)
class LinearMap:
    binned: Binned
    operator: Operator
    domain: Domain

    def fitted(self, y: Floats) -> NodeCurve:
        """The fit to other responses, without the small correction for binning."""
        return self.operator.curve(self.binned.means(y))

    def row_kernel(self, x: Floats, derivative: int) -> Matrix:
        """The weight of each row in the fit at each x."""
        return self.binned.to_rows(self._node_kernel(x, derivative))

    def variance(self, x: Floats, derivative: int) -> Floats:
        """Σ kernel²/weight over the rows."""
        nodes = self.binned.nodes
        return tabulated(lambda at: self._variance(at, derivative), self.domain.wrap(x), nodes)

    def _variance(self, x: Floats, derivative: int) -> Floats:
        work = len(x) * self._size**2 * _USUAL_STEPS * (not self.binned.nodes.exact)
        if self._size <= _FEW_NODES and work <= _MOST_WORK:
            return self._kernel_variance(x, derivative)
        if not self._has_own("kernel") and not self._has_own("variance"):
            return self._projected_variance(x, derivative)
        # On so fine a grid, binning and its correction barely touch the variance.
        edge, excess = self.domain.nearest(x)
        variance = np.array(self.operator.variance(edge, derivative))
        if (outside := excess.any(axis=1)).any():
            if self.binned.nodes.exact and self._has_own("kernel") and self._leaves_on_tangent:
                variance[outside] = self._kernel_variance(x[outside], derivative)
            else:
                variance[outside] = self._projected_variance(x[outside], derivative)
        return variance

    @property
    def _size(self) -> int:
        return len(self.binned.nodes)

    def _has_own(self, method: str) -> bool:
        """Whether the operator can do better than to smooth a unit response at every node."""
        return getattr(type(self.operator), method) is not getattr(Operator, method)

    def _blocks(self, count: int) -> Iterator[slice]:
        step = max(_BLOCK // self._size, 1)
        return (slice(start, min(start + step, count)) for start in range(0, max(count, 1), step))

    def _kernel_variance(self, x: Floats, derivative: int) -> Floats:
        binned, parts = self.binned, []
        for block in self._blocks(len(x)):
            per_sum = self._node_kernel(x[block], derivative) * binned.per_weight
            parts.append(np.vecdot(per_sum @ binned.gram, per_sum))
        return np.concatenate(parts)

    def _projected_variance(self, x: Floats, derivative: int) -> Floats:
        """The variance due to the smooth part of the noise, which is all that a smoother passes."""
        binned = self.binned
        nodes = binned.nodes
        size = min(max(200, 12 * self.operator.df), _FEW_NODES) ** (1 / nodes.n_predictors)
        axes = (Axis.over(each, round(size), tails=x.ndim == 1) for each in nodes.histograms)
        coarse = ProductGrid(tuple(axes)).basis(list(nodes.points.reshape(len(nodes), -1).T))
        tents = coarse.sparse()
        gram = (coarse.scaled(binned.weights).sparse().T @ tents).toarray()
        directions = whitening(gram, relative=1e-12)
        variance = np.zeros(len(x))
        for block in self._blocks(directions.shape[1]):
            curves = self.operator.curve(tents @ directions[:, block])
            for rows in np.array_split(np.arange(len(x)), 1 + len(x) // self._size):
                values = self.domain.evaluate(curves, x[rows], derivative)
                variance[rows] += np.vecdot(values, values)
        return variance

    def _node_kernel(self, x: Floats, derivative: int) -> Matrix:
        """The weight of each node's mean: the fixed point of backfitting, transposed."""
        binned = self.binned
        kernel = direct = self._direct_kernel(x, derivative)
        for _ in range(0 if binned.nodes.exact else _MOST_STEPS):
            correction = kernel - (kernel * binned.per_weight) @ binned.gram
            if self._size > 2 * _FEW_NODES:
                # S is too large to hold, and would change so smooth a term little.
                return np.asarray(direct + correction)
            kernel, previous = direct + correction @ self._matrix, kernel
            if np.abs(kernel - previous).max(initial=0) <= 1e-11 * np.abs(kernel).max(initial=0):
                break
        return kernel

    @cached_property
    def _matrix(self) -> Matrix:
        if self._has_own("kernel"):
            return self.operator.kernel(self.binned.nodes.points)
        return self.operator.apply(np.eye(self._size))

    @cached_property
    def _unit_curves(self) -> NodeCurve:
        return self.operator.curve(np.eye(self._size))

    def _direct_kernel(self, x: Floats, derivative: int) -> Matrix:
        if self._size <= _FEW_NODES:
            return self.domain.evaluate(self._unit_curves, x, derivative)
        edge, excess = self.domain.nearest(x)
        outside = excess.any(axis=1)
        if not self._has_own("kernel") or (outside.any() and not self._leaves_on_tangent):
            return self._probed_kernel(x, derivative)
        kernel = self.operator.kernel(edge, derivative)
        if derivative > 1:
            kernel[outside] = 0.0
        elif derivative == 0 and outside.any():
            kernel[outside] += excess[outside] * self.operator.kernel(edge[outside], 1)
        return kernel

    @cached_property
    def _leaves_on_tangent(self) -> bool:
        """Whether the slope beyond the range is the derivative at its ends."""
        if len(self.domain.low) > 1:
            return False
        ends = np.concatenate([self.domain.low, self.domain.high])
        wiggle = self.operator.curve(np.sin(np.arange(self._size)))
        try:
            return np.allclose(wiggle(ends, 1), wiggle.slope(ends, 0), rtol=1e-3, atol=0)
        except GamError:  # It has no derivative.
            return False

    def _probed_kernel(self, x: Floats, derivative: int) -> Matrix:
        if self._size > _MOST_NODES_TO_PROBE:
            raise LimitError(
                f"This effective kernel takes quadratic time, so it is limited to "
                f"{_MOST_NODES_TO_PROBE:,} distinct values; there are {self._size:,}. "
                "Leave exact=True off and keep x within the data's range. A smoother of your own "
                "needs accepts_nodes."
            )
        units = (np.eye(self._size, b.stop - b.start, -b.start) for b in self._blocks(self._size))
        curves = (self.operator.curve(unit) for unit in units)
        return np.hstack([self.domain.evaluate(curve, x, derivative) for curve in curves])
