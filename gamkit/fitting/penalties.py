"""Every term's smoothness during a fit, and the joint model that is kept in step with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.errors import blaming
from gamkit.fitting.aliasing import Aliasing
from gamkit.fitting.basis_sizes import Bases
from gamkit.fitting.confounding import df_floors, withheld_covariates
from gamkit.fitting.convergence import Norm, have_held
from gamkit.fitting.criterion import Scale
from gamkit.fitting.curve_fit import CurveFit, WeightedCurve
from gamkit.fitting.joint_model import Coupling, JointModel
from gamkit.fitting.level_system import LevelModel, eliminated_curves
from gamkit.fitting.long_series import has_long_series
from gamkit.fitting.problem import Problem
from gamkit.fitting.residuals import Linearisation, Residuals
from gamkit.fitting.schedule import Schedule
from gamkit.fitting.series_start import series_start
from gamkit.fitting.shares import held, revised_shares
from gamkit.fitting.smoothness import Choice, State, choose, for_variances
from gamkit.fitting.solution import Start
from gamkit.fitting.starts import anchor_for, first_fit, inherited, reweighted
from gamkit.fitting.warping import needless_warps, unwarped, without_warps
from gamkit.smoothers.adaptive import Flexibility
from gamkit.terms.smooth import Component

_ROUGH_SHARE = 0.003
"""The share of its gain that the first choice may leave, since the bases are not yet sized."""


class Penalties:
    """The only state of a fit that changes, beside its coefficients.

    After a `pilot` fit nothing is left to REML: the other smoothers follow their pilot curves.
    """

    coupling: Coupling
    norm: Norm
    _residuals: Residuals

    def __init__(
        self,
        problem: Problem,
        working: Linearisation,
        scale: Scale,
        known_scale: bool,
        tol: float,
        start: Start | None,
        pilot: Start | None,
    ) -> None:
        self.problem, self.known_scale = problem, known_scale
        self._limits, self._tol, self._start, self._pilot = scale, tol, pilot or start, pilot
        # As a method it would tie this to its bases, and keep the rows until a garbage collection.
        self._is_tuned: Callable[[Component], bool] = lambda part: (
            part.smoother.automatic and pilot is None
        )
        self.aliasing = Aliasing(problem, working.residuals)
        self._floors = df_floors(problem)
        self.curves: dict[Component, CurveFit] = {}
        self.variances: Mapping[int, Floats] = dict(self._start.variances) if self._start else {}
        self.shares = dict(self._start.shares) if self._start else {}
        """See `gamkit.fitting.shares`."""
        self.choice: Choice | None = None
        self.scale = 1.0
        """The working residuals' variance, within the limits that the family sets."""
        self._schedule, self._may_unwarp = Schedule(), True
        self._tabulated_at = np.empty(0), np.empty(0)
        """The node weights and the coefficients."""
        by_level = eliminated_curves(problem, working.residuals)
        self._model_type = LevelModel if by_level else JointModel
        is_single = self.aliasing.is_single_curve
        self._bases = Bases(problem.cells, self._is_tuned, is_single, problem.is_large, by_level)
        if start and not pilot:
            for position, size in start.basis_sizes.items():
                self._bases.resize(dict.fromkeys(problem.curve_terms[position].components, size))
        self._unadapted = {
            part
            for position in self.aliasing.swept
            for level, part in enumerate(problem.curve_terms[position].components)
            if self._may_adapt(part) and not _was_found_on(self._inherited(position, level), part)
        }

    @property
    def own_df(self) -> float:
        """The sum of the curves' own traces and the rank."""
        return self.aliasing.rank + sum(fit.df_beyond_trend for fit in self.curves.values())

    def estimate_scale(self, squares: float) -> None:
        """A rough estimate of the scale, which is enough to measure steps by."""
        df = max(self.problem.n_rows - self.own_df, self.problem.n_rows / 10)
        self.scale = float(self._limits._replace(df=df).of(squares))
        self.norm = self.norm._replace(scale=1.0 if self.known_scale else self.scale)

    def reweight(self, working: Linearisation, coefficients: Floats) -> None:
        """Start again from the working weights, unless they have hardly moved."""
        problem, (earlier, then) = self.problem, self._tabulated_at
        self._schedule.restart()
        weights = np.concatenate([np.empty(0), *working.node_weights])
        if (
            have_held(weights, earlier, self._allowed_drift)
            and problem.parametric_reach(coefficients - then) < 0.2
        ):
            return
        self._tabulated_at = weights, coefficients
        for position in self.aliasing.swept:
            block = problem.smooth_slices[position]
            for level, part in enumerate(problem.curve_terms[position].components):
                own = working.node_weights[position][part.cells] * self.shares.get(position, 1.0)
                previous = self.curves.get(part)
                anchor = anchor_for(problem, self._pilot, position, level, own)
                own = own if anchor is None else own + anchor.weights
                withheld = previous.weighted.withheld if previous else None
                flexibility = (
                    previous.weighted.flexibility if previous else self._inherited(position, level)
                )
                curve = WeightedCurve(part, own, withheld, anchor, flexibility=flexibility)
                values, scores = (a[block][part.cells] for a in (coefficients, working.scores))
                if self._pilot and position in self.shares:
                    curve = held(curve, previous, values, scores * self.shares[position])
                partial_residuals = curve.partial_residuals(values, scores)
                with blaming(part.label):
                    fit = self._fit(curve, position, level, partial_residuals)
                    if previous is None:
                        withheld = withheld_covariates(problem, working.residuals, position, fit)
                        if withheld is not None:
                            fit = replace(fit, weighted=replace(curve, withheld=withheld))
                self.curves[part] = fit
        self.variances = {
            k: self.variances[k]
            if k in self.variances and term.spec.smoother.automatic
            else term.start(working.node_weights[k])
            for k, term in problem.random_terms.items()
        }
        self._residuals = working.residuals
        self._tabulate()
        is_first = not (len(earlier) or self.shares or has_long_series(problem))
        if is_first and (shares := self._revised_shares()):
            self.shares, self.curves, self._tabulated_at = shares, {}, (earlier, then)
            self.reweight(working, coefficients)
            return
        system = self.coupling.model.system
        blocks = zip(system.maps[: problem.first_smooth], system.places, strict=False)
        parametric = [own**2 @ system.dense.diagonal()[places] for own, places in blocks]
        self.norm = Norm(problem.slices, np.sqrt(np.concatenate([*parametric, weights])), 1.0)

    def choose(self, state: State, looseness: float) -> Floats | None:
        """Choose the smoothness again. If it has moved, return the step that follows from that.

        The step may fall short by the share `looseness` of its length.
        """
        is_guess = self._has_choice and not (self.choice or self._start or self.problem.noise_terms)
        is_first = not (self._start or self._schedule.count) and has_long_series(self.problem)
        if is_first:
            (present,) = self.variances.values()
            self.move_variances(
                series_start(self.coupling, state, for_variances(self._limits)) - present
            )
        if (shares := self._revised_shares()) or is_first:
            self._reshare(shares, afresh=is_first)
            self._grow()
            self._tabulate()
            # A surface's coordinates come from its last response, which a sweep must first renew.
            if not is_first or any(part.nodes.n_predictors > 1 for part in self.curves):
                return np.zeros(self.problem.size)
            state = state._replace(variances=self.variances)
        elif not is_guess:
            has_grown = self._grow()
            if self._is_near(looseness) and self._reshape(state):
                return np.zeros(self.problem.size)
            if has_grown:
                self._tabulate()
        if not self._has_choice or self._schedule.is_exhausted:
            return None
        tol = max(
            self._tol**2, defaults.LONG_SERIES_GAIN if has_long_series(self.problem) else 1e-9
        )
        if self._schedule.left_to_gain < tol:
            return None
        step = self._descend(state, tol, _ROUGH_SHARE if is_guess else looseness**2, is_guess)
        assert self.choice is not None
        if self.choice.gain < defaults.SETTLED_GAIN and not is_guess and self._reshape(state):
            return np.zeros(self.problem.size) if step is None else step
        return step

    def _is_near(self, looseness: float) -> bool:
        """Whether the partial residuals are about as they will be in the end.

        On many rows they are after the first choice of a linear model, unless it was held back.
        """
        is_after_guess = self._schedule.count == 1 and not (looseness or self._start)
        if is_after_guess and self.problem.is_large and self.choice and not self.choice.is_short:
            return True
        return self._schedule.left_to_gain < defaults.SETTLED_GAIN

    def _descend(self, state: State, tol: float, share: float, is_guess: bool) -> Floats | None:
        given = sum(
            fit.df_beyond_trend for part, fit in self.curves.items() if not self._is_tuned(part)
        )
        tuned = (basis for basis in self.coupling.model.bases.values() if basis.gains is None)
        given += sum(int((~basis.penalties.any(axis=0)).sum()) for basis in tuned)
        scale = self._limits._replace(df=max(self.problem.n_rows - self.aliasing.rank - given, 0.5))
        choice = choose(
            self.coupling, state, scale, self._floors, tol, share, self._shared, is_guess
        )
        is_exact = not (share or self._bases.are_short)
        self.choice = choice = self._schedule.completed(choice, is_guess, is_exact)
        if choice.gain < tol and not is_guess:
            return None
        self._schedule.count_one(choice.gain, tol)
        self.variances = choice.variances
        for part in choice.spans:
            self.curves[part] = self.curves[part].at(choice.smoothness(part))
        self.coupling = self.coupling.model.coupling(choice.trial.absorbed, self.curves)
        if len(choice.spans) == len(self.curves):  # Other smoothers' gains are not a penalty's.
            self.coupling = replace(self.coupling, penalised=choice.trial.factor)
        return self.coupling.model.system.expand(choice.trial.step)

    def enlarge(self) -> None:
        """Double the bases, for sweeps that are slow to settle."""
        if self._bases.double():
            self._tabulate()

    @property
    def _allowed_drift(self) -> float:
        """In the weights. Only a chosen smoothness hides an error of that size."""
        problem = self.problem
        feeds_back = problem.random_terms and self.known_scale  # Variances on the weights.
        drift = self._tol * (2 if self._has_choice and not problem.random_terms else 1 / 3)
        drift = (
            defaults.LARGE_WEIGHT_DRIFT if problem.is_large else min(defaults.WEIGHT_DRIFT, drift)
        )
        return drift / 30 if feeds_back else drift

    @property
    def _has_choice(self) -> bool:
        return self._pilot is None and any(
            term.spec.smoother.automatic for term in self.problem.terms
        )

    @property
    def _shared(self) -> set[Component]:
        """The curves that overlap beyond their bases: with noise, or with each other.

        The second shows in choices that swing, as each curve claims the same fine signal in turn.
        """
        if self._schedule.is_swinging:
            return set(self.curves)
        return {part for k in self.shares for part in self.problem.curve_terms[k].components}

    def _revised_shares(self) -> dict[int, float]:
        may_move = self.problem.noise_terms and not self._pilot
        if not may_move or self._schedule.is_exhausted:
            return {}
        return revised_shares(self.coupling, self.shares)

    def _reshare(self, shares: Mapping[int, float], *, afresh: bool) -> None:
        self._schedule.count_one()
        for position, share in shares.items():
            factor = share / self.shares.get(position, 1.0)
            for level, part in enumerate(self.problem.curve_terms[position].components):
                fit = self.curves[part]
                curve = replace(fit.weighted, weights=fit.weighted.weights * factor)
                if afresh and self._is_tuned(part):
                    del self.curves[part]
                self.curves[part] = self._fit(curve, position, level, fit.response)
        self.shares |= shares

    def _reshape(self, state: State) -> bool:
        """Once the λ have settled, adapt the penalties and drop needless warps. Say if any did."""
        has_changed = self._adapt(state)
        if self._may_unwarp and self._unwarp(state):
            has_changed = True
            self._adapt(state)
        self._may_unwarp = has_changed
        if has_changed:
            self._schedule.restart(search=True)
            self._tabulate()
        return has_changed

    def _unwarp(self, state: State) -> bool:
        old, coefficients, scores = self.problem, state.coefficients, state.scores
        positions = needless_warps(old, self.curves, coefficients, scores, self.scale)
        if not positions:
            return False
        problem = without_warps(old, positions)
        aliasing = Aliasing(problem, self._residuals)
        if not np.array_equal(aliasing.kept, self.aliasing.kept):  # Another term has that line.
            return False
        self.problem, self.aliasing = problem, aliasing
        for k in positions:
            term = problem.curve_terms[k]
            for before, part in zip(old.curve_terms[k].components, term.components, strict=True):
                fit, cells = self.curves.pop(before), problem.cells[part]
                y = fit.weighted.partial_residuals(coefficients[cells], scores[cells])
                self.curves[part] = unwarped(fit, part, y, self.scale * term.spec.design_effect)
                self._floors[part] = self._floors.pop(before, 0.0)
                self._bases.hand_over(before, part)
                self._unadapted.discard(before)
                if self._may_adapt(part):
                    self._unadapted.add(part)
        return True

    def _may_adapt(self, part: Component) -> bool:
        return self._is_tuned(part) and not (self._floors.get(part) or self.problem.noise_terms)

    def _adapt(self, state: State) -> bool:
        """Once in a fit, let each curve's penalty vary along x. Say whether any does."""
        parts = [part for part in self._unadapted if self.curves[part].operator.df > 2]
        self._unadapted -= set(parts)
        has_changed = False
        terms = self.problem.curve_terms.values()
        effects = {part: term.spec.design_effect for term in terms for part in term.components}
        for part in parts:
            fit, cells = self.curves[part], self.problem.cells[part]
            y = fit.weighted.partial_residuals(state.coefficients[cells], state.scores[cells])
            if adapted := fit.adapted(y, self.scale * effects[part]):
                self.curves[part], has_changed = adapted, True
        return has_changed

    def _inherited(self, position: int, level: int) -> Flexibility | None:
        earlier = inherited(self._start, position, level)
        return earlier.flexibility if earlier and not self.problem.noise_terms else None

    def move_variances(self, change: Floats) -> None:
        ends = np.cumsum([len(each) for each in self.variances.values()])
        moves = zip(self.variances.items(), np.split(change, ends), strict=False)
        self.variances = {k: own + move for (k, own), move in moves}
        model = self.coupling.model
        self.coupling = model.coupling(model.system.absorbed(self.variances), self.curves)

    def _fit(self, curve: WeightedCurve, position: int, level: int, response: Floats) -> CurveFit:
        if earlier := self.curves.get(curve.component):
            return reweighted(earlier, curve)
        floor = self._floors.get(curve.component)
        return first_fit(self.problem, curve, (position, level), response, self._start, floor)

    def _tabulate(self) -> None:
        """Compute the cross-products under the weights of the last `reweight`."""
        self._schedule.restart()
        model = self._model_type(
            self.problem, self.aliasing, self._residuals, self._bases.of(self.curves)
        )
        self.coupling = model.coupling(model.system.absorbed(self.variances), self.curves)

    def _grow(self) -> bool:
        return self._bases.grow(self.coupling, self.curves, self._shared)


def _was_found_on(flexibility: Flexibility | None, part: Component) -> bool:
    """Whether an earlier fit had the same grid. Grids only ever gain nodes."""
    return flexibility is not None and len(flexibility.x) == len(part.nodes)
