"""Random terms: coefficients with mean zero and a sparse precision matrix."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import GamError
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.random_effect import LevelEffects, RandomIntercepts
from gamkit.terms.base import Term
from gamkit.terms.functions import TermFunction
from gamkit.terms.uncertainty import CoefficientErrors, LevelUncertainty, RandomUncertainty


class VarianceComponents(NamedTuple):
    """What a user is told of a random term's distribution, by name."""

    deviations: dict[str, float]
    """Standard deviations, at a scale of 1."""
    correlations: dict[str, float]


@dataclass(frozen=True, eq=False)
class RandomTerm(Term):
    """Its coefficients have the variance scale·P⁻¹, where P depends on a few parameters.

    The parameters are unbounded numbers, on a scale where a step of 1 is a moderate change.
    """

    options: ClassVar[type[NodeSmoother]]
    """The class of the keywords that it takes in a formula, which no other kind may share."""
    title: ClassVar[str]
    null_hypothesis: ClassVar[str]
    """For the summary: what to call it, and what its p-value tests."""
    is_function: ClassVar[bool] = True
    """Whether a formula calls it by its name in the registry."""

    @cached_property
    def nodes(self) -> tuple[Nodes]:
        return (self.layout.nodes(self.counts),)

    @property
    def trends(self) -> Matrix:
        return np.empty((self.size, 0))

    @property
    def is_large(self) -> bool:
        """Whether it must always be absorbed, and never be given columns of its own."""
        return self.size > defaults.MOST_LEVELS_AS_COLUMNS

    @property
    @abstractmethod
    def pattern(self) -> tuple[Indices, Indices]:
        """The rows and columns of P's entries on and below the diagonal."""

    @abstractmethod
    def precision(self, parameters: Floats) -> tuple[Floats, Matrix]:
        """Those entries, and their derivatives: a row for each parameter."""

    def start(self, weights: Floats) -> Floats:
        """The first parameters, given the node `weights`: by default, one row's log precision."""
        return np.log([weights.sum() / self.counts.sum()])

    @abstractmethod
    def bounds(self, weights: Floats) -> Matrix:
        """The least and the greatest values that matter: a column for each parameter."""

    def smoothness(self, parameters: Floats) -> tuple[float, ...]:
        """The parameters as the user would give them: by default, the scale over each variance."""
        return tuple(each**-2 for each in self.components(parameters).deviations.values())

    @abstractmethod
    def fitted(self, values: Floats, parameters: Floats) -> TermFunction:
        """The term that has these coefficients."""

    @abstractmethod
    def components(self, parameters: Floats) -> VarianceComponents: ...

    @abstractmethod
    def uncertainty(self, errors: CoefficientErrors, parameters: Floats) -> RandomUncertainty:
        """The term's errors at any row, from those of its coefficients."""

    def alternative(self, weights: Floats) -> Matrix:
        """R, such that a small term is tested against coefficients of a variance like R·Rᵀ."""
        return np.eye(self.size) / math.sqrt(weights.mean())

    def is_singular(self, parameters: Floats, weights: Floats) -> bool:
        """Whether a covariance matrix has been estimated on its boundary."""
        return False

    @property
    def tested(self) -> range:
        """The parameters that are log precisions. A large term is tested by their errors."""
        return range(1)


@dataclass(frozen=True, eq=False)
class LevelTerm(RandomTerm):
    """A value for each level of a factor, as in `re(g)`. By default its parameter is a log λ."""

    def __post_init__(self) -> None:
        if self.spec.levels or self.spec.has_multiplier:
            label = self.spec.label
            name = label.partition("(")[0]
            raise GamError(f"{label}: by= is not supported by {name}(). For cells, use re(a, b).")

    def bounds(self, weights: Floats) -> Matrix:
        return np.log([[1e-9 * weights.mean()], [1e5 * weights.sum()]])

    def unseen_variance(self, parameters: Floats) -> float:
        """Of a level that was not in training, whose value is 0, at a scale of 1."""
        return float(np.exp(-parameters[0]))

    def fitted(self, values: Floats, parameters: Floats) -> TermFunction:
        return self.function([LevelEffects(self.nodes[0].points, np.append(values, 0.0))])

    def values_of(self, function: TermFunction) -> Floats:
        return function.of_level(0, self.nodes[0].points)

    def uncertainty(self, errors: CoefficientErrors, parameters: Floats) -> LevelUncertainty:
        levels, unseen = np.arange(self.size), errors.scale * self.unseen_variance(parameters)
        own = np.append(errors.own_covariance(levels, levels), unseen)
        return LevelUncertainty(np.pad(errors.loadings, ((0, 1), (0, 0))), own)


@dataclass(frozen=True, eq=False)
class Intercepts(LevelTerm):
    """Independent intercepts: P = λI."""

    options = RandomIntercepts
    title, null_hypothesis = "random", "the variance of the intercepts is zero"

    @cached_property
    def pattern(self) -> tuple[Indices, Indices]:
        return np.arange(self.size), np.arange(self.size)

    def precision(self, parameters: Floats) -> tuple[Floats, Matrix]:
        entries = np.full(self.size, np.exp(parameters[0]))
        return entries, entries[None]

    def start(self, weights: Floats) -> Floats:
        smoother = self.spec.smoother
        if smoother.automatic:
            return super().start(weights)
        lam = smoother.fixed(smoother.tuner(self.nodes[0], weights)).smoothness
        return np.log([np.clip(lam, 1e-10 * weights.mean(), 1e100 * weights.mean())])

    def smoothness(self, parameters: Floats) -> tuple[float, ...]:
        given = self.spec.smoother.smoothness
        return (float(np.exp(parameters[0]) if given is None else given),)

    def components(self, parameters: Floats) -> VarianceComponents:
        return self.components_at(*self.smoothness(parameters))

    @staticmethod
    def components_at(lam: float) -> VarianceComponents:
        return VarianceComponents({"sd(Intercept)": lam**-0.5 if lam > 0 else math.inf}, {})
