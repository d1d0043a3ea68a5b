"""Families of several parameters, against statsmodels and against their definitions."""

import pickle
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from scipy.special import expit
from statsmodels.discrete import count_model
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.genmod.families import Tweedie
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import gamkit
from gamkit import DataError, GamError, gam
from gamkit.families.registry import family_class
from gamkit.families.special import (
    gamma_functions,
    log_factorial,
    negative_binomial_quantile,
    rising_factorial,
)
from gamkit.fitting.scoring import local_scoring
from gamkit.testing import check_family
from tests.benchmarks.families import simulate

N = 600


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(5)
    x, z = random.uniform(size=(2, N))
    g = random.choice(["a", "b"], N)
    f, sd = np.sin(5 * x) + 0.4 * (g == "b"), np.exp(z - 1)
    counted = random.random(N) > expit(2 * z - 1.5)
    scores = np.column_stack([0 * f, f + 0.5, z - f]) + random.gumbel(size=(N, 3))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "w": random.integers(1, 4, N),
            "gaussian": random.normal(f, sd),
            "t": f + sd * random.standard_t(4, N),
            "gamma": random.gamma(1 / sd**2, np.exp(f) * sd**2),
            "beta": random.beta(expit(f) * 8 / sd, expit(-f) * 8 / sd),
            "negative_binomial": random.poisson(random.gamma(1 / sd, np.exp(f + 1) * sd)),
            "zero_inflated_poisson": counted * random.poisson(np.exp(f + 1)),
            "zero_inflated_negative_binomial": counted
            * random.poisson(random.gamma(3, np.exp(f + 1.5) / 3)),
            "multinomial": np.array(["red", "green", "blue"])[scores.argmax(axis=1)],
            "ordinal": np.digitize(2 * f + random.logistic(size=N), [-1, 0.5, 2]),
            "box_cox_normal": np.exp(f) / (1 - 0.2 * sd * random.normal(size=N)),
        }
    )


def columns(data):
    return np.column_stack([np.ones(N), data.g == "b", data.x]), np.column_stack(
        [np.ones(N), data.z]
    )


def same(fit, params, errors):
    np.testing.assert_allclose(np.ravel(fit.params), params, atol=1e-5)
    np.testing.assert_allclose(np.ravel(fit.bse), errors, atol=1e-5)


def polished(model, start):
    """statsmodels' likelihood at its maximum, with errors from differences of it."""
    params = np.array(start)
    for _ in range(4):
        hessian = approx_hess(params, model.loglike)
        params -= np.linalg.solve(hessian, approx_fprime(params, model.loglike, centered=True))
    return params, np.sqrt(np.diag(np.linalg.inv(-hessian))), model.loglike(params)


def test_multinomial_equals_mnlogit(data):
    fit = gam("multinomial ~ g + x", data, "multinomial")
    theirs = MNLogit(data.multinomial.to_numpy(object), columns(data)[0]).fit(disp=0)
    same(fit, theirs.params.ravel(), theirs.bse.ravel())
    np.testing.assert_allclose(fit.cov_params(), theirs.cov_params(), atol=1e-6)
    np.testing.assert_allclose(fit.predict(), theirs.predict(), atol=1e-6)
    assert list(fit.predict().columns) == ["blue", "green", "red"]
    assert (fit.llf, fit.aic, fit.df_model) == pytest.approx((theirs.llf, theirs.aic, 4))
    assert fit.null_deviance == pytest.approx(-2 * theirs.llnull)


def test_ordinal_equals_ordered_model(data):
    fit = gam("ordinal ~ g + x", data, "ordinal")
    model = OrderedModel(data.ordinal.to_numpy(), columns(data)[0][:, 1:], distr="logit")
    params, errors, llf = polished(model, model.fit(method="bfgs", disp=0).params)
    same(fit, [-params[2], *params[:2]], [errors[2], *errors[:2]])
    cuts = model.transform_threshold_params(params)[2:-1] - params[2]
    np.testing.assert_allclose(fit.extra_params["estimate"], cuts, atol=1e-5)
    np.testing.assert_allclose(fit.predict(), model.predict(params), atol=1e-6)
    assert fit.aic == pytest.approx(-2 * llf + 10)


