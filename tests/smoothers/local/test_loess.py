import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamkit import smooth
from gamkit.errors import GamError
from gamkit.smoothers import Loess

R = json.loads((Path(__file__).parents[2] / "reference" / "loess.json").read_text())


def columns(table, names):
    return np.column_stack([table[name] for name in names]).squeeze().astype(float)


def noisy(x, seed=0):
    wave = np.sin(2 * x.reshape(len(x), -1)).prod(axis=1)
    return wave + np.random.default_rng(seed).normal(0, 0.5, len(x))


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: "+".join(case["x"]))
def test_it_matches_r(case):
    x, y = columns(R["data"], case["x"]), np.array(R["data"]["y"])
    curve = Loess(**case["options"]).fit(x, y, R["data"]["w"] if case["weighted"] else None)
    assert_allclose(curve(x), case["fitted"], atol=1e-7, rtol=0)
    assert_allclose(curve(columns(R["new"], case["x"])), case["predicted"], atol=1e-7, rtol=0)
    if not case["options"]["robust"]:
        assert curve.df + 1 == pytest.approx(case["trace"], abs=1e-7)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_polynomials_and_their_derivatives_are_reproduced_on_tight_clusters(degree):
    rng = np.random.default_rng(1)
    x = rng.choice([0, 1, 5.0], 200) + rng.normal(0, 0.01, 200)
    polynomial = np.polynomial.Polynomial([1, -2, 0.5, 0.3][: degree + 1])
    curve = Loess(span=0.5, degree=degree).fit(x, polynomial(x))
    at = np.linspace(x.min(), x.max(), 23)
    for order in range(min(degree, 2) + 1):
        assert_allclose(curve(at, order), polynomial.deriv(order)(at), atol=1e-6)


def test_windows_of_one_tied_value_give_the_group_means_joined_by_lines():
    x = np.repeat([1.0, 2, 3], 40)
    y = noisy(x)
    at = np.array([1, 1.25, 2, 3])
    expected = np.interp(at, [1, 2, 3], y.reshape(3, 40).mean(axis=1))
    for degree in range(4):
        assert_allclose(
            Loess(span=0.2, degree=degree).fit(x, y)(at[[0, 2, 3]]), expected[[0, 2, 3]]
        )
    assert_allclose(Loess(span=0.2).fit(x, y)(at), expected)


def test_a_window_with_too_few_rows_is_refused_with_a_span_that_works():
    x = np.arange(6.0)
    with pytest.raises(GamError, match=r"at least 0\.666667"):
        Loess(span=0.5, degree=2).fit(x, x)
    assert_allclose(Loess(span=0.666667, degree=2).fit(x, x)(x), x, atol=1e-9)


def test_a_requested_df_is_met_between_whole_numbers_of_neighbours():
    x = np.random.default_rng(2).random(60)
    assert Loess(df=5.5).fit(x, noisy(x)).df == pytest.approx(5.5, abs=1e-5)


def test_the_chosen_fit_is_free_of_units():
    x = np.random.default_rng(3).exponential(size=250)
    y = noisy(x)
    rescaled = Loess().fit(1e6 * x + 1e8, 1e-6 * y)(1e6 * x + 1e8)
    assert_allclose(1e6 * rescaled, Loess().fit(x, y)(x), atol=1e-6)


def test_a_cyclic_fit_does_not_depend_on_where_the_period_starts():
    x = np.random.default_rng(4).uniform(0, np.pi, 120)
    y, loess = noisy(x), Loess(span=0.3, period=np.pi)
    assert_allclose(loess.fit(x + 1, y)(x + 1), loess.fit(x, y)(x), atol=1e-8)


def test_many_points_at_once_get_the_values_that_a_few_get():
    rng = np.random.default_rng(5)
    x = rng.integers(0, 40, 500) / 10
    curve, at = Loess(span=0.2).fit(x, noisy(x)), rng.uniform(0, 3.9, 30_000)
    assert_allclose(curve(at)[:2000], curve(at[:2000]), atol=1e-7)


