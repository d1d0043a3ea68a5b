"""Guards for a parametric covariate that is largely a curve in a smooth's predictor."""

from __future__ import annotations

import bisect

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Matrix
from gamkit.fitting.curve_fit import CurveFit
from gamkit.fitting.problem import Piece, Problem
from gamkit.fitting.residuals import Residuals
from gamkit.grid.bordered import BORDER
from gamkit.grid.matrices import whitening
from gamkit.grid.products import cross_product, mapped
from gamkit.smoothers.cosines import cosines
from gamkit.smoothers.trends import TrendFit
from gamkit.terms.smooth import Component

_MEDIAN_SQUARE = 0.455
"""The median of a squared standard normal, which turns the median cosine into the level of a flat
spectrum."""
_MOST_COSINES = 48
_LEAST_INDEPENDENCE = 0.03
_MOST_NODES = 3000
_ROUNDING = 1e-11
"""A variance below this share of the largest is rounding error."""


def df_floors(problem: Problem) -> dict[Component, float]:
    """The least df of each automatic curve that a numeric covariate follows.

    Smoothness is chosen from partial residuals. If a covariate z follows a curve in x, z can take
    that curve for itself, leave the smooth nothing to see, and end with a biased coefficient and
    too small an error. So, as Dominici, McDermott and Hastie (2004) advise, the smooth is kept
    flexible enough to follow z.
    """
    first = int(problem.parametric.has_intercept)
    wanted = [
        position
        for position, term in problem.curve_terms.items()
        if term.spec.is_plain_curve
        and term.spec.smoother.automatic
        and not term.components[0].shrinks
    ]
    if not wanted or len(problem.conditioner) == first:
        return {}
    blocks = [problem.first_smooth + position for position in wanted]

    def sums(piece: Piece) -> list[Matrix]:
        dense, weights = piece.bases[0], piece.prior_weights
        return [cross_product(dense, piece.bases[block], weights) for block in (0, *blocks)]

    known = [problem.tables[0, block] for block in (0, *blocks) if (0, block) in problem.tables]
    squares, *on_nodes = known if len(known) > len(blocks) else problem.pieces.total(sums)
    floors = {}
    for position, totals in zip(wanted, on_nodes, strict=True):
        term = problem.curve_terms[position]
        part = term.components[0]
        floors[part] = _floor(part, term.prior, totals[first:].T, squares[first:, first:])
    return floors


def _floor(part: Component, weights: Floats, totals: Matrix, squares: Matrix) -> float:
    """From the covariates' `totals` on the nodes, and their cross-products over the rows."""
    n_rows, root = part.nodes.n_rows, np.sqrt(weights)[:, None]
    count = min(_MOST_COSINES, len(weights) - 2, n_rows // 10)
    if count < 2:
        return 0.0
    basis, _ = cosines(part.nodes, count, rank_share=0.5)
    line = TrendFit(part.nodes, weights, degree=1).columns
    orthonormal = np.linalg.qr(root * np.hstack([line, basis]))[0]
    loadings = orthonormal.T @ np.divide(totals, root, out=np.zeros(totals.shape), where=root > 0)
    # The combination of covariates with most of its variance, beyond a line, in the cosines.
    beyond_line = squares - loadings[:2].T @ loadings[:2]
    mixing = whitening(beyond_line, absolute=1e-8 * weights.sum(), relative=_ROUNDING)
    if not mixing.size:
        return 0.0
    spectra, correlations, _ = np.linalg.svd(loadings[2:] @ mixing, full_matrices=False)
    by_chance = (np.sqrt(count) + np.sqrt(mixing.shape[1])) ** 2 / n_rows
    if correlations[0] ** 2 < defaults.CONFOUNDED_SHARE + by_chance:
        return 0.0
    # A covariate with one value for each year or site is a function of x, but it is no curve.
    if count * np.median(spectra[:, 0] ** 2) > defaults.CONFOUNDED_SHARE * _MEDIAN_SQUARE:
        return 0.0
    # Only the main cosines count, or a step in x would ask for interpolation.
    main = 2 * np.searchsorted(np.cumsum(spectra[:, 0] ** 2), 0.5) + 6
    amplitudes = correlations[0] * spectra[:main, 0]
    followed = orthonormal[:, 2 : 2 + main] @ amplitudes
    curve = np.divide(followed, root[:, 0], out=np.zeros(len(followed)), where=weights > 0)
    allowed = defaults.CONFOUNDING_MISSED * max(1 - amplitudes @ amplitudes, _LEAST_INDEPENDENCE)
    tuner, most = part.smoother.tuner(part.nodes, weights), min(4.0 * int(main), n_rows / 8)

    def is_enough(position: int) -> bool:
        operator = tuner.candidate(position).linearised(curve)
        return operator.df > most or bool(
            weights * curve @ (curve - operator.apply(curve)) < allowed
        )

    position = bisect.bisect_left(range(len(tuner.candidates) - 1), True, key=is_enough)
    return float(min(tuner.candidate(position).linearised(curve).df, most))


def withheld_covariates(
    problem: Problem, residuals: Residuals, position: int, fit: CurveFit
) -> Matrix | None:
    """The combinations of covariates that an unpenalised smoother would reproduce, as curves.

    Such a covariate and the smooth can trade without limit. A penalty settles the matter, but with
    a smoother like loess there may be no fixed point at all.
    """
    curve, part = fit.weighted, fit.weighted.component
    has_covariates = len(problem.parametric.names) > problem.parametric.has_intercept
    is_prone = fit.operator.is_linear and not part.smoother.is_penalised
    if not (has_covariates and is_prone and len(part.nodes) <= _MOST_NODES):
        return None
    if (key := ("covariates", position)) not in residuals.memo:  # All `by` levels share them.
        residuals.memo[key] = _covariates(problem, residuals, position)
    squares, on_nodes = residuals.memo[key]
    totals, weights = on_nodes[part.cells], curve.weights[:, None]
    means = np.divide(totals, weights, out=np.zeros(totals.shape), where=weights > 0)
    trends = curve.trend.fitted(means)
    mixing = whitening(
        squares - totals.T @ trends, absolute=1e-8 * weights.mean(), relative=_ROUNDING
    )
    if not mixing.size:
        return None
    curves = (means - trends) @ mixing
    passed = fit.operator.gains(curves)
    shares, rotation = np.linalg.eigh((passed + passed.T) / 2)
    reproduced = shares > defaults.REPRODUCED_SHARE
    return curves @ rotation[:, reproduced] if reproduced.any() else None


def _covariates(problem: Problem, residuals: Residuals, position: int) -> tuple[Matrix, Matrix]:
    """Their products, and their totals on a term's nodes. Many levels' dummies are left out."""
    first, levels = problem.first_smooth, problem.levels
    maps: list[Matrix | None] = [
        None
        if block < first and (levels is None or (levels[at] == BORDER).all())
        else np.empty((at.stop - at.start, 0))
        for block, at in enumerate(problem.slices)
    ]
    tables = [mapped(residuals.table(first + position, k), maps[k]) for k in range(first)]
    return residuals.gram(maps).model, np.hstack(tables)
