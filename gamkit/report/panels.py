"""The tables behind `plot()`: one for each panel."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from gamkit.arrays import Floats, Mask, Matrix
from gamkit.errors import GamError, GamWarning, warn
from gamkit.inference.effects import Effect, ParametricEffect, SmoothEffect, crossed
from gamkit.inference.fitted import FittedModel
from gamkit.inference.noise_effect import NoiseEffect
from gamkit.inference.partial_effects import partial_effect_table
from gamkit.inference.population import Population
from gamkit.inference.tables import per_row
from gamkit.inference.views import View, described
from gamkit.report.cycles import Cycle
from gamkit.terms.rows import Rows, SmoothColumns

FEW_GROUPS = 6
"""Up to this many random curves are drawn each with its own colour and band."""
_CURVE_POINTS = 300
_SURFACE_POINTS = 70
_AVERAGED_SURFACE_POINTS = 30
"""Averages are drawn at fewer points, since each takes a pass over the rows."""
_SLICES = (0.15, 0.5, 0.85)
_TOO_FAR = {2: 0.1, 3: 0.15}
"""The distance from the nearest data beyond which a surface is blank, with each predictor scaled to
a range of 1."""
_MOST_SERIES, _MOST_NOISE_POINTS = 12, 20_000
_SEPARATED = 30
"""A standard error of a log or logit that only a level with one outcome reaches."""


@dataclass(frozen=True)
class Request:
    """What is asked of one term's panels; see `GAMResults.plot`."""

    alpha: float = 0.05
    simultaneous: bool = False
    derivative: int = 0
    reference: Any = None
    residuals: bool = False
    population: Population | None = None
    """If given, the panels show average predictions over it, on the scale of the mean."""
    se: bool = False


