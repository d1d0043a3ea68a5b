"""Random slopes and random curves: a few functions of x, with coefficients for each group.

The predictors are the numeric ones, and last the group's number, which is −1 if it is unseen.
"""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Matrix
from gamkit.errors import require_flag, require_number
from gamkit.grid.histogram import Histogram
from gamkit.grid.matrices import whitening
from gamkit.grid.threads import chunks
from gamkit.smoothers.base import RandomOptions
from gamkit.smoothers.basis.knots import resolving_breaks
from gamkit.smoothers.basis.surface import Margin
from gamkit.smoothers.curves import NodeCurve, Piecewise
from gamkit.smoothers.layout import wrapped
from gamkit.smoothers.nodes import Period, Resolution

_MOST_KNOTS = 100


@dataclass(frozen=True)
class GroupFunctions:
    """The functions that all groups share: for each numeric predictor, some side by side."""

    pieces: tuple[Piecewise, ...]
    period: float | None = None

    def __len__(self) -> int:
        return sum(each.coefficients.shape[2] for each in self.pieces)

    def __call__(self, x: Sequence[Floats], derivative: int = 0, *, hold: bool = False) -> Matrix:
        """Shape (rows, functions). With `hold`, splines are constant beyond their range."""
        values = []
        for own, column in zip(self.pieces, wrapped(x, self.period), strict=True):
            is_held = hold and self.period is None and len(own.breaks) > 1
            values.append(own(column.clip(*own.breaks[[0, -1]]) if is_held else column, derivative))
        return np.hstack(values)


@dataclass(frozen=True)
class GroupCurves(NodeCurve):
    functions: GroupFunctions
    coefficients: Matrix
    """A row for each group, and last a row of zeros for any other."""

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        def of_rows(rows: slice) -> Floats:
            *numeric, group = x[rows].T
            own = self.coefficients[group.astype(np.intp)]
            return np.asarray(np.vecdot(self.functions(numeric, derivative), own))

        return np.concatenate([of_rows(rows) for rows in chunks(len(x))])


@dataclass(frozen=True, kw_only=True)
class GroupOptions(RandomOptions):
    most_predictors: ClassVar[int] = 2

    def resolution(self, n_predictors: int) -> Resolution:
        return Resolution("groups")

    @abstractmethod
    def functions(self, histograms: Sequence[Histogram]) -> GroupFunctions:
        """Those that the groups share, given the training values of each predictor."""


@dataclass(frozen=True, kw_only=True)
class RandomSlopes(GroupOptions):
    """b₀ + b₁x + b₂z + ..., where each group's b is normal with mean zero: `re(g, slope=x)`.

    Parameters
    ----------
    correlated : bool
        Whether b has any covariance matrix, or a diagonal one.
    intercept : bool
        Whether there is a b₀.

    References
    ----------
    Pinheiro and Bates (2000). Mixed-Effects Models in S and S-PLUS. Springer.

    Examples
    --------
    >>> import numpy as np
    >>> from gamkit import gam
    >>> rng = np.random.default_rng(0)
    >>> g, x = np.repeat(np.arange(30), 10), rng.uniform(size=300)
    >>> a, b = rng.normal(0, 2, (2, 30))
    >>> fit = gam("y ~ x + re(g, slope=x)", {"g": g, "x": x, "y": rng.normal(a[g] + b[g] * x)})
    >>> fit.variance_components().round(1)
                 term                name  estimate
    0  re(g, slope=x)       sd(Intercept)       1.8
    1  re(g, slope=x)               sd(x)       2.1
    2  re(g, slope=x)  corr(Intercept, x)       0.1
    3        Residual        sd(Residual)       1.0
    """

    correlated: bool = True
    intercept: bool = True

    most_predictors: ClassVar[int] = sys.maxsize

    def __post_init__(self) -> None:
        super().__post_init__()
        require_flag("correlated", self.correlated)
        require_flag("intercept", self.intercept)

    def functions(self, histograms: Sequence[Histogram]) -> GroupFunctions:
        """Lines of mean square 1. They are centred too, where that leaves the model the same."""
        pieces: list[Piecewise] = []
        for histogram in histograms[:-1]:
            shares = histogram.counts / histogram.counts.sum()
            origin = shares @ histogram.values * (self.correlated and self.intercept)
            powers = np.zeros((1, 4, 1 + (self.intercept and not pieces)))
            powers[0, 0, :-1] = 1.0
            powers[0, 1, -1] = (shares @ (histogram.values - origin) ** 2) ** -0.5
            pieces.append(Piecewise(np.array([origin]), powers))
        return GroupFunctions(tuple(pieces))


