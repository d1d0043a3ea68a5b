"""Bordered block-diagonal matrices, which are solved in time linear in the number of blocks.

Each variable belongs to one block or to the border, and no entry joins two different blocks. The
blocks are eliminated all at once, which leaves a small dense Schur complement on the border.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from gamkit.arrays import Floats, Indices, Mask, Matrix

BORDER = -1
"""The number that a variable of the border has in place of a block's."""

_RIDGE = 1e-13
"""Added to a unit diagonal, as in `Cholesky`, since columns can overlap exactly."""


class Bordered:
    """A sparse matrix in its four parts. The blocks are stacked, and padded to one size."""

    def __init__(self, matrix: Any, blocks: Indices) -> None:
        """`blocks` gives each variable's block, or `BORDER`."""
        self.size, self.diagonal = len(blocks), matrix.diagonal()
        self.border, inner = np.flatnonzero(blocks == BORDER), np.flatnonzero(blocks != BORDER)
        inner = inner[np.argsort(blocks[inner], kind="stable")]
        counts = np.bincount(blocks[inner], minlength=1)
        width, places = int(counts.max()), np.empty(self.size, np.intp)
        places[inner] = np.arange(len(inner)) - np.repeat(np.cumsum(counts) - counts, counts)
        places[self.border] = width + np.arange(len(self.border))
        self.members = np.full((len(counts), width), self.size)
        """Each block's variables in order. The padding is one past the last variable."""
        self.members[blocks[inner], places[inner]] = inner

        entries = matrix.tocoo()
        rows, columns, values = entries.row, entries.col, entries.data
        of_row, of_column = blocks[rows], blocks[columns]
        in_block = (of_row != BORDER) & ((of_row == of_column) | (of_column == BORDER))
        top = np.zeros((len(counts), width, width + len(self.border)))
        top[of_row[in_block], places[rows[in_block]], places[columns[in_block]]] = values[in_block]
        self.blocks, self.right = top[..., :width], top[..., width:]
        bottom = np.pad(matrix.tocsr()[self.border].toarray(), ((0, 0), (0, 1)))
        self.below = bottom[:, self.members].transpose(1, 0, 2)
        self.corner = bottom[:, self.border]

    def scaled(self, added: Floats | float) -> tuple[Floats, Matrix, Matrix, Matrix, Matrix]:
        """With `added` on the diagonal, which is then made 1: the scale factors and the parts."""
        units = 1 / np.sqrt(np.maximum(np.abs(self.diagonal + added), 1e-300))
        inner, outer = np.append(units, 0.0)[self.members], units[self.border]
        blocks = self.blocks * inner[:, :, None] * inner[:, None, :]
        corner = self.corner * outer[:, None] * outer
        np.einsum("bii->bi", blocks)[:] = np.einsum("ii->i", corner)[:] = 1 + _RIDGE
        right = self.right * inner[:, :, None] * outer
        return units, blocks, right, self.below * outer[:, None] * inner[:, None, :], corner


class BorderedFactor:
    """The factorisation of a matrix with `added` on its diagonal. It need not be symmetric."""

    def __init__(self, matrix: Bordered, added: Floats | float = 0.0) -> None:
        self.matrix = matrix
        self._units, blocks, right, self._below, corner = matrix.scaled(added)
        self._inverses = np.linalg.inv(blocks)
        self._slopes = self._inverses @ right
        self.complement = corner - np.tensordot(self._below, self._slopes, ([0, 2], [0, 1]))
        """The Schur complement on the border, in units that give the matrix a diagonal of 1."""
        self._corner = lu_factor(self.complement, check_finite=False)

    @cached_property
    def log_determinant(self) -> float:
        own = np.log(np.abs(self._corner[0].diagonal())).sum() - 2 * np.log(self._units).sum()
        return float(own - np.linalg.slogdet(self._inverses)[1].sum())

    def solve(self, right: Floats) -> Floats:
        """For a vector or columns."""
        matrix, units = self.matrix, self._units[:, None]
        scaled = np.pad(right.reshape(matrix.size, -1) * units, ((0, 1), (0, 0)))
        inner = self._inverses @ scaled[matrix.members]
        outer = scaled[matrix.border] - np.tensordot(self._below, inner, ([0, 2], [0, 1]))
        outer = lu_solve(self._corner, outer, check_finite=False)
        scaled[matrix.members], scaled[matrix.border] = inner - self._slopes @ outer, outer
        return np.reshape(scaled[:-1] * units, right.shape)

    def inverse(self) -> Any:
        """The inverse within each block and within the border, as a SciPy array."""
        from scipy.sparse import csr_array

        matrix = self.matrix
        corner = lu_solve(self._corner, np.eye(len(matrix.border)), check_finite=False)
        blocks = self._inverses + (self._slopes @ corner) @ (self._below @ self._inverses)
        parts = []
        for members, values in ((matrix.members, blocks), (matrix.border[None], corner[None])):
            rows, columns = np.broadcast_arrays(members[:, :, None], members[:, None, :])
            is_real = np.maximum(rows, columns) < matrix.size
            parts.append((rows[is_real], columns[is_real], values[is_real]))
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        values *= self._units[rows] * self._units[columns]
        return csr_array((values, (rows, columns)), (matrix.size, matrix.size))

    def null_space(self, negligible: float) -> Matrix:
        """For a symmetric matrix whose blocks have full rank, in the units of `complement`."""
        matrix = self.matrix
        values, vectors = np.linalg.eigh(self.complement)
        outer = vectors[:, values <= negligible]
        null = np.zeros((matrix.size + 1, outer.shape[1]))
        null[matrix.members], null[matrix.border] = -self._slopes @ outer, outer
        return null[:-1]


def independent_columns(gram: Any, blocks: Indices, negligible: float) -> Mask:
    """The columns that the earlier ones leave more than a `negligible` share of.

    Those that repeat earlier columns of their own block go first. Each dependence that is left
    involves the border, and the last column in it goes.
    """
    whole, kept = Bordered(gram, blocks), np.ones(len(blocks) + 1, bool)
    triangles = np.linalg.cholesky(whole.scaled(0.0)[1] + _RIDGE * np.eye(whole.members.shape[1]))
    kept[whole.members] = np.einsum("bii->bi", triangles) ** 2 > negligible
    rest = np.flatnonzero(kept[:-1])
    null = BorderedFactor(Bordered(gram[rest][:, rest], blocks[rest])).null_space(negligible)
    while null.size:
        null = np.linalg.qr(null)[0]
        last = np.flatnonzero(np.vecdot(null, null) > negligible)[-1]
        kept[rest[last]] = False
        null = null @ np.linalg.qr(null[last, :, None], mode="complete")[0][:, 1:]
    return kept[:-1]
