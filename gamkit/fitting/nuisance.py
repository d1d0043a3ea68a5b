"""Working residuals whose information is diagonal less a few rows of a matrix: W − FᵀF.

That is the form which a likelihood takes once nuisance parameters, such as a baseline hazard, are
profiled out. Smoothers still see only W, which is the larger, so their sweeps converge. The reduced
system sees the whole, so that its steps are Newton's, and df and covariances are right.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Matrix, ones
from gamkit.families.nuisance import Nuisance
from gamkit.fitting.problem import Problem
from gamkit.grid.basis import Basis
from gamkit.grid.gram import Gram, GramBuilder, Maps, map_widths
from gamkit.grid.partitions import InMemory, Partitions
from gamkit.grid.products import cross_product, mapped
from gamkit.grid.threads import in_parallel

if TYPE_CHECKING:
    from gamkit.fitting.residuals import Expanded, Residuals

_ROUNDING = 1e-11
"""A column that keeps less than this share of its diagonal information has none."""


def profiled(diagonal: Residuals, problem: Problem, pieces: Partitions[Expanded]) -> Residuals:
    """The residuals of a likelihood that is not a sum over rows, which must be in one piece."""
    bases, working = pieces.pieces[0] if isinstance(pieces, InMemory) else ((), None)
    if working is None or working.nuisance is None:
        return diagonal
    random = [problem.first_smooth + position for position in problem.random_terms]
    return ProfiledResiduals(diagonal, working.nuisance(not problem.terms), bases, random)


class ProfiledResiduals:
    def __init__(
        self, diagonal: Residuals, nuisance: Nuisance, bases: Sequence[Basis], random: Sequence[int]
    ) -> None:
        """`random` are the blocks of the random terms."""
        self._diagonal, self._nuisance, self._bases = diagonal, nuisance, bases
        self._sparse = {k for k in random if bases[k].size > defaults.DENSE_FRAILTIES}
        self.memo: dict[Any, Any] = {}
        self._moved = np.zeros(nuisance.basis.size)
        """What has been subtracted, summed on the nuisance's nodes."""

    @cached_property
    def _tables(self) -> list[Any]:
        own = self._nuisance.basis
        weights = ones(len(own.stencils[0].node))
        return in_parallel(lambda basis: cross_product(own, basis, weights), self._bases)

    def subtract(self, block: int, change: Floats) -> None:
        self._diagonal.subtract(block, change)
        if change.any():
            self._moved += self._tables[block] @ change

    def scores(self, blocks: Sequence[int]) -> list[Floats]:
        restored = self._there_and_back(self._moved[:, None])[:, 0]
        own = zip(blocks, self._diagonal.scores(blocks), strict=True)
        return [scores + self._tables[block].T @ restored for block, scores in own]

    def gram(self, maps: Maps, n_extras: Sequence[int] = ()) -> Gram:
        factor = self._nuisance.factor(np.hstack(list(map(mapped, self._tables, maps))))
        diagonal = self._diagonal.gram(maps).model
        products = diagonal - factor.T @ factor
        is_kept = products.diagonal() > _ROUNDING * diagonal.diagonal()
        builder = GramBuilder(map_widths([basis.size for basis in self._bases], maps), n_extras)
        builder.put_among(range(len(maps)), products * is_kept * is_kept[:, None])
        return builder.gram

    def table(self, left: int, right: int) -> Any:
        """Random terms of many levels keep their sparse W, which is a little too large."""
        diagonal = self._diagonal.table(left, right)
        if {left, right} <= self._sparse:
            return diagonal
        if self._bases[left].size < self._bases[right].size:
            return mapped(diagonal, None) - self._lost(right, left).T
        return mapped(diagonal, None) - self._lost(left, right)

    def _lost(self, wide: int, narrow: int) -> Matrix:
        columns = mapped(self._tables[narrow], None)
        return np.asarray(self._tables[wide].T @ self._there_and_back(columns))

    def _there_and_back(self, sums: Matrix) -> Matrix:
        return self._nuisance.transposed(self._nuisance.factor(sums))
