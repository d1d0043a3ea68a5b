"""Choosing a curve's smoothness when other terms would take over part of whatever it gave up.

Let V be the directions that they would take, each of length √(the share taken). The curve's
precision is then D − DVVᵀD, and from the present f its fit would move to S(y + V·a), with

    L·a = VᵀD(Sy − f),      L = I − VᵀDSV.

REML gains log|L| − aᵀLa/φ. A criterion of prediction gains the change in the misfit and in the df.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import COST_PER_DF, Tuner

_PENALISED_MARGIN, _OTHER_MARGIN = 1e-4, 0.05
"""They keep L invertible. Loess, unlike a spline, passes some waves with a gain above 1."""


class JointTuner(Tuner):
    """`alone`, with V among the `waves` U, which are orthonormal and orthogonal to its trend."""

    def __init__(self, alone: Tuner, waves: Matrix, is_penalised: bool) -> None:
        super().__init__(alone.nodes, alone.weights)
        self._alone, self._waves, self._is_penalised = alone, waves, is_penalised
        self.continuous = alone.continuous
        self._smoothed = np.empty((0, *waves.shape))
        """SU, at each of the rungs that have been needed."""
        self.taken = np.empty((waves.shape[1], 0))
        """V, in terms of the waves."""
        self.present = np.zeros(len(waves))

    def at(self, smoothness: Any) -> Operator:
        return self._alone.at(smoothness)

    def between(self, position: float) -> Operator:
        return self._alone.between(position)

    def candidates(self) -> Floats:
        return self._alone.ladder

    def scores(self, response: Floats, scale: float) -> Floats:
        scores = self._alone.scores(response, scale)
        if not self.taken.size:
            return scores
        scores, rest = np.split(scores, [np.flatnonzero(np.isfinite(scores))[-1] + 1])
        new_rungs = map(self._alone.rung, range(len(self._smoothed), len(scores)))
        if more := [rung.apply(self._waves) for rung in new_rungs]:
            self._smoothed = np.concatenate([self._smoothed, more])
        smoothed = self._smoothed[: len(scores)] @ self.taken
        weighted = (self._waves @ self.taken).T * self.weights
        adjust = self._for_reml if self._is_penalised else self._for_prediction
        return np.append(adjust(scores, smoothed, weighted, response, scale), rest)

    def _for_reml(
        self, scores: Floats, smoothed: Floats, weighted: Matrix, response: Floats, scale: float
    ) -> Floats:
        """`smoothed` is SV at each rung, and `weighted` is VᵀD. Here DS is symmetric."""
        left = (1 + _PENALISED_MARGIN) * np.eye(len(weighted)) - weighted @ smoothed
        moves = (self.weights * response) @ smoothed - weighted @ self.present
        regained = (_solved(left, moves) * moves).sum(axis=1)
        return np.asarray(scores + np.linalg.slogdet(left)[1] - regained / scale)

    def _for_prediction(
        self, scores: Floats, smoothed: Floats, weighted: Matrix, response: Floats, scale: float
    ) -> Floats:
        rungs = [self._alone.rung(k) for k in range(len(scores))]
        fits = np.array([rung.apply(response) for rung in rungs])
        # The search may have stopped short of smooth rungs, which only seemed bad.
        for k in np.flatnonzero(np.isinf(scores)):
            misfit = self.weights @ (response - fits[k]) ** 2
            scores[k] = misfit / scale + COST_PER_DF * rungs[k].df
        gains, twice = weighted @ smoothed, smoothed.mT * self.weights @ smoothed
        left = (1 + _OTHER_MARGIN) * np.eye(len(weighted)) - gains
        amounts = _solved(left, (fits - self.present) @ weighted.T)
        further = np.einsum("kij,kj->ki", smoothed, amounts)
        misfit = (further * (further - 2 * (response - fits))) @ self.weights
        shared_df = np.trace(np.linalg.solve(left, gains - twice), axis1=1, axis2=2)
        regained = (amounts**2).sum(axis=1) - misfit
        return np.asarray(scores - regained / scale - COST_PER_DF * shared_df)


def _solved(matrices: Floats, vectors: Matrix) -> Matrix:
    return np.asarray(np.linalg.solve(matrices, vectors[..., None])[..., 0])
