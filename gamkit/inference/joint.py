"""The reduced system, enlarged for inference.

With X the model's columns after each smooth is reduced to its leading directions, and P their
penalties, the coefficients have the covariance scale·(XᵀWX + P)⁻¹. Concurvity is in the blocks
off the diagonal. Random terms of many levels are absorbed instead of being given columns.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from gamkit.arrays import Indices, Matrix
from gamkit.fitting.long_series import Factored
from gamkit.fitting.reduced import ReducedSystem
from gamkit.fitting.residuals import Residuals
from gamkit.fitting.solution import Solution
from gamkit.grid.gram import Gram
from gamkit.grid.matrices import Cholesky


@dataclass(frozen=True)
class Columns:
    """One block's part in the system."""

    model: Any
    """The model's columns, as combinations of the block's coefficients."""
    penalty: Any
    extras: Any
    """Columns that are not in the model, but whose products with it are wanted."""


class _Bordered(ReducedSystem):
    """The model's columns stand as X and the extras as U, whose products are only a `Gram`'s."""

    def _products(self, residuals: Residuals) -> Gram:
        return residuals.gram(self.maps, [(own >= self.n_unpenalised).sum() for own in self.places])


class JointSystem:
    """XᵀWX + P for the model's columns, bordered by the products with every block's extras."""

    def __init__(
        self, solution: Solution, blocks: Sequence[Columns], absorbed: Sequence[int]
    ) -> None:
        """`absorbed` are the positions of the random terms that have no columns."""
        extras = {k: block.extras for k, block in enumerate(blocks)}
        system = _Bordered(
            solution.problem, solution.residuals, [b.model for b in blocks], extras, absorbed
        )
        self.size = size = system.n_unpenalised
        self.model = [places[places < size] for places in system.places]
        """For each block, its positions among the model's columns."""
        self.maps, self.places = system.maps, system.places
        """For each block, its columns and then its extras, and their positions among all."""
        self._extras = [places[places >= size] - size for places in system.places]
        self.marginals = system.dense.extras
        """Each block's extras' own products, before anything is absorbed."""
        reduced = system.absorbed(solution.variances)
        self.random, self.slopes = reduced.random, reduced.slopes
        """The absorbed terms' factor, and the regression of the columns and extras on them."""
        self._own = reduced.products.extras
        if solution.problem.noise_terms:  # What noise could reproduce is not concurvity.
            self.marginals = self._own
        products, border = reduced.products.model, reduced.products.border
        del system, reduced
        for block, places in zip(blocks, self.model, strict=True):
            products[places[:, None], places] += block.penalty
        factor = Cholesky(products)
        del products
        self.root = factor.inverse_root()
        """Upper triangular R with R·Rᵀ = (XᵀWX + P)⁻¹."""
        if border.size:
            border = blas.dtrmm(1.0, self.root.T, border.T, lower=1, overwrite_b=1).T
        self._explained = border

    @property
    def n_extras(self) -> int:
        return len(self._explained)

    def absorbed_loadings(self, position: int, root: Matrix) -> Any:
        """Of an absorbed term's coefficients, given the `root` of the model's covariance."""
        assert self.random is not None
        if isinstance(self.slopes, Factored):
            return self.slopes.times(-root)
        return self.slopes[self.random.block.spans[position], : self.size] @ -root

    def within(self, span: slice, border: Matrix, mixing: Matrix) -> JointSystem:
        """As the `span` of a larger system; see `gamkit.inference.cross_information`.

        `border` holds the extras' products with the others' columns, times their roots.
        """
        larger = copy.copy(self)
        border[:, span] = self._explained
        larger.root, larger._explained = self.root @ mixing[span], border @ mixing
        return larger

    def adjusted(self, block: int, extras: Indices, removed: Indices) -> Matrix:
        """Some of a block's extras' products, less what the model explains without `removed`."""
        explained = self._explained[self._extras[block][extras]]
        adjusted = self._own[block].take(extras, 0).take(extras, 1) - explained @ explained.T
        if len(removed) and len(explained):
            # Leaving columns out of the model projects their rows of R away.
            later = slice(removed.min(), None)
            restored = _in_the_span(self.root[removed, later], explained[:, later])
            adjusted += restored @ restored.T
        return np.asarray(adjusted)

    def regression(self, block: int, extras: Indices, removed: Indices) -> Matrix:
        """The root times this gives the coefficients by which the model explains them."""
        explained = self._explained[self._extras[block][extras]].T
        lost = np.linalg.qr(self.root[removed].T)[0]
        return np.asarray(explained - lost @ (lost.T @ explained))


def _in_the_span(spanning: Matrix, rows: Matrix) -> Matrix:
    """The coordinates of some `rows` on an orthonormal basis of the `spanning` ones."""
    reflectors, blocks, _ = lapack.dgeqrt(min(len(spanning), 32), spanning.T)
    return np.asarray(lapack.dgemqrt(reflectors, blocks, rows.T, trans="T")[0][: len(spanning)].T)
