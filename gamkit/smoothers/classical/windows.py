"""Kernel windows, and the two ways to weigh a design by one: at its points, or over its cells.

Each kernel is held as a piecewise polynomial, so a sum over every window takes linear time.
"""

from __future__ import annotations

import functools
import itertools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.smoothers.classical.sliding import count_below, sliding_sums
from gamkit.smoothers.local.kernels import KERNELS

_GAUSSIAN_BREAKS = np.arange(-7.0, 8, 2)
_GAUSSIAN_DEGREE = 12
"""On those breaks, this matches the normal density to 1e-10."""
_CLOSED = 1 + 1e-10
"""A point on a window's edge is inside it, whichever way the rounding falls."""
_MANY_WINDOWS = 10_000
_CENTRES_PER_WIDTH = 24
"""A cubic spline then matches a sum of Gaussians to about 1e-8."""


@functools.cache
def pieces(name: str, size: int, integrated: bool = False) -> Any:
    """K(v)·vʳ for each r below `size`, or their integrals from the left, as a SciPy `PPoly`."""
    from numpy.polynomial import Chebyshev, Polynomial
    from scipy.interpolate import PPoly

    if integrated:
        return pieces(name, size).antiderivative()
    kernel = KERNELS[name]
    degree = kernel.inner * kernel.outer
    breaks = np.array([-1.0, 0, 1] if degree % 2 else [-1.0, 1])
    if name == "gaussian":
        breaks, degree = _GAUSSIAN_BREAKS, _GAUSSIAN_DEGREE
    table = np.zeros((degree + size, len(breaks) - 1, size))
    for piece, (left, right) in enumerate(itertools.pairwise(breaks)):
        v = Polynomial([left, 1])
        density = Chebyshev.interpolate(kernel, degree, domain=[left, right])(v)
        for power in range(size):
            coefficients = (density * v**power).coef
            table[: len(coefficients), piece, power] = coefficients
    return PPoly(table[::-1], breaks)


def reach(name: str) -> float:
    """How many bandwidths from its centre a kernel extends."""
    return float(pieces(name, 1).x[-1])


def moments(name: str, size: int, low: Floats | float, high: Floats | float) -> Matrix:
    """∫ K(v)·vʳ dv from `low` to `high`, with r below `size` along the last axis."""
    integral, limit = pieces(name, size, integrated=True), reach(name)
    return np.asarray(
        integral(np.clip(high, -limit, limit)) - integral(np.clip(low, -limit, limit))
    )


@dataclass(frozen=True)
class Windows:
    """For each estimate, the function Σᵣ coefficientsᵣ·vʳ·K(v)/width of v = (x − centre)/width.

    Every array has an entry for each estimate along its first axis, or one that all share.
    """

    kernel: str
    centres: Floats
    widths: Floats
    coefficients: Matrix

    def __getitem__(self, part: slice | Indices) -> Windows:
        arrays = self.centres, self.widths, self.coefficients
        return Windows(self.kernel, *(each[part] if len(each) > 1 else each for each in arrays))

    @property
    def size(self) -> int:
        return int(self.coefficients.shape[1])

    def times(self, factors: Floats | float) -> Windows:
        return replace(self, coefficients=self.coefficients * np.reshape(factors, (-1, 1)))

    def at(self, v: float) -> Floats:
        return self.centres + v * self.widths

    def standardised(self, x: Floats) -> Floats:
        return np.asarray((x - self.centres) / self.widths)

    def combined(self, by_power: Floats) -> Floats:
        """Apply the coefficients to values that have the powers of v along their last axis."""
        return np.asarray(np.einsum("...r,...r->...", by_power, self.coefficients))


def _fewer_centres(windows: Windows) -> Floats | None:
    """Centres from which the sums in many Gaussian windows of one width can be interpolated."""
    centres = windows.centres
    if windows.kernel != "gaussian" or len(centres) < _MANY_WINDOWS or np.ptp(windows.widths):
        return None
    low, high = centres.min(), centres.max()
    count = 4 + (high - low) / windows.widths[0] * _CENTRES_PER_WIDTH
    is_quicker = count * windows.size < len(centres) / 2 and high - low > 1e-6 * max(-low, high, 0)
    return np.linspace(low, high, int(count)) if is_quicker else None


