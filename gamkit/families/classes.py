"""Responses that are one of several classes, ordered or not. A row's y is its class's number."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from gamkit.arrays import Floats, Matrix
from gamkit.families.distribution import Distribution, Information, InverseLink, Parameter, Values
from gamkit.families.likelihood import ResponseRange


@dataclass(frozen=True)
class _Classes(Distribution):
    classes: tuple[Any, ...] = ()
    shares: tuple[float, ...] = ()
    """Of the training rows' weight."""

    is_discrete = True
    predicts_mean = False
    information_is_observed = True
    mean_link = "logit"

    def with_classes(self, classes: Sequence[Any], weights: Floats, is_penalised: bool) -> Self:
        return replace(
            self, classes=tuple(classes), shares=tuple((weights / weights.sum()).tolist())
        )

    def cdf(self, y: Floats, *values: Any) -> Floats:
        is_reached = np.arange(len(self.classes)) <= y[..., None]
        return np.asarray((self.mean(*values) * is_reached).sum(axis=-1))

    def ppf(self, q: Any, *values: Any) -> Floats:
        below = self.mean(*values)[..., :-1].cumsum(axis=-1)
        return np.asarray((below < np.asarray(q)[..., None]).sum(axis=-1) + 0 * below[..., 0])

    def variance(self, *values: Any) -> Matrix:
        chances = self.mean(*values)
        return np.asarray(chances * (1 - chances))


@dataclass(frozen=True)
class Multinomial(_Classes):
    """Each class but the `reference` has a predictor: its log odds against the reference."""

    reference: int = 0

    name = "multinomial"
    own_link = "logit"
    support = ResponseRange(np.isfinite, "", classes="unordered")

    def with_classes(self, classes: Sequence[Any], weights: Floats, is_penalised: bool) -> Self:
        """Penalties on log odds depend on the reference, so the levels' order must not pick it.

        The commonest class is taken, since the odds against it are the best determined.
        """
        order = sorted(range(len(classes)), key=lambda k: (-weights[k], str(classes[k])))
        own = super().with_classes(classes, weights, is_penalised)
        return replace(own, reference=order[0] if is_penalised else 0)

    @functools.cached_property
    def _others(self) -> list[int]:
        return [k for k in range(len(self.classes)) if k != self.reference]

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        labels = [self.classes[k] for k in self._others] or [None]
        against = self.classes[self.reference] if self.classes else None
        return [
            Parameter(
                label,
                label=f"log odds of {label} against {against}",
                has_boundary=True,
                formula="",
                words=(f"log odds, {label} against {against}", f"Odds ratio, {label}/{against}"),
            )
            for label in labels
        ]

    def start(self, mean: float, variance: float) -> list[float]:
        return [np.log(self.shares[k] / self.shares[self.reference]) for k in self._others]

    def _logs(self, values: Values) -> Matrix:
        """Of the probabilities, with the classes along the first axis."""
        etas = [*values[: self.reference], 0.0, *values[self.reference :]]
        logs = np.array(np.broadcast_arrays(*etas))
        logs -= logs.max(axis=0)
        logs -= np.log(np.exp(logs).sum(axis=0))
        return logs

    def mean(self, *values: Any) -> Matrix:
        return np.moveaxis(np.exp(self._logs(values)), 0, -1)

    def mean_sql(self, inverse: InverseLink, *values: str) -> dict[Any, str]:
        odds = [inverse("log", each) for each in values]
        odds.insert(self.reference, "1e0")
        total = " + ".join(odds)
        return {k: f"{each} / ({total})" for k, each in zip(self.classes, odds, strict=True)}

    def log_density(self, y: Floats, *values: Any) -> Floats:
        return self.along(0, y, *values)[0]

    def along(self, index: int, y: Floats, *values: Any) -> tuple[Floats, Any, Any]:
        logs, own = self._logs(np.broadcast_arrays(y, *values)[1:]), self._others[index]
        chance = np.exp(logs[own])
        log_density = logs.take(y.astype(np.intp) * y.size + np.arange(y.size).reshape(y.shape))
        return log_density, (y == own) - chance, chance * (1 - chance) + 1e-14

    def derivatives(self, y: Floats, *values: Any) -> tuple[Values, Information]:
        chances = np.exp(self._logs(values)[self._others])
        scores = [(y == own) - chance for own, chance in zip(self._others, chances, strict=True)]
        pairs = ((j, k) for k in range(len(chances)) for j in range(k + 1))
        return scores, {(j, k): chances[j] * ((j == k) - chances[k]) for j, k in pairs}

    def calibration(self, index: int, y: Floats, *values: Any) -> tuple[Floats, Floats]:
        own = self._others[index]
        return 1.0 * (y == own), self.mean(*values)[:, own]

    @property
    def details(self) -> dict[str, str]:
        return {"Classes": str(len(self.classes)), "Reference": str(self.classes[self.reference])}

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.reference:
            return ()
        return ("With smooth or random terms, the reference is the commonest class.",)


