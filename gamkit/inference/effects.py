"""Partial effects: one term along its predictors, with intervals, contrasts and derivatives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError
from gamkit.formula import ParametricTerm, Predictor, SmoothTerm
from gamkit.inference.fitted import Derived, FittedModel
from gamkit.inference.posterior import CurveUncertainty, LevelNormals
from gamkit.inference.prediction import check_range
from gamkit.inference.transformed import Transform
from gamkit.terms.rows import SmoothColumns
from gamkit.terms.uncertainty import RandomUncertainty

_GRID_POINTS = {0: 1, 1: 200, 2: 40, 3: 12}
_GROUP_GRID_POINTS = 30


class Estimate(NamedTuple):
    value: Floats
    loadings: Matrix
    own_variance: Floats | float = 0.0

    @property
    def se(self) -> Floats:
        shared = np.einsum("ij,ij->i", self.loadings, self.loadings)
        return np.asarray(np.sqrt(shared + self.own_variance))


class Effect(ABC):
    """A term as a function of its predictors' encoded values."""

    label: str
    predictors: tuple[Predictor, ...]

    @abstractmethod
    def estimate(self, values: Sequence[Floats], derivative: int = 0) -> Estimate: ...

    @abstractmethod
    def grid(self) -> list[Floats]:
        """Points that cover the training data: a vector for each predictor."""

    @abstractmethod
    def marks(self) -> Sequence[Matrix]:
        """Where the data lie along the numeric predictors: points (q, d) for each `by` level."""

    @property
    def is_random(self) -> bool:
        """Whether this is a random or a noise term."""
        return False

    @property
    def n_level_normals(self) -> int:
        """See `LevelNormals.n_own`. If there are any, the last predictor is the level."""
        return 0

    def check(self, values: Sequence[Floats]) -> None:  # noqa: B027
        """Warn of points beyond the training data."""

    def own_covariance(
        self, one: Sequence[Floats], other: Sequence[Floats], derivative: int
    ) -> Floats | float:
        """The part of the errors' covariance at pairs of points that their loadings do not give."""
        return 0.0

    def as_a_whole(self) -> Effect:
        """The effect with the errors that a simultaneous band needs."""
        return self

    def along_columns(self, *, invertible: bool = True) -> Effect:
        """The effect along x instead of log(x); by default only if x's range is known."""
        return self

    def with_indicators(self, named: Mapping[str, Any]) -> Effect:
        """The effect with its 0/1 numbers as factors, unless `named` gives them other values."""
        return self

    def quantiles(self, position: int, shares: Floats) -> Floats:
        """Approximate training quantiles of a numeric predictor, from its rug."""
        values = np.concatenate([each[:, position] for each in self.marks()])
        return np.asarray(np.quantile(values, shares))

    def _require_one_axis(self) -> int:
        numeric = [k for k, each in enumerate(self.predictors) if each.levels is None]
        if len(numeric) != 1:
            raise GamError(f"{self.label}: derivatives are for terms in one numeric predictor.")
        return numeric[0]


def crossed(axes: Sequence[Floats]) -> list[Floats]:
    """Every combination, the first axis fastest."""
    return [mesh.ravel(order="F") for mesh in np.meshgrid(*axes, indexing="ij")]


@dataclass(frozen=True)
class ParametricEffect(Effect):
    model: FittedModel
    derived: Derived
    term: ParametricTerm
    indicators: tuple[Predictor, ...] = ()
    """The numbers that are shown as factors. Their values, 0 and 1, are their levels' numbers."""

    @property
    def label(self) -> str:  # type: ignore[override]
        return self.term.label

    @property
    def predictors(self) -> tuple[Predictor, ...]:  # type: ignore[override]
        own = self.term.predictors
        return tuple(replace(p, levels=(0, 1)) if p in self.indicators else p for p in own)

    def with_indicators(self, named: Mapping[str, Any]) -> Effect:
        indicators = [
            each
            for each, sample in zip(self.term.predictors, self.term.sample, strict=True)
            if {*sample} == {0, 1} and {*np.ravel(named.get(each.name, 0))} <= {0, 1}
        ]
        return replace(self, indicators=tuple(indicators))

    def quantiles(self, position: int, shares: Floats) -> Floats:
        return np.asarray(np.quantile(self.term.sample[position], shares))

    def estimate(self, values: Sequence[Floats], derivative: int = 0) -> Estimate:
        columns = self.term.columns
        design = self._design(values, derivative)
        params = self.derived.analysis.posterior.params
        return Estimate(design @ self.model.predictor.params[columns], design @ params[columns])

    def _design(self, values: Sequence[Floats], derivative: int) -> Matrix:
        if not derivative:
            return self.term.matrix(values) - self.derived.outline.column_means[self.term.columns]
        axis = self._require_one_axis()
        sample = self.term.sample[axis]
        step = np.ptp(sample) * 10.0 ** (derivative - 6.5)
        ahead, behind = list(values), list(values)
        ahead[axis], behind[axis] = values[axis] + step, values[axis] - step
        change = self._design(ahead, derivative - 1) - self._design(behind, derivative - 1)
        return np.asarray(change / (ahead[axis] - behind[axis])[:, None])

    def grid(self) -> list[Floats]:
        if not self.predictors:
            raise GamError(f'{self.label} has no axis to lie along. Use predict(which="terms").')
        size = _GRID_POINTS[min(sum(each.levels is None for each in self.predictors), 3)]
        axes = [
            np.arange(float(len(each.levels or ())))
            if each.levels or not ends
            else np.linspace(*ends, size)
            for each, ends in zip(self.predictors, self.term.ranges, strict=True)
        ]
        return crossed(axes)

    def marks(self) -> Sequence[Matrix]:
        pairs = zip(self.predictors, self.term.sample, strict=True)
        numeric = [sample for each, sample in pairs if each.levels is None and len(sample)]
        return [numeric[0][:, None]] if len(numeric) == 1 else []


