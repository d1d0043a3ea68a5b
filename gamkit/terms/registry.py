"""The kinds of term. Any smoother that is not random makes a `CurveTerm`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.registry import construct, load, make_smoother
from gamkit.terms.base import Term, TermSpec
from gamkit.terms.random import RandomTerm
from gamkit.terms.smooth import CurveTerm

# The random terms, by the name that formulas and saved files use.
KINDS = {
    "re": ".random.Intercepts",
    "slopes": ".groups.Slopes",
    "random_curves": ".groups.Curves",
    "ar1": ".noise.SerialTerm",
    "tied": ".noise.TiedTerm",
}


def random_kind(name: Any) -> type[RandomTerm] | None:
    """The class of a term whose `kind` or function is `name`, if that is a random term."""
    return load(KINDS[name], __package__) if isinstance(name, str) and name in KINDS else None


def is_kind(name: Any, base: type) -> bool:
    return (kind := random_kind(name)) is not None and issubclass(kind, base)


def formula_functions() -> list[str]:
    return [name for name, path in KINDS.items() if load(path, __package__).is_function]


def make_options(name: Any, options: Mapping[str, Any], n_predictors: int) -> NodeSmoother:
    """A term's smoother; for a random term, the object that holds its options."""
    if (kind := random_kind(name)) is None:
        return make_smoother(name, options, n_predictors)
    given = {key: value for key, value in options.items() if value is not None}
    made: NodeSmoother = construct(kind.options, given, f"the {name} term")
    return made


def kind_of(spec: TermSpec) -> type[Term]:
    kinds = (load(path, __package__) for path in KINDS.values() if spec.smoother.is_random)
    return next((kind for kind in kinds if isinstance(spec.smoother, kind.options)), CurveTerm)
