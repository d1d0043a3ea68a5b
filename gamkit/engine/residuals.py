"""The working residuals of one scoring step, as backfitting needs them.

Backfitting only ever asks for a block's scores BᵀW·r, and subtracts B·change from r. In memory
that is a pass over the rows. Where a pass is dear, the tables BᵢᵀWBⱼ answer the same questions.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.engine.linear import TrendGram
from gamkit.engine.problem import Piece, Problem
from gamkit.families import Family, Working
from gamkit.grid.basis import ONES, Basis, NodeBasis
from gamkit.grid.partitions import InMemory, Partitions
from gamkit.grid.products import cross_product, pairs


class Residuals(Protocol):
    def scores(self, blocks: Sequence[int]) -> list[Floats]:
        """BᵀW·r for each of the blocks."""

    def subtract(self, block: int, change: Floats) -> None:
        """Take B·change from r."""


class RowResiduals:
    """Holds W·r for each row, and puts subtractions off until the next pass."""

    def __init__(self, pieces: Partitions[tuple[Sequence[Basis], Working]]) -> None:
        self._pieces = pieces
        self._pending: dict[int, Floats] = {}

    def subtract(self, block: int, change: Floats) -> None:
        self._pending[block] = self._pending.get(block, 0.0) - change

    def scores(self, blocks: Sequence[int]) -> list[Floats]:
        pending, self._pending = self._pending, {}

        def one_pass(piece: tuple[Sequence[Basis], Working]) -> list[Floats]:
            bases, working = piece
            weights = ONES if working.weights is None else working.weights
            for block, change in pending.items():
                bases[block].spread(change, working.scores, weights)
            return [bases[block].collect(working.scores) for block in blocks]

        return self._pieces.total(one_pass)


class TableResiduals:
    """Holds each block's scores, and the tables that say how they move."""

    def __init__(self, scores: Sequence[Floats], tables: dict[tuple[int, int], Any]) -> None:
        self._scores, self._tables = list(scores), tables

    def subtract(self, block: int, change: Floats) -> None:
        for other, scores in enumerate(self._scores):
            table = self._tables[other, block] if other <= block else self._tables[block, other].T
            self._scores[other] = scores - table @ change

    def scores(self, blocks: Sequence[int]) -> list[Floats]:
        return [self._scores[block] for block in blocks]


@dataclass(frozen=True)
class Linearisation:
    """The working problem at some coefficients."""

    deviance: float
    pearson: float
    """The weighted sum of squares of the working residuals."""
    information: float
    """The sum of the working weights."""
    node_weights: Sequence[Floats]
    gram: Matrix
    scores: Floats
    residuals: Residuals


def linearise(
    problem: Problem, gram_of: TrendGram, coefficients: Floats, family: Family, shift: float = 0.0
) -> Linearisation:
    """Make one pass over the data. The likelihood is expanded about η + `shift`."""
    blocks = problem.blocks(coefficients)
    in_memory = isinstance(problem.pieces, InMemory)

    def expand(piece: Piece) -> tuple[Sequence[Basis], Working]:
        working = piece.working(blocks, family, shift)
        if shift:
            working.scores[:] += shift * working.full_weights
        return piece.bases, working

    def summarise(piece: tuple[Sequence[Basis], Working]) -> tuple[Any, ...]:
        bases, working = piece
        weights = working.full_weights
        pearson = working.scores @ (working.scores / weights) if shift else working.pearson
        smooths = [] if working.weights is None else [b for b in bases if isinstance(b, NodeBasis)]
        needed = [] if in_memory else pairs(len(bases))
        with np.errstate(all="ignore"):
            return (
                np.array([working.deviance, pearson, weights.sum()]),
                [basis.node_weights(weights) for basis in smooths],
                gram_of(bases, weights),
                [basis.collect(working.scores) for basis in bases],
                {(j, k): cross_product(bases[j], bases[k], weights) for j, k in needed},
            )

    pieces = problem.pieces.map(expand)
    (deviance, pearson, information), node_weights, gram, scores, tables = pieces.total(summarise)
    return Linearisation(
        float(deviance),
        float(pearson),
        float(information),
        node_weights or [term.prior for term in problem.terms],
        gram,
        np.concatenate(scores),
        RowResiduals(pieces) if in_memory else TableResiduals(scores, tables),
    )
