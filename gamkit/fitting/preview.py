"""A fit to a sample of the rows, which spares local scoring its first steps over all of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gamkit.families import Likelihood
from gamkit.fitting.curve_fit import Smoothness
from gamkit.fitting.problem import Problem
from gamkit.fitting.solution import Start
from gamkit.grid.partitions import InMemory, Partitions
from gamkit.terms.base import TermSpec
from gamkit.terms.rows import Rows

_SAMPLED_ROWS, _FEWEST_ROWS = 30_000, 300_000
_GOLDEN = 0.6180339887
"""Steps of this size do not fall in with any cycle in the rows' order."""
_GROWTH_OF_LAM = 5 / 9
"""REML's λ for a smooth curve grows as about this power of the number of rows."""


def sample_for(
    data: Partitions[Rows],
    n_rows: int,
    specs: Sequence[TermSpec],
    family: Likelihood,
    is_alone: bool,
) -> InMemory[Rows] | None:
    """Some rows, if there are many, and curves whose smoothness takes several steps to settle.

    Steps are cheap with one or two curves, if their predictor `is_alone` in the likelihood.
    """
    fewest = 3 if is_alone and not family.n_extra else 1
    is_suited = all(spec.is_plain_curve and spec.smoother.is_penalised for spec in specs)
    if family.is_linear or n_rows < _FEWEST_ROWS or len(specs) < fewest or not is_suited:
        return None
    if not isinstance(data, InMemory):
        return None

    def sampled(rows: Rows) -> Rows:
        places = np.arange(len(rows) * _SAMPLED_ROWS // n_rows) * _GOLDEN % 1 * len(rows)
        own = rows[np.unique(places.astype(np.intp))]
        return replace(own, dense=np.ascontiguousarray(own.dense))

    return data.map(sampled)


def carried_over(start: Start, sample: Problem, whole: Problem) -> Start:
    """The `start` that a `sample` gave, in the terms of the `whole` problem."""
    dense, factors = np.split(start.parametric, [len(whole.conditioner)])
    dense = whole.conditioner @ np.linalg.solve(sample.conditioner, dense)
    growth = (whole.n_rows / sample.n_rows) ** _GROWTH_OF_LAM
    smoothness = {
        position: (Smoothness(own.value * growth, own.line_penalty),)
        for position, (own,) in start.smoothness.items()
    }
    return replace(start, parametric=np.append(dense, factors), smoothness=smoothness)
