"""The joint uncertainty of a fit, as loadings on independent standard normal variables."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.engine.functions import AdditivePredictor, TermFunction
from gamkit.engine.rows import Rows, SmoothColumns
from gamkit.grid.threads import chunks, in_parallel
from gamkit.smoothers.layout import stacked, wrapped

_CELLS_AT_A_TIME = 2**20


@dataclass(frozen=True)
class CurveUncertainty:
    """A smooth term's error is basis(x)·loadings·ξ, with a basis and loadings for each level."""

    basis: TermFunction
    loadings: tuple[Matrix, ...]

    def at(
        self, columns: SmoothColumns, derivative: int = 0, *, hold: bool = False
    ) -> tuple[Matrix, Floats | float]:
        """The loadings at some rows, and the variance of any error that is independent of ξ."""
        x = stacked(wrapped(columns.x, self.basis.period))
        values = np.empty((len(x), self.loadings[0].shape[1]))
        for level, loadings in enumerate(self.loadings):
            rows = slice(None) if columns.level is None else np.flatnonzero(columns.level == level)
            values[rows] = self.basis.of_level(level, x[rows], derivative, hold=hold) @ loadings
        return (values if columns.multiplier is None else values * columns.multiplier[:, None]), 0.0


@dataclass(frozen=True)
class LevelUncertainty:
    """A random intercept's error. The last row is for a level that was not in the training data."""

    loadings: Matrix
    own_variance: Floats

    def at(
        self, columns: SmoothColumns, derivative: int = 0, *, hold: bool = False
    ) -> tuple[Matrix, Floats | float]:
        level = columns.x[0].astype(np.intp)
        return self.loadings[level], self.own_variance[level]


@dataclass(frozen=True)
class Posterior:
    """Every estimate's error is a row of loadings times one vector ξ ~ N(0, I)."""

    params: Matrix
    """A row for each column of the parametric design."""
    smooths: tuple[CurveUncertainty | LevelUncertainty, ...]

    def variance(self, predictor: AdditivePredictor, rows: Rows, *, hold: bool = False) -> Floats:
        """The variance of η at each row."""

        def of_chunk(chunk: slice) -> Floats:
            part = rows[chunk]
            loadings, independent = predictor.parametric(part, self.params), np.zeros(len(part))
            for smooth, columns in zip(self.smooths, part.smooths, strict=True):
                shared, own = smooth.at(columns, hold=hold)
                loadings += shared
                independent += own
            return np.asarray(np.einsum("ij,ij->i", loadings, loadings) + independent)

        step = max(_CELLS_AT_A_TIME // (self.params.shape[1] + 1), 256)
        return np.concatenate(in_parallel(of_chunk, chunks(len(rows), step)))