@dataclass(frozen=True)
class SmoothEffect(Effect):
    """With a `by` factor, the curves include that factor's own term if the model has one."""

    model: FittedModel
    derived: Derived
    position: int
    wide: bool = False
    transforms: Mapping[int, Transform] = field(default_factory=dict)
    """For the arguments that are measured in the units of their column, by position."""

    @property
    def term(self) -> SmoothTerm:
        return self.model.spec.smooth_terms[self.position]

    @property
    def label(self) -> str:  # type: ignore[override]
        return self.term.label

    @property
    def is_random(self) -> bool:
        return self.model.smooths[self.position].is_random and not self.term.is_missingness

    @property
    def _level_normals(self) -> LevelNormals | None:
        uncertainty = self.derived.analysis.posterior.smooths[self.position]
        return uncertainty.normals if isinstance(uncertainty, CurveUncertainty) else None

    @property
    def n_level_normals(self) -> int:
        return normals.n_own if (normals := self._level_normals) else 0

    @property
    def by_factor(self) -> Predictor | None:
        by = self.term.by
        return by if by is not None and by.levels is not None else None

    @property
    def predictors(self) -> tuple[Predictor, ...]:  # type: ignore[override]
        own = list(self.term.predictors)
        for k, transform in self.transforms.items():
            own[k] = transform.column
        return (*own, self.by_factor) if self.by_factor else tuple(own)

    def as_a_whole(self) -> Effect:
        return replace(self, wide=True)

    def along_columns(self, *, invertible: bool = True) -> Effect:
        low, high = (ends(self._box()[k], axis=0) for k, ends in enumerate((np.min, np.max)))
        sources = [name for each in self.predictors for name in each.variables]
        transforms = {}
        for k, argument in enumerate(self.term.arguments):
            found = Transform.of(argument, low[k], high[k])
            # In s(x, log(x)) the two axes cannot be set apart.
            is_own = found is not None and sources.count(found.column.name) == 1
            if found and is_own and (not invertible or found.is_invertible):
                transforms[k] = found
        return replace(self, transforms=transforms)

    def in_own_units(self, arguments: Sequence[Floats]) -> list[Floats]:
        """The predictors' values, from those of the smoother's arguments."""
        known = self.transforms
        return [known[k].inverse(u) if k in known else u for k, u in enumerate(arguments)]

    def _box(self) -> tuple[Matrix, Matrix]:
        """The least and greatest arguments of each level's curve."""
        return self.model.predictor.smooths[self.position].domain

    def _columns(self, values: Sequence[Floats]) -> SmoothColumns:
        values = [
            self.transforms[k](x) if k in self.transforms else x for k, x in enumerate(values)
        ]
        if self.by_factor:
            return SmoothColumns(tuple(values[:-1]), values[-1].astype(np.uint32))
        return SmoothColumns(tuple(values))

    def check(self, values: Sequence[Floats]) -> None:
        function = self.model.predictor.smooths[self.position]
        check_range([(self.term, function, self._columns(values))], "linear")

    def estimate(self, values: Sequence[Floats], derivative: int = 0) -> Estimate:
        if derivative:
            self._require_one_axis()
        if not (derivative and self.transforms):
            return self._estimate(values, derivative)
        factors = self.transforms[0].chain_rule(values[0], derivative)
        parts = [(a, self._estimate(values, order)) for order, a in enumerate(factors, 1)]
        value = np.sum([a * part.value for a, part in parts], axis=0)
        loadings = np.sum([a[:, None] * part.loadings for a, part in parts], axis=0)
        return Estimate(value, loadings, sum(a**2 * part.own_variance for a, part in parts))

    def _estimate(self, values: Sequence[Floats], derivative: int) -> Estimate:
        """The estimate, with any derivative taken with respect to the smoother's own argument."""
        columns = self._columns(values)
        value = self.model.predictor.smooths[self.position](columns, derivative)
        uncertainty = self.derived.analysis.posterior.smooths[self.position]
        errors = uncertainty.at(columns, derivative, wide=self.wide)
        loadings = errors.loadings
        if not derivative and (means := self._level_means()):
            part = means.estimate([_recoded(values[-1], self.predictors[-1], means.predictors[0])])
            value, loadings = value + part.value, loadings + part.loadings
        if derivative == 1 and (biased := self._with_local_bias):
            return Estimate(value, loadings, biased.slope_bias_variance(columns))
        if not derivative and (normals := self._level_normals) and normals.mean is not None:
            with_mean = np.vecdot(loadings[:, : normals.n_own], normals.mean[columns.level])
            return Estimate(value, loadings, -2 * with_mean)
        return Estimate(value, loadings, errors.own_variance)

    def own_covariance(
        self, one: Sequence[Floats], other: Sequence[Floats], derivative: int
    ) -> Floats | float:
        shared: Floats | float = 0.0
        if not derivative and (errors := self._with_local_bias):
            shared = errors.bias_covariance(self._columns(one), self._columns(other))
        if not derivative and (normals := self._level_normals) and normals.mean is not None:
            # The term's mean cancels in a difference, and so must the allowance for it.
            shared += sum(self._estimate(each, 0).own_variance for each in (one, other)) / 2
        return shared

    @property
    def _with_local_bias(self) -> CurveUncertainty | None:
        """The term's errors, if they are a sampling error plus a local estimate of bias."""
        errors = self.derived.analysis.posterior.smooths[self.position]
        if isinstance(errors, CurveUncertainty) and errors.bias and not self.wide:
            return errors
        return None

    def _level_means(self) -> ParametricEffect | None:
        by = self.by_factor
        for term in self.model.spec.parametric_terms if by else ():
            own = term.predictors[0] if len(term.predictors) == 1 else None
            if (
                by
                and own
                and own.variables == by.variables
                and {*(own.levels or ())} == {*(by.levels or ())}
            ):
                return ParametricEffect(self.model, self.derived, term)
        return None

    def grid(self) -> list[Floats]:
        first = self.predictors[0]
        if first.levels is not None:
            return [np.arange(float(len(first.levels)))]
        size, grids = _GRID_POINTS[len(self.term.predictors)], []
        for level, (low, high) in enumerate(zip(*self._box(), strict=True)):
            axes = [np.linspace(*ends, size) for ends in zip(low, high, strict=True)]
            axes = self.in_own_units(axes)
            grids.append(crossed(axes + [np.array([float(level)])] * bool(self.by_factor)))
        return [np.concatenate(parts) for parts in zip(*grids, strict=True)]

    def marks(self) -> Sequence[Matrix]:
        marks = self.derived.outline.marks[self.position]
        return [np.column_stack(self.in_own_units(list(each.T))) for each in marks]


