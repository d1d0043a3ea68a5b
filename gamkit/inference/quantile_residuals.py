"""Residuals that are standard normal if the model is right, whatever its family."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, gammainc, gammaincc, log_ndtr, ndtr, ndtri

from gamkit.arrays import Floats
from gamkit.families import Family

_SMALLEST_TAIL = 1e-15
_STREAM = 1996


class Residuals(NamedTuple):
    name: str
    values: Floats


def quantile_residuals(
    family: Family, y: Floats, mean: Floats, prior: Floats, scale: float, seed: int = 0
) -> Residuals:
    """Φ⁻¹(u), with u = F(y), or for a discrete response uniform between F(y − 1) and F(y).

    These are Dunn and Smyth's randomised quantile residuals. Where F is not to be had (quasi and
    Tweedie families, counts that are not whole) they are deviance residuals over √scale.
    """
    precision = prior / max(scale, 1e-290)
    with np.errstate(all="ignore"):
        if (jump := _discrete_jump(family, y, mean, prior)) is not None:
            below, upto = jump
            # A stream of its own, since simulated data may well have come from the same seed.
            random = np.random.default_rng([seed, _STREAM])
            share = below + (upto - below) * random.random(len(y))
            return Residuals("Quantile residual", _normal_scores(share))
        if family.name == "gamma":
            share = gammainc(precision, precision * y / mean)
            return Residuals("Quantile residual", _normal_scores(share))
        if family.name == "inverse_gaussian":
            root = np.sqrt(precision / y)
            mirrored = np.exp(2 * precision / mean + log_ndtr(-root * (y / mean + 1)))
            share = ndtr(root * (y / mean - 1)) + mirrored
            return Residuals("Quantile residual", _normal_scores(share))
        values = np.sign(y - mean) * np.sqrt(family.unit_deviance(y, mean) * precision)
    name = "Standardised residual" if family.name == "gaussian" else "Scaled deviance residual"
    return Residuals(name, np.nan_to_num(values))


def is_binary(family: Family, y: Floats) -> bool:
    return family.is_binomial and bool(((y == 0) | (y == 1)).all())


def _discrete_jump(
    family: Family, y: Floats, mean: Floats, prior: Floats
) -> tuple[Floats, Floats] | None:
    """P(Y < y) and P(Y ≤ y), where the weights are trials or exposures."""
    if not family.known_scale:
        return None
    if is_binary(family, y):
        return y * (1 - mean), np.where(y == 1, 1.0, 1 - mean)
    count = np.round(y * prior)
    if not np.allclose(count, y * prior, rtol=0, atol=1e-4):
        return None

    def at_most(k: Floats) -> Floats:
        if family.is_binomial:
            share = np.where(k < prior, betainc(prior - k, k + 1, 1 - mean), 1.0)
        elif family.alpha:
            share = betainc(prior / family.alpha, k + 1, 1 / (1 + family.alpha * mean))
        else:
            share = gammaincc(k + 1, prior * mean)
        return np.where(k < 0, 0.0, share)

    return at_most(count - 1), at_most(count)


def _normal_scores(share: Floats) -> Floats:
    return np.asarray(ndtri(np.clip(share, _SMALLEST_TAIL, 1 - _SMALLEST_TAIL)))
