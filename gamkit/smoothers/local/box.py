"""The local polynomial fit with the uniform kernel, in linear time.

Its curve jumps whenever a row enters a window, so no grid can stand in for the rows. But windows
that share a site can all take their moments from the same running sums. Those run outwards from
that site and are centred on it, so that nothing is subtracted.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.smoothers.local.fit import Block, LocalFit

_FEWEST_SITES = 400
"""Narrower windows are quicker by the general method."""


@dataclass(frozen=True)
class BoxFit(LocalFit):
    def products(
        self, x: Floats, derivative: int = 0, axis: int = 0, radii: Floats | None = None
    ) -> Iterator[Block]:
        radii = self.radii(x) if radii is None else radii
        order = np.argsort(x, kind="stable")
        first, end = self.extents(x[order], radii[order])
        wide = (end - first >= _FEWEST_SITES) & (derivative <= self.degree)
        narrow = order[~wide]
        for block in self.blocks(x[narrow], derivative, axis, radii[narrow]):
            yield block._replace(rows=narrow[block.rows])
        order, first, end = order[wide], first[wide], end[wide]
        while len(order):
            count = _sharing_a_site(first, end)
            yield self._block(x, order[:count], first[:count], end[:count], derivative)
            order, first, end = order[count:], first[count:], end[count:]

    def _block(self, x: Floats, rows: Indices, first: Indices, end: Indices, order: int) -> Block:
        start, stop = int(first.min()), int(end.max())
        columns = slice(start, stop)
        pivot = int(first.max() + end.min()) // 2
        points = self.sites.points
        unit = points[stop - 1] - points[start]
        offsets = (points[columns] - points[pivot]) / unit
        sums = _WindowSums(offsets, self.sites.weights[columns], pivot - first, end - pivot)
        powers = np.arange(self.degree + 1)
        gram = np.array(list(sums.moments(np.ones(len(offsets)), 2 * self.degree + 1)))
        gram = gram[powers[:, None] + powers]
        at = np.vander((x[rows] - points[pivot]) / unit, len(powers), increasing=True).T
        wanted = np.array([math.perm(p, order) * at[max(p - order, 0)] for p in range(len(at))])
        coefficients = _solve_each(gram, wanted / unit**order)
        return Block(rows, columns, _Product(sums, coefficients), (coefficients * at).sum(axis=0))


def _sharing_a_site(first: Indices, end: Indices) -> int:
    """How many of the leading windows have the middle third of the first in common."""
    third = (end[0] - first[0]) // 3
    size = _FEWEST_SITES
    while True:
        apart = (first[:size] > first[0] + third) | (end[:size] < end[0] - third)
        if apart.any() or size >= len(first):
            return int(np.argmax(np.append(apart, True)))
        size *= 4


@dataclass(frozen=True)
class _WindowSums:
    offsets: Floats
    weights: Floats
    n_below: Indices
    """For each window, its sites below the shared one."""
    n_onward: Indices

    def moments(self, values: Floats, count: int) -> Iterator[Floats]:
        """Σ weight·offset^p·value over each window, for p below `count`; sites on the last axis."""
        terms, pivot = values * self.weights, self.n_below.max()
        for _ in range(count):
            below = np.cumsum(terms[..., pivot - 1 :: -1], axis=-1)[..., self.n_below - 1]
            yield below + np.cumsum(terms[..., pivot:], axis=-1)[..., self.n_onward - 1]
            terms *= self.offsets


@dataclass(frozen=True)
class _Product:
    """Stands for the matrix of a block's weights."""

    sums: _WindowSums
    coefficients: Matrix

    def __matmul__(self, response: Floats) -> Floats:
        moments = self.sums.moments(response.T, len(self.coefficients))
        terms = (each * moment for each, moment in zip(self.coefficients, moments, strict=True))
        return np.asarray(sum(terms)).T


def _solve_each(gram: Floats, wanted: Matrix) -> Matrix:
    """Solve the systems that lie along the last axis. A power that adds nothing is left out."""
    least = 1e-13 * gram.diagonal().T
    for k in range(len(gram)):
        kept = gram[k, k] > least[k]
        per_pivot = np.divide(1, gram[k, k], out=np.zeros(len(kept)), where=kept)
        row, value, column = gram[k] * per_pivot, wanted[k] * per_pivot, gram[:, k].copy()
        gram -= column[:, None] * row
        wanted -= column * value
        gram[k], wanted[k] = row, value
    return wanted
