"""The joint uncertainty of a fit, as loadings on independent standard normal variables."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.engine.functions import AdditivePredictor, TermFunction
from gamkit.engine.rows import Rows, SmoothColumns
from gamkit.grid.threads import chunks, in_parallel
from gamkit.smoothers.layout import stacked, wrapped

_CELLS_AT_A_TIME = 2**20


class Errors(NamedTuple):
    """At some rows, the errors values·mixing·ξ, plus errors independent of ξ."""

    values: Matrix
    mixing: Matrix | None
    """`None` for the identity."""
    own_variance: Floats | float = 0.0

    @property
    def loadings(self) -> Matrix:
        return self.values if self.mixing is None else self.values @ self.mixing


@dataclass(frozen=True)
class CurveUncertainty:
    """A smooth term's error is (basis(x), bias(x))·loadings·ξ, with these for each level."""

    basis: TermFunction
    loadings: tuple[Matrix, ...]
    narrowing: tuple[Floats, ...]
    """Factors on the rows of `loadings`, which a band for the whole curve goes without."""
    bias: TermFunction | None = None

    @cached_property
    def pointwise(self) -> tuple[Matrix, ...]:
        """For each level, the narrowed loadings that are not zero."""
        levels = zip(self.narrowing, self.loadings, strict=True)
        return tuple((factors[:, None] * own)[factors > 0] for factors, own in levels)

    def rotated(self, rotation: Matrix) -> CurveUncertainty:
        return replace(self, loadings=tuple(own @ rotation for own in self.loadings))

    def at(
        self, columns: SmoothColumns, derivative: int = 0, *, hold: bool = False, wide: bool = False
    ) -> Errors:
        x = stacked(wrapped(columns.x, self.basis.period))
        functions = [self.basis] if self.bias is None else [self.basis, self.bias]

        def of_level(level: int, x: Floats) -> tuple[Matrix, Matrix]:
            values = [each.of_level(level, x, derivative, hold=hold) for each in functions]
            if wide:
                return np.column_stack(values), self.loadings[level]
            used = np.flatnonzero(self.narrowing[level])
            return np.column_stack(values).take(used, axis=1), self.pointwise[level]

        loadings: Matrix | None
        if columns.level is None:
            values, loadings = of_level(0, x)
        else:
            values, loadings = np.empty((len(x), self.loadings[0].shape[1])), None
            for level in range(len(self.loadings)):
                rows = np.flatnonzero(columns.level == level)
                values[rows] = np.matmul(*of_level(level, x[rows]))
        if columns.multiplier is not None:
            values *= columns.multiplier[:, None]
        return Errors(values, loadings)


@dataclass(frozen=True)
class LevelUncertainty:
    """A random intercept's error. The last row is for a level that was not in the training data."""

    loadings: Matrix
    own_variance: Floats

    @property
    def pointwise(self) -> tuple[Matrix, ...]:
        return (self.loadings,)

    def rotated(self, rotation: Matrix) -> LevelUncertainty:
        return replace(self, loadings=self.loadings @ rotation)

    def at(
        self, columns: SmoothColumns, derivative: int = 0, *, hold: bool = False, wide: bool = False
    ) -> Errors:
        level = columns.x[0].astype(np.intp)
        return Errors(self.loadings[level], None, self.own_variance[level])


@dataclass(frozen=True)
class Posterior:
    """Every estimate's error is a row of loadings times one vector ξ ~ N(0, I)."""

    params: Matrix
    """A row for each column of the parametric design."""
    smooths: tuple[CurveUncertainty | LevelUncertainty, ...]

    @cached_property
    def _compact(self) -> Posterior:
        """The same pointwise errors, from only as many normal variables as they span."""
        used = [self.params, *(own for smooth in self.smooths for own in smooth.pointwise)]
        if not 0 < sum(map(len, used)) < self.params.shape[1]:
            return self
        rotation = np.linalg.qr(np.vstack(used).T)[0]
        smooths = tuple(smooth.rotated(rotation) for smooth in self.smooths)
        return Posterior(self.params @ rotation, smooths)

    def variance(self, predictor: AdditivePredictor, rows: Rows, *, hold: bool = False) -> Floats:
        """The variance of η at each row."""
        compact = self._compact

        def of_chunk(chunk: slice) -> Floats:
            part = rows[chunk]
            terms = zip(compact.smooths, part.smooths, strict=True)
            errors = [smooth.at(columns, hold=hold) for smooth, columns in terms]
            loadings = predictor.parametric(part, compact.params)
            loadings += sum(each.values for each in errors if each.mixing is None)
            # One product for all the terms is far quicker than one each.
            if mixed := [(each.values, each.mixing) for each in errors if each.mixing is not None]:
                loadings += np.hstack([v for v, _ in mixed]) @ np.vstack([m for _, m in mixed])
            independent = sum(each.own_variance for each in errors)
            return np.asarray(np.einsum("ij,ij->i", loadings, loadings) + independent)

        step = max(_CELLS_AT_A_TIME // (compact.params.shape[1] + 1), 256)
        return np.concatenate(in_parallel(of_chunk, chunks(len(rows), step)))
