"""Heavy-tailed errors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, digamma, stdtr, stdtrit, zeta

from gamkit.arrays import Floats
from gamkit.families.distribution import Distribution, Information, Parameter, Values


@dataclass(frozen=True)
class StudentT(Distribution):
    """μ + σ·T, where T has Student's distribution with ν degrees of freedom."""

    name = "t"
    weights_divide_variance = True
    parameters = (
        Parameter("mean"),
        Parameter("scale", "log", power=-2),
        Parameter("df", "log", low=1.0, high=1000.0),
    )

    def start(self, mean: float, variance: float) -> tuple[float, float, float]:
        return mean, math.sqrt(0.75 * variance), 8.0

    def log_density(self, y: Floats, *values: Any) -> Floats:
        mean, scale, df = values
        constant = betaln(df / 2, 0.5) + np.log(df) / 2 + np.log(scale)
        return np.asarray(-(df + 1) / 2 * np.log1p(((y - mean) / scale) ** 2 / df) - constant)

    def derivatives(self, y: Floats, *values: Any) -> tuple[Values, Information]:
        mean, scale, df = values
        z = (y - mean) / scale
        influence = (df + 1) * z / (df + z * z)
        excess, half = influence * z - 1, df / 2
        by_df = (digamma(half + 0.5) - digamma(half) - np.log1p(z * z / df) + excess / df) / 2
        trigammas = zeta(2, half) - zeta(2, half + 0.5)
        return [influence / scale, excess / scale, by_df], {
            (0, 0): (df + 1) / (df + 3) / scale**2,
            (1, 1): 2 * df / (df + 3) / scale**2,
            (1, 2): -2 / ((df + 1) * (df + 3) * scale),
            (2, 2): trigammas / 4 - (df + 5) / (2 * df * (df + 1) * (df + 3)),
        }

    def along(self, index: int, y: Floats, *values: Any) -> tuple[Floats, Any, Any]:
        """For the centre, a row's information has the factor (ν + 1)/(ν + z²), whose mean is 1.

        Its working residual then grows with z. Under equal weights it would shrink instead, and a
        curve would overshoot the rows near it and only crawl towards those far off.
        """
        if index:
            return super().along(index, y, *values)
        mean, scale, df = values
        residuals = y - mean
        precision = (df + 1) / (df * scale**2 + residuals**2)
        information = precision * ((df + 1) / (df + 3))
        return self.log_density(y, *values), precision * residuals, information

    def cdf(self, y: Floats, *values: Any) -> Floats:
        mean, scale, df = values
        return np.asarray(stdtr(df, (y - mean) / scale))

    def ppf(self, q: Any, *values: Any) -> Floats:
        mean, scale, df = values
        return np.asarray(mean + scale * stdtrit(df, q))

    def variance(self, *values: Any) -> Floats:
        """Where there is none, the square of the scale stands in."""
        _, scale, df = values
        return np.asarray(scale**2 * np.where(df > 2, df / (df - 2), 1.0))
