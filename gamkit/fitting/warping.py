"""Which predictors are smoothed on a compressed scale.

Every long-tailed one is at first. A curve goes back to the scale of x only if its partial residuals
clearly prefer that, as they do when the truth is a line in x.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.fitting.curve_fit import CurveFit, Smoothness, WeightedCurve
from gamkit.fitting.problem import Problem
from gamkit.grid.warp import warp_for
from gamkit.smoothers.choice import at_minimum
from gamkit.smoothers.layout import Layout
from gamkit.smoothers.tuner import OnePenaltyTuner, Tuner
from gamkit.terms.base import TermSpec
from gamkit.terms.smooth import Component


def with_warp(spec: TermSpec, layout: Layout) -> Layout:
    if not spec.smoother.warps or spec.n_predictors > 1:
        return layout
    return replace(layout, warp=warp_for(layout.histograms[0]))


def without_warps(problem: Problem, positions: Collection[int]) -> Problem:
    return problem.with_terms(
        [
            replace(term, layout=replace(term.layout, warp=None)) if k in positions else term
            for k, term in enumerate(problem.terms)
        ]
    )


def needless_warps(
    problem: Problem,
    curves: Mapping[Component, CurveFit],
    coefficients: Floats,
    scores: Floats,
    scale: float,
    for_a_line: float = defaults.EVIDENCE_FOR_A_LINE,
) -> list[int]:
    """The positions of the terms that fit better on the original scale."""
    needless = []
    for position, term in problem.curve_terms.items():
        if term.layout.warp and term.components[0] in curves:
            weighted = [curves[part].weighted for part in term.components]
            cells = (problem.cells[part] for part in term.components)
            ys = [
                curve.partial_residuals(coefficients[own], scores[own])
                for curve, own in zip(weighted, cells, strict=True)
            ]
            if _prefers_x(weighted, ys, scale * term.spec.design_effect, for_a_line):
                needless.append(position)
    return needless


def _prefers_x(
    curves: Sequence[WeightedCurve], ys: Sequence[Floats], scale: float, for_a_line: float
) -> bool:
    # Each is a fall in −2·REML, from the warped curve to one in x.
    to_line = to_curve = from_varying = 0.0
    for curve, y in zip(curves, ys, strict=True):
        tuners = curve.tuner, curve.constant.tuner, _tuner_in_x(curve)
        fitted, warped, plain = (_own_criterion(each, y, scale) for each in tuners)
        to_line += warped.min() - plain[0]
        to_curve += warped.min() - plain.min()
        from_varying += fitted.min() - plain.min()
    is_line = to_line > max(for_a_line, to_curve - defaults.EVIDENCE_FOR_A_LINE)
    return is_line or from_varying > defaults.EVIDENCE_AGAINST_WARP


def unwarped(fit: CurveFit, part: Component, y: Floats, scale: float) -> CurveFit:
    """The curve as this `part`, which has no warp, at the λ that suits its partial residuals."""
    curve = replace(fit.weighted, component=part, flexibility=None)
    lam = at_minimum(curve.tuner, _own_criterion(curve.tuner, y, scale)).smoothness
    return replace(fit, weighted=curve).at(Smoothness(lam, fit.line_penalty))


def doubt_about_warp(curve: WeightedCurve, y: Floats, scale: float) -> Floats:
    """On the nodes, the root mean square error that comes of not knowing the right scale.

    It is the distance to the curve on the scale of x, times the root of that curve's probability.
    """
    tuners = curve.tuner, _tuner_in_x(curve)
    criteria = [_own_criterion(each, y, scale) for each in tuners]
    fitted, plain = (at_minimum(*each).apply(y) for each in zip(tuners, criteria, strict=True))
    probability = expit((criteria[0].min() - criteria[1].min()) / 2)
    return np.asarray(np.sqrt(probability) * np.abs(plain - fitted))


def _own_criterion(tuner: Tuner, y: Floats, scale: float) -> Floats:
    """A curve's own −2·REML at each λ, from a line onwards. The line is free on either scale."""
    assert isinstance(tuner, OnePenaltyTuner)
    determinants = tuner.log_determinants
    return np.asarray(tuner.misfits(y) / scale + determinants - determinants[0])


def _tuner_in_x(curve: WeightedCurve) -> Tuner:
    part = curve.component
    return part.smoother.tuner(replace(part.nodes, warp=None), curve.weights)
