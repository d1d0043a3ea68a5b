"""A lone fit as a linear map from the rows: its effective kernel and its variance."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.smoothers.lone import Domain, NodeFit
from gamkit.smoothers.operator import Operator

_BLOCK = 2**22
"""The most numbers in one block of a kernel."""


@dataclass(frozen=True)
class LinearMap:
    fit: NodeFit
    domain: Domain

    @cached_property
    def operator(self) -> Operator:
        return self.fit.operator.linearised(self.fit.response)

    def row_kernel(self, x: Floats, derivative: int) -> Matrix:
        binned = self.fit.binned
        per_sum = self._node_kernel(x, derivative) * binned.per_weight
        return np.asarray(per_sum @ binned.basis().scaled(binned.rows.weights).sparse().T)

    def variance(self, x: Floats, derivative: int) -> Floats:
        binned = self.fit.binned
        if binned.nodes.exact and not self.domain.beyond(x).any():
            return self.operator.variance(self.domain.wrap(x), derivative)
        parts = []
        for block in np.array_split(x, 1 + len(x) * len(binned.nodes) // _BLOCK):
            per_sum = self._node_kernel(block, derivative) * binned.per_weight
            parts.append(((per_sum @ binned.gram) * per_sum).sum(axis=1))
        return np.concatenate(parts)

    @cached_property
    def _matrix(self) -> Matrix:
        return self.operator.kernel(self.fit.binned.nodes.points)

    def _node_kernel(self, x: Floats, derivative: int) -> Matrix:
        binned = self.fit.binned
        if self.domain.beyond(x).any():
            units = self.operator.curve(np.eye(len(binned.nodes)))
            direct = self.domain.evaluate(units, x, derivative)
        else:
            direct = self.operator.kernel(self.domain.wrap(x), derivative)
        kernel = direct
        for _ in range(self.fit.steps):
            kernel = direct + (kernel - (kernel * binned.per_weight) @ binned.gram) @ self._matrix
        return kernel
