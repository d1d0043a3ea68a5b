import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gamkit.errors import DataError, MissingDataWarning
from tests.formula.helpers import everything, fit, frame

DATA = frame()
GAPPY = DATA.assign(x=DATA.x.mask(DATA.index < 2), g=DATA.g.mask(DATA.index.isin([1, 9])))


def test_incomplete_rows_are_counted_by_column():
    with pytest.warns(MissingDataWarning, match=r"3 of 60 rows .* x \(2\), g \(2\)"):
        _, design = fit("y ~ s(x) + g", GAPPY)
    assert design.n_missing == 3
    assert list(design.series(design.rows.response).index) == list(DATA.index.drop([0, 1, 9]))
    assert_array_equal(design.expand(design.rows.response), DATA.y.where(design.used))
    with pytest.raises(DataError, match="3 of 60"):
        fit("y ~ s(x) + g", GAPPY, missing="raise")
    with pytest.raises(DataError, match="Did you mean 'drop'"):
        fit("y ~ x", DATA, missing="dorp")


def test_transforms_and_levels_are_learnt_from_the_kept_rows_alone():
    data = GAPPY.assign(w=(DATA.index != 20) * 2.0, f=DATA.h.mask(DATA.index == 20, "rare"))
    formula = "y ~ s(standardize(x)) + bs(z, 5) + g + f + center(k.map({1: 1, 2: 5, 3: 6}))"
    kept = data.dropna().query("w > 0 and k < 4")
    actual = fit(formula, data, weights="w", missing="drop")
    assert_allclose(everything(*actual), everything(*fit(formula, kept)))
    assert actual[1].n_missing == 59 - len(kept)


def test_an_expression_that_fills_gaps_keeps_its_rows():
    _, design = fit("y ~ s(x.fillna(x.mean())) + np.isnan(x)", GAPPY)
    assert design.used is None
    assert_allclose(design.rows.smooths[0].x[0], GAPPY.x.fillna(GAPPY.x.mean()))


def test_a_gap_in_every_row_names_the_columns():
    data = DATA.assign(x=DATA.x.where(DATA.flag), z=DATA.z.mask(DATA.flag))
    with pytest.raises(DataError, match=r"No rows.* x \(30\), z \(30\)"):
        fit("y ~ x + z", data)


@pytest.mark.parametrize("formula", ["x ~ z", "y ~ x", "y ~ s(x)", "y ~ bs(x, 4)", "y ~ offset(x)"])
def test_infinity_is_refused(formula):
    with pytest.raises(DataError, match=r"x is inf in row 4|row 4, where x is inf"):
        fit(formula, DATA.assign(x=DATA.x.mask(DATA.index == 4, np.inf)))


def test_new_rows_may_be_incomplete_or_absent():
    spec, _ = fit("y ~ s(log(x)) + g*bs(z, 4) + re(g, k)", DATA)
    assert spec.evaluate(GAPPY).used.sum() == 57
    for new in (DATA.iloc[:0], GAPPY.iloc[:2], DATA.iloc[:2].assign(g=None)):
        design = spec.evaluate(new)
        assert len(design.rows) == 0
        assert design.expand(np.empty((0, 3))).shape == (len(new), 3)


def test_weights_stay_matched_to_rows():
    data = DATA.set_index(["g", np.arange(60)])
    for weights in ("x", DATA.x.tolist(), data.x.sample(frac=1, random_state=0)):
        _, design = fit("y ~ z", data, weights=weights)
        assert_array_equal(design.rows.weights, DATA.x)
        assert design.index.equals(data.index)


def test_repeated_labels_are_matched_by_position_or_refused():
    data = DATA.set_index("g")
    assert_array_equal(fit("y ~ z", data, weights=data.x)[1].rows.weights, DATA.x)
    with pytest.raises(DataError, match="cannot be matched"):
        fit("y ~ z", data, weights=data.x.sort_values())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("z", "cannot be negative"),
        ("g", "not a number"),
        ("xx", "Did you mean 'x'"),
        ([1, 2], "2 values"),
        (np.zeros(60), "no row has any weight"),
        (np.full(60, np.inf), "finite"),
        (pd.Series(np.ones(60), index=range(1, 61)), "cannot be matched"),
    ],
)
def test_bad_weights_are_explained(weights, message):
    with pytest.raises(DataError, match=message):
        fit("y ~ x", DATA, weights=weights)
