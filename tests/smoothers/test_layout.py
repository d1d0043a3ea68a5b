import numpy as np
import pytest

from gamkit import smooth
from gamkit.grid.histogram import histograms
from gamkit.grid.partitions import InMemory
from gamkit.smoothers import RunningMean, SmoothingSpline
from gamkit.smoothers.layout import lay_out


@pytest.mark.parametrize(("rows_per_value", "exact"), [(100, True), (30, False)])
def test_heavily_tied_values_are_the_nodes_from_the_start(rows_per_value, exact):
    x = np.tile(np.arange(1000.0), rows_per_value)
    (layout,) = lay_out([SmoothingSpline()], ["x"], InMemory([[[x]]]), [1], len(x), exact=False)
    assert layout.grid.exact is exact


def test_knots_can_be_placed_more_finely_than_the_histogram_is_binned():
    x = np.random.default_rng(0).random(200_000)
    (histogram,) = histograms(InMemory([[x]]), len(x), [False])
    shares = np.linspace(0, 1, 501)
    assert np.abs(histogram.quantile(shares) - np.quantile(x, shares)).mean() < 0.05 / 2048


@pytest.mark.parametrize("kind", ["bin", "running_mean", "running_line", "nadaraya_watson"])
@pytest.mark.parametrize(("cycles", "noise"), [(1, 1.0), (8, 0.02)])
def test_rounding_many_values_loses_no_accuracy(kind, cycles, noise):
    rng = np.random.default_rng(0)
    x = rng.random(12_000)
    truth = np.sin(2 * np.pi * cycles * x)
    y = rng.normal(truth, noise)
    rounded, exact = (smooth(x, y, kind, exact=exact).fittedvalues for exact in (False, True))
    assert np.std(rounded - truth) < 1.1 * np.std(exact - truth)


def test_bins_of_rounded_values_hold_the_means_of_their_own_rows():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=12_000)
    y = rng.normal(np.log(x))
    curve = smooth(x, y, "bin")
    bins = np.digitize(x, curve.cuts)
    assert curve.fittedvalues == pytest.approx((np.bincount(bins, y) / np.bincount(bins))[bins])


def test_a_given_smoothness_is_never_rounded():
    x = np.random.default_rng(0).random(12_000)
    smoothers, data = [RunningMean(), RunningMean(k=50)], InMemory([[[x], [x]]])
    automatic, given = lay_out(smoothers, ["a", "b"], data, [1, 1], len(x), exact=False)
    assert len(automatic.grid.points) < 5000
    assert len(given.grid.points) == len(x)
