"""A whole fit: a pilot with splines if it is needed, on grids as fine as the curves ask for."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.errors import GamError
from gamkit.families import Likelihood
from gamkit.fitting.extraction import extract_predictor
from gamkit.fitting.limits import within_limits
from gamkit.fitting.preview import carried_over, sample_for
from gamkit.fitting.problem import Problem
from gamkit.fitting.refinement import refined_layouts
from gamkit.fitting.scorer import Task
from gamkit.fitting.scoring import local_scoring
from gamkit.fitting.single_curve import as_single_smoother
from gamkit.fitting.solution import Controls, Solution, Start
from gamkit.fitting.warping import needless_warps, with_warp, without_warps
from gamkit.grid.partitions import InMemory, Partitions
from gamkit.grid.threads import chunks
from gamkit.smoothers.layout import Layout, lay_out, no_finer_than_rows, wrapped
from gamkit.smoothers.noise import Noise
from gamkit.smoothers.pilot import stand_in
from gamkit.smoothers.robust import REWEIGHTINGS, bisquare_weights, pseudo_residuals
from gamkit.terms.base import TermSpec
from gamkit.terms.functions import AdditivePredictor
from gamkit.terms.rows import ParametricLayout, Rows, with_weight_factors

_PREVIEW_TOL, _PREVIEW_STEPS = 2.0, 8


@dataclass(frozen=True)
class Fit:
    solution: Solution
    """The solution, with every term centred."""
    predictor: AdditivePredictor
    pilot: Fit | None = None
    """The fit in which splines stood in for other smoothers, and REML chose the smoothness."""
    variance_ratio: float = 1.0
    """For a robust fit, the pseudo-values' scale as a share of the residuals'."""
    robustness: Floats | None = None
    """For a robust fit, the factor on each row's weight."""
    is_provisional: bool = False
    """Whether a grid was left too coarse; see `Controls.is_trial`."""

    @property
    def problem(self) -> Problem:
        return self.solution.problem

    @property
    def as_start(self) -> Start:
        solution, problem = self.solution, self.problem
        smoothness = {
            k: tuple(solution.curves[part].smoothness for part in problem.curve_terms[k].components)
            for k in solution.aliasing.swept
        }
        bases = solution.coupling.model.bases
        sizes = {
            k: bases[problem.curve_terms[k].components[0]].size
            for k in smoothness
            if problem.terms[k].spec.is_plain_curve
        }
        parametric = solution.coefficients[: problem.slices[problem.first_smooth - 1].stop]
        return Start(
            solution.family,
            parametric,
            self.predictor.smooths,
            smoothness,
            solution.variances,
            solution.scale,
            solution.shares,
            sizes,
        )


Stages: TypeAlias = Generator[Task | GamError, Solution, Fit]
"""An error in place of a task ends that stage for all the predictors, which must keep in step."""


def partitioned(rows: Rows, specs: Sequence[TermSpec], whole: bool = False) -> InMemory[Rows]:
    """Rows in memory, cut into pieces for the threads unless they must stay `whole`."""
    whole |= any(isinstance(spec.smoother, Noise) for spec in specs)  # Its nodes are as many.
    if whole or any(
        spec.smoother.resolution(spec.n_predictors).placement == "rows" for spec in specs
    ):
        return InMemory([rows])
    return InMemory([rows[chunk] for chunk in chunks(len(rows))])


def fit_model(
    data: Partitions[Rows],
    n_rows: int,
    parametric: ParametricLayout,
    specs: Sequence[TermSpec],
    family: Likelihood,
    controls: Controls,
) -> Fit:
    """Fit the additive model η = offset + X·β + Σ smooths."""
    return fit_together(
        [stages(data, n_rows, parametric, specs, family, controls, is_only_predictor=True)]
    )[0]


def fit_together(predictors: Sequence[Stages]) -> list[Fit]:
    """Fit the linear predictors of one model, whose every stage is solved for all at once.

    One that has no stage left is solved again for as long as the others, on which it depends.
    """
    tasks = [next(each) for each in predictors]
    fits: dict[int, Fit] = {}
    while len(fits) < len(predictors):
        try:
            solutions = local_scoring(list(map(_unless_failed, tasks)))
        except GamError as error:  # Only a fit to a sample goes on from this.
            tasks = [each.throw(error) for each in predictors]
            continue
        for k, own in enumerate(predictors):
            if k in fits:
                fits[k] = Fit(*extract_predictor(solutions[k]), fits[k].pilot)
            else:
                try:
                    tasks[k] = own.send(solutions[k])
                except StopIteration as end:
                    fits[k] = end.value
            if k in fits:
                tasks[k] = _unless_failed(tasks[k])._replace(start=fits[k].as_start)
        del solutions
    return [fits[k] for k in range(len(predictors))]


