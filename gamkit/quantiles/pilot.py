"""The location and spread of y, from which each quantile's loss is calibrated.

The working model is y = m(x) + σ(x)·e, with m and log σ additive in the formula's terms. It sets
only the rows' weights and how far the loss is smoothed; each quantile's curves are its own. Both
parts are least-squares fits to bounded pseudo-responses, which is quick and resists outliers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit, ndtri

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.errors import DataError
from gamkit.families import make_likelihood
from gamkit.families.quantile import Loss, Quantile
from gamkit.fitting.design_effects import fit_with_design_effects
from gamkit.fitting.fit import Fit, fit_model, partitioned
from gamkit.fitting.solution import Controls
from gamkit.formula.clusters import CovType
from gamkit.smoothers.pilot import stand_in
from gamkit.terms.base import TermSpec
from gamkit.terms.rows import ParametricLayout, Rows

_NORMAL_MAD = 0.6745
_TOLERANCE = 0.1
_MOST_REFITS = 8
_MOST_SIZE = 20
_Fitter = Callable[[Floats, Floats | None], tuple[Floats, float]]
"""From a response and weights to the least-squares fit and its df."""


@dataclass(frozen=True, eq=False)
class LocationScale:
    rows: Rows
    location: Floats
    spread: Floats
    df: float
    """Of the location."""

    @classmethod
    def of(
        cls,
        rows: Rows,
        layout: ParametricLayout,
        terms: Sequence[TermSpec],
        controls: Controls,
        cov_type: CovType,
    ) -> LocationScale:
        splines = [replace(t, smoother=stand_in(t.smoother, t.n_predictors)) for t in terms]
        controls = replace(controls, tol=max(controls.tol, _TOLERANCE), exact=False)
        engine: Callable[..., Fit] = fit_model
        if cov_type.n_clusters:
            engine = partial(fit_with_design_effects, n_clusters=cov_type.n_clusters)

        def fitted(target: Floats, weights: Floats | None) -> tuple[Floats, float]:
            data = partitioned(replace(rows, response=target, weights=weights, offset=None), terms)
            fit = engine(data, len(rows), layout, splines, make_likelihood(), controls)
            blocks = fit.problem.blocks(fit.solution.coefficients)
            parts = fit.problem.pieces.total(lambda piece: [piece.predictor(blocks)], list.__add__)
            return np.concatenate(parts), fit.solution.df

        y = rows.y if rows.offset is None else rows.y - rows.offset
        # An exact fit leaves only rounding error, which is no spread.
        least = float(1e-6 * clipped_tails(y).std() + 1e-12 * np.median(np.abs(y))) or 1e-12
        location = _first_location(y, rows.weights, fitted, least)
        spread = _improved_spread(y - location, np.ones(len(y)), rows.weights, fitted, least)
        location, df = fitted(_winsorised(y, location, spread), _precisions(rows, spread))
        spread = _improved_spread(y - location, spread, rows.weights, fitted, least)
        return cls(rows, location if rows.offset is None else location + rows.offset, spread, df)

    @property
    def weights(self) -> Floats:
        return _precisions(self.rows, self.spread)

    def calibrated(self, tau: float) -> tuple[Quantile, Rows]:
        """The family with its loss, and the rows with the columns that it reads."""
        rows = self.rows
        weights = rows.prior_weights / rows.prior_weights.sum()
        count = 1 / float(weights @ weights)
        if count * min(tau, 1 - tau) < 1 - 1e-9:
            raise DataError(
                f"The {tau:g} quantile lies beyond all of {len(rows):,} rows. It needs at least "
                f"{math.ceil(1 / min(tau, 1 - tau) * (1 - 1e-9)):,} of equal weight, and better "
                "ten times as many."
            )
        z = (rows.y - self.location) / self.spread
        # Residuals are smaller than errors, by as much as the pilot has followed them.
        inflation = max(1 - self.df / len(rows), 0.25) ** -0.5
        z = z * inflation
        centre, bandwidth = _bandwidth(z, weights, tau, max(self.df, 1) / count)
        below = expit((centre - z) / bandwidth)
        level = float(weights @ below)
        density = float(weights @ (below - below**2)) / bandwidth
        variance = max(float(weights @ (below - level) ** 2), 0.1 * tau * (1 - tau))
        # Only the weights' proportions count, and unequal ones are worth fewer rows.
        rate = density / variance * count / rows.prior_weights.sum()
        y = rows.y if rows.offset is None else rows.y - rows.offset
        marginal = float(_quantiles(y, weights, [tau])[0])
        columns = np.array([rows.y, self.spread, self.location + centre * self.spread]).T
        loss = Loss(level, bandwidth, density, rate)
        return Quantile(tau, marginal, loss), replace(rows, response=columns)


def clipped_tails(y: Floats) -> Floats:
    """y, clipped where it lies further beyond its middle 90% than that range is wide."""
    low, high = np.quantile(y, [0.05, 0.95])
    reach = (high - low) or np.inf
    return np.asarray(np.clip(y, low - reach, high + reach))


def _precisions(rows: Rows, spread: Floats) -> Floats:
    return np.asarray(rows.prior_weights * (spread.mean() / spread) ** 2)


def _first_location(y: Floats, weights: Floats | None, fitted: _Fitter, least: float) -> Floats:
    """Least squares, refitted to winsorised values while outliers dominate the residuals."""
    target = clipped_tails(y)
    for _ in range(_MOST_REFITS):
        location = fitted(target, weights)[0]
        spread = max(_spread(y - location), least)
        if np.std(target - location) < defaults.QUANTILE_OUTLIER_RATIO * spread:
            break
        target = _winsorised(y, location, spread)
    return location


def _winsorised(y: Floats, location: Floats, spread: Floats | float) -> Floats:
    """Huber's pseudo-values, whose least-squares fit is one step towards his robust one."""
    most = defaults.QUANTILE_PILOT_CLIP * spread
    within = max(np.mean(np.abs(y - location) < most), 0.5)
    return np.asarray(location + np.clip(y - location, -most, most) / within)


