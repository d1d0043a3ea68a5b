"""Latent noise: `ar1()`, which is correlated over time, and `tied()`, which equal values share.

Both are a stationary Gaussian Markov process with the correlation exp(−distance/τ) within a series.
Tied noise is the case τ = 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from gamkit.arrays import Floats, Indices, Mask, Matrix
from gamkit.errors import GamError
from gamkit.smoothers.base import RandomOptions
from gamkit.smoothers.curves import NodeCurve


@dataclass(frozen=True, kw_only=True)
class Noise(RandomOptions):
    """A value at each distinct point."""

    most_predictors: ClassVar[int] = 2


@dataclass(frozen=True, kw_only=True)
class SerialNoise(Noise):
    """`ar1(t)` or `ar1(t, by=g)`: noise with the correlation ρ^d at d steps, within each series.

    The last predictor is time, and one before it numbers the series. There are no options.

    Examples
    --------
    >>> import numpy as np
    >>> from gamkit import gam
    >>> rng = np.random.default_rng(0)
    >>> y = np.convolve(rng.normal(size=400), 0.7 ** np.arange(30), "same")
    >>> gam("y ~ ar1(t)", {"t": np.arange(400), "y": y}).variance_components()[:2].round(1)
         term name  estimate
    0  ar1(t)   sd       1.4
    1  ar1(t)  rho       0.7
    """


@dataclass(frozen=True, kw_only=True)
class TiedNoise(Noise):
    """`tied(x)` or `tied(x, z)`: an error that rows with the same value share. It has no options.

    Examples
    --------
    >>> import numpy as np
    >>> from gamkit import gam
    >>> rng = np.random.default_rng(0)
    >>> dose = np.repeat(rng.uniform(size=40), 5)
    >>> y = rng.normal(dose + np.repeat(rng.normal(size=40), 5), 0.5)
    >>> gam("y ~ dose + tied(dose)", {"dose": dose, "y": y}).variance_components().round(1)
             term          name  estimate
    0  tied(dose)            sd       1.1
    1    Residual  sd(Residual)       0.5
    """


def sort_keys(points: Floats) -> Any:
    """One number for each point, in the points' lexical order, which is how complex ones sort."""
    if points.ndim == 1 or points.shape[1] == 1:
        return points.ravel()
    return np.ascontiguousarray(points).view(np.complex128).ravel()


def distinct_points(points: Floats) -> tuple[Matrix, Indices]:
    """In lexical order, shape (m, d); and which of them each point is."""
    which, keys = pd.factorize(sort_keys(points), sort=True)
    return keys.view(np.float64).reshape(-1, 1 + (keys.dtype.kind == "c")), which


def same_series(points: Matrix) -> Mask:
    """For each point but the last, whether the next is in its series."""
    return np.asarray((points[1:, :-1] == points[:-1, :-1]).all(axis=1))


class Neighbours(NamedTuple):
    """For some points, the node at or before each and the node after it, in the same series."""

    left: Indices
    right: Indices
    before: Floats
    after: Floats
    """The distances to those, in time constants; infinite where there is none."""

    @property
    def weights(self) -> tuple[Floats, Floats]:
        """Of the two nodes, in the process's mean given them."""
        whole = unexplained(self.before + self.after)
        return (
            np.exp(-self.before) * unexplained(self.after) / whole,
            np.exp(-self.after) * unexplained(self.before) / whole,
        )

    def interpolate(self, values: Floats) -> Floats:
        """`values` are a vector, or columns, on the nodes."""
        left, right = self.weights
        result = values[self.left].T * left
        return np.asarray((result + values[self.right].T * right if right.any() else result).T)


def unexplained(distance: Floats) -> Floats:
    """1 − correlation², at a distance in time constants."""
    return np.asarray(-np.expm1(-2 * distance))


@dataclass(frozen=True)
class Process:
    points: Matrix
    """The nodes in lexical order, shape (m, 1) or (m, 2)."""
    time_constant: float
    """τ, in the units of the last column."""

    @cached_property
    def keys(self) -> Any:
        return sort_keys(self.points)

    @property
    def is_linked(self) -> Mask:
        return same_series(self.points)

    def distance(self, start: Matrix, end: Matrix) -> Floats:
        """In time constants; infinite backwards, and between series."""
        gap = end[:, -1] - start[:, -1]
        with np.errstate(all="ignore"):
            distance = np.where(gap == 0, 0.0, gap / self.time_constant)
        is_onward = (gap >= 0) & (start[:, :-1] == end[:, :-1]).all(axis=1)
        return np.where(is_onward, distance, np.inf)

    def neighbours(self, x: Floats) -> Neighbours:
        x, size = x.reshape(len(x), self.points.shape[1]), len(self.points)
        place = np.searchsorted(self.keys, sort_keys(x), side="right")
        left, right = np.maximum(place - 1, 0), np.minimum(place, size - 1)
        before = np.where(place > 0, self.distance(self.points[left], x), np.inf)
        after = np.where(place < size, self.distance(x, self.points[right]), np.inf)
        return Neighbours(left, right, before, after)


@dataclass(frozen=True)
class NoiseCurve(NodeCurve):
    """The process's mean, given its `values` at the nodes. Away from them it decays to zero."""

    process: Process
    values: Floats

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        if derivative:
            raise GamError("Noise has no derivative.")
        return self.process.neighbours(x).interpolate(self.values)

    def continued(self, x: Floats, low: Floats, high: Floats, derivative: int = 0) -> Floats:
        return self(x, derivative)
