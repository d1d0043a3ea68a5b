"""The negative binomial's dispersion, by maximum likelihood at given means."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy.special import digamma, zeta

from gamkit.arrays import Floats
from gamkit.families.likelihood import Observed
from gamkit.grid.partitions import Partitions

_LIMITS = math.log(1e-7), math.log(1e5)


def improved_alpha(
    rows: Partitions[Observed], mean: Callable[[Floats], Floats], alpha: float, laplace_score: float
) -> tuple[float, float]:
    """Newton's steps on log(alpha): the new alpha, and the first step in standard errors.

    `laplace_score` is what random effects add to the score. It grows as a power of alpha, which
    cancels most of the curvature where they can take the overdispersion themselves. Steps that
    ignored this would be far too short.
    """

    def prepare(piece: Observed) -> tuple[Floats, ...]:
        weights = piece.weights
        # The costly special functions depend on y alone, which takes few values.
        values = np.unique(piece.y)
        totals = np.bincount(np.searchsorted(values, piece.y), weights, len(values))
        return piece.y, mean(piece.eta), weights, values, totals

    prepared = rows.map(prepare)
    power = _elasticity(prepared, alpha) if laplace_score else 0.0
    log_alpha, first = math.log(alpha), None
    for _ in range(8):
        size = math.exp(-log_alpha)
        slope, curvature = prepared.total(lambda piece: _derivatives(size, *piece))  # noqa: B023
        grown = laplace_score * math.exp(power * (log_alpha - math.log(alpha)))
        slope += grown
        curvature = min(curvature + power * grown, curvature / 10)
        step = slope / max(-curvature, abs(slope) / 2, 1e-300)
        step = min(max(log_alpha + step, _LIMITS[0]), _LIMITS[1]) - log_alpha
        log_alpha += step
        first = math.sqrt(abs(step * slope)) if first is None else first
        if abs(step) < 0.1:
            break
    return math.exp(log_alpha), first or 0.0


def _elasticity(prepared: Partitions[tuple[Floats, ...]], alpha: float) -> float:
    """The mean over the rows of the slope of log(αμ/(1 + αμ)) in log α."""

    def sums(piece: tuple[Floats, ...]) -> Floats:
        _, mean, weights, *_ = piece
        return np.array([weights @ (1 / (1 + alpha * mean)), weights.sum()])

    total, weight = prepared.total(sums)
    return float(total / weight)


def _derivatives(
    size: float, y: Floats, mean: Floats, weights: Floats, values: Floats, totals: Floats
) -> Floats:
    """The log-likelihood's first two derivatives in log(alpha), where size = 1/alpha."""
    per_total = 1 / (size + mean)
    excess = (mean - y) * per_total
    first = totals @ (digamma(values + size) - digamma(size))
    first += weights @ (excess - np.log1p(mean / size))
    second = totals @ (zeta(2, values + size) - zeta(2, size))
    second += weights @ (per_total * (mean / size - excess))
    return np.array([-size * first, size * first + size**2 * second])
