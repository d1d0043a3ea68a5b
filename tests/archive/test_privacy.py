"""Search every array and every number of a saved file for the training data."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import make_smoothing_spline

import gamkit
from gamkit import GamError, gam
from tests.archive.models import TERM_TYPES, make_data

FORMULAS = TERM_TYPES | {
    "default": "y ~ s(x) + s(z)",
    "default_cyclic": "y ~ s(x, period=1.2)",
    "two_loess": "y ~ lo(x) + lo(z)",
    "loess_by": "y ~ lo(x, by=g)",
    "loess_cyclic": "y ~ lo(x, period=1.2)",
    "loess_in_space": "y ~ lo(x, z, t, span=0.8)",
    "uniform_kernel": "y ~ s(x, kind='kernel', kernel='uniform', bandwidth=0.3)",
    "spline_surface": "y ~ s(x, z, df=5)",
}
# docs/saving.md lists the curves that break at the observed values by definition.
BREAK_AT_EACH_VALUE = {"running_line"}
KNOTS_AT_QUANTILES = {"shaped", "spline_surface"}
KNOTS = {"breaks", "x_breaks", "z_breaks"}


def numbers(path, without=()):
    """All that the file holds, but for the fields named in `without`."""
    with zipfile.ZipFile(path) as archive:
        unread = {name: archive.read(name) for name in archive.namelist()}
    found = []

    def search(node, key=None):
        if isinstance(node, dict | list):
            for name, each in node.items() if isinstance(node, dict) else enumerate(node):
                search(each, name if isinstance(node, dict) else key)
        elif key in without:
            unread.pop(node, None)
        elif isinstance(node, int | float):
            found.append([node])

    search(json.loads(unread.pop("model.json")))
    found += [np.load(io.BytesIO(content)).ravel() for content in unread.values()]
    return np.unique(np.concatenate(found))


def count_found(values, stored):
    after = np.searchsorted(stored, values).clip(1, len(stored) - 1)
    distances = np.minimum(np.abs(stored[after] - values), np.abs(stored[after - 1] - values))
    return np.count_nonzero(distances < 1e-13)


@pytest.mark.filterwarnings("ignore::gamkit.GamWarning")
@pytest.mark.parametrize("n", [30, 700])
@pytest.mark.parametrize("name", FORMULAS)
def test_the_rows_are_not_in_the_file(name, n, tmp_path):
    data = make_data(n, digits=17)
    fit = gam(FORMULAS[name], data)
    fit.save(tmp_path / "model.gam", keep_noise=False if name in ("ar1", "tied") else None)
    stored = numbers(tmp_path / "model.gam")
    residuals = fit.resid_response.to_numpy()
    partial = [each.to_numpy() + residuals for _, each in fit.predict(which="terms").items()]
    for values in (data.y, data.y - data.y.mean(), residuals, *partial):
        assert count_found(np.asarray(values), stored) == 0
    if name in BREAK_AT_EACH_VALUE | KNOTS_AT_QUANTILES:
        stored = numbers(tmp_path / "model.gam", without=KNOTS)
    for column in "xzt":
        # The two ends of each level's range, or the ends and a few knots.
        assert count_found(data[column].to_numpy(), stored) <= 6


def rows_from_jumps(path):
    """A smoothing spline's third derivative jumps at each x by the row's residual over λ."""
    with zipfile.ZipFile(path) as archive:
        model = json.loads(archive.read("model.json"))["model"]
        (curve,) = model["predictor"]["smooths"][0]["curves"]
        names = curve["breaks"], curve["coefficients"], model["predictor"]["params"]
        x, pieces, params = (np.load(io.BytesIO(archive.read(name))) for name in names)
    (lam,) = model["smooths"][0]["smoothness"]
    return x[1:], params[0] + pieces[1:, 0] + 6 * lam * np.diff(pieces[:, 3])


def wave(n):
    rng = np.random.default_rng(n)
    x = rng.random(n)
    return pd.DataFrame({"x": x, "y": np.sin(2 * np.pi * x) + rng.normal(0, 0.4, n)})


@pytest.mark.parametrize("n", [40, 250])
@pytest.mark.parametrize("term", ["s(x)", "s(x, df=4)", "s(x, period=1)"])
def test_the_jumps_give_the_rows_only_of_an_exact_spline(term, n, tmp_path):
    data, found = wave(n), {}
    for exact in (True, False):
        gam(f"y ~ {term}", data, exact=exact).save(tmp_path / "model.gam")
        x, y = rows_from_jumps(tmp_path / "model.gam")
        nearest = data.iloc[np.abs(x[:, None] - data.x.to_numpy()).argmin(axis=1)]
        found[exact] = np.sum((np.abs(nearest.x - x) < 1e-4) & (np.abs(nearest.y - y) < 0.01))
    assert found[True] > 0.9 * n
    assert found[False] == 0
    assert len(x) < n / 2


def test_even_knowing_every_x_leaves_most_of_each_residual_unknown(tmp_path):
    """The best linear guess: of all residuals that give the saved curve, the smallest."""
    data = wave(250)
    fit = gam("y ~ s(x)", data)
    fit.save(tmp_path / "model.gam")
    knots, _ = rows_from_jumps(tmp_path / "model.gam")
    lam = fit.smooth_table().smoothness.item()
    units = np.eye(len(data))
    order = np.argsort(data.x.to_numpy())
    effects = make_smoothing_spline(data.x.iloc[order], units[order], lam=lam)(np.r_[0, knots, 1])
    residuals = fit.resid_response.to_numpy()
    guess = np.linalg.pinv(effects) @ effects @ residuals
    assert np.var(residuals - guess) > 0.8 * np.var(residuals)


@pytest.mark.parametrize("term", ["s(x)", "s(x, df=4)", "s(x, period=1)", "s(np.exp(4 * x))"])
def test_a_thinned_spline_is_close_to_the_exact_one(term):
    fits = [gam(f"y ~ {term}", wave(250), exact=exact) for exact in (False, True)]
    assert abs(fits[0].resid_response.mean()) < 1e-12
    for derivative, bound in enumerate([0.1, 0.25]):
        thin, exact = (fit.partial_effect(term, derivative=derivative) for fit in fits)
        assert (np.abs(thin.iloc[:, 1] - exact.iloc[:, 1]) < bound * exact.se).all()
        np.testing.assert_allclose(thin.se, exact.se, rtol=bound / 2)


def test_the_search_finds_the_rows_in_a_file_of_version_1(request):
    stored = numbers(request.path.parent / "fixtures" / "v1" / "loess.gam")
    assert count_found(make_data().x.unique(), stored) == 11


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("term", ["g", "C(g, Sum)", "re(g)", "s(x, 2, by=g)", "I(g == 'b')"])
def test_an_unused_category_is_not_in_the_file(term, ordered, tmp_path):
    data = make_data()
    data["g"] = pd.Categorical(data.g, ["a", "secret", "b"], ordered)
    fit = gam(f"y ~ {term}", data)
    fit.save(tmp_path / "model.gam")
    assert b"secret" not in (tmp_path / "model.gam").read_bytes()
    np.testing.assert_allclose(gamkit.load(tmp_path / "model.gam").predict(data), fit.predict(data))


def test_an_unused_category_that_the_formula_names_keeps_its_place(tmp_path):
    data = make_data()
    data["g"] = pd.Categorical(data.g, ["b", "middle", "secret", "a"], ordered=True)
    fit = gam("y ~ I(g >= 'middle')", data)
    fit.save(tmp_path / "model.gam")
    loaded = gamkit.load(tmp_path / "model.gam")
    new = pd.DataFrame({"g": ["a", "b", "middle"]})
    np.testing.assert_allclose(loaded.predict(new), fit.predict(new))
    with pytest.raises(GamError, match="not among its known levels"):
        loaded.predict(pd.DataFrame({"g": ["secret"]}))
