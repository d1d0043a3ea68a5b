import numpy as np
import pytest
import statsmodels.api as sm

from gamkit import GamError
from gamkit.families import make_family


@pytest.mark.parametrize("name", ["Negative_Binomial", "negative binomial", "NegativeBinomial"])
def test_a_name_may_have_any_case_and_separator(name):
    assert make_family(name).estimates_alpha


def test_a_statsmodels_family_keeps_its_link_and_parameters():
    family = make_family(sm.families.Tweedie(sm.families.links.Power(0.5), var_power=1.2))
    assert (family.var_power, family.link.power) == (1.2, 0.5)


@pytest.mark.parametrize(
    ("family", "link", "message"),
    [
        ("binomal", None, "Did you mean 'binomial'"),
        ("binomial", "logist", "Did you mean 'logit'"),
        ("poisson", "logit", "for probabilities"),
    ],
)
def test_a_mistake_is_explained(family, link, message):
    with pytest.raises(GamError, match=message):
        make_family(family, link)


@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", "logit"), ("binomial", "probit"), ("binomial", "cloglog"), ("poisson", "log")],
)
def test_extreme_predictors_leave_the_working_problem_finite(family, link):
    y, eta = np.array([0.0, 1, 0, 1]), np.array([-800.0, -800, 800, 800])
    working = make_family(family, link).working(y, eta, None)
    assert np.isfinite([*working.weights, *working.scores, working.deviance]).all()


@pytest.mark.parametrize("name", ["gaussian", "binomial", "poisson", "gamma", "tweedie", "nb"])
def test_the_scores_are_the_slope_of_the_deviance(name):
    family, y, eta, prior = make_family(name), np.array([0.7]), np.array([0.2]), np.array([3.0])
    ahead, behind = (family.working(y, eta + step, prior).deviance for step in (1e-6, -1e-6))
    assert family.working(y, eta, prior).scores[0] == pytest.approx((behind - ahead) / 4e-6)
