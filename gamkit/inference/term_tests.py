"""Each smooth term's tests, of no effect and of no more than a line, and its concurvity.

A test that reuses the chosen smoothness rejects too often. These are score tests against fixed
alternatives instead: the term is taken out, the other terms are allowed to make up for it, and
what is left in the residuals is compared with lines and cosines in the rank of x.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from gamkit import defaults
from gamkit.arrays import Floats, Indices, Matrix
from gamkit.fitting.curve_fit import CurveFit
from gamkit.fitting.smoothness import Choice
from gamkit.grid.matrices import dense, hstack, symmetric_power, whitening
from gamkit.inference.quadratic_forms import ScoreVariance, combined, score_pvalues
from gamkit.smoothers.cosines import cosines
from gamkit.smoothers.trends import TrendFit
from gamkit.smoothers.tuner import SeveralPenaltiesTuner
from gamkit.terms.smooth import CurveTerm

_FEWEST_COSINES = 20
_FEW_ROWS = 8.5
"""A node with more rows than this is not taken for an outlier."""


@dataclass(frozen=True)
class TermTests:
    pvalue: float
    pvalue_nonlinear: float
    concurvity: float = 0.0
    """The share of the fitted term's variation that the other terms could reproduce."""
    worst_concurvity: float = 0.0
    """The greatest such share for any function about as smooth as the fitted one."""
    level_pvalues: tuple[float, ...] = ()
    level_pvalues_nonlinear: tuple[float, ...] = ()
    """The two tests of each `by` level's own curve."""


@dataclass(frozen=True)
class Alternatives:
    """Columns on a term's nodes: the fitted term, then lines, cosines and ramps in the tails.

    A line has the frequency 0, and a ramp infinity.

    With several `by` levels, each level's fitted curve follows at the end.
    """

    columns: Any
    frequencies: Floats
    reach: float
    """The frequency up to which the fitted term follows the data."""
    levels: Indices
    """That of each line and cosine."""

    @classmethod
    def of(cls, term: CurveTerm, fits: Sequence[CurveFit], values: Floats) -> Alternatives:
        blocks = [_curve_alternatives(term, fit) for fit in fits]
        frequencies = np.concatenate([frequencies for _, frequencies in blocks])
        whole, fitted = np.zeros((term.size, 1)), {}
        for part, fit in zip(term.components, fits, strict=True):
            own, weights = values[part.cells], fit.weighted.weights
            level = 0 if term.spec.has_multiplier else weights @ own / weights.sum()
            whole[part.cells] = fitted[part] = (own - level)[:, None]
        others = {part: own for part, (own, _) in zip(term.components, blocks, strict=True)}
        by_level = term.side_by_side(fitted if len(fits) > 1 else {})
        columns = hstack([whole, term.side_by_side(others), by_level])
        df = max(fit.operator.df for fit in fits)
        levels = np.repeat(np.arange(len(fits)), [len(own) for _, own in blocks])
        return cls(columns, frequencies, max(df, 0) ** (1 / term.spec.n_predictors), levels)

    @property
    def slow(self) -> Indices:
        """The columns that are about as smooth as the fitted term."""
        return 1 + np.flatnonzero(self.frequencies <= max(self.reach, self.frequencies.min()))

    def chosen(self, level: int | None = None) -> Indices:
        """The columns of the whole term or of one level, with the fitted curve first."""
        stop = 1 + len(self.frequencies)
        if level is None:
            return np.arange(stop)
        return np.append(
            stop + level, 1 + np.arange(*np.searchsorted(self.levels, [level, level + 1]))
        )

    def pvalues(
        self,
        chosen: Indices,
        scores: Floats,
        adjusted: Matrix,
        variance: ScoreVariance,
        outlying: Matrix,
    ) -> tuple[float, float]:
        """Of no effect and of a line, from the `chosen` columns' scores at the fit.

        `adjusted` are their products, less what the rest of the model explains. For each test,
        `outlying` has the part of the scores that is due to one outlying row; the p-value is the
        larger of those with and without it.
        """
        null_scores, products = (scores + dense(adjusted[:1])[0])[1:], adjusted[1:, 1:]
        matrix, frequency = variance.matrix[1:, 1:], self.frequencies[chosen[1:] - 1]
        lines, ramps = frequency == 0, frequency == np.inf
        is_cosine = ~lines & ~ramps
        fading = is_cosine * np.minimum(
            1, frequency[is_cosine].min(initial=1e9) / frequency.clip(1)
        )
        slow, middling = (is_cosine & (frequency <= most) for most in (3, 8))

        def test(
            both: Matrix, matrix: Matrix, sizes: Sequence[Floats], shares: Sequence[float]
        ) -> float:
            own = variance._replace(matrix=matrix)
            return max(
                combined(own.pvalues(scores, np.array(sizes, float)), shares)
                for scores in both[: 1 + (both[0] != both[1]).any()]
            )

        effect, bend = (np.array([null_scores, null_scores - each[1:]]) for each in outlying)
        sizes = lines, slow, middling, is_cosine, ramps
        pvalue = nonlinear = test(effect, matrix, sizes, defaults.EFFECT_SHARES)
        if lines.any():
            # The columns have unit length, so the threshold is absolute.
            slopes = products[:, lines] @ symmetric_power(products[lines][:, lines], -1, 1e-8)
            matrix = matrix - slopes @ matrix[lines]
            beyond = bend - bend[:, lines] @ slopes.T, matrix - matrix[:, lines] @ slopes.T
            nonlinear = test(*beyond, (fading, *sizes[2:]), defaults.NONLINEAR_SHARES)
        return pvalue, nonlinear

    def concurvity(self, adjusted: Matrix, marginal: Matrix) -> tuple[float, float]:
        """From the columns' products, with and without the other terms allowed for."""
        observed = 1 - adjusted[0, 0] / marginal[0, 0] if marginal[0, 0] > 0 else 0.0
        slow = self.slow
        mixing = whitening(marginal[np.ix_(slow, slow)], absolute=1e-6)
        own = np.linalg.eigvalsh(mixing.T @ adjusted[np.ix_(slow, slow)] @ mixing)
        worst = max(1 - own.min(initial=1.0), observed)
        return float(np.clip(observed, 0, 1)), float(np.clip(worst, 0, 1))


