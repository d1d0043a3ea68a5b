"""Choosing the smoothness on pooled nodes, for smoothers with a node at each distinct value."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import COST_PER_DF, Tuner

_POOL_SIZES = (1024, 32768)
_NEARBY = 2
_HOPELESS = 60
_NODES_PER_DF = 16
"""The fewest pooled nodes to each df for which a pooled fit stands for the real one."""


@dataclass(frozen=True)
class Pool:
    """A tuner on runs of neighbouring nodes, each run merged into one node."""

    starts: Indices
    """The first node of each run."""
    tuner: PooledTuner

    def resolves(self, df: float) -> bool:
        return df * _NODES_PER_DF < len(self.starts)

    def means(self, weights: Floats, values: Floats) -> Floats:
        """The weighted mean in each run of `values`, of shape (m,) or (m, K)."""
        sums = np.add.reduceat(values.T * weights, self.starts, axis=-1)
        return np.asarray((sums / self.tuner.weights).T)


class PooledTuner(Tuner):
    """Scores the ladder on the coarsest pooling of the nodes that resolves the best rung."""

    continuous = False
    stride = 3
    """The rungs to a step, on the first climb up the ladder."""

    def __init__(self, nodes: Nodes, weights: Floats) -> None:
        super().__init__(nodes, weights)
        self.used = np.flatnonzero(weights > 0)
        self.points = nodes.points[self.used]
        """The nodes that have weight."""
        self._pools: dict[int, Pool] = {}

    @abstractmethod
    def on(self, nodes: Nodes, weights: Floats) -> PooledTuner:
        """The same smoother on other nodes."""

    def choose(self, response: Floats, scale: float, leeway: float = 0.0) -> Operator:
        """The best rung, unless the choice has been going back and forth for a small gain.

        A rung changes the residuals and weights by which the next sweep scores it, so two rungs
        can each favour the other for ever. Each return to a rung raises the price of leaving.
        """
        scores, choices = self.scores(response, scale, leeway), self._choices
        best = int(np.argmin(scores))
        if choices:
            moves = [rung for rung, _ in itertools.groupby(choices)]
            if scores[choices[-1]] <= scores[best] + 2 * (len(moves) - len(set(moves))) ** 2:
                best = choices[-1]
        if not leeway:
            choices.append(best)
            return self.rung(best)
        too_rough = np.append(scores[best:] >= scores[best] + leeway, True)
        return self.rung(best + int(np.argmax(too_rough)) - 1)

    def scores(self, response: Floats, scale: float, leeway: float = 0.0) -> Floats:
        """RSS/scale + 2.8·df at the rungs that matter. A repeated choice is only checked nearby."""
        last = self._choices[-1:]
        start = None if last and self._choices[-2:-1] == last else 0
        for size in _POOL_SIZES:
            if len(self.points) > 2 * size:
                pool = self._pool(size)
                search = _Search(pool.tuner, pool.means(self.weights, response), scale)
                best = search.run(start, last, leeway)
                if pool.resolves(pool.tuner.rung(best).df):
                    return search.scores
                if start is not None:
                    rungs = [*range(0, best, self.stride), best]
                    start = next(k for k in rungs if not pool.resolves(2 * pool.tuner.rung(k).df))
        search = _Search(self, response, scale)
        search.run(start, last, leeway)
        return search.scores

    @property
    def _choices(self) -> list[int]:
        """The rungs chosen so far on these nodes, under any weights."""
        choices: list[int] = self.nodes.memo.setdefault(("choices", len(self.ladder)), [])
        return choices

    def stand_in(self, df: float) -> PooledTuner:
        """A tuner, as cheap as may be, on which each smoothness near `df` has the same df."""
        pool = self.finest_pool
        return pool.tuner if pool and pool.resolves(_NODES_PER_DF * df) else self

    @property
    def finest_pool(self) -> Pool | None:
        """`None` if the nodes are too few to gain from it."""
        size = _POOL_SIZES[-1]
        return self._pool(size) if len(self.points) > 2 * size else None

    def _pool(self, size: int) -> Pool:
        """About `size` runs, cut half by rank and half by range."""
        if size not in self._pools:
            offsets = self.points - self.points[0]
            along = offsets / offsets[-1] + np.linspace(0, 1, len(offsets))
            # The odd factor keeps evenly spaced points off the cuts.
            starts = np.unique(np.searchsorted(along, np.arange(size) * (1.9999317 / size)))
            weights = self.weights[self.used]
            totals = np.add.reduceat(weights, starts)
            means = np.add.reduceat(weights * self.points, starts) / totals
            lasts = np.append(starts[1:], len(weights)) - 1
            points = np.clip(means, self.points[starts], self.points[lasts])
            counts = np.add.reduceat(self.nodes.counts[self.used], starts)
            tuner = self.on(replace(self.nodes, points=points, counts=counts, axes=None), totals)
            tuner.ladder = self.ladder
            self._pools[size] = Pool(self.used[starts], tuner)
        return self._pools[size]


class PooledOperator(Operator):
    """Works out on pooled nodes what only steers the sweeps, and so need not be exact."""

    def __init__(self, tuner: PooledTuner, smoothness: Any) -> None:
        super().__init__(tuner.nodes, tuner.weights, smoothness)
        self._pool = tuner.finest_pool

    def passed(self, count: int, period: float | None) -> Matrix:
        if self._pool is None:
            return super().passed(count, period)
        coarse = self._pool.tuner.at(self.smoothness)
        curves, known = coarse.passed(count, period).T, coarse.nodes.points
        return np.column_stack([np.interp(self.nodes.points, known, curve) for curve in curves])

    def gains(self, waves: Matrix) -> Matrix:
        if self._pool is None:
            return super().gains(waves)
        return self._pool.tuner.at(self.smoothness).gains(self._pool.means(self.weights, waves))


class _Search:
    """The scores of a tuner's rungs for one response, infinite where they were not needed."""

    def __init__(self, tuner: PooledTuner, response: Floats, scale: float) -> None:
        self._tuner, self._response, self._scale = tuner, response, scale
        self.scores = np.full(len(tuner.ladder), np.inf)
        self._dfs: dict[int, float] = {}

    def run(self, start: int | None, also: list[int], leeway: float) -> int:
        """Stride up from `start`, score the rungs in `also`, and then close in on the best."""
        if start is not None:
            self._climb(start)
        while True:
            for position in also:
                self._score(position)
            best = int(np.argmin(self.scores))
            roughest = max(np.flatnonzero(self.scores <= self.scores[best] + leeway), default=best)
            nearby = range(len(self.scores))[max(best - _NEARBY, 0) : roughest + _NEARBY + 1]
            also = [position for position in nearby if position not in self._dfs]
            if not also:
                return best

    def _climb(self, start: int) -> None:
        """The scores of these smoothers can rise and fall again, so look well past the best."""
        size = len(self._response)
        for position in range(start, len(self.scores), self._tuner.stride):
            self._score(position)
            best = int(np.argmin(self.scores))
            lowest, df = self.scores[best], self._dfs[position]
            is_all_noise = lowest < 1.5 * size + _HOPELESS or lowest < COST_PER_DF * df
            is_far_rougher = 2 * self._dfs[best] + 50 < df <= size
            if is_all_noise and is_far_rougher and self.scores[position] > lowest + _HOPELESS:
                return

    def _score(self, position: int) -> None:
        if position in self._dfs:
            return
        tuner, response = self._tuner, self._response
        keep = tuner.finest_pool is None
        operator = tuner.rung(position) if keep else tuner.at(tuner.ladder[position])
        # A negative leverage marks an unstable fit, and must not earn a reward.
        self._dfs[position] = float(tuner.weights @ np.abs(operator.influence)) - 1
        misfit = tuner.weights @ (response - operator.apply(response)) ** 2
        self.scores[position] = misfit / self._scale + COST_PER_DF * self._dfs[position]


def whole_steps(top: int) -> Floats:
    """Whole numbers from 1 to `top`, growing by about a fifth."""
    return np.unique(np.geomspace(1, top, 2 + int(5.5 * np.log(top))).round())
