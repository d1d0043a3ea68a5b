import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gamkit
from gamkit import GamError, gam
from gamkit.interactions.search import _log_bayes_factor

FORMULA = "y ~ s(a) + s(b) + s(c) + g + C(k)"


def rows(n, seed, strength=1.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (n, 3)), columns=["a", "b", "c"])
    frame = frame.assign(g=rng.choice(["u", "v", "w"], n), k=rng.integers(0, 3, n))
    joint = np.sin(frame.a) * frame.b + frame.c * (frame.g == "u") + (frame.g == "v") * frame.k
    truth = np.cos(frame.a) + frame.b**2 / 2 + strength * joint
    return frame.assign(truth=truth, y=truth + rng.normal(0, 0.5, n))


@pytest.fixture(scope="module")
def data():
    return rows(600, 0)


@pytest.fixture(scope="module")
def fit(data):
    return gam(FORMULA, data, interactions=3)


def pairs(fit):
    return {term[3:].partition(", shrink")[0] for term in fit.formula.split(" + ") if "ti(" in term}


def test_the_true_pairs_of_every_kind_are_found_and_predict_new_rows(fit):
    assert pairs(fit) == {"a, b", "c, g", "g, C(k)"}
    new = rows(500, 1)
    assert np.std(fit.predict(new, extrapolate="constant") - new.truth) < 0.2
    assert "optimistic" in str(fit.summary())


@pytest.mark.parametrize(("strength", "is_kept"), [(0.25, True), (2.0, False)])
def test_curves_keep_their_smoothness_unless_most_of_the_noise_was_interaction(strength, is_kept):
    data = rows(600, 0, strength)
    fit = gam(FORMULA, data, interactions="auto")
    additive, again = gam(FORMULA, data), gam(fit.formula, data)
    lams = [each._model.smooths[0].smoothness for each in (fit, additive if is_kept else again)]
    assert pairs(fit)
    assert lams[0] == pytest.approx(lams[1])
    np.testing.assert_allclose(again.fittedvalues, fit.fittedvalues, atol=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_an_additive_truth_gets_none_even_if_the_noise_is_uneven(seed):
    data = rows(400, seed, strength=0)
    data["y"] = data.truth + (data.y - data.truth) * np.exp(data.a * data.b / 2)
    assert gam(FORMULA, data, interactions="auto").formula == FORMULA


def test_the_evidence_is_a_ratio_of_marginal_likelihoods():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(40, 3))
    y = columns @ [1, 0, -0.5] + rng.normal(size=40)
    evidence, variance = _log_bayes_factor(y @ columns, columns.T @ columns)
    covariances = np.eye(40) + variance * columns @ columns.T, np.eye(40)
    with_pair, without = (stats.multivariate_normal(cov=each).logpdf(y) for each in covariances)
    assert evidence == pytest.approx(2 * (with_pair - without))


def test_between_factors_it_is_the_gaussian_process_that_the_manual_defines(data):
    fit = gam("y ~ ti(g, C(k), shrink=20)", data)
    kernel = 1.0
    for column in data.g, data.k:
        centred = (dummies := pd.get_dummies(column).to_numpy(float)) - dummies.mean(axis=0)
        kernel = kernel * (centred @ centred.T) / (centred**2).sum(axis=1).mean()
    covariance = kernel / 20 + 1e5
    expected = covariance @ np.linalg.solve(covariance + np.eye(600), data.y)
    np.testing.assert_allclose(fit.fittedvalues, expected, atol=1e-5)


def test_an_interaction_is_level_beyond_the_data_and_nothing_at_an_unseen_level(data):
    fit = gam("y ~ ti(a, b, shrink=5) + ti(c, g, shrink=5)", data)
    edge = {"a": [data.a.max(), 9], "b": [data.b.min(), -9], "c": [-1, 1], "g": "new"}
    assert np.ptp(fit.predict(edge)) < 1e-12


@pytest.mark.usefixtures("fresh_session")
def test_the_terms_answer_every_question(fit, data):
    fit.save("model")
    expected = fit.get_prediction(data).summary_frame()
    for copy in gamkit.load("model"), pickle.loads(pickle.dumps(fit)):
        pd.testing.assert_frame_equal(copy.get_prediction(data).summary_frame(), expected)
        assert len(copy.plot().axes) == 9
    spread = fit.draws(data.head(20), n=4000).std(axis=1)
    np.testing.assert_allclose(spread, expected.mean_se.head(20), rtol=0.1)
    assert "b" not in fit.partial_effect("a")
    for table in fit.effect_table(), fit.rating_table(3):
        assert sum("ti(" in term for term in set(table.term)) == 3
    assert fit.average_effect("c", by="g").estimate.round().tolist() == [1, 0, 0]
    fit.plot(residuals=True)


def test_random_terms_and_gaps_keep_their_errors_beside_interactions():
    data = rows(600, 0, strength=0.3).assign(site=np.arange(600) % 20)
    data = data.assign(y=data.y + np.sin(data.site), b=data.b.mask(data.index < 30))
    fit = gam(f"{FORMULA} + re(site)", data, missing="level", interactions="auto")
    again = gam(fit.formula, data, missing="level")
    assert fit.smooth_table().pvalue.notna().all()
    assert fit.aic == pytest.approx(again.aic, abs=3)
    errors = [each.get_prediction().se_mean for each in (fit, again)]
    np.testing.assert_allclose(*errors, rtol=0.2)


def test_many_columns_are_screened_first_with_gaps_and_weights():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(800, 16))).add_prefix("x")
    y = rng.poisson(np.exp(np.tanh(data.x3) * np.tanh(data.x11)))
    data.loc[:40, "x3"] = np.nan
    options = {"missing": "level", "weights": np.full(800, 2), "interactions": 1}
    assert pairs(gam(f"y ~ {' + '.join(data)}", data.assign(y=y), "poisson", **options)) == {
        "x3, x11"
    }


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("label", "multinomial"),
        ("label", "ordinal"),
        ("Surv(time, k < 2)", "cox"),
        ("y", "t"),
        ("y", "quantile"),
    ],
)
def test_other_families_are_searched_too(data, response, family):
    noisy = data.a * data.b + np.random.default_rng(1).logistic(size=600)
    data = data.assign(label=np.digitize(noisy, [-1, 1]), time=np.exp(noisy), y=noisy)
    fit = gam(f"{response} ~ a + b + c", data, family, interactions=1)
    assert pairs(fit) == {"a, b"}
    assert "ti(" in fit.importance().index[0]
    np.testing.assert_allclose(
        fit.explain().sum(axis=1), pd.DataFrame(fit.predict(which="linear")).sum(axis=1)
    )


def test_a_constrained_curve_and_a_pair_in_the_formula_are_left_alone(data):
    formula = "y ~ s(a, shape='concave') + s(b) + s(c, by=g) + g"
    assert gam(formula, data, interactions="auto").formula == formula


@pytest.mark.parametrize("bad", ["all", True, -1, 1.5, None])
def test_a_wrong_option_is_named(data, bad):
    with pytest.raises(GamError, match="interactions"):
        gam(FORMULA, data, interactions=bad)
