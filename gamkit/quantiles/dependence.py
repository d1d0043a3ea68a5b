"""Clusters for a quantile fit whose rows have been found to share noise.

A model of the mean takes such noise in as a term. A quantile given that term would be one of the
remaining scatter only, and too near the median. So here the noise stays in the response, and the
smoothness and the errors allow for it as they do for any clusters.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gamkit import defaults
from gamkit.formula.clusters import CovType
from gamkit.inference.fitted import FittedModel
from gamkit.inference.workspace import Workspace
from gamkit.noise.proposals import Proposal
from gamkit.quantiles.pilot import LocationScale, clipped_tails
from gamkit.terms.rows import Rows


def pilot_beside_noise(
    rows: Rows,
    make_pilot: Callable[[Rows, CovType], LocationScale],
    fit_mean: Callable[[Rows], tuple[Workspace, Sequence[Proposal]]],
) -> tuple[LocationScale, CovType]:
    """A varying spread can look like shared noise, so noise must show with its weights too."""
    bounded = replace(rows, response=clipped_tails(rows.y))
    work, proposals = fit_mean(bounded)
    clustered, cov_type = _clustered(rows, work.model, proposals)
    pilot = make_pilot(clustered, cov_type)
    if (
        not proposals
        or work.model.n_repeated
        or fit_mean(replace(bounded, weights=pilot.weights))[1]
    ):
        return pilot, cov_type
    return make_pilot(rows, CovType()), CovType()


def _clustered(
    rows: Rows, mean: FittedModel, proposals: Sequence[Proposal]
) -> tuple[Rows, CovType]:
    """From a model of the `mean`, and the noise terms that were added to it; the first decides."""
    if proposals:
        proposal, summary = proposals[0], mean.smooths[-len(proposals)]
        *keys, last = proposal.read(rows).x
        name = "value of " + ", ".join(place.text for place in proposal.places)
        if proposal.kind == "ar1":
            distinct, steps = np.unique(last, return_inverse=True)
            rho = summary.correlations["rho"]
            length = defaults.QUANTILE_BLOCK_LENGTH * (1 + rho) / max(1 - rho, 1e-9)
            n_series = len(pd.unique(keys[0])) if keys else 1
            count = max(
                int(len(distinct) / length), -(-defaults.QUANTILE_FEWEST_BLOCKS // n_series)
            )
            last, name = steps * count // len(distinct), f"block of {proposal.places[-1].text}"
        keys.append(last)
    elif mean.n_repeated:
        keys, name = [rows.y, *(x for each in rows.smooths for x in each.x)], "set of copied rows"
    else:
        return rows, CovType()
    codes = pd.MultiIndex.from_arrays(keys).factorize()[0].astype(np.uint32)
    return replace(rows, clusters=codes), CovType("cluster", name, int(codes.max()) + 1)
