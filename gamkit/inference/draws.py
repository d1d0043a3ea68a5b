"""Joint draws from the posterior, and new observations around them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError, LimitError
from gamkit.formula import Design
from gamkit.inference.loadings import Loadings
from gamkit.inference.prediction import linear_predictor
from gamkit.inference.submodel import Submodel

_MOST_CELLS = 250_000_000
_SHARED, _OWN, _SCALE, _NOISE = range(1, 5)
"""Each source of randomness has its own stream, so one seed gives the same curves at any rows."""


class Streams(NamedTuple):
    """Predictors share the stream of ξ, but each has its own for its random terms' levels."""

    seed: int
    predictor: int = 0

    def shared(self, size: int, n: int) -> Matrix:
        """Standard normals for ξ. The first rows are the same whatever the `size`."""
        return self._stream(_SHARED).standard_normal((size, n))

    def own(self, key: int, n: int) -> Floats:
        return self._stream(_OWN, int(key) + self.predictor).standard_normal(n)

    def inflation(self, df: float, n: int) -> Floats:
        """Draws of an estimated scale, as multiples of its estimate."""
        return np.ones(n) if math.isinf(df) else df / self._stream(_SCALE).chisquare(df, n)

    def noise(self) -> np.random.Generator:
        return self._stream(_NOISE)

    def _stream(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])


def linear_draws(submodel: Submodel, design: Design, n: int, streams: Streams) -> Matrix:
    """Shape (rows, n). An estimated scale is drawn too, which makes η multivariate t."""
    if len(design.index) * n > _MOST_CELLS:
        raise LimitError(
            f"{n:,} draws at {len(design.index):,} rows are over the limit of {_MOST_CELLS:,} "
            "numbers. Pass the rows in parts with the same seed, or use average_prediction."
        )
    model, loadings = submodel.model, Loadings(submodel)
    eta = loadings.drawn(design, streams.shared(loadings.size, n), lambda key: streams.own(key, n))
    eta *= np.sqrt(streams.inflation(model.df_scale, n))
    eta += linear_predictor(model, design.rows)[:, None]
    return eta


def posterior_draws(
    submodel: Submodel, design: Design, prior: Floats, n: int, which: str, seed: int
) -> Matrix:
    model, streams = submodel.model, Streams(seed)
    eta = linear_draws(submodel, design, n, streams)
    if which != "response":
        return eta if which == "linear" else model.family.mean(eta)
    if np.isnan(prior).any():
        raise GamError("New observations need a weight in every row, but some are missing.")
    scale = submodel.derived.goodness.scale * streams.inflation(model.df_scale, n)
    return model.family.sample(eta, prior[:, None], scale, streams.noise())
