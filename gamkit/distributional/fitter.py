"""From a distribution's formulas to its results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gamkit.distributional.classes import results_of
from gamkit.distributional.workspace import with_etas, workspaces
from gamkit.errors import FormulaError, MissingDataWarning, blaming, muting
from gamkit.fallback import or_with_splines
from gamkit.families import Conditional, Likelihood
from gamkit.fitter import Fitter, term_spec
from gamkit.fitting.design_effects import Predictor, fit_all_with_design_effects
from gamkit.fitting.fit import Fit, fit_together, partitioned, stages
from gamkit.formula import Design, ModelSpec, learn
from gamkit.formula.clusters import CovType, with_clusters
from gamkit.formula.parsing import parse
from gamkit.grid.partitions import Partitions
from gamkit.grid.threads import threads
from gamkit.inference.fitted import FittedModel, Precomputed
from gamkit.inference.outcome import describe, issue_warnings
from gamkit.inference.workspace import Workspace
from gamkit.interactions import interaction_terms
from gamkit.partitioned import PartitionedResults, Source
from gamkit.results import GAMResults
from gamkit.terms.rows import Rows


def _all_formulas(formula: str, family: Conditional, given: Mapping[str, Any]) -> list[str]:
    """The model's formula, and then each further one with the same response."""
    formulas, response = [formula], " + ".join(each.label for each in parse(formula).response)
    for name, default in family.formulas.items():
        text = default if given.get(name) is None else given[name]
        left, tilde, right = str(text).partition("~")
        if not isinstance(text, str) or (tilde and left.strip()):
            raise FormulaError(
                f"{name}= takes a formula without a response, such as '~ s(x)', not {text!r:.80}."
            )
        formulas.append(f"{response} ~ {right.strip() if tilde else left}")
        with blaming(f"{name}="):
            parse(formulas[-1])
    return formulas


