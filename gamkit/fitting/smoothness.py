"""Choosing all smoothing parameters and variances together, by the whole model's REML."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Mask, Matrix
from gamkit.fitting.bases import CurveBasis, coordinates
from gamkit.fitting.criterion import Criterion, Scale, Trial
from gamkit.fitting.curve_fit import CurveFit, Smoothness
from gamkit.fitting.joint_model import Coupling, multipliers
from gamkit.fitting.long_series import has_long_series
from gamkit.fitting.newton import minimise, minimise_curves
from gamkit.fitting.reduced import Reduced
from gamkit.fitting.remainders import Remainder, Remainders
from gamkit.grid.matrices import block_diagonal, block_slices
from gamkit.smoothers.tuner import OnePenaltyTuner, SeveralPenaltiesTuner
from gamkit.terms.smooth import Component

_LINE_BOUNDS = [[-30.0], [12.0]]
_FLAT = 1e-3


class State(NamedTuple):
    """A fit in progress."""

    coefficients: Floats
    scores: Floats
    penalty_gradient: Floats
    """The gradient of the curves' penalties."""
    squares: float
    """The weighted sum of squares of the working residuals."""
    variances: Mapping[int, Floats]
    laplace: Floats | None


@dataclass(frozen=True, eq=False)
class Choice:
    trial: Trial
    bounds: Matrix
    scale: Scale
    spans: Mapping[Component, slice]
    """Each tuned curve's parameters."""
    gain: float
    """The fall in the criterion."""
    shared: Collection[Component]
    """The curves that overlap with noise beyond their bases too, and so must stay within them."""
    is_short: bool
    """Whether the descent was held back by a limit that the next choice will lift."""

    def smoothness(self, part: Component, *, rougher: bool = False) -> Smoothness:
        """If `rougher`, with each λ one standard error lower."""
        logs = self.trial.parameters[self.spans[part]]
        if rougher:
            leeway = defaults.SMOOTHNESS_LEEWAY
            leeway += _leeway_for_noise(self.trial) if part in self.shared else 0.0
            # All of a surface's λ are lowered together, and its bands are the wider, Bayesian ones.
            leeway /= part.nodes.n_predictors**3
            logs = logs + [
                _step_to_rise(*each, leeway) for each in self._profiles[self.spans[part]]
            ]
        lams = np.exp(logs).tolist()
        line_penalty = lams.pop() if part.shrinks else 0.0
        return Smoothness(lams[0] if len(lams) == 1 else tuple(lams), line_penalty)

    @property
    def variance_scale(self) -> Scale:
        return for_variances(self.scale)

    @property
    def variances(self) -> dict[int, Floats]:
        return self.trial.criterion.variances_at(self.trial.parameters)

    def searched(self) -> Choice:
        """The choice after a search along each λ for a lower minimum than descent found."""
        moves, gains = np.zeros((2, len(self.trial.parameters)))
        for k, (steps, rises) in enumerate(self._profiles):
            best = rises.argmin()
            # A curve that is leaving its line gains too little at first for Newton's method.
            is_downhill = rises[(steps[best] <= steps) & (steps < 0)].max(initial=0) < _FLAT
            if -rises[best] > (
                defaults.GAIN_DOWNHILL if is_downhill else defaults.GAIN_OVER_A_RISE
            ):
                moves[k], gains[k] = steps[best], -rises[best]
        # Curves that could each take over from another must not all become smoother at once.
        is_rising = (moves > 0) & ~self._is_by_level
        jumps = (moves != 0) & (~is_rising | (gains == (gains * is_rising).max()))
        if not jumps.any():
            return self
        trial = self.trial.criterion.at(self.trial.parameters + moves * jumps, self.trial)
        return replace(self, trial=trial, gain=self.gain + gains[jumps].sum())

    @property
    def _is_by_level(self) -> Mask:
        """Whether each parameter is that of one among many levels, which share no rows."""
        terms = self.trial.criterion.system.problem.curve_terms.values()
        is_by_level = np.zeros(len(self.trial.parameters), bool)
        for part in (part for t in terms if t.spec.has_many_levels for part in t.components):
            is_by_level[self.spans.get(part, slice(0))] = True
        return is_by_level

    @cached_property
    def _profiles(self) -> list[tuple[Floats, Floats]]:
        scales = enumerate(_curve_scales(self.trial, self.spans, self.scale))
        return [_profile(self.trial, k, self.bounds[:, k], own) for k, own in scales]


