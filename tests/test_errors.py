import pytest

from gamkit import GamError, gam, smooth, smoothers
from tests.simulated import additive_frame

FRAME = additive_frame(100)


@pytest.fixture(scope="module")
def fit():
    return gam("y ~ s(x)", FRAME)


@pytest.mark.parametrize(
    ("option", "call"),
    [
        ("alpha", lambda fit: fit.conf_int(alpha=None)),
        ("alpha", lambda fit: fit.summary(alpha=None)),
        ("alpha", lambda fit: fit.partial_effect("x", alpha=None)),
        ("alpha", lambda fit: fit.get_prediction().summary_frame(alpha=None)),
        ("derivative", lambda fit: fit.partial_effect("x", derivative=None)),
        ("derivative", lambda fit: fit.plot(derivative=None)),
        ("derivative", lambda _: smooth(FRAME.x, FRAME.y)(0.5, derivative=None)),
        ("figsize", lambda fit: fit.plot(figsize=(4, None))),
        ("seed", lambda fit: fit.plot_diagnostics(seed=None)),
        ("degree", lambda _: smoothers.Loess(degree=None)),
        ("degree", lambda _: smoothers.BSpline(degree=None)),
        ("degree", lambda _: smoothers.PSpline(degree=None)),
        ("tol", lambda _: gam("y ~ x", FRAME, tol=None)),
        ("max_iter", lambda _: gam("y ~ x", FRAME, max_iter=None)),
    ],
)
def test_none_is_refused_by_name_where_it_has_no_meaning(fit, option, call):
    with pytest.raises(GamError, match=f"{option} must be .* not None"):
        call(fit)
