"""Long-tailed predictors, smoothness that varies along x, and fits that must not run away."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special

import gamkit
from gamkit import gam, smooth
from gamkit.grid.histogram import Histogram
from gamkit.grid.warp import warp_for
from gamkit.smoothers.chain import Chain

pytestmark = pytest.mark.filterwarnings("ignore::gamkit.ExtrapolationWarning")


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def lognormal(seed=0, n=800):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 2, n)
    return pd.DataFrame({"x": x, "y": np.tanh(np.log(x)) + rng.normal(0, 0.3, n)})


def is_warped(fit):
    return "compressed scale" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("n", [40, 300, 50_000])
def test_only_long_tails_are_compressed(n):
    rng = np.random.default_rng(n)
    for x in rng.normal(size=n), rng.uniform(size=n), np.arange(n) % 12.0:
        assert warp_for(Histogram.of(x)) is None
    x = rng.lognormal(0, 1.5, n)
    warp, mirrored = warp_for(Histogram.of(x)), warp_for(Histogram.of(7 - 1000 * x))
    assert mirrored(7 - 1000 * x) == pytest.approx(-warp(x), abs=1e-6)


@pytest.mark.parametrize("term", ["s", "lo"])
def test_a_lognormal_predictor_is_fitted_as_well_as_its_logarithm(term):
    data, new = lognormal(), lognormal(1, 3000)
    plain, logged = (gam(f"y ~ {term}({x})", data) for x in ("x", "log(x)"))
    errors = [rms(fit.predict(new) - np.tanh(np.log(new.x))) for fit in (plain, logged)]
    assert errors[0] < 1.4 * errors[1]
    assert is_warped(plain)
    assert plain.predict({"x": [1000 * data.x.max()]}).iloc[0] == pytest.approx(1, abs=1.5)


@pytest.mark.parametrize("term", ["s(x, warp=False)", "s(x, df=5)", "lo(x, span=0.5)"])
def test_a_given_smoothness_or_warp_false_keeps_the_scale(term):
    assert not is_warped(gam(f"y ~ {term}", lognormal()))


@pytest.mark.parametrize("term", ["s(x)", "lo(x)"])
def test_a_line_in_a_long_tailed_predictor_is_a_line(term):
    data = lognormal().assign(y=lambda d: 0.02 * d.x + np.random.default_rng(3).normal(size=len(d)))
    fit, line = gam(f"y ~ {term}", data), gam("y ~ x", data)
    far = {"x": [0, 10, 10 * data.x.max()]}
    assert fit.predict(far).to_numpy() == pytest.approx(line.predict(far), rel=0.01, abs=0.01)


def test_derivatives_are_in_the_units_of_x():
    data = lognormal()
    curve, at = smooth(data.x, data.y), np.array([0.3, 2.0, 40.0, 3 * data.x.max()])
    for order in (1, 2, 3):
        rise = np.subtract(*(curve(at * (1 + h), derivative=order - 1) for h in (1e-6, -1e-6)))
        assert curve(at, derivative=order) == pytest.approx(rise / (2e-6 * at), rel=1e-3)
    assert gam("y ~ s(x)", data).fittedvalues.to_numpy() == pytest.approx(curve(data.x), abs=5e-3)


@pytest.mark.parametrize("term", ["s(x)", "lo(x)", "s(x, by=g)"])
def test_a_warped_curve_is_saved_and_written_in_sql(term, tmp_path):
    data = lognormal().assign(g=["a", "b"] * 400)
    new = pd.DataFrame({"x": [-1, 0.5, 30, 1e6], "g": list("abab")})
    fit = gam(f"y ~ {term}", data)
    fit.save(tmp_path / "model.gam")
    frames = (
        each.get_prediction(new).summary_frame()
        for each in (fit, gamkit.load(tmp_path / "model.gam"))
    )
    pd.testing.assert_frame_equal(*frames)
    database = sqlite3.connect(":memory:")
    new.to_sql("rows", database)
    scored = database.execute(f"SELECT {fit.to_sql('sqlite')} FROM rows").fetchall()
    database.close()
    assert np.ravel(scored) == pytest.approx(fit.predict(new), abs=1e-9)


def test_a_last_wiggle_is_not_carried_on():
    x = np.linspace(0, 1, 300)
    y = np.sin(8 * np.pi * x) + np.random.default_rng(0).normal(0, 0.1, 300)
    assert np.abs(gam("y ~ s(x)", {"x": x, "y": y}).predict({"x": [-1, 2]})).max() < 8
    assert np.abs(gam("y ~ s(x, df=30)", {"x": x, "y": y}).predict({"x": [-1, 2]})).min() > 15


def test_a_varying_penalty_is_the_posterior_mean_of_its_process():
    rng = np.random.default_rng(0)
    x, y, q = np.linspace(0, 1, 9) ** 2, rng.normal(size=9), rng.lognormal(size=9)

    def covariance(s, t):
        gaps = zip(x[:-1], np.minimum(x[1:], min(s, t)), q[1:], strict=True)
        parts = (
            own * integrate.quad(lambda u: (s - u) * (t - u), a, b)[0]
            for a, b, own in gaps
            if b > a
        )
        return sum(parts) / 1e-3 + 1e8 * (1 + s * t)

    prior = np.vectorize(covariance)(x[:, None], x)
    fit = Chain(np.diff(x, prepend=0), np.full(9, 1 / 9), q).smoothed(y, 1e-3)
    assert fit.values == pytest.approx(prior @ np.linalg.solve(prior + 9 * np.eye(9), y), abs=1e-5)


def test_a_peak_and_a_plain_each_get_what_they_need():
    rng = np.random.default_rng(5)
    x = rng.uniform(size=1500)
    truth = x + 3 * np.exp(-(((x - 0.3) / 0.02) ** 2))
    data = {"x": x, "y": truth + rng.normal(0, 0.5, 1500)}
    fit = gam("y ~ s(x)", data)
    constants = (gam(f"y ~ s(x, df={df})", data) for df in (25, 35, 50, 70))
    assert rms(fit.fittedvalues - truth) < 0.75 * min(
        rms(f.fittedvalues - truth) for f in constants
    )
    assert "smoothness varies" in str(fit.summary())
    band = fit.get_prediction().summary_frame()
    assert (np.abs(band["mean"] - truth) < 1.96 * band["mean_se"]).mean() > 0.9


def test_an_effect_confined_to_a_tail_is_found():
    rng = np.random.default_rng(1)

    def pvalue():
        x = rng.normal(size=4000)
        y = 3 * np.maximum(x - 2.5, 0) + rng.normal(size=4000)
        return gam("y ~ s(x)", {"x": x, "y": y}).smooth_table().pvalue.iloc[0]

    assert np.mean([pvalue() < 0.05 for _ in range(15)]) > 0.75


@pytest.mark.parametrize("term", ["s(x)", "lo(x)", "s(x, df=4)"])
def test_one_wild_row_does_not_decide_a_test(term):
    rng = np.random.default_rng(2)
    x, y = rng.lognormal(0, 1.5, 500), rng.normal(size=500)
    y[x.argmax()] = 40
    tests = gam(f"y ~ {term}", {"x": x, "y": y}).smooth_table()
    assert tests[["pvalue", "pvalue_nonlinear"]].min(axis=None) > 0.01


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("kind", ["kernel", "loess", "nadaraya_watson", "running_line"])
def test_local_fits_stay_put_in_a_sparse_tail(kind, family):
    rng = np.random.default_rng(4)
    for _ in range(3):
        x, z = rng.standard_t(3, 400), rng.uniform(size=400)
        eta = -1.5 - 2 * np.tanh(x) + z
        y = (
            rng.binomial(1, special.expit(eta))
            if family == "binomial"
            else rng.poisson(np.exp(eta))
        )
        fit = gam(f"y ~ s(x, kind={kind!r}) + s(z)", {"x": x, "z": z, "y": y}, family)
        assert fit.converged
        assert rms(fit.predict(which="linear") - eta) < 1.5


@pytest.mark.parametrize("span", [0.06, 0.1])
def test_robust_loess_crosses_a_stretch_of_outliers_without_a_jump(span):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 200)
    y = x + rng.normal(0, 0.05, 200)
    y[90:115] += 8 * (-1) ** np.arange(25)
    grid = np.linspace(0, 1, 4001)
    values = smooth(x, y, "loess", span=span, robust=True)(grid)
    assert np.abs(np.diff(values)).max() < 0.05
    assert np.abs(values - grid).max() < 0.5


def test_a_line_beside_its_own_long_tailed_curve_stays_in_the_fit():
    rng = np.random.default_rng(3)
    x = rng.lognormal(size=2000)
    truth = 0.8 * x + np.sin(x)
    fit = gam("y ~ x + s(x)", {"x": x, "y": rng.normal(truth, 0.2)})
    assert np.sqrt(np.mean((fit.predict() - truth) ** 2)) < 0.05
