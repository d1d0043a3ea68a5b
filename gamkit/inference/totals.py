"""One partition's part in an average: weighted sums of the mean, or of its slope, and their errors.

With weights w and the mean μ = h(η), the sum Σ w·μ has the error Σ w·h′(η)·δη by the delta method.
Only the terms that read a changed column are evaluated again for each of its values.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gamkit.arrays import Floats, Indices
from gamkit.errors import DataError, GamError, blaming
from gamkit.formula import Design
from gamkit.formula.columns import MICROSECONDS_A_DAY, Column
from gamkit.grid.threads import chunks
from gamkit.inference.fitted import Precomputed
from gamkit.inference.loadings import Keys, Loadings, WeightedErrors
from gamkit.inference.population import Population
from gamkit.inference.prediction import evaluated
from gamkit.inference.submodel import Submodel

_WEIGHTS_AT_A_TIME = 2**22
_STEP = 1e-5
"""The step of a central difference, relative to the scale of x. It balances truncation and rounding
errors."""


@dataclass(frozen=True)
class Totals:
    """Sums, labelled by their group's values of `by` and then by the number of their setting."""

    shared: pd.DataFrame | None = None
    """The columns are Σ w, Σ w·μ, and the latter's loadings. `None` if there were no rows."""
    own: pd.Series | None = None
    """Loadings on random levels' own errors, whose keys are one more level of the index."""
    n_missing: int = 0
    extrapolated: frozenset[str] = frozenset()
    """The terms that were evaluated beyond their training range."""

    def __add__(self, other: Totals) -> Totals:
        return Totals(
            _added([self.shared, other.shared]),
            _added([self.own, other.own]),
            self.n_missing + other.n_missing,
            self.extrapolated | other.extrapolated,
        )


def _added(parts: Sequence[Any]) -> Any:
    """The sum for each label, in the labels' order."""
    if not (present := [part for part in parts if part is not None]):
        return None
    both = pd.concat(present)
    return both.groupby(level=list(range(both.index.nlevels)), observed=True).sum()


class _PerRow(NamedTuple):
    """A quantity in each row, and its derivatives with respect to the parts of η."""

    value: Floats
    by_fixed: Floats
    by_varied: list[tuple[Design, Floats]]


