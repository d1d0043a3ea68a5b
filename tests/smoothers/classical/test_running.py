import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamkit import smooth
from gamkit.errors import GamError
from gamkit.smoothers import RunningLine, RunningMean
from gamkit.testing import check_smoother

each_kind = pytest.mark.parametrize("kind", ["running_mean", "running_line"])
each_rule = pytest.mark.parametrize("neighbors", ["symmetric", "nearest"])


def neighbours(x, x0, k, neighbors):
    if neighbors == "nearest":
        return abs(x - x0) <= np.sort(abs(x - x0))[k - 1]
    below, above = np.sort(x[x < x0])[-k:], np.sort(x[x > x0])[:k]
    return np.isin(x, [*below, x0, *above])


def definition(x, weights, at, kind, k, neighbors):
    rows = np.zeros((len(at), len(x)))
    for row, x0 in zip(rows, at, strict=True):
        near = neighbours(x, x0, k, neighbors)
        root = np.sqrt(weights[near])
        offsets = (x[near] - x0) / np.ptp(x[near])
        basis = np.vander(offsets, 1 + (kind == "running_line"), increasing=True)
        row[near] = np.linalg.pinv(basis * root[:, None])[0] * root
    return rows


@each_kind
@each_rule
@pytest.mark.parametrize("k", [9, 40, 80])
def test_it_matches_its_definition_with_ties_and_weights(kind, neighbors, k):
    random = np.random.default_rng(0)
    x, y = random.integers(0, 60, 80).astype(float), random.normal(size=80)
    weights = random.uniform(0.2, 3, 80)
    at = np.concatenate([x, np.arange(x.min(), x.max(), 0.25)])
    curve = smooth(x, y, kind, weights=weights, k=k, neighbors=neighbors)
    expected = definition(x, weights, at, kind, k, neighbors)
    assert_allclose(curve(at), expected @ y, atol=1e-12)
    assert_allclose(curve.effective_kernel(at), expected, atol=1e-12)
    assert_allclose(curve.se(at) ** 2, curve.scale * (expected**2 @ (1 / weights)))
    assert curve.df == pytest.approx(np.trace(expected[:80]) - 1)


@each_kind
@each_rule
@pytest.mark.parametrize("shift", [0, 1e9])
def test_shifted_and_outlying_x_cost_no_accuracy(kind, neighbors, shift):
    random = np.random.default_rng(1)
    x = np.concatenate([[-1e6], np.arange(300) + random.random(300), [1e6]]) + shift
    y = np.concatenate([[1e6], random.normal(size=301)])
    fitted = smooth(x, y, kind, k=5, neighbors=neighbors).fittedvalues
    expected = definition(x, np.ones(302), x[10:], kind, 5, neighbors) @ y
    assert_allclose(fitted[10:], expected, atol=1e-9)


@each_rule
@pytest.mark.parametrize("options", [{}, {"span": 0.3}, {"k": 1}, {"df": 4}])
def test_both_keep_the_contract(neighbors, options):
    # The test of the definition compares df with the trace far more cheaply.
    for kind, reproduces in ((RunningMean, "constants"), (RunningLine, "lines")):
        smoother = kind(neighbors=neighbors, **options)
        check_smoother(smoother, unit_free=True, reproduces=reproduces, skip="df")


@pytest.mark.parametrize(("neighbors", "k"), [("symmetric", 14), ("nearest", 29)])
def test_a_span_is_the_share_of_rows_in_a_window(neighbors, k):
    x, y = np.random.default_rng(2).random((2, 100))
    by_span = smooth(x, y, "running_mean", span=0.29, neighbors=neighbors)
    by_k = smooth(x, y, "running_mean", k=k, neighbors=neighbors)
    assert_allclose(by_span.fittedvalues, by_k.fittedvalues)
    assert by_k.span == pytest.approx(0.29)


def test_rounding_does_not_break_ties_in_distance():
    x, y = np.arange(50.0), np.random.default_rng(3).normal(size=50)
    fits = [smooth(x * unit, y, "running_mean", k=4, neighbors="nearest") for unit in (1, 0.1)]
    assert_allclose(fits[0].fittedvalues, fits[1].fittedvalues)


@each_kind
@each_rule
def test_a_narrow_window_on_few_values_gives_the_group_means(kind, neighbors):
    x, y = np.repeat([1.0, 2, 3], 40), np.random.default_rng(4).normal(size=120)
    curve = smooth(x, y, kind, df=2, neighbors=neighbors)
    assert_allclose(curve([1, 2, 3]), y.reshape(3, 40).mean(axis=1))


def test_the_mean_continues_as_a_constant_and_the_line_as_a_line():
    x, beyond = np.arange(11.0), np.array([-1.0, 15])
    assert_allclose(RunningMean(k=2).fit(x, 2 * x)(beyond), [2, 18])
    assert_allclose(RunningLine(k=2).fit(x, 2 * x)(beyond), [-2, 30])


@each_kind
def test_many_rows_get_a_good_span_and_the_df_asked_for(kind):
    random = np.random.default_rng(5)
    x = random.random(70_000)
    wave = np.sin(60 * x)
    y = wave + random.normal(size=len(x))
    assert np.std(smooth(x, y, kind).fittedvalues - wave) < 0.05
    assert smooth(x, y, kind, df=6).df == pytest.approx(6, abs=0.01)


@each_kind
def test_there_is_no_derivative(kind):
    with pytest.raises(GamError, match="no derivative"):
        smooth(np.arange(9), np.arange(9), kind, k=2)([1.0], derivative=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2, "span": 0.5}, "only one"),
        ({"k": 0, "neighbors": "nearest"}, "at least 1"),
        ({"span": 0}, "above 0"),
        ({"neighbors": "neerest"}, "nearest"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(GamError, match=message):
        RunningMean(**options)
