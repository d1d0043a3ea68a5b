"""The covariance of the coefficients and of the tests' scores: the model's own, or a sandwich.

With H = XᵀWX + P, the coefficients' error is H⁻¹(u − Pβ), where u is the sum of the rows' scores.
The model says that u has the variance φ·XᵀWX and Pβ has φP, which gives φH⁻¹. The sandwich keeps
the second, which allows for smoothing bias, and estimates the first from the residuals.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg import solve_triangular

from gamkit import defaults
from gamkit.arrays import Floats, Indices, Mask, Matrix
from gamkit.families import Conditional
from gamkit.fitting.design_effects import score_scales
from gamkit.fitting.scores import (
    ClusterScores,
    Residualised,
    RowScores,
    UnitScores,
    parameter_rows,
    side_by_side,
    unit_scores,
)
from gamkit.fitting.solution import Solution
from gamkit.formula.clusters import CovType
from gamkit.grid.matrices import block_slices
from gamkit.inference.joint import Columns, JointSystem
from gamkit.inference.quadratic_forms import ScoreVariance
from gamkit.terms.random import RandomTerm

_FEWEST_DF = 5
_SHARES = np.linspace(0.02, 0.98, 25)
"""The quantiles of a predictor at which its curve's df are found."""


class Covariance(Protocol):
    @property
    def root(self) -> Matrix:
        """A square matrix R, such that R·Rᵀ is the covariance of the coefficients."""

    def scale_of(self, block: int) -> float:
        """The variance of a curve's scores, for each unit of information."""

    def of_scores(
        self, block: int, extras: Indices, removed: Indices, adjusted: Matrix
    ) -> ScoreVariance:
        """The variance of the scores of a test's columns; see `JointSystem.adjusted`."""


@dataclass(frozen=True)
class ModelBased:
    system: JointSystem
    scale: float
    df_scale: float

    @property
    def root(self) -> Matrix:
        return math.sqrt(self.scale) * self.system.root

    def scale_of(self, block: int) -> float:
        return self.scale

    def of_scores(
        self, block: int, extras: Indices, removed: Indices, adjusted: Matrix
    ) -> ScoreVariance:
        return ScoreVariance(adjusted, self.scale, self.df_scale)


class Equations(NamedTuple):
    """The estimating equations of one linear predictor."""

    solution: Solution
    blocks: Sequence[Columns]
    system: JointSystem
    """The system with any other predictors held fixed."""
    model: ModelBased
    """The model's covariance, which allows for the other predictors being estimated."""


@dataclass(frozen=True)
class Sandwich:
    root: Matrix
    model: ModelBased
    middle: Matrix
    """The variance of Rᵀ(u − Pβ), where R is the whole model's root. By the model it is φI."""
    border: Matrix
    """The covariance of the scores of the tests' columns with Rᵀ(u − Pβ)."""
    extras: Matrix
    """The variance of those scores."""
    scales: Mapping[int, float]
    """By block, the curves' `score_scales`."""
    is_clustered: bool

    def scale_of(self, block: int) -> float:
        return self.scales[block]

    def of_scores(
        self, block: int, extras: Indices, removed: Indices, adjusted: Matrix
    ) -> ScoreVariance:
        system, scale = self.model.system, self.scales[block]
        slopes = system.regression(block, extras, removed)
        own = system.places[block][len(system.model[block]) + extras] - system.size
        shared = self.border[own] @ slopes
        variance = self.extras[np.ix_(own, own)] - shared - shared.T
        variance += slopes.T @ self.middle @ slopes
        return ScoreVariance(variance / scale, scale, self.model.df_scale, self.is_clustered)


