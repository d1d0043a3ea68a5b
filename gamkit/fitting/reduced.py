"""The whole model's normal equations, with each curve reduced to a few columns.

The columns are the unpenalised ones X, the curves' bases U, and the random effects Z:

    H = (X U Z)ᵀW(X U Z) + diag(0, Λ, P).

The products are tabulated once for a set of weights, and only Λ and P change with the smoothness.
Z is absorbed through its sparse factor, and then X, which leaves a small dense system in U. The one
structure serves to accelerate sweeps, to choose smoothness, and to give df and covariances.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.fitting.long_series import Factored, factored, has_long_series
from gamkit.fitting.problem import Problem
from gamkit.fitting.random_block import RandomFactor, random_block
from gamkit.fitting.residuals import Residuals
from gamkit.grid.matrices import Cholesky, hstack, permuted
from gamkit.grid.products import mapped
from gamkit.grid.threads import in_parallel

DAMPING = 1e-9
"""Added to G's diagonal, in proportion, since unpenalised smooths can overlap exactly."""


class Penalised(Protocol):
    """G + Λ, factorised."""

    @property
    def log_determinant(self) -> float: ...

    @property
    def covariance(self) -> Any:
        """(G + Λ)⁻¹."""

    def solve(self, right: Floats) -> Floats: ...

    def added_traces(self, matrices: Sequence[Any]) -> Floats:
        """See `Absorbed.added_traces`."""


class Reduced(NamedTuple):
    """A vector, or columns, in the system's coordinates."""

    dense: Floats
    """The entries for X, and then for U."""
    random: Floats


class ReducedSystem:
    """The products. `unpenalised` and `bases` give each block's part of X and of U."""

    is_sparse = False

    def __init__(
        self,
        problem: Problem,
        residuals: Residuals,
        unpenalised: Sequence[Matrix],
        bases: Mapping[int, Matrix],
        absorbed: Sequence[int],
    ) -> None:
        self.problem = problem
        self.maps = [
            hstack([own, bases[block]]) if block in bases else own
            for block, own in enumerate(unpenalised)
        ]
        is_basis = [
            np.arange(m.shape[1]) >= x.shape[1] for m, x in zip(self.maps, unpenalised, strict=True)
        ]
        self._order = np.argsort(np.concatenate(is_basis), kind="stable")
        self.places = np.split(
            np.argsort(self._order), np.cumsum([len(each) for each in is_basis])[:-1]
        )
        """Where each block's columns stand in `Reduced.dense`."""
        self.n_unpenalised = sum(own.shape[1] for own in unpenalised)
        self.dense = self._products(residuals)
        self.random = random_block(problem, residuals, absorbed) if absorbed else None
        self.shared: Any
        if self.random and has_long_series(problem):
            self.shared = factored(
                residuals, problem.first_smooth + absorbed[0], self.maps, self.places
            )
            return
        self.shared = np.empty((self.random.size if self.random else 0, len(self._order)))
        """ZᵀW(X U)."""
        for block, rows in self.random.blocks.items() if self.random else ():
            for other, (own, places) in enumerate(zip(self.maps, self.places, strict=True)):
                if len(places):
                    self.shared[rows, places] = mapped(residuals.table(block, other), own)

    def _products(self, residuals: Residuals) -> Any:
        return permuted(residuals.gram(self.maps).model, self._order)

    def reduce(self, scores: Floats) -> Reduced:
        """(X U Z)ᵀWr, from all blocks' scores."""
        parts = [scores[at] @ own for at, own in zip(self.problem.slices, self.maps, strict=True)]
        random = scores[self.random.cells] if self.random else scores[:0]
        return Reduced(np.concatenate(parts)[self._order], random)

    def expand(self, reduced: Reduced) -> Floats:
        """The coefficients of all blocks."""
        blocks = zip(self.maps, self.places, strict=True)
        coefficients = np.concatenate([own @ reduced.dense[places] for own, places in blocks])
        if self.random:
            coefficients[self.random.cells] = reduced.random
        return coefficients

    def times(self, vector: Reduced) -> Reduced:
        """The products, without any penalty, times a vector."""
        own = self.random.products @ vector.random if self.random else 0.0
        dense = self.dense @ vector.dense + vector.random @ self.shared
        return Reduced(dense, self.shared @ vector.dense + own)

    def weights(self, position: int) -> Floats:
        """The diagonal of an absorbed term's own products."""
        assert self.random is not None
        return np.asarray(self.random.products.diagonal()[self.random.spans[position]])

    def absorbed(self, variances: Mapping[int, Floats]) -> Absorbed:
        """The system at these parameters of the random terms, by position."""
        if self.random is None:
            return Absorbed(self, None, self.shared, self.dense)
        factor = self.random.factor(variances)
        if isinstance(self.shared, Factored):
            unwritten = replace(self.shared, factor=factor)
            return Absorbed(self, factor, unwritten, self.dense - unwritten.explained)
        slopes = factor.solve(self.shared)
        return Absorbed(self, factor, slopes, self.dense - self.shared.T @ slopes)


