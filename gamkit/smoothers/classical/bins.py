"""The bin smoother, or regressogram."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import GamError, require_number
from gamkit.grid.grids import midpoints
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.classical.tuner import ClassicalTuner, whole_steps
from gamkit.smoothers.curves import Piecewise
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner


@dataclass(frozen=True, kw_only=True)
class BinSmoother(NodeSmoother):
    """The weighted mean of y in each bin cₖ ≤ x < cₖ₊₁.

    Parameters
    ----------
    bins : int, optional
        The number of bins, which hold equal numbers of rows as nearly as ties allow. Tied rows
        always share a bin, and each cut lies midway between two rows.
    cuts : sequence of float, optional
        The cuts themselves. The outer bins have no limit, and a stretch of empty bins is shared
        equally between the bins on either side.
    df : float, optional
        One less than the number of bins. With none of the three, that is chosen from the data.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age, kind='bin', cuts=[40, 60])", datasets.load_nhefs())
    >>> fit.predict({"age": [30, 50, 70]}).round(1).tolist()
    [24.5, 25.1, 25.3]
    """

    bins: int | None = None
    cuts: Sequence[float] | None = None

    parameter: ClassVar[str] = "bins"

    def __post_init__(self) -> None:
        require_number("bins", self.bins, at_least=1, whole=True)
        if self.cuts is not None:
            if self.bins is not None or self.df is not None:
                raise GamError("Give only one of df, bins and cuts.")
            object.__setattr__(self, "cuts", _checked_cuts(self.cuts))
        super().__post_init__()

    @property
    def smoothness(self) -> int | None:
        return self.bins if self.cuts is None else len(self.cuts) + 1

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        return _BinTuner(nodes, weights, self.cuts)

    def reproduces(self, nodes: Nodes) -> int:
        return 0

    def resolution(self, n_predictors: int) -> Resolution:
        return Resolution("rounded" if self.automatic else "distinct")


def _checked_cuts(cuts: Any) -> tuple[float, ...]:
    values = np.atleast_1d(np.asarray(cuts, object))
    for value in values:
        if not isinstance(value, float) or not np.isinf(value):
            require_number("Each cut", value, required=True)
    return tuple(sorted({float(value) for value in values if np.isfinite(float(value))}))


class _BinTuner(ClassicalTuner):
    def __init__(self, nodes: Nodes, weights: Floats, cuts: Sequence[float] | None) -> None:
        super().__init__(nodes, weights)
        self._cuts = cuts

    def at(self, smoothness: float) -> Operator:
        if self._cuts is not None:
            return _BinOperator(self.nodes, self.weights, self._occupied(np.array(self._cuts)))
        bins = int(min(smoothness, len(self.points)))
        starts = _equal_shares(self.nodes.counts[self.used], bins)
        cuts = midpoints(self.points[starts - 1], self.points[starts])
        return _BinOperator(self.nodes, self.weights, cuts)

    def search_grid(self) -> Floats:
        return whole_steps(len(self.points))

    def for_df(self, df: float) -> Operator:
        return self.at(round(df) + 1)

    def _occupied(self, cuts: Floats) -> Floats:
        """The cuts that are left once empty bins have gone."""
        occupied = np.unique(np.searchsorted(cuts, self.points, side="right"))
        return np.asarray((cuts[occupied[:-1]] + cuts[occupied[1:] - 1]) / 2)


def _equal_shares(counts: Floats, bins: int) -> Indices:
    """The first node of each bin but the first."""
    if counts.max() * bins > counts.sum():
        # A value with more than a bin's share of the rows can still fill only one bin.
        largest = np.sort(counts)[::-1][:bins]
        rest = counts.sum() - (np.cumsum(largest) - largest)
        counts = np.minimum(counts, np.min(rest / np.arange(bins, 0, -1)))
    through = np.cumsum(counts)
    ordinal = np.arange(1, bins)
    starts = np.searchsorted(through - counts / 2, (through[-1] - 1) * ordinal / bins + 0.5)
    spare = np.clip(np.maximum.accumulate(starts - ordinal), 0, len(counts) - bins)
    return np.asarray(spare + ordinal)


class _BinOperator(Operator):
    def __init__(self, nodes: Nodes, weights: Floats, cuts: Floats) -> None:
        super().__init__(nodes, weights, len(cuts) + 1)
        self.cuts = cuts
        self._breaks = np.concatenate([nodes.points[:1], cuts])
        self._starts = np.searchsorted(nodes.points, self._breaks)
        self._sizes = np.diff(self._starts, append=len(nodes))
        self._totals = np.add.reduceat(weights, self._starts)

    @property
    def settings(self) -> dict[str, Any]:
        return {"cuts": self.cuts.copy()}

    @cached_property
    def influence(self) -> Floats:
        return np.repeat(1 / self._totals, self._sizes)

    @cached_property
    def df(self) -> float:
        return float(len(self.cuts))

    def apply(self, response: Floats) -> Floats:
        return np.repeat(self._means(response), self._sizes, axis=0)

    def curve(self, response: Floats) -> Piecewise:
        return self._steps(self._means(response))

    def kernel(self, x: Floats, derivative: int = 0) -> Matrix:
        bin_of = self._steps(np.arange(len(self._breaks)))
        together = bin_of(x, derivative)[:, None] == bin_of(self.nodes.points)
        return np.asarray(together * (self.weights * self.influence))

    def variance(self, x: Floats, derivative: int = 0) -> Floats:
        return self._steps(1 / self._totals)(x, derivative)

    def _means(self, response: Floats) -> Floats:
        sums = np.add.reduceat(response.T * self.weights, self._starts, axis=-1)
        return np.asarray((sums / self._totals).T)

    def _steps(self, levels: Floats) -> Piecewise:
        coefficients = np.zeros((len(levels), 4, *levels.shape[1:]))
        coefficients[:, 0] = levels
        return Piecewise(self._breaks, coefficients, smooth=False)
