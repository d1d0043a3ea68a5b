"""What every basis smoother of one predictor owes its callers."""

import numpy as np
import pytest

from gamkit.scatterplot import smooth
from gamkit.smoothers import (
    BSpline,
    CyclicSpline,
    NaturalSpline,
    PSpline,
    ShapedSpline,
    TruncatedPower,
)
from gamkit.smoothers.operator import Operator
from gamkit.testing import check_smoother
from tests.smoothers.node_designs import AWKWARD, awkward_design, exact_nodes, weighted_sample

SMOOTHERS = {
    "bspline": BSpline(),
    "steps": BSpline(degree=0, df=5),
    "corners": BSpline(degree=1, knots=4),
    "natural": NaturalSpline(df=6),
    "quadratic": TruncatedPower(degree=2, df=7),
    "pspline": PSpline(),
    "linear pspline": PSpline(degree=1, df=6),
    "increasing": ShapedSpline(shape="increasing"),
    "convex": ShapedSpline(shape="convex"),
    "cyclic": CyclicSpline(period=2e6),
    "cyclic pspline": PSpline(period=2e6),
}
each_smoother = pytest.mark.parametrize("smoother", SMOOTHERS.values(), ids=SMOOTHERS)


@each_smoother
def test_keeps_the_contract(smoother):
    if smoother.cycle:
        smoother = type(smoother)(period=1.5)
    promise = "lines" if smoother.reproduces(None) else "constants"
    check_smoother(smoother, reproduces=promise, unit_free=not smoother.cycle)


@each_smoother
@pytest.mark.parametrize("design", AWKWARD)
def test_the_grid_is_within_a_tenth_of_a_standard_error(smoother, design):
    rng = np.random.default_rng(1)
    x, position = awkward_design(design, 3000, rng)
    y = np.sin(6 * position) + 6 * position + 0.5 * rng.normal(size=len(x))
    if smoother.cycle:
        smoother = type(smoother)(period=2 * np.ptp(x))
    default, exact = smooth(x, y, smoother), smooth(x, y, smoother, exact=True)
    assert np.max(np.abs(default(x) - exact(x)) / exact.se(x)) < 0.1


@pytest.mark.parametrize("name", ["bspline", "pspline", "increasing", "cyclic"])
@pytest.mark.parametrize("design", ["lognormal", "outlier"])
def test_the_bulk_is_resolved_beside_a_long_tail(name, design):
    rng = np.random.default_rng(2)
    x, position = awkward_design(design, 3000, rng)
    truth = np.sin(6 * position) + 7 * position
    curve = SMOOTHERS[name].fit(x, truth + 0.3 * rng.normal(size=len(x)))
    assert np.std(curve(x) - truth) < 0.06


@pytest.mark.parametrize("name", ["bspline", "pspline", "increasing", "convex", "cyclic"])
@pytest.mark.parametrize("n_values", [2, 3])
def test_two_or_three_values_give_the_group_means(name, n_values):
    x = np.repeat(np.arange(float(n_values)), 50)
    y = x**4 + np.tile([-0.01, 0.01], len(x) // 2)
    smoother = CyclicSpline(period=5) if name == "cyclic" else SMOOTHERS[name]
    np.testing.assert_allclose(smoother.fit(x, y)(x), x**4, atol=1e-3)


@pytest.mark.parametrize("smoother", [BSpline(df=7), PSpline(df=5), CyclicSpline(period=11, df=4)])
def test_the_operator_agrees_with_its_own_matrix(smoother):
    x, y, weights = weighted_sample()
    weights[40:60] = 0
    operator = smoother.fixed(smoother.tuner(exact_nodes(x), weights))
    matrix, new = operator.apply(np.eye(len(x))), np.linspace(1, 9, 7)
    np.testing.assert_allclose(matrix @ y, operator.curve(y)(x), atol=1e-9)
    np.testing.assert_allclose(np.diag(matrix), operator.influence * weights, atol=1e-9)
    assert np.trace(matrix) - 1 == pytest.approx(operator.df) == pytest.approx(smoother.df)
    for derivative in 0, 1:
        kernel = Operator.kernel(operator, new, derivative)
        np.testing.assert_allclose(operator.kernel(new, derivative), kernel, atol=1e-9)
        variance = kernel[:, weights > 0] ** 2 @ (1 / weights[weights > 0])
        np.testing.assert_allclose(operator.variance(new, derivative), variance, rtol=1e-7)
