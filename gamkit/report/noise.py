"""What the summary says of noise terms."""

from __future__ import annotations

import math
from collections.abc import Iterator

import pandas as pd

from gamkit.formula import SmoothTerm
from gamkit.inference.fitted import FittedModel
from gamkit.smoothers.noise import NoiseCurve


def noise_notes(model: FittedModel) -> Iterator[str]:
    terms = zip(model.spec.smooth_terms, model.smooths, model.predictor.smooths, strict=True)
    noise = [(term, own, function.curves[0]) for term, own, function in terms if term.is_noise]
    for term, summary, curve in noise:
        if term.kind == "ar1" and isinstance(curve, NoiseCurve):
            step = -curve.process.time_constant * math.log(summary.correlations["rho"])
            yield f"rho: the correlation of {term.label} between times {_span(term, step)} apart."
    if model.n_repeated:
        yield (
            f"Repeated rows: {model.n_repeated:,} are copies of others, as after a join or a "
            "resample. They hold nothing new, so they add nothing to the sample size."
        )
    for term in (term for term, _, _ in noise if term.label in model.added):
        yield (
            f"Added {term.label}: {_finding(term)}, which a curve would take for signal. It lowers "
            f"-2 REML by {model.added[term.label]:,.1f}."
        )
    if noise:
        yield (
            "Bands, tests and forecasts allow for the noise. Fitted values include it, as do the "
            'df and the deviance explained; predict(exclude="random") leaves it out.'
        )
    if model.added or model.n_repeated:
        yield 'To take every row as independent, give noise="independent".'


def _finding(term: SmoothTerm) -> str:
    names = [each.name for each in term.predictors]
    if term.kind == "tied":
        return f"rows with the same {' and '.join(names)} share an error"
    within = f"within each {names[0]}, " if len(names) > 1 else ""
    return f"{within}rows that are close in {names[-1]} have correlated errors"


def _span(term: SmoothTerm, step: float) -> str:
    if not term.predictors[-1].is_date:
        return f"{step:.4g}"
    units = ("day", "hour", "minute", "second")
    counts = [(pd.Timedelta(days=step) / pd.Timedelta(1, unit), unit) for unit in units]
    count, unit = next((each for each in counts if each[0] > 0.999), counts[-1])
    return f"{count:.4g} {unit}" + "s" * (f"{count:.4g}" != "1")