def _curve_alternatives(term: CurveTerm, fit: CurveFit) -> tuple[Matrix, Floats]:
    """One level's lines and cosines, centred and of unit length."""
    nodes, weights, period = fit.operator.nodes, fit.weighted.weights, term.spec.smoother.cycle
    count = max(_FEWEST_COSINES * nodes.n_predictors, math.ceil(min(2 * fit.operator.df, 200)))
    part, tuner = fit.weighted.component, fit.weighted.tuner
    if isinstance(tuner, SeveralPenaltiesTuner) and (period or part.passes < 1):
        # A cyclic surface or a pure interaction is tested only for what it can be.
        (basis, frequencies), degree = tuner.slowest(count), part.passes
    else:
        count, degree = min(count, len(nodes) - 1), int(period is None)
        basis, frequencies = cosines(nodes, count, rank_share=1.0, period=period)
    if nodes.n_predictors == 1 and period is None:
        ramps = _ramps(nodes.counts)
        basis = np.hstack([basis, ramps])
        frequencies = np.append(frequencies, np.full(ramps.shape[1], np.inf))
    lines = TrendFit(replace(nodes, warp=None), weights, degree).columns
    basis -= weights @ basis / weights.sum()
    # A varying coefficient has no effect only if it is 0; any other term, if it is constant.
    lines = lines if term.spec.has_multiplier else lines[:, 1:]
    columns = np.hstack([lines, basis])
    lengths = np.sqrt(weights @ columns**2)
    columns /= np.where(lengths > 1e-8 * math.sqrt(weights.sum()), lengths, np.inf)
    return columns, np.concatenate([np.zeros(lines.shape[1]), frequencies])


