"""From a formula and a data frame to arrays: the only layer that knows patsy."""

from gamkit.formula.design import Design, ModelSpec
from gamkit.formula.frame import new_weights
from gamkit.formula.learning import learn
from gamkit.formula.partitioned import learn_partitioned
from gamkit.formula.response import ResponseRange
from gamkit.formula.rewriting import Environment, capture_environment
from gamkit.formula.tables import as_columns, as_vector
from gamkit.formula.terms import ParametricTerm, Predictor, SmoothTerm

__all__ = [
    "Design",
    "Environment",
    "ModelSpec",
    "ParametricTerm",
    "Predictor",
    "ResponseRange",
    "SmoothTerm",
    "as_columns",
    "as_vector",
    "capture_environment",
    "learn",
    "learn_partitioned",
    "new_weights",
]
