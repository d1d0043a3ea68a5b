"""Whole models against R's stored fits; `python -m tests.benchmarks.agreement` prints the gaps."""

import pytest

from tests.benchmarks.agreement import agreement
from tests.reference.models import AUTOMATIC, FIXED_DF


@pytest.mark.parametrize("name", FIXED_DF)
def test_a_fit_at_fixed_df_is_that_of_r_gam(name):
    model, found = FIXED_DF[name], agreement(name)
    # R's lo interpolates between a few vertices, which moves its fit and its trace a little.
    deviance_gap, df_gap = (2e-3, 0.3) if "lo(" in model.formula else (5e-4, 0.01)
    assert found.farthest <= model.bound
    assert found.deviance_ratio == pytest.approx(1, abs=deviance_gap)
    assert found.df_difference == pytest.approx(0, abs=df_gap)


@pytest.mark.parametrize("name", AUTOMATIC)
def test_an_automatic_fit_is_close_to_mgcv_reml(name):
    assert agreement(name).rms <= AUTOMATIC[name].bound
