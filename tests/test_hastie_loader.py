"""Hastie and Loader's (1993) Tables 1 and 2, through the example that reproduces them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from examples import hastie_loader as paper

FIXED_DESIGNS = ["Design 1", "Design 2"]


@pytest.fixture(scope="module")
def tables():
    return paper.tables()


def test_the_integrated_variances_are_those_of_table_1(tables):
    assert_allclose(tables[0][FIXED_DESIGNS], paper.PUBLISHED_VARIANCE[FIXED_DESIGNS], rtol=0.03)


def test_the_integrated_squared_biases_are_those_of_table_2(tables):
    published = paper.PUBLISHED_SQUARED_BIAS[FIXED_DESIGNS].to_numpy()
    error = np.abs(tables[1][FIXED_DESIGNS].to_numpy() - published)
    assert (error <= np.maximum(0.09 * published, 0.000015)).all()


def test_on_random_designs_modified_nadaraya_watson_is_unstable_and_local_linear_is_not():
    designs = np.random.default_rng(0).beta(2, 2, (15, 50))
    modified, linear = (
        np.array([paper.bias_and_variance(estimator, x)[1].mean() for x in designs])
        for estimator in ("Mod NW", "Loc lin")
    )
    # Instability shows as a heavy tail: only some designs bring a denominator near zero.
    assert np.mean(modified > 100 * linear) > 0.25
    assert linear.max() < 3 * linear.min()
