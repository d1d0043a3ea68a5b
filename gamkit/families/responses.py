"""The exponential families as distributions: quantile residuals, quantiles and new responses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import betainc, gammainc, gammaincc, gammaln, log_ndtr, ndtr, ndtri, stdtrit

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError
from gamkit.families.likelihood import Residuals
from gamkit.families.special import negative_binomial_quantile

if TYPE_CHECKING:
    from gamkit.families.exponential import Family

_SMALLEST_TAIL = 1e-15


def quantile_residuals(
    family: Family, y: Floats, mean: Floats, prior: Floats, scale: float, seed: int = 0
) -> Residuals:
    """Φ⁻¹(u), with u = F(y), or for a discrete response uniform between F(y − 1) and F(y).

    These are Dunn and Smyth's randomised quantile residuals. Where F is not to be had (quasi
    families, a Tweedie outside the powers 1 to 2 and 3, counts that are not whole) they are
    deviance residuals over √scale.
    """
    precision = prior / max(scale, 1e-290)
    with np.errstate(all="ignore"):
        if family.var_power is not None and 1 < family.var_power < 2:
            upto = _tweedie_cdf(y, *compound_poisson(family.var_power, mean, 1 / precision))
            jump: tuple[Floats, Floats] | None = upto * (y > 0), upto
        else:
            jump = _discrete_jump(family, y, mean, prior)
        if jump is not None:
            return Residuals.between(*jump, seed)
        if family.name == "gamma" or family.var_power == 2:
            share = gammainc(precision, precision * y / mean)
            return Residuals.between(share, share, seed)
        if family.name == "inverse_gaussian" or family.var_power == 3:
            root = np.sqrt(precision / y)
            mirrored = np.exp(2 * precision / mean + log_ndtr(-root * (y / mean + 1)))
            share = ndtr(root * (y / mean - 1)) + mirrored
            return Residuals.between(share, share, seed)
        values = np.sign(y - mean) * np.sqrt(family.unit_deviance(y, mean) * precision)
    name = "Standardised residual" if family.name == "gaussian" else "Scaled deviance residual"
    return Residuals(name, np.nan_to_num(values))


def _discrete_jump(
    family: Family, y: Floats, mean: Floats, prior: Floats
) -> tuple[Floats, Floats] | None:
    """P(Y < y) and P(Y ≤ y), where the weights are trials or exposures."""
    if not family.known_scale:
        return None
    if family.is_binary(y):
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


def compound_poisson(
    power: float, mean: Floats, dispersion: Floats
) -> tuple[Floats, float, Floats]:
    """A Tweedie of power 1 to 2 is a sum of gammas: their Poisson rate, their shape and scale."""
    rate = mean ** (2 - power) / (dispersion * (2 - power))
    return rate, (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)


def _tweedie_cdf(y: Floats, rate: Floats, shape: float, size: Floats) -> Floats:
    """Σₖ P(N = k)·P(Gamma(k·shape) ≤ y/size), over the k whose chance is not negligible.

    At a high rate the terms change slowly with k, so every `stride`-th stands for its neighbours.
    """
    count = np.maximum(np.floor(rate - 9 * np.sqrt(rate)), 0)
    stride = np.where(count > 0, np.maximum(np.floor(np.sqrt(rate / (1 + shape)) / 2), 1), 1)
    below, total = np.zeros((2, len(y)))
    rows = np.arange(len(y))
    while len(rows):
        k, own = count[rows], rate[rows]
        chance = np.exp(k * np.log(own) - own - gammaln(k + 1))
        below[rows] += chance * np.where(k > 0, gammainc(k * shape, y[rows] / size[rows]), 1)
        total[rows] += chance
        count[rows] += stride[rows]
        rows = rows[(k < own) | (chance > _SMALLEST_TAIL * total[rows])]
    return np.asarray(below / total)


@np.errstate(all="ignore")
def quantiles(family: Family, q: Floats, mean: Matrix, prior: Matrix, scale: float) -> Matrix:
    """Shape (rows, q). Where the weights are trials or exposures, these are shares or rates."""
    from scipy import stats

    if family.name == "gaussian":
        return np.asarray(mean + np.sqrt(scale / prior) * ndtri(q))
    if family.name == "binomial":
        return np.asarray(stats.binom.ppf(q, _trials(prior), mean) / prior)
    if family.name == "poisson":
        return np.asarray(stats.poisson.ppf(q, mean * prior) / prior)
    if family.alpha is not None:
        counts = negative_binomial_quantile(q, prior * mean, family.alpha / prior)
        return np.asarray(counts / prior)
    if family.var_power is not None and 1 < family.var_power < 2:
        return _tweedie_quantiles(family.var_power, *np.broadcast_arrays(q, mean, scale / prior))
    found = _matching_quantiles(family, q, mean, scale / prior * family.variance(mean))
    if found is None or family.is_quasi:
        raise GamError(f"This {family.name} family has no distribution, and so no quantiles.")
    return found


def _tweedie_quantiles(power: float, q: Matrix, mean: Matrix, dispersion: Matrix) -> Matrix:
    """By bisection in log y, below Cantelli's bound."""
    rate, shape, size = compound_poisson(power, mean, dispersion)
    is_positive = q > np.exp(-rate)
    high = np.log(mean + np.sqrt(dispersion * mean**power * q / (1 - q)))[is_positive]
    rate, size, wanted = rate[is_positive], size[is_positive], q[is_positive]
    for width in 32 * 0.5 ** np.arange(28):
        high -= width * (_tweedie_cdf(np.exp(high - width), rate, shape, size) >= wanted)
    result = 0.0 * mean * dispersion
    result[is_positive] = np.exp(high)
    return np.asarray(result)


