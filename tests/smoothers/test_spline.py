from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

from gamkit import smooth


def sample(n, seed=0):
    random = np.random.default_rng(seed)
    x = np.sort(np.arange(n) + random.uniform(0, 0.7, n)) / n
    return x, np.sin(6 * x) + random.normal(0, 0.3, n), random.uniform(0.5, 2, n)


def reinsch_in_fractions(x, y, weights, lam):
    """The values at the knots, without rounding: solve (R + lam·QᵀW⁻¹Q)γ = Qᵀy."""
    x, y, weights = (np.array([Fraction(v) for v in each]) for each in (x, y, weights))
    gaps, size = np.diff(x), len(x) - 2
    q, r = np.full((size + 2, size), Fraction()), np.full((size + 1, size + 1), Fraction())
    for j in range(size):
        q[j : j + 3, j] = 1 / gaps[j], -1 / gaps[j] - 1 / gaps[j + 1], 1 / gaps[j + 1]
        r[j, j] = (gaps[j] + gaps[j + 1]) / 3
        r[j, j + 1] = r[j + 1, j] = gaps[j + 1] / 6
    pull = Fraction(lam) * q / weights[:, None]
    system = np.column_stack([r[:size, :size] + q.T @ pull, q.T @ y])
    for j in range(size):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return (y - pull @ system[:, -1]).astype(float)


@pytest.mark.parametrize("lam", [1e-12, 1e-8, 1e-4, 1e-1, 10])
@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_the_spline_and_its_derivatives_are_scipys(lam, derivative):
    x, y, weights = sample(40)
    at = np.linspace(x[0], x[-1], 101)
    expected = make_smoothing_spline(x, y, weights, lam)(at, derivative)
    found = smooth(x, y, weights=weights, lam=lam, exact=True)(at, derivative)
    assert_allclose(found, expected, rtol=0, atol=1e-7 * max(np.abs(expected).max(), 1))


@pytest.mark.parametrize("lam", 10.0 ** np.arange(-12, 17, 4))
@pytest.mark.parametrize("close", [[6, 7], [1, 6, 7, 11]])
def test_knots_that_nearly_coincide_cost_no_accuracy_at_any_penalty(lam, close):
    # SciPy's own equations break down here, so the reference is in rational arithmetic.
    x, y, weights = sample(12)
    for knot in close:
        x[knot] = x[knot - 1] + 1e-12
    found = smooth(x, y, weights=weights, lam=lam, exact=True).fittedvalues
    assert_allclose(found, reinsch_in_fractions(x, y, weights, lam), rtol=0, atol=1e-7)


@pytest.mark.parametrize("lam", [1e-8, 1e-4, 1])
def test_rows_a_hair_apart_fit_as_scipy_fits_their_mean(lam):
    x, y, weights = sample(40)
    both = np.concatenate([x, x + 1e-12]), np.concatenate([y - 0.2, y + 0.2])
    curve = smooth(*both, weights=np.tile(weights / 2, 2), lam=lam, exact=True)
    assert_allclose(curve(x), make_smoothing_spline(x, y, weights, lam)(x), rtol=0, atol=1e-7)


def test_a_huge_penalty_gives_the_least_squares_line():
    x, y, weights = sample(200)
    curve = smooth(x, y, weights=weights, lam=1e16)
    assert_allclose(curve(x), np.polyval(np.polyfit(x, y, 1, w=np.sqrt(weights)), x), atol=1e-9)
    assert curve.df == pytest.approx(1)


def test_the_means_of_many_precise_rows_are_met():
    x = np.repeat(np.arange(12.0), 200)
    truth = np.random.default_rng(1).normal(size=12).repeat(200)
    y = truth + np.tile([-1e-3, 1e-3], len(x) // 2)
    assert_allclose(smooth(x, y).fittedvalues, truth, atol=1e-5)
