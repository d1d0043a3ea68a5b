"""All that the rest of gamkit knows of a response's distribution."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri
from statsmodels.genmod.families import links

from gamkit.arrays import Floats, Mask, Matrix, ones
from gamkit.errors import DataError, GamError
from gamkit.families.links import eta_limits, name_of
from gamkit.families.nuisance import Nuisance
from gamkit.grid.partitions import Partitions

_SMALLEST_TAIL = 1e-15
_STREAM = 1996


class ResponseRange(NamedTuple):
    """The values that a response can take.

    Examples
    --------
    >>> from gamkit import ResponseRange
    >>> positive = ResponseRange(lambda y: y > 0, "a duration must be positive")
    """

    valid: Callable[[Floats], Mask]
    requirement: str
    """Such as "a gamma response must be above zero"."""
    needs_trials: bool = False
    classes: str | None = None
    """If it is one of several classes, whether they are "ordered" or "unordered"."""


class Observed(NamedTuple):
    """Some rows, with a linear predictor."""

    y: Floats
    eta: Floats
    weights: Floats


class Working(NamedTuple):
    """The weighted least-squares problem that stands for the likelihood near some η."""

    weights: Floats | None
    """Each row's information about its η, per unit of scale; `None` stands for ones."""
    scores: Floats
    """The log-likelihood's gradient in η, times the scale: the weights times the residuals."""
    deviance: float
    pearson: float
    """The weighted sum of squares of the working residuals."""
    nuisance: Callable[[bool], Nuisance] | None = None
    """Gives the information's part off the diagonal, if any. The argument asks for it exactly."""
    smoother_weights: Floats | None = None
    """Weights for the smoothers alone, where some of `weights` are too small to trust."""

    @property
    def full_weights(self) -> Floats:
        return ones(len(self.scores)) if self.weights is None else self.weights


class NullFit(NamedTuple):
    """Where a fit starts, and what the response says about the scale."""

    level: float
    """A constant η near the best one."""
    least_scale: float
    most_scale: float
    """The limits of the scale at which smoothness is chosen."""


class RemlAdjustment(NamedTuple):
    """What the extra parameters' scores gain when the first predictor is integrated out."""

    leverage: float
    """Its df for each row, where a spread is to be fitted by REML; otherwise 0."""
    laplace_scores: dict[int, float]
    """What its random terms add to the scores of the parameters that are `perturbed`."""


class Residuals(NamedTuple):
    """Residuals that are standard normal if the model is right."""

    name: str
    values: Floats

    @classmethod
    def between(cls, below: Floats, upto: Floats, seed: int) -> Residuals:
        """Dunn and Smyth's: Φ⁻¹ of a uniform draw between P(Y < y) and P(Y ≤ y)."""
        # A stream of its own, since simulated data may well have come from the same seed.
        share = below + (upto - below) * np.random.default_rng([seed, _STREAM]).random(len(upto))
        return cls("Quantile residual", ndtri(np.clip(share, _SMALLEST_TAIL, 1 - _SMALLEST_TAIL)))


