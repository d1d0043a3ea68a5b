"""Response distributions: the protocol that a fit needs, and the families that meet it."""

from gamkit.families.conditional import Conditional
from gamkit.families.distribution import Distribution, Parameter
from gamkit.families.exponential import Family, make_family
from gamkit.families.likelihood import (
    Likelihood,
    NullFit,
    Observed,
    RemlAdjustment,
    Residuals,
    ResponseRange,
    Working,
)
from gamkit.families.links import LINKS
from gamkit.families.registry import is_registered, make_likelihood, register_family, restore

__all__ = [
    "LINKS",
    "Conditional",
    "Distribution",
    "Family",
    "Likelihood",
    "NullFit",
    "Observed",
    "Parameter",
    "RemlAdjustment",
    "Residuals",
    "ResponseRange",
    "Working",
    "is_registered",
    "make_family",
    "make_likelihood",
    "register_family",
    "restore",
]
