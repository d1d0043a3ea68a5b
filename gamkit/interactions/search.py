"""Forward selection of interactions by their evidence, without refitting the model.

Let Z be a pair's columns, scaled so that their coefficients have the prior variance v·scale. With
the scores t = Zᵀr/√scale and the information J = ZᵀWZ, both taken after the main effects, twice the
log of the Bayes factor is

    tᵀ(J + I/v)⁻¹t − log|I + vJ|,

and a pair's evidence is the greatest value of that over v. Once a pair is chosen, the t and J of
the others are conditioned on it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.sparse import csr_array

from gamkit import defaults
from gamkit.arrays import Codes, Floats, Matrix
from gamkit.grid.matrices import block_slices, whitening
from gamkit.smoothers.basis.shrunken import Modes, Products

Pair = tuple[int, int]
Singles = NDArray[np.float32]
"""A row for each function, and a column for each row of the data. Six digits are enough here."""

_VARIANCES = np.exp(np.arange(-16, 0.1, 0.25))
"""The values of v that are tried, as shares of the greatest."""
_MODES_TO_SCREEN = 5
_REFINEMENTS = 3
_LEAST_SCALE = 0.01
"""As a share of the additive model's."""


class Predictor(NamedTuple):
    modes: Modes
    values: Singles
    n_fitted: int
    """The number of modes that its main effect is taken to span."""


class Residuals(NamedTuple):
    scores: Floats
    weights: Floats
    scale: float
    df: float
    """The df of the scale's estimate; infinite if the scale is known."""
    clusters: Codes | None


def search(
    predictors: Sequence[Predictor], pairs: Sequence[Pair], residuals: Residuals, most: int
) -> list[tuple[Pair, float]]:
    """The pairs that are chosen, each with its v."""
    problem = _Problem.of(predictors, residuals)
    threshold = 2 * math.log(len(pairs)) + defaults.FIRST_INTERACTION_EVIDENCE
    if len(pairs) > defaults.PAIRS_TO_TEST:
        rough = problem.approximate_log_bayes_factors()
        pairs = sorted(pairs, key=lambda pair: -rough[pair])[: defaults.PAIRS_TO_TEST]
    tested = sorted(map(problem.tested, pairs), key=lambda each: -each.evidence)
    if tested[0].evidence < threshold:
        return []
    further = defaults.FURTHER_INTERACTION_EVIDENCE
    shortlist = [
        each for each in tested[: most + defaults.SPARE_PAIRS] if each.evidence > further / 4
    ]
    joint = _Shortlist.of(shortlist, residuals.df)
    chosen = joint.forward(most)
    variances = joint.refined(chosen) * defaults.LARGEST_INTERACTION / residuals.weights.mean()
    return [(shortlist[k].pair, float(v)) for k, v in zip(chosen, variances, strict=True)]


class _Tested(NamedTuple):
    pair: Pair
    columns: Singles
    """√W·Z, less its regression on the main effects."""
    scores: Floats
    inflation: float
    """The scores' variance over what the model says, if that is more than 1."""
    evidence: float


@dataclass(frozen=True)
class _Problem:
    predictors: Sequence[Predictor]
    roots: Singles
    """The square roots of the weights, in units such that the greatest v is 1."""
    mains: Singles
    """Orthonormal."""
    residuals: Singles
    """Standardised, and orthogonal to the main effects."""
    clusters: Any
    """A sparse matrix that sums the rows of each cluster, if there are any."""

    @classmethod
    def of(cls, predictors: Sequence[Predictor], residuals: Residuals) -> _Problem:
        roots = np.sqrt(residuals.weights / residuals.weights.mean() * defaults.LARGEST_INTERACTION)
        mains = np.vstack([np.ones(len(roots)), *(p.values[: p.n_fitted] for p in predictors)])
        mains *= roots
        mains = whitening(mains @ mains.T, relative=1e-8).T @ mains
        pearson = residuals.scores / np.sqrt(residuals.weights * residuals.scale + 1e-300)
        pearson -= mains @ pearson @ mains
        codes, rows, clusters = residuals.clusters, np.arange(len(roots)), None
        if codes is not None:
            clusters = csr_array((np.ones(len(rows), np.float32), (codes, rows)))
        single = np.float32
        return cls(
            predictors, roots.astype(single), mains.astype(single), pearson.astype(single), clusters
        )

    def approximate_log_bayes_factors(self) -> Matrix:
        """A quick screen of all pairs, which uses only J's diagonal and one moderate v."""
        values = np.zeros((len(self.predictors), _MODES_TO_SCREEN, len(self.roots)), np.float32)
        for own, each in zip(values, self.predictors, strict=True):
            first = each.values[:_MODES_TO_SCREEN]
            own[: len(first)] = first * np.sqrt(each.modes.variances[: len(first), None])
        flat, shape = values.reshape(-1, len(self.roots)), values.shape[:2] * 2
        scaled = self.roots * self.residuals
        squares = ((flat * scaled @ flat.T) ** 2).reshape(shape)
        noise = np.maximum(scaled**2, self.roots**2 / 2)
        information = (flat**2 * noise @ (flat**2).T).reshape(shape)
        gains = (
            squares / (information + 1 / v) - np.log1p(v * information) for v in _VARIANCES[::8]
        )
        return np.asarray(np.max([each.sum(axis=(1, 3)) for each in gains], axis=0))

    def tested(self, pair: Pair) -> _Tested:
        one, other = (self.predictors[k] for k in pair)
        products = Products.of(one.modes, other.modes)
        columns = (one.values * self.roots)[products.first]
        columns *= other.values[products.second]
        columns *= np.sqrt(products.variances, dtype=np.float32)[:, None]
        columns -= columns @ self.mains.T @ self.mains
        scores, information = columns @ self.residuals, (columns @ columns.T).astype(np.float64)
        if self.clusters is None:
            variance = np.einsum("ij,ij->j", columns, columns) @ self.residuals**2
        else:
            variance = ((self.clusters @ (columns * self.residuals).T) ** 2).sum()
        inflation = max(float(variance / (np.trace(information) + 1e-30)), 1.0)
        evidence = _log_bayes_factor(scores / math.sqrt(inflation), information)[0]
        return _Tested(pair, columns, scores.astype(np.float64), inflation, evidence)


