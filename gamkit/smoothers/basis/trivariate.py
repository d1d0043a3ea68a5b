"""Tensor products of natural splines in three predictors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.smoothers.basis.fit import WeightedBasis, row_squares
from gamkit.smoothers.basis.surface import Margin
from gamkit.smoothers.curves import NodeCurve, Piecewise
from gamkit.smoothers.nodes import Nodes


class TrivariateDesign(WeightedBasis):
    """Every product of one function of each predictor, written out at the nodes."""

    def __init__(self, nodes: Nodes, weights: Floats, margins: Sequence[Margin]) -> None:
        super().__init__(nodes, weights)
        self.margins = margins
        self._functions = tuple(margin.functions for margin in margins)
        self._rows = _products(self._functions, nodes.points)
        self.gram = self._rows.T * weights @ self._rows
        self.constant = np.eye(1, len(self.gram))[0]

    def collect(self, values: Floats) -> Floats:
        return np.asarray(self._rows.T @ values)

    def spread(self, coefficients: Floats) -> Floats:
        return np.asarray(self._rows @ coefficients)

    def curve(self, coefficients: Floats) -> NodeCurve:
        return _Products(self._functions, coefficients)

    def variances(self, root: Matrix) -> Floats:
        return row_squares(self._rows, root)


@dataclass(frozen=True)
class _Products(NodeCurve):
    functions: tuple[Piecewise, ...]
    coefficients: Floats

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        return np.asarray(_products(self.functions, x) @ self.coefficients)

    def slope(self, x: Floats, axis: int) -> Floats:
        return np.asarray(_products(self.functions, x, axis) @ self.coefficients)


def _products(functions: Sequence[Piecewise], x: Matrix, along: int | None = None) -> Matrix:
    """The products at the points `x`, or their slopes `along` an axis."""
    a, b, c = (each(x[:, axis], int(axis == along)) for axis, each in enumerate(functions))
    return np.einsum("ni,nj,nk->nijk", a, b, c).reshape(len(x), -1)  # type: ignore[no-any-return]
