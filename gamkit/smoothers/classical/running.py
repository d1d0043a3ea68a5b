"""The running mean and the running line."""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix, OutCodes
from gamkit.errors import GamError, require_number, unknown
from gamkit.grid.jit import compiled, inlined
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.classical.sliding import by_column, count_below, in_order, sliding_sums
from gamkit.smoothers.classical.tuner import ClassicalTuner, whole_steps
from gamkit.smoothers.curves import NodeCurve, Piecewise
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tabulation import Tabulated
from gamkit.smoothers.tuner import Tuner

_NEIGHBORS = ("symmetric", "nearest")
_TIE, _ROUNDING = 1e-9, 1e-15
"""Two distances tie within this share of the larger, plus that share of x."""


@dataclass(frozen=True, kw_only=True)
class _Running(NodeSmoother):
    span: float | None = None
    k: int | None = None
    neighbors: Literal["symmetric", "nearest"] = "symmetric"

    parameter: ClassVar[str] = "span"
    degree: ClassVar[int]

    def __post_init__(self) -> None:
        if not isinstance(self.neighbors, str) or self.neighbors not in _NEIGHBORS:
            raise GamError(unknown("kind of neighbors", self.neighbors, _NEIGHBORS))
        require_number("span", self.span, above=0)
        require_number("k", self.k, at_least=int(self.neighbors == "nearest"), whole=True)
        if self.k is not None and (self.span is not None or self.df is not None):
            raise GamError("Give only one of df, span and k.")
        super().__post_init__()

    @property
    def automatic(self) -> bool:
        return self.k is None and super().automatic

    def fixed(self, tuner: Tuner) -> Operator:
        assert isinstance(tuner, _RunningTuner)
        return super().fixed(tuner) if self.k is None else tuner.with_k(int(self.k))

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        return _RunningTuner(nodes, weights, self)

    def reproduces(self, nodes: Nodes) -> int:
        return self.degree

    def resolution(self, n_predictors: int) -> Resolution:
        return Resolution("rounded" if self.automatic else "distinct")


@dataclass(frozen=True, kw_only=True)
class RunningMean(_Running):
    """The weighted mean of y over the neighbours of x₀.

    Rows that tie with the last neighbour are all taken, so a window may hold more rows than asked
    for, and never depends on their order. The curve has jumps, and continues as a constant.

    Parameters
    ----------
    neighbors : "symmetric" or "nearest"
        The rows at x₀ with the `k` next on each side (fewer near the ends), or the `k` nearest.
    k : int, optional
        The number of neighbours.
    span : float, optional
        The share of the n rows in a window, (2k + 1)/n or k/n, with k rounded down.
    df : float, optional
        Met as nearly as a whole k allows. With none of the three, k is chosen from the data.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age, kind='running_mean', span=0.3)", datasets.load_nhefs())
    >>> fit.predict({"age": [30, 50, 70]}).round(1).tolist()
    [24.5, 25.2, 25.2]
    """

    degree: ClassVar[int] = 0


@dataclass(frozen=True, kw_only=True)
class RunningLine(_Running):
    """The weighted least-squares line through the neighbours of x₀.

    The options and the treatment of ties are those of `RunningMean`. Where the neighbours all have
    one x, the line is the chord between the values on either side of x₀. The curve has jumps, and
    continues along its last line.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age, kind='running_line', span=0.5)", datasets.load_nhefs())
    >>> fit.predict({"age": [30, 50, 70]}).round(1).tolist()
    [24.4, 25.1, 25.3]
    """

    degree: ClassVar[int] = 1


