"""The random terms' part of the reduced system: ZᵀWZ + P, factorised as a sparse matrix."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.fitting.problem import Problem
from gamkit.fitting.residuals import Residuals
from gamkit.grid.matrices import block_slices
from gamkit.grid.products import pairs
from gamkit.grid.sparse import Pattern, SparseFactor
from gamkit.terms.noise import NoiseTerm


class RandomBlock:
    """ZᵀWZ for the terms at `positions`. The largest comes first, so that nesting makes no fill."""

    def __init__(self, problem: Problem, residuals: Residuals, positions: Sequence[int]) -> None:
        from scipy.sparse import coo_array, csr_array

        terms = problem.random_terms
        order = sorted(positions, key=lambda k: (-terms[k].size, terms[k].spec.label))
        self.terms = {k: terms[k] for k in order}
        spans = block_slices(terms[k].size for k in order)
        self.spans = dict(zip(order, spans, strict=True))
        self.blocks = {problem.first_smooth + k: span for k, span in self.spans.items()}
        self.cells = np.concatenate([np.r_[problem.slices[block]] for block in self.blocks])
        """Where Z's coefficients stand among all the model's."""
        self.size = len(self.cells)

        blocks, parts = list(self.blocks), []
        for j, k in pairs(len(blocks)):
            table = coo_array(residuals.table(blocks[k], blocks[j]))
            rows, columns = table.row + spans[k].start, table.col + spans[j].start
            kept = (rows >= columns) & (table.data != 0)
            parts.append((rows[kept], columns[kept], table.data[kept]))
        rows, columns, entries = map(np.concatenate, zip(*parts, strict=True))
        self.products = csr_array(_Symmetric(rows, columns, self.size)(entries))

        shifted = [np.add(terms[k].pattern, span.start) for k, span in self.spans.items()]
        self.penalised: tuple[Indices, Indices] = tuple(np.hstack(shifted))
        """The rows and columns of P's lower triangle."""
        self.entry_spans = dict(
            zip(order, block_slices(each.shape[1] for each in shifted), strict=True)
        )
        self._factors = WeakValueDictionary[bytes, RandomFactor]()
        self.term_matrices = {
            k: _Symmetric(own[0], own[1], self.size) for k, own in zip(order, shifted, strict=True)
        }
        self.whole_matrix = (
            _Symmetric(*self.penalised, self.size) if order[1:] else self.term_matrices[order[0]]
        )
        both = np.hstack([(rows, columns), self.penalised])
        self.pattern = Pattern.of(both[0], both[1], self.size)
        self.entries = np.bincount(
            self.pattern.places(rows, columns), entries, len(self.pattern.rows)
        )
        self.places = self.pattern.places(*self.penalised)
        self.prior_pattern = Pattern.of(*self.penalised, self.size)
        self.prior_places = self.prior_pattern.places(*self.penalised)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without the cache, whose weak references cannot be sent to a cluster's workers."""
        return {**vars(self), "_factors": {}}

    def factor(self, variances: Mapping[int, Floats]) -> RandomFactor:
        """The factor at these parameters. One that is still alive is reused, with its caches."""
        key = np.concatenate([variances[k] for k in self.terms]).tobytes()
        if (factor := self._factors.get(key)) is None:
            factor = self._factors[key] = RandomFactor(self, variances)
        return factor


