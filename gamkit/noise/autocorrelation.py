"""The autocorrelation of a series' residuals about its curves, beside the model's."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.grid.partitions import InMemory
from gamkit.inference.fitted import FittedModel
from gamkit.noise.screens import Screen, Tally
from gamkit.smoothers.layout import stacked
from gamkit.smoothers.noise import NoiseCurve, Process
from gamkit.terms.rows import Rows


def autocorrelation(
    model: FittedModel, rows: Rows, eta: Floats, scale: float
) -> pd.DataFrame | None:
    """By lag, the `observed` and `expected` correlations and the `pairs`; `None` if no series.

    The residuals are the working ones, averaged at each time, with any serial noise left in them.
    """
    if not model.family.has_deviance or len(rows) < model.nobs:
        return None
    working = model.family.working(rows.y, eta, rows.weights)
    values = np.ones(len(rows)), working.full_weights, working.scores
    terms = model.spec.smooth_terms
    for k, term in enumerate(terms):
        curve = model.predictor.smooths[k].curves[0]
        if term.kind == "ar1" and isinstance(curve, NoiseCurve):
            tally = Tally.of(stacked(rows.smooths[k].x), values)
            variance = model.smooths[k].variance_components(scale)["sd"] ** 2
            process = Process(tally.points, curve.process.time_constant)
            return _table(tally, process, curve(tally.points), variance, scale)
    curves = [k for k, summary in enumerate(model.smooths) if not summary.is_random]
    for proposal in Screen(model.spec, InMemory([rows]), len(rows), curves).proposals:
        if proposal.kind == "ar1":
            tally = Tally.of(stacked(proposal.read(rows).x), values)
            if tally.is_series(proposal, len(rows)):
                return _table(tally, Process(tally.points, 0.0), 0.0, 0.0, scale)
    return None


def _table(
    tally: Tally, process: Process, noise: Floats | float, variance: float, scale: float
) -> pd.DataFrame:
    points, (_, weights, scores) = tally.points, tally.sums
    weights = weights + 1e-300
    errors = np.sqrt(variance + scale / weights)
    residuals, shares = (scores / weights + noise) / errors, math.sqrt(variance) / errors
    residuals /= np.sqrt(np.mean(residuals**2)) + 1e-300
    table = {}
    for lag in range(1, min(round(10 * math.log10(len(points))), len(points) - 1) + 1):
        same = (points[lag:, :-1] == points[:-lag, :-1]).all(axis=1)
        if same.any():
            correlations = np.exp(-process.distance(points[:-lag], points[lag:]))
            expected = (shares[lag:] * shares[:-lag] * correlations)[same].mean()
            table[lag] = (residuals[lag:] * residuals[:-lag])[same].mean(), expected, same.sum()
    return pd.DataFrame.from_dict(table, "index", columns=["observed", "expected", "pairs"])