def covariances(
    predictors: Sequence[Equations], constants: Matrix, cov_type: CovType
) -> tuple[Sequence[Covariance], Matrix]:
    """Each predictor's covariance, and the loadings of a distribution's `constants` under it."""
    if not cov_type.is_sandwich:
        return [each.model for each in predictors], constants
    solutions, count = [each.solution for each in predictors], cov_type.n_clusters
    parts = list(map(_Scores, predictors, unit_scores(solutions, count)))
    is_free = np.asarray(constants.any(axis=1))
    variance = _products(parts, is_free, count)
    variance *= _small_sample_factor(parts, int(is_free.sum()), count)
    spans = block_slices(len(part.places) for part in parts)
    model, extras = [], []
    for part, span in zip(parts, spans, strict=True):
        part.add_priors(variance[span, span])
        order = span.start + np.argsort(part.places)
        model.append(order[: part.system.size])
        extras.append(order[part.system.size :])
    columns = np.concatenate([*model, np.arange(spans[-1].stop, len(variance))])
    root = np.vstack([*(each.model.system.root for each in predictors), constants[is_free]])
    middle = root.T @ variance[np.ix_(columns, columns)] @ root
    starts = (span.start for span in block_slices(map(len, model)))
    nested = [start + part.nested_columns for start, part in zip(starts, parts, strict=True)]
    mixing = _square_root(middle, root, np.concatenate(nested), predictors[0].model.scale)
    sandwiches = [
        Sandwich(
            part.widening()[:, None] * (each.model.system.root @ mixing),
            each.model,
            middle,
            variance[np.ix_(own, columns)] @ root,
            variance[np.ix_(own, own)],
            part.scales,
            bool(count),
        )
        for each, part, own in zip(predictors, parts, extras, strict=True)
    ]
    return sandwiches, constants @ mixing


def _products(parts: Sequence[_Scores], is_free: Mask, n_clusters: int) -> Matrix:
    """Σ uuᵀ: for each predictor's blocks in turn, and then for the constants that are free."""
    units, columns = [part.left_out() for part in parts], [part.columns for part in parts]
    if len(parts) + is_free.sum() == 1:
        return units[0].products(columns[0])
    solutions, family = [part.solution for part in parts], parts[0].solution.family
    assert isinstance(family, Conditional)
    constants = [parameter_rows(solutions, k) for k in compress(family.constant, is_free)]
    columns += [Residualised([np.eye(1)], {})] * len(constants)
    together = side_by_side([*(each.rows for each in units), *constants], n_clusters)
    return together.products(Residualised.side_by_side(columns))


def _small_sample_factor(parts: Sequence[_Scores], n_constants: int, count: int) -> float:
    """n/(n − k) for rows, and G/(G − 1)·(n − 1)/(n − k) for G clusters."""
    n_rows, used = parts[0].solution.problem.n_rows, n_constants + sum(p.df for p in parts)
    return (count / (count - 1) * (n_rows - 1) if count else n_rows) / max(n_rows - used, 0.5)


def _square_root(middle: Matrix, root: Matrix, nested: Indices, scale: float) -> Matrix:
    """Given the other coefficients, the `nested` random effects keep the model's variance."""
    if len(nested):
        own = np.linalg.qr(solve_triangular(root, np.eye(len(root))[:, nested]))[0]
        middle = middle + scale * own @ own.T
    squares, rotation = np.linalg.eigh(middle)
    squares[squares < 1e-14 * squares.max(initial=0)] = 0.0
    return np.asarray(rotation * np.sqrt(squares))


