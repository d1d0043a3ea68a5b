"""The stated limits on the joint system, checked before it is allocated."""

from __future__ import annotations

import math

from gamkit.arrays import Indices
from gamkit.errors import LimitError
from gamkit.fitting.long_series import has_long_series
from gamkit.fitting.solution import Solution
from gamkit.terms.base import Term

MAX_JOINT_COLUMNS = 12_000
MAX_NODE_VALUES = 250_000_000
"""Nodes times columns, over all terms: 2 GB, of which there are a few copies."""

_COLUMNS_PER_PREDICTOR = 25
_COLUMNS_PER_DF = 3
_STILL_WORKS = "predict() and the fitted values work without them."


def check_joint_size(solution: Solution, levels: Indices | None = None) -> None:
    """Refuse a fit whose standard errors and tests would not fit in memory.

    The coefficients that have `levels` are eliminated level by level, and need no joint columns.
    """
    problem, widths, eliminated = solution.problem, _widths(solution), dict[Term, int]()
    n_columns = len(problem.parametric.names)
    if levels is not None:
        n_columns = int((levels[: problem.smooth_slices[0].start] < 0).sum())
        terms = zip(problem.terms, problem.smooth_slices, strict=True)
        eliminated = {t: widths.pop(t) for t, at in terms if t in widths and levels[at].max() >= 0}
    n_columns += sum(widths.values())
    if n_columns > MAX_JOINT_COLUMNS:
        raise LimitError(
            f"Standard errors and tests would need about {n_columns:,} columns, and the limit is "
            f"{MAX_JOINT_COLUMNS:,}. Use fewer smooth terms, by= levels or df; {_STILL_WORKS}"
        )
    # An absorbed term has no columns of its own, but each level meets all the others.
    sizes = {term: term.size * (width or n_columns) for term, width in widths.items()}
    # Sparse values take more room than dense ones, and have more copies.
    for term, width in eliminated.items():
        within = (sum(map(len, term.nodes)) + width) // term.spec.n_curves
        sizes[term] = 2 * width * (n_columns + within)
    if sum(sizes.values()) > MAX_NODE_VALUES and not has_long_series(solution.problem):
        largest = max(sizes, key=sizes.__getitem__)
        raise LimitError(
            f"Standard errors and tests would need about {sum(sizes.values()):,} values, most for "
            f"{largest.spec.label}, and the limit is {MAX_NODE_VALUES:,}. Use fewer levels, terms "
            f"or df, or a spline or loess without exact=True; {_STILL_WORKS}"
        )


def out_of_memory(solution: Solution) -> LimitError:
    """For a fit that is within the limits, but not within this process's memory."""
    widths = _widths(solution)
    largest = max(widths, key=lambda term: term.size * widths[term], default=None)
    return LimitError(
        "There is not enough memory for standard errors and tests. Use fewer levels, knots or df"
        f"{f', above all in {largest.spec.label}' if largest else ''}; {_STILL_WORKS}"
    )


def _widths(solution: Solution) -> dict[Term, int]:
    """About how many directions and test functions each term brings."""
    problem = solution.problem
    widths: dict[Term, int] = {
        t: 2 * t.size * (not t.is_large) for t in problem.random_terms.values()
    }
    for term in (problem.curve_terms[position] for position in solution.aliasing.swept):
        fixed = _COLUMNS_PER_PREDICTOR * term.spec.n_predictors
        widths[term] = sum(
            min(
                2 * len(part.nodes),
                fixed + math.ceil(_COLUMNS_PER_DF * solution.curves[part].operator.df),
            )
            for part in term.components
        )
    return widths
