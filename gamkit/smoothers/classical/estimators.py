"""The kernel estimators of Nadaraya and Watson, Gasser and Müller, and Priestley and Chao."""

from __future__ import annotations

import copy
import functools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import GamError, require_number, unknown
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.classical.boundary import BOUNDARIES, NARROWED, Estimator
from gamkit.smoothers.classical.sliding import by_column, in_order
from gamkit.smoothers.classical.tuner import ClassicalTuner
from gamkit.smoothers.classical.windows import Cells, DesignPoints, Points, Windows, reach
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.local.kernels import KERNELS, kernel_named
from gamkit.smoothers.local.neighbourhoods import Bandwidth
from gamkit.smoothers.local.support import checked_support, require_within, widened
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tabulation import Tabulated
from gamkit.smoothers.tuner import Tuner
from gamkit.smoothers.widening import Widening, needs_widening

_MOST_TERMS = 2000
"""Up to this many nodes, a variance is summed term by term."""
_BLOCK = 256
_HOLE_IN_SPACINGS = 100
_HOLE_IN_RANGE = 0.05


@dataclass(frozen=True, kw_only=True)
class _KernelEstimator(NodeSmoother):
    bandwidth: float | Callable[[Any], Any] | None = None
    kernel: str = "epanechnikov"
    order: Literal[2, 4] = 2
    boundary: Literal["kernel", "reflect", "extrapolate"] | None = None
    support: tuple[float, float] | None = None
    period: float | None = None

    parameter: ClassVar[str] = "bandwidth"
    ratio: ClassVar[bool] = False
    needs_even_weights: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        kernel_named(self.kernel)
        require_number("period", self.period, above=0)
        if not callable(self.bandwidth):
            require_number("bandwidth", self.bandwidth, above=0)
        if self.order not in (2, 4):
            raise GamError(f"order must be 2 or 4, not {self.order!r}.")
        if self.boundary not in (None, *BOUNDARIES):
            raise GamError(unknown("boundary", self.boundary, BOUNDARIES))
        if self.boundary == "extrapolate" and self.order == 4:
            raise GamError(
                "Extrapolation corrects only order 2. For order 4 use boundary='kernel'."
            )
        if self.period is not None and (self.boundary or self.support is not None):
            raise GamError("A curve with a period has no ends, so takes no boundary or support.")
        if self.support is not None:
            object.__setattr__(self, "support", checked_support(self.support))

    @abstractmethod
    def design(self, points: Floats, weights: Floats, before: float, after: float) -> DesignPoints:
        """The design, given the ends of the support or, in a cycle, the points next to the ends."""

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        return _KernelTuner(nodes, weights, self)

    @property
    def cycle(self) -> float | None:
        return self.period

    def extent(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        return widened(low, high, self.support)

    def resolution(self, n_predictors: int) -> Resolution:
        return Resolution("rounded" if self.automatic else "distinct")


@dataclass(frozen=True, kw_only=True)
class NadarayaWatson(_KernelEstimator):
    """The local mean Σ wᵢKₕ(x₀ − xᵢ)yᵢ / Σ wᵢKₕ(x₀ − xᵢ).

    Where a window is empty it is the local mean at the nearest row, with a sixteenth of the
    bandwidth. Near-empty windows make `order=4` and `boundary="kernel"` unstable, since their
    weights can sum to almost zero. There are no derivatives.

    If no `bandwidth` is given, windows in a sparse tail may be widened; see the manual's page on
    smoothers.

    Parameters
    ----------
    bandwidth : float or callable, optional
        The half-width h, or the Gaussian's standard deviation; or a function of x₀ that gives it.
    df : float, optional
        The smoothness in degrees of freedom. With neither, it is chosen from the data.
    kernel : str
        "epanechnikov", "gaussian", "tricube", "biweight", "triangular" or "uniform".
    order : 2 or 4
        At 4, the kernel is multiplied by the quadratic that cancels its second moment.
    boundary : None, "kernel", "reflect" or "extrapolate"
        The correction near the ends: Müller's kernels, Hall and Wehrly's reflection of the data
        through the estimate at the end, or Rice's extrapolation from two bandwidths (order 2 only).
    support : (float, float), optional
        The ends, if the predictor's range is wider than the data's.
    period : float, optional
        Makes the curve cyclic, by wrapping the kernel around.

    References
    ----------
    Nadaraya (1964). On estimating regression. Theory of Probability and its Applications 9,
    141-142.

    Watson (1964). Smooth regression analysis. Sankhyā A 26, 359-372.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age, kind='nadaraya_watson', bandwidth=5)", datasets.load_nhefs())
    >>> fit.predict({"age": [30, 50, 70]}).round(1).tolist()
    [24.7, 25.4, 25.7]
    """

    ratio: ClassVar[bool] = True

    def design(self, points: Floats, weights: Floats, before: float, after: float) -> DesignPoints:
        return Points(points, weights, self.period)

    def reproduces(self, nodes: Nodes) -> int:
        return 0


@dataclass(frozen=True, kw_only=True)
class GasserMuller(_KernelEstimator):
    """Σ yᵢ ∫ Kₕ(x₀ − u) du, each integral running between the midpoints on either side of xᵢ.

    The outer cells end at the support. Tied rows count as one, at their weighted mean; beyond that,
    weights bear on the chosen bandwidth and the standard errors, since the spacings alone weigh the
    estimate. Without a `boundary` it falls towards zero near the ends. Derivatives come from
    derivative kernels. The options are those of `NadarayaWatson`.

    References
    ----------
    Gasser and Müller (1979). Kernel estimation of regression functions. Lecture Notes in
    Mathematics 757, 23-68.

    Examples
    --------
    >>> import numpy as np
    >>> from gamkit import smooth
    >>> x = np.linspace(0, 3, 100)
    >>> smooth(x, np.sin(x), "gasser_muller", bandwidth=0.3)([1, 2]).round(2)
    array([0.83, 0.9 ])
    """

    def design(self, points: Floats, weights: Floats, before: float, after: float) -> DesignPoints:
        if self.period is not None:
            before, after = (before + points[0]) / 2, (after + points[-1]) / 2
        edges = np.concatenate([[before], (points[:-1] + points[1:]) / 2, [after]])
        return Cells.between(edges, self.period)

    def reproduces(self, nodes: Nodes) -> int:
        return -1 if self.boundary is None and self.period is None else 0


@dataclass(frozen=True, kw_only=True)
class PriestleyChao(_KernelEstimator):
    """Σ (xᵢ − xᵢ₋₁)·Kₕ(x₀ − xᵢ)·yᵢ, the first spacing starting at the support.

    Its weights sum to 1 only roughly, and to 0 in an empty window, so it suits evenly spaced x.
    The row after a hole in the data swamps its neighbours at any bandwidth. So if that is left to
    the data, a spacing above both 100 medians and a twentieth of the range counts as the median.
    Ties, weights and derivatives are as for `GasserMuller`, and the options are those of
    `NadarayaWatson`.

    References
    ----------
    Priestley and Chao (1972). Nonparametric function fitting. Journal of the Royal Statistical
    Society B 34, 384-392.

    Examples
    --------
    >>> import numpy as np
    >>> from gamkit import smooth
    >>> x = np.linspace(0, 3, 100)
    >>> smooth(x, np.sin(x), "priestley_chao", bandwidth=0.3)([1, 2]).round(2)
    array([0.83, 0.9 ])
    """

    def design(self, points: Floats, weights: Floats, before: float, after: float) -> DesignPoints:
        spacings = np.diff(points, prepend=before)
        if self.automatic:
            usual = np.median(spacings)
            hole = max(_HOLE_IN_SPACINGS * usual, _HOLE_IN_RANGE * (points[-1] - before))
            spacings[spacings > hole] = usual
        return Points(points, spacings, self.period)

    def reproduces(self, nodes: Nodes) -> int:
        return -1


@dataclass(frozen=True)
class KernelCurve(NodeCurve):
    """A kernel estimate, worked out afresh at each x."""

    estimator: Estimator
    response: Floats
    points: Floats | None = None
    """Where the responses lie. A design of cells holds only the cells' edges."""

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        def values(x: Floats) -> Floats:
            windows = self.estimator.windows(x, derivative)
            return _estimates(self.estimator.design, windows, self.response)

        return in_order(values, x)

    def slope(self, x: Floats, axis: int) -> Floats:
        """The chord over the last bandwidth, which is steadier than the tangent at the very end."""
        low, high = self.estimator.low, self.estimator.high
        step = np.minimum(self.estimator.bandwidth(x), high - low)
        step = np.where(x - low < high - x, step, -step)
        return np.asarray(((self(x + step) - self(x)).T / step).T)

    def tabulated(self, low: Floats, high: Floats, *, exact: bool = False) -> NodeCurve:
        nodes = self.estimator.design.positions if self.points is None else self.points
        exact &= self.response.ndim == 1
        return Tabulated.of(self, nodes, self.estimator.bandwidth, (low, high), exact=exact)


def _estimates(design: DesignPoints, windows: list[Windows], response: Floats) -> Floats:
    return by_column(lambda y: np.asarray(sum(design.total(each, y) for each in windows)), response)


def _weights(design: DesignPoints, windows: list[Windows], j: Indices) -> Floats:
    return np.asarray(sum(design.weights(each, j) for each in windows))


def _pairs_in_reach(
    design: DesignPoints, windows: list[Windows], nodes: Indices, size: int
) -> tuple[Indices, Indices]:
    """Each of the `size` estimates, paired with each place in `nodes` that it can give weight."""
    ends = [np.searchsorted(nodes, [a - 1, b]) for each in windows for a, b in design.ranges(each)]
    places = np.arange(min(first.min() for first, _ in ends), max(stop.max() for _, stop in ends))
    in_reach = np.zeros((size, len(places)), bool)
    for first, stop in ends:
        in_reach |= (first[:, None] <= places) & (places < stop[:, None])
    at, place = np.nonzero(in_reach)
    return at, places[place]


class _KernelTuner(ClassicalTuner):
    variance_margin = 10.0  # A wide window gives most of its weight to the few rows in a tail.

    def __init__(self, nodes: Nodes, weights: Floats, smoother: _KernelEstimator) -> None:
        super().__init__(nodes, weights)
        self.smoother = smoother
        self.low, self.high = self._support()
        before, after = self.low, self.high
        if smoother.period is not None:
            before, after = self.points[-1] - smoother.period, self.points[0] + smoother.period
        self.design = smoother.design(self.points, weights[self.used], before, after)

    def _support(self) -> tuple[float, float]:
        if self.smoother.period is not None:
            return 0.0, self.smoother.period
        points = self.points if len(self.points) > 1 else self.nodes.histograms[0].values
        low, high = self.smoother.support or (points[0], points[-1])
        require_within((low, high), points)
        return float(low), float(high)

    def at(self, smoothness: Any) -> Operator:
        smoother, design, low, high = self.smoother, self.design, self.low, self.high
        if callable(smoothness):
            # A table can be saved with the model, where a function could not.
            x = np.union1d(self.points, np.linspace(low, high, 10_001))
            table = x, Bandwidth(smoothness)(x)
        elif smoother.bandwidth is None and self._needs_widening:
            table = self._widening.bandwidths(smoothness)
            if smoother.boundary in ("kernel", "reflect"):
                # A boundary kernel extrapolates from its rows, so it fades out at a sparse end.
                before, after = 2 * (table[1][[0, -1]] - smoothness)
                low, high = low - before, high + after
                design = smoother.design(self.points, self.weights[self.used], low, high)
        else:
            table = np.zeros(1), np.array([min(smoothness, 1e6 * (high - low))], float)
        if smoother.period is not None and table[1].max() > 2 * smoother.period:
            raise GamError(f"bandwidth must be at most twice the period, not {table[1].max():g}.")
        options = smoother.ratio, smoother.kernel, int(smoother.order), smoother.boundary
        return _KernelOperator(self, Estimator(design, *options, low, high, table), smoothness)

    @cached_property
    def _needs_widening(self) -> bool:
        return needs_widening(self.nodes)

    @cached_property
    def _widening(self) -> Widening:
        counts = self.nodes.counts[self.used]
        return Widening.of(self.points, counts, self.smoother.kernel, self.smoother.period)

    def search_grid(self) -> Floats:
        smoother, length = self.smoother, self.high - self.low
        widest = 4 * length
        if smoother.period is not None or not (smoother.ratio or smoother.boundary):
            # The trace is about 1 here. Any wider, the estimate would only shrink or ripple.
            widest = KERNELS[smoother.kernel].height * length * smoother.order / 2
        gaps = np.diff(self.points) if len(self.points) > 1 else np.array([length])
        narrowest = max(gaps.min(), np.median(gaps) / 100) / (2.5 * reach(smoother.kernel))
        return np.asarray(widest / 1.2 ** np.arange(2 + np.log(widest / narrowest) // np.log(1.2)))

    def for_df(self, df: float) -> Operator:
        # A ratio may have a pole between two candidates, so only a given df is sought there.
        search = copy.copy(self)
        search.continuous = True
        return Tuner.for_df(search, df)


class _KernelOperator(Operator):
    def __init__(self, tuner: _KernelTuner, estimator: Estimator, bandwidth: Any) -> None:
        super().__init__(tuner.nodes, tuner.weights, bandwidth)
        self._estimator, self._design = estimator, estimator.design
        self._used, self._points = tuner.used, tuner.points

    @cached_property
    def _at_nodes(self) -> list[Windows]:
        return self._estimator.windows(self.nodes.points)

    @cached_property
    def influence(self) -> Floats:
        own = np.maximum(np.cumsum(self.weights > 0) - 1, 0)
        leverages = _weights(self._design, self._at_nodes, own)
        return np.asarray(leverages / self.weights[self._used[own]])

    def apply(self, response: Floats) -> Floats:
        return _estimates(self._design, self._at_nodes, response[self._used])

    def curve(self, response: Floats) -> KernelCurve:
        return KernelCurve(self._estimator, response[self._used], self._points)

    def risk(self, values: Floats, curve: Callable[[Floats], Floats]) -> tuple[float, float]:
        x, weights = self.nodes.quadrature(self.weights, defaults.RISK_POINTS)
        bias = self.curve(values)(x) - curve(x)
        return float(weights @ bias**2), float(weights @ self.variance(x))

    def kernel(self, x: Floats, derivative: int = 0) -> Matrix:
        def rows(x: Floats) -> Matrix:
            every = np.arange(len(self._used))[:, None]
            return _weights(self._design, self._estimator.windows(x, derivative), every).T

        kernel = np.zeros((len(x), len(self.nodes)))
        kernel[:, self._used] = in_order(rows, x)
        return kernel

    def variance(self, x: Floats, derivative: int = 0) -> Floats:
        return in_order(functools.partial(self._variance, derivative=derivative), x)

    def _variance(self, x: Floats, derivative: int) -> Floats:
        windows = self._estimator.windows(x, derivative)
        terms, variances = self._variance_terms
        result = np.empty(len(x))
        for start in range(0, len(x), _BLOCK):
            size = min(_BLOCK, len(x) - start)
            block = [each[start : start + size] for each in windows]
            at, term = _pairs_in_reach(self._design, block, terms, size)
            weights = _weights(self._design, [each[at] for each in block], terms[term])
            result[start : start + size] = np.bincount(at, variances[term] * weights**2, size)
        return result

    @cached_property
    def _variance_terms(self) -> tuple[Indices, Floats]:
        """The nodes over which a variance is summed, and the variances of their responses.

        Of very many, one stands for each narrow strip, and its variance is raised to match.
        """
        variances = 1 / self.weights[self._used]
        if len(variances) <= _MOST_TERMS:
            return np.arange(len(variances)), variances
        strip = self._estimator.bandwidth(self._points).min() * NARROWED / 4
        starts = np.flatnonzero(np.diff((self._points - self._points[0]) // strip, prepend=-1))
        noise = (self._design.masses / self._design.masses.max()) ** 2 * variances + 1e-300
        totals = np.add.reduceat(noise, starts)
        shares = noise / np.repeat(totals, np.diff(starts, append=len(noise)))
        medians = np.searchsorted(np.cumsum(shares), np.arange(len(starts)) + 0.4999)
        return medians, variances[medians] / shares[medians]