class _Scores:
    """One predictor's part in u − Pβ.

    A random term whose levels each lie in one cluster is part of the clusters' scores, which gives
    the sandwich of a marginal model. Any other random term keeps its prior variance.
    """

    def __init__(self, equations: Equations, units: UnitScores) -> None:
        self.solution, self._blocks, self.system, self._model = equations
        self._units, system, problem = units, self.system, self.solution.problem
        first = problem.first_smooth
        self.scales = {
            first + k: max(scale, 1e-4 * self.solution.least_scale, 1e-300)
            for k, scale in score_scales(self.solution, units).items()
        }
        self._absorbed = system.random.block.blocks if system.random else {}
        self._nested = {
            first + k
            for k, term in problem.random_terms.items()
            if isinstance(units, ClusterScores) and _is_nested(term, units.tables[first + k])
        }
        self.nested_columns = np.concatenate(
            [np.empty(0, np.intp), *(system.model[block] for block in self._nested)]
        )
        self.columns, self.places = (
            self._columns(system.places, self._nested),
            np.concatenate(system.places),
        )
        """Each block's columns and extras in turn, and where the system has them."""
        self._n_parametric = sum(map(len, system.model[:first]))
        crossed = set(self._absorbed) - self._nested
        self.df = self._n_parametric + sum(self.solution.term_dfs[k - first] for k in crossed)
        """The degrees of freedom that `left_out` does not already allow for."""

    def _columns(self, places: Sequence[Indices], without: set[int]) -> Residualised:
        """Each block's first columns, which stand at `places`, once random terms are absorbed."""
        system = self.system
        maps = [
            own[:, : len(at)] * (block not in without)
            for block, (own, at) in enumerate(zip(system.maps, places, strict=True))
        ]
        slopes = {
            block: system.slopes[rows][:, np.concatenate(places)]
            for block, rows in self._absorbed.items()
            if block not in without
        }
        return Residualised(maps, slopes)

    def left_out(self) -> UnitScores:
        """The scores of each row or cluster, as if the smooths had been fitted without it.

        A curve bends towards each of them, most of all where there are few others. The root is
        triangular, so its later columns are what the smooths add to the leverage. The parametric
        terms' leverage is left to the small-sample factor.
        """
        system, units = self.system, self._units
        if not self._has_leverage:
            return units
        root = system.root[np.concatenate(system.model), self._n_parametric :]
        columns = self._columns(system.model, set())
        if isinstance(units, RowScores):
            return units.left_out(columns, root)
        return units.left_out(columns, self._cluster_scores @ root @ root.T)

    def widening(self) -> Floats:
        """Factors on the errors of the model's columns.

        At any one x, a curve in a cluster-level predictor rests on a few clusters, so its variance
        has ν df and not G − 1. Its errors grow by the ratio of the two t's standard deviations.
        """
        system, units, problem = self.system, self._units, self.solution.problem
        factors = np.ones(system.size)
        if not (isinstance(units, ClusterScores) and self._has_leverage):
            return factors
        most = max(units.n_clusters - 1, _FEWEST_DF)
        moves = self._cluster_scores @ system.root[np.concatenate(system.model)]
        for block in self.scales:
            passed = np.cumsum(problem.terms[block - problem.first_smooth].counts)
            nodes = np.searchsorted(passed, _SHARES * passed[-1])
            at_nodes = self._blocks[block].model[nodes] @ system.root[system.model[block]]
            squares = (moves @ at_nodes.T) ** 2
            shares = squares / (squares.sum(axis=0) + 1e-300)
            # The shares of ν normal variables have squares that sum to about 3/(ν + 2).
            df = np.clip(3 / ((shares**2).sum(axis=0).mean() + 1e-300) - 2, _FEWEST_DF, most)
            factors[system.model[block]] = math.sqrt(df / (df - 2) * (most - 2) / most)
        return factors

    @property
    def _has_leverage(self) -> bool:
        units, solution = self._units, self.solution
        count = units.n_clusters if isinstance(units, ClusterScores) else solution.problem.n_rows
        return solution.df - self._n_parametric >= defaults.NEGLIGIBLE_LEVERAGE * count

    @cached_property
    def _cluster_scores(self) -> Matrix:
        """Each cluster's scores on the model's columns, block by block."""
        assert isinstance(self._units, ClusterScores)
        return self._units.of(self._columns(self.system.model, self._nested))

    def add_priors(self, variance: Matrix) -> None:
        """Add the variance of Pβ to that of the `columns`' scores."""
        system, scale, positions = self.system, self._model.scale, np.argsort(self.places)
        for block, (columns, places) in enumerate(zip(self._blocks, system.model, strict=True)):
            if block not in self._nested:
                own = positions[places]
                variance[own[:, None], own] += self.scales.get(block, scale) * columns.penalty
        if system.random:
            slopes = system.slopes[:, self.places]
            for block in self._nested & set(self._absorbed):
                slopes[self._absorbed[block]] = 0.0
            variance += scale * slopes.T @ (system.random.precision @ slopes)


def _is_nested(term: RandomTerm, table: Any) -> bool:
    """Whether no two clusters share an effect, or have effects that are correlated."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(term.pattern[0])), term.pattern), (term.size, term.size))
    _, sets = connected_components(links, directed=False)
    clusters, effects = table.nonzero()
    owners = np.zeros(term.size, np.intp)
    owners[sets[effects]] = clusters
    return bool((owners[sets[effects]] == clusters).all())
