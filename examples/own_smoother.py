"""A smoother of your own, a Fourier series in half waves, as a term of a logistic model."""

from dataclasses import dataclass

import numpy as np

import gamkit
from gamkit.datasets import load_nhefs
from gamkit.testing import check_smoother


@dataclass(frozen=True)
class CosineCurve:
    low: float
    high: float
    coefficients: np.ndarray
    df: float

    def __call__(self, x):
        return cosines(x, self.low, self.high, self.df) @ self.coefficients


@dataclass(frozen=True)
class CosineSeries:
    waves: int = 4
    accepts_nodes = True  # One row of weight 5 counts as five rows do, so a grid will serve.

    def fit(self, x, y, weights):
        low, high, root = x.min(), x.max(), np.sqrt(weights)
        design = cosines(x, low, high, self.waves) * root[:, None]
        return CosineCurve(low, high, np.linalg.lstsq(design, y * root)[0], df=self.waves)


def cosines(x, low, high, waves):
    return np.cos(np.pi * np.outer((x - low) / (high - low), np.arange(waves + 1)))


if __name__ == "__main__":
    check_smoother(CosineSeries(), unit_free=True)
    gamkit.register_smoother("cosine", CosineSeries)
    formula = "death ~ s(age) + s(bmi, kind='cosine', waves=3) + sex"
    print(gamkit.gam(formula, data=load_nhefs(), family="binomial").summary())
