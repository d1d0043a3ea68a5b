"""The unpenalised columns, parametric ones and smooths' trends, and those that repeat others."""

from __future__ import annotations

from typing import Any

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Indices, Mask
from gamkit.fitting.levels import column_levels, mapped_levels
from gamkit.fitting.nuisance import ProfiledResiduals
from gamkit.fitting.problem import Problem
from gamkit.fitting.residuals import Residuals
from gamkit.grid.bordered import Bordered, BorderedFactor, independent_columns
from gamkit.grid.matrices import Cholesky, block_diagonal, block_slices, hstack, is_sparse
from gamkit.grid.products import sparse_gram

_ALIASED = 1e-8
"""A column is aliased if those before it leave less than this share of its sum of squares."""


class Aliasing:
    """Which unpenalised columns are dropped as aliased.

    Of two columns that are collinear, a smooth's own line is kept before a parametric column, and
    that before the level means of a `by` smooth and the slopes of a surface.
    """

    kept: Mask
    """For each column, block by block, whether it is in use."""

    def __init__(self, problem: Problem, residuals: Residuals) -> None:
        self._problem, first = problem, problem.first_smooth
        self._has_nuisance = isinstance(residuals, ProfiledResiduals)
        widths = [block.stop - block.start for block in problem.slices[:first]]
        self._spans = block_slices(widths + [term.trends.shape[1] for term in problem.terms])
        self._levels: Indices | None = None
        """Each column's level, if the products are sparse; see `gamkit.fitting.levels`."""
        if problem.levels is not None and not self._has_nuisance:
            maps = [None] * first + [term.trends for term in problem.terms]
            self._levels = mapped_levels(problem.levels, problem.slices, maps)
        self._gram = gram = self._products(residuals)
        self.kept = self._independent_columns()
        self.duplicates = self._duplicate_smooths()
        """The smooth terms whose predictor an earlier smooth has already taken."""
        others = problem.curve_terms.keys() - self.duplicates
        self.swept = sorted(others, key=lambda k: problem.terms[k].spec.label)
        """The other smooth terms, by label, so that a formula's order cannot change its fit."""

        choices = [self._selection(self.kept[span]) for span in self._spans]
        if not (is_kept := self.kept[self._spans[0]]).all():
            # These span the conditioned coefficients that give every aliased numeric column a 0.
            choices[0] = np.linalg.qr(problem.conditioner[:, is_kept])[0]
        own = (term.trends[:, self.kept_trends(k)] for k, term in enumerate(problem.terms))
        self.columns = [*choices[:first], *own]
        """For each block, the columns that are kept, as combinations of its coefficients."""
        self._choices = whole = block_diagonal(choices, as_sparse=is_sparse(gram))
        levels = None if self._levels is None else column_levels(whole, self._levels)
        self._factor = _factorised(whole.T @ gram @ whole, levels)

    @property
    def is_single_curve(self) -> bool:
        """Whether the model is an intercept and one curve."""
        problem = self._problem
        n_kept = self.kept[: len(problem.parametric.names)].sum()
        return (
            problem.parametric.has_intercept
            and not self._has_nuisance
            and n_kept == len(problem.terms) == len(problem.cells) == 1
        )

    def _selection(self, is_chosen: Mask) -> Any:
        """Those columns of the identity. Many are sparse, if a `by` factor has many levels."""
        if self._problem.levels is None or len(is_chosen) <= defaults.MOST_DENSE_BY_LEVELS:
            return np.eye(len(is_chosen))[:, is_chosen]
        from scipy.sparse import eye_array

        return eye_array(len(is_chosen), format="csc")[:, is_chosen]

    def _products(self, residuals: Residuals) -> Any:
        """The columns' cross-products. A smooth's constant copies the intercept's."""
        problem, maps = self._problem, list[Any]([None] * self._problem.first_smooth)
        is_intercept = np.zeros(self._spans[-1].stop, bool)
        for position, term in enumerate(problem.terms):
            skip = int(problem.parametric.has_intercept and not term.spec.has_multiplier)
            is_intercept[self._trend_columns(position)][:skip] = True
            maps.append(term.trends[:, skip:])
        places = (np.cumsum(~is_intercept) - 1) * ~is_intercept
        gram = (
            residuals.gram(maps).model
            if self._levels is None
            else sparse_gram(residuals.table, maps)
        )
        return gram[places][:, places]

    @property
    def rank(self) -> int:
        return int(self.kept.sum())

    def identified(self, coefficients: Floats) -> Floats:
        """The same predictor, with no smooth holding any of an aliased column. This centres it."""
        held = np.zeros(len(self.kept))
        for position, block in enumerate(self._problem.smooth_slices):
            held[self._trend_columns(position)] = self.aliased_part(position, coefficients[block])
        choices = self._choices
        moves = choices @ self._factor.solve(choices.T @ (self._gram @ held)) - held
        trends = [
            term.trends @ moves[self._trend_columns(k)]
            for k, term in enumerate(self._problem.terms)
        ]
        return np.asarray(
            coefficients
            + np.concatenate([moves[: self._spans[self._problem.first_smooth - 1].stop], *trends])
        )

    def kept_trends(self, position: int) -> Mask:
        return self.kept[self._trend_columns(position)]

    def aliased_part(self, position: int, values: Any) -> Any:
        """The coefficients on a term's trends of what `values` hold of the aliased ones.

        That is their regression by the prior weights. Sparse columns stay sparse, as their mean is
        left in them if the term `is_centred_overall`.
        """
        term, aliased = self._problem.terms[position], ~self.kept_trends(position)
        count, is_overall = term.spec.n_curves, self.is_centred_overall(position)
        aliased[:1] &= not (is_overall and is_sparse(values))
        mixing = self._selection(aliased)
        if not aliased.any():
            return mixing @ values[:0]
        if aliased[0] and not is_overall:  # The constant then stands for the first level.
            first = np.eye(len(aliased), 1)
            first[1:count] = -1.0
            mixing = hstack([first, mixing[:, 1:]])
        columns = term.trends @ mixing
        weighted, levels = columns.T * term.prior, None
        if is_sparse(columns):
            weighted = weighted.tocsr()
            levels = column_levels(columns, np.arange(term.size) * count // term.size)
        factor, sums = _factorised(weighted @ columns, levels), weighted @ values
        return mixing @ (factor.inverse() @ sums if is_sparse(sums) else factor.solve(sums))

    def is_centred_overall(self, position: int) -> bool:
        """Whether another term holds its constant, but none holds any one level's mean."""
        kept = self.kept_trends(position)[: self._problem.terms[position].spec.n_curves]
        return bool(len(kept) and not kept[0] and kept[1:].all())

    def _trend_columns(self, position: int) -> slice:
        return self._spans[self._problem.first_smooth + position]

    def _independent_columns(self) -> Mask:
        problem, numeric = self._problem, self._spans[0]
        priority = np.full(self._spans[-1].stop, 2)
        priority[: int(problem.parametric.has_intercept)] = 0
        for position, term in enumerate(problem.terms):
            columns = self._trend_columns(position)
            priority[columns] = 1 if term.spec.n_predictors == 1 else 3
            if not term.spec.has_multiplier:
                priority[columns][: term.spec.n_curves] = 3
        sizes = self._gram.diagonal().copy()
        # Conditioned columns have a mean square near 1, unless rounding is all that is left.
        sizes[numeric] *= sizes[numeric] > 1e-22 * sizes[numeric].max(initial=0)
        priority[self._repeated_lines(priority, sizes > 0)] = 4
        return self._independent(priority, sizes > 0)

    def _independent(self, priority: Floats | Indices, usable: Mask) -> Mask:
        """The usable columns that those before them, in order of `priority`, do not span."""
        order = np.argsort(priority, kind="stable")
        order = order[usable[order]]
        kept, gram = np.zeros(len(priority), bool), self._gram[order][:, order]
        if self._levels is None:
            kept[order] = Cholesky(gram).pivots > _ALIASED
        else:
            kept[order] = independent_columns(gram, self._levels[order], _ALIASED)
        return kept

    def _repeated_lines(self, priority: Indices, usable: Mask) -> Mask:
        """The lines that a `by` smooth shares with another term.

        Each level's line is centred on its own rows, so their sum is x only up to the level means.
        One of the lines must then give way, or a level mean would be taken for the duplicate.
        """
        by_level, means = np.zeros((2, len(priority)), bool)
        for position, term in enumerate(self._problem.terms):
            if term.spec.n_curves > 1 and term.spec.n_predictors == 1:
                columns = self._trend_columns(position)
                means[columns][: term.spec.n_curves] = True
                by_level[columns][term.spec.n_curves :] = True
        if not by_level.any():
            return by_level
        order = np.where(means, 1.3, np.where(by_level, 1.6, priority))
        apart = self._independent(order, usable & ~by_level) | by_level
        return np.asarray(apart & ~self._independent(order, usable))

    def _duplicate_smooths(self) -> dict[int, int]:
        gram = self._gram
        lines = {
            position: self._trend_columns(position).stop - 1
            for position, term in enumerate(self._problem.terms)
            if term.spec.is_plain_curve and term.trends.shape[1] == 2
        }
        return {
            position: first
            for position, line in lines.items()
            if not self.kept[line]
            for first, other in lines.items()
            if self.kept[other]
            and gram[line, other] ** 2 > (1 - _ALIASED) * gram[line, line] * gram[other, other]
        }


def _factorised(gram: Any, levels: Indices | None) -> Cholesky | BorderedFactor:
    return Cholesky(gram) if levels is None else BorderedFactor(Bordered(gram, levels))
