"""Criteria of a whole fit, for comparing fits with and without noise terms."""

from __future__ import annotations

import numpy as np

from gamkit.fitting.problem import Piece
from gamkit.fitting.shares import noise_penalty
from gamkit.fitting.solution import Solution


def restricted_deviance(solution: Solution) -> float:
    """V of `gamkit.fitting.criterion`, but for a constant that depends only on the rows.

    The deviance takes the place of the last working problem's squares, which is Laplace's
    approximation. Where the family has parameters of its own, it is the log-likelihood.
    """
    problem, family, choice = solution.problem, solution.family, solution.choice
    assert choice is not None
    penalty, determinants = 0.0, float(choice.trial.determinants)
    for part, fit in solution.curves.items():
        smooth = fit.operator.apply(fit.response)
        penalty += float(fit.weighted.weights @ (smooth * (fit.response - smooth)))
        if part not in choice.spans:  # Only its overlap counts, whatever its basis's size.
            determinants -= float(np.log1p(solution.coupling.model.bases[part].ridge).sum())
    if random := solution.coupling.absorbed.random:
        effects = solution.coefficients[random.block.cells]
        penalty += float(effects @ (random.precision @ effects))
        determinants += random.log_determinant - random.prior.log_determinant
    blocks, scale = (
        problem.blocks(solution.coefficients),
        1.0 if family.known_scale else solution.scale,
    )

    def misfit(piece: Piece) -> float:
        if not family.n_extra:
            return piece.working(blocks, family).deviance
        eta = piece.predictor(blocks)
        return -2 * family.log_likelihood(piece.response, eta, piece.prior_weights, scale)

    total = problem.pieces.total(misfit)
    if family.n_extra:
        return total + penalty / scale + determinants
    return float(choice.scale.deviance(total + penalty)) + determinants


def generalised_cross_validation(solution: Solution) -> float:
    """The deviance over (1 − df/n)², which is about that of predictions for rows left out."""
    problem, family = solution.problem, solution.family
    blocks = problem.blocks(solution.coefficients)
    deviance = problem.pieces.total(lambda piece: piece.working(blocks, family).deviance)
    return deviance / max(1 - solution.df / problem.n_rows, 1e-6) ** 2


def scale_beside_noise(solution: Solution) -> float:
    """φ from the residuals and the noise terms together, since the residuals may be all but none.

    For the same reason it is read from the engine's curves, and not from the reported ones.
    """
    problem, family = solution.problem, solution.family
    blocks = problem.blocks(solution.coefficients)
    pearson = problem.pieces.total(lambda piece: piece.working(blocks, family).pearson)
    df = problem.n_rows - solution.df + sum(solution.term_dfs[k] for k in problem.noise_terms)
    squares = pearson + noise_penalty(solution.coupling, solution.coefficients)
    return max(squares / max(df, 0.5), solution.least_scale)
