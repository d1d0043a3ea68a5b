"""Choosing smoothness when the rows are clustered, or have sampling weights.

REML takes a curve's scores to have the variance that independent rows would give. The true variance
over that one is the term's design effect (Kish's term). It is near 1 for a predictor that varies
within clusters, and up to the clusters' size for one that does not. Each term is judged at the
scale times its design effect, which is estimated from the residuals, in turn with the fit.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError
from gamkit.families import Likelihood
from gamkit.fitting.fit import Fit, fit_together, stages
from gamkit.fitting.scores import ClusterScores, Scored, UnitScores, unit_scores
from gamkit.fitting.solution import Controls, Solution
from gamkit.grid.basis import NodeBasis
from gamkit.grid.partitions import Partitions
from gamkit.smoothers.cosines import cosines
from gamkit.smoothers.pilot import stand_in
from gamkit.terms.base import TermSpec
from gamkit.terms.rows import ParametricLayout, Rows
from gamkit.terms.smooth import Component

_MOST_COSINES = 40
_Place: TypeAlias = tuple[int, int]
"""A predictor, and a term's position in it."""


class Predictor(NamedTuple):
    """What a linear predictor is fitted from."""

    data: Partitions[Rows]
    parametric: ParametricLayout
    specs: Sequence[TermSpec]
    family: Likelihood


def fit_with_design_effects(
    data: Partitions[Rows],
    n_rows: int,
    parametric: ParametricLayout,
    specs: Sequence[TermSpec],
    family: Likelihood,
    controls: Controls,
    n_clusters: int,
) -> Fit:
    """`fit_model`, with the design effects allowed for. `n_clusters` is 0 if there are none."""
    predictor = Predictor(data, parametric, specs, family)
    return fit_all_with_design_effects([predictor], n_rows, controls, n_clusters)[0]


def fit_all_with_design_effects(
    predictors: Sequence[Predictor], n_rows: int, controls: Controls, n_clusters: int
) -> list[Fit]:
    """Start from the largest design effects, since a fit that follows each cluster hides them."""
    terms = {(j, k): spec for j, own in enumerate(predictors) for k, spec in enumerate(own.specs)}
    for label in (spec.label for spec in terms.values() if spec.smoother.is_robust):
        raise GamError(f"{label}: robust=True has errors of its own, and takes no cov_type.")
    first = predictors[0]
    greatest, unit = _greatest_effect(first.data, n_clusters, first.family.known_scale)
    # The tolerance is in standard errors, which small weights would make seem large.
    controls = replace(controls, tol=controls.tol * math.sqrt(min(unit, 1)))

    def fit(terms: Mapping[_Place, TermSpec], effects: Mapping[_Place, float]) -> list[Fit]:
        judged: list[list[TermSpec]] = [[] for _ in predictors]
        for place, spec in terms.items():
            judged[place[0]].append(replace(spec, design_effect=effects.get(place, 1.0)))
        both = zip(predictors, judged, strict=True)
        return fit_together(
            [stages(p.data, n_rows, p.parametric, own, p.family, controls) for p, own in both]
        )

    tuned = [at for at, s in terms.items() if s.smoother.automatic and not s.smoother.is_random]
    if not tuned or math.isclose(greatest, 1):
        return fit(terms, {})
    splines = {
        at: replace(s, smoother=stand_in(s.smoother, s.n_predictors)) for at, s in terms.items()
    }
    effects = dict.fromkeys(tuned, greatest)
    for _ in range(defaults.MOST_DESIGN_EFFECT_ROUNDS):
        trials, used = fit(splines, effects), effects
        solutions = [each.solution for each in trials]
        scales = list(map(score_scales, solutions, unit_scores(solutions, n_clusters)))
        effects = {
            (j, k): scales[j].get(k, 0.0) / solutions[j].scale or used[j, k] for j, k in tuned
        }
        if all(abs(math.log(effects[k] / used[k])) < defaults.DESIGN_EFFECT_CHANGE for k in tuned):
            break
    is_final = all(spec.smoother is splines[at].smoother for at, spec in terms.items())
    return trials if is_final else fit(terms, effects)


def _greatest_effect(
    data: Partitions[Rows], n_clusters: int, known_scale: bool
) -> tuple[float, float]:
    """The design effect if each cluster's rows were identical, and the part due to the weights."""

    def sums(rows: Rows) -> tuple[Floats, Floats]:
        weights = rows.prior_weights
        own = (
            weights[:0]
            if rows.clusters is None
            else np.bincount(rows.clusters, weights, n_clusters)
        )
        return np.array([len(rows), weights.sum(), weights @ weights]), own

    (n_rows, total, squares), clusters = data.total(sums)
    unit = total / n_rows if known_scale else 1.0
    return unit * n_rows * (clusters @ clusters if n_clusters else squares) / total**2, unit


def score_scales(solution: Solution, units: UnitScores) -> dict[int, float]:
    """For each curve term, its scores' variance per unit of information: the scale, if all is well.

    It is averaged over cosines about as rough as the curves. Clusters may only raise it, since
    beside a term that gives each its own level, their residuals are small for another reason.
    """
    problem = solution.problem
    blocks = {k: problem.first_smooth + k for k in solution.aliasing.swept}

    def squares(piece: Scored) -> dict[int, Floats]:
        bases = {k: piece.bases[block] for k, block in blocks.items()}
        squared = piece.scores**2
        return {k: b.node_weights(squared) for k, b in bases.items() if isinstance(b, NodeBasis)}

    at_nodes, scales = units.rows.total(squares) if blocks else {}, {}
    for position, block in blocks.items():
        term = problem.curve_terms[position]
        probes = term.side_by_side({part: _probes(solution, part) for part in term.components})
        weights, sizes = np.zeros(term.size), (probes * probes).sum(axis=1)
        for part in term.components:
            weights[part.cells] = solution.curves[part].weighted.weights
        variance = at_nodes[position] @ sizes
        variance *= problem.n_rows / max(problem.n_rows - solution.df, problem.n_rows / 3)
        if isinstance(units, ClusterScores):
            count, df = units.n_clusters, solution.term_dfs[position] + 2
            excess = max(units.spread(block, probes) - variance, 0)
            variance += excess * count / max(count - df, count / 3)
        scales[position] = float(variance / (weights @ sizes + 1e-300))
    return scales


def _probes(solution: Solution, part: Component) -> Matrix:
    fit = solution.curves[part]
    count = min(math.ceil(1.5 * max(fit.operator.df, 0)) + 3, _MOST_COSINES, len(part.nodes) - 1)
    probes, _ = cosines(part.nodes, count, rank_share=1.0, period=part.smoother.cycle)
    return np.asarray(probes - fit.weighted.weights @ probes / fit.weighted.weights.sum())
