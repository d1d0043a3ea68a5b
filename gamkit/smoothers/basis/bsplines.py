"""Spaces of splines, in the B-spline basis, with their roughness penalties."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.smoothers.basis.knots import graded
from gamkit.smoothers.curves import Piecewise

_VAST = 1e3


@dataclass(frozen=True)
class SplineSpace:
    """The splines whose B-spline coefficients are `ties` @ θ, for any parameters θ.

    θ is itself a subset of the coefficients, so θ = 1 is the constant 1.
    """

    knots: Floats
    """The whole sequence, with `degree` more at each end than there are breaks."""
    degree: int
    ties: Matrix
    cyclic: bool = False

    @classmethod
    def clamped(cls, breaks: Floats, degree: int) -> SplineSpace:
        """Every spline of this degree on the `breaks`."""
        return cls(np.pad(breaks, degree, mode="edge"), degree, np.eye(len(breaks) + degree - 1))

    @classmethod
    def extended(cls, breaks: Floats, degree: int) -> SplineSpace:
        """The same space, with the knots running on at the spacing of each end."""
        steps = np.arange(1, degree + 1)
        before = breaks[0] - (breaks[1] - breaks[0]) * steps[::-1]
        after = breaks[-1] + (breaks[-1] - breaks[-2]) * steps
        knots = np.concatenate([before, breaks, after])
        return cls(knots, degree, np.eye(len(breaks) + degree - 1))

    @classmethod
    def natural(cls, breaks: Floats) -> SplineSpace:
        """Cubics with f″ = 0 at both ends, where three control points therefore lie in line."""
        cubic = cls.clamped(breaks, 3)
        free = np.delete(cubic.sites, [1, -2])
        ties = [np.interp(cubic.sites, free, unit) for unit in np.eye(len(free))]
        return cls(cubic.knots, 3, np.column_stack(ties))

    @classmethod
    def periodic(cls, breaks: Floats, degree: int, period: float) -> SplineSpace:
        """Splines that repeat. A piece from the cycle before lets them cover 0 to the period."""
        cycles, position = np.divmod(np.arange(-degree - 1, len(breaks) + degree + 1), len(breaks))
        ties = np.eye(len(breaks))[position[: -degree - 1]]
        return cls(breaks[position] + period * cycles, degree, ties, cyclic=True)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return int(self.ties.shape[1])

    @property
    def free(self) -> Indices:
        """Which coefficient each parameter is."""
        return np.asarray(self.ties.argmax(axis=0))

    @property
    def breaks(self) -> Floats:
        return self.knots[self.degree : len(self.knots) - self.degree]

    @cached_property
    def sites(self) -> Floats:
        """Where each coefficient acts, from the first knot: as coefficients, they give a line."""
        knots = self.knots - self.knots[0]
        if not self.degree:
            return np.asarray((knots[:-1] + knots[1:]) / 2)
        return np.convolve(knots[1:-1], np.full(self.degree, 1 / self.degree), mode="valid")

    @property
    def unpenalised(self) -> Matrix:
        """The parameters, as columns, of the constant and (unless cyclic) of a line."""
        if self.cyclic:
            return np.ones((self.size, 1))
        return np.vander(self.sites[self.free] / self.sites[-1], min(self.size, 2), increasing=True)

    def at(self, x: Floats) -> Any:
        """The B-splines at `x`, as a SciPy sparse array."""
        return BSpline.design_matrix(x, self.knots, self.degree, extrapolate=True)

    def curve(self, coefficients: Floats, *, split_gaps: bool = False) -> Piecewise:
        """The spline with these B-spline coefficients, or one for each of their columns.

        A cubic that swings across a vast gap loses its digits at the far end, which `split_gaps`
        prevents by expanding it afresh there.
        """
        spline, starts = self._spline(coefficients), self.breaks[:-1]
        gaps = np.diff(self.breaks)
        if split_gaps and gaps.max() > _VAST * gaps.min():
            starts = graded(self.breaks)
        powers = np.zeros((len(starts), 4, *coefficients.shape[1:]))
        for power in range(self.degree + 1):
            powers[:, power] = spline(starts, power) / math.factorial(power)
        return Piecewise(starts, powers, smooth=self.degree > 0)

    def curvature(self) -> Matrix:
        """D such that ‖Dθ‖² = ∫f″² over the range, for a cubic."""
        if self.size == self.unpenalised.shape[1]:
            return np.zeros((1, self.size))
        second = self._spline(self.ties)(self.breaks, 2)
        root_gap = np.sqrt(np.diff(self.breaks))[:, None]
        mean, change = (second[1:] + second[:-1]) / 2, np.diff(second, axis=0)
        return np.vstack([root_gap * mean, root_gap * change / math.sqrt(12)])

    def differences(self) -> Matrix:
        """D such that Dθ holds the coefficients' second differences, if the knots are even.

        For other knots they are divided differences, weighted so that ‖Dθ‖² still follows ∫f″².
        """
        spacing = float(np.mean(np.diff(self.breaks[self.cyclic :])))
        gaps = np.diff(self.sites)[:, None] / spacing
        bends = np.diff(np.diff(self.ties, axis=0) / gaps, axis=0)
        return np.asarray(bends / np.sqrt((gaps[1:] + gaps[:-1]) / 2))[: self.size]

    def _spline(self, coefficients: Floats) -> Any:
        return BSpline.construct_fast(self.knots, np.ascontiguousarray(coefficients), self.degree)
