"""Average predictions along a term's columns, in the form that the plots take."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.errors import ExtrapolationWarning, GamError, GamWarning, muting, warn
from gamkit.formula import Predictor
from gamkit.formula.columns import in_zone
from gamkit.inference.averages import Averages
from gamkit.inference.effects import Effect, Estimate, SmoothEffect
from gamkit.inference.population import Population
from gamkit.inference.submodel import Submodel
from gamkit.inference.totals import Summation
from gamkit.inference.views import View

_MOST_ROWS = 20_000
_POINTS_AT_A_TIME = 100


@dataclass(frozen=True)
class AverageView(View):
    """The link of the mean prediction, when every row is given a point's values."""

    submodel: Submodel = field(kw_only=True)
    population: Population = field(kw_only=True)
    summation: Callable[[Any], Summation] = field(kw_only=True)

    @property
    def multiplier(self) -> None:
        return None

    def as_a_whole(self) -> Effect:
        return self

    def estimate(self, values: Sequence[Floats], derivative: int = 0) -> Estimate:
        columns = map(self._as_data, self.predictors, values)
        names = [each.name for each in self.predictors]
        settings = [dict(zip(names, point, strict=True)) for point in zip(*columns, strict=True)]
        parts = []
        # A panel spans its column's data, though perhaps not each level's. A cycle's may lie apart.
        with muting([] if self.period else [ExtrapolationWarning]):
            for start in range(0, len(settings), _POINTS_AT_A_TIME):
                summation = self.summation(settings[start : start + _POINTS_AT_A_TIME])
                averages = Averages.of(summation, lambda each: each(self.population))
                parts.append(averages.on_link_scale(self.submodel.model.family))
        return Estimate(*map(np.concatenate, zip(*parts, strict=True)))

    def _as_data(self, predictor: Predictor, values: Floats) -> list[Any]:
        source, decoded = self.submodel.inputs[predictor.name], predictor.decode(values)
        if predictor.levels is None and source.kind == "duration":
            return list(pd.to_timedelta(decoded, "D"))
        return list(in_zone(decoded, source.zone) if predictor.is_date else decoded)


def average_views(
    views: Sequence[View],
    submodel: Submodel,
    population: Population,
    summation: Callable[[Any], Summation],
    *,
    are_named: bool,
) -> list[View]:
    """A view for each set of columns. Large data are averaged over a seeded sample of rows."""
    if len(population) > _MOST_ROWS:
        chosen = np.random.default_rng(0).choice(len(population), _MOST_ROWS, replace=False)
        population = population.take(np.sort(chosen))
    population = population.complete_cases(submodel.spec)
    found: dict[frozenset[str], View] = {}
    for view in views:
        names = [each.name for each in view.predictors]
        is_missingness = isinstance(view.main, SmoothEffect) and view.main.term.is_missingness
        if (view.is_random or is_missingness) and not are_named:
            continue
        if any(each.variables != (each.name,) for each in view.predictors):
            message = f"{view.label} has no average to draw, as its axis is not a column."
            if are_named:
                raise GamError(message + " Use average_prediction.")
            warn(message, GamWarning)
        # Beside a trend or a longer cycle in the same column, a cycle is drawn as part of that.
        elif (key := frozenset(names)) not in found or _reach(view) > _reach(found[key]):
            own = view.main, view.others, ", ".join(names), view.predictors
            found[key] = AverageView(
                *own, submodel=submodel, population=population, summation=summation
            )
    return list(found.values())


def _reach(view: View) -> float:
    return view.period or math.inf
