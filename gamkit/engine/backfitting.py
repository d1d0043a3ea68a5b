"""The backfitting loop: solves one weighted additive least-squares problem."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gamkit.arrays import Floats
from gamkit.engine.anderson import Anderson
from gamkit.engine.confounding import set_floors, withhold_covariates
from gamkit.engine.coupling import Coupling
from gamkit.engine.linear import LinearPart
from gamkit.engine.nesting import Nesting
from gamkit.engine.problem import Problem
from gamkit.engine.residuals import Linearisation, Residuals
from gamkit.engine.terms import TuningScales, instability, sweep_order
from gamkit.errors import DataError, GamError, blaming

_SWEEPS_THAT_TUNE = 60
"""Choices of smoothness that still move after this many sweeps are taken as they stand."""
_WORK_WORTH_COUPLING = 200_000
"""From this many rows times terms, a sweep costs more than setting up the correction does."""
_MOST_DOUBTFUL_LEVELS = 40
_LONGEST_JUMP = 100
"""In steps."""
_LONGEST_SAMPLED_JUMP = 5
"""A correction from a sample of the rows can be far out in a long tail."""
_PATIENCE = 10
"""The sweeps still to come at which a thorough correction is the cheaper way."""


class Outcome(NamedTuple):
    coefficients: Floats
    remaining: float
    """An estimate of the distance to the fixed point, in standard errors."""
    explained: float
    """The fall in the working sum of squares."""
    sweeps: int


def still_to_come(step: float, previous: float) -> float:
    """The sum of the later steps, if they go on shrinking as these two did, within reason."""
    rate = min(max(step / (previous + 1e-300), 0.05), 0.9)
    return step * rate / (1 - rate)


class Backfitter:
    """Sweeps over the smooth terms, with a joint least-squares step after each sweep."""

    def __init__(
        self, problem: Problem, known_scale: bool, on_sweep: Callable[[float], None]
    ) -> None:
        self.problem, self.linear = problem, LinearPart(problem)
        self._known_scale, self._on_sweep = known_scale, on_sweep
        self._anderson = Anderson(problem.size)
        self._coupling: Coupling | None = None
        self.is_dear = problem.n_rows * (len(problem.terms) - 1) > _WORK_WORTH_COUPLING
        """Whether sweeps cost enough for it to pay to save some."""
        self._slow: set[int] = set()
        """The terms that sweeps alone are slow to settle."""
        self._jump_to_come = np.zeros(problem.size)
        """The jump that the last solve stopped short of, with which the next begins."""
        self._starts = np.array([at.start for at in problem.slices if at.stop > at.start], np.intp)
        self._weights = self._coupled_weights = np.empty(0)
        self._linearised_at = np.empty(0), np.empty(0)
        self._df_beyond_trends = 0.0
        self.sweeps = self._widened_at = 0
        self.least_scale = 0.0
        """A floor under the scale, without which an exact fit would never seem converged."""
        self.scale, self.tuning_scales = 1.0, TuningScales(1.0, 1.0)
        self._nesting = Nesting(problem)
        set_floors(problem)
        for grouping in self._nesting.groupings.values():
            grouping.bound_df()

    @property
    def df(self) -> float:
        return self.linear.rank + self._df_beyond_trends

    @property
    def active(self) -> list[int]:
        """The terms to sweep, in order: all but those that repeat another."""
        kept = [k for k in sweep_order(self.problem.terms) if k not in self.linear.duplicates]
        return sorted(kept, key=lambda k: k not in self._nesting.groupings)

    def distance(self, change: Floats) -> float:
        """The largest change in any block, as a bound on its change in standard errors."""
        squares = np.add.reduceat((change * self._root_weights) ** 2, self._starts)
        return math.sqrt(squares.max(initial=0) / self.scale)

    @np.errstate(over="ignore", invalid="ignore")  # Divergence is reported below.
    def solve(
        self, working: Linearisation, start: Floats, tol: float, share: float, max_sweeps: int
    ) -> Outcome:
        """Sweep until what remains is below `tol`, or below `share` of the way come."""
        self._reweight(working, start, tol)
        residuals, coefficients = working.residuals, start.copy()
        change, explained = self.linear.step(working.scores)
        change += self._jump_to_come
        coefficients += change
        steps, sweeps, is_trusted, jump = [0.0], 0, True, self._jump_to_come
        while True:
            sweeps += 1
            self._estimate_scale(working, explained)
            before = coefficients.copy()
            scores = self._sweep(residuals, coefficients, change)
            explained = float((working.scores + scores) @ (coefficients - start))
            change, gain = self.linear.step(scores)
            coefficients += change
            explained += gain
            if not math.isfinite(explained):
                remedy = "Ask for smoother curves, or fewer of them."
                raise GamError(f"Backfitting diverged. {instability(self.problem.terms) or remedy}")
            steps.append(self.distance(coefficients - before))
            if self._is_crawling(steps, tol):
                self._attend_to_slow_terms(residuals, jump, coefficients - before)
            # Sweeps alone converge. If the steps keep growing, the correction is to blame.
            is_growing = len(steps) > 3 and steps[-1] > 1.5 * steps[-2] > 2.25 * steps[-3]
            if is_growing and self._coupling:
                self._coupling, self._anderson = None, Anderson(self.problem.size)
                is_trusted = False
            if is_trusted:
                self._couple(residuals)
            jump = self._jump(scores, before, coefficients)
            remaining = self._remaining(jump, steps)
            self._on_sweep(remaining)
            enough = max(tol, share * self.distance(coefficients - start))
            if remaining < enough or sweeps >= max_sweeps:
                self._estimate_scale(working, explained)
                self._jump_to_come = jump
                return Outcome(coefficients, remaining, explained, sweeps)
            coefficients += jump
            change += jump

    def _reweight(self, working: Linearisation, coefficients: Floats, tol: float) -> None:
        """Bring up to date whatever the weights have moved far enough to matter to."""
        self._anderson.interrupt()
        weights = np.concatenate([np.empty(0), *working.node_weights])
        # The linear step need not be exact for the fixed point to be, and its pass is dear.
        then, coefficients_then = self._linearised_at
        if not (
            self.is_dear
            and _within(weights, then, 0.1)
            and self.problem.parametric_reach(coefficients - coefficients_then) < 0.2
        ):
            self.linear.reweight(working.residuals)
            self._linearised_at = weights, coefficients
        # Weights that have moved by less than `tol` move no curve by that share of its error.
        if not _within(weights, self._weights, tol):
            self._weights = weights
            for term, own in zip(self.problem.terms, working.node_weights, strict=True):
                with blaming(term.spec.label):
                    term.reweight(own)
        self._root_weights = np.sqrt(np.concatenate([self.linear.parametric_weights, weights]))
        if not _within(weights, self._coupled_weights, 0.01 if self._slow else 0.3):
            self._coupling = None

    def _sweep(self, residuals: Residuals, coefficients: Floats, pending: Floats) -> Floats:
        """Update each term in turn, after the `pending` change; return all blocks' scores."""
        problem = self.problem
        for block, part in enumerate(problem.blocks(pending)):
            residuals.subtract(block, part)
        scale = self.tuning_scales if self.sweeps < _SWEEPS_THAT_TUNE else None
        self._df_beyond_trends = 0.0
        for position in self.active:
            term, block = problem.terms[position], problem.first_smooth + position
            self._nesting.prepare(position, residuals, coefficients)
            values = coefficients[problem.slices[block]]
            with blaming(term.spec.label):
                change = term.change(values, residuals.scores([block])[0], scale)
            residuals.subtract(block, change)
            values += change
            self._df_beyond_trends += sum(part.df_beyond_trend for part in term.components)
        if not self.sweeps:
            self._require_enough_rows()
        self.sweeps += 1
        return np.concatenate(residuals.scores(range(len(problem.slices))))

    def _is_crawling(self, steps: list[float], tol: float) -> bool:
        """Whether, at their present rate, the sweeps would take too long to reach `tol`."""
        if len(steps) <= (3 if self.is_dear else 8) or self.sweeps < self._widened_at + 3:
            return False
        rate = steps[-1] / (steps[-2] + 1e-300)
        if rate > 1:  # One long step may only be mending a jump.
            rate = min(math.sqrt(steps[-1] / (steps[-3] + 1e-300)), 1)
        return bool(steps[-1] * rate ** (_PATIENCE + len(self.problem.terms) / 2) > tol)

    def _attend_to_slow_terms(self, residuals: Residuals, jump: Floats, step: Floats) -> None:
        """Have the correction widened to the terms that made most of the last `step`.

        A term that only followed the `jump` before it, which moved others, is not among them.
        """
        problem = self.problem
        both = np.array([step, jump + step]) * self._root_weights
        sizes = [np.linalg.norm(both[:, at], axis=1) for at in problem.smooth_slices]
        moves = np.sqrt([alone * in_all for alone, in_all in sizes])
        moving = set(np.flatnonzero(moves > 0.2 * moves.max(initial=0)).tolist())
        moving &= set(self.active)
        over_rows = sorted(moving - self._nesting.groupings.keys())
        withheld = [withhold_covariates(problem, residuals, k) for k in over_rows]
        if any(withheld) or moving - self._slow:
            self._slow |= moving
            self._coupling = None
        self._widened_at = self.sweeps

    def _couple(self, residuals: Residuals) -> None:
        """Set up the coarse-grid correction, if there is none and sweeps are dear or slow."""
        problem = self.problem
        if self._coupling is None and (self.is_dear or self._slow):
            self._coupling = Coupling(problem, self.linear, residuals, self.active, self._slow)
            self._coupled_weights = self._weights
            self._anderson = Anderson(problem.size)

    def _jump(self, scores: Floats, before: Floats, after: Floats) -> Floats:
        """How far beyond a sweep's result the fixed point seems to lie."""
        correction = self._coupling.correction(scores) if self._coupling else np.zeros(len(after))
        result = after + correction
        jump = correction + self._anderson.jump(result, (result - before) * self._root_weights)
        # Steps that hardly shrink point to a fixed point absurdly far off, or to none.
        longest = _LONGEST_SAMPLED_JUMP if self._coupling else _LONGEST_JUMP
        is_absurd = self.distance(jump) > longest * self.distance(after - before)
        return np.zeros(len(jump)) if is_absurd and not self._slow else jump

    def _remaining(self, jump: Floats, steps: list[float]) -> float:
        """The distance to the fixed point, by the `jump` or by the rate of the `steps`."""
        # The correction accounts for most of what further sweeps would do.
        most = steps[-1] * (0.2 if self._coupling else 1)
        return max(self.distance(jump), min(still_to_come(steps[-1], steps[-2]), most))

    def _estimate_scale(self, working: Linearisation, explained: float) -> None:
        """Pearson's estimate. For choosing smoothness, it is raised as the df approach the rows."""
        squares = max(working.pearson - explained, 0.0)
        residual_df = max(self.problem.n_rows - self.df, 0.5)
        estimate = max(squares / residual_df, self.least_scale)
        wary_df = max(residual_df - 0.4 * self._doubtful_df(), residual_df / 10)
        wary = estimate * residual_df / wary_df
        if self._known_scale:
            self.scale, self.tuning_scales = 1.0, TuningScales(1.0, max(wary, 1.0))
        else:
            self.scale, self.tuning_scales = estimate, TuningScales(wary, wary)

    def _doubtful_df(self) -> float:
        """The df that may be overfit. Many intercepts share one variance, and fix it closely."""
        parts = (term.components[0] for term in self.problem.terms)
        random = [part for part in parts if not part.smoother.centred and part.is_fitted]
        sure = sum(max(part.df_beyond_trend - _MOST_DOUBTFUL_LEVELS, 0.0) for part in random)
        return self._df_beyond_trends - sure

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


def _within(weights: Floats, earlier: Floats, share: float) -> bool:
    """Whether the weights have moved by less than `share` on average, and not far at any node.

    An update overshoots, and sweeps diverge, at a node whose weight has doubled unnoticed. One
    whose weight has fallen is merely slower to settle.
    """
    if weights.shape != earlier.shape:
        return False
    moves = np.abs(weights - earlier)
    nowhere_far = (moves <= 10 * share * earlier).all() and (weights <= 1.5 * earlier).all()
    return bool(nowhere_far and moves.sum() < share * earlier.sum())