@pytest.mark.parametrize("scale", [None, "~ z"])
def test_beta_equals_beta_model(data, scale):
    fit = gam("beta ~ g + x", data, "beta", scale=scale)
    mean, precision = columns(data)
    model = BetaModel(data.beta.to_numpy(), mean, precision if scale else None)
    params, errors, llf = polished(model, model.fit(disp=0).params)
    same(fit, params[:3], errors[:3])
    assert fit.llf == pytest.approx(llf)
    if scale:
        same(fit.predictors["scale"], params[3:], errors[3:])
    else:
        found = fit.extra_params.loc["precision", ["estimate", "se"]]
        np.testing.assert_allclose(found, np.exp(params[3]) * np.array([1, errors[3]]), rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        ("zero_inflated_poisson", count_model.ZeroInflatedPoisson),
        ("zero_inflated_negative_binomial", count_model.ZeroInflatedNegativeBinomialP),
    ],
)
def test_zero_inflated_counts_equal_statsmodels(data, family, kind):
    fit = gam(f"{family} ~ g + x", data, family, zero="~ z")
    model = kind(data[family].to_numpy(), *columns(data))
    with warnings.catch_warnings(action="ignore"):
        params, errors, llf = polished(model, model.fit(disp=0, maxiter=200).params)
    same(fit.predictors["zero"], params[:2], errors[:2])
    same(fit, params[2:5], errors[2:5])
    np.testing.assert_allclose(fit.extra_params["se"], errors[5:], atol=1e-5)
    np.testing.assert_allclose(fit.predict(), model.predict(params), rtol=1e-5)
    assert fit.llf == pytest.approx(llf)


DENSITIES = {
    "gaussian": lambda y, m, s, w: stats.norm.logpdf(y, m, s / np.sqrt(w)),
    "t": lambda y, m, s, w, df: stats.t.logpdf(y, np.exp(df), m, s / np.sqrt(w)),
    "gamma": lambda y, m, s, w: stats.gamma.logpdf(y, w / s, scale=np.exp(m) * s / w),
    "negative_binomial": lambda y, m, s, w: (
        w * stats.nbinom.logpmf(y, 1 / s, 1 / (1 + s * np.exp(m)))
    ),
}


@pytest.mark.parametrize("family", DENSITIES)
def test_weighted_scale_formulas_maximise_scipys_likelihood(data, family):
    fit = gam(f"{family} ~ g + x", data, family, scale="~ z", weights="w")
    (mean, spread), y, w = columns(data), data[family].to_numpy(), data.w.to_numpy()

    class Model:
        def loglike(self, p):
            return DENSITIES[family](y, mean @ p[:3], np.exp(spread @ p[3:5]), w, *p[5:]).sum()

    start = [*fit.params, *fit.predictors["scale"].params, *np.log(fit.extra_params["estimate"])]
    params, errors, llf = polished(Model(), start)
    same(fit, params[:3], errors[:3])
    same(fit.predictors["scale"], params[3:5], errors[3:5])
    assert fit.llf == pytest.approx(llf)


OPTIONS = {
    "gaussian": {"scale": "~ s(z)"},
    "t": {},
    "gamma": {"scale": "~ lo(z)"},
    "beta": {},
    "negative_binomial": {"scale": "~ z"},
    "zero_inflated_poisson": {"zero": "~ s(z)"},
    "zero_inflated_negative_binomial": {},
    "multinomial": {},
    "ordinal": {},
    "box_cox_normal": {"scale": "~ s(z)", "shape": "~ z"},
}


@pytest.fixture(scope="module", params=OPTIONS)
def fit(request, data):
    family = request.param
    return gam(f"{family} ~ s(x) + g", data, family, **OPTIONS[family])


