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
        self._smoothed: dict[int, Matrix] = {}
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
        # A search may have stopped short of smooth rungs, which only seemed bad.
        scores, rest = np.split(scores, [np.flatnonzero(np.isfinite(scores))[-1] + 1])
        rungs = [self._alone.rung(k) for k in range(len(scores))]
        fits = np.array([rung.apply(response) for rung in rungs])
        for k in np.flatnonzero(np.isinf(scores)):
            misfit = self.weights @ (response - fits[k]) ** 2
            scores[k] = misfit / scale + COST_PER_DF * rungs[k].df
        return np.append(scores + self._allowances(response, fits, scale), rest)

    def _allowances(self, response: Floats, fits: Matrix, scale: float) -> Floats:
        """What is added to the criterion at the rungs that give these `fits`."""
        weighted = (self._waves @ self.taken).T * self.weights
        smoothed = np.array([self._smoothed_waves(k) for k in range(len(fits))]) @ self.taken
        gains = weighted @ smoothed
        margin = _PENALISED_MARGIN if self._is_penalised else _OTHER_MARGIN
        left = (1 + margin) * np.eye(len(weighted)) - gains
        inverse, moves = np.linalg.inv(left), (fits - self.present) @ weighted.T
        amounts = np.einsum("kij,kj->ki", inverse, moves)
        if self._is_penalised:
            return np.asarray(np.linalg.slogdet(left)[1] - (amounts * moves).sum(axis=1) / scale)
        further = np.einsum("kij,kj->ki", smoothed, amounts)
        misfit = (further * (further - 2 * (response - fits))) @ self.weights
        twice = smoothed.mT * self.weights @ smoothed
        df = np.einsum("kij,kji->k", inverse, gains - twice)
        return np.asarray((misfit - (amounts**2).sum(axis=1)) / scale - COST_PER_DF * df)

    def _smoothed_waves(self, position: int) -> Matrix:
        if position not in self._smoothed:
            self._smoothed[position] = self._alone.rung(position).apply(self._waves)
        return self._smoothed[position]
