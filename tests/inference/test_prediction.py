import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from gamkit import DataError, ExtrapolationWarning, gam
from tests.simulated import additive_frame

DATA = additive_frame(400)
LINE = pd.DataFrame({"x": np.linspace(0, 10, 50), "y": np.linspace(0, 20, 50)})
BEYOND = pd.DataFrame({"x": [-1, 5, 15]})


def test_intervals_without_smooths_are_those_of_least_squares():
    ours = gam("y ~ x + g", DATA).get_prediction(DATA.head()).summary_frame(0.1)
    theirs = smf.ols("y ~ x + g", DATA).fit().get_prediction(DATA.head()).summary_frame(0.1)
    pd.testing.assert_frame_equal(ours, theirs)


@pytest.mark.parametrize(
    ("response", "family", "most"),
    [("y", "gaussian", 0.965), ("amount", "gamma", 0.965), ("overdispersed", "nb", 0.99)],
)
def test_prediction_intervals_hold_new_observations(response, family, most):
    fit, new = (
        gam(f"{response} ~ s(x) + s(z) + g", additive_frame(2000), family),
        additive_frame(5000, 1),
    )
    frame = fit.get_prediction(new, extrapolate="constant").summary_frame()
    assert 0.935 < new[response].between(frame.obs_ci_lower, frame.obs_ci_upper).mean() < most


@pytest.mark.parametrize("term", ["s(x)", "lo(x)"])
def test_a_smooth_continues_as_a_line_with_one_warning(term):
    with pytest.warns(ExtrapolationWarning, match="fitted on 0 to 10") as caught:
        predicted = gam(f"y ~ {term}", LINE).predict(BEYOND)
    assert len(caught) == 1
    np.testing.assert_allclose(predicted, [-2, 10, 30])


def test_the_other_extrapolation_policies():
    fit = gam("y ~ s(x)", LINE)
    np.testing.assert_allclose(fit.predict(BEYOND, extrapolate="constant"), [0, 10, 20], atol=1e-9)
    np.testing.assert_allclose(fit.predict(BEYOND, extrapolate="nan"), [np.nan, 10, np.nan])
    with pytest.raises(DataError, match="beyond the training range"):
        fit.predict(BEYOND, extrapolate="raise")


def test_a_missing_predictor_gives_nan_in_its_own_row():
    fit, new = gam("y ~ s(x) + g", DATA), DATA.head(3).set_axis(list("pqr"))
    new.loc["q", "x"] = np.nan
    frame = fit.get_prediction(new).summary_frame()
    assert frame.isna().all(axis=1).to_dict() == {"p": False, "q": True, "r": False}
    np.testing.assert_allclose(frame["mean"][["p", "r"]], fit.fittedvalues[[0, 2]])


def test_a_few_rows_are_predicted_as_they_are_among_many():
    rng = np.random.default_rng(0)
    n = 12_000
    data = pd.DataFrame({"x": rng.lognormal(size=n), "k": rng.integers(40, size=n)})
    data = data.assign(flag=rng.random(n) < 0.5, g=rng.choice(list("ab"), n))
    data["y"] = rng.normal(np.log(data["x"]) + np.sin(data["k"] / 6) + data["flag"])
    fit = gam("y ~ s(x) + lo(k) + flag + g", data, noise="independent")
    rows = data.iloc[[7, data["x"].argmax(), data["x"].argmin()]]
    expected = fit.predict(data).loc[rows.index].to_numpy()
    for few in (rows, rows.to_dict("list")):
        assert fit.predict(few).to_numpy() == pytest.approx(expected, rel=1e-12)
    assert fit.predict(rows.iloc[0].to_dict()).item() == pytest.approx(expected[0], rel=1e-12)
