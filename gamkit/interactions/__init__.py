"""`interactions=`: find the pairs of predictors that an additive fit's residuals call for."""

from __future__ import annotations

import math
from itertools import chain, zip_longest
from typing import Any

from gamkit import defaults
from gamkit.errors import GamError, require_number
from gamkit.formula.partitioned import is_dask_frame
from gamkit.grid.threads import threads
from gamkit.results import GAMResults


def most_interactions(option: Any, data: Any) -> int:
    """The number that the `interactions` of `gam()` allows."""
    if isinstance(option, str | bool) and option != "auto":
        raise GamError(f'interactions must be "auto" or the most to add, not {option!r}.')
    most = defaults.MOST_INTERACTIONS if isinstance(option, str) else option
    require_number("interactions", most, at_least=0, whole=True, required=True)
    if most and is_dask_frame(data):
        raise GamError(
            "interactions= needs the rows in memory. Search a sample of the Dask frame, and then "
            "fit the formula that was found."
        )
    return int(most)


def interaction_terms(fit: GAMResults, most: int) -> list[str]:
    """At `most` terms to add to the formula, in the order in which they were chosen.

    Classes share one formula, so their choices are merged, each pair at its least shrinkage.
    """
    if not most:
        return []
    from gamkit.interactions.candidates import chosen_pairs

    parts = list(fit.predictors.values()) if fit._model.family.has_predictor_per_class else [fit]
    with threads(fit._n_jobs):
        found = [chosen_pairs(part._model, part._design(None), most) for part in parts]
    ranked = dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*found))))
    shrinks = {pair: min(each.get(pair, math.inf) for each in found) for pair in ranked}
    return [f"ti({pair}, shrink={float(f'{value:.2g}'):g})" for pair, value in shrinks.items()][
        :most
    ]
