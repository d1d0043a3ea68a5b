"""The joint system of a model whose `by` levels are eliminated one by one.

Given the border, the levels' errors are independent, so each level has normal variables of its own.
No row lies in two levels, and so all levels can keep their loadings on these in the same first
columns of the root; see `LevelNormals`. The parameters must not load on those columns, since they
are compared across levels. So a level's dummy comes last in its block, where a triangular root
gives it a single normal variable, and that has a column to itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gamkit.arrays import Floats, Indices, Mask, Matrix
from gamkit.fitting.level_system import LevelSystem
from gamkit.fitting.levels import mapped_levels
from gamkit.fitting.solution import Solution
from gamkit.grid.bordered import BORDER
from gamkit.grid.matrices import (
    Cholesky,
    block_diagonal,
    block_slices,
    dense,
    stacked_blocks,
    symmetric_power,
)
from gamkit.inference.joint import Columns
from gamkit.inference.posterior import LevelNormals
from gamkit.inference.term_tests import Alternatives


def eliminated_levels(solution: Solution) -> Indices | None:
    """Each coefficient's level, if the fit's levels were eliminated and can be so again.

    They cannot if a term's mean has no intercept to go to; see `LevelJointSystem.mean`.
    """
    problem, aliasing = solution.problem, solution.aliasing
    terms = (k for k, term in problem.curve_terms.items() if term.spec.has_many_levels)
    if not problem.parametric.has_intercept and any(map(aliasing.is_centred_overall, terms)):
        return None
    return problem.levels if solution.coupling.model.system.is_sparse else None


class _Level(NamedTuple):
    """A level's columns and extras, once those of its columns that are in use are eliminated."""

    products: Matrix
    """Among themselves, before that."""
    root: Matrix
    explained: Matrix
    """Their products with the columns in use, times the `root`."""
    left: Matrix
    """What is left of their products with the border."""
    slopes: Matrix
    """The regression of the border on the columns in use."""


class _Elimination(NamedTuple):
    levels: list[_Level]
    corner: Matrix
    """What is left of the border's own products."""
    root: Matrix
    """For the border's columns in use, with a row of zeros for each other."""


