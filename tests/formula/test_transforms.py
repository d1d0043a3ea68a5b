import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamkit.errors import GamError
from tests.formula.helpers import fit, frame, matrix

R = json.loads(Path(__file__).with_name("r_bases.json").read_text())


@pytest.mark.parametrize("term", R["bases"])
def test_bases_are_rs_inside_and_beyond_the_range(term):
    spec, design = fit(f"x ~ 0 + {term}", {"x": R["x"], "tied": R["tied"]})
    new = spec.evaluate({"x": R["new"], "tied": R["new"]})
    assert_allclose(matrix(spec, design), R["bases"][term]["training"], atol=1e-11)
    assert_allclose(matrix(spec, new), R["bases"][term]["new"], atol=1e-11)


@pytest.mark.parametrize("term", ["poly(x, 5)", "ns(x, 4)", "bs(x, 5)", "standardize(x)"])
def test_transforms_do_not_depend_on_units(term):
    data = frame()
    moved = data.assign(x=data.x * 1e6 + 1e12)
    assert_allclose(
        matrix(*fit(f"y ~ {term}", moved)), matrix(*fit(f"y ~ {term}", data)), atol=1e-8
    )


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("bs(x, df=2)", "df must be a whole number from 3"),
        ("bs(x, df=4.5)", "not 4.5"),
        ("bs(x, dff=4)", "Did you mean 'df'"),
        ("bs(x, df=5, knots=[2])", "needs 2 knots"),
        ("ns(x, knots=[20])", "knot 20 is not between"),
        ("ns(g, 3)", "g is 'c'|g is 'a'|g is 'b'"),
        ("poly(k, 4)", "4 distinct values"),
        ("poly(x, z)", "degree must be"),
        ("cr(x)", "df or knots"),
        ("standardize(x * 0)", "always 0"),
        ("bs(np.sign(x), 4)", "needs a range"),
    ],
)
def test_bad_arguments_name_the_term_and_the_cause(term, message):
    with pytest.raises(GamError, match=message) as caught:
        fit(f"y ~ {term}", frame())
    assert term in str(caught.value)


def test_a_cyclic_basis_wraps_round():
    spec, _ = fit("y ~ cc(x, df=4, lower_bound=0, upper_bound=6)", frame())
    first, second = matrix(spec, spec.evaluate({"x": np.array([1.5, 7.5])}))
    assert_allclose(first, second)
