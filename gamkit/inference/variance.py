"""The variance of the additive predictor at new rows: the squared length of their loadings."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.grid.threads import chunks, in_parallel
from gamkit.inference.pair_tables import Summand, squared_lengths
from gamkit.inference.posterior import CurveUncertainty, Posterior
from gamkit.smoothers.layout import wrapped
from gamkit.terms.rows import ParametricLayout, Rows, SmoothColumns
from gamkit.terms.uncertainty import Errors, RandomUncertainty

_CELLS_AT_A_TIME = 2**19
_COLUMNS_AT_A_TIME = 64
_FEWEST_ROWS_TO_TABULATE = 10_000
_ROWS_PER_TABULATION = 2**19
_MOST_PIECES_TO_TABULATE = 600


def predictor_variance(
    posterior: Posterior, layout: ParametricLayout, rows: Rows, *, hold: bool = False
) -> Floats:
    """Of η at each row.

    Writing a row's loadings out costs the square of their number. So with many rows, what the
    plain curves have beyond the other terms' span is left to `pair_tables`.
    """
    smooths = list(posterior.smooths)
    terms = enumerate(zip(smooths, rows.smooths, strict=True))
    cubics = {k: found for k, term in terms if (found := _as_cubics(*term, hold=hold))}
    span = posterior.span(without=cubics) if cubics else None
    if span is None or span.shape[1] > max(len(each.loadings) for each in cubics.values()):
        return _written_out(posterior.compact, layout, rows, hold)
    variance, beyond = np.zeros(len(rows)), []
    for k, cubic in cubics.items():
        smooth, within = smooths[k], cubic.loadings @ span
        assert isinstance(smooth, CurveUncertainty)
        if smooth.bias is not None:
            variance += smooth.bias(rows.smooths[k], hold=hold) ** 2
        curves = replace(cubic.curves, coefficients=cubic.curves.coefficients @ within)
        basis = replace(smooth.basis, curves=(curves,), bounded=False)
        smooths[k] = CurveUncertainty(basis, (span.T,), (np.ones(span.shape[1]),))
        beyond.append(cubic._replace(loadings=cubic.loadings - within @ span.T))
    for start in range(0, len(rows), _ROWS_PER_TABULATION):
        chunk = slice(start, start + _ROWS_PER_TABULATION)
        variance[chunk] += squared_lengths([each._replace(x=each.x[chunk]) for each in beyond])
    rest = Posterior(posterior.params, tuple(smooths)).rotated(span)
    return variance + _written_out(rest, layout, rows, hold)


def _as_cubics(
    smooth: CurveUncertainty | RandomUncertainty, columns: SmoothColumns, *, hold: bool
) -> Summand | None:
    """A plain curve's errors but for its bias, if its pieces are few beside the rows."""
    n_rows, is_plain = len(columns.x[0]), columns.level is None and columns.multiplier is None
    is_suited = is_plain and len(columns.x) == 1 and n_rows >= _FEWEST_ROWS_TO_TABULATE
    if not (is_suited and isinstance(smooth, CurveUncertainty)):
        return None
    basis, loadings = smooth.basis, smooth.pointwise[0][: None if smooth.bias is None else -1]
    curves = smooth.cubics(hold=hold)
    most = min(math.sqrt(n_rows * len(loadings) / 50), _MOST_PIECES_TO_TABULATE)
    if curves is None or len(curves.breaks) > most:
        return None
    (x,) = wrapped(columns.x, basis.period)
    used = replace(curves, coefficients=curves.coefficients[..., : len(loadings)])
    return Summand(used, loadings, x)


def _written_out(posterior: Posterior, layout: ParametricLayout, rows: Rows, hold: bool) -> Floats:
    loadings_of = row_loadings(posterior, layout, hold)

    def of_chunk(chunk: slice | Indices) -> Floats:
        loadings, independent = loadings_of(rows[chunk])
        return np.asarray(np.einsum("ij,ij->i", loadings, loadings) + independent)

    step = max(_CELLS_AT_A_TIME // (posterior.params.shape[1] + len(posterior.smooths) + 1), 256)
    terms = zip(posterior.smooths, rows.smooths, strict=True)
    levels = [
        own.level for each, own in terms if isinstance(each, CurveUncertainty) and each.normals
    ]
    if not levels:
        return np.concatenate(in_parallel(of_chunk, chunks(len(rows), step)))
    # Each of many levels should be met in only one chunk.
    order, variance = np.lexsort(np.array(levels)), np.empty(len(rows))
    parts = in_parallel(of_chunk, [order[chunk] for chunk in chunks(len(rows), step)])
    variance[order] = np.concatenate(parts)
    return variance


def row_loadings(
    posterior: Posterior, layout: ParametricLayout, hold: bool
) -> Callable[[Rows], tuple[Matrix, Floats | float]]:
    """Gives some rows' loadings, and the variance of their η that is independent of those."""
    factors = zip(layout.codings, layout.factor_columns, strict=True)
    by_cell = [coding @ posterior.params[columns] for coding, columns in factors]

    def of_rows(part: Rows) -> tuple[Matrix, Floats | float]:
        cells = zip(by_cell, part.factors, strict=True)
        terms = zip(posterior.smooths, part.smooths, strict=True)
        errors = [
            Errors([part.dense.T], posterior.params[layout.dense_columns]),
            *(Errors([loadings[codes]], None) for loadings, codes in cells),
            *(smooth.at(columns, hold=hold) for smooth, columns in terms),
        ]
        return _summed(errors), sum(each.own_variance for each in errors)

    return of_rows


def _summed(errors: Sequence[Errors]) -> Matrix:
    """The loadings of the sum. One product serves all terms, and skips the mixing's empty half."""
    mixed = [(each.values, each.mixing) for each in errors if each.mixing is not None]
    values = np.hstack([block for blocks, _ in mixed for block in blocks])
    mixing = np.vstack([mixing for _, mixing in mixed])
    sizes = np.abs(mixing)
    is_used = sizes > 1e-14 * sizes.max(axis=1, keepdims=True, initial=0)
    loadings = np.empty((len(values), mixing.shape[1]))
    for start in range(0, mixing.shape[1], _COLUMNS_AT_A_TIME):
        columns = slice(start, start + _COLUMNS_AT_A_TIME)
        first = np.flatnonzero(is_used[:, columns].any(axis=1)).min(initial=len(mixing))
        np.matmul(values[:, first:], mixing[first:, columns], out=loadings[:, columns])
    for each in errors:
        if each.mixing is None:
            loadings += each.loadings
    return loadings