def _unless_failed(task: Task | GamError) -> Task:
    if isinstance(task, GamError):
        raise task
    return task


def stages(
    data: Partitions[Rows],
    n_rows: int,
    parametric: ParametricLayout,
    specs: Sequence[TermSpec],
    family: Likelihood,
    controls: Controls,
    is_only_predictor: bool = False,
    all_specs: Sequence[TermSpec] = (),
) -> Stages:
    """One predictor's fit. It hands out each problem in turn, and is sent its solution.

    Several predictors start from a sample all together or not at all, as `all_specs` allow.
    """
    robust = next((spec.label for spec in specs if spec.smoother.is_robust), None)
    if robust and not (family.is_linear and isinstance(data, InMemory)):
        raise GamError(
            f"{robust}: robust=True needs the gaussian family, the identity link and all the rows "
            "in memory."
        )
    model = _Model(n_rows, parametric, family, controls, is_only_predictor, all_specs)
    has_noise = any(isinstance(spec.smoother, Noise) for spec in specs)
    stand_ins = [
        replace(spec, smoother=stand_in(spec.smoother, spec.n_predictors, has_noise))
        for spec in specs
    ]
    needs_pilot = any(a.smoother is not b.smoother for a, b in zip(specs, stand_ins, strict=True))
    layouts = model.first_layouts(data, specs)
    layouts, pilot = list(map(with_warp, specs, layouts)), None
    if needs_pilot:
        pilot_layouts = list(
            map(_for_pilot, layouts, model.first_layouts(data, stand_ins, layouts))
        )
        pilot = yield from model.fit(data, stand_ins, pilot_layouts, None, None)
        if pilot.solution.drift is not None:  # Under separation there is no curve to follow.
            return pilot
        both = zip(layouts, _layouts(pilot), strict=True)
        layouts = [replace(own, warp=pilots.warp) for own, pilots in both]
    fit = yield from model.fit(data, specs, layouts, pilot.as_start if pilot else None, pilot)
    for _ in range(REWEIGHTINGS if robust else 0):
        assert isinstance(data, InMemory)
        reweighted, robustness, variance_ratio = _downweighted(data, fit.predictor)
        pilot = pilot and (
            yield from model.fit(reweighted, stand_ins, _layouts(pilot), pilot.as_start, None)
        )
        fit = yield from model.fit(reweighted, specs, _layouts(fit), fit.as_start, pilot)
        fit = replace(fit, variance_ratio=variance_ratio, robustness=robustness)
    return fit


def _predictors(
    data: Partitions[Rows], specs: Sequence[TermSpec]
) -> Partitions[Sequence[Sequence[Floats]]]:
    periods = [spec.smoother.cycle for spec in specs]
    return data.map(
        lambda rows: [wrapped(s.x, p) for s, p in zip(rows.smooths, periods, strict=True)]
    )


def _layouts(fit: Fit) -> list[Layout]:
    return [term.layout for term in fit.problem.terms]


def _for_pilot(final: Layout, own: Layout) -> Layout:
    """A curve's pilot takes its grid, so that the rows are placed and tabulated only once."""
    is_shared = len(final.histograms) == 1 and final.resolution.placement == "grid"
    return replace(own, grid=final.grid if is_shared else own.grid, warp=final.warp)


