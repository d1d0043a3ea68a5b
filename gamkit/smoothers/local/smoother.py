"""What loess and kernel regression share: their options and their operators."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import GamError, require_flag, require_number, unknown
from gamkit.grid.histogram import Histogram
from gamkit.smoothers.base import NodeSmoother, Pilot
from gamkit.smoothers.choice import by_criterion
from gamkit.smoothers.local.fit import LocalFit, Sites
from gamkit.smoothers.local.lattice import Lattice
from gamkit.smoothers.local.operator import LatticeOperator, LocalOperator
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner

T = TypeVar("T")

WIDTH_RATIO = 0.7
"""The ratio of the windows' widths at neighbouring candidates."""

_CRITERIA = ("aic", "cv", "gcv")
_MOST_EXACT = 20_000
_GRIDS = {1: (340, 4000), 2: (32, 30_000), 3: (11, 40_000)}
"""By the number of predictors: the first grid's nodes per axis, and the most nodes in all."""
_VERTICES_PER_RADIUS = {2: 7.0, 3: 3.0}
_FEWEST_VERTICES = {2: 28, 3: 8}
_POOLS_PER_RADIUS = {2: 64, 3: 16}
"""Pooling sites so close together moves a fit far less than its grid does."""
_MOST_PROBES = 24
_MOST_WEIGHTS_KEPT = 2**25
_FEW_NODES = 2000


@dataclass(frozen=True, kw_only=True)
class LocalSmoother(NodeSmoother):
    """The options of any local polynomial fit."""

    degree: int = 1
    normalize: bool = True
    period: float | None = None
    criterion: str | None = None

    most_predictors: ClassVar[int] = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("degree", self.degree, at_least=0, at_most=3, whole=True, required=True)
        require_number("period", self.period, above=0)
        require_flag("normalize", self.normalize)
        if self.criterion is not None and self.criterion not in _CRITERIA:
            raise GamError(unknown("criterion", self.criterion, _CRITERIA))
        if self.criterion is not None and not self.automatic:
            raise GamError(f"criterion chooses {self.parameter}, so leave out that and df.")

    @property
    def cycle(self) -> float | None:
        return self.period

    def reproduces(self, nodes: Nodes) -> int:
        return int(self.degree > 0 and self.period is None)

    def following(self, tuner: Tuner, pilot: Pilot) -> Operator:
        if self.criterion is None:
            return super().following(tuner, pilot)
        return by_criterion(tuner, pilot.response, pilot.scale, self.criterion)

    def resolution(self, n_predictors: int) -> Resolution:
        if self.period is not None and n_predictors > 1:
            raise GamError(f"period= is for one predictor, not {n_predictors}.")
        return Resolution(
            "grid", *_GRIDS[n_predictors], most_exact=_MOST_EXACT, grows=n_predictors == 2
        )


class LocalTuner(Tuner):
    """In several predictors its operators fit at the vertices of a lattice, and interpolate."""

    def __init__(self, smoother: LocalSmoother, nodes: Nodes, weights: Floats) -> None:
        super().__init__(nodes, weights)
        self.degree = int(smoother.degree)
        units = np.ones(nodes.n_predictors)
        if smoother.normalize and nodes.n_predictors > 1:
            units = np.array([_trimmed_deviation(each) for each in nodes.histograms])
        self.sites = Sites.of(nodes.points, weights, units, smoother.period)
        self.unit = 1.0
        """The unit in which a chosen smoothness is rounded."""
        self._automatic = smoother.automatic
        self._options = repr(smoother)

    @abstractmethod
    def fit_for(self, smoothness: Any) -> LocalFit:
        """The fit for a value of the smoother's own option."""

    def remembered(self, name: object, find: Callable[[], T]) -> T:
        """Something that does not depend on the weights, found once for all scoring steps."""
        if len(self.nodes) > _FEW_NODES:
            return find()
        key = self._options, name
        if key not in self.nodes.memo:
            self.nodes.memo[key] = find()
        found: T = self.nodes.memo[key]
        return found

    @cached_property
    def candidates(self) -> Floats:
        return self.remembered("candidates", self.search_grid)

    def at(self, smoothness: Any) -> LocalOperator:
        """A chosen smoothness is rounded to three digits, so that it can be typed in as shown."""
        if self._automatic:
            smoothness = float(f"{smoothness / self.unit:.3g}") * self.unit
        fit = self.fit_for(smoothness)
        whole = LocalOperator(self.nodes, self.weights, smoothness, fit, _MOST_WEIGHTS_KEPT)
        if self.nodes.exact or self.nodes.n_predictors == 1:
            return whole
        widths = self._widths(fit)
        return LatticeOperator(whole, self._lattice(widths), self._pool_sides(widths))

    def _widths(self, fit: LocalFit) -> list[Floats]:
        """For each axis, the widths of the windows at its `_probes`: about the narrowest."""
        widths = []
        for k, probes in enumerate(self._probes):
            # Radii are expensive in space, and change slowly.
            some = np.unique(np.linspace(0, len(probes) - 1, _MOST_PROBES).astype(int))
            widths.append(np.interp(probes[:, k], probes[some, k], fit.widths(probes[some])))
        return widths

    def _lattice(self, widths: list[Floats]) -> Lattice:
        n_axes = self.nodes.n_predictors
        per_radius = _VERTICES_PER_RADIUS[n_axes] * (1.0 if self.degree < 2 else 1.3)
        axes = [probes[:, k] for k, probes in enumerate(self._probes)]
        spacings = [
            own * unit / per_radius for own, unit in zip(widths, self.sites.units, strict=True)
        ]
        return Lattice.spaced(axes, spacings, _FEWEST_VERTICES[n_axes])

    def _pool_sides(self, widths: list[Floats]) -> Floats:
        """At each site, a distance that is small beside any window there."""
        along = enumerate(zip(self.sites.by_axis, self._probes, widths, strict=True))
        least = [np.interp(x, probes[:, k], own) for k, (x, probes, own) in along]
        return np.asarray(np.max(least, axis=0) / _POOLS_PER_RADIUS[len(widths)])

    @cached_property
    def _probes(self) -> list[Floats]:
        """For each axis, the fullest node at each of its values that has rows."""
        used = self.nodes.counts > 0
        points = self.nodes.points[used][
            np.argsort(-self.nodes.counts[used].round(6), kind="stable")
        ]
        return [points[np.unique(column, return_index=True)[1]] for column in points.T]


def _trimmed_deviation(histogram: Histogram) -> float:
    """The standard deviation without a tenth of the rows at each end, as R's loess has it.

    If what is left is all one value, nothing is trimmed.
    """
    through = np.cumsum(histogram.counts)
    trimmed = math.ceil(0.1 * round(through[-1]))
    counts = np.diff(np.clip(np.append(0, through), trimmed, through[-1] - trimmed))
    if np.count_nonzero(counts > 1e-6) < 2:
        counts = histogram.counts
    deviations = histogram.values - np.average(histogram.values, weights=counts)
    return math.sqrt(counts @ deviations**2 / max(counts.sum() - 1, 1))
