"""The adapter that presents any plain `Smoother` to the engine."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import GamError
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.protocol import Curve, Smoother
from gamkit.smoothers.tuner import Tuner

_TRIAL_ROWS = 10_000


@dataclass(frozen=True, kw_only=True)
class Plugin(NodeSmoother):
    """A user's smoother. It is given the rows themselves unless it sets `accepts_nodes = True`.

    Only its author knows whether it would treat one row of weight 5 as it treats five rows.
    """

    smoother: Smoother

    parameter: ClassVar[str] = "smoother"
    most_predictors: ClassVar[int] = 3

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        return _PluginTuner(nodes, weights)

    def resolution(self, n_predictors: int) -> Resolution:
        if getattr(self.smoother, "accepts_nodes", False) and n_predictors == 1:
            return Resolution()
        return Resolution("rows")

    def reproduces(self, nodes: Nodes) -> int:
        """Found by trial: on some of the rows if there are many, since each trial is a fit."""
        if len(nodes) > 2 * _TRIAL_ROWS:
            # A smoother that is set for all the rows may fail in any way on fewer.
            with suppress(Exception):
                return self._degree_passed(_thinned(nodes))
        return self._degree_passed(nodes)

    def _degree_passed(self, nodes: Nodes) -> int:
        """Whether adding a constant, and then a line, to the data adds it to the fit."""
        operator = _PluginOperator(nodes, nodes.counts, self.smoother)
        x = nodes.points.reshape(len(nodes), -1)
        x = (x - x.mean(axis=0)) / np.ptp(x, axis=0)
        wiggle = np.sin(7 * x).sum(axis=1)
        alone = operator.apply(wiggle)

        def passes(trend: Floats) -> bool:
            change = operator.apply(wiggle + trend) - alone - trend
            return bool(np.abs(change[nodes.counts > 0]).max() < 1e-6)

        if not passes(np.ones(len(x))):
            return -1
        return int(all(passes(sign * column) for column in x.T for sign in (9, -9)))


def _thinned(nodes: Nodes) -> Nodes:
    """A seeded sample of the nodes, with those at the ends of each predictor's range."""
    sample = np.random.default_rng(0).choice(len(nodes), _TRIAL_ROWS, replace=False)
    kept = np.union1d(sample, [nodes.points.argmin(axis=0), nodes.points.argmax(axis=0)])
    return replace(nodes, points=nodes.points[kept], counts=nodes.counts[kept], axes=None)


class _PluginTuner(Tuner):
    def at(self, smoothness: Smoother) -> Operator:
        return _PluginOperator(self.nodes, self.weights, smoothness)

    def search_grid(self) -> Floats:
        return np.empty(0)  # The smoother sets its own smoothness.


class _PluginOperator(Operator):
    """Its `df` is that of its latest fit, since the smoother may choose its own smoothness."""

    is_linear = False
    df = 1.0
    _latest: tuple[Floats, Curve] | None = None
    """A response and its curve, which are asked for again after the fit."""

    def _fit(self, response: Floats) -> Curve:
        if self._latest is not None and np.array_equal(response, self._latest[0]):
            return self._latest[1]
        used = self.weights > 0
        curve: Curve = self.smoothness.fit(
            self.nodes.points[used], response[used], self.weights[used]
        )
        df = getattr(curve, "df", None)
        if not callable(curve) or df is None or not np.isfinite(df):
            raise GamError(
                f"{type(self.smoothness).__name__}.fit must return a callable with a finite `df`."
            )
        self._latest, self.df = (response.copy(), curve), float(df)
        return curve

    @property
    def influence(self) -> Floats:
        return np.full(len(self.nodes), (max(self.df, 0) + 1) / self.weights.sum())

    def curve(self, response: Floats) -> NodeCurve:
        curve = self._fit(response)
        return PluginCurve((curve,), *_box(self.nodes))

    def linearised(self, response: Floats) -> Operator:
        return _Differenced(self, response)


class _Differenced(Operator):
    """v ↦ (S(y + εv) − S(y))/ε, which is S itself if S is linear."""

    def __init__(self, plugin: _PluginOperator, response: Floats) -> None:
        super().__init__(plugin.nodes, plugin.weights, plugin.smoothness)
        self._plugin, self._response = plugin, response
        self._base = plugin._fit(response)
        # Too small to change a choice of smoothness, yet far above rounding.
        self._step = 1e-4 * (float(np.std(response[self.weights > 0])) or 1.0)

    @property
    def influence(self) -> Floats:
        return self._plugin.influence

    def curve(self, response: Floats) -> NodeCurve:
        columns = response.reshape(len(response), -1)
        steps = self._step / (np.abs(columns).max(axis=0) + 1e-200)
        curves = [self._plugin._fit(self._response + change) for change in (columns * steps).T]
        mixing = np.vstack([-1 / steps, np.diag(1 / steps)]).reshape(-1, *response.shape[1:])
        return PluginCurve((self._base, *curves), *_box(self.nodes), mixing)


def _box(nodes: Nodes) -> tuple[Any, Any]:
    return nodes.points.min(axis=0), nodes.points.max(axis=0)


@dataclass(frozen=True)
class PluginCurve(NodeCurve):
    """A user's curve, or combinations of several, with derivatives by finite differences."""

    curves: tuple[Curve, ...]
    low: Any
    high: Any
    mixing: Floats | None = None

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        if derivative:
            if x.ndim > 1:
                raise GamError("Derivatives are for smooths of one predictor.")
            return self._difference(x, 0, derivative)
        values = [self._checked(curve, x) for curve in self.curves]
        return values[0] if self.mixing is None else np.column_stack(values) @ self.mixing

    def slope(self, x: Floats, axis: int) -> Floats:
        return self._difference(x, axis, 1)

    def _difference(self, x: Floats, axis: int, order: int) -> Floats:
        width = np.ravel(self.high - self.low)[axis]
        step = np.eye(np.size(self.low))[axis] * width * 10.0 ** (order - 4.5)
        ahead, behind = np.minimum(x + step, self.high), np.maximum(x - step, self.low)
        run = (ahead - behind).reshape(len(x), -1)[:, axis]
        return np.asarray(((self(ahead, order - 1) - self(behind, order - 1)).T / run).T)

    @staticmethod
    def _checked(curve: Curve, x: Floats) -> Floats:
        values = np.array(curve(x.copy()), dtype=float)
        if values.shape != (len(x),):
            raise GamError(f"The smoother's curve gave shape {values.shape} for {len(x)} points.")
        if not np.isfinite(values).all():
            bad = np.flatnonzero(~np.isfinite(values))[0]
            raise GamError(f"The smoother's curve gave {values[bad]} at x = {x[bad]}.")
        return values
