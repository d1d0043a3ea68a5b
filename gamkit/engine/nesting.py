"""Random intercepts that are nested, or so thinly crossed that each can stand in for the other.

A variance is chosen from partial residuals, as if the other terms were known. But classes can take
all that their schools share, and leave the schools nothing to see. So such a pair is solved
jointly, and a level's mean is counted as noisier by what the other term leaves uncertain. That is
found by passing variances along the table of the two (Gaussian belief propagation), and for a
nested pair it gives REML's choice.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Indices
from gamkit.engine.problem import Piece, Problem
from gamkit.engine.residuals import Residuals
from gamkit.engine.terms import Component
from gamkit.grid.products import cross_product

_FULLEST = 0.5
"""In a table with more of its cells occupied, each level averages the other term out."""
_ROUNDS = 3


class Nesting:
    """The pairs of random terms that overlap."""

    def __init__(self, problem: Problem) -> None:
        self._problem, terms = problem, problem.terms
        random = [k for k, term in enumerate(terms) if not term.spec.smoother.centred]
        random.sort(key=lambda k: (-terms[k].size, terms[k].spec.label))
        pairs = list(combinations(random, 2))

        def tabulate(piece: Piece) -> list[Any]:
            bases = piece.bases[problem.first_smooth :]
            return [cross_product(bases[j], bases[k], piece.prior_weights) for j, k in pairs]

        tables = problem.pieces.total(tabulate) if pairs else ()
        found = (_Overlap.of(problem, *each) for each in zip(pairs, tables, strict=True))
        self._overlaps = [overlap for overlap in found if overlap.is_thin]

    def prepare(self, position: int, residuals: Residuals, coefficients: Floats) -> None:
        """Before a term's update, settle it with those it overlaps, at their present shrinkage."""
        problem, added = self._problem, []
        for overlap in self._overlaps:
            if position in overlap.positions:
                blocks = [problem.first_smooth + k for k in overlap.positions]
                values = [coefficients[problem.slices[block]] for block in blocks]
                changes = overlap.joint_change(values, residuals.scores(blocks))
                for block, own, change in zip(blocks, values, changes, strict=True):
                    residuals.subtract(block, change)
                    own += change
                added.append(overlap.added_variance(overlap.positions.index(position)))
        if added:
            problem.terms[position].components[0].added_variance = np.sum(added, axis=0)


@dataclass(frozen=True)
class _Overlap:
    """The occupied cells of the table of two terms' levels, the finer term first."""

    positions: tuple[int, int]
    parts: tuple[Component, ...]
    levels: tuple[Indices, Indices]
    shares: Floats
    """Each cell's share of its finer level's weight."""

    @classmethod
    def of(cls, problem: Problem, positions: tuple[int, int], table: Any) -> _Overlap:
        from scipy.sparse import coo_array

        terms, cells = [problem.terms[k] for k in positions], coo_array(table)
        parts = tuple(term.components[0] for term in terms)
        return cls(positions, parts, (cells.row, cells.col), cells.data / terms[0].prior[cells.row])

    @property
    def is_thin(self) -> bool:
        return len(self.shares) <= _FULLEST * len(self.parts[0].nodes) * len(self.parts[1].nodes)

    @property
    def _weights(self) -> Floats:
        return np.asarray(self.shares * self.parts[0].tuner.weights[self.levels[0]] + 1e-100)

    def _totals(self, side: int, cells: Floats) -> Floats:
        return np.bincount(self.levels[side], cells, len(self.parts[side].nodes)) + 1e-100

    def joint_change(self, values: list[Floats], scores: list[Floats]) -> list[Floats]:
        """The step after which both terms' scores equal their penalties' pull."""
        from scipy.sparse import block_array, csr_array, diags_array
        from scipy.sparse.linalg import cg

        weights, sizes = self._weights, tuple(map(len, values))
        ridges = [min(part.operator.smoothness, 1e12 * weights.sum()) for part in self.parts]
        own = [diags_array(self._totals(k, weights) * (1 + 1e-9) + ridges[k]) for k in (0, 1)]
        table = csr_array((weights, self.levels), shape=sizes)
        system = block_array([[own[0], table], [table.T, own[1]]], format="csr")
        pull = [scores[k] - ridges[k] * (values[k] - values[k].mean()) for k in (0, 1)]
        units = diags_array(system.diagonal() ** -0.5)
        step = cg(units @ system @ units, units @ np.concatenate(pull), rtol=1e-5, maxiter=200)[0]
        return np.split(units @ step, sizes[:1])

    def added_variance(self, side: int) -> Floats:
        """What one term's level means owe to the other term, in units of the scale."""
        weights = self._weights
        evidence = [weights, weights]
        for k in (0, 1) * _ROUNDS:
            elsewhere = self._totals(k, evidence[k])[self.levels[k]] - evidence[k]
            precision = elsewhere + self.parts[k].operator.smoothness + 1e-9 * weights
            evidence[1 - k] = 1 / (1 / weights + 1 / precision)
        return 1 / self._totals(side, evidence[side]) - 1 / self._totals(side, weights)
