"""An interaction with a Gaussian prior of given variance, between numbers or factors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import GamError, require_number
from gamkit.grid.grids import Axis
from gamkit.grid.histogram import Histogram
from gamkit.grid.warp import NORMAL_RANGE
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.basis.fit import WeightedBasis
from gamkit.smoothers.basis.surface import Surface
from gamkit.smoothers.basis.tensor import Penalty, SurfaceTuner
from gamkit.smoothers.curves import Piecewise
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.tuner import Tuner


@dataclass(frozen=True)
class Modes:
    """The principal components of one predictor's prior, over its training distribution."""

    functions: Piecewise
    """Of mean 0 and variance 1. They are level beyond the data, and 0 at an unseen level, −1."""
    variances: Floats
    """Decreasing, and summing to 1."""
    n_levels: int

    @classmethod
    def of(cls, histogram: Histogram, n_levels: int, n_knots: int) -> Modes:
        """`n_levels` is 0 for a number."""
        if n_levels:
            knots, shares = histogram.values, histogram.counts / histogram.counts.sum()
            covariance = np.eye(len(knots))
        else:
            axis = Axis.over(histogram, n_knots, tails=False)
            knots, shares = axis.nodes, _shares(histogram, axis.nodes)
            scores = _scores(histogram, knots, shares)
            covariance = -(np.abs(scores[:, None] - scores) ** defaults.INTERACTION_EXPONENT)
        centring, roots = np.eye(len(knots)) - shares, np.sqrt(shares)
        covariance = centring @ covariance @ centring.T * roots
        variances, vectors = np.linalg.eigh(roots[:, None] * covariance)
        kept = np.flatnonzero(variances > 1e-8 * variances[-1])[::-1]
        values = covariance @ vectors[:, kept] / variances[kept]
        powers = np.zeros((len(knots) + 1, 4, len(kept)))
        powers[1:, 0] = values
        if not n_levels:
            powers[0, 0], powers[1:-1, 1] = (
                values[0],
                np.diff(values, axis=0) / np.diff(knots)[:, None],
            )
        breaks = np.append(-1.0 if n_levels else knots[0] - np.ptp(knots), knots)
        return cls(Piecewise(breaks, powers), variances[kept] / variances[kept].sum(), n_levels)


def _shares(histogram: Histogram, knots: Floats) -> Floats:
    """The share of the rows at each knot, each row being split between its neighbours."""
    places = np.interp(histogram.values, knots, np.arange(len(knots)))
    below = np.minimum(places.astype(np.intp), len(knots) - 2)
    onward = histogram.counts * (places - below)
    counts = np.bincount(below, histogram.counts - onward, len(knots))
    return np.asarray((counts + np.bincount(below + 1, onward)) / histogram.counts.sum())


def _scores(histogram: Histogram, knots: Floats, shares: Floats) -> Floats:
    """Halfway between the rank, which ignores gaps, and a scale that only compresses the tails."""

    def standardised(values: Floats) -> Floats:
        centred = values - shares @ values
        return np.asarray(centred / math.sqrt(shares @ centred**2))

    low, median, high = histogram.quantile(np.array([0.1, 0.5, 0.9]))
    spread = (high - low) / NORMAL_RANGE or math.sqrt(shares @ (knots - median) ** 2)
    compressed, ranks = np.arcsinh((knots - median) / spread), np.cumsum(shares) - shares / 2
    return standardised(standardised(compressed) + standardised(ranks))


@dataclass(frozen=True)
class Products:
    """The products of two predictors' modes that have the greatest prior variance."""

    first: Indices
    second: Indices
    variances: Floats

    @classmethod
    def of(cls, one: Modes, other: Modes) -> Products:
        table = np.outer(one.variances, other.variances)
        count = max(defaults.INTERACTION_COLUMNS, 3 * max(one.n_levels, other.n_levels))
        if one.n_levels and other.n_levels:
            count = 3 * defaults.INTERACTION_COLUMNS
        kept = np.argsort(-table, axis=None, kind="stable")[:count]
        first, second = np.unravel_index(kept, table.shape)
        return cls(first, second, table.ravel()[kept])


