"""Sums of polynomials over a sliding window, in linear time and with no loss of accuracy.

Differences of cumulative sums would let one far-off point spoil every later window. Here sums run
outwards from a pivot inside the window, and start afresh when the window has left the pivot behind,
so no point outside a window ever enters its sum.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix, OutCodes, OutFloats, OutMatrix
from gamkit.grid.jit import compiled


def sliding_sums(
    points: Floats,
    masses: Floats,
    ranges: tuple[Indices, Indices],
    origins: Floats,
    units: Floats,
    polynomials: Matrix,
) -> Matrix:
    """Σⱼ massesⱼ·p((pointsⱼ − origin)/unit), with a row for each p and a column for each window.

    A window holds the points from its first index in `ranges` up to its second. Each should lie
    near the one before. A row of `polynomials` holds coefficients from the constant upwards.
    """
    first, stop = ranges
    sums = np.zeros((len(polynomials), len(first)))
    running = np.empty((len(points), polynomials.shape[1]))
    moments = np.empty(polynomials.shape[1])
    _slide(points, masses, first, stop, origins, units, polynomials, running, moments, sums)
    return sums


def count_below(points: Floats, x: Floats) -> Indices:
    """`np.searchsorted(points, x)`, but in linear time if each x lies near the one before."""
    counts = np.searchsorted(points, x[:1]).astype(np.uint32).repeat(len(x))
    _walk(points, x, counts)
    return counts.astype(np.intp)


def in_order(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """`function(x)`, for a function that needs x to increase."""
    order = np.argsort(x)
    ordered = function(np.asarray(x, float)[order])
    values = np.empty_like(ordered)
    values[order] = ordered
    return values


def by_column(function: Callable[[Floats], Floats], response: Floats) -> Floats:
    """`function` of a response of shape (m,), or of each column of one of shape (m, K)."""
    if response.ndim == 1:
        return function(response)
    return np.column_stack([function(column) for column in response.T])


@compiled
def _walk(points: Floats, x: Floats, counts: OutCodes) -> None:
    for target in range(1, x.size):
        count = np.intp(counts[target - 1])
        while count < points.size and points[count] < x[target]:
            count += 1
        while count > 0 and points[count - 1] >= x[target]:
            count -= 1
        counts[target] = count


@compiled
def _slide(
    points: Floats,
    masses: Floats,
    first: Indices,
    stop: Indices,
    origins: Floats,
    units: Floats,
    polynomials: Matrix,
    running: OutMatrix,
    moments: OutFloats,
    sums: OutMatrix,
) -> None:
    """Row j of `running` holds the moments about the pivot of the points from it to j."""
    size = moments.size
    pivot = left = right = -1
    pivot_unit = 1.0
    for window in range(first.size):
        low, high = first[window], stop[window] - 1
        if high < low:
            continue
        if not low <= pivot <= high:
            pivot = left = right = (low + high) // 2
            pivot_unit = units[window]
            for power in range(size):
                running[pivot, power] = 0.0
        while low < left or right < high:
            if low < left:
                left -= 1
                new, old = left, left + 1
            else:
                right += 1
                new, old = right, right - 1
            term, distance = masses[new], (points[new] - points[pivot]) / pivot_unit
            for power in range(size):
                running[new, power] = running[old, power] + term
                term *= distance
        factor, ratio = 1.0, pivot_unit / units[window]
        for power in range(size):
            moments[power] = (running[low, power] + running[high, power]) * factor
            factor *= ratio
        moments[0] += masses[pivot]
        # Pascal's triangle moves the moments from the pivot to the window's origin.
        shift = (points[pivot] - origins[window]) / units[window]
        for level in range(1, size):
            previous = moments[level - 1]
            for power in range(level, size):
                current = moments[power]
                moments[power] = current + shift * previous
                previous = current
        for row in range(polynomials.shape[0]):
            total = 0.0
            for power in range(size):
                total += polynomials[row, power] * moments[power]
            sums[row, window] = total