def test_a_fit_survives_saving_and_pickling(fit, data, tmp_path):
    fit.save(tmp_path / "fit.gam")
    expected = fit.get_prediction(data[:20]).summary_frame()
    for copy in (gamkit.load(tmp_path / "fit.gam"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(copy.get_prediction(data[:20]).summary_frame(), expected)
        assert str(copy.summary()) == str(fit.summary())
    assert fit.converged


@pytest.mark.parametrize("family", OPTIONS)
def test_draws_agree_with_the_delta_method(family, data):
    """Without smooths, whose pointwise errors have an allowance for bias that draws lack."""
    fit = gam(f"{family} ~ x + g", data, family, **dict.fromkeys(OPTIONS[family], "~ z"))
    predicted = fit.get_prediction(data[:8])
    draws = fit.draws(data[:8], n=2000).to_numpy().reshape(8, -1, 2000).squeeze()
    np.testing.assert_allclose(fit.predict(data[:8]), predicted.predicted_mean)
    assert (np.abs(draws.mean(axis=-1) - predicted.predicted_mean) < 0.3 * predicted.se_mean).all()
    np.testing.assert_allclose(draws.std(axis=-1), predicted.se_mean, rtol=0.08)


def test_averages_are_those_of_the_predictions_and_the_draws(fit, data):
    table = fit.average_effect("g", data=data[::4])
    sides = [data[::4].assign(g=level) for level in "ab"]
    change = fit.predict(sides[1]).mean() - fit.predict(sides[0]).mean()
    np.testing.assert_allclose(table["estimate"], change)
    low, high = (fit.draws(side, n=500).mean().to_numpy().reshape(-1, 500) for side in sides)
    np.testing.assert_allclose(table["se"], (high - low).std(axis=1), rtol=0.15)


def test_new_observations_fall_below_the_quantiles_as_often_as_they_should(fit, data):
    if "multinomial" in fit.formula:
        shares = fit.draws(data, n=50, which="response").stack().value_counts(normalize=True)
        np.testing.assert_allclose(shares.sort_index(), fit.predict().mean(), atol=0.015)
        return
    quantiles = fit.predict_quantiles(q=[0.1, 0.9])
    for y in (
        fit.draws(n=50, which="response").to_numpy(),
        data[[fit.formula.split()[0]]].to_numpy(),
    ):
        for q, limit in quantiles.items():
            limit = limit.to_numpy()[:, None]
            assert np.mean(y < limit) - 0.035 < q < np.mean(y <= limit) + 0.035


def test_multinomial_predictions_do_not_depend_on_the_order_of_the_levels(data):
    fits = [
        gam(f"C(multinomial, levels={order}) ~ s(x) + s(z)", data, "multinomial")
        for order in (["red", "green", "blue"], ["blue", "red", "green"])
    ]
    first, second = (each.predict() for each in fits)
    assert list(first.columns) == ["red", "green", "blue"]
    np.testing.assert_allclose(first, second[first.columns], atol=2e-3)


def test_two_classes_are_a_binomial_model(data):
    binary = gam("g ~ s(x) + z", data, "binomial").predict()
    np.testing.assert_allclose(
        gam("g ~ s(x) + z", data, "multinomial").predict()["b"], binary, atol=1e-3
    )


def test_a_row_that_one_formula_lacks_is_left_out_of_all(data):
    gappy = data.assign(z=data.z.where(data.index >= 30))
    with pytest.warns(gamkit.MissingDataWarning, match="30 of 600"):
        fit = gam("gaussian ~ s(x)", gappy, scale="~ s(z)")
    whole = gam("gaussian ~ s(x)", data[30:], scale="~ s(z)")
    pd.testing.assert_series_equal(fit.fittedvalues, whole.fittedvalues, check_index_type=False)
    frame = fit.get_prediction(gappy[25:35]).summary_frame()
    assert frame["obs_ci_lower"].isna().tolist() == [True] * 5 + [False] * 5


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("I(beta * (x > 0.1)) ~ x", "beta", {}, "strictly between 0 and 1"),
        ("gamma ~ x", "zero_inflated_poisson", {}, "whole number"),
        ("multinomial ~ x", "ordinal", {}, "have no order"),
        ("multinomial ~ x", "gaussian", {}, "family='multinomial'"),
        ("x ~ z", "multinomial", {}, "600 classes"),
        ("I(0 * w) ~ z", "ordinal", {}, "only one class"),
        ("I(0 * w) ~ z", "zero_inflated_poisson", {}, "0 in every row"),
        ("w ~ x", "poisson", {"scale": "~ z"}, "takes no scale="),
        ("w ~ x", "gaussian", {"zero": "~ z"}, "takes no zero="),
        ("w ~ x", "gaussian", {"scale": "w ~ z"}, "without a response"),
        ("w ~ x", "ordinal", {"link": "probit"}, "only the cumulative logit"),
        ("I(gaussian * (g == 'a')) ~ g", "gaussian", {"scale": "~ g"}, "collapses to zero"),
        ("I(gaussian * (x > 0.4)) ~ s(x)", "gaussian", {"scale": "~ s(x)"}, "collapses to zero"),
        ("I(2 * x) ~ x", "t", {}, "collapses to zero"),
    ],
)
def test_bad_input_is_refused_with_its_cause(data, formula, family, options, message):
    with pytest.raises((GamError, DataError), match=message):
        gam(formula, data, family, **options)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("gaussian", [3, 2]),
        ("gamma", [3, 0.4]),
        ("beta", [0.3, 6]),
        ("t", [1, 2, 4]),
        ("box_cox_normal", [17, 0.1, -1.5]),
        ("box_cox_normal", [3, 0.5, 0.0]),
        ("box_cox_normal", [3, 0.2, 0.9]),
        ("negative_binomial", [0.3, 4]),
        ("negative_binomial", [200, 0.02]),
        ("zero_inflated_poisson", [2, 0.3]),
        ("zero_inflated_negative_binomial", [4, 0.5, 0.3]),
    ],
)
def test_the_built_in_families_keep_the_contract(name, values):
    check_family(family_class(name)(), values)


