from dataclasses import dataclass

import numpy as np
import pytest

from gamkit import GamError
from gamkit.testing import check_smoother


@dataclass
class Polynomial:
    coefficients: np.ndarray
    df: float

    def __call__(self, x):
        return np.polyval(self.coefficients, x)


class Line:
    def fit(self, x, y, weights):
        return Polynomial(np.polyfit(x, y, 1, w=np.sqrt(weights)), df=1)


class Unweighted(Line):
    def fit(self, x, y, weights):
        return super().fit(x, y, np.ones(len(x)))


class AssumesSorted(Line):
    def fit(self, x, y, weights):
        return super().fit(x[5:], y[5:], weights[5:])


class Remembers(Line):
    def fit(self, x, y, weights):
        self.last = super().fit(x, y, weights)
        return self.last


class Overwrites(Line):
    def fit(self, x, y, weights):
        weights /= weights.sum()
        return super().fit(x, y, weights)


class CountsTheConstant(Line):
    def fit(self, x, y, weights):
        return Polynomial(super().fit(x, y, weights).coefficients, df=2)


class Shrinks(Line):
    def fit(self, x, y, weights):
        return Polynomial(0.9 * super().fit(x, y, weights).coefficients, df=0.8)


class Rounds(Line):
    def fit(self, x, y, weights):
        return super().fit(x, y.round(9), weights)


class Closure(Line):
    def fit(self, x, y, weights):
        line = super().fit(x, y, weights)

        def curve(x):
            return line(x)

        curve.df = 1
        return curve


class CountsRows(Line):
    accepts_nodes = True

    def fit(self, x, y, weights):
        return super().fit(x, y, weights**2)


class ForgetsDf:
    def fit(self, x, y, weights):
        return np.poly1d(np.polyfit(x, y, 1))


def test_a_sound_smoother_passes_unless_it_promises_too_much():
    class Mean:
        def fit(self, x, y, weights):
            return Polynomial([np.average(y, weights=weights)], df=0)

    check_smoother(Line(), reproduces="lines", unit_free=True)
    check_smoother(Mean(), skip=["pickling"])
    with pytest.raises(AssertionError, match="- lines: a straight line came back changed"):
        check_smoother(Mean(), reproduces="lines")


@pytest.mark.parametrize(
    ("smoother", "message"),
    [
        (Unweighted, "weights: "),
        (AssumesSorted, "row order: "),
        (Remembers, "no side effects: fit changed self"),
        (Overwrites, "no side effects: fit changed the caller's weights"),
        (CountsTheConstant, "df: df is 2, .* which is 1"),
        (Shrinks, "constants: "),
        (Rounds, "units of y: "),
        (Closure, "pickling: raised"),
        (CountsRows, "accepts_nodes: "),
        (ForgetsDf, "curve: the curve needs a finite `df`"),
    ],
)
def test_each_fault_is_named_alone(smoother, message):
    with pytest.raises(AssertionError, match=f"{smoother.__name__} breaks .*\n- {message}[^\n]*$"):
        check_smoother(smoother())


def test_misuse_is_refused():
    with pytest.raises(GamError, match="instance"):
        check_smoother(Line)
    with pytest.raises(GamError, match="Did you mean 'pickling'"):
        check_smoother(Line(), skip=["pickle"])