class LevelJointSystem:
    """It answers as `JointSystem` does, but its `root` and a whole term's products are sparse."""

    random = None

    def __init__(self, solution: Solution, blocks: Sequence[Columns], levels: Indices) -> None:
        problem, extras = solution.problem, {k: each.extras for k, each in enumerate(blocks)}
        system = LevelSystem(problem, solution.residuals, [b.model for b in blocks], extras, [])
        self.size = size = system.n_unpenalised
        self.model = [places[places < size] for places in system.places]
        self._extras = [places[places >= size] for places in system.places]
        self._levels = np.empty(system.dense.shape[0], np.intp)
        self._levels[np.concatenate(system.places)] = mapped_levels(
            levels, problem.slices, system.maps
        )
        self.marginals = [self._among(system.dense, places) for places in self._extras]

        n_parametric = sum(map(len, self.model[: problem.first_smooth]))
        self._is_parametric = np.arange(len(self._levels)) < n_parametric
        order = np.lexsort([self._is_parametric, self._levels])
        counts = np.unique(self._levels[self._levels != BORDER], return_counts=True)[1]
        self._border, *self._members = (
            order[span] for span in block_slices([len(order) - counts.sum(), *counts])
        )
        self._owners, self._places = np.empty((2, len(order)), np.intp)
        """Each column's place in `_members`, or `BORDER`; and its place within that."""
        for k, members in enumerate([self._border, *self._members], BORDER):
            self._owners[members], self._places[members] = k, np.arange(len(members))

        own = [_penalty(b, len(at)) for b, at in zip(blocks, self.model, strict=True)]
        penalty = block_diagonal(own)
        penalty.resize(system.dense.shape)
        products = system.dense + penalty
        del system
        self._edge = dense(products[self._border]).T
        self._blocks = [self._block(products, members) for members in self._members]
        self._is_model = np.arange(len(order)) < size
        self._whole = self._eliminated(self._is_model)

    @cached_property
    def n_level_normals(self) -> int:
        """How many of the root's first columns hold a different normal variable in each level."""
        curves = self._is_model & ~self._is_parametric & (self._owners != BORDER)
        return int(np.bincount(self._owners[curves], minlength=1).max())

    @cached_property
    def root(self) -> Any:
        """Its columns are the levels' own, one for `mean`, the dummies', and the border's."""
        whole, first = self._whole, self.n_level_normals + 1
        is_dummy = self._is_parametric & (self._owners != BORDER)
        normals = first + np.cumsum(is_dummy) - 1
        shared = np.zeros((len(self._levels), whole.root.shape[1]))
        shared[self._border], rows, columns = whole.root, [], []
        for members, level in zip(self._members, whole.levels, strict=True):
            used = members[self._is_model[members]]
            shared[used] = -level.slopes @ whole.root
            rows.append(np.repeat(used, len(used)))
            own = np.where(is_dummy[used], normals[used], np.arange(len(used)))
            columns.append(np.tile(own, len(used)))
        entries = np.concatenate([level.root.ravel() for level in whole.levels])
        places, shape = (np.concatenate(rows), np.concatenate(columns)), first + is_dummy.sum()
        own = sparse.csr_array((entries, places), (self.size, shape))
        own.eliminate_zeros()
        return sparse.hstack([own, sparse.csr_array(shared[: self.size])], format="csr")

    def mean(self, block: int, weights: Floats, root: Any) -> tuple[Floats, Matrix]:
        """The loadings of a term's mean, which has these `weights` on a block's columns.

        It loads on every level's own normal variables, as the second result shows. In the first,
        one more variable takes their place. The mean only moves from the term to the intercept, so
        that changes no prediction; for the term alone, see `LevelNormals.mean`.
        """
        rows, count = root[self.model[block]], self.n_level_normals
        places = self._owners[self.model[block]] + 1, np.arange(len(weights))
        summing = sparse.csr_array((weights, places), (len(self._members) + 1, len(weights)))
        loadings, by_level = np.asarray(weights @ rows), dense(summing @ rows[:, :count])[1:]
        loadings[:count], loadings[count] = 0.0, np.linalg.norm(by_level)
        return loadings, by_level

    def adjusted(self, block: int, extras: Indices, removed: Indices) -> Any:
        """As in `JointSystem`. Of a whole term's, those between two levels are left out."""
        chosen, whole = self._extras[block][extras], self._whole
        owners, at, lost = self._owners[chosen], self._places[chosen], self._places[removed]
        if (owners != owners[0]).any():
            return self._of_term(chosen, removed)[0]
        if owners[0] == BORDER:
            own, explained = whole.corner[at][:, at], whole.corner[at] @ whole.root
            return _adjusted(own, explained, whole.root[lost])
        level = whole.levels[owners[0]]
        lost = np.cumsum(self._is_model[self._members[owners[0]]])[lost] - 1
        explained = np.hstack([level.explained[at], level.left[at] @ whole.root])
        rows = np.hstack([level.root[lost], -level.slopes[lost] @ whole.root])
        return _adjusted(level.products[at][:, at], explained, rows)

    def by_border(self, block: int, extras: Indices, removed: Indices) -> Matrix:
        """F, such that FFᵀ is what the border explains of the extras, between levels too."""
        return self._of_term(self._extras[block][extras], removed)[1]

    def _of_term(self, chosen: Indices, removed: Indices) -> tuple[Any, Matrix]:
        """The first of the `chosen` is the fitted term. It alone lies in the border."""
        is_used = self._is_model.copy()
        is_used[removed] = False
        levels, corner, root = self._eliminated(is_used)
        owners, places = self._owners[chosen], self._places[chosen]
        order = np.argsort(owners, kind="stable")
        spans = block_slices(np.bincount(owners + 1, minlength=len(levels) + 1))
        outer, *inner = (places[order[span]] for span in spans)
        left = np.vstack(
            [corner[outer], *(each.left[at] for each, at in zip(levels, inner, strict=True))]
        )
        explained = left @ root
        blocks = [corner[outer][:, outer]] + [
            each.products[at][:, at] - each.explained[at] @ each.explained[at].T
            for each, at in zip(levels, inner, strict=True)
        ]
        blocks = [
            own - explained[at] @ explained[at].T for own, at in zip(blocks, spans, strict=True)
        ]
        first = left[:, outer[0]] - explained @ explained[0]
        first[spans[0]] = 0.0
        row = sparse.csr_array(first[None])
        row.resize(len(chosen), len(chosen))
        back = np.argsort(order)
        return (block_diagonal(blocks) + row + row.T)[back][:, back], explained[back]

    def _eliminated(self, is_used: Mask) -> _Elimination:
        levels, corner = [], self._edge[self._border]
        for members, products in zip(self._members, self._blocks, strict=True):
            used, edge = is_used[members], self._edge[members]
            root = Cholesky(products[used][:, used]).inverse_root()
            explained, shared = products[:, used] @ root, root.T @ edge[used]
            levels.append(
                _Level(products, root, explained, edge - explained @ shared, root @ shared)
            )
            corner -= shared.T @ shared
        used = is_used[self._border]
        root = np.zeros((len(used), used.sum()))
        root[used] = Cholesky(corner[used][:, used]).inverse_root()
        return _Elimination(levels, corner, root)

    def _block(self, products: Any, members: Indices) -> Matrix:
        rows, block = products[members], np.zeros((len(members),) * 2)
        is_own = self._owners[rows.indices] == self._owners[members[0]]
        at = np.repeat(np.arange(len(members)), np.diff(rows.indptr)), self._places[rows.indices]
        block[at[0][is_own], at[1][is_own]] = rows.data[is_own]
        return block

    def _among(self, products: Any, places: Indices) -> Any:
        own = products[places][:, places]
        return own if (self._levels[places] != BORDER).any() else dense(own)


