"""The kernels: symmetric densities that turn a scaled distance into a weight."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import GamError, unknown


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
        return self.height * self.profile(np.abs(u))

    def profile(self, distance: Floats) -> Floats:
        """K/K(0), at distances that are not negative."""
        if self.outer == 0:
            return (distance <= 1).astype(float)
        return _power(1 - _power(np.minimum(distance, 1.0), self.inner), self.outer)


class _Gaussian(Kernel):
    """The normal density, cut off where it is lost in rounding."""

    def profile(self, distance: Floats) -> Floats:
        return np.asarray(
            np.exp(-0.5 * np.minimum(distance, self.reach) ** 2) * (distance <= self.reach)
        )


def _power(base: Floats, exponent: int) -> Floats:
    """Many times faster than `**`, which calls pow() for cubes."""
    return math.prod([base] * (exponent - 1), start=base)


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
