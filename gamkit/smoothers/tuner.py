"""Finding a smoother's smoothness: from degrees of freedom, or from the data."""

from __future__ import annotations

import bisect
import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.operator import Operator

COST_PER_DF = 2 * 1.4
"""AIC's 2, raised as Kim and Gu (2004) raise GCV's, against its occasional gross overfit."""
_HOPELESS = 60


class Tuner(ABC):
    """A smoother on one set of weighted nodes, at every smoothness that it can have."""

    continuous = True
    """Whether the smoothness can lie between the ladder's rungs."""
    slack = 0.0
    """The share of a rung that is too slight a change in smoothness to be worth a new operator."""

    def __init__(self, nodes: Nodes, weights: Floats) -> None:
        self.nodes = nodes
        self.weights = weights
        self._rungs: dict[int, Operator] = {}
        self._last_between: tuple[float, Operator] | None = None

    @abstractmethod
    def at(self, smoothness: Any) -> Operator:
        """The operator for a value of the smoother's own option."""

    @abstractmethod
    def candidates(self) -> Floats:
        """Positive values of the option, about evenly spaced in log, from smoothest to roughest.

        They follow the units of x and of the weights, so that the choice is free of both.
        """

    @cached_property
    def ladder(self) -> Floats:
        return self.candidates()

    def rung(self, position: int) -> Operator:
        if position not in self._rungs:
            self._rungs[position] = self.at(self.ladder[position])
        return self._rungs[position]

    def between(self, position: float) -> Operator:
        """The operator at a fractional position on the ladder, or one within `slack` of it."""
        if position == int(position):
            return self.rung(int(position))
        if self._last_between is None or abs(position - self._last_between[0]) > self.slack:
            below, above = self.ladder[int(position) : int(position) + 2]
            self._last_between = position, self.at(below * (above / below) ** (position % 1))
        return self._last_between[1]

    def scores(self, response: Floats, scale: float) -> Floats:
        """A criterion in units of deviance at each rung, lower being better; inf rules one out.

        By default it is RSS/scale + 2.8·df. The climb stops once df alone costs more than the
        best score so far, or the scores have long been rising and what is left could be noise.
        """
        scores = np.full(len(self.ladder), np.inf)
        for position in range(len(scores)):
            operator = self.rung(position)
            misfit = self.weights @ (response - operator.apply(response)) ** 2
            scores[position] = misfit / scale + COST_PER_DF * operator.df
            is_all_noise = scores.min() < 1.5 * len(response) + _HOPELESS
            has_long_risen = is_all_noise and scores[position] > scores.min() + _HOPELESS
            if COST_PER_DF * operator.df > scores.min() or has_long_risen:
                break
        return scores

    def choose(self, response: Floats, scale: float, leeway: float = 0.0) -> Operator:
        """The operator with the best score, given the variance `scale` of a unit of weight.

        With `leeway`, a rougher one whose score is that much worse: an upper confidence limit.
        """
        scores = self.scores(response, scale)
        best = int(np.argmin(scores))
        position, lowest = float(best), scores[best]
        if self.continuous and 0 < best < len(scores) - 1:
            before, after = scores[best - 1] - lowest, scores[best + 1] - lowest
            if 0 < before + after < np.inf:
                position += (before - after) / (2 * (before + after))
                lowest -= (before - after) ** 2 / (8 * (before + after))
        if leeway:
            position = _rise(scores - lowest, position, leeway)
        return self.between(position if self.continuous else int(position))

    def for_df(self, df: float) -> Operator:
        """The operator whose df is `df`, or as near to it as the smoother can come."""
        from scipy.optimize import brentq

        rougher = bisect.bisect_left(range(len(self.ladder)), df, key=lambda k: self.rung(k).df)
        if rougher in (0, len(self.ladder)):
            return self.rung(max(rougher - 1, 0))
        if not self.continuous:
            return min(self.rung(rougher - 1), self.rung(rougher), key=lambda at: abs(at.df - df))
        ends, precision = (rougher - 1, rougher), max(self.slack, 1e-8)
        return self.between(brentq(lambda at: self.between(at).df - df, *ends, xtol=precision))


def _rise(excess: Floats, start: float, height: float) -> float:
    """Where `excess`, which is 0 at `start`, first reaches `height` further up the ladder."""
    position, depth = start, 0.0
    for rung in range(math.floor(start) + 1, len(excess)):
        if not np.isfinite(excess[rung]):
            break
        # Near a minimum it is the square root that grows in a line.
        root = math.sqrt(max(excess[rung], 0.0))
        if root * root >= height:
            return position + (rung - position) * (math.sqrt(height) - depth) / (root - depth)
        position, depth = rung, root
    return position
