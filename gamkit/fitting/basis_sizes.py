"""How many columns stand for each curve in the reduced system. They grow as a fit needs them."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping

import numpy as np

from gamkit import defaults
from gamkit.errors import blaming
from gamkit.fitting.bases import CurveBasis, given_basis, tuned_basis
from gamkit.fitting.curve_fit import CurveFit, WeightedCurve
from gamkit.fitting.joint_model import Coupling
from gamkit.terms.smooth import Component

_MOST_VALUES_IN_A_BASIS = 2**24
_FEWEST_FOR_A_SURFACE = 33
_HEADROOM = 1.3
_LEAST_GROWTH = 0.2
"""A basis is rebuilt only if it would grow by at least this share."""


class Bases:
    def __init__(
        self,
        parts: Collection[Component],
        is_tuned: Callable[[Component], bool],
        is_single: bool,
        is_large: bool,
        by_level: Collection[Component],
    ) -> None:
        """A model's only curve shares nothing, and needs no columns. A tuned surface needs all.

        The curves that are eliminated `by_level` take none of the columns that the others share.
        """
        count = max(len(parts) - len(by_level), 1)
        size = min(
            max(defaults.FIRST_COLUMNS // count, defaults.FEWEST_COLUMNS), defaults.USUAL_COLUMNS
        )
        size = 0 if is_single else min(size, defaults.MOST_COLUMNS // count)
        surfaces = [part for part in parts if is_tuned(part) and part.nodes.n_predictors > 1]
        whole = max(defaults.MOST_COLUMNS // max(len(surfaces), 1), _FEWEST_FOR_A_SURFACE)
        self._sizes = dict.fromkeys(parts, size)
        self._sizes |= dict.fromkeys(by_level, defaults.BY_LEVEL_COLUMNS)
        self._sizes |= dict.fromkeys(surfaces, whole)
        self._is_tuned, self._is_large, self._by_level = is_tuned, is_large, set(by_level)
        self.are_short = False
        """Whether a limit keeps some basis smaller than its curve needs."""
        self._made: dict[Component, CurveBasis] = {}
        self._made_for: dict[Component, tuple[WeightedCurve, int]] = {}

    def of(self, curves: Mapping[Component, CurveFit]) -> dict[Component, CurveBasis]:
        """A basis is made again only if its curve's weights, penalty or size have changed."""
        if not (self._made or self._is_large):
            linear = (
                (part, fit.operator) for part, fit in curves.items() if fit.operator.is_linear
            )
            self.resize({part: math.ceil(_HEADROOM * operator.df) for part, operator in linear})
        for part, fit in curves.items():
            size = self._sizes[part]
            if self._made_for.get(part) != (fit.weighted, size):
                self._made_for[part] = fit.weighted, size
                with blaming(part.label):
                    is_tuned = self._is_tuned(part)
                    self._made[part] = (
                        tuned_basis(fit.weighted, size) if is_tuned else given_basis(fit, size)
                    )
        return dict(self._made)

    def hand_over(self, old: Component, new: Component) -> None:
        self._sizes[new] = self._sizes.pop(old)
        if old in self._by_level:
            self._by_level ^= {old, new}
        del self._made[old], self._made_for[old]

    def double(self) -> bool:
        return self.resize({part: 2 * size for part, size in self._sizes.items()})

    def grow(
        self,
        coupling: Coupling,
        curves: Mapping[Component, CurveFit],
        shared: Collection[Component],
    ) -> bool:
        """Enlarge the bases that are too small for their curves, and say if any was.

        How much of a curve's df beyond its basis other terms could share is judged from its last
        columns. Noise can take all of the `shared` curves'.
        """
        model = coupling.model
        gains = np.zeros(model.size)
        for part, span in model.spans.items():
            orders = np.arange(1, span.stop - span.start + 1)
            gains[span] = 1 / (1 + (orders / max(curves[part].df_beyond_trend + 1, 1)) ** 4)
        wanted = {}
        for part, span in model.spans.items():
            df, basis = curves[part].operator.df, model.bases[part]
            is_limited = not basis.is_orthonormal or part in self._by_level
            if is_limited or basis.size < max(self._sizes[part] - 2, 1):
                continue
            overlap, most = 1.0, 5 * df
            if part not in shared:
                last = np.arange(span.start, span.stop - basis.n_lines)[-3:]
                rows = coupling.absorbed.gram_rows(last)
                squares = np.vecdot(rows.T, rows.T) * gains
                others = squares.sum() - squares[span].sum()
                overlap = min(max(1 - (rows[:, last].trace() - others) / len(last), 0), 1)
                most = min(most, df + defaults.MOST_SPARE_COLUMNS)
            negligible = defaults.NEGLIGIBLE_SHARED_DF * max(df / 10, 1) ** 2
            if self._is_large and part not in shared:
                negligible = max(negligible, defaults.NEGLIGIBLE_SHARE_OF_DF * df)
                overlap **= min(max(df / max(basis.size - 1, 1), 1), 2)  # It fades further on.
            size = min(_columns_to_leave(negligible / (overlap + 1e-300), df), most)
            if size > self._sizes[part]:
                wanted[part] = math.ceil(_HEADROOM * size)
        return self.resize(wanted)

    def resize(self, wanted: Mapping[Component, int]) -> bool:
        """Go towards the `wanted` sizes, if the limits leave room enough for that to pay."""
        extra = {}
        for part, size in wanted.items():
            most = min(len(part.nodes), _MOST_VALUES_IN_A_BASIS // len(part.nodes))
            if part in self._by_level:
                most = min(most, defaults.MOST_BY_LEVEL_COLUMNS)
            if 0 < self._sizes[part] < min(size, most):
                extra[part] = min(size, most) - self._sizes[part]
        sharing = self._sizes.keys() - self._by_level
        room = defaults.MOST_COLUMNS - sum(self._made[k].size for k in sharing & self._made.keys())
        share = min(room / max(sum(extra.get(part, 0) for part in sharing), 1), 1)
        self.are_short = share < 1
        granted = {part: own * share if part in sharing else own for part, own in extra.items()}
        growing = [part for part in extra if granted[part] > _LEAST_GROWTH * self._sizes[part]]
        for part in growing:
            self._sizes[part] += int(granted[part])
        return bool(growing)


def _columns_to_leave(beyond: float, df: float) -> float:
    """The K at which a spline of d df has this many df `beyond` K columns that it could share.

    A column of gain θ can share θ(1 − θ). That sums to d⁴/(4K³) once K > d, and to d/4 in all.
    """
    return (df**4 / 4 / beyond) ** (1 / 3) if 4 * beyond < df else 0.0
