"""Quantile regression, as a quasi-likelihood made from a smoothed check loss.

With the residual z = (y − η)/σ in units of its row's spread, a bandwidth h and a level τ′ near τ,

    ρ(z) = τ′·z + h·log(1 + exp(−z/h)),      ψ(z) = ρ′(z) = τ′ − 1/(1 + exp(z/h)).

Let f = E ψ′, which is nearly the density at the quantile, and v = E ψ². Then −(f/v)·Σρ behaves as a
log-likelihood: its score has the variance f²/(vσ²), which is also its expected information. So
REML, the bands and the tests hold at a scale of 1.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from statsmodels.genmod.families import links

from gamkit import defaults
from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError
from gamkit.families.likelihood import Likelihood, NullFit, Observed, Working
from gamkit.families.links import make_link, name_of
from gamkit.grid.partitions import Partitions


class Loss(NamedTuple):
    """τ′, h, f and f/v."""

    level: float
    bandwidth: float
    density: float
    rate: float


@dataclass(frozen=True)
class Quantile(Likelihood):
    """In a fit the response has three columns: y, its spread σ, and a pilot's quantile."""

    quantile: float
    marginal: float = 0.0
    """The quantile of y less its offset."""
    loss: Loss | None = field(default=None, repr=False)
    curvature: float | None = None
    """The mean of ψ′ at the fit; `None` at first. Scores are bounded, so steps from afar would be
    short, and the first ones are taken from the pilot."""
    distance: float = math.inf
    """During those, the mean distance of η from the pilot's quantile, in units of the spread."""
    wanted: tuple[float, ...] = ()
    """All that `gam()` was asked for."""
    name: str = "quantile"
    link: Any = field(default_factory=links.Identity)

    @classmethod
    def make(cls, link: Any, quantile: Any = 0.5, **options: Any) -> Quantile:
        if options:
            raise GamError(f"The quantile family takes no {next(iter(options))}=.")
        if link is not None and name_of(make_link(link)) != "identity":
            raise GamError(
                "The quantile family has the identity link. Quantiles pass through a transform, so "
                "model log(y), say, and take exp() of the predictions."
            )
        given = np.array(quantile, object).ravel().tolist()
        if not given or not all(isinstance(q, numbers.Real) and 0 < float(q) < 1 for q in given):
            raise GamError(
                f"quantile must be one or more numbers between 0 and 1, such as 0.9, not "
                f"{quantile!r:.80}."
            )
        # Rounded, so that the third of np.arange(0.1, 1, 0.1) can be asked for as 0.3.
        wanted = tuple(sorted({float(f"{float(q):.12g}") for q in given}))
        return cls(wanted[0], wanted=wanted)

    @property
    def state(self) -> dict[str, Any]:
        return {"quantile": self.quantile}

    @classmethod
    def restore(cls, link: Any, state: Mapping[str, Any]) -> Quantile:
        return cls.make(link, **state)

    # Fitting

    @property
    def needs_rows_in_memory(self) -> bool:
        """The pilot sorts its residuals."""
        return True

    @property
    def may_be_one_of_several(self) -> bool:
        return True

    @property
    def predicts_mean(self) -> bool:
        return False

    @property
    def n_extra(self) -> int:
        return 1

    def started(self, offsets: Partitions[Observed]) -> Quantile:
        return replace(self, curvature=None, distance=math.inf)

    def improved(self, rows: Partitions[Observed]) -> tuple[Quantile, float]:
        """A fit draws rows towards itself, so the mean of ψ′ there overstates f."""
        assert self.loss is not None
        bandwidth, density = self.loss.bandwidth, self.loss.density
        if self.curvature is None:
            total, count = rows.total(_distances)
            # Early steps are solved loosely, and where the noise is tiny one leaves η far off.
            if 1 < total / count < self.distance / 2:
                return replace(self, distance=total / count), 1.0

        def sums(piece: Observed) -> Floats:
            tail = np.exp(-np.abs(piece.y[:, 0] - piece.eta) / (piece.y[:, 1] * bandwidth))
            return np.array([piece.weights @ (tail / (1 + tail) ** 2), piece.weights.sum()])

        total, weight = rows.total(sums)
        mean = max(float(total / weight / bandwidth), density)
        # The weights move a curve only through its smoothness, and so by little.
        change = 1.0 if self.curvature is None else 0.1 * abs(math.log(mean / self.curvature))
        return replace(self, curvature=mean), change

    def null_fit(self, offsets: Partitions[Observed]) -> NullFit:
        return NullFit(self.marginal, 1.0, 1.0)

    def working(self, y: Matrix, eta: Floats, prior: Floats | None) -> Working:
        assert self.loss is not None
        (level, bandwidth, density, rate), (response, spread, pilot) = self.loss, y.T
        z = (response - (pilot if self.curvature is None else eta)) / spread
        tail = np.exp(-np.abs(z) / bandwidth)
        slopes = level - np.where(z > 0, tail, 1.0) / (1 + tail)
        curvatures: Any = density
        if self.curvature is not None:
            observed = tail / (1 + tail) ** 2 * (density / (bandwidth * self.curvature))
            curvatures = density + defaults.QUANTILE_OBSERVED_SHARE * (observed - density)
            losses = 2 * (level * z + np.maximum(-z, 0) + bandwidth * np.log1p(tail))
        else:
            slopes += density * (pilot - eta) / spread
            losses = slopes**2 / density
        factors = np.full(len(z), rate) if prior is None else rate * prior
        pearson = float(factors @ (slopes**2 / curvatures))
        weights, scores = factors * curvatures / spread**2, factors * slopes / spread
        return Working(weights, scores, float(factors @ losses), pearson)

    # Measures of fit

    @property
    def is_quasi(self) -> bool:
        return True

    @property
    def has_deviance(self) -> bool:
        """The check loss is not the one that is minimised, nor on the scale of a likelihood."""
        return False

    def log_likelihood(self, y: Matrix, eta: Floats, prior: Floats, scale: float) -> float:
        return math.nan

    def goodness(self, y: Matrix, eta: Floats, prior: Floats | None) -> tuple[float, float]:
        """The deviance is twice the check loss itself, neither smoothed nor scaled."""
        losses = self._check_losses(y[:, 0] - eta)
        return 2 * float(losses.sum() if prior is None else prior @ losses), math.nan

    def null_level(self, mean: float) -> float:
        return self.marginal

    def residuals(self, kind: str, y: Matrix, eta: Floats, prior: Floats) -> Floats:
        """Pearson's are in units of the spread. The working ones are y − η, as plots want."""
        residuals = y[:, 0] - eta
        if kind == "deviance":
            return np.asarray(
                np.sign(residuals) * np.sqrt(2 * prior * self._check_losses(residuals))
            )
        return np.asarray(residuals / y[:, 1] if kind == "pearson" else residuals)

    def _check_losses(self, residuals: Floats) -> Floats:
        return np.asarray(residuals * (self.quantile - (residuals < 0)))

    # Words

    @property
    def settings(self) -> dict[str, Any]:
        return {"quantile": self.quantile}

    @property
    def details(self) -> dict[str, str]:
        return {"Quantile": f"{self.quantile:g}"}

    def mean_name(self, response: str) -> str:
        which = "Quantile" if math.isnan(self.quantile) else f"{self.quantile:g} quantile"
        return f"{which} of {response}"


def _distances(rows: Observed) -> Floats:
    _, spread, pilot = rows.y.T
    return np.array([np.sum(np.abs(rows.eta - pilot) / spread), len(spread)])
