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


def test_several_terms_at_once_are_refused():
    with pytest.raises(GamError, match="named by one string"):
        FIT.partial_effect(["x", "z"])


DOSES = DATA.assign(dose=(DATA.x * 30).astype(int))


@pytest.mark.parametrize(
    "argument", ["log(dose + 1)", "sqrt(dose)", "1 / (dose + 2)", "center(dose)", "-dose / 7"]
)
def test_a_term_named_by_its_column_is_in_that_columns_units(argument):
    fit = gam(f"y ~ s({argument})", DOSES)
    predicted = fit.predict({"dose": [0, 3]})
    row = fit.partial_effect("dose", at=[3], reference=0).iloc[0]
    assert (row.dose, row.effect) == pytest.approx((3, predicted[1] - predicted[0]))
    grid = fit.partial_effect("dose")
    assert (grid.dose.min(), grid.dose.max()) == pytest.approx((0, 29), abs=1e-9)
    np.testing.assert_allclose(grid.effect, fit.predict(grid, "terms").iloc[:, 1], atol=1e-9)


def test_a_term_named_by_its_text_is_in_the_units_of_its_argument():
    fit = gam("y ~ s(log(z))", DATA)
    expected = fit.partial_effect("z", [2.0]).to_numpy()[0, 1:]
    for name, at in (("s(log(z))", [np.log(2)]), ("z", {"log(z)": [np.log(2)]})):
        table = fit.partial_effect(name, at)
        assert table.columns[0] == "log(z)"
        np.testing.assert_allclose(table.to_numpy()[0, 1:], expected)


@pytest.mark.parametrize(("order", "exact"), [(1, 1 / 0.7), (2, -1 / 0.7**2), (3, 2 / 0.7**3)])
def test_derivatives_along_a_column_follow_the_chain_rule(order, exact):
    line = smf.ols("y ~ np.log(z)", DATA).fit()
    row = gam("y ~ s(log(z), df=1)", DATA).partial_effect("z", [0.7], derivative=order).iloc[0]
    expected = line.params.iloc[1] * exact, line.bse.iloc[1] * abs(exact)
    assert (row.effect, row.se) == pytest.approx(expected, rel=1e-3)
    fit = gam("y ~ s(log(z), df=6)", DATA)
    lower = fit.partial_effect("z", [0.7 - 1e-5, 0.7 + 1e-5], derivative=order - 1).effect
    slope = fit.partial_effect("z", [0.7], derivative=order).effect[0]
    assert slope == pytest.approx((lower[1] - lower[0]) / 2e-5, rel=2e-3)


def test_a_transformed_surface_by_level_takes_its_columns():
    fit, points = gam("y ~ s(x, log(z), by=g)", DATA), DATA.head(4)
    expected = fit.predict(points, which="terms").iloc[:, 1]
    np.testing.assert_allclose(fit.partial_effect("z", points).effect, expected)


def test_an_expression_that_cannot_be_undone_is_never_misread():
    fit = gam("y ~ s(abs(v)) + s(x / z)", DATA)
    assert fit.partial_effect("v", [-1], reference=1).effect[0] == 0
    assert fit.partial_effect("v").columns[0] == "abs(v)"
    with pytest.raises(GamError, match="Give its values in at"):
        fit.partial_effect("v", reference=1)
    with pytest.raises(GamError, match="values of x alone"):
        fit.partial_effect("x", [0.5])


def test_the_biases_of_two_independent_curves_do_not_cancel_in_their_difference():
    rng = np.random.default_rng(3)
    x, g = rng.uniform(size=1200), np.repeat(["a", "b"], 600)
    fit = gam("y ~ g + s(x, by=g)", {"x": x, "g": g, "y": rng.normal(np.abs(4 * x - 2), 0.5)})
    at = np.linspace(0.4, 0.6, 5)
    a, b = (fit.get_prediction({"x": at, "g": level}).se_mean for level in "ab")
    difference = fit.partial_effect("x", {"x": at, "g": ["b"] * 5}, reference={"g": "a"})
    np.testing.assert_allclose(difference.se, np.hypot(a, b), rtol=0.02)
