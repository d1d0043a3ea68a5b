import io

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from gamkit import smooth

X = np.random.default_rng(0).random((150, 3))
Y = np.sin(6 * X[:, 0]) + X[:, 1]


def drawn(curve, **options):
    figure = Figure()
    assert curve.plot(ax=figure.subplots(), **options) is figure
    figure.savefig(io.BytesIO(), dpi=20)
    return figure.axes


def test_the_line_is_the_curve_and_the_band_is_its_interval():
    curve = smooth(X[:, 0], Y)
    (ax,) = drawn(curve)
    x, values = ax.lines[0].get_data()
    points, band = ax.collections
    assert_allclose(values, curve(x))
    assert len(points.get_offsets()) == 150
    assert_allclose(band.get_paths()[0].vertices[:, 1].max(), max(values + 1.959964 * curve.se(x)))


def test_a_band_for_a_probability_stays_in_range():
    (ax,) = drawn(smooth(X[:, 0], Y + X[:, 2] > 1, family="binomial"))
    edges = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert 0 <= edges.min() < edges.max() <= 1


def test_names_stay_text_and_dates_stay_dates():
    dates = pd.Series(pd.date_range("2020-01-01", periods=150), name=r"$\nope{$")
    (ax,) = drawn(smooth(dates, pd.Series(Y, name="$a_$")))
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"$\nope{$", "$a_$")
    assert ax.lines[0].get_xdata()[0] == np.datetime64("2020-01-01")


def test_three_predictors_are_drawn_at_the_median_of_the_third():
    ax, bar = drawn(smooth(X, Y, "loess", span=0.5))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x1", "x2")
    assert bar.get_ylabel().startswith(f"y at x3 = {np.median(X[:, 2]).round(6)}")
