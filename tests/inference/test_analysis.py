from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag

from gamkit import gam
from gamkit.errors import LimitError
from tests.simulated import additive_frame, spline_penalty

DATA = additive_frame(300).round({"x": 2, "z": 1})


@dataclass(frozen=True)
class CubicCurve:
    polynomial: np.polynomial.Polynomial
    df: float = 3.0

    def __call__(self, x):
        return self.polynomial(x)


class Cubic:
    def fit(self, x, y, weights):
        return CubicCurve(np.polynomial.Polynomial.fit(x, y, 3, w=np.sqrt(weights)))


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("event", "binomial")])
def test_a_plug_in_cubic_has_the_errors_of_a_polynomial(response, family):
    plugged = gam(f"{response} ~ s(x, kind=Cubic()) + z + g", DATA, family, tol=1e-8)
    plain = gam(f"{response} ~ poly(x, 3) + z + g", DATA, family)
    np.testing.assert_allclose(plugged.bse[1:], plain.bse[plugged.bse.index[1:]], rtol=1e-6)
    for options in ({}, {"derivative": 1}, {"reference": 0.5}):
        ours, theirs = (
            f.partial_effect("x", [0.1, 0.33, 0.9], **options) for f in (plugged, plain)
        )
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-5)


def test_errors_of_splines_are_those_of_the_dense_posterior():
    fit = gam("y ~ s(x, lam=0.01) + s(z, lam=2) + v", DATA)
    (x_penalty, x_rows), (z_penalty, z_rows) = spline_penalty(DATA.x), spline_penalty(DATA.z)
    design = np.column_stack([x_rows, z_rows[:, 1:], DATA.v])
    penalty = block_diag(0.01 * x_penalty, 2 * z_penalty[1:, 1:], 0)
    covariance = fit.scale * np.linalg.inv(design.T @ design + penalty)
    expected = np.sqrt(np.sum(design @ covariance * design, axis=1))
    np.testing.assert_allclose(fit.get_prediction().se_mean, expected, rtol=0.01)
    assert fit.bse["v"] == pytest.approx(np.sqrt(covariance[-1, -1]), rel=0.001)
    centred = x_rows - x_rows.mean(axis=0)
    own = covariance[: len(x_penalty), : len(x_penalty)]
    expected = np.sqrt(np.sum(centred @ own * centred, axis=1))
    np.testing.assert_allclose(fit.partial_effect("x", DATA.x).se, expected, rtol=0.01)


@pytest.mark.parametrize("sizes", [(20,), (500,), (20, 500), (450, 500)])
def test_errors_with_random_intercepts_are_those_of_the_dense_posterior(sizes):
    data = additive_frame(3000)
    rng = np.random.default_rng(0)
    groups = {f"r{k}": rng.permutation(len(data)) % size for k, size in enumerate(sizes)}
    terms = " + ".join(f"re({name}, lam=5)" for name in groups)
    fit = gam(f"y ~ v + {terms}", data.assign(**groups))
    dummies = [np.eye(size)[codes] for size, codes in zip(sizes, groups.values(), strict=True)]
    design = np.column_stack([np.ones(len(data)), data.v, *dummies])
    covariance = fit.scale * np.linalg.inv(design.T @ design + np.diag([0, 0] + [5] * sum(sizes)))
    np.testing.assert_allclose(fit.cov_params(), covariance[:2, :2], rtol=1e-5)
    expected = np.sqrt(np.sum(design @ covariance * design, axis=1))
    # Two large terms are taken as independent given the rest, which errs on the wide side.
    excess = fit.get_prediction().se_mean / expected - 1
    assert -1e-6 < excess.min() <= excess.max() < (0.08 if sizes == (450, 500) else 1e-6)


def test_concurvity_is_high_only_where_other_terms_can_mimic_a_smooth():
    rng = np.random.default_rng(1)
    data = DATA.assign(wave=np.sin(2 * np.pi * DATA.x) + rng.normal(0, 0.1, len(DATA)))
    data["other"] = rng.normal(size=len(DATA))
    worst = gam("y ~ wave + s(x, df=6) + s(other, df=4)", data).concurvity().worst
    assert worst.iloc[0] > 0.95
    assert worst.iloc[1] < 0.15


def test_running_out_of_memory_names_the_largest_term(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("gamkit.inference.term_analysis.leading_directions", exhausted)
    fit = gam("y ~ s(x, df=30) + s(z, df=2)", additive_frame(300))
    with pytest.raises(LimitError, match=r"not enough memory.*s\(x, df=30\)"):
        fit.summary()
