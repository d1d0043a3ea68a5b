"""The errors of a fitted random term: what the joint system says of them, and what is kept."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.terms.rows import SmoothColumns


class Errors(NamedTuple):
    """At some rows, the errors values·mixing·ξ, plus errors independent of ξ."""

    values: Sequence[Matrix]
    """Blocks of columns, to be set side by side."""
    mixing: Matrix | None
    """`None` for the identity."""
    own_variance: Floats | float = 0.0

    @property
    def loadings(self) -> Matrix:
        return self.values[0] if self.mixing is None else np.hstack(self.values) @ self.mixing


class CoefficientErrors(NamedTuple):
    """The errors of a random term's coefficients: loadings·ξ, plus errors independent of ξ."""

    loadings: Matrix
    own_covariance: Callable[[Indices, Indices], Floats]
    """The covariance of the independent errors, at some entries on or below the diagonal.
    It is zero for a small term, whose `loadings` hold its whole covariance."""
    scale: float


@dataclass(frozen=True)
class RandomUncertainty(ABC):
    """A random term's error at any row, seen in training or not."""

    loadings: Matrix

    @property
    def pointwise(self) -> tuple[Matrix, ...]:
        return (self.loadings,)

    @property
    def joint(self) -> Self:
        return self

    def rotated(self, rotation: Matrix) -> Self:
        return replace(self, loadings=self.loadings @ rotation)

    @abstractmethod
    def at(
        self, columns: SmoothColumns, derivative: int = 0, *, hold: bool = False, wide: bool = False
    ) -> Errors: ...

    def own_covariance(self, one: SmoothColumns, other: SmoothColumns, derivative: int) -> Floats:
        """The covariance of the errors that are independent of ξ, at pairs of different points."""
        return np.zeros(len(one.x[0]))

    @abstractmethod
    def suits(self, n_levels: Sequence[int]) -> bool:
        """Whether a file's arrays fit variables with these numbers of levels (0 for a number)."""


@dataclass(frozen=True)
class LevelUncertainty(RandomUncertainty):
    """The errors of a `LevelTerm`. The last row is for a level that was not in training."""

    own_variance: Floats

    def at(
        self, columns: SmoothColumns, derivative: int = 0, *, hold: bool = False, wide: bool = False
    ) -> Errors:
        level = columns.x[0].astype(np.intp)
        return Errors([self.loadings[level]], None, self.own_variance[level])

    def suits(self, n_levels: Sequence[int]) -> bool:
        return len(self.loadings) - 1 == n_levels[0] > 0
