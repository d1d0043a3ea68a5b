import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import roots_legendre

from gamkit import gam, smooth
from gamkit.errors import GamError, GamWarning
from gamkit.smoothers import GasserMuller, NadarayaWatson, PriestleyChao
from gamkit.testing import check_smoother

KINDS = ["nadaraya_watson", "gasser_muller", "priestley_chao"]
KERNELS = {
    "epanechnikov": lambda t: 3 / 4 * (1 - t**2) * (abs(t) <= 1),
    "gaussian": lambda t: np.exp(-(t**2) / 2) / np.sqrt(2 * np.pi),
    "tricube": lambda t: 70 / 81 * (1 - abs(t) ** 3) ** 3 * (abs(t) <= 1),
    "biweight": lambda t: 15 / 16 * (1 - t**2) ** 2 * (abs(t) <= 1),
    "triangular": lambda t: (1 - abs(t)) * (abs(t) <= 1),
    "uniform": lambda t: 0.5 * (abs(t) <= 1),
}
epanechnikov = KERNELS["epanechnikov"]
each_kind = pytest.mark.parametrize("kind", KINDS)

_random = np.random.default_rng(0)
X = np.concatenate([[0], np.sort(_random.random(58)), [1]])
Y = np.sin(5 * X) + _random.normal(0, 0.3, 60)
WEIGHTS = _random.uniform(0.5, 2, 60)
AT = np.concatenate([X, np.linspace(0.013, 0.987, 23)])


def integral(function, low, high):
    """Gauss–Legendre on each stretch between the kernels' kinks."""
    nodes, weights = roots_legendre(24)
    cuts = np.clip(np.array([[-9], [-4], [-1], [0], [1], [4], [9]]), low, high)
    half = np.diff(cuts, axis=0)[..., None] / 2
    return (function(cuts[:-1, :, None] + half * (1 + nodes)) * half @ weights).sum(axis=0)


def definition(kind, kernel, x0, h, x=X, weights=WEIGHTS):
    """The weights of the rows at x0, for a kernel of t = (x0 − x)/h."""
    if kind == "gasser_muller":
        edges = (x0 - np.concatenate([x[:1], (x[:-1] + x[1:]) / 2, x[-1:]])) / h
        return integral(kernel, edges[1:], edges[:-1])
    heights = kernel((x0 - x) / h) / h
    if kind == "priestley_chao":
        return heights * np.diff(x, prepend=x[0])
    return heights * weights / (heights @ weights)


def muller(x0, h):
    """Müller's (1991) boundary kernel, for the support [0, 1]."""
    q, side = min(x0 / h, (1 - x0) / h, 1), 1 if x0 < 0.5 else -1

    def kernel(t):
        t = side * t
        bracket = 1 + 5 * ((1 - q) / (1 + q)) ** 2 + 10 * t * (1 - q) / (1 + q) ** 2
        return 6 * (1 + t) * (q - t) / (1 + q) ** 3 * bracket * (t >= -1) * (t <= q)

    return kernel


def assert_has_weights(curve, expected, derivative=0, atol=1e-10):
    assert_allclose(curve.effective_kernel(AT, derivative), expected, atol=atol)
    assert_allclose(curve(AT, derivative), expected @ Y, atol=atol)
    variance = curve.scale * (expected**2 @ (1 / WEIGHTS))
    assert_allclose(curve.se(AT, derivative) ** 2, variance, rtol=1e-6)
    if not derivative:
        assert curve.df == pytest.approx(np.trace(expected) - 1)


@each_kind
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_kernel_matches_the_definition(kind, kernel):
    h = 0.06 if kernel == "gaussian" else 0.17
    curve = smooth(X, Y, kind, weights=WEIGHTS, bandwidth=h, kernel=kernel)
    expected = np.array([definition(kind, KERNELS[kernel], x0, h) for x0 in AT])
    assert_has_weights(curve, expected, atol=1e-8 if kernel == "gaussian" else 1e-10)


