"""What tied noise would gain if only the curve on its predictor gave way, and the rest were held.

At the distinct values of x, the curve's partial residuals then have the variances φ·(1/w + v). So
the criterion at each v is the spline's own with the weights w/(1 + v·w), and needs no refit.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gamkit.arrays import Floats
from gamkit.fitting.fit import Fit
from gamkit.smoothers.spline import ChainTuner

_RATIOS = np.exp(np.arange(-3.5, 5, 1.2))
"""The values of v·w that are tried, at the mean w."""


def tied_gain(
    fit: Fit, position: int, x: Floats, counts: Floats, weights: Floats, scores: Floats
) -> float:
    """The fall in −2·REML, from the sums at each distinct `x`; infinite if it cannot be told so."""
    solution, term = fit.solution, fit.problem.curve_terms[position]
    fitted, choice = solution.curves[term.components[0]], solution.choice
    curve = fitted.weighted
    is_plain = term.spec.is_plain_curve and isinstance(curve.tuner, ChainTuner)
    if not is_plain or choice is None or fit.problem.random_terms or weights.min() <= 0:
        return math.inf
    nodes = replace(curve.component.nodes, points=x, counts=counts, exact=True, axes=(x,))
    y, u = (
        fit.predictor.smooths[position].of_level(0, x) + scores / weights,
        nodes.compressed.points,
    )

    def parts(variance: float) -> tuple[Floats, Floats, Floats]:
        """Decreasing values of λ, with the sum of squares and the log-determinants at each."""
        own = weights / (1 + variance * weights)
        tuner = term.spec.smoother.tuner(nodes, own)
        if curve.flexibility and not variance:  # Beside noise, a penalty is constant.
            tuner = tuner.varying(curve.flexibility)
        assert isinstance(tuner, ChainTuner)
        of_line = math.log(own.sum() * (own @ (u - own @ u / own.sum()) ** 2))
        determinants = tuner.log_determinants - tuner.log_determinants[0] + of_line
        return tuner.candidates, tuner.misfits(y), determinants + np.log1p(variance * weights).sum()

    lams, squares, determinants = parts(0.0)
    rest = choice.trial.squares - np.interp(
        -np.log(fitted.operator.smoothness), -np.log(lams), squares
    )

    def least(squares: Floats, determinants: Floats) -> float:
        return float((choice.scale.deviance(np.maximum(rest + squares, 0)) + determinants).min())

    with_noise = (least(*parts(ratio / weights.mean())[1:]) for ratio in _RATIOS)
    return least(squares, determinants) - min(with_noise)
