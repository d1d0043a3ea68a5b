"""The local-scoring loop: Fisher scoring, with backfitting for each weighted problem."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats
from gamkit.families import Conditional, Likelihood, RemlAdjustment
from gamkit.fitting.anderson import Anderson
from gamkit.fitting.convergence import still_to_come
from gamkit.fitting.joint_step import joint_step
from gamkit.fitting.laplace import extra_scores
from gamkit.fitting.leverage import leverages
from gamkit.fitting.problem import Problem
from gamkit.fitting.scorer import Scorer, Task, is_valid, last_changes
from gamkit.fitting.solution import Iteration, Solution
from gamkit.grid.partitions import Partitions

_SLOW = 0.2
"""Steps that shrink by less than this factor are extrapolated."""
_CRAWLING = 0.3
"""Cycles over tied predictors that shrink by less than this are followed by a joint step."""
_WIDEST_JOINT_STEP = 3000
_JOINT_HALVINGS = 6
_MANY_ROWS = 30_000
_SWEEPS_PER_ITERATION = 5


def local_scoring(tasks: Sequence[Task]) -> list[Solution]:
    """Iterate until no term has more than `controls.tol` standard errors still to move.

    There is a task for each linear predictor. An iteration takes a step for each in turn, with the
    others held. The family's extra parameters move after the first.
    """
    model, rule = _Predictors(tasks), _StoppingRule.of(tasks)
    scorers, extrapolation = model.scorers, _Extrapolation()
    extra_change = math.inf if model.family.n_extra else 0.0
    history: tuple[Iteration, ...] = ()
    while True:
        for scorer in scorers[:-1]:
            model.refresh(scorer).solve(rule.inner_tol, rule.most_sweeps)
            model.advance(scorer)
            if scorer is scorers[0]:
                extra_change = model.rebalance(rule.tol)
        model.refresh(scorers[-1]).solve(rule.inner_tol, rule.most_sweeps)
        history += (model.iteration(extra_change),)
        is_last_problem = model.family.is_linear and scorers[0].is_expressed
        remaining = max(
            0.0 if is_last_problem else extrapolation.later_steps(history),
            *(scorer.outcome.remaining for scorer in scorers),
        )
        is_flat = all(scorer.outcome.squared_length < rule.inner_tol**2 for scorer in scorers)
        is_flat = is_flat and model.joint_change < rule.inner_tol
        drifting = [scorer for scorer in scorers if is_flat and scorer.is_running_off(history)]
        if drifting or rule.is_met(history, remaining):
            break
        model.advance(scorers[-1])
        if len(scorers) == 1 and model.family.n_extra:
            extra_change = model.rebalance(rule.tol)
        if model.needs_joint_steps(history):
            model.step_jointly()
        elif not any(scorer.is_running_off(history) for scorer in scorers):
            extrapolation.leap(model, history)
    history = (*history[:-1], history[-1]._replace(separated=int(bool(drifting))))
    converged = remaining < tasks[0].controls.tol or bool(drifting)
    return [
        scorer.solution(family, history, remaining, converged, scorer in drifting)
        for scorer, family in zip(scorers, model.family.predictors.values(), strict=True)
    ]


class _Predictors:
    """The scorers of a model's linear predictors, and the family that ties them together."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        first = tasks[0]
        self._tasks, problems = tasks, [task.problem for task in tasks]
        self.scorers: list[Scorer] = []
        self._etas: dict[int, Partitions[Floats]] = {}
        """Of the predictors that have not moved since they were last needed."""
        self._stale: set[Scorer] = set()
        self._is_crawling, self.joint_change = False, 0.0
        self._leverages: list[Partitions[Floats]] = []
        self._states = [(np.zeros(problem.size), 0.0) for problem in problems]
        offsets = self._given(0).observed(np.zeros(first.problem.size))
        self.family = first.start.family if first.start else first.family.started(offsets)
        families = list(self.family.predictors.values())
        nulls = [family.null_fit(offsets) for family in families]
        self._states = [task.origin(null.level) for task, null in zip(tasks, nulls, strict=True)]
        self._etas.clear()
        self.scorers = [
            Scorer(task, self._given(k), families[k], nulls[k]) for k, task in enumerate(tasks)
        ]

    @property
    def _problems(self) -> list[Problem]:
        """A term may lose its warp during the fit."""
        present = [scorer.penalties.problem for scorer in self.scorers]
        return present or [task.problem for task in self._tasks]

    def _given(self, k: int) -> Problem:
        """One predictor's problem, at the others' present values."""
        if len(self._problems) == 1:
            return self._problems[0]
        for j, problem in enumerate(self._problems):
            if j not in self._etas:
                self._etas[j] = problem.etas(*self._states[j])
        # Its own column is not read, so on Dask it is not worth working out.
        etas = [self._etas[j if j != k else j - 1 if j else 1] for j in range(len(self._etas))]
        return self._problems[k].given([*etas, *self._leverages])

    def _moved(self, scorer: Scorer) -> None:
        k = self.scorers.index(scorer)
        self._states[k] = scorer.coefficients, 0.0
        self._etas.pop(k, None)
        self._stale |= set(self.scorers) - {scorer}

    def refresh(self, scorer: Scorer) -> Scorer:
        """Bring its working problem up to date."""
        if scorer in self._stale:
            k = self.scorers.index(scorer)
            scorer.linearise(self._given(k), list(self.family.predictors.values())[k])
            self._stale.remove(scorer)
        return scorer

    def advance(self, scorer: Scorer) -> None:
        scorer.advance()
        self._moved(scorer)

    def move(self, family: Likelihood, coefficients: Sequence[Floats]) -> None:
        self.family, self._stale = family, set(self.scorers)
        for scorer, own in zip(self.scorers, coefficients, strict=True):
            if not np.array_equal(own, scorer.coefficients):
                scorer.coefficients = own
                self._moved(scorer)

    def rebalance(self, tol: float) -> float:
        """Improve the extra parameters and the intercepts; return their step in standard errors."""
        first, problems = self.scorers[0], self._problems
        # Beside random terms, an intercept's score is not zero: see `gamkit.fitting.laplace`.
        is_free = [
            scorer.is_expressed and own.parametric.has_intercept and not own.random_terms
            for scorer, own in zip(self.scorers, problems, strict=True)
        ]
        family, n_rows, df, pulls = self.family, problems[0].n_rows, 0.0, {}
        if family.n_extra and (random := first.penalties.coupling.absorbed.random):
            pulls = extra_scores(self._given(0), first.coefficients, family, random)
        if family.has_spread and any(each.terms for each in problems):
            df, self._leverages = min(first.penalties.own_df + first.random_df, 0.9 * n_rows), []
            if len(problems) > 1:
                curves = first.penalties.curves
                self._leverages = [
                    leverages(self._given(0), first.coefficients, family, curves, df)
                ]
        rows = self._given(0).observed(first.coefficients)
        family, change, shifts = family.improved_with_intercepts(
            rows, is_free, RemlAdjustment(df / n_rows, pulls)
        )
        if change <= tol / 2:
            return 0.0
        coefficients = [scorer.coefficients.copy() for scorer in self.scorers]
        for own, shift in zip(coefficients, shifts, strict=True):
            own[:1] += shift
        self.move(family, coefficients)
        return change

    def needs_joint_steps(self, history: Sequence[Iteration]) -> bool:
        """Whether cycling over the predictors has proved slow. That of a spread never is."""
        is_tied = len(self.scorers) > 1 or len(self.family.extra) > 0
        systems = [each.penalties.coupling.model.system for each in self.scorers]
        width = sum(math.inf if each.is_sparse else len(each.dense) for each in systems)
        change, previous = last_changes(history)
        self._is_crawling |= len(history) > 2 and change > _CRAWLING * previous
        is_suited = is_tied and not self.family.has_spread and width <= _WIDEST_JOINT_STEP
        return is_suited and self._is_crawling

    def step_jointly(self) -> None:
        """Take a joint step, halved until the penalised deviance falls."""
        family, scorers = self.family, self.scorers
        assert isinstance(family, Conditional)
        step, start = joint_step(family, scorers), [scorer.coefficients for scorer in scorers]
        whole = min(map(Scorer.allowed_share, scorers, step.coefficients))
        for fraction in whole * 0.5 ** np.arange(_JOINT_HALVINGS):
            onward = [a + fraction * b for a, b in zip(start, step.coefficients, strict=True)]
            self.move(family.with_extra(family.extra + fraction * step.extra), onward)
            working = self.refresh(scorers[0]).working
            if is_valid(working) and step.is_descent(working.deviance, fraction):
                break
        else:
            self.move(family, start)
            fraction = 0.0
        self.joint_change = fraction * step.length
        for scorer, own in zip(scorers, step.coefficients, strict=True):
            scorer.carried = fraction * own

    def iteration(self, extra_change: float) -> Iteration:
        return Iteration(
            self.scorers[0].deviance,
            max(extra_change, self.joint_change, *(scorer.change for scorer in self.scorers)),
            max(scorer.outcome.sweeps for scorer in self.scorers),
            sum(scorer.penalties.own_df for scorer in self.scorers),
        )


