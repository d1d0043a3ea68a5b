"""Each row's score, and the sums of squares and products of scores that a sandwich is made of.

With s the log-likelihood's gradient in η, and x a row of some columns, the row's score is x·s. The
independent units are the rows, or else clusters of them, whose scores are the sums of their rows'.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gamkit.arrays import Codes, Floats, Matrix, ones
from gamkit.families import Conditional
from gamkit.families.nuisance import Nuisance
from gamkit.fitting.problem import Piece
from gamkit.fitting.solution import Solution
from gamkit.grid.basis import Basis, CodedBasis, DenseBasis, NodeBasis, Stencil
from gamkit.grid.gram import gram
from gamkit.grid.matrices import block_slices
from gamkit.grid.partitions import InMemory, Partitions
from gamkit.grid.products import Weighted, cross_product, mapped, pairs, sandwiched
from gamkit.grid.threads import chunks

_CELLS_AT_A_TIME = 2**20


class Scored(NamedTuple):
    """Some rows at the fit. A likelihood of any form gets a sandwich by supplying these."""

    bases: Sequence[Basis]
    weights: Floats
    """The working weights."""
    scores: Floats
    clusters: Codes | None
    nuisance: Nuisance | None = None


def scored_rows(solution: Solution) -> Partitions[Scored]:
    blocks, family = solution.problem.blocks(solution.coefficients), solution.family

    def score(piece: Piece) -> Scored:
        working = piece.working(blocks, family)
        nuisance = working.nuisance and working.nuisance(not solution.problem.terms)
        return Scored(piece.bases, working.full_weights, working.scores, piece.clusters, nuisance)

    return solution.problem.pieces.map(score)


def parameter_rows(solutions: Sequence[Solution], parameter: int) -> Partitions[Scored]:
    """For one parameter of a distribution. A constant is a predictor of one column of ones."""
    family = solutions[0].family
    assert isinstance(family, Conditional)
    coefficients = [each.problem.blocks(each.coefficients) for each in solutions]

    def score(pieces: tuple[Piece, ...]) -> Scored:
        y, prior = family.observed(pieces[0].response), pieces[0].weights
        etas = family.all_etas(list(map(Piece.predictor, pieces, coefficients)))
        with np.errstate(all="ignore"):
            _, scores, weights = family.linked.along(parameter, y, etas, prior)
        own = dict(zip(family.modelled, pieces, strict=True)).get(parameter)
        bases = own.bases if own else [DenseBasis(np.ones((1, len(y))))]
        scores = scores + family.reml_score(parameter, pieces[0].response)
        return Scored(bases, weights * ones(len(y)), scores, pieces[0].clusters)

    first, *others = (each.problem.pieces for each in solutions)
    return first.zipped(*others).map(score)


@dataclass(frozen=True)
class Residualised:
    """The columns (B₁·map₁, B₂·map₂, ...), less their regression on some of the blocks."""

    maps: Sequence[Matrix]
    slopes: Mapping[int, Matrix]
    """By block: a row for each of its coefficients, and a column for each of these columns."""

    @classmethod
    def side_by_side(cls, parts: Sequence[Residualised]) -> Residualised:
        """For the blocks of several predictors, one after another."""
        spans, slopes = block_slices(each.width for each in parts), dict[int, Matrix]()
        for part, span, blocks in zip(
            parts, spans, block_slices(len(p.maps) for p in parts), strict=True
        ):
            margins = (0, 0), (span.start, spans[-1].stop - span.stop)
            slopes |= {blocks.start + k: np.pad(own, margins) for k, own in part.slopes.items()}
        return cls([own for part in parts for own in part.maps], slopes)

    @property
    def width(self) -> int:
        return sum(own.shape[1] for own in self.maps)

    def chunks(self, length: int) -> list[slice]:
        return chunks(length, max(_CELLS_AT_A_TIME // (self.width + 1), 256))

    def at(self, bases: Sequence[Basis], rows: slice, n_rows: int) -> Matrix:
        """Written out for some rows, with shape (columns, rows)."""
        out, ones = np.zeros((n_rows, self.width)), np.ones(n_rows)
        spans = block_slices(own.shape[1] for own in self.maps)
        for basis, own, span in zip(bases, self.maps, spans, strict=True):
            basis.rows(rows).write(own, ones, out, span.start)
        for block, slopes in self.slopes.items():
            bases[block].rows(rows).write(slopes, -ones, out)
        return out.T


@dataclass(frozen=True)
class RowScores:
    """The rows are independent."""

    rows: Partitions[Scored]

    def products(self, columns: Residualised) -> Matrix:
        """Σ uuᵀ over the rows' scores u."""
        squared = self.rows.map(lambda piece: Weighted(piece.bases, piece.scores**2))
        maps, slopes = columns.maps, columns.slopes
        products = squared.pooled(lambda near: gram(near.pieces, maps)).model
        if not slopes:
            return products
        blocks = list(slopes)

        def corrections(piece: Weighted) -> Matrix:
            """Half of them: the other half is the transpose."""
            half = np.zeros(products.shape)
            for block, own in slopes.items():
                shared = [mapped(piece.cross_product(block, k), m) for k, m in enumerate(maps)]
                half -= own.T @ np.hstack(shared)
            for j, k in pairs(len(blocks)):
                table = piece.cross_product(blocks[j], blocks[k])
                half += sandwiched(slopes[blocks[j]], table, slopes[blocks[k]]) / (1 + (j == k))
            return half

        half = squared.total(corrections)
        return np.asarray(products + half + half.T)

    def left_out(self, columns: Residualised, root: Matrix) -> RowScores:
        """The scores of fits that leave each row out, to first order.

        `root` times its transpose is the inverse of the `columns`' information.
        """

        def corrected(piece: Scored) -> Scored:
            scores = piece.scores.copy()
            for rows in columns.chunks(len(scores)):
                white = root.T @ columns.at(piece.bases, rows, len(scores[rows]))
                scores[rows] *= 1 + piece.weights[rows] * np.einsum("ij,ij->j", white, white)
            return piece._replace(scores=scores)

        return RowScores(self.rows.map(corrected))


