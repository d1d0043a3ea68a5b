"""Random slopes and random curves. Their agreement with lme4 and mgcv is in test_against_r.py."""

import pickle

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamkit
from gamkit.errors import DataError, GamError

SLOPES, CURVES = "re(g, slope=x)", "s(x, by=g, random=True)"


def make_data(n_groups=30, size=12, seed=0, slope_sd=1.0, bend=0.5):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(n_groups), size), rng.uniform(1, 3, n_groups * size)
    a, b, c = rng.normal(size=(3, n_groups))[:, g]
    eta = x + a + slope_sd * (b + a / 2) * (x - 2) + bend * c * np.sin(3 * x)
    w = rng.integers(1, 4, len(g))
    return pd.DataFrame({"g": g, "x": x, "w": w, "eta": eta, "y": rng.normal(eta, 0.3)})


def covariance_of(fit):
    first, second, correlation = fit.variance_components()["estimate"][:3]
    return np.outer([first, second], [first, second]) * [[1, correlation], [correlation, 1]]


@pytest.mark.parametrize("n_groups", [20, 210])
def test_slopes_and_their_errors_solve_the_mixed_model_equations(n_groups):
    data = make_data(n_groups, 5)
    fit = gamkit.gam(f"y ~ x + {SLOPES}", data, weights="w")
    fixed = np.column_stack([np.ones(len(data)), data.x])
    random = (np.eye(n_groups)[data.g][:, :, None] * fixed[:, None]).reshape(len(data), -1)
    design = np.hstack([fixed, random])
    precision = design.T * data.w.to_numpy() @ design / fit.scale
    precision[2:, 2:] += np.kron(np.eye(n_groups), np.linalg.inv(covariance_of(fit)))
    solved = design @ np.linalg.inv(precision)
    found = fit.get_prediction()
    assert_allclose(
        found.predicted_mean, solved @ design.T @ (data.w * data.y) / fit.scale, atol=1e-6
    )
    assert_allclose(found.se_mean**2, np.vecdot(solved, design), rtol=1e-5)

    # Within a group, the intercept's error cancels from a contrast.
    change = fit.partial_effect(SLOPES, at={"x": 2.5, "g": 3}, reference={"x": 1.5})
    slope = fit.partial_effect(SLOPES, at={"x": 2.5, "g": 3}, derivative=1)
    assert_allclose(change[["effect", "se"]], slope[["effect", "se"]], rtol=1e-6)
    assert slope["se"][0] ** 2 == pytest.approx(np.linalg.inv(precision)[9, 9], rel=1e-5)


def test_an_unseen_group_has_the_population_line_and_the_groups_variance():
    fit = gamkit.gam(f"y ~ x + {SLOPES}", make_data())
    new, point = pd.DataFrame({"x": [2.5], "g": [99]}), np.array([1, 2.5])
    found, population = fit.get_prediction(new), fit.get_prediction(new, exclude="random")
    assert_allclose(found.predicted_mean, population.predicted_mean)
    assert_allclose(found.se_mean**2 - population.se_mean**2, point @ covariance_of(fit) @ point)


@pytest.mark.parametrize("term", [SLOPES, CURVES])
def test_draws_follow_a_group_along_x_and_part_new_groups(term):
    fit = gamkit.gam(f"y ~ x + {term}", make_data(210, 6))
    new = pd.DataFrame({"x": [2.0, 2.02, 2.0, 2.02, 2.0], "g": [3, 3, 900, 900, 901]})
    draws = fit.draws(new, n=3000).to_numpy()
    assert_allclose(draws.std(axis=1), fit.get_prediction(new).se_mean, rtol=0.06)
    correlations = np.corrcoef(draws)
    assert min(correlations[0, 1], correlations[2, 3]) > 0.98
    assert abs(correlations[2, 4]) < 0.1


@pytest.mark.parametrize("term", [SLOPES, CURVES])
def test_groups_with_one_row_or_one_value_are_shrunk(term):
    extra = pd.DataFrame({"g": [50, 51, 51, 51], "x": 2.0, "y": 5.0})
    fit = gamkit.gam(f"y ~ x + {term}", pd.concat([make_data(), extra], ignore_index=True))
    population = fit.predict(extra, exclude="random")
    shares = (fit.predict(extra) - population) / (5 - population)
    assert 0.5 < shares[0] < shares[1] < 1


