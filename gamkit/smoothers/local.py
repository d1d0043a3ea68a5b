"""The local polynomial fit, as weights on the nodes' responses.

At a point x₀ each node has the weight W = w·K(distance/radius). If φ₀, φ₁, ... are polynomials
orthogonal under W, the fit at x₀ gives a node's response the weight W·Σ φₖ(x₀)·φₖ/‖φₖ‖². They
are found by Gram-Schmidt, which is accurate where the normal equations are not, and which lowers
the degree by itself: a polynomial that the window cannot tell from the earlier ones has no norm.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import GamError
from gamkit.smoothers.kernels import KERNELS
from gamkit.smoothers.neighbourhoods import Radius, clusters, distances

LAPS = 4
"""How many periods a window can reach to either side."""

_BLOCK_ENTRIES = 24_000
_DEPENDENT = 1e-20
_CANCELLED = 1e-3


@dataclass(frozen=True)
class Sites:
    """The nodes that have weight. A cyclic predictor's are repeated in the nearby periods."""

    points: Floats
    weights: Floats
    node: Indices
    n_nodes: int
    units: Floats
    """The length along each axis that counts as a distance of 1."""
    period: float | None

    @classmethod
    def of(cls, points: Floats, weights: Floats, units: Floats, period: float | None) -> Sites:
        node = np.flatnonzero(weights > 1e-200 * weights.max())
        if not node.size:
            raise GamError("No row has any weight, so there is nothing to smooth.")
        if period is None:
            return cls(points[node], weights[node], node, len(points), units, None)
        unrolled = (points[node] + period * np.arange(-LAPS, LAPS + 1)[:, None]).ravel()
        node = np.tile(node, 2 * LAPS + 1)
        return cls(unrolled, weights[node], node, len(points), units, period)


class Window(NamedTuple):
    """Some of the points of evaluation, and the sites within reach of any of them."""

    rows: Indices
    columns: Any
    offsets: list[Matrix]
    """For each axis, site minus point."""
    kernel: Matrix
    """K/K(0)."""


class Block(NamedTuple):
    """Part of the matrix that carries the sites' responses to the fit."""

    rows: Indices
    columns: Any
    matrix: Any
    influence: Floats
    """Σ φₖ(x₀)²/‖φₖ‖²: the share in the fit of a unit of weight at x₀ itself."""


@dataclass(frozen=True)
class LocalFit:
    """All that defines the fit but the response."""

    sites: Sites
    radius: Radius
    kernel: str
    degree: int

    def blocks(self, x: Floats, derivative: int = 0, axis: int = 0) -> Iterator[Block]:
        """The weights in the fit, or in its `derivative` along `axis`, at the points `x`."""
        if derivative > self.degree:
            raise GamError(
                f"Derivative {derivative} needs a local polynomial of at least that degree, "
                f"not degree={self.degree}."
            )
        for rows, columns, offsets, kernel in self.windows(x):
            kernel *= self.sites.weights[columns]
            matrix, influence = _solve(kernel, offsets, self.degree, derivative, axis)
            period = self.sites.period
            if period is not None and np.abs(offsets[0][:, [0, -1]]).max() > 0.99 * period:
                laps = offsets[0] / period  # So wide a window meets its own node again.
                again = (np.abs(laps - laps.round()) < 1e-13) & (np.abs(laps) > 0.5)
                influence += (matrix * again) @ (1 / self.sites.weights[columns])
            yield Block(rows, columns, matrix, influence)

    def products(self, x: Floats, derivative: int = 0, axis: int = 0) -> Iterator[Block]:
        """Like `blocks`, but a matrix may be anything that can multiply a response."""
        return self.blocks(x, derivative, axis)

    def smooth(self, blocks: Iterable[Block], size: int, response: Floats) -> Floats:
        """The fit at the `size` points that the `blocks` were made for."""
        at_sites = response[self.sites.node]
        values = np.empty((size, *response.shape[1:]))
        for rows, columns, matrix, _ in blocks:
            values[rows] = matrix @ at_sites[columns]
        return values

    def by_node(self, parts: Iterable[tuple[Indices, Any, Matrix]], size: int) -> Matrix:
        """Assemble blocks over the sites into one matrix over the nodes."""
        whole = np.zeros((size, self.sites.n_nodes))
        for rows, columns, matrix in parts:
            np.add.at(whole, (rows[:, None], self.sites.node[columns]), matrix)
        return whole

    def radii(self, x: Floats) -> Floats:
        kernel, period = KERNELS[self.kernel], self.sites.period
        # A node on a window's edge is to be on the same side of it whatever the rounding.
        nudge = 1 + 1e-10 if kernel.outer == 0 else 1 - 1e-10
        farthest = 1e100 if period is None else LAPS * period / kernel.reach
        return np.clip(self.radius(x) * nudge, 1e-200, farthest)

    def widths(self, x: Floats) -> Floats:
        """The distance over which the fit can change."""
        return self.radii(x) * KERNELS[self.kernel].width

    def extents(self, x: Floats, radii: Floats) -> tuple[Indices, Indices]:
        """For one predictor, the first site in each window and the first beyond it."""
        points, reach = self.sites.points, radii * KERNELS[self.kernel].reach
        return np.searchsorted(points, x - reach, "right"), np.searchsorted(points, x + reach)

    def windows(self, x: Floats) -> Iterator[Window]:
        if not len(x):
            return iter(())
        return (self._on_a_line if x.ndim == 1 else self._in_space)(x, self.radii(x))

    def _on_a_line(self, x: Floats, radii: Floats) -> Iterator[Window]:
        """A window too empty for a slope is replaced by interpolation between the nearest sites."""
        kernel, points = KERNELS[self.kernel], self.sites.points
        first, end = self.extents(x, radii)
        starved = end - first <= min(self.degree, 1)
        order = np.argsort(x, kind="stable")
        if starved.any():
            yield from self._bridges(x, order[starved[order]])
            order = order[~starved[order]]
        for rows in _runs(order, first[order], end[order]):
            columns = slice(first[rows].min(), end[rows].max())
            offsets = points[columns] - x[rows, None]
            scaled = np.abs(offsets)
            scaled *= 1 / radii[rows, None]
            yield Window(rows, columns, [offsets], kernel.profile(scaled))

    def _bridges(self, x: Floats, order: Indices) -> Iterator[Window]:
        points = self.sites.points
        below = np.searchsorted(points[1:-1], x[order], side="right")
        for part in _runs(np.arange(len(order)), below, below + 2):
            rows, columns = order[part], slice(below[part[0]], below[part[-1]] + 2)
            offsets = points[columns] - x[rows, None]
            position = np.arange(len(points))[columns]
            if self.degree:
                kernel = np.abs(position - below[part, None] - 0.5) < 1.0
            else:
                place = np.interp(x[rows], points[columns], position)
                tent = np.maximum(1 - np.abs(position - place[:, None]), 0)
                kernel = tent * np.interp(place, position, self.sites.weights[columns])[:, None]
                kernel /= self.sites.weights[columns]
            yield Window(rows, columns, [offsets], kernel.astype(float))

    def _in_space(self, x: Matrix, radii: Floats) -> Iterator[Window]:
        """An empty window is widened to twice the distance of the nearest site."""
        kernel, points = KERNELS[self.kernel], self.sites.points
        sites, centres = points / self.sites.units, x / self.sites.units
        for group in clusters(centres):
            apart = distances(centres[group], sites)
            nearest, reach = apart.min(axis=1), radii[group] * kernel.reach
            reach = np.where(nearest < reach * (1 - 1e-12), reach, 2 * nearest)
            inside = apart < reach[:, None]
            size = 1 + 2 * _BLOCK_ENTRIES // np.count_nonzero(inside[0])
            for start in range(0, len(group), size):
                part = slice(start, start + size)
                rows, columns = group[part], np.flatnonzero(inside[part].any(axis=0))
                offsets = [points[columns, k] - x[rows, k, None] for k in range(x.shape[1])]
                scaled = apart[part].take(columns, axis=1) * (kernel.reach / reach[part, None])
                yield Window(rows, columns, offsets, kernel.profile(scaled))


