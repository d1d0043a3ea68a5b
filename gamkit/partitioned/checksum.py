"""A checksum of a Dask frame's rows, to detect a frame that changes between passes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats, Matrix
from gamkit.errors import DataError
from gamkit.formula import Design

_ROUNDING = 1e-9
"""The relative tolerance. A frame that is computed from sums may round differently each time."""


@dataclass(frozen=True)
class Checksum:
    """Sums that depend on the rows but not on their order, which a shuffle does not keep."""

    n_rows: int
    sums: Matrix
    """For each column c of the design, with the response y first: Σc, Σcy and Σc²."""
    ends: pd.Index | None
    """The first and last labels, provided that the labels rise throughout."""

    @classmethod
    def of(cls, design: Design) -> Checksum:
        rows, index = design.rows, design.index
        own = [each for s in rows.smooths for each in (*s.x, s.level, s.multiplier)]
        columns = [rows.y, *rows.dense, *rows.factors, *own, rows.offset, rows.weights]
        columns.append(rows.clusters)
        sums = np.array([_sums(each, rows.y) for each in columns if each is not None])
        return cls(len(rows), sums, _ends(index))

    def __add__(self, later: Checksum) -> Checksum:
        first, second = self.ends, later.ends
        ends = None if first is None or second is None else _ends(first.append(second))
        return Checksum(self.n_rows + later.n_rows, self.sums + later.sums, ends)

    def check_same(self, later: Checksum) -> None:
        squares = self.sums[:, 2]
        with np.errstate(all="ignore"):
            # By Cauchy and Schwarz, no sum can exceed its bound.
            bounds = np.sqrt(squares) * np.sqrt(
                np.broadcast_arrays(self.n_rows, squares[0], squares)
            )
            differs = np.abs(later.sums - self.sums) > _ROUNDING * bounds.T
        if later.n_rows != self.n_rows or differs.any():
            raise DataError(
                "The Dask frame gave different rows on two passes, so there is no one data set to "
                "fit. Seed anything random in it, stop its files from changing, or call persist()."
            )


def _sums(column: Any, y: Floats) -> list[float]:
    """The sums, without BLAS, whose threads would compete with the scheduler's."""
    values = np.asarray(column, dtype=np.float64)
    with np.errstate(all="ignore"):
        return [values.sum(), np.einsum("i,i", values, y), np.einsum("i,i", values, values)]


def _ends(index: pd.Index) -> pd.Index | None:
    if not (index.is_monotonic_increasing and index.is_unique):
        return None
    return index[[0, -1]] if len(index) > 2 else index