@np.errstate(all="ignore")
def observation_limits(
    family: Family, alpha: float, mean: Floats, error: Floats, dispersion: Floats | float, df: float
) -> Matrix | None:
    """Quantiles of the response's distribution, widened by the `error` of the mean."""
    variance = (dispersion * family.variance(mean) + error**2)[:, None]
    if family.name == "gaussian":
        return np.asarray(mean[:, None] + stdtrit(df, alpha / 2) * np.sqrt(variance) * [1, -1])
    return _matching_quantiles(
        family, np.array([alpha / 2, 1 - alpha / 2]), mean[:, None], variance
    )


def _matching_quantiles(family: Family, q: Any, mean: Floats, variance: Floats) -> Matrix | None:
    """Of a distribution of the family's shape with these moments, if there is one."""
    from scipy import stats

    if family.name == "gamma":
        return np.asarray(stats.gamma.ppf(q, mean**2 / variance, scale=variance / mean))
    if family.name == "inverse_gaussian":
        return np.asarray(stats.invgauss.ppf(q, variance / mean**2, scale=mean**3 / variance))
    if family.name in ("poisson", "quasipoisson", "negative_binomial"):
        return negative_binomial_quantile(q, mean, np.maximum(variance / mean - 1, 1e-7) / mean)
    return None


def observations(
    family: Family, mean: Matrix, prior: Matrix, scale: Floats, random: np.random.Generator
) -> Matrix:
    """Responses of this `mean` and of variance scale·V(μ)/prior, which are rates or proportions."""
    is_impossible = (mean < 0) | ((mean > 1) & family.is_binomial)
    if family.name != "gaussian" and is_impossible.any():
        raise GamError(
            f"Under the {family.link_name} link some draws of the mean are not possible for a "
            f'{family.name} response. Use which="mean", or the default link.'
        )
    dispersion = scale / prior
    power = {"gaussian": 0, "poisson": 1, "gamma": 2, "inverse_gaussian": 3}.get(
        family.name, family.var_power
    )
    if family.name == "binomial":
        trials = _trials(prior)
        return np.asarray(random.binomial(trials.astype(np.int64), mean) / trials)
    if family.alpha is not None:
        rates = random.gamma(prior / family.alpha, family.alpha * mean)
        return np.asarray(random.poisson(rates) / prior)
    if power == 0:
        return np.asarray(random.normal(mean, np.sqrt(dispersion)))
    if power == 1:
        return np.asarray(dispersion * random.poisson(mean / dispersion))
    if power == 2:
        return np.asarray(random.gamma(1 / dispersion, mean * dispersion))
    if power == 3:
        return np.asarray(random.wald(mean, 1 / dispersion))
    if power is not None and 1 < power < 2:
        rate, shape, size = compound_poisson(power, mean, dispersion)
        return np.asarray(random.gamma(shape * random.poisson(rate), size))
    kind = family.name if power is None else f"Tweedie of power {power:g}"
    raise GamError(f'There is no {kind} distribution to draw from. Use which="mean".')


def _trials(prior: Matrix) -> Matrix:
    trials = np.round(prior)
    if not np.allclose(trials, prior, equal_nan=True):
        raise GamError("A binomial row's weight is its trials, which must be whole. Give weights.")
    return trials
