"""One linear predictor's part in local scoring: a weighted problem, its solution, and a step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.errors import DivergenceError
from gamkit.families import Likelihood, NullFit
from gamkit.fitting.backfitting import Backfitter, Outcome
from gamkit.fitting.criterion import Scale
from gamkit.fitting.laplace import laplace_scores
from gamkit.fitting.penalties import Penalties
from gamkit.fitting.problem import Problem
from gamkit.fitting.residuals import Linearisation, linearise
from gamkit.fitting.solution import Controls, Iteration, Solution, Start
from gamkit.terms.smooth import instability

_LOOSENESS = 0.1
"""An early weighted problem is solved to this share of its step: the next will replace it."""
_MOST_HALVINGS = 30
_SWING, _LEAST_RELAXATION = 0.6, 0.1


class Task(NamedTuple):
    """What local scoring is given for one linear predictor."""

    problem: Problem
    family: Likelihood
    controls: Controls
    start: Start | None
    pilot: Start | None

    def origin(self, level: float) -> tuple[Floats, float]:
        """The first coefficients, and as much of a constant `level` as they cannot express."""
        problem, start = self.problem, self.start
        if start is not None:
            values = map(lambda term, each: term.values_of(each), problem.terms, start.smooths)
            return np.concatenate([start.parametric, *values]), 0.0
        coefficients = np.zeros(problem.size)
        if not problem.parametric.has_intercept:
            return coefficients, level
        coefficients[0] = level
        return coefficients, 0.0


class Scorer:
    outcome: Outcome
    """The solution of the last weighted problem."""
    step: Floats
    """From where that problem was set up to its solution."""
    change: float
    """The length of the step, in standard errors."""
    deviance: float
    """The deviance at which the step started."""

    def __init__(self, task: Task, problem: Problem, family: Likelihood, null: NullFit) -> None:
        """The `problem` and the `family` are the task's, at the other predictors' values."""
        controls, self._null = task.controls, null
        self.coefficients, self._shift = task.origin(null.level)
        self.linearise(problem, family)
        if not is_valid(self.working):
            raise family.no_valid_fit()
        scale = Scale(problem.n_rows, null.least_scale, null.most_scale)
        self.penalties = Penalties(
            task.problem,
            self.working,
            scale,
            family.known_scale,
            controls.tol,
            task.start,
            task.pilot,
        )
        self.carried: Floats | float = 0.0
        """How far a step of all the predictors moved this one, just before its own."""
        self._relaxation, self._last_step = 1.0, np.zeros(len(self.coefficients))
        self._backfitter = Backfitter(self.penalties, task.start is None, controls.on_sweep)

    @property
    def is_expressed(self) -> bool:
        """Whether the coefficients give η, which at the start they cannot without an intercept."""
        return not self._shift

    @property
    def variances(self) -> Floats:
        return np.concatenate([np.empty(0), *self.penalties.variances.values()])

    @property
    def random_df(self) -> float:
        return sum(map(self.penalties.coupling.random_df, self.problem.random_terms))

    @property
    def balance(self) -> Floats:
        """The scores at the last solution, which the penalties' gradient balances."""
        return np.concatenate(self._solved.residuals.scores(range(len(self.problem.slices))))

    def linearise(self, problem: Problem, family: Likelihood) -> None:
        self.problem, self.family = problem, family
        self.working = linearise(problem, self.coefficients, family, self._shift)

    def solve(self, tol: float, most_sweeps: int) -> None:
        problem, family, penalties = self.problem, self.family, self.penalties
        penalties.reweight(self.working, self.coefficients)
        random, laplace = penalties.coupling.absorbed.random, None
        if random and family.known_scale:
            laplace = laplace_scores(problem, self.coefficients, family, random)
        looseness = 0.0 if family.is_linear and problem.terms else _LOOSENESS
        sweeps_left = most_sweeps - self._backfitter.sweeps
        self.outcome = self._backfitter.solve(
            self.working, self.coefficients, laplace, tol, looseness, sweeps_left
        )
        self.step, self.deviance = (
            self.outcome.coefficients - self.coefficients,
            self.working.deviance,
        )
        self.change, self._solved = penalties.norm.distance(self.step), self.working

    def advance(self) -> None:
        """Take the step, halved until the penalised deviance is sure to have fallen.

        Smoothers need not have a penalty that can be evaluated. But with any convex one the sum
        falls if, at the fraction t of the step, the deviance exceeds its tangent by less than
        2t·‖Δη‖² in the working weights. Asking for 1.6 in place of 2 leaves a margin.
        """
        problem, family, working, step = self.problem, self.family, self.working, self.step
        tangent, whole = 2 * float(working.scores @ step), self.allowed_share(step)
        whole = min(whole, self._relaxed(step))
        rounding = 1e-10 * abs(working.deviance) + 1e-9 * working.pearson / problem.n_rows + 1e-20
        for halvings in range(_MOST_HALVINGS):
            fraction = whole * 0.5**halvings
            coefficients = self.coefficients + fraction * step
            trial = linearise(problem, coefficients, family)
            excess = trial.deviance - working.deviance + fraction * tangent
            improves = excess <= 1.6 * fraction * self.outcome.squared_length + rounding
            if is_valid(trial) and (improves or family.is_linear or not self.is_expressed):
                self.coefficients, self.working, self._shift = coefficients, trial, 0.0
                return
        if cause := instability(problem.terms):
            raise DivergenceError(f"The fit diverged. {cause}")
        raise DivergenceError(*family.no_valid_fit().args)

    def _relaxed(self, step: Floats) -> float:
        """The share of a step to take: less than 1 once steps swing back and forth.

        If a step is r times the last, the share 1/(1 − r) of it would have reached the fixed point.
        The test in `advance` cannot see swings that come from the variances or the smoothness.
        """
        units = self.penalties.norm.root_weights
        last, self._last_step = self._last_step * units, step
        ratio = float(last @ (step * units)) / (float(last @ last) + 1e-300)
        if ratio < -_SWING or (self._relaxation < 1 and ratio < 1):
            self._relaxation = min(max(self._relaxation / (1 - ratio), _LEAST_RELAXATION), 1.0)
        return self._relaxation if self.is_expressed and not self.family.is_linear else 1.0

    def allowed_share(self, step: Floats) -> float:
        """As much of a step as the family's `longest_step` allows."""
        problem, longest = self.penalties.problem, self.family.longest_step
        if problem.random_terms and self.family.has_boundary and self.family.is_on_log_scale:
            # Where the weights vanish, Laplace's term alone could send η anywhere.
            longest = min(longest, defaults.LONGEST_STEP_WITH_RANDOM_TERMS)
        if math.isinf(longest) or not self.is_expressed:
            return 1.0
        step = self.penalties.aliasing.identified(step)
        smooths = (np.abs(step[block]).max() for block in problem.smooth_slices)
        return longest / max(problem.parametric_reach(step), *smooths, longest)

    def is_running_off(self, history: Sequence[Iteration]) -> bool:
        """Whether η still moves far in a step of no standard errors, which signals separation."""
        if not self.family.has_boundary:
            return False
        problem, (change, previous) = self.penalties.problem, last_changes(history)
        step = self.step + self.carried
        if change > previous / 2 > 0 and problem.parametric_reach(step) > 0.5:
            return True  # If only at a few rows, it does so step after step.
        parametric = step[: problem.slices[problem.first_smooth - 1].stop]
        smooths = zip(problem.terms, problem.smooth_slices, strict=True)
        moves = [term.prior @ step[block] ** 2 / term.prior.sum() for term, block in smooths]
        return bool(max([np.abs(parametric).max(initial=0) ** 2, *moves]) > 1e-3)

    def solution(
        self,
        family: Likelihood,
        history: tuple[Iteration, ...],
        remaining: float,
        converged: bool,
        is_drifting: bool,
    ) -> Solution:
        penalties, outcome = self.penalties, self.outcome
        return Solution(
            self.problem.with_terms(penalties.problem.terms),
            family,
            outcome.coefficients,
            penalties.aliasing,
            dict(penalties.curves),
            penalties.variances,
            penalties.coupling,
            penalties.choice,
            self._solved.residuals,
            outcome.scores,
            penalties.scale,
            0.0 if family.known_scale else self._null.least_scale,
            history,
            remaining,
            converged,
            self.step + self.carried if is_drifting else None,
            penalties.shares,
        )


def is_valid(working: Linearisation) -> bool:
    return math.isfinite(working.deviance + working.pearson)


def last_changes(history: Sequence[Iteration]) -> tuple[float, float]:
    """The latest change, and the one before it or 0."""
    return history[-1].change, history[-2].change if len(history) > 1 else 0.0
