import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamkit import gam


class Cubic:
    """Least squares, which notes the size of each call and refuses too few rows."""

    def __init__(self, least_rows):
        self.least_rows, self.sizes = least_rows, []

    def fit(self, x, y, weights):
        self.sizes.append(len(x))
        if len(x) < self.least_rows:
            raise ValueError("too few rows")
        curve = np.polynomial.Polynomial.fit(x, y, 3, w=np.sqrt(weights))
        curve.df = 3
        return curve


@pytest.mark.parametrize(("least_rows", "trials_on_all_rows"), [(0, 0), (25_000, 4)])
def test_many_rows_are_fitted_once_a_sweep(least_rows, trials_on_all_rows):
    random, cubic = np.random.default_rng(0), Cubic(least_rows)
    x = random.random(30_000)
    y = np.sin(4 * x) + random.normal(size=len(x))
    fit = gam("y ~ s(x, kind=cubic)", {"x": x, "y": y})
    assert_allclose(fit.fittedvalues, np.polyval(np.polyfit(x, y, 3), x), atol=1e-8)
    assert 0 < cubic.sizes.count(len(x)) <= sum(fit.fit_history["sweeps"]) + trials_on_all_rows