@pytest.mark.parametrize("name", ["multinomial", "ordinal"])
def test_the_families_of_classes_keep_the_contract(name):
    family = family_class(name)().with_classes("abcd", np.ones(4), False)
    check_family(family, [0.5, 1, 2.5], skip="fit")


def test_a_wrong_derivative_is_named():
    class Careless(family_class("gaussian")):
        def derivatives(self, y, mean, sd):
            scores, information = super().derivatives(y, mean, sd)
            return [scores[0], scores[1] * sd], information

    with pytest.raises(AssertionError, match=r"(?s)score for scale.*for scale and scale it is"):
        check_family(Careless(), [1, 2])


def test_gamma_functions_are_scipys():
    x = np.geomspace(1e-6, 1e9, 200)
    expected = special.gammaln(x), special.digamma(x), special.polygamma(1, x)
    np.testing.assert_allclose(gamma_functions(x), expected, rtol=1e-10, atol=1e-10)


def test_the_tweedies_power_is_the_most_likely():
    random = np.random.default_rng(2)
    x, w = random.uniform(0.5, 2, (2, 400))
    y = random.gamma(1.5 * random.poisson(w * x), x / w)
    fit = gam("y ~ x", {"x": x, "y": y}, "tweedie", weights=w)

    def at(power):
        return gam("y ~ x", {"x": x, "y": y}, Tweedie(var_power=power), weights=w)

    best = optimize.minimize_scalar(
        lambda p: -at(p).llf, bounds=(1.1, 1.9), options={"xatol": 1e-4}
    )
    assert fit.family.var_power == pytest.approx(best.x, abs=1e-3)
    assert fit.aic == pytest.approx(at(best.x).aic + 2, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "frozen"),
    [
        ("gaussian", lambda mean, fit: stats.norm(mean, np.sqrt(fit.scale))),
        ("poisson", lambda mean, fit: stats.poisson(mean)),
        ("nb", lambda mean, fit: stats.nbinom(1 / (a := fit.family.alpha), 1 / (1 + a * mean))),
    ],
)
def test_quantiles_of_the_exponential_families_are_scipys(data, family, frozen):
    fit = gam("negative_binomial ~ x", data, family)
    expected = frozen(fit.predict().to_numpy()[:, None], fit).ppf([0.1, 0.97])
    np.testing.assert_allclose(fit.predict_quantiles(q=[0.1, 0.97]), expected)