class Likelihood(ABC):
    """The likelihood as a function of one linear predictor η.

    A family is a frozen dataclass that derives from this, and has a line in `registry`. It must
    give `null_fit`, `working` and `log_likelihood`; what else it leaves out is refused by name.
    """

    name: str
    link: Any
    """A statsmodels link, from the `mean` to η."""

    # Making and saving

    @classmethod
    def make(cls, link: Any, **options: Any) -> Likelihood:
        """From the arguments of `gam()` that were given."""
        raise NotImplementedError

    @property
    def state(self) -> dict[str, Any] | None:
        """What a file holds beside the name and the link: numbers, text, lists and arrays."""
        fields = (each.name for each in dataclasses.fields(self))  # type: ignore[arg-type]
        return {name: getattr(self, name) for name in fields if name not in ("name", "link")}

    @classmethod
    def restore(cls, link: Any, state: Mapping[str, Any]) -> Likelihood:
        """Undo `state`, which comes from a file and so must be checked."""
        raise NotImplementedError

    # The response

    @property
    def is_binomial(self) -> bool:
        """Whether it may be a factor of two levels, or successes + failures."""
        return False

    @property
    def is_survival(self) -> bool:
        """Whether it is written `Surv(time, event)`."""
        return False

    @property
    def response_range(self) -> ResponseRange | None:
        return None

    def is_binary(self, y: Floats) -> bool:
        return self.is_binomial and bool(((y == 0) | (y == 1)).all())

    def observed(self, y: Floats) -> Floats:
        """One number for each row, of a response that may have further columns."""
        return y if y.ndim == 1 else y[:, 0]

    # Fitting

    @property
    def is_linear(self) -> bool:
        """Whether the working problem is the problem itself."""
        return False

    @property
    def known_scale(self) -> bool:
        return True

    @property
    def has_boundary(self) -> bool:
        """Whether the likelihood can rise for ever as η goes to infinity."""
        return False

    @property
    def is_sum_over_rows(self) -> bool:
        """If not, as in a partial likelihood, all the rows are kept in one piece."""
        return True

    @property
    def needs_rows_in_memory(self) -> bool:
        return not self.is_sum_over_rows

    @property
    def n_extra(self) -> int:
        """The parameters that it estimates beside η and the scale."""
        return 0

    def started(self, offsets: Partitions[Observed]) -> Self:
        """With first values of the extra parameters, from rows whose η is their offset."""
        return self

    @abstractmethod
    def null_fit(self, offsets: Partitions[Observed]) -> NullFit:
        """From the rows, whose η is their offset."""

    @abstractmethod
    def working(self, y: Floats, eta: Floats, prior: Floats | None) -> Working:
        """The deviance with its gradient and information. It is infinite if an η is invalid."""

    def improved(self, rows: Partitions[Observed]) -> tuple[Self, float]:
        """With better extra parameters for these η, and how far they moved in standard errors."""
        return self, 0.0

    def improved_with_intercepts(
        self, rows: Partitions[Observed], has_intercept: Sequence[bool], reml: RemlAdjustment
    ) -> tuple[Self, float, Floats]:
        """`improved`, and shifts of those predictors that have an intercept to go with it."""
        return *self.improved(rows), np.zeros(len(has_intercept))

    def perturbed(self, step: float) -> dict[int, Likelihood]:
        """With each extra parameter moved in turn, of those that shape the working weights."""
        return {}

    @property
    def has_spread(self) -> bool:
        """Whether it estimates a spread by itself, and so needs to know the mean's leverage."""
        return False

    @property
    def extra(self) -> Floats:
        """The extra parameters that are tied to η, and so are extrapolated with it."""
        return np.empty(0)

    def with_extra(self, extra: Floats) -> Self:
        return self

    @property
    def longest_step(self) -> float:
        """The furthest that one scoring step may move η."""
        return math.inf

    @property
    def predictors(self) -> dict[Any, Likelihood]:
        """By name, the likelihood as a function of each linear predictor."""
        return {"mean": self}

    @property
    def has_predictor_per_class(self) -> bool:
        """If so, they all have the model's formula, and none comes before the others."""
        return False

    @property
    def may_be_one_of_several(self) -> bool:
        """Whether one call can give several separate fits, as it does of quantiles."""
        return False

    def no_valid_fit(self) -> DataError:
        """What to raise if no valid η can be found."""
        return DataError(
            f"No valid fit was found for the {self.name} family with the {self.link_name} link. "
            "Please rescale the response or offset."
        )

    # The mean

    @property
    def predicts_mean(self) -> bool:
        """Whether a prediction is the response's expected value."""
        return True

    @property
    def link_name(self) -> str:
        return name_of(self.link)

    @cached_property
    def _eta_limits(self) -> tuple[float, float] | None:
        return eta_limits(self.link)

    @property
    def is_on_log_scale(self) -> bool:
        """Whether η is a log mean, a log odds or the like, and so has no units."""
        return self._eta_limits is not None

    def _limited(self, eta: Floats) -> Floats:
        return eta if self._eta_limits is None else np.clip(eta, *self._eta_limits)

    @np.errstate(all="ignore")
    def mean(self, eta: Floats) -> Floats:
        return np.asarray(self.link.inverse(self._limited(eta)))

    def mean_slope(self, eta: Floats) -> Floats:
        """dμ/dη."""
        with np.errstate(all="ignore"):
            return np.asarray(self.link.inverse_deriv(self._limited(eta)))

    def mean_limits(self, limits: Floats, eta: Floats) -> Floats:
        """Map limits (n, 2) on `eta` to the mean, stopping where a link such as 1/μ breaks."""
        if isinstance(self.link, links.Power) and self.link.power != 1:
            limits = np.where(limits * eta[:, None] < 0, 0.0 * eta[:, None], limits)
        return np.sort(self.mean(limits), axis=1)

    # Measures of fit

    @property
    def is_quasi(self) -> bool:
        """Whether there is no likelihood, and so no AIC."""
        return False

    @property
    def has_deviance(self) -> bool:
        """Whether a perfect fit has a deviance of 0, so that a share of it can be explained."""
        return True

    @abstractmethod
    def log_likelihood(self, y: Floats, eta: Floats, prior: Floats, scale: float) -> float:
        """The sum over these rows."""

    def greatest(self, log_likelihood: Callable[[float], float], scale: float) -> float:
        """The greatest value of a function of the scale, given the mean deviance."""
        return log_likelihood(scale)

    def goodness(self, y: Floats, eta: Floats, prior: Floats | None) -> tuple[float, float]:
        """The deviance and Pearson's χ²."""
        working = self.working(y, eta, prior)
        return working.deviance, working.pearson

    @property
    def for_null_model(self) -> Self:
        """The family in which the null deviance is measured."""
        return self

    def null_level(self, mean: float) -> float | None:
        """The best constant η, if it follows from the response's weighted mean."""
        return None

    def residuals(self, kind: str, y: Floats, eta: Floats, prior: Floats) -> Floats:
        """The "response", "pearson", "deviance" or "working" residuals."""
        if kind != "working":
            raise GamError(f"The {self.name} family has no {kind} residuals.")
        working = self.working(y, eta, prior)
        return np.asarray(working.scores / (working.full_weights + 1e-300))

    def quantile_residuals(
        self, y: Floats, eta: Floats, prior: Floats, scale: float, seed: int = 0
    ) -> Residuals:
        """What `plot_diagnostics` shows."""
        return Residuals("Deviance residual", self.residuals("deviance", y, eta, prior))

    def calibration(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, bool]:
        """Observed and fitted values to plot together, and whether the first are all 0 or 1."""
        return self.observed(y), self.fitted(y, eta), self.is_binary(y)

    def fitted(self, y: Floats, eta: Floats) -> Floats:
        """The fitted values of training rows."""
        return self.mean(eta).copy()

    # New observations

    def quantiles(self, q: Floats, eta: Floats, prior: Floats, scale: float) -> Matrix:
        """Of the response, shape (rows, q)."""
        raise GamError(f"The {self.name} family has no distribution, and so no quantiles.")

    def observation_limits(
        self, alpha: float, eta: Floats, se: Floats, dispersion: Floats | float, df: float
    ) -> Matrix | None:
        """For a new row whose η has this error, and whose scale over its weight is `dispersion`."""
        return None

    def sample(
        self, eta: Matrix, prior: Matrix, scale: Floats, random: np.random.Generator
    ) -> Matrix:
        """A response for each η."""
        raise GamError(f'There is no {self.name} distribution to draw from. Use which="mean".')

    # Words

    @property
    def settings(self) -> dict[str, Any]:
        """What two fits must share if they are to be compared."""
        return {"link": self.link_name, "link power": getattr(self.link, "power", None)}

    @property
    def details(self) -> dict[str, str]:
        """Lines for the summary's header, under the family's name."""
        return {"Link": self.link_name.replace("_", " ")}

    def estimates(self, scale: float) -> dict[str, float]:
        """Lines for the header, among the measures of fit."""
        return {} if self.known_scale or math.isnan(scale) else {"Scale": scale}

    @property
    def effect_words(self) -> tuple[str, str]:
        """The scale of an effect, and the name of its exponential."""
        link = self.link_name
        return {
            "identity": ("", "exp(effect)"),
            "logit": ("log odds", "Odds ratio"),
            "cloglog": ("log hazard", "Hazard ratio"),
            "log": ("log mean", "Ratio of means"),
        }.get(link, (f"{link.replace('_', ' ')} scale", "exp(effect)"))

    def mean_name(self, response: str) -> str:
        """What `mean` is, for an axis."""
        return f"Mean {response}"
