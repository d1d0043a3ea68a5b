import json
import pickle
from functools import cache
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import gamkit
from gamkit import ExtrapolationWarning, GamError, MissingDataWarning, gam
from gamkit.datasets import load_nhefs
from tests.simulated import additive_frame

DATA = additive_frame(600).assign(
    treated=lambda rows: (rows.v > 0).astype(int),
    site=lambda rows: rows.index % 12,
    day=lambda rows: (
        pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rows.x * 90, "D")
    ),
)
FIT = gam("event ~ treated + g + s(x) + lo(log(z))", DATA, "binomial")
MGCV = json.loads(Path(__file__).with_name("mgcv_averages.json").read_text())["averages"]
NUMBERS = ["estimate", "se"]


@pytest.mark.parametrize(
    ("response", "family", "link", "peer"),
    [
        ("event", "binomial", None, smf.logit),
        ("event", "binomial", "probit", smf.logit),
        ("count", "poisson", None, smf.poisson),
    ],
)
def test_without_smooths_effects_are_statsmodels_margins(response, family, link, peer):
    formula = f"{response} ~ treated + x + z"
    fit = gam(formula, DATA, family, link=link, tol=1e-9)
    theirs = peer(formula, DATA).fit(disp=0)
    if link:  # Only the GLM has the expected information, which differs under this link.
        theirs = smf.glm(formula, DATA, family=fit.family).fit(tol=1e-13)
    slopes, steps = theirs.get_margeff(), theirs.get_margeff(dummy=True)
    ours = pd.concat([fit.average_effect(name) for name in ("treated", "x", "z")])
    np.testing.assert_allclose(ours[NUMBERS].T, [slopes.margeff, slopes.margeff_se], rtol=1e-6)
    np.testing.assert_allclose(ours[["lower", "upper"]], slopes.conf_int(), atol=1e-6)
    np.testing.assert_allclose(ours.pvalue, slopes.pvalues, atol=1e-6)
    step = fit.average_effect("treated", [0, 1])[NUMBERS].iloc[0]
    np.testing.assert_allclose(step, [steps.margeff[0], steps.margeff_se[0]], rtol=1e-6)


def test_a_slope_runs_through_transforms_interactions_and_the_offset():
    fit = gam("count ~ log(z) * v + offset(log(z))", DATA, "poisson", tol=1e-9)
    glm = smf.poisson("count ~ np.log(z) * v", DATA, offset=np.log(DATA.z)).fit(disp=0)

    def slope(b):
        mean = np.exp(glm.model.exog @ b) * DATA.z.to_numpy()
        return np.mean(mean * (b[1] + b[3] * DATA.v.to_numpy() + 1) / DATA.z.to_numpy())

    gradient = np.array([slope(glm.params.to_numpy() + 1e-20j * e).imag / 1e-20 for e in np.eye(4)])
    expected = slope(glm.params.to_numpy()), np.sqrt(gradient @ glm.cov_params() @ gradient)
    np.testing.assert_allclose(fit.average_effect("z")[NUMBERS].iloc[0], expected, rtol=1e-6)


@cache
def cohort_fit(formula, family):
    return gam(formula, load_nhefs().dropna(), family)


@pytest.mark.parametrize("case", MGCV, ids=lambda c: f"{c['family']}-{c['kind']}-{c['column']}")
def test_with_smooths_averages_are_mgcvs(case):
    fit, column, values = (
        cohort_fit(case["formula"], case["family"]),
        case["column"],
        case["values"],
    )
    if case["kind"] == "prediction":
        row = fit.average_prediction({column: values}).iloc[0]
    else:
        scale = "ratio" if case["kind"] == "ratio" else "difference"
        row = fit.average_effect(column, values or None, scale).iloc[0]
    assert abs(row.estimate - case["estimate"]) < 0.2 * case["se"]
    assert row.se == pytest.approx(case["se"], rel=0.1)


@pytest.mark.parametrize(
    "terms",
    [
        "s(x, df=5) + lo(z, span=0.6) + g:v",
        "s(x, by=g, df=4) + s(z, by=v, df=3)",
        "s(x, z, df=9) + s(v, period=2, df=4)",
        "s(day, df=4) + s(z, kind='bin', df=4) + re(site)",
    ],
)
def test_an_average_of_one_row_is_its_prediction(terms):
    fit = gam(f"event ~ {terms}", DATA, "binomial")
    # Enough copies that the curves are summed piece by piece.
    rows = pd.concat([DATA.head(5).assign(row=range(5))] * 400)
    expected = fit.get_prediction(DATA.head(5)).summary_frame()
    for data in (rows, rows.head(5)):
        np.testing.assert_allclose(
            fit.average_prediction(by="row", data=data).iloc[:, 1:], expected
        )


