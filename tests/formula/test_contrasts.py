import numpy as np
import patsy
import pytest
from numpy.testing import assert_allclose

from gamkit.errors import DataError, FormulaError, LimitError
from tests.formula.helpers import fit, frame, matrix

PATSY_FORMULAS = [
    "1",
    "x + g",
    "0 + g + h",
    "g:h",
    "0 + g:h",
    "x*g*h",
    "z:g + x + h + x:z",
    "g/x",
    "(x + g + h)**2 - g:h",
    "g:h:flag + x:flag",
    "C(g, Sum)*h",
    "0 + C(g, Sum)",
    "C(g, Treatment(reference='c')) + C(h, Treatment(1))",
    "C(k) + C(k, Poly):x",
    "C(k, Helmert) + C(g, Diff)",
    "C(g, levels=['c', 'b', 'a'])",
    "C(g, [[1, 2], [0, 1], [3, 3]])",
    "C(k // 2) + C(k * 2):z",
    "I(x > 2) + I(g == 'a') + I(x ** 2) + I(k**2) + np.log(x):g",
    "center(x) + standardize(z, ddof=1) + scale(np.log(center(x) + 9))",
    "Q('x') + Q(\"g\")",
    "bs(x, df=5):g + bs(z, knots=[0], degree=2, include_intercept=True)",
    "bs(x, 4):bs(z, 3)",
    "cr(x, df=4) + cc(z, df=4, constraints='center')",
    "cr(x, df=3, constraints='center') + cc(z, knots=[0, 0.5])",
    "te(cr(x, 3), cc(z, 3), constraints='center')",
    "g.str.upper() + x.clip(2, 4) + np.where(x > 3, z, 0)",
    "x.apply(np.exp) + I(np.column_stack([x, z]))",
]


@pytest.mark.parametrize("terms", PATSY_FORMULAS)
def test_columns_and_their_names_are_patsys(terms):
    data, new = frame(), frame().iloc[[7, 3, 20]]
    expected = patsy.dmatrix(terms, data)
    spec, design = fit(f"y ~ {terms}", data)
    assert list(spec.layout.names) == expected.design_info.column_names
    assert_allclose(matrix(spec, design), expected, atol=1e-12)
    assert_allclose(matrix(spec, spec.evaluate(new)), np.asarray(expected)[new.index], atol=1e-12)
    for term in spec.parametric_terms:
        columns = expected.design_info.term_name_slices[term.label]
        assert list(term.columns) == list(range(columns.start, columns.stop))


def test_factors_are_not_expanded_into_dummies():
    _, design = fit("y ~ g*h + x", frame())
    assert design.rows.dense.shape == (2, 60)
    assert [codes.dtype for codes in design.rows.factors] == [np.uint32] * 3


def test_an_absent_reference_level_lists_the_levels():
    with pytest.raises(FormulaError, match=r"'d'.*'a', 'b', 'c'"):
        fit("y ~ C(g, Treatment('d'))", frame())


def test_contrasts_need_a_row_per_level():
    with pytest.raises(FormulaError, match="row for each"):
        fit("y ~ C(g, [[1], [2]])", frame())


def test_a_factor_with_one_level_is_named():
    with pytest.raises(DataError, match="g is 'a' in every row"):
        fit("y ~ g", frame().assign(g="a"))


@pytest.mark.parametrize("terms", ["C(a):C(b)", "bs(x, df=50):bs(z, df=50)", "bs(x, df=30):C(a)"])
def test_a_design_past_the_limits_is_refused(terms):
    data = frame(600).assign(a=np.arange(600) % 200, b=np.arange(600) % 150)
    with pytest.raises(LimitError, match="limit"):
        fit(f"y ~ {terms}", data)
