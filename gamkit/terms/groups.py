"""Random terms with several coefficients for each group: slopes, and curves."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.grid.basis import GroupBasis
from gamkit.grid.threads import chunks
from gamkit.smoothers.groups import (
    GroupCurves,
    GroupFunctions,
    GroupOptions,
    RandomCurves,
    RandomSlopes,
)
from gamkit.smoothers.layout import Layout
from gamkit.smoothers.nodes import Nodes
from gamkit.terms.base import TermSpec
from gamkit.terms.functions import TermFunction
from gamkit.terms.random import RandomTerm, VarianceComponents
from gamkit.terms.rows import SmoothColumns
from gamkit.terms.uncertainty import CoefficientErrors, Errors, RandomUncertainty

_ROWS_IN_CACHE = 2**13
_LARGEST_REGRESSION = 1e3
"""The bound on the regression of one standardised coefficient on another."""
_NEGLIGIBLE = 1e-4
"""A variance counts as zero at this share of the sampling variance of a group's mean."""


@dataclass(frozen=True)
class GroupUncertainty(RandomUncertainty):
    """The errors of each group's coefficients in turn, and last those of an unseen group's."""

    functions: GroupFunctions
    own_loadings: Matrix
    """The loadings on normal variables that belong to one group alone, one for each function."""

    def design(self, columns: SmoothColumns, derivative: int = 0, *, hold: bool = False) -> Any:
        """The sparse matrix from the coefficients to the rows."""
        *numeric, group = columns.x
        count = len(self.loadings) // len(self.functions)
        values = self.functions(numeric, derivative, hold=hold)
        return GroupBasis.of(group % count, count, values).sparse()

    def at(
        self, columns: SmoothColumns, derivative: int = 0, *, hold: bool = False, wide: bool = False
    ) -> Errors:
        design = self.design(columns, derivative, hold=hold)
        own = design @ self.own_loadings
        return Errors([design @ self.loadings], None, np.vecdot(own, own))

    def own_covariance(self, one: SmoothColumns, other: SmoothColumns, derivative: int) -> Floats:
        first, second = (self.design(each, derivative) @ self.own_loadings for each in (one, other))
        return np.asarray(np.vecdot(first, second) * (one.x[-1] == other.x[-1]))

    def suits(self, n_levels: Sequence[int]) -> bool:
        width = len(self.functions)
        shape = (n_levels[-1] + 1) * width, width
        is_whole = len(self.loadings) == shape[0] and self.own_loadings.shape == shape
        return is_whole and len(self.functions.pieces) == len(n_levels) - 1


@dataclass(frozen=True, eq=False)
class GroupTerm(RandomTerm):
    """The groups are independent and alike, so P repeats one block down its diagonal.

    The first parameters are log precisions, of functions with a mean square of 1.
    """

    is_linear: ClassVar[bool] = False
    """Whether the functions are lines, which hold beyond the range of the data too."""

    @staticmethod
    def functions_for(spec: TermSpec, layout: Layout) -> GroupFunctions:
        assert isinstance(spec.smoother, GroupOptions)
        return spec.smoother.functions(layout.histograms)

    @abstractmethod
    def block(self, parameters: Floats) -> tuple[Matrix, Floats]:
        """One group's precision matrix, and its derivative in each parameter."""

    @property
    def block_pattern(self) -> tuple[Indices, Indices]:
        return np.arange(self.width), np.arange(self.width)

    @property
    def n_parameters(self) -> int:
        return len(self.tested)

    @classmethod
    def placed(cls, spec: TermSpec, layout: Layout, columns: SmoothColumns) -> GroupBasis:
        *numeric, group = columns.x
        functions = cls.functions_for(spec, layout)
        values = np.empty((len(group), len(functions)), order="F")  # As the basis holds them.
        for rows in chunks(len(group), _ROWS_IN_CACHE):
            values[rows] = functions([x[rows] for x in numeric])
        return GroupBasis.of(group, round(layout.high[-1]) + 1, values)

    @cached_property
    def functions(self) -> GroupFunctions:
        return self.functions_for(self.spec, self.layout)

    @property
    def width(self) -> int:
        return len(self.functions)

    @property
    def n_groups(self) -> int:
        return self.size // self.width

    @cached_property
    def nodes(self) -> tuple[Nodes]:
        return (self.layout.nodes(self.layout.histograms[-1].counts),)

    @cached_property
    def pattern(self) -> tuple[Indices, Indices]:
        return self._repeated(*self.block_pattern)

    def _repeated(self, rows: Indices, columns: Indices) -> tuple[Indices, Indices]:
        starts = np.arange(0, self.size, self.width)[:, None]
        return (starts + rows).ravel(), (starts + columns).ravel()

    def precision(self, parameters: Floats) -> tuple[Floats, Matrix]:
        (block, derivatives), (rows, columns) = self.block(parameters), self.block_pattern
        own = block[rows, columns], derivatives[:, rows, columns]
        return np.tile(own[0], self.n_groups), np.tile(own[1], self.n_groups)

    def start(self, weights: Floats) -> Floats:
        """As much variance as one row has, and no correlation."""
        parameters = np.zeros(self.n_parameters)
        parameters[self.tested] = np.log(weights.sum() / self.width / self.nodes[0].n_rows)
        return parameters

    def bounds(self, weights: Floats) -> Matrix:
        bounds = np.outer([-_LARGEST_REGRESSION, _LARGEST_REGRESSION], np.ones(self.n_parameters))
        bounds[:, self.tested] = np.log([[1e-9 * weights.mean()], [1e6 * weights.mean()]])
        return bounds

    def fitted(self, values: Floats, parameters: Floats) -> TermFunction:
        coefficients = np.pad(values.reshape(-1, self.width), ((0, 1), (0, 0)))
        low, high = self.layout.low, self.layout.high
        low[-1] = -1
        if period := self.functions.period:
            low[0], high[0] = 0, period
        curve, cycle = GroupCurves(self.functions, coefficients), self.spec.smoother.cycle
        return TermFunction((curve,), low[None], high[None], cycle, bounded=not self.is_linear)

    def values_of(self, function: TermFunction) -> Floats:
        (curve,) = function.curves
        assert isinstance(curve, GroupCurves)
        return curve.coefficients[:-1].ravel()

    def uncertainty(self, errors: CoefficientErrors, parameters: Floats) -> GroupUncertainty:
        width, (rows, columns) = self.width, np.tril_indices(self.width)
        own = errors.own_covariance(*self._repeated(rows, columns)).reshape(self.n_groups, -1)
        blocks = np.zeros((self.n_groups + 1, width, width))
        blocks[:-1, rows, columns] = own
        blocks[-1] = errors.scale * np.linalg.inv(self.block(parameters)[0])
        diagonals = np.einsum("gii->gi", blocks)
        diagonals += 1e-9 * diagonals + 1e-290
        loadings = np.pad(errors.loadings, ((0, width), (0, 0)))
        return GroupUncertainty(
            loadings, self.functions, np.linalg.cholesky(blocks).reshape(-1, width)
        )