@pytest.mark.parametrize(("shape", "span"), [((2000,), 0.2), ((1300, 2), 0.2)])
def test_the_grid_is_within_a_tenth_of_a_standard_error(shape, span):
    x = np.random.default_rng(6).gamma(3, 0.4, shape)
    exact = smooth(x, noisy(x), "loess", span=span, exact=True)
    errors = smooth(x, noisy(x), "loess", span=span)(x[:300]) - exact(x[:300])
    assert np.abs(errors / exact.se(x[:300])).max() < 0.1


@pytest.mark.parametrize(("shape", "waves"), [((400,), 1), ((440,), 8), ((300, 2), 1)])
def test_the_chosen_span_all_but_minimises_the_criterion_of_the_full_fit(shape, waves):
    x = np.random.default_rng(7).uniform(0, 3, shape)
    y = noisy(waves * x)
    chosen = smooth(x, y, "loess")

    def score(span):
        curve = smooth(x, y, "loess", span=span)
        cost = 2 * curve.df + 0.8 * curve.df / (1 + (curve.df / 25) ** 4) ** 0.25
        return np.sum((y - curve.fittedvalues) ** 2) / chosen.scale + cost

    assert score(chosen.span) < min(map(score, chosen.span * np.geomspace(0.5, 2, 12))) + 2


def test_on_many_rows_the_search_still_reaches_a_line():
    rng = np.random.default_rng(8)
    x = rng.random(200_000)
    assert smooth(x, x + rng.normal(size=len(x)), "loess").df < 2


def test_weights_that_are_only_partly_kept_give_the_same_fit(monkeypatch):
    x = np.random.default_rng(9).random((300, 2))
    kept = smooth(x, noisy(x), "loess", span=0.3)
    monkeypatch.setattr("gamkit.smoothers.local.smoother._MOST_WEIGHTS_KEPT", 20_000)
    partly = smooth(x, noisy(x), "loess", span=0.3)
    assert partly.df == pytest.approx(kept.df, rel=1e-10)
    assert partly.scale == pytest.approx(kept.scale, rel=1e-10)


@pytest.mark.parametrize("copies", [1, 2, 5])
def test_tied_rows_in_a_plane_each_count_as_a_neighbour(copies):
    rng = np.random.default_rng(10)
    x = np.repeat(rng.random((80, 2)), rng.integers(1, copies + 1, 80) + (copies > 2), axis=0)
    y, at = noisy(x), np.array([0.4, 0.6])
    distance = np.linalg.norm(x - at, axis=1)
    weights = np.maximum(1 - (distance / np.sort(distance)[len(x) // 2 - 1]) ** 3, 0) ** 3
    curve = Loess(span=0.5, degree=0, normalize=False).fit(x, y)
    assert curve(at[None])[0] == pytest.approx(np.average(y, weights=weights))


@pytest.mark.parametrize(
    "options",
    [
        {"span": 0},
        {"degree": 4},
        {"robust": "no"},
        {"criterion": "x"},
        {"criterion": "cv", "df": 3},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(GamError, match=next(iter(options))):
        Loess(**options)


def test_three_predictors_with_a_long_tail_are_close_to_loess_on_the_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 3))
    y = rng.normal(np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 3)
    x[:, 0] = np.exp(1.5 * x[:, 0])
    curve, at = smooth(x, y, "loess", span=0.5, normalize=False), x[:100]
    errors = []
    for point, fitted in zip(at, curve(at), strict=True):
        distances = np.linalg.norm(x - point, axis=1)
        weights = np.clip(1 - (distances / np.sort(distances)[1999]) ** 3, 0, 1) ** 3
        design = np.column_stack([np.ones(len(x)), x - point])
        kernel = np.linalg.solve(design.T * weights @ design, design.T * weights)[0]
        errors.append((fitted - kernel @ y) / np.linalg.norm(kernel))
    assert np.std(errors) < 0.2
