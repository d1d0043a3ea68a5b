"""The errors of the linear predictor at some rows, as a linear map of independent normals.

At the rows, the error of η is L·ξ + M·ζ. The vector ξ is the posterior's, which all terms share.
Each entry of ζ belongs to one level of a random term, or of a `by` factor that has many: it is
that level's error given ξ, and all the rows of the level share it.

Averages need Wᵀ·L for some weights W, and draws need L·ξ. Neither forms
L, which is kept as a product of sparse or narrow matrices.
"""

from __future__ import annotations

import functools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.formula import Design, SmoothTerm
from gamkit.grid.grids import locate
from gamkit.grid.threads import chunks, in_parallel
from gamkit.inference.posterior import CurveUncertainty, Posterior
from gamkit.inference.submodel import Submodel
from gamkit.smoothers.basis.surface import Surface
from gamkit.smoothers.curves import Piecewise
from gamkit.smoothers.layout import stacked, wrapped
from gamkit.smoothers.local.lattice import LatticeSurface
from gamkit.terms.functions import TermFunction
from gamkit.terms.groups import GroupUncertainty
from gamkit.terms.noise_errors import NoiseUncertainty
from gamkit.terms.rows import Rows, SmoothColumns
from gamkit.terms.uncertainty import RandomUncertainty

_ROWS_AT_A_TIME = 2**15
_CELLS_AT_A_TIME = 2**22
_FEWEST_ROWS_FOR_A_SURFACE = 500

_BY_LEVEL = np.uint64(2**62)
"""The keys of `by` levels count up from here, and are the same for all terms."""

Keys = NDArray[np.uint64]
"""Names for entries of ζ, which are the same in any partition and any call."""


class Block(NamedTuple):
    """Part of L at some `rows`: the product of `values`, dense or sparse, and the `mixings`."""

    values: Any
    mixings: tuple[Matrix, ...]
    rows: slice | Indices = slice(None)
    keys: Keys | None = None
    """If given, `values` is part of M instead, and these name its columns."""
    normals: slice | Indices = slice(None)
    """The columns of L that it fills."""


class WeightedErrors(NamedTuple):
    shared: Matrix
    """Wᵀ·L."""
    own: list[tuple[Indices, Keys, Floats]]
    """Entries of Wᵀ·M, as rows, keys and values. Entries in the same place add up."""


