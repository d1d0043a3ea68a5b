"""The windows of a kernel estimate: higher orders, derivatives and the boundary corrections."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError
from gamkit.smoothers.classical.windows import Cells, DesignPoints, Windows, moments, reach

BOUNDARIES = ("kernel", "reflect", "extrapolate")

NARROWED = 1 / 16
"""The share of its width that an empty window keeps on moving to the nearest point."""


@dataclass(frozen=True)
class Estimator:
    """A kernel estimator on one design. Its estimate is a sum over a few `Windows`."""

    design: DesignPoints
    ratio: bool
    """Whether the weights are divided by their sum, as Nadaraya and Watson's are."""
    kernel: str
    order: int
    boundary: str | None
    low: float
    high: float
    bandwidths: tuple[Floats, Floats]
    """Points, and the bandwidths there, between which to interpolate."""

    def bandwidth(self, x: Floats) -> Floats:
        """The bandwidth at each x, kept wide enough to be told from rounding."""
        return np.asarray(np.maximum(np.interp(x, *self.bandwidths), 1e-12 * np.abs(x)))

    def windows(self, x: Floats, derivative: int = 0) -> list[Windows]:
        """The windows for increasing `x`."""
        if derivative and self.ratio:
            raise GamError(
                "The Nadaraya–Watson estimator gives no derivatives. "
                "Use kind='kernel' or kind='gasser_muller'."
            )
        if derivative > 3:
            raise GamError(f"Derivative kernels go up to the third, not to {derivative}.")
        if self.design.period is None:
            x = np.clip(x, self.low, self.high)
        h = self.bandwidth(x)
        if self.boundary == "reflect":
            return self._reflected(x, h, derivative)
        if self.boundary == "extrapolate" and not derivative:
            return self._extrapolated(x, h)
        windows = (self._fitted if self.boundary else self._plain)(x, h, derivative)
        return [self._normalised(windows) if self.ratio else windows]

    def _plain(self, x: Floats, h: Floats, derivative: int = 0) -> Windows:
        windows = Windows(self.kernel, x, h, _interior(self.kernel, self.order, derivative))
        return windows.times(h**-derivative) if derivative else windows

    def _fitted(self, x: Floats, h: Floats, derivative: int = 0) -> Windows:
        """Müller's (1991) kernels: K squeezed into the support, then given back its moments."""
        size = derivative + self.order
        if self.kernel == "gaussian":
            # Squeezing its long tails would move the weight far from x, so they are cut off. Past
            # twice the support's length it is flat, and its moments would be lost in rounding.
            h = np.minimum(h, 2 * (self.high - self.low))
            limits = (self.low - x) / h, (self.high - x) / h
            coefficients = _boundary_kernel(
                self.kernel, size, derivative, np.zeros(len(x)), *limits
            )
            return Windows(self.kernel, x, h, coefficients).times(h**-derivative)
        left, right = np.minimum(x - self.low, h), np.minimum(self.high - x, h)
        shift, widths = (right - left) / 2, (right + left) / 2
        coefficients = _boundary_kernel(self.kernel, size, derivative, -shift / widths, -1.0, 1.0)
        return Windows(self.kernel, x + shift, widths, coefficients).times(widths**-derivative)

    def _reflected(self, x: Floats, h: Floats, derivative: int) -> list[Windows]:
        """Hall and Wehrly's (1991) pseudo-data (2a − xᵢ, 2f̂(a) − yᵢ) beyond each end a.

        To weigh them from x is to weigh the data from 2a − x.
        """
        direct, total = self._occupied(self._plain(x, h, derivative))
        parts = [direct]
        for end in np.array([[self.low], [self.high]]):
            mirrored = self._plain(2 * end - x, h, derivative).times((-1) ** derivative)
            mass = self._mass(mirrored)
            at_end = self._normalised(self._fitted(end, self.bandwidth(end)))
            parts += [mirrored.times(-1), at_end.times(2 * mass)]
            total = total + mass
        return parts if derivative else [part.times(1 / total) for part in parts]

    def _extrapolated(self, x: Floats, h: Floats) -> list[Windows]:
        """Rice's (1984) f̂ₕ + β(f̂ₕ − f̂ₐₕ), with a = 2 − ρ at ρ kernel radii from the nearer end.

        β cancels the bias that a slope gives the two estimates on an even design.
        """
        room = np.minimum(x - self.low, self.high - x) / h
        stretch = 2 - np.minimum(room / reach(self.kernel), 1)
        near = np.flatnonzero(stretch > 1 + 1e-6)
        narrow = self._centroid(room[near])
        wide = stretch[near] * self._centroid(room[near] / stretch[near])
        beta = np.zeros(len(x))
        beta[near] = narrow / np.where(wide > narrow + 1e-8, wide - narrow, np.inf)
        return [
            self._normalised(self._plain(x, h)).times(1 + beta),
            self._normalised(self._plain(x, stretch * h)).times(-beta),
        ]

    def _centroid(self, room: Floats) -> Floats:
        mass, first = moments(self.kernel, 2, -room, np.inf).T
        return np.asarray(first / mass)

    def _normalised(self, windows: Windows) -> Windows:
        windows, mass = self._occupied(windows)
        return windows.times(1 / mass)

    def _mass(self, windows: Windows) -> Floats:
        """The sum of each window's weights for a ratio, or else its integral over the support."""
        whole = self.design if self.ratio else Cells.between(np.array([self.low, self.high]))
        return whole.total(windows)

    def _occupied(self, windows: Windows) -> tuple[Windows, Floats]:
        """The windows and their masses, once any that would give 0/0 has been moved."""
        mass = self._mass(windows)
        if not self.ratio:
            return windows, mass
        before = np.concatenate([[0], np.cumsum(self.design.masses)])
        held = sum(before[stop] - before[first] for first, stop in self.design.ranges(windows))
        empty = np.abs(mass) * windows.widths <= 1e-8 * held
        if not empty.any():
            return windows, mass
        moved = Windows(
            self.kernel,
            np.where(empty, self._nearest(windows.centres), windows.centres),
            np.where(empty, NARROWED, 1) * windows.widths,
            np.where(empty[:, None], np.eye(1, windows.size), windows.coefficients),
        )
        return moved, self._mass(moved)

    def _nearest(self, x: Floats) -> Floats:
        points, period = self.design.positions, self.design.period
        if period is not None:
            points = np.concatenate([points[-1:] - period, points, points[:1] + period])
        return points[np.searchsorted((points[:-1] + points[1:]) / 2, x)]


@functools.cache
def _interior(kernel: str, order: int, derivative: int) -> Matrix:
    # Symmetry meets the last moment condition.
    return _boundary_kernel(
        kernel, derivative + order - 1, derivative, np.zeros(1), -np.inf, np.inf
    )


def _boundary_kernel(
    kernel: str, size: int, derivative: int, at: Floats, low: Floats | float, high: Floats | float
) -> Matrix:
    """The polynomials p for which ∫ p·K·f from `low` to `high` is f's `derivative` at each `at`.

    That holds for every polynomial f with `size` coefficients, which is as many as p has.
    """
    powers = np.arange(size)
    gram = moments(kernel, 2 * size - 1, low, high)[..., powers[:, None] + powers]
    wanted = np.zeros((len(at), size))
    factors = [math.perm(power, derivative) for power in range(derivative, size)]
    wanted[:, derivative:] = np.vander(at, size - derivative, increasing=True) * factors
    return np.asarray(np.einsum("...ij,...j->...i", np.linalg.inv(gram), wanted))
