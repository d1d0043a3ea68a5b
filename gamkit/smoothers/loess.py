"""Loess: local polynomials on nearest neighbours (Cleveland 1979; Cleveland and Devlin 1988)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import GamError
from gamkit.smoothers.base import require_number
from gamkit.smoothers.local_smoother import LocalSmoother, LocalTuner
from gamkit.smoothers.neighbourhoods import NearestInSpace, Radius, RankedRows, neighbours
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.tuner import Tuner


@dataclass(frozen=True, kw_only=True)
class Loess(LocalSmoother):
    """At each point, a polynomial fitted to the nearest rows with tricube weights."""

    span: float | None = None
    robust: bool = False
    normalize: bool = True

    parameter: ClassVar[str] = "span"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("span", self.span, above=0)

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        return _LoessTuner(self, nodes, weights)


class _LoessTuner(LocalTuner):
    def __init__(self, loess: Loess, nodes: Nodes, weights: Floats) -> None:
        super().__init__(loess, nodes, weights, "tricube", np.ones(nodes.n_predictors))
        self.rows = RankedRows.of(nodes, loess.period) if nodes.n_predictors == 1 else None

    def radius(self, smoothness: float) -> Radius:
        if self.rows is not None:
            return self.rows.radius(smoothness)
        return NearestInSpace(self.nodes.points, self.nodes.counts, self.sites.units, smoothness)

    def candidates(self) -> Floats:
        least = max((self.smoother.degree + 3) / self.nodes.n_rows, 0.004)
        return np.concatenate([[1e4, 4, 1.7], np.exp(np.arange(0, math.log(least), -0.35))])