@dataclass(frozen=True)
class Summation:
    """Sums over rows the mean under each of the `settings`, or else its slope along one column."""

    submodel: Submodel
    settings: Sequence[Mapping[str, Any]] = ({},)
    slope_of: str | None = None
    by: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        """The columns that the data must have."""
        needed = [name for name in self.submodel.spec.variables if name not in self.settings[0]]
        return [*needed, *self.by]

    def without_rows(self) -> Summation:
        """A copy without the training rows, to send to Dask's workers."""
        bare = replace(self.submodel, derived=Precomputed.of(self.submodel.derived))
        return replace(self, submodel=bare)

    @cached_property
    def _parts(self) -> tuple[Loadings, Loadings]:
        varied, fixed = self.submodel.split([self.slope_of] if self.slope_of else self.settings[0])
        return Loadings(varied), Loadings(fixed)

    def __call__(self, population: Population) -> Totals:
        first = population.with_values(self.settings[0])
        complete = first.complete(self.submodel.spec, self.by)
        if self.slope_of and (missing := population.columns[self.slope_of].missing) is not None:
            complete &= ~missing
        n_missing, usable = int((~complete).sum()), complete & (population.weights > 0)
        if not usable.any():
            return Totals(n_missing=n_missing)
        if not usable.all():
            population = population.take(np.flatnonzero(usable))
        return replace(self._totals(population), n_missing=n_missing)

    def _totals(self, population: Population) -> Totals:
        (varied, fixed), weights = self._parts, population.weights
        codes, groups = population.groups(self.by)
        design, count = population.design(fixed.submodel.spec), len(groups)
        eta, beyond = self._eta(fixed, design), extrapolated(fixed.submodel, design)
        if self.slope_of:
            beyond |= extrapolated(varied.submodel, self._varied_design(population))
        values = np.zeros((len(self.settings), count))
        loadings = np.zeros((values.size, fixed.size))
        own: list[tuple[Indices, Keys, Floats]] = []

        def add(errors: WeightedErrors, setting: int) -> None:
            start = setting * count
            loadings[start : start + len(errors.shared)] += errors.shared
            own.extend((start + rows, keys, entries) for rows, keys, entries in errors.own)

        for batch in chunks(len(self.settings), max(_WEIGHTS_AT_A_TIME // len(population), 2)):
            by_fixed = []
            for setting in range(batch.start, batch.stop):
                changed = population.with_values(self.settings[setting])
                rows = self._slopes(changed, eta) if self.slope_of else self._means(changed, eta)
                values[setting] = np.bincount(codes, weights * rows.value)
                by_fixed.append(weights * rows.by_fixed)
                for part, gradient in rows.by_varied:
                    add(varied.summed(part, (weights * gradient)[None], codes, count), setting)
                    beyond |= set() if self.slope_of else extrapolated(varied.submodel, part)
            add(fixed.summed(design, np.array(by_fixed), codes, count), batch.start)
        numbers, members = np.divmod(np.arange(values.size), count)
        labels = [groups[name].array[members] for name in self.by] + [numbers]
        table = np.column_stack([np.bincount(codes, weights)[members], values.ravel(), loadings])
        shared, entries = pd.DataFrame(table, pd.MultiIndex.from_arrays(labels)), None
        if own:
            places, keys, amounts = map(np.concatenate, zip(*own, strict=True))
            index = pd.MultiIndex.from_arrays([*(each[places] for each in labels), keys])
            entries = pd.Series(amounts, index)
        return Totals(_added([shared]), _added([entries]), extrapolated=frozenset(beyond))

    def _varied_design(self, population: Population) -> Design:
        design = population.design(self._parts[0].submodel.spec)
        if design.used is not None:
            raise DataError("Some rows have a prediction at one value, but none at another.")
        return design

    def _eta(self, part: Loadings, design: Design) -> Floats:
        return evaluated(part.submodel.model, design.rows)

    def _means(self, population: Population, fixed: Floats) -> _PerRow:
        design, family = self._varied_design(population), self.submodel.model.family
        eta = fixed + self._eta(self._parts[0], design)
        gradient = family.mean_slope(eta)
        return _PerRow(family.mean(eta), gradient, [(design, gradient)])

    def _slopes(self, population: Population, fixed: Floats) -> _PerRow:
        """dμ/dx = h′(η)·η′, whose error is h″(η)·η′·δη + h′(η)·δη′."""
        designs, (behind, ahead), width = self._either_side(population, _STEP)
        slope, eta = (ahead - behind) / width, fixed + (ahead + behind) / 2
        self._require_no_jumps(population, designs[0], slope)
        mean_slope = self.submodel.model.family.mean_slope
        first, second = mean_slope(eta), _derivative(mean_slope, eta) * slope
        gradients = second / 2 - first / width, second / 2 + first / width
        return _PerRow(first * slope, second, list(zip(designs, gradients, strict=True)))

    def _either_side(
        self, population: Population, step: float
    ) -> tuple[list[Design], list[Floats], Floats]:
        """The varied terms' designs and η a little below and above each row's x, and the gap."""
        source = self.submodel.inputs[str(self.slope_of)]
        sides = neighbours(source.conform(population.columns[source.column]), step)
        designs = [self._varied_design(population.with_columns({source.column: x})) for x in sides]
        etas = [self._eta(self._parts[0], design) for design in designs]
        return designs, etas, sides[1].floats() - sides[0].floats()

    def _require_no_jumps(self, population: Population, design: Design, slope: Floats) -> None:
        model, advice = self._parts[0].submodel.model, "Give values to compare."
        terms = zip(
            model.spec.smooth_terms, model.predictor.smooths, design.rows.smooths, strict=True
        )
        for term, function, columns in terms:
            is_curve = len(columns.x) == 1 and not term.is_missingness
            if is_curve and self.slope_of in term.predictors[0].variables:
                with blaming(term.label):
                    function(columns[:1], derivative=1)
        if any(self.slope_of in e.columns and not e.is_bare for e in self.submodel.expressions):
            # Across a jump, as in x // 10, a difference quotient halves when its step doubles.
            _, (behind, ahead), width = self._either_side(population, 2 * _STEP)
            if np.abs((ahead - behind) / width - slope).max() > 0.25 * np.abs(slope).max():
                raise GamError(f"The model has jumps in {self.slope_of}, so no slope. {advice}")


def neighbours(column: Column, step: float) -> list[Column]:
    """The column shifted a little down and a little up, for a central difference.

    The steps shrink near zero, where a logarithm or a root is steep.
    """
    x = column.floats()
    spread = float(x.std()) if np.ptp(x) else abs(float(x[0])) or 1.0
    if column.kind in ("date", "duration"):
        days = step * (spread if np.ptp(x) else 1.0)
        gap = np.timedelta64(max(round(days * MICROSECONDS_A_DAY), 1), "us")
        return [replace(column, values=column.values + sign * gap) for sign in (-1, 1)]
    steps = step * np.clip(np.abs(x), 1e-4 * spread, spread)
    return [replace(column, kind="number", values=x + sign * steps) for sign in (-1, 1)]


def _derivative(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    step = _STEP * (np.abs(x) + 1e-4 * np.abs(x).max()) + 1e-100
    return np.asarray((function(x + step) - function(x - step)) / (2 * step))


def extrapolated(submodel: Submodel, design: Design) -> set[str]:
    model = submodel.model
    terms = zip(model.spec.smooth_terms, model.predictor.smooths, design.rows.smooths, strict=True)
    return {term.label for term, function, columns in terms if function.beyond(columns).any()}