class DistributionFitter(Fitter):
    family: Conditional

    def in_memory(self, formula: str, data: Any, n_pairs: int) -> GAMResults:
        results = self._of_formulas(formula, data)
        if pairs := interaction_terms(results, n_pairs):
            with muting([MissingDataWarning]):
                return self._of_formulas(" + ".join([formula, *pairs]), data)
        return results

    @staticmethod
    def loaded(parts: Sequence[tuple[FittedModel, Precomputed]]) -> GAMResults:
        return results_of([GAMResults(*part) for part in parts])

    def _of_formulas(self, formula: str, data: Any) -> GAMResults:
        with threads(self.n_jobs):
            specs, designs = zip(*self._learnt(learn, formula, data), strict=True)
            first, cov_type = with_clusters(designs[0], data, self.cov_type, self.groups)
            designs = (first, *designs[1:])
            terms = [term_spec(term) for spec in specs for term in spec.smooth_terms]
            pieces = [partitioned(each.rows, terms) for each in designs]
            works = self._run_all(specs, pieces, cov_type, len(first.rows), first.n_missing)
            designs = _with_etas([work.model for work in works], designs)
        parts = zip(works, designs, strict=True)
        return results_of([GAMResults(work.model, work, own, self.n_jobs) for work, own in parts])

    def on_dask(self, formula: str, data: Any, on_pass: Callable[[], None]) -> GAMResults:
        first, *others = self._learnt(Source.learn, formula, data)
        source = replace(first, others=tuple(each.spec for each in others))
        source = source.with_clusters(self.groups)
        cov_type = (
            source.clusters.cov_type if source.clusters else CovType(self.cov_type or "nonrobust")
        )
        designs, specs = source.designs(on_pass), [source.spec, *source.others]
        counts = designs.total(lambda design: (len(design.rows), design.n_missing))
        pieces = [designs.map(partial(_rows_of, k)) for k in range(len(specs))]
        works = self._run_all(specs, pieces, cov_type, *counts)
        models = [work.model for work in works]
        readers = (partial(_read, models, specs, k) for k in range(len(works)))
        return results_of(
            [
                PartitionedResults(work.model, Precomputed.of(work), replace(source, reader=reader))
                for work, reader in zip(works, readers, strict=True)
            ]
        )

    def _learnt(self, learner: Callable[..., Any], formula: str, data: Any) -> list[Any]:
        """Each formula, on the rows that all can use. Only the first warns of missing rows."""
        formulas, learnt = _all_formulas(formula, self.family, self.family_options), list[Any]()
        for own in formulas:
            also = [each for each in formulas if each != own]
            with muting([MissingDataWarning] if learnt else []):
                learnt.append(learner(own, data, **self.reading, also=also))
        return learnt

    def _run_all(
        self,
        specs: Sequence[ModelSpec],
        pieces: Sequence[Partitions[Rows]],
        cov_type: CovType,
        n_rows: int,
        n_missing: int,
    ) -> list[Workspace]:
        families = list(self._with_classes(specs[0], pieces[0]).predictors.values())
        specs, pieces = _for_each(specs, len(families)), _for_each(pieces, len(families))
        with threads(self.n_jobs):
            specs, fits = or_with_splines(
                lambda own: (own, self._fits(own, pieces, families, cov_type, n_rows)),
                specs,
                lambda found: found[1][0].solution.converged,
            )
        fits = _without_plain_boundaries(fits)
        described = (describe(fit, spec, n_missing) for fit, spec in zip(fits, specs, strict=True))
        models = [replace(model, cov_type=cov_type) for model in described]
        is_warned = any(fit.solution.drift is not None for fit in fits)
        for fit, model in zip(fits, models, strict=True):
            issue_warnings(fit, replace(model, converged=model.converged or is_warned))
            is_warned = True
        return workspaces(models, fits, pieces, self.n_jobs)

    def _fits(
        self,
        specs: Sequence[ModelSpec],
        pieces: Sequence[Partitions[Rows]],
        families: Sequence[Likelihood],
        cov_type: CovType,
        n_rows: int,
    ) -> list[Fit]:
        terms = [list(map(term_spec, spec.smooth_terms)) for spec in specs]
        predictors = list(map(Predictor, pieces, (spec.layout for spec in specs), terms, families))
        controls = self.controls
        if cov_type.is_sandwich:
            return fit_all_with_design_effects(predictors, n_rows, controls, cov_type.n_clusters)
        all_specs = [spec for own in terms for spec in own]
        return fit_together(
            [
                stages(
                    p.data, n_rows, p.parametric, p.specs, p.family, controls, all_specs=all_specs
                )
                for p in predictors
            ]
        )

    def _with_classes(self, spec: ModelSpec, pieces: Partitions[Rows]) -> Conditional:
        assert spec.response is not None
        if (classes := spec.response.variables[0].levels) is None:
            return self.family
        count = len(classes)
        weights = pieces.total(lambda rows: np.bincount(rows.y.astype(int), rows.weights, count))
        return self.family.with_classes(classes, 1.0 * weights, bool(spec.smooth_terms))


def _without_plain_boundaries(fits: Sequence[Fit]) -> list[Fit]:
    """A constant chance of excess zeros, say, may well be 0. That is no separation."""
    solutions = [fit.solution for fit in fits]
    if any(
        solution.drift is not None and (not k or solution.problem.size > 1)
        for k, solution in enumerate(solutions)
    ):
        return list(fits)
    history = tuple(each._replace(separated=0) for each in solutions[0].history)
    return [
        replace(fit, solution=replace(fit.solution, drift=None, history=history)) for fit in fits
    ]


def _for_each(by_formula: Sequence[Any], count: int) -> list[Any]:
    """One for each predictor, from one for each formula. Classes share theirs."""
    return list(by_formula) * (count // len(by_formula))


def _rows_of(number: int, design: Design) -> Rows:
    return (design, *design.others)[number].rows


def _with_etas(models: Sequence[FittedModel], designs: Sequence[Design]) -> Any:
    designs = _for_each(designs, len(models))
    rows = with_etas(models, [each.rows for each in designs])
    return [replace(design, rows=own) for design, own in zip(designs, rows, strict=True)]


def _read(
    models: Sequence[FittedModel], specs: Sequence[ModelSpec], number: int, frame: Any
) -> Design:
    design: Design = _with_etas(models, [spec.training_design(frame) for spec in specs])[number]
    return design
