"""Scoring many smoothnesses of one predictor at once, each from a few fits per window."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Mask, Matrix
from gamkit.smoothers.local.lattice import lagrange_weights


@dataclass(frozen=True)
class Sketch:
    """Where to fit for each of some rungs, and how to interpolate. The weights play no part."""

    points: Floats
    """The vertices of the first rung, then those of the second, and so on."""
    radii: Floats
    is_vertex: Mask
    """A row for each rung, a column for each x."""
    cubics: Any

    @classmethod
    def of(cls, x: Floats, radii: Matrix, spacings: Matrix) -> Sketch:
        """Vertices about `spacings` apart, among four or more increasing x."""
        from scipy.sparse import csr_array

        is_vertex = _vertices(x, spacings)
        points = np.broadcast_to(x, radii.shape)[is_vertex]
        below = np.cumsum(is_vertex).reshape(radii.shape) - 1
        size = min(len(x), 4)
        first = np.clip(below - 1, below[:, :1], below[:, -1:] + 1 - size)
        index = first.ravel() + np.arange(size)[:, None]
        weights = lagrange_weights(points[index], np.tile(x, len(radii)))
        entries = weights.T.ravel(), index.T.ravel(), np.arange(radii.size + 1) * size
        return cls(points, radii[is_vertex], is_vertex, csr_array(entries))

    def values(self, at_vertices: Floats) -> Matrix:
        return np.asarray(self.cubics @ at_vertices).reshape(self.is_vertex.shape)

    def bounded_values(self, at_vertices: Floats) -> Matrix:
        """Held within the range of the vertices round about, since a cubic overshoots at a leap."""
        nearby = at_vertices[self.cubics.indices].reshape(*self.is_vertex.shape, -1)
        return np.asarray(np.clip(self.values(at_vertices), nearby.min(axis=2), nearby.max(axis=2)))

    def influence(self, at_vertices: Floats, most: Floats | float) -> Matrix:
        """Interpolated in its logarithm, and held to `most` between the vertices."""
        logarithms = self.values(np.log(np.maximum(at_vertices, 1e-300)))
        influence = np.minimum(np.exp(np.minimum(logarithms, 700)), most)
        influence[self.is_vertex] = at_vertices
        return np.asarray(influence)


def _vertices(x: Floats, spacings: Matrix) -> Mask:
    """Evenly many spacings apart, with a few by rank, and at both ends of every wide gap."""
    steps = np.diff(x) / np.minimum(spacings[:, 1:], spacings[:, :-1])
    steps = np.minimum(steps + 6.4871 / max(len(x) - 1, 1), 1.0)
    is_vertex = np.ones(spacings.shape, bool)
    is_vertex[:, 1:-1] = np.diff(np.cumsum(steps[:, :-1], axis=1) // 1, prepend=0) > 0
    is_vertex[:, :-1] |= steps == 1
    return is_vertex
