"""The backfitting loop: solves one weighted additive least-squares problem."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gamkit.arrays import Floats
from gamkit.engine.anderson import Anderson
from gamkit.engine.linear import LinearPart
from gamkit.engine.problem import Problem
from gamkit.engine.residuals import Linearisation, Residuals
from gamkit.engine.terms import sweep_order
from gamkit.errors import DataError, GamError, blaming

_SWEEPS_THAT_TUNE = 60
"""Choices of smoothness that still move after this many sweeps are taken as they stand."""


class Outcome(NamedTuple):
    coefficients: Floats
    remaining: float
    """An estimate of the distance to the fixed point, in standard errors."""
    explained: float
    """The fall in the working sum of squares."""


class Backfitter:
    """Sweeps over the smooth terms, with a joint least-squares step after each sweep."""

    def __init__(
        self, problem: Problem, known_scale: bool, on_sweep: Callable[[float], None]
    ) -> None:
        self.problem, self.linear = problem, LinearPart(problem)
        self._known_scale, self._on_sweep = known_scale, on_sweep
        self._anderson = Anderson(problem.size)
        self._starts = [block.start for block in problem.slices if block.stop > block.start]
        self._df_beyond_trends = 0.0
        self.sweeps = 0
        self.least_scale = 0.0
        """A floor under the scale, without which an exact fit would never seem converged."""
        self.scale = self.tuning_scale = 1.0

    @property
    def df(self) -> float:
        return self.linear.rank + self._df_beyond_trends

    @property
    def active(self) -> list[int]:
        return [k for k in sweep_order(self.problem.terms) if k not in self.linear.duplicates]

    def distance(self, change: Floats) -> float:
        """The largest change in any block, as a bound on its change in standard errors."""
        squares = np.add.reduceat((change * self._root_weights) ** 2, self._starts)
        return math.sqrt(squares.max() / self.scale)

    def solve(
        self, working: Linearisation, start: Floats, tol: float, share: float, max_sweeps: int
    ) -> Outcome:
        """Sweep until what remains is below `tol`, or below `share` of the way come."""
        self._reweight(working)
        residuals, coefficients = working.residuals, start.copy()
        explained = self._linear_step(residuals, coefficients, working.scores)
        for sweep in range(1, max_sweeps + 1):
            self._estimate_scale(working, explained)
            before = coefficients.copy()
            self._sweep(residuals, coefficients)
            scores = np.concatenate(residuals.scores(range(len(self.problem.slices))))
            explained = float((working.scores + scores) @ (coefficients - start))
            explained += self._linear_step(residuals, coefficients, scores)
            step = coefficients - before
            if not math.isfinite(explained):
                raise GamError("Backfitting diverged. Ask for smoother curves, or fewer of them.")
            jump = self._anderson.jump(coefficients, step * self._root_weights)
            remaining = max(self.distance(step), self.distance(jump))
            self._on_sweep(remaining)
            if sweep == max_sweeps or remaining < max(
                tol, share * self.distance(coefficients - start)
            ):
                break
            self._move(residuals, coefficients, jump)
        self._estimate_scale(working, explained)
        return Outcome(coefficients, remaining, explained)

    def _reweight(self, working: Linearisation) -> None:
        self.linear.reweight(working.gram)
        for term, weights in zip(self.problem.terms, working.node_weights, strict=True):
            with blaming(term.spec.label):
                term.reweight(weights)
        diagonal = np.concatenate([self.linear.parametric_weights, *working.node_weights])
        self._root_weights = np.sqrt(diagonal)
        self._anderson.interrupt()

    def _sweep(self, residuals: Residuals, coefficients: Floats) -> None:
        problem = self.problem
        scale = self.tuning_scale if self.sweeps < _SWEEPS_THAT_TUNE else None
        self._df_beyond_trends = 0.0
        for position in self.active:
            term, block = problem.terms[position], problem.first_smooth + position
            values = coefficients[problem.slices[block]]
            with blaming(term.spec.label):
                change = term.change(values, residuals.scores([block])[0], scale)
            residuals.subtract(block, change)
            values += change
            self._df_beyond_trends += sum(part.df_beyond_trend for part in term.components)
        self.sweeps += 1
        self._require_enough_rows()

    def _linear_step(self, residuals: Residuals, coefficients: Floats, scores: Floats) -> float:
        change, explained = self.linear.step(scores)
        self._move(residuals, coefficients, change)
        return explained

    def _move(self, residuals: Residuals, coefficients: Floats, change: Floats) -> None:
        coefficients += change
        for block, part in enumerate(self.problem.blocks(change)):
            residuals.subtract(block, part)

    def _estimate_scale(self, working: Linearisation, explained: float) -> None:
        """Pearson's estimate; for choosing smoothness, raised where the data are few."""
        n_rows = self.problem.n_rows
        if self._known_scale:
            self.tuning_scale = 1 + TUNE["known"] / max(working.information, 1.0)
            return
        squares = max(working.pearson - explained, 0.0)
        residual_df = max(n_rows - self.df, 0.5)
        self.scale = max(squares / residual_df, self.least_scale)
        wary_df = max(residual_df - TUNE["gauss"] * self._df_beyond_trends, residual_df / 10)
        self.tuning_scale = self.scale * residual_df / wary_df

    def _require_enough_rows(self) -> None:
        asked = self.linear.rank + sum(
            part.df_beyond_trend
            for position in self.active
            for part in self.problem.terms[position].components
            if not part.smoother.automatic
        )
        n_rows = self.problem.n_rows
        if asked > n_rows + 1e-6 or (self.linear.rank >= n_rows and not self._known_scale):
            raise DataError(
                f"The model asks for {asked:.3g} degrees of freedom from {n_rows} rows. Use fewer "
                f"terms, or leave out df= and the like, so that it needs fewer than {n_rows}."
            )


TUNE = {"known": 5.0, "gauss": 0.4}