@dataclass(frozen=True, eq=False)
class Slopes(GroupTerm):
    """The block is TᵀDT, for diagonal D and unit lower triangular T.

    Row j of T regresses a coefficient on those before it, and Dⱼ is the precision of what is left.
    The parameters are log D and then T's entries, which are absent if there is no correlation.
    """

    options, is_function, is_linear = RandomSlopes, False, True
    title, null_hypothesis = "random slopes", "all the term's variances are zero"

    @property
    def _options(self) -> RandomSlopes:
        assert isinstance(self.spec.smoother, RandomSlopes)
        return self.spec.smoother

    @property
    def tested(self) -> range:
        return range(self.width)

    @cached_property
    def block_pattern(self) -> tuple[Indices, Indices]:
        """The diagonal, and then what lies below it."""
        below = np.tril_indices(self.width * self._options.correlated, -1)
        return tuple(np.append(np.arange(self.width), each) for each in below)  # type: ignore[return-value]

    @property
    def n_parameters(self) -> int:
        return len(self.block_pattern[0])

    def block(self, parameters: Floats) -> tuple[Matrix, Floats]:
        width = self.width
        rows, columns = (each[width:] for each in self.block_pattern)
        regressions, precisions = np.eye(width), np.exp(parameters[:width])
        regressions[rows, columns] = parameters[width:]
        weighted = precisions[:, None] * regressions
        parts = weighted[:, :, None] * regressions[:, None, :]
        halves = np.eye(width)[columns][:, :, None] * weighted[rows][:, None, :]
        return parts.sum(axis=0), np.concatenate([parts, halves + halves.swapaxes(1, 2)])

    def components(self, parameters: Floats) -> VarianceComponents:
        zeros, slopes = np.zeros((len(self.functions.pieces), 1)), self.spec.names[:-1]
        units = self.functions(list(zeros), derivative=1)[0]
        # From the standardised coefficients to the intercept at x = 0 and the slopes per unit.
        mixing, names = np.diag(units), list(slopes)
        if self._options.intercept:
            mixing[0], names = self.functions(list(zeros))[0], ["Intercept", *slopes]
        covariance = mixing @ np.linalg.inv(self.block(parameters)[0]) @ mixing.T
        deviations = np.sqrt(covariance.diagonal())
        correlations = (covariance / deviations / deviations[:, None]).clip(-1, 1)
        pairs = itertools.combinations(range(self.width * self._options.correlated), 2)
        return VarianceComponents(
            {f"sd({name})": float(each) for name, each in zip(names, deviations, strict=True)},
            {f"corr({names[j]}, {names[k]})": float(correlations[j, k]) for j, k in pairs},
        )

    def is_singular(self, parameters: Floats, weights: Floats) -> bool:
        largest = np.linalg.eigvalsh(self.block(parameters)[0])[-1]
        return bool(_NEGLIGIBLE * largest > weights.mean())


@dataclass(frozen=True, eq=False)
class Curves(GroupTerm):
    """The block is diagonal. The parameters are for the mean, the slope, and all the bends."""

    options, is_function = RandomCurves, False
    title, null_hypothesis = "random curves", "every group's curve is zero"

    @cached_property
    def _shares(self) -> Floats:
        """Each function's share of the variance that its parameter gives."""
        assert isinstance(self.spec.smoother, RandomCurves)
        bends = self.spec.smoother.basis(self.layout.histograms)[1]
        return np.append(np.ones(self.width - len(bends)), bends)

    @property
    def tested(self) -> range:
        return range(min(self.width, 3 if self.functions.period is None else 2))

    def block(self, parameters: Floats) -> tuple[Matrix, Floats]:
        owners = np.minimum(np.arange(self.width), len(parameters) - 1)
        block = np.diag(np.exp(parameters[owners]) / self._shares)
        return block, block * np.equal.outer(self.tested, owners)[:, None]

    def components(self, parameters: Floats) -> VarianceComponents:
        deviations, names = np.exp(-parameters / 2), ["mean", "nonlinear"]
        if self.functions.period is None:
            names.insert(1, self.spec.names[0])
            deviations[1] *= abs(self.functions([self.layout.low[:1]], derivative=1)[0, 1])
        named = zip(names, deviations, strict=False)
        return VarianceComponents({f"sd({name})": float(each) for name, each in named}, {})

    def alternative(self, weights: Floats) -> Matrix:
        return np.diag(np.tile(np.sqrt(self._shares / weights.mean()), self.n_groups))
