"""P-splines: B-splines with a penalty on their coefficients' differences (Eilers and Marx 1996)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import require_number
from gamkit.grid.histogram import Histogram
from gamkit.smoothers.basis.bsplines import SplineSpace
from gamkit.smoothers.basis.fit import SplineDesign
from gamkit.smoothers.basis.knots import MOST_KNOTS, graded, resolving_breaks, within_cycle
from gamkit.smoothers.basis.penalised import PenalisedBasis, PenalisedTuner
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.tuner import Tuner

_USUAL_PIECES = 40
_CROWDED = 5
"""How many times its share of the rows an evenly spaced piece may hold."""


@dataclass(frozen=True, kw_only=True)
class PSpline(PenalisedBasis):
    """The spline Σ βⱼBⱼ that minimises Σ wᵢ(yᵢ − f(xᵢ))² + lam·Σ(βⱼ₊₁ − 2βⱼ + βⱼ₋₁)².

    The knots are evenly spaced, unless that would crowd five times its share of the rows into one
    piece. They then follow the data, with a few more in wide gaps, and the differences are
    divided ones.

    Parameters
    ----------
    df, lam : float, optional
        The smoothness. With neither, it is chosen by REML.
    n_knots : int, optional
        The number of interior knots. By default 39, and more for many rows or a high `df`.
    degree : int, default 3
        From 0, a step function, to 3.
    period : float, optional
        Makes the curve cyclic, with the interior knots between 0 and the period.

    References
    ----------
    Eilers and Marx (1996). Flexible smoothing with B-splines and penalties. Statistical Science 11,
    89-121.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age, kind='pspline', n_knots=10)", datasets.load_nhefs())
    >>> fit.predict({"age": [30, 50, 70]}).round(1).tolist()
    [24.4, 25.1, 25.6]
    """

    n_knots: int | None = None
    degree: int = 3
    period: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("n_knots", self.n_knots, at_least=1, at_most=MOST_KNOTS, whole=True)
        require_number("degree", self.degree, at_least=0, at_most=3, whole=True, required=True)
        require_number("period", self.period, above=0)

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        space = self._space(nodes)
        return PenalisedTuner(SplineDesign(nodes, weights, space), space.differences())

    @property
    def cycle(self) -> float | None:
        return self.period

    def reproduces(self, nodes: Nodes) -> int:
        return int(self.degree > 0 and self.period is None)

    def resolution(self, n_predictors: int) -> Resolution:
        # A grid would blur steps and corners.
        return Resolution("distinct" if self.degree < 2 else "grid")

    def _space(self, nodes: Nodes) -> SplineSpace:
        histogram, degree = nodes.histograms[0], int(self.degree)
        n_pieces = int(
            self.n_knots + 1 if self.n_knots else self.pieces_needed(nodes, _USUAL_PIECES)
        )
        low, high = (0, self.period) if self.period else histogram.values[[0, -1]]
        breaks = np.linspace(low, high, n_pieces + 1)
        if _crowded(histogram, breaks):
            breaks = resolving_breaks(histogram, n_pieces)
        # Differences measure roughness only if neighbouring pieces are alike in width.
        if not self.period:
            return SplineSpace.extended(graded(breaks), degree)
        breaks = within_cycle(breaks, self.period)
        onward = graded(np.append(breaks, breaks[:2] + self.period))
        breaks = np.sort(onward[onward < breaks[0] + self.period] % self.period)
        return SplineSpace.periodic(breaks, degree, self.period)


def _crowded(histogram: Histogram, breaks: Floats) -> bool:
    """Rows tied at one value count as one share at most, since no knot could part them."""
    share = histogram.counts.sum() / (len(breaks) - 1)
    rows = np.histogram(histogram.values, breaks, weights=np.minimum(histogram.counts, share))[0]
    return bool(rows.max() > _CROWDED * share)
