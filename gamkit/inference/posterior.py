"""The joint uncertainty of a fit, as loadings on independent standard normal variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.engine.functions import TermFunction
from gamkit.engine.rows import ParametricLayout, Rows, SmoothColumns
from gamkit.grid.threads import chunks, in_parallel
from gamkit.smoothers.layout import stacked, wrapped

_CELLS_AT_A_TIME = 2**19
_COLUMNS_AT_A_TIME = 64


class Errors(NamedTuple):
    """At some rows, the errors values·mixing·ξ, plus errors independent of ξ."""

    values: Sequence[Matrix]
    """Blocks of columns, to be set side by side."""
    mixing: Matrix | None
    """`None` for the identity."""
    own_variance: Floats | float = 0.0

    @property
    def loadings(self) -> Matrix:
        return self.values[0] if self.mixing is None else np.hstack(self.values) @ self.mixing


@dataclass(frozen=True)
class CurveUncertainty:
    """A smooth term's error is (basis(x), bias(x))·loadings·ξ, with these for each level."""

    basis: TermFunction
    loadings: tuple[Matrix, ...]
    narrowing: tuple[Floats, ...]
    """Factors on the rows of `loadings`, which a band for the whole curve goes without."""
    bias: TermFunction | None = None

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
            errors = Errors([np.empty((len(x), self.loadings[0].shape[1]))], None)
            for level in range(len(self.loadings)):
                rows = np.flatnonzero(columns.level == level)
                errors.values[0][rows] = of_level(level, x[rows]).loadings
        if columns.multiplier is not None:
            for values in errors.values:
                values *= columns.multiplier[:, None]
        return errors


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
        return Errors([self.loadings[level]], None, self.own_variance[level])


@dataclass(frozen=True)
class Posterior:
    """Every estimate's error is a row of loadings times one vector ξ ~ N(0, I)."""

    params: Matrix
    """A row for each column of the parametric design."""
    smooths: tuple[CurveUncertainty | LevelUncertainty, ...]

    @cached_property
    def _compact(self) -> Posterior:
        """The same pointwise errors, with the k-th loading on only k normal variables."""
        used = [self.params, *(own for smooth in self.smooths for own in smooth.pointwise)]
        if not 0 < sum(map(len, used)) < self.params.shape[1]:
            return self
        rotation = np.linalg.qr(np.vstack(used).T)[0]
        smooths = tuple(smooth.rotated(rotation) for smooth in self.smooths)
        return Posterior(self.params @ rotation, smooths)

    def variance(self, layout: ParametricLayout, rows: Rows, *, hold: bool = False) -> Floats:
        """The variance of η at each row."""
        compact = self._compact
        factors = zip(layout.codings, layout.factor_columns, strict=True)
        by_cell = [coding @ compact.params[columns] for coding, columns in factors]

        def of_chunk(chunk: slice) -> Floats:
            part = rows[chunk]
            cells = zip(by_cell, part.factors, strict=True)
            terms = zip(compact.smooths, part.smooths, strict=True)
            errors = [
                Errors([part.dense.T], compact.params[layout.dense_columns]),
                *(Errors([loadings[codes]], None) for loadings, codes in cells),
                *(smooth.at(columns, hold=hold) for smooth, columns in terms),
            ]
            loadings = _summed(errors)
            independent = sum(each.own_variance for each in errors)
            return np.asarray(np.einsum("ij,ij->i", loadings, loadings) + independent)

        step = max(_CELLS_AT_A_TIME // (compact.params.shape[1] + 1), 256)
        return np.concatenate(in_parallel(of_chunk, chunks(len(rows), step)))


def _summed(errors: Sequence[Errors]) -> Matrix:
    """The loadings of the sum. One product serves all terms, and skips the mixing's empty half."""
    mixed = [(each.values, each.mixing) for each in errors if each.mixing is not None]
    values = np.hstack([block for blocks, _ in mixed for block in blocks])
    mixing = np.vstack([mixing for _, mixing in mixed])
    sizes = np.abs(mixing)
    is_used = sizes > 1e-14 * sizes.max(axis=1, keepdims=True, initial=0)
    loadings = np.empty((len(values), mixing.shape[1]))
    for start in range(0, mixing.shape[1], _COLUMNS_AT_A_TIME):
        columns = slice(start, start + _COLUMNS_AT_A_TIME)
        first = np.flatnonzero(is_used[:, columns].any(axis=1)).min(initial=len(mixing))
        np.matmul(values[:, first:], mixing[first:, columns], out=loadings[:, columns])
    for each in errors:
        if each.mixing is None:
            loadings += each.loadings
    return loadings
