import itertools

import numpy as np
import pytest

from gamkit.grid.basis import CodedBasis, DenseBasis, NodeBasis, Stencil
from gamkit.grid.gram import gram
from gamkit.grid.grids import Axis, ProductGrid
from gamkit.grid.products import Weighted, cross_product, mapped

rng = np.random.default_rng(1)
ROWS = 60


def on_grid(*sizes):
    grid = ProductGrid(tuple(Axis(np.linspace(0, 1, size), exact=False) for size in sizes))
    return grid.basis(list(rng.uniform(size=(len(sizes), ROWS))))


LEVELS = rng.integers(0, 3, ROWS).astype(np.uint32)
BASES = {
    "dense": DenseBasis(rng.normal(size=(2, ROWS))),
    "factor": CodedBasis(NodeBasis(3, (Stencil(LEVELS),)), rng.normal(size=(3, 2))),
    "curve": on_grid(7),
    "large": on_grid(1500),
    "by": on_grid(5).per_level(LEVELS, 3).scaled(rng.normal(size=ROWS)),
    "scaled": on_grid(300).scaled(rng.normal(size=ROWS)),
    "surface": on_grid(4, 3),
    "large surface": on_grid(20, 17).per_level(LEVELS, 3),
    "solid": on_grid(7, 6, 8).scaled(rng.normal(size=ROWS)),
}


def written_out(basis):
    columns = np.zeros((basis.size, ROWS))
    for unit, column in zip(np.eye(basis.size), columns, strict=True):
        basis.spread(unit, column)
    return columns.T


MATRICES = {name: written_out(basis) for name, basis in BASES.items()}


@pytest.mark.parametrize("name", BASES)
def test_collect_is_the_transpose_of_spread(name):
    rows = rng.normal(size=ROWS)
    np.testing.assert_allclose(BASES[name].collect(rows), rows @ MATRICES[name], atol=1e-12)


@pytest.mark.parametrize(("left", "right"), list(itertools.product(BASES, BASES)))
def test_cross_products_are_those_of_the_matrices(left, right):
    weights = rng.uniform(size=ROWS)
    product = cross_product(BASES[left], BASES[right], weights)
    expected = MATRICES[left].T * weights @ MATRICES[right]
    assert np.abs(product - expected).max() < 1e-12


@pytest.mark.parametrize("widths", [(1, 1, 1), (40, 40, 40), (1, 60, 2)])
def test_the_gram_matrix_is_the_same_written_out_or_tabulated(widths):
    names, weights = ["dense", "factor", "curve", "by", "surface"], rng.uniform(size=ROWS)
    shapes = zip((BASES[name].size for name in names[2:]), widths, strict=True)
    maps = [None, None, *(rng.normal(size=shape) for shape in shapes)]
    blocks = zip(names, maps, strict=True)
    columns = np.hstack([MATRICES[name] if m is None else MATRICES[name] @ m for name, m in blocks])
    halves = slice(25), slice(25, None)
    pieces = [
        Weighted([BASES[name].rows(rows) for name in names], weights[rows]) for rows in halves
    ]
    whole = columns.T * weights @ columns
    np.testing.assert_allclose(gram(pieces, maps).model, whole, atol=1e-10)

    n_extras = [0, 1, *((width + 1) // 2 for width in widths)]
    ends = np.cumsum([BASES["dense"].size, BASES["factor"].size, *widths])
    extras = [np.arange(end - count, end) for end, count in zip(ends, n_extras, strict=True)]
    model = np.setdiff1d(np.arange(len(whole)), np.concatenate(extras))
    bordered = gram(pieces, maps, n_extras)
    np.testing.assert_allclose(bordered.model, whole[np.ix_(model, model)], atol=1e-10)
    border = whole[np.ix_(np.concatenate(extras), model)]
    np.testing.assert_allclose(bordered.border, border, atol=1e-10)
    for own, at in zip(bordered.extras, extras, strict=True):
        np.testing.assert_allclose(own, whole[np.ix_(at, at)], atol=1e-10)


def test_a_map_that_is_constant_on_most_levels_gives_the_plain_product():
    rng = np.random.default_rng(0)
    columns = np.kron(np.eye(40), rng.normal(size=(12, 8))) + rng.normal(size=320)
    table = rng.normal(size=(310, 480))
    np.testing.assert_allclose(mapped(table, columns), table @ columns, atol=1e-10)
