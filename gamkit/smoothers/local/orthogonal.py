"""From a window's kernel to the weights of the polynomial fitted in it.

At a point x₀ each site has the weight W = w·K(distance/radius). If φ₀, φ₁, ... are polynomials
orthogonal under W, the fit at x₀ gives a site's response the weight W·Σ φₖ(x₀)·φₖ/‖φₖ‖². They
are found by Gram-Schmidt, which is accurate where the normal equations are not, and which lowers
the degree by itself: a polynomial that the window cannot tell from the earlier ones has no norm.
"""

from __future__ import annotations

import math
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix, OutFloats, OutMatrix
from gamkit.grid.jit import compiled, inlined

_DEPENDENT = 1e-20
_CANCELLED = 1e-3


class Window(NamedTuple):
    """Some of the points of evaluation, and the sites within reach of any of them."""

    rows: Indices
    columns: slice | Indices
    centres: Matrix
    """The points, a row for each axis."""
    sites: Matrix
    """Likewise."""
    first: Indices
    end: Indices
    """Each point's kernel is 0 outside the columns from `first` to `end`."""
    kernel: Matrix
    """K/K(0)."""

    @property
    def offsets(self) -> Floats:
        """Site minus point: shape (axes, points, sites)."""
        return self.sites[:, None] - self.centres[:, :, None]

    def solved(
        self, weights: Floats, degree: int, derivative: int, axis: int
    ) -> tuple[Matrix, Floats]:
        """The weights in the fit, which overwrite the kernel, and Σ φₖ(x₀)²/‖φₖ‖²."""
        parents, axes = _recurrence(len(self.sites), degree)
        values = np.empty((len(parents) + 1, len(weights)))
        series, influence = np.zeros((len(parents), derivative + 2)), np.empty(len(self.rows))
        values[0] = series[0, 1] = 1.0
        place = self.centres, self.sites, self.first, self.end
        _solve(*place, weights, parents, axes, axis, values, series, self.kernel, influence)
        shares = self.kernel * math.factorial(derivative) if derivative > 1 else self.kernel
        return shares, influence


def monomials(n_axes: int, degree: int) -> list[tuple[int, ...]]:
    """Each monomial up to the `degree`, as the axes whose coordinates it multiplies."""
    powers = range(degree + 1)
    return [axes for k in powers for axes in combinations_with_replacement(range(n_axes), k)]


@cache
def _recurrence(n_axes: int, degree: int) -> tuple[Indices, Indices]:
    """Each monomial after the constant is an earlier one times an axis: the numbers of both."""
    listed = monomials(n_axes, degree)
    steps = [(listed.index(axes[:-1]), axes[-1]) for axes in listed[1:]]
    parents, axes = np.array([(0, 0), *steps], np.intp).T.copy()
    return parents, axes


@inlined
def _product(weights: Floats, a: Floats, b: Floats) -> float:
    """Σ weights·a·b, as two sums so that neither waits for the other."""
    half = weights.size // 2
    even, odd = 0.0, weights[-1] * a[-1] * b[-1] * (weights.size % 2)
    for j in range(half):
        even += weights[2 * j] * a[2 * j] * b[2 * j]
        odd += weights[2 * j + 1] * a[2 * j + 1] * b[2 * j + 1]
    return float(even + odd)


@compiled
def _solve(
    centres: Matrix,
    sites: Matrix,
    first: Indices,
    end: Indices,
    weights: Floats,
    parents: Indices,
    axes: Indices,
    axis: int,
    values: OutMatrix,
    series: OutMatrix,
    matrix: OutMatrix,
    influence: OutFloats,
) -> None:
    """A polynomial is a row of `values` at the sites, and of `series`: 1/‖φ‖², then its Taylor
    coefficients at x₀ along `axis`. The last row of `values` gathers the sum over polynomials."""
    last = series.shape[1] - 1
    for i in range(first.size):
        start, stop = first[i], end[i]
        local, own = matrix[i, start:stop], weights[start:stop]
        size = local.size
        ones, total = values[0, :size], values[parents.size, :size]
        for j in range(size):
            local[j] *= own[j]
        per_total = 1 / _product(local, ones, ones)
        for j in range(size):
            local[j] *= per_total
            total[j] = series[0, last]
        series[0, 0] = leverage = 1.0
        for p in range(1, parents.size):
            new, parent = values[p, :size], values[parents[p], :size]
            along, centre = sites[axes[p], start:stop], centres[axes[p], i]
            for j in range(size):
                new[j] = (along[j] - centre) * parent[j]
            series[p, 1] = least = norm = 0.0
            for t in range(1, last):
                series[p, t + 1] = series[parents[p], t] * (axes[p] == axis)
            for _ in range(2):  # A second pass restores what cancellation has cost the first.
                removed = 0.0
                for k in range(p):
                    earlier = values[k, :size]
                    product = _product(local, new, earlier)
                    share = product * series[k, 0]
                    removed += share * product
                    for j in range(size):
                        new[j] -= share * earlier[j]
                    for t in range(last):
                        series[p, t + 1] -= share * series[k, t + 1]
                norm = _product(local, new, new)
                least += _DEPENDENT * removed + 1e-290
                if norm >= _CANCELLED * removed:
                    break
            series[p, 0] = 1 / norm if norm > least else 0.0
            share = series[p, last] * series[p, 0]
            for j in range(size):
                total[j] += share * new[j]
            leverage += series[p, 1] * series[p, 1] * series[p, 0]
        for j in range(size):
            local[j] *= total[j]
        influence[i] = leverage * per_total