def level_loadings(
    on_trends: Any,
    beyond: Any,
    spans: Iterable[tuple[slice, slice]],
    means: tuple[Floats, Matrix] | None,
    n_level_normals: int,
) -> tuple[list[Matrix], LevelNormals]:
    """Each level's rows of two sparse arrays, on only the normal variables that they use.

    The first of the `means` is taken from each level's first row, which is its constant's.
    """
    on_trends, loadings, normals = sparse.csr_array(on_trends), [], []
    mean, by_level = means or (0.0, None)
    if by_level is not None and not by_level.any():  # The term lies in the border.
        by_level = None
    for trend, directions in spans:
        rows = np.vstack([dense(on_trends[trend]), dense(beyond[directions])])
        rows[0] -= mean
        normals.append(np.flatnonzero(rows.any(axis=0)))
        loadings.append(rows[:, normals[-1]])
    return loadings, LevelNormals(beyond.shape[1], n_level_normals, tuple(normals), by_level)


def level_concurvity(
    alternatives: Alternatives, adjusted: Any, marginal: Any, by_border: Matrix
) -> tuple[float, float]:
    """As `Alternatives.concurvity`. The worst function lies in one level, or follows the border."""
    slow = alternatives.slow
    mixing = symmetric_power(marginal[slow][:, slow], -0.5, 1e-6)
    explained = mixing @ (marginal[slow][:, slow] - adjusted[slow][:, slow]) @ mixing
    within = max(np.linalg.eigvalsh(blocks).max() for _, blocks in stacked_blocks(explained))
    between = np.linalg.norm(mixing @ by_border[slow], 2) ** 2 if by_border.size else 0.0
    observed = 1 - adjusted[0, 0] / marginal[0, 0] if marginal[0, 0] > 0 else 0.0
    return float(np.clip(observed, 0, 1)), float(np.clip(max(observed, within, between), 0, 1))


def _penalty(block: Columns, size: int) -> Any:
    return sparse.csr_array((size, size)) if np.ndim(block.penalty) == 0 else block.penalty


def _adjusted(products: Matrix, explained: Matrix, removed: Matrix) -> Matrix:
    """Leaving columns out of the model projects their rows of the root away."""
    restored = explained @ np.linalg.qr(removed.T)[0]
    return np.asarray(products - explained @ explained.T + restored @ restored.T)
