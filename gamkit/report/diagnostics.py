"""`plot_diagnostics()`: four views of the residuals."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, ndtri

from gamkit.arrays import Floats, Indices
from gamkit.families import Residuals
from gamkit.inference.fitted import FittedModel
from gamkit.report import drawing
from gamkit.terms.rows import Rows

_MOST_POINTS = 4000
_EXTREMES = 25
_Z = 1.96


def draw_diagnostics(
    axes: Sequence[Axes], model: FittedModel, rows: Rows, eta: Floats, scale: float, seed: int
) -> Figure:
    family, prior = model.family, rows.prior_weights
    terms = zip(model.spec.smooth_terms, model.smooths, strict=True)
    variance = sum(own.deviations["sd"] ** 2 for term, own in terms if term.is_noise)
    if variance and not family.known_scale:
        # Noise terms can leave next to no residuals, so here they count as error.
        eta = eta - model.noise(rows)
        prior = prior / (1 + variance * family.working(rows.y, eta, prior).full_weights)
    y, mean, is_binary = family.calibration(rows.y, eta)
    residuals = family.quantile_residuals(rows.y, eta, prior, scale, seed)
    shown, name = thinned(residuals.values), model.spec.response_name
    _draw_quantiles(axes[0], residuals)
    _draw_trend(axes[1], eta, residuals, shown)
    _draw_histogram(axes[2], residuals)
    if is_binary:
        _draw_calibration(axes[3], calibration_table(y, mean, prior))
    else:
        drawing.draw_points(axes[3], mean[shown], y[shown])
        _diagonal(axes[3], mean)
        drawing.label(axes[3], "Fitted", f"Observed {name}", "Observed against fitted")
    return drawing.figure_of(axes[0])


def draw_autocorrelation(ax: Axes, lags: pd.DataFrame) -> None:
    """The residuals' autocorrelation beside the model's, with Bartlett's 95% limits."""
    expected = lags["expected"]
    margin = _Z * np.sqrt((1 + 2 * (expected**2).cumsum().shift(fill_value=0)) / lags["pairs"])
    limits = (expected - margin).clip(lower=-1), (expected + margin).clip(upper=1)
    ax.fill_between(lags.index, *limits, color="0.88", linewidth=0)
    ax.vlines(lags.index, 0, lags["observed"], linewidth=1.5)
    ax.plot(lags.index, expected, "--", color="0.3", linewidth=0.8)
    ax.locator_params(axis="x", integer=True)
    drawing.label(ax, "Lag", "Autocorrelation", "Autocorrelation, and the model's")


def calibration_table(y: Floats, mean: Floats, prior: Floats) -> pd.DataFrame:
    """The `fitted` and `observed` share of events in bins of risk, with 95% Wilson limits."""
    bins = equal_bins(mean)
    total = np.bincount(bins, prior)
    fitted, observed = (np.bincount(bins, prior * each) / total for each in (mean, y))
    pull = _Z**2 * np.bincount(bins, prior**2) / total**2  # z² over the effective number of rows.
    centre = (observed + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4) / (1 + pull)
    limits = {"lower": centre - margin, "upper": centre + margin}
    return pd.DataFrame({"fitted": fitted, "observed": observed, **limits})


def equal_bins(values: Floats) -> Indices:
    """Numbers of bins that are about equally full, and never empty."""
    count = int(np.clip(len(values) ** (1 / 3), 2, 30))
    tops = np.unique(np.quantile(values, np.arange(1, count + 1) / count, method="higher"))
    return np.searchsorted(tops, values)


def thinned(residuals: Floats) -> Indices:
    """A sample of the rows, and those that fit worst."""
    if len(residuals) <= _MOST_POINTS:
        return np.arange(len(residuals))
    sample = np.random.default_rng(0).choice(len(residuals), _MOST_POINTS, replace=False)
    return np.union1d(sample, np.argpartition(np.abs(residuals), -_EXTREMES)[-_EXTREMES:])


def _diagonal(ax: Axes, x: Floats) -> None:
    ends = [x.min(), x.max()]
    ax.plot(ends, ends, color="0.3", linewidth=0.8, linestyle="--")


def _draw_quantiles(ax: Axes, residuals: Residuals) -> None:
    """A normal Q-Q plot, with pointwise 95% limits for the order statistics."""
    count = len(residuals.values)
    # Of many rows, evenly spaced ranks, and more towards the tails, where every row counts.
    tail = np.geomspace(1, count, 200)
    spaced = np.concatenate([tail, count + 1 - tail, np.linspace(1, count, _MOST_POINTS)])
    ranks = np.unique(spaced.round().astype(int))
    expected = ndtri((ranks - 0.5) / count)
    band = [ndtri(betaincinv(ranks, count + 1 - ranks, share)) for share in (0.025, 0.975)]
    ax.fill_between(expected, *band, color="0.88", linewidth=0)
    ax.plot(expected, np.sort(residuals.values)[ranks - 1], "o", markersize=2.5, markeredgewidth=0)
    _diagonal(ax, expected)
    drawing.label(ax, "Normal quantile", residuals.name, "Normal Q-Q")


def _draw_trend(ax: Axes, eta: Floats, residuals: Residuals, shown: Indices) -> None:
    """The residuals against the linear predictor, with their means in bins."""
    drawing.draw_points(ax, eta[shown], residuals.values[shown])
    bins = equal_bins(eta)
    means = (np.bincount(bins, each) / np.bincount(bins) for each in (eta, residuals.values))
    ax.plot(*means, "o-", markersize=3)
    drawing.guide(ax, 0)
    drawing.label(ax, "Linear predictor", residuals.name, "Residuals and their binned means")


def _draw_histogram(ax: Axes, residuals: Residuals) -> None:
    values = residuals.values
    reach = max(float(np.abs(values).max()), 3.0)
    count = int(np.clip(reach * len(values) ** (1 / 3) / 1.5, 8, 80))
    heights, edges = np.histogram(values, count, (-reach, reach), density=True)
    ax.stairs(heights, edges, fill=True, alpha=0.45)
    x = np.linspace(-reach, reach, 400)
    ax.plot(x, np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi), "--", color="0.3", linewidth=0.8)
    drawing.label(ax, residuals.name, "Density", "Histogram and the normal density")


def _draw_calibration(ax: Axes, table: pd.DataFrame) -> None:
    (points,) = ax.plot(table["fitted"], table["observed"], "o", markersize=4)
    ax.vlines(table["fitted"], table["lower"], table["upper"], color=points.get_color())
    _diagonal(ax, table.to_numpy())
    drawing.label(ax, "Fitted probability", "Observed share of events", "Calibration")
