"""Fitting one smoother to one scatterplot, through the node-level interface."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import DataError, SmoothnessWarning, warn
from gamkit.grid.grids import Axis, ProductGrid
from gamkit.grid.threads import chunks, in_parallel, threads
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.layout import Layout, stacked
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.robust import REWEIGHTINGS, bisquare_weights, pseudo_residuals
from gamkit.smoothers.single.domain import Domain
from gamkit.smoothers.single.scatter import Binned, Scatter, as_floats
from gamkit.smoothers.tuner import Tuner

_MOST_STEPS = 40
_MOST_HALVINGS = 3
_MANY_ROWS = 100_000
_NEARLY_NOISELESS = 3e-3
"""The share of y's variance below which noise is too slight for interpolation to do harm."""


@dataclass(frozen=True)
class FittedCurve:
    """What a built-in smoother's `fit` returns. It continues as a line beyond the data."""

    curve: NodeCurve
    domain: Domain
    df: float

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        count = len(self.domain.low)
        x = as_floats("x", x)
        if x.shape[1:] != (count,) and (count > 1 or x.ndim > 1):
            raise DataError(f"x must have {count} column(s), as in the fit, not shape {x.shape}.")
        x = x.ravel() if count == 1 else x
        known = np.isfinite(x).reshape(len(x), count).all(axis=1)
        values = np.full(len(x), np.nan)
        values[known] = self.domain.evaluate(self.curve, x[known], derivative)
        return values


@dataclass(frozen=True)
class NodeFit:
    """An operator, and the response on the nodes that it smooths."""

    binned: Binned
    operator: Operator
    response: Floats
    values: Floats
    """The fit at the nodes."""
    steps: int
    """How many times the response was corrected for the blur of binning."""

    @classmethod
    def of(cls, binned: Binned, operator: Operator) -> NodeFit:
        """Solve f = S(f + the binned residuals from f), so that only the noise is binned."""
        response, steps = binned.means, 0
        values = operator.apply(response)
        previous, rounding = np.inf, 1e-22 * binned.squares
        # On a surface, steps are dear, and a hundredth of a standard error will do.
        share_of_noise = 1e-4 / len(binned.rows) * (binned.nodes.n_predictors > 1)
        while not binned.nodes.exact and steps < _MOST_STEPS:
            corrected = binned.response(values)
            change = binned.weights @ (corrected - response) ** 2
            if not rounding + share_of_noise * binned.rss(values) < change < previous:
                break
            response, values = corrected, operator.apply(corrected)
            previous, steps = change, steps + 1
        return cls(binned, operator, response, values, steps)

    @cached_property
    def curve(self) -> NodeCurve:
        return self.operator.curve(self.response)

    @property
    def df_resid(self) -> float:
        return len(self.binned.rows) - self.operator.df - 1

    @property
    def scale(self) -> float:
        estimate = self.binned.rss(self.values) / max(self.df_resid, 1e-3)
        return max(estimate, self.binned.least_scale)


@dataclass(frozen=True)
class LoneFit:
    """A smoother's own estimate."""

    final: NodeFit
    curve: NodeCurve
    domain: Domain
    ordinary: NodeFit
    """`final`, or for a robust fit the fit to its pseudo-values, which gives df and variance."""

    @property
    def fitted_curve(self) -> FittedCurve:
        return FittedCurve(self.curve, self.domain, self.ordinary.operator.df)

    def scale(self) -> float:
        """RSS/(n − df − 1), from the rows themselves; from their differences if it interpolates."""
        fit, rows = self.ordinary, self.ordinary.binned.rows
        if fit.df_resid < 1e-3:
            return _first_scale(fit.binned)
        return float(rows.weights @ (rows.y - _at_rows(fit.curve, rows)) ** 2) / fit.df_resid


def fit_alone(smoother: NodeSmoother, scatter: Scatter, exact: bool = False) -> LoneFit:
    """Smooth one scatterplot."""
    with threads():
        rows = scatter.seen_by(smoother)
        fit = ordinary = _fit_finely(smoother, rows, rows.layout(smoother, exact))
        for _ in range(REWEIGHTINGS if smoother.is_robust else 0):
            fit, ordinary = _reweighted(smoother, rows, fit)
        curve = fit.curve
    if smoother.df is not None:
        warn_if_out_of_reach(smoother.df, ordinary.operator.linearised(ordinary.response).df)
    return LoneFit(fit, curve, Domain.of(smoother, fit.binned.layout), ordinary)


def _reweighted(smoother: NodeSmoother, rows: Scatter, last: NodeFit) -> tuple[NodeFit, NodeFit]:
    """The next robust fit, and the ordinary fit to the pseudo-values that sets its smoothness."""
    fitted = _at_rows(last.curve, rows)
    residuals = rows.y - fitted
    robustness = bisquare_weights(residuals, 1e-9 * float(np.abs(fitted - fitted.mean()).mean()))
    pseudo = replace(rows, y=fitted + pseudo_residuals(residuals, robustness))
    ordinary = _fit_finely(smoother, pseudo, last.binned.layout)
    reweighted = replace(rows, weights=rows.weights * robustness)
    layout, smoothness = ordinary.binned.layout, ordinary.operator.smoothness
    return _fit_finely(smoother, reweighted, layout, smoothness), ordinary


