"""A small run of the simulation study, with bounds widened for its few replicates."""

import numpy as np
import pytest

from tests.benchmarks.simulation.fits import KINDS, gamkit_figures
from tests.benchmarks.simulation.scenarios import SCENARIOS
from tests.benchmarks.simulation.tables import Run, report


def untroubled(name, kind, replicates):
    figures = gamkit_figures(SCENARIOS[name], kind, replicates)
    assert figures["trouble"].dropna().tolist() == []
    return figures


@pytest.mark.parametrize("kind", KINDS)
def test_bands_and_prediction_intervals_cover_the_truth(kind):
    figures = untroubled("gaussian-1000", kind, 15)
    assert 0.9 <= figures.filter(like="coverage:").mean(axis=None) <= 0.99
    assert figures.filter(like="simultaneous:").mean(axis=None) >= 0.8
    assert 0.93 <= figures["prediction"].mean() <= 0.97


def test_true_null_hypotheses_are_seldom_rejected_and_false_ones_often():
    rejected = untroubled("weak-gaussian-200", "spline", 100).filter(like="pvalue") < 0.05
    assert 0.015 <= rejected[["pvalue:flat", "pvalue_nonlinear:linear"]].mean(axis=None) <= 0.1
    assert rejected[["pvalue:linear", "pvalue:smooth", "pvalue:peaked"]].mean(axis=None) >= 0.45


def test_a_coefficients_error_matches_its_spread_under_concurvity():
    figures = untroubled("concurvity-gaussian", "spline", 100)
    assert figures["se"].mean() == pytest.approx(figures["estimate"].std(), rel=0.2)


def test_the_report_marks_an_error_above_that_of_the_peer():
    figures = untroubled("gaussian-200", "spline", 2)
    peers = {"mgcv": figures.assign(error=figures["error"] / np.array([1.0, 4.0]))}
    text = report([Run(SCENARIOS["gaussian-200"], "spline", figures, peers)])
    assert "| **2.000** ✗ (2) | **50.0%** ✗ |" in text
