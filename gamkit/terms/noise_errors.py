"""The errors of a noise term, at its nodes and away from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.smoothers.layout import stacked
from gamkit.smoothers.noise import Neighbours, Process, unexplained
from gamkit.terms.rows import SmoothColumns
from gamkit.terms.uncertainty import Errors, RandomUncertainty

_NEGLIGIBLE_CORRELATION = 1e-3
_MOST_ENTRIES = 2**24


@dataclass(frozen=True)
class NoiseUncertainty(RandomUncertainty):
    """Given ξ, the error is a Markov chain on the nodes, and the process's bridge between them."""

    process: Process
    own_variance: Floats
    with_next: Floats
    """Each node's covariance with the next one, given ξ."""
    variance: float
    """The variance of the process, which that of the error approaches far from any node."""
    counts: Floats
    """The number of rows at each node."""

    def at(
        self, columns: SmoothColumns, derivative: int = 0, *, hold: bool = False, wide: bool = False
    ) -> Errors:
        near = self.process.neighbours(stacked(columns.x))
        return Errors([near.interpolate(self.loadings)], None, self._covariance(near, near, 0.0))

    def own_covariance(self, one: SmoothColumns, other: SmoothColumns, derivative: int) -> Floats:
        a, b = np.column_stack(one.x), np.column_stack(other.x)
        is_ordered = (a[:, -1] <= b[:, -1])[:, None]
        return self._of_pairs(np.where(is_ordered, a, b), np.where(is_ordered, b, a))

    def suits(self, n_levels: Sequence[int]) -> bool:
        return self.process.points.shape == (len(self.loadings), len(n_levels))

    def own_root(self, x: Floats) -> Any:
        """A sparse M such that M·Mᵀ is the covariance given ξ at the points `x`, in lexical order.

        Each error is a multiple of the one before it plus an innovation, so M's diagonals follow
        from each other. What lies beyond the last one that is kept goes to the main diagonal.
        """
        from scipy.sparse import diags_array

        x, near = x.reshape(len(x), -1), self.process.neighbours(x)
        variances = self._covariance(near, near, 0.0)
        covariances = self._of_pairs(x[:-1], x[1:])
        slopes = covariances / (variances[:-1] + 1e-300)
        band = np.sqrt(np.maximum(variances - np.append(0, slopes * covariances), 0))
        bands, left = list[Floats](), variances.copy()
        while len(band) > 1 and len(bands) * len(x) < _MOST_ENTRIES:
            band = band[:-1] * slopes[len(bands) :]
            if (band**2 <= _NEGLIGIBLE_CORRELATION**2 * variances[-len(band) :]).all():
                break
            bands.append(band)
            left[-len(band) :] -= band**2
        offsets = -np.arange(len(bands) + 1)
        return diags_array([np.sqrt(np.maximum(left, 0)), *bands], offsets=offsets, format="csr")

    def thinned(self, kept: Indices) -> NoiseUncertainty:
        """The errors if only these nodes are known."""
        if not len(kept):  # One node stands in, of which nothing is known.
            process, zero = replace(self.process, points=self.process.points[:1] * 0), np.zeros(1)
            return NoiseUncertainty(
                self.loadings[:1] * 0, process, zero + self.variance, zero, self.variance, zero
            )
        return NoiseUncertainty(
            self.loadings[kept],
            replace(self.process, points=self.process.points[kept]),
            self.own_variance[kept],
            np.append(self._between_nodes(kept[:-1], kept[1:]), 0.0),
            self.variance,
            self.counts[kept],
        )

    def _of_pairs(self, earlier: Matrix, later: Matrix) -> Floats:
        first, second = map(self.process.neighbours, (earlier, later))
        distances = self.process.distance(earlier, later)
        return np.where(np.isfinite(distances), self._covariance(first, second, distances), 0.0)

    def _covariance(self, first: Neighbours, second: Neighbours, distance: Any) -> Floats:
        """The covariance of two points of one series, the `second` being `distance` later."""
        (a, b), (to_left, to_right) = first.weights, self._with_neighbours(second)
        bridge = unexplained(first.before) * np.exp(-distance) * unexplained(second.after)
        bridge /= unexplained(first.before + first.after)
        within = a * to_left + b * to_right + self.variance * bridge
        if first is second:
            return np.asarray(within)
        ends, own = (first.right, second.left), self.own_variance + 1e-150
        across = self._with_neighbours(first)[1] / own[ends[0]] * to_left / own[ends[1]]
        is_across = np.isfinite(first.after) & (first.after <= distance)
        return np.where(is_across, across * self._between_nodes(*ends), within)

    def _with_neighbours(self, near: Neighbours) -> tuple[Floats, Floats]:
        """The covariances of some points with the nodes on their left and on their right."""
        (a, b), shared = near.weights, self.with_next[near.left]
        return (
            a * self.own_variance[near.left] + b * shared,
            a * shared + b * self.own_variance[near.right],
        )

    def _between_nodes(self, first: Indices, later: Indices) -> Floats:
        """In a Markov chain, correlations multiply along the way."""
        correlations = np.exp(
            -np.abs(self._log_correlations[later] - self._log_correlations[first])
        )
        return np.asarray(
            correlations * np.sqrt(self.own_variance[first] * self.own_variance[later])
        )

    @cached_property
    def _log_correlations(self) -> Floats:
        """The log correlation of the first node with each node."""
        products = np.sqrt(self.own_variance[:-1] * self.own_variance[1:]) + 1e-300
        return np.append(0, np.cumsum(np.log(np.maximum(self.with_next[:-1] / products, 1e-20))))
