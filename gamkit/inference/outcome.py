"""Turn the engine's fit into a `FittedModel`, and issue its warnings."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from gamkit.errors import (
    AliasingWarning,
    ConvergenceWarning,
    SeparationWarning,
    SmoothnessWarning,
    warn,
)
from gamkit.fitting.extraction import aliased_columns, design_coefficients
from gamkit.fitting.fit import Fit
from gamkit.fitting.solution import Iteration, Solution
from gamkit.formula import ModelSpec, SmoothTerm
from gamkit.inference.fitted import FittedModel, TermSummary
from gamkit.inference.missingness import effects_as_contrasts
from gamkit.inference.reported import reported_predictor
from gamkit.terms.random import VarianceComponents
from gamkit.terms.smooth import instability


def describe(fit: Fit, spec: ModelSpec, n_missing: int) -> FittedModel:
    solution = fit.solution
    columns = map(list, zip(*solution.history, strict=True))
    random = fit.problem.random_terms
    n_variances = sum(
        len(solution.variances[k]) * term.spec.smoother.automatic for k, term in random.items()
    )
    return FittedModel(
        spec,
        solution.family,
        effects_as_contrasts(spec, reported_predictor(fit)),
        aliased_columns(solution),
        tuple(_summary(written, solution, k) for k, written in enumerate(spec.smooth_terms)),
        fit.problem.n_rows,
        n_missing,
        float(solution.df),
        solution.converged,
        dict(zip(Iteration._fields, columns, strict=True)),
        float(sum(solution.term_dfs[k] for k in random) - n_variances),
    )


def _summary(written: SmoothTerm, solution: Solution, position: int) -> TermSummary:
    problem, kind = solution.problem, written.kind
    smoother = problem.terms[position].spec.smoother
    name = kind if isinstance(kind, str) else getattr(kind, "__name__", type(kind).__name__)
    if position in problem.random_terms:
        term, parameters = problem.random_terms[position], solution.variances[position]
        smoothness, components = term.smoothness(parameters), term.components(parameters)
        is_singular = term.is_singular(parameters, solution.coupling.model.system.weights(position))
        edfs, parts = [solution.term_dfs[position]], []
    else:
        parts = [
            part for part in problem.curve_terms[position].components if part in solution.curves
        ]
        operators = [solution.curves[part].operator for part in parts]
        smoothness = tuple(n for each in operators for n in _numbers(each.smoothness)) or (
            math.nan,
        )
        shared, components = map(solution.shared_df, parts), VarianceComponents({}, {})
        is_singular = False
        edfs = [max(each.df - lost, 0.0) for each, lost in zip(operators, shared, strict=True)]
    parameter = "" if np.isnan(smoothness).all() else smoother.parameter
    edf, levels = float(sum(edfs)), tuple(map(float, edfs)) if len(edfs) > 1 else ()
    return TermSummary(
        name,
        edf,
        parameter,
        smoothness,
        smoother.automatic,
        components.deviations,
        components.correlations,
        is_singular,
        levels,
        smoother.is_penalised and any(solution.curves[part].weighted.flexibility for part in parts),
    )


def _numbers(value: Any) -> list[float]:
    if isinstance(value, numbers.Real):
        return [float(value)]
    return [float(each) for each in value] if isinstance(value, tuple | np.ndarray) else [math.nan]


def issue_warnings(fit: Fit, model: FittedModel) -> None:
    terms, aliasing = fit.problem.terms, fit.solution.aliasing
    repeats = [model.spec.column_names[column] for column in model.aliased]
    repeats += [terms[position].spec.label for position in aliasing.duplicates]
    if repeats:
        message = f"Left out, as the rest of the model already holds the same: {_listed(repeats)}."
        warn(message, AliasingWarning)
    warn_of_missed_df(fit.solution)

    cause = instability(terms)
    if fit.solution.drift is not None:
        drifting = _drifting(fit)
        is_smooth = {term.spec.label for term in fit.problem.curve_terms.values()}.issuperset(
            drifting
        )
        remedy = (
            "Give the term a small df, or drop it."
            if is_smooth
            else "Merge sparse levels, or drop or simplify the term."
        )
        warn(
            "Perfect separation: some rows are predicted exactly, so the effect of "
            f"{_listed(drifting)} has no finite estimate, and its standard error means nothing. "
            + (cause or remedy),
            SeparationWarning,
        )
    elif not model.converged:
        remedy = (
            "Raise max_iter, fix the smoothness with df=, or remove one of any terms that "
            "concurvity() shows to be alike."
        )
        warn(
            f"The fit did not converge: after {len(fit.solution.history)} iteration(s) and "
            f"{sum(each.sweeps for each in fit.solution.history)} sweep(s) it is still about "
            f"{fit.solution.remaining:.2g} standard errors away. {cause or remedy}",
            ConvergenceWarning,
        )


def warn_of_missed_df(solution: Solution) -> None:
    """Warn of a `df` that was not reached, unless the fit diverged, which has its own warning."""
    misses: dict[str, tuple[float, float]] = {}
    for part, fit in (
        solution.curves.items() if solution.converged and solution.drift is None else ()
    ):
        if (wanted := part.smoother.df) is not None:
            pair = wanted, fit.operator.linearised(fit.response).df
            misses[part.label] = max(
                misses.get(part.label, pair), pair, key=lambda each: abs(each[1] - each[0])
            )
    for label, (wanted, reached) in misses.items():
        warn_if_out_of_reach(label, wanted, reached)


def warn_if_out_of_reach(label: str, wanted: float | None, reached: float) -> None:
    # Smoothers with whole numbers of bins, knots or neighbours can only come near.
    if wanted is not None and abs(reached - wanted) > max(0.5, 0.05 * wanted):
        message = f"df={wanted:g} is out of reach for these data; the fit has df={reached:.3g}."
        warn(f"{label}: {message}", SmoothnessWarning)


def _drifting(fit: Fit) -> list[str]:
    problem, step = fit.problem, fit.solution.drift
    assert step is not None
    layout = problem.parametric
    moves = np.abs(design_coefficients(problem, step))
    moves[layout.dense_columns] *= np.diag(problem.conditioner)
    sizes = dict(zip(layout.names, moves, strict=True))
    for term, block in zip(problem.terms, problem.smooth_slices, strict=True):
        shares = term.prior / term.prior.sum()
        sizes[term.spec.label] = np.sqrt(shares @ (step[block] - shares @ step[block]) ** 2)
    named = {name: size for name, size in sizes.items() if name != "Intercept"}
    moving = [name for name, size in named.items() if size > max(0.2 * max(named.values()), 1e-3)]
    return moving or ["Intercept"]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