@each_kind
@pytest.mark.parametrize(
    ("kernel", "polynomial"),
    [("epanechnikov", lambda t: 5 / 8 * (3 - 7 * t**2)), ("gaussian", lambda t: (3 - t**2) / 2)],
)
def test_fourth_order_kernels_are_the_published_ones(kind, kernel, polynomial):
    curve = smooth(X, Y, kind, weights=WEIGHTS, bandwidth=0.3, kernel=kernel, order=4)
    rows = [definition(kind, lambda t: KERNELS[kernel](t) * polynomial(t), x0, 0.3) for x0 in AT]
    assert_has_weights(curve, np.array(rows), atol=1e-8)


@each_kind
def test_a_bandwidth_may_be_any_function_of_x0_and_the_curve_still_pickles(kind):
    def bandwidth(x0):
        return 0.45 - x0 if x0 < 0.25 else 0.2 + 3 * max(x0 - 0.5, 0)

    curve = smooth(X, Y, kind, weights=WEIGHTS, bandwidth=bandwidth)
    expected = np.array([definition(kind, epanechnikov, x0, bandwidth(x0)) for x0 in AT])
    assert_has_weights(curve, expected)
    saved = pickle.dumps(GasserMuller(bandwidth=bandwidth).fit(X, Y))
    assert np.isfinite(pickle.loads(saved)(AT)).all()


@each_kind
def test_the_boundary_kernel_is_mullers(kind):
    curve = smooth(X, Y, kind, weights=WEIGHTS, bandwidth=0.3, boundary="kernel")
    assert_has_weights(curve, np.array([definition(kind, muller(x0, 0.3), x0, 0.3) for x0 in AT]))


@pytest.mark.parametrize("kind", KINDS[:2])
def test_reflection_smooths_hall_and_wehrlys_pseudo_data(kind):
    left, right = (definition(kind, muller(end, 0.3), end, 0.3) for end in (0, 1))
    own = np.eye(60)
    responses = np.vstack([2 * left - own[::-1], own, 2 * right - own[::-1]])
    x = np.concatenate([-X[::-1], X, 2 - X[::-1]])
    weights = np.concatenate([WEIGHTS[::-1], WEIGHTS, WEIGHTS[::-1]])
    expected = np.array([definition(kind, epanechnikov, x0, 0.3, x, weights) for x0 in AT])
    curve = smooth(X, Y, kind, weights=WEIGHTS, bandwidth=0.3, boundary="reflect")
    assert_has_weights(curve, expected @ responses)


@each_kind
def test_extrapolation_is_rices(kind):
    def moment(power, rho):
        return integral(lambda t: t**power * epanechnikov(t), -1, rho)[0]

    def estimate(x0, rho, h):
        plain = definition(kind, epanechnikov, x0, h)
        return plain if kind == "nadaraya_watson" else plain / moment(0, rho)

    def rice(x0):
        rho = min(x0, 1 - x0) / 0.2
        if rho >= 1:
            return estimate(x0, 1, 0.2)
        alpha = 2 - rho
        narrow, wide = (moment(1, at) / moment(0, at) for at in (rho, rho / alpha))
        beta = narrow / (alpha * wide - narrow)
        return (1 + beta) * estimate(x0, rho, 0.2) - beta * estimate(x0, rho / alpha, alpha * 0.2)

    curve = smooth(X, Y, kind, weights=WEIGHTS, bandwidth=0.2, boundary="extrapolate")
    assert_has_weights(curve, np.array([rice(x0) for x0 in AT]))


@each_kind
@pytest.mark.parametrize("kernel", ["epanechnikov", "gaussian", "tricube"])
@pytest.mark.parametrize("boundary", ["kernel", "reflect", "extrapolate"])
def test_each_correction_removes_the_bias_of_a_slope_on_an_even_design(kind, kernel, boundary):
    x = np.linspace(0, 1, 1501)
    h = 0.05 if kernel == "gaussian" else 0.2
    curve = smooth(x, x - 0.5, kind, bandwidth=h, kernel=kernel, boundary=boundary)
    assert_allclose(curve.fittedvalues, x - 0.5, atol=1e-2 if kind == "priestley_chao" else 5e-4)


