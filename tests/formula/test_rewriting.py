import math

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

from gamkit.errors import DataError, FormulaError
from gamkit.formula import learn
from tests.formula.helpers import fit, frame

DATA = frame()


def smoothed(design):
    return design.rows.smooths[0].x[0]


def winsorize(x):
    return np.clip(x, *np.quantile(x, [0.01, 0.99]))


@patsy.stateful_transform
class share:
    def memorize_chunk(self, x):
        self.total = x.sum()

    def memorize_finish(self):
        pass

    def transform(self, x):
        return x / self.total


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x - x.mean()", DATA.x - DATA.x.mean()),
        ("(x - np.mean(x)) / x.std()", (DATA.x - DATA.x.mean()) / DATA.x.std()),
        ("x / max(x) + len(x)", DATA.x / DATA.x.max() + 60),
        ("np.minimum(x, x.quantile(.9))", np.minimum(DATA.x, DATA.x.quantile(0.9))),
        ("x - x[g == 'a'].median()", DATA.x - DATA.x[DATA.g == "a"].median()),
        ("patsy.center(x)", DATA.x - DATA.x.mean()),
        ("share(x)", DATA.x / DATA.x.sum()),
        ("np.max([x, z + 3], axis=0)", np.maximum(DATA.x, DATA.z + 3)),
        ("[math.log(v) for v in x]", np.log(DATA.x)),
        ("x.apply(lambda v: v + math.pi)", DATA.x + np.pi),
        ("(k + 1000)**9", (DATA.k + 1000.0) ** 9),
        ("k**-1 * 2**k", 2.0**DATA.k / DATA.k),
        ("g.map({'a': 1, 'b': 2, 'c': 5})", DATA.g.map({"a": 1, "b": 2, "c": 5})),
    ],
)
def test_expressions_replay_on_a_single_row(text, expected):
    spec, design = learn(f"y ~ s({text})", DATA, environment=globals() | {"math": math})
    assert_allclose(smoothed(design), expected)
    assert_allclose(smoothed(spec.evaluate(DATA.iloc[[5]])), expected[5])


@pytest.mark.parametrize(
    "text",
    [
        "x.rank()",
        "np.cumsum(x)",
        "x.shift()",
        "np.sort(x)",
        "x - x.iloc[0]",
        "x.groupby(g).transform('mean')",
        "winsorize(x)",
        "pd.qcut(x, 3)",
        "pd.cut(x, 3, labels=False)",
        "g.astype('category').cat.codes",
    ],
)
def test_expressions_that_mix_rows_are_refused(text):
    with pytest.raises(FormulaError, match="depends on the other rows"):
        fit(f"y ~ I({text})", DATA)


def test_fixed_bins_are_a_factor_in_their_own_order():
    spec, _ = fit("y ~ pd.cut(x * 4, [0, 8, 12, 20])", DATA)
    assert spec.parametric_terms[0].predictors[0].levels[0] == pd.Interval(0, 8)
    assert spec.evaluate({"x": [4.5]}).rows.factors[0] == [2]


def test_the_callers_later_edits_have_no_effect():
    wanted = ["a"]
    spec, design = fit("y ~ np.isin(g, wanted)", DATA)
    wanted.append("b")
    assert np.array_equal(spec.evaluate(DATA).rows.factors[0], design.rows.factors[0])


def test_an_absent_column_never_falls_back_on_a_variable():
    x = DATA.x.to_numpy()
    for data in (DATA, DATA.drop(columns="x")):
        spec, design = fit("y ~ s(x)", data)
        assert np.array_equal(smoothed(design), x)
        with pytest.raises(DataError, match="needs the column 'x'"):
            spec.evaluate(DATA.drop(columns="x"))


def test_columns_may_be_named_like_functions():
    data = {name: DATA.x + i for i, name in enumerate(["s", "lo", "C", "Q", "log", "np", "re"])}
    formula = "re ~ s(s) + lo(lo) + s(log(log)) + s(np.sqrt(np)) + C(C > 5) + Q('Q')"
    spec, design = fit(formula, data)
    assert_allclose(design.rows.smooths[2].x[0], np.log(DATA.x + 4))
    assert spec.layout.names == ("Intercept", "C(C > 5)[T.True]", "Q('Q')")


def test_awkward_column_names_are_found():
    data = DATA.rename(columns={"x": "Sepal.Length", "z": "a b", "k": "µg"})
    spec, _ = fit("y ~ s(Sepal.Length) + s(Q('a b')) + s(µg)", data)
    assert [term.predictors[0].name for term in spec.smooth_terms] == ["Sepal.Length", "a b", "µg"]


def test_only_a_function_of_the_users_own_replaces_a_provided_one():
    for log, expected in [(math.log, np.log), (3, np.log), (lambda x: np.log2(x), np.log2)]:
        _, design = learn("y ~ s(log(x))", DATA, environment={"log": log})
        assert_allclose(smoothed(design), expected(DATA.x))


@pytest.mark.parametrize("text", ["log(z)", "center(sqrt(z))", "1 / (k - 1)"])
def test_undefined_arithmetic_shows_the_value_that_causes_it(text):
    with pytest.raises(DataError, match=r"in row \d+, where (z is -|k is 1)"):
        fit(f"y ~ s({text})", DATA)
