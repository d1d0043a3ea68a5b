"""The information that a model's predictors and constants share, and their joint covariance.

Each predictor's own system gives R with R·Rᵀ = H⁻¹ when the rest is held. In those coordinates the
whole model's information is I + C, where the block (j, k) of C is Rⱼᵀ·XⱼᵀWⱼₖXₖ·Rₖ and Wⱼₖ holds
each row's information about the two parameters. With M·Mᵀ = (I + C)⁻¹, the joint loadings are R·M.
A constant is a predictor of one column of ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gamkit.arrays import Matrix
from gamkit.errors import GamError
from gamkit.families import Conditional
from gamkit.fitting.cross_products import Directions, cross_products
from gamkit.fitting.problem import Piece
from gamkit.fitting.solution import Solution
from gamkit.grid.matrices import Cholesky, block_slices
from gamkit.inference.joint import JointSystem


def joined(
    solutions: Sequence[Solution], systems: Sequence[JointSystem]
) -> tuple[list[JointSystem], Matrix]:
    """The systems with the cross-information allowed for, and the loadings of the constants.

    Without smooth terms the information is the observed one, as is usual in maximum likelihood.
    Otherwise it is the expected one, by which the smoothness was chosen.
    """
    family = solutions[0].family
    assert isinstance(family, Conditional)
    if not any(solution.problem.terms for solution in solutions):
        try:
            return _joined(family, solutions, systems, observed=True)
        except (GamError, np.linalg.LinAlgError):
            pass  # At a boundary it need not be positive definite.
    return _joined(family, solutions, systems, observed=False)


def _joined(
    family: Conditional,
    solutions: Sequence[Solution],
    systems: Sequence[JointSystem],
    observed: bool,
) -> tuple[list[JointSystem], Matrix]:
    free = family.free
    order = [*family.modelled, *free]
    products = _products(family, solutions, systems, order, observed)
    sizes = [each.size for each in systems] + [1] * len(free)
    roots = [each.root for each in systems]
    roots += [np.abs(products[k, k] + 1e-300) ** -0.5 for k in range(len(systems), len(order))]
    spans = block_slices(sizes)
    whole = np.eye(spans[-1].stop)
    borders = [np.zeros((each.n_extras, len(whole))) for each in systems]
    for (j, k), block in products.items():
        whole[spans[j], spans[k]] = roots[j].T @ block[: sizes[j], : sizes[k]] @ roots[k]
        whole[spans[k], spans[j]] = whole[spans[j], spans[k]].T
        for own, other, table in ((j, k, block), (k, j, block.T)):
            if own < len(systems):
                borders[own][:, spans[other]] = table[sizes[own] :, : sizes[other]] @ roots[other]
    if observed:
        np.linalg.cholesky(whole)
    mixing = _inverse_root(whole)
    constants = np.zeros((len(family.constant), len(whole)))
    for k, root, span in zip(free, roots[len(systems) :], spans[len(systems) :], strict=True):
        constants[family.constant.index(k)] = root @ mixing[span]
    parts = zip(systems, spans, borders, strict=False)
    return [system.within(span, border, mixing) for system, span, border in parts], constants


def _inverse_root(information: Matrix) -> Matrix:
    """An inverse square root that tolerates a matrix which is not quite positive definite.

    That happens when a parameter goes to a boundary. In such directions the cross-information is
    left out, or it would swell every other error too.
    """
    try:
        return Cholesky(information).inverse_root()
    except GamError:
        squares, rotation = np.linalg.eigh(information)
        squares = np.where(squares > 1e-8, squares, 1.0)
        return Cholesky(rotation * squares @ rotation.T).inverse_root()


def _products(
    family: Conditional,
    solutions: Sequence[Solution],
    systems: Sequence[JointSystem],
    order: Sequence[int],
    observed: bool,
) -> dict[tuple[int, int], Matrix]:
    """XⱼᵀWⱼₖXₖ, by places in `order`. A predictor's own is left out, unless `observed`."""
    directions = list(map(_directions, systems))
    coefficients = [each.problem.blocks(each.coefficients) for each in solutions]

    def of_piece(pieces: tuple[Piece, ...]) -> dict[tuple[int, int], Any]:
        y, prior, linked = family.observed(pieces[0].response), pieces[0].weights, family.linked
        etas = family.all_etas(list(map(Piece.predictor, pieces, coefficients)))
        information = (
            linked.observed_information(y, etas, prior)
            if observed
            else linked.derivatives(y, etas, prior)[1]
        )
        if not observed:
            own = [(k, k) for k in family.modelled]
            information = {pair: each for pair, each in information.items() if pair not in own}
        return cross_products(pieces, directions, order, information)

    first, *others = (each.problem.pieces for each in solutions)
    return first.zipped(*others).total(of_piece)


def _directions(system: JointSystem) -> Directions:
    absorbed = system.random.block.blocks if system.random else {}
    return Directions.of(system.maps, system.places, absorbed, system.slopes)
