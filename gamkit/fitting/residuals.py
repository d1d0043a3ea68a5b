"""The working residuals of one scoring step, as backfitting needs them.

Backfitting only ever asks for a block's scores BᵀW·r, and subtracts B·change from r. In memory
that is a pass over the rows. Where passes are costly, the tables BᵢᵀWBⱼ answer the same questions.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import groupby
from typing import Any, Protocol, TypeAlias

import numpy as np

from gamkit.arrays import Floats
from gamkit.families import Likelihood, Working
from gamkit.fitting.nuisance import profiled
from gamkit.fitting.problem import Piece, Problem
from gamkit.fitting.tables import tabulated
from gamkit.grid.basis import ONES, Basis, NodeBasis
from gamkit.grid.gram import Gram, GramBuilder, Maps, gram, map_widths
from gamkit.grid.matrices import block_slices
from gamkit.grid.partitions import InMemory, Partitions, add
from gamkit.grid.products import Tables, Weighted, mapped, pairs, pooled_product, sandwiched
from gamkit.grid.threads import in_parallel

Expanded: TypeAlias = tuple[Sequence[Basis], Working]

_MOST_BLOCKS_TO_TABULATE = 16
_SMALL_TABLE = 2**14
_FEWEST_NODES_TO_SHARE = 1500


class Residuals(Protocol):
    memo: dict[Any, Any]
    """Where to keep what is worked out from the tables."""

    def scores(self, blocks: Sequence[int]) -> list[Floats]:
        """BᵀW·r for each of the blocks."""

    def subtract(self, block: int, change: Floats) -> None:
        """Take B·change from r."""

    def gram(self, maps: Maps, n_extras: Sequence[int] = ()) -> Gram:
        """XᵀWX for X = (B₁·map₁, ...)."""

    def table(self, left: int, right: int) -> Any:
        """BᵢᵀWBⱼ for two blocks, which may be sparse."""


class RowResiduals:
    """Holds W·r for each row, and puts subtractions off until the next pass."""

    def __init__(self, pieces: Partitions[Expanded], tables: Tables) -> None:
        self._pieces, self._tables = pieces, tables
        self._pending: dict[int, Floats] = {}
        self.memo: dict[Any, Any] = {}

    def subtract(self, block: int, change: Floats) -> None:
        if np.count_nonzero(change):
            self._pending[block] = self._pending.get(block, 0.0) - change

    def scores(self, blocks: Sequence[int]) -> list[Floats]:
        pending, self._pending = self._pending, {}

        def one_pass(piece: Expanded) -> list[Floats]:
            bases, working = piece
            weights = ONES if working.weights is None else working.weights
            for block, change in pending.items():
                bases[block].spread(change, working.scores, weights)
            return [bases[block].collect(working.scores) for block in blocks]

        return self._pieces.total(one_pass)

    def gram(self, maps: Maps, n_extras: Sequence[int] = ()) -> Gram:
        return self._weighted.pooled(lambda near: gram(near.pieces, maps, n_extras, self._tables))

    def table(self, left: int, right: int) -> Any:
        return self._weighted.pooled(lambda near: pooled_product(near.pieces, left, right))

    @property
    def _weighted(self) -> Partitions[Weighted]:
        return self._pieces.map(_weighted)


class TableResiduals:
    """Holds each block's scores, and the tables that bring them up to date when they are read."""

    def __init__(self, scores: Sequence[Floats], tables: Tables | Callable[[], Tables]) -> None:
        """The `tables` may be left to be made on first use."""
        self._scores, self._source = list(map(np.copy, scores)), tables
        self._slices = block_slices(map(len, scores))
        self._pending = np.zeros((len(scores), self._slices[-1].stop))
        """For each block, what has been subtracted since its scores were last read."""
        self.memo: dict[Any, Any] = {}

    @property
    def _tables(self) -> Tables:
        if not isinstance(self._source, dict):
            self._source = self._source()
        return self._source

    @cached_property
    def _stacks(self) -> list[list[tuple[slice, Any]]]:
        return [self._stacked(block) for block in range(len(self._slices))]

    def table(self, left: int, right: int) -> Any:
        return self._tables[left, right] if left <= right else self._tables[right, left].T

    def _stacked(self, block: int) -> list[tuple[slice, Any]]:
        """A block's row of tables, with the columns of each. Small ones share one product."""
        row = [(columns, self.table(block, k)) for k, columns in enumerate(self._slices)]
        stacks: list[tuple[slice, Any]] = []
        for is_small, run in groupby(row, lambda each: math.prod(each[1].shape) < _SMALL_TABLE):
            spans, tables = zip(*run, strict=True)
            if is_small and len(tables) > 1:
                stack = np.hstack([mapped(table, None) for table in tables])
                spans, tables = (slice(spans[0].start, spans[-1].stop),), (stack,)
            stacks += zip(spans, tables, strict=True)
        return stacks

    def subtract(self, block: int, change: Floats) -> None:
        self._pending[:, self._slices[block]] += change

    def scores(self, blocks: Sequence[int]) -> list[Floats]:
        stacks = self._stacks if self._pending.any() else [[]] * len(self._slices)

        def updated(block: int) -> Floats:
            scores, pending = self._scores[block], self._pending[block]
            for columns, table in stacks[block]:
                if np.count_nonzero(pending[columns]):
                    scores -= table @ pending[columns]
            pending[:] = 0.0
            return scores.copy()

        return self._for_each(updated, blocks)

    def gram(self, maps: Maps, n_extras: Sequence[int] = ()) -> Gram:
        builder = GramBuilder(map_widths(list(map(len, self._scores)), maps), n_extras)
        tables = self._tables

        def fill(pair: tuple[int, int]) -> None:
            j, k = pair
            builder.put(j, [k], sandwiched(maps[j], tables[pair], maps[k]))

        self._for_each(fill, list(tables))
        return builder.gram

    def _for_each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        is_shared = self._slices[-1].stop > _FEWEST_NODES_TO_SHARE
        return in_parallel(function, items) if is_shared else list(map(function, items))


