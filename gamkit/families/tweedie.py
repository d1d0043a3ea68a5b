"""The Tweedie's power between 1 and 2, by maximum likelihood at given means.

Dunn and Smyth write the density at y > 0 as W/y times the exponential family's kernel. With
a = (2 − p)/(p − 1), W is the series Σⱼ zʲ/(j!·Γ(ja)), and the data enter it only through z. So
log W is summed on a grid of log z, and interpolated.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit, logsumexp

from gamkit.arrays import Floats
from gamkit.families.likelihood import Observed
from gamkit.grid.partitions import Partitions

_LIMITS = float(logit(0.01)), float(logit(0.99))
"""On the logit of p − 1. Nearer 1, the density of whole numbers grows without limit."""
_STEP = 2e-3
_STENCIL = _STEP * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1], [1, 1]])
_SPACING = 0.1
"""Of the grid, in log z."""


class Power(NamedTuple):
    value: float
    scale: float
    """The scale that is best with it."""


def improved_power(
    rows: Partitions[Observed], mean: Callable[[Floats], Floats], power: float, scale: float | None
) -> tuple[Power, float]:
    """Newton's steps on logit(p − 1) and log φ: the new power, and its step in standard errors."""

    def prepare(piece: Observed) -> tuple[Floats, ...]:
        y, weights, log_mean = piece.y, piece.weights, np.log(mean(piece.eta))
        is_positive = y > 0
        return y, weights, log_mean, np.log(y[is_positive]), np.log(weights[is_positive])

    def pearson(piece: tuple[Floats, ...]) -> Floats:
        y, weights, log_mean = piece[:3]
        squares = weights @ ((y - np.exp(log_mean)) ** 2 * np.exp(-power * log_mean))
        return np.array([squares, len(y)])

    def around(point: Floats) -> Floats:
        return prepared.total(lambda piece: _log_likelihoods(point + _STENCIL, *piece))

    prepared = rows.map(prepare)
    scale = scale or float(np.divide(*prepared.total(pearson))) + 1e-300
    point = origin = np.array([logit(power - 1), math.log(scale)])
    values, se = around(point), math.nan
    if not np.isfinite(values).all() or scale < 1e-200:  # The fit is exact.
        return Power(power, scale), 0.0
    for _ in range(30):
        step, se = _newton(point, values)
        if np.abs(step).max() < 0.05:
            point = point + step
            break
        for halvings in range(10):
            if (found := around(point + 0.5**halvings * step))[0] > values[0]:
                point, values = point + 0.5**halvings * step, found
                break
        else:
            break
    share, moved = float(expit(point[0])), abs(point[0] - origin[0])
    change = moved / se if se > 0 else moved
    # Differences of an interpolated series cannot place the power more finely than this.
    return Power(1 + share, math.exp(point[1])), float(change * (moved > 1e-5))


def _newton(point: Floats, values: Floats) -> tuple[Floats, float]:
    """A step uphill within the limits, and the first coordinate's standard error."""
    _, right, left, up, down, corner = values - values[0]
    gradient = np.array([right - left, up - down]) / (2 * _STEP)
    shared = corner - right - up
    information = -np.array([[right + left, shared], [shared, up + down]]) / _STEP**2
    sizes, rotation = np.linalg.eigh(information)
    inverse = rotation / np.maximum(np.abs(sizes), 1e-8) @ rotation.T
    step = inverse @ gradient
    step /= max(np.abs(step).max(), 1)
    inside = float(np.clip(point[0] + step[0], *_LIMITS)) - point[0]
    if abs(inside - step[0]) < 1e-12:
        return step, math.sqrt(inverse[0, 0])
    own = (gradient[1] - information[1, 0] * inside) / max(abs(information[1, 1]), 1e-8)
    return np.array([inside, np.clip(own, -1, 1)]), math.nan


@np.errstate(all="ignore")
def _log_likelihoods(
    points: Floats, y: Floats, weights: Floats, log_mean: Floats, log_y: Floats, log_w: Floats
) -> Floats:
    """At each (logit(p − 1), log φ), less Σ log y. The logarithms are those of the rows above 0."""
    found, is_zero = np.zeros(len(points)), y == 0
    at_zero, ratios = log_mean[is_zero], log_y - log_mean[~is_zero]
    for first in np.unique(points[:, 0]):
        rise, fall = expit(first), expit(-first)  # p − 1 and 2 − p
        sizes, own = fall * log_y + log_w, np.flatnonzero(points[:, 0] == first)
        gaps = np.expm1(rise * ratios) / rise + np.expm1(-fall * ratios) / fall
        half_deviance = np.exp(sizes) @ gaps + weights[is_zero] @ np.exp(fall * at_zero) / fall
        found[own] = -half_deviance * np.exp(-points[own, 1])
        if len(log_y):
            found[own] += _series(sizes - math.log(fall), -points[own, 1], fall / rise)
    return found


def log_likelihood(y: Floats, mean: Floats, weights: Floats, power: float, scale: float) -> float:
    """For a power between 1 and 2. That of statsmodels overflows if the power is near 1."""
    point, above = np.array([[logit(power - 1), math.log(scale)]]), y > 0
    log_y, log_w = np.log(y[above]), np.log(weights[above])
    return float(_log_likelihoods(point, y, weights, np.log(mean), log_y, log_w)[0] - log_y.sum())


def _series(peaks: Floats, shifts: Floats, a: float) -> Floats:
    """The rest of Σ log W at each shift of the `peaks`, the logarithms of the largest terms' j.

    There log z = (1 + a)·peak + a·log a. Most of log W is (1 + a)·exp(peak), which belongs to the
    deviance. The rest changes slowly, and is summed through each cell's sums of powers.
    """
    from scipy.interpolate import CubicSpline

    spacing = max(_SPACING / (1 + a), np.ptp(peaks) / 2000)
    places = (peaks - peaks.min()) / spacing
    cells = np.rint(places).astype(np.intp)
    gaps = (places - cells) * spacing
    squares = gaps * gaps
    moments = [np.bincount(cells, each) for each in (None, gaps, squares / 2, squares * gaps / 6)]
    grid = peaks.min() + spacing * np.arange(len(moments[0]))
    low, high = grid[0] + shifts.min(), grid[-1] + shifts.max()
    knots = np.arange(low - 3 * spacing, high + 3 * spacing, spacing)
    rest = CubicSpline(knots, _rest(knots, a))
    own = [sum(m @ rest(grid + shift, k) for k, m in enumerate(moments)) for shift in shifts]
    return np.asarray(own)


def _rest(peaks: Floats, a: float) -> Floats:
    """Where the terms are many, every `stride`-th stands for its neighbours."""
    top = np.exp(np.minimum(peaks, 12))[:, None]
    spread = np.sqrt(top / (1 + a))
    stride = np.maximum(np.floor(spread / 1.5), 1)
    numbers = np.maximum(np.floor(top - 9 * spread - 2), 1) + stride * np.arange(60)
    log_z = (1 + a) * np.minimum(peaks, 12)[:, None] + a * math.log(a)
    terms = numbers * log_z - gammaln(numbers + 1) - gammaln(numbers * a) - (1 + a) * top
    # Further out, the saddlepoint's form is exact to more digits than the series keeps.
    return np.asarray(
        logsumexp(terms, axis=1) + np.log(stride[:, 0]) + np.maximum(peaks - 12, 0) / 2
    )
