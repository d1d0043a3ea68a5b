import numpy as np
import pandas as pd
import pytest

from gamkit import gam
from gamkit.inference.quadratic_forms import score_pvalues
from tests.simulated import additive_frame

DATA = additive_frame(600).assign(line=lambda d: d.y + d.v)


@pytest.mark.parametrize("kind", ["spline", "loess", "bin", "pspline"])
def test_the_two_tests_tell_flat_straight_and_curved_apart(kind):
    terms = f"s(x, kind='{kind}') + s(v, kind='{kind}') + s(w, kind='{kind}')"
    table = gam(f"line ~ {terms} + np.log(z) + g", DATA).smooth_table()
    assert (table.pvalue < 1e-6).tolist() == [True, True, False]
    assert (table.pvalue_nonlinear < 1e-3).tolist() == [True, False, False]


def test_a_fast_oscillation_is_detected():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 3000)
    data = pd.DataFrame({"x": x, "y": np.sin(60 * np.pi * x) + rng.normal(size=3000)})
    assert gam("y ~ s(x)", data).smooth_table().pvalue_nonlinear.iloc[0] < 1e-10


def test_the_null_distribution_matches_a_simulated_one():
    rng = np.random.default_rng(0)
    sizes = 1 / np.arange(1, 13)
    statistics = (rng.normal(size=(200_000, 12)) * sizes) ** 2 @ np.ones(12)
    for level in (0.05, 0.01):
        scores = np.sqrt(np.quantile(statistics, 1 - level)) * np.eye(12)[0]
        assert score_pvalues(scores, np.eye(12), sizes[None], np.inf) == pytest.approx(
            level, rel=0.1
        )


def test_each_level_is_tested_as_if_it_were_fitted_alone():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.random(900), "g": np.repeat(["flat", "line", "wave"], 300)})
    signal = np.select([data.g == "line", data.g == "wave"], [data.x, np.sin(6 * data.x)])
    data["y"] = rng.poisson(np.exp(1 + 0.3 * signal))
    fit = gam("y ~ g + s(x, by=g)", data, "poisson", exact=True)
    levels = fit.level_table().loc["s(x, by=g)"]
    assert levels.edf.sum() == pytest.approx(fit.edf.iloc[0])
    for level, rows in data.groupby("g"):
        alone = gam("y ~ s(x)", rows, "poisson").smooth_table().iloc[0]
        assert levels.edf[level] == pytest.approx(alone.edf, abs=0.3)
        for column in ("pvalue", "pvalue_nonlinear"):
            expected = pytest.approx(np.log(alone[column]), rel=0.1, abs=0.1)
            assert np.log(levels[column][level]) == expected
    assert "- g = wave" in str(fit.summary())
