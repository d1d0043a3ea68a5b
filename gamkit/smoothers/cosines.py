"""Smooth test functions on a term's nodes: probes for a smoother, alternatives for a test."""

from __future__ import annotations

import functools
import math

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.smoothers.nodes import Nodes, Period


def cosines(
    nodes: Nodes, count: int, *, rank_share: float, period: Period = None
) -> tuple[Matrix, Floats]:
    """The `count` cosines of lowest frequency over the nodes, and their frequencies in half cycles.

    Each predictor is first mapped to [0, 1] by a blend of its rank and its value; a cyclic one
    keeps its own phase.
    """
    if period is not None and not isinstance(period, tuple):
        frequencies = np.arange(count) // 2 + 1.0
        phase = 2 * np.pi * np.outer(nodes.points / period, frequencies)
        return np.cos(phase - np.arange(count) % 2 * np.pi / 2), 2 * frequencies
    columns = nodes.compressed.points.reshape(len(nodes), -1).T
    orders, basis = _slowest_orders(count, len(columns)), np.ones((len(nodes), count))
    for x, order in zip(columns, orders, strict=True):
        values, position = np.unique(x, return_inverse=True)
        counts = np.bincount(position, nodes.counts)
        rank = (np.cumsum(counts) - counts / 2) / counts.sum()
        unit = rank_share * rank + (1 - rank_share) * (values - values[0]) / np.ptp(values)
        basis *= harmonics(np.pi * unit, order.max(initial=0))[position][:, order]
    return basis, np.sqrt((orders**2).sum(axis=0))


def harmonics(angles: Floats, most: int) -> Matrix:
    """cos(k·angle) for k from 0 to `most`, by cos(m + k) = 2·cos m·cos k − cos(m − k)."""
    rows, known = np.empty((most + 2, len(angles))), 1
    rows[0], rows[1] = 1.0, np.cos(angles)
    while known < most:
        count = min(known, most - known)
        earlier = rows[known - count : known][::-1]
        rows[known + 1 : known + 1 + count] = rows[1 : count + 1] * (2 * rows[known]) - earlier
        known += count
    return rows[: most + 1].T


@functools.lru_cache(256)
def _slowest_orders(count: int, n_axes: int) -> Indices:
    """For each of the slowest products of cosines, its half cycles along each axis."""
    most = math.ceil(1.5 * count ** (1 / n_axes)) + 1
    orders = np.indices((most,) * n_axes).reshape(n_axes, -1)
    return orders[:, np.argsort((orders**2).sum(axis=0), kind="stable")[1 : count + 1]]