@dataclass(frozen=True, kw_only=True)
class ShrunkenInteraction(NodeSmoother):
    """A pure interaction that is shrunk wholly towards zero: `ti(x, z, shrink=50)`.

    Its prior is Gaussian, with the product of a covariance in x and one in z, each centred over the
    training rows. For a factor the levels are independent. For a number, the variance of
    f(x) − f(x′) grows as |t − t′|^1.2, where t lies between the rank of x and a compressed x. The
    function is linear between about 16 knots on each axis, and level beyond the data.

    Parameters
    ----------
    shrink : float
        The scale over the prior's mean square. The prior is worth about this many rows.
    n_levels : pair of int
        For each predictor its levels, or 0 for a number. The formula supplies them.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age) + sex + ti(age, sex, shrink=50)", datasets.load_nhefs())
    >>> fit.predict({"age": 60, "sex": ["female", "male"]}).round(1).tolist()
    [26.0, 24.9]
    """

    shrink: float | None = None
    n_levels: tuple[int, ...] = (0, 0)

    parameter: ClassVar[str] = "shrink"
    most_predictors: ClassVar[int] = 2
    is_penalised: ClassVar[bool] = True
    is_bounded: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("shrink", self.shrink, above=0, required=True)
        if max(self.n_levels) > defaults.MOST_INTERACTING_LEVELS:
            raise GamError(
                f"A factor may have {defaults.MOST_INTERACTING_LEVELS} levels here. For more, "
                "write s(x, by=g, random=True) or re(a, b)."
            )

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        if self not in nodes.memo:
            size = self.resolution(2).per_axis
            pairs = zip(nodes.histograms, self.n_levels, strict=True)
            nodes.memo[self] = _Columns(nodes, *(Modes.of(*each, size) for each in pairs))
        columns = nodes.memo[self]
        total, precisions = weights.sum(), np.append(0, 1 / columns.products.variances)
        penalty = Penalty(precisions, total / self.smoothness, (1e-9, 1e9))
        # The variance of a curve's mode falls as a power of its frequency.
        frequencies = (precisions / precisions[1]) ** (1 / (1 + defaults.INTERACTION_EXPONENT))
        frequencies[1] = 0
        return SurfaceTuner(
            _Design(nodes, weights, columns), [penalty], frequencies, precisions == 0
        )

    def reproduces(self, nodes: Nodes) -> int:
        return 0

    def resolution(self, n_predictors: int) -> Resolution:
        """The knots are the nodes, so no finer grid could change the fit."""
        if n_predictors != 2:
            raise GamError(f"An interaction takes two predictors, not {n_predictors}.")
        return Resolution(per_axis=(size := knots_beside(self.n_levels)), most=size)


def knots_beside(n_levels: tuple[int, ...]) -> int:
    """A grid of this size has a node at every level."""
    return max(defaults.INTERACTION_KNOTS, math.ceil(max(n_levels) / 1.5))


@dataclass(frozen=True)
class _Columns:
    """A constant, and the products."""

    nodes: Nodes
    across: Modes
    along: Modes

    @cached_property
    def products(self) -> Products:
        return Products.of(self.across, self.along)

    @cached_property
    def values(self) -> Matrix:
        (x, z), products = self.nodes.points.T, self.products
        own = (
            self.across.functions(x)[:, products.first]
            * self.along.functions(z)[:, products.second]
        )
        return np.column_stack([np.ones(len(own)), own])

    def surface(self, coefficients: Floats) -> Surface:
        across, along, products = self.across.functions, self.along.functions, self.products
        first = across.coefficients[:, None, :2, None, products.first]
        second = along.coefficients[None, :, None, :2, products.second]
        patches = np.zeros((len(across.breaks), len(along.breaks), 4, 4, *coefficients.shape[1:]))
        patches[:, :, :2, :2] = np.tensordot(first * second, coefficients[1:], 1)
        patches[:, :, 0, 0] += coefficients[0]
        return Surface(across.breaks, along.breaks, patches)


class _Design(WeightedBasis):
    def __init__(self, nodes: Nodes, weights: Floats, columns: _Columns) -> None:
        super().__init__(nodes, weights)
        self._columns, self._values = columns, columns.values
        self.gram = self._values.T * weights @ self._values
        self.constant = np.eye(1, len(self.gram))[0]

    def collect(self, values: Floats) -> Floats:
        return np.asarray(self._values.T @ values)

    def spread(self, coefficients: Floats) -> Floats:
        return np.asarray(self._values @ coefficients)

    def curve(self, coefficients: Floats) -> Surface:
        return self._columns.surface(coefficients)

    def variances(self, root: Matrix) -> Floats:
        return np.asarray(((self._values @ root) ** 2).sum(axis=1))