def _improved_spread(
    residuals: Floats, spread: Floats, weights: Floats | None, fitted: _Fitter, least: float
) -> Floats:
    """One scoring step for log σ, which can move a row's spread about tenfold."""
    z = residuals / spread
    z -= np.median(z)
    if (unit := _spread(z)) * spread.mean() < least:
        return np.full(len(z), least)
    sizes = np.abs(z) / unit
    floored = np.minimum(sizes, _MOST_SIZE) + defaults.QUANTILE_SPREAD_FLOOR
    target = np.log(spread) + np.log(floored) / max(
        np.mean(1 - defaults.QUANTILE_SPREAD_FLOOR / floored), 0.3
    )
    target -= target.mean()
    found, df = fitted(target, weights)
    shape = np.exp(_shrunken(found, target, df - 1))
    return np.asarray(shape * _spread(z * spread / shape))


def _spread(residuals: Floats) -> float:
    """A standard deviation that outliers do not move. If most residuals are 0, the rest set it."""
    middle, high = np.quantile(np.abs(residuals), [0.5, 0.9])
    return float(max(middle / _NORMAL_MAD, 0.1 * high) or np.abs(residuals).mean())


def _shrunken(fitted: Floats, target: Floats, df: float) -> Floats:
    """By James and Stein's factor, so that a spread which is constant is left so."""
    explained, noise = fitted @ fitted, np.sum((target - fitted) ** 2) / max(len(fitted) - df, 1)
    return np.asarray(fitted * max(1 - df * noise / (explained + 1e-300), 0))


def _bandwidth(z: Floats, weights: Floats, tau: float, share: float) -> tuple[float, float]:
    """The quantile of z, and h, for a fit that has this `share` of a df for each row.

    h has the least asymptotic squared error for normal z, and is then stretched by how much further
    apart the quantiles of z lie near τ than the normal's.
    """
    normal = float(ndtri(tau))
    density = math.exp(-(normal**2) / 2) / math.sqrt(2 * math.pi)
    bandwidth = (9 * share / (math.pi**4 * density * max(normal**2, 0.25))) ** (1 / 3)
    levels = tau + np.array([-1, 0, 1]) * min(tau, 1 - tau) * 0.6
    low, centre, high = _quantiles(z, weights, levels)
    stretch = (high - low) / np.ptp(ndtri(levels))
    return float(centre), defaults.QUANTILE_BANDWIDTH * bandwidth * max(float(stretch), 0.02)


def _quantiles(values: Floats, weights: Floats, levels: Sequence[float] | Floats) -> Floats:
    """Each value stands at the middle of its weight."""
    if not np.ptp(weights):
        return np.asarray(np.quantile(values, levels, method="hazen"))
    order = np.argsort(values)
    return np.asarray(
        np.interp(levels, np.cumsum(weights[order]) - weights[order] / 2, values[order])
    )