class ClusterScores:
    """The clusters are independent. Their scores are tabulated on each block's coefficients."""

    def __init__(self, rows: Partitions[Scored], n_clusters: int) -> None:
        self.rows, self.n_clusters = rows, n_clusters

        def tabulate(piece: Scored) -> tuple[list[Any], Floats]:
            assert piece.clusters is not None
            members = NodeBasis(n_clusters, (Stencil(piece.clusters),))
            tables = [cross_product(members, basis, piece.scores) for basis in piece.bases]
            return tables, members.collect(piece.weights)

        self.tables, weights = rows.total(tabulate)
        self._shares = weights / weights.sum()

    def spread(self, block: int, columns: Matrix) -> float:
        """The sum of squares of the scores of a block's `columns`, about their mean."""
        table, squares = self.tables[block], 0.0
        total = np.ones(self.n_clusters) @ table @ columns
        for clusters in Residualised([columns], {}).chunks(self.n_clusters):
            scores = table[clusters] @ columns - np.outer(self._shares[clusters], total)
            squares += np.vdot(scores, scores)
        return float(squares)

    def of(self, columns: Residualised, clusters: slice = slice(None)) -> Matrix:
        """A row for each of the clusters."""
        own = zip(self.tables, columns.maps, strict=True)
        scores = np.hstack([mapped(table[clusters], each) for table, each in own])
        for block, slopes in columns.slopes.items():
            scores -= self.tables[block][clusters] @ slopes
        return scores

    def products(self, columns: Residualised) -> Matrix:
        """Σ uuᵀ over the clusters' scores u."""
        products = np.zeros((columns.width, columns.width))
        for clusters in columns.chunks(self.n_clusters):
            scores = self.of(columns, clusters)
            products += scores.T @ scores
        return products

    def left_out(self, columns: Residualised, moves: Matrix) -> ClusterScores:
        """The scores of fits that leave each cluster out, to first order.

        `moves` has a row for each cluster: how far it moves the coefficients of the `columns`.
        """

        def corrected(piece: Scored) -> Scored:
            assert piece.clusters is not None
            scores = piece.scores.copy()
            for rows in columns.chunks(len(scores)):
                written = columns.at(piece.bases, rows, len(scores[rows]))
                change = np.einsum("ij,ji->j", written, moves[piece.clusters[rows]])
                scores[rows] += piece.weights[rows] * change
            return piece._replace(scores=scores)

        return type(self)(self.rows.map(corrected), self.n_clusters)


