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
_NEARLY_ABSORBED = 0.15


def improved_alpha(
    rows: Partitions[Observed], mean: Callable[[Floats], Floats], alpha: float, laplace_score: float
) -> tuple[float, float]:
    """Newton's steps on log(alpha): the new alpha, and the first step in standard errors.

    `laplace_score` is what random effects add to the score. It grows as a power of alpha, which
    cancels most of the curvature where they can take the overdispersion themselves. Steps that
    ignored this would be far too short. At a leverage h near 1, as serial noise can have, the
    curvature is lost in that cancellation, and one scoring step is taken with the information
    Σ(1 − h)²s²/2, where s = αμ/(1 + αμ).
    """

    def prepare(piece: Observed) -> tuple[Floats, ...]:
        weights = piece.weights
        # The costly special functions depend on y alone, which takes few values.
        values = np.unique(piece.y)
        totals = np.bincount(np.searchsorted(values, piece.y), weights, len(values))
        return piece.y, mean(piece.eta), weights, values, totals

    prepared = rows.map(prepare)
    power, shares, squares = _share_sums(prepared, alpha) if laplace_score else (0.0, 1.0, 0.0)
    log_alpha, first = math.log(alpha), None
    # That score is half the sum of the rows' leverages times their shares.
    if (rest := 1 - 2 * laplace_score / shares) < _NEARLY_ABSORBED:
        slope = prepared.total(lambda piece: _derivatives(1 / alpha, *piece))[0] + laplace_score
        step = slope / max(squares * max(rest, 0) ** 2 / 2, abs(slope), 1e-300)
        step = min(max(log_alpha + step, _LIMITS[0]), _LIMITS[1]) - log_alpha
        return math.exp(log_alpha + step), math.sqrt(abs(step * slope))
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


def _share_sums(
    prepared: Partitions[tuple[Floats, ...]], alpha: float
) -> tuple[float, float, float]:
    """For s = αμ/(1 + αμ): the mean slope of log s in log α, and the sums of s and of s²."""

    def sums(piece: tuple[Floats, ...]) -> Floats:
        _, mean, weights, *_ = piece
        shares = alpha * mean / (1 + alpha * mean)
        return np.array([weights.sum(), weights @ shares, weights @ shares**2])

    weight, total, squares = prepared.total(sums)
    return float(1 - total / weight), float(total), float(squares)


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
