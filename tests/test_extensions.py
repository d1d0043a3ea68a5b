"""A new kind of term, or a new smoother, needs one file and one line in a registry."""

import pickle

import dask.dataframe as dd
import duckdb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import gamkit
from gamkit import gam
from gamkit.smoothers.registry import BUILT_IN
from gamkit.terms.registry import KINDS

TITLES = {
    "walk(g)": "random walk",
    "square(x, by=g)": "random squares",
    "s(x, kind='polynomial')": "polynomial",
}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(KINDS, "walk", "tests.extensions.Walk")
    monkeypatch.setitem(KINDS, "square", "tests.extensions.Squares")
    monkeypatch.setitem(BUILT_IN, "polynomial", "tests.extensions.Polynomial")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    g, x = rng.integers(12, size=240), rng.uniform(-1, 1, 240)
    y = rng.normal(size=12).cumsum()[g] / 2 + rng.normal(2, size=12)[g] * x**2
    return pd.DataFrame({"g": g, "x": x, "z": rng.normal(size=240), "y": rng.normal(y, 0.5)})


@pytest.mark.parametrize("term", ["walk(g)", "square(x, by=g)"])
def test_a_new_random_term_is_fitted_by_reml(data, term):
    g, x, y = data[["g", "x", "y"]].to_numpy().T
    steps, squares = g[:, None] >= np.arange(12), (g[:, None] == np.arange(12)) * x[:, None] ** 2
    design, df = 1.0 * steps if term == "walk(g)" else squares, len(y) - 1

    def reml(log_ratio):
        variance = np.eye(len(y)) + np.exp(log_ratio) * design @ design.T
        inverse = np.linalg.inv(variance)
        residuals = inverse @ (y - inverse.sum(axis=0) @ y / inverse.sum())
        value = df * np.log(y @ residuals) + np.linalg.slogdet(variance)[1] + np.log(inverse.sum())
        return value, residuals

    log_ratio = minimize_scalar(lambda at: reml(at)[0], bounds=(-5, 5)).x
    residuals, fit = reml(log_ratio)[1], gam(f"y ~ {term}", data)
    assert_allclose(fit.fittedvalues, y - residuals, atol=1e-3)
    deviation = np.sqrt(np.exp(log_ratio) * (y @ residuals) / df)
    assert fit.variance_components()["estimate"][0] == pytest.approx(deviation, rel=2e-3)


def test_a_new_smoother_has_its_smoothness_chosen(data):
    fit = gam("y ~ s(x, kind='polynomial') + re(g)", data)
    assert fit.smooth_table()["smoothness"].iloc[0] == 2
    assert_allclose(fit.fittedvalues, gam("y ~ x + I(x**2) + re(g)", data).fittedvalues, atol=0.01)


@pytest.mark.parametrize("term", TITLES)
def test_everything_else_works_without_more_code(data, term, tmp_path):
    fit = gam(f"y ~ z + {term}", data)
    assert TITLES[term] in str(fit.summary())
    plt.close(np.ravel(fit.plot())[0].figure)
    expected = fit.get_prediction(data).summary_frame()
    draws = fit.draws(data, n=2000, seed=0)
    assert ((draws.mean(axis=1) - expected["mean"]).abs() < 0.15 * expected["mean_se"]).all()
    # The draws of an automatic curve are Bayesian, and so wider than its pointwise band.
    assert (draws.std(axis=1) / expected["mean_se"]).between(0.85, 1.5).all()
    assert fit.partial_effect(term)["se"].max() > 0
    fit.save(tmp_path / "fit.gam")
    for copy in (gamkit.load(tmp_path / "fit.gam"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.get_prediction(data).summary_frame(), expected)
    in_sql = duckdb.sql(f"SELECT {fit.to_sql('duckdb')} FROM data").fetchnumpy()
    assert_allclose(*in_sql.values(), expected["mean"])
    in_parts = gam(f"y ~ z + {term}", dd.from_pandas(data, npartitions=2))
    assert_allclose(in_parts.predict(data), expected["mean"], atol=1e-3)
    gaps = data.assign(g=data["g"].mask(data.index < 9), x=data["x"].mask(data.index > 230))
    assert gam(f"y ~ z + {term}", gaps, missing="level").nobs == len(data)
