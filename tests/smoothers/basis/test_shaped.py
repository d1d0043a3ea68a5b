import numpy as np
import pytest
from scipy.interpolate import CubicSpline, make_smoothing_spline
from scipy.optimize import isotonic_regression, minimize

from gamkit import smooth
from gamkit.errors import GamError
from gamkit.smoothers import ShapedSpline
from tests.smoothers.node_designs import AWKWARD, awkward_design, exact_nodes, weighted_sample

SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("design", AWKWARD)
@pytest.mark.parametrize("lam", [None, 0, 1e16])
def test_the_shape_holds_everywhere_whatever_the_data(shape, design, lam):
    rng = np.random.default_rng(0)
    x, position = awkward_design(design, 200, rng)
    curve = ShapedSpline(shape=shape, lam=lam).fit(x, np.sin(9 * position) + rng.normal(size=200))
    order, sign = SHAPES[shape]
    everywhere = np.r_[x, np.linspace(x.min() - 5, x.max() + 5, 2000)]
    assert (sign * curve(everywhere, order)).min() > -1e-8


def test_a_slack_constraint_leaves_the_smoothing_spline():
    x, y, weights = weighted_sample(30)
    curve = ShapedSpline(shape="increasing", lam=2).fit(x, y + 3 * x, weights)
    expected = make_smoothing_spline(x, y + 3 * x, weights, lam=2)
    np.testing.assert_allclose(curve(x), expected(x), atol=1e-7)


def test_a_convex_fit_solves_its_quadratic_programme():
    _, y, weights = weighted_sample(25)
    x = np.linspace(0, 10, 25)
    second = CubicSpline(x, np.eye(25), bc_type="natural")(x, 2)
    left, right = second[:-1], second[1:]
    penalty = 0.3 * x[1] / 6 * ((left + right).T @ (left + right) + left.T @ left + right.T @ right)
    best = minimize(
        lambda f: weights @ (y - f) ** 2 + f @ penalty @ f,
        np.zeros(25),
        jac=lambda f: 2 * (weights * (f - y) + penalty @ f),
        constraints={"type": "ineq", "fun": lambda f: second[1:-1] @ f},
        tol=1e-13,
    )
    curve = ShapedSpline(shape="convex", lam=0.3).fit(x, y, weights)
    np.testing.assert_allclose(curve(x), best.x, atol=1e-5)


def test_few_values_and_no_penalty_give_isotonic_regression():
    x, y = np.arange(6.0), np.array([0, 3, 2, 2.6, 9, 9.1])
    curve = ShapedSpline(shape="increasing", lam=0).fit(x, y)
    np.testing.assert_allclose(curve(x), isotonic_regression(y).x, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_df_is_the_divergence_of_the_fit(shape):
    x, y, weights = weighted_sample(50)
    operator = ShapedSpline(shape=shape).tuner(exact_nodes(x), weights).at(0.1)
    moved = np.array([operator.apply(y + 1e-7 * unit) for unit in np.eye(50)])
    divergence = np.trace(moved - operator.apply(y)) / 1e-7
    assert operator.df == pytest.approx(divergence - 1, abs=1e-3)
    assert operator.df < operator.linearised(y).df - 1


def test_data_that_run_the_other_way_give_their_mean():
    x = np.linspace(0, 1, 50)
    curve = ShapedSpline(shape="decreasing").fit(x, x)
    np.testing.assert_allclose(curve(x), 0.5)
    assert curve.df == pytest.approx(0, abs=1e-9)


def test_a_misspelt_shape_gets_the_nearest():
    with pytest.raises(GamError, match="'increasing'"):
        ShapedSpline(shape="increase")


def test_a_binding_shape_does_not_put_df_out_of_reach():
    x = np.linspace(0, 1, 200)
    y = np.maximum(x - 0.7, 0) - x / 4 + np.random.default_rng(3).normal(0, 0.02, 200)
    assert smooth(x, y, shape="increasing", df=8).df < 7
