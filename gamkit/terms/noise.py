"""Noise terms: random terms with a coefficient at each distinct time, or each distinct value."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from gamkit import defaults
from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import DataError
from gamkit.grid.grids import ScatteredGrid
from gamkit.smoothers.noise import (
    NoiseCurve,
    Process,
    SerialNoise,
    TiedNoise,
    same_series,
    unexplained,
)
from gamkit.terms.functions import TermFunction
from gamkit.terms.noise_errors import NoiseUncertainty
from gamkit.terms.random import RandomTerm, VarianceComponents
from gamkit.terms.uncertainty import CoefficientErrors

_SHORTEST_GAP = 1e-6
"""In steps. Times that are closer are all but one, and would cost the factorisation its digits."""
_LEAST_LOGIT = -6.0


@dataclass(frozen=True, eq=False)
class NoiseTerm(RandomTerm):
    """Its first parameter is log λ."""

    @property
    def is_large(self) -> bool:
        return True

    @abstractmethod
    def time_constant(self, parameters: Floats) -> float: ...

    @cached_property
    def points(self) -> Matrix:
        return self.layout.grid.points.reshape(self.size, -1)

    @cached_property
    def linked(self) -> Indices:
        """The nodes that are correlated with the next one."""
        return np.empty(0, np.intp)

    @cached_property
    def pattern(self) -> tuple[Indices, Indices]:
        every = np.arange(self.size)
        return np.append(every, self.linked + 1), np.append(every, self.linked)

    def on(self, nodes: Indices) -> Self:
        """The same process at some of its nodes."""
        layout = replace(self.layout, grid=ScatteredGrid(self.points[nodes]))
        return replace(self, layout=layout, counts=self.counts[nodes], prior=self.prior[nodes])

    def bounds(self, weights: Floats) -> Matrix:
        """With one row at each node, nothing but the model tells the scale from the term."""
        n_rows = self.counts.sum()
        share = 1e-12 if n_rows > 1.05 * self.size else defaults.LEAST_INDEPENDENT_SHARE
        least = share * min(weights.sum(), self.prior.sum()) / n_rows
        return np.log([[least], [1e5 * weights.sum()]])

    def fitted(self, values: Floats, parameters: Floats) -> TermFunction:
        process = Process(self.points, self.time_constant(parameters))
        return self.function([NoiseCurve(process, values)])

    def values_of(self, function: TermFunction) -> Floats:
        return function.of_level(0, self.points)

    def uncertainty(self, errors: CoefficientErrors, parameters: Floats) -> NoiseUncertainty:
        own, with_next = errors.own_covariance(*self.pattern), np.zeros(self.size)
        with_next[self.linked] = own[self.size :]
        return NoiseUncertainty(
            errors.loadings,
            Process(self.points, self.time_constant(parameters)),
            own[: self.size],
            with_next,
            errors.scale / self.smoothness(parameters)[0],
            self.counts,
        )


@dataclass(frozen=True, eq=False)
class TiedTerm(NoiseTerm):
    """An independent error for each distinct value: P = λI."""

    options = TiedNoise
    title, null_hypothesis = "tied noise", "rows with the same value share no error"

    def __post_init__(self) -> None:
        if self.counts.max() < 2:
            raise DataError(f"{self.spec.label}: no two rows have the same value, so none is tied.")

    def time_constant(self, parameters: Floats) -> float:
        return 0.0

    def precision(self, parameters: Floats) -> tuple[Floats, Matrix]:
        entries = np.full(self.size, np.exp(parameters[0]))
        return entries, entries[None]

    def components(self, parameters: Floats) -> VarianceComponents:
        return VarianceComponents({"sd": math.exp(-parameters[0] / 2)}, {})


@dataclass(frozen=True, eq=False)
class SerialTerm(NoiseTerm):
    """An AR(1) process, with the correlation ρ^d between times that are d steps apart.

    The parameters are log λ and logit ρ, where scale/λ is the variance of one step's innovation.
    So P = λ(1 − ρ²)R⁻¹ for the correlation matrix R, and a random walk is the limit as ρ nears 1.
    With r = ρ^d for each gap, R⁻¹ is the identity, plus r²/(1 − r²) on the diagonal at both ends of
    the gap, and −r/(1 − r²) between them.
    """

    options = SerialNoise
    title, null_hypothesis = "serial noise", "there is no serial noise"

    def __post_init__(self) -> None:
        if not len(self.linked):
            raise DataError(f"{self.spec.label}: no series has more than one time.")

    @cached_property
    def linked(self) -> Indices:
        return np.flatnonzero(same_series(self.points))

    @cached_property
    def step(self) -> float:
        return usual_step(np.diff(self.points[:, -1])[self.linked])

    @cached_property
    def _gaps(self) -> tuple[Floats, Indices]:
        """The distinct gaps in steps, of which a regular series has one, and each link's."""
        gaps = np.diff(self.points[:, -1])[self.linked] / self.step
        which, distinct = pd.factorize(np.maximum(gaps, _SHORTEST_GAP))
        return distinct, which

    @cached_property
    def _assembly(self) -> Any:
        """The sparse map to P's entries from 1, and each gap's values on and off the diagonal."""
        from scipy.sparse import csr_array

        (gaps, which), links = self._gaps, self.size + np.arange(len(self.linked))
        rows = np.concatenate([np.arange(self.size), self.linked, self.linked + 1, links])
        columns = np.concatenate(
            [np.zeros(self.size, np.intp), 1 + which, 1 + which, 1 + len(gaps) + which]
        )
        return csr_array((np.ones(len(rows)), (rows.astype(np.int32), columns.astype(np.int32))))

    def time_constant(self, parameters: Floats) -> float:
        return self.step / float(np.logaddexp(0, -parameters[1]))

    def precision(self, parameters: Floats) -> tuple[Floats, Matrix]:
        gaps, rho, rate = self._gaps[0], expit(parameters[1]), np.logaddexp(0, -parameters[1])
        r, rest = np.exp(-rate * gaps), unexplained(rate * gaps)
        growth = (
            gaps * expit(-parameters[1]) / rest**2
        )  # The slope of log r in logit ρ, over rest².
        values = np.concatenate([[1.0], r**2 / rest, -r / rest])
        slopes = np.concatenate([[0.0], 2 * r**2 * growth, -r * (1 + r**2) * growth])
        slopes -= 2 * rho**2 / (1 + rho) * values
        size = math.exp(parameters[0]) * unexplained(rate)
        derivatives = np.array([self._assembly @ (size * each) for each in (values, slopes)])
        return derivatives[0], derivatives

    def start(self, weights: Floats) -> Floats:
        return np.append(super().start(weights), 0.5)

    def bounds(self, weights: Floats) -> Matrix:
        """A time constant beyond the length of all the series cannot be told from a constant."""
        gaps, which = self._gaps
        logits = [[_LEAST_LOGIT], [math.log(gaps[which].sum() + 10)]]
        return np.hstack([super().bounds(weights), logits])

    def components(self, parameters: Floats) -> VarianceComponents:
        precision = math.exp(parameters[0]) * unexplained(np.logaddexp(0, -parameters[1]))
        return VarianceComponents({"sd": float(precision**-0.5)}, {"rho": expit(parameters[1])})


def usual_step(gaps: Floats) -> float:
    """The shortest gap between times if it is common, as on a lattice, and else the median."""
    shortest = gaps.min()
    return float(shortest if np.mean(gaps < 1.001 * shortest) >= 0.2 else np.median(gaps))
