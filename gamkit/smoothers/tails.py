"""The slopes with which an automatic curve leaves the range of its data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.curves import NodeCurve, Piecewise, Trend
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.warped import Warped


def with_limited_slopes(curve: NodeCurve, smoother: NodeSmoother, nodes: Nodes) -> NodeCurve:
    """Limit the slope of extrapolation, unless the curve is cyclic or its smoothness was given."""
    if not smoother.warps or nodes.n_predictors > 1:
        return curve
    ends = nodes.compressed.points[[0, -1]]
    if isinstance(curve, Warped):
        return replace(curve, curve=_LimitedSlopes(curve.curve, ends))
    return _LimitedSlopes(curve, ends)


@dataclass(frozen=True)
class _LimitedSlopes(NodeCurve):
    """A curve extrapolated along its tangent or along a chord to its end, whichever is flatter.

    If the two disagree in sign it is extrapolated as a constant. A line continues unchanged, but a
    last wiggle, which may rest on one row, is not continued.
    """

    curve: NodeCurve
    ends: Floats

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        return self.curve(x, derivative)

    def add_to(self, out: Floats, x: Floats) -> None:
        self.curve.add_to(out, x)

    def slope(self, x: Floats, axis: int) -> Floats:
        return np.asarray(self._slopes[(x > self.ends.mean()).astype(np.intp)])

    def plus(self, trend: Trend) -> NodeCurve:
        return replace(self, curve=self.curve.plus(trend))

    def polynomials(self) -> NodeCurve:
        pieces = self.curve.polynomials()
        assert isinstance(pieces, Piecewise)
        return replace(pieces, end_slopes=self._slopes)

    @cached_property
    def _slopes(self) -> Floats:
        runs = defaults.TAIL_CHORD * (self.ends[::-1] - self.ends)
        tangents = self.curve.slope(self.ends, 0)
        chords = (self.curve(self.ends + runs) - self.curve(self.ends)) / runs
        return np.asarray(np.median([tangents, chords, np.zeros(2)], axis=0))
