"""A smoothing spline on far fewer knots, none of which is an observed value.

The exact spline has a knot at each distinct x, where its third derivative jumps by that row's
weighted residual over λ. So its coefficients are the rows. But a curve of d df is matched to a
fiftieth of a standard error by a spline with 5d knots, whose jumps each mix many rows. That
spline is what a model reports and saves.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.smoothers.curves import NodeCurve, Piecewise
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.warped import Warped

_MOST_HALVINGS = 30
_MOST_CELLS_PER_NODE = 4


def reveals_rows(nodes: Nodes) -> bool:
    """Whether a spline on these knots reveals rows. It does not if many share each knot."""
    return not nodes.exact or nodes.counts[nodes.counts > 0].min() < 2 * defaults.ROWS_PER_KNOT


class Thinned(NamedTuple):
    spline: NodeCurve
    breaks: Floats
    """The breaks, including both ends."""
    misses: Floats
    """The exact curve less the spline, at the nodes."""


def thinned(
    curve: NodeCurve, operator: Operator, sizes: Floats | float, period: float | None
) -> Thinned | None:
    """The spline through the `operator`'s `curve` at a few breaks, or `None` if none is near it.

    `sizes` are factors that bring the curve, or each of several, to errors of unit scale. Cells
    start with equal shares of the leverage, and those with too large an error are halved.
    """
    nodes, influence = operator.nodes, np.abs(operator.influence)
    x, values, unit = nodes.points, curve(nodes.points), np.sqrt(influence) + 1e-300
    breaks = _first_breaks(nodes, influence * operator.weights, period)
    for _ in range(_MOST_HALVINGS):
        spline = through(curve, breaks, period)
        result = Thinned(spline, breaks, values - spline(x))
        scaled = (result.misses * sizes).reshape(len(x), -1)
        errors = np.sqrt(np.einsum("ij,ij->i", scaled, scaled)) / unit
        if errors.max() <= defaults.THINNING_ERROR:
            return result
        cell = np.searchsorted(breaks[1:-1], x)
        is_sparse = np.bincount(cell, nodes.counts) < 2 * defaults.ROWS_PER_KNOT
        allowed = np.where(is_sparse, defaults.SPARSE_THINNING_ERROR, defaults.THINNING_ERROR)
        failing = np.unique(cell[errors > allowed[cell]])
        if not failing.size:
            return result
        if len(breaks) > _MOST_CELLS_PER_NODE * len(x):
            break
        breaks = np.union1d(breaks, (breaks[failing] + breaks[failing + 1]) / 2)
    return None


def _first_breaks(nodes: Nodes, leverages: Floats, period: float | None) -> Floats:
    shares = np.minimum(defaults.KNOTS_PER_DF * leverages, nodes.counts / defaults.ROWS_PER_KNOT)
    x, passed = nodes.points, shares.cumsum() - shares / 2
    # The odd offsets keep rounding from deciding the count, and even spacing from hitting nodes.
    count = math.ceil(passed[-1] + 0.37)
    levels = (np.arange(count + 1) - count / 2) / (count - 0.0137) + 0.5
    breaks = np.interp(passed[0] + levels * (passed[-1] - passed[0]), passed, x)
    if period is not None:
        breaks[0], breaks[-1] = 0.0, period
    return np.unique(breaks)


def through(curve: NodeCurve, breaks: Floats, period: float | None) -> NodeCurve:
    """The natural cubic spline, or the periodic one, that has the curve's values at the breaks."""
    if isinstance(curve, Warped):
        return Warped(through(curve.curve, curve.warp.distinct(breaks), None), curve.warp)
    values, inverse = curve(breaks), 1 / (breaks[1:] - breaks[:-1])
    columns = values.reshape(len(breaks), -1)
    pulls = (columns[1:] - columns[:-1]) * (3 * inverse**2)[:, None]
    right, diagonal = np.zeros((len(breaks), columns.shape[1] + 1)), np.zeros(len(breaks))
    for side in (slice(None, -1), slice(1, None)):
        right[side, :-1] += pulls
        diagonal[side] += 2 * inverse
    # The last column bends both ends alike, and enough of it makes their slopes meet.
    right[0, -1], right[-1, -1] = 1.0, -1.0
    solved = lapack.dptsv(diagonal, inverse, right)[2]
    slopes, gaps = solved[:, :-1], solved[-1] - solved[0]
    if period is not None:
        slopes = slopes - np.outer(solved[:, -1], gaps[:-1] / gaps[-1])
    return Piecewise.hermite(breaks, values, slopes.reshape(values.shape))