@pytest.mark.parametrize(
    ("derivative", "kernel"),
    [
        (1, lambda t: -5 * t * epanechnikov(t)),
        (2, lambda t: 35 / 4 * (5 * t**2 - 1) * epanechnikov(t)),
    ],
)
def test_gasser_muller_derivatives_come_from_derivative_kernels(derivative, kernel):
    expected = np.array([definition("gasser_muller", kernel, x0, 0.25) for x0 in AT])
    curve = smooth(X, Y, "gasser_muller", weights=WEIGHTS, bandwidth=0.25)
    assert_has_weights(curve, expected / 0.25**derivative, derivative, atol=1e-9)


@pytest.mark.parametrize("kernel", ["epanechnikov", "gaussian"])
def test_fourth_order_boundary_kernels_give_a_cubic_and_its_slope_up_to_the_ends(kernel):
    x = np.linspace(0, 1, 4001)
    options = {"bandwidth": 0.3, "kernel": kernel, "order": 4, "boundary": "kernel"}
    curve = smooth(x, 1 + x**3, "gasser_muller", **options)
    assert_allclose(curve(AT), 1 + AT**3, atol=1e-5)
    assert_allclose(curve(AT, derivative=1), 3 * AT**2, atol=1e-3)


@pytest.mark.parametrize("boundary", ["reflect", "extrapolate"])
def test_the_other_corrections_give_the_slope_of_a_line_up_to_the_ends(boundary):
    x = np.linspace(0, 1, 1001)
    curve = smooth(x, 5 + 2 * x, "gasser_muller", bandwidth=0.2, boundary=boundary)
    assert_allclose(curve(AT, derivative=1), 2, atol=1e-3)


@each_kind
@pytest.mark.parametrize("h", [0.3, 1.0])
def test_a_period_smooths_the_data_repeated(kind, h):
    x, y, weights = X[1:-1], Y[1:-1], WEIGHTS[1:-1]
    tiled = np.concatenate([x + turn for turn in range(-2, 3)])
    rows = [definition(kind, epanechnikov, x0, h, tiled, np.tile(weights, 5)) for x0 in AT]
    curve = smooth(x + np.arange(58), y, kind, weights=weights, bandwidth=h, period=1)
    assert_allclose(curve(AT - 3), np.array(rows) @ np.tile(y, 5), atol=1e-9)


def test_the_support_carries_the_outer_cells_beyond_the_data():
    curve = smooth(X, np.ones(60), "gasser_muller", bandwidth=0.2, support=(-0.5, 1.5))
    assert_allclose(curve([-0.5, -0.3, 0, 1, 1.5]), [0.5, 1, 1, 1, 0.5])


@pytest.mark.parametrize("kernel", ["epanechnikov", "gaussian"])
def test_an_empty_window_takes_the_nearest_rows(kernel):
    curve = smooth([0, 1, 99, 100], [1, 2, 3, 4], "nadaraya_watson", bandwidth=1.5, kernel=kernel)
    assert_allclose(curve([30, 70]), [2, 3])


@pytest.mark.parametrize(
    ("smoother", "reproduces"),
    [
        (NadarayaWatson(), "constants"),
        (NadarayaWatson(bandwidth=0.2, boundary="reflect"), "constants"),
        (GasserMuller(df=5, boundary="kernel"), "constants"),
        (GasserMuller(bandwidth=2, boundary="reflect"), "constants"),
        (GasserMuller(bandwidth=2, boundary="extrapolate"), "constants"),
        (GasserMuller(bandwidth=0.2, period=1), "constants"),
        (PriestleyChao(), None),
    ],
)
def test_each_keeps_the_contract(smoother, reproduces):
    # The tests above compare df with the trace far more cheaply.
    unit_free = smoother.bandwidth is None
    check_smoother(smoother, unit_free=unit_free, reproduces=reproduces, skip="df")


@each_kind
@pytest.mark.parametrize("h", [0.02, 0.5])
def test_many_skewed_rows_far_from_zero_match_the_definition(kind, h):
    random = np.random.default_rng(1)
    x, y = np.sort(1000 + random.lognormal(size=5000)), random.normal(size=5000)
    at = x[np.r_[1:5000:500, 4990:5000]]
    expected = np.array([definition(kind, epanechnikov, x0, h, x, np.ones(5000)) for x0 in at])
    curve = smooth(x, y, kind, bandwidth=h)
    assert_allclose(curve(at), expected @ y, atol=1e-8)
    assert_allclose(curve.se(at), np.sqrt(curve.scale * (expected**2).sum(axis=1)), rtol=0.01)


