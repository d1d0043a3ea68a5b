"""Every term's effects in one frame, as a paper reports them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.errors import GamError, GamWarning, blaming, require_flag, unknown, warn
from gamkit.formula import Predictor
from gamkit.inference.effects import Effect, ParametricEffect, SmoothEffect, crossed
from gamkit.inference.lookup import in_named_units
from gamkit.inference.noise_effect import NoiseEffect
from gamkit.inference.partial_effects import contrast
from gamkit.inference.prediction import critical_value
from gamkit.inference.tables import wald_pvalues
from gamkit.inference.views import View, described, outermost

_COLUMNS = ["term", "value", "effect", "lower", "upper", "pvalue", "reference"]


def effect_table(
    effects: Sequence[Effect], df: float, at: Any, reference: Any, exponentiate: bool, alpha: float
) -> pd.DataFrame:
    """See `GAMResults.effect_table`. `df` is that of the t distribution."""
    require_flag("exponentiate", exponentiate)
    multiple = critical_value(alpha, df)
    at, reference = _by_name("at", at), _by_name("reference", reference)
    views = _views(effects, at, reference)
    missing = _missing_shares(effects)
    parts = []
    for view in views:
        with blaming(view.label):
            rows = _Rows(view, at, reference, missing)
            parts += [part.assign(term=view.label) for part in rows.parts()]
    if not parts:
        return pd.DataFrame(columns=_COLUMNS)
    table = pd.concat(parts, ignore_index=True)
    value, se = table["effect"].to_numpy(), table["se"].to_numpy()
    results = {"effect": value, "lower": value - multiple * se, "upper": value + multiple * se}
    if exponentiate:
        with np.errstate(over="ignore"):
            results = {name: np.exp(each) for name, each in results.items()}
    return table.assign(**results, pvalue=wald_pvalues(value, se, df))[_COLUMNS]


def _by_name(option: str, given: Any) -> Mapping[str, Any]:
    if not (given is None or isinstance(given, Mapping)):
        raise GamError(f'{option} must be a dict by predictor, such as {{"age": 50}}.')
    return given or {}


def _missing_shares(effects: Sequence[Effect]) -> dict[tuple[str, ...], float]:
    """The share of rows that lack each column, by the marks of its term `missing(x)`."""
    return {
        each.predictors[0].variables: float(np.mean(each.marks()))
        for each in effects
        if isinstance(each, SmoothEffect) and each.term.is_missingness
    }


def _views(
    effects: Sequence[Effect], at: Mapping[str, Any], reference: Mapping[str, Any]
) -> list[View]:
    if axisless := [effect.label for effect in effects if not effect.predictors]:
        warn(f"Not tabulated, having no values to compare: {', '.join(axisless)}.", GamWarning)
    named = {**at, **reference}
    effects = [in_named_units(each, None, named).with_indicators(named) for each in effects]
    effects = [each for each in effects if not isinstance(each, NoiseEffect)]
    views = outermost([View.of(effect, effects) for effect in effects if effect.predictors])
    known = [each.name for view in views for each in view.predictors]
    for name in named:
        if name not in known:
            raise GamError(unknown("predictor", name, dict.fromkeys(known)))
    return [v for v in views if not v.is_random or any(each.name in named for each in v.predictors)]


@dataclass(frozen=True)
class _Rows:
    """One view's rows.

    Each number varies in turn, within each level of the factors, with any other numbers at their
    reference. Then the factors vary together, with all numbers at their reference.
    """

    view: View
    at: Mapping[str, Any]
    reference: Mapping[str, Any]
    missing: Mapping[tuple[str, ...], float]

    def parts(self) -> Iterator[pd.DataFrame]:
        view, positions = self.view, range(len(self.view.predictors))
        if self._is_line():
            yield self._per_unit()
            return
        values, bases = ([own(k) for k in positions] for own in (self._values, self._base))
        held = {k: bases[k] for k in view.numeric}
        for axis in view.numeric:
            order = [axis, *(k for k in positions if k != axis)]
            grid = crossed([held[k] if k in held and k != axis else values[k] for k in order])
            points = [grid[order.index(k)] for k in positions]
            # A varying coefficient is an effect already, of one unit of its multiplier.
            is_own = view.multiplier and view.predictors[axis].name not in self.reference
            yield self._compare(points, {} if is_own else held)
        if view.factors:
            points = crossed([held.get(k, values[k]) for k in positions])
            yield self._compare(points, {k: bases[k] for k in view.factors})

    def _is_line(self) -> bool:
        """Whether the term is linear in one number, so that its coefficient is its whole effect."""
        main, first = self.view.main, self.view.predictors[0]
        if not isinstance(main, ParametricEffect) or self.view.others or self.view.factors:
            return False
        is_plain = len(main.term.variables) == 1 and main.term.variables[0].expressions[0].is_bare
        return is_plain and first.name not in self.at and first.name not in self.reference

    def _per_unit(self) -> pd.DataFrame:
        row = self._compare([np.ones(1)], {0: np.zeros(1)})
        unit = "day" if self.view.predictors[0].is_date else "unit"
        return row.assign(value=pd.Series([f"per {unit}"], dtype=object), reference=None)

    def _values(self, position: int) -> Floats:
        predictor = self.view.predictors[position]
        if predictor.name in self.at:
            if not len(values := predictor.encode(self.at[predictor.name])):
                raise GamError(f"at has no values of {predictor.name}.")
            return values
        if predictor.levels is not None:
            return np.arange(float(len(predictor.levels)))
        quartiles = self._quartiles(position)
        # Where most rows share one value, the quartiles would only repeat the reference.
        return np.unique(quartiles[1:-1] if np.ptp(quartiles[1:-1]) else quartiles)

    def _base(self, position: int) -> Floats:
        predictor = self.view.predictors[position]
        if predictor.name in self.reference:
            if len(base := predictor.encode(self.reference[predictor.name])) != 1:
                raise GamError(f"reference must be a single value of {predictor.name}.")
            return base
        if predictor.levels is None:
            return self._quartiles(position)[2:3]
        return np.array([self._baseline(predictor)])

    def _baseline(self, factor: Predictor) -> float:
        """The level that the factor's own coefficients are measured from, or else the first."""
        for part in (self.view.main, *self.view.others):
            is_own = isinstance(part, ParametricEffect) and part.term.predictors == (factor,)
            if isinstance(part, ParametricEffect) and is_own:
                return float(np.argmin(part.term.cell_coding().any(axis=1)))
        return 0.0

    def _quartiles(self, position: int) -> Floats:
        """The least value, the quartiles to three digits of their spread, and the greatest."""
        # A curve's marks count missing values at the median, so the quartiles lie further out.
        is_curve = isinstance(self.view.main, SmoothEffect) and len(self.view.numeric) == 1
        missing = self.missing.get(self.view.predictors[position].variables, 0.0)
        quarter = (1 - missing * is_curve) / 4
        values = self.view.main.quantiles(position, np.array([0, quarter, 0.5, 1 - quarter, 1]))
        if spread := float(np.ptp(values[1:-1])):
            digits = 2 - math.floor(math.log10(spread))
            is_daily = self.view.predictors[position].is_date and spread > 4
            values[1:-1] = values[1:-1].round(0 if is_daily else digits).clip(*values[[0, -1]])
        return values

    def _compare(self, points: Sequence[Floats], fixed: Mapping[int, Floats]) -> pd.DataFrame:
        view = replace(self.view, points=points)
        bases = [np.broadcast_to(fixed.get(k, each), len(each)) for k, each in enumerate(points)]
        view.check([np.append(*both) for both in zip(points, bases, strict=True)])
        estimate = contrast(view, points, fixed, 0)
        columns = {
            "value": self._labels(points),
            "reference": self._labels(bases) if fixed else None,
        }
        table = pd.DataFrame(columns, dtype=object)
        if multiplier := view.multiplier:
            table["value"] = [
                f"per unit of {multiplier.name}, at {each}" for each in self._texts(points)
            ]
        return table.assign(effect=estimate.value, se=estimate.se)

    def _labels(self, points: Sequence[Floats]) -> list[Any]:
        """The values themselves for one predictor, and text for several."""
        if len(points) > 1:
            return self._texts(points)
        return list(pd.Series(self.view.predictors[0].decode(points[0])))

    def _texts(self, points: Sequence[Floats]) -> list[str]:
        predictors = self.view.predictors
        return [", ".join(map(described, predictors, row)) for row in zip(*points, strict=True)]
