"""Small pieces of matrix algebra that several layers share."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gamkit.arrays import Floats, Matrix


def block_slices(widths: Iterable[int]) -> list[slice]:
    """Where blocks of the given widths lie when they are set side by side."""
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def tridiagonal(diagonal: Floats, beside: Floats) -> Any:
    """The symmetric sparse matrix with these two bands."""
    from scipy.sparse import csr_array

    size = len(diagonal)
    entries = np.column_stack([np.append(0, beside), diagonal, np.append(beside, 0)])
    columns = np.clip(np.arange(size)[:, None] + [-1, 0, 1], 0, size - 1)
    return csr_array((entries.ravel(), columns.ravel(), 3 * np.arange(size + 1)), (size, size))


def whitening(products: Matrix, *, absolute: float = 0.0, relative: float = 0.0) -> Matrix:
    """Orthonormal combinations T of some columns, from their `products` G: TᵀGT = I.

    A combination is left out unless its eigenvalue exceeds both `absolute` and `relative` times
    the largest.
    """
    squares, rotation = np.linalg.eigh(products)
    kept = squares > max(absolute, relative * squares.max(initial=0))
    return np.asarray(rotation[:, kept] / np.sqrt(squares[kept]))


def orthonormal(columns: Matrix, weights: Floats, negligible: float) -> Matrix:
    """Columns of the same span that are orthonormal in the `weights`, by pivoted Cholesky.

    A column is left out if the others leave a `negligible` sum of squares of it.
    """
    rooted = columns * np.sqrt(weights)[:, None]
    products = rooted.T @ rooted
    if not (products.diagonal() > negligible).any():
        return columns[:, :0]
    upper, pivots, rank, _ = lapack.dpstrf(products, tol=negligible)
    mixing = np.zeros((len(upper), rank))
    mixing[pivots[:rank] - 1] = np.triu(lapack.dtrtri(upper[:rank, :rank])[0])
    return np.asarray(columns @ mixing)
