"""Cox models of real data, against survival::coxph and mgcv's cox.ph."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamkit import gam
from tests.reference.survival_models import COX_PH, COXPH, FRAILTY, R_FITS, compared_rows, load

R = json.loads(R_FITS.read_text())


def _fit(model, **options):
    options = {"cov_type": "nonrobust"} | options
    return gam(model.formula, load(model.data), "cox", weights=model.weights, **options)


@cache
def _plain(name):
    return _fit(COXPH[name])


def _in_r_order(values, expected):
    return values[list(expected["params"])]


@pytest.mark.parametrize("name", COXPH)
def test_coefficients_and_errors_are_coxphs(name):
    fit, expected = _plain(name), R["coxph"][name]
    assert set(fit.params.index) == set(expected["params"])
    assert_allclose(_in_r_order(fit.params, expected), [*expected["params"].values()], rtol=1e-6)
    assert_allclose(_in_r_order(fit.bse, expected), expected["bse"], rtol=1e-6)
    assert_allclose([-fit.null_deviance / 2, fit.llf], expected["llf"], rtol=1e-8)
    assert fit.aic == pytest.approx(2 * len(fit.params) - 2 * expected["llf"][1])


@pytest.mark.parametrize("name", COXPH)
def test_checks_are_coxphs(name):
    model, fit, expected = COXPH[name], _plain(name), R["coxph"][name]
    assert fit.concordance == pytest.approx(expected["concordance"], rel=1e-6)
    assert_allclose(fit.resid_martingale[:5], expected["martingale"], rtol=1e-6)
    # Unlike R's, these carry the root of the weight, as in every other family.
    roots = np.sqrt(load(model.data)[model.weights][:5]) if model.weights else 1
    assert_allclose(fit.resid_deviance[:5] / roots, expected["deviance"], rtol=1e-6)
    if name != "matched-sets":  # With one event time there is no trend to test.
        statistics = fit.proportional_hazards_test()["statistic"]
        assert_allclose(sorted(statistics), sorted(expected["zph"]), rtol=1e-5)


@pytest.mark.parametrize("name", COXPH)
def test_robust_errors_are_coxphs_but_for_the_small_sample_factor(name):
    model, expected = COXPH[name], R["coxph"][name]
    data, k = load(model.data), len(expected["params"]) + 1
    if model.cluster:
        fit = _fit(model, cov_type="cluster", cov_kwds={"groups": model.cluster})
        count = data[model.cluster].nunique()
        factor = count / (count - 1) * (len(data) - 1) / (len(data) - k)
    else:
        fit, factor = _fit(model, cov_type="HC1"), len(data) / (len(data) - k)
    assert_allclose(_in_r_order(fit.bse, expected) / factor**0.5, expected["robust"], rtol=1e-6)


@pytest.mark.parametrize("name", [name for name, model in COXPH.items() if model.times])
def test_survival_curves_and_bands_are_survfits(name):
    model, expected = COXPH[name], R["coxph"][name]["survival"]
    curves = _plain(name).survival(load(model.data)[:3], model.times)
    assert curves["row"].tolist() == np.repeat(range(3), len(model.times)).tolist()
    for ours, theirs in {"survival": "surv", "lower": "lower", "upper": "upper"}.items():
        assert_allclose(curves[ours], expected[theirs], rtol=1e-5)


def test_predictions_are_measured_from_the_average_row():
    fit, data = _plain("plain"), load("lung")
    assert fit.predict(which="linear").mean() == pytest.approx(0, abs=1e-12)
    se = fit.get_prediction(data[:3], which="linear").se_mean
    assert_allclose(se, R["coxph"]["plain"]["eta_se"], rtol=1e-6)


@pytest.mark.parametrize("name", FRAILTY)
def test_frailties_are_coxphs(name):
    fit, expected = _fit(FRAILTY[name]), R["frailty"][name]
    assert_allclose(_in_r_order(fit.params, expected), [*expected["params"].values()], rtol=0.003)
    assert_allclose(_in_r_order(fit.bse, expected), expected["bse"], rtol=0.003)
    assert fit.variance_components()["estimate"][0] == pytest.approx(expected["sd"], rel=0.005)


@pytest.mark.parametrize("name", COX_PH)
def test_smooth_fits_are_near_mgcvs(name, monkeypatch):
    if name == "nwtco":
        # The default lets the smoothness vary along age, which mgcv's cannot. That puts it 0.8
        # from mgcv, and must give the better fit. With a constant smoothness the two must agree.
        varying = _fit(COX_PH[name])
        monkeypatch.setattr("gamkit.defaults.FEWEST_ADAPTIVE_DF", np.inf)
        assert varying.aic < _fit(COX_PH[name]).aic - 1
    model, expected = COX_PH[name], R["cox_ph"][name]
    gaps = _fit(model).predict(which="linear")[compared_rows(load(model.data))] - expected["eta"]
    assert np.sqrt(np.mean((gaps / expected["se"]) ** 2)) < 0.7


def test_errors_at_a_given_smoothness_are_near_mgcvs():
    # Those take the smoothness as known. The df are about those that mgcv chooses.
    model = replace(
        COX_PH["pbc"], formula="Surv(time, died) ~ s(age, 1.7) + s(log(bili), 2) + albumin"
    )
    se = _fit(model).get_prediction(which="linear").se_mean[compared_rows(load("pbc"))]
    assert_allclose(se, R["cox_ph"]["pbc"]["se"], rtol=0.1)
