"""One scoring step for all of a model's predictors and constants at once.

Where classes are well apart, their predictors can grow together at almost no cost, and steps for
one at a time only crawl along that ridge. This step is taken in the predictors' reduced systems,
with their cross-information. As in `Coupling`, a smoother of gain Γ acts as the penalty Γ⁻¹ − I.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from gamkit.arrays import Floats, Matrix
from gamkit.families import Conditional
from gamkit.fitting.cross_products import Directions, cross_products
from gamkit.fitting.joint_model import Coupling
from gamkit.fitting.problem import Piece
from gamkit.fitting.reduced import Reduced
from gamkit.fitting.scorer import Scorer
from gamkit.grid.matrices import block_slices

_RIDGE = 1e-9
"""Added to the information's diagonal, in proportion, since along the ridge it may have none."""


class JointStep(NamedTuple):
    coefficients: list[Floats]
    extra: Floats
    length: float
    """The length of the step, in standard errors."""
    deviance: float
    """The deviance before the step."""
    slope: float
    curvature: float
    """At the fraction t of the step, the penalties have risen by 2t·slope + t²·curvature."""

    def is_descent(self, deviance: float, fraction: float) -> bool:
        penalties = 2 * fraction * self.slope + fraction**2 * self.curvature
        return deviance + penalties < self.deviance + 1e-12 * abs(self.deviance)


def joint_step(family: Conditional, scorers: Sequence[Scorer]) -> JointStep:
    couplings = [scorer.penalties.coupling for scorer in scorers]
    directions, free = list(map(_directions, couplings)), family.free
    order = [*family.modelled, *free]
    blocks = [scorer.problem.blocks(scorer.coefficients) for scorer in scorers]

    def sums(pieces: tuple[Piece, ...]) -> tuple[Any, ...]:
        y, prior = family.observed(pieces[0].response), pieces[0].weights
        etas = family.all_etas(list(map(Piece.predictor, pieces, blocks)))
        log_likelihood, scores, information = family.linked.expansion(y, etas, prior)
        by_block = [
            np.concatenate([basis.collect(scores[k]) for basis in piece.bases])
            for k, piece in zip(order, pieces, strict=False)
        ]
        return (
            -2 * log_likelihood,
            by_block,
            np.array([scores[k].sum() for k in free]),
            cross_products(pieces, directions, order, information),
        )

    first, *others = (scorer.penalties.problem.pieces for scorer in scorers)
    deviance, scores, of_constants, products = first.zipped(*others).total(sums)
    spans = block_slices([*(each.width for each in directions), *[1] * len(free)])
    information = np.zeros((spans[-1].stop,) * 2)
    for (j, k), block in products.items():
        information[spans[j], spans[k]], information[spans[k], spans[j]] = block, block.T
    pulls = np.array([family.laplace_scores.get(k, 0.0) for k in free])
    balances = [scorer.balance for scorer in scorers]
    net = map(np.subtract, scores, balances)
    gradient = np.concatenate([*map(_reduced, couplings, net), of_constants + pulls])
    gains = block_diag(*map(_gains, couplings), np.eye(len(free)))
    priors = block_diag(*map(_random_penalty, couplings), np.zeros((len(free),) * 2))
    whole = information + priors + np.diag(_RIDGE * information.diagonal() + 1e-300)
    step = np.linalg.solve(gains @ whole + (np.eye(len(gains)) - gains), gains @ gradient)

    steps = [_expanded(each, step[span]) for each, span in zip(couplings, spans, strict=False)]
    extra = np.zeros(len(family.constant))
    extra[np.isin(family.constant, free)] = step[len(step) - len(free) :]
    slope = sum(map(np.dot, balances, steps)) - pulls @ step[len(step) - len(free) :]
    length = float(np.sqrt(abs(step @ gradient)))
    return JointStep(steps, extra, length, deviance, slope, step @ (gradient - information @ step))


def _directions(coupling: Coupling) -> Directions:
    system = coupling.model.system
    absorbed = system.random.blocks if system.random else {}
    return Directions.of(system.maps, system.places, absorbed, coupling.absorbed.slopes)


def _reduced(coupling: Coupling, scores: Floats) -> Floats:
    dense, random = coupling.model.system.reduce(scores)
    return np.asarray(dense - coupling.absorbed.slopes.T @ random)


def _expanded(coupling: Coupling, dense: Floats) -> Floats:
    return coupling.model.system.expand(Reduced(dense, -coupling.absorbed.slopes @ dense))


def _gains(coupling: Coupling) -> Matrix:
    own = (coupling.gains[part] for part in coupling.model.spans)
    return np.asarray(block_diag(np.eye(coupling.model.system.n_unpenalised), *own))


def _random_penalty(coupling: Coupling) -> Matrix:
    random, slopes = coupling.absorbed.random, coupling.absorbed.slopes
    return np.asarray(slopes.T @ (random.precision @ slopes if random else slopes))
