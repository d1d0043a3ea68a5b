"""The backfitting loop: solves one weighted additive least-squares problem."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import DataError, DivergenceError, blaming
from gamkit.fitting.anderson import Anderson
from gamkit.fitting.convergence import still_to_come
from gamkit.fitting.penalties import Penalties
from gamkit.fitting.problem import Problem
from gamkit.fitting.residuals import Linearisation, Residuals
from gamkit.fitting.shares import absorb, noise_penalty
from gamkit.fitting.smoothness import State
from gamkit.terms.smooth import instability

_LONGEST_JUMP = 1e4
"""The furthest that the fixed point is taken to be, in steps. Steps that hardly shrink would put it
absurdly far off."""
_SWEEPS_TO_ENLARGE = 8


class Outcome(NamedTuple):
    coefficients: Floats
    remaining: float
    """An estimate of the distance to the fixed point, in standard errors."""
    squared_length: float
    """‖Δη‖² in the working weights."""
    sweeps: int
    scores: Floats
    """The scores of the working residuals that are left."""


class Backfitter:
    """Sweeps over the curves, with a step of the whole reduced system between sweeps."""

    def __init__(
        self, penalties: Penalties, is_cold: bool, on_sweep: Callable[[float], None]
    ) -> None:
        self.penalties, self._on_sweep = penalties, on_sweep
        self.sweeps = 0
        self._gradient = np.zeros(self.problem.size)
        """The gradient of the curves' penalties."""
        self._is_cold = is_cold
        """Whether the curves start at zero, so that their gradient is known before any sweep."""

    @property
    def problem(self) -> Problem:
        return self.penalties.problem

    @np.errstate(over="ignore", invalid="ignore")  # Divergence is reported below.
    def solve(
        self,
        working: Linearisation,
        start: Floats,
        laplace: Floats | None,
        tol: float,
        share: float,
        max_sweeps: int,
    ) -> Outcome:
        """Sweep until the error left is below `tol`, or below `share` of the distance moved."""
        penalties, residuals, anderson = (
            self.penalties,
            working.residuals,
            Anderson(self.problem.size),
        )
        coefficients, scores, steps = start, working.scores, [0.0]
        step, is_trusted = np.zeros(len(start)), self._is_cold or self.sweeps > 0
        may_choose, origin = self.sweeps > 0, start - self._to_mode(laplace)
        since_choice = 0
        while True:
            squares = working.pearson - float((working.scores + scores) @ (coefficients - start))
            if not math.isfinite(squares):
                remedy = "Ask for smoother curves, or fewer of them."
                cause = instability(self.problem.terms) or remedy
                raise DivergenceError(f"Backfitting diverged. {cause}")
            adjusted = scores if laplace is None else scores - laplace
            state = State(
                coefficients, adjusted, self._gradient, squares, penalties.variances, laplace
            )
            penalties.estimate_scale(squares + noise_penalty(penalties.coupling, coefficients))
            jump = penalties.choose(state, share) if may_choose else None
            # An early weighted problem is about to be replaced, so one choice will do.
            may_choose = (jump is not None and not share) or not self.sweeps
            norm = penalties.norm
            if jump is not None:
                anderson, remaining = Anderson(len(start)), norm.distance(jump)
                self._on_sweep(remaining)
            else:
                coupling, gradient = penalties.coupling, self._net(state)
                jump = (coupling.correction if is_trusted else coupling.linear_step)(gradient)
                remaining = norm.distance(jump)
                if len(steps) > 1:
                    more = anderson.jump(coefficients + jump, (step + jump) * norm.root_weights)
                    jump += more * (norm.distance(more) < _LONGEST_JUMP * (steps[-1] + remaining))
                    # The correction accounts for most of what further sweeps would do.
                    later = min(still_to_come(steps[-1], steps[-2]), 0.2 * steps[-1])
                    remaining = max(norm.distance(jump), later)
                    self._on_sweep(remaining)
                    enough = max(tol, share * norm.distance(coefficients - origin))
                    if remaining < enough or len(steps) > max_sweeps:
                        break
            before = coefficients + jump
            coefficients, scores = self._sweep(residuals, before, jump, laplace)
            step = coefficients - before
            steps.append(norm.distance(step))
            # Sweeps alone converge. If the steps keep growing, the correction is to blame.
            is_growing = len(steps) > 4 and steps[-1] > 1.5 * steps[-2] > 2.25 * steps[-3]
            is_trusted = (is_trusted or self.sweeps == 1) and (may_choose or not is_growing)
            since_choice = 0 if may_choose else since_choice + 1
            if since_choice % _SWEEPS_TO_ENLARGE == _SWEEPS_TO_ENLARGE - 1:
                penalties.enlarge()
                anderson = Anderson(len(start))
        return self._finish(working, start, state, remaining, len(steps) - 1)

    def _to_mode(self, laplace: Floats | None) -> Floats:
        """From the working problem's random effects to their mode; see `gamkit.fitting.laplace`."""
        step, random = np.zeros(self.problem.size), self.penalties.coupling.absorbed.random
        if random and laplace is not None:
            step[random.block.cells] = random.solve(laplace[random.block.cells])
        return step

    def _net(self, state: State) -> Floats:
        """The scores less the gradients of all penalties."""
        net = state.scores - state.penalty_gradient
        if random := self.penalties.coupling.absorbed.random:
            net[random.block.cells] -= random.precision @ state.coefficients[random.block.cells]
        return net

    def _sweep(
        self, residuals: Residuals, start: Floats, jump: Floats, laplace: Floats | None
    ) -> tuple[Floats, Floats]:
        """Update each curve in turn from `start`, which a `jump` reached: the values and scores."""
        problem, curves, coefficients = self.problem, self.penalties.curves, start.copy()
        for block, change in enumerate(problem.blocks(jump)):
            residuals.subtract(block, change)
        for position in self.penalties.aliasing.swept:
            term, block = problem.curve_terms[position], problem.first_smooth + position
            own = problem.slices[block]
            scores = residuals.scores([block])[0] - (0 if laplace is None else laplace[own])
            for part in term.components:
                cells = problem.cells[part]
                with blaming(part.label):
                    updated = curves[part].updated(start[cells], scores[part.cells])
                curves[part], coefficients[cells], self._gradient[cells] = updated
            residuals.subtract(block, coefficients[own] - start[own])
            if self.penalties.shares:
                absorb(self.penalties.coupling, residuals, coefficients, laplace)
        if not self.sweeps:
            self._require_enough_rows()
        self.sweeps += 1
        return coefficients, np.concatenate(residuals.scores(range(len(problem.slices))))

    def _finish(
        self, working: Linearisation, start: Floats, state: State, remaining: float, sweeps: int
    ) -> Outcome:
        """A last linear step, which leaves each curve as its smoother made it."""
        coupling, residuals = self.penalties.coupling, working.residuals

        def move(change: Floats) -> Floats:
            for block, part in enumerate(self.problem.blocks(change)):
                residuals.subtract(block, part)
            return np.concatenate(residuals.scores(range(len(self.problem.slices))))

        change = coupling.linear_step(self._net(state))
        coefficients = state.coefficients + change
        scores = left = move(change)
        if state.laplace is not None:
            to_mode = self._to_mode(state.laplace)
            coefficients, left, scores = coefficients + to_mode, left - state.laplace, move(to_mode)
        squared_length = abs(float((working.scores - scores) @ (coefficients - start)))
        return Outcome(coefficients, remaining, squared_length, sweeps, left)

    def _require_enough_rows(self) -> None:
        penalties, n_rows = self.penalties, self.problem.n_rows
        rank = penalties.aliasing.rank
        given = (fit for part, fit in penalties.curves.items() if not part.smoother.automatic)
        asked = rank + sum(fit.df_beyond_trend for fit in given)
        if asked > n_rows + 1e-6 or (rank >= n_rows and not penalties.known_scale):
            raise DataError(
                f"The model asks for {asked:.3g} degrees of freedom from {n_rows} rows. Use fewer "
                f"terms, or leave out df= and the like, so that it needs fewer than {n_rows}."
            )
