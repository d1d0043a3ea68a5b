import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

from gamkit import gam
from gamkit.datasets import load_nhefs

mpl.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def nhefs_fit():
    return gam("death ~ s(age) + lo(bmi) + sex", load_nhefs(), "binomial")


@pytest.fixture
def data():
    random, n = np.random.default_rng(0), 400
    frame = pd.DataFrame({name: random.uniform(0.1, 1, n) for name in "xzw"})
    frame["g"], frame["h"] = random.choice(list("abc"), n), random.integers(0, 20, n)
    frame["y"] = np.sin(6 * frame.x) + random.normal(size=20)[frame.h] + random.normal(0, 0.3, n)
    return frame
