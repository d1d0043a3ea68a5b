"""Quantile regression: its estimates and errors, several quantiles at once, and hard cases."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

import gamkit
from gamkit import DataError, GamError, gam
from tests.reference import survival_models as models


def sample(n=600, seed=0):
    """The spread grows fivefold along x."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame({"x": random.uniform(0, 3, n), "g": random.choice(["a", "b"], n)})
    data["mean"], data["sd"] = np.sin(2 * data.x) + (data.g == "b"), 0.15 + 0.2 * data.x
    return data.assign(y=random.normal(data["mean"], data["sd"]), z=random.normal(size=n))


DATA = sample()
QUANTILES = [0.1, 0.5, 0.9]


def truth(data, quantile):
    return stats.norm.ppf(quantile, data["mean"], data["sd"])


@pytest.fixture(scope="module")
def fits():
    return gam("y ~ s(x) + g", DATA, "quantile", quantile=[0.9, 0.1, 0.5])


@pytest.mark.parametrize("quantile", QUANTILES)
def test_each_quantile_is_found_and_its_band_follows_the_spread(fits, quantile):
    fit = fits.predictors[quantile]
    found = fit.get_prediction()
    assert np.mean(((found.predicted_mean - truth(DATA, quantile)) / found.se_mean) ** 2) < 2
    assert np.mean(fit.resid_response < 0) == pytest.approx(quantile, abs=0.015)
    assert found.se_mean[DATA.x > 2.5].mean() > 1.7 * found.se_mean[DATA.x < 0.5].mean()
    residuals = fit.resid_response
    assert fit.deviance == pytest.approx(2 * np.sum(residuals * (quantile - (residuals < 0))))


@pytest.mark.parametrize("quantile", [0.25, 0.9])
def test_a_line_is_near_statsmodels_with_the_errors_of_theory(quantile):
    random = np.random.default_rng(1)
    data = pd.DataFrame({"x": random.normal(size=4000)})
    data["y"] = data.x + random.gamma(3, size=4000)
    fit, peer = gam("y ~ x", data, "quantile", quantile=quantile), smf.quantreg("y ~ x", data)
    assert (np.abs(fit.params - peer.fit(quantile).params) < 0.7 * fit.bse).all()
    density = stats.gamma.pdf(stats.gamma.ppf(quantile, 3), 3)
    assert_allclose(fit.bse, np.sqrt(quantile * (1 - quantile) / 4000) / density, rtol=0.2)


@pytest.mark.parametrize(
    "term", ["lo(x)", "s(x, df=6)", "s(x, by=g)", "s(x, z)", "s(x) + re(unit)"]
)
def test_any_term(term):
    data = DATA.assign(unit=DATA.index % 15)
    fit = gam(f"y ~ {term} + g", data, "quantile", quantile=0.75)
    assert fit.converged
    assert (fit.predict() - truth(DATA, 0.75)).std() < 0.15


def test_units_origin_offset_and_the_size_of_the_weights_change_nothing(fits):
    data = DATA.assign(y=1e6 + 1e-3 * DATA.y + DATA.z, w=50.0)
    fit = gam("y ~ s(x) + g + offset(z)", data, "quantile", quantile=0.9, weights="w")
    plain = fits.predictors[0.9]
    assert_allclose(1e3 * (fit.predict() - 1e6 - DATA.z), plain.predict(), atol=2e-3)
    assert_allclose(1e3 * fit.bse, plain.bse, rtol=0.01)
    assert fit.deviance / fit.null_deviance == pytest.approx(
        plain.deviance / plain.null_deviance, 1e-3
    )


def test_weights_count_rows():
    y = np.arange(1000.0)
    fit = gam("y ~ 1", {"y": y}, "quantile", weights=np.where(y < 500, 1, 3))
    assert fit.params["Intercept"] == pytest.approx(500 + 500 / 3, abs=1)


def test_outliers_and_a_strong_signal_do_no_harm():
    data = DATA.assign(y=DATA.y + 1000 * DATA.x)
    data.loc[:5, "y"] = 1e9
    fit = gam("y ~ s(x) + g", data, "quantile")
    assert (fit.predict() - 1000 * DATA.x - DATA["mean"]).abs().max() < 0.3


def test_a_response_that_is_mostly_zero_or_has_no_spread():
    data = DATA.assign(y=np.maximum(DATA.y - 1, 0), line=2 * DATA.x, flat=3.0)
    assert gam("y ~ s(x)", data, "quantile", quantile=0.1).predict().abs().max() < 0.05
    assert_allclose(
        gam("line ~ s(x)", data, "quantile", quantile=0.9).predict(), data.line, atol=1e-6
    )
    assert_allclose(gam("flat ~ s(x)", data, "quantile", quantile=0.9).predict(), 3, atol=1e-6)


