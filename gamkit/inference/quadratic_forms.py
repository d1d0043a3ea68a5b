"""P-values of score statistics against a fixed, smooth alternative."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from gamkit.arrays import Floats, Matrix


class ScoreVariance(NamedTuple):
    """Some scores have the variance scale·matrix, which is estimated on `df` degrees of freedom."""

    matrix: Matrix
    scale: float
    df: float
    is_wishart: bool = False
    """Whether not only the scale but the whole matrix has so few df, as from clusters."""

    def pvalues(self, scores: Floats, sizes: Matrix) -> Floats:
        test = box_pvalues if self.is_wishart else score_pvalues
        return test(scores / math.sqrt(self.scale), self.matrix, sizes, self.df)


def chi_square_tail(statistic: float, df: float, df_scale: float) -> float:
    """P(χ²(df) > statistic), or its F version if the scale is estimated on `df_scale` df."""
    return float(_tails(statistic, df, df_scale))


def _tails(statistics: Floats | float, dfs: Floats | float, df_scale: float) -> Floats:
    statistics = np.maximum(statistics, 0.0)
    if math.isinf(df_scale):
        return np.asarray(chdtrc(dfs, statistics))
    return np.asarray(fdtrc(dfs, df_scale, statistics / dfs))


def score_pvalues(scores: Floats, variance: Matrix, sizes: Matrix, df_scale: float) -> Floats:
    """For each row of `sizes`, test Σ (sizeₖ·scoreₖ)², a weighted sum of χ²(1) under the null.

    Its tail is that of the shifted, scaled χ² with the same three moments (Pearson 1959). NaN if
    the alternative has no direction that the null model lacks.
    """
    squares = sizes**2
    first, second = _traces(variance, squares)
    third = np.empty(len(sizes))
    for k, own in enumerate(squares):
        used = own.nonzero()[0]
        matrix = variance[used][:, used] * own[used]
        third[k] = (matrix @ matrix * matrix.T).sum()
    df = second**3 / third**2
    return _tails((squares @ scores**2 - first) * second / third + df, df, df_scale)


def box_pvalues(scores: Floats, variance: Matrix, sizes: Matrix, df: float) -> Floats:
    """`score_pvalues` for a variance V that is a sample covariance on `df` degrees of freedom.

    The statistic over tr V is referred to F(ν, ν·df) with ν = (tr V)²/tr V², as in Box's test for
    repeated measures. Both parts of ν are estimated without bias, as Huynh and Feldt's are.
    """
    squares = sizes**2
    first, second = _traces(variance, squares)
    width = ((df + 1) * first**2 - 2 * second) / np.maximum(df * second - first**2, 1e-9 * second)
    width = np.clip(width, 1, np.count_nonzero(sizes, axis=1))
    return np.asarray(fdtrc(width, width * df, squares @ scores**2 / first))


def _traces(variance: Matrix, squares: Matrix) -> tuple[Floats, Floats]:
    """Of V and V² once V is scaled by each row's sizes, or NaN if it then all but vanishes."""
    first, second = squares @ variance.diagonal(), np.vecdot(squares @ variance**2, squares)
    unless_empty = np.where(first > 1e-7 * squares.sum(axis=1), 1.0, np.nan)
    return first * unless_empty, second * unless_empty


def combined(pvalues: Floats, weights: Sequence[float]) -> float:
    """The Cauchy combination (Liu and Xie 2020), which holds however the tests depend."""
    total = tangents = 0.0
    for p, weight in zip(pvalues.tolist(), weights, strict=True):
        if not math.isnan(p):
            total += weight
            tangents += weight / math.tan(math.pi * min(max(p, 1e-300), 0.99))
    return math.atan2(total, tangents) / math.pi if total else 1.0
