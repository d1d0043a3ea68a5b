"""What holds for every registered smoother."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamkit import ExtrapolationWarning, smooth
from gamkit.smoothers.registry import BUILT_IN, make_smoother
from gamkit.testing import check_smoother

every_kind = pytest.mark.parametrize("kind", BUILT_IN)

REPRODUCES = dict.fromkeys(BUILT_IN, "lines") | {
    "nadaraya_watson": "constants",
    "bin": "constants",
    "running_mean": "constants",
    "gasser_muller": None,
    "priestley_chao": None,
}
DESIGNS = {
    "skewed": lambda random, n: random.lognormal(0, 1.2, n),
    "clustered": lambda random, n: random.choice([0, 1, 1.5, 3], n) + random.normal(0, 0.1, n),
}


@every_kind
@pytest.mark.parametrize("df", [None, 5])
def test_the_contract_is_kept(kind, df):
    smoother = make_smoother(kind, {"df": df})
    check_smoother(smoother, reproduces=REPRODUCES[kind], unit_free=True)


@pytest.mark.parametrize(
    ("kind", "options"), [("spline", {}), ("loess", {"span": 0.5}), ("kernel", {"df": 8})]
)
def test_the_contract_is_kept_in_two_predictors(kind, options):
    check_smoother(make_smoother(kind, options, 2), reproduces="lines", n_predictors=2, skip="df")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("spline", {"period": 1}),
        ("spline", {"shape": "concave"}),
        ("loess", {"robust": True, "span": 0.5}),
    ],
)
def test_variants_keep_the_contract(kind, options):
    check_smoother(make_smoother(kind, options))


@every_kind
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("df", [None, 7])
def test_the_grid_is_within_a_tenth_of_a_standard_error_of_the_exact_fit(kind, design, df):
    random = np.random.default_rng(5)
    x = np.sort(DESIGNS[design](random, 700))
    y = np.sin(np.linspace(0, 6, len(x))) + random.normal(0, 0.3, len(x))
    default, exact = (smooth(x, y, kind, df=df, exact=exact) for exact in (False, True))
    gap = np.max(np.abs(default.fittedvalues - exact.fittedvalues) / (default.se(x) + 1e-12))
    assert gap < 0.1


@every_kind
def test_the_effective_kernel_gives_the_curve_and_its_standard_error(kind):
    random = np.random.default_rng(6)
    x, weights = random.random(500), random.uniform(0.5, 2, 500)
    y = np.sin(6 * x) + random.normal(0, 0.3, 500) / np.sqrt(weights)
    curve = pickle.loads(pickle.dumps(smooth(x, y, kind, weights=weights, df=6)))
    at = np.linspace(-0.1, 1.1, 13)
    with pytest.warns(ExtrapolationWarning):
        kernel, values, errors = curve.effective_kernel(at), curve(at), curve.se(at)
    assert_allclose(kernel @ y, values, atol=1e-9)
    assert_allclose(errors, np.sqrt(curve.scale * kernel**2 @ (1 / weights)), rtol=1e-8)
    assert curve.scale == pytest.approx(weights @ (y - curve.fittedvalues) ** 2 / (499 - curve.df))


@pytest.mark.parametrize(
    ("kind", "options", "design"),
    [
        ("spline", {"lam": 1e-3}, lambda random, n: np.exp(3 * random.normal(size=n))),
        ("loess", {"span": 0.2}, lambda random, n: np.maximum(random.normal(0.5, 1, n), 0)),
    ],
)
def test_the_grid_follows_long_tails_and_point_masses(kind, options, design):
    random = np.random.default_rng(7)
    x = np.sort(design(random, 25_000 if kind == "spline" else 4000))
    y = np.sin(6 * np.searchsorted(x, x) / len(x)) + random.normal(0, 0.3, len(x))
    default, exact = (smooth(x, y, kind, exact=exact, **options) for exact in (False, True))
    values = np.unique(x)
    at = np.concatenate([values[:30], values[::100], values[-300::10]])
    assert np.max(np.abs(default(at) - exact(at)) / exact.se(at)) < 0.1


@pytest.mark.parametrize(("kind", "option"), [("running_line", "k"), ("bin", "cuts")])
def test_a_chosen_smoothness_can_be_given_back_under_its_other_name(kind, option):
    x = np.random.default_rng(8).random(200)
    y = np.sin(6 * x) + np.random.default_rng(9).normal(0, 0.3, 200)
    chosen = smooth(x, y, kind)
    again = smooth(x, y, kind, **{option: getattr(chosen, option)})
    assert_allclose(again.fittedvalues, chosen.fittedvalues)