def test_several_quantiles_never_cross(fits):
    far = pd.DataFrame({"x": np.linspace(-30, 30, 50), "g": "a"})
    with pytest.warns(gamkit.ExtrapolationWarning):
        ordered, frame, own = (
            fits.predict(far),
            fits.get_prediction(far).summary_frame(),
            np.column_stack([part.predict(far) for part in fits.predictors.values()]),
        )
    assert ordered.columns.tolist() == QUANTILES
    assert (np.diff(own) < 0).any()
    assert_allclose(ordered, np.sort(own))
    assert_allclose(frame.xs("mean", axis=1, level=1), ordered)
    assert (frame.xs("mean_ci_lower", axis=1, level=1) < ordered).all(axis=None)


def test_a_set_has_each_quantiles_tables(fits):
    alone = gam("y ~ s(x) + g", DATA, "quantile", quantile=0.5)
    assert_allclose(fits.params[0.5], alone.params)
    assert fits.smooth_table().loc[0.5].equals(alone.smooth_table())
    assert fits.predict_quantiles(DATA[:3], 0.5).equals(alone.predict_quantiles(DATA[:3]))
    assert "Smooth terms: 0.9 quantile" in str(fits.summary())
    assert "AIC" not in str(alone.summary())
    with pytest.raises(GamError, match=r"predictors\[0.1\].draws"):
        fits.draws()
    assert not hasattr(fits, "draws")
    with pytest.raises(GamError, match=r"and not 0\.97"):
        fits.predict_quantiles(q=[0.5, 0.97])
    with pytest.raises(GamError, match="no likelihoods"):
        gamkit.anova(alone, alone)


def test_saving_and_pickling(fits, tmp_path):
    for fit in (fits, fits.predictors[0.9]):
        fit.save(tmp_path / "model")
        for copy in (gamkit.load(tmp_path / "model"), pickle.loads(pickle.dumps(fit))):
            assert type(copy) is type(fit)
            assert str(copy.summary()) == str(fit.summary())
            assert_allclose(copy.predict(DATA), fit.predict(DATA), atol=1e-3)


def test_plots(fits):
    figure = fits.plot(which="mean")
    assert [text.get_text() for text in figure.axes[0].get_legend().texts] == ["0.1", "0.5", "0.9"]
    assert figure.axes[0].get_ylabel() == "Quantile of y"
    assert len(fits.plot(residuals=True).axes) == 2
    assert [ax.get_xlabel() for ax in fits.plot_diagnostics().axes] == ["Fitted quantile", "x"]
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"quantile": 90}, GamError, "between 0 and 1"),
        ({"quantile": []}, GamError, "between 0 and 1"),
        ({"quantile": "0.5"}, GamError, "between 0 and 1"),
        ({"quantile": 0.9999}, DataError, "at least 10,000"),
        ({"link": "log"}, GamError, "identity link"),
        ({"scale": "~ x"}, GamError, "takes no scale="),
        ({"family": "gaussian", "quantile": 0.5}, GamError, "takes no quantile="),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        gam("y ~ x", DATA, **{"family": "quantile"} | options)


def test_serial_noise_stays_in_the_quantile_and_out_of_the_curve():
    t, shocks = np.arange(800), np.random.default_rng(3).normal(0, 0.6, 800)
    trend = np.sin(t / 100)
    data = {"t": t, "y": trend + lfilter([1], [1, -0.8], shocks)}
    fit = gam("y ~ s(t)", data, "quantile", quantile=0.9)
    assert fit.edf["s(t)"] < 10
    assert (fit.predict() - trend).mean() == pytest.approx(stats.norm.ppf(0.9), abs=0.3)
    assert "block of t" in " ".join(str(fit.summary()).split())


def test_copies_of_rows_add_no_certainty(fits):
    fit = gam("y ~ s(x) + g", pd.concat([DATA] * 4), "quantile")
    assert_allclose(fit.edf, fits.edf[0.5], rtol=0.25)
    assert_allclose(fit.bse, fits.bse[0.5], rtol=0.2)


@pytest.mark.parametrize("name", ["airquality", "Wage", "GAGurine"])
def test_on_real_data_qgams_median_lies_within_the_band(name):
    # In the tails its smoothed loss moves it outwards; the benchmark tabulates those gaps.
    data = models.load(name)
    fit = gam(models.QGAM[name].formula, data, "quantile")
    lower, upper = fit.get_prediction(data.iloc[models.compared_rows(data)]).conf_int().T
    eta = json.loads(models.R_FITS.read_text())["qgam"][name][1]["with_variance"]["eta"]
    assert ((lower < eta) & (upper > eta)).mean() >= 0.95


def test_a_response_that_is_an_exact_sum_of_its_predictors_converges():
    data = DATA.assign(y=DATA.x.round(1) + DATA.z.round(1) + 6).round(1)
    assert gam("y ~ s(x) + s(z)", data, "quantile", quantile=[0.05, 0.5]).converged
