"""The kernels: symmetric densities that turn a scaled distance into a weight."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix, OutMatrix
from gamkit.errors import GamError, unknown
from gamkit.grid.jit import compiled


@dataclass(frozen=True)
class Kernel:
    """K(u) = height·(1 − |u|^inner)^outer on [−1, 1], and 0 beyond."""

    height: float
    inner: int
    outer: int
    reach: float = 1.0
    """The |u| past which K is 0."""
    width: float = 1.0
    """The half-width of a window on [−1, 1] that smooths about as much."""

    def __call__(self, u: Floats) -> Floats:
        return self.height * self.profile(u)

    def profile(self, u: Floats) -> Floats:
        """K/K(0)."""
        flat, first = np.ascontiguousarray(u, float).ravel(), np.zeros(1, np.intp)
        heights = self.around(np.zeros(1), np.ones(1), flat, first, first + len(flat))
        return heights.reshape(np.shape(u))

    def around(
        self, x: Floats, radii: Floats, sites: Floats, first: Indices, end: Indices
    ) -> Matrix:
        """K/K(0) of (site − x)/radius, a row for each x; 0 but for sites from `first` to `end`."""
        heights = np.zeros((len(x), len(sites)))
        _fill(x, radii, sites, first, end, self.inner, self.outer, heights)
        return heights


class _Gaussian(Kernel):
    """The normal density, cut off where it is lost in rounding."""

    def around(
        self, x: Floats, radii: Floats, sites: Floats, first: Indices, end: Indices
    ) -> Matrix:
        parabola = super().around(x, radii * self.reach, sites, first, end)
        return np.asarray(np.exp((parabola - 1) * (self.reach**2 / 2)) * (parabola > 0))


@compiled
def _fill(
    x: Floats,
    radii: Floats,
    sites: Floats,
    first: Indices,
    end: Indices,
    inner: int,
    outer: int,
    heights: OutMatrix,
) -> None:
    """No power is above 3. Choosing among products is many times faster than pow()."""
    for i in range(x.size):
        row, near = heights[i, first[i] : end[i]], sites[first[i] : end[i]]
        centre, per_radius = x[i], 1 / radii[i]
        for j in range(row.size):
            u = abs(near[j] - centre) * per_radius
            base = 1 - u * (u if inner > 1 else 1.0) * (u if inner > 2 else 1.0)
            height = base * (base if outer > 1 else 1.0) * (base if outer > 2 else 1.0)
            row[j] = 0.0 if u > 1 else height if outer else 1.0


KERNELS = {
    "epanechnikov": Kernel(3 / 4, 2, 1),
    "gaussian": _Gaussian(1 / math.sqrt(2 * math.pi), 2, 1, reach=8.0, width=2.5),
    "tricube": Kernel(70 / 81, 3, 3),
    "biweight": Kernel(15 / 16, 2, 2),
    "triangular": Kernel(1.0, 1, 1),
    "uniform": Kernel(1 / 2, 1, 0),
}


def kernel_named(name: str) -> Kernel:
    if not isinstance(name, str) or name not in KERNELS:
        raise GamError(unknown("kernel", name, KERNELS))
    return KERNELS[name]
