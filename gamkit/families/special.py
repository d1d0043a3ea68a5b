"""Gamma functions in the forms that likelihoods need, where SciPy's are slow or cancel."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import gammaincinv, gammaln

from gamkit.arrays import Floats, OutMatrix
from gamkit.grid.jit import compiled

_LARGE, _MOST_FACTORS, _HUGE_COUNT = 1e3, 24, 1e7


def gamma_functions(x: Any) -> tuple[Floats, Floats, Floats]:
    """log Γ(x) and its first two derivatives, for x > 0."""
    flat = np.ascontiguousarray(x, np.float64).ravel()
    out = np.empty((3, len(flat)))
    _gamma_functions(flat, out)
    log, first, second = out.reshape(3, *np.shape(x))
    return log, first, second


@compiled
def _gamma_functions(x: Floats, out: OutMatrix) -> None:
    """Recurrence up to 8, and Stirling's series from there."""
    for row in range(len(x)):
        z, product, first, second = x[row], 1.0, 0.0, 0.0
        if not z > 0:
            z = math.nan
        while z < 8:
            r = 1 / z
            product, first, second, z = product * z, first - r, second + r * r, z + 1
        log, r = math.log(z), 1 / z
        s = r * r
        tail = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s / 1188))))
        out[0, row] = (z - 0.5) * log - z + 0.9189385332046727 + tail
        if product != 1:
            out[0, row] -= math.log(product)
        tail = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
        out[1, row] = first + log - r / 2 - tail
        tail = r * s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * 5 / 66))))
        out[2, row] = second + r + s / 2 + tail


def rising_factorial(size: Any, y: Any) -> tuple[Floats, Floats]:
    """log[Γ(size + y)/(Γ(size)·size^y·y!)] and ψ(size + y) − ψ(size), for whole numbers y.

    Neither loses its digits as the size grows.
    """
    shape = np.broadcast_shapes(np.shape(size), np.shape(y))
    if np.ndim(y) == 0 and y == 0:
        return np.zeros(shape), np.zeros(shape)
    size, y = (np.broadcast_to(each, shape).astype(np.float64).ravel() for each in (size, y))
    out = np.empty((2, len(y)))
    _by_factors(size, y, out)
    np.log(out[0], out=out[0])
    if len(rest := np.flatnonzero(~np.isfinite(out[0]))):
        out[:, rest] = _by_gamma_functions(size[rest], y[rest])
    log, slope = out.reshape(2, *shape)
    return log, slope


@compiled
def _by_factors(size: Floats, y: Floats, out: OutMatrix) -> None:
    """Π(1 + k/size)/y!, and Σ 1/(size + k), over k < y. NaN where that would be slow."""
    for row in range(len(y)):
        alpha, product, slope, factorial = 1 / size[row], 1.0, 0.0, 1.0
        if y[row] <= _MOST_FACTORS:
            for k in range(int(y[row])):
                factor = 1 + k * alpha
                product, slope = product * factor, slope * factor + product
                factorial *= k + 1
        else:
            product = math.nan
        out[0, row], out[1, row] = product / factorial, alpha * (slope / product)


def _by_gamma_functions(size: Floats, y: Floats) -> tuple[Floats, Floats]:
    above, at = gamma_functions(size + y), gamma_functions(size)
    log, slope = above[0] - at[0] - y * np.log(size), above[1] - at[1]
    if (is_large := size >= _LARGE).any():
        rise, gap = np.log1p(y / size), y / (size * (size + y))
        log = np.where(is_large, (size + y - 0.5) * rise - y - gap / 12, log)
        slope = np.where(is_large, rise + gap / 2 + gap * (1 / size + 1 / (size + y)) / 12, slope)
    return log - gammaln(y + 1), slope


@np.errstate(all="ignore")
def negative_binomial_quantile(q: Any, mean: Any, alpha: Any) -> Floats:
    """For the variance μ + αμ². On huge counts SciPy's search never ends, so a gamma stands in."""
    from scipy import stats

    ratio = 1 + alpha * mean
    is_huge = np.maximum(mean, ratio) > _HUGE_COUNT
    found = np.asarray(stats.nbinom.ppf(q, 1 / alpha, np.where(is_huge, 1.0, 1 / ratio)))
    if np.any(is_huge):
        return np.where(is_huge, np.round(ratio * gammaincinv(mean / ratio, q)), found)
    return found
