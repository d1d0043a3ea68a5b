"""The checks that the records of a file belong together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gamkit.errors import blaming
from gamkit.families import Conditional, Likelihood
from gamkit.formula import SmoothTerm
from gamkit.inference.fitted import FittedModel, Precomputed
from gamkit.inference.posterior import CurveUncertainty
from gamkit.io.container import require
from gamkit.smoothers.groups import GroupCurves
from gamkit.terms.functions import TermFunction
from gamkit.terms.uncertainty import RandomUncertainty


def check_whole(model: FittedModel, derived: Precomputed) -> None:
    """Require that records which are each valid describe one model."""
    posterior, outline = derived.analysis.posterior, derived.outline
    n_columns, terms = len(model.spec.column_names), model.spec.smooth_terms
    by_column = model.predictor.params, posterior.params, outline.column_means
    require(all(len(each) == n_columns for each in by_column), "the coefficients do not match")
    require((model.aliased < n_columns).all() and model.nobs, "a count is out of range")
    _check_baseline(model, derived)
    by_term = model.predictor.smooths, posterior.smooths, outline.marks
    sizes = {len(each) for each in (*by_term, model.smooths, derived.analysis.tests)}
    require(sizes == {len(terms)}, "the smooth terms do not match")
    for term, function, uncertainty, marks in zip(terms, *by_term, strict=True):
        with blaming(term.label):
            _check_function(term, function, [()] * len(function.curves))
            _check_uncertainty(term, uncertainty, posterior.params.shape[1])
            widths = [each.shape[1] for each in marks]
            require(widths == [len(term.predictors)] * len(function.curves), "its rug is wrong")


def _check_baseline(model: FittedModel, derived: Precomputed) -> None:
    problem, strata = "the baseline hazard does not match", model.spec.strata
    require((derived.survival is not None) == model.family.is_survival, problem)
    if derived.survival:
        baseline, n_normals = derived.survival.baseline, derived.analysis.posterior.params.shape[1]
        require(len(baseline.sizes) == (len(strata.levels or ()) if strata else 1), problem)
        require(baseline.values.shape[1] == n_normals + 2, problem)


def check_predictors(parts: Sequence[tuple[FittedModel, Precomputed]]) -> None:
    """Require a part for each of the family's predictors, with errors on the same normals."""
    family, constants = parts[0][0].family, parts[0][1].analysis.constants
    if not isinstance(family, Conditional):
        are_separate = all(model.family.may_be_one_of_several for model, _ in parts)
        return require(len(parts) == 1 or are_separate, "it has predictors to spare")
    found = [model.family for model, _ in parts]
    require(_states(found) == _states(family.predictors.values()), "its predictors do not match")
    sizes = (derived.analysis.posterior.params.shape[1] for _, derived in parts)
    rows, normals = (-1, 0) if constants is None else constants.shape
    return require(rows == family.n_extra and normals <= min(sizes), "its errors do not match")


def _states(families: Iterable[Likelihood]) -> list[Any]:
    return [(each.name, each.state) for each in families]


def _check_uncertainty(
    term: SmoothTerm, uncertainty: CurveUncertainty | RandomUncertainty, n_normals: int
) -> None:
    problem = "its standard errors have the wrong shape"
    if isinstance(uncertainty, RandomUncertainty):
        n_levels = [len(each.levels or ()) for each in term.variables]
        require(uncertainty.suits(n_levels) and uncertainty.loadings.shape[1] == n_normals, problem)
    else:
        widths = [each.shape[1] for each in uncertainty.loadings]
        if (normals := uncertainty.normals) is None:
            require(set(widths) <= {n_normals}, problem)
        else:
            largest = max((each.max(initial=0) for each in normals.used), default=0)
            require(max(largest, normals.n_own) < normals.size == n_normals, problem)
            require(len(widths) > 1 and widths == [len(each) for each in normals.used], problem)
            shape = len(widths), normals.n_own
            require(normals.mean is None or normals.mean.shape == shape, problem)
        rows = [len(each) for each in uncertainty.loadings]
        require(rows == [len(each) for each in uncertainty.narrowing], problem)
        if uncertainty.bias is not None:
            _check_function(term, uncertainty.bias, [()] * len(rows))
            rows = [count - 1 for count in rows]
        _check_function(term, uncertainty.basis, [(count,) for count in rows])


def _check_function(term: SmoothTerm, function: TermFunction, shapes: list[Any]) -> None:
    """Try each curve at the corners of its box, where it must give values of its shape."""
    n_curves = len(term.by.levels) if term.by and term.by.levels else 1
    box = n_curves, len(term.predictors)
    require(function.low.shape == box and len(shapes) == n_curves, "it has the wrong curves")
    require(
        function.period is None or box[1] == np.array(function.period).size, "its period is wrong"
    )
    if term.is_by_group or isinstance(function.curves[0], GroupCurves):
        (curve,), count = function.curves, len(term.predictors[-1].levels or ())
        require(
            isinstance(curve, GroupCurves)
            and (len(curve.coefficients), len(curve.functions.pieces)) == (count + 1, box[1] - 1)
            and (function.low[0, -1], function.high[0, -1]) == (-1, count - 1),
            "its groups are wrong",
        )
    for level, shape in enumerate(shapes):
        corners = np.array([function.low[level], function.high[level]])
        values = function.of_level(level, corners if box[1] > 1 else corners[:, 0])
        require(values.shape == (2, *shape) and np.isfinite(values).all(), "its curve is wrong")