@dataclass(frozen=True, kw_only=True)
class RandomCurves(GroupOptions):
    """A cubic spline for each group, shrunk wholly towards zero: `s(x, by=g, random=True)`.

    A group's penalty is λ₀·mean² + λ₁·slope² + λ₂·∫f″², where the mean and the slope are those of
    its curve over all the training rows. The groups share the three λ.

    Parameters
    ----------
    period : float, optional
        Makes the curves cyclic, and so without a slope.
    n_knots : int, optional
        By default the square root of a group's rows, kept between 10 and 30.

    References
    ----------
    mgcv's help page `factor.smooth`, on the basis "fs".

    Examples
    --------
    >>> import numpy as np
    >>> from gamkit import gam
    >>> rng = np.random.default_rng(0)
    >>> g, x = np.repeat(np.arange(30), 10), rng.uniform(size=300)
    >>> y = rng.normal(rng.normal(size=30)[g] * np.sin(6 * x), 0.2)
    >>> fit = gam("y ~ s(x, by=g, random=True)", {"g": g, "x": x, "y": y})
    >>> fit.predict({"g": [0, 1], "x": 0.25}).round(1).tolist()
    [0.6, -0.4]
    """

    period: float | None = None
    n_knots: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("period", self.period, above=0)
        require_number("n_knots", self.n_knots, at_least=3, at_most=_MOST_KNOTS, whole=True)

    @property
    def cycle(self) -> Period:
        return None if self.period is None else (self.period, None)

    def functions(self, histograms: Sequence[Histogram]) -> GroupFunctions:
        return self.basis(histograms)[0]

    def basis(self, histograms: Sequence[Histogram]) -> tuple[GroupFunctions, Floats]:
        """A constant, a line, and ever rougher bends, orthonormal over the rows.

        Also each bend's share of the variance, if the prior precision is ∫f″².
        """
        x, groups = histograms
        for_rows = np.clip(groups.counts.mean() ** 0.5, *defaults.KNOTS_OF_A_RANDOM_CURVE)
        margin = Margin.on(resolving_breaks(x, (self.n_knots or round(for_rows)) - 1), self.period)
        first = margin.space.unpenalised.shape[1]
        values = margin.functions(x.values) * np.sqrt(x.counts / x.counts.sum())[:, None]
        triangle = np.asarray(np.linalg.qr(values, mode="r"))
        lines = np.linalg.inv(triangle[:first, :first] * np.sign(triangle.diagonal()[:first, None]))
        deviations = margin.roughness[first:] ** -0.5
        spread = triangle[first:, first:] * deviations
        bends = whitening(spread.T @ spread, relative=1e-9)[:, ::-1]
        variances, bends = 1 / (bends**2).sum(axis=0), deviations[:, None] * bends
        on_lines = -np.linalg.solve(triangle[:first, :first], triangle[:first, first:] @ bends)
        mixing = np.block([[lines, on_lines], [np.zeros((len(bends), first)), bends]])
        pieces = margin.space.curve(margin.mixing @ mixing)
        if self.period is None:
            ends = x.values[[0, -1]]
            pieces = pieces.with_tails(ends, pieces.slope(ends, 0))
        return GroupFunctions((pieces,), self.period), variances / variances.sum()
