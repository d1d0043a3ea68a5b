"""Generalized additive models with any smoother."""

from gamkit.errors import (
    AliasingWarning,
    ConvergenceWarning,
    DataError,
    ExtrapolationWarning,
    FormulaError,
    GamError,
    GamWarning,
    LimitError,
    MissingDataWarning,
    SeparationWarning,
    SmoothnessWarning,
)
from gamkit.model import gam
from gamkit.results import GAMResults
from gamkit.scatterplot import smooth
from gamkit.smoothers import Curve, Smoother, register_smoother

__all__ = [
    "AliasingWarning",
    "ConvergenceWarning",
    "Curve",
    "DataError",
    "ExtrapolationWarning",
    "FormulaError",
    "GAMResults",
    "GamError",
    "GamWarning",
    "LimitError",
    "MissingDataWarning",
    "SeparationWarning",
    "Smoother",
    "SmoothnessWarning",
    "gam",
    "register_smoother",
    "smooth",
]
