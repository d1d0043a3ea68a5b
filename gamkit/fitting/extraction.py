"""Extract the parametric coefficients and the fitted curves from the values on the nodes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from gamkit.arrays import Floats, Indices
from gamkit.fitting.problem import Problem
from gamkit.fitting.solution import Solution
from gamkit.smoothers.curves import Trend
from gamkit.terms.functions import AdditivePredictor, TermFunction


def extract_predictor(solution: Solution) -> tuple[Solution, AdditivePredictor]:
    """Centre the terms, and turn node values into the smoothers' own curves."""
    problem = solution.problem
    solution = replace(solution, coefficients=solution.aliasing.identified(solution.coefficients))
    params = design_coefficients(problem, solution.coefficients)
    params[aliased_columns(solution)] = 0.0
    smooths = tuple(_function(solution, position) for position in range(len(problem.terms)))
    return solution, AdditivePredictor(problem.parametric, params, smooths)


def _function(solution: Solution, position: int) -> TermFunction:
    problem = solution.problem
    values = solution.coefficients[problem.smooth_slices[position]]
    if position in problem.random_terms:
        return problem.random_terms[position].fitted(values, solution.variances[position])
    term = problem.curve_terms[position]
    if position in solution.aliasing.duplicates:
        return term.function([Trend(np.zeros(1), np.zeros(()), np.zeros(1))])
    return term.function(
        [solution.curves[part].curve(values[part.cells]) for part in term.components]
    )


def design_coefficients(problem: Problem, coefficients: Floats) -> Floats:
    """The parametric blocks of `coefficients` (a vector, or columns), on the design's columns."""
    layout = problem.parametric
    params = np.zeros((len(layout.names), *coefficients.shape[1:]))
    dense = coefficients[problem.slices[0]]
    params[layout.dense_columns] = solve_triangular(problem.conditioner, dense, check_finite=False)
    for columns, block in zip(layout.factor_columns, problem.slices[1:], strict=False):
        params[columns] = coefficients[block]
    return params


def aliased_columns(solution: Solution) -> Indices:
    """The design's columns that were left out as repeats."""
    layout = solution.problem.parametric
    columns = np.concatenate([layout.dense_columns, *layout.factor_columns])
    return np.sort(columns[~solution.aliasing.kept[: len(columns)]])