@dataclass(frozen=True)
class _StoppingRule:
    tol: float
    inner_tol: float
    """For each weighted problem."""
    most_iterations: int
    most_sweeps: int

    @classmethod
    def of(cls, tasks: Sequence[Task]) -> _StoppingRule:
        """A tighter tolerance where sweeps are cheap; without smooths, a GLM's full precision."""
        problems, controls = [task.problem for task in tasks], tasks[0].controls
        is_cheap = not any(each.is_large or each.n_rows >= _MANY_ROWS for each in problems)
        inner_tol = controls.tol / 5 if is_cheap else controls.tol
        tol = inner_tol if any(each.terms for each in problems) else min(inner_tol, 1e-9)
        return cls(tol, inner_tol, controls.max_iter, controls.max_iter * _SWEEPS_PER_ITERATION)

    def is_met(self, history: Sequence[Iteration], remaining: float) -> bool:
        change, previous = last_changes(history)
        stalled = previous <= change < self.inner_tol  # Rounding error is all that is left.
        sweeps = sum(iteration.sweeps for iteration in history)
        exhausted = len(history) >= self.most_iterations or sweeps >= self.most_sweeps
        return remaining < self.tol or stalled or exhausted


class _Extrapolation:
    """Anderson acceleration of the scoring steps, once they are short and shrink only slowly.

    They do so if the expected information is far from the observed one, as in a gamma model of
    small shape, or if random effects' variances and the weights depend strongly on each other,
    or if several predictors can stand in for each other.
    """

    def __init__(self) -> None:
        self._anderson: Anderson | None = None
        self._last = np.empty(0)
        self._has_leapt = False

    def leap(self, model: _Predictors, history: Sequence[Iteration]) -> None:
        """Move the coefficients, variances and extra parameters beyond the last iteration's."""
        (change, previous), scorers = last_changes(history), model.scorers
        coefficients = [scorer.coefficients for scorer in scorers]
        variances = [scorer.variances for scorer in scorers]
        parts = [*coefficients, *variances, model.family.extra]
        now, last = np.concatenate(parts), self._last
        self._last = now
        if change > 1 or self._anderson is None:
            self._anderson = Anderson(len(now))
            return
        units = np.concatenate([scorer.penalties.norm.root_weights for scorer in scorers])
        units = np.append(units, np.ones(len(now) - len(units)))
        jump = self._anderson.jump(now, (now - last) * units)
        *jumps, of_extra = np.split(jump, np.cumsum([len(each) for each in parts[:-1]]))
        of_coefficients, of_variances = jumps[: len(scorers)], jumps[len(scorers) :]
        is_slow = self._has_leapt or (change > _SLOW * previous and len(history) > 3)
        lengths = map(lambda scorer, own: scorer.penalties.norm.distance(own), scorers, jumps)
        is_short = (
            max(lengths) < 10 * change and np.abs(jump[sum(map(len, coefficients)) :]).sum() < 1
        )
        if not (is_slow and is_short and jump.any()):
            return
        family = model.family
        onward = list(map(np.add, coefficients, of_coefficients))
        model.move(family.with_extra(family.extra + of_extra), onward)
        if not is_valid(model.refresh(scorers[0]).working):
            model.move(family, coefficients)
            return
        self._last, self._has_leapt = now + jump, True
        for scorer, own in zip(scorers, of_variances, strict=True):
            scorer.penalties.move_variances(own)

    def later_steps(self, history: Sequence[Iteration]) -> float:
        """How far further iterations would move the fit, in standard errors."""
        change, previous = last_changes(history)
        return change if self._has_leapt else min(still_to_come(change, previous), change)
