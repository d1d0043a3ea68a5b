"""Survival curves S(t) = exp(−exp(η)·Λ(t)), for single rows and averaged over rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gamkit import defaults
from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import DataError, ExtrapolationWarning, GamError, LimitError, warn
from gamkit.formula import Design
from gamkit.formula.columns import RowLabels, brief, dates_from_days
from gamkit.formula.tables import read_column
from gamkit.grid.threads import chunks
from gamkit.inference.loadings import Loadings
from gamkit.inference.prediction import critical_value, linear_predictor
from gamkit.inference.tables import wald_pvalues
from gamkit.inference.variance import predictor_variance
from gamkit.survival.baseline import ExactBaseline, SavedBaseline

_MOST_TIMES = 500
_MOST_POINTS = 50_000_000
_CELLS_AT_A_TIME = 2**22


class Group(NamedTuple):
    """Complete rows to average over."""

    design: Design
    strata: Indices
    weights: Floats


class _Stratum(NamedTuple):
    """Some rows, and the parts of their baseline at each time."""

    rows: Indices
    hazard: Floats
    variance: Floats
    loadings: Matrix


@dataclass(frozen=True, eq=False)
class Curves:
    baseline: ExactBaseline | SavedBaseline
    loadings: Loadings
    is_calendar: bool
    """Whether the times are dates."""
    times: Any
    start: Any
    alpha: float

    def of_rows(self, design: Design, strata: Indices) -> pd.DataFrame:
        """`strata` has a number for each of the design's input rows, or −1."""
        times = self._times(strata)
        if len(strata) * len(times) > _MOST_POINTS:
            raise LimitError(
                f"{len(strata):,} rows at {len(times):,} times are over the limit of "
                f"{_MOST_POINTS:,} points. Give fewer times, or use average_survival."
            )
        risks, posterior = self._risks(design), self.loadings.posterior
        variance = predictor_variance(posterior, self.loadings.submodel.spec.layout, design.rows)
        hazard, spread = np.full((2, len(risks), len(times)), np.nan)
        used = strata if design.used is None else strata[design.used]
        for rows, own, own_variance, loadings in self._strata(used, times).values():
            shared = self.loadings.drawn(_some(design, rows), loadings.T, lambda _: 0 * times)
            total = own_variance + (loadings**2).sum(axis=1) - 2 * own * shared
            hazard[rows] = risks[rows, None] * own
            spread[rows] = risks[rows, None] ** 2 * (total + own**2 * variance[rows, None])
        hazard, spread = design.expand(hazard).ravel(), design.expand(spread).ravel()
        labels = {"row": design.index.to_flat_index().repeat(len(times))}
        labels["time"] = np.tile(self._shown(times), len(design.index))
        return pd.DataFrame(labels | self._with_limits(hazard, np.sqrt(np.maximum(spread, 0))))

    def of_average(self, group: Group) -> pd.DataFrame:
        times = self._times(group.strata)
        mean, se = self._combined([group], times, [1.0])
        with np.errstate(all="ignore"):
            limits = self._with_limits(-np.log(np.minimum(mean[0], 1)), se / mean[0])
        return pd.DataFrame({"time": self._shown(times), **limits, "se": se})

    def difference(self, group: Group, reference: Group) -> pd.DataFrame:
        times = self._times(np.append(group.strata, reference.strata))
        (first, second), se = self._combined([group, reference], times, [1.0, -1.0])
        df, estimate = self.loadings.submodel.model.df_scale, first - second
        margin = critical_value(self.alpha, df) * se
        columns = {"estimate": estimate, "se": se, "lower": estimate - margin}
        columns |= {"upper": estimate + margin, "pvalue": wald_pvalues(estimate, se, df)}
        return pd.DataFrame({"time": self._shown(times), **columns})

    def _combined(
        self, groups: Sequence[Group], times: Floats, signs: Sequence[float]
    ) -> tuple[Matrix, Floats]:
        """Each group's mean survival, and the standard error of their sum with these `signs`.

        Σ w·S has the error −Σ w·S·δ(exp(η)·Λ). Groups in one stratum share the error of its Λ.
        """
        means, shared = (
            np.zeros((len(groups), len(times))),
            np.zeros((len(times), self.loadings.size)),
        )
        levels, on_baseline = list[Any](), dict[int, Any]()
        for (design, strata, weights), mean, sign in zip(groups, means, signs, strict=True):
            risks = self._risks(design)
            for stratum, (members, hazard, variance, loadings) in self._strata(
                strata, times
            ).items():
                slope = np.zeros(len(times))
                for chunk in chunks(len(members), _CELLS_AT_A_TIME // len(times)):
                    rows = members[chunk]
                    hazards = np.outer(hazard, risks[rows])
                    shares = weights[rows] / weights.sum() * np.exp(-hazards)
                    mean += shares.sum(axis=1)
                    slope += sign * shares @ risks[rows]
                    gradient = np.nan_to_num(sign * shares * hazards)
                    errors = self.loadings.summed(_some(design, rows), gradient, 0 * rows, 1)
                    shared, levels = shared + errors.shared, levels + errors.own
                shared -= slope[:, None] * loadings
                on_baseline[stratum] = on_baseline.get(stratum, 0) + slope * np.sqrt(variance)
        total = (shared**2).sum(axis=1) + sum(each**2 for each in on_baseline.values())
        if levels:
            places, keys, amounts = map(np.concatenate, zip(*levels, strict=True))
            squares = pd.Series(amounts).groupby([places, keys]).sum() ** 2
            total += np.bincount(squares.index.get_level_values(0), squares, len(times))
        return means, np.sqrt(total)

    def _risks(self, design: Design) -> Floats:
        eta = linear_predictor(self.loadings.submodel.model, design.rows)
        return np.exp(np.minimum(eta - self.baseline.level, 150))

    def _with_limits(self, hazard: Floats, se: Floats) -> dict[str, Floats]:
        """Symmetric in log(−log S), which keeps them between 0 and 1."""
        multiple = critical_value(self.alpha, self.loadings.submodel.model.df_scale)
        factor = np.exp(np.minimum(multiple * se / np.where(hazard > 0, hazard, np.inf), 300))
        parts = {"survival": hazard, "lower": hazard * factor, "upper": hazard / factor}
        return {name: np.exp(-each) for name, each in parts.items()}

    def _strata(self, strata: Indices, times: Floats) -> dict[int, _Stratum]:
        """Nothing is known of a time beyond a stratum's follow-up, so there all is NaN."""
        start = [-np.inf] if self.start is None else self._read(self.start, "start")
        if len(start) > 1 or (times < start[0]).any():
            raise GamError("start must be one time, and none of the times may come before it.")
        members = pd.Series(strata).groupby(strata).indices
        members.pop(-1, None)
        ends = self.baseline.spans[list(members), 1]
        if self.times is not None and times.max() > ends.min(initial=np.inf):
            warn(
                f"Follow-up ends at {self._shown(ends.min(keepdims=True))[0]}"
                f"{' in one stratum' * (len(self.baseline.spans) > 1)}, so later survival is NaN.",
                ExtrapolationWarning,
            )
        found = self.baseline.at(dict.fromkeys(members, np.append(start, times)))
        parts = {}
        for (stratum, rows), end in zip(members.items(), ends, strict=True):
            since = found[stratum][1:] - found[stratum][0]
            since[times > end, :2] = np.nan
            parts[stratum] = _Stratum(rows, since[:, 0], np.abs(since[:, 1]), since[:, 2:])
        return parts

    def _times(self, strata: Indices) -> Floats:
        """By default from the beginning to the end of follow-up, by way of the event times."""
        present = np.unique(strata[strata >= 0])
        spans = self.baseline.spans[present]
        if np.isnan(spans).any():
            names = self.loadings.submodel.whole.spec.strata
            first = present[np.isnan(spans[:, 0])][0]
            which = f"the stratum {brief(names.levels[first])}" if names and names.levels else "it"
            raise GamError(
                f"The file holds no survival curve for {which}, which had fewer than "
                f"{defaults.EVENTS_PER_SAVED_PERIOD} events. Use the original fit, or pickle."
            )
        if self.times is not None:
            return self._read(self.times, "times")
        if not len(present):
            raise DataError("No row has a stratum, so there are no times to choose. Give some.")
        first = spans[:, 0].min() if self.start is None else self._read(self.start, "start")[0]
        times = np.unique(np.concatenate([spans[:, 1], *map(self.baseline.times, present)]))
        times = np.append(first, times[times > first])
        return np.asarray(times[np.unique(np.linspace(0, len(times) - 1, _MOST_TIMES).astype(int))])

    def _read(self, given: Any, name: str) -> Floats:
        column = read_column(given, name)
        column = column.as_dates() if self.is_calendar else column.as_numbers()
        if column.missing is not None or column.values.ndim > 1 or not len(column.values):
            raise DataError(f"{name} must be a list of times, none of them missing.")
        return column.finite_floats()

    def _shown(self, times: Floats) -> Any:
        return dates_from_days(times) if self.is_calendar else times


def _some(design: Design, rows: Indices) -> Design:
    """Some of the used rows."""
    if len(rows) == len(design.rows):
        return design
    labels = RowLabels(pd.RangeIndex(len(rows)))
    columns = {name: each.take(rows, labels) for name, each in design.columns.items()}
    return replace(design, rows=design.rows[rows], index=labels.index, used=None, columns=columns)