@dataclass(frozen=True)
class Neighborhoods:
    """The weighted points, and the rule that gives each x₀ a run of them."""

    points: Floats
    weights: Floats
    rows_before: Floats
    """The rows before each point, and last of all their total."""
    k: int
    symmetric: bool
    degree: int

    def ranges(self, x: Floats) -> tuple[Indices, Indices]:
        """Where the run of each x, in increasing order, starts and stops."""
        size, before = len(self.points), self.rows_before
        if self.symmetric and self.k:
            left = count_below(self.points, x)
            right = left + (self.points.take(left, mode="clip") == x)
            first = np.maximum(count_below(before, before[left] - self.k + 0.5) - 1, 0)
            stop = np.minimum(count_below(before, before[right] + self.k), size)
        else:
            ends = np.empty((2, len(x)), np.uint32)
            _nearest(self.points, before, x, max(self.k, 1), ends[0], ends[1])
            first, stop = ends.astype(np.intp)
        if self.degree and size > 1:
            alone = np.flatnonzero(stop - first == 1)
            first[alone] = np.clip(np.searchsorted(self.points, x[alone]) - 1, 0, size - 2)
            stop[alone] = first[alone] + 2
        return first, stop

    def changes(self) -> Floats:
        """Increasing positions from each of which to the next the run stays the same."""
        points, before, k = self.points, self.rows_before, max(self.k, 1)
        just_after = np.nextafter(points, np.inf)
        if self.symmetric and self.k:
            return np.union1d(points, just_after)
        # Half way to the k-th row before it a point joins the run, and likewise it leaves.
        behind = np.searchsorted(before, before[:-1] - k + 0.5) - 1
        ahead = np.searchsorted(before, before[1:] + k - 0.5) - 1
        changes = [just_after] if self.degree and np.diff(before).max() >= k else []
        for other, side in ((behind, -1), (ahead, 1)):
            exists = (other >= 0) & (other < len(points))
            own, far = points[exists], points[other[exists]]
            middle = (own + far) / 2
            tie = _TIE * np.abs(far - own) / 2 + _ROUNDING * np.abs(middle)
            changes.append(middle + side * tie / 2)
        return np.unique(np.concatenate(changes))

    def widths(self, x: Floats) -> Floats:
        """The length of each x's run."""
        first, stop = self.ranges(x)
        return np.asarray(self.points[stop - 1] - self.points[first] + 1e-300)


