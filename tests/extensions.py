"""Two new kinds of term and a new smoother, each as it would stand in a file of the package."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamkit.smoothers.base import NodeSmoother, RandomOptions
from gamkit.smoothers.curves import Piecewise
from gamkit.smoothers.groups import GroupFunctions, GroupOptions
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner
from gamkit.terms.groups import GroupTerm
from gamkit.terms.random import LevelTerm, VarianceComponents


class WalkOptions(RandomOptions):
    pass


class Walk(LevelTerm):
    """`walk(g)`: each level of an ordered factor is the one before, or 0, plus a random step."""

    options = WalkOptions
    title, null_hypothesis = "random walk", "the steps are all zero"

    @cached_property
    def pattern(self):
        levels = np.arange(self.size)
        return np.append(levels, levels[1:]), np.append(levels, levels[:-1])

    def precision(self, parameters):
        entries = np.exp(parameters[0]) * np.repeat([2, 1, -1], [self.size - 1, 1, self.size - 1])
        return entries, entries[None]

    def components(self, parameters):
        return VarianceComponents({"sd(step)": np.exp(-parameters[0] / 2)}, {})


class SquareOptions(GroupOptions):
    def functions(self, histograms):
        return GroupFunctions((Piecewise(np.zeros(1), np.eye(4)[None, :, 2:3]),))


class Squares(GroupTerm):
    """`square(x, by=g)`: a random multiple of x² for each group."""

    options = SquareOptions
    title, null_hypothesis = "random squares", "every group's multiple is zero"

    def block(self, parameters):
        return np.exp(parameters)[None], np.exp(parameters)[None, None]

    def components(self, parameters):
        return VarianceComponents({"sd(square)": np.exp(-parameters[0] / 2)}, {})


@dataclass(frozen=True, kw_only=True)
class Polynomial(NodeSmoother):
    """`s(x, kind="polynomial")`: least squares on the powers of x, up to a `degree` of 3."""

    degree: int | None = None
    parameter, is_projection = "degree", True

    def tuner(self, nodes, weights):
        return _DegreeTuner(nodes, weights)

    def reproduces(self, nodes):
        return 1


class _DegreeTuner(Tuner):
    continuous = False

    def search_grid(self):
        return np.arange(1.0, 4.0)

    def at(self, smoothness):
        return _LeastSquares(self.nodes, self.weights, int(smoothness))


class _LeastSquares(Operator):
    @cached_property
    def _powers(self):
        x = self.nodes.points - self.nodes.points[0]
        return x[:, None] ** np.arange(4) * (np.arange(4) <= self.smoothness)

    @cached_property
    def _solver(self):
        return np.linalg.pinv(self._powers.T * self.weights @ self._powers) @ self._powers.T

    @property
    def influence(self):
        return np.vecdot(self._powers, self._solver.T)

    def curve(self, response):
        return Piecewise(self.nodes.points[:1], (self._solver * self.weights @ response)[None])
