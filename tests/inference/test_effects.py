import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from gamkit import ExtrapolationWarning, GamError, gam
from tests.simulated import additive_frame

DATA = additive_frame(400)
FIT = gam("event ~ s(x) + lo(z) + g", DATA, "binomial")


def test_effects_are_the_terms_of_the_predictor():
    terms = FIT.predict(which="terms")
    np.testing.assert_allclose(FIT.partial_effect("s( x )", DATA.x).effect, terms["s(x)"])
    np.testing.assert_allclose(FIT.partial_effect("g", DATA.g).effect, terms.g - terms.g.mean())


def test_odds_ratios_of_a_linear_term_are_the_glms():
    fit, glm = gam("event ~ v + g", DATA, "binomial"), smf.logit("event ~ v + g", DATA).fit(disp=0)
    for term, at, reference, name in (("v", 3, 2, "v"), ("g", "b", "a", "g[T.b]")):
        row = fit.partial_effect(term, [at], reference=reference, exponentiate=True).iloc[0]
        expected = np.exp([glm.params[name], *glm.conf_int().loc[name]])
        np.testing.assert_allclose(row[["effect", "lower", "upper"]].astype(float), expected, 1e-6)


def test_the_reference_has_a_ratio_of_one_and_no_error():
    row = FIT.partial_effect("z", [1.0], reference=1, exponentiate=True).iloc[0]
    assert row.tolist() == [1, 1, 0, 1, 1]


def test_a_splines_derivative_is_the_limit_of_its_contrasts():
    slope = FIT.partial_effect("x", [0.4], derivative=1)
    contrast = FIT.partial_effect("x", [0.4 + 1e-6], reference=0.4)
    np.testing.assert_allclose(slope[["effect", "se"]], contrast[["effect", "se"]] / 1e-6, 1e-4)


def test_a_simultaneous_band_for_a_line_is_the_pointwise_one_and_for_a_curve_wider():
    def widening(fit):
        both = (fit.partial_effect("x", simultaneous=flag) for flag in (True, False))
        wide, narrow = ((band.upper - band.lower).mean() for band in both)
        return wide / narrow

    assert widening(gam("y ~ x", DATA)) == pytest.approx(1, abs=0.03)
    assert 1.3 < widening(gam("y ~ s(x, df=8)", DATA)) < 1.7


@pytest.mark.parametrize("formula", ["s(x, df=1, by=g)", "g + s(x, df=1, by=g)"])
def test_differences_between_levels_are_those_of_an_interaction(formula):
    difference = gam(f"y ~ {formula}", DATA).partial_effect(
        "s(x, df=1, by=g)", {"x": [0.3], "g": "b"}, reference={"g": "a"}
    )
    expected = smf.ols("y ~ g * x", DATA).fit().t_test("g[T.b] + 0.3 * g[T.b]:x")
    np.testing.assert_allclose(difference.effect, expected.effect, rtol=1e-6)
    np.testing.assert_allclose(difference.se, expected.sd[0], rtol=1e-6)


def test_a_surface_is_evaluated_at_a_frame_a_dict_or_an_array():
    fit, points = gam("y ~ s(x, z)", DATA), DATA.head(3)
    expected = fit.predict(points, which="terms")["s(x, z)"]
    for at in (points, {"z": points.z, "x": points.x}, points[["x", "z"]].to_numpy()):
        np.testing.assert_allclose(fit.partial_effect("s(x, z)", at).effect, expected)


def test_dates_come_back_as_dates():
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.x * 365, "D"))
    table = gam("y ~ s(day)", data).partial_effect("day", ["2020-04-01"])
    assert table.day[0] == pd.Timestamp("2020-04-01")


def test_points_beyond_the_data_get_one_warning():
    with pytest.warns(ExtrapolationWarning) as caught:
        FIT.partial_effect("x", [-1, 2], reference=3)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"term": "s(xx)"}, r"Did you mean 's\(x\)'"),
        ({"term": "g", "derivative": 1}, "one numeric predictor"),
        ({"term": "g", "at": ["d"]}, "'d'"),
        ({"term": "x", "alpha": 95}, "alpha must be"),
        ({"term": "x", "reference": [0.1, 0.2]}, "single point"),
        ({"term": "x", "reference": 0.1, "derivative": 1}, "only one"),
    ],
)
def test_a_bad_request_is_explained(arguments, message):
    with pytest.raises(GamError, match=message):
        FIT.partial_effect(**arguments)