def _runs(rows: Indices, first: Indices, end: Indices) -> Iterator[Indices]:
    """Cut `rows`, whose windows run from `first` to `end`, into blocks that fit the cache."""
    start = 0
    while start < len(rows):
        most = _BLOCK_ENTRIES // (end[start] - first[start]) + 4
        widths = np.maximum.accumulate(end[start : start + most]) - first[start]
        entries = widths * np.arange(1, len(widths) + 1)
        count = max(int(np.searchsorted(entries, _BLOCK_ENTRIES)), 4)
        yield rows[start : start + count]
        start += count


@cache
def _recipe(n_axes: int, degree: int) -> list[tuple[int, int]]:
    """Each monomial after the constant, as the number of an earlier one and an axis to multiply."""
    monomials = [
        axes
        for power in range(degree + 1)
        for axes in combinations_with_replacement(range(n_axes), power)
    ]
    return [(monomials.index(axes[:-1]), axes[-1]) for axes in monomials[1:]]


def _solve(
    weights: Matrix, offsets: list[Matrix], degree: int, derivative: int, axis: int
) -> tuple[Matrix, Floats]:
    """The weights in the fit, and its influence, for each row of local `weights`."""
    per_total = 1 / weights.sum(axis=1)
    weights *= per_total[:, None]
    # Each polynomial is held at the sites, times their weights, and as a Taylor series at x₀.
    values: list[Any] = [1.0]
    weighted = [weights]
    series = [np.eye(derivative + 1, 1) * np.ones(len(weights))]
    per_norms = [np.ones(len(weights))]
    for parent, along in _recipe(len(offsets), degree):
        new = offsets[along] * values[parent]
        taylor = np.zeros_like(series[0])
        taylor[1:] = series[parent][:-1] * (along == axis)
        for _ in range(2):  # A second pass restores what cancellation has cost the first.
            removed = np.zeros(len(weights))
            for k, per_norm in enumerate(per_norms):
                product = np.vecdot(new, weighted[k])
                share = product * per_norm
                new -= share[:, None] * values[k]
                taylor -= share * series[k]
                removed += share * product
            new_weighted = new * weights
            norm = np.vecdot(new, new_weighted)
            if _ == 0:
                least = _DEPENDENT * removed + 1e-290
            if (norm >= _CANCELLED * removed).all():
                break
        kept = norm > least
        if not kept.all():
            new *= kept[:, None]
            taylor *= kept
        values.append(new)
        weighted.append(new_weighted)
        series.append(taylor)
        per_norms.append(kept / np.maximum(norm, least))
    matrix = weights * (derivative == 0)
    influence = np.ones(len(weights))
    for part, taylor, per_norm in zip(weighted[1:], series[1:], per_norms[1:], strict=True):
        part *= (math.factorial(derivative) * taylor[-1] * per_norm)[:, None]
        matrix += part
        influence += taylor[0] ** 2 * per_norm
    return matrix, influence * per_total
