import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamkit import smooth
from gamkit.errors import GamError
from gamkit.smoothers import BinSmoother
from gamkit.testing import check_smoother


def sample(n=103):
    random = np.random.default_rng(0)
    x = random.lognormal(size=n)
    return x, np.log(x) + random.normal(size=n), random.uniform(0.5, 2, n)


def bin_weights(x, weights, cuts, at):
    together = (np.digitize(at, cuts)[:, None] == np.digitize(x, cuts)) * weights
    return together / together.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("options", [{}, {"bins": 6}, {"df": 3}])
def test_it_keeps_the_contract(options):
    check_smoother(BinSmoother(**options), unit_free=True)


def test_given_cuts_give_weighted_means_in_bins_closed_on_the_left():
    x, y, weights = sample()
    x[:5] = 1.0
    at = np.array([0.01, 0.5, 0.99, 1.0, 2.5, 100])
    curve = smooth(x, y, "bin", weights=weights, cuts=[2, 0.5, 1, np.inf])
    expected = bin_weights(x, weights, [0.5, 1, 2], at)
    assert_allclose(curve(at[1:-1]), expected[1:-1] @ y)
    assert_allclose(curve.effective_kernel(at[1:-1]), expected[1:-1])
    assert_allclose(curve.se(at[1:-1]) ** 2, curve.scale * (expected[1:-1] ** 2 @ (1 / weights)))
    assert_allclose(BinSmoother(cuts=[0.5, 1, 2]).fit(x, y, weights)(at), expected @ y)
    assert (curve.df, curve.bins) == (3, 4)


def test_a_number_of_bins_cuts_at_the_quantiles():
    x, y, weights = sample()
    cuts = np.quantile(x, np.arange(1, 7) / 7)
    fitted = smooth(x, y, "bin", weights=weights, bins=7).fittedvalues
    assert_allclose(fitted, bin_weights(x, weights, cuts, x) @ y)


def test_a_heavy_tie_takes_one_bin_and_the_other_rows_share_the_rest():
    x = np.concatenate([np.zeros(900), np.arange(1.0, 101)])
    sizes = np.unique(smooth(x, x, "bin", bins=5).fittedvalues, return_counts=True)[1]
    assert sizes.tolist() == [900, 25, 25, 25, 25]


def test_empty_bins_are_shared_between_their_neighbours():
    curve = smooth([0, 1, 9, 10], [1, 3, 10, 20], "bin", cuts=[-5, 2, 4, 8, 50])
    assert_allclose(curve([3, 4.9, 5.1, 7]), [2, 2, 15, 15])
    assert curve.df == 1


def test_the_data_choose_few_bins_for_noise_and_many_for_a_fast_wave():
    random = np.random.default_rng(1)
    x, noise = random.random(20_000), random.normal(size=20_000)
    assert smooth(x, noise, "bin").bins <= 2
    wave = np.sin(60 * x)
    assert np.std(smooth(x, wave + noise, "bin").fittedvalues - wave) < 0.16


def test_it_has_no_derivative():
    with pytest.raises(GamError, match="no derivative"):
        smooth(*sample()[:2], "bin")([1.0], derivative=1)


@pytest.mark.parametrize(
    "options",
    [{"bins": 0}, {"bins": 2.5}, {"bins": 2, "cuts": [1]}, {"cuts": ["a"]}, {"cuts": [np.nan]}],
)
def test_bad_options_are_named(options):
    with pytest.raises(GamError, match=r"bins|cut"):
        BinSmoother(**options)