@pytest.mark.filterwarnings("ignore::gamkit.ExtrapolationWarning")
@pytest.mark.parametrize(
    "terms", ["s(x, df=5)", "s(x, z, df=9)", "s(x, z, by=g, df=6)", "lo(x, z, span=0.6)"]
)
def test_rows_beyond_the_data_have_the_errors_of_their_predictions(terms):
    fit, rows = gam(f"y ~ {terms}", DATA), DATA.head(3).assign(x=[-0.5, 0.5, 1.5])
    table = fit.average_prediction(by="x", data=pd.concat([rows] * 1000))
    np.testing.assert_allclose(table.se, fit.get_prediction(rows).se_mean)


def test_averages_are_those_of_the_predictions():
    table = FIT.average_prediction({"treated": [0, 1], "z": [0.8, 1.5]}, by="g")
    assert list(table) == ["g", "treated", "z", "estimate", "se", "lower", "upper"]
    assert len(table) == 12
    for row in table.itertuples():
        rows = DATA[DATA.g == row.g].assign(treated=row.treated, z=row.z)
        assert row.estimate == pytest.approx(FIT.predict(rows).mean())


def test_a_factors_levels_are_compared_with_the_first():
    means = FIT.average_prediction({"g": list("abc")}).estimate.to_numpy()
    differences, ratios = (FIT.average_effect("g", scale=k) for k in ("difference", "ratio"))
    assert differences[["g", "reference"]].to_numpy().tolist() == [["b", "a"], ["c", "a"]]
    np.testing.assert_allclose(differences.estimate, means[1:] - means[0])
    np.testing.assert_allclose(ratios.estimate, means[1:] / means[0])


def test_a_ratio_under_a_log_link_is_the_rate_ratio():
    fit = gam("count ~ C(treated) + s(x)", DATA, "poisson")
    row, name = fit.average_effect("treated", scale="ratio").iloc[0], "C(treated)[T.1]"
    expected = *np.exp([fit.params[name], *fit.conf_int().loc[name]]), fit.pvalues[name]
    assert (row.estimate, row.lower, row.upper, row.pvalue) == pytest.approx(expected)


def test_the_effect_on_the_treated_groups_by_the_observed_value():
    table = FIT.average_effect("treated", [0, 1], by="treated")
    alone = FIT.average_effect("treated", [0, 1], data=DATA[DATA.treated == 1])
    assert list(table)[:3] == ["treated", "value", "reference"]
    np.testing.assert_allclose(table[NUMBERS].iloc[1], alone[NUMBERS].iloc[0])


def test_a_slope_along_dates_is_per_day():
    by_day, by_x = (gam(f"y ~ s({x}, df=5)", DATA).average_effect(x) for x in ("day", "x"))
    np.testing.assert_allclose(by_day[NUMBERS] * 90, by_x[NUMBERS], rtol=1e-4)


def test_weights_count_as_repeated_rows():
    data = DATA.assign(n=1 + DATA.site % 3)
    fit = gam("event ~ treated + z", data, "binomial", weights="n")
    expected = fit.average_effect("z", data=data.loc[data.index.repeat(data.n)])
    pd.testing.assert_frame_equal(fit.average_effect("z"), expected, rtol=1e-6)
    pd.testing.assert_frame_equal(
        fit.average_effect("z", data=data, weights="n"), expected, rtol=1e-6
    )
    assert fit.average_prediction(weights=1).estimate[0] == pytest.approx(fit.predict().mean())


def test_incomplete_rows_are_left_out_but_a_column_that_is_set_is_not_needed():
    holed = DATA.assign(x=DATA.x.mask(DATA.index < 50)).drop(columns="treated")
    with pytest.warns(MissingDataWarning, match="50 rows"):
        table = FIT.average_effect("treated", [0, 1], data=holed)
    pd.testing.assert_frame_equal(table, FIT.average_effect("treated", [0, 1], data=DATA[50:]))
    fit = gam("y ~ s(x) + g", holed, missing="drop")
    assert fit.average_prediction(by="g").estimate[0] == pytest.approx(
        fit.predict()[DATA.g == "a"].mean()
    )


def test_later_edits_of_the_training_frame_do_not_reach_the_averages():
    rows = additive_frame(12_000)  # Long enough to be read in place.
    z = rows.z.to_numpy(copy=True)
    data = pd.DataFrame({"event": rows.event, "treated": rows.index % 2, "z": z}, copy=False)
    fit = gam("event ~ treated * log(z)", data, "binomial")
    before = fit.average_effect("treated", [0, 1])
    z[:] = 1.0
    pd.testing.assert_frame_equal(fit.average_effect("treated", [0, 1]), before)