@dataclass(frozen=True)
class Ordinal(_Classes):
    """P(Y ≤ j) = expit(cⱼ − η). The first cut point is 0, and the intercept stands for it."""

    name = "ordinal"
    own_link = "cumulative logit"
    support = ResponseRange(np.isfinite, "", classes="ordered")

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        cuts = (f"cut {a}|{b}" for a, b in zip(self.classes[1:], self.classes[2:], strict=False))
        words = "log odds", "Odds ratio"
        latent = Parameter("mean", label="latent score", has_boundary=True, words=words)
        return [latent, *map(Parameter, cuts)]

    def start(self, mean: float, variance: float) -> list[float]:
        cuts = logit(np.cumsum(self.shares)[:-1])
        return [-cuts[0], *(cuts[1:] - cuts[0])]

    def mean(self, *values: Any) -> Matrix:
        eta = np.asarray(values[0])[..., None]
        cuts = np.stack(np.broadcast_arrays(-np.inf, 0.0, *values[1:], np.inf), axis=-1)
        low, high = cuts[..., :-1], cuts[..., 1:]
        # A product keeps its digits in both tails, where a difference would not.
        return np.asarray(expit(high - eta) * expit(eta - low) * np.abs(np.expm1(low - high)))

    def mean_sql(self, inverse: InverseLink, *values: str) -> dict[Any, str]:
        below = [inverse("logit", f"({cut} - {values[0]})") for cut in ("0e0", *values[1:])]
        steps = itertools.pairwise(["0e0", *below, "1e0"])
        return {k: f"{high} - {low}" for k, (low, high) in zip(self.classes, steps, strict=True)}

    def _tails(self, y: Floats, values: Values) -> tuple[Floats, Floats, Floats]:
        """P(Y < y), P(Y > y) and the log density."""
        cuts, number = np.array([-np.inf, 0.0, *values[1:], np.inf]), y.astype(np.intp)
        low, high = cuts[number] - values[0], values[0] - cuts[number + 1]
        odds_below, odds_above = np.exp(np.minimum(low, 300)), np.exp(np.minimum(high, 300))
        under, over = 1 + odds_below, 1 + odds_above
        widths = np.log(-np.expm1(-np.diff(cuts)))
        return odds_below / under, odds_above / over, widths[number] - np.log(under * over)

    def log_density(self, y: Floats, *values: Any) -> Floats:
        return self._tails(y, values)[2]

    def along(self, index: int, y: Floats, *values: Any) -> tuple[Floats, Any, Any]:
        if index:
            return super().along(index, y, *values)
        below, above, log_density = self._tails(y, values)
        return log_density, below - above, below * (1 - below) + above * (1 - above) + 1e-14

    def derivatives(self, y: Floats, *values: Any) -> tuple[Values, Information]:
        """The observed information, which is positive definite, and simpler than the expected."""
        below, above, _ = self._tails(y, values)
        lower, upper = below * (1 - below), above * (1 - above)
        gap_slopes = 1 / np.expm1(np.diff([-np.inf, 0.0, *values[1:], np.inf]))
        gap_curvatures = gap_slopes * (1 + gap_slopes)
        scores, information = [below - above], {(0, 0): lower + upper}
        for k in range(1, len(values)):  # The k-th cut point lies between classes k and k + 1.
            is_under, is_over = y == k, y == k + 1
            scores.append(
                is_under * (above + gap_slopes[k]) - is_over * (below + gap_slopes[k + 1])
            )
            shared = is_under * upper + is_over * lower
            information[0, k] = -shared
            information[k, k] = (
                shared + is_under * gap_curvatures[k] + is_over * gap_curvatures[k + 1]
            )
            if k > 1:
                information[k - 1, k] = -gap_curvatures[k] * is_under
        return scores, information

    def calibration(self, index: int, y: Floats, *values: Any) -> tuple[Floats, Floats]:
        """For the event of a class above the median one."""
        last = len(self.classes) - 2
        middle = min(int(np.searchsorted(np.cumsum(self.shares), 0.5)), last)
        return 1.0 * (y > middle), self.mean(*values)[:, middle + 1 :].sum(axis=1)

    @property
    def details(self) -> dict[str, str]:
        return {"Classes": str(len(self.classes))}

    @property
    def notes(self) -> tuple[str, ...]:
        return (
            "A positive effect raises the odds of a higher class. The cut point "
            f"{self.classes[0]}|{self.classes[1]} is fixed at 0, as the intercept stands for it.",
        )