def test_quantiles_of_a_tweedie_are_those_of_its_draws(data):
    fit = gam("I(gamma * (z > 0.3)) ~ 1", data, "tweedie")
    draws = fit.draws(data[:200], n=500, which="response").to_numpy()
    zero, *others = fit.predict_quantiles(data[:1], q=[0.1, 0.5, 0.9]).iloc[0]
    assert zero == 0
    np.testing.assert_allclose([np.mean(draws <= each) for each in others], [0.5, 0.9], atol=0.01)


def test_a_constant_scale_beside_random_intercepts_is_the_mixed_models():
    random = np.random.default_rng(3)
    rows = {"g": np.arange(600) // 2}
    rows["y"] = 2 * random.normal(size=300)[rows["g"]] + random.normal(size=600)
    plain, modelled = gam("y ~ re(g)", rows), gam("y ~ re(g)", rows, scale="~ 1")
    sd = modelled.predictors["scale"].predict()
    np.testing.assert_allclose(sd, np.sqrt(plain.scale), rtol=0.01)
    np.testing.assert_allclose(modelled.bse, plain.bse, rtol=0.01)
    assert modelled.aic == pytest.approx(plain.aic, abs=0.1)


def test_anova_tests_a_scale_formula_by_the_likelihood_ratio(data):
    small, large = gam("gaussian ~ x", data), gam("gaussian ~ x", data, scale="~ z + g")
    row = gamkit.anova(small, large).iloc[1]
    assert (row.test, row.df_test) == ("LR", pytest.approx(2))
    assert row.statistic == pytest.approx(2 * (large.llf - small.llf))
    fits = (gam(f"multinomial ~ {terms}", data, "multinomial") for terms in ("x", "x + g"))
    assert gamkit.anova(*fits).df_test[1] == pytest.approx(2)


def test_stepwise_keeps_the_classes(data):
    chosen = pickle.loads(
        pickle.dumps(gamkit.stepwise("multinomial ~ x + w", data, "multinomial", criterion="bic"))
    )
    assert chosen.formula == "multinomial ~ x"
    assert (chosen.predict().shape, len(chosen.path)) == ((N, 3), 2)


@pytest.mark.parametrize("family", ["zero_inflated_negative_binomial", "multinomial", "ordinal"])
def test_a_dask_frame_gives_the_same_fit(data, family):
    data = data.assign(z=data.z.where(data.index % 50 > 0))
    options = {"zero": "~ z"} if "zero" in family else {}
    with dask.config.set(scheduler="synchronous"):
        frame = dd.from_pandas(data, 2)
        lazy, fit = (
            gam(f"{family} ~ s(x)", rows, family, missing="drop", **options)
            for rows in (frame, data)
        )
        for ask in (
            lambda fit, _: fit.fittedvalues,
            lambda fit, _: fit.resid_pearson,
            lambda fit, rows: fit.get_prediction(rows).summary_frame(),
        ):
            np.testing.assert_allclose(ask(lazy, frame).compute(), ask(fit, data), atol=1e-4)
        assert lazy.predict_quantiles(frame).compute().shape == (N, 3)
        slopes = (each.average_effect("x")[["estimate", "se"]] for each in (lazy, fit))
        np.testing.assert_allclose(*slopes, atol=1e-4)
    assert lazy.aic == pytest.approx(fit.aic, abs=1e-3)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_classes_that_are_far_apart_converge_and_separated_ones_are_named(data, family):
    noise = np.random.default_rng(0).logistic(size=N)
    rows = data.assign(far=np.digitize(60 * data.x + noise, [15, 30, 45]))
    fit = gam("far ~ s(x) + z", rows, family)
    assert fit.converged
    assert len(fit.fit_history["change"]) < 25
    with pytest.warns(gamkit.SeparationWarning, match="x has no finite estimate"):
        gam("I(x // 0.4) ~ x", rows, family)


def test_no_excess_zeros_gives_the_plain_family(data):
    rows = data.assign(y=data.negative_binomial + 1)
    fit, plain = (gam("y ~ x", rows, name) for name in ("zero_inflated_negative_binomial", "nb"))
    assert fit.llf == pytest.approx(plain.llf, abs=1e-3)
    assert "excess zero is at the end of its range" in str(fit.summary())


def test_a_class_of_one_row_has_a_small_chance(data):
    rows = data.assign(y=data.ordinal.where(data.index != 5, 9))
    for family in ("ordinal", "multinomial"):
        chances = gam("y ~ s(x)", rows, family).predict()
        assert chances[9].sum() == pytest.approx(1, abs=0.1)


def test_the_spread_does_not_collapse_on_a_row_at_the_end_of_the_range():
    random = np.random.default_rng(0)
    x = np.sort(random.uniform(0, 1, 120))
    sd = np.exp(-3 + 4 * np.sin(np.pi * x))
    for _ in range(5):
        rows = {"x": x, "y": random.normal(10 * np.sin(12 * x), sd)}
        found = gam("y ~ s(x)", rows, scale="~ s(x)").predictors["scale"].predict()
        assert np.abs(np.log(found / sd)).max() < 2


def test_a_plot_has_the_panels_of_every_predictor(data):
    fit = gam("gaussian ~ s(x) + g", data, scale="~ s(z)")
    assert "log standard" in fit.plot(residuals=True).axes[2].get_ylabel()
    assert len(fit.plot("z").axes) == 1
    classes = gam("multinomial ~ s(x)", data, "multinomial")
    assert len(classes.plot().axes) == 2
    assert len(classes.plot_diagnostics().axes) == 4


def test_a_plot_of_the_mean_is_the_average_prediction(data):
    rows, family = data[:150], "zero_inflated_poisson"
    for fit in (
        gam("ordinal ~ x", rows, "ordinal"),
        gam(f"{family} ~ x", rows, family, zero="~ x + g"),
    ):
        axes = fit.plot(which="mean").axes
        assert len(axes) == (4 if "ordinal" in fit.formula else 2)
        x, y = max((line.get_data() for line in axes[0].lines), key=lambda line: len(line[0]))
        assert y[7] == pytest.approx(fit.average_prediction({"x": x[7]})["estimate"][0])


@pytest.mark.parametrize("family", ["negative_binomial", "zero_inflated_negative_binomial"])
def test_small_groups_do_not_take_the_counts_dispersion(family):
    random, g = np.random.default_rng(1), np.arange(1500) // 3
    y = random.poisson(random.gamma(3, np.exp(2 + 0.7 * random.normal(size=500)[g]) / 3))
    fit = gam("y ~ re(g)", {"y": y, "g": g}, family)
    alpha = fit.extra_params["estimate"]["alpha"] if "zero" in family else fit.family.alpha
    assert alpha == pytest.approx(1 / 3, rel=0.2)


def test_a_family_of_your_own_is_not_saved_as_the_one_that_it_is_named_after(data, tmp_path):
    class Wider(family_class("gaussian")):
        pass

    with pytest.raises(GamError, match="register_family"):
        gam("gaussian ~ x", data, Wider).save(tmp_path / "fit.gam")


def test_missingness_may_be_a_level_in_the_scale_formula(data):
    gappy = data.assign(z=data.z.where(data.index > 9))
    assert gam("gaussian ~ x", gappy, scale="~ z", missing="level").nobs == N


def test_the_box_cox_normal_maximises_cole_and_greens_likelihood(data):
    y, (x, z) = data.box_cox_normal.to_numpy(), columns(data)

    def loss(theta):
        median, sd, power = np.exp(x @ theta[:3]), np.exp(z @ theta[3:5]), z @ theta[5:]
        normal = stats.norm.logpdf(special.boxcox(y / median, power) / sd)
        return -np.sum(normal + power * np.log(y / median) - np.log(y * sd))

    fit = gam("box_cox_normal ~ g + x", data, "box_cox_normal", scale="~ z", shape="~ z")
    parts = fit.predictors.values()
    theta, se = (np.concatenate([getattr(p, name) for p in parts]) for name in ("params", "bse"))
    assert fit.llf == pytest.approx(-loss(theta), rel=1e-10)
    assert np.abs(approx_fprime(theta, loss, centered=True) * se).max() < 1e-4
    np.testing.assert_allclose(se, np.diag(np.linalg.inv(approx_hess(theta, loss))) ** 0.5, 1e-3)


def test_the_rising_factorial_is_the_product_of_its_factors():
    size, y = np.meshgrid([1e-30, 0.01, 2.5, 999, 1001, 1e15], [0, 1, 7, 24, 25, 300])
    factors = [np.arange(count) / own for own, count in zip(size.flat, y.flat, strict=True)]
    log, slope = rising_factorial(size, y)
    expected = [np.log1p(each).sum() for each in factors] - special.gammaln(y.ravel() + 1)
    np.testing.assert_allclose(log.ravel(), expected, rtol=1e-10, atol=1e-9)
    expected = [np.sum(1 / (1 + each)) for each in factors] / size.ravel()
    np.testing.assert_allclose(slope.ravel(), expected, rtol=1e-9)


@pytest.mark.parametrize("can_fit_sample", [True, False])
def test_a_start_from_a_sample_gives_the_same_fit(monkeypatch, can_fit_sample):
    data = simulate("gaussian", 3000, 0)[0]
    monkeypatch.setattr("gamkit.fitting.fit.chunks", lambda n: [slice(0, 1500), slice(1500, n)])
    expected = gam("y ~ s(x0) + s(x1)", data, scale="~ s(x0)").predict_quantiles(q=0.9)
    monkeypatch.setattr("gamkit.fitting.preview._FEWEST_ROWS", 0)
    monkeypatch.setattr("gamkit.fitting.preview._SAMPLED_ROWS", 600)

    def scoring(tasks):
        if tasks[0].problem.n_rows < len(data) and not can_fit_sample:
            raise DataError("The spread collapses.")
        return local_scoring(tasks)

    monkeypatch.setattr("gamkit.fitting.fit.local_scoring", scoring)
    found = gam("y ~ s(x0) + s(x1)", data, scale="~ s(x0)").predict_quantiles(q=0.9)
    assert found.equals(expected) != can_fit_sample
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("zero_inflated_poisson", {}),
        ("negative_binomial", {}),
        ("ordinal", {}),
        ("gaussian", {"scale": "~ x"}),
    ],
)
def test_a_start_from_a_sample_serves_constants_and_predictors_without_curves(
    monkeypatch, family, options
):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=3000)
    counts = rng.poisson(np.exp(1 + np.sin(5 * x))) * (rng.random(len(x)) < 0.7)
    data = pd.DataFrame({"x": x, "y": counts.clip(max=3) if family == "ordinal" else counts})
    expected = gam("y ~ s(x)", data, family, **options)
    monkeypatch.setattr("gamkit.fitting.preview._FEWEST_ROWS", 0)
    monkeypatch.setattr("gamkit.fitting.preview._SAMPLED_ROWS", 600)
    found = gam("y ~ s(x)", data, family, **options)
    assert found.llf != expected.llf
    np.testing.assert_allclose(found.predict(), expected.predict(), rtol=0.02)


