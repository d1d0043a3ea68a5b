"""What loess and kernel regression share: options, the operator and the search for smoothness."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError, unknown
from gamkit.smoothers.base import NodeSmoother, require_number
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.local import Block, LocalFit, Sites
from gamkit.smoothers.local_curves import LocalCurve, TabulatedCurve
from gamkit.smoothers.neighbourhoods import Radius
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner

_CRITERIA = ("aic", "cv", "gcv")
_MOST_NODES_TO_KEEP = 3000


@dataclass(frozen=True, kw_only=True)
class LocalSmoother(NodeSmoother):
    degree: int = 1
    period: float | None = None
    criterion: str | None = None

    most_predictors: ClassVar[int] = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("degree", self.degree, at_least=0, at_most=3, whole=True)
        require_number("period", self.period, above=0)
        if self.criterion is not None and self.criterion not in _CRITERIA:
            raise GamError(unknown("criterion", self.criterion, _CRITERIA))
        if self.criterion is not None and not self.automatic:
            raise GamError(f"criterion chooses the smoothness, so leave out df and {self.parameter}.")

    def reproduces(self, nodes: Nodes) -> int:
        return int(self.degree > 0 and self.period is None)

    def resolution(self, n_predictors: int) -> Resolution:
        if n_predictors == 1:
            return Resolution(most_exact=20_000)
        if self.period is not None:
            raise GamError(f"period= is for one predictor, not {n_predictors}.")
        return Resolution(per_axis=40 if n_predictors == 2 else 12, most_exact=20_000)


class LocalTuner(Tuner):
    def __init__(
        self, smoother: LocalSmoother, nodes: Nodes, weights: Floats, kernel: str, units: Floats
    ) -> None:
        super().__init__(nodes, weights)
        self.smoother, self.kernel = smoother, kernel
        self.sites = Sites.of(nodes.points, weights, units, smoother.period)

    @abstractmethod
    def radius(self, smoothness: Any) -> Radius:
        """The neighbourhoods for a value of the smoother's own option."""

    def at(self, smoothness: Any) -> LocalOperator:
        fit = LocalFit(self.sites, self.radius(smoothness), self.kernel, int(self.smoother.degree))
        return LocalOperator(self, fit, smoothness)


class LocalOperator(Operator):
    def __init__(self, tuner: LocalTuner, fit: LocalFit, smoothness: Any) -> None:
        super().__init__(tuner.nodes, tuner.weights, smoothness)
        self.fit, self._period = fit, tuner.smoother.period

    @cached_property
    def _kept_blocks(self) -> list[Block]:
        return list(self.fit.blocks(self.nodes.points))

    def _blocks(self) -> Iterable[Block]:
        small = len(self.nodes) <= _MOST_NODES_TO_KEEP
        return self._kept_blocks if small else self.fit.blocks(self.nodes.points)

    @cached_property
    def influence(self) -> Floats:
        influence = np.empty(len(self.nodes))
        for block in self._blocks():
            influence[block.rows] = block.influence
        return influence

    def apply(self, response: Floats) -> Floats:
        return self.fit.smooth(self._blocks(), len(self.nodes), response)

    def curve(self, response: Floats) -> NodeCurve:
        if self.nodes.exact or self.nodes.n_predictors > 1:
            return LocalCurve(self.fit, response.copy())
        ends = [] if self._period is None else [0, self._period]
        return TabulatedCurve(self.fit, response.copy(), np.union1d(self.nodes.points, ends))

    def kernel(self, x: Floats, derivative: int = 0) -> Matrix:
        return self.fit.by_node((block[:3] for block in self.fit.blocks(x, derivative)), len(x))

    def neighbourhood(self, x: Floats) -> Matrix:
        """K/K(0) for each node that has weight, in the window at each x: shape (q, m)."""
        parts = ((each.rows, each.columns, each.kernel) for each in self.fit.windows(x))
        return self.fit.by_node(parts, len(x))