def test_rows_of_a_random_level_share_its_error():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.repeat(np.arange(1500), 3), "treated": rng.integers(0, 2, 4500)})
    data["y"] = rng.normal(size=1500)[data.g] + rng.normal(size=4500)
    fit = gam("y ~ treated + re(g)", data)
    new = pd.DataFrame({"g": [-1, -1, -2, -2], "treated": 0})
    one, fixed = (fit.get_prediction(new, exclude=k).se_mean[0] ** 2 for k in (None, "random"))
    for rows, levels in (
        (new[:2], 1),
        (new, 2),
        (dd.from_pandas(new.iloc[[0, 2, 1, 3]], 2, False), 2),
    ):
        variance = fit.average_prediction(data=rows).se[0] ** 2
        assert variance == pytest.approx(fixed + (one - fixed) / levels)
    assert fit.average_effect("treated", [0, 1]).se[0] == pytest.approx(fit.bse["treated"])


def test_every_kind_of_fit_and_frame_gives_the_same_averages(tmp_path):
    def ask(fit, data=None):
        at = pd.DataFrame({"treated": [0, 1], "x": [0.2, 0.6]})
        return pd.concat(
            [fit.average_effect("z", by="g", data=data), fit.average_prediction(at, data=data)]
        )

    FIT.save(tmp_path / "model")
    loaded, parts = gamkit.load(tmp_path / "model"), dd.from_pandas(DATA.sort_values("g"), 4, False)
    needed = ["treated", "g", "x", "z"]
    for fit, data in (
        (pickle.loads(pickle.dumps(FIT)), None),
        (loaded, pl.from_pandas(DATA[needed])),
        (loaded, parts[parts.g != "none"]),
    ):
        pd.testing.assert_frame_equal(ask(fit, data), ask(FIT), rtol=1e-5, check_dtype=False)
    on_dask = gam(FIT.formula, parts, "binomial")
    pd.testing.assert_frame_equal(ask(on_dask), ask(on_dask, DATA), rtol=1e-5, check_dtype=False)
    weighted = (FIT.average_prediction(data=each, weights="w") for each in (parts, DATA))
    pd.testing.assert_frame_equal(*weighted)
    with pytest.raises(GamError, match="no training rows"):
        loaded.average_prediction()


def test_values_beyond_the_data_get_one_warning():
    with pytest.warns(ExtrapolationWarning, match=r"s\(x\)") as caught:
        FIT.average_effect("x", [-1, 2, 3])
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"column": "treatd"}, "does not use 'treatd'.*Did you mean 'treated'"),
        ({"column": ["x", "z"]}, "one string"),
        ({"column": "g", "values": ["a", "d"]}, "Unknown level of g: 'd'"),
        ({"column": "x", "values": [0.5]}, "at least one more"),
        ({"column": "x", "values": [0.5, np.nan]}, "none of them missing"),
        ({"column": "x", "values": ["low", "high"]}, "not a number"),
        ({"column": "z", "values": [0, 1]}, "not a finite number"),
        ({"column": "x", "scale": "ratio"}, "A ratio compares values"),
        ({"column": "x", "scale": "odds"}, "scale"),
        ({"column": "x", "by": "site"}, "Pass data"),
        ({"column": "x", "by": "sight", "data": DATA}, "Unknown column 'sight'"),
        ({"column": "x", "data": DATA[:0]}, "no rows"),
        ({"column": "x", "data": DATA[["x"]]}, "'treated'"),
        ({"column": "x", "alpha": 5}, "alpha"),
    ],
)
def test_a_bad_question_is_explained(arguments, message):
    with pytest.raises(GamError, match=message):
        FIT.average_effect(**arguments)


@pytest.mark.parametrize("term", ["I(site > 5)", "I(site // 4)", "s(site, kind='bin', df=3)"])
def test_a_step_has_no_slope(term):
    with pytest.raises(GamError, match=r"no (slope|derivative)"):
        gam(f"y ~ {term}", DATA).average_effect("site")


def test_an_unseen_random_level_and_a_ratio_of_mixed_signs_are_refused():
    fit = gam("y ~ s(x) + re(site)", DATA)
    with pytest.raises(GamError, match="Unknown level of site: 99"):
        fit.average_prediction({"site": 99})
    with pytest.raises(GamError, match="positive averages"):
        fit.average_effect("x", [0.25, 0.75], "ratio")