@dataclass(frozen=True)
class Panel:
    """Columns 0, 1, ... of its frames hold the view's predictors, encoded."""

    view: View
    title: str
    request: Request
    table: pd.DataFrame
    """`effect`, `lower`, `upper`, and whether a point is `central` among the data."""
    data: pd.DataFrame
    """Where the data lie."""
    residuals: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Partial residuals, as `effect`."""
    cycle: Cycle | None = None
    """For a curve that is cyclic in dates."""
    common: pd.DataFrame | None = None
    """Beside random slopes or curves, the curve that they share; empty if there is none."""
    is_error: bool = False
    """Whether it shows a surface's standard error, and not the surface."""
    noise: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The curve plus its noise term, as `effect`, for each `series`; tied noise has none."""

    @property
    def is_mean(self) -> bool:
        return self.request.population is not None

    @property
    def is_surface(self) -> bool:
        return len(self.view.numeric) > 1


@dataclass(frozen=True)
class Tabulator:
    model: FittedModel
    view: View
    request: Request
    rows: Rows | None
    """Some training rows, if the model has any."""

    def panels(self) -> list[Panel]:
        view = self.view
        coarse = pd.DataFrame(dict(enumerate(view.main.grid())))
        if not view.numeric:
            return [self._levels(coarse)]
        if isinstance(view.main, NoiseEffect) and view.factors:
            coarse = coarse[coarse[0] < _MOST_SERIES]
        cells = coarse.groupby(view.factors) if view.factors else [((), coarse)]
        groups = [(part, self._marks(part, k)) for k, (_, part) in enumerate(cells)]
        if len(view.numeric) == 1:
            return [self._curves(groups)]
        return [panel for part, marks in groups for panel in self._surfaces(part, marks)]

    def table(self, points: pd.DataFrame) -> pd.DataFrame:
        request = self.request
        values = [points[k].to_numpy() for k in range(len(self.view.predictors))]
        table = partial_effect_table(
            replace(self.view, points=values),
            self.model.df_scale,
            derivative=request.derivative,
            reference=request.reference,
            alpha=request.alpha,
            simultaneous=request.simultaneous,
        )
        if request.population is not None:
            family, linked = self.model.family, table["effect"].to_numpy()
            limits = family.mean_limits(table[["lower", "upper"]].to_numpy(), linked)
            table["se"] *= np.abs(family.mean_slope(linked))
            table = table.assign(effect=family.mean(linked), lower=limits[:, 0], upper=limits[:, 1])
        return points.assign(**{k: table[k].to_numpy() for k in ("effect", "se", "lower", "upper")})

    def _panel(self, table: pd.DataFrame, data: pd.DataFrame) -> Panel:
        view = self.view
        return Panel(
            view,
            view.label,
            self.request,
            table,
            data,
            self._residuals(),
            self._cycle(),
            noise=self._noise(),
        )

    def _noise(self) -> pd.DataFrame:
        request, main = self.request, self.view.main
        is_plain = request.reference is None and not (request.derivative or request.population)
        noise = noise_of(main) if is_plain else None
        if noise is None:
            return pd.DataFrame()
        *groups, x = noise.grid()
        series = groups[0] if groups else np.zeros(len(x))
        shown = np.flatnonzero(series < _MOST_SERIES)
        shown = shown[:: 1 + len(shown) // _MOST_NOISE_POINTS]
        assert isinstance(main, SmoothEffect)
        functions, nodes = self.model.predictor.smooths, tuple(c[shown] for c in (*groups, x))
        effect = functions[main.position](SmoothColumns(nodes[-1:]))
        effect += functions[noise.position](SmoothColumns(nodes))
        table = pd.DataFrame({0: main.in_own_units(nodes[-1:])[0], "effect": effect})
        return table.assign(series=series[shown]) if noise.term.kind == "ar1" else table

    def _cycle(self) -> Cycle | None:
        main, period = self.view.main, self.view.period
        if not (isinstance(main, SmoothEffect) and period and main.predictors[0].is_date):
            return None
        inputs = main.term.arguments[0].expressions[0].inputs.values()
        dates = None if self.rows is None else self.rows.smooths[main.position].x[0]
        typical = None if dates is None else float(np.median(dates))
        return Cycle.of(period, next((each.zone for each in inputs), None), typical)

    def _marks(self, cell: pd.DataFrame, position: int) -> pd.DataFrame:
        """Where the data lie in one cell of the factors; a parametric term's cells are alike."""
        view, marks = self.view, self.view.marks()
        own = marks[min(position, len(marks) - 1)] if marks else np.empty((0, len(view.numeric)))
        return _in_cell(pd.DataFrame(own, columns=view.numeric), cell, view.factors)

    def _levels(self, points: pd.DataFrame) -> Panel:
        table = self.table(points).assign(central=True)
        is_separated = self.model.family.has_boundary and table["se"].max() > _SEPARATED
        is_centred = self.request.reference is None and self.request.population is None
        if is_separated and is_centred and not self.view.is_random:
            # One infinite level would pass its error to all the others through their mean.
            best = points.loc[table["se"].idxmin()]
            named = {p.name: p.decode(best[[k]])[0] for k, p in enumerate(self.view.predictors)}
            return replace(self, request=replace(self.request, reference=named))._levels(points)
        return self._panel(table, pd.DataFrame())

    def _curves(self, groups: Sequence[tuple[pd.DataFrame, pd.DataFrame]]) -> Panel:
        (axis,), curves = self.view.numeric, []
        bases = [cell for cell, _ in groups if self._is_reference(cell)]
        compared = bases[0] if len(bases) == 1 < len(groups) else None
        for cell, marks in groups:
            low, high = cell[axis].min(), cell[axis].max()
            if compared is not None:
                low, high = max(low, compared[axis].min()), min(high, compared[axis].max())
            if cell is compared or low > high:
                continue
            # The marks add points where skewed data crowd.
            spaced = np.geomspace if self.view.is_logarithmic else np.linspace
            x = np.union1d(spaced(low, high, _CURVE_POINTS), marks[axis].clip(low, high))
            inner = np.quantile(marks[axis], [0.02, 0.98], method="nearest").clip(low, high)
            points = pd.DataFrame({axis: x, "central": (inner[0] <= x) & (x <= inner[1])})
            curves.append(_in_cell(points, cell, self.view.factors))
        if not curves:
            raise GamError(f"{self.view.label}: no level overlaps the reference level's range.")
        data = pd.concat([self._data(*group) for group in groups], ignore_index=True)
        return self._panel(self.table(pd.concat(curves, ignore_index=True)), data)

    def _is_reference(self, cell: pd.DataFrame) -> bool:
        """Whether the reference names this cell and nothing else, so that its effect is zero."""
        reference = self.request.reference
        factors = {self.view.predictors[k].name: k for k in self.view.factors}
        if not isinstance(reference, Mapping) or reference.keys() != factors.keys():
            return False
        return all(
            self.view.predictors[k].encode(reference[name])[0] == cell[k].iloc[0]
            for name, k in factors.items()
        )

    def _surfaces(self, cell: pd.DataFrame, marks: pd.DataFrame) -> list[Panel]:
        """Slices along a third predictor; any further ones stay at their medians."""
        if self._is_reference(cell):
            return []
        view, (first, second, *rest) = self.view, self.view.numeric
        count = _SURFACE_POINTS if self.request.population is None else _AVERAGED_SURFACE_POINTS
        sides = [np.linspace(cell[k].min(), cell[k].max(), count) for k in (first, second)]
        plane = pd.DataFrame(dict(zip((first, second), crossed(sides), strict=True)))
        samples = view.main.term.sample if isinstance(view.main, ParametricEffect) else marks
        cuts = [np.unique(np.quantile(samples[k], _SLICES if k == rest[0] else 0.5)) for k in rest]
        data, panels = self._data(cell, marks) if not rest else marks[:0], []
        for cut in itertools.product(*cuts):
            points = _in_cell(plane, cell, view.factors)
            points[rest] = cut
            near = _near(*(each[view.numeric].to_numpy() for each in (points, marks, cell)))
            table = self.table(points[near]).reindex(points.index).fillna(points)
            fixed = (
                described(view.predictors[k], points[k].iloc[0], 4) for k in (*rest, *view.factors)
            )
            title = ", ".join([view.label, *fixed])
            panels.append(Panel(view, title, self.request, table, data))
            if self.request.se:
                panels.append(replace(panels[-1], is_error=True))
        return panels

    def _data(self, cell: pd.DataFrame, marks: pd.DataFrame) -> pd.DataFrame:
        """A smooth's own rows if there are any, since the marks are only an outline."""
        if self.rows is None or isinstance(self.view.main, ParametricEffect):
            return marks
        data = pd.DataFrame(dict(enumerate(self.view.locate(self.rows) or ())))
        factors = self.view.factors
        own = data[(data[factors] == cell[factors].iloc[0]).all(axis=1)]
        # The ends of a curve's range, which a sample of the rows may have missed.
        return pd.concat([own, marks.iloc[[0, -1]]]) if len(self.view.numeric) == 1 else own

    def _residuals(self) -> pd.DataFrame:
        """The effect at each row plus its working residual."""
        if not self.request.residuals or self.rows is None or not takes_residuals(self.view):
            return pd.DataFrame()
        if (located := self.view.locate(self.rows)) is None:
            message = "has no partial residuals, as its columns do not tell where a row lies."
            warn(f"{self.view.label} {message}", GamWarning)
            return pd.DataFrame()
        pointwise = replace(self, request=replace(self.request, simultaneous=False))
        table = pointwise.table(pd.DataFrame(dict(enumerate(located))))
        eta = self.model.predictor(self.rows)
        table["effect"] += per_row("working", self.model.family, self.rows, eta)
        return table


def noise_of(effect: Effect) -> NoiseEffect | None:
    """The noise term that competes with a plain curve, and is drawn with it."""
    if not isinstance(effect, SmoothEffect) or effect.is_random or len(effect.term.variables) > 1:
        return None
    if effect.term.options.get("period") is not None:
        return None
    for position, term in enumerate(effect.model.spec.smooth_terms):
        numeric = tuple(each for each in term.predictors if each.levels is None)
        if term.is_noise and numeric == effect.term.predictors:
            return NoiseEffect(effect.model, effect.derived, position)
    return None


def takes_residuals(view: View) -> bool:
    return len(view.numeric) < 2 and view.multiplier is None and not view.is_random


def _in_cell(points: pd.DataFrame, cell: pd.DataFrame, factors: list[int]) -> pd.DataFrame:
    points = points.copy()
    points[factors] = cell[factors].iloc[0].to_list()
    return points


def _near(points: Matrix, marks: Matrix, box: Matrix) -> Mask:
    if not len(marks):
        return np.ones(len(points), bool)
    spread: Floats = np.ptp(box, axis=0) + 1e-300
    distances = KDTree(marks / spread).query(points / spread)[0]
    return np.asarray(distances <= max(_TOO_FAR[points.shape[1]], distances.min()))