@each_kind
def test_the_data_choose_a_good_bandwidth_and_df_is_met(kind):
    random = np.random.default_rng(2)
    x = random.random(20_000)
    wave = np.sin(20 * np.pi * x)
    y = wave + random.normal(size=len(x))
    assert np.std(smooth(x, y, kind).fittedvalues - wave) < 0.09
    assert smooth(x, y, kind, df=6).df == pytest.approx(6)


def test_nadaraya_watson_refuses_derivatives():
    with pytest.raises(GamError, match="gasser_muller"):
        smooth(X, Y, "nadaraya_watson")(AT, derivative=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": 0}, "above 0"),
        ({"bandwidth": lambda x0: x0 - 0.5}, "above 0"),
        ({"kernel": "gausian"}, "gaussian"),
        ({"order": 3}, "2 or 4"),
        ({"boundary": "reflection"}, "reflect"),
        ({"boundary": "extrapolate", "order": 4}, "only order 2"),
        ({"boundary": "kernel", "period": 1}, "no ends"),
        ({"support": (1, 0)}, "support"),
        ({"support": (0.2, 1)}, "support"),
        ({"period": 1, "bandwidth": 3}, "twice the period"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(GamError, match=message):
        smooth(X, Y, "gasser_muller", **options)


@pytest.mark.parametrize("kind", [*KINDS, "bin", "running_mean", "running_line"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_two_correlated_terms_converge_near_the_truth(kind, family):
    random = np.random.default_rng(3)
    x = random.random(400)
    z = (x + random.random(400)) / 2
    truth = 1 + np.sin(6 * x) + z
    y = random.poisson(np.exp(truth)) if family == "poisson" else random.normal(truth, 0.5)
    fit = gam(f"y ~ s(x, kind='{kind}') + s(z, kind='{kind}')", {"x": x, "z": z, "y": y}, family)
    assert fit.converged
    assert np.std(fit.predict(which="linear") - truth) < np.std(truth) / 2


def test_priestley_chao_is_not_swamped_by_the_row_after_a_hole():
    random = np.random.default_rng(3)
    x = np.append(np.linspace(0, 1, 200), np.linspace(20, 21, 200))
    curve = smooth(x, np.sin(np.pi * x) + random.normal(0, 0.2, 400), "priestley_chao")
    assert np.std(curve.fittedvalues - np.sin(np.pi * x)) < 0.08


@pytest.mark.parametrize("kind", ["nadaraya_watson", "gasser_muller"])
def test_many_gaussian_windows_get_the_values_that_a_few_get(kind):
    random = np.random.default_rng(4)
    x, at = np.append(random.random(500), [0, 1]), random.random(12_000)
    curve = smooth(x, np.sin(6 * x), kind, kernel="gaussian", bandwidth=0.05, order=4)
    assert np.abs(curve(at)[:500] - curve(at[:500])).max() < 1e-7


@pytest.mark.parametrize(
    ("kind", "family"), [("nadaraya_watson", "poisson"), ("gasser_muller", "binomial")]
)
def test_a_given_bandwidth_that_runs_away_in_a_tail_names_the_term_and_a_remedy(kind, family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    data = {
        "x": x,
        "binomial": rng.binomial(1, 1 / (1 + np.exp(-np.sin(2 * x) - x))),
        "poisson": rng.poisson(np.exp(np.sin(2 * x))),
    }
    with pytest.raises((GamError, GamWarning), match=f"{kind}.*unstable.*loess"):
        gam(f"{family} ~ s(x, kind='{kind}', boundary='kernel', bandwidth=0.8)", data, family)


def test_priestley_chao_errors_follow_a_response_in_huge_units():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(size=150), rng.normal(size=150)
    small, large = (
        gam("y ~ s(x, kind='priestley_chao')", {"x": x, "y": unit * (np.sin(6 * x) + noise)})
        for unit in (1, 1e9)
    )
    assert_allclose(large.partial_effect("x").se, 1e9 * small.partial_effect("x").se, rtol=1e-4)
