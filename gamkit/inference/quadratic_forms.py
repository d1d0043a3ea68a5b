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

    def pvalue(self, scores: Floats, sizes: Floats) -> float | None:
        test = box_pvalue if self.is_wishart else score_pvalue
        return test(scores / math.sqrt(self.scale), self.matrix, sizes, self.df)


def chi_square_tail(statistic: float, df: float, df_scale: float) -> float:
    """P(χ²(df) > statistic), or its F version if the scale is estimated on `df_scale` df."""
    statistic = max(statistic, 0.0)
    if math.isinf(df_scale):
        return float(chdtrc(df, statistic))
    return float(fdtrc(df, df_scale, statistic / df))


def score_pvalue(scores: Floats, variance: Matrix, sizes: Floats, df_scale: float) -> float | None:
    """Test Σ (sizeₖ·scoreₖ)², a weighted sum of χ²(1) under the null hypothesis.

    Its tail is that of the shifted, scaled χ² with the same three moments (Pearson 1959). `None`
    if the alternative has no direction that the null model lacks.
    """
    used = np.flatnonzero(sizes)
    matrix = variance[used][:, used] * sizes[used] * sizes[used, None]
    first, square = matrix.trace(), matrix @ matrix.T
    if first <= 1e-7 * (sizes @ sizes):
        return None
    second, third = square.trace(), (square * matrix).sum()
    df = second**3 / third**2
    statistic = (np.sum((sizes * scores) ** 2) - first) * second / third + df
    return chi_square_tail(float(statistic), float(df), df_scale)


def box_pvalue(scores: Floats, variance: Matrix, sizes: Floats, df: float) -> float | None:
    """`score_pvalue` for a variance V that is a sample covariance on `df` degrees of freedom.

    The statistic over tr V is referred to F(ν, ν·df) with ν = (tr V)²/tr V², as in Box's test for
    repeated measures. Both parts of ν are estimated without bias, as Huynh and Feldt's are.
    """
    matrix = variance * sizes * sizes[:, None]
    first, second = np.trace(matrix), np.vdot(matrix, matrix)
    if first <= 1e-7 * (sizes @ sizes):
        return None
    width = ((df + 1) * first**2 - 2 * second) / max(df * second - first**2, 1e-9 * second)
    width = float(np.clip(width, 1, np.count_nonzero(sizes)))
    return float(fdtrc(width, width * df, np.sum((sizes * scores) ** 2) / first))


def combined(pvalues: Sequence[float | None], weights: Sequence[float]) -> float:
    """The Cauchy combination (Liu and Xie 2020), which holds however the tests depend."""
    usable = [(p, weight) for p, weight in zip(pvalues, weights, strict=True) if p is not None]
    if not usable:
        return 1.0
    terms = (weight / math.tan(math.pi * min(max(p, 1e-300), 0.99)) for p, weight in usable)
    return math.atan2(sum(weight for _, weight in usable), sum(terms)) / math.pi
