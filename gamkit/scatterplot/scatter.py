"""One scatterplot's rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import DataError
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.layout import wrapped

_LARGEST_VALUE = 1e100


@dataclass(frozen=True)
class Scatter:
    """Finite, contiguous rows. Each counts towards a neighbourhood, whatever its weight."""

    x: tuple[Floats, ...]
    y: Floats
    given_weights: Floats | None = None
    """`None` stands for ones."""

    @classmethod
    def checked(cls, x: Any, y: Any, weights: Any = None) -> Scatter:
        """Copies of numeric arrays, with `x` of shape (n,) or (n, d)."""
        x, y = as_floats("x", x), as_floats("y", y)
        if x.ndim not in (1, 2) or x.shape[1:] == (0,):
            raise DataError(f"x must have shape (n,) or (n, d), not {x.shape}.")
        columns = tuple(_finite_copy("x", column, len(x)) for column in np.atleast_2d(x.T))
        y = _finite_copy("y", y, len(x))
        if weights is None:
            return cls(columns, y)
        weights = _finite_copy("weights", as_floats("weights", weights), len(y))
        if weights.min(initial=0) < 0:
            raise DataError(f"weights must not be negative, but one is {weights.min():g}.")
        return cls(columns, y, weights)

    @cached_property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.given_weights is None else self.given_weights

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> Scatter:
        weights = None if self.given_weights is None else self.given_weights[rows]
        return Scatter(tuple(column[rows] for column in self.x), self.y[rows], weights)

    def seen_by(self, smoother: NodeSmoother) -> Scatter:
        """The rows with some weight, within one period if the smoother is cyclic."""
        weights = self.given_weights
        rows = self if weights is None or weights.all() else self[weights > 0]
        if len(rows) < 2:
            raise DataError(f"Smoothing needs two or more rows with weight, not {len(rows)}.")
        return replace(rows, x=tuple(wrapped(rows.x, smoother.cycle)))


def as_floats(name: str, values: Any) -> Floats:
    try:
        return np.asarray(values).astype(float, copy=False, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be an array of real numbers: {error}") from error


def _finite_copy(name: str, values: Floats, n_rows: int) -> Floats:
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise DataError(
            f"{name} must have one value for each of x's {n_rows} rows, not shape {values.shape}."
        )
    values = values.flatten()
    if not -_LARGEST_VALUE < values.min(initial=0) <= values.max(initial=0) < _LARGEST_VALUE:
        row = int(np.argmin(np.abs(values) < _LARGEST_VALUE))
        advice = "Please rescale it" if np.isfinite(values[row]) else "Leave such rows out"
        raise DataError(f"{name} is {values[row]} at position {row}. {advice}.")
    return values
