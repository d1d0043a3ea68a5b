"""From a fitted model to the search for pairs, and from the pairs to terms of a formula."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.formula import Design, ModelSpec, ParametricTerm, SmoothTerm
from gamkit.formula.columns import spread_rows
from gamkit.formula.terms import Variable
from gamkit.grid.histogram import Histogram
from gamkit.inference.contributions import columns_of
from gamkit.inference.fitted import FittedModel
from gamkit.inference.population import Population
from gamkit.inference.prediction import evaluated
from gamkit.interactions.search import Predictor, Residuals, search
from gamkit.noise.repeats import first_occurrences
from gamkit.smoothers.basis.shrunken import Modes, knots_beside


@dataclass(frozen=True)
class _Candidate:
    variable: Variable
    df: float
    """The df that its terms have in the additive model."""

    @property
    def text(self) -> str:
        expression = self.variable.expressions[0]
        kinds = {each.kind for each in expression.inputs.values()}
        is_plainly_a_factor = expression.is_bare and kinds <= {"text", "category", "boolean"}
        is_as_it_is = not self.variable.levels or is_plainly_a_factor
        return expression.text if is_as_it_is else f"C({expression.text})"


def chosen_pairs(model: FittedModel, design: Design, most: int) -> dict[str, float]:
    """The arguments of each term, as text, and its `shrink`."""
    rows, population = design.rows, Population.of_training(design)
    if model.n_repeated:  # Copies of a row are no further evidence.
        distinct = first_occurrences(rows)
        rows, population = rows[distinct], population.take(distinct)
    working = model.family.working(rows.y, evaluated(model, rows), rows.weights)
    sample = np.sort(spread_rows(len(rows), defaults.ROWS_TO_SCREEN))
    population = population.take(sample)
    candidates, predictors = [], []
    for candidate in _candidates(model):
        if (predictor := _predictor(candidate, population)) is not None:
            candidates.append(candidate)
            predictors.append(predictor)
    joined = [set(columns_of(term)) for term in _signal(model.spec)]
    pairs = []
    for j, k in itertools.combinations(range(len(candidates)), 2):
        one, other = ({*candidates[at].variable.predictor.variables} for at in (j, k))
        if one.isdisjoint(other) and not any(one | other <= each for each in joined):
            pairs.append((j, k))
    scale = working.pearson / max(model.df_resid, 0.5)
    is_binary = model.family.is_binary(rows.y) or not model.family.is_sum_over_rows
    if model.family.known_scale:
        scale = 1.0 if is_binary else max(scale, 1.0)
    if not (pairs and scale > 0 and model.df_resid > 1):
        return {}
    residuals = Residuals(
        working.scores[sample],
        working.full_weights[sample],
        scale,
        math.inf if model.family.known_scale else model.df_resid * len(sample) / len(rows),
        None if rows.clusters is None else rows.clusters[sample],
    )
    chosen = {}
    for pair, variance in search(predictors, pairs, residuals, most):
        first, second = sorted((candidates[k] for k in pair), key=lambda c: bool(c.variable.levels))
        chosen[f"{first.text}, {second.text}"] = 1 / variance
    return chosen


def _candidates(model: FittedModel) -> list[_Candidate]:
    """Each number and factor of the formula, but those whose shape an interaction would spoil."""
    dfs = {t.label: s.edf for t, s in zip(model.spec.smooth_terms, model.smooths, strict=True)}
    barred = set(_constrained(model.spec))
    found: dict[str, _Candidate] = {}
    for term in _signal(model.spec):
        for variable in term.variables:
            is_single = len(variable.expressions) == variable.width == 1
            if is_single and barred.isdisjoint(variable.predictor.variables):
                own = _Candidate(variable, dfs.get(term.label, 1.0) / len(term.variables))
                name = variable.predictor.name
                found[name] = max(found.get(name, own), own, key=lambda each: each.df)
    return list(found.values())


def _signal(spec: ModelSpec) -> list[ParametricTerm | SmoothTerm]:
    return [t for t in spec.written_terms if not (isinstance(t, SmoothTerm) and t.is_noise)]


def _constrained(spec: ModelSpec) -> Iterator[str]:
    for term in spec.smooth_terms:
        if term.options.get("period") or term.options.get("shape"):
            yield from (name for each in term.arguments for name in each.predictor.variables)


def _predictor(candidate: _Candidate, population: Population) -> Predictor | None:
    variable = candidate.variable
    n_levels = len(variable.levels or ())
    if n_levels > defaults.MOST_INTERACTING_LEVELS:
        return None
    (expression,) = variable.expressions
    x: Floats = variable.read(
        {expression.text: expression.evaluate(population.as_data())}, unseen=True
    )
    histogram = Histogram.of(x.astype(np.float64))
    if len(histogram.values) < 2:
        return None
    modes = Modes.of(histogram, n_levels, knots_beside((n_levels,)))
    n_fitted = n_levels or max(math.ceil(candidate.df - 0.1), 1)
    return Predictor(modes, np.ascontiguousarray(modes.functions(x).T, np.float32), n_fitted)
