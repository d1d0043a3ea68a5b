import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.special import ndtr

from gamkit import gam, load, smooth
from gamkit.smoothers.widening import Widening


def skewed(seed):
    random = np.random.default_rng(seed)
    x, z = random.lognormal(0, 1.5, (2, 1000))
    eta = (stats.rankdata(x) / 1000) ** 2 + 0.5 * np.sin(6 * stats.rankdata(z) / 1000)
    binomial, poisson = random.binomial(1, special.expit(eta)), random.poisson(np.exp(eta))
    return {"x": x, "z": z, "binomial": binomial, "poisson": poisson}, eta


@pytest.mark.parametrize("kind", ["nadaraya_watson", "gasser_muller", "priestley_chao"])
@pytest.mark.parametrize("options", ["", "boundary='kernel'", "df=6"])
@pytest.mark.parametrize(("family", "error"), [("binomial", 0.4), ("poisson", 0.25)])
def test_a_sparse_tail_stays_near_the_truth(kind, options, family, error):
    data, eta = skewed(1)
    terms = " + ".join(f"s({name}, kind='{kind}', {options})" for name in "xz")
    fit = gam(f"{family} ~ {terms}", data, family)
    errors = fit.predict(which="linear") - eta
    assert fit.converged
    assert np.abs(errors).max() < 4
    assert np.std(errors) < error


def test_an_even_design_keeps_its_bandwidth():
    widening = Widening.of(np.linspace(0, 1, 500), np.ones(500), "epanechnikov", None)
    assert_allclose(widening.bandwidths(0.1)[1], 0.1)


def test_a_lone_row_reaches_a_quarter_of_the_usual_rows():
    x = np.append(np.linspace(0, 1, 500), 9)
    points, widths = Widening.of(x, np.ones(501), "epanechnikov", None).bandwidths(0.1)
    assert (np.abs(points - 9) < widths[-1]).sum() >= 25


def test_a_widened_cycle_has_no_seam():
    data, _ = skewed(2)
    fit = gam("poisson ~ s(x % 24, kind='nadaraya_watson', period=24)", data, "poisson")
    assert np.ptp(fit.predict({"x": [24 - 1e-7, 1e-7]})) < 1e-4


def test_two_gaussian_terms_do_not_fight_over_lone_rows():
    data, eta = skewed(0)
    data["gaussian"] = np.random.default_rng(10).normal(eta)
    fit = gam("gaussian ~ s(x, kind='nadaraya_watson') + s(z, kind='nadaraya_watson')", data)
    assert sum(fit.fit_history["sweeps"]) < 20
    assert np.abs(fit.fittedvalues - eta).max() < 1.3


def test_without_weights_or_a_long_tail_the_chosen_bandwidth_gives_the_same_curve():
    data, _ = skewed(3)
    x, y = np.log(data["x"]), data["poisson"]
    chosen = smooth(x, y, "nadaraya_watson")
    given = smooth(x, y, "nadaraya_watson", bandwidth=chosen.bandwidth)
    assert_allclose(chosen.fittedvalues, given.fittedvalues)


def test_two_local_linear_kernels_do_not_fight_over_a_lone_row():
    rng = np.random.default_rng(4)
    a, b, c = rng.normal(size=2000) + 0.2 * rng.normal(size=(3, 2000))
    data = {"a": a, "b": b, "c": c, "y": np.sin(1.5 * b) + 0.3 * rng.normal(size=2000)}
    fit = gam("y ~ " + " + ".join(f"s({x}, kind='kernel')" for x in "abc"), data)
    assert np.std(fit.fittedvalues - np.sin(1.5 * b)) < 0.05


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_local_line_stays_near_the_truth_in_a_sparse_tail(family, tmp_path):
    data, eta = skewed(1)
    fit = gam(f"{family} ~ s(x, kind='kernel') + s(z, kind='kernel')", data, family)
    assert np.abs(fit.predict(which="linear") - eta).max() < 4
    fit.save(tmp_path / "model")
    assert_allclose(load(tmp_path / "model").predict(data), fit.fittedvalues, rtol=1e-10)


@pytest.mark.parametrize("kind", ["kernel", "nadaraya_watson", "gasser_muller"])
@pytest.mark.parametrize(("zeros", "other"), [(0.5, "s(z)"), (0.9, "s(z)"), (0.9, "z")])
def test_a_point_mass_does_not_widen_the_windows_beside_it(kind, zeros, other):
    rng = np.random.default_rng(1)
    x, z = rng.uniform(0, 10, 2000) * (rng.random(2000) > zeros), rng.normal(size=2000)
    data = {"x": x, "z": z, "y": np.sin(2 * x) + z + 0.2 * rng.normal(size=2000)}
    assert gam(f"y ~ s(x, kind='{kind}') + {other}", data).scale < 0.05


@pytest.mark.parametrize("kind", ["kernel", "nadaraya_watson"])
def test_constant_weights_change_nothing(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    y = np.sin(4 * x) + 0.3 * rng.normal(size=500)
    weighted = smooth(x, y, kind, weights=np.full(500, 2.0))
    assert_allclose(weighted.fittedvalues, smooth(x, y, kind).fittedvalues, atol=1e-6)


def test_a_window_far_out_in_a_tail_does_not_extrapolate_the_slope_of_the_bulk():
    rng = np.random.default_rng(0)
    z = rng.normal(size=15_000)
    truth = 0.5 * np.sin(6 * ndtr(z))
    x, y = np.exp(1.5 * z), rng.normal(truth)
    local, classical = (
        np.mean((smooth(x, y, kind).fittedvalues - truth)[z > 1.3] ** 2)
        for kind in ("kernel", "nadaraya_watson")
    )
    assert local < 2 * classical
