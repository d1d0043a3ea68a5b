"""Gamma functions in the forms that likelihoods need, where SciPy's are slow or cancel."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaincinv, gammaln

from gamkit.arrays import Floats, OutFloats, OutMatrix
from gamkit.grid.jit import compiled

_LARGE, _MOST_FACTORS, _HUGE_COUNT = 1e3, 24, 1e7


@np.errstate(invalid="ignore")
def gamma_functions(x: Any) -> tuple[Floats, Floats, Floats]:
    """log Γ(x) and its first two derivatives, for x > 0."""
    flat = np.ascontiguousarray(x, np.float64).ravel()
    out = np.empty((5, len(flat)))
    _gamma_functions(flat, *out)
    z, product, log, first, second = out.reshape(5, *np.shape(x))
    log_z = np.log(z)  # NumPy's logarithms are vectorised, and a loop's are not.
    return (z - 0.5) * log_z - np.log(product) + log, first + log_z, second


@compiled
def _gamma_functions(
    x: Floats,
    shifted: OutFloats,
    product: OutFloats,
    log: OutFloats,
    first: OutFloats,
    second: OutFloats,
) -> None:
    """Stirling's series without their logarithms, at x or, if that is below 8, at x + 8.

    The recurrence then needs the `product` of x to x + 7, and the first two derivatives of its
    logarithm. In pairs those factors are w, w + 6, w + 10 and w + 12, where w = x(x + 7).
    """
    for row in range(len(x)):
        z = x[row] if x[row] > 0 else math.nan
        is_small = z < 8
        small = z if is_small else 1.0
        w, slope = small * (small + 7), 2 * small + 7
        a, b, c, d = 1 / w, 1 / (w + 6), 1 / (w + 10), 1 / (w + 12)
        rise = (a + b + c + d) * is_small
        bend = slope * slope * (a * a + b * b + c * c + d * d) * is_small - 2 * rise
        product[row] = w * (w + 6) * (w + 10) * (w + 12) if is_small else 1.0
        shifted[row] = z = z + 8 * is_small
        r = 1 / z
        s = r * r
        tail = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188)))))
        log[row] = 0.9189385332046727 - z + tail
        tail = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s * (1 / 132)))))
        first[row] = -slope * rise - r / 2 - tail
        tail = r * s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * (5 / 66)))))
        second[row] = bend + r + s / 2 + tail


def of_counts(function: Callable[[Floats], Any], y: Any) -> Floats:
    """A `function` of whole numbers y, which is looked up if they are small and many."""
    if not 0 <= np.min(y, initial=0) <= (most := np.max(y, initial=0)) < np.size(y) / 2:
        return np.asarray(function(y))
    return np.asarray(function(np.arange(most + 1.0)).take(y.astype(np.intp), axis=-1))


def log_factorial(y: Any) -> Floats:
    return of_counts(lambda counts: gammaln(counts + 1), y)


def rising_factorial(size: Any, y: Any) -> tuple[Floats, Floats]:
    """log[Γ(size + y)/(Γ(size)·size^y·y!)] and ψ(size + y) − ψ(size), for whole numbers y.

    Neither loses its digits as the size grows.
    """
    if np.ndim(y) == 0 and y == 0:
        return np.zeros(np.shape(size)), np.zeros(np.shape(size))
    at_size = partial(_rising_factorial, size)
    log, slope = at_size(y) if np.ndim(size) else of_counts(at_size, y)
    return log, slope


def _rising_factorial(size: Any, y: Any) -> Floats:
    shape = np.broadcast_shapes(np.shape(size), np.shape(y))
    size, y = (np.broadcast_to(each, shape).astype(np.float64).ravel() for each in (size, y))
    out = np.empty((2, len(y)))
    _by_factors(size, y, out)
    np.log(out[0], out=out[0])
    if len(rest := np.flatnonzero(~np.isfinite(out[0]))):
        out[:, rest] = _by_gamma_functions(size[rest], y[rest])
    return out.reshape(2, *shape)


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
