"""Each kind of term as SQL."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.formula import ParametricTerm, SmoothTerm
from gamkit.formula.terms import Variable
from gamkit.smoothers.basis.surface import Surface
from gamkit.smoothers.curves import NodeCurve, Piecewise, Trend, Trended
from gamkit.smoothers.groups import GroupCurves
from gamkit.smoothers.layout import stacked
from gamkit.smoothers.local.lattice import LatticeSurface
from gamkit.smoothers.noise import NoiseCurve
from gamkit.smoothers.warped import Warped
from gamkit.sql.dialect import Dialect, cannot, number, total
from gamkit.sql.noise import noise_sql
from gamkit.sql.pieces import Axis, piecewise
from gamkit.sql.variables import by_level, combination, cycled, quantity
from gamkit.terms.functions import TermFunction


def parametric_sql(dialect: Dialect, term: ParametricTerm, params: Floats) -> str:
    """The blocks add up to one table, with an axis for each variable's levels or columns."""
    sizes = [len(each.levels) if each.levels else each.width for each in term.variables]
    table, left = np.zeros(sizes), params[term.columns]
    for block in term.blocks:
        codings: list[Matrix] = [np.ones((size, 1)) for size in sizes]
        for position, coding in block:
            codings[position] = np.eye(sizes[position]) if coding is None else coding
        shape = [each.shape[1] for each in codings]
        own, left = np.split(left, [np.prod(shape)])
        own = own.reshape(shape, order="F")
        for coding in codings:
            own = np.tensordot(own, coding, (0, 1))
        table += own
    order = np.argsort([0 if each.levels else each.width for each in term.variables], kind="stable")
    return _product(dialect, [term.variables[k] for k in order], table.transpose(order))


def _product(dialect: Dialect, variables: Sequence[Variable], table: Floats) -> str:
    if not variables:
        return number(float(table))
    first, *rest = variables
    if first.levels:
        return by_level(dialect, first, [_product(dialect, rest, each) for each in table], None)
    if not rest:
        return combination(dialect, first, table)
    if first.width == 1:
        return f"{quantity(dialect, first)} * {_product(dialect, rest, table[0])}"
    columns = (combination(dialect, first, unit) for unit in np.eye(first.width))
    pairs = zip(columns, table, strict=True)
    return total([f"{column} * {_product(dialect, rest, own)}" for column, own in pairs])


def smooth_sql(dialect: Dialect, term: SmoothTerm, function: TermFunction, *, hold: bool) -> str:
    curves = [
        _Curve(dialect, term, function, level, hold).sql({})
        for level in range(len(function.curves))
    ]
    if (by := term.by_variable) is None:
        return curves[0]
    if by.levels:
        return by_level(dialect, by, curves, None)
    return f"{quantity(dialect, by)} * {curves[0]}"


@dataclass(frozen=True)
class _Curve:
    """One `by` level of a term. Its predictors may be numbers or groups."""

    dialect: Dialect
    term: SmoothTerm
    function: TermFunction
    level: int
    hold: bool

    def sql(self, groups: Mapping[int, int]) -> str:
        """With the predictors at these positions set to these levels' numbers."""
        for k, variable in enumerate(self.term.arguments):
            if variable.levels and k not in groups:
                unseen, *known = (
                    self.sql({**groups, k: n}) for n in range(-1, len(variable.levels))
                )
                return by_level(self.dialect, variable, known, unseen)

        if isinstance(curve := self.function.curves[self.level], NoiseCurve):
            x = quantity(self.dialect, self.term.arguments[-1])
            return noise_sql(self.dialect, curve, x, groups.get(0))

        if isinstance(curve, Warped):
            warp, x = curve.warp, quantity(self.dialect, self.term.arguments[0])
            u = f"ASINH(({x} - {number(warp.centre)}) / {number(warp.scale)})"
            low, high = (warp(ends[self.level]) for ends in self.function.domain)
            axis = _axis(u, _breaks(curve.curve.polynomials())[0], low[0], high[0])
            inner = TermFunction((curve.curve,), low[None], high[None])
            return piecewise(lambda points: inner.of_level(0, points[0], hold=self.hold), [axis])

        def values(points: Sequence[Floats]) -> Floats:
            given, count = iter(points), len(points[0]) if points else 1
            positions = range(len(self.term.arguments))
            x = [
                np.full(count, float(groups[k])) if k in groups else next(given) for k in positions
            ]
            return self.function.of_level(self.level, stacked(x), hold=self.hold)

        if not self._axes:
            return number(values([])[0])
        if self.term.has_lines_by_group:
            return _plane(values, self._axes)
        return piecewise(values, self._axes)

    @cached_property
    def _axes(self) -> list[Axis]:
        arguments, period = self.term.arguments, self.function.period
        periods = period if isinstance(period, tuple) else (period,) * len(arguments)
        low, high = (ends[self.level] for ends in self.function.domain)
        axes = []
        for k in (k for k, each in enumerate(arguments) if not each.levels):
            x = quantity(self.dialect, arguments[k])
            x = cycled(self.dialect, x, own) if (own := periods[k]) else x
            breaks = _breaks(self.function.curves[self.level].polynomials())[k]
            axes.append(_axis(x, breaks, low[k], high[k]))
        return axes


def _axis(sql: str, breaks: Floats, low: float, high: float) -> Axis:
    return Axis(sql, np.unique(np.r_[low, breaks[(breaks > low) & (breaks < high)], high]))


def _plane(function: Callable[[Sequence[Floats]], Floats], axes: Sequence[Axis]) -> str:
    low, high = (np.array([axis.edges[end] for axis in axes]) for end in (0, -1))
    level, *ends = function(list(np.vstack([low, low + np.diag(high - low)]).T))
    parts = zip((np.array(ends) - level) / (high - low), axes, low, strict=True)
    return total([number(level), *(f"{number(b)} * ({x.sql} - {number(a)})" for b, x, a in parts)])


def _breaks(curve: NodeCurve) -> Sequence[Floats]:
    """Along each axis, the points between which the curve is a cubic."""
    match curve:
        case Piecewise():
            return [curve.breaks]
        case Surface():
            return [curve.x_breaks, curve.z_breaks]
        case LatticeSurface():
            return curve.lattice.axes
        case GroupCurves():
            return [each.breaks for each in curve.functions.pieces]
        case Trended():
            return _breaks(curve.curve)
        case Trend():
            return [np.empty(0)] * len(curve.origin)
    raise cannot("A smoother of your own", "its curve is not made of polynomials.")
