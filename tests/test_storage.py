import os

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from matplotlib import pyplot
from statsmodels.genmod import families

import gamkit
from gamkit import GamError, gam
from gamkit.families import LINKS
from gamkit.families.kinds import KINDS
from gamkit.smoothers.local.loess import Loess
from gamkit.smoothers.registry import BUILT_IN, VARIANTS
from tests.archive.models import TERM_TYPES, make_data

DATA = make_data()
LARGE = make_data(3000, digits=8)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one, other, rtol=0, atol=1e-10)


def round_trip(fit, data, folder):
    fit.save(folder / "model.gam", keep_noise=True)
    loaded = gamkit.load(folder / "model.gam")
    rows = data.head(20)
    assert_same(*(each.get_prediction(rows).summary_frame() for each in (fit, loaded)))
    assert_same(fit.predict(rows, "terms"), loaded.predict(rows, "terms"))
    for term in fit.edf.index:
        assert_same(fit.partial_effect(term), loaded.partial_effect(term))
    assert str(loaded.summary()) == str(fit.summary())
    return loaded


def test_every_kind_and_variant_is_among_the_term_types():
    assert {*BUILT_IN, *VARIANTS} <= set(TERM_TYPES)


@pytest.mark.parametrize("formula", TERM_TYPES.values(), ids=TERM_TYPES)
def test_each_term_type_comes_back(formula, tmp_path):
    round_trip(gam(formula, DATA), DATA, tmp_path)


@pytest.mark.parametrize("kind", BUILT_IN)
def test_each_kind_comes_back_from_a_grid(kind, tmp_path):
    round_trip(gam(f"y ~ s(x, kind={kind!r}, df=4)", LARGE), LARGE, tmp_path)


@pytest.mark.parametrize(
    "terms",
    [
        "lo(x, z, span=0.5)",
        "lo(x, span=0.5, period=1, by=g)",
        "lo(x, span=0.5, robust=True)",
        "s(x, kind='kernel', bandwidth=0.2, period=1)",
        "s(x, kind='gasser_muller', bandwidth=0.2, period=1)",
        "s(x, kind=Loess(span=0.5))",
        "re(np.round(x * 600)) + re(site, g)",
        "0 + s(x, 3)",
        "1",
    ],
)
def test_options_come_back(terms, tmp_path):
    round_trip(gam(f"y ~ {terms}", LARGE, eval_env={"Loess": Loess}), LARGE, tmp_path)


def test_shrunken_and_aliased_terms_come_back(tmp_path):
    with pytest.warns(gamkit.AliasingWarning):
        fit = gam("y ~ s(x) + s(x, 3) + lo(t) + z + I(2 * z)", DATA, select=True)
    round_trip(fit, DATA, tmp_path)


@pytest.mark.parametrize("family", [*KINDS, families.Tweedie(families.links.Power(0.5), 1.3)])
def test_each_family_comes_back(family, tmp_path):
    responses = {"binomial": "event", "quasibinomial": "event", "negative_binomial": "count"}
    fit = gam(f"{responses.get(family, 'size')} ~ s(x, 3) + g", DATA, family)
    round_trip(fit, DATA, tmp_path)


@pytest.mark.parametrize("link", LINKS)
def test_each_link_comes_back(link, tmp_path):
    round_trip(gam("event ~ g", DATA, "binomial", link=link), DATA, tmp_path)


def test_a_loaded_model_draws_the_same_plot_but_has_no_rows(tmp_path):
    fit = gam("y ~ s(x) + z", DATA)
    loaded = round_trip(fit, DATA, tmp_path)
    figures = fit.plot(), loaded.plot()
    np.testing.assert_array_equal(*(each.axes[0].lines[0].get_xydata() for each in figures))
    for figure in figures:
        pyplot.close(figure)
    with pytest.raises(GamError, match="no training rows"):
        loaded.predict()


@pytest.mark.filterwarnings("ignore::gamkit.ExtrapolationWarning")
@pytest.mark.parametrize(
    ("terms", "derivatives"),
    [
        ("lo(x, span=0.6, degree=2)", [1, 2]),
        ("s(x, kind='gasser_muller', bandwidth=0.3)", [1, 2]),
        ("s(x, kind='running_line', span=0.5)", []),
        ("lo(x, z, t, span=0.8)", []),
    ],
)
def test_derivatives_and_extrapolation_come_back(terms, derivatives, tmp_path):
    data = make_data(60, digits=8)
    fit = gam(f"y ~ {terms}", data)
    loaded = round_trip(fit, data, tmp_path)
    far = data.assign(x=3 * data.x - 1, z=3 * data.z - 1)
    assert_same(*(each.get_prediction(far).summary_frame() for each in (fit, loaded)))
    for order in derivatives:
        assert_same(*(each.partial_effect("x", derivative=order) for each in (fit, loaded)))


def test_integer_constants_stay_integers(tmp_path):
    data = DATA.assign(key=DATA.site + 2**60)
    chosen = 2**60 + np.array([1, 4])
    fit = gam("y ~ np.isin(key, chosen)", data, eval_env={"chosen": chosen})
    (term,) = round_trip(fit, data, tmp_path)._model.spec.terms
    (constant,) = term.variables[0].expressions[0].constants.values()
    assert constant.tolist() == chosen.tolist()


@pytest.mark.parametrize("zone", [tz.tzoffset(None, -9000), tz.gettz("Asia/Tokyo"), "UTC"])
def test_dates_in_any_zone_come_back(zone, tmp_path):
    data = DATA.assign(day=DATA.day.dt.tz_localize(zone))
    round_trip(gam("y ~ bs(day, df=4)", data), data, tmp_path)


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for n in (10_000, 100_000):
        gam("y ~ s(x, 4) + z + g", make_data(n, digits=8)).save(tmp_path / "model.gam")
        sizes.append((tmp_path / "model.gam").stat().st_size)
    assert sizes[1] < 2 * sizes[0]


class Mean:
    df = 0.0

    def __init__(self, level=0.0):
        self.level = level

    def fit(self, x, y, weights):
        return Mean(np.average(y, weights=weights))

    def __call__(self, x):
        return np.full(len(x), self.level)


class OwnLink(families.links.Log):
    pass


def double(x):
    return 2 * x


@pytest.mark.parametrize(
    ("terms", "link"),
    [("double(x)", None), ("s(x, kind=Mean())", None), ("s(x, kind='m')", None), ("x", OwnLink())],
)
def test_the_users_own_code_is_refused_with_a_pointer_to_pickle(terms, link, tmp_path, monkeypatch):
    monkeypatch.setattr("gamkit.smoothers.registry._registered", {"m": Mean})
    with pytest.raises(GamError, match=r"cannot be saved .* Use pickle"):
        gam(f"size ~ {terms}", DATA, link=link).save(tmp_path / "model.gam")
    assert not list(tmp_path.iterdir())


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.gam"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.gam"):
        gam("y ~ x", DATA).save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
