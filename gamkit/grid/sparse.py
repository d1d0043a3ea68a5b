"""Symmetric positive definite sparse systems: solves, log-determinants and traces.

A matrix H is factorised as LDLᵀ in the order given, and Takahashi's recurrence then gives H⁻¹
wherever L has an entry, which is all that tr(H⁻¹A) needs for an A within the pattern of H. Nested
groups and series leave L as sparse as H. Thousands of crossed levels would make it dense, so there
the fill is dropped, and the incomplete factor M preconditions conjugate gradients on what is left
once the first term is eliminated. What M misses of a log-determinant or a trace is then estimated
from a few seeded random vectors.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from gamkit import defaults
from gamkit.arrays import Codes, Floats, Indices, Matrix, OutCodes, OutFloats, OutMatrix
from gamkit.grid.jit import compiled, inlined

_ONE = np.uint64(1)
"""Unsigned positions spare the loops a test for negative ones."""
_MOST_ITERATIONS = 1000
_RESIDUAL = 1e-11
"""Conjugate gradients stop at this share of the first squared residual."""


@dataclass(frozen=True)
class Pattern:
    """Where L has entries: column j has `rows[starts[j]:starts[j + 1]]`, the diagonal first."""

    starts: Codes
    rows: Codes
    is_complete: bool

    @classmethod
    def of(cls, rows: Indices, columns: Indices, size: int) -> Pattern:
        """For a matrix with these entries on or below its diagonal, and a full diagonal."""
        from scipy.sparse import csr_array

        lower = csr_array((np.ones(len(rows), bool), (rows, columns)), shape=(size, size))
        by_row = lower.indptr.astype(np.uint32), lower.indices.astype(np.uint32)
        budget = defaults.SPARSE_WORK + defaults.SPARSE_WORK_PER_ENTRY * lower.nnz
        counts = np.zeros(size, np.uint32)
        if not _symbolic_factorise(
            *by_row, budget, np.zeros((2, size), np.uint32).ravel(), counts, counts[:0]
        ):
            lower = lower.tocsc()
            return cls(lower.indptr.astype(np.uint32), lower.indices.astype(np.uint32), False)
        starts = np.append(0, np.cumsum(counts)).astype(np.uint32)
        filled, tree = np.empty(starts[-1], np.uint32), np.zeros(2 * size, np.uint32)
        _symbolic_factorise(*by_row, np.inf, tree, starts[:-1].copy(), filled)
        return cls(starts, filled, True)

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def places(self, rows: Indices | Codes, columns: Indices | Codes) -> Codes:
        """The position of each entry, or of its mirror image; one past the last if it is absent."""
        below, left = np.maximum(rows, columns), np.minimum(rows, columns)
        places = np.empty(len(rows), np.uint32)
        _look_up(self.starts, self.rows, below.astype(np.uint32), left.astype(np.uint32), places)
        return places

    def lower(self, entries: Floats) -> Any:
        """The lower triangle with these entries, as a SciPy array."""
        from scipy.sparse import csc_array

        return csc_array((entries, *self._signed), shape=(self.size, self.size))

    def substitute(self, factor: Floats, columns: Matrix) -> Matrix:
        """(LDLᵀ)⁻¹·columns, for the `factor` that has D on the diagonal and L below it."""
        solution = np.array(columns, order="C")
        if solution.shape[1] == 1:
            _solve_vector(self.starts, self.rows, factor, solution[:, 0])
        else:
            _solve(self.starts, self.rows, factor, solution, np.empty(solution.shape[1]))
        return solution

    @cached_property
    def n_leading(self) -> int:
        """How many of the first variables have no entries between them, as one term's levels."""
        seconds = np.minimum(self.starts[:-1] + 1, len(self.rows) - 1)
        nearest = np.where(np.diff(self.starts) > 1, self.rows[seconds], self.size)
        return int(np.argmax(np.minimum.accumulate(nearest) <= np.arange(self.size)))

    @cached_property
    def trailing(self) -> Pattern:
        """The pattern of the variables after the leading ones."""
        count, first = np.uint32(self.n_leading), self.starts[self.n_leading]
        return Pattern(self.starts[count:] - first, self.rows[first:] - count, self.is_complete)

    @cached_property
    def _signed(self) -> tuple[Any, Any]:
        return self.rows.view(np.int32), self.starts.view(np.int32)


