"""A smooth's argument as a function of the one column that it is made from, as in s(log(x))."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.errors import GamError
from gamkit.formula import Predictor
from gamkit.formula.columns import RowLabels
from gamkit.formula.expressions import Expression
from gamkit.formula.tables import read_column
from gamkit.formula.terms import AxisValues, Variable

_BISECTIONS = 70
_STENCILS = np.array([[1, -8, 0, 8, -1], [-1, 16, -30, 16, -1], [-6, 12, 0, -12, 6]]) / 12
"""Five-point central differences for the first three derivatives."""


@dataclass(frozen=True)
class Transform:
    """u = g(x), where u ran from `low` to `high` in training."""

    variable: Variable
    low: float
    high: float

    @classmethod
    def of(cls, variable: Variable, low: float, high: float) -> Transform | None:
        """`None` unless the variable is an expression in a single column of numbers or dates."""
        expression, *others = variable.expressions
        kinds = [each.kind for each in expression.inputs.values()]
        is_derived = not (others or expression.is_bare) and variable.levels is None
        return cls(variable, low, high) if is_derived and kinds in (["number"], ["date"]) else None

    @property
    def _expression(self) -> Expression:
        return self.variable.expressions[0]

    @cached_property
    def column(self) -> Predictor:
        (source,) = self._expression.inputs.values()
        return Predictor(source.column, (source.column,), is_date=source.kind == "date")

    def __call__(self, x: Floats) -> Floats:
        values = {self._expression.text: self._expression.evaluate(self._data(x))}
        return np.asarray(self.variable.read(values), dtype=np.float64)

    def _data(self, x: Floats) -> AxisValues:
        (source,), rows = self._expression.inputs.values(), RowLabels(pd.RangeIndex(len(x)))
        column = read_column(self.column.decode(x), source.column, rows)
        return AxisValues(rows, {source.column: replace(column, zone=source.zone)})

    def _where_defined(self, x: Floats) -> Floats:
        """g(x), with NaN in place of an error where g is not defined."""
        values = read_column(self._expression.run(self._data(x)), self._expression.text).floats()
        return np.where(np.isfinite(values), values, np.nan)

    @property
    def is_invertible(self) -> bool:
        return self._table is not None

    @cached_property
    def _table(self) -> tuple[Floats, Floats] | None:
        """Some x and g(x), in rising order of g, if just one stretch of x gives the range of u.

        A saved model knows the range of u alone, so that of x is found by a search.
        """
        if self.column.is_date or not self._expression.is_plain:
            return None
        sizes = np.geomspace(1e-30, 1e30, 6001)
        x = np.concatenate([-sizes[::-1], [0.0], sizes])
        u = self._where_defined(x)
        rises, reached = np.sign(np.diff(u)), np.clip(u, self.low, self.high)
        # Across a pole, as in 1/(x + 1), g leaps over the range without taking its values.
        leaps = (rises * np.roll(rises, 1) < 0) & (rises * np.roll(rises, -1) < 0)
        (steps,) = np.nonzero((np.abs(np.diff(reached)) > 0) & ~leaps)
        if not len(steps):
            return None
        own = slice(steps[0], steps[-1] + 2)
        direction = int(rises[steps[0]])
        is_monotone = (direction * rises[steps[0] : steps[-1] + 1] >= 0).all()
        covers = np.ptp(reached[own]) >= (self.high - self.low) * (1 - 1e-9)
        return (x[own][::direction], u[own][::direction]) if is_monotone and covers else None

    def inverse(self, u: Floats) -> Floats:
        """The x at which g takes these values, by bisection.

        It is rounded to 13 digits, so that whole numbers come back whole.
        """
        if self._table is None:
            name, text = self.column.name, self._expression.text
            raise GamError(f"{text} does not tell the range of {name}. Give its values in at.")
        x, known = self._table
        right = np.clip(np.searchsorted(known, u), 1, len(x) - 1)
        below, above = x[right - 1], x[right]
        for _ in range(_BISECTIONS):
            middle = (below + above) / 2
            is_short = self._where_defined(middle) < u
            below, above = np.where(is_short, middle, below), np.where(is_short, above, middle)
        above[self._where_defined(np.zeros(1)) == u] = 0.0
        return np.array([float(f"{value:.13g}") for value in above])

    def chain_rule(self, x: Floats, order: int) -> list[Floats]:
        """The aₖ in (f∘g)⁽ᵒʳᵈᵉʳ⁾ = Σₖ aₖ·f⁽ᵏ⁾(g), for k from 1 (Faà di Bruno's formula)."""
        first, second, third = self._derivatives(x)
        return [[first], [second, first**2], [third, 3 * first * second, first**3]][order - 1]

    def _derivatives(self, x: Floats) -> Floats:
        """The derivatives of g, by finite differences.

        Each point's step shrinks until g is defined, and changes little, across the stencil.
        """
        if self.column.is_date:
            raise GamError(f"For slopes along {self._expression.text}, name the term by its text.")
        step, offsets = np.maximum(np.abs(x), 1) / 256, np.arange(-2, 3)[:, None]
        for _ in range(40):
            values = self._where_defined((x + offsets * step).ravel()).reshape(5, -1)
            is_small = np.ptp(values, axis=0) < 0.005 * (self.high - self.low)
            if is_small.all():
                break
            step = np.where(is_small, step, step / 4)
        return np.asarray(_STENCILS @ (values - values[2]) / step ** np.arange(1, 4)[:, None])
