"""The linear fit in a basis that regression, penalised and tensor-product splines all share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gamkit.arrays import Floats, Matrix
from gamkit.grid.threads import chunks
from gamkit.smoothers.basis.bsplines import SplineSpace
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.nodes import Nodes, Period
from gamkit.smoothers.operator import Operator

NODES_IN_A_BLOCK = 2**13

_RANK_TOLERANCE = 1e-12


class WeightedBasis(ABC):
    """The matrix N of basis functions at weighted nodes. Vectors may have a second axis."""

    constant: Floats
    """The coefficients of the function 1."""
    gram: Matrix
    """NᵀWN."""

    def __init__(self, nodes: Nodes, weights: Floats) -> None:
        self.nodes = nodes
        self.weights = weights
        self.total = float(weights.sum())

    @abstractmethod
    def collect(self, values: Floats) -> Floats:
        """Nᵀ·values."""

    @abstractmethod
    def spread(self, coefficients: Floats) -> Floats:
        """N·coefficients."""

    @abstractmethod
    def curve(self, coefficients: Floats) -> NodeCurve:
        """The function that has these coefficients."""

    @abstractmethod
    def variances(self, root: Matrix) -> Floats:
        """The diagonal of N·root·rootᵀ·Nᵀ."""

    def moments(self, response: Floats) -> tuple[Floats, Floats]:
        """The mean ȳ, and NᵀW(y − ȳ): a response far from zero then costs no accuracy."""
        mean = self.weights @ response / self.total
        return mean, self.collect(((response - mean).T * self.weights).T)


class SplineDesign(WeightedBasis):
    """The B-splines of one predictor."""

    def __init__(self, nodes: Nodes, weights: Floats, space: SplineSpace) -> None:
        super().__init__(nodes, weights)
        self.space = space
        self._rows = space.at(nodes.points)
        self._columns = self._rows.T
        weighted = self._rows.copy()
        weighted.data *= np.repeat(weights, np.diff(weighted.indptr))
        self.gram = (self._columns @ weighted).toarray()
        self.constant = np.ones(len(self.gram))

    def collect(self, values: Floats) -> Floats:
        return np.asarray(self._columns @ values)

    def spread(self, coefficients: Floats) -> Floats:
        return np.asarray(self._rows @ coefficients)

    def curve(self, coefficients: Floats) -> NodeCurve:
        return self.space.curve(coefficients, split_gaps=True)

    def variances(self, root: Matrix) -> Floats:
        return row_squares(self._rows, root)

    @cached_property
    def factor(self) -> Matrix:
        """R of full row rank such that ‖Rθ‖² = Σ wᵢ·f(xᵢ)², for the space's parameters θ."""
        gram = self.space.ties.T @ self.gram @ self.space.ties
        norms = np.sqrt(np.diag(gram))
        units = np.where(norms > 0, norms, 1.0)
        upper, pivots, rank, _ = lapack.dpstrf(gram / units / units[:, None], tol=_RANK_TOLERANCE)
        return np.asarray(np.triu(upper)[:rank, np.argsort(pivots)] * norms)


def row_squares(rows: Any, root: Matrix) -> Floats:
    """The sum of squares of each row of the sparse `rows` times `root`."""
    blocks = chunks(rows.shape[0], NODES_IN_A_BLOCK)
    return np.concatenate([((rows[block] @ root) ** 2).sum(axis=1) for block in blocks])


class BasisOperator(Operator):
    """The fit whose coefficients are C·NᵀWy, where C = root·rootᵀ inverts NᵀWN plus the penalty."""

    def __init__(self, design: WeightedBasis, root: Matrix, smoothness: Any, df: float) -> None:
        super().__init__(design.nodes, design.weights, smoothness)
        self.design = design
        self.root = root
        self.df = df

    def coefficients(self, response: Floats) -> Floats:
        mean, moments = self.design.moments(response)
        level = np.multiply.outer(self.design.constant, mean)
        return np.asarray(self.root @ (self.root.T @ moments) + level)

    def apply(self, response: Floats) -> Floats:
        return self.design.spread(self.coefficients(response))

    def curve(self, response: Floats) -> NodeCurve:
        return self.design.curve(self.coefficients(response))

    @cached_property
    def influence(self) -> Floats:
        return self.design.variances(self.root)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Matrix]:
        """The eigenvalues of S, increasing, and the coefficients of its eigenvectors."""
        shares, rotation = np.linalg.eigh(self.root.T @ self.design.gram @ self.root)
        return np.abs(shares), self.root @ rotation

    def passed(self, count: int, period: Period) -> Matrix:
        # Of the size of cosines, as the default's are.
        return self.design.spread(self._spectrum[1][:, -count:] * math.sqrt(self.design.total))

    def gains(self, basis: Matrix) -> Matrix:
        effects = self.root.T @ self.design.collect(basis * self.weights[:, None])
        return np.asarray(effects.T @ effects)

    def kernel(self, x: Floats, derivative: int = 0) -> Matrix:
        modes = self.design.curve(self.root)(x, derivative)
        return np.asarray(self.design.spread(self.root @ modes.T).T * self.weights)

    def variance(self, x: Floats, derivative: int = 0) -> Floats:
        shares, vectors = self._spectrum
        modes = self.design.curve(vectors * np.sqrt(shares))
        blocks = chunks(len(x), NODES_IN_A_BLOCK)
        return np.concatenate([(modes(x[block], derivative) ** 2).sum(axis=1) for block in blocks])