class _LocalFits:
    """The least-squares fits for increasing x, ready for any response."""

    def __init__(self, around: Neighborhoods, x: Floats) -> None:
        self.around, self.ranges = around, around.ranges(x)
        first, stop = self.ranges
        self.origins = around.points[(first + stop - 1) // 2]
        self.totals, *higher = self._sums(around.weights, 2 * around.degree)
        self.centres = self.per_spread = np.zeros(len(x))
        if around.degree:
            self.centres = higher[0] / self.totals
            spread = higher[1] - higher[0] * self.centres
            self.per_spread = 1 / np.where(spread > 1e-14 * higher[1], spread, np.inf)
        self.levers = x - self.origins - self.centres

    def values(self, response: Floats) -> Floats:
        sums = self._sums(self.around.weights * response, self.around.degree)
        means = sums[0] / self.totals
        return np.asarray(means + self.levers * self._slopes(sums) if len(sums) > 1 else means)

    def slopes(self, response: Floats) -> Floats:
        return self._slopes(self._sums(self.around.weights * response, 1))

    def variances(self) -> Floats:
        return np.asarray(1 / self.totals + self.levers**2 * self.per_spread)

    def kernel(self) -> Matrix:
        first, stop = self.ranges
        index = np.arange(len(self.around.points))[:, None]
        deviations = self.around.points[index] - self.origins - self.centres
        per_weight = 1 / self.totals + deviations * self.per_spread * self.levers
        return np.where(
            (first <= index) & (index < stop), per_weight * self.around.weights[index], 0
        ).T

    def _slopes(self, sums: Matrix) -> Floats:
        return np.asarray((sums[1] - sums[0] * self.centres) * self.per_spread)

    def _sums(self, masses: Floats, degree: int) -> Matrix:
        units, powers = np.ones(len(self.origins)), np.eye(degree + 1)
        return sliding_sums(self.around.points, masses, self.ranges, self.origins, units, powers)


@dataclass(frozen=True)
class RunningCurve(NodeCurve):
    """A running mean or line, worked out afresh at each x."""

    around: Neighborhoods
    response: Floats

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        _refuse_derivative(derivative)
        return in_order(lambda x: by_column(_LocalFits(self.around, x).values, self.response), x)

    def slope(self, x: Floats, axis: int) -> Floats:
        return in_order(lambda x: by_column(_LocalFits(self.around, x).slopes, self.response), x)

    def tabulated(self, low: Floats, high: Floats, *, exact: bool = False) -> NodeCurve:
        """A line for each run. Many curves would be too large that way, and are interpolated."""
        around = self.around
        if self.response.ndim > 1:
            table = Tabulated.of(self, around.points, around.widths, (low, high), exact=False)
            if len(table.nodes) < len(around.points):
                return table
        changes = around.changes()
        breaks = np.append(low, changes[(low[0] < changes) & (changes <= high[0])])
        stops = np.append(breaks[1:], high)
        middles = (breaks + stops) / 2
        middles = np.where(middles < stops, middles, breaks)
        fits = _LocalFits(around, middles)
        coefficients = np.zeros((len(breaks), 4, *self.response.shape[1:]))
        coefficients[:, 0] = by_column(fits.values, self.response)
        if around.degree:
            coefficients[:, 1] = by_column(fits.slopes, self.response)
            coefficients[:, 0] -= (coefficients[:, 1].T * (middles - breaks)).T
        return Piecewise(breaks, coefficients, smooth=False)


def _refuse_derivative(derivative: int) -> None:
    if derivative:
        raise GamError(
            "A running smoother's curve has jumps, so it has no derivative. "
            "Use loess, kernel or a spline."
        )


class _RunningTuner(ClassicalTuner):
    def __init__(self, nodes: Nodes, weights: Floats, smoother: _Running) -> None:
        super().__init__(nodes, weights)
        self._smoother = smoother
        self._symmetric = smoother.neighbors == "symmetric"
        before = np.concatenate([[0], np.cumsum(nodes.counts[self.used])])
        self._rows = round(before[-1])
        self._around = Neighborhoods(
            self.points, weights[self.used], before, 0, self._symmetric, smoother.degree
        )

    def at(self, smoothness: float) -> Operator:
        rows = math.floor(min(smoothness, 2) * self._rows + 1e-6)
        return self.with_k(max((rows - 1) // 2, 0) if self._symmetric else max(rows, 1))

    def with_k(self, k: int) -> Operator:
        k = min(k, self._rows - self._symmetric)
        span = (2 * k + 1 if self._symmetric else k) / self._rows
        return _RunningOperator(self, replace(self._around, k=k), span)

    def search_grid(self) -> Floats:
        steps = whole_steps(self._rows)[::-1]
        return np.asarray((2 * steps - 1 if self._symmetric else steps) / self._rows)

    def for_df(self, df: float) -> Operator:
        sizes = range(self._rows, -self._symmetric, -1)
        found = bisect.bisect_left(sizes, df - 1e-9, key=lambda k: self.with_k(k).df)
        either_side = sizes[max(found - 1, 0) : found + 1]
        return self.with_k(min(either_side, key=lambda k: abs(self.with_k(k).df - df)))


class _RunningOperator(Operator):
    def __init__(self, tuner: _RunningTuner, around: Neighborhoods, span: float) -> None:
        super().__init__(tuner.nodes, tuner.weights, span)
        self.k = around.k
        self._around, self._used = around, tuner.used

    @property
    def settings(self) -> dict[str, Any]:
        return {"k": int(self.k)}

    @cached_property
    def _at_nodes(self) -> _LocalFits:
        return _LocalFits(self._around, self.nodes.points)

    @cached_property
    def influence(self) -> Floats:
        return self._at_nodes.variances()

    def apply(self, response: Floats) -> Floats:
        return by_column(self._at_nodes.values, response[self._used])

    def curve(self, response: Floats) -> RunningCurve:
        return RunningCurve(self._around, response[self._used])

    def kernel(self, x: Floats, derivative: int = 0) -> Matrix:
        _refuse_derivative(derivative)
        kernel = np.zeros((len(x), len(self.nodes)))
        kernel[:, self._used] = in_order(lambda x: _LocalFits(self._around, x).kernel(), x)
        return kernel

    def variance(self, x: Floats, derivative: int = 0) -> Floats:
        _refuse_derivative(derivative)
        return in_order(lambda x: _LocalFits(self._around, x).variances(), x)


@inlined
def _farther(a: float, b: float, x: float) -> bool:
    """Whether a is farther from x than b is, by more than rounding."""
    return abs(a - x) * (1 - _TIE) > abs(b - x) + _ROUNDING * abs(x)


@compiled
def _nearest(
    points: Floats, before: Floats, x: Floats, k: int, first: OutCodes, stop: OutCodes
) -> None:
    """Slide a run along, dropping a point once it has k rows nearer than it."""
    low, high = 0, 1
    for target in range(x.size):
        at = x[target]
        while True:
            passed = points[low] < at and (
                points[high - 1] <= at or _farther(points[low], points[high - 1], at)
            )
            if passed and before[high] - before[low + 1] >= k:
                low += 1
            elif high < points.size and (
                before[high] - before[low] < k or not _farther(points[high], points[low], at)
            ):
                high += 1
            else:
                break
        first[target], stop[target] = low, high
