"""`ar1()`, `tied()` and `noise="auto"`, against dense algebra and simulated truths."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.linalg import null_space
from scipy.signal import lfilter

import gamkit
from gamkit import GamError, anova, gam, stepwise
from gamkit.fitting.whole_fit import restricted_deviance
from gamkit.noise.lone_curve import tied_gain

pytestmark = pytest.mark.filterwarnings("ignore::gamkit.ExtrapolationWarning")


def serial(rng, n, rho):
    shocks = rng.normal(size=n)
    shocks[1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], shocks)


def rms(errors):
    return np.sqrt(np.mean(np.square(np.asarray(errors))))


def components(fit):
    return fit.variance_components().set_index("name")["estimate"]


@pytest.fixture(scope="module")
def series():
    rng, t = np.random.default_rng(1), np.arange(300)
    data = pd.DataFrame({"t": t, "x": rng.uniform(size=300), "trend": 2 * np.sin(t / 32)})
    data["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(t, "D")
    return data.assign(y=data.trend + serial(rng, 300, 0.7))


@pytest.fixture(scope="module")
def found(series):
    return gam("y ~ s(t)", series)


class Kriging:
    """y = β₀ + β₁x + AR(1) within groups + error, written out densely."""

    def __init__(self):
        rng = np.random.default_rng(2)
        data = pd.DataFrame({"g": np.repeat([*"abc"], 70), "t": np.tile(np.arange(70.0), 3)})
        data["x"] = rng.normal(size=210)
        data["y"] = data.x + 2 * serial(rng, 210, 0.8) + rng.normal(size=210)
        self.data = data.sample(160, random_state=0)
        self.fit = gam("y ~ x + ar1(t, by=g)", self.data)
        self.design = np.column_stack([np.ones(160), self.data.x])

    @staticmethod
    def covariance(a, b, sd, rho):
        same = np.equal.outer(a.g.to_numpy(object), b.g.to_numpy(object))
        return sd**2 * same * rho ** np.abs(np.subtract.outer(a.t.to_numpy(), b.t.to_numpy()))

    def criterion(self, parameters):
        sd, rho, error = parameters
        total = self.covariance(self.data, self.data, sd, rho) + error**2 * np.eye(160)
        solved, y = np.linalg.solve(total, self.design), self.data.y.to_numpy()
        information = self.design.T @ solved
        residuals = y - self.design @ np.linalg.solve(information, solved.T @ y)
        determinants = np.linalg.slogdet(total)[1] + np.linalg.slogdet(information)[1]
        return residuals @ np.linalg.solve(total, residuals) + determinants

    def predict(self, new):
        sd, rho, error = components(self.fit)
        inverse = np.linalg.inv(
            self.covariance(self.data, self.data, sd, rho) + error**2 * np.eye(160)
        )
        shared, y = self.covariance(new, self.data, sd, rho), self.data.y.to_numpy()
        variance = np.linalg.inv(self.design.T @ inverse @ self.design)
        left = np.column_stack([np.ones(len(new)), new.x]) - shared @ inverse @ self.design
        mean = shared @ inverse @ y + left @ variance @ self.design.T @ inverse @ y
        own = self.covariance(new, new, sd, rho) - shared @ inverse @ shared.T
        return mean, own + left @ variance @ left.T


@pytest.fixture(scope="module")
def kriging():
    return Kriging()


NEW = pd.DataFrame(
    {"g": [*"aaaaaaabbzzw"], "t": [-3, 10, 10.3, 10.6, 12.5, 71, 74, 0, 200, 5, 6, 5], "x": 0.5}
)


def test_ar1_finds_the_optimum_of_the_dense_restricted_likelihood(kriging):
    bounds = [(0.1, 9), (0.01, 0.99), (0.1, 9)]
    best = optimize.minimize(kriging.criterion, [1.5, 0.6, 1], bounds=bounds)
    np.testing.assert_allclose(components(kriging.fit), best.x, rtol=2e-3)


def test_predictions_in_gaps_beyond_the_ends_and_in_new_series_are_krigings(kriging):
    (mean, covariance), result = kriging.predict(NEW), kriging.fit.get_prediction(NEW)
    np.testing.assert_allclose(result.predicted_mean, mean, atol=1e-6)
    np.testing.assert_allclose(result.se_mean, np.sqrt(covariance.diagonal()), rtol=1e-3)


def test_draws_are_correlated_over_time(kriging):
    covariance, draws = kriging.predict(NEW)[1], kriging.fit.draws(NEW[::-1], n=40_000)[::-1]
    errors = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(
        np.corrcoef(draws), covariance / np.outer(errors, errors), atol=0.025
    )
    np.testing.assert_allclose(draws.std(axis=1), errors, rtol=0.03)


def test_a_contrast_between_times_allows_for_their_correlation(kriging):
    covariance = kriging.predict(NEW)[1]
    table = kriging.fit.partial_effect("t", at={"g": "a", "t": [-3, 10.3, 74]}, reference=10.6)
    variances = [covariance[k, k] + covariance[3, 3] - 2 * covariance[k, 3] for k in (0, 2, 6)]
    np.testing.assert_allclose(table.se, np.sqrt(variances), rtol=1e-3)


def test_a_long_series_is_absorbed_to_the_same_fit(kriging, monkeypatch, tmp_path):
    data = kriging.data.assign(x=kriging.data.x.round())
    formula, new = "y ~ s(x) + g + ar1(t, by=g)", NEW[:9]
    dense = gam(formula, data)
    expected = [dense.get_prediction(rows).summary_frame() for rows in (new[5:7], data)]
    monkeypatch.setattr("gamkit.fitting.long_series._FEWEST_TIMES", 0)
    monkeypatch.setattr("gamkit.defaults.LONG_SERIES_GAIN", 1e-5)
    fit = gam(formula, data)
    assert not isinstance(fit._derived.analysis.posterior.smooths[1].loadings, np.ndarray)
    np.testing.assert_allclose(fit.get_prediction(new[5:7]).summary_frame(), expected[0], atol=0.01)
    np.testing.assert_allclose(fit.edf, dense.edf, rtol=0.01)
    fit.save(tmp_path / "model.gam", keep_noise=True)
    for copy in (fit, pickle.loads(pickle.dumps(fit)), gamkit.load(tmp_path / "model.gam")):
        np.testing.assert_allclose(
            copy.get_prediction(data).summary_frame(), expected[1], atol=0.01
        )


@pytest.mark.parametrize("period", [None, 1.0])
def test_the_gain_of_tied_noise_and_its_estimate_are_those_of_dense_reml(period):
    rng = np.random.default_rng(5)
    values, group = np.sort(rng.uniform(size=60)), rng.integers(60, size=240)
    x, noise = values[group], rng.normal(0, 0.3, 60)[group] + rng.normal(0, 0.5, 240)
    data, gaps = {"x": x, "y": np.sin(2 * np.pi * x) + noise}, np.abs(x[:, None] - x)
    kernel = -((gaps * (1 - gaps)) ** 2) if period else gaps**3
    contrasts = null_space(np.vander(x, 1 if period else 2).T)
    r, parts = data["y"] @ contrasts, [contrasts.T @ k @ contrasts for k in (kernel, gaps == 0)]

    def reml(logs):
        variance = np.eye(len(r)) + sum(map(np.multiply, np.exp(logs), parts))
        return len(r) * np.log(r @ np.linalg.solve(variance, r)) + np.linalg.slogdet(variance)[1]

    without, beside = (optimize.minimize(reml, start).fun for start in ([3.0], [3.0, -1.0]))
    plain, tied = (
        gam(f"y ~ s(x, period={period}){more}", data, noise="independent")
        for more in ("", " + tied(x)")
    )
    before, after = (restricted_deviance(each._derived.fit.solution) for each in (plain, tied))
    assert before - after == pytest.approx(without - beside, abs=0.1)
    if period is None:
        points, which, counts = np.unique(x, return_inverse=True, return_counts=True)
        sums = counts * 1.0, counts * 1.0, np.bincount(which, plain.resid_response)
        estimate = tied_gain(plain._derived.fit, 0, points, *sums)
        assert estimate == pytest.approx(without - beside, abs=1)


def test_tied_noise_is_a_random_intercept_for_each_value():
    rng = np.random.default_rng(3)
    x = np.repeat(np.arange(60) / 7, 4)
    data = {"x": x, "y": np.sin(x) + np.repeat(rng.normal(0, 0.5, 60), 4) + rng.normal(0, 0.3, 240)}
    added, written = gam("y ~ s(x)", data), gam("y ~ s(x) + re(x)", data)
    assert list(added.edf.index) == ["s(x)", "tied(x)"]
    np.testing.assert_allclose(components(added), components(written), rtol=0.01)
    np.testing.assert_allclose(added.fittedvalues, written.fittedvalues, atol=0.01)
    assert added.predict({"x": [0.05]}, which="terms")["tied(x)"].iloc[0] == 0


@pytest.mark.parametrize("term", ["s(t)", "s(date)", "lo(t)", "s(t, kind='running_mean')"])
def test_serial_noise_is_added_and_the_trend_is_not_fooled(series, term):
    fit = gam(f"y ~ {term}", series.sample(frac=1, random_state=0))
    assert components(fit)["rho"] == pytest.approx(0.7, abs=0.12)
    assert rms(fit.predict(series, exclude="random") - series.trend) < 0.45
    assert fit.edf[term] < 15


def test_what_is_added_is_told_and_can_be_left_out(series, found):
    text = " ".join(str(found.summary()).split())
    assert "Added ar1(t): rows that are close in t have correlated errors" in text
    left = np.sum((series.y - found.predict(exclude="random")) ** 2) / found.null_deviance
    assert f"Without the noise: {1 - left:.1%}" in text
    assert found.formula == "y ~ s(t)"
    terms = found.predict(which="terms")
    np.testing.assert_allclose(terms.sum(axis=1), found.fittedvalues)
    np.testing.assert_allclose(found.predict(exclude="random"), terms["Intercept"] + terms["s(t)"])
    assert found.predict({"other": [1]}, exclude="s(t)").iloc[0] == found.params["Intercept"]
    assert list(found.effect_table(at={"t": [10, 20]})["term"].unique()) == ["s(t)"]
    inner = series[1:-1]  # At the ends the curve may leave at another slope.
    slope = found.partial_effect("t", at=inner.t, derivative=1).effect.mean()
    assert found.average_effect("t", data=inner).estimate.iloc[0] == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(t)", {"noise": "independent"}),
        ("y ~ s(t)", {"cov_type": "HC1"}),
        ("y ~ s(t, df=5)", {}),
        ("y ~ s(x)", {}),
        ("x ~ s(t)", {}),
    ],
)
def test_nothing_is_added_unasked(series, formula, options):
    assert len(gam(formula, series, **options).edf) == 1


def test_a_fast_wave_is_left_to_the_curve():
    t = np.arange(720)
    wave = np.sin(2 * np.pi * t / 24)
    fit = gam("y ~ s(t)", {"t": t, "y": wave + np.random.default_rng(4).normal(0, 0.3, 720)})
    assert rms(fit.predict(exclude="random") - wave) < 0.17


def test_each_subject_gets_a_series():
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"who": np.repeat(np.arange(40), 15), "age": np.tile(np.arange(15), 40)})
    noise = np.concatenate([serial(rng, 15, 0.6) + rng.normal() for _ in range(40)])
    fit = gam("y ~ s(age) + re(who)", data.assign(y=np.sqrt(data.age) + noise))
    assert list(fit.edf.index) == ["s(age)", "re(who)", "ar1(age, by=who)"]
    assert components(fit)["rho"] == pytest.approx(0.6, abs=0.15)
    assert len(fit.plot().axes) == 2


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_counts(series, family):
    rng = np.random.default_rng(6)
    mean = np.exp(3 + series.trend / 4 + 0.4 * serial(rng, 300, 0.7))
    counts = (
        rng.poisson(mean) if family == "poisson" else rng.negative_binomial(15, 15 / (15 + mean))
    )
    fit = gam("y ~ s(t)", series.assign(y=counts), family)
    assert fit.converged
    assert components(fit)["rho"] == pytest.approx(0.7, abs=0.15)
    assert components(fit)["sd"] == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_copies_of_rows_count_once(series, family):
    y = np.sin(6 * series.x) + np.random.default_rng(7).normal(size=300)
    data = series.assign(y=y if family == "gaussian" else y > 0)
    joined = pd.concat([data] * 4, ignore_index=True)
    once, fit = gam("y ~ s(x)", data, family), gam("y ~ s(x)", joined, family)
    assert (fit.nobs, len(fit.fittedvalues)) == (300, 1200)
    assert "Repeated rows: 900" in str(fit.summary())
    pd.testing.assert_frame_equal(fit.partial_effect("x"), once.partial_effect("x"))
    assert anova(gam("y ~ x", joined, family), fit).pvalue[1] == pytest.approx(
        anova(gam("y ~ x", data, family), once).pvalue[1]
    )


def test_rows_that_are_alike_by_chance_all_count():
    rng = np.random.default_rng(8)
    x = rng.integers(200, size=600)
    assert gam("y ~ s(x)", {"x": x, "y": rng.random(600) < 0.01}, "binomial").nobs == 600


def test_comparisons_hold_the_noise_fixed(series, found):
    table = anova(gam("y ~ t", series), found, gam("y ~ s(t) + x", series))
    assert table.pvalue[1] == found.smooth_table().pvalue_nonlinear["s(t)"]
    written = [gam(f"y ~ s(t) + ar1(t){more}", series) for more in ("", " + x")]
    assert table.pvalue[2] == pytest.approx(anova(*written).pvalue[1], rel=1e-3)
    flat = series.assign(y=series.y - series.trend)
    chosen = stepwise("y ~ s(t) + s(x)", flat, criterion="bic")
    assert (chosen.formula, list(chosen.edf.index)) == ("y ~ 1", ["ar1(t)"])


def test_a_file_forecasts_alike_but_does_not_hold_the_series(series, found, tmp_path):
    future, path = {"t": np.arange(299, 320)}, tmp_path / "model.gam"
    for export in (lambda: found.save(path), found.to_sql):
        with pytest.raises(gamkit.GamError, match=r"ar1\(t\), which .* has 300 value.*keep_noise"):
            export()
    assert not path.exists()
    assert len(found.to_sql(keep_noise=False)) < len(found.to_sql(exclude="random")) + 1000
    found.save(path, keep_noise=False)
    loaded = gamkit.load(path)
    pd.testing.assert_frame_equal(
        *(f.get_prediction(future).summary_frame() for f in (loaded, found))
    )
    np.testing.assert_allclose(loaded.draws(future, 5), found.draws(future, 5))
    past = series[:250]
    np.testing.assert_allclose(
        loaded.predict(past), found.predict(past, exclude="random"), atol=1e-5
    )
    assert str(loaded.summary()) == str(found.summary())
    found.save(path, keep_noise=True)
    for copy in (gamkit.load(path), pickle.loads(pickle.dumps(found))):
        np.testing.assert_allclose(copy.predict(series), found.fittedvalues)


def test_a_written_term_needs_the_same_choice(kriging, tmp_path):
    fit, path = kriging.fit, tmp_path / "model.gam"
    with pytest.raises(gamkit.GamError, match="keep_noise=True"):
        fit.save(path)
    fit.save(path, keep_noise=True)
    np.testing.assert_allclose(gamkit.load(path).predict(NEW), fit.predict(NEW))
    fit.save(path, keep_noise=False)
    assert len(gamkit.load(path).partial_effect("ar1(t, by=g)")) == 3


def test_noise_that_averages_enough_rows_is_saved_whole_without_asking(tmp_path):
    rng = np.random.default_rng(9)
    x = np.repeat(rng.uniform(size=30), 5)
    fit = gam("y ~ tied(x)", {"x": x, "y": np.sin(999 * x) + rng.normal(0, 0.2, 150)})
    fit.save(tmp_path / "model.gam")
    loaded = gamkit.load(tmp_path / "model.gam")
    np.testing.assert_allclose(loaded.predict({"x": x}), fit.fittedvalues)


def test_a_file_holds_no_value_of_a_few_tied_rows(tmp_path):
    rng = np.random.default_rng(9)
    x = np.repeat(rng.uniform(size=50), 2)
    fit = gam("y ~ tied(x)", {"x": x, "y": np.sin(999 * x) + rng.normal(0, 0.2, 100)})
    fit.save(tmp_path / "model.gam", keep_noise=False)
    result = gamkit.load(tmp_path / "model.gam").get_prediction({"x": x})
    np.testing.assert_allclose(result.predicted_mean, fit.params["Intercept"])
    np.testing.assert_allclose(
        result.se_mean, np.hypot(fit.bse["Intercept"], components(fit)["sd"])
    )


def test_the_plot_draws_the_noise_with_its_curve(found):
    (ax,) = found.plot().axes
    expected = found.fittedvalues - found.params["Intercept"]
    (line,) = [each for each in ax.lines if each.get_linewidth() == 0.5]
    np.testing.assert_allclose(line.get_ydata(), expected, atol=1e-9)
    assert found.plot("ar1(t)").axes[0].get_title() == "ar1(t)"


def test_diagnostics_show_a_series_autocorrelation(series):
    fit = gam("y ~ s(t, df=6)", series)
    residuals, bars = fit.resid_response.to_numpy(), fit.plot_diagnostics().axes[4].collections[1]
    first = np.mean(residuals[1:] * residuals[:-1]) / np.mean(residuals**2)
    assert bars.get_segments()[0][1, 1] == pytest.approx(first)
    assert len(gam("y ~ s(x)", series).plot_diagnostics().axes) == 4


def test_diagnostics_count_the_noise_as_error(found):
    assert found.plot_diagnostics().axes[0].lines[0].get_ydata().std() == pytest.approx(1, abs=0.1)


def test_a_dask_frame_gets_the_same_noise(series, found):
    frame = pytest.importorskip("dask.dataframe").from_pandas(series, npartitions=2)
    fit = gam("y ~ s(t)", frame)
    np.testing.assert_allclose(components(fit), components(found), rtol=1e-3)
    np.testing.assert_allclose(fit.fittedvalues.compute(), found.fittedvalues, atol=1e-3)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ s(t)", {"noise": "none"}, "noise"),
        ("y ~ ar1(t, x)", {}, r"write ar1\(time\)"),
        ("y ~ ar1(t, df=3)", {}, "takes no df"),
        ("y ~ ar1(t, by=x)", {}, "no series has more than one time"),
        ("y ~ tied(x)", {}, "none is tied"),
        ("y ~ ar1(t)", {"cov_type": "HC1"}, "Use one"),
    ],
)
def test_mistakes_are_named(series, formula, options, message):
    with pytest.raises(GamError, match=message):
        gam(formula, series, **options)


def test_smooth_counts_copies_once(series):
    once, copies = (
        gamkit.smooth(series.x, series.y),
        gamkit.smooth(*np.tile([series.x, series.y], 3)),
    )
    np.testing.assert_allclose(copies.fittedvalues, np.tile(once.fittedvalues, 3))
    np.testing.assert_allclose(copies.se([0.5]), once.se([0.5]))


@pytest.mark.parametrize("shift", [0, 10])
@pytest.mark.parametrize("options", ["kind='loess'", "kind='kernel'", "kind='loess', span=0.3"])
def test_a_cycle_joins_smoothly_across_a_gap_where_its_band_widens(options, shift, tmp_path):
    rng = np.random.default_rng(10)
    hour = rng.uniform(9, 21, 400)
    y = 8 * np.exp(-((hour - 12.5) ** 2) / 2) + 10 * np.exp(-((hour - 19) ** 2) / 2)
    data = {"hour": hour + shift, "y": y + rng.normal(size=400)}
    fit, minutes = gam(f"y ~ s(hour, period=24, {options})", data), np.arange(1441) / 60 + shift
    result = fit.get_prediction({"hour": minutes})
    assert np.abs(np.diff(result.predicted_mean)).max() < 0.25
    assert result.se_mean[3 * 60] > 1.3 * result.se_mean[15 * 60]
    fit.save(tmp_path / "model.gam")
    loaded = gamkit.load(tmp_path / "model.gam")
    np.testing.assert_allclose(loaded.predict({"hour": minutes}), result.predicted_mean)


def test_copies_that_differ_in_another_column_are_tied_noise():
    rng = np.random.default_rng(11)
    x = rng.uniform(size=100)
    once = pd.DataFrame({"x": x, "y": np.sin(6 * x) + rng.normal(0, 0.5, 100)})
    fit = gam("y ~ s(x) + z", pd.concat([once] * 5).assign(z=rng.normal(size=500)))
    alone = gam("y ~ s(x)", once)
    assert components(fit)["sd"] == pytest.approx(np.sqrt(alone.scale), rel=0.02)
    assert fit.edf["s(x)"] == pytest.approx(alone.edf["s(x)"], rel=0.05)


def test_a_negative_binomial_converges_when_the_noise_takes_all_its_overdispersion():
    rng, t = np.random.default_rng(6), np.arange(400)
    noise = np.convolve(rng.normal(0, 0.25, 400), 0.8 ** np.arange(50))[:400]
    data = {"t": t, "y": rng.poisson(np.exp(3 + np.sin(t / 60) + noise))}
    fit, poisson = (gam("y ~ ar1(t)", data, family) for family in ("negative_binomial", "poisson"))
    assert len(fit.fit_history["df"]) < 40
    assert fit.family.alpha < 1e-4
    assert fit.llf == pytest.approx(poisson.llf, abs=0.05)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_bootstrap_varies_as_that_of_a_linear_model_does(family):
    rng = np.random.default_rng(12)
    data = pd.DataFrame({"x": rng.uniform(size=300), "z": rng.normal(size=300)})
    data["y"] = rng.poisson(np.exp(2 + data.x / 2 + data.z / 5))
    resamples = [data.sample(frac=1, replace=True, random_state=k) for k in range(12)]
    fits = [gam("y ~ s(x) + z", each, family) for each in resamples]
    found = [fit.params["z"] for fit in fits]
    expected = [gam("y ~ x + z", each, family).params["z"] for each in resamples]
    assert max(fit.nobs for fit in fits) < 220
    assert np.std(np.subtract(found, expected)) < 0.25 * np.std(expected)


def test_smooth_weights_the_rows_of_a_resample(series):
    resample = series.sample(frac=1, replace=True, random_state=0)
    curve = gamkit.smooth(resample.x, resample.y)
    assert curve(resample.x.to_numpy()).mean() == pytest.approx(resample.y.mean(), abs=1e-3)
