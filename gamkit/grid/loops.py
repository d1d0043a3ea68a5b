"""The loops over rows.

A row's place on a grid is a node `index` and a `fraction` of the way to the next node, and its
value may carry a `scale`. An empty array stands for fractions of 0, or scales or weights of 1.
Node arrays have one spare entry at the end, so that `index + 1` is always in range.
"""

from __future__ import annotations

import numpy as np

from gamkit.arrays import (
    Codes,
    Floats,
    Fractions,
    Indices,
    Matrix,
    OutCodes,
    OutFloats,
    OutFractions,
    OutMatrix,
)
from gamkit.grid.jit import compiled, inlined

_ONE = np.uint64(1)


@inlined
def _bucket(value: float, origin: float, per_unit: float, last: int) -> np.uint64:
    position = (value - origin) * per_unit
    # Written so that NaN lands in bucket 0.
    position = position if position > 0.0 else 0.0
    return np.uint64(np.int64(position if position < last else float(last)))


@compiled
def locate(
    x: Floats, nodes: Floats, first: OutCodes, index: OutCodes, fraction: OutFractions
) -> None:
    """Find the last node at or below each x (else the first), and the fraction beyond it.

    `first`, zeroed on entry, becomes a table of equal-width buckets that leaves a binary search
    little to do.
    """
    last_node, last_bucket = nodes.size - 1, first.size - 2
    origin = nodes[0]
    per_unit = (last_bucket + 1) / (nodes[last_node] - origin + 1e-300)
    for node in range(1, nodes.size):
        first[_bucket(nodes[node], origin, per_unit, last_bucket) + _ONE] += 1
    for entry in range(1, first.size):
        first[entry] += first[entry - 1]
    for row in range(x.size):
        value = x[row]
        bucket = _bucket(value, origin, per_unit, last_bucket)
        low, high = np.uint64(first[bucket]), np.uint64(first[bucket + _ONE])
        while low + _ONE < high:
            middle = (low + high + _ONE) >> _ONE
            if nodes[middle] <= value:
                low = middle
            else:
                high = middle - _ONE
        low += np.uint64(nodes[high] <= value) * (
            high - low
        )  # A branch here would be mispredicted.
        index[row] = low
        if fraction.size:
            inside = low < np.uint64(last_node)
            fraction[row] = (value - nodes[low]) / (nodes[low + _ONE] - nodes[low]) if inside else 0


@compiled
def collect(index: Codes, fraction: Fractions, scale: Floats, rows: Floats, out: OutFloats) -> None:
    """Add each row's value to its two nodes."""
    for row in range(index.size):
        value = rows[row] * scale[row] if scale.size else rows[row]
        node = np.uint64(index[row])
        if fraction.size:
            upper = value * fraction[row]
            out[node + _ONE] += upper
            value -= upper
        out[node] += value


@compiled
def spread(
    index: Codes, fraction: Fractions, scale: Floats, nodes: Floats, weights: Floats, out: OutFloats
) -> None:
    """Add to each row its weight times the value interpolated from its two nodes."""
    for row in range(index.size):
        node = np.uint64(index[row])
        value = nodes[node]
        if fraction.size:
            value += (nodes[node + _ONE] - value) * fraction[row]
        if scale.size:
            value *= scale[row]
        out[row] += value * weights[row] if weights.size else value


@compiled
def spread_columns(
    index: Codes, fraction: Fractions, scale: Floats, nodes: Matrix, first: int, out: OutMatrix
) -> None:
    """As `spread`, for each column of `nodes`, to the columns of `out` from the `first` on."""
    for row in range(index.size):
        node, upper = np.uint64(index[row]), scale[row] * fraction[row] if fraction.size else 0.0
        lower = scale[row] - upper
        for k in range(nodes.shape[1]):
            out[row, np.uint64(first + k)] += lower * nodes[node, k] + upper * nodes[node + _ONE, k]


@compiled
def collect_columns(
    index: Codes, fraction: Fractions, scale: Floats, rows: Matrix, out: OutMatrix
) -> None:
    """As `collect`, for each column of `rows`."""
    for row in range(index.size):
        node, upper = np.uint64(index[row]), scale[row] * fraction[row] if fraction.size else 0.0
        lower = scale[row] - upper
        for k in range(rows.shape[1]):
            out[node, k] += lower * rows[row, k]
        for k in range(rows.shape[1] if fraction.size else 0):
            out[node + _ONE, k] += upper * rows[row, k]