@dataclass(frozen=True, eq=False)
class Absorbed:
    """The system once Z is eliminated."""

    system: ReducedSystem
    random: RandomFactor | None
    slopes: Any
    """The penalised regression of (X U) on Z: a matrix, which for a long series is `Factored`."""
    products: Any
    """The cross-products of the residuals of that regression."""

    @cached_property
    def linear(self) -> Cholesky:
        count = self.system.n_unpenalised
        return Cholesky(self.products[:count, :count])

    @cached_property
    def regression(self) -> Matrix:
        """The regression of U on X."""
        count = self.system.n_unpenalised
        return self.linear.solve(self.products[:count, count:])

    @cached_property
    def gram(self) -> Matrix:
        """G, the products of what X and Z leave of U."""
        count = self.system.n_unpenalised
        products = self.products[count:]
        return np.asarray(products[:, count:] - products[:, :count] @ self.regression)

    def gram_rows(self, rows: Indices) -> Matrix:
        return self.gram[rows]

    @property
    def linear_determinant(self) -> float:
        """log|XᵀWX|, of what Z leaves of X."""
        return self.linear.log_determinant

    def penalised(self, diagonal: Floats) -> Penalised:
        return _PenalisedGram(self, diagonal)

    def solve(self, right: Reduced, in_bases: Callable[[Floats], Floats]) -> Reduced:
        """H⁻¹·right, where `in_bases` applies (G + Λ)⁻¹."""
        count = self.system.n_unpenalised
        dense = right.dense - (right.random.T @ self.slopes).T
        curves = in_bases(dense[count:] - self.regression.T @ dense[:count])
        dense = np.concatenate(
            [self.linear.solve(dense[:count]) - self.regression @ curves, curves]
        )
        own = self.random.solve(right.random) if self.random else right.random
        return Reduced(dense, own - self.slopes @ dense)

    def added_traces(self, inverse: Matrix, matrices: Sequence[Any]) -> Floats:
        """What X and U add to tr(H⁻¹A), for each sparse A on Z, given (G + Λ)⁻¹."""
        count = self.system.n_unpenalised
        if isinstance(self.slopes, Factored):
            mixing = np.vstack([-self.regression, np.eye(len(inverse))])
            covariance = mixing @ inverse @ mixing.T
            covariance[:count, :count] += self.linear.solve(np.eye(count))
            sandwiches = in_parallel(self.slopes.sandwich, matrices)
            return np.array([np.vdot(each, covariance) for each in sandwiches])
        linear = self.slopes[:, :count]
        curves = self.slopes[:, count:] - linear @ self.regression
        spread = np.hstack([linear @ self.linear.solve(np.eye(count)), curves @ inverse])
        both = np.hstack([linear, curves])
        return np.array([np.vdot(each @ both, spread) for each in matrices])


class _PenalisedGram(Cholesky):
    def __init__(self, absorbed: Absorbed, diagonal: Floats) -> None:
        self._absorbed, gram = absorbed, absorbed.gram
        super().__init__(gram, diagonal + DAMPING * np.abs(gram.diagonal()))

    @cached_property
    def covariance(self) -> Matrix:
        return self.inverse()

    def added_traces(self, matrices: Sequence[Any]) -> Floats:
        return self._absorbed.added_traces(self.covariance, matrices)