@dataclass(frozen=True)
class Loadings:
    submodel: Submodel

    @cached_property
    def posterior(self) -> Posterior:
        return self.submodel.posterior.joint

    @property
    def size(self) -> int:
        """The length of ξ."""
        return int(self.posterior.params.shape[1])

    def summed(
        self, design: Design, weights: Matrix, groups: Indices, n_groups: int
    ) -> WeightedErrors:
        """The errors of Σ weight·η: for each row of `weights` in turn, a sum in each group."""
        keys, count = self._keys(design), len(weights) * n_groups
        rows = _with_new_series(self.submodel.spec.smooth_terms, design)

        def of_chunk(chunk: slice) -> WeightedErrors:
            spread = _by_group(weights[:, chunk], groups[chunk], n_groups)
            errors = WeightedErrors(np.zeros((count, self.size)), [])
            for block in self._blocks(rows, keys, chunk):
                own = spread if isinstance(block.rows, slice) else spread[:, block.rows]
                sums = own @ block.values
                if block.keys is None:
                    errors.shared[:, block.normals] += functools.reduce(
                        lambda a, b: a @ b, block.mixings, sums
                    )
                else:
                    entries = sparse.coo_array(sums)
                    errors.own.append((entries.row, block.keys[entries.col], entries.data))
            return errors

        parts = in_parallel(of_chunk, chunks(len(design.rows), _ROWS_AT_A_TIME))
        shared = functools.reduce(np.add, (part.shared for part in parts))
        return WeightedErrors(shared, [each for part in parts for each in part.own])

    def drawn(self, design: Design, shared: Matrix, own: Callable[[int], Floats]) -> Matrix:
        """The errors at each row, given columns of ξ, and an entry of ζ for each key."""
        keys, errors = self._keys(design), np.zeros((len(design.rows), shared.shape[1]))
        rows = _with_new_series(self.submodel.spec.smooth_terms, design)
        for chunk in chunks(len(errors), max(_CELLS_AT_A_TIME // shared.shape[1], 256)):
            for block in self._blocks(rows, keys, chunk):
                normals = (
                    shared[block.normals]
                    if block.keys is None
                    else np.array([*map(own, block.keys)])
                )
                mixed = functools.reduce(lambda b, a: a @ b, block.mixings[::-1], normals)
                errors[chunk][block.rows] += block.values @ mixed
        return errors

    def _keys(self, design: Design) -> dict[int, Keys]:
        terms = zip(self.submodel.spec.smooth_terms, design.rows.smooths, strict=True)
        return {
            k: _level_keys(term, columns, design)
            for k, (term, columns) in enumerate(terms)
            if isinstance(self.posterior.smooths[k], RandomUncertainty)
        }

    def _blocks(self, all_rows: Rows, keys: dict[int, Keys], chunk: slice) -> Iterator[Block]:
        rows, layout, params = all_rows[chunk], self.submodel.spec.layout, self.posterior.params
        if not len(rows):
            return
        yield Block(rows.dense.T, (params[layout.dense_columns],))
        factors = zip(rows.factors, layout.codings, layout.factor_columns, strict=True)
        for codes, coding, columns in factors:
            yield Block(
                _sparse_rows(codes, np.ones(len(rows)), len(coding)), (coding, params[columns])
            )
        for k, (smooth, own) in enumerate(zip(self.posterior.smooths, rows.smooths, strict=True)):
            if isinstance(smooth, GroupUncertainty):
                yield from _group_blocks(smooth, own, keys[k][chunk])
            elif isinstance(smooth, RandomUncertainty):
                yield from _level_blocks(smooth, own, keys[k][chunk])
            else:
                yield from self._curve_blocks(k, smooth, own)

    def _curve_blocks(
        self, position: int, smooth: CurveUncertainty, columns: SmoothColumns
    ) -> Iterator[Block]:
        levels = [(0, slice(None))] if columns.level is None else columns.by_level()
        for level, rows in levels:
            cubics, loadings = self._cubics[position][level], smooth.loadings[level]
            for block in _basis_blocks(smooth.basis, level, cubics, columns, rows):
                if (normals := smooth.normals) is None:
                    yield block._replace(mixings=(*block.mixings, loadings))
                    continue
                used = normals.used[level]
                count = int(np.searchsorted(used, normals.n_own))
                shared = (*block.mixings, loadings[:, count:])
                yield block._replace(mixings=shared, normals=used[count:])
                if count:
                    own = block.values @ functools.reduce(
                        np.dot, [*block.mixings, loadings[:, :count]]
                    )
                    keys = _BY_LEVEL + (level * normals.n_own + used[:count]).astype(np.uint64)
                    yield Block(own, (), block.rows, keys)

    @cached_property
    def _cubics(self) -> dict[int, list[Piecewise | None]]:
        return {
            k: [smooth.cubics(level) for level in range(len(smooth.loadings))]
            for k, smooth in enumerate(self.posterior.smooths)
            if isinstance(smooth, CurveUncertainty)
        }


def _basis_blocks(
    basis: TermFunction,
    level: int,
    cubics: Piecewise | None,
    columns: SmoothColumns,
    rows: slice | Indices,
) -> Iterator[Block]:
    """One level's `basis` at its `rows`. Of polynomials, many rows need only their powers of x."""
    part, curve = columns[rows], basis.curves[level]
    x = wrapped(part.x, basis.period)
    factor = np.ones(len(x[0])) if part.multiplier is None else part.multiplier
    if cubics is not None and len(factor) >= len(cubics.breaks):
        table = cubics.coefficients.reshape(-1, cubics.coefficients.shape[-1])
        yield Block(_powers([cubics.breaks], x, factor), (table,), rows)
        return
    is_many = len(x) > 1 and len(factor) >= _FEWEST_ROWS_FOR_A_SURFACE
    if is_many and isinstance(surface := curve.polynomials(), Surface | LatticeSurface):
        beyond = basis.beyond(part)
        values, table = _on_surface(surface, x, factor * ~beyond)
        yield Block(values, (table.reshape(-1, table.shape[-1]),), rows)
        rows = np.arange(len(columns.x[0]))[rows][beyond]
        x, factor = [each[beyond] for each in x], factor[beyond]
    if len(factor):
        yield Block(basis.of_level(level, stacked(x)) * factor[:, None], (), rows)


def _powers(breaks: Sequence[Floats], x: Sequence[Floats], factor: Floats) -> Any:
    """Each row's powers of its distances into its cell, up to cubes, in that cell's columns."""
    cell, powers = np.zeros(len(factor), np.intp), [factor]
    for own, values in zip(breaks, x, strict=True):
        piece = locate(values, own, fractions=False)[0]
        cell, distance = cell * len(own) + piece, values - own[piece]
        square = distance * distance
        along = (1.0, distance, square, square * distance)
        powers = [earlier * power for earlier in powers for power in along]
    count = math.prod(map(len, breaks)) * len(powers)
    columns = np.arange(count, dtype=np.int32).reshape(-1, len(powers))
    return _sparse_rows(columns.take(cell, axis=0), np.column_stack(powers), count)


def _on_surface(
    surface: Surface | LatticeSurface, x: Sequence[Floats], factor: Floats
) -> tuple[Any, Floats]:
    """A sparse matrix and a table, whose product is `factor` times the surface within its box."""
    if isinstance(surface, Surface):
        return _powers([surface.x_breaks, surface.z_breaks], x, factor), surface.patches
    weights = surface.lattice.matrix(stacked(x))
    weights.data *= np.repeat(factor, np.diff(weights.indptr))
    return weights, surface.values


def _level_blocks(smooth: RandomUncertainty, columns: SmoothColumns, keys: Keys) -> Iterator[Block]:
    """Rows with the same key have the same error, but for a multiplier."""
    codes, distinct = pd.factorize(keys)
    example = np.empty(len(distinct), np.intp)
    example[codes] = np.arange(len(codes))
    levels = columns[example]
    errors = smooth.at(SmoothColumns(levels.x, levels.level), wide=True)
    factor = np.ones(len(codes)) if columns.multiplier is None else columns.multiplier
    yield Block(_sparse_rows(codes, factor, len(distinct)), (errors.loadings,))
    if isinstance(smooth, NoiseUncertainty):  # Its errors are correlated from one time to the next.
        order = np.lexsort(levels.x[::-1])
        rows = _sparse_rows(np.argsort(order)[codes], factor, len(distinct))
        yield Block(rows @ smooth.own_root(stacked(levels[order].x)), (), keys=distinct[order])
        return
    deviations = np.sqrt(np.broadcast_to(errors.own_variance, len(distinct)))
    if deviations.any():
        yield Block(
            _sparse_rows(codes, factor * deviations[codes], len(distinct)), (), keys=distinct
        )


def _group_blocks(smooth: GroupUncertainty, columns: SmoothColumns, keys: Keys) -> Iterator[Block]:
    """A group has an entry of ζ for each of its functions."""
    design, (codes, distinct) = smooth.design(columns), pd.factorize(keys)
    yield Block(design, (smooth.loadings,))
    own = design @ smooth.own_loadings
    functions = np.arange(own.shape[1])
    named = _hashed([np.repeat(distinct, len(functions)), np.tile(functions, len(distinct))])
    places = codes[:, None] * len(functions) + functions
    yield Block(_sparse_rows(places, own, len(named)), (), keys=named)


def _with_new_series(terms: Sequence[SmoothTerm], design: Design) -> Rows:
    """The rows, with a negative number of its own for each series that was not in training."""
    smooths = list(design.rows.smooths)
    for k, term in enumerate(terms):
        groups, columns = term.predictors[0], smooths[k]
        if term.is_noise and groups.levels is not None and (columns.x[0] < 0).any():
            values = [design.columns[name].series().astype(str) for name in groups.variables]
            numbers = -1.0 - pd.factorize(_hashed([each.to_numpy(object) for each in values]))[0]
            codes = np.where(columns.x[0] < 0, numbers, columns.x[0])
            smooths[k] = SmoothColumns((codes, columns.x[1]))
    return replace(design.rows, smooths=tuple(smooths))


def _level_keys(term: SmoothTerm, columns: SmoothColumns, design: Design) -> Keys:
    """A known level is told by its number. New ones share a number, so their values tell them."""
    numbers = [*columns.x] if columns.level is None else [*columns.x, columns.level]
    keys = _hashed(numbers[-1:] if term.is_by_group else numbers)
    for predictor, codes in zip(term.predictors, columns.x, strict=True):
        if predictor.levels is not None and (new := codes < 0).any():
            values = [
                design.columns[name].series()[new].astype(str) for name in predictor.variables
            ]
            keys[new] = _hashed([keys[new], *(each.to_numpy(object) for each in values)])
    return keys ^ np.uint64(zlib.crc32(term.label.encode()))


def _hashed(columns: list[NDArray[Any]]) -> Keys:
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    return np.array(pd.util.hash_pandas_object(frame, index=False))


def _sparse_rows(columns: NDArray[Any], entries: NDArray[Any], width: int) -> Any:
    """A sparse matrix with the same number of `entries` in each row, in these `columns`."""
    starts = np.arange(0, entries.size + 1, entries.size // len(entries), dtype=np.int32)
    data = entries.ravel(), columns.ravel().astype(np.int32, copy=False), starts
    return sparse.csr_array(data, shape=(len(entries), width))


def _by_group(weights: Matrix, groups: Indices, n_groups: int) -> Any:
    """Wᵀ: each row of `weights` is spread over a row for each group."""
    if n_groups == 1:
        return weights
    sums = groups[:, None] + n_groups * np.arange(len(weights))
    return _sparse_rows(sums, weights.T, n_groups * len(weights)).T
