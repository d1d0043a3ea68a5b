import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag

from gamkit import ConvergenceWarning, DataError, gam
from gamkit.fitting.convergence import have_held
from gamkit.fitting.curve_fit import WeightedCurve
from tests.simulated import additive_frame, distance_in_errors, spline_penalty

DATA = additive_frame(300).round({"x": 2, "z": 1})


def test_a_gaussian_backfit_is_the_direct_penalised_solution():
    fit = gam("y ~ s(x, lam=0.01) + s(z, lam=2) + g + v", DATA, weights="w", tol=1e-9)
    (x_penalty, x_rows), (z_penalty, z_rows) = spline_penalty(DATA.x), spline_penalty(DATA.z)
    design = np.column_stack([x_rows, z_rows[:, 1:], DATA.g == "b", DATA.g == "c", DATA.v])
    penalty = block_diag(0.01 * x_penalty, 2 * z_penalty[1:, 1:], np.zeros((3, 3)))
    weighted = design.T * DATA.w.to_numpy()
    direct = np.linalg.solve(weighted @ design + penalty, weighted @ DATA.y)
    np.testing.assert_allclose(fit.fittedvalues, design @ direct, atol=1e-8)
    np.testing.assert_allclose(fit.params[["g[T.b]", "g[T.c]", "v"]], direct[-3:], atol=1e-8)


@pytest.mark.parametrize("term", ["s", "lo"])
@pytest.mark.parametrize(
    ("response", "family"), [("y", "gaussian"), ("event", "binomial"), ("count", "poisson")]
)
def test_the_grid_is_within_a_tenth_of_an_error_of_the_exact_fit(term, response, family):
    data = additive_frame(1500, seed=3)
    data["z"] **= 3
    formula = f"{response} ~ {term}(x) + {term}(z) + {term}(v, df=4)"
    assert (
        distance_in_errors(gam(formula, data, family), gam(formula, data, family, exact=True)) < 0.1
    )


def test_the_grid_is_refined_when_the_noise_is_slight():
    data = additive_frame(4000, seed=4, noise=0.001)
    formula = "y ~ s(x) + s(z) + g"
    assert distance_in_errors(gam(formula, data), gam(formula, data, exact=True)) < 0.1


def skewed_surface(n_rows):
    rng = np.random.default_rng(7)
    a, b = rng.normal(size=(2, n_rows))
    y = np.sin(2 * a) * np.cos(2 * b) + rng.normal(0, 0.5, n_rows)
    return pd.DataFrame({"a": np.exp(a), "b": np.exp(b), "y": y})


def test_a_surface_whose_grid_outgrows_the_rows_is_fitted_at_the_rows():
    data = skewed_surface(9000)
    fit, exact = (gam("y ~ s(a, b)", data, exact=exact) for exact in (False, True))
    assert fit._derived.fit.problem.terms[0].size == len(data)
    assert distance_in_errors(fit, exact) < 0.03


def test_a_small_seasonal_coefficient_does_not_depend_on_the_tolerance_or_the_term_order():
    rng = np.random.default_rng(5)
    day = np.arange(2000.0)
    season = np.cos(2 * np.pi * day / 365)
    data = pd.DataFrame({"day": day, "heat": 15 - 10 * season + rng.normal(0, 3, 2000)})
    data["dust"] = 40 + 15 * season + rng.normal(0, 5, 2000)
    rate = 3.5 + 0.0005 * data.dust + 0.15 * season + 0.0004 * (data.heat - 18) ** 2
    data["deaths"] = rng.poisson(np.exp(rate))
    tight = gam("deaths ~ dust + s(day) + s(heat)", data, "poisson", tol=1e-6)
    for formula in ("deaths ~ dust + s(day) + s(heat)", "deaths ~ s(heat) + s(day) + dust"):
        gap = gam(formula, data, "poisson").params["dust"] - tight.params["dust"]
        assert abs(gap) < 0.01 * tight.bse["dust"]


def test_nearly_identical_predictors_converge():
    data = DATA.assign(twin=DATA.x + np.random.default_rng(6).normal(0, 0.01, len(DATA)))
    formula = "y ~ s(x, df=8) + s(twin, df=8)"
    assert distance_in_errors(gam(formula, data), gam(formula, data, tol=1e-8)) < 0.01


def test_running_out_of_iterations_is_reported_with_a_remedy():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        fit = gam("event ~ s(x) + s(z)", DATA, "binomial", max_iter=1)
    assert not fit.converged


def test_more_df_than_rows_is_refused():
    data = pd.DataFrame(np.random.default_rng(7).normal(size=(40, 6)), columns=[*"abcdey"])
    with pytest.raises(DataError, match="from 40 rows"):
        gam("y ~ " + " + ".join(f"s({name}, df=12)" for name in "abcde"), data)


