"""A spline with one quadratic penalty, at every strength of that penalty at once."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from gamkit.arrays import Floats, Matrix
from gamkit.smoothers.base import PenalisedSmoother
from gamkit.smoothers.basis.fit import BasisOperator, SplineDesign
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.tuner import OnePenaltyTuner

_UNSEEN = 1e-12
"""A mode with less than this share of the data's weight is determined by the penalty only."""


@dataclass(frozen=True, kw_only=True)
class PenalisedBasis(PenalisedSmoother):
    """A penalised smoother on B-splines that are laid out for it."""

    def pieces_needed(self, nodes: Nodes, usual: int) -> int:
        """Enough pieces that the penalty, not their number, sets the smoothness."""
        for_rows = usual * max(nodes.histograms[0].counts.sum() / 1e4, 1) ** 0.2
        return round(max(for_rows, min(4 * (self.df or 0), 600)))


class PenalisedTuner(OnePenaltyTuner):
    """Minimises Σ wᵢ(yᵢ − f(xᵢ))² + lam·‖Dθ‖², for the matrix D given as `penalty`.

    In the basis of Demmler and Reinsch (1975) both sums are diagonal: mode k has weight `seen`[k]
    in the first and `rough`[k] in the second. The modes come from the square roots of the two
    forms, which keeps the bulk of the data accurate beside a far outlier.
    """

    def __init__(self, design: SplineDesign, penalty: Matrix) -> None:
        super().__init__(design.nodes, design.weights)
        self.design = design
        data = design.factor
        self.unit = _balance(data, penalty)
        pinned = _unidentified(data, design.space.unpenalised)
        self.penalty = np.vstack([penalty, pinned * math.sqrt(design.total / self.unit)])
        orthogonal, upper = np.linalg.qr(np.vstack([data, math.sqrt(self.unit) * self.penalty]))
        _, sines, rotation = np.linalg.svd(orthogonal[len(data) :])
        n_penalised = len(upper) - design.space.unpenalised.shape[1] + len(pinned)
        rough = np.zeros(len(upper))
        rough[:n_penalised] = np.maximum(sines[:n_penalised], 1e-15) ** 2 / self.unit
        seen = ((orthogonal[: len(data)] @ rotation.T) ** 2).sum(axis=0)
        kept = seen > _UNSEEN
        self.seen, self.rough = seen[kept], rough[kept]
        self.modes = design.space.ties @ solve_triangular(upper, rotation[kept].T)

    def at(self, smoothness: float) -> BasisOperator:
        gains = 1 / (self.seen + min(smoothness, 1e100 * self.unit) * self.rough)
        df = float(self.seen @ gains) - 1
        return BasisOperator(self.design, self.modes * np.sqrt(gains), smoothness, df)

    def search_grid(self) -> Floats:
        penalised = self.rough > 0
        if not penalised.any():
            return np.asarray(self.unit * np.exp(-0.4 * np.arange(6)))
        halving = self.seen[penalised] / self.rough[penalised]
        smoothest, roughest = 1e4 * halving.max(), 1e-5 * halving.min()
        return np.asarray(smoothest * np.exp(-np.arange(0, math.log(smoothest / roughest), 0.4)))

    def misfits(self, response: Floats) -> Floats:
        squares = (self.design.moments(response)[1] @ self.modes) ** 2 / self.seen
        return np.asarray((self._priors / (self.seen + self._priors)) @ squares)

    @cached_property
    def log_determinants(self) -> Floats:
        penalised = self.rough > 0
        return np.asarray(np.log1p(self.seen[penalised] / self._priors[:, penalised]).sum(axis=1))

    @cached_property
    def _priors(self) -> Matrix:
        return np.outer(self.candidates, self.rough)


def _balance(data: Matrix, penalty: Matrix) -> float:
    """The lam at which data and penalty weigh equally on a typical coefficient."""
    held, penalised = (data**2).sum(axis=0), (penalty**2).sum(axis=0)
    both = (held > 0) & (penalised > 0)
    return float(np.median(held[both] / penalised[both])) if both.any() else 1.0


def _unidentified(data: Matrix, unpenalised: Matrix) -> Matrix:
    """A row that measures the slope, if the data lie at one point and so cannot; else no rows."""
    n_identified = min(len(data), unpenalised.shape[1])
    return np.linalg.pinv(unpenalised)[n_identified:]
