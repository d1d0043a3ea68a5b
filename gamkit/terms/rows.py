"""What the engine is given: arrays of complete rows, and where the parametric columns stand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamkit.arrays import Codes, Floats, Indices, Matrix, ones


@dataclass
class SmoothColumns:
    """The data of one smooth term. It is never changed, but a frozen class is slow to make."""

    x: tuple[Floats, ...]
    """A vector per predictor. For random intercepts, the level's number, or −1 if unseen."""
    level: Codes | None = None
    """The level of a `by` factor."""
    multiplier: Floats | None = None
    """The value of a numeric `by` variable."""

    def by_level(self) -> Iterator[tuple[int, Indices]]:
        """Each level of the `by` factor that occurs, with its rows."""
        assert self.level is not None
        counts = np.bincount(self.level)
        # NumPy sorts 16-bit numbers in linear time.
        order = np.argsort(self.level.astype(np.min_scalar_type(len(counts))), kind="stable")
        ends = np.cumsum(counts)
        for level in np.flatnonzero(counts).tolist():
            yield level, order[ends[level] - counts[level] : ends[level]]

    def __getitem__(self, rows: slice | Indices) -> SmoothColumns:
        return SmoothColumns(
            tuple(column[rows] for column in self.x),
            None if self.level is None else self.level[rows],
            None if self.multiplier is None else self.multiplier[rows],
        )


@dataclass(frozen=True)
class Rows:
    """Finite, contiguous arrays for some rows. New rows have no response and no weights."""

    dense: Matrix
    """The numeric parametric columns, shape (columns, rows); the intercept, if any, is first."""
    factors: tuple[Codes, ...] = ()
    """The cell of each purely categorical term, which is never expanded into dummies."""
    smooths: tuple[SmoothColumns, ...] = ()
    offset: Floats | None = None
    response: Floats | None = None
    weights: Floats | None = None
    """Positive prior weights; `None` stands for ones."""
    weight_factors: Floats | None = None
    """Factors on the weights, in the fit alone: for outlying rows, or for rows with copies."""
    clusters: Codes | None = None
    """For a sandwich covariance, the number of each row's cluster."""

    def __len__(self) -> int:
        return int(self.dense.shape[1])

    def __getitem__(self, rows: slice | Indices) -> Rows:
        optional: tuple[Any, ...] = (self.offset, self.response, self.weights, self.weight_factors)
        optional += (self.clusters,)
        return Rows(
            self.dense[:, rows],
            tuple(codes[rows] for codes in self.factors),
            tuple(smooth[rows] for smooth in self.smooths),
            *(None if column is None else column[rows] for column in optional),
        )

    @property
    def y(self) -> Floats:
        assert self.response is not None, "only training rows have a response"
        return self.response

    @property
    def prior_weights(self) -> Floats:
        return ones(len(self)) if self.weights is None else self.weights


def with_weight_factors(pieces: Sequence[Rows], factors: Floats) -> list[Rows]:
    """The `pieces`, each with its own rows' part of the `factors`."""
    parts = np.split(factors, np.cumsum([len(rows) for rows in pieces])[:-1])
    return [replace(rows, weight_factors=own) for rows, own in zip(pieces, parts, strict=True)]


@dataclass(frozen=True)
class ParametricLayout:
    """Where `Rows.dense` and `Rows.factors` stand in the parametric design matrix."""

    names: tuple[str, ...]
    """The design's columns, as patsy labels and orders them."""
    dense_columns: Indices
    """The design column of each row of `Rows.dense`."""
    factor_columns: tuple[Indices, ...] = ()
    """The design columns of each entry of `Rows.factors`."""
    codings: tuple[Matrix, ...] = ()
    """For each entry of `Rows.factors`, those columns' values in each cell: (cells, columns)."""

    @classmethod
    def intercept_only(cls) -> ParametricLayout:
        return cls(("Intercept",), np.zeros(1, np.intp))

    @property
    def has_intercept(self) -> bool:
        return len(self.dense_columns) > 0 and self.names[self.dense_columns[0]] == "Intercept"
