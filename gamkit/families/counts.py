"""Counts whose dispersion has a formula, and counts with excess zeros."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, ClassVar

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Mask, Matrix, OutFloats
from gamkit.families.distribution import Distribution, Information, InverseLink, Parameter, Values
from gamkit.families.likelihood import ResponseRange
from gamkit.families.special import log_factorial, negative_binomial_quantile, rising_factorial
from gamkit.grid.jit import compiled

_RATE = Parameter("mean", "log", has_boundary=True, words=("log rate", "Rate ratio"))
_ZERO = Parameter(
    "zero",
    "logit",
    "chance of an excess zero",
    1e-8,
    1 - 1e-8,
    has_boundary=True,
    formula="~ 1",
    words=("log odds of an excess zero", "Odds ratio of an excess zero"),
)
_LOG_SPACING = 0.25
_LOG_MEANS, _LOG_ALPHAS = np.arange(-6, 12.1, _LOG_SPACING), np.arange(-6, 6.1, _LOG_SPACING)


def _is_count(y: Floats) -> Mask:
    return np.asarray((y >= 0) & (y == np.floor(y)))


class _Counts(Distribution):
    is_discrete = True
    support = ResponseRange(
        _is_count, "a count must be a whole number, at least 0. For rates, use offset(log(time))"
    )


@dataclass(frozen=True)
class Poisson(_Counts):
    name = "poisson"
    parameters = (_RATE,)

    def start(self, mean: float, variance: float) -> tuple[float]:
        return (mean,)

    def frozen(self, *values: Any) -> Any:
        from scipy import stats

        return stats.poisson(*values)

    def log_density(self, y: Floats, *values: Any) -> Floats:
        return np.asarray(y * np.log(values[0] + 1e-300) - values[0] - log_factorial(y))

    def derivatives(self, y: Floats, *values: Any) -> tuple[Values, Information]:
        return [y / values[0] - 1], {(0, 0): 1 / values[0]}


@dataclass(frozen=True)
class NegativeBinomial(_Counts):
    """With the variance μ + αμ²."""

    name = "negative_binomial"
    parameters = (_RATE, Parameter("scale", "log", "alpha", 1e-7, 1e5, has_boundary=True))

    def start(self, mean: float, variance: float) -> tuple[float, float]:
        return mean, max((variance - mean) / mean**2, 0.1)

    def frozen(self, *values: Any) -> Any:
        from scipy import stats

        mean, alpha = values[0], np.maximum(values[1], 1e-8)
        return stats.nbinom(1 / alpha, 1 / (1 + alpha * mean))

    def log_density(self, y: Floats, *values: Any) -> Floats:
        return self._parts(y, *values)[0]

    def ppf(self, q: Any, *values: Any) -> Floats:
        return negative_binomial_quantile(q, values[0], np.maximum(values[1], 1e-8))

    def _parts(self, y: Floats, mean: Any, alpha: Any) -> tuple[Floats, Floats]:
        """The log density, and the costly part of its derivative in the size 1/α."""
        size, log_total = 1 / alpha, np.log1p(mean * alpha)
        log_rise, digamma_rise = rising_factorial(size, y)
        return y * np.log(mean + 1e-300) - (
            size + y
        ) * log_total + log_rise, digamma_rise - log_total

    def along(self, index: int, y: Floats, *values: Any) -> tuple[Floats, Any, Any]:
        if index:
            return super().along(index, y, *values)
        precision = 1 / (values[0] * (1 + values[0] * values[1]))
        return self.log_density(y, *values), (y - values[0]) * precision, precision

    def derivatives(self, y: Floats, *values: Any) -> tuple[Values, Information]:
        return self.expansion(y, *values)[1:]

    def expansion(self, y: Floats, *values: Any) -> tuple[Floats, Values, Information]:
        (mean, alpha), (log_density, by_size) = values, self._parts(y, *values)
        residuals, rest, size_squared = y - mean, 1 / (1 + alpha * mean), 1 / (alpha * alpha)
        by_alpha = size_squared * (alpha * residuals * rest - by_size)
        # Near the Poisson limit those terms cancel, and the limit of their sum takes over.
        if np.any(is_poisson := alpha * (y + mean) < 1e-6):
            by_alpha = np.where(is_poisson, (residuals**2 - y) / 2, by_alpha)
        share, precision = alpha * mean * rest, rest / mean
        own = _factors(mean, alpha) * share * np.maximum(share, defaults.LEAST_INFORMATION) / 2
        information = {(0, 0): precision, (1, 1): own * size_squared}
        return log_density, [residuals * precision, by_alpha], information


def _factors(mean: Any, alpha: Any) -> Floats:
    """From the table of `_log_factors`."""
    places = np.broadcast_arrays(
        (np.log(mean) - _LOG_MEANS[0]) / _LOG_SPACING,
        (np.log(alpha) - _LOG_ALPHAS[0]) / _LOG_SPACING,
    )
    out = np.empty(places[0].size)
    rows, columns = (np.array(each, np.float64).ravel() for each in places)
    _bilinear(_log_factors(), rows, columns, out)
    return np.asarray(np.exp(out).reshape(places[0].shape))


@compiled
def _bilinear(table: Matrix, rows: Floats, columns: Floats, out: OutFloats) -> None:
    """At fractional places in the table, and constant beyond its edges."""
    for k in range(len(out)):
        row = min(rows[k], table.shape[0] - 1.000001) if rows[k] > 0 else 0.0
        column = min(columns[k], table.shape[1] - 1.000001) if columns[k] > 0 else 0.0
        i, j = int(row), int(column)
        upper = table[i, j] + (column - j) * (table[i, j + 1] - table[i, j])
        lower = table[i + 1, j] + (column - j) * (table[i + 1, j + 1] - table[i + 1, j])
        out[k] = upper + (row - i) * (lower - upper)


@functools.cache
def _log_factors() -> Matrix:
    """The information about log α, as a multiple of (αμ/(1 + αμ))²/2, on a grid.

    With θ = 1/α it is θ²·E[ψ′(θ) − ψ′(θ + Y)] − θμ/(θ + μ). As ψ′(x) = ∫ t·e⁻ˣᵗ/(1 − e⁻ᵗ) dt, that
    expectation is an integral of Y's generating function, taken by the trapezium rule in log t.
    """
    step = 0.25
    t = np.exp(np.arange(-30, 10, step))
    mean, size = np.exp(_LOG_MEANS)[:, None], np.exp(-_LOG_ALPHAS)
    fall = -np.expm1(-t)
    rest = -np.expm1(-size[:, None] * np.log1p((mean / size)[..., None] * fall))
    expectation = step * (rest * (np.exp(-size[:, None] * t) * t**2 / fall)).sum(axis=-1)
    share = mean / (size + mean)
    return np.asarray(np.log((size**2 * expectation - size * share) / (share**2 / 2)))


class _ZeroInflated(_Counts):
    """A zero with probability π, and otherwise a draw of `counts`. The last parameter is π."""

    counts: ClassVar[Distribution]
    mean_link = "log"

    def start(self, mean: float, variance: float) -> tuple[float, ...]:
        zero = 0.25
        return *self.counts.start(mean / (1 - zero), variance), zero

    def log_density(self, y: Floats, *values: Any) -> Floats:
        return self._expanded(y, values, ())[0]

    def derivatives(self, y: Floats, *values: Any) -> tuple[Values, Information]:
        return self.expansion(y, *values)[1:]

    def expansion(self, y: Floats, *values: Any) -> tuple[Floats, Values, Information]:
        log_density, scores, information = self._expanded(y, values, range(len(values) - 1))
        return log_density, list(scores.values()), information

    def along(self, index: int, y: Floats, *values: Any) -> tuple[Floats, Any, Any]:
        wanted = [index] if index < len(values) - 1 else []
        log_density, scores, information = self._expanded(y, values, wanted)
        return log_density, scores[index], information[index, index]

    def _of_counts(
        self, y: Floats, values: Values, wanted: Sequence[int]
    ) -> tuple[Floats, Any, Information]:
        if len(wanted) > 1:
            return self.counts.expansion(y, *values)
        if not wanted:
            return self.counts.log_density(y, *values), {}, {}
        log_density, score, information = self.counts.along(k := wanted[0], y, *values)
        return log_density, {k: score}, {(k, k): information}

    def _expanded(
        self, y: Floats, values: Values, wanted: Sequence[int]
    ) -> tuple[Floats, dict[int, Any], Information]:
        """For the `wanted` parameters of the counts, and for π."""
        *own, zero = values
        log_density, scores, information = self._of_counts(y, own, wanted)
        log_chance, at_zero, _ = self._of_counts(np.zeros(()), own, wanted)
        chance, rest, last = np.exp(log_chance), 1 - zero, len(own)
        # Multiplying by these is several times as quick as `np.where` on scattered zeros.
        is_count, is_zero = np.minimum(y, 1), np.maximum(1 - y, 0)
        total = zero + rest * chance
        counted = rest * chance / total  # The chance that a zero is one of the counts.
        share, mixed = is_count + is_zero * counted, {}
        for j, k in combinations_with_replacement(wanted, 2):
            expected = rest * information.get((j, k), 0) - zero * counted * at_zero[j] * at_zero[k]
            # A row that is surely an excess zero says nothing about the counts.
            # This factor has the expectation 1.
            mixed[j, k] = (np.maximum(expected, 0) if j == k else expected) * (share / rest)
        mixed |= {(j, last): chance * at_zero[j] / total for j in wanted}
        least = defaults.LEAST_INFORMATION / (zero * rest)
        gain = (1 - chance) / total
        mixed[last, last] = np.maximum(gain / rest, least)
        by_zero = is_zero * gain - is_count / rest
        return (
            np.log(is_count * rest + is_zero * total) + is_count * log_density,
            {**{j: share * scores[j] for j in wanted}, last: by_zero},
            mixed,
        )

    def cdf(self, y: Floats, *values: Any) -> Floats:
        *own, zero = values
        return np.asarray(zero * (y >= 0) + (1 - zero) * self.counts.cdf(y, *own))

    def ppf(self, q: Any, *values: Any) -> Floats:
        *own, zero = values
        return np.maximum(self.counts.ppf(np.maximum((q - zero) / (1 - zero), 0), *own), 0)

    def mean(self, *values: Any) -> Floats:
        return np.asarray((1 - values[-1]) * values[0])

    def mean_sql(self, inverse: InverseLink, *values: str) -> str:
        return f"(1e0 - {values[-1]}) * {values[0]}"

    def variance(self, *values: Any) -> Floats:
        *own, zero = values
        return np.asarray((1 - zero) * (self.counts.variance(*own) + zero * own[0] ** 2))

    @property
    def notes(self) -> tuple[str, ...]:
        return (
            "A row is an excess zero, or else a count with this mean. predict() gives the mean "
            "over both.",
        )


@dataclass(frozen=True)
class ZeroInflatedPoisson(_ZeroInflated):
    name = "zero_inflated_poisson"
    counts = Poisson()
    parameters = (_RATE._replace(label="mean of the counts"), _ZERO)


@dataclass(frozen=True)
class ZeroInflatedNegativeBinomial(_ZeroInflated):
    name = "zero_inflated_negative_binomial"
    counts = NegativeBinomial()
    parameters = (ZeroInflatedPoisson.parameters[0], counts.parameters[1], _ZERO)