@compiled
def cross_tabulate(
    index: Codes,
    fraction: Fractions,
    other_index: Codes,
    other_fraction: Fractions,
    weights: Floats,
    out: OutMatrix,
) -> None:
    """Add each row's weight to the four cells where its nodes on two grids meet."""
    for row in range(index.size):
        node, other = np.uint64(index[row]), np.uint64(other_index[row])
        if not fraction.size + other_fraction.size:
            out[node, other] += weights[row]
            continue
        upper = weights[row] * fraction[row] if fraction.size else 0.0
        lower = weights[row] - upper
        right = other_fraction[row] if other_fraction.size else 0.0
        out[node, other] += lower - lower * right
        out[node, other + _ONE] += lower * right
        out[node + _ONE, other] += upper - upper * right
        out[node + _ONE, other + _ONE] += upper * right


@compiled
def self_tabulate(index: Codes, fraction: Fractions, weights: Floats, out: OutMatrix) -> None:
    """Cross-tabulate a grid with itself: the diagonal in column 0, the band beside it in 1."""
    for row in range(index.size):
        node, right = np.uint64(index[row]), fraction[row] if fraction.size else 0.0
        upper = weights[row] * right
        shared = upper - upper * right
        out[node, 0] += weights[row] - upper - shared
        out[node, 1] += shared
        out[node + _ONE, 0] += upper - shared


@compiled
def bin_within_cells(
    index: Codes, fraction: Fractions, scale: Floats, rows: Floats, count: int, out: OutMatrix
) -> None:
    """Sum the rows' values, and their squares, in `count` equal bins of each cell."""
    for row in range(index.size):
        value = rows[row] * scale[row] if scale.size else rows[row]
        place = np.uint64(count * index[row]) + _bucket(fraction[row], 0.0, float(count), count - 1)
        out[place, 0] += value
        out[place, 1] += value * value


@compiled
def tally(x: Floats, origin: Floats, per_unit: Floats, children: Indices, bins: OutMatrix) -> None:
    """Keep the count, least and greatest x of each leaf in a tree of equal-width bins.

    Bin b is split into bins `children[2b]` to `children[2b] + children[2b + 1]`, or is a leaf if
    the first of these is 0. The root, bin 0, is split.
    """
    for row in range(x.size):
        value = x[row]
        leaf = _ONE + _bucket(value, origin[0], per_unit[0], children[1])
        while children[leaf + leaf]:
            within = _bucket(value, origin[leaf], per_unit[leaf], children[leaf + leaf + _ONE])
            leaf = np.uint64(children[leaf + leaf]) + within
        bins[leaf, 0] += 1.0
        bins[leaf, 1] = value if value < bins[leaf, 1] else bins[leaf, 1]
        bins[leaf, 2] = value if value > bins[leaf, 2] else bins[leaf, 2]


@inlined
def _last_at_or_below(value: float, nodes: Floats) -> np.uint64:
    low, high = 0, nodes.size - 1
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if nodes[middle] <= value else (low, middle - 1)
    return np.uint64(low)


@inlined
def _cubic(coefficients: Matrix, first: np.uint64, curve: int, t: float) -> float:
    second = first + _ONE
    third = second + _ONE
    value = coefficients[third, curve] + t * coefficients[third + _ONE, curve]
    value = coefficients[second, curve] + t * value
    return coefficients[first, curve] + t * value  # type: ignore[no-any-return]


@compiled
def horner(x: Floats, index: Codes, breaks: Floats, coefficients: Matrix, out: OutMatrix) -> None:
    """Add piecewise cubics to `out`; row 4i + p of `coefficients` multiplies (x − breaks[i])^p.

    If `index` is empty, each x's piece is found by a binary search.
    """
    for row in range(x.size):
        piece = np.uint64(index[row]) if index.size else _last_at_or_below(x[row], breaks)
        t, first = x[row] - breaks[piece], np.uint64(4) * piece
        if out.shape[1] == 1:  # Setting up a vectorised loop would cost more than the cubic.
            out[row, 0] += _cubic(coefficients, first, 0, t)
            continue
        for curve in range(out.shape[1]):
            out[row, curve] += _cubic(coefficients, first, curve, t)


@compiled
def is_within(x: Floats, low: Floats, high: Floats) -> bool:
    """Whether the box from `low` to `high` holds every point. Their coordinates are consecutive."""
    outside = False
    for axis in range(low.size):
        least, most = low[axis], high[axis]
        for row in range(x.size // low.size):
            value = x[np.uint64(row * low.size + axis)]
            outside |= not (least <= value) & (value <= most)
    return not outside
