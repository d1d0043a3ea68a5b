"""A column cut into bands of about equal exposure, or into its levels."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats, Indices
from gamkit.errors import GamError, require_number
from gamkit.formula.columns import Column, dates_from_days, in_zone
from gamkit.formula.expressions import MISSING_GROUP
from gamkit.formula.levels import find_levels, number_levels
from gamkit.formula.tables import read_column

USUAL_BANDS = 10


@dataclass(frozen=True)
class Bands:
    """The bands of a column. None is empty, and missing values, if any, make the last."""

    labels: list[Any]
    """Levels, or `pd.Interval`s."""
    codes: Indices
    """Each row's band."""
    middles: Indices
    """For each band, the row at its median."""

    @classmethod
    def of(cls, column: Column, exposure: Floats, bins: Any, *, is_factor: bool = False) -> Bands:
        """`bins` is the most bands to make, or else the values at which to cut."""
        if column.values.ndim > 1:
            raise GamError(f"{column.name} has several columns, so it cannot be cut into bands.")
        bins = USUAL_BANDS if bins is None else bins
        is_count = isinstance(bins, numbers.Real)
        if is_count:
            require_number("bins", bins, at_least=1, whole=True)
        present = np.ones(len(exposure), bool) if column.missing is None else ~column.missing
        is_few = is_count and len(pd.unique(column.values[present])) <= bins
        if is_factor or column.has_levels or is_few or not present.any():
            labels = list(find_levels(column))
            codes = number_levels(column, {level: k for k, level in enumerate(labels)})
            values = codes.astype(np.float64)
        else:
            values = column.finite_floats()
            x = values[present]
            cuts = _even_cuts(x, exposure[present], int(bins)) if is_count else _given(bins, column)
            edges = _edges(x, cuts)
            codes, labels = np.digitize(values, edges[1:-1]), _intervals(edges, column)
        used, codes = np.unique(np.where(present, codes, len(labels)), return_inverse=True)
        labels.append(MISSING_GROUP)
        return cls([labels[k] for k in used], codes, _middles(codes, values, exposure))

    def __len__(self) -> int:
        return len(self.labels)

    def total(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.codes, values, len(self)), np.float64)


def _even_cuts(x: Floats, exposure: Floats, count: int) -> Floats:
    """Quantiles, each rounded to about a tenth of the narrower band beside it."""
    shares = np.linspace(0, 1, count + 1)
    edges = np.unique(np.quantile(x, shares, weights=exposure, method="inverted_cdf"))
    # A value that fills a band or more, as zero often does, gets one to itself.
    if (x > edges[0]).any() and exposure[x == edges[0]].sum() >= exposure.sum() / count:
        edges = np.union1d(edges, x[x > edges[0]].min())
    widths = np.minimum(np.diff(edges)[:-1], np.diff(edges)[1:])
    pairs = zip(edges[1:-1].tolist(), widths, strict=True)
    return np.unique([round(edge, -math.floor(math.log10(width / 3))) for edge, width in pairs])


def _edges(x: Floats, cuts: Floats) -> Floats:
    """An empty band joins the one below. The outer edges are rounded outwards."""
    starts = np.unique(np.digitize(x, cuts))[1:] - 1
    digits = 2 - math.floor(math.log10(np.ptp(x) or 1.0))
    low, high = (way(end * 10.0**digits) for way, end in ((np.floor, x.min()), (np.ceil, x.max())))
    if digits < 0 and not (x % 1).any():
        return np.asarray(np.r_[x.min(), cuts[starts], x.max()])
    low, high = (round(float(end / 10.0**digits), digits) for end in (low, high))
    return np.asarray(np.r_[low, cuts[starts], high])


def _given(cuts: Any, column: Column) -> Floats:
    read = read_column(cuts, f"bins of {column.name}")
    return np.unique((read.as_dates() if column.kind == "date" else read.as_numbers()).floats())


def _intervals(edges: Floats, column: Column) -> list[Any]:
    ends: Any = edges.tolist()
    if column.kind == "date":
        ends = in_zone(dates_from_days(edges), column.zone)
    elif column.kind == "duration":
        ends = pd.to_timedelta(edges, "D")
    elif not (edges % 1).any() and np.abs(edges).max() < 2**53:
        ends = edges.astype(np.int64).tolist()
    last = len(edges) - 2
    return [pd.Interval(*ends[k : k + 2], "both" if k == last else "left") for k in range(last + 1)]


def _middles(codes: Indices, values: Floats, exposure: Floats) -> Indices:
    order = np.lexsort((values, codes))
    ends = np.cumsum(np.bincount(codes)) - 1
    running = np.cumsum(exposure[order])
    halves = running[ends] - np.bincount(codes, exposure) / 2
    return np.asarray(order[np.searchsorted(running, halves).clip(np.r_[0, ends[:-1] + 1], ends)])
