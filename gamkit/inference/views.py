"""Terms grouped for plots and tables, with the points at which to evaluate them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from gamkit.arrays import Floats, Matrix
from gamkit.formula import Predictor
from gamkit.inference.effects import Effect, Estimate, ParametricEffect, SmoothEffect, crossed
from gamkit.smoothers.layout import wrapped
from gamkit.terms.rows import Rows

_SEARCH_POINTS = 1000


@dataclass(frozen=True)
class View(Effect):
    """A term, plus any `others` in some of its predictors, at chosen `points`."""

    main: Effect
    others: tuple[Effect, ...]
    label: str
    predictors: tuple[Predictor, ...]
    points: Sequence[Floats] = ()

    @classmethod
    def of(cls, effect: Effect, effects: Sequence[Effect]) -> View:
        """A term with its margins: `x:g` or `I(x**2)` depends on its coding unless `x` is added."""
        parts = [effect]
        if isinstance(effect, ParametricEffect) and effect.predictors:
            parts = [
                each
                for each in effects
                if isinstance(each, ParametricEffect)
                and set() < set(each.predictors) <= set(effect.predictors)
            ]
        others = tuple(each for each in parts if each is not effect)
        return cls(effect, others, " + ".join(each.label for each in parts), effect.predictors)

    @property
    def numeric(self) -> list[int]:
        return [k for k, each in enumerate(self.predictors) if each.levels is None]

    @property
    def factors(self) -> list[int]:
        return [k for k, each in enumerate(self.predictors) if each.levels is not None]

    @property
    def multiplier(self) -> Predictor | None:
        """The variable whose coefficient this is, if it is a varying coefficient."""
        main = self.main
        return main.term.by if isinstance(main, SmoothEffect) and not main.by_factor else None

    @property
    def is_random(self) -> bool:
        return self.main.is_random

    @property
    def n_level_normals(self) -> int:
        return self.main.n_level_normals

    @property
    def period(self) -> float | None:
        main = self.main
        if not isinstance(main, SmoothEffect):
            return None
        period = main.model.predictor.smooths[main.position].period
        return None if isinstance(period, tuple) else period

    @cached_property
    def is_logarithmic(self) -> bool:
        """Whether this is a transformed column that a linear axis would crowd into a corner."""
        if not (
            isinstance(self.main, SmoothEffect) and self.main.transforms and self.numeric == [0]
        ):
            return False
        low, middle, high = self.main.quantiles(0, np.array([0, 0.5, 1]))
        return bool(low > 0 and high > 10 * middle and not self.predictors[0].is_date)

    def contains(self, other: View) -> bool:
        """Whether `other` is one of this interaction's margins."""
        is_part = any(each is other.main for each in self.others)
        return is_part and len(other.predictors) < len(self.predictors)

    def estimate(self, values: Sequence[Floats], derivative: int = 0) -> Estimate:
        value, loadings, own = self.main.estimate(values, derivative)
        for other in self.others:
            if not derivative or any(each.levels is None for each in other.predictors):
                part = other.estimate(self._values_for(other, values), derivative)
                value, loadings = value + part.value, loadings + part.loadings
        return Estimate(value, loadings, own)

    def own_covariance(
        self, one: Sequence[Floats], other: Sequence[Floats], derivative: int
    ) -> Floats | float:
        return self.main.own_covariance(one, other, derivative)

    def _values_for(self, part: Effect, values: Sequence[Floats]) -> list[Floats]:
        return [values[self.predictors.index(each)] for each in part.predictors]

    def grid(self) -> list[Floats]:
        return list(self.points)

    def marks(self) -> Sequence[Matrix]:
        return self.main.marks()

    def as_a_whole(self) -> Effect:
        return replace(self, main=self.main.as_a_whole())

    def check(self, values: Sequence[Floats]) -> None:
        self.main.check(values)

    def locate(self, rows: Rows) -> list[Floats] | None:
        """The rows' values of the predictors, or `None` if the design does not tell them."""
        main = self.main
        if isinstance(main, SmoothEffect):
            columns = rows.smooths[main.position]
            period = main.model.predictor.smooths[main.position].period
            x = main.in_own_units(wrapped(columns.x, period))
            return x if columns.level is None else [*x, columns.level.astype(float)]
        assert isinstance(main, ParametricEffect)
        sizes = [len(each.levels or ()) for each in self.predictors]
        if main.term.is_categorical:
            factors = [term for term in main.model.spec.parametric_terms if term.is_categorical]
            cells = rows.factors[factors.index(main.term)]
            return [codes.astype(float) for codes in np.unravel_index(cells, sizes)]
        return self._search(main, rows, sizes) if len(self.numeric) < 2 else None

    def _search(self, main: ParametricEffect, rows: Rows, sizes: list[int]) -> list[Floats] | None:
        """Rows hold the columns of `bs(x)` or `log(x)` but not x: find the x that gives them."""
        axes = [np.arange(float(size)) for size in sizes]
        for axis in self.numeric:
            quantiles = main.quantiles(axis, np.linspace(0, 1, _SEARCH_POINTS))
            axes[axis] = np.union1d(
                quantiles, np.linspace(quantiles[0], quantiles[-1], _SEARCH_POINTS)
            )
        points = crossed(axes)
        parts = [each for each in (main, *self.others) if isinstance(each, ParametricEffect)]
        design = np.hstack([each.term.matrix(self._values_for(each, points)) for each in parts])
        spread = np.ptp(design, axis=0) + 1e-300
        tree = KDTree(design / spread)
        # Under x², for one, points that are far apart have the same columns.
        for axis in self.numeric:
            neighbours = points[axis].take(tree.query(design / spread, k=2)[1], mode="clip")
            if np.mean(np.ptp(neighbours, axis=1) > 0.05 * np.ptp(axes[axis])) > 0.05:
                return None
        columns = np.concatenate([each.term.columns for each in parts])
        picker = np.equal.outer(np.arange(len(main.model.spec.column_names)), columns)
        found = tree.query(main.model.predictor.parametric(rows, 1.0 * picker) / spread)[1]
        return [each[found] for each in points]


def outermost(views: Sequence[View]) -> list[View]:
    """The distinct views, without those that are margins of an interaction."""
    kept = [view for view in views if not any(other.contains(view) for other in views)]
    return list({view.label: view for view in kept}.values())


def described(predictor: Predictor, value: float, digits: int = 6) -> str:
    """Such as "age = 52.5", from a predictor's encoded value."""
    shown = predictor.decode(np.array([value]))[0]
    if predictor.is_date:
        shown = str(pd.Timestamp(shown).round("s")).removesuffix(" 00:00:00")
    elif predictor.levels is None:
        shown = f"{shown:.{digits}g}"
    return f"{predictor.name} = {shown}"