def test_the_fit_does_not_depend_on_the_number_of_threads():
    data = additive_frame(90_000)
    one, three = (gam("event ~ s(x) + s(z) + g", data, "binomial", n_jobs=k) for k in (1, 3))
    np.testing.assert_array_equal(one.fittedvalues, three.fittedvalues)
    np.testing.assert_array_equal(one.bse, three.bse)


def test_a_weight_that_grows_at_one_node_is_noticed_among_many_that_do_not():
    earlier = np.append(np.full(300, 3000.0), 0.01)
    assert have_held(earlier * 1.0001, earlier, 0.005)
    assert not have_held(np.append(earlier[:-1], 0.03), earlier, 0.005)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_long_tails_converge_when_the_correction_is_sampled(family):
    rng = np.random.default_rng(5)
    normals = rng.normal(size=(3, 80_000)) + 0.6 * rng.normal(size=80_000)
    x, z, u = np.exp(1.3 * normals)
    eta = np.tanh(normals[0]) + 0.5 * np.sin(2 * normals[1])
    y = rng.poisson(np.exp(eta)) if family == "poisson" else eta > rng.logistic(size=len(x))
    data = {"y": y, "x": x, "z": z, "u": u, "v": rng.random(len(x))}
    quick, close = (
        gam("y ~ s(x) + s(z) + s(u) + s(v)", data, family, tol=tol) for tol in (5e-3, 1e-5)
    )
    bands = close.get_prediction(which="linear")
    assert np.max(np.abs(quick.predict(which="linear") - bands.linear) / bands.linear_se) < 0.1
    assert np.median(np.abs(bands.linear - eta)) < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_correlated_terms_are_not_left_to_crawl_over_many_scoring_steps(seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=220_000) + 0.1 * rng.normal(size=(2, 220_000))
    y = np.tanh(x) ** 2 + 0.5 * np.sin(2 * z) > rng.logistic(size=len(x))
    fit = gam("y ~ s(x) + s(z)", {"y": y, "x": x, "z": z}, "binomial")
    assert sum(fit.fit_history["sweeps"]) < 20


def test_a_start_from_a_sample_leads_to_the_same_fit(monkeypatch):
    data = additive_frame(300_000, seed=2)
    formula = "event ~ s(x) + s(z) + s(v) + w + g"
    previewed = gam(formula, data, "binomial")
    monkeypatch.setattr("gamkit.fitting.fit.sample_for", lambda *_: None)
    plain = gam(formula, data, "binomial")
    assert previewed.fit_history["deviance"][0] < 0.95 * plain.fit_history["deviance"][0]
    assert distance_in_errors(previewed, plain) < 0.1


@pytest.mark.parametrize("options", [{"family": "poisson"}, {"scale": "~ s(x)"}])
def test_a_predictor_that_is_constant_in_the_sample_is_still_fitted(options):
    rng = np.random.default_rng(0)
    x, z = rng.integers(30, size=(2, 300_000)) / 30
    rare = np.zeros(len(x))
    rare[[1, 2, 4]] = 1, 2, 3
    data = {"x": x, "z": z, "rare": rare, "y": rng.poisson(np.exp(2 + x))}
    fit = gam("y ~ s(x) + s(z) + s(rare)", data, noise="independent", **options)
    found = fit.predict({"x": [0.5], "z": 0.5, "rare": 0})
    np.testing.assert_allclose(found, np.exp(2.5), rtol=0.01)


def test_tables_that_are_kept_between_steps_give_the_errors_of_fresh_ones(monkeypatch):
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"x": rng.integers(60, size=110_000) / 60, "g": rng.choice(3, 110_000)})
    data["z"] = np.round(data["x"] + rng.normal(size=len(data)), 1)
    data["y"] = rng.poisson(np.exp(np.sin(6 * data["x"]) + data["z"] / 2 + data["g"] / 3))
    fit = gam("y ~ C(g) + s(x) + s(z)", data, "poisson")
    errors = fit.bse
    monkeypatch.setattr("gamkit.fitting.residuals._MOST_BLOCKS_TO_TABULATE", 0)
    fresh = gam("y ~ C(g) + s(x) + s(z)", data, "poisson")
    np.testing.assert_allclose(errors, fresh.bse, rtol=0.005)
    assert (abs(fit.params - fresh.params) < 0.01 * errors).all()


def test_a_weight_too_small_to_invert_counts_as_none():
    curve = WeightedCurve(None, np.array([1e-320, 2.0]))
    assert curve.partial_residuals(np.ones(2), np.array([1e-320, 1.0])).tolist() == [1.0, 1.5]
