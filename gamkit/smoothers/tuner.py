"""A smoother on given weighted nodes, at every smoothness that it can have."""

from __future__ import annotations

import bisect
import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.smoothers.adaptive import Flexibility
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.operator import Operator

_MOST_NODES_KEPT = 100_000


class Adapted(NamedTuple):
    lam: float
    flexibility: Flexibility | None
    """`None` if a constant penalty will do."""


class Tuner(ABC):
    """Makes a smoother's operators, from its own option or from degrees of freedom."""

    continuous = True
    """Whether the smoothness can lie between the candidates."""
    variance_margin = 1.0
    """By what factor a rougher candidate's variance might be lower than a smoother one's."""

    def __init__(self, nodes: Nodes, weights: Floats) -> None:
        self.nodes = nodes
        self.weights = weights
        self._operators: dict[int, Operator] = {}

    @abstractmethod
    def at(self, smoothness: Any) -> Operator:
        """The operator for a value of the smoother's own option."""

    @abstractmethod
    def search_grid(self) -> Floats:
        """Positive values of the option, about evenly spaced in log, from smoothest to roughest.

        They follow the units of x and of the weights, so that the choice is free of both.
        """

    def adapted(self, response: Floats, scale: float) -> Adapted | None:
        """The penalty that a `response` calls for, if this smoother's can vary along x."""
        return None

    def varying(self, flexibility: Flexibility) -> Tuner:
        """The tuner of a penalty that `adapted` gave."""
        return self

    @cached_property
    def candidates(self) -> Floats:
        return self.search_grid()

    def candidate(self, position: int) -> Operator:
        if position not in self._operators:
            if len(self._operators) * len(self.nodes) > _MOST_NODES_KEPT:
                self._operators.clear()
            self._operators[position] = self.at(self.candidates[position])
        return self._operators[position]

    def between(self, position: float) -> Operator:
        """The operator at a fractional position among the candidates."""
        if position == int(position):
            return self.candidate(int(position))
        below, above = self.candidates[int(position) : int(position) + 2]
        return self.at(below * (above / below) ** (position % 1))

    def for_df(self, df: float) -> Operator:
        """The operator whose df is `df`, or as near to it as the smoother can come."""
        from scipy.optimize import brentq

        count = len(self.candidates)
        rougher = bisect.bisect_left(range(count), df, key=lambda k: self.candidate(k).df)
        if rougher in (0, count):
            return self.candidate(max(rougher - 1, 0))
        if not self.continuous:
            either_side = self.candidate(rougher - 1), self.candidate(rougher)
            return min(either_side, key=lambda operator: abs(operator.df - df))
        position = brentq(lambda at: self.between(at).df - df, rougher - 1, rougher, xtol=1e-8)
        return self.between(position)


class OnePenaltyTuner(Tuner):
    """For a smoother that minimises Σ w(y − f)² + λ·fᵀPf. Its candidates are even in log λ."""

    @abstractmethod
    def misfits(self, response: Floats) -> Floats:
        """That least penalised sum of squares at each candidate, up to a constant."""

    @property
    @abstractmethod
    def log_determinants(self) -> Floats:
        """log|W + λP| − log|λP| at each candidate, up to a constant."""

    @cached_property
    def dfs(self) -> Floats:
        """Of the candidates, beyond the trend: minus the slope of the log-determinant in log λ."""
        rises = np.diff(self.log_determinants) / math.log(self.candidates[0] / self.candidates[1])
        return np.concatenate([rises[:1], (rises[1:] + rises[:-1]) / 2, rises[-1:]])

    def position_of_df(self, df: float) -> int:
        """The first candidate with that many, or with half as many as the data allow."""
        return int((self.dfs >= min(df, self.dfs.max() / 2)).argmax())


class SeveralPenaltiesTuner(Tuner):
    """For a smoother in a small basis, on which its penalties are all diagonal."""

    typical: Floats
    """Values of λ that give a moderately smooth fit."""
    log_bounds: Matrix
    """The least and the greatest log λ that matter: a column for each penalty."""

    @abstractmethod
    def penalised_basis(self, most: int) -> tuple[Matrix, Matrix, Floats]:
        """At `most` columns beyond a plane: their values, their penalties, and a ridge."""

    @abstractmethod
    def slowest(self, count: int) -> tuple[Matrix, Floats]:
        """The values of the first of those columns, and their frequencies: 0 for lines."""

    @abstractmethod
    def coordinates(self, operator: Operator, response: Floats, most: int) -> Floats:
        """The coefficients of those columns in the `operator`'s fit to a `response`."""