class _Probes(NamedTuple):
    """What some random vectors z of variance M show."""

    exact: Matrix
    """H⁻¹z."""
    approximate: Matrix
    """M⁻¹z."""
    log_determinant: float
    """log|M⁻¹H|, by Lanczos quadrature."""


class SparseFactor:
    """The factorisation of the matrix whose lower triangle has `entries` on a `pattern`."""

    def __init__(self, pattern: Pattern, entries: Floats, compensate: bool = False) -> None:
        """Dropped fill is compensated for if a pivot fails, or from the start if `compensate`."""
        self.pattern, self.entries = pattern, entries
        self.diagonal = entries[pattern.starts[:-1]]
        self.lower = entries.copy()
        """D on the diagonal, and L below it."""
        is_positive = _factorise(pattern.starts, pattern.rows, self.lower, compensate)
        if not (is_positive or pattern.is_complete):
            self.lower[:] = entries
            _factorise(pattern.starts, pattern.rows, self.lower, True)
        self.pivots = self.lower[pattern.starts[:-1]]
        """D. If H is a precision, that of each variable given the later ones."""

    def solve(self, right: Floats) -> Floats:
        """H⁻¹·right, for a vector or columns."""
        columns = right.reshape(len(right), -1)
        if self.pattern.is_complete:
            return self.pattern.substitute(self.lower, columns).reshape(right.shape)
        # NumPy and SciPy are slower on rows of two or three numbers than on each column alone.
        parts = np.hsplit(columns, columns.shape[1]) if 1 < columns.shape[1] < 4 else [columns]
        return np.hstack([self._iterate(part)[0] for part in parts]).reshape(right.shape)

    @cached_property
    def log_determinant(self) -> float:
        own = float(np.log(self.pivots).sum())
        return own if self.pattern.is_complete else own + self._probes.log_determinant

    @cached_property
    def inverse(self) -> Floats:
        """H⁻¹ on the pattern and then a 0; only approximately, if the factor is incomplete."""
        inverse = np.zeros(len(self.lower) + 1)
        _invert(self.pattern.starts, self.pattern.rows, self.lower, inverse)
        return inverse

    def trace(self, rows: Indices, columns: Indices, places: Codes, entries: Floats) -> Floats:
        """tr(H⁻¹A) for each symmetric A whose lower triangle is a row of `entries`."""
        if self.pattern.is_complete:
            inverse = self.inverse[places]
        else:
            exact, approximate, _ = self._probes
            both = np.vecdot(exact[rows], approximate[columns]) + np.vecdot(
                exact[columns], approximate[rows]
            )
            inverse = both / (2 * exact.shape[1])
        return np.asarray(entries @ (inverse * (2 - (rows == columns))))

    def _iterate(self, right: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        """As `_conjugate_gradients`, once the leading variables are eliminated exactly."""
        count = self.pattern.n_leading
        diagonal, between = self.diagonal[:count, None], self._between
        first = right[:count] / diagonal
        rest, steps, ratios = self._conjugate_gradients(right[count:] - between @ first)
        return np.vstack([first - between.T @ rest / diagonal, rest]), steps, ratios

    @cached_property
    def _between(self) -> Any:
        """The entries in the trailing variables' rows and the leading ones' columns."""
        count = self.pattern.n_leading
        return self.pattern.lower(self.entries)[count:, :count]

    def _conjugate_gradients(self, right: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        """On the trailing variables: the solution, the step lengths and their ratios."""
        pattern, count, between = self.pattern.trailing, self.pattern.n_leading, self._between
        own = slice(self.pattern.starts[count], None)
        lower, (leading, diagonal) = (
            pattern.lower(self.entries[own]),
            np.split(self.diagonal[:, None], [count]),
        )

        preconditioned = partial(pattern.substitute, self.lower[own])
        solution, residual = np.zeros(right.shape), right.copy()
        direction = preconditioned(residual)
        first = length = np.einsum("ij,ij->j", residual, direction) + 1e-290
        steps, ratios = list[Floats](), list[Floats]()
        while len(steps) < _MOST_ITERATIONS and (length > _RESIDUAL * first + 1e-280).any():
            image = lower @ direction + lower.T @ direction - diagonal * direction
            image -= between @ (between.T @ direction / leading)
            steps.append(length / (np.einsum("ij,ij->j", direction, image) + 1e-290))
            solution += steps[-1] * direction
            residual -= steps[-1] * image
            image = preconditioned(residual)
            ratios.append((np.einsum("ij,ij->j", residual, image) + 1e-290) / length)
            direction, length = image + ratios[-1] * direction, length * ratios[-1]
        return solution, np.array(steps), np.array(ratios)

    @cached_property
    def _probes(self) -> _Probes:
        size = self.pattern.size
        count = int(np.clip(defaults.PROBED_VALUES // size, 1, defaults.MOST_PROBES))
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (size, count))
        unit = self.lower.copy()
        unit[self.pattern.starts[:-1]] = 1.0
        probes = self.pattern.lower(unit) @ (signs * np.sqrt(self.pivots)[:, None])
        solution, steps, ratios = self._iterate(probes)
        logarithms = []
        for step, ratio in zip(steps.T, ratios.T, strict=True):
            diagonal = 1 / step + np.append(0, (ratio / step)[:-1])
            values, vectors = eigh_tridiagonal(diagonal, (np.sqrt(ratio) / step)[:-1])
            logarithms.append(vectors[0] ** 2 @ np.log(values))
        return _Probes(
            solution,
            self.pattern.substitute(self.lower, probes),
            self.pattern.trailing.size * float(np.mean(logarithms)),
        )


@compiled
def _symbolic_factorise(
    starts: Codes, columns: Codes, budget: float, tree: OutCodes, ends: OutCodes, out: OutCodes
) -> bool:
    """Give row i to each column on the elimination tree's paths from the row's own entries to i.

    `ends` moves on as a column grows, and `out` takes the rows unless it is empty. `tree` holds
    each column's parent (0 for none), and then its latest row plus 1. False if the factorisation
    would take more than `budget` operations.
    """
    size, work = ends.size, 0.0
    for i in range(size):
        if out.size:
            out[ends[i]] = i
        ends[i] += 1
        tree[size + i] = i + 1
        for entry in range(starts[i], starts[i + 1]):
            k = np.int64(columns[entry])
            while tree[size + k] != i + 1:
                if out.size:
                    out[ends[k]] = i
                work += ends[k]
                ends[k] += 1
                tree[size + k] = i + 1
                if tree[k] == 0:
                    tree[k] = i
                k = np.int64(tree[k])
        if work > budget:
            return False
    return True


@inlined
def _is_full(starts: Codes, column: np.uint32) -> bool:
    """Whether it has every row from the diagonal on, so that its entries need no search."""
    return starts[column + _ONE] - starts[column] + column == np.uint64(starts.size - 1)  # type: ignore[no-any-return]


@inlined
def _find(starts: Codes, rows: Codes, row: int, column: int) -> int:
    """The position of an entry, or `rows.size`."""
    low = np.int64(starts[column])
    high = min(np.int64(starts[column + 1]) - 1, low + row - column)
    if rows[high] == row:
        return int(high)
    while low < high:
        middle = (low + high) // 2
        if rows[middle] < row:
            low = middle + 1
        else:
            high = middle
    return int(low) if rows[low] == row else rows.size


@compiled
def _look_up(starts: Codes, rows: Codes, below: Codes, left: Codes, out: OutCodes) -> None:
    for k in range(out.size):
        out[k] = _find(starts, rows, int(below[k]), int(left[k]))


@compiled
def _factorise(starts: Codes, rows: Codes, entries: OutFloats, compensate: bool) -> bool:
    """Overwrite H with D on the diagonal and L below it. Say if every pivot stayed positive.

    Fill outside the pattern is dropped. To `compensate` is to add its size to both its diagonal
    entries. Then LDLᵀ − H is positive semidefinite, and only rounding can spoil a pivot.
    """
    is_positive = True
    for j in range(starts.size - 1):
        first, stop = np.uint64(starts[j]), np.uint64(starts[j + 1])
        for a in range(first + _ONE, stop):
            share, column = entries[a] / entries[first], rows[a]
            own = starts[column]
            pivot = entries[own]
            if _is_full(starts, column):
                for b in range(a, stop):
                    entries[own + rows[b] - column] -= share * entries[b]
            else:
                for b in range(a, stop):
                    place = _find(starts, rows, int(rows[b]), int(column))
                    if place < rows.size:
                        entries[place] -= share * entries[b]
                    elif compensate:
                        entries[own] += abs(share * entries[b])
                        entries[starts[rows[b]]] += abs(share * entries[b])
            if entries[own] < 1e-13 * pivot:
                entries[own], is_positive = pivot, False
            entries[a] = share
    return is_positive


@compiled
def _solve_vector(starts: Codes, rows: Codes, factor: Floats, x: OutFloats) -> None:
    for j in range(x.size):
        own = x[j]
        for a in range(starts[j] + _ONE, starts[j + 1]):
            x[rows[a]] -= factor[a] * own
        x[j] = own / factor[starts[j]]
    for j in range(x.size - 1, -1, -1):
        own = x[j]
        for a in range(starts[j] + _ONE, starts[j + 1]):
            own -= factor[a] * x[rows[a]]
        x[j] = own


@compiled
def _solve(starts: Codes, rows: Codes, factor: Floats, x: OutMatrix, own: OutFloats) -> None:
    """Likewise for columns. With row j copied to `own`, the loops along a row are vectorised."""
    for j in range(len(x)):
        for k in range(own.size):
            own[k] = x[j, k]
        for a in range(starts[j] + _ONE, starts[j + 1]):
            row, entry = rows[a], factor[a]
            for k in range(own.size):
                x[row, k] -= entry * own[k]
    for j in range(len(x) - 1, -1, -1):
        pivot = factor[starts[j]]
        for k in range(own.size):
            own[k] = x[j, k] / pivot
        for a in range(starts[j] + _ONE, starts[j + 1]):
            row, entry = rows[a], factor[a]
            for k in range(own.size):
                own[k] -= entry * x[row, k]
        for k in range(own.size):
            x[j, k] = own[k]


@compiled
def _invert(starts: Codes, rows: Codes, factor: Floats, inverse: OutFloats) -> None:
    """Takahashi's recurrence, H⁻¹ = D⁻¹L⁻¹ + (I − Lᵀ)H⁻¹, from the last column back."""
    for j in range(starts.size - 2, -1, -1):
        first, stop = np.uint64(starts[j]), np.uint64(starts[j + 1])
        diagonal = 1 / factor[first]
        for a in range(first + _ONE, stop):
            column, entry = rows[a], factor[a]
            own, is_full = starts[column], _is_full(starts, column)
            total = inverse[a] - inverse[own] * entry
            for b in range(a + _ONE, stop):
                if is_full:
                    known = inverse[own + rows[b] - column]
                else:
                    known = inverse[_find(starts, rows, int(rows[b]), int(column))]
                total -= known * factor[b]
                inverse[b] -= known * entry
            inverse[a] = total
            diagonal -= total * entry
        inverse[first] = diagonal
