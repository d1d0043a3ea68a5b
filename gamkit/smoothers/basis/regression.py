"""Regression splines: least squares on a few knots, with no penalty."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import solve_triangular

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError, require_number
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.basis.bsplines import SplineSpace
from gamkit.smoothers.basis.fit import BasisOperator, SplineDesign
from gamkit.smoothers.basis.knots import MOST_KNOTS, quantile_breaks
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner

_COUNTS_TO_TRY = (0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 19, 24, 30, 38, 48)


@dataclass(frozen=True, kw_only=True)
class _RegressionSpline(NodeSmoother):
    knots: int | Sequence[float] | None = None

    parameter: ClassVar[str] = "knots"
    is_projection: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.iterable(self.knots) and not isinstance(self.knots, str):
            object.__setattr__(self, "knots", _positions(self.knots))
        else:
            name = "knots, unless it is a list of positions,"
            require_number(name, self.knots, at_least=0, at_most=MOST_KNOTS, whole=True)

    @abstractmethod
    def space(self, breaks: Floats) -> SplineSpace:
        """The splines on these knots, the ends of the range included."""

    @property
    @abstractmethod
    def df_without_knots(self) -> int:
        """Each knot adds one to this."""

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        return _KnotTuner(nodes, weights, self)

    def reproduces(self, nodes: Nodes) -> int:
        return min(self.df_without_knots, 1)

    def resolution(self, n_predictors: int) -> Resolution:
        # Given knots can crowd into one cell of any grid.
        if isinstance(self.knots, Sequence):
            return Resolution("distinct")
        # Standard errors take memory for nodes × knots, so many knots get fewer nodes each.
        knots = int(min(self.knots or self.df or 0, MOST_KNOTS))
        size = int(np.interp(knots, [16, 100, MOST_KNOTS], [400, 2500, 7000]))
        return Resolution(per_axis=size, most=max(size + 2000, 4000))


@dataclass(frozen=True, kw_only=True)
class BSpline(_RegressionSpline):
    """The least-squares spline in the B-spline basis.

    Where the data leave coefficients undetermined, the fit is the smoothest of the solutions.

    Parameters
    ----------
    knots : int or sequence of float, optional
        The interior knots, or how many to place at quantiles of the rows.
    df : float, optional
        The number of knots plus the degree. With neither, AIC chooses the number of knots.
    degree : int, default 3
        From 0, a step function, to 3.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age, kind='bspline', knots=[40, 55])", datasets.load_nhefs())
    >>> fit.predict({"age": [30, 50, 70]}).round(1).tolist()
    [24.7, 25.3, 25.2]
    """

    degree: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("degree", self.degree, at_least=0, at_most=3, whole=True, required=True)

    def space(self, breaks: Floats) -> SplineSpace:
        return SplineSpace.clamped(breaks, int(self.degree))

    @property
    def df_without_knots(self) -> int:
        return int(self.degree)

    def resolution(self, n_predictors: int) -> Resolution:
        # A grid would blur steps and corners.
        return Resolution("distinct") if self.degree < 2 else super().resolution(n_predictors)


@dataclass(frozen=True, kw_only=True)
class TruncatedPower(BSpline):
    """The least-squares fit on 1, x, ..., xᵈ and (x − knot)₊ᵈ for each knot.

    These span the same functions as the B-splines on the same knots, in which the fit is computed
    because they are far better conditioned. The options are those of `BSpline`.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age, kind='truncated_power', knots=2)", datasets.load_nhefs())
    >>> fit.predict({"age": [30, 50, 70]}).round(1).tolist()
    [24.8, 25.4, 25.3]
    """


@dataclass(frozen=True, kw_only=True)
class NaturalSpline(_RegressionSpline):
    """The least-squares cubic spline with f″ = 0 at both ends of the data.

    Parameters
    ----------
    knots : int or sequence of float, optional
        The interior knots, or how many to place at quantiles of the rows.
    df : float, optional
        The number of knots plus 1. With neither, AIC chooses the number of knots.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age, kind='natural', df=3)", datasets.load_nhefs())
    >>> fit.predict({"age": [30, 50, 70]}).round(1).tolist()
    [24.4, 25.2, 25.3]
    """

    def space(self, breaks: Floats) -> SplineSpace:
        return SplineSpace.natural(breaks)

    @property
    def df_without_knots(self) -> int:
        return 1


def _positions(knots: Any) -> tuple[float, ...]:
    given = list(knots)
    require_number("The number of knots", len(given), at_most=MOST_KNOTS)
    for knot in given:
        require_number("Each knot", knot, required=True)
        if given.count(knot) > 1:
            raise GamError(f"The knot {knot:g} is given twice. Please give each once.")
    return tuple(sorted(map(float, given)))


class _KnotTuner(Tuner):
    continuous = False

    def __init__(self, nodes: Nodes, weights: Floats, smoother: _RegressionSpline) -> None:
        super().__init__(nodes, weights)
        self.smoother = smoother
        self.histogram = nodes.histograms[0]
        to_interpolate = len(self.histogram.values) - 1 - smoother.df_without_knots
        self.most = min(max(to_interpolate, 0), MOST_KNOTS)

    def at(self, smoothness: Any) -> Operator:
        if isinstance(smoothness, Sequence):
            breaks = self._with_ends(smoothness)
        else:
            breaks = quantile_breaks(self.histogram, min(int(smoothness), self.most) + 1)
            smoothness = len(breaks) - 2
        design = SplineDesign(self.nodes, self.weights, self.smoother.space(breaks))
        root = design.space.ties @ _smoothest_inverse(design.factor, design.space)
        return BasisOperator(design, root, smoothness, float(root.shape[1] - 1))

    def search_grid(self) -> Floats:
        # Near interpolation an unpenalised fit swings wildly between the rows.
        most = min(self.most, self.nodes.n_rows // 5)
        return np.unique(np.minimum(_COUNTS_TO_TRY, most))

    def for_df(self, df: float) -> Operator:
        return self.at(max(round(df) - self.smoother.df_without_knots, 0))

    def _with_ends(self, knots: Sequence[float]) -> Floats:
        low, high = self.histogram.values[[0, -1]]
        outside = [knot for knot in knots if not low <= knot <= high]
        # An incomplete histogram is that of one `by` level, which need not reach every knot.
        if outside and self.histogram.complete:
            raise GamError(
                f"The knot {outside[0]:g} is outside the data, which run from {low:g} to {high:g}."
            )
        return np.unique(np.clip([low, *knots, high], low, high))


def _smoothest_inverse(factor: Matrix, space: SplineSpace) -> Matrix:
    """A right inverse of `factor`: of all such, the one whose splines bend least."""
    rank = len(factor)
    norms = np.linalg.norm(factor, axis=0)
    units = np.where(norms > 0, norms, norms.max())
    orthogonal, upper = np.linalg.qr((factor / units).T, mode="complete")
    directions = orthogonal / units[:, None]
    inverse = solve_triangular(upper[:rank], directions[:, :rank].T).T
    if rank == space.size:
        return np.asarray(inverse)
    unseen = np.linalg.qr(directions[:, rank:])[0]
    bends = space.differences() if rank > 1 and space.degree else np.diff(space.ties, axis=0)
    return np.asarray(inverse - unseen @ np.linalg.lstsq(bends @ unseen, bends @ inverse)[0])
