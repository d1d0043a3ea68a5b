"""What loess and kernel regression share: their options and the search for smoothness."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from gamkit.arrays import Floats, Mask, Matrix
from gamkit.errors import GamError, require_flag, require_number, unknown
from gamkit.grid.histogram import Histogram
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.local.fit import LocalFit, Sites
from gamkit.smoothers.local.kernels import KERNELS
from gamkit.smoothers.local.lattice import Lattice
from gamkit.smoothers.local.operator import LatticeOperator, LocalOperator, LocalWeights
from gamkit.smoothers.local.sketch import Sketch
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import COST_PER_DF, Tuner

T = TypeVar("T")

RUNG_RATIO = 0.7
"""Between the widths of windows on neighbouring rungs."""

_CRITERIA = ("aic", "cv", "gcv")
_MOST_EXACT = 20_000
_GRIDS = {1: (340, 4000), 2: (32, 30_000), 3: (11, 40_000)}
"""By the number of predictors: the first grid's nodes per axis, and the most nodes in all."""
_VERTICES_PER_RADIUS = {1: 10.0, 2: 7.0, 3: 4.0}
_FEWEST_VERTICES = {2: 28, 3: 8}
_FEWEST_SKETCHED = {2: 7, 3: 4}
_MOST_PROBES = 24
_MOST_WEIGHTS_KEPT = 2**25
_RUNGS_IN_A_BATCH = 5
_FEW_NODES = 2000
_MANY_ROWS = 50_000
_SLACK_PER_PREDICTOR = 0.015
"""In rungs: half a percent of a window's width."""
_GUARDED_DF = 25
_HOPELESS = 30
"""A score this far above the best ends the search for rougher fits."""


def cost_of(df: Any) -> Any:
    """The charge for `df`: `COST_PER_DF` each at first, and AIC's 2 once there are dozens.

    The surcharge guards against a gross overfit, which a curve that needs so many does not risk.
    """
    guarded = df / (1 + (df / _GUARDED_DF) ** 4) ** 0.25
    return 2 * df + (COST_PER_DF - 2) * guarded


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

    @abstractmethod
    def tuner(self, nodes: Nodes, weights: Floats) -> LocalTuner: ...

    def reproduces(self, nodes: Nodes) -> int:
        return int(self.degree > 0 and self.period is None)

    def resolution(self, n_predictors: int) -> Resolution:
        if self.period is not None and n_predictors > 1:
            raise GamError(f"period= is for one predictor, not {n_predictors}.")
        return Resolution(
            "grid", *_GRIDS[n_predictors], most_exact=_MOST_EXACT, grows=n_predictors == 2
        )


class _Sketched(NamedTuple):
    """Some rungs, a row each, at the nodes that have rows."""

    fitted: Callable[[Floats], Matrix]
    influence: Matrix


def _interpolated(sketch: Sketch, at_vertices: LocalWeights, response: Floats) -> Matrix:
    return sketch.values(at_vertices.apply(response))


def _applied(operator: Operator, used: Mask, response: Floats) -> Matrix:
    return operator.apply(response)[None, used]


