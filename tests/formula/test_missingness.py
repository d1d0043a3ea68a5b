import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gamkit
from gamkit import GamError, MissingDataWarning, gam


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(1, 7, 600),
            "z": rng.normal(size=600),
            "g": rng.choice(["a", "b", "c"], 600, p=[0.2, 0.6, 0.2]),
            "town": rng.integers(0, 15, 600),
            "day": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(range(600), "D"),
        }
    )
    gaps = rng.random(frame.shape) < [0.3, 0, 0.1, 0.1, 0.1]
    frame["y"] = np.where(gaps[:, 0], 3, np.sin(frame.x)) + frame.z + rng.normal(0, 0.3, 600)
    return frame.mask(np.column_stack([gaps, np.zeros(600, bool)]))


def test_the_curve_is_that_of_the_complete_rows_and_the_rest_get_their_mean(data):
    fit = gam("y ~ s(x)", data.assign(y=data.y - data.z), missing="level")
    complete = gam("y ~ s(x)", data.assign(y=data.y - data.z), missing="drop")
    grid = {"x": np.linspace(1.2, 6.8, 30)}
    assert fit.nobs == 600
    np.testing.assert_allclose(fit.predict(grid), complete.predict(grid), atol=0.03)
    mean = (data.y - data.z)[data.x.isna()].mean()
    assert fit.predict({"x": [np.nan]})[0] == pytest.approx(mean, abs=0.005)


def test_it_is_the_model_with_the_median_and_a_random_indicator(data):
    median = data.x.quantile(0.5, interpolation="lower")
    filled = data.assign(x=data.x.fillna(median), gap=data.x.isna(), g=data.g.fillna("b"))
    filled["other"] = data.g.isna()
    expected = gam("y ~ np.log(x) * g + re(gap) + re(other)", filled)
    fit = gam("y ~ np.log(x) * g", data, missing="level")
    np.testing.assert_allclose(fit.fittedvalues, expected.fittedvalues, atol=1e-8)
    np.testing.assert_allclose(fit.bse[1:], expected.bse[1:])
    np.testing.assert_allclose(fit.get_prediction().se_mean, expected.get_prediction().se_mean)


@pytest.mark.parametrize(
    ("terms", "options"), [("x", {}), ("0 + C(z > 0) + x", {}), ("x", {"scale": "~ z"})]
)
def test_the_intercept_is_that_of_the_rows_that_have_x(data, terms, options):
    """The effect of missingness is so clear here that it is all but unpenalised."""
    rows = data.assign(y=data.y - data.z, absent=data.x.isna().astype(float))
    filled = rows.fillna({"x": data.x.quantile(0.5, interpolation="lower")})
    fit = gam(f"y ~ {terms}", rows, missing="level", **options)
    expected = gam(f"y ~ {terms} + absent", filled, **options)
    names = fit.params.index
    np.testing.assert_allclose(fit.params, expected.params[names], atol=0.005)
    np.testing.assert_allclose(fit.bse, expected.bse[names], rtol=0.02)
    effect = fit.partial_effect("missing(x)")
    np.testing.assert_allclose(effect.effect, [0, expected.params["absent"]], rtol=0.01)
    np.testing.assert_allclose(effect.se, [0, expected.bse["absent"]], rtol=0.02)


def test_gaps_and_levels_that_training_lacked_get_the_typical_value(data):
    fit = gam("y ~ s(z) + g + re(town)", data.dropna(), missing="level")
    z = data.dropna().z.quantile(0.5, interpolation="lower")
    new = fit.predict({"z": [np.nan, z, z], "g": ["b", "new", None], "town": [99, np.nan, 99]})
    np.testing.assert_allclose(new, fit.predict({"z": z, "g": "b"}, exclude="random")[0])


def test_missingness_is_not_a_random_effect_to_exclude(data):
    fit = gam("y ~ s(x) + z", data, missing="level")
    pd.testing.assert_series_equal(fit.predict(data, exclude="random"), fit.predict(data))


def test_every_kind_of_column_survives_saving_and_answers_questions(data, tmp_path):
    fit = gam("y ~ s(x, by=g) + g + z + re(town) + s(day)", data, missing="level")
    expected = fit.predict(data)
    np.testing.assert_allclose(expected, fit.fittedvalues)
    fit.save(tmp_path / "model")
    for copy in gamkit.load(tmp_path / "model"), pickle.loads(pickle.dumps(fit)):
        np.testing.assert_allclose(copy.predict(data), expected, atol=1e-9)
    np.testing.assert_allclose(fit.predict(pl.from_pandas(data)), expected, atol=1e-9)
    nothing = dict.fromkeys(["x", "g", "z", "town", "day"], (None,))
    assert np.isfinite(fit.get_prediction(nothing).summary_frame()).all(axis=None)
    assert "missing(day)" in str(fit.summary())
    assert fit.average_prediction()["estimate"].item() == pytest.approx(data.y.mean(), abs=1e-4)
    assert len(fit.partial_effect("x")) > 100
    assert "missing(x)" in set(fit.effect_table()["term"])
    with pytest.warns(MissingDataWarning, match="left out of the average"):
        assert np.isfinite(fit.average_effect("x")["estimate"]).all()


def test_a_row_without_its_response_or_offset_is_still_left_out(data):
    with pytest.warns(MissingDataWarning, match="only a predictor"):
        fit = gam("y ~ g + offset(x)", data.assign(y=data.y.shift()), missing="level")
    assert fit.nobs == data.x[1:].notna().sum()


def test_stepwise_keeps_the_rows(data):
    chosen = gamkit.stepwise("y ~ x + z", data, missing="level")
    assert (chosen.nobs, chosen.formula) == (600, "y ~ x + z")


def test_a_scatterplot_has_no_room_for_it(data):
    with pytest.raises(GamError, match="gam"):
        gamkit.smooth(data.x, data.y, missing="level")


@pytest.mark.parametrize("term", ["s(x)", "bs(x, df=5)"])
def test_the_table_of_effects_is_at_the_quartiles_of_the_values_present(data, term):
    table = gam(f"y ~ {term}", data, missing="level").effect_table()
    values = table.query("term == @term")["value"].astype(float)
    np.testing.assert_allclose(values, data.x.quantile([0.25, 0.5, 0.75]), atol=0.1)


def test_missingness_is_drawn_against_the_complete_rows(data):
    fit = gam("y ~ s(x) + z", data, missing="level")
    (axes,) = fit.plot("missing(x)").axes
    assert axes.get_ylabel() == "Effect vs False"


def test_missingness_with_no_effect_does_not_upset_the_shared_scale(data):
    frame = data.dropna().reset_index(drop=True)
    frame.loc[0, ["x", "y"]] = np.nan, np.sin(frame.x.median())
    fit = gam("y ~ s(x)", frame, missing="level")
    assert fit.smooth_table().loc["missing(x)", "edf"] < 0.01
    curve, missing = fit.plot().axes
    assert curve.get_ylim() == missing.get_ylim()


def test_steps_that_read_the_same_column_are_told_apart(data):
    fit = gam("y ~ z + I(z**2) + s(x)", data, missing="level")
    (axes,) = fit.plot_explanation({"x": 2.0, "z": 1.0}).axes
    assert {"z: z = 1", "x = 2"} < {each.get_text() for each in axes.get_yticklabels()}


def test_large_numbers_along_an_axis_do_not_overlap(data):
    figure = gam("y ~ s(x) + z", data.assign(x=(data.x - 1) * 48_000), missing="level").plot()
    figure.draw_without_rendering()
    boxes = [each.get_window_extent() for each in figure.axes[0].get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))