@dataclass(frozen=True)
class Linearisation:
    """The working problem at some coefficients."""

    deviance: float
    pearson: float
    """The weighted sum of squares of the working residuals."""
    node_weights: Sequence[Floats]
    scores: Floats
    residuals: Residuals


def linearise(
    problem: Problem, coefficients: Floats, family: Likelihood, shift: float = 0.0
) -> Linearisation:
    """Make one pass over the data. The likelihood is expanded about η + `shift`."""
    blocks = problem.blocks(coefficients)
    known = problem.tables if family.is_linear else {}
    wanted = pairs(len(blocks)) if _prefers_tables(problem, family) else []
    needed = [pair for pair in wanted if pair not in known]

    def expand(piece: Piece) -> Expanded:
        working = piece.working(blocks, family, shift)
        if shift:
            scores = working.scores + shift * working.full_weights
            pearson = float(scores @ (scores / (working.full_weights + 1e-300)))
            working = working._replace(scores=scores, pearson=pearson)
        return piece.bases, working

    def summarise(piece: Expanded) -> tuple[Any, ...]:
        bases, working = piece
        smooths = [] if working.weights is None else [b for b in bases if isinstance(b, NodeBasis)]
        weights = working.smoother_weights
        with np.errstate(all="ignore"):
            return (
                np.array([working.deviance, working.pearson]),
                [
                    b.node_weights(working.full_weights if weights is None else weights)
                    for b in smooths
                ],
                [basis.collect(working.scores) for basis in bases],
            )

    def with_weights(piece: Piece) -> tuple[tuple[Any, ...], Weighted]:
        expanded = expand(piece)
        return summarise(expanded), _weighted(expanded)

    residuals: Residuals
    if not wanted:
        pieces = problem.pieces.map(expand)
        totals, node_weights, scores = pieces.total(summarise)
        residuals = RowResiduals(pieces, known)
        residuals = profiled(residuals, problem, pieces) if math.isfinite(totals[0]) else residuals
    elif isinstance(problem.pieces, InMemory):  # A step that is only tried needs no tables.
        sums, rows = zip(*problem.pieces.map(with_weights).pieces, strict=True)
        totals, node_weights, scores = reduce(add, sums)
        residuals = TableResiduals(scores, partial(problem.table_cache.at, rows, wanted))
    else:
        (totals, node_weights, scores), tables = problem.pieces.map(with_weights).total(
            lambda each: (each[0], tabulated([each[1]], needed))
        )
        known |= tables
        residuals = TableResiduals(scores, known)
    deviance, pearson = totals.tolist()
    node_weights = node_weights or [term.prior for term in problem.terms]
    return Linearisation(deviance, pearson, node_weights, np.concatenate(scores), residuals)


def _weighted(piece: Expanded) -> Weighted:
    return Weighted(piece[0], piece[1].full_weights)


def _prefers_tables(problem: Problem, family: Likelihood) -> bool:
    """Whether to use tables: in memory, if they are few and small and serve the whole fit."""
    if not isinstance(problem.pieces, InMemory):
        return True
    n_blocks = len(problem.slices)
    few = 0 < len(problem.terms) < n_blocks <= _MOST_BLOCKS_TO_TABULATE
    lasts = problem.is_large and family.is_sum_over_rows and not problem.random_terms
    return (family.is_linear or lasts) and few and problem.size**2 < 8 * problem.n_rows * n_blocks
