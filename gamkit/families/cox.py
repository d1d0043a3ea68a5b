"""Cox's proportional hazards model: the hazard is an unknown baseline times exp(η)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import xlogy
from statsmodels.genmod.families import links

from gamkit import defaults
from gamkit.arrays import Floats, Matrix, ones
from gamkit.errors import DataError, GamError
from gamkit.families.likelihood import Likelihood, NullFit, Observed, Working
from gamkit.families.links import make_link, name_of
from gamkit.families.partial_likelihood import PartialLikelihood
from gamkit.families.risk_sets import FollowUp, RiskSets
from gamkit.grid.partitions import Partitions

_LEAST_RISK = 1e-100
"""Of a risk set, as a share of the highest row's. Its square must not underflow."""


@dataclass(frozen=True)
class Cox(Likelihood):
    """The response has the columns of a `FollowUp`. The `mean` is the relative hazard exp(η)."""

    name: str = "cox"
    link: Any = field(default_factory=links.Log)

    @classmethod
    def make(cls, link: Any, **options: Any) -> Cox:
        if options:
            raise GamError(f"The cox family takes no {next(iter(options))}=.")
        if link is not None and name_of(make_link(link)) != "log":
            raise GamError("The cox family's link is the log of the hazard. Leave link= out.")
        return cls()

    @classmethod
    def restore(cls, link: Any, state: Mapping[str, Any]) -> Cox:
        return cls.make(link, **state)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the risk sets, which are training rows."""
        return type(self), ()

    def at(self, y: Matrix, eta: Floats, prior: Floats | None) -> PartialLikelihood:
        """The rows are sorted once: the latest response's risk sets are kept."""
        known, sets = self.__dict__.get("_latest", (None, None))
        if known is not y or (sets.weights != (1 if prior is None else prior)).any():
            sets = RiskSets.of(FollowUp.of_columns(y), ones(len(y)) if prior is None else prior)
            self.__dict__["_latest"] = y, sets
        return PartialLikelihood(sets, eta)

    # Fitting

    @property
    def is_survival(self) -> bool:
        return True

    @property
    def predicts_mean(self) -> bool:
        return False

    @property
    def has_boundary(self) -> bool:
        return True

    @property
    def is_sum_over_rows(self) -> bool:
        return False

    def null_fit(self, offsets: Partitions[Observed]) -> NullFit:
        """Fractional weights count no rows, so their size must not decide the smoothness."""
        if not offsets.total(lambda rows: rows.y[:, 0].sum()):  # As in a sample of the rows.
            raise DataError("No row ends in an event, so there is nothing to fit.")
        weights = offsets.total(lambda rows: rows.weights)
        scale = 1.0 if are_counts(weights) else float(weights @ weights / weights.sum())
        return NullFit(0.0, scale, scale)

    def working(self, y: Matrix, eta: Floats, prior: Floats | None) -> Working:
        with np.errstate(all="ignore"):
            at = self.at(y, eta, prior)
            expected, deviance = at.expected, -2 * at.value
            observed = at.sets.observed
            least = defaults.LEAST_EVENT_WEIGHT * observed.sum() / at.sets.weights.sum()
            scores, floored = observed - expected, np.maximum(expected, least * observed)
            pearson = float(scores @ (scores / (expected + 1e-300)))
        if not math.isfinite(deviance + pearson) or at.totals.min() < _LEAST_RISK:
            return Working(np.zeros(len(y)), np.zeros(len(y)), math.inf, math.inf)
        return Working(expected, scores, deviance, pearson, at.nuisance, floored)

    def no_valid_fit(self) -> DataError:
        return DataError(
            "The hazard ratios have grown too large to compute. Look for a term that puts the "
            "events in exactly their order, such as the time itself, or for a huge offset."
        )

    # Measures of fit

    @property
    def has_deviance(self) -> bool:
        return False

    def log_likelihood(self, y: Matrix, eta: Floats, prior: Floats, scale: float) -> float:
        return self.at(y, eta, prior).value

    def null_level(self, mean: float) -> float:
        return 0.0

    def residuals(self, kind: str, y: Matrix, eta: Floats, prior: Floats) -> Floats:
        """Those of a Poisson count, the event, whose mean is the row's cumulative hazard."""
        event, expected = y[:, 0], self.at(y, eta, prior).expected / prior
        martingale = event - expected
        if kind == "deviance":
            squares = -2 * prior * (martingale + xlogy(event, expected))
            return np.asarray(np.sign(martingale) * np.sqrt(np.maximum(squares, 0)))
        safe = np.where(expected > 0, expected, np.inf)
        factors: dict[str, Any] = {
            "response": 1.0,
            "working": 1 / safe,
            "pearson": np.sqrt(prior / safe),
        }
        return np.asarray(martingale * factors[kind])

    def quantiles(self, q: Floats, eta: Floats, prior: Floats, scale: float) -> Matrix:
        raise GamError("For the distribution of a Cox model's times, use survival().")

    # Words

    @property
    def details(self) -> dict[str, str]:
        return {"Ties": "Efron"}

    @property
    def effect_words(self) -> tuple[str, str]:
        return "log hazard", "Hazard ratio"

    def mean_name(self, response: str) -> str:
        return "Relative hazard"


def are_counts(weights: Floats) -> bool:
    return bool((weights == np.floor(weights)).all())
