import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamkit import smooth
from gamkit.grid.histogram import Histogram
from gamkit.smoothers import NadarayaWatson, RunningLine
from gamkit.smoothers.nodes import Nodes


def tuner_on(smoother, x):
    ones = np.ones(len(x))
    return smoother.tuner(Nodes(x, ones, True, (Histogram(x, ones, complete=True),)), ones)


def test_the_search_finds_the_best_of_all_the_rungs():
    random = np.random.default_rng(0)
    x = np.sort(random.random(500))
    y = np.sin(12 * x) + random.normal(size=500)
    tuner = tuner_on(NadarayaWatson(), x)
    every = [tuner.at(bandwidth) for bandwidth in tuner.ladder]
    best = min(every, key=lambda each: np.sum((y - each.apply(y)) ** 2) + 2.8 * each.df)
    assert tuner.choose(y, 1.0).smoothness == best.smoothness


def test_a_choice_that_goes_back_and_forth_comes_to_rest():
    random = np.random.default_rng(0)
    x = np.sort(random.random(500))
    y = np.sin(12 * x) + random.normal(size=500)
    tuner = tuner_on(NadarayaWatson(), x)
    choices = [tuner.choose(y, scale).smoothness for scale in [0.5, 3.0] * 8]
    assert choices[0] != choices[1]
    assert len(set(choices[-6:])) == 1


def test_the_search_climbs_past_a_long_tail_to_the_signal_in_the_bulk():
    random = np.random.default_rng(1)
    z = random.normal(size=100_000)
    truth = 0.5 * np.sin(3 * z) * (np.abs(z) < 1)
    curve = smooth(np.exp(1.5 * z), truth + random.normal(size=len(z)), "gasser_muller")
    assert np.std(curve.fittedvalues - truth) < np.std(truth) / 2


@pytest.mark.parametrize("smoother", [NadarayaWatson(), RunningLine()])
def test_pooled_gains_are_near_the_exact_ones(smoother):
    x = np.sort(np.random.default_rng(0).random(70_000))
    operator = tuner_on(smoother, x).at(0.1)
    waves = np.cos(np.outer(x, [3, 10, 30]))
    assert_allclose(operator.gains(waves), waves.T @ operator.apply(waves), atol=1e-3 * len(x))
