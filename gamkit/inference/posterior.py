"""The joint uncertainty of a fit, as loadings on independent standard normal variables."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.smoothers.curves import Piecewise
from gamkit.smoothers.layout import stacked, wrapped
from gamkit.terms.functions import TermFunction
from gamkit.terms.rows import SmoothColumns
from gamkit.terms.uncertainty import Errors, RandomUncertainty


@dataclass(frozen=True)
class LevelNormals:
    """For a term of many levels, each of which loads on only a few entries of ξ."""

    size: int
    """The length of ξ."""
    n_own: int
    """So many of its first entries stand for other, independent variables in each level.

    Any one row, or one level's curve, can ignore that. Sums over levels, and differences between
    them, cannot."""
    used: tuple[Indices, ...]
    """For each level, the entries that the columns of its loadings refer to."""
    mean: Matrix | None = None
    """If the term is centred over all levels, that mean's loadings on each level's own entries.

    The curves' loadings have entry `n_own` of ξ in their place, as if it were independent of them.
    """

    def centred(self, level: int, loadings: Matrix) -> Matrix:
        """One level's loadings, with its own part in the `mean` allowed for."""
        if self.mean is None:
            return loadings
        used, own, exact = self.used[level], self.mean[level], loadings.copy()
        exact[0, used < self.n_own] -= own[used[used < self.n_own]]
        stand_in = used == self.n_own
        exact[0, stand_in] = -np.sqrt(np.maximum(exact[0, stand_in] ** 2 - own @ own, 0))
        return exact


@dataclass(frozen=True)
class CurveUncertainty:
    """A smooth term's error is (basis(x), bias(x))·loadings·ξ, with these for each level."""

    basis: TermFunction
    loadings: tuple[Matrix, ...]
    narrowing: tuple[Floats, ...]
    """Factors on the rows of `loadings` for pointwise bands. Simultaneous bands do not use them."""
    bias: TermFunction | None = None
    normals: LevelNormals | None = None

    @cached_property
    def _widths(self) -> list[int]:
        """For each level, how many columns of `basis` are left by the narrowing."""
        stop = None if self.bias is None else -1
        return [len(np.trim_zeros(factors[:stop], "b")) for factors in self.narrowing]

    @cached_property
    def pointwise(self) -> tuple[Matrix, ...]:
        """For each level, the narrowed loadings of those columns and of the bias."""
        levels = zip(self.narrowing, self.loadings, self._widths, strict=True)
        last = [] if self.bias is None else [-1]
        return tuple((by[:, None] * own)[[*range(width), *last]] for by, own, width in levels)

    @property
    def joint(self) -> CurveUncertainty:
        """The errors for sums over rows and for draws: close to the Bayesian ones at the fit.

        `loadings` are those of a rougher smoother than the chosen one, and the narrowed ones are
        sampling errors. The Bayesian errors at the chosen smoothness lie between, so these go
        halfway. The allowance for bias is left out: having no sign, it cannot be summed over rows.
        """
        levels = zip(self.narrowing, self.loadings, strict=True)
        stop = None if self.bias is None else -1
        loadings = tuple(((1 + by[:, None]) / 2 * own)[:stop] for by, own in levels)
        narrowing = tuple(np.ones(len(own)) for own in loadings)
        return CurveUncertainty(self.basis, loadings, narrowing, None, self.normals)

    def bias_covariance(self, one: SmoothColumns, other: SmoothColumns) -> Floats:
        """What to add to the covariance that the `pointwise` loadings give two points.

        Those put the bias b(x) on one normal variable, so it would cancel in a difference. It is
        instead b(x)·u(x)·ξ, for the unit vector u(x) along the loadings of `_prior_bias`.
        """
        assert self.bias is not None
        a, b = (self._prior_bias.at(each).loadings for each in (one, other))
        sizes = np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
        if self.normals:
            a[one.level != other.level, : self.normals.n_own] = 0.0
        correlation = np.divide(np.vecdot(a, b), sizes, out=np.ones(len(sizes)), where=sizes > 0)
        return np.asarray(np.abs(self.bias(one) * self.bias(other)) * (correlation - 1))

    def slope_bias_variance(self, columns: SmoothColumns) -> Floats:
        """What `bias_covariance` adds to the variance of the slope: b(x)²·‖u′(x)‖²."""
        assert self.bias is not None
        a, slope = (self._prior_bias.at(columns, order).loadings for order in (0, 1))
        size = np.vecdot(a, a) + 1e-300
        across = np.maximum(np.vecdot(slope, slope) - np.vecdot(a, slope) ** 2 / size, 0)
        return np.asarray(self.bias(columns) ** 2 * across / size)

    @cached_property
    def _prior_bias(self) -> CurveUncertainty:
        """The bias that the prior implies: the Bayesian error less the sampling error."""
        levels = zip(self.narrowing, self.loadings, strict=True)
        excess = tuple((np.sqrt(1 - by**2)[:, None] * own)[:-1] for by, own in levels)
        narrowing = tuple(np.ones(len(own)) for own in excess)
        return CurveUncertainty(self.basis, excess, narrowing, None, self.normals)

    def cubics(self, level: int = 0, *, hold: bool = False) -> Piecewise | None:
        """One level's `basis` as piecewise cubics that hold beyond its range too, if it is such."""
        basis = self.basis
        if basis.low.shape[1] > 1:
            return None
        curve, ends = basis.curves[level], np.append(basis.low[level], basis.high[level])
        if not basis.bounded:
            return None if basis.period is None else curve.cubics(0, basis.domain[1][0, 0])
        pieces = curve.cubics(*ends)
        return (
            None if pieces is None else pieces.with_tails(ends, curve.slope(ends, 0) * (not hold))
        )

    def rotated(self, rotation: Matrix) -> CurveUncertainty:
        return replace(self, loadings=tuple(own @ rotation for own in self.loadings))

    def at(
        self, columns: SmoothColumns, derivative: int = 0, *, hold: bool = False, wide: bool = False
    ) -> Errors:
        x = stacked(wrapped(columns.x, self.basis.period))

        def of_level(level: int, x: Floats) -> Errors:
            width = None if wide else self._widths[level]
            values = [self.basis.of_level(level, x, derivative, hold=hold)[:, :width]]
            if self.bias is not None:
                values.append(self.bias.of_level(level, x, derivative, hold=hold)[:, None])
            return Errors(values, (self.loadings if wide else self.pointwise)[level])

        if columns.level is None:
            errors = of_level(0, x)
        else:
            normals = self.normals
            size = normals.size if normals else self.loadings[0].shape[1]
            errors = Errors([np.zeros((len(x), size))], None)
            for level, rows in columns.by_level():
                at = (rows[:, None], normals.used[level]) if normals else rows
                errors.values[0][at] = of_level(level, x[rows]).loadings
        if columns.multiplier is not None:
            for values in errors.values:
                values *= columns.multiplier[:, None]
        return errors


