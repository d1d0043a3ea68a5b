import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamkit import smooth
from gamkit.smoothers.robust import bisquare_weights, pseudo_residuals


def contaminated(n):
    random = np.random.default_rng(2)
    x = random.random(n)
    y = np.sin(6 * x) + random.normal(0, 0.1, n)
    y[::12] += 8
    return x, y


def test_the_weights_are_the_bisquare_of_residuals_over_six_medians():
    weights = bisquare_weights(np.array([0, 1, -1, 3, -7.0]))
    assert_allclose(weights, [1, (35 / 36) ** 2, (35 / 36) ** 2, (3 / 4) ** 2, 0])


def test_an_exact_fit_keeps_every_weight():
    assert_allclose(bisquare_weights(np.zeros(5)), 1)


def test_pseudo_residuals_have_the_variance_of_the_bisquare_estimator():
    residuals = np.random.default_rng(0).normal(size=400_000)
    pseudo = pseudo_residuals(residuals, bisquare_weights(residuals))
    # With its cutoff at 4.05 standard deviations the bisquare is 91.4% efficient.
    assert pseudo.var() == pytest.approx(1 / 0.914, rel=0.01)


def test_robust_loess_is_four_fits_reweighted_by_their_residuals():
    x, y = contaminated(100)
    distance = np.abs(x - x[:, None])
    window = np.maximum(1 - (distance / np.sort(distance)[:, 29:30]) ** 3, 0) ** 3
    robustness = np.ones(100)
    for _ in range(4):
        rows = zip(x, np.sqrt(window * robustness), strict=True)
        fitted = np.array([np.polyfit(x - at, y, 1, w=root)[-1] for at, root in rows])
        robustness = bisquare_weights(y - fitted)
    curve = smooth(x, y, "loess", span=0.3, robust=True, exact=True)
    assert_allclose(curve.fittedvalues, fitted, atol=1e-7)
    assert_allclose(curve.effective_kernel(x) @ y, fitted, atol=1e-7)


def test_outliers_sway_neither_the_curve_nor_its_span_nor_its_scale():
    x, y = contaminated(1500)
    curve = smooth(x, y, "loess", robust=True)
    assert np.abs(curve.fittedvalues - np.sin(6 * x)).max() < 0.06
    assert 0.009 < curve.scale < 0.015