@pytest.mark.parametrize("slope", [0.0, 1.0])
def test_a_covariance_on_its_boundary_converges_with_a_note(slope):
    rng = np.random.default_rng(0)
    g, x = np.divmod(np.arange(150), 5)
    noise = rng.normal(size=(30, 1)) * [2, -1, -2, -1, 2]  # It holds no line.
    y = rng.normal(size=30)[g] * 3 * (1 + slope * x) + noise.ravel()
    fit = gamkit.gam(f"y ~ x + {SLOPES}", {"g": g, "x": x, "y": y})
    _, deviation, correlation, _ = fit.variance_components()["estimate"]
    assert fit.converged
    assert correlation > 0.9999 if slope else deviation < 0.01
    assert "Singular fit" in str(fit.summary())


def test_the_units_of_x_do_not_change_correlated_slopes():
    data = make_data()
    one, other = (
        gamkit.gam(f"y ~ x + {SLOPES}", d) for d in (data, data.assign(x=2000 + data.x * 1e3))
    )
    assert_allclose(one.predict(), other.predict(), atol=1e-5)
    assert "Singular" not in str(other.summary())


def test_random_curves_follow_each_group_and_obey_the_extrapolation_policy():
    data = make_data(size=30, bend=1.0)
    fit, lines = (gamkit.gam(f"y ~ x + {term}", data) for term in (CURVES, SLOPES))
    assert np.std(fit.predict() - data.eta) < 0.5 * np.std(lines.predict() - data.eta)
    new = pd.DataFrame({"x": [data.x.max(), 4.0], "g": 1})
    held = fit.predict(new, "terms", extrapolate="constant")[CURVES]
    assert held[0] == pytest.approx(held[1])
    assert fit.predict(new.assign(g=99), "terms", "constant")[CURVES].tolist() == [0, 0]
    with pytest.raises(DataError, match="beyond the training range"):
        fit.predict(new, extrapolate="raise")


def test_cyclic_random_curves_repeat():
    data = make_data()
    fit = gamkit.gam("y ~ s(x, by=g, random=True, period=2)", data)
    before, after = fit.get_prediction(data), fit.get_prediction(data.assign(x=data.x + 6))
    assert_allclose(before.summary_frame(), after.summary_frame(), atol=1e-8)
    assert fit.variance_components()["name"][:2].tolist() == ["sd(mean)", "sd(nonlinear)"]


@pytest.mark.parametrize("term", [SLOPES, CURVES])
def test_a_fit_on_dask_or_from_a_pickle_is_the_same(term):
    data = make_data()
    fit = gamkit.gam(f"y ~ s(x) + {term}", data)
    for other in pickle.loads(pickle.dumps(fit)), gamkit.gam(fit.formula, dd.from_pandas(data, 3)):
        expected, found = (each.get_prediction(data).summary_frame() for each in (fit, other))
        assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("term", [SLOPES, CURVES])
def test_the_plot_draws_each_group_around_the_common_curve(term):
    fit = gamkit.gam(f"y ~ s(x) + {term}", make_data())
    figure = fit.plot(term)
    *groups, common = (line for line in figure.axes[0].lines if len(line.get_xdata()) == 100)
    plt.close(figure)
    x = common.get_xdata()
    assert len(groups) == 30
    assert_allclose(common.get_ydata(), fit.partial_effect("s(x)", x)["effect"])
    own = fit.partial_effect(term, {"x": x, "g": 4})["effect"]
    assert_allclose(groups[4].get_ydata() - common.get_ydata(), own, atol=1e-10)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("re(g, slope=C(w))", "a slope needs numbers"),
        ("re(g, slope=[x, x])", "each of them once"),
        ("re(g, slope=x, df=3)", "takes no df"),
        ("re(g, slope=x, correlated=2)", "correlated"),
        ("re(g, slope=x, by=w)", r"write re\(g, slope=x\)"),
        ("s(x, random=True)", r"s\(x, by=g, random=True\)"),
        ("lo(x, by=g, random=True)", "splines in one predictor"),
        ("s(x, w, by=g, random=True)", "splines in one predictor"),
        ("s(x, w, kind='slopes')", r"write re\(g, slope=x\)"),
    ],
)
def test_what_a_random_term_cannot_be_is_refused(term, message):
    with pytest.raises(GamError, match=message):
        gamkit.gam(f"y ~ {term}", make_data())


def test_the_coarser_grid_of_many_levels_is_close_to_the_exact_fit():
    data = make_data(36, 15, bend=1.0).assign(x=lambda d: d.x.round(2))
    fit, exact = (gamkit.gam("y ~ s(x, by=C(g), df=4)", data, exact=e) for e in (False, True))
    assert (np.abs(fit.predict() - exact.predict()) < 0.1 * fit.get_prediction().se_mean).all()