@dataclass(frozen=True)
class RandomEffect(SmoothEffect):
    """A random term whose own errors are correlated from one point to another."""

    def own_covariance(
        self, one: Sequence[Floats], other: Sequence[Floats], derivative: int
    ) -> Floats:
        uncertainty = self.derived.analysis.posterior.smooths[self.position]
        assert isinstance(uncertainty, RandomUncertainty)
        return uncertainty.own_covariance(self._columns(one), self._columns(other), derivative)


@dataclass(frozen=True)
class GroupEffect(RandomEffect):
    """Random slopes or curves: each group's departure from the rest of the model."""

    def grid(self) -> list[Floats]:
        *ends, _ = zip(*(each[0] for each in self._box()), strict=True)
        size = 2 if self.term.has_lines_by_group else _GROUP_GRID_POINTS
        axes = self.in_own_units([np.linspace(low, high, size) for low, high in ends])
        return crossed([*axes, np.arange(float(len(self.predictors[-1].levels or ())))])


@dataclass(frozen=True)
class FactorInteraction(SmoothEffect):
    """A shrunken interaction, one or both of whose predictors are factors."""

    def grid(self) -> list[Floats]:
        axes = [
            np.arange(high + 1) if each.levels else np.linspace(low, high, _GRID_POINTS[1])
            for each, low, high in zip(self.predictors, *(e[0] for e in self._box()), strict=True)
        ]
        return crossed(self.in_own_units(axes))

    def marks(self) -> Sequence[Matrix]:
        numeric = [each.levels is None for each in self.predictors]
        return [each[:, numeric] for each in super().marks()]

    def quantiles(self, position: int, shares: Floats) -> Floats:
        return super().quantiles(0, shares)


def _recoded(codes: Floats, source: Predictor, target: Predictor) -> Floats:
    return codes if source.levels == target.levels else target.encode(source.decode(codes))


def all_effects(model: FittedModel, derived: Derived) -> list[Effect]:
    """In the formula's order."""
    smooths = iter(range(len(model.spec.smooth_terms)))
    return [
        _kind(term)(model, derived, next(smooths))
        if isinstance(term, SmoothTerm)
        else ParametricEffect(model, derived, term)
        for term in model.spec.terms
    ]


def _kind(term: SmoothTerm) -> type[SmoothEffect]:
    if term.kind == "shrunken" and any(each.levels for each in term.arguments):
        return FactorInteraction
    from gamkit.inference.noise_effect import NoiseEffect

    return NoiseEffect if term.is_noise else GroupEffect if term.is_by_group else SmoothEffect
