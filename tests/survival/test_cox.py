"""Cox models: the information matrix, the rest of the product beside them, and hard cases."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

import gamkit
from gamkit import DataError, FormulaError, GamError, gam
from gamkit.families.partial_likelihood import PartialLikelihood
from gamkit.families.risk_sets import FollowUp, RiskSets
from gamkit.fitting import preview
from tests.benchmarks.survival import scenarios


def cohort(n=400, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({"x": random.uniform(0, 3, n), "z": random.normal(size=n)})
    data["g"], data["unit"] = random.choice(["a", "b"], n), random.integers(0, 20, n)
    data["eta"] = np.sin(2 * data.x) + 0.5 * data.z
    failure, censoring = random.exponential(np.exp(-data.eta)), random.exponential(2, n)
    return data.assign(time=np.minimum(failure, censoring), died=1 * (failure < censoring))


DATA = cohort()
FORMULA = "Surv(time, died) ~ s(x) + z + strata(g)"


@pytest.fixture(scope="module")
def fit():
    return gam(FORMULA, DATA, "cox")


def test_the_gradient_and_information_are_the_likelihoods_derivatives():
    random, n = np.random.default_rng(1), 40
    start = random.integers(0, 3, n)
    follow_up = FollowUp(
        1.0 * (random.random(n) < 0.7),
        start + random.integers(1, 4, n) + 0.0,
        random.integers(0, 2, n),
        start + 0.0,
    )
    sets, eta = RiskSets.of(follow_up, random.uniform(0.5, 2, n)), random.normal(size=n)
    at, steps = PartialLikelihood(sets, eta), 1e-5 * np.eye(n)
    above, below = ([PartialLikelihood(sets, eta + s * h) for h in steps] for s in (1, -1))
    slopes = [(a.value - b.value) / 2e-5 for a, b in zip(above, below, strict=True)]
    assert_allclose(slopes, sets.weights * follow_up.event - at.expected, atol=1e-7)
    information = [(a.expected - b.expected) / 2e-5 for a, b in zip(above, below, strict=True)]
    nuisance = at.nuisance(exact=True)
    factor = nuisance.factor(nuisance.basis.sparse().toarray().T)
    constant = np.outer(at.expected, at.expected) / at.expected.sum()
    assert_allclose(np.diag(at.expected) - factor.T @ factor - constant, information, atol=1e-7)
    transposed = nuisance.basis.sparse() @ nuisance.transposed(np.eye(len(factor)))
    assert_allclose(transposed, factor.T, atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}])
def test_periods_of_many_events_change_the_errors_little(options):
    data = cohort(3000).assign(entry=lambda d: d.time * (d.unit / 25))
    exact = gam("Surv(entry, time, died) ~ x + z", data, "cox", **options)
    coarse = gam("Surv(entry, time, died) ~ s(x, df=1) + z", data, "cox", **options)
    assert coarse.params["z"] == pytest.approx(exact.params["z"], abs=0.01 * exact.bse["z"])
    assert coarse.bse["z"] == pytest.approx(exact.bse["z"], rel=0.003)


@pytest.mark.parametrize("term", ["s(x)", "lo(x)", "s(x, kind='pspline')", "s(x, by=g)", "s(x, z)"])
def test_any_smoother_finds_the_hazard_ratios(term):
    extra = "" if "z" in term else " + z"
    fit = gam(f"Surv(time, died) ~ {term}{extra}", DATA, "cox")
    assert fit.converged
    assert (fit.predict(which="linear") - DATA.eta).std() < 0.25
    assert fit.smooth_table()["pvalue"].iloc[0] < 1e-6


def test_cutting_follow_up_into_pieces_changes_nothing():
    formula = "Surv(start, time, died) ~ s(x, lam=1) + z"
    first = DATA.assign(start=0.0, time=DATA.time / 3, died=0)
    pieces = pd.concat([first, DATA.assign(start=DATA.time / 3)])
    whole, cut = (gam(formula, each, "cox") for each in (DATA.assign(start=0.0), pieces))
    assert_allclose(cut.predict(DATA), whole.predict(DATA), rtol=2e-3)
    assert_allclose(cut.bse, whole.bse, rtol=1e-3)
    assert cut.concordance == pytest.approx(whole.concordance, abs=1e-3)


def test_dates_are_a_time_scale():
    origin = pd.Timestamp("2020-01-01")
    days = DATA.assign(entry=DATA.unit + 0.0, exit=DATA.unit + np.ceil(100 * DATA.time))
    dates = days.assign(**{k: origin + pd.to_timedelta(days[k], "D") for k in ("entry", "exit")})
    one, other = (gam("Surv(entry, exit, died) ~ z", each, "cox") for each in (days, dates))
    assert_allclose(other.params, one.params)
    curve = other.survival({"z": [0]}, ["2020-03-01"])
    assert curve["time"][0] == pd.Timestamp("2020-03-01")
    assert_allclose(curve["survival"], one.survival({"z": [0]}, 60)["survival"])
    with pytest.raises(DataError, match="Subtract the date"):
        gam("Surv(exit, died) ~ z", dates, "cox")


def test_with_no_terms_the_curve_is_nelson_and_aalens():
    ordered = DATA.sort_values("time")
    hazard = np.cumsum(ordered.died / np.arange(len(DATA), 0, -1))
    curve = gam("Surv(time, died) ~ 1", DATA, "cox").average_survival(ordered.time)
    assert_allclose(curve["survival"], np.exp(-hazard))


def test_an_average_is_of_the_rows_curves(fit):
    rows = fit.survival(DATA.assign(z=1), [0.2, 1])
    average = fit.average_survival([0.2, 1], at={"z": [0, 1]})
    assert_allclose(average["survival"][2:], rows.groupby("time")["survival"].mean())
    columns = ["survival", "lower", "upper"]
    one = fit.average_survival([0.2, 1], data=DATA[:1])
    assert_allclose(one[columns], fit.survival(DATA[:1], [0.2, 1])[columns])


def test_differences_in_survival_have_the_errors_of_their_parts():
    fit = gam("Surv(time, died) ~ z + strata(g)", DATA, "cox")
    by_stratum = fit.average_survival(0.5, {"g": ["a", "b"]}, {"z": [0]})
    found = fit.survival_difference("g", ["a", "b"], 0.5, {"z": [0]})
    assert found["estimate"][0] == pytest.approx(by_stratum["survival"].diff()[1])
    # Two baselines are all but independent, and a small change in z is as sure as its coefficient.
    assert found["se"][0] == pytest.approx(np.hypot(*by_stratum["se"]), rel=0.02)
    small = fit.survival_difference("z", [0, 1e-4], 0.7)
    assert -small["estimate"][0] / small["se"][0] == pytest.approx(fit.tvalues["z"], rel=0.03)


def test_survival_from_a_later_start_is_a_ratio(fit):
    plain = fit.survival(DATA[:1], [0.3, 1])["survival"]
    assert fit.survival(DATA[:1], 1, start=0.3)["survival"][0] == pytest.approx(plain[1] / plain[0])


def test_what_is_unknown_is_nan(fit):
    new = pd.DataFrame({"x": [1, np.nan, 1], "z": 0, "g": ["a", "a", None]}, index=[*"pqr"])
    with pytest.warns(gamkit.ExtrapolationWarning, match="Follow-up ends"):
        curves = fit.survival(new, [0, 1, 1000]).set_index(["row", "time"])["survival"]
    assert curves.dropna().index.tolist() == [("p", 0), ("p", 1)]
    assert curves["p", 0] == 1
    with pytest.raises(DataError, match="column 'g'"):
        fit.survival(new[["x", "z"]], 1)


def test_the_test_of_proportional_hazards_finds_the_term_that_fades():
    data = DATA.assign(time=DATA.time ** np.where(DATA.g == "a", 1, 2.5))
    for options in ({}, {"cov_type": "HC1"}):
        fit = gam("Surv(time, died) ~ s(x) + g", data, "cox", **options)
        pvalues = fit.proportional_hazards_test()["pvalue"]
        assert pvalues["g"] < 1e-6 < 0.01 < pvalues["s(x)"]


def test_a_file_keeps_the_curves_but_no_event(fit, tmp_path):
    fit.save(tmp_path / "model")
    loaded = gamkit.load(tmp_path / "model")
    assert str(loaded.summary()) == str(fit.summary())
    times = np.linspace(0.1, 1.5, 15)
    exact, coarse = (each.survival(DATA[:20], times) for each in (fit, loaded))
    widths = exact["upper"] - exact["lower"]
    assert (np.abs(coarse["survival"] - exact["survival"]) < widths / 3 + 1e-3).all()

    baseline = loaded._derived.survival.baseline
    by_stratum = np.split(baseline.times, baseline.sizes[:1])
    for knots, (_, events) in zip(by_stratum, DATA[DATA.died == 1].groupby("g"), strict=True):
        counts = np.histogram(events.time, knots)[0]
        assert counts[counts > 0].min() >= 10
        assert counts.sum() == len(events)
        assert not np.isin(knots[:-1], events.time).any()
    loaded.save(tmp_path / "again")
    sizes = (len(zipfile.ZipFile(tmp_path / name).namelist()) for name in ("model", "again"))
    assert len(set(sizes)) == 1
    assert_allclose(pickle.loads(pickle.dumps(loaded)).survival(DATA[:20], times), coarse)
    assert_allclose(pickle.loads(pickle.dumps(fit)).survival(DATA[:20], times), exact)


def test_a_file_keeps_steps_of_many_events_exactly_and_no_small_stratum(tmp_path):
    data = DATA.assign(time=np.ceil(DATA.time * 3).clip(upper=4), small=DATA.index < 5)
    fit = gam("Surv(time, died) ~ z + strata(small)", data, "cox")
    fit.save(tmp_path / "model")
    loaded, times = gamkit.load(tmp_path / "model"), [0.5, 1, 1.9, 2, 4]
    assert_allclose(loaded.survival(data[5:7], times), fit.survival(data[5:7], times))
    with pytest.raises(GamError, match="stratum True, which had fewer than 10 events"):
        loaded.survival(data[:1], 1)


def test_effects_tables_draws_and_comparisons(fit):
    assert fit.params.index.tolist() == fit.cov_params().index.tolist() == ["z"]
    ratios = fit.effect_table(exponentiate=True).set_index("term")
    assert ratios.loc["z", "effect"] == pytest.approx(np.exp(fit.params["z"]))
    assert f"{ratios.loc['z', 'upper']:.3f}" in str(fit.summary())
    draws = fit.draws({"x": [1, 1], "z": [0, 1]}, which="linear")
    assert draws.diff().loc[1].std() == pytest.approx(fit.bse["z"], rel=0.1)
    small = gam("Surv(time, died) ~ s(x) + strata(g)", DATA, "cox")
    assert gamkit.anova(small, fit)["pvalue"][1] < 1e-6
    with pytest.raises(GamError, match="different responses"):
        gamkit.anova(gam("Surv(time, died) ~ s(x)", DATA, "cox"), fit)


def test_stepwise_keeps_the_strata():
    chosen = gamkit.stepwise(
        "Surv(time, died) ~ z + unit + strata(g)", DATA, "cox", criterion="bic"
    )
    assert chosen.formula == "Surv(time, died) ~ z + strata(g)"
    assert len(pickle.loads(pickle.dumps(chosen)).survival(DATA[:1], 1)) == 1


def test_plots(fit):
    assert fit.plot("s(x)", exponentiate=True).axes[0].get_ylabel().startswith("Hazard ratio")
    assert len(fit.plot_survival(at={"g": ["a", "b"]}).axes[0].lines) == 2
    assert len(fit.plot_survival(DATA[:3]).axes[0].lines) == 3
    assert [ax.get_title() for ax in fit.plot_proportional_hazards().axes] == ["s(x)", "z"]
    assert len(fit.plot_diagnostics().axes) == 4
    plt.close("all")


@pytest.mark.parametrize(
    ("formula", "changes", "error", "message"),
    [
        (FORMULA, {"died": 0}, DataError, "no events"),
        (FORMULA, {"time": DATA.time - 0.5}, DataError, "cannot be negative"),
        (FORMULA, {"time": np.inf}, DataError, "must be finite"),
        (FORMULA, {"died": DATA.unit % 3}, DataError, "died == 2"),
        (FORMULA, {"died": DATA.g}, DataError, "died == 'b'"),
        ("Surv(x, time, died) ~ z", {}, DataError, "not after x"),
        ("Surv(time, died) ~ z + I(time)", {}, DataError, "such as the time itself"),
        ("Surv(time, died) ~ s(unit) + strata(unit)", {}, DataError, "constant within each"),
        ("Surv(time) ~ z", {}, FormulaError, r"Surv\(time, event\)"),
        ("Surv(x, time, died, type='interval') ~ z", {}, FormulaError, "kinds of censoring"),
        ("time ~ z", {}, FormulaError, "needs a response such as"),
        ("Surv(time, died) ~ z * strata(g)", {}, FormulaError, "in each stratum"),
        ("Surv(time, died) ~ z + cluster(unit)", {}, FormulaError, "cov_type"),
        ("Surv(time, died) ~ z + frailty(unit)", {}, FormulaError, r"re\(g\)"),
    ],
)
def test_bad_input_is_named(formula, changes, error, message):
    with pytest.raises(error, match=message):
        gam(formula, DATA.assign(**changes), "cox")


def test_survival_formulas_need_the_cox_family():
    with pytest.raises(FormulaError, match="family='cox'"):
        gam(FORMULA, DATA)
    with pytest.raises(FormulaError, match="for a Cox model"):
        gam("time ~ strata(g)", DATA)


def test_dask_is_refused_by_name():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, 2)
    with pytest.raises(GamError, match="cox family needs all its rows"):
        gam(FORMULA, frame, "cox")


def test_a_column_that_the_strata_hold_is_aliased():
    with pytest.warns(gamkit.AliasingWarning, match=r"g\[T.b\]"):
        fit = gam("Surv(time, died) ~ z + g + strata(g)", DATA, "cox")
    assert_allclose(fit.params["z"], gam("Surv(time, died) ~ z + strata(g)", DATA, "cox").params)


def test_a_level_without_events_is_separation():
    data = DATA.assign(died=DATA.died * (DATA.g == "a"))
    with pytest.warns(gamkit.SeparationWarning, match=r"g\[T.b\]"):
        fit = gam("Surv(time, died) ~ z + g", data, "cox")
    alone = gam("Surv(time, died) ~ z", data[data.g == "a"], "cox")
    assert_allclose([fit.params["z"], fit.bse["z"]], [alone.params["z"], alone.bse["z"]], rtol=1e-4)


def test_robust_bands_do_not_depend_on_the_size_of_the_weights():
    fits = (
        gam("Surv(time, died) ~ z", DATA.assign(w=w), "cox", weights="w", cov_type="HC1")
        for w in (1, 500)
    )
    assert_allclose(*(fit.survival({"z": [1]}, 0.5) for fit in fits))


def test_fractional_weights_get_robust_errors_and_their_size_does_not_decide_the_smoothness():
    weights = np.random.default_rng(2).uniform(0.5, 3, len(DATA))
    small, large = (
        gam(FORMULA, DATA, "cox", weights=k * weights, cov_type="nonrobust") for k in (0.01, 100)
    )
    assert_allclose(large.edf, small.edf, rtol=0.02)
    default = gam(FORMULA, DATA, "cox", weights=100 * weights)
    assert default.cov_type == "HC1"
    assert_allclose(default.edf, small.edf, 0.15)
    assert gam(FORMULA, DATA, "cox", weights=np.ceil(weights)).cov_type == "nonrobust"


def test_early_events_do_not_make_a_curve_interpolate():
    random = np.random.default_rng([0, 1])
    *_, data = (scenarios.cohort(random, *scenarios.COHORTS["small"]) for _ in range(71))
    assert gam(f"Surv(time, died) ~ {scenarios.TERMS}", data, "cox").df_model < 12


@pytest.mark.parametrize("has_events", [True, False])
def test_a_start_from_a_sample_gives_the_same_fit(monkeypatch, has_events):
    data, formula = cohort(2000), "Surv(time, died) ~ s(x) + s(z) + s(unit)"
    if not has_events:
        data.loc[(np.arange(500) * preview._GOLDEN % 1 * len(data)).astype(int), "died"] = 0
    expected = gam(formula, data, "cox").predict(which="linear")
    monkeypatch.setattr(preview, "_FEWEST_ROWS", 0)
    monkeypatch.setattr(preview, "_SAMPLED_ROWS", 500)
    found = gam(formula, data, "cox").predict(which="linear")
    assert found.equals(expected) != has_events
    assert_allclose(found, expected, atol=0.005)