class RandomFactor(SparseFactor):
    """ZᵀWZ + P at given parameters of each term."""

    def __init__(self, block: RandomBlock, variances: Mapping[int, Floats]) -> None:
        self.block = block
        self.memo: dict[Any, Any] = {}
        """A cache for results that depend only on this factor."""
        own = {k: term.precision(variances[k]) for k, term in block.terms.items()}
        self._precision = np.concatenate([entries for entries, _ in own.values()])
        self._derivatives = {k: derivatives for k, (_, derivatives) in own.items()}
        entries = block.entries.copy()
        entries[block.places] += self._precision
        # A series can take over nearly all of a crossed term's information. What is left is then no
        # larger than the fill that an incomplete factor drops.
        terms = block.terms.values()
        has_series = any(isinstance(term, NoiseTerm) and len(term.linked) for term in terms)
        super().__init__(block.pattern, entries, compensate=has_series)

    @cached_property
    def prior(self) -> SparseFactor:
        """The factorisation of P alone."""
        entries = np.zeros(len(self.block.prior_pattern.rows))
        entries[self.block.prior_places] = self._precision
        return SparseFactor(self.block.prior_pattern, entries)

    @cached_property
    def precision(self) -> Any:
        """P, as a SciPy array."""
        return self.block.whole_matrix(self._precision)

    def own_covariance(self, position: int, rows: Indices, columns: Indices) -> Floats:
        """Entries of a term's covariance, given the terms that are crossed with it or coarser."""
        block, span = self.block, self.block.spans[position]
        below, left = (each[block.entry_spans[position]] for each in block.penalised)
        is_nested = np.diff(block.pattern.starts).max() <= len(block.terms)
        if is_nested and np.array_equal(below, left):
            return np.asarray((rows == columns) / self.pivots[span][rows])
        from scipy.sparse import tril

        own = tril((block.products + self.precision).tocsr()[span, span])
        pattern = Pattern.of(np.append(own.row, rows), np.append(own.col, columns), own.shape[0])
        entries = np.bincount(pattern.places(own.row, own.col), own.data, len(pattern.rows))
        return np.asarray(SparseFactor(pattern, entries).inverse[pattern.places(rows, columns)])

    def part(self, position: int) -> Matrix:
        """One term's entries of P, as a matrix of one row."""
        return self._precision[None, self.block.entry_spans[position]]

    def derivatives(self, position: int) -> Matrix:
        """The derivatives of a term's entries of P, with a row for each of its parameters."""
        return self._derivatives[position]

    def matrices(self, position: int, entries: Matrix) -> list[Any]:
        """For each row of `entries`, the matrix on Z that has them in one term's part of P."""
        return [*map(self.block.term_matrices[position], entries)]

    def traces(self, position: int, entries: Matrix) -> Floats:
        """tr(P⁻¹A) − tr((ZᵀWZ + P)⁻¹A) for each of those matrices A."""
        block, span = self.block, self.block.entry_spans[position]
        where = (block.penalised[0][span], block.penalised[1][span])
        if self.pattern.is_complete:
            if position not in self.memo:
                fall = (
                    self.prior.inverse[block.prior_places[span]] - self.inverse[block.places[span]]
                )
                self.memo[position] = fall * block.term_matrices[position].multiplicity
            return np.asarray(entries @ self.memo[position])
        before = self.prior.trace(*where, block.prior_places[span], entries)
        return before - self.trace(*where, block.places[span], entries)


class _Symmetric:
    """Makes symmetric SciPy arrays whose lower triangles are at these rows and columns."""

    def __init__(self, rows: Indices, columns: Indices, size: int) -> None:
        self._below, self._shape = np.flatnonzero(rows > columns), (size, size)
        self.multiplicity = 1.0 + (rows > columns)
        both = np.append(rows, columns[self._below]), np.append(columns, rows[self._below])
        self._where = tuple(each.astype(np.int32) for each in both)

    def __call__(self, entries: Floats) -> Any:
        from scipy.sparse import coo_array

        return coo_array((np.append(entries, entries[self._below]), self._where), self._shape)


def random_block(problem: Problem, residuals: Residuals, positions: Sequence[int]) -> RandomBlock:
    """The random block, which all the systems of one working problem share."""
    if (key := tuple(positions)) not in residuals.memo:
        residuals.memo[key] = RandomBlock(problem, residuals, positions)
    block: RandomBlock = residuals.memo[key]
    return block
