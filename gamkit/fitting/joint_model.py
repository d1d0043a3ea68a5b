"""A model's reduced system together with its curves' bases, for one set of weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gamkit.arrays import Floats, Matrix
from gamkit.fitting.aliasing import Aliasing
from gamkit.fitting.bases import CurveBasis
from gamkit.fitting.curve_fit import CurveFit
from gamkit.fitting.problem import Problem
from gamkit.fitting.reduced import DAMPING, Absorbed, Penalised, ReducedSystem
from gamkit.fitting.residuals import Residuals
from gamkit.grid.matrices import block_slices
from gamkit.terms.smooth import Component


class JointModel:
    _system_type = ReducedSystem

    def __init__(
        self,
        problem: Problem,
        aliasing: Aliasing,
        residuals: Residuals,
        bases: Mapping[Component, CurveBasis],
    ) -> None:
        self.problem = problem
        self.bases = {part: bases[part] for part in problem.cells if part in bases}
        columns = {part: basis.columns for part, basis in bases.items()}
        by_block = {
            problem.first_smooth + k: term.side_by_side(columns)
            for k, term in problem.curve_terms.items()
        }
        random = list(problem.random_terms)
        self.system = self._system_type(problem, residuals, aliasing.columns, by_block, random)
        spans = block_slices(basis.size for basis in self.bases.values())
        self.spans = dict(zip(self.bases, spans, strict=True))
        """Each curve's columns of U."""
        self.size = spans[-1].stop if spans else 0

    def coupling(self, absorbed: Absorbed, curves: Mapping[Component, CurveFit]) -> Coupling:
        return Coupling(self, absorbed, dict(curves))


@dataclass(frozen=True, eq=False)
class Coupling:
    """The joint model at given smoothness, where the curves' gains Γ need not be symmetric.

    As a smoother acts as the penalty Γ⁻¹ − I, (G + Λ)⁻¹ is (I + Γ(G − I))⁻¹Γ.
    """

    model: JointModel
    absorbed: Absorbed
    curves: Mapping[Component, CurveFit]
    penalised: Penalised | None = None
    """G + Λ, if the choice of smoothness has left its factor."""

    def correction(self, gradient: Floats) -> Floats:
        """Newton's step for all coefficients, given the scores less the penalties' gradients.

        That `gradient` is zero at the fixed point of backfitting, which therefore does not depend
        on the bases.
        """
        system = self.model.system
        return system.expand(self.absorbed.solve(system.reduce(gradient), self._solve))

    def linear_step(self, gradient: Floats) -> Floats:
        """The same step with the curves held, but for their trends."""
        system = self.model.system
        return system.expand(self.absorbed.solve(system.reduce(gradient), np.zeros_like))

    @cached_property
    def shared_dfs(self) -> dict[Component, float]:
        """By how much each curve's own trace exceeds its part of the whole model's."""
        joint, shared = self._column_dfs(), {}
        for part, span in self.model.spans.items():
            gains, basis = self.gains[part], self.model.bases[part]
            if not basis.is_orthonormal:
                own = gains @ (basis.columns.T * self.curves[part].weighted.weights @ basis.columns)
                gains = np.linalg.solve(own + np.eye(basis.size) - gains, own)
            shared[part] = float(np.trace(gains) - joint[span].sum())
        return shared

    def random_df(self, position: int) -> float:
        """A random term's part of the trace: its size less tr(H⁻¹P)."""
        factor = self.absorbed.random
        assert factor is not None
        entries = factor.part(position)
        added = self._added_traces(factor.matrices(position, entries))
        return max(float(factor.traces(position, entries)[0] - added[0]), 0.0)

    @cached_property
    def gains(self) -> dict[Component, Matrix]:
        return {
            part: basis.gains
            if basis.gains is not None
            else np.diag(
                1 / (1 + basis.ridge + multipliers(basis, self.curves[part]) @ basis.penalties)
            )
            for part, basis in self.model.bases.items()
        }

    def _added_traces(self, matrices: Sequence[Any]) -> Floats:
        return self.absorbed.added_traces(self._inverse, matrices)

    def _column_dfs(self) -> Floats:
        """The diagonal of (G + Λ)⁻¹G."""
        return np.asarray(np.einsum("ij,ji->i", self._inverse, self.absorbed.gram))

    @cached_property
    def _factors(self) -> tuple[Matrix, Floats]:
        gram = self.absorbed.gram
        overlap = gram + np.diag(DAMPING * gram.diagonal() - 1)
        return tuple(lapack.dgetrf(self._passed(overlap) + np.eye(len(gram)))[:2])

    @cached_property
    def _inverse(self) -> Matrix:
        return self.penalised.covariance if self.penalised else self._solve(np.eye(self.model.size))

    def _passed(self, right: Floats) -> Floats:
        """Γ·right."""
        return np.concatenate(
            [self.gains[part] @ right[span] for part, span in self.model.spans.items()]
        )

    def _solve(self, right: Floats) -> Floats:
        if self.penalised:
            return self.penalised.solve(right)
        if not len(right):
            return right
        return np.asarray(lapack.dgetrs(*self._factors, self._passed(right))[0])


def multipliers(basis: CurveBasis, fit: CurveFit) -> Floats:
    """The λ of each of a tuned basis's penalties."""
    lams = np.array(fit.operator.smoothness, ndmin=1)
    return np.append(lams, fit.line_penalty) if basis.n_lines else lams
