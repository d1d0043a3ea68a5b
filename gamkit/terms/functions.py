"""A fitted additive predictor, which needs nothing of the rows that it came from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamkit.arrays import Floats, Mask, Matrix
from gamkit.smoothers.curves import NodeCurve, is_within
from gamkit.smoothers.layout import stacked, wrapped
from gamkit.smoothers.nodes import Period
from gamkit.terms.rows import ParametricLayout, Rows, SmoothColumns


@dataclass(frozen=True)
class TermFunction:
    """A smooth term: a curve for each `by` level, each with its box of training data."""

    curves: tuple[NodeCurve, ...]
    low: Matrix
    """Shape (curves, predictors)."""
    high: Matrix
    period: Period = None
    bounded: bool = True
    """False if the curves hold everywhere, as cyclic ones and random intercepts do."""

    def __call__(
        self, columns: SmoothColumns, derivative: int = 0, *, hold: bool = False
    ) -> Floats:
        """The term's part of η; with `hold`, constant beyond the box rather than linear."""
        x = self._points(columns)
        if columns.level is None:
            values = self.of_level(0, x, derivative, hold=hold)
        else:
            values = np.empty(len(x))
            for level, rows in columns.by_level():
                values[rows] = self.of_level(level, x[rows], derivative, hold=hold)
        return values if columns.multiplier is None else values * columns.multiplier

    def of_level(self, level: int, x: Floats, derivative: int = 0, *, hold: bool = False) -> Floats:
        curve, low, high = self._levels[level]
        if not self.bounded:
            return curve(x, derivative)
        return curve.continued(np.clip(x, low, high) if hold else x, low, high, derivative)

    def add_to(self, eta: Floats, columns: SmoothColumns, hold: bool) -> None:
        """Add the term's part of η in place."""
        if self.bounded or columns.level is not None or columns.multiplier is not None:
            eta += self(columns, hold=hold)
        else:
            self.curves[0].add_to(eta, self._points(columns))

    def _points(self, columns: SmoothColumns) -> Floats:
        return stacked(columns.x if self.period is None else wrapped(columns.x, self.period))

    @cached_property
    def _levels(self) -> list[tuple[NodeCurve, Floats, Floats]]:
        """Each curve with the corners of its box."""
        low, high = (np.ascontiguousarray(each, float) for each in (self.low, self.high))
        return list(zip(self.curves, low, high, strict=False))

    @property
    def domain(self) -> tuple[Matrix, Matrix]:
        """The box of each curve's training data, or its whole cycle."""
        if self.period is None or isinstance(self.period, tuple):
            return self.low, self.high
        return np.zeros(self.low.shape), np.full(self.high.shape, self.period)

    def tabulated(self, *, exact: bool = False) -> TermFunction:
        """The same term with curves that can be saved; see `NodeCurve.tabulated`."""
        boxes = zip(self.curves, *self.domain, strict=True)
        return replace(self, curves=tuple(c.tabulated(a, b, exact=exact) for c, a, b in boxes))

    def covers(self, columns: SmoothColumns) -> bool:
        """Whether every row lies in the box of every curve. This is quicker than `beyond`."""
        x = self._points(columns)
        for _, low, high in self._levels if self.bounded else ():
            if not is_within(x, low, high):
                return False
        return True

    def beyond(self, columns: SmoothColumns) -> Mask:
        """The rows that lie outside the training data's range."""
        outside = np.zeros(len(columns.x[0]), bool)
        level = 0 if columns.level is None else columns.level
        for axis, x in enumerate(wrapped(columns.x, self.period) if self.bounded else ()):
            low, high = self.low[level, axis], self.high[level, axis]
            slack = 1e-9 * (high - low)
            outside |= (x < low - slack) | (x > high + slack)
        return outside


@dataclass(frozen=True)
class AdditivePredictor:
    """η = offset + X·params + Σ smooths."""

    layout: ParametricLayout
    params: Floats
    """0 for an aliased column."""
    smooths: tuple[TermFunction, ...]

    def __call__(self, rows: Rows, *, hold: bool = False) -> Floats:
        eta = self.parametric(rows, self.params)
        if rows.offset is not None:
            eta += rows.offset
        for smooth, columns in zip(self.smooths, rows.smooths, strict=True):
            smooth.add_to(eta, columns, hold)
        return eta

    def covers(self, rows: Rows) -> bool:
        return all(map(TermFunction.covers, self.smooths, rows.smooths))

    @cached_property
    def unbounded(self) -> AdditivePredictor:
        """For rows that it `covers`: the same function, which does not check their range again."""
        return replace(self, smooths=tuple(replace(each, bounded=False) for each in self.smooths))

    def parametric(self, rows: Rows, params: Floats) -> Floats:
        """X·params, where `params` may have several columns."""
        layout = self.layout
        values = np.dot(rows.dense.T, params[layout.dense_columns])
        factors = zip(rows.factors, layout.codings, layout.factor_columns, strict=True)
        for codes, coding, columns in factors:
            values += np.take(coding @ params[columns], codes, axis=0)
        return np.asarray(values)
