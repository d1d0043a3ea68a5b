from types import SimpleNamespace

import numpy as np
import pytest

from gamkit.smoothers.choice import least_risk
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.tuner import Tuner


class Listed(Tuner):
    """Its candidates have the given biases and variances."""

    continuous = False

    def __init__(self, biases, variances):
        super().__init__(Nodes(np.arange(2.0), np.full(2, 1e6), True, ()), np.ones(2))
        self.risks = list(zip(biases, variances, strict=True))

    def search_grid(self):
        return np.arange(len(self.risks))

    def at(self, smoothness):
        return SimpleNamespace(smoothness=smoothness, risk=lambda *_: self.risks[smoothness])


@pytest.mark.parametrize(
    "biases",
    [
        [900, 300, 100, 30, 10, 3, 1, 0, 0, 0],
        # Windows narrower than the gaps in x are biased again, so bias and variance never cross.
        [900, 300, 100, 60, 40, 50, 700, 900, 800, 700],
    ],
)
def test_the_search_finds_the_least_risk(biases):
    variances = np.arange(1, 11) * 3
    found = least_risk(Listed(biases, variances), np.zeros_like, 1.0)
    assert found.smoothness == np.argmin(variances + biases)
