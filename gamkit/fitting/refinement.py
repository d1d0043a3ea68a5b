"""Find the grids that are too coarse for a fitted curve, or for a signal in its residuals."""

from __future__ import annotations

import math

import numpy as np

from gamkit import defaults
from gamkit.arrays import Matrix
from gamkit.fitting.curve_fit import CurveFit
from gamkit.fitting.problem import Piece
from gamkit.fitting.solution import Solution
from gamkit.grid import loops
from gamkit.grid.basis import NodeBasis
from gamkit.smoothers.layout import Layout
from gamkit.terms.functions import AdditivePredictor

_BINS_IN_A_CELL = 16
_PARTS_OF_A_CELL = 6


def refined_layouts(solution: Solution, predictor: AdditivePredictor) -> list[Layout] | None:
    """Every term's layout, if any of them has to be finer."""
    if solution.drift is not None:
        return None
    problem, hiding, finer = solution.problem, _hiding_a_signal(solution), {}
    for position in solution.aliasing.swept:
        term = problem.curve_terms[position]
        scale = term.spec.design_effect * (1.0 if solution.family.known_scale else solution.scale)
        operators = [solution.curves[part].operator for part in term.components]
        fits = list(zip(operators, predictor.smooths[position].curves, strict=True))
        curves = [solution.curves[part] for part in term.components]
        least = (
            _PARTS_OF_A_CELL
            if position in hiding
            else max(_parts_for_lam(c, scale) for c in curves)
        )
        if layout := term.layout.refined(fits, scale, least):
            finer[position] = layout
    return [finer.get(k, term.layout) for k, term in enumerate(problem.terms)] if finer else None


def _parts_for_lam(fit: CurveFit, scale: float) -> int:
    """The parts that every cell needs, if a λ that is found on the grid is to be close enough.

    Binning blurs, so log λ is out by about 2.6·(df/nodes)², and a curve moves by Sf − f for each
    unit of that. It matters where the bias is many standard errors, as on a narrow peak.
    """
    operator, part = fit.operator, fit.weighted.component
    is_found = part.smoother.is_penalised and part.smoother.smoothness is None
    if not is_found or part.nodes.exact or part.nodes.n_predictors > 1:
        return 1
    curve = operator.unshrunken.apply(fit.response)
    moves = (operator.unshrunken.apply(curve) - curve) ** 2 / (scale * operator.influence)
    error = (
        2.6 * (operator.df / len(part.nodes)) ** 2 * math.sqrt(moves[part.nodes.counts > 0].max())
    )
    share = error / defaults.GRID_ERROR
    return min(math.ceil(math.sqrt(3 * share)), 2 * _PARTS_OF_A_CELL) if share > 1 else 1


def _hiding_a_signal(solution: Solution) -> list[int]:
    """The automatic curves whose residuals are correlated on a finer scale than their cells.

    A curve that cannot follow a fast signal stays a line, and so shows no need of more nodes. With
    a the residuals' sums in neighbouring narrow bins and v their sums of squares, the statistic is
    Σaₖaₖ₊₁/√Σvₖvₖ₊₁, which is standard normal for any independent noise.
    """
    problem, family = solution.problem, solution.family
    terms = {k: problem.curve_terms[k] for k in solution.aliasing.swept}
    positions = [
        position
        for position, term in terms.items()
        if solution.choice and term.spec.smoother.automatic and term.spec.n_predictors == 1
        if not term.layout.grid.exact
    ]
    if not positions:
        return []
    blocks, first = problem.blocks(solution.coefficients), problem.first_smooth

    def sums(piece: Piece) -> list[Matrix]:
        scores, tables = piece.working(blocks, family).scores, []
        for position in positions:
            basis = piece.bases[first + position]
            assert isinstance(basis, NodeBasis)
            tables.append(np.zeros(((basis.size + 1) * _BINS_IN_A_CELL, 2)))
            loops.bin_within_cells(*basis.stencils[0], scores, _BINS_IN_A_CELL, tables[-1])
        return tables

    found = []
    for position, table in zip(positions, problem.pieces.total(sums), strict=True):
        totals, squares = table[table[:, 1] > 0].T / [[solution.scale**0.5], [solution.scale]]
        units = np.sqrt(squares.mean()) if len(squares) else 1.0
        totals, squares = totals / units, squares / units**2
        # A curve chosen at a larger scale leaves more in the residuals, whatever its grid.
        limit = defaults.HIDDEN_SIGNAL * max(terms[position].spec.design_effect, 1)
        if totals[1:] @ totals[:-1] > limit * np.sqrt(squares[1:] @ squares[:-1]):
            found.append(position)
    return found if solution.scale > solution.least_scale or family.known_scale else []
