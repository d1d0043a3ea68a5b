"""Rows that are copies of other rows, as after a join or a resample.

Copies share all of their error, which is tied noise with nothing beside it. Its likelihood has no
maximum, but its limit is plain: each row counts once.

A bootstrap relies on its rows' numbers of copies c, though. Counted once, they would be a subsample
whose estimates vary too little. So unless the c are very uneven, the rows have the weights
c·Σc/Σc², whose sum is Kish's effective sample size. If all the c are equal, these are 1.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from gamkit import defaults
from gamkit.arrays import Indices
from gamkit.grid.partitions import InMemory, Partitions
from gamkit.noise.screens import Sample
from gamkit.terms.rows import Rows, with_weight_factors

_FIRST_ROWS = 2000


def without_repeats(
    data: Partitions[Rows], response: Sample, curves: Sequence[int]
) -> InMemory[Rows] | None:
    """The distinct rows, if many others are copies of them and not alike by chance.

    Rows with the same predictors must then nearly always have the same response, and far more often
    than neighbours along any of the `curves` do.
    """

    if (
        len(response.values) >= 10
        and response.counts.mean() < 1 + defaults.LEAST_REPEATED_SHARE / 2
    ):
        return None  # The responses themselves are hardly ever equal.

    def keys(rows: Rows) -> list[Any]:
        return [_predictor_keys(rows), _hashed(_response_columns(rows))]

    def counts(cells: Any, responses: Any) -> tuple[int, int, int]:
        """The distinct predictors, those that are repeated, and the distinct rows."""
        copies = np.unique(cells, return_counts=True)[1]
        n_distinct = len(np.unique(cells + responses, return_counts=True)[1])
        return len(copies), int(np.count_nonzero(copies > 1)), n_distinct

    def joined(a: list[Any], b: list[Any]) -> list[Any]:
        return list(map(np.append, a, b))

    n_cells, _, n_distinct = counts(*data.total(lambda rows: keys(rows[:_FIRST_ROWS]), joined))
    if n_distinct > 1.02 * n_cells:  # Most data are ruled out here, without a look at every row.
        return None
    cells, responses = data.total(keys, joined)
    n_cells, n_repeated, n_distinct = counts(cells, responses)
    all_keys = cells + responses
    is_pure = n_distinct - n_cells <= 0.02 * n_repeated
    if not is_pure or n_distinct > (1 - defaults.LEAST_REPEATED_SHARE) * len(cells):
        return None
    pieces = data.total(lambda rows: [rows[first_occurrences(rows)]], operator.add)
    kept = ~pd.Index(np.concatenate([*map(_row_keys, pieces)])).duplicated()
    masks = np.split(kept, np.cumsum([len(rows) for rows in pieces])[:-1])
    pieces = [
        rows[np.flatnonzero(own)] for rows, own in zip(pieces, masks, strict=True) if own.any()
    ]

    responses = np.concatenate([_hashed(_response_columns(rows)) for rows in pieces])
    orders = (np.argsort(np.concatenate([rows.smooths[k].x[0] for rows in pieces])) for k in curves)
    n_alike = max(np.count_nonzero(np.diff(responses[order]) == 0) for order in orders)
    chance = bdtr(n_distinct - n_cells, n_repeated, 1 - (n_alike + 1) / (n_distinct + 1))
    if chance >= defaults.REPEATS_BY_CHANCE:
        return None
    return InMemory(_weighted(pieces, np.bincount(pd.factorize(all_keys)[0])))


def _weighted(pieces: list[Rows], copies: Indices) -> list[Rows]:
    weights = copies * (copies.sum() / (copies @ copies))
    if np.ptp(copies) == 0 or 1 / weights.mean() > defaults.MOST_DESIGN_EFFECT_OF_COPIES:
        return pieces
    return with_weight_factors(pieces, weights)


def first_occurrences(rows: Rows) -> Indices:
    return np.flatnonzero(~pd.Index(_row_keys(rows)).duplicated())


def _row_keys(rows: Rows) -> Any:
    return _predictor_keys(rows) + _hashed(_response_columns(rows))


def _response_columns(rows: Rows) -> Iterable[Any]:
    return np.atleast_2d(rows.y.T)


def _predictor_keys(rows: Rows) -> Any:
    own = [each for s in rows.smooths for each in (*s.x, s.level, s.multiplier)]
    return _hashed([*rows.dense, *rows.factors, *own, rows.offset, rows.weights])


def _hashed(columns: Iterable[Any]) -> Any:
    keys: Any = np.uint64(0)
    for column in (each for each in columns if each is not None):
        keys = pd.util.hash_array(keys + np.asarray(column, np.float64).view(np.uint64))
    return keys
