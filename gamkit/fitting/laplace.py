"""The Laplace approximation's dependence on η, for random effects in counts and proportions.

With the random effects integrated out, −2·log-likelihood holds log|ZᵀWZ + P|, and W depends on η.
Scoring alone ignores that, which in small binary groups shrinks slopes and variances by a third.
The determinant's slope in a row's η is t = h·dw/dη, where h is the variance of the row's random
effects. So the scores are lowered by t/2. The linear mixed model with those scores has the Laplace
estimates of all else, and its random effects lie (ZᵀWZ + P)⁻¹Zᵀt/2 below their mode.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.families import Likelihood
from gamkit.fitting.problem import Piece, Problem
from gamkit.fitting.random_block import RandomFactor
from gamkit.grid.basis import NodeBasis
from gamkit.grid.products import pairs

_STEP = 1e-5


def laplace_scores(
    problem: Problem, coefficients: Floats, family: Likelihood, factor: RandomFactor
) -> Floats:
    """Bᵀt/2, for all blocks."""
    blocks, variances = problem.blocks(coefficients), _row_variances(factor)
    most = defaults.MOST_LAPLACE_VARIANCE if family.is_on_log_scale else np.inf

    def sums(piece: Piece) -> Floats:
        above, below = (
            piece.working(blocks, family, shift).full_weights for shift in (_STEP, -_STEP)
        )
        halves = np.minimum(variances(piece.bases), most) * (above - below) / (4 * _STEP)
        return np.concatenate([basis.collect(halves) for basis in piece.bases])

    return problem.pieces.total(sums)


def extra_scores(
    problem: Problem, coefficients: Floats, family: Likelihood, factor: RandomFactor
) -> dict[int, float]:
    """The slope of −½·log|ZᵀWZ + P| in the extra parameters, on which W depends too.

    Without it, small groups would take most of a negative binomial's dispersion.
    """
    blocks, variances = problem.blocks(coefficients), _row_variances(factor)
    moved = family.perturbed(_STEP)

    def sums(piece: Piece) -> dict[int, float]:
        own, here = variances(piece.bases), piece.working(blocks, family).full_weights
        falls = {k: here - piece.working(blocks, each).full_weights for k, each in moved.items()}
        return {k: float(own @ fall) / (2 * _STEP) for k, fall in falls.items()}

    return problem.pieces.total(sums) if moved else {}


def _row_variances(factor: RandomFactor) -> Callable[[Sequence[object]], Floats]:
    """Gives h for the rows of some bases."""
    pattern, inverse = factor.pattern, factor.inverse
    starts = {block: span.start for block, span in factor.block.blocks.items()}

    def variances(bases: Sequence[object]) -> Floats:
        stencils = []
        for block, start in starts.items():
            basis = bases[block]
            assert isinstance(basis, NodeBasis)
            stencils += [
                (node + start, scale if scale.size else 1.0) for node, _, scale in basis.stencils
            ]
        products = (
            inverse[pattern.places(stencils[j][0], stencils[k][0])]
            * stencils[j][1]
            * stencils[k][1]
            * (1 + (j < k))
            for j, k in pairs(len(stencils))
        )
        return np.asarray(sum(products))

    return variances
