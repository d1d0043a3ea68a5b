"""The pure interaction of two predictors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gamkit.arrays import Floats
from gamkit.smoothers.basis.surface import Margin, Subspace
from gamkit.smoothers.basis.tensor import Penalty, SurfaceTuner, TensorSpline, axis_penalties
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.tuner import Tuner


@dataclass(frozen=True, kw_only=True)
class PureInteraction(TensorSpline):
    """The part of a tensor-product surface that no sum of two curves holds: `ti(x, z)`.

    It is Σ βᵢⱼ·aᵢ(x)·bⱼ(z), where each spline aᵢ and bⱼ has mean zero over the training rows. So
    the surface averages to zero along either axis, wherever the other is held. To the penalties
    of `TensorSpline` it adds lam₃·β₁₁² for the product of the two lines, so that the whole term
    can vanish. Each axis has 7 knots; more for many rows or a high `df`.

    Parameters
    ----------
    lam : float or three floats, optional
        The smoothness along each axis, and (unless one is cyclic) the shrinkage of that product.
    df, period
        As for `TensorSpline`.

    References
    ----------
    Wood (2006). Low rank scale invariant tensor product smooths for generalized additive mixed
    models. Biometrics 62, 1025-1036.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("death ~ s(age) + s(bmi) + ti(age, bmi)", datasets.load_nhefs(), "binomial")
    >>> fit.predict({"age": [40, 60], "bmi": 25}).round(2).tolist()
    [0.08, 0.48]
    """

    usual_knots: ClassVar[int] = 7

    @property
    def n_penalties(self) -> int:
        return 2 + (self.period is None)

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        if self not in nodes.memo:
            nodes.memo[self] = tuple(map(Margin.centred, self.margins(nodes), nodes.histograms))
        margins = nodes.memo[self]
        penalties, orders = axis_penalties(margins)
        is_constant, is_bilinear = np.all(orders == 0, axis=0), np.all(orders == 1, axis=0)
        if self.period is None:  # Beside a cyclic axis, every product bends.
            penalties.append(Penalty(1.0 * is_bilinear, 100.0, (1e-9, 1e4)))
        # The constant stays, since every smoother passes one.
        kept = np.flatnonzero(orders.all(axis=0) | is_constant)
        return SurfaceTuner(
            Subspace(self.design(nodes, weights, margins), np.eye(orders.shape[1])[:, kept]),
            [each._replace(diagonal=each.diagonal[kept]) for each in penalties],
            np.where(is_bilinear, 0.0, np.linalg.norm(orders, axis=0))[kept],
            kept == 0,
        )

    def reproduces(self, nodes: Nodes) -> int:
        return 0

    def resolution(self, n_predictors: int) -> Resolution:
        return Resolution(per_axis=32, most=super().resolution(n_predictors).most)
