"""A distribution's likelihood as a function of one linear predictor, with the others held."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.genmod.families import links

from gamkit import defaults
from gamkit.arrays import Floats, Matrix
from gamkit.errors import DataError, GamError
from gamkit.families import constants
from gamkit.families.distribution import Distribution, Parameter
from gamkit.families.likelihood import (
    Likelihood,
    NullFit,
    Observed,
    RemlAdjustment,
    Residuals,
    ResponseRange,
    Working,
)
from gamkit.families.linked import Linked, moved
from gamkit.families.links import make_link, name_of
from gamkit.grid.partitions import Partitions
from gamkit.grid.threads import chunks

_ROWS_AT_A_TIME = 2**14


@dataclass(frozen=True)
class Conditional(Likelihood):
    """With several predictors, a row's y is its response and then every predictor's η.

    While a spread is being fitted, the row's leverage follows those.
    """

    distribution: Distribution
    first_link: Any
    modelled: tuple[int, ...] = (0,)
    """The parameters that have a predictor."""
    index: int = 0
    """The one that is this likelihood's η."""
    levels: tuple[float, ...] = ()
    """Each parameter on its link's scale: a constant's estimate, or a predictor's start."""
    moment_levels: tuple[float, ...] = ()
    """Each parameter on its link's scale, as the response's mean and variance suggest."""
    leverage: float = 0.0
    """The mean's df for each row; 0 without smooth terms, when the fit is plain ML."""
    laplace_scores: dict[int, float] = dataclasses.field(default_factory=dict)
    """What integrating out random effects adds to the scores of the other constants."""

    @classmethod
    def of(cls, distribution: Distribution, link: Any, formulas: Mapping[str, Any]) -> Conditional:
        parameters, name = distribution.parameters, distribution.name
        for option in formulas.keys() - {each.name for each in parameters[1:]}:
            raise GamError(f"The {name} family takes no {option}=.")
        own = make_link(parameters[0].link)
        if link is not None and distribution.own_link:
            if link not in distribution.own_link.split():
                raise GamError(f"The {name} family has only the {distribution.own_link} link.")
        elif link is not None:
            is_share, own = isinstance(own, links.Logit), make_link(link)
            if isinstance(own, links.Logit | links.LogC) and not is_share:
                raise GamError(f"The {name_of(own)} link is for probabilities, not {name} means.")
        return cls(distribution, own, _modelled(parameters, formulas))

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.distribution.name

    @property
    def link(self) -> Any:
        return self.linked.links[self.index]

    @cached_property
    def linked(self) -> Linked:
        return Linked(self.distribution, self.first_link)

    @property
    def parameter(self) -> Parameter:
        parameter: Parameter = self.distribution.parameters[self.index]
        return parameter

    @property
    def constant(self) -> list[int]:
        """The parameters that have no predictor."""
        return [k for k in range(len(self.distribution.parameters)) if k not in self.modelled]

    @property
    def free(self) -> list[int]:
        """The constants that are not at a limit."""
        low, high = self.linked.limits.T
        return [k for k in self.constant if low[k] + 1e-8 < self.levels[k] < high[k] - 1e-8]

    @property
    def state(self) -> dict[str, Any]:
        own = self.distribution
        fields: Any = dataclasses.fields(own) if dataclasses.is_dataclass(own) else ()
        return {
            "options": tuple((each.name, getattr(own, each.name)) for each in fields),
            "first_link": name_of(self.first_link),
            **{name: getattr(self, name) for name in ("modelled", "index", "levels")},
        }

    @classmethod
    def restored(cls, kind: type[Distribution], state: Mapping[str, Any]) -> Conditional:
        """Undo `state`, or raise a `ValueError` or the like."""
        modelled, levels = tuple(map(int, state["modelled"])), tuple(map(float, state["levels"]))
        own, link = kind(**dict(state["options"])), make_link(state["first_link"])
        made = cls(own, link, modelled, int(state["index"]), levels)
        is_whole = len(modelled) + len(made.constant) == len(own.parameters) == len(levels)
        if not (is_whole and made.index in modelled and np.isfinite(levels).all()):
            raise ValueError("the family's parameters do not match")
        return made

    # Predictors

    def with_classes(
        self, classes: Sequence[Any], weights: Floats, is_penalised: bool
    ) -> Conditional:
        own = self.distribution.with_classes(classes, weights, is_penalised)
        return replace(self, distribution=own, modelled=_modelled(own.parameters, {}))

    @property
    def predictors(self) -> dict[Any, Likelihood]:
        parameters = self.distribution.parameters
        if len(self.modelled) == 1:
            return {parameters[0].name: self}
        return {parameters[k].name: replace(self, index=k) for k in self.modelled}

    @property
    def has_predictor_per_class(self) -> bool:
        return bool(self.distribution.parameters[0].formula == "")

    @property
    def predicts_mean(self) -> bool:
        return self.distribution.predicts_mean

    @property
    def formulas(self) -> dict[str, str | None]:
        others = (self.distribution.parameters[k] for k in self.modelled[1:])
        return {each.name: each.formula for each in others if each.formula != ""}

    def all_etas(self, predictors: Sequence[Any]) -> list[Any]:
        """Every parameter on its link's scale, given the predictors in order."""
        own = dict(zip(self.modelled, predictors, strict=True))
        return [own.get(k, level) for k, level in enumerate(self.levels)]

    def unpacked(self, y: Floats, eta: Floats) -> tuple[Floats, list[Any]]:
        """The response, and every parameter on its link's scale."""
        if len(self.modelled) == 1:
            return y, self.all_etas([eta])
        response, *etas = y.T[: 1 + len(self.modelled)]
        etas[self.modelled.index(self.index)] = eta
        return response, self.all_etas(etas)

    def in_chunks(self, rows: Observed) -> Iterator[tuple[Floats, list[Any], Floats]]:
        """The rows, a few at a time so that their many intermediate values stay in the cache."""
        for own in chunks(len(rows.eta), _ROWS_AT_A_TIME):
            yield *self.unpacked(rows.y[own], rows.eta[own]), rows.weights[own]

    # Fitting

    @property
    def response_range(self) -> ResponseRange | None:
        return self.distribution.support

    @property
    def has_boundary(self) -> bool:
        return self.parameter.has_boundary

    @property
    def is_on_log_scale(self) -> bool:
        return super().is_on_log_scale or bool(self.distribution.classes)

    @property
    def n_extra(self) -> int:
        return len(self.constant)

    @property
    def has_spread(self) -> bool:
        return any(each.power for each in self.distribution.parameters)

    @property
    def longest_step(self) -> float:
        return defaults.LONGEST_STEP if self.index and self.link_name != "identity" else math.inf

    @property
    def extra(self) -> Floats:
        return np.array([self.levels[k] for k in self.constant])

    def with_extra(self, extra: Floats) -> Conditional:
        levels, own = np.array(self.levels), self.constant
        levels[own] = np.clip(extra, *self.linked.limits[own].T)
        return replace(self, levels=tuple(levels.tolist()))

    def perturbed(self, step: float) -> dict[int, Likelihood]:
        """Not a spread, for which `reml_score` already allows."""
        others = (k for k in self.constant if not self.distribution.parameters[k].power)
        return {k: replace(self, levels=tuple(moved(self.levels, k, step))) for k in others}

    def started(self, offsets: Partitions[Observed]) -> Conditional:
        return constants.started(self, offsets)

    def null_fit(self, offsets: Partitions[Observed]) -> NullFit:
        return NullFit(self.levels[self.index], 1.0, 1.0)

    def improved_with_intercepts(
        self, rows: Partitions[Observed], has_intercept: Sequence[bool], reml: RemlAdjustment
    ) -> tuple[Conditional, float, Floats]:
        own = replace(self, leverage=reml.leverage, laplace_scores=reml.laplace_scores)
        return constants.improved(own, rows, has_intercept)

    def reml_score(self, k: int, y: Floats) -> Any:
        """What each row's score for a parameter gains when the mean's terms are integrated out.

        They leave −½·log|H| in the likelihood, whose slope in a row's log precision is minus half
        its leverage. Without it, a variance would be a sum of squares over n, not over n − df.
        """
        has_own = y.ndim > 1 and y.shape[1] > 1 + len(self.modelled)
        return -self.distribution.parameters[k].power / 2 * (y[:, -1] if has_own else self.leverage)

    @np.errstate(all="ignore")
    def working(self, y: Floats, eta: Floats, prior: Floats | None) -> Working:
        weights, scores, total = np.empty(len(eta)), np.empty(len(eta)), 0.0
        for rows in chunks(len(eta), _ROWS_AT_A_TIME):
            own = None if prior is None else prior[rows]
            log, scores[rows], weights[rows] = self.linked.along(
                self.index, *self.unpacked(y[rows], eta[rows]), own
            )
            total += log
        if self.parameter.power:
            reml_score = self.reml_score(self.index, y)
            scores, total = scores + reml_score, total + np.sum(reml_score * eta)
        is_valid = math.isfinite(total) and weights.min(initial=0) >= 0
        pearson = float(scores @ (scores / (weights + 1e-300)))
        return Working(weights, scores, -2 * total if is_valid else math.inf, pearson)

    def no_valid_fit(self) -> DataError:
        usual = self.distribution.parameters[0].link
        if name_of(self.first_link) != usual:
            return DataError(
                f"No valid {self.name} fit was found with this link. Try link={usual!r}."
            )
        if self.distribution.classes:
            cause = "a class is rare or some terms separate the classes. Merge rare classes"
        else:
            cause = "some rows are fitted exactly. Look for a predictor that gives the response"
        return DataError(
            f"No valid {self.name} fit was found, as can happen if {cause}, or use fewer terms."
        )

    # Measures of fit

    @property
    def has_deviance(self) -> bool:
        return bool(self.distribution.classes)

    @property
    def for_null_model(self) -> Conditional:
        return replace(self, modelled=(0,), index=0)

    def log_likelihood(self, y: Floats, eta: Floats, prior: Floats, scale: float) -> float:
        return self.linked.log_likelihood(*self.unpacked(y, eta), prior)

    def goodness(self, y: Floats, eta: Floats, prior: Floats | None) -> tuple[float, float]:
        prior = np.ones(len(eta)) if prior is None else prior
        pearson = self.residuals("pearson", y, eta, prior)
        if self.distribution.classes:  # Σ (y − p)²/p
            pearson = pearson * np.sqrt(1 - self.linked.mean(self.unpacked(y, eta)[1]))
        return -2 * self.log_likelihood(y, eta, prior, 1.0), float(np.nansum(pearson**2))

    @np.errstate(all="ignore")
    def residuals(self, kind: str, y: Floats, eta: Floats, prior: Floats) -> Floats:
        """Of the whole distribution; "expected" gives its mean. Classes have a column each."""
        if kind == "working":
            return super().residuals(kind, y, eta, prior)
        own, (y, etas) = self.distribution, self.unpacked(y, eta)
        values, repeats = self.linked.weighted(etas, prior)
        if kind == "expected":
            return np.array(own.mean(*values))
        if own.classes:
            if kind == "deviance":
                return np.asarray(np.sqrt(np.abs(2 * repeats * own.log_density(y, *values))))
            y, repeats = y[:, None] == np.arange(len(own.classes)), prior[:, None]
        residuals = y - own.mean(*values)
        if kind == "deviance":
            gain = own.log_density(y, y, *values[1:]) - own.log_density(y, *values)
            return np.asarray(np.sign(y - values[0]) * np.sqrt(2 * repeats * np.abs(gain)))
        factor = np.sqrt(repeats / own.variance(*values)) if kind == "pearson" else 1.0
        return np.asarray(residuals * factor)

    def quantile_residuals(
        self, y: Floats, eta: Floats, prior: Floats, scale: float, seed: int = 0
    ) -> Residuals:
        own, (y, etas) = self.distribution, self.unpacked(y, eta)
        values = self.linked.weighted(etas, prior)[0]
        upto = own.cdf(y, *values)
        return Residuals.between(own.cdf(y - 1, *values) if own.is_discrete else upto, upto, seed)

    def calibration(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, bool]:
        y, etas = self.unpacked(y, eta)
        own = self.distribution
        return *own.calibration(self.index, y, *self.linked.values(etas)), bool(own.classes)

    def sample(
        self, eta: Matrix, prior: Matrix, scale: Floats, random: np.random.Generator
    ) -> Matrix:
        raise GamError("New observations come from the whole fit, not from one of its predictors.")

    def quantiles(self, q: Floats, eta: Floats, prior: Floats, scale: float) -> Matrix:
        raise GamError("Quantiles come from the whole fit, not from one of its predictors.")

    # Words

    @property
    def settings(self) -> dict[str, Any]:
        link = self.distribution.own_link or name_of(self.first_link)
        return {"link": link, "link power": getattr(self.first_link, "power", None)}

    @property
    def details(self) -> dict[str, str]:
        return {"Link": self.settings["link"].replace("_", " "), **self.distribution.details}

    @property
    def effect_words(self) -> tuple[str, str]:
        title = self.parameter.title
        if self.parameter.words and self.link_name == self.parameter.link:
            return self.parameter.words
        if self.index and self.link_name == "log":
            return f"log {title}", f"Ratio of {title}s"
        return super().effect_words

    def mean_name(self, response: str) -> str:
        title = self.parameter.title
        if title == "mean":
            return super().mean_name(response)
        return title[0].upper() + title[1:]


def _modelled(parameters: Sequence[Parameter], formulas: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(
        k
        for k, each in enumerate(parameters)
        if not k or each.formula is not None or each.name in formulas
    )