def _at_rows(curve: NodeCurve, rows: Scatter) -> Floats:
    with threads():
        parts = in_parallel(lambda part: curve(stacked(rows[part].x)), chunks(len(rows)))
    return np.concatenate(parts)


def warn_if_out_of_reach(wanted: float | None, reached: float, term: str = "") -> None:
    # Smoothers with whole numbers of bins, knots or neighbours can only come near.
    if wanted is not None and abs(reached - wanted) > max(0.5, 0.05 * wanted):
        message = f"df={wanted:g} is out of reach for these data; the fit has df={reached:.3g}."
        warn(f"{term}: {message}" if term else message, SmoothnessWarning)


def _fit_finely(
    smoother: NodeSmoother, rows: Scatter, layout: Layout, smoothness: Any = None
) -> NodeFit:
    """Fit, and again on finer grids for as long as the fit asks for one."""
    fit = _fit_on(smoother, Binned.of(rows, layout), smoothness)
    least_growth = 1.0
    while not layout.grid.exact:
        finer = layout.refined([(fit.operator, fit.curve)], fit.scale)
        if finer is None or len(finer.grid.points) <= least_growth * len(layout.grid.points):
            break
        layout, fit = finer, _fit_on(smoother, Binned.of(rows, finer), smoothness)
        # What is left after one round is a kink or two, too few of many rows to move the fit.
        least_growth = 1.05 if len(rows) > _MANY_ROWS else 1.0
    return _settled(smoother, fit) if smoother.df is not None and smoothness is None else fit


def _fit_on(smoother: NodeSmoother, binned: Binned, smoothness: Any = None) -> NodeFit:
    tuner = smoother.tuner(binned.nodes, binned.weights)
    if smoothness is not None:
        return NodeFit.of(binned, tuner.at(smoothness))
    return (
        _choose(binned, tuner) if smoother.automatic else NodeFit.of(binned, smoother.fixed(tuner))
    )


def _settled(smoother: NodeSmoother, fit: NodeFit) -> NodeFit:
    """Halve the cells until a fit with a given df stops moving.

    The grid misjudges df a little, which matters on clustered x or if the curve is far too smooth.
    """
    for _ in range(_MOST_HALVINGS):
        binned, layout = fit.binned, fit.binned.layout
        misfit = binned.weights @ (fit.response - fit.values) ** 2 / fit.scale - len(binned.nodes)
        has_room = 2 * len(binned.nodes) <= layout.resolution.most
        is_worthwhile = misfit > 200 or len(binned.rows) <= _MANY_ROWS
        if binned.nodes.exact or binned.nodes.n_predictors > 1 or not (is_worthwhile and has_room):
            break
        axis = Axis(binned.nodes.points, False).subdivided(np.full(len(binned.nodes) - 1, 2))
        halved = replace(layout, grid=ProductGrid((axis,)))
        coarse, fit = fit, _fit_on(smoother, Binned.of(binned.rows, halved))
        moves = (fit.curve(binned.nodes.points) - coarse.values) ** 2
        # The error that remains is about a third of the move.
        settled = moves <= 0.15**2 * fit.scale * np.abs(coarse.operator.influence)
        if settled[binned.weights > 0].all():
            break
    return fit


def _choose(binned: Binned, tuner: Tuner) -> NodeFit:
    """Alternate between the smoothness and the scale.

    On a small sample the two can chase each other down to interpolation. So, unless the data are
    all but noiseless, the scale never comes from a fit that uses more than half the rows' df.
    """
    n_rows = len(binned.rows)
    response, scale = binned.means, _first_scale(binned)
    half: NodeFit | None = None
    for _ in range(_MOST_STEPS):
        fit = NodeFit.of(binned, tuner.choose(response, scale))
        estimate = fit.scale
        if fit.df_resid < n_rows / 2:
            half = half or NodeFit.of(binned, tuner.for_df(n_rows / 2 - 1))
            if half.scale > _NEARLY_NOISELESS * binned.squares / n_rows:
                estimate = half.scale
            elif fit.df_resid < 1e-3:
                break
        if abs(estimate / scale - 1) < 1e-3 and (
            binned.nodes.exact or response is not binned.means
        ):
            break
        response, scale = fit.response, estimate
    return fit


def _first_scale(binned: Binned) -> float:
    """An estimate that needs no fit: from within the nodes, or else between adjacent ones."""
    used = binned.per_weight > 0
    n_rows, n_nodes = len(binned.rows), int(used.sum())
    if n_rows >= 2 * n_nodes:
        estimate = binned.rss(binned.means) / (n_rows - n_nodes)
    else:
        variances = binned.per_weight[used]
        estimate = np.mean(np.diff(binned.means[used]) ** 2 / (variances[1:] + variances[:-1]))
    return max(float(estimate), binned.least_scale)