def _log_bayes_factor(scores: Floats, information: Matrix) -> tuple[float, float]:
    """Twice the log Bayes factor, maximised over v; and that v."""
    values, vectors = np.linalg.eigh(information)
    spread = 1 + _VARIANCES[:, None] * np.maximum(values, 0)
    gains = (_VARIANCES[:, None] * (scores @ vectors) ** 2 / spread - np.log(spread)).sum(axis=1)
    return float(gains.max()), float(_VARIANCES[gains.argmax()])


@dataclass(frozen=True)
class _Shortlist:
    """The joint scores and information of some pairs."""

    pairs: Sequence[_Tested]
    scores: Floats
    information: Matrix
    df: float

    @classmethod
    def of(cls, pairs: Sequence[_Tested], df: float) -> _Shortlist:
        columns = np.vstack([each.columns for each in pairs])
        scores = np.concatenate([each.scores for each in pairs])
        return cls(pairs, scores, (columns @ columns.T).astype(np.float64), df)

    @cached_property
    def spans(self) -> list[slice]:
        return block_slices(len(each.scores) for each in self.pairs)

    def forward(self, most: int) -> dict[int, float]:
        """Forward selection: the positions of the chosen pairs, each with a first value of v."""
        scores, information, scale = self.scores, self.information.copy(), 1.0
        left, chosen = dict(enumerate(self.spans)), dict[int, float]()
        while left and len(chosen) < most:
            root = math.sqrt(scale)
            found = {
                k: _log_bayes_factor(scores[at] / root, information[at, at])
                for k, at in left.items()
            }
            best = max(found, key=lambda k: found[k][0])
            evidence, variance = found[best]
            if evidence < defaults.FURTHER_INTERACTION_EVIDENCE:
                break
            chosen[best], at = variance, left.pop(best)
            posterior = np.linalg.inv(information[at, at] + np.eye(at.stop - at.start) / variance)
            scale = max(scale - scores[at] @ posterior @ scores[at] / self.df, _LEAST_SCALE)
            regression = information[:, at] @ posterior
            scores = scores - regression @ scores[at]
            information -= regression @ information[at]
        return chosen

    def refined(self, chosen: Mapping[int, float]) -> Floats:
        """Each v given the others, by the fixed point v = ‖β‖²/(scale·df) of their evidence."""
        places = [np.r_[self.spans[k]] for k in chosen]
        owners, at = np.repeat(range(len(places)), [*map(len, places)]), np.concatenate(places)
        scores, information = self.scores[at], self.information[np.ix_(at, at)]
        variances = np.array(list(chosen.values()))
        inflations = np.array([self.pairs[k].inflation for k in chosen])
        for _ in range(_REFINEMENTS):
            precisions = 1 / variances[owners]
            factor = lapack.dpotrf(information + np.diag(precisions))[0]
            root = lapack.dtrtri(factor, overwrite_c=True)[0]
            coefficients = root @ (scores @ root)
            scale = max(1 - scores @ coefficients / self.df, _LEAST_SCALE)
            dfs = np.bincount(owners, 1 - precisions * np.einsum("ij,ij->i", root, root))
            squares = np.bincount(owners, coefficients**2) / (scale * inflations)
            variances = np.clip(squares / np.maximum(dfs, 1e-9), _VARIANCES[0], 1 / scale)
        return variances
