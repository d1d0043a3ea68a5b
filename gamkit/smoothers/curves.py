"""Fitted curves, as the built-in smoothers return them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError
from gamkit.grid import loops
from gamkit.grid.grids import locate

_FEW_POINTS = 100
"""For no more than these, a binary search is quicker than `locate`."""
_NO_INDEX = np.empty(0, np.uint32)


def is_within(x: Floats, low: Floats, high: Floats) -> bool:
    """Whether all the points `x` lie in the box from `low` to `high`."""
    return loops.is_within(np.asarray(x, float).ravel(), low, high)


class NodeCurve(ABC):
    """One fitted function, or K of them side by side if the response had K columns."""

    @abstractmethod
    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        """The values, shape (q,) or (q, K), at `x` of shape (q,) or (q, d) within the range."""

    def add_to(self, out: Floats, x: Floats) -> None:
        """Add one function's values at `x` to the contiguous vector `out`."""
        out += self(x)

    def slope(self, x: Floats, axis: int) -> Floats:
        """The slope along `axis` with which the curve leaves the range at the edge points `x`."""
        return self(x, derivative=1)

    def cubics(self, low: float, high: float) -> Piecewise | None:
        """The same values from `low` to `high`, if they are those of piecewise cubics."""
        return None

    def tabulated(self, low: Floats, high: Floats, *, exact: bool = False) -> NodeCurve:
        """What a model uses in this curve's place within the box from `low` to `high`.

        A curve that is worked out from the rows at each point gives piecewise polynomials that
        stand in for it, more closely if `exact`. They may be left to be made on first use.
        """
        return self

    def polynomials(self) -> NodeCurve:
        """A `tabulated` curve with all its tables made, and nothing else: what a file holds."""
        return self

    def plus(self, trend: Trend) -> NodeCurve:
        return Trended(self, trend)

    def continued(self, x: Floats, low: Floats, high: Floats, derivative: int = 0) -> Floats:
        """The curve, continued as a line beyond the box from `low` to `high` (each (d,))."""
        if is_within(x, low, high):
            return self(x, derivative)
        edge = np.clip(x, low, high)
        values = self(edge, derivative)
        for axis, excess in enumerate((x - edge).reshape(len(x), -1).T):
            beyond = np.flatnonzero(excess)
            if beyond.size and derivative == 0:
                values[beyond] += (self.slope(edge[beyond], axis).T * excess[beyond]).T
            elif beyond.size:
                values[beyond] = self.slope(edge[beyond], axis) if derivative == 1 else 0.0
        return values


@dataclass(frozen=True)
class Trend(NodeCurve):
    """The plane level + (x − origin)·slopes."""

    origin: Floats
    """Shape (d,)."""
    level: Floats
    """Shape () or (K,)."""
    slopes: Floats
    """Shape (d,) or (d, K)."""

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        if derivative:
            return self.slope(x, 0) * (derivative == 1)
        offsets = x.reshape(len(x), len(self.origin)) - self.origin
        return np.asarray(self.level + np.dot(offsets, self.slopes))

    def slope(self, x: Floats, axis: int) -> Floats:
        return np.repeat(self.slopes[axis : axis + 1], len(x), axis=0)


@dataclass(frozen=True)
class Trended(NodeCurve):
    curve: NodeCurve
    trend: Trend

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        return self.curve(x, derivative) + self.trend(x, derivative)

    def slope(self, x: Floats, axis: int) -> Floats:
        return self.curve.slope(x, axis) + self.trend.slope(x, axis)

    def cubics(self, low: float, high: float) -> Piecewise | None:
        return None if (own := self.curve.cubics(low, high)) is None else own.plus(self.trend)

    def tabulated(self, low: Floats, high: Floats, *, exact: bool = False) -> NodeCurve:
        return self.curve.tabulated(low, high, exact=exact).plus(self.trend)

    def polynomials(self) -> NodeCurve:
        return self.curve.polynomials().plus(self.trend)


