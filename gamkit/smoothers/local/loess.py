"""Loess: local polynomials on nearest neighbours (Cleveland 1979; Cleveland and Devlin 1988)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import GamError, require_flag, require_number
from gamkit.smoothers.local.fit import LocalFit
from gamkit.smoothers.local.neighbourhoods import Between, RankedRows, Stretched, Wider, across_gaps
from gamkit.smoothers.local.smoother import WIDTH_RATIO, LocalSmoother, LocalTuner
from gamkit.smoothers.local.space import RowsInSpace
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.tuner import Tuner
from gamkit.smoothers.warped import WarpedTuner

_WIDE_SPANS = (1e4, 100, 8, 2.5, 1.45)


@dataclass(frozen=True, kw_only=True)
class Loess(LocalSmoother):
    """At each point, a polynomial fitted to the nearest rows with tricube weights.

    A row at distance d has its own weight times (1 − (d/r)³)³, where r is the distance to the
    ⌊span·n⌋-th nearest row. Where ties leave a window too few distinct values the degree is
    lowered, and where they leave it too few for a line the curve joins the neighbouring values.

    Parameters
    ----------
    span, df : float, optional
        The smoothness. Above 1, r is √span times the distance to the farthest row. With
        neither, the span is chosen from the data.
    degree : {0, 1, 2, 3}
    robust : bool
        Whether to reweight the rows against outliers, as Cleveland does. Windows are widened
        where they would not reach across a run of rows that have lost all their weight.
    normalize : bool
        Whether to divide each of several predictors by its 10% trimmed standard deviation.
    period : float, optional
        Makes the curve cyclic: distances are measured round a circle of this length.
    criterion : {"aic", "cv", "gcv"}, optional
        Chooses the span by AIC, leave-one-out or generalised cross-validation. By default it is
        the span that would best estimate a pilot spline.
    warp : bool
        Whether, with an automatic span, a long-tailed x may be smoothed on a compressed scale.

    References
    ----------
    Cleveland (1979). Robust locally weighted regression and smoothing scatterplots. Journal of the
    American Statistical Association 74, 829-836.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ lo(age, span=0.5, degree=2)", datasets.load_nhefs())
    >>> fit.predict({"age": [30, 50, 70]}).round(1).tolist()
    [24.6, 25.5, 25.3]
    """

    span: float | None = None
    robust: bool = False

    parameter: ClassVar[str] = "span"
    can_warp: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("span", self.span, above=0)
        require_flag("robust", self.robust)

    @property
    def is_robust(self) -> bool:
        return self.robust

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        tuner = _LoessTuner(self, nodes.compressed, weights)
        return tuner if nodes.warp is None else WarpedTuner(tuner, nodes)


class _LoessTuner(LocalTuner):
    def __init__(self, loess: Loess, nodes: Nodes, weights: Floats) -> None:
        super().__init__(loess, nodes, weights)
        self._n_rows = max(nodes.n_rows, 1)
        self._n_coefficients = math.comb(self.degree + nodes.n_predictors, self.degree)
        self._whole_rows = loess.df is None
        is_robust_curve = loess.robust and nodes.n_predictors == 1
        self._across_outliers = across_gaps(nodes, weights) if is_robust_curve else None
        if loess.span is not None:
            self._require_enough_rows(loess.span)

    @cached_property
    def _rows(self) -> RankedRows | RowsInSpace:
        if self.nodes.n_predictors == 1:
            return self.remembered("rows", lambda: RankedRows.of(self.nodes, self.sites.period))
        return RowsInSpace.of(self.nodes, self.sites.units)

    def fit_for(self, smoothness: float) -> LocalFit:
        count = self._neighbours(smoothness)
        radius = self._rows.nearest(count)
        if smoothness > 1:
            radius = Stretched(radius, math.sqrt(smoothness))
        elif not self._whole_rows and count < self._n_rows:  # So that any df can be met.
            share = max(smoothness * self._n_rows - count, 0.0)
            radius = Between(radius, self._rows.nearest(count + 1), share)
        if self._across_outliers is not None:
            radius = Wider(radius, self._across_outliers)
        return LocalFit(self.sites, radius, "tricube", self.degree)

    def search_grid(self) -> Floats:
        least = (self._n_coefficients + 1.1) / self._n_rows
        if not self.nodes.exact:
            least = max(least, 2 * self._n_coefficients / len(self.nodes))
        if least > 1:
            return np.array(_WIDE_SPANS, float)
        ratio = WIDTH_RATIO ** math.sqrt(self.nodes.n_predictors)
        # The same spans whatever the nodes, so that a grid and the rows lead to the same choice.
        spans = ratio ** np.arange(math.ceil(math.log(least) / math.log(ratio)) + 1)
        return np.concatenate([_WIDE_SPANS, np.maximum(spans, least)])

    def _neighbours(self, span: float) -> int:
        """The rows in a window. Adding 1e-5 keeps 100 × 0.29 from rounding down to 28."""
        return max(math.floor(self._n_rows * min(span, 1) + 1e-5), 1)

    def _require_enough_rows(self, span: float) -> None:
        """Unless the span is above 1, the farthest row in a window has no weight."""
        n_rows, needed = self._n_rows, self._n_coefficients + 1
        if self._neighbours(span) + (span > 1) >= needed:
            return
        if needed <= n_rows:
            remedy = f"Use a span of at least {math.ceil(needed / n_rows * 1e6) / 1e6:g}"
        else:
            remedy = "Leave out the span"
        raise GamError(
            f"span={span:g} takes {self._neighbours(span)} of the {n_rows} rows, but "
            f"degree={self.degree} needs {needed}. {remedy}"
            + (", or lower the degree." if self.degree else ".")
        )
