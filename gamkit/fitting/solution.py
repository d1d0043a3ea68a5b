"""What local scoring is given, and what it returns. None of it changes afterwards."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.families import Likelihood
from gamkit.fitting.aliasing import Aliasing
from gamkit.fitting.curve_fit import CurveFit, Smoothness
from gamkit.fitting.joint_model import Coupling
from gamkit.fitting.problem import Problem
from gamkit.fitting.residuals import Residuals
from gamkit.fitting.smoothness import Choice
from gamkit.terms.functions import TermFunction
from gamkit.terms.smooth import Component


def _ignore(remaining: float) -> None:
    pass


@dataclass(frozen=True)
class Controls:
    tol: float = 0.005
    """The change still to come, in standard errors, at which a fit has converged."""
    max_iter: int = 100
    select: bool = False
    exact: bool = False
    on_sweep: Callable[[float], None] = _ignore
    keeps_origin: bool = False
    """Whether a single smoother is given y itself, even if it does not pass a constant."""
    is_trial: bool = False
    """Whether to stop refining once a curve `is_rough`, as noise may then take its place."""


@dataclass(frozen=True)
class Start:
    """What a later fit takes over from an earlier one, whose nodes may have been others."""

    family: Likelihood
    parametric: Floats
    smooths: tuple[TermFunction, ...]
    smoothness: Mapping[int, tuple[Smoothness, ...]]
    """By a term's position, for each `by` level."""
    variances: Mapping[int, Floats]
    scale: float
    shares: Mapping[int, float]
    basis_sizes: Mapping[int, int]
    """The columns that each plain curve had in the reduced system."""

    def forgetting(self, positions: Collection[int]) -> Start:
        """Without these terms' smoothness."""
        kept = {k: each for k, each in self.smoothness.items() if k not in positions}
        return replace(self, smoothness=kept)


class Iteration(NamedTuple):
    deviance: float
    """The deviance at the start of the iteration."""
    change: float
    """In standard errors."""
    sweeps: int
    df: float
    separated: int = 0
    """1 if some coefficients were found to be heading for infinity."""


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    family: Likelihood
    coefficients: Floats
    aliasing: Aliasing
    curves: Mapping[Component, CurveFit]
    variances: Mapping[int, Floats]
    """The parameters of each random term, by position."""
    coupling: Coupling
    choice: Choice | None
    """The last choice of smoothness, if there was any to make."""
    residuals: Residuals
    """The residuals of the last weighted problem, which hold its cross-products."""
    scores: Floats
    """Of the working residuals."""
    scale: float
    """Their variance, roughly; for counts and proportions, at least 1."""
    least_scale: float
    """Below this, residuals cannot be told from rounding error."""
    history: tuple[Iteration, ...]
    remaining: float
    """The change still to come, in standard errors."""
    converged: bool
    drift: Floats | None
    """If some coefficients are heading for infinity, their last step."""
    shares: Mapping[int, float]
    """Of the curves that compete with noise, by position; see `gamkit.fitting.shares`."""

    @cached_property
    def term_dfs(self) -> dict[int, float]:
        """Each term's part of the trace of the whole model's smoother, beyond its trends."""
        dfs = {k: self._random_df(k) for k in self.problem.random_terms}
        for position in self.aliasing.swept:
            parts = self.problem.curve_terms[position].components
            dfs[position] = sum(self.curves[p].df_beyond_trend - self.shared_df(p) for p in parts)
            if self.curves[parts[0]].weighted.held is not None:  # It is not in the joint trace.
                largest = max(self.problem.noise_terms, key=dfs.__getitem__)
                dfs[largest] = max(dfs[largest] - dfs[position] * (1 - self.shares[position]), 0.0)
        return dfs

    def shared_df(self, part: Component) -> float:
        """What a curve's own trace shares with other terms'. A given `df` stands, as in R."""
        return self.coupling.shared_dfs[part] if part.smoother.df is None else 0.0

    def _random_df(self, position: int) -> float:
        term = self.problem.random_terms[position]
        if term.spec.smoother.df is None:
            return self.coupling.random_df(position)
        tuner = term.spec.smoother.tuner(
            term.nodes[0], self.coupling.model.system.weights(position)
        )
        return term.spec.smoother.fixed(tuner).df

    @property
    def is_rough(self) -> bool:
        return any(fit.operator.df > defaults.TRIAL_DF for fit in self.curves.values())

    @property
    def df(self) -> float:
        return self.aliasing.rank + sum(self.term_dfs.values())
