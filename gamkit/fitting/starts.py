"""A curve's smoothness before any choice: from its options, an earlier fit or a pilot."""

from __future__ import annotations

from functools import partial

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.fitting.bases import first_smoothness
from gamkit.fitting.curve_fit import Anchor, CurveFit, Smoothness, WeightedCurve
from gamkit.fitting.problem import Problem
from gamkit.fitting.solution import Start
from gamkit.smoothers.base import Pilot


def inherited(start: Start | None, position: int, level: int) -> Smoothness | None:
    return start.smoothness[position][level] if start and position in start.smoothness else None


def reweighted(earlier: CurveFit, curve: WeightedCurve) -> CurveFit:
    """Under the `curve`'s new weights: as its options say, or as smooth as it was."""
    smoother = curve.component.smoother
    if not smoother.automatic:
        return CurveFit(curve, smoother.fixed(curve.tuner), 0.0, earlier.response)
    operator = curve.operator(earlier.smoothness)
    return CurveFit(curve, operator, earlier.line_penalty, earlier.response)


def first_fit(
    problem: Problem,
    curve: WeightedCurve,
    place: tuple[int, int],
    response: Floats,
    start: Start | None,
    floor: float | None,
) -> CurveFit:
    """For the curve at a term's position and a level, with at least `floor` df.

    The `start` of an automatic smoother that has no penalty is the pilot that it follows.
    """
    smoother, (position, level) = curve.component.smoother, place
    if not smoother.automatic:
        return CurveFit(curve, smoother.fixed(curve.tuner), 0.0, response)
    smoothness = inherited(start, position, level)
    if smoothness is None and not smoother.is_penalised:  # The pilot took it for a duplicate.
        return CurveFit(curve, curve.tuner.for_df(floor or 1), 0.0, response)
    smoothness = smoothness or first_smoothness(curve, max(defaults.FIRST_DF, floor or 0))
    if smoother.is_penalised:
        return CurveFit(curve, curve.operator(smoothness), smoothness.line_penalty, response)
    assert start is not None
    function = partial(start.smooths[position].of_level, level)
    scale = start.scale * problem.terms[position].spec.design_effect
    pilot = Pilot(function, smoothness.value, scale, response - curve.trend.fitted(response))
    operator = smoother.following(curve.tuner, pilot)
    if floor is not None and operator.df < floor:
        operator = curve.tuner.for_df(floor)
    operator = curve.shrunken(operator, smoothness.line_penalty)
    return CurveFit(curve, operator, smoothness.line_penalty, response)


def anchor_for(
    problem: Problem, pilot: Start | None, position: int, level: int, weights: Floats
) -> Anchor | None:
    """For an unpenalised curve, which in local scoring could diverge at an isolated row."""
    term = problem.curve_terms[position]
    part = term.components[level]
    is_prone = part.smoother.automatic and not part.smoother.is_penalised
    if pilot is None or pilot.family.is_linear or not is_prone:
        return None
    prior = term.prior[part.cells]
    least = prior * (defaults.ANCHOR_SHARE * weights.sum() / prior.sum())
    values = pilot.smooths[position].of_level(level, part.nodes.points)
    return Anchor(np.maximum(least - weights, 0), values)