def test_quantiles_of_huge_counts_are_found_at_once():
    q, mean, alpha = np.meshgrid([0.025, 0.975], [3, 9e6, 2e7, 1e20, 1e60], [1e-8, 0.5, 1e5])
    found = negative_binomial_quantile(q, mean, alpha)
    assert np.isfinite(found).all()
    near = (mean < 1e8) & (alpha < 1)
    expected = stats.nbinom.ppf(q[near], 1 / alpha[near], 1 / (1 + alpha * mean)[near])
    np.testing.assert_allclose(found[near], expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_weighted_zero_inflated_fit_with_loess_converges(seed):
    data = simulate("zero_inflated_poisson", 300, seed)[0]
    weights = np.random.default_rng(seed).integers(1, 6, len(data))
    with warnings.catch_warnings(action="ignore", category=gamkit.GamWarning):
        fit = gam(
            "y ~ lo(x0) + lo(x1)", data, "zero_inflated_poisson", zero="~ lo(x0)", weights=weights
        )
    assert fit.converged


@pytest.mark.parametrize("most", [5, 40, 10**6])
def test_functions_of_counts_are_the_same_whether_or_not_they_are_looked_up(most):
    y = np.random.default_rng(0).integers(most, size=200).astype(float)
    np.testing.assert_array_equal(log_factorial(y), special.gammaln(y + 1))
    np.testing.assert_allclose(rising_factorial(2.5, y), rising_factorial(np.full(200, 2.5), y))
