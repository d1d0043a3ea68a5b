"""Smoothing splines that are monotone, convex or concave.

A spline has the shape of its control polygon, so the shape is imposed on the polygon's rises or
bends, by non-negative least squares. It then holds at every x, and along the end tangents too.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError, unknown
from gamkit.smoothers.base import Pilot
from gamkit.smoothers.basis.bsplines import SplineSpace
from gamkit.smoothers.basis.fit import BasisOperator, SplineDesign
from gamkit.smoothers.basis.knots import resolving_breaks, with_room_to_turn
from gamkit.smoothers.basis.penalised import PenalisedBasis, PenalisedTuner
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner

_USUAL_PIECES = 40

# Which derivative is constrained, and its sign.
_SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


@dataclass(frozen=True, kw_only=True)
class ShapedSpline(PenalisedBasis):
    """The natural cubic spline of a given shape that minimises Σ wᵢ(yᵢ − f(xᵢ))² + lam·∫f″².

    Parameters
    ----------
    shape : {"increasing", "decreasing", "convex", "concave"}
    df, lam : float, optional
        The smoothness; `lam` is in the units of x. With neither, it is chosen by REML. `df`, REML
        and standard errors all refer to the spline without the constraint. The fit's own df is
        lower wherever the constraint binds.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("death ~ s(age, shape='increasing')", datasets.load_nhefs(), "binomial")
    >>> fit.predict({"age": [30, 50, 70]}).round(2).tolist()
    [0.03, 0.21, 0.79]
    """

    shape: str

    is_penalised: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.shape, str) or self.shape not in _SHAPES:
            raise GamError(unknown("shape", self.shape, _SHAPES))

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        n_pieces = self.pieces_needed(nodes, _USUAL_PIECES)
        breaks = with_room_to_turn(resolving_breaks(nodes.histograms[0], n_pieces), n_pieces)
        space = SplineSpace.natural(breaks)
        linear = PenalisedTuner(SplineDesign(nodes, weights, space), space.curvature())
        return _ShapedTuner(linear, *_SHAPES[self.shape])

    def following(self, tuner: Tuner, pilot: Pilot) -> Operator:
        return tuner.at(pilot.lam)

    def reproduces(self, nodes: Nodes) -> int:
        return _SHAPES[self.shape][0] - 1


class _ShapedTuner(Tuner):
    """Takes its smoothness from the linear fit.

    The parameters are `generators` @ γ. The first `order` entries of γ are free, and the shape
    holds if none of the others is negative.
    """

    def __init__(self, linear: PenalisedTuner, order: int, sign: int) -> None:
        super().__init__(linear.nodes, linear.weights)
        self.linear, self.order = linear, order
        space = linear.design.space
        self.generators = sign * _generators(space.sites[space.free], order)
        self.data = linear.design.factor @ self.generators
        self.penalty = linear.penalty @ self.generators

    def at(self, smoothness: float) -> Operator:
        return _ShapedOperator(self, self.linear.at(smoothness))

    def search_grid(self) -> Floats:
        return self.linear.candidates

    def for_df(self, df: float) -> Operator:
        return self.at(self.linear.for_df(df).smoothness)


def _generators(sites: Floats, order: int) -> Matrix:
    """A lower triangle: a constant and then steps, or a constant, a line and then hinges."""
    if order == 1:
        return np.tri(len(sites))
    hinges = np.maximum(sites[:, None] - sites[:-1], 0)
    return np.column_stack([np.ones(len(sites)), hinges / hinges[-1]])


class _ShapedOperator(Operator):
    """Projects the linear fit onto the shape. Its `df` is that of its latest fit."""

    is_linear = False

    def __init__(self, tuner: _ShapedTuner, linear: BasisOperator) -> None:
        super().__init__(tuner.nodes, tuner.weights, linear.smoothness)
        self._tuner, self._linear = tuner, linear
        self.df = linear.df

    @property
    def influence(self) -> Floats:
        return self._linear.influence

    def apply(self, response: Floats) -> Floats:
        return self._linear.design.spread(self._coefficients(response))

    def curve(self, response: Floats) -> NodeCurve:
        return self._linear.design.curve(self._coefficients(response))

    def linearised(self, response: Floats) -> Operator:
        return self._linear

    @cached_property
    def _objective(self) -> Matrix:
        """A such that the penalised sum of squares exceeds its least value by ‖A(γ − γ̂)‖²."""
        tuner = self._tuner
        lam = np.clip(self.smoothness, tuner.candidates[-1], tuner.candidates[0])
        return np.vstack([tuner.data, math.sqrt(lam) * tuner.penalty])

    def _coefficients(self, response: Floats) -> Floats:
        tuner, space = self._tuner, self._tuner.linear.design.space
        parameters = self._linear.coefficients(response)[space.free]
        amounts = solve_triangular(tuner.generators, parameters, lower=True)
        self.df = self._linear.df
        if (amounts[tuner.order :] < 0).any():
            amounts = _project(self._objective, amounts, tuner.order)
            used = (amounts > 0) | (np.arange(len(amounts)) < tuner.order)
            data_part = np.linalg.qr(self._objective[:, used])[0][: len(tuner.data)]
            self.df = max(float((data_part**2).sum()) - 1, 0.0)
        return np.asarray(space.ties @ (tuner.generators @ amounts))


def _project(objective: Matrix, start: Floats, n_free: int) -> Floats:
    """The γ with γ[n_free:] ≥ 0 that minimises ‖objective·(γ − start)‖."""
    upper = np.asarray(np.linalg.qr(objective, mode="r"))
    free, bound = slice(n_free), slice(n_free, None)
    block = upper[bound, bound]
    target, norms = block @ start[bound], np.linalg.norm(block, axis=0)
    size = np.abs(target).max()
    amounts = nnls(block / norms, target / size, maxiter=100 * len(block))[0] * size / norms
    shift = solve_triangular(upper[free, free], upper[free, bound] @ (start[bound] - amounts))
    return np.concatenate([start[free] + shift, amounts])
