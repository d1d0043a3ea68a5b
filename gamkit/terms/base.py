"""What every term beyond the parametric ones declares to the engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.grid.basis import NodeBasis
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.bridges import bridged
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.layout import Layout, wrapped
from gamkit.smoothers.nodes import Nodes
from gamkit.terms.functions import TermFunction
from gamkit.terms.rows import SmoothColumns


@dataclass(frozen=True)
class TermSpec:
    """What the formula says about one smooth or random term."""

    label: str
    smoother: NodeSmoother
    n_predictors: int = 1
    levels: tuple[object, ...] | None = None
    """The levels of a `by` factor."""
    has_multiplier: bool = False
    names: tuple[str, ...] = ()
    """The names of the predictors."""
    design_effect: float = 1.0
    """The factor on the scale at which its smoothness is chosen; see `fitting.design_effects`."""

    @property
    def n_curves(self) -> int:
        return len(self.levels) if self.levels else 1

    @property
    def has_many_levels(self) -> bool:
        return self.n_curves > defaults.MOST_DENSE_BY_LEVELS

    @property
    def is_plain_curve(self) -> bool:
        is_varying = bool(self.levels) or self.has_multiplier
        return self.n_predictors == 1 and not is_varying and not self.smoother.is_random


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """A term on its nodes. Its coefficients are its values there."""

    spec: TermSpec
    layout: Layout
    counts: Floats
    """The number of rows at each node."""
    prior: Floats
    """The sum of those rows' prior weights."""
    select: bool
    """Whether the user asked for `select=True`."""
    is_guarded: bool
    """See `Nodes.is_guarded`."""

    @classmethod
    def placed(cls, spec: TermSpec, layout: Layout, columns: SmoothColumns) -> NodeBasis:
        """The rows' places among the term's nodes, before any multiplier."""
        basis = layout.grid.basis(wrapped(columns.x, spec.smoother.cycle))
        return basis if columns.level is None else basis.per_level(columns.level, spec.n_curves)

    @property
    def size(self) -> int:
        return len(self.prior)

    @property
    @abstractmethod
    def nodes(self) -> Sequence[Nodes]:
        """The nodes of each `by` level."""

    @property
    @abstractmethod
    def trends(self) -> Any:
        """The term's unpenalised columns, which are fitted with the parametric ones."""

    @abstractmethod
    def values_of(self, function: TermFunction) -> Floats:
        """The coefficients that stand for a fitted `function`."""

    def function(self, curves: Sequence[NodeCurve]) -> TermFunction:
        """The term that has one of these `curves` at each `by` level."""
        smoother = self.spec.smoother
        points = [nodes.points.reshape(len(nodes), -1) for nodes in self.nodes]
        low, high = (np.array([end(x, axis=0) for x in points]) for end in (np.min, np.max))
        low, high = smoother.extent(low, high)
        bounded = not smoother.is_random and (smoother.cycle is None or self.spec.n_predictors > 1)
        bounded &= smoother.is_bounded
        function = TermFunction(tuple(curves), low, high, smoother.cycle, bounded)
        function = function.tabulated(exact=self.layout.exact)
        own = zip(function.curves, self.nodes, strict=False)
        return replace(function, curves=tuple(bridged(c, smoother, nodes) for c, nodes in own))
