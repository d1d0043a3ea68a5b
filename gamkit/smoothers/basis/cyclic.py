"""The periodic cubic smoothing spline."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from gamkit.arrays import Floats
from gamkit.errors import require_number
from gamkit.smoothers.basis.bsplines import SplineSpace
from gamkit.smoothers.basis.fit import SplineDesign
from gamkit.smoothers.basis.knots import resolving_breaks, within_cycle
from gamkit.smoothers.basis.penalised import PenalisedBasis, PenalisedTuner
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner

_USUAL_PIECES = 80
_MOST_PIECES = 640


@dataclass(frozen=True, kw_only=True)
class CyclicSpline(PenalisedBasis):
    """The periodic f that minimises Σ wᵢ(yᵢ − f(xᵢ))² + lam·∫f″² over one period.

    There is a knot at each distinct value, up to about 80; more for many rows, and up to 640
    for a rough curve.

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
        return _GrowingTuner(self, nodes, weights)

    def reproduces(self, nodes: Nodes) -> int:
        return 0


class _GrowingTuner(Tuner):
    """Doubles the knots while a fit uses over half of them, and keeps them for later steps."""

    def __init__(self, spline: CyclicSpline, nodes: Nodes, weights: Floats) -> None:
        super().__init__(nodes, weights)
        self._spline = spline
        self._use(nodes.memo.get("pieces", spline.pieces_needed(nodes, _USUAL_PIECES)))

    def at(self, smoothness: float) -> Operator:
        return self._with_room(lambda tuner: tuner.at(smoothness))

    def choose(self, response: Floats, scale: float, leeway: float = 0.0) -> Operator:
        if leeway:
            return self._tuner.choose(response, scale, leeway)
        return self._with_room(lambda tuner: tuner.choose(response, scale))

    def for_df(self, df: float) -> Operator:
        return self._tuner.for_df(df)

    def rung(self, position: int) -> Operator:
        return self._tuner.rung(position)

    def candidates(self) -> Floats:
        return self._tuner.ladder

    def scores(self, response: Floats, scale: float) -> Floats:
        return self._tuner.scores(response, scale)

    def _with_room(self, find: Callable[[Tuner], Operator]) -> Operator:
        most = min(_MOST_PIECES, len(self.nodes.histograms[0].values) - 1)
        while 2 * (operator := find(self._tuner)).df > self._n_pieces and self._n_pieces < most:
            self._use(min(2 * self._n_pieces, most))
        return operator

    def _use(self, n_pieces: int) -> None:
        self._n_pieces = self.nodes.memo["pieces"] = n_pieces
        period, breaks = self._spline.period, resolving_breaks(self.nodes.histograms[0], n_pieces)
        space = SplineSpace.periodic(within_cycle(breaks, period), 3, period)
        design = SplineDesign(self.nodes, self.weights, space)
        self._tuner = PenalisedTuner(design, space.curvature())
        self.ladder = self._tuner.ladder
