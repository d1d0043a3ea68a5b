"""Keep a noise term from giving away training rows when a model is saved or written as SQL.

With one row at each time, a series' fitted noise is close to its residuals, from which the response
follows. The same values are what predicts between the observed times, so no export can both hide
the rows and predict as the fit does, and the user has to choose.

A Markov process needs only its last state to forecast. Without its other values it is the same
process given less data, so predictions there come from the other terms, with wider intervals.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gamkit import defaults
from gamkit.errors import GamError, require_flag
from gamkit.inference.fitted import FittedModel
from gamkit.inference.posterior import Posterior
from gamkit.smoothers.noise import NoiseCurve
from gamkit.terms.noise_errors import NoiseUncertainty


def for_export(
    model: FittedModel, posterior: Posterior, keep_noise: bool | None
) -> tuple[FittedModel, Posterior]:
    """The model and its errors, with the noise that `keep_noise` allows: see `GAMResults.save`."""
    if keep_noise is not None:
        require_flag("keep_noise", keep_noise)
    functions, errors = list(model.predictor.smooths), list(posterior.smooths)
    for k, term in enumerate(model.spec.smooth_terms):
        curve, own = functions[k].curves[0], errors[k]
        if keep_noise or not (isinstance(curve, NoiseCurve) and isinstance(own, NoiseUncertainty)):
            continue
        is_kept = (own.counts >= defaults.FEWEST_ROWS_TO_SAVE) | (own.counts == 0)
        if is_kept.all():
            continue
        if keep_noise is None:
            raise GamError(_choice(term.label, np.count_nonzero(~is_kept), model))
        if term.kind == "ar1":
            is_kept |= np.append(~curve.process.is_linked, True)
        kept = np.flatnonzero(is_kept)
        errors[k] = thinned = own.thinned(kept)
        values = curve.values[kept] if len(kept) else np.zeros(1)
        functions[k] = replace(functions[k], curves=(NoiseCurve(thinned.process, values),))
    model = replace(model, predictor=replace(model.predictor, smooths=tuple(functions)))
    return model, replace(posterior, smooths=tuple(errors))


def _choice(label: str, count: int | np.integer, model: FittedModel) -> str:
    origin = ', which noise="auto" added,' if label in model.added else ""
    return (
        f"{label}{origin} has {count:,} value(s) estimated from fewer than "
        f"{defaults.FEWEST_ROWS_TO_SAVE} rows each, and those rows could be worked out from them. "
        "Give keep_noise=True to include them and predict exactly as this fit does, or "
        "keep_noise=False to leave them out and predict there from the other terms. Forecasts "
        "past the end of a series are the same either way."
    )
