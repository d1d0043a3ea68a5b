import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from gamkit import smooth
from gamkit.errors import GamError
from gamkit.smoothers import CyclicSpline
from tests.smoothers.node_designs import hat_matrix, weighted_sample


def periodic_smoother(x, weights, lam, period):
    """The interpolating periodic splines of the unit vectors, and the smoother matrix."""
    unit, knots = np.eye(len(x)), np.append(x, x[0] + period)
    splines = CubicSpline(knots, np.vstack([unit, unit[0]]), bc_type="periodic")
    gaps, penalty = np.diff(knots), 0
    for gauss_point in 0.5 - 12**-0.5, 0.5 + 12**-0.5:
        second = splines(x + gauss_point * gaps, 2)
        penalty = penalty + (second.T * gaps / 2) @ second
    return splines, hat_matrix(unit, weights, lam * penalty)


@pytest.mark.parametrize("lam", [1e-3, 0.5, 100])
@pytest.mark.parametrize("n", [2, 3, 40])
def test_equals_the_periodic_smoothing_spline_all_round_the_cycle(lam, n):
    x, y, weights = weighted_sample(n)
    splines, hat = periodic_smoother(x + 1, weights, lam, 12)
    curve, new = CyclicSpline(period=12, lam=lam).fit(x + 1, y, weights), np.linspace(-12, 24, 101)
    for derivative in range(3):
        expected = splines(new, derivative) @ hat @ y
        np.testing.assert_allclose(curve(new, derivative), expected, atol=1e-6)
    assert curve.df == pytest.approx(np.trace(hat) - 1, abs=1e-6)


def test_the_knots_do_not_bind():
    x, y, weights = weighted_sample(250)
    curve = CyclicSpline(period=10, lam=0.1).fit(x, y, weights)
    np.testing.assert_allclose(curve(x), periodic_smoother(x, weights, 0.1, 10)[1] @ y, atol=2e-3)


def test_values_either_side_of_the_join_are_one_point():
    x = np.tile([0, 3, 6, 9, 12 - 1e-10], 4)
    curve = CyclicSpline(period=12, lam=1e-9).fit(x, np.tile([1.0, 5, 6, 7, 3], 4))
    np.testing.assert_allclose(curve(x[:5]), [2, 5, 6, 7, 2], atol=1e-6)


def test_no_df_gives_the_mean():
    x, y, weights = weighted_sample()
    curve = CyclicSpline(period=10, df=0).fit(x, y, weights)
    np.testing.assert_allclose(curve(x), np.average(y, weights=weights), atol=1e-3)


def test_the_period_must_be_positive():
    with pytest.raises(GamError, match="period"):
        CyclicSpline(period=0)


def test_a_rough_cycle_gets_the_knots_that_it_needs():
    random = np.random.default_rng(3)
    x = random.random(3000)
    wave = np.sin(2 * np.pi * 20 * x)
    y = wave + random.normal(0, 0.5, len(x))
    cyclic, plain = smooth(x, y, period=1), smooth(x, y)
    assert cyclic.df > 110
    assert np.std(cyclic.fittedvalues - wave) < 1.02 * np.std(plain.fittedvalues - wave)
