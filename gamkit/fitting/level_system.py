"""The reduced system of a model with a `by` factor of many levels.

G is never formed, since eliminating the intercept would join every level to every other. The whole
of H is factorised instead, level by level, and then (G + Λ)⁻¹ is its inverse's part for U. Random
terms, which must be small, join the border.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.fitting.curve_fit import CurveFit
from gamkit.fitting.joint_model import Coupling, JointModel
from gamkit.fitting.levels import mapped_levels
from gamkit.fitting.limits import check_border
from gamkit.fitting.nuisance import ProfiledResiduals
from gamkit.fitting.problem import Problem
from gamkit.fitting.reduced import DAMPING, Absorbed, Reduced, ReducedSystem
from gamkit.fitting.residuals import Residuals
from gamkit.grid.bordered import BORDER, Bordered, BorderedFactor
from gamkit.grid.matrices import block_diagonal
from gamkit.grid.products import sparse_gram
from gamkit.terms.smooth import Component


def eliminated_curves(problem: Problem, residuals: Residuals) -> set[Component]:
    """The curves whose levels are eliminated one by one.

    There are none beside a baseline hazard or a large random term, which join all the levels.
    """
    levels, is_joined = problem.levels, isinstance(residuals, ProfiledResiduals)
    if levels is None or is_joined or any(t.is_large for t in problem.random_terms.values()):
        curves = set[Component]()
    else:
        curves = {part for part, cells in problem.cells.items() if levels[cells[0]] != BORDER}
    check_border(problem, curves)
    return curves


class LevelSystem(ReducedSystem):
    """Its `dense` is a SciPy array."""

    is_sparse = True

    def _products(self, residuals: Residuals) -> Any:
        return sparse_gram(residuals.table, self.maps)[self._order][:, self._order]

    @cached_property
    def levels(self) -> Indices:
        """Of the columns of X and U."""
        problem = self.problem
        assert problem.levels is not None
        return mapped_levels(problem.levels, problem.slices, self.maps)[self._order]

    def absorbed(self, variances: Mapping[int, Floats]) -> LevelAbsorbed:
        from scipy.sparse import block_array

        if self.random is None:
            return LevelAbsorbed(self, None, None, self.dense)
        factor = self.random.factor(variances)
        own = self.random.products + factor.precision
        whole = block_array([[self.dense, self.shared.T], [self.shared, own]], format="csr")
        return LevelAbsorbed(self, factor, None, whole)


@dataclass(frozen=True, eq=False)
class LevelAbsorbed(Absorbed):
    """Its `products` are those of (X U Z) with P added, and it has no `slopes`."""

    system: LevelSystem

    @cached_property
    def levels(self) -> Indices:
        own = self.system.levels
        return np.pad(own, (0, self.products.shape[0] - len(own)), constant_values=BORDER)

    @property
    def bases(self) -> slice:
        """The place of U."""
        return slice(self.system.n_unpenalised, len(self.system.levels))

    def padded(self, values: Floats) -> Floats:
        """From U to the whole system, with zeros."""
        whole = np.zeros((len(self.levels), *values.shape[1:]))
        whole[self.bases] = values
        return whole

    @cached_property
    def linear_determinant(self) -> float:
        return self._others[1].log_determinant - (self.random.log_determinant if self.random else 0)

    def gram_rows(self, rows: Indices) -> Matrix:
        columns = self.products[rows + self.bases.start].toarray().T
        return np.asarray((columns - self.products @ self._without_bases(columns))[self.bases].T)

    def penalised(self, diagonal: Floats) -> LevelFactor:
        damped = diagonal + DAMPING * self._whole.diagonal[self.bases]
        return LevelFactor(self, BorderedFactor(self._whole, self.padded(damped)))

    def solve(self, right: Reduced, in_bases: Callable[[Floats], Floats]) -> Reduced:
        whole = np.concatenate(right)
        left = whole - self.products @ self._without_bases(whole)
        curves = self.padded(in_bases(left[self.bases]))
        solution = curves + self._without_bases(whole - self.products @ curves)
        return Reduced(*np.split(solution, [self.bases.stop]))

    @cached_property
    def _whole(self) -> Bordered:
        return Bordered(self.products, self.levels)

    @cached_property
    def _others(self) -> tuple[Indices, BorderedFactor]:
        """The places of X and Z, and their own factorisation."""
        at = np.delete(np.arange(len(self.levels)), self.bases)
        return at, BorderedFactor(Bordered(self.products[at][:, at], self.levels[at]))

    def _without_bases(self, right: Floats) -> Floats:
        """The solution with U held at zero."""
        (places, factor), solution = self._others, np.zeros(right.shape)
        solution[places] = factor.solve(right[places])
        return solution


@dataclass(frozen=True, eq=False)
class LevelFactor:
    """Stands for G + Λ, given the factorisation of the `whole` of H."""

    absorbed: LevelAbsorbed
    whole: BorderedFactor

    @property
    def log_determinant(self) -> float:
        random = self.absorbed.random
        others = self.absorbed.linear_determinant + (random.log_determinant if random else 0.0)
        return self.whole.log_determinant - others

    def solve(self, right: Floats) -> Floats:
        return self.whole.solve(self.absorbed.padded(right))[self.absorbed.bases]

    @cached_property
    def covariance(self) -> Any:
        """Only within each level, and within the border."""
        return self._inverse[self.absorbed.bases, self.absorbed.bases]

    def added_traces(self, matrices: Sequence[Any]) -> Floats:
        random, places = self.absorbed.random, slice(self.absorbed.bases.stop, None)
        assert random is not None
        added = self._inverse[places, places].toarray() - random.solve(np.eye(random.block.size))
        return np.array([each.multiply(added).sum() for each in matrices])

    @cached_property
    def _inverse(self) -> Any:
        return self.whole.inverse()


class LevelModel(JointModel):
    _system_type = LevelSystem

    def coupling(self, absorbed: Absorbed, curves: Mapping[Component, CurveFit]) -> Coupling:
        return LevelCoupling(self, absorbed, dict(curves))


@dataclass(frozen=True, eq=False)
class LevelCoupling(Coupling):
    """With gains of 1 for X and Z, the matrix I + Γ(H − I) is bordered like H."""

    @cached_property
    def _gains(self) -> Any:
        return block_diagonal([self.gains[part] for part in self.model.spans])

    @cached_property
    def _factor(self) -> LevelFactor:
        from scipy.sparse import block_diag, diags_array, eye_array

        absorbed = self.absorbed
        assert isinstance(absorbed, LevelAbsorbed)
        products, bases = absorbed.products, absorbed.bases
        others = eye_array(bases.start), eye_array(products.shape[0] - bases.stop)
        gains = block_diag([others[0], self._gains, others[1]], format="csr")
        damping = diags_array(absorbed.padded(DAMPING * products.diagonal()[bases]))
        whole = gains @ (products + damping) + (eye_array(products.shape[0]) - gains)
        return LevelFactor(absorbed, BorderedFactor(Bordered(whole, absorbed.levels)))

    def _solve(self, right: Floats) -> Floats:
        return self._factor.solve(self._gains @ right)

    def _column_dfs(self) -> Floats:
        """As (G + Λ)⁻¹G is I − (I + Γ(G − I))⁻¹(I − Γ)."""
        inverse = self._factor.covariance
        return np.asarray(1 - inverse.diagonal() + (inverse * self._gains.T).sum(axis=1))

    def _added_traces(self, matrices: Sequence[Any]) -> Floats:
        return self._factor.added_traces(matrices)
