"""Report each `missing(x)` as a treatment contrast: zero for the rows that have x.

The fit gives the term two random intercepts about zero, b₀ for the rows that have x and b₁ for the
rest. Moving b₀ into the model's constant changes no prediction. It gives the intercept its usual
meaning, and spares it the large error of a mean of two levels.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gamkit.arrays import Floats
from gamkit.formula import ModelSpec
from gamkit.inference.analysis import Analysis
from gamkit.smoothers.random_effect import LevelEffects
from gamkit.terms.functions import AdditivePredictor
from gamkit.terms.uncertainty import LevelUncertainty


def effects_as_contrasts(spec: ModelSpec, predictor: AdditivePredictor) -> AdditivePredictor:
    params, smooths = predictor.params, list(predictor.smooths)
    for k, constant in _terms(spec):
        if isinstance(curve := smooths[k].curves[0], LevelEffects):
            params = params + constant * curve.values[0]
            shifted = replace(curve, values=curve.values - curve.values[0])
            smooths[k] = replace(smooths[k], curves=(shifted,))
    return replace(predictor, params=params, smooths=tuple(smooths))


def errors_as_contrasts(spec: ModelSpec, analysis: Analysis) -> Analysis:
    params, smooths = analysis.posterior.params, analysis.posterior.smooths
    for k, constant in _terms(spec):
        if isinstance(own := smooths[k], LevelUncertainty):
            params, smooths = params + np.outer(constant, own.loadings[0]), list(smooths)
            smooths[k] = replace(own, loadings=own.loadings - own.loadings[0])
    posterior = replace(analysis.posterior, params=params, smooths=smooths)
    return replace(analysis, posterior=posterior)


def _terms(spec: ModelSpec) -> list[tuple[int, Floats]]:
    """Each missingness term's position, with the coefficients c for which X·c is 1 in every row.

    There are none if the parametric terms do not span a constant.
    """
    positions = [k for k, term in enumerate(spec.smooth_terms) if term.is_missingness]
    constant = _constant(spec) if positions else None
    return [] if constant is None else [(k, constant) for k in positions]


def _constant(spec: ModelSpec) -> Floats | None:
    constant = np.zeros(len(spec.column_names))
    if spec.has_intercept:
        constant[0] = 1.0
        return constant
    for columns, coding in zip(spec.layout.factor_columns, spec.layout.codings, strict=True):
        constant[:] = 0.0
        constant[columns] = np.linalg.lstsq(coding, np.ones(len(coding)))[0]
        if np.allclose(coding @ constant[columns], 1.0):
            return constant
    return None
