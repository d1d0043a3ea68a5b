"""Levels that are eliminated one by one must give what the dense joint system gives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gamkit
from gamkit import defaults, gam
from gamkit.errors import LimitError
from gamkit.fitting import limits
from gamkit.grid.bordered import BORDER, Bordered, BorderedFactor, independent_columns
from gamkit.grid.matrices import Cholesky
from tests.reference.structured_models import BOUND, MODELS, agreement

TERM = "s(x, 4, by=g)"
pytestmark = pytest.mark.filterwarnings("ignore::gamkit.errors.ExtrapolationWarning")


def curves_by_level(sizes, seed=0):
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    (x, z, w), (a, b, c) = rng.uniform(size=(3, len(g))), rng.normal(size=(3, len(sizes)))
    h = rng.integers(5, size=len(g))
    eta = (a[g] + b[g] * np.sin(5 * x + c[g]) + np.sin(6 * z) + h / 4) / 2
    return pd.DataFrame(
        {
            "g": pd.Categorical(g),
            "region": pd.Categorical(g // 3),
            "h": h,
            "x": x,
            "z": z,
            "w": w,
            "y": eta + rng.normal(size=len(g)) / 2,
            "count": rng.poisson(np.exp(1 + eta)),
        }
    )


@pytest.fixture(scope="module")
def data():
    return curves_by_level([150] + [50] * 8)


def both_ways(monkeypatch, formula, data, **options):
    """Dense, and then level by level."""
    fits = []
    for most in (100, 3):
        monkeypatch.setattr(defaults, "MOST_DENSE_BY_LEVELS", most)
        fits.append(gam(formula, data, tol=1e-4, noise="independent", **options))
        fits[-1].summary()
    assert [is_eliminated(fit) for fit in fits] == [False, True]
    return fits


def is_eliminated(fit):
    smooths = fit._derived.analysis.posterior.smooths
    return any(getattr(each, "normals", None) for each in smooths)


def bordered_columns(rng):
    blocks = np.array([0, BORDER, 2, 2, 1, BORDER, 0, 2, BORDER])
    rows = np.repeat(np.arange(3), 10)[:, None]
    return rng.normal(size=(30, 9)) * ((rows == blocks) | (blocks == BORDER)), blocks


def test_a_bordered_matrix_is_solved_as_a_dense_one():
    rng = np.random.default_rng(0)
    (columns, blocks), added = bordered_columns(rng), rng.uniform(size=9)
    matrix = columns.T @ columns * rng.uniform(0.9, 1.1, (9, 9))
    factor = BorderedFactor(Bordered(sparse.csr_array(matrix), blocks), added)
    inverse = np.linalg.inv(matrix + np.diag(added))
    assert_allclose(factor.solve(np.eye(9)), inverse, atol=1e-11)
    assert_allclose(factor.inverse().toarray(), inverse * (blocks[:, None] == blocks), atol=1e-11)
    assert factor.log_determinant == pytest.approx(-np.linalg.slogdet(inverse)[1])


def test_the_last_column_of_each_dependence_is_set_aside():
    columns, blocks = bordered_columns(np.random.default_rng(1))
    columns[:, 7] = columns[:, 2] - columns[:, 3]
    columns[:, 1] = columns[:, 0] + columns[:, 4] + columns[:, 6]
    columns[:, 8] = columns[:, 5] + columns[:, 2]
    kept = independent_columns(sparse.csr_array(columns.T @ columns), blocks, 1e-8)
    assert np.flatnonzero(~kept).tolist() == [6, 7, 8]
    assert (kept == (Cholesky(columns.T @ columns).pivots > 1e-8)).all()


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        (f"count ~ g + {TERM} + s(z, 3, by=g) + s(w, 3)", "poisson"),
        (f"y ~ s(x, 3) + {TERM} + w", "gaussian"),
        (f"y ~ region + {TERM} + re(h)", "gaussian"),
        (f"y ~ 0 + C(g, Sum) + {TERM}", "gaussian"),
    ],
)
def test_errors_are_those_of_the_dense_system(monkeypatch, data, formula, family):
    dense, fit = both_ways(monkeypatch, formula, data, family=family)

    def agree(read, rtol=2e-3):
        assert_allclose(*(np.asarray(read(each), float) for each in (fit, dense)), rtol, 1e-5)

    agree(lambda each: each.fittedvalues)
    agree(lambda each: each.params)
    agree(lambda each: each.cov_params())
    agree(lambda each: each.edf)
    agree(lambda each: each.get_prediction(data).se_mean)
    agree(lambda each: each.level_table().iloc[:, 1:], 0.01)
    agree(lambda each: each.concurvity()["observed"])
    agree(lambda each: each.average_prediction(by="g")["se"])
    agree(lambda each: each.average_effect("x")["se"])
    agree(lambda each: each.partial_effect(TERM, reference={"g": 3})["se"])
    agree(lambda each: each.partial_effect(TERM, reference={"x": 0.5})["se"])
    agree(lambda each: each.partial_effect(TERM)["se"])
    agree(lambda each: each.partial_effect(TERM, simultaneous=True).eval("upper - lower"), 0.1)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ g + s(x, by=g) + s(z) + re(h)", {}),
        ("count ~ g + s(x, by=g) + s(z)", {"family": "poisson", "select": True}),
        ("y ~ s(x, by=g) + s(z, by=g)", {}),
        ("y ~ g + lo(x, by=g) + w", {}),
    ],
)
def test_smoothness_is_chosen_as_in_the_dense_system(monkeypatch, data, formula, options):
    dense, fit = both_ways(monkeypatch, formula, data, **options)
    expected, found = dense.get_prediction(data), fit.get_prediction(data)
    assert np.abs((found.predicted_mean - expected.predicted_mean) / expected.se_mean).max() < 0.05
    assert_allclose(found.se_mean, expected.se_mean, rtol=0.02)
    assert_allclose(fit.edf, dense.edf, rtol=0.005)
    term = next(label for label in fit.edf.index if "by=" in label)
    for asked in ({}, {"reference": {"g": 3}}, {"reference": {"x": 0.5}}, {"derivative": 1}):
        ours, theirs = (each.partial_effect(term, **asked)["se"] + 1e-6 for each in (fit, dense))
        # A direction whose gain is at the cut-off can be in only one, and moves its level's errors.
        gaps = (ours / theirs - 1).abs()
        assert gaps.quantile(0.8) < 0.01
        assert gaps.max() < 0.1
    logs = (np.log(each.smooth_table().filter(like="pvalue")) for each in (fit, dense))
    assert_allclose(*logs, rtol=0.1)


def test_draws_and_files_keep_the_levels_independent(monkeypatch, data, tmp_path):
    dense, fit = both_ways(monkeypatch, f"y ~ {TERM} + s(z, 3)", data)
    fit.save(tmp_path / "fit.gam")
    rows = pd.DataFrame({"g": np.arange(9), "x": 0.2, "z": 0.5})
    expected = np.cov(dense.draws(rows, n=4000, seed=0))
    for each in (gamkit.load(tmp_path / "fit.gam"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(*(own.partial_effect(TERM)["se"] for own in (each, dense)), atol=1e-4)
        assert_allclose(np.cov(each.draws(rows, n=4000, seed=0)), expected, atol=expected.max() / 9)


def test_models_that_join_the_levels_are_solved_whole(monkeypatch, data):
    data = data.assign(time=np.exp(-data["y"]), event=1, row=np.arange(len(data)))
    for formula, options in [
        (f"y ~ g + {TERM}", {"cov_type": "HC1"}),
        (f"Surv(time, event) ~ g + {TERM}", {"family": "cox"}),
        (f"y ~ {TERM} + ar1(row)", {}),
        (f"y ~ g + {TERM}", {"scale": "~ z"}),
    ]:
        errors = []
        for most in (100, 3):
            monkeypatch.setattr(defaults, "MOST_DENSE_BY_LEVELS", most)
            errors.append(gam(formula, data, **options).partial_effect(TERM).iloc[:, 2:4])
        assert_allclose(*errors, atol=2e-3)
    monkeypatch.setattr(limits, "MAX_JOINT_CURVES", 5)
    gam(f"y ~ {TERM}", data)
    with pytest.raises(LimitError, match="solved for together"):
        gam(f"Surv(time, event) ~ {TERM}", data, family="cox")


@pytest.mark.parametrize("name", [k for k, m in MODELS.items() if m.formula.endswith("by=Mare)")])
def test_levels_that_are_eliminated_are_close_to_mgcvs(monkeypatch, name):
    monkeypatch.setattr(defaults, "MOST_DENSE_BY_LEVELS", 3)
    distance, ratio_of_errors = agreement(name)
    assert distance <= BOUND
    assert 0.8 < ratio_of_errors < 1.25