@dataclass(frozen=True)
class Piecewise(NodeCurve):
    """Σₚ coefficients[i, p]·(x − breaks[i])^p from breaks[i] up to the next break, for p ≤ 3.

    The first and last pieces extend without limit.
    """

    breaks: Floats
    coefficients: Floats
    """Shape (pieces, 4) or (pieces, 4, K)."""
    smooth: bool = True
    """False for a curve with jumps, which has no derivative."""
    derivatives: tuple[Piecewise, ...] | None = None
    """The first derivative, the second and so on, from a smoother that estimates them apart."""
    end_slopes: Floats | None = None
    """Shape (2,) or (2, K): the slopes beyond the first break and the other end, if not its own."""

    def __post_init__(self) -> None:
        if not len(self.breaks) or self.coefficients.shape[:2] != (len(self.breaks), 4):
            raise GamError("A piecewise curve needs four coefficients for each break.")

    @classmethod
    def hermite(cls, nodes: Floats, values: Floats, slopes: Floats) -> Piecewise:
        """The cubics with the given values and slopes at the nodes."""
        gap = np.diff(nodes).reshape(-1, *[1] * (values.ndim - 1))
        chord = np.diff(values, axis=0) / gap
        left, right = slopes[:-1] - chord, slopes[1:] - chord
        powers = values[:-1], slopes[:-1], -(2 * left + right) / gap, (left + right) / gap / gap
        return cls(nodes[:-1], np.stack(powers, axis=1))

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        if derivative and not self.smooth:
            raise GamError("This smoother's curve has jumps, so it has no derivative.")
        if not derivative or self.derivatives is None:
            return self._evaluate(x, derivative)
        if derivative > len(self.derivatives):
            most = len(self.derivatives)
            raise GamError(
                f"This smoother gives no derivative{f' above order {most}' if most else 's'}."
            )
        return self.derivatives[derivative - 1](x)

    def add_to(self, out: Floats, x: Floats) -> None:
        self._add(self._table, out[:, None], x)

    def slope(self, x: Floats, axis: int) -> Floats:
        if self.end_slopes is None:
            return self._evaluate(x, 1)
        return np.asarray(self.end_slopes[(x > self.breaks[0]).astype(np.intp)])

    def with_tails(self, ends: Floats, slopes: Floats) -> Piecewise:
        """The curve between the two `ends`, and lines of these `slopes` beyond them."""
        low, high = ends
        breaks = np.r_[low, low, self.breaks[(self.breaks > low) & (self.breaks < high)], high]
        powers = [self._evaluate(breaks, order) / math.factorial(order) for order in range(4)]
        coefficients = np.stack(powers, axis=1)
        coefficients[[0, -1], 1], coefficients[[0, -1], 2:] = slopes, 0.0
        return Piecewise(breaks, coefficients, self.smooth)

    def plus(self, trend: Trend) -> Piecewise:
        coefficients = self.coefficients.copy()
        coefficients[:, 0] += trend(self.breaks)
        coefficients[:, 1] += trend.slopes[0]
        derivatives, slopes = self.derivatives, self.end_slopes
        if derivatives:
            constant = Trend(trend.origin, trend.slopes[0], np.zeros(trend.slopes.shape))
            derivatives = derivatives[0].plus(constant), *derivatives[1:]
        slopes = None if slopes is None else slopes + trend.slopes[0]
        return Piecewise(self.breaks, coefficients, self.smooth, derivatives, slopes)

    def cubics(self, low: float, high: float) -> Piecewise:
        return self

    @cached_property
    def _table(self) -> Matrix:
        """The coefficients as `loops.horner` takes them."""
        return np.ascontiguousarray(self.coefficients.reshape(4 * len(self.breaks), -1))

    def _evaluate(self, x: Floats, derivative: int) -> Floats:
        table = self._table
        for _ in range(derivative):
            table = np.roll(table * (np.arange(len(table)) % 4)[:, None], -1, axis=0)
        values = np.zeros((len(x), table.shape[1]))
        self._add(table, values, x)
        return values if self.coefficients.ndim > 2 else values.ravel()

    def _add(self, table: Matrix, out: Matrix, x: Floats) -> None:
        x, breaks = np.ascontiguousarray(x, float), self.breaks
        index = locate(x, breaks, fractions=False)[0] if len(x) > _FEW_POINTS else _NO_INDEX
        loops.horner(x, index, breaks, table, out)
