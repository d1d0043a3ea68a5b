import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from gamkit.grid.grids import Axis, ProductGrid, ScatteredGrid, locate
from gamkit.grid.histogram import Histogram, histograms
from gamkit.grid.partitions import InMemory

rng = np.random.default_rng(0)
DESIGNS = {
    "uniform": rng.uniform(size=50_000),
    "lognormal": rng.lognormal(0, 2, 50_000),
    "outlier": np.append(rng.normal(size=49_999), 1e9),
    "zero-inflated": rng.exponential(size=50_000) * rng.binomial(1, 0.3, 50_000),
}


def binned(*pieces):
    return histograms(InMemory([[x] for x in pieces]), sum(map(len, pieces)), [False])[0]


@pytest.mark.parametrize("name", DESIGNS)
def test_locate_agrees_with_a_sorted_search(name):
    x = DESIGNS[name]
    nodes = np.unique(np.quantile(x, np.linspace(0, 1, 200)))
    index, fraction = locate(x, nodes)
    np.testing.assert_array_equal(index, np.searchsorted(nodes, x, "right") - 1)
    np.testing.assert_allclose(index + fraction, np.interp(x, nodes, np.arange(len(nodes))), 1e-6)


def test_locate_stays_in_range_whatever_it_is_given():
    index, _ = locate(np.array([np.nan, -np.inf, np.inf, -1e300, 1e300]), np.arange(4.0))
    assert index.tolist() == [0, 0, 3, 0, 3]


@pytest.mark.parametrize("name", DESIGNS)
def test_the_histogram_is_free_of_row_order_and_partitions(name):
    x = DESIGNS[name]
    whole, parts = binned(x), binned(np.sort(x)[:777], x[:0], np.sort(x)[777:])
    np.testing.assert_array_equal(whole.values, parts.values)
    np.testing.assert_array_equal(whole.counts, parts.counts)
    assert whole.counts.sum() == len(x)


def test_few_values_are_all_found_however_close_or_rare():
    x = np.append(rng.integers(0, 100, 40_000), [50 + 1e-9, 1e7])
    found = binned(x)
    assert found.complete
    np.testing.assert_array_equal(found.values, np.unique(x))


def test_quantiles_are_numpys():
    x, shares = rng.integers(0, 20, 101).astype(float), np.linspace(0, 1, 17)
    np.testing.assert_allclose(Histogram.of(x).quantile(shares), np.quantile(x, shares))


@pytest.mark.parametrize("name", DESIGNS)
def test_no_cell_holds_many_rows_or_much_of_the_range(name):
    x = DESIGNS[name]
    nodes = Axis.over(binned(x), 200).nodes
    index, fraction = locate(x, nodes)
    assert np.bincount(index[fraction > 0]).max() < len(x) / 40
    assert np.diff(nodes).max() < np.ptp(x) / 50


def test_a_product_grid_interpolates_multilinearly():
    axes = [np.sort(rng.uniform(size=size)) for size in (4, 5, 6)]
    x = [np.append(rng.uniform(nodes[0], nodes[-1], 99), nodes[-1]) for nodes in axes]
    grid = ProductGrid(tuple(Axis(nodes, exact=False) for nodes in axes))
    values, spread = rng.normal(size=grid.shape), np.zeros(100)
    grid.basis(x).spread(values.ravel(), spread)
    expected = RegularGridInterpolator(axes, values)(np.column_stack(x))
    np.testing.assert_allclose(spread, expected, atol=1e-6)


def test_a_scattered_grid_puts_each_row_on_its_own_point():
    x = rng.integers(0, 5, (200, 3)).astype(float)
    grid = ScatteredGrid(np.unique(x, axis=0))
    np.testing.assert_array_equal(grid.basis(list(x.T)).sparse() @ grid.points, x)