TermUncertainty: TypeAlias = CurveUncertainty | RandomUncertainty


class Deferred(Sequence[TermUncertainty]):
    """The terms' errors, worked out on first use. A summary needs none of them."""

    def __init__(self, work: Callable[[], Sequence[TermUncertainty]]) -> None:
        self._source: Sequence[TermUncertainty] | Callable[[], Sequence[TermUncertainty]] = work

    @property
    def _terms(self) -> Sequence[TermUncertainty]:
        if callable(source := self._source):
            self._source = source = source()
        return source

    def __getitem__(self, position: Any) -> Any:
        return self._terms[position]

    def __len__(self) -> int:
        return len(self._terms)


@dataclass(frozen=True)
class Posterior:
    """Every estimate's error is a row of loadings times one vector ξ ~ N(0, I)."""

    params: Matrix
    """A row for each column of the parametric design."""
    smooths: Sequence[TermUncertainty]

    def span(self, without: Collection[int] = ()) -> Matrix | None:
        """Orthonormal columns, of which the k-th pointwise loading needs only the first k.

        `None` if there would be as many as there are normal variables, or if levels have their
        own.
        """
        if any(isinstance(each, CurveUncertainty) and each.normals for each in self.smooths):
            return None
        smooths = [each for k, each in enumerate(self.smooths) if k not in without]
        used = [self.params, *(own for smooth in smooths for own in smooth.pointwise)]
        if sum(map(len, used)) >= self.params.shape[1]:
            return None
        return np.asarray(np.linalg.qr(np.vstack(used).T)[0])

    def rotated(self, rotation: Matrix) -> Posterior:
        smooths = tuple(smooth.rotated(rotation) for smooth in self.smooths)
        return Posterior(self.params @ rotation, smooths)

    @property
    def joint(self) -> Posterior:
        return replace(self, smooths=tuple(smooth.joint for smooth in self.smooths))

    @cached_property
    def compact(self) -> Posterior:
        """The same pointwise errors, on their `span`."""
        return self if (span := self.span()) is None else self.rotated(span)
