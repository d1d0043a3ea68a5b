"""Smoothing one scatterplot."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import (
    ExtrapolationWarning,
    GamError,
    require_choice,
    require_flag,
    require_number,
    warn,
)
from gamkit.families import Family, make_family
from gamkit.formula import Design
from gamkit.grid.partitions import InMemory
from gamkit.grid.threads import chunks, in_parallel, threads
from gamkit.noise.repeats import first_occurrences, without_repeats
from gamkit.noise.screens import response_of, sampled
from gamkit.report.curve_plot import draw_curve, draw_surface
from gamkit.scatterplot.domain import Domain
from gamkit.scatterplot.estimate import LinearEstimate, by_local_scoring
from gamkit.scatterplot.local_likelihood import fit_local_likelihood
from gamkit.scatterplot.reader import ScatterReader
from gamkit.scatterplot.scatter import Scatter
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.layout import stacked
from gamkit.smoothers.local.smoother import LocalSmoother
from gamkit.smoothers.registry import make_smoother

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Scale = Literal["mean", "linear"]

_MOST_POINTS_TO_DRAW = 10_000


def smooth(
    x: Any,
    y: Any,
    kind: Any = "spline",
    *,
    weights: Any = None,
    family: Any = None,
    link: Any = None,
    missing: str = "warn",
    exact: bool = False,
    **options: Any,
) -> SmoothCurve:
    """Smooth `y` against `x`.

    Parameters
    ----------
    x : array-like or data frame, of shape (n,) or (n, d)
        Numbers or dates. Dates count in days.
    y : array-like of shape (n,)
        Series are matched by label, anything else by position.
    kind : str or Smoother
        A smoother's name, class or instance.
    weights : array-like, optional
        A row's variance is divided by its weight. A zero weight leaves the row out.
    family, link : optional
        As for `gam`. "loess" and "kernel" then maximise the local likelihood at each point, and
        other kinds use local scoring.
    missing : "warn", "drop" or "raise"
        What to do about incomplete rows.
    exact : bool
        Work on every distinct value of x. For a spline, loess or "kernel" in one predictor, the
        default grid is within 0.1 standard error of that.
    **options
        The smoother's own, such as `df`, `lam`, `span` or `bandwidth`. Smoothness that is not
        given is chosen from the data, in which copies of a row then count once.

    Examples
    --------
    >>> from gamkit import datasets, smooth
    >>> cohort = datasets.load_nhefs()
    >>> curve = smooth(cohort["age"], cohort["bmi"], "loess", span=0.5)
    >>> curve([30, 50, 70]).round(1)
    array([24.4, 25.3, 25.2])
    """
    require_flag("exact", exact)
    family = make_family("gaussian" if family is None else family, link)
    with threads():
        reader, design = ScatterReader.learn(
            x, y, weights, missing, family.is_binomial, family.response_range
        )
    smoother = make_smoother(kind, reader.in_days(options), len(reader.predictors))
    design = _counted_once(design) if smoother.automatic else design
    rows = _scatter(design)
    if smoother.is_robust and not family.is_linear:
        raise GamError("robust=True needs the gaussian family and the identity link.")
    estimate: Estimate
    if isinstance(smoother, LocalSmoother) and not family.is_linear:
        family, estimate = fit_local_likelihood(smoother, rows, family, exact)
    else:
        estimate = by_local_scoring(smoother, rows, family, exact)
        family = estimate.family
    everywhere = design if design.used is None else reader.read(x).with_own_arrays()
    return SmoothCurve(smoother, family, estimate, reader, design, everywhere)


def _counted_once(design: Design) -> Design:
    """Copies of rows are left out, as in `gam`, or the curve would pass through them all."""
    rows = design.rows
    data = InMemory([rows])
    sample, response = sampled(data, len(rows), [lambda own: own.smooths[0].x[0], response_of])
    if not sample.is_tied or (distinct := without_repeats(data, response, [0])) is None:
        return design
    first, used = first_occurrences(rows), np.zeros(len(design.index), bool)
    used[first if design.used is None else np.flatnonzero(design.used)[first]] = True
    (rows,) = distinct.pieces
    if rows.weight_factors is not None:
        rows = replace(rows, weights=rows.prior_weights * rows.weight_factors, weight_factors=None)
    return replace(design, rows=rows, used=used)


class Estimate(Protocol):
    """A fit on the scale of the link."""

    @property
    def df(self) -> float: ...

    @property
    def smoothness(self) -> Any: ...

    @property
    def domain(self) -> Domain: ...

    def __call__(self, x: Floats, derivative: int = 0) -> Floats: ...

    def row_kernel(self, x: Floats, derivative: int) -> Matrix:
        """The change in the fit per unit of each row's response."""

    def variance(self, x: Floats, derivative: int) -> Floats:
        """Per unit of scale."""


