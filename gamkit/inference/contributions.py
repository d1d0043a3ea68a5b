"""What each term contributes to the linear predictor, measured from its training average."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gamkit.arrays import Floats
from gamkit.formula import ModelSpec, ParametricTerm, SmoothTerm
from gamkit.grid.partitions import Partitions
from gamkit.inference.fitted import Contributions, FittedModel
from gamkit.inference.prediction import term_values
from gamkit.terms.rows import Rows


def columns_of(term: ParametricTerm | SmoothTerm) -> tuple[str, ...]:
    """The data columns that a term reads."""
    return tuple(dict.fromkeys(c for each in term.variables for c in each.predictor.variables))


def with_missingness(spec: ModelSpec, values: Mapping[str, Any]) -> dict[str, Any]:
    """The terms' values, with each `missing(x)` added to the first term in x only."""
    owners = {columns_of(term): term.label for term in reversed(spec.written_terms)}
    merged = dict(values)
    for term in spec.smooth_terms:
        if term.is_missingness and (owner := owners.get(columns_of(term))):
            merged[owner] = merged[owner] + merged.pop(term.label)
    return merged


def contribution_sums(model: FittedModel, rows: Rows) -> Floats:
    values = with_missingness(model.spec, term_values(model, rows)).values()
    return np.array([rows.prior_weights @ each for each in values])


def summarise_contributions(
    model: FittedModel, data: Partitions[Rows], means: Floats
) -> Contributions:
    def distances(rows: Rows) -> Floats:
        values = with_missingness(model.spec, term_values(model, rows)).values()
        sizes = (np.abs(each - mean) for each, mean in zip(values, means, strict=True))
        return np.array([rows.prior_weights.sum(), *(rows.prior_weights @ each for each in sizes)])

    totals = data.total(distances)
    deviations = totals[1:] / totals[0]
    spec = model.spec
    labels = ["Intercept", *with_missingness(spec, dict.fromkeys(spec.term_labels, 0))]
    labels += [" + ".join(spec.offset_labels)] * bool(spec.offsets)
    return Contributions(
        *(dict(zip(labels, each.tolist(), strict=True)) for each in (means, deviations))
    )
