import numpy as np
import pandas as pd
import pytest

from gamkit import gam
from gamkit.inference import variance

FORMULAS = [
    "s(x) + s(z)",
    "s(x, 25) + lo(z) + g + I(u + 1e6)",
    "s(x, period=3) + s(z, kind='bin', bins=8) + s(u, kind='pspline')",
    "s(x, kind='bspline', degree=1, df=9) + s(z, 20) + s(u, 1, by=x) + re(g)",
    "lo(I(x + u / 77), span=0.2) + s(I(z + u / 77), kind='kernel', bandwidth=0.6)",
    "0 + s(x) + s(z, shape='increasing')",
]


def sample(n, spread, seed):
    rng = np.random.default_rng(seed)
    x, z, u = np.round(rng.uniform(-spread, spread, (3, n)), 2 if seed else 1)
    y = np.sin(2 * x) + np.tanh(2 * z) + rng.normal(0, 0.2, n)
    return pd.DataFrame({"x": x, "z": z, "u": u, "g": rng.choice(list("ab"), n), "y": y})


@pytest.mark.filterwarnings("ignore::gamkit.errors.ExtrapolationWarning")
@pytest.mark.parametrize("extrapolate", ["linear", "constant"])
@pytest.mark.parametrize("terms", FORMULAS)
def test_many_rows_get_the_errors_that_a_few_do(terms, extrapolate, monkeypatch):
    tabulated, squared_lengths = [], variance.squared_lengths
    monkeypatch.setattr(
        variance, "squared_lengths", lambda each: tabulated.append(each) or squared_lengths(each)
    )
    fit = gam(f"y ~ {terms}", sample(2000, 3, seed=0))
    new = sample(300_000 if "kernel" in terms else 30_000, 4, seed=1)
    many = fit.get_prediction(new, extrapolate=extrapolate).se_mean
    assert len(tabulated) == 1
    few = fit.get_prediction(new[:500], extrapolate=extrapolate).se_mean
    assert len(tabulated) == 1
    np.testing.assert_allclose(many[:500], few, rtol=1e-8)