def _ramps(counts: Floats) -> Matrix:
    """log(m/rank) over the m outermost rows at each end, for three m from a few rows to many."""
    through = np.cumsum(counts)
    most = defaults.MOST_TAIL_SHARE * through[-1]
    if most < defaults.FEWEST_TAIL_ROWS:
        return np.empty((len(counts), 0))
    lengths = defaults.FEWEST_TAIL_ROWS * (most / defaults.FEWEST_TAIL_ROWS) ** np.array(
        [0, 0.5, 1]
    )
    ranks = np.array([through - counts / 2, through[-1] - through + counts / 2]) + 1
    return np.hstack(list(np.log(np.maximum(lengths / ranks[:, :, None], 1))))


def outlier_scores(
    term: CurveTerm, fits: Sequence[CurveFit], values: Floats, scores: Floats, scale: float
) -> Matrix:
    """On the nodes, each level's most telling outlier: from a constant, and from a line."""
    outlying = np.zeros((2, term.size))
    for part, fit in zip(term.components, fits, strict=True):
        nodes, weights = replace(part.nodes, warp=None), fit.weighted.weights
        y = fit.weighted.partial_residuals(values[part.cells], scores[part.cells])
        lines = TrendFit(nodes, weights, 1)
        leverages = weights * np.vecdot(lines.columns, lines.columns) / weights.sum()
        deleted = (y - lines.fitted(y)) / np.maximum(1 - leverages, 1e-6)
        for own, residuals in zip(
            outlying, (y - weights @ y / weights.sum(), deleted), strict=True
        ):
            sizes = np.abs(residuals) * np.sqrt(weights / scale) * (nodes.counts < _FEW_ROWS)
            shares = np.clip(sizes - defaults.TESTED_OUTLIER, 0, 1)
            node = np.argmax(shares * sizes**2 * leverages / np.maximum(nodes.counts, 1))
            own[part.places[node]] = (shares * weights * residuals)[node]
    return outlying


def variance_tests(
    scores: Floats,
    values: Floats,
    weights: Floats,
    alternative: Matrix,
    adjusted: Matrix,
    scale: float,
    df_scale: float,
) -> TermTests:
    """The score test of zero variance; see `RandomTerm.alternative`."""
    null_scores = (scores + adjusted @ values) / math.sqrt(scale)
    variance, sizes = alternative.T @ adjusted @ alternative, np.ones((1, alternative.shape[1]))
    pvalue = score_pvalues(null_scores @ alternative, variance, sizes, df_scale).item()
    spread = weights @ (values - weights @ values / weights.sum()) ** 2
    shared = float(np.clip(1 - values @ adjusted @ values / spread, 0, 1)) if spread > 0 else 0.0
    return TermTests(1.0 if math.isnan(pvalue) else pvalue, math.nan, shared, shared)


def large_variance_test(choice: Choice | None, position: int, tested: range) -> TermTests:
    """For a random term of many levels, whose estimated variances are close to normal: Wald's.

    Several `tested` parameters are combined by Bonferroni's rule.
    """
    if choice is None or position not in choice.trial.criterion.random:
        return TermTests(math.nan, math.nan)
    gradient, hessian = choice.trial.derivatives(choice.variance_scale)
    is_interior = np.abs(gradient) < 0.1 * hessian.diagonal()

    def pvalue(own: int) -> float:
        rest = np.flatnonzero(is_interior & (np.arange(len(gradient)) != own))
        slopes = np.linalg.lstsq(hessian[np.ix_(rest, rest)], hessian[rest, own])[0]
        # The error of log λ is that of the variance relative to its size.
        return float(ndtr(-math.sqrt(max(hessian[own, own] - hessian[own, rest] @ slopes, 0) / 2)))

    first = choice.trial.criterion.random[position].start
    return TermTests(min(len(tested) * min(pvalue(first + k) for k in tested), 1.0), math.nan)
