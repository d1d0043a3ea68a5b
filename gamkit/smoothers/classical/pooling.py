"""Choosing the smoothness on pooled nodes, for smoothers with a node at each distinct value."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from gamkit.arrays import Floats, Indices
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.tuner import COST_PER_DF, Tuner

_POOL_SIZES = (1024, 32768)
_NODES_PER_DF = 16
"""The fewest pooled nodes to each df for which a pooled fit stands for the real one."""


@dataclass(frozen=True)
class Pool:
    """A tuner on runs of neighbouring nodes, each run merged into one node."""

    starts: Indices
    tuner: PooledTuner

    def resolves(self, df: float) -> bool:
        return df * _NODES_PER_DF < len(self.starts)


class PooledTuner(Tuner):
    """Scores the ladder on the coarsest pooling of the nodes that resolves the best rung."""

    continuous = False

    def __init__(self, nodes: Nodes, weights: Floats) -> None:
        super().__init__(nodes, weights)
        self.used = np.flatnonzero(weights > 0)
        self.points = nodes.points[self.used]
        """The nodes that have weight."""
        self._pools: dict[int, Pool] = {}

    @abstractmethod
    def on(self, nodes: Nodes, weights: Floats) -> PooledTuner:
        """The same smoother on other nodes."""

    def scores(self, response: Floats, scale: float) -> Floats:
        """RSS/scale + 2.8·df at each rung."""
        start = 0
        for size in _POOL_SIZES:
            if len(self.points) > 2 * size:
                pool = self._pool(size)
                sums = np.add.reduceat(self.weights * response, self.used[pool.starts])
                scores = pool.tuner._climb(sums / pool.tuner.weights, scale, start)
                best = int(np.argmin(scores))
                if pool.resolves(pool.tuner.rung(best).df):
                    return scores
                start = next(
                    rung
                    for rung in range(best + 1)
                    if not pool.resolves(2 * pool.tuner.rung(rung).df)
                )
        return self._climb(response, scale, start)

    def stand_in(self, df: float) -> PooledTuner:
        """A tuner, as cheap as may be, on which each smoothness near `df` has the same df."""
        size = _POOL_SIZES[-1]
        if len(self.points) > 2 * size and self._pool(size).resolves(_NODES_PER_DF * df):
            return self._pool(size).tuner
        return self

    def _climb(self, response: Floats, scale: float, start: int) -> Floats:
        """The scores of these smoothers can rise and fall again, so look well past the best."""
        scores = np.full(len(self.ladder), np.inf)
        best_df = 0.0
        keep = len(self.points) <= 2 * _POOL_SIZES[-1]
        for position in range(start, len(scores)):
            operator = self.rung(position) if keep else self.at(self.ladder[position])
            # A negative leverage marks an unstable fit, and must not earn a reward.
            df = float(self.weights @ np.abs(operator.influence)) - 1
            misfit = self.weights @ (response - operator.apply(response)) ** 2
            scores[position] = misfit / scale + COST_PER_DF * df
            excess = scores[position] - scores.min()
            if excess == 0:
                best_df = df
            elif excess > 60 and 2 * best_df + 50 < operator.df <= len(self.points):
                break
        return scores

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
            self._pools[size] = Pool(starts, tuner)
        return self._pools[size]


def whole_steps(top: int) -> Floats:
    """Whole numbers from 1 to `top`, growing by about a fifth."""
    return np.unique(np.geomspace(1, top, 2 + int(5.5 * np.log(top))).round())
