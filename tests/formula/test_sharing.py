import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gamkit import gam, smooth
from tests.formula.helpers import fit, frame

NAMES = ["y", "x", "z", "w", "o"]
WRAPPERS = {
    "polars": lambda a: pl.DataFrame(dict(zip(NAMES, a, strict=True))),
    "arrow": lambda a: pa.table(dict(zip(NAMES, a, strict=True))),
    "pandas of arrow": lambda a: WRAPPERS["arrow"](a).to_pandas(split_blocks=True),
    "pandas of vectors": lambda a: pd.DataFrame(dict(zip(NAMES, a, strict=True)), copy=False),
    "pandas of a matrix": lambda a: pd.DataFrame(np.asarray(a).T, columns=NAMES, copy=False),
    "series": lambda a: {k: pd.Series(v, copy=False) for k, v in zip(NAMES, a, strict=True)},
}


@pytest.mark.parametrize("n", [200, 11_000])
@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_reusing_the_arrays_behind_a_frame_does_not_reach_the_results(wrap, apart, n):
    original = np.random.default_rng(0).uniform(1, 2, (5, n))
    arrays = [row.copy() for row in original] if apart else original.copy()
    formula = "y ~ s(x, 3) + s(x, 3, by=z) + offset(o)"
    expected, found = (gam(formula, wrap(each), weights="w") for each in (original, arrays))
    for array in arrays:
        array[:] = 1.5
    assert found.scale == expected.scale
    assert_array_equal(found.resid_pearson, expected.resid_pearson)


def test_reusing_the_arrays_does_not_reach_a_smoothed_scatterplot():
    x, y = np.random.default_rng(0).uniform(size=(2, 11_000))
    y[0] = np.nan
    expected = smooth(x, y, df=3, missing="drop")
    found = smooth(pl.Series(x), pl.Series(y), df=3, missing="drop")
    x[:] = 0.5
    assert_array_equal(found.fittedvalues, expected.fittedvalues)


@pytest.mark.skipif(pd.__version__ < "3", reason="needs copy-on-write")
@pytest.mark.parametrize(
    "make",
    [
        lambda data: data,
        lambda data: data.assign(x=np.sqrt(data.x.to_numpy())),
        lambda data: pd.DataFrame({k: data[k].to_numpy(copy=True) for k in "xy"}, copy=False),
    ],
)
def test_long_columns_that_only_pandas_holds_are_not_copied(make):
    data = make(frame(20_000))
    designs = [fit("y ~ s(x)", data)[1] for _ in range(2)]
    assert all(np.shares_memory(each.rows.smooths[0].x[0], data.x.to_numpy()) for each in designs)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_a_column_is_copied_once_for_a_fit_and_never_for_a_prediction(convert):
    data = convert(frame(20_000))
    spec, design = fit("y ~ s(x) + s(x, by=z)", data)
    assert np.shares_memory(*(term.x[0] for term in design.rows.smooths))
    assert np.shares_memory(spec.evaluate(data).rows.smooths[0].x[0], data["x"].to_numpy())
