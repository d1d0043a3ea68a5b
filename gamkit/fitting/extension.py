"""Adding terms of given smoothness to a fit, whose own terms keep the smoothness that they have.

Choosing it again is slower, and on real data no more accurate. It is also less safe: beside
interactions, REML can let two correlated curves swing far in opposite directions.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gamkit import defaults
from gamkit.families import Likelihood
from gamkit.fitting.extraction import extract_predictor
from gamkit.fitting.fit import Fit, fit_model
from gamkit.fitting.problem import Problem
from gamkit.fitting.scorer import Task
from gamkit.fitting.scoring import local_scoring
from gamkit.fitting.solution import Controls
from gamkit.grid.partitions import Partitions
from gamkit.smoothers.curves import Trend
from gamkit.smoothers.layout import lay_out
from gamkit.terms.base import TermSpec
from gamkit.terms.functions import TermFunction
from gamkit.terms.rows import ParametricLayout, Rows


def fit_extended(
    earlier: Fit,
    data: Partitions[Rows],
    n_rows: int,
    parametric: ParametricLayout,
    specs: Sequence[TermSpec],
    family: Likelihood,
    controls: Controls,
) -> Fit:
    """`fit_model`, for `specs` that are those of the `earlier` fit and some more."""
    if _can_be_held(earlier):
        fit = _held(earlier, data, specs, controls)
        if fit.solution.scale > defaults.SCALE_TO_CHOOSE_AGAIN * earlier.solution.scale:
            return fit
    return fit_model(data, n_rows, parametric, specs, family, controls)


def _can_be_held(fit: Fit) -> bool:
    """Whether the earlier smoothness can be fixed. Some terms' tests need their own criterion."""
    sizes = [term.size for term in fit.problem.random_terms.values()]
    is_plain = fit.pilot is None and fit.robustness is None and not fit.problem.noise_terms
    is_sound = fit.solution.converged and fit.solution.drift is None
    return is_plain and is_sound and max(sizes, default=0) <= defaults.MOST_LEVELS_AS_COLUMNS


def _held(
    earlier: Fit, data: Partitions[Rows], specs: Sequence[TermSpec], controls: Controls
) -> Fit:
    old, start, labels = earlier.problem, earlier.as_start, [spec.label for spec in specs]
    places = [labels.index(term.spec.label) for term in old.terms]
    new = [k for k in range(len(specs)) if k not in places]
    added = lay_out(
        [specs[k].smoother for k in new],
        [labels[k] for k in new],
        data.map(lambda rows: [rows.smooths[k].x for k in new]),
        [specs[k].n_predictors for k in new],
        old.n_rows,
        controls.exact,
    )
    order = np.argsort(places + new)
    layouts = [*(term.layout for term in old.terms), *added]
    functions = [*start.smooths, *(_zero(specs[k].n_predictors) for k in new)]
    start = replace(
        start,
        smooths=tuple(functions[k] for k in order),
        smoothness={places[k]: each for k, each in start.smoothness.items()},
        basis_sizes={},
        variances={places[k]: each for k, each in start.variances.items()},
    )
    layouts = [layouts[k] for k in order]
    family = start.family
    problem = Problem(data, old.n_rows, old.parametric, specs, layouts, controls.select, family)
    (solution,) = local_scoring([Task(problem, family, controls, start, start)])
    return Fit(*extract_predictor(solution))


def _zero(n_predictors: int) -> TermFunction:
    zeros = np.zeros(n_predictors)
    return TermFunction((Trend(zeros, np.zeros(()), zeros),), zeros[None], zeros[None], None, False)