@dataclass(frozen=True)
class _Model:
    n_rows: int
    parametric: ParametricLayout
    family: Likelihood
    controls: Controls
    is_only_predictor: bool
    all_specs: Sequence[TermSpec]

    def first_layouts(
        self, data: Partitions[Rows], specs: Sequence[TermSpec], known: Sequence[Layout] = ()
    ) -> list[Layout]:
        """The `known` layouts, of the same predictors, save passes over the rows."""
        layouts = lay_out(
            [spec.smoother for spec in specs],
            [spec.label for spec in specs],
            _predictors(data, specs),
            [spec.n_predictors for spec in specs],
            self.n_rows,
            self.controls.exact,
            [histogram for layout in known for histogram in layout.histograms],
        )
        if (
            len(specs) == 1
            and specs[0].is_plain_curve
            and specs[0].smoother.is_penalised
            and specs[0].smoother.df
        ):
            # A grid misjudges df a little, and for one spline a finer one costs next to nothing.
            layouts[0] = layouts[0].refined([], 1.0, least=8) or layouts[0]
        return within_limits(specs, layouts)

    def fit(
        self,
        data: Partitions[Rows],
        specs: Sequence[TermSpec],
        layouts: Sequence[Layout],
        start: Start | None,
        pilot: Fit | None,
    ) -> Stages:
        """Fit, and again for as long as a grid proves too coarse."""
        controls, refinements = self.controls, 0
        if pilot and all(a.grid is b.grid for a, b in zip(layouts, _layouts(pilot), strict=True)):
            each = zip(pilot.problem.terms, specs, layouts, strict=True)
            terms = [replace(term, spec=spec, layout=layout) for term, spec, layout in each]
            problem = pilot.problem.with_terms(terms)
        else:
            problem = self._problem(data, self.n_rows, specs, layouts)
        if start is None and (sample := self._sample(data, specs)):
            problem, start = yield from self._previewed(problem, sample)
        while True:
            solution = yield Task(
                problem, self.family, controls, start, pilot.as_start if pilot else None
            )
            fit = Fit(
                *extract_predictor(as_single_smoother(solution, controls.keeps_origin)), pilot
            )
            if refinements == defaults.MOST_REFINEMENTS:
                return fit
            if (finer := refined_layouts(fit.solution, fit.predictor)) is None:
                return fit
            if controls.is_trial and solution.is_rough:
                return replace(fit, is_provisional=True)
            start, refinements = fit.as_start, refinements + 1
            del fit, solution, problem  # The rows' old places are as large as the data.
            finer = no_finer_than_rows(finer, _predictors(data, specs), self.n_rows)
            problem = self._problem(data, self.n_rows, specs, finer)

    def _problem(
        self,
        data: Partitions[Rows],
        n_rows: int,
        specs: Sequence[TermSpec],
        layouts: Sequence[Layout],
    ) -> Problem:
        select = self.controls.select
        return Problem(data, n_rows, self.parametric, specs, layouts, select, self.family)

    def _sample(self, data: Partitions[Rows], specs: Sequence[TermSpec]) -> InMemory[Rows] | None:
        specs = specs if self.is_only_predictor else self.all_specs
        return sample_for(data, self.n_rows, specs, self.family, self.is_only_predictor)

    def _previewed(
        self, whole: Problem, sample: InMemory[Rows]
    ) -> Generator[Task | GamError, Solution, tuple[Problem, Start | None]]:
        """With a start from a rough fit to the `sample`, unless that is too small to be fitted."""
        specs, layouts = [t.spec for t in whole.terms], [t.layout for t in whole.terms]
        controls = replace(self.controls, tol=_PREVIEW_TOL, max_iter=_PREVIEW_STEPS)
        task: Task | GamError
        try:
            problem = self._problem(sample, sum(map(len, sample.pieces)), specs, layouts)
            task = Task(problem, self.family, controls, None, None)
        except GamError as error:  # A predictor may not vary within the sample.
            task = error
        try:
            fit = Fit(*extract_predictor((yield task)))
        except GamError:
            return whole, None
        if not fit.solution.converged or fit.solution.drift is not None:
            return whole, None
        own, strict = fit.solution, defaults.EVIDENCE_AGAINST_WARP
        needless = needless_warps(
            own.problem, own.curves, own.coefficients, own.scores, own.scale, strict
        )
        start = carried_over(fit.as_start, problem, whole).forgetting(needless)
        needless += [k for k, each in enumerate(_layouts(fit)) if each is not layouts[k]]
        return without_warps(whole, needless), start


def _downweighted(
    data: InMemory[Rows], fitted: AdditivePredictor
) -> tuple[InMemory[Rows], Floats, float]:
    """Give the rows Cleveland's robustness weights, which every term then shares."""
    parts = data.map(lambda rows: (rows.y - fitted(rows)) * np.sqrt(rows.prior_weights))
    residuals = np.concatenate(parts.pieces)
    robustness = bisquare_weights(residuals, 1e-9 * float(np.abs(residuals).max()))
    pieces = with_weight_factors(data.pieces, robustness)
    pseudo = pseudo_residuals(residuals, robustness)
    ratio = (pseudo @ pseudo + 1e-300) / (residuals @ residuals + 1e-300)
    return InMemory(pieces), robustness, float(ratio * robustness.mean())
