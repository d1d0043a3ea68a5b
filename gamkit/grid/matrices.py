"""Small pieces of matrix algebra that several layers share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import GamError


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
    if not products.diagonal().max(initial=0) > negligible:
        return columns[:, :0]
    lower, pivots, rank, _ = lapack.dpstrf(products.T, tol=negligible, lower=True)
    kept = columns.take(pivots[:rank] - 1, axis=1)
    inverse = lapack.dtrtri(lower[:rank, :rank], lower=True)[0]
    return np.asarray(blas.dtrmm(1.0, inverse, kept.T, lower=True, overwrite_b=True).T)


class Cholesky:
    """Factors a cross-product matrix after scaling it to a unit diagonal."""

    def __init__(self, gram: Matrix, added: Floats | float = 0.0) -> None:
        """Of `gram` with something `added` to its diagonal."""
        self._units = 1 / np.sqrt(np.maximum(gram.diagonal() + added, 1e-300))
        # Columns can overlap exactly. Their errors are then huge rather than undefined.
        for ridge in (1e-13, 1e-9, 1e-5):
            scaled = gram * self._units
            scaled *= self._units[:, None]
            scaled.flat[:: len(gram) + 1] = 1 + ridge
            self._factor, failed = lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
            if not failed and np.isfinite(self._factor.diagonal()).all():
                return
        raise GamError(
            "The model's columns are too nearly dependent, or too large, to be fitted. "
            "Remove or rescale the terms that repeat one another."
        )

    @property
    def pivots(self) -> Floats:
        """The share of each column's sum of squares that the earlier ones leave."""
        return np.asarray(self._factor.diagonal() ** 2)

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self._factor.diagonal() / self._units).sum())

    def solve(self, right: Floats) -> Floats:
        if not right.size:
            return right
        solution = lapack.dpotrs(self._factor, (right.T * self._units).T, lower=True)[0]
        return np.asarray((solution.T * self._units).T)

    def inverse_root(self) -> Matrix:
        """Upper triangular R, with R·Rᵀ the inverse."""
        root = lapack.dtrtri(self._factor, lower=True)[0].T if len(self._units) else self._factor
        root *= self._units[:, None]
        return np.asarray(root)

    def inverse(self) -> Matrix:
        root = self.inverse_root()
        return np.asarray(root @ root.T)


def permuted(matrix: Matrix, order: Indices) -> Matrix:
    """With its rows and columns in this `order`. It is done in place, a strip at a time."""
    strips = [slice(first, first + 512) for first in range(0, len(order), 512)]
    for strip in strips:
        matrix[strip] = matrix[strip].take(order, 1)
    for strip in strips:
        matrix[:, strip] = matrix[order, strip]
    return matrix


def dense(matrix: Any) -> Matrix:
    """A NumPy or a SciPy array, as the former."""
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def row_entries(matrix: Any, row: int) -> tuple[Indices, Floats]:
    """The columns and values of a row's entries that are not zero, in a NumPy or CSR array."""
    if is_sparse(matrix):
        span = slice(*matrix.indptr[row : row + 2])
        return matrix.indices[span], matrix.data[span]
    columns = np.flatnonzero(matrix[row])
    return columns, matrix[row, columns]


def submatrix(matrix: Any, places: Indices) -> Matrix:
    """These rows and the same columns of a NumPy or CSR array. They must lie close together."""
    if is_sparse(matrix) and len(places):  # Slices are much the faster.
        span = slice(places.min(), places.max() + 1)
        matrix, places = matrix[span, span].toarray(), places - span.start
    return dense(matrix[places[:, None], places])


def hstack(parts: Sequence[Any]) -> Any:
    """The columns side by side, as a SciPy array if any part is one."""
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts, axis=1)
    from scipy import sparse

    return sparse.hstack([sparse.csc_array(each) for each in parts], format="csc")


def block_diagonal(blocks: Sequence[Any], as_sparse: bool = True) -> Any:
    """SciPy's own functions are slow, both for a few blocks and for thousands."""
    heights, widths = np.array([each.shape for each in blocks], np.intp).reshape(-1, 2).T
    shape = heights.sum(), widths.sum()
    if not as_sparse:
        matrix = np.zeros(shape)
        for block, *place in zip(blocks, block_slices(heights), block_slices(widths), strict=True):
            matrix[tuple(place)] = dense(block)
        return matrix
    from scipy.sparse import block_diag, csr_array

    if any(map(is_sparse, blocks)):
        return block_diag([*map(csr_array, blocks)], format="csr")
    lengths, firsts = np.repeat(widths, heights), np.repeat(np.cumsum(widths) - widths, heights)
    starts = np.append(0, np.cumsum(lengths))
    columns = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)
    stored = csr_array((np.concatenate([each.ravel() for each in blocks]), columns, starts), shape)
    stored.eliminate_zeros()
    return stored


def stacked_blocks(matrix: Any) -> Iterator[tuple[Indices, Floats]]:
    """The independent blocks of a symmetric CSR array: for each size, their rows and entries."""
    from scipy.sparse.csgraph import connected_components

    labels = connected_components(matrix, directed=False)[1]
    order = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)[labels[order]]
    for size in np.unique(sizes):
        members = order[sizes == size].reshape(-1, size)
        rows, columns = np.broadcast_arrays(members[:, :, None], members[:, None, :])
        yield members, matrix[rows.ravel(), columns.ravel()].reshape(rows.shape)


def symmetric_power(matrix: Any, power: float, negligible: float) -> Any:
    """A negative power, without the `negligible` eigenvalues. A CSR array goes block by block."""

    def of_stack(stack: Floats) -> Floats:
        values, vectors = np.linalg.eigh(stack)
        values = np.where(values > negligible, values, np.inf) ** power
        return np.asarray(vectors * values[..., None, :] @ vectors.swapaxes(-1, -2))

    if not is_sparse(matrix):
        return of_stack(matrix)
    from scipy.sparse import csr_array

    parts = [
        (np.repeat(at, at.shape[1]), np.tile(at, at.shape[1]).ravel(), of_stack(own).ravel())
        for at, own in stacked_blocks(matrix)
    ]
    rows, columns, entries = map(np.concatenate, zip(*parts, strict=True))
    return csr_array((entries, (rows, columns)), matrix.shape)