class LocalTuner(Tuner):
    """Scores each rung from a sketch: the fit at a few points per window, interpolated."""

    def __init__(self, smoother: LocalSmoother, nodes: Nodes, weights: Floats) -> None:
        super().__init__(nodes, weights)
        self.degree, self.criterion = int(smoother.degree), smoother.criterion
        units = np.ones(nodes.n_predictors)
        if smoother.normalize and nodes.n_predictors > 1:
            units = np.array([_trimmed_deviation(each) for each in nodes.histograms])
        self.sites = Sites.of(nodes.points, weights, units, smoother.period)
        self.batches_rungs = nodes.n_predictors == 1 and len(nodes) <= _FEW_NODES
        self.unit = 1.0
        """What a chosen smoothness is a multiple of."""
        self._automatic = smoother.automatic
        self.slack = _SLACK_PER_PREDICTOR * nodes.n_predictors * smoother.automatic
        self._options = repr(smoother)
        self._sketches: dict[range, _Sketched] = {}

    @abstractmethod
    def fit_for(self, smoothness: Any) -> LocalFit:
        """The fit for a value of the smoother's own option."""

    @property
    @abstractmethod
    def first_rung(self) -> int:
        """Where on the ladder the search begins."""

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
    def ladder(self) -> Floats:
        return self.remembered("ladder", self.candidates)

    def at(self, smoothness: Any) -> LocalOperator:
        """A choice has three digits, so that it can be typed in as it is shown."""
        if self._automatic:
            smoothness = float(f"{smoothness / self.unit:.3g}") * self.unit
        fit = self.fit_for(smoothness)
        whole = LocalOperator(self.nodes, self.weights, smoothness, fit, _MOST_WEIGHTS_KEPT)
        if self.nodes.exact or self.nodes.n_predictors == 1:
            return whole
        return LatticeOperator(whole, self._lattice(fit, sketch=False))

    def rung(self, position: int) -> Operator:
        """Only a short ladder's worth of weights is worth keeping."""
        if len(self.nodes) > 1000 and position not in self._rungs:
            self._rungs = dict(list(self._rungs.items())[-2:])
        return super().rung(position)

    def scores(self, response: Floats, scale: float) -> Floats:
        """Search both ways from `first_rung`, for as long as a better score is in reach."""
        scores = np.full(len(self.ladder), np.inf)
        of_batch = cache(lambda batch: self._scores_of(batch, response, scale))

        def score(position: int) -> tuple[float, float]:
            batch = self._batch_of(position, start)
            return of_batch(batch)[position - batch.start]

        start = min(self.remembered("first rung", lambda: self.first_rung), len(scores) - 1)
        best = math.inf
        for position in range(start, -1, -1):
            scores[position], df = score(position)
            best = min(best, scores[position])
            if scores[position] - cost_of(df) > best:
                break  # Smoother fits can save no more than the cost of these df.
        n_nodes = np.count_nonzero(self.weights)
        validates = self.criterion in ("cv", "gcv")
        for position in range(start + 1, len(scores)):
            all_noise = validates or best < 1.5 * n_nodes + 2 * _HOPELESS
            if all_noise and scores[position - 1] > best + _HOPELESS:
                break
            scores[position], df = score(position)
            best = min(best, scores[position])
            if df > n_nodes - 1.001 or (not validates and cost_of(df) > best):
                break
        return scores

    def _batch_of(self, position: int, start: int) -> range:
        """The rungs that are sketched together: first those that most searches reach."""
        if not self.batches_rungs:
            return range(position, position + 1)
        smoothest = max(start - 3, 0) if self.nodes.n_rows > _MANY_ROWS else 0
        usual = range(smoothest, start + _RUNGS_IN_A_BATCH)
        if position < usual.stop:
            return usual if position in usual else range(usual.start)
        first = position - (position - usual.stop) % _RUNGS_IN_A_BATCH
        return range(first, first + _RUNGS_IN_A_BATCH)

    def _scores_of(self, batch: range, response: Floats, scale: float) -> list[tuple[float, float]]:
        """The score and the df of each rung in a batch."""
        if batch not in self._sketches:
            on_a_line = self.nodes.n_predictors == 1
            self._sketches[batch] = (
                self._on_a_line(batch) if on_a_line else self._in_space(batch[0])
            )
        fitted, influence = self._sketches[batch]
        used = self.nodes.counts > 0
        weights, counts = self.weights[used], self.nodes.counts[used]
        squares = (response[used] - fitted(response)) ** 2
        df = np.maximum(influence @ weights - 1, 0)
        if self.criterion not in ("cv", "gcv"):
            return list(zip(squares @ weights / scale + cost_of(df), df, strict=True))
        # The rows of one node add this much, on average.
        squares = squares * weights / scale + np.maximum(counts - 1, 0)
        leverage = weights * influence / np.maximum(counts, 1)
        if self.criterion == "gcv":
            leverage = (df[:, None] + 1) / self.nodes.n_rows
        errors = np.sum(squares / np.maximum(1 - leverage, 1e-9) ** 2, axis=1)
        # A row that is interpolated says nothing of how well it would be predicted.
        hopeless = 1e100 * (1 + batch.start + np.arange(len(df)))
        scores = self.nodes.n_rows * np.log(errors + 1e-200)
        scores = np.where(leverage.max(axis=1) > 1 - 1e-9, hopeless, scores)
        return list(zip(scores, df, strict=True))

    @property
    def _in_full(self) -> bool:
        """Whether a rung is scored from the fit at every node."""
        return self.nodes.exact and (len(self.nodes) <= 60 or self.criterion == "cv")

    def sketch(self, batch: range) -> Sketch:
        """For one predictor, where to fit some rungs so as to know them at the nodes with rows."""
        x = self.nodes.points[self.nodes.counts > 0]
        fits = [self.fit_for(smoothness) for smoothness in self.ladder[batch.start : batch.stop]]
        radii = np.array([fit.radii(x) for fit in fits])
        per_radius = 1e30 if self._in_full else self._vertices_per_radius / 2
        return Sketch.of(x, radii, radii * (KERNELS[fits[0].kernel].width / per_radius))

    def _on_a_line(self, batch: range) -> _Sketched:
        fit, used = self.fit_for(self.ladder[batch.start]), self.nodes.counts > 0
        sketch = self.remembered(batch, partial(self.sketch, batch))
        at_vertices = LocalWeights(fit, sketch.points, _MOST_WEIGHTS_KEPT // 8, sketch.radii)
        influence = sketch.influence(at_vertices.influence, 1 / (self.weights[used] + 1e-300))
        return _Sketched(partial(_interpolated, sketch, at_vertices), influence)

    def _in_space(self, position: int) -> _Sketched:
        smoothness, used = self.ladder[position], self.nodes.counts > 0
        fit = self.fit_for(smoothness)
        sketch = LocalOperator(self.nodes, self.weights, smoothness, fit, _MOST_WEIGHTS_KEPT // 8)
        if not self._in_full:
            lattice = self._lattice(fit, sketch=True)
            if self.nodes.axes is not None or len(lattice.points) < len(self.nodes):
                sketch = LatticeOperator(sketch, lattice)
        return _Sketched(partial(_applied, sketch, used), sketch.influence[None, used])

    @property
    def _vertices_per_radius(self) -> float:
        return _VERTICES_PER_RADIUS[self.nodes.n_predictors] * (1.0 if self.degree < 2 else 1.3)

    def _lattice(self, fit: LocalFit, *, sketch: bool) -> Lattice:
        n_axes = self.nodes.n_predictors
        per_radius = self._vertices_per_radius * (0.5 if sketch else 1.0)
        axes, spacings = [], []
        for k, probes in enumerate(self._probes):
            axis = probes[:, k]
            # Radii are dear in space, and change slowly.
            some = np.unique(np.linspace(0, len(axis) - 1, _MOST_PROBES).astype(int))
            widths = np.interp(axis, axis[some], fit.widths(probes[some]))
            axes.append(axis)
            spacings.append(widths * self.sites.units[k] / per_radius)
        fewest = (_FEWEST_SKETCHED if sketch else _FEWEST_VERTICES)[n_axes]
        return Lattice.spaced(axes, spacings, fewest)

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
