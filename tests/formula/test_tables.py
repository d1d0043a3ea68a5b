import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gamkit.errors import DataError, GamError
from gamkit.formula import as_columns, as_vector
from tests.formula.helpers import everything, fit, frame

DATA = frame().assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(60), "D"))
FORMULA = "y ~ s(x, by=h) + g + flag + C(k) + s(day) + I(k * z) + I(g == 'a'):z"


def assert_same_model(data, clean=DATA):
    spec, design = fit(FORMULA, data, missing="drop")
    expected_spec, expected = fit(FORMULA, clean)
    assert spec.layout.names == expected_spec.layout.names
    assert_allclose(everything(spec, design), everything(expected_spec, expected), rtol=1e-6)
    assert_allclose(everything(spec, expected_spec.evaluate(data)), everything(spec, design))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *[("g", t) for t in (object, "string", "category", pd.ArrowDtype(pa.string()))],
        *[("x", t) for t in (object, "float32", "Float64", "double[pyarrow]", "string")],
        *[("k", t) for t in (object, "Int64", "UInt8", "int32[pyarrow]")],
        *[("flag", t) for t in (object, "boolean", "bool[pyarrow]")],
        *[("day", t) for t in (object, "datetime64[s]", "timestamp[ms][pyarrow]", "string")],
        ("day", "date32[pyarrow]"),
    ],
)
def test_every_dtype_gives_the_same_model_with_or_without_a_gap(name, dtype):
    data = DATA.astype({name: dtype})
    assert_same_model(data)
    data.loc[3, name] = None
    assert_same_model(data, DATA.drop(3))


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize("gap", [None, "x", "g", "k", "flag", "day"])
def test_every_kind_of_frame_gives_the_same_model(convert, gap):
    columns = DATA.to_dict("list") | {"unused": [[1]] * 60}
    columns["day"] = [day.date() for day in columns["day"]]
    if gap:
        columns[gap][3] = None
    assert_same_model(convert(columns), DATA.drop(3) if gap else DATA)


def test_declared_orders_of_levels_are_kept_and_unused_ones_dropped():
    order = ["z", "c", "a", "b"]
    categorical = DATA.assign(g=pd.Categorical(DATA.g, order))
    enum = pl.from_pandas(DATA).cast({"g": pl.Enum(order)})
    for data in (categorical, pa.table(categorical), enum):
        assert fit("y ~ g", data)[0].layout.names == ("Intercept", "g[T.a]", "g[T.b]")


def test_ordered_categories_compare_as_in_training():
    data = DATA.assign(g=pd.Categorical(DATA.g, ["c", "b", "a"], ordered=True))
    spec, _ = fit("y ~ I(g > 'b')", data)
    assert spec.evaluate({"g": ["a", "c"]}).rows.factors[0].tolist() == [1, 0]


def test_an_enum_compares_in_its_declared_order():
    order = ["c", "a", "b"]
    data = pl.from_pandas(DATA.assign(g=DATA.g.mask(DATA.index == 0))).cast({"g": pl.Enum(order)})
    spec, design = fit("y ~ I(g >= 'a')", data, missing="drop")
    assert_array_equal(design.rows.factors[0], DATA.g[1:] != "c")
    assert spec.evaluate({"g": order}).rows.factors[0].tolist() == [0, 1, 1]


def test_categories_listed_in_another_order_are_not_compared_alphabetically():
    data = DATA.assign(g=pd.Categorical(DATA.g, ["c", "a", "b"]))
    with pytest.raises(DataError, match="as_ordered"):
        fit("y ~ I(g >= 'a')", data)
    _, design = fit("y ~ I(g >= 'b')", DATA.astype({"g": "category"}))
    assert_array_equal(design.rows.factors[0], DATA.g != "a")


def test_time_zones_are_instants():
    data = DATA.assign(day=DATA.day.dt.tz_localize("Asia/Tokyo"))
    spec, design = fit("y ~ s(day) + day.dt.hour", data)
    in_utc = data.assign(day=data.day.dt.tz_convert("UTC"))
    for new in (in_utc, pl.from_pandas(in_utc)):
        assert_array_equal(everything(spec, spec.evaluate(new)), everything(spec, design))
    with pytest.raises(DataError, match="time zone"):
        spec.evaluate(DATA)


@pytest.mark.parametrize("n", [60, 20_000])
def test_a_design_does_not_follow_later_edits(n):
    original, data = frame(n), frame(n)
    arrays = {name: original[name].to_numpy(copy=True) for name in "xyk"}
    kept = [fit("y ~ s(x)", each, weights="k")[1].rows for each in (data, arrays)]
    data.loc[0, ["x", "y", "k"]] = 99
    data.iloc[1, :2] = 99.0
    for array in arrays.values():
        array[:] = 99
    for rows in kept:
        assert_array_equal(rows.smooths[0].x[0], original.x)
        assert_array_equal(rows.response, original.y)
        assert_array_equal(rows.weights, original.k)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((3, 2)), "must be a pandas"),
        (None, "must be a pandas"),
        (pl.from_pandas(DATA).lazy(), "Collect"),
        ({"y": [1, 2, 3], "x": [1, 2]}, "x has 2 values"),
        ({"y": [1, 2], "x": [1j, 2j]}, "complex"),
        ({"y": [1, 2], "x": pd.Series([[1], [2]])}, "x cannot be read"),
        (pd.DataFrame(np.eye(3), columns=["y", "x", "x"]), "2 columns named 'x'"),
        (DATA.iloc[:0], "no rows of y, x"),
    ],
)
def test_unusable_data_are_explained(data, message):
    with pytest.raises(DataError, match=message):
        fit("y ~ s(x)", data)


def test_a_file_that_was_not_split_into_columns_is_recognised():
    with pytest.raises(GamError, match="sep=';'"):
        fit("y ~ s(x)", {"x;y": ["1;2", "3;4"]})


def test_array_likes_become_finite_floats():
    for values in ([1, 2], (1.0, 2), pl.Series([1, 2]), pa.array([1, 2]), [[1], [2]], ["1", "2"]):
        assert_array_equal(as_vector(values, "x"), [1.0, 2.0])
    assert as_vector([decimal.Decimal("1.5")], "x") == [1.5]
    assert as_vector([datetime.date(1970, 1, 3)], "x") == [2.0]
    for table in (DATA[["x", "z"]], DATA[["x", "z"]].to_numpy(), pl.from_pandas(DATA[["x", "z"]])):
        assert_array_equal(as_columns(table), [DATA.x, DATA.z])


@pytest.mark.parametrize(
    "values", [[1, np.nan], [1, np.inf], ["1", "a"], np.eye(2), np.ma.array([1, 2], mask=[0, 1])]
)
def test_bad_vectors_are_refused_by_name(values):
    with pytest.raises(GamError, match="dose"):
        as_vector(values, "dose")
