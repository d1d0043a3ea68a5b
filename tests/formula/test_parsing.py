import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gamkit.errors import FormulaError, GamError, LimitError
from tests.formula.helpers import everything, fit, frame

DATA = frame(30)


def test_smooth_terms_keep_their_text_order_and_options():
    spec, design = fit("y ~ s(x,4) + g + lo( z, x, span=.5) + re(k) + offset(log(x))", DATA)
    spline, loess, groups = spec.smooth_terms
    assert spec.term_labels == ("s(x,4)", "g", "lo( z, x, span=.5)", "re(k)")
    assert spec.offset_labels == ("offset(log(x))",)
    assert (spline.kind, spline.options) == ("spline", {"df": 4})
    assert (loess.kind, loess.options) == ("loess", {"span": 0.5})
    assert [each.name for each in loess.predictors] == ["z", "x"]
    assert (groups.kind, groups.predictors[0].levels) == ("re", (1, 2, 3, 4))
    assert set(spec.variables) == {"x", "g", "z", "k"}
    assert np.array_equal(design.rows.offset, np.log(DATA.x))


def test_options_may_use_the_callers_objects_and_the_data():
    smoother, df = object(), 3
    spec, _ = fit("y ~ s(x, kind=smoother, cuts=np.quantile(x, [.5])) + s(z, df)", DATA)
    assert spec.smooth_terms[0].kind is smoother
    assert spec.smooth_terms[0].options["cuts"] == [DATA.x.median()]
    assert spec.smooth_terms[1].options == {"df": df}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ I(k^2)", r"I\(x\*\*2\)"),
        ("y ~ (x + z)^2", r"\(a \+ b\)\*\*2"),
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ s(x):g", r"s\(x, by=g\)"),
        ("y ~ g*s(x)", r"s\(x, by=g\)"),
        ("y ~ s(x, by=z):g", "combines its present one with g"),
        ("y ~ s(x):s(z)", r"s\(x, z\)"),
        ("y ~ offset(x):g", "offset cannot"),
        ("y ~ I(2 * s(x))", "inside another"),
        ("y ~ (1 | g)", r"re\(g\)"),
        ("y ~ .", "name each"),
        ("y ~ `a b`", r"Q\("),
        ("y ~ s(a b)", r"Q\("),
        ("s(x)", "no response"),
        ("y - z ~ x", r"I\(y - z\)"),
        ("y + z ~ x", "binomial"),
        ("y ~ 0", "no terms"),
        ("y ~ s()", "needs a column"),
        ("y ~ s(x, 4, df=4)", "once"),
        ("y ~ lo(x, 0.5)", "span="),
        ("y ~ lo(x, kind='bin')", r"only s\(\)"),
        ("y ~ s(x, x)", "twice"),
        ("y ~ s(C(k))", "cannot be smoothed"),
        ("y ~ s(bs(x, 4))", "4 columns"),
        ("y ~ s(flg)", "Did you mean 'flag'"),
        ("y ~ factor(g)", r"C\(g\)"),
        ("y ~ log10(x)", "np.log10"),
        ("y ~ offest(x)", "Did you mean 'offset'"),
        ("y ~ lo(x, robust=TRUE)", "True"),
        ("y ~ s(id)", "Unknown column 'id'"),
        ("y ~ DATA.x", "names alone"),
        ("y ~ I(x * 9**9**9)", "too large"),
    ],
)
def test_mistakes_are_explained(formula, message):
    with pytest.raises(FormulaError, match=message):
        fit(formula, DATA)


@pytest.mark.parametrize(
    "terms",
    [
        "s(x, z, k, flag)",
        "*".join(f"x{i}" for i in range(40)),
        "(" + "+".join(f"x{i}" for i in range(40)) + ")**30",
    ],
    ids=["predictors", "product", "power"],
)
def test_formulas_past_the_limits_are_refused(terms):
    with pytest.raises(LimitError):
        fit(f"y ~ {terms}", DATA)


def test_a_sum_may_be_long():
    data = {f"x{i}": np.arange(3.0) for i in range(601)}
    spec, _ = fit("x0 ~ " + " + ".join(list(data)[1:]), data)
    assert len(spec.layout.names) == 601


NAMES = st.sampled_from([*DATA.columns, "1", "0", "2", "-1", ".5", "'a'", "[2, 3]", "None", "Sum"])
CALLS = "s lo re offset C I Q bs ns poly cr cc te center scale log np.mean np.cumsum np.isnan abs"
OPERATORS = st.sampled_from([*"+-*/:^,|&>%", "**", ", by=", ", df=", ", levels=", ", knots="])
EXPRESSIONS = st.recursive(
    NAMES,
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(CALLS.split()), inner)
        | st.builds("{}{}{}".format, inner, OPERATORS, inner)
    ),
    max_leaves=5,
)
NOISE = st.text("xyzgs ~+-*:()[]{},.='\"\\#\n\t\0é01", max_size=12) | st.text(max_size=8)


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(["y ~ ", "", "k + flag ~ "]), EXPRESSIONS | NOISE, st.booleans())
def test_any_text_gives_a_model_that_replays_or_a_gam_error(start, rest, binomial):
    try:
        spec, design = fit(start + rest, DATA, missing="drop", binomial=binomial)
    except GamError:
        return
    used = DATA if design.used is None else DATA[design.used]
    expected = everything(spec, design)
    assert np.isfinite(expected).all()
    assert np.allclose(everything(spec, spec.evaluate(used.iloc[2:4])), expected[2:4])


def test_a_header_with_stray_spaces_is_suggested_before_a_similar_name():
    data = DATA.assign(**{" age": DATA.x, "wage": DATA.y})
    with pytest.raises(FormulaError, match="Did you mean ' age'"):
        fit("wage ~ s(age)", data)
