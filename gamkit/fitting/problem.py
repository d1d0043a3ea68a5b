"""The data as the loops see them: for each piece of the rows, a basis per block of coefficients.

The blocks are the numeric parametric columns, then each factor, then each smooth term.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from gamkit.arrays import Codes, Floats, Indices, Matrix, beside, ones, zeros
from gamkit.errors import blaming
from gamkit.families import Likelihood, Observed, Working
from gamkit.fitting.levels import coefficient_levels, sparse_codings
from gamkit.fitting.tables import TableCache
from gamkit.grid.basis import Basis, CodedBasis, DenseBasis, GroupBasis, NodeBasis, Stencil
from gamkit.grid.matrices import block_slices
from gamkit.grid.partitions import Partitions
from gamkit.grid.products import Tables
from gamkit.smoothers.layout import Layout
from gamkit.terms.base import Term, TermSpec
from gamkit.terms.noise import NoiseTerm
from gamkit.terms.random import RandomTerm
from gamkit.terms.registry import kind_of
from gamkit.terms.rows import ParametricLayout, Rows
from gamkit.terms.smooth import Component, CurveTerm

_ROWS_TO_CONDITION_ON = 5000
_LARGE = 200_000
"""The size, in rows times terms, from which a problem counts as large."""


@dataclass(frozen=True)
class Piece:
    bases: tuple[Basis, ...]
    response: Floats
    weights: Floats | None
    offset: Floats | None
    clusters: Codes | None = None

    @property
    def prior_weights(self) -> Floats:
        return ones(len(self.response)) if self.weights is None else self.weights

    def working(self, blocks: Sequence[Floats], family: Likelihood, shift: float = 0.0) -> Working:
        return family.working(self.response, self.predictor(blocks, shift), self.weights)

    def predictor(self, blocks: Sequence[Floats], shift: float = 0.0) -> Floats:
        """η = offset + Σ basis·block + shift."""
        dense, *others = self.bases
        assert isinstance(dense, DenseBasis)
        eta = dense.times(blocks[0])
        if self.offset is not None:
            eta += self.offset
        if shift:
            eta += shift
        for basis, block in zip(others, blocks[1:], strict=True):
            if block.any():
                basis.spread(block, eta)
        return eta


class Problem:
    """A model's terms on their grids, and its rows placed among their nodes."""

    def __init__(
        self,
        data: Partitions[Rows],
        n_rows: int,
        parametric: ParametricLayout,
        specs: Sequence[TermSpec],
        layouts: Sequence[Layout],
        select: bool,
        family: Likelihood,
    ) -> None:
        is_guarded = len(specs) > 1 or not family.is_linear
        self.n_rows, self.parametric = n_rows, parametric
        self.conditioner = conditioner = _conditioner(data, parametric)
        """Upper triangular R: the engine works with the nearly orthonormal columns X·R⁻¹."""
        kinds = [(kind_of(spec), spec, layout) for spec, layout in zip(specs, layouts, strict=True)]
        codings = sparse_codings(parametric.codings, specs)

        def place(rows: Rows) -> tuple[Piece, list[tuple[Floats, Floats]]]:
            bases: list[Basis] = [DenseBasis(_conditioned(rows.dense, conditioner))]
            for codes, coding in zip(rows.factors, codings, strict=True):
                bases.append(CodedBasis(NodeBasis(coding.shape[0], (Stencil(codes),)), coding))
            tallies = []
            for (kind, spec, layout), columns in zip(kinds, rows.smooths, strict=True):
                basis = kind.placed(spec, layout, columns)
                counts = prior = basis.collect(ones(len(rows)))
                if columns.multiplier is not None:
                    basis = basis.scaled(columns.multiplier)
                is_scaled = columns.multiplier is not None or isinstance(basis, GroupBasis)
                if is_scaled or rows.weights is not None:
                    prior = basis.node_weights(rows.prior_weights)
                bases.append(basis)
                tallies.append((counts, prior))
            factors = rows.weight_factors
            weights = rows.weights if factors is None else rows.prior_weights * factors
            return Piece(tuple(bases), rows.y, weights, rows.offset, rows.clusters), tallies

        placed = data.map(place)
        self.pieces = placed.map(lambda both: both[0])
        tallies = placed.total(lambda both: both[1]) if specs else []
        self.tables: Tables = {}
        """The tables under the prior weights that have been computed so far."""
        self.table_cache = TableCache()
        both = zip(kinds, tallies, strict=True)
        self._arrange(
            [kind(spec, layout, *tally, select, is_guarded) for (kind, spec, layout), tally in both]
        )

    def with_terms(self, terms: list[Term]) -> Problem:
        """The same rows in the same places, for `terms` that have the present grids."""
        problem = copy.copy(self)
        problem._arrange(terms)
        return problem

    def _arrange(self, terms: list[Term]) -> None:
        self.terms, conditioner, parametric = terms, self.conditioner, self.parametric
        self.curve_terms = {k: t for k, t in enumerate(self.terms) if isinstance(t, CurveTerm)}
        self.random_terms = {k: t for k, t in enumerate(self.terms) if isinstance(t, RandomTerm)}
        self.noise_terms = {k: t for k, t in enumerate(self.terms) if isinstance(t, NoiseTerm)}

        sizes = [len(conditioner), *(coding.shape[1] for coding in parametric.codings)]
        self.first_smooth = len(sizes)
        """The number of the first smooth term's block."""
        sizes += [term.size for term in self.terms]
        self.slices = block_slices(sizes)
        """Where each block lies in the vector of all coefficients."""
        self.cells: dict[Component, Indices] = {}
        """Likewise for each curve."""
        for position, term in self.curve_terms.items():
            with blaming(term.spec.label):
                block = np.r_[self.smooth_slices[position]]
                self.cells |= {part: block[part.cells] for part in term.components}

    @property
    def size(self) -> int:
        return int(self.slices[-1].stop)

    @cached_property
    def levels(self) -> Indices | None:
        """Each coefficient's level of a `by` factor with many; see `gamkit.fitting.levels`."""
        specs = [term.spec for term in self.terms]
        return coefficient_levels(self.pieces.map(lambda p: p.bases), self.slices, specs)

    @property
    def is_large(self) -> bool:
        """Whether a pass over the rows costs more than the algebra on the nodes."""
        return self.n_rows * len(self.terms) > _LARGE

    def given(self, etas: Sequence[Partitions[Floats]]) -> Problem:
        """For one of several predictors: the same problem, with all their η beside the response."""
        problem = copy.copy(self)
        problem.pieces = self.pieces.zipped(*etas).map(
            lambda each: replace(each[0], response=beside(each[0].response, each[1:]))
        )
        return problem

    def etas(self, coefficients: Floats, shift: float = 0.0) -> Partitions[Floats]:
        blocks = self.blocks(coefficients)
        return self.pieces.map(lambda piece: piece.predictor(blocks, shift))

    def observed(self, coefficients: Floats) -> Partitions[Observed]:
        blocks, is_null = self.blocks(coefficients), not coefficients.any()

        def of_piece(piece: Piece) -> Observed:
            is_zero = is_null and piece.offset is None
            eta = zeros(len(piece.response)) if is_zero else piece.predictor(blocks)
            return Observed(piece.response, eta, piece.prior_weights)

        return self.pieces.map(of_piece)

    @property
    def smooth_slices(self) -> list[slice]:
        return self.slices[self.first_smooth :]

    def parametric_reach(self, change: Floats) -> float:
        """A bound on how far the parametric part of `change` moves η at any row."""
        dense, *factors = self.blocks(change)[: self.first_smooth]
        cells = (coding @ own for coding, own in zip(self.parametric.codings, factors, strict=True))
        return float(np.abs(dense) @ self._largest + sum(np.abs(each).max() for each in cells))

    @cached_property
    def _largest(self) -> Floats:
        """The greatest size of each conditioned numeric column."""

        def of_piece(piece: Piece) -> Floats:
            assert isinstance(piece.bases[0], DenseBasis)
            return np.asarray(np.abs(piece.bases[0].columns).max(axis=1, initial=0))

        return self.pieces.total(of_piece, np.maximum)

    def blocks(self, coefficients: Floats) -> list[Floats]:
        return [coefficients[block] for block in self.slices]