class SmoothCurve:
    """A smoothed scatterplot, as `smooth` returns it. Call it to evaluate it.

    Points `x` have the form that `smooth` was given, or are a single point. Missing ones give NaN.
    Beyond the data the curve continues as a line, with an `ExtrapolationWarning`. With a family,
    results are for the mean unless `which="linear"` asks for the scale of the link.

    Attributes
    ----------
    df : float
        What the curve adds to a constant: the trace of the smoother minus 1.
    nobs : int
        The number of rows used.
    lam, span, bandwidth, ...
        The smoothness, under the name of the smoother's own option. Running smoothers have both
        `span` and `k`, and the bin smoother both `bins` and `cuts`.

    Examples
    --------
    >>> from gamkit import datasets, smooth
    >>> cohort = datasets.load_nhefs()
    >>> curve = smooth(cohort["age"], cohort["bmi"], df=4)
    >>> curve([30, 50]).round(1), curve.se([30, 50]).round(2)
    (array([24.5, 25.3]), array([0.21, 0.2 ]))
    """

    def __init__(
        self,
        smoother: NodeSmoother,
        family: Family,
        estimate: Estimate,
        reader: ScatterReader,
        used: Design,
        everywhere: Design,
    ) -> None:
        self._smoother, self._estimate, self._reader = smoother, estimate, reader
        self._used, self._everywhere = used, everywhere
        self.family = family
        self.df = float(estimate.df)
        self.nobs = len(used.rows)
        smoothness = estimate.smoothness
        vars(self)[smoother.parameter] = (
            smoothness.item() if isinstance(smoothness, np.generic) else smoothness
        )
        if isinstance(estimate, LinearEstimate):
            vars(self).update(estimate.operator.settings)

    def __call__(self, x: Any, derivative: int = 0, *, which: Scale = "mean") -> Any:
        """The curve, or its `derivative`, at `x`."""
        return self._at(self._values, x, derivative, which)

    def se(self, x: Any, derivative: int = 0, *, which: Scale = "mean") -> Any:
        """The standard error √(scale·Σ lᵢ²·V(μᵢ)/wᵢ), where l is the effective kernel.

        It allows for noise alone: not for smoothing bias, nor for the choice of smoothness.
        """
        return self._at(self._errors, x, derivative, which)

    def effective_kernel(self, x: Any, derivative: int = 0, *, which: Scale = "mean") -> Matrix:
        """The weight of each row in the estimate at each `x`: shape (len(x), n).

        Without a family, `effective_kernel(x) @ y` is the curve. With one, it is the derivative of
        the estimate with respect to each row's response.
        """
        kernel = np.atleast_2d(self._at(self._kernel, x, derivative, which))
        if self._used.used is None:
            return kernel
        padded = np.zeros((len(kernel), len(self._used.used)))
        padded[:, self._used.used] = kernel
        return padded

    @cached_property
    def fittedvalues(self) -> Floats:
        """The curve at every row, in the order given; NaN where x is missing."""
        return self._everywhere.expand(self._values(_points(self._everywhere), 0, "mean"))

    @cached_property
    def scale(self) -> float:
        """The variance of a unit of weight: Pearson's statistic over n − df − 1, unless known."""
        if self.family.known_scale:
            return 1.0
        if isinstance(self._estimate, LinearEstimate):
            return self._estimate.scale()
        rows, mean = _scatter(self._used), self._values(_points(self._used), 0, "mean")
        pearson = rows.weights @ ((rows.y - mean) ** 2 / self.family.variance(mean))
        return float(pearson) / max(self.nobs - self.df - 1, 1)

    def plot(
        self,
        *,
        ax: Axes | None = None,
        alpha: float | None = 0.05,
        points: bool = True,
        derivative: int = 0,
        which: Scale = "mean",
    ) -> Figure:
        """Draw the curve and its pointwise 1 − `alpha` band over the data, and return the figure.

        Two predictors give contours, and so do three, with the third at its median. At most
        10,000 `points` are drawn.
        """
        require_number("alpha", alpha, above=0, at_most=1)
        require_flag("points", points)
        self._check(derivative, which)
        rows, predictors = _scatter(self._used), self._reader.predictors
        shown = rows[np.random.default_rng(0).permutation(len(rows))[:_MOST_POINTS_TO_DRAW]]
        drawn = [each.decode(column) for each, column in zip(predictors, shown.x, strict=True)]
        *names, label = self._reader.names
        is_linked = which == "linear" and not self.family.is_linear
        label = f"{self.family.link_name}({label})" if is_linked else label
        if len(names) > 1:
            held = [np.median(column) for column in rows.x[2:]]
            label += "".join(
                f" at {names[2]} = {predictors[2].decode(at)}" for at in np.round(held, 6)
            )
            axes, surface = self._surface(held, which)
            return draw_surface(ax, [*names[:2], label], drawn if points else None, axes, surface)
        x = self._abscissae(rows.x[0], shown.x[0])
        return draw_curve(
            ax,
            [names[0], f"derivative {derivative} of {label}" if derivative else label],
            (drawn[0], shown.y) if points and not derivative and not is_linked else None,
            predictors[0].decode(x),
            self._values(x, derivative, which),
            None if alpha is None else self._band(x, derivative, which, alpha),
        )

    def __repr__(self) -> str:
        name, value = self._smoother.parameter, self._estimate.smoothness
        kind = type(getattr(self._smoother, "smoother", self._smoother)).__name__
        parts = [kind, f"df={self.df:.3g}"]
        parts += [f"{name}={value:.3g}"] if isinstance(value, int | float | np.number) else []
        parts += [] if self.family.is_linear else [f"family={self.family.name}"]
        return f"<SmoothCurve: {', '.join(parts)}, {self.nobs:,} rows>"

    def _at(self, quantity: Any, x: Any, derivative: int, which: Scale) -> Any:
        self._check(derivative, which)
        design = self._reader.read(x)
        points = _points(design)
        if beyond := np.count_nonzero(self._estimate.domain.beyond(points)):
            warn(
                f"{beyond:,} of {len(points):,} points lie beyond the data's range of "
                f"{', '.join(self._reader.names[:-1])}, where the curve is only continued.",
                ExtrapolationWarning,
            )
        values = design.expand(quantity(points, int(derivative), which))
        return values[0] if self._reader.is_one_point(x) else values

    def _check(self, derivative: int, which: Scale) -> None:
        require_number("derivative", derivative, at_least=0, at_most=3, whole=True, required=True)
        require_choice("which", which, ("mean", "linear"))
        if derivative and len(self._reader.predictors) > 1:
            raise GamError("Derivatives are for smooths of one predictor.")
        if derivative > 1 and not self._is_link_scale(which):
            raise GamError("Derivatives beyond the first are on the link's scale: which='linear'.")

    def _is_link_scale(self, which: Scale) -> bool:
        return which == "linear" or self.family.link_name == "identity"

    def _values(self, x: Floats, derivative: int, which: Scale) -> Floats:
        values = np.empty(len(x))

        def fill(rows: slice) -> None:
            values[rows] = self._estimate(x[rows], derivative)

        with threads():
            in_parallel(fill, chunks(len(x), 2**17))
        if self._is_link_scale(which):
            return values
        return self._mean_slope(x) * values if derivative else self.family.mean(values)

    def _mean_slope(self, x: Floats) -> Floats:
        return self.family.mean_slope(self._estimate(x))

    def _kernel(self, x: Floats, derivative: int, which: Scale) -> Matrix:
        kernel = self._estimate.row_kernel(x, derivative)
        if self._is_link_scale(which):
            return kernel
        kernel *= self._mean_slope(x)[:, None]
        if derivative:  # The slope μ′(η)·η′ also moves with η.
            with np.errstate(all="ignore"):
                bend = np.nan_to_num(self.family.link.inverse_deriv2(self._estimate(x)))
            kernel += (bend * self._estimate(x, 1))[:, None] * self._estimate.row_kernel(x, 0)
        return kernel

    def _errors(self, x: Floats, derivative: int, which: Scale) -> Floats:
        if self._is_link_scale(which):
            variance = self._estimate.variance(x, derivative)
        elif not derivative:
            variance = self._mean_slope(x) ** 2 * self._estimate.variance(x, 0)
        else:
            mean = self._values(_points(self._used), 0, "mean")
            noise = self.family.variance(mean) / _scatter(self._used).weights
            blocks = np.array_split(x, 1 + len(x) * self.nobs // 2**24)
            variance = np.concatenate([self._kernel(at, 1, which) ** 2 @ noise for at in blocks])
        return np.asarray(np.sqrt(self.scale * np.maximum(variance, 0)))

    def _abscissae(self, x: Floats, shown: Floats) -> Floats:
        """Where to draw a curve: evenly, and more densely where the `shown` rows crowd."""
        domain = self._estimate.domain
        ends = (domain.low[0], domain.high[0]) if domain.period is None else (x.min(), x.max())
        return np.union1d(np.linspace(*ends, 400), np.quantile(shown, np.linspace(0, 1, 100)))

    def _surface(self, held: list[float], which: Scale) -> tuple[list[Any], Matrix]:
        """The first two predictors' axes and the fit on their mesh, with any third one `held`."""
        domain = self._estimate.domain
        axes = np.linspace(domain.low[:2], domain.high[:2], 50).T
        mesh = stacked([each.ravel() for each in np.meshgrid(*axes, *held, indexing="ij")])
        decoded = [self._reader.predictors[k].decode(axes[k]) for k in range(2)]
        return decoded, self._values(mesh, 0, which).reshape(50, 50)

    def _band(
        self, x: Floats, derivative: int, which: Scale, alpha: float
    ) -> tuple[Floats, Floats]:
        """Made on the link's scale, so that it stays within the mean's range."""
        from scipy.special import ndtri

        through_link = not derivative and not self._is_link_scale(which)
        on: Scale = "linear" if through_link else which
        centre = self._values(x, derivative, on)
        half = ndtri(1 - alpha / 2) * self._errors(x, derivative, on)
        lower, upper = centre - half, centre + half
        return (
            (self.family.mean(lower), self.family.mean(upper)) if through_link else (lower, upper)
        )


def _points(design: Design) -> Floats:
    return stacked(design.rows.smooths[0].x)


def _scatter(design: Design) -> Scatter:
    rows = design.rows
    assert rows.response is not None
    weights = None if rows.weights is None else np.ascontiguousarray(rows.weights)
    return Scatter(rows.smooths[0].x, rows.response, weights)
