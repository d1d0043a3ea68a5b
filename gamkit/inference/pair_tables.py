"""The squared length of a sum of vector-valued cubics, at very many rows.

‖Σⱼ uⱼ(xⱼ)‖² is a sum over pairs of uⱼ(xⱼ)·uₖ(xₖ), and each of those is a bicubic on the two curves'
pieces. Once it is tabulated, a row costs one look-up a pair, however long the vectors are.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gamkit.arrays import Codes, Floats, Matrix, OutFloats
from gamkit.grid.grids import locate
from gamkit.grid.jit import compiled
from gamkit.grid.partitions import sum_in_parallel
from gamkit.grid.products import pairs
from gamkit.grid.threads import in_parallel
from gamkit.smoothers.curves import Piecewise


class Summand(NamedTuple):
    """u(x) = curves(x)·loadings, at the rows `x`."""

    curves: Piecewise
    loadings: Matrix
    x: Floats


def squared_lengths(summands: Sequence[Summand]) -> Floats:
    def place(summand: Summand) -> tuple[Codes, Floats]:
        piece = locate(summand.x, summand.curves.breaks, fractions=False)[0]
        return piece, summand.x - summand.curves.breaks[piece]

    def of_pair(pair: tuple[int, int]) -> Floats:
        left, right = pair
        covariance = summands[left].loadings @ summands[right].loadings.T * (1 + (left != right))
        table = np.linalg.multi_dot([powers[left], covariance, powers[right].T])
        products = np.empty(len(summands[left].x))
        _look_up(*places[left], *places[right], table, products)
        return products

    places = in_parallel(place, summands)
    powers = [each.curves.coefficients.reshape(-1, len(each.loadings)) for each in summands]
    return np.maximum(sum_in_parallel(of_pair, pairs(len(summands))), 0.0)


@compiled
def _look_up(
    piece: Codes, s: Floats, other_piece: Codes, t: Floats, table: Matrix, out: OutFloats
) -> None:
    """Σ table[4·piece + p, 4·other_piece + q]·s^p·t^q."""
    for row in range(out.size):
        top, left, total = 4 * piece[row], 4 * other_piece[row], 0.0
        for p in range(3, -1, -1):
            along = 0.0
            for q in range(3, -1, -1):
                along = along * t[row] + table[np.uint64(top + p), np.uint64(left + q)]
            total = total * s[row] + along
        out[row] = total
