import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamkit import smooth
from gamkit.errors import GamError
from gamkit.smoothers import KernelRegression
from gamkit.smoothers.local.kernels import KERNELS

SHAPES = {
    "epanechnikov": lambda u: np.maximum(1 - u**2, 0),
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "tricube": lambda u: np.maximum(1 - abs(u) ** 3, 0) ** 3,
    "biweight": lambda u: np.maximum(1 - u**2, 0) ** 2,
    "triangular": lambda u: np.maximum(1 - abs(u), 0),
    "uniform": lambda u: 1.0 * (abs(u) <= 1),
}
AT = np.linspace(0.05, 0.95, 7)


def sample(n):
    rng = np.random.default_rng(0)
    x = rng.random(n)
    return x, np.sin(2 * np.pi * x) + rng.normal(0, 0.3, n), rng.uniform(0.5, 2, n)


def by_definition(offsets, y, weights, degree, order=0):
    coefficients = np.polyfit(offsets, y, degree, w=np.sqrt(weights))[::-1]
    return math.factorial(order) * coefficients[order]


@pytest.mark.parametrize("name", SHAPES)
def test_each_kernel_is_a_density(name):
    u = np.linspace(-9, 9, 180_001)
    assert np.trapezoid(KERNELS[name](u), u) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize(("name", "n"), [*((name, 150) for name in SHAPES), ("uniform", 4000)])
def test_values_and_derivatives_are_those_of_weighted_least_squares(name, n, degree):
    x, y, w = sample(n)
    curve = KernelRegression(bandwidth=0.2, kernel=name, degree=degree).fit(x, y, w)
    for order in range(min(degree, 2) + 1):
        expected = [
            by_definition(x - at, y, w * SHAPES[name]((x - at) / 0.2), degree, order) for at in AT
        ]
        assert_allclose(curve(AT, order), expected, atol=1e-7)


def test_the_bandwidth_may_vary_and_distance_may_be_circular():
    x, y, w = sample(150)
    curve = KernelRegression(bandwidth=lambda at: 0.1 + at / 5, period=1.0).fit(x, y, w)
    for at in AT:
        offsets = (x - at + 0.5) % 1 - 0.5
        weights = w * SHAPES["epanechnikov"](offsets / (0.1 + at / 5))
        assert curve([at])[0] == pytest.approx(by_definition(offsets, y, weights, 1), abs=1e-7)


@pytest.mark.parametrize("degree", [0, 1])
def test_an_empty_window_is_bridged_by_a_line(degree):
    x, y = np.array([0, 0.1, 0.2, 5, 5.1]), np.array([0, 3, 1, 2, 7.0])
    curve = KernelRegression(bandwidth=0.15, degree=degree).fit(x, y)
    assert_allclose(curve([1.4, 2.6]), [1.25, 1.5])


def test_cross_validation_comes_near_the_least_leave_one_out_error():
    x, y, _ = sample(60)

    def error(bandwidth):
        weights = SHAPES["gaussian"]((x - x[:, None]) / bandwidth) * (1 - np.eye(60))
        return sum((y[i] - by_definition(x - x[i], y, weights[i], 1)) ** 2 for i in range(60))

    chosen = smooth(x, y, "kernel", kernel="gaussian", criterion="cv").bandwidth
    assert error(chosen) < 1.005 * min(map(error, np.geomspace(0.02, 0.3, 20)))


def test_support_must_hold_the_data():
    x, y, _ = sample(30)
    with pytest.raises(GamError, match="outside support"):
        KernelRegression(bandwidth=0.3, support=(0.5, 2)).fit(x, y)