def choose(
    coupling: Coupling,
    state: State,
    scale: Scale,
    floors: Mapping[Component, float],
    tol: float,
    share: float,
    shared: Collection[Component],
    is_guess: bool,
) -> Choice:
    """Descend until what is left to gain is below `tol`, or below a `share` of the gain.

    While the bases are a guess, curves could each take the same fine signal, so none may go far.
    """
    model = coupling.model
    tuned = {part: basis for part, basis in model.bases.items() if basis.gains is None}
    spans = dict(
        zip(tuned, block_slices(len(each.penalties) for each in tuned.values()), strict=True)
    )
    criterion, parameters, bounds = _criterion(coupling, state, spans, floors, shared)
    for part, span in spans.items() if is_guess else ():
        if isinstance(tuner := coupling.curves[part].weighted.tuner, OnePenaltyTuner):
            df = min(defaults.MOST_FIRST_DF, len(part.nodes) / 5)
            roughest = math.log(tuner.candidates[tuner.position_of_df(df)])
            bounds[0, span.start] = min(roughest, parameters[span.start])
    trial = Trial(criterion, parameters, coupling.absorbed)
    scales, gain = _curve_scales(trial, spans, scale), 0.0
    scales += [for_variances(scale)] * (len(parameters) - len(scales))
    for own in sorted(set(scales)):
        free = np.array([each == own for each in scales])
        # The remainders hold the present residuals, so the scale must not fall far below theirs.
        held = own._replace(least=max(own.least, float(own.of(state.squares)) / 2))
        before, held = trial, own if shared and not criterion.remainders.tables else held
        if has_long_series(model.problem):  # Steps in the variances are the expensive ones.
            trial = minimise_curves(trial, free, bounds, held, tol / 4)
        trial = minimise(trial, free, bounds, held, tol / 4, share=share)
        gain += before.value(held) - trial.value(held)
    is_short = bool(shared) or trial.squares < state.squares / 2
    is_short |= is_guess and bool((trial.parameters <= bounds[0]).any())
    return Choice(trial, bounds, scale, spans, gain, shared, is_short)


def _leeway_for_noise(trial: Trial) -> float:
    variances = trial.criterion.variances_at(trial.parameters)
    terms = trial.criterion.system.problem.noise_terms.items()
    rhos = [term.components(variances[k]).correlations.get("rho", 0.0) for k, term in terms]
    return defaults.SERIAL_LEEWAY * max(rhos, default=0.0) ** 2


def for_variances(scale: Scale) -> Scale:
    """Overdispersion should make a curve smoother, but a random effect is there to explain it."""
    return scale._replace(most=1.0) if scale.least == 1 else scale


def _curve_scales(trial: Trial, spans: Mapping[Component, slice], scale: Scale) -> list[Scale]:
    """The scale at which each of the curves' λ is judged."""
    terms, scales = trial.criterion.system.problem.curve_terms.values(), []
    effects = {part: term.spec.design_effect for term in terms for part in term.components}
    for part, span in spans.items():
        own = scale._replace(factor=effects[part] * defaults.SELECT_CURVE_FACTOR**part.shrinks)
        scales += [own] * (span.stop - span.start)
        if part.shrinks:
            scales[-1] = scale._replace(factor=effects[part] * defaults.SELECT_LINE_FACTOR)
    return scales


def _criterion(
    coupling: Coupling,
    state: State,
    spans: Mapping[Component, slice],
    floors: Mapping[Component, float],
    shared: Collection[Component],
) -> tuple[Criterion, Floats, Matrix]:
    """The criterion about a `state`, with the present parameters and their bounds."""
    model, problem, system = coupling.model, coupling.model.problem, coupling.model.system
    count = sum(span.stop - span.start for span in spans.values())
    penalties = block_diagonal(
        [basis.penalties for basis in model.bases.values()], system.is_sparse
    )
    present = np.zeros(model.size)
    # A curve with a given smoothness is penalised for moving from where it has settled.
    scores, squares = state.scores - state.penalty_gradient, state.squares
    parameters, bounds, tables = [], [], {}
    for part, span in spans.items():
        basis, fit, cells = model.bases[part], coupling.curves[part], problem.cells[part]
        values, columns = state.coefficients[cells], model.spans[part]
        scores[cells] = state.scores[cells]
        present[columns] = coordinates(basis, fit, values)
        parameters.append(np.log(multipliers(basis, fit)))
        bounds.append(_bounds(fit, floors.get(part, 0.0)))
        tuner = fit.weighted.tuner
        if isinstance(tuner, OnePenaltyTuner) and part in shared:
            if 2 * basis.size < len(part.nodes):
                roughest = tuner.candidates[tuner.position_of_df(basis.size / 2)]
                bounds[-1][0, 0] = min(math.log(roughest), bounds[-1][1, 0])
        elif isinstance(tuner, OnePenaltyTuner):
            tables[span.start] = _remainder(basis, fit, values, scores[cells])
            within = multipliers(basis, fit) @ basis.penalties @ present[columns] ** 2
            # After a halved step the gradient is another curve's, and may say far too little.
            squares += max(values @ state.penalty_gradient[cells] - within, 0.0)
    automatic = [k for k, term in problem.random_terms.items() if term.spec.smoother.automatic]
    parameters += [state.variances[k] for k in automatic]
    bounds += [problem.random_terms[k].bounds(system.weights(k)) for k in automatic]
    places = block_slices(map(len, parameters))[len(spans) :]
    limits = np.hstack(bounds)
    start = np.concatenate(parameters)
    if state.laplace is not None:
        # The working weights depend on the variances, so the criterion holds only near these.
        least = start[count:] - defaults.LONGEST_VARIANCE_STEP
        limits[0, count:] = np.clip(least, *limits[:, count:])
    start[:count] = np.clip(start, *limits)[:count]
    remainders = Remainders(tables)
    effects = state.coefficients[system.random.cells] if system.random else present[:0]
    criterion = Criterion(
        system,
        np.concatenate([present[:0], *(basis.ridge for basis in model.bases.values())]),
        penalties,
        remainders,
        dict(zip(automatic, places, strict=True)),
        state.variances,
        Reduced(np.append(np.zeros(system.n_unpenalised), present), effects),
        system.reduce(scores),
        squares - remainders.at(start)[0, 0].sum(),
        None if state.laplace is None else system.reduce(state.laplace).random,
    )
    return criterion, start, limits


