"""What must not change a fit, and what must hold of every fit."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gamkit import GamError, GamWarning, gam, smooth
from gamkit.smoothers.registry import BUILT_IN
from tests.simulated import additive_frame, distance_in_errors

RESPONSES = {
    "gaussian": "y",
    "binomial": "event",
    "poisson": "count",
    "gamma": "amount",
    "negative_binomial": "overdispersed",
}
SMOOTHS_OF_X = [
    *(f"s(x, kind={kind!r})" for kind in BUILT_IN),
    "s(x, df=5)",
    "lo(x, span=0.6, degree=2)",
    "s(x, by=g)",
    "s(x, by=w)",
    "s(x, v)",
    "lo(x, v, span=0.5)",
    "s(x, shape='decreasing')",
    "ns(x, 4)",
    "bs(x, df=5)",
    "poly(x, 3)",
]
COMPANIONS = ["s(z)", "lo(z)", "log(z)", "re(g)"]

# Shrinking a failure would take thousands of fits, and the cases are small already.
quickly = settings(max_examples=12, deadline=None, derandomize=True, phases=[Phase.generate])
seeds = st.integers(0, 10_000)
frames = st.builds(additive_frame, st.sampled_from([200, 400]), seeds)
families = st.sampled_from(list(RESPONSES))
terms = st.tuples(st.sampled_from(SMOOTHS_OF_X), st.sampled_from(COMPANIONS))
factors = st.sampled_from([1e-6, 0.3, 1e6])
shifts = st.sampled_from([0, -3, 1e5])


def fit_to(data, terms, family="gaussian", **options):
    return gam(f"{RESPONSES[family]} ~ {' + '.join(terms)}", data, family, **options)


def assert_same_smooths(fit, other):
    ours, theirs = (each.smooth_table().sort_index() for each in (fit, other))
    assert_allclose(ours.edf, theirs.edf, atol=0.02)
    for column in ("pvalue", "pvalue_nonlinear"):
        logs = (np.log(table[column].to_numpy(float) + 1e-8) for table in (ours, theirs))
        assert_allclose(*logs, atol=0.05)


@quickly
@given(frames, terms, families, seeds)
def test_the_order_of_rows_does_not_matter(data, terms, family, seed):
    fit = fit_to(data, terms, family)
    shuffled = fit_to(data.sample(frac=1, random_state=seed), terms, family)
    assert distance_in_errors(shuffled, fit) < 0.01
    assert_same_smooths(shuffled, fit)


@quickly
@given(frames, terms, families)
def test_the_order_of_terms_does_not_matter(data, terms, family):
    fit, reverse = fit_to(data, terms, family), fit_to(data, terms[::-1], family)
    assert distance_in_errors(reverse, fit) < 0.01
    assert_same_smooths(reverse, fit)


@quickly
@given(frames, terms, families, factors, shifts)
def test_the_units_of_x_do_not_matter(data, terms, family, factor, shift):
    fit = fit_to(data, terms, family)
    rescaled = fit_to(data.assign(x=(data.x + shift) * factor), terms, family)
    assert distance_in_errors(rescaled, fit) < 0.01
    assert_same_smooths(rescaled, fit)


@quickly
@given(frames, terms, factors, shifts)
def test_the_fit_follows_the_units_of_y(data, terms, factor, shift):
    fit, rescaled = fit_to(data, terms), fit_to(data.assign(y=(data.y + shift) * factor), terms)
    ours, theirs = (each.get_prediction().summary_frame() for each in (fit, rescaled))
    assert (abs(theirs["mean"] / factor - shift - ours["mean"]) < 0.01 * ours.mean_se).all()
    assert_allclose(theirs.mean_se / factor, ours.mean_se, rtol=0.01)
    assert_same_smooths(rescaled, fit)


@quickly
@given(frames, terms, factors)
def test_the_units_of_weights_do_not_matter_where_the_scale_is_estimated(data, terms, factor):
    fit, rescaled = (fit_to(data, terms, weights=data.w * each) for each in (1, factor))
    assert distance_in_errors(rescaled, fit) < 0.01
    assert_same_smooths(rescaled, fit)


@pytest.mark.parametrize("kind", BUILT_IN)
@settings(quickly, max_examples=2)
@given(frames, factors, factors, shifts)
def test_a_lone_smooth_follows_the_units(kind, data, x_factor, y_factor, shift):
    # The weights of these two do not sum to 1, so by definition they depend on the origin of y.
    y_shift = 0 if kind in ("gasser_muller", "priestley_chao") else shift
    curve = smooth(data.x, data.y, kind)
    rescaled = smooth((data.x + shift) * x_factor, (data.y + y_shift) * y_factor, kind)
    assert_allclose(rescaled.fittedvalues / y_factor - y_shift, curve.fittedvalues, atol=1e-3)
    assert_allclose(rescaled.df, curve.df, atol=0.02)


# Spans, quantile knots and estimated scales count rows, so for them a weight is not a repeat.
WEIGHED_AS_REPEATS = [
    "s(x, lam=0.01)",
    "s(x, df=5)",
    "s(x, lam=0.01, period=1)",
    "s(x, lam=0.01, by=g)",
    "s(x, kind='kernel', bandwidth=0.3)",
    "s(x, kind='nadaraya_watson', bandwidth=0.2)",
    "s(x, kind='bin', cuts=[0.3, 0.5, 0.8])",
    "s(x, kind='bspline', knots=[0.3, 0.6])",
    "re(g, lam=2)",
]


@quickly
@given(frames, st.sampled_from(WEIGHED_AS_REPEATS), families)
def test_whole_weights_act_as_repeated_rows(data, term, family):
    counts = (data.w - 0.5).round().astype(int)
    weighted = fit_to(data, [term, "z"], family, weights=counts, exact=True)
    repeated = fit_to(data.loc[data.index.repeat(counts)], [term, "z"], family, exact=True)
    assert_allclose(
        weighted.predict(data[counts > 0]), repeated.predict(data[counts > 0]), 1e-3, 1e-3
    )
    assert_allclose(weighted.deviance, repeated.deviance, rtol=1e-4)


@quickly
@given(frames, terms, families)
def test_predictions_and_their_terms_agree_with_the_fit(data, terms, family):
    fit = fit_to(data, [*terms, "offset(v / 10)"], family)
    eta = fit.predict(data, which="linear")
    assert_allclose(fit.predict(data, which="terms").sum(axis=1), eta, atol=1e-9)
    assert_allclose(fit.family.link.inverse(eta), fit.fittedvalues, atol=1e-9)
    assert_allclose(fit.get_prediction(data).summary_frame()["mean"], fit.fittedvalues, atol=1e-9)
    assert_allclose(fit.resid_deviance @ fit.resid_deviance, fit.deviance)


FUZZED = additive_frame(60).assign(
    day=pd.date_range("2020-01-01", periods=60), flag=lambda data: data.v > 0, one=1
)
columns = st.sampled_from(
    ["x", "x", "x", "z", "z", "count", "g", "day", "flag", "one", "log(v)", "x, z", "x, z, v"]
)
values = st.sampled_from(
    [
        "0",
        "1",
        "2",
        "3",
        "-1",
        "0.5",
        "1e-300",
        "1e300",
        "np.nan",
        "True",
        "'a'",
        "[]",
        "[0.5]",
        "x",
    ]
)
options = st.one_of(
    st.builds(
        "{}={}".format,
        st.sampled_from(
            ["df", "lam", "span", "degree", "period", "bandwidth", "knots", "k", "bins", "robust"]
        ),
        values,
    ),
    st.builds("by={}".format, columns),
    st.just("shape='convex'"),
)
calls = st.builds(
    lambda opening, column, rest: opening.format(", ".join([column, *rest])),
    st.sampled_from(
        [
            *(
                f"{name}({{}})"
                for name in ("s", "s", "s", "lo", "lo", "re", "ns", "bs", "C", "offset")
            ),
            *(f"s({{}}, kind={kind!r})" for kind in BUILT_IN),
        ]
    ),
    columns,
    st.lists(options, max_size=2),
)
sums = st.builds(
    str.join,
    st.sampled_from([" + ", " + ", " + ", " + ", ":", " * ", " - 1 + "]),
    st.lists(calls | columns, min_size=1, max_size=2),
)


@settings(quickly, max_examples=150)
@given(sums | st.text("xzg s(),+-*:~01=", max_size=10), families)
def test_any_formula_gives_a_finite_fit_or_a_gam_error(right, family):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GamWarning)
        try:
            fit = fit_to(FUZZED, [right], family)
        except GamError:
            return
    assert fit.formula.partition(" ")[0] in str(fit.summary())
    assert np.isfinite(fit.get_prediction(which="linear").summary_frame()).all(axis=None)
