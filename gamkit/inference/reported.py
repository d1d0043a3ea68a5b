"""The curves that a model reports: the engine's, with smoothing splines thinned of their knots."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import cast

import numpy as np

from gamkit.fitting.curve_fit import CurveFit
from gamkit.fitting.fit import Fit
from gamkit.inference.directions import Directions
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.spline import ChainTuner
from gamkit.smoothers.tails import with_limited_slopes
from gamkit.smoothers.thinning import reveals_rows, thinned, through
from gamkit.terms.functions import AdditivePredictor
from gamkit.terms.smooth import CurveTerm

_MOST_DF_TO_THIN = 200
"""Of the errors' curves, which hold no responses. Thinning them costs the square of this."""


def reported_predictor(fit: Fit) -> AdditivePredictor:
    solution, smooths = fit.solution, list(fit.predictor.smooths)
    for position in solution.aliasing.swept:
        term, function = fit.problem.curve_terms[position], smooths[position]
        scale = solution.scale * term.spec.design_effect
        curves = zip(term.components, function.curves, strict=True)
        own = (
            with_limited_slopes(
                _reported(term, solution.curves[part], curve, scale), part.smoother, part.nodes
            )
            for part, curve in curves
        )
        smooths[position] = replace(function, curves=tuple(own))
    return replace(fit.predictor, smooths=tuple(smooths))


def _reported(term: CurveTerm, fit: CurveFit, curve: NodeCurve, scale: float) -> NodeCurve:
    if not is_thinned(term, fit):
        return curve
    thin = thinned(curve, fit.operator, 1 / math.sqrt(scale), _period(term))
    if thin is None:
        return curve
    # It keeps its mean and its line, to which the residuals are orthogonal.
    return thin.spline.plus(fit.weighted.trend.curve(thin.misses))


def is_thinned(term: CurveTerm, fit: CurveFit) -> bool:
    """`exact=True` and a given `lam` ask for the solution of one stated problem, and get it."""
    is_stated = term.layout.exact or term.spec.smoother.smoothness is not None
    is_spline = isinstance(fit.weighted.tuner, ChainTuner)
    return is_spline and not is_stated and reveals_rows(fit.operator.nodes)


def reported_errors(
    term: CurveTerm, fit: CurveFit, directions: Directions, bias: NodeCurve | None
) -> tuple[NodeCurve, NodeCurve | None]:
    """The curves of a standard error. They hold no responses, but would break at each x too."""
    basis, period = directions.curves, _period(term)
    if not is_thinned(term, fit) or fit.operator.df > _MOST_DF_TO_THIN:
        return basis, bias
    n_trends = len(directions.narrowing) - len(directions.gains)
    sizes = np.sqrt(np.append(np.zeros(n_trends), directions.gains))
    thin = thinned(basis, directions.operator, sizes, period)
    if thin is None:
        return basis, bias
    return thin.spline, bias and through(bias, thin.breaks, period)


def _period(term: CurveTerm) -> float | None:
    """Of a term that has one predictor."""
    return cast("float | None", term.spec.smoother.cycle)