class ProfiledScores(ClusterScores):
    """Where a baseline hazard is profiled out, a row's x is measured from its risk sets' means."""

    def __init__(self, rows: Partitions[Scored], n_clusters: int) -> None:
        assert isinstance(rows, InMemory)
        (piece,) = rows.pieces
        if piece.clusters is None:
            n_clusters = len(piece.scores)
            piece = piece._replace(clusters=np.arange(n_clusters, dtype=np.uint32))
        super().__init__(InMemory([piece]), n_clusters)
        assert piece.nuisance is not None
        assert piece.clusters is not None
        self._piece, self._nuisance, self._ones = piece, piece.nuisance, ones(len(piece.scores))
        members = NodeBasis(n_clusters, (Stencil(piece.clusters),))
        self._centring = cross_product(members, piece.nuisance.centring(), self._ones)
        self._latest: tuple[Residualised, Matrix] | None = None

    def of(self, columns: Residualised, clusters: slice = slice(None)) -> Matrix:
        def collect(own: NodeBasis) -> Matrix:
            tables = [cross_product(own, basis, self._ones) for basis in self._piece.bases]
            absorbed = (tables[block] @ slopes for block, slopes in columns.slopes.items())
            return np.asarray(np.hstack(list(map(mapped, tables, columns.maps))) - sum(absorbed))

        if self._latest is None or self._latest[0] is not columns:
            self._latest = columns, self._nuisance.centres(collect)
        return np.asarray(
            super().of(columns, clusters) - self._centring[clusters] @ self._latest[1]
        )


UnitScores: TypeAlias = RowScores | ClusterScores


def unit_scores(solutions: Sequence[Solution], n_clusters: int) -> list[UnitScores]:
    """For each linear predictor of a model. `n_clusters` is 0 if the rows are independent."""
    family = solutions[0].family
    if isinstance(family, Conditional):
        rows = [parameter_rows(solutions, k) for k in family.modelled]
    else:
        rows = list(map(scored_rows, solutions))
    if not family.is_sum_over_rows:
        return [ProfiledScores(own, n_clusters) for own in rows]
    return [ClusterScores(own, n_clusters) if n_clusters else RowScores(own) for own in rows]


def side_by_side(parts: Sequence[Partitions[Scored]], n_clusters: int) -> UnitScores:
    """The scores of several parameters at once. Each basis is multiplied by its own."""

    def joined(pieces: tuple[Scored, ...]) -> Scored:
        bases = [_scaled(basis, piece.scores) for piece in pieces for basis in piece.bases]
        return pieces[0]._replace(bases=bases, scores=np.ones(len(pieces[0].scores)))

    rows = parts[0].zipped(*parts[1:]).map(joined)
    return ClusterScores(rows, n_clusters) if n_clusters else RowScores(rows)


def _scaled(basis: Basis, factors: Floats) -> Basis:
    if isinstance(basis, DenseBasis):
        return DenseBasis(basis.columns * factors)
    if isinstance(basis, CodedBasis):
        return CodedBasis(basis.cells.scaled(factors), basis.coding)
    return basis.scaled(factors)
