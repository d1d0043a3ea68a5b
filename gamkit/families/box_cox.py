"""The Box-Cox normal distribution, on which the LMS method of growth charts rests."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import exprel, ndtr, ndtri

from gamkit.arrays import Floats
from gamkit.families.distribution import Distribution, Information, Parameter, Values
from gamkit.families.kinds import is_positive
from gamkit.families.likelihood import ResponseRange
from gamkit.grid.products import pairs

_POWER = "Box-Cox power"
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
_SKEWS = np.sinh(np.linspace(-3, 3, 240))
"""The values of t = σν at which the information is tabulated."""


@dataclass(frozen=True)
class BoxCoxNormal(Distribution):
    """z = ((y/μ)^ν − 1)/(σν) is standard normal.

    μ is the median, and σ about the coefficient of variation. ν = 1 gives a normal y, and ν = 0 a
    lognormal one. A positive y bounds z on one side, at 1/|σν| from 0, which is usually far out.
    The quantiles allow for that. The likelihood is Cole and Green's, and does not: if it did, a fit
    to a widely spread y could send μ to 0 and σ to infinity.

    References
    ----------
    Cole and Green (1992), Smoothing reference centile curves: the LMS method and penalized
    likelihood, Statistics in Medicine 11, 1305-19.
    """

    name = "box_cox_normal"
    predicts_mean = False
    parameters = (
        Parameter("median", "log", words=("log median", "Ratio of medians")),
        Parameter("scale", "log", "coefficient of variation", power=-2),
        Parameter("shape", label=_POWER, low=-10.0, high=10.0, words=(_POWER, "exp(effect)")),
    )
    support = ResponseRange(is_positive, "a Box-Cox response must be above zero")

    def start(self, mean: float, variance: float) -> tuple[float, float, float]:
        """The lognormal with these moments."""
        squares = math.log1p(variance / mean**2)
        return mean * math.exp(-squares / 2), math.sqrt(squares), 0.0

    def log_density(self, y: Floats, *values: Any) -> Floats:
        w, t, z = _standardised(y, *values)
        return np.asarray(t * w - z * z / 2 - np.log(y * values[1]) - _LOG_ROOT_2PI)

    def derivatives(self, y: Floats, *values: Any) -> tuple[Values, Information]:
        (median, scale, _), (w, t, z) = values, _standardised(y, *values)
        units = 1 / (median * scale), 1 / scale, scale
        return [unit * score for unit, score in zip(units, _scores(w, t, z), strict=True)], {
            (j, k): units[j] * units[k] * np.interp(t, _SKEWS, table)
            for (j, k), table in _information().items()
        }

    def cdf(self, y: Floats, *values: Any) -> Floats:
        _, t, z = _standardised(y, *values)
        below, within = _truncation(t)
        return np.asarray((ndtr(z) - below) / within)

    def ppf(self, q: Any, *values: Any) -> Floats:
        median, scale, power = values
        return np.asarray(median * np.exp(scale * _log_quantile(q, scale * power)))

    def variance(self, *values: Any) -> Floats:
        """To first order in σ. For a negative ν the exact one may be infinite."""
        return np.asarray((values[0] * values[1]) ** 2)

    @property
    def notes(self) -> tuple[str, ...]:
        return ("predict() gives the median, and predict_quantiles() the centiles.",)


def _standardised(y: Floats, median: Any, scale: Any, power: Any) -> tuple[Floats, Any, Floats]:
    """w = log(y/μ)/σ, t = σν and z = (exp(tw) − 1)/t."""
    w, t = np.log(y / median) / scale, scale * power
    return w, t, w * exprel(t * w)


def _truncation(t: Any) -> tuple[Any, Any]:
    """The normal probabilities below the range of z, and within it."""
    outside = ndtr(-1 / np.maximum(np.abs(t), 1e-3))
    return outside * (t > 0), 1 - outside


def _log_quantile(q: Any, t: Any) -> Floats:
    """The quantile of w."""
    below, within = _truncation(t)
    z, t = ndtri(below + q * within), np.where(t == 0, 1e-30, t)
    return np.asarray(np.log1p(np.maximum(t * z, 1e-16 - 1)) / t)


def _scores(w: Floats, t: Any, z: Floats) -> list[Floats]:
    """The derivatives in log μ, log σ and ν, multiplied by σ, 1 and 1/σ. They depend on t alone."""
    u = t * w
    is_small = np.abs(u) < 1e-4
    dz_dt = np.where(
        is_small, w * w * (0.5 + u / 3), (w + z * (u - 1)) / np.where(is_small, 1.0, t)
    )
    return [z * (1 + t * z) - t, z * z - 1, w - z * dz_dt]


@functools.cache
def _information() -> Information:
    """The covariances of those scores, by quadrature over normal scores."""
    nodes, t = np.linspace(-6, 6, 97), _SKEWS[:, None]
    weights, w = np.exp(-(nodes**2) / 2), _log_quantile(ndtr(nodes), t)
    scores = _scores(w, t, w * exprel(t * w))
    return {(j, k): (scores[j] * scores[k]) @ (weights / weights.sum()) for j, k in pairs(3)}
