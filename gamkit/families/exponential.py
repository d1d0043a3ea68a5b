"""Response distributions and links: statsmodels' classes, made safe for local scoring."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.families import links

from gamkit.arrays import ROWS_IN_CACHE, Floats, Matrix
from gamkit.errors import DataError, GamError
from gamkit.families import responses, tweedie
from gamkit.families.kinds import KINDS, RANGES, SYNONYMS, is_positive, name_of_kind
from gamkit.families.likelihood import (
    Likelihood,
    NullFit,
    Observed,
    RemlAdjustment,
    Residuals,
    ResponseRange,
    Working,
)
from gamkit.families.links import make_link, spelling
from gamkit.families.negative_binomial import improved_alpha
from gamkit.grid.partitions import Partitions


@dataclass(frozen=True)
class Family(Likelihood):
    """A variance function and a link, with var(y) = scale·V(μ)/prior weight."""

    name: str
    link: Any
    """A statsmodels link."""
    alpha: float | None = None
    """The negative binomial's V(μ) = μ + alpha·μ²."""
    estimates_alpha: bool = False
    var_power: float | None = None
    """The Tweedie's V(μ) = μ^var_power."""
    estimates_power: bool = False
    power_scale: float | None = None
    """The scale that is most likely together with an estimated power."""

    @cached_property
    def distribution(self) -> Any:
        """The statsmodels family."""
        given = {"alpha": self.alpha, "var_power": self.var_power}
        options = {name: value for name, value in given.items() if value is not None}
        return KINDS[self.name].distribution(self.link, check_link=False, **options)

    @property
    def known_scale(self) -> bool:
        return KINDS[self.name].known_scale

    @property
    def is_binomial(self) -> bool:
        return self.name.endswith("binomial") and self.alpha is None

    @property
    def is_quasi(self) -> bool:
        return self.name.startswith("quasi")

    @property
    def is_linear(self) -> bool:
        """Whether the working problem is the problem itself."""
        return self.name == "gaussian" and type(self.link) is links.Identity

    @property
    def has_boundary(self) -> bool:
        return KINDS[self.name].has_boundary

    @property
    def response_range(self) -> ResponseRange | None:
        valid = KINDS[self.name].valid
        if self.var_power is not None and self.var_power >= 2:
            valid = is_positive
        needs_trials = self.is_binomial and self.known_scale
        return valid and ResponseRange(
            valid, f"a {self.name} response {RANGES[valid]}", needs_trials
        )

    @property
    def n_extra(self) -> int:
        return int(self.estimates_alpha or self.estimates_power)

    def improved_with_intercepts(
        self, rows: Partitions[Observed], has_intercept: Sequence[bool], reml: RemlAdjustment
    ) -> tuple[Family, float, Floats]:
        if self.var_power is not None:
            power, change = tweedie.improved_power(
                rows, self.mean, self.var_power, self.power_scale
            )
            return (
                replace(self, var_power=power.value, power_scale=power.scale),
                change,
                np.zeros(1),
            )
        assert self.alpha is not None
        alpha, change = improved_alpha(rows, self.mean, self.alpha, reml.laplace_scores.get(0, 0.0))
        return replace(self, alpha=alpha), change, np.zeros(1)

    def perturbed(self, step: float) -> dict[int, Likelihood]:
        return {0: replace(self, alpha=self.alpha * (1 + step))} if self.alpha else {}

    def null_fit(self, offsets: Partitions[Observed]) -> NullFit:
        """Counts and proportions may prove overdispersed, unless binary or given an α."""
        is_log = self.link_name == "log"

        def sums(rows: Observed) -> Floats:
            y, offset, weights = rows
            exposure = weights @ (self.mean(offset) if is_log else offset)
            total, response = weights.sum(), weights @ y
            with np.errstate(all="ignore"):
                # Each piece about its own mean, so that a large origin costs no digits.
                spread = y - response / (total + 1e-300)
                squares = weights @ np.square(spread, out=spread)
            n_mixed = np.count_nonzero(y * y != y) if self.is_binomial else 1
            return np.array([len(y), total, response, exposure, squares, n_mixed])

        n_rows, total, response, exposure, squares, n_mixed = offsets.total(sums)
        mean = response / total
        if self.has_boundary:
            mean = min(max(mean, 0.01 / total), 1 - 0.01 / total if self.is_binomial else math.inf)
        with np.errstate(all="ignore"):
            level = (
                np.log(mean * total / exposure) if is_log else self.link(mean) - exposure / total
            )
            # Residuals from a constant are exact, but other links lose a few digits at each step.
            rounding = 1e-10 * squares + (1e-28 if self.is_linear else 1e-22) * total * mean**2
            least = rounding / n_rows / self.variance(np.array([mean]))[0] + 1e-290
        if not math.isfinite(level + least):
            raise self.no_valid_fit()
        if self.known_scale:
            return NullFit(float(level), 1.0, math.inf if n_mixed and not self.n_extra else 1.0)
        return NullFit(float(level), float(least), math.inf)

    def no_valid_fit(self) -> DataError:
        safe = "logit" if self.is_binomial else "identity" if self.name == "gaussian" else "log"
        remedy = (
            f"Try link={safe!r}."
            if safe != self.link_name
            else "Please rescale the response or offset."
        )
        return DataError(
            f"No fit was found whose means are all valid for the {self.name} family with the "
            f"{self.link_name} link. {remedy}"
        )

    def variance(self, mean: Floats) -> Floats:
        if self.is_binomial:  # statsmodels would first clip the means, at some cost.
            return np.asarray(mean - mean * mean)
        return np.asarray(self.distribution.variance(mean))

    @property
    def mean_range(self) -> tuple[float, float]:
        """The mean lies strictly between these."""
        return 0 if KINDS[self.name].valid else -math.inf, 1 if self.is_binomial else math.inf

    def allows(self, mean: Floats) -> bool:
        """Whether every mean is one that the family can have."""
        low, high = mean.min(initial=0.5), mean.max(initial=0.5)
        least, most = self.mean_range
        return bool(least < low and high < most)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(self.distribution.resid_dev(y, mean) ** 2)

    def deviance(self, y: Floats, mean: Floats, prior: Floats | None) -> float:
        with np.errstate(all="ignore"):
            if self.is_binomial and not (y - y * y).any():  # Only one of the two terms is needed.
                logs = np.log(np.abs(1 - y - mean))
                return -2 * float(logs.sum() if prior is None else prior @ logs)
            weights = 1.0 if prior is None else prior
            if deviances := KINDS[self.name].deviances:
                return float(np.sum(weights * deviances(y, mean)))
            if self.alpha is None:
                return float(self.distribution.deviance(y, mean, weights))
            # The usual form's two terms grow with y and cancel, leaving too few digits to iterate.
            size, residuals = 1 / self.alpha, y - mean
            first = y * np.log1p(np.where(y > 0, size * residuals / (mean * (y + size)), 0.0))
            return float(2 * np.sum(weights * (first - size * np.log1p(residuals / (mean + size)))))

    def working(self, y: Floats, eta: Floats, prior: Floats | None) -> Working:
        """The working problem at `eta`. Its deviance is infinite if a mean is out of range."""
        if self.is_linear:
            residuals = y - eta
            scores = residuals if prior is None else prior * residuals
            squares = float(scores @ residuals)
            return Working(prior, scores, squares, squares)
        weights, scores, sums = np.zeros(len(y)), np.zeros(len(y)), np.zeros(2)
        for start in range(0, len(y), ROWS_IN_CACHE):
            rows = slice(start, start + ROWS_IN_CACHE)
            own = None if prior is None else prior[rows]
            sums += self._expand(y[rows], eta[rows], own, weights[rows], scores[rows])
        return Working(weights, scores, float(sums[0]), float(sums[1]))

    def _expand(
        self, y: Floats, eta: Floats, prior: Floats | None, weights: Floats, scores: Floats
    ) -> tuple[float, float]:
        """Fill in `weights` and `scores`; return the deviance and Pearson's χ²."""
        mean = self.mean(eta)
        if not self.allows(mean):
            return math.inf, math.inf
        with np.errstate(all="ignore"):
            variance, residuals = self.variance(mean), y - mean
            precision = (1.0 if prior is None else prior) / variance
            if type(self.link) is links.Log:
                slope = mean
            else:
                slope = variance if type(self.link) is links.Logit else self.mean_slope(eta)
            gain = precision * slope
            np.multiply(gain, slope, out=weights)
            np.multiply(gain, residuals, out=scores)
            return self.deviance(y, mean, prior), float((precision * residuals) @ residuals)

    def log_likelihood(self, y: Floats, eta: Floats, prior: Floats, scale: float) -> float:
        """Weights divide the variance; binomial ones are trials. NaN for a quasi family."""
        from scipy.special import gammaln

        if self.is_quasi:
            return math.nan
        mean = self.mean(eta)
        with np.errstate(all="ignore"):
            if KINDS[self.name].deviances:
                saturated = self.distribution.loglike(y, y, prior, scale=scale)
                return float(saturated - self.deviance(y, mean, prior) / (2 * scale))
            if self.var_power is not None and 1 < self.var_power < 2:
                return tweedie.log_likelihood(y, mean, prior, self.var_power, scale)
            if not self.is_binomial:
                return float(self.distribution.loglike(y, mean, prior, scale=scale))
            # The deviance is measured from the saturated model, which is sure of a 0 or a 1.
            mixed = (y > 0) & (y < 1)
            trials, shares = prior[mixed], y[mixed]
            events, others = trials * shares, trials - trials * shares
            ways = gammaln(trials + 1) - gammaln(events + 1) - gammaln(others + 1)
            saturated = ways.sum() + events @ np.log(shares) + others @ np.log1p(-shares)
            return float(saturated - self.deviance(y, mean, prior) / 2)

    def greatest(self, log_likelihood: Callable[[float], float], scale: float) -> float:
        if self.var_power is None:
            return log_likelihood(scale)
        from scipy.optimize import minimize_scalar

        # With many zeros, the mean deviance is far from the Tweedie's best scale.
        bounds = math.log(scale) - 2, math.log(scale) + 4
        best = minimize_scalar(
            lambda log: -log_likelihood(math.exp(log)), bounds=bounds, options={"xatol": 1e-3}
        )
        return -float(best.fun)

    @np.errstate(all="ignore")
    def goodness(self, y: Floats, eta: Floats, prior: Floats | None) -> tuple[float, float]:
        mean = self.mean(eta)
        squares = (y - mean) ** 2 / self.variance(mean)
        pearson = squares.sum() if prior is None else prior @ squares
        return self.deviance(y, mean, prior), float(pearson)

    @property
    def for_null_model(self) -> Family:
        return replace(self, estimates_alpha=False, estimates_power=False)

    @np.errstate(all="ignore")
    def null_level(self, mean: float) -> float:
        return float(self.link(np.array([mean]))[0])

    @np.errstate(all="ignore")
    def residuals(self, kind: str, y: Floats, eta: Floats, prior: Floats) -> Floats:
        mean = self.mean(eta)
        if kind == "deviance":
            return np.asarray(self.distribution.resid_dev(y, mean, prior))
        if kind == "pearson":
            return np.asarray((y - mean) * np.sqrt(prior / self.variance(mean)))
        return np.asarray((y - mean) / (self.mean_slope(eta) if kind == "working" else 1))

    def quantile_residuals(
        self, y: Floats, eta: Floats, prior: Floats, scale: float, seed: int = 0
    ) -> Residuals:
        return responses.quantile_residuals(self, y, self.mean(eta), prior, scale, seed)

    def quantiles(self, q: Floats, eta: Floats, prior: Floats, scale: float) -> Matrix:
        return responses.quantiles(self, q, self.mean(eta)[:, None], prior[:, None], scale)

    def observation_limits(
        self, alpha: float, eta: Floats, se: Floats, dispersion: Floats | float, df: float
    ) -> Matrix | None:
        mean, error = self.mean(eta), se * self.mean_slope(eta)
        return responses.observation_limits(self, alpha, mean, error, dispersion, df)

    def sample(
        self, eta: Matrix, prior: Matrix, scale: Floats, random: np.random.Generator
    ) -> Matrix:
        return responses.observations(self, self.mean(eta), prior, scale, random)

    @property
    def state(self) -> None:
        return None

    @property
    def settings(self) -> dict[str, Any]:
        alpha = None if self.estimates_alpha else self.alpha and float(self.alpha)
        power = "estimated" if self.estimates_power else self.var_power and float(self.var_power)
        return super().settings | {"alpha": alpha, "var_power": power}

    @property
    def details(self) -> dict[str, str]:
        if self.var_power is None:
            return super().details
        shown = (
            f"{self.var_power:.3f} (estimated)" if self.estimates_power else f"{self.var_power:g}"
        )
        return {"Variance power": shown} | super().details

    def estimates(self, scale: float) -> dict[str, float]:
        if self.alpha is None:
            return {"Scale": scale}
        return {"Alpha" if self.estimates_alpha else "Alpha (given)": self.alpha}

    @property
    def effect_words(self) -> tuple[str, str]:
        if self.link_name == "log" and self.is_binomial:
            return "log risk", "Risk ratio"
        if self.link_name == "log" and ("poisson" in self.name or self.alpha is not None):
            return "log rate", "Rate ratio"
        return super().effect_words


def make_family(family: Any = "gaussian", link: Any = None) -> Family:
    """The `Family` for a name or a statsmodels family, and a link's name or a statsmodels link."""
    if isinstance(family, type) and issubclass(family, families.Family):
        family = next((n for n, kind in KINDS.items() if kind.distribution is family), family)
    if isinstance(family, families.Family):
        name = name_of_kind(family)
        alpha, var_power = getattr(family, "alpha", None), getattr(family, "var_power", None)
        made = Family(
            name, make_link(family.link if link is None else link), alpha, False, var_power
        )
    elif isinstance(family, Family):
        made = family
    else:
        name = spelling("family", family, KINDS, SYNONYMS)
        made = Family(name, make_link(KINDS[name].link if link is None else link))
        if name == "negative_binomial":
            made = replace(made, alpha=1.0, estimates_alpha=True)
        if name == "tweedie":
            made = replace(made, var_power=1.5, estimates_power=True)
    if isinstance(made.link, links.Logit | links.LogC) and not made.is_binomial:
        raise GamError(f"The {made.link_name} link is for probabilities, not {made.name} means.")
    if made.var_power is not None and made.var_power < 1:
        raise GamError(f"A Tweedie's var_power must be at least 1, not {made.var_power}.")
    return made
