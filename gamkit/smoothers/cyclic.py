"""The periodic cubic smoothing spline."""

from __future__ import annotations

from dataclasses import dataclass

from gamkit.arrays import Floats
from gamkit.smoothers.base import require_number
from gamkit.smoothers.basis_fit import SplineDesign
from gamkit.smoothers.bsplines import SplineSpace
from gamkit.smoothers.knots import resolving_breaks, within_cycle
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.penalised import PenalisedSmoother, PenalisedTuner
from gamkit.smoothers.tuner import Tuner

_USUAL_PIECES = 80


@dataclass(frozen=True, kw_only=True)
class CyclicSpline(PenalisedSmoother):
    """The periodic f that minimises Σ wᵢ(yᵢ − f(xᵢ))² + lam·∫f″² over one period.

    There is a knot at each distinct value, up to about 80; more for many rows or a high `df`.

    Parameters
    ----------
    period : float
        x and x + `period` are the same point.
    df, lam : float, optional
        The smoothness; `lam` is in the units of x. With neither, it is chosen by REML.
    """

    period: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("period", self.period, above=0)

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        breaks = resolving_breaks(nodes.histograms[0], self.pieces_needed(nodes, _USUAL_PIECES))
        space = SplineSpace.periodic(within_cycle(breaks, self.period), 3, self.period)
        return PenalisedTuner(SplineDesign(nodes, weights, space), space.curvature())

    def reproduces(self, nodes: Nodes) -> int:
        return 0