@dataclass(frozen=True)
class DesignPoints(ABC):
    """Where the responses lie and how much each counts. With a period, windows wrap around."""

    positions: Floats
    masses: Floats
    period: float | None

    def total(self, windows: Windows, response: Floats | float = 1.0) -> Floats:
        """Σⱼ lⱼ·responseⱼ for each window, where lⱼ is its weight on the j-th response."""
        response = np.broadcast_to(response, self.masses.shape)
        if (centres := _fewer_centres(windows)) is not None:
            from scipy.interpolate import CubicSpline

            widths = np.full(len(centres), windows.widths[0])
            powers = (
                Windows(windows.kernel, centres, widths, unit[None])
                for unit in np.eye(windows.size)
            )
            table = np.column_stack([self.total(power, response) for power in powers])
            return windows.combined(CubicSpline(centres, table)(windows.centres))
        return np.asarray(sum(self._total(image, response) for image in self._images(windows)))

    def weights(self, windows: Windows, j: Indices) -> Floats:
        """lⱼ, where the last axis of `j` runs along the windows."""
        return np.asarray(sum(self._weights(image, j) for image in self._images(windows)))

    def ranges(self, windows: Windows) -> list[tuple[Indices, Indices]]:
        """Where the positions in each window start and stop, for each turn of the period."""
        return [(cuts[0], cuts[-1]) for cuts in map(self._cuts, self._images(windows))]

    @abstractmethod
    def _total(self, windows: Windows, response: Floats) -> Floats: ...

    @abstractmethod
    def _weights(self, windows: Windows, j: Indices) -> Floats: ...

    def _images(self, windows: Windows) -> list[Windows]:
        if self.period is None or not windows.centres.size:
            return [windows]
        limit = reach(windows.kernel)
        first = math.ceil((self.positions[0] - windows.at(limit).max()) / self.period - 1e-9)
        last = math.floor((self.positions[-1] - windows.at(-limit).min()) / self.period + 1e-9)
        turns = range(min(first, 0), max(last, 0) + 1)
        return [replace(windows, centres=windows.centres + turn * self.period) for turn in turns]

    def _cuts(self, windows: Windows) -> list[Indices]:
        """How many positions lie before each of the kernel's breaks."""
        breaks = pieces(windows.kernel, 1).x.copy()
        breaks[[0, -1]] *= _CLOSED
        return [count_below(self.positions, windows.at(v)) for v in breaks]

    def _sums(self, windows: Windows, cuts: list[Indices], masses: Floats, shape: Any) -> Matrix:
        """Σⱼ massesⱼ·shape(vⱼ) in each window, for a piecewise polynomial `shape`."""
        sums = np.zeros((windows.size, len(windows.centres)))
        for piece, ranges in enumerate(itertools.pairwise(cuts)):
            rising = np.ascontiguousarray(shape.c[::-1, piece].T)
            origins = windows.at(shape.x[piece])
            sums += sliding_sums(self.positions, masses, ranges, origins, windows.widths, rising)
        return sums.T


@dataclass(frozen=True)
class Points(DesignPoints):
    """lⱼ is the window's height at the j-th position, times the j-th mass."""

    def _total(self, windows: Windows, response: Floats) -> Floats:
        shape = pieces(windows.kernel, windows.size)
        sums = self._sums(windows, self._cuts(windows), self.masses * response, shape)
        return windows.combined(sums) / windows.widths

    def _weights(self, windows: Windows, j: Indices) -> Floats:
        v, limit = windows.standardised(self.positions[j]), reach(windows.kernel)
        heights = windows.combined(pieces(windows.kernel, windows.size)(np.clip(v, -limit, limit)))
        return np.asarray(
            heights * (np.abs(v) <= limit * _CLOSED) * self.masses[j] / windows.widths
        )


@dataclass(frozen=True)
class Cells(DesignPoints):
    """lⱼ is the window's integral from the j-th position to the next; the masses are the gaps."""

    @classmethod
    def between(cls, edges: Floats, period: float | None = None) -> Cells:
        return cls(edges, np.diff(edges), period)

    def _total(self, windows: Windows, response: Floats) -> Floats:
        """By summation by parts, since the response is a step function."""
        integral = pieces(windows.kernel, windows.size, integrated=True)
        levels, cuts = np.concatenate([[0], response, [0]]), self._cuts(windows)
        whole = levels[cuts[-1], None] * integral(integral.x[-1])
        return windows.combined(whole - self._sums(windows, cuts, np.diff(levels), integral))

    def _weights(self, windows: Windows, j: Indices) -> Floats:
        low, high = (windows.standardised(self.positions[edge]) for edge in (j, j + 1))
        return windows.combined(moments(windows.kernel, windows.size, low, high))
