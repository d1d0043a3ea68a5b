"""The tables behind a plot of random slopes or curves: the groups around their common curve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.inference.effects import Effect, Estimate, SmoothEffect, crossed
from gamkit.inference.views import View
from gamkit.report.panels import FEW_GROUPS, Panel, Tabulator

_MOST_GROUPS = 60
_POINTS = 100


@dataclass(frozen=True)
class _Along(View):
    """The groups along one numeric predictor, with any others at their medians."""

    axis: int = field(kw_only=True)

    def estimate(self, values: Sequence[Floats], derivative: int = 0) -> Estimate:
        numeric = range(len(self.main.predictors) - 1)
        held = [np.full(len(values[0]), self.main.quantiles(k, np.array(0.5))) for k in numeric]
        held[self.axis] = values[0]
        value, loadings, own = self.main.estimate([*held, values[1]], derivative)
        for other in self.others:
            part = other.estimate(values[:1], derivative)
            value, loadings = value + part.value, loadings + part.loadings
        return Estimate(value, loadings, own)

    def own_covariance(
        self, one: Sequence[Floats], other: Sequence[Floats], derivative: int
    ) -> float:
        """Left out, which can only widen the band of a contrast within a group."""
        return 0.0

    def check(self, values: Sequence[Floats]) -> None:
        pass


def group_panels(tabulator: Tabulator, effects: Sequence[Effect]) -> list[Panel]:
    """A panel for each numeric predictor. If there are many groups, a seeded sample is drawn."""
    main, panels = tabulator.view.main, []
    *numeric, group = main.predictors
    count = len(group.levels or ())
    chosen = np.sort(np.random.default_rng(0).permutation(count)[:_MOST_GROUPS]).astype(float)
    for axis, predictor in enumerate(numeric):
        alike = [each.along_columns() for each in effects if _is_common(each)]
        common = tuple(each for each in alike if each.predictors == (predictor,))
        view = _Along(main, common, main.label, (predictor, group), axis=axis)
        marks = main.marks()[0][:, axis]
        x = np.linspace(marks[0], marks[-1], _POINTS)
        points = pd.DataFrame(dict(enumerate(crossed([x, chosen])))).assign(central=True)
        table, shared = replace(tabulator, view=view).table(points), pd.DataFrame()
        reference = tabulator.request.reference
        if common and reference is None:
            whole = View(common[0], common[1:], main.label, (predictor,))
            shared = replace(tabulator, view=whole).table(pd.DataFrame({0: x}))
        if len(chosen) > FEW_GROUPS:  # Their bands would hide each other.
            table = table.assign(lower=table["effect"], upper=table["effect"])
        title = " + ".join(each.label for each in (*common, main))
        title += f": {len(chosen)} of {count:,} groups" * (count > len(chosen))
        data = pd.DataFrame({0: marks})
        panels.append(Panel(view, title, tabulator.request, table, data, common=shared))
    return panels


def _is_common(effect: Effect) -> bool:
    is_varying = isinstance(effect, SmoothEffect) and effect.term.by is not None
    return not (effect.is_random or is_varying)
