"""The penalised tensor-product surface, with a smoothness for each axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.linalg import lapack

from gamkit.arrays import Floats, Mask, Matrix
from gamkit.errors import GamError, require_number
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.basis.fit import BasisOperator, WeightedBasis
from gamkit.smoothers.basis.knots import resolving_breaks
from gamkit.smoothers.basis.surface import GridDesign, Margin, ScatteredDesign
from gamkit.smoothers.basis.trivariate import TrivariateDesign
from gamkit.smoothers.nodes import Nodes, Period, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import SeveralPenaltiesTuner, Tuner

_MOST_KNOTS = 32
_TRIVARIATE_KNOTS = 6


@dataclass(frozen=True, kw_only=True)
class TensorSpline(NodeSmoother):
    """A surface f(x, z) that is a natural cubic spline in each predictor.

    It minimises Σ wᵢ(yᵢ − fᵢ)² + lam₁·∫(∂²f/∂x²)²dx + lam₂·∫(∂²f/∂z²)²dz, each integral being
    averaged over the B-spline coefficients of the other predictor. The smoothest surface is
    a + bx + cz + dxz, with 3 df. Each axis has 12 knots; more for many rows or a high `df`.

    Parameters
    ----------
    lam : float or (float, float), optional
        The smoothness along each axis, in its units.
    df : float, optional
        Smooths both axes alike, whatever their units. With neither, REML chooses both.
    period : pair, optional
        For each axis the length of its cycle, or `None`, as in `(365.25, None)`.

    References
    ----------
    Wood (2006). Low rank scale invariant tensor product smooths for generalized additive mixed
    models. Biometrics 62, 1025-1036.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("death ~ s(age, bmi, df=8)", datasets.load_nhefs(), "binomial")
    >>> fit.predict({"age": [40, 60], "bmi": 25}).round(2).tolist()
    [0.08, 0.48]
    """

    lam: float | Sequence[float] | None = None
    period: tuple[float | None, ...] | None = None

    parameter: ClassVar[str] = "lam"
    most_predictors: ClassVar[int] = 2
    is_penalised: ClassVar[bool] = True
    usual_knots: ClassVar[int] = 12

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.period is not None:
            object.__setattr__(self, "period", _checked_periods(self.period))
        if self.lam is not None:
            object.__setattr__(self, "lam", _checked_lams(self.lam, self.n_penalties))

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        margins = self.margins(nodes)
        return _product_tuner(self.design(nodes, weights, margins), margins)

    def reproduces(self, nodes: Nodes) -> int:
        return int(self.period is None or None in self.period)

    def resolution(self, n_predictors: int) -> Resolution:
        if n_predictors != 2:
            raise GamError(f"A surface takes two predictors, not {n_predictors}.")
        return Resolution(per_axis=80, most=160_000)

    @property
    def n_penalties(self) -> int:
        return 2

    @property
    def cycle(self) -> Period:
        return self.period

    def extent(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        periods = np.array(self.period or (None, None), float)
        return np.where(periods > 0, 0.0, low), np.where(periods > 0, periods, high)

    def design(
        self, nodes: Nodes, weights: Floats, margins: tuple[Margin, Margin]
    ) -> WeightedBasis:
        return (GridDesign if nodes.axes else ScatteredDesign)(nodes, weights, margins)

    def knots_for(self, nodes: Nodes) -> float:
        """The number of knots on an axis, if both axes have the same number."""
        for_rows = self.usual_knots * max(nodes.histograms[0].counts.sum() / 5e3, 1) ** 0.06
        return float(min(max(for_rows, 1.5 * math.sqrt(self.df or 0)), _MOST_KNOTS))

    def margins(self, nodes: Nodes) -> tuple[Margin, Margin]:
        """The basis of each axis. One with few values leaves its knots to the other."""
        (x, z), size = nodes.histograms, self.knots_for(nodes)
        counts = (round(size * size / min(size, len(other.values))) for other in (z, x))
        axes = zip((x, z), counts, self.period or (None, None), strict=True)
        first, second = (
            Margin.on(resolving_breaks(histogram, min(count, _MOST_KNOTS) - 1), period)
            for histogram, count, period in axes
        )
        return first, second


def _checked_lams(lam: Any, count: int) -> tuple[float, ...]:
    lams = tuple(lam) if np.iterable(lam) and not isinstance(lam, str) else (lam,) * count
    if len(lams) != count or any(each is None for each in lams):
        several = {1: "", 2: " or a pair of numbers", 3: " or three numbers"}[count]
        raise GamError(f"lam must be a number{several}, not {lam!r}.")
    for each in lams:
        require_number("lam", each, at_least=0)
    return lams


def _checked_periods(period: Any) -> tuple[float | None, ...] | None:
    if not isinstance(period, tuple | list) or len(period) != 2:
        raise GamError(
            f"A surface takes a period for each predictor, as in period=(24, None), not {period!r}."
        )
    for each in period:
        require_number("period", each, above=0)
    return tuple(each and float(each) for each in period) if any(period) else None


@dataclass(frozen=True, kw_only=True)
class TrivariateSpline(NodeSmoother):
    """The tensor product in three predictors, which stands in for their loess as a pilot."""

    lam: Sequence[float] | None = None

    parameter: ClassVar[str] = "lam"
    most_predictors: ClassVar[int] = 3
    is_penalised: ClassVar[bool] = True

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        margins = [
            Margin.on(resolving_breaks(each, _TRIVARIATE_KNOTS - 1)) for each in nodes.histograms
        ]
        return _product_tuner(TrivariateDesign(nodes, weights, margins), margins)

    def reproduces(self, nodes: Nodes) -> int:
        return 1

    def resolution(self, n_predictors: int) -> Resolution:
        return Resolution(per_axis=14, most=14**3)


class Penalty(NamedTuple):
    diagonal: Floats
    typical: float
    """A size of entry at which a typical fit just keeps the function."""
    reach: tuple[float, float]
    """The lam, per unit of weight, that admits every function, and that admits none."""


def axis_penalties(margins: Sequence[Margin]) -> tuple[list[Penalty], Matrix]:
    """In the products of the margins' functions: each axis's penalty, and its half cycles."""
    numbers = np.indices([len(margin) for margin in margins]).reshape(len(margins), -1)
    penalties, orders = [], []
    for margin, own in zip(margins, numbers, strict=True):
        bends = margin.roughness[margin.roughness > 0]
        typical = 1e2 * float(np.median(bends)) if len(bends) else 1.0
        reach = (1e-9 / bends[-1], 1e4 / bends[0]) if len(bends) else (1.0, 1.0)
        penalties.append(Penalty(margin.roughness[own], typical, reach))
        orders.append(own + own % 2 if margin.space.cyclic else own)
    return penalties, np.array(orders, float)


def _product_tuner(design: WeightedBasis, margins: Sequence[Margin]) -> Tuner:
    penalties, orders = axis_penalties(margins)
    return SurfaceTuner(design, penalties, np.linalg.norm(orders, axis=0), orders.sum(axis=0) <= 1)


class SurfaceTuner(SeveralPenaltiesTuner):
    """For a design in which every penalty is diagonal."""

    def __init__(
        self,
        design: WeightedBasis,
        penalties: Sequence[Penalty],
        frequencies: Floats,
        is_trend: Mask,
    ) -> None:
        """`frequencies` are the functions' in half cycles, roughly; 0 for what counts as a line."""
        super().__init__(design.nodes, design.weights)
        self.design, self._frequencies = design, frequencies
        self.log_bounds = np.log(design.total * np.transpose([each.reach for each in penalties]))
        self._penalties = np.array([each.diagonal for each in penalties])
        self.typical = design.total / np.array([each.typical for each in penalties])
        # A trace of ridge settles what neither data nor penalty can, as when z is a line in x.
        self._ridge = np.where(is_trend, 1e-14, 1e-11) * design.gram.diagonal().max()
        smoothest_first = np.argsort(frequencies, kind="stable")
        self._beyond_trend = smoothest_first[~is_trend[smoothest_first]]

    def at(self, smoothness: Any) -> Operator:
        smoothness = np.atleast_1d(smoothness)
        prior = np.minimum(smoothness, 1e100 * self.typical) @ self._penalties + self._ridge
        factor = lapack.dpotrf(self.design.gram + np.diag(prior), overwrite_a=True)[0]
        root = lapack.dtrtri(factor, overwrite_c=True)[0]
        df = len(root) - 1 - float(prior @ np.einsum("ij,ij->i", root, root))
        return BasisOperator(self.design, root, tuple(map(float, smoothness)), df)

    def search_grid(self) -> Floats:
        """Values that smooth the axes alike."""
        lower, upper = self.log_bounds - np.log(self.typical)
        steps = np.arange(upper.max(), lower.min() - 1, -1.0)[:, None]
        return np.asarray(self.typical * np.exp(np.clip(steps, lower, upper)))

    def penalised_basis(self, most: int) -> tuple[Matrix, Matrix, Floats]:
        kept = self._beyond_trend[:most]
        values = self.design.spread(np.eye(len(self._ridge))[:, kept])
        return values, self._penalties[:, kept], self._ridge[kept]

    def slowest(self, count: int) -> tuple[Matrix, Floats]:
        return self.penalised_basis(count)[0], self._frequencies[self._beyond_trend[:count]]

    def coordinates(self, operator: Operator, response: Floats, most: int) -> Floats:
        assert isinstance(operator, BasisOperator)
        return np.asarray(operator.coefficients(response)[self._beyond_trend[:most]])