def _bounds(fit: CurveFit, floor: float) -> Matrix:
    tuner = fit.weighted.tuner
    if isinstance(tuner, SeveralPenaltiesTuner):
        bounds = tuner.log_bounds
    else:
        smoothest = tuner.for_df(floor).smoothness if floor else np.inf
        least, most = tuner.candidates[-1], tuner.candidates[0]
        bounds = np.log([[least], [max(min(smoothest, most), least)]])
    return np.hstack([bounds, _LINE_BOUNDS]) if fit.weighted.component.shrinks else bounds


def _remainder(basis: CurveBasis, fit: CurveFit, values: Floats, scores: Floats) -> Remainder:
    """The curve's own exact criterion on its partial residuals, less the part in its basis."""
    curve, tuner, count = fit.weighted, fit.weighted.tuner, basis.size - basis.n_lines
    assert isinstance(tuner, OnePenaltyTuner)
    response = curve.partial_residuals(values, scores)
    response = response - curve.lines.fitted(response)
    effects = (curve.weights * response) @ basis.columns[:, :count]
    priors = tuner.candidates[:, None] * basis.penalties[0, :count]
    squares = tuner.misfits(response) - (priors / (1 + priors)) @ effects**2
    determinants = tuner.log_determinants - np.log1p(1 / priors).sum(axis=1)
    # The tuner's constant must go, or fits could not be compared with those that need no table.
    determinants -= determinants[0]
    used = (tuner.dfs + curve.lines.columns.shape[1]) / curve.component.nodes.n_rows
    determinants += defaults.INTERPOLATION_COST * np.maximum(2 * used - 1, 0) ** 2
    return Remainder(np.log(tuner.candidates), np.array([squares, determinants]))


def _profile(trial: Trial, parameter: int, bounds: Floats, scale: Scale) -> tuple[Floats, Floats]:
    """Decreasing steps in one log λ, and the rise in the criterion at each."""
    remainders, present = trial.criterion.remainders, trial.parameters[parameter]
    if table := remainders.tables.get(parameter):
        within = table.log_lams <= bounds[1] + 1e-9
        steps, column = table.log_lams[within] - present, remainders.parameters == parameter
        changes = table.values[:, within] - trial.remainders[:, 0, column]
    else:
        steps = np.arange(bounds[1], bounds[0] - 1e-9, -1.0) - present
        changes = np.zeros((2, len(steps)))
    squares, determinants = changes + trial.profile(parameter, steps)
    squares = np.maximum(trial.squares + squares, 0)
    return steps, scale.deviance(squares) - scale.deviance(max(trial.squares, 0)) + determinants


def _step_to_rise(steps: Floats, rises: Floats, height: float) -> float:
    """The first step down at which the criterion has risen by `height`."""
    last, depth = 0.0, 0.0
    for step, rise in zip(steps[steps < 0], rises[steps < 0], strict=True):
        # Near a minimum it is the square root that grows in a line.
        root = math.sqrt(max(rise, 0.0))
        if rise >= height:
            return float(last + (step - last) * (math.sqrt(height) - depth) / (root - depth))
        last, depth = step, root
    return float(last)