def _conditioner(data: Partitions[Rows], parametric: ParametricLayout) -> Matrix:
    """R of a QR decomposition of some rows, so that cross-products lose no digits to x ≈ 1e9."""
    size = len(parametric.dense_columns)
    if size == parametric.has_intercept:
        return np.eye(size)

    def factor(rows: Rows) -> tuple[Matrix, int]:
        sample = rows.dense[:, :: 1 + len(rows) // _ROWS_TO_CONDITION_ON].T
        return _triangle(sample, np.zeros((size, size))), len(sample)

    def merge(left: tuple[Matrix, int], right: tuple[Matrix, int]) -> tuple[Matrix, int]:
        return _triangle(left[0], right[0]), left[1] + right[1]

    triangle, n_rows = data.total(factor, merge)
    triangle = triangle * np.where(np.diag(triangle) < 0, -1, 1)[:, None] / np.sqrt(n_rows)
    lengths = np.linalg.norm(triangle, axis=0)
    # A column that the sample leaves nothing of is only scaled: what is left may be rounding.
    spent = np.flatnonzero(np.diag(triangle) <= 1e-11 * lengths)
    triangle[spent, spent] = np.where(lengths[spent] > 0, lengths[spent], 1.0)
    if parametric.has_intercept:
        triangle[0, 0] = 1.0
    return np.asarray(triangle)


def _triangle(upper: Matrix, lower: Matrix) -> Matrix:
    return np.asarray(np.linalg.qr(np.vstack([upper, lower]), mode="r"))


def _conditioned(columns: Matrix, conditioner: Matrix) -> Matrix:
    if np.array_equal(conditioner, np.eye(len(conditioner))):
        return columns
    inverse = solve_triangular(conditioner, np.eye(len(conditioner)), check_finite=False)
    return np.asarray(inverse.T @ columns)
