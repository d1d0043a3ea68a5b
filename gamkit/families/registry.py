"""The families by name. Each is imported when it is first asked for."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

from gamkit.errors import GamError
from gamkit.families import exponential
from gamkit.families.conditional import Conditional
from gamkit.families.distribution import Distribution
from gamkit.families.kinds import KINDS, SYNONYMS
from gamkit.families.likelihood import Likelihood
from gamkit.families.links import spelling

_BUILT_IN = {
    "cox": "cox.Cox",
    "quantile": "quantile.Quantile",
    "beta": "beta.Beta",
    "box_cox_normal": "box_cox.BoxCoxNormal",
    "t": "student.StudentT",
    "multinomial": "classes.Multinomial",
    "ordinal": "classes.Ordinal",
    "zero_inflated_poisson": "counts.ZeroInflatedPoisson",
    "zero_inflated_negative_binomial": "counts.ZeroInflatedNegativeBinomial",
    # These stand in for the exponential families of the same names when there is a scale=.
    "gaussian": "location_scale.Gaussian",
    "gamma": "location_scale.Gamma",
    "negative_binomial": "counts.NegativeBinomial",
}
"""Each "module.Class" is a `Distribution`, or else a `Likelihood` that has `make` and `restore`."""
_registered: dict[str, Any] = {}


def make_likelihood(family: Any = "gaussian", link: Any = None, **options: Any) -> Likelihood:
    """From `gam()`'s `family` and `link`, and any of its `options` that only some families take."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(family, str):
        known = dict.fromkeys([*KINDS, *_BUILT_IN, *_registered])
        name = spelling("family", family, known, SYNONYMS)
        family = name if name in KINDS else family_class(name)
    if isinstance(family, type) and issubclass(family, Likelihood):
        return family.make(link, **given)
    if isinstance(family, type) and issubclass(family, Distribution):
        family = family()
    if isinstance(family, Distribution):
        return Conditional.of(family, link, given)
    if isinstance(family, Likelihood) and not given:
        return family
    made = exponential.make_family(family, link)
    if not given:
        return made
    if made.name not in _BUILT_IN:
        raise GamError(f"The {made.name} family takes no {next(iter(given))}=.")
    if made.alpha is not None and not made.estimates_alpha:
        raise GamError("This family's alpha is given. To model it, use family='negative_binomial'.")
    return Conditional.of(family_class(made.name)(), made.link, given)


def register_family(family: type[Distribution]) -> type[Distribution]:
    """Let `gam(..., family=name)` find a family of your own, and `save` and `load` keep it.

    It may be used as a decorator. A program that loads the file must register the family too.

    Examples
    --------
    >>> from gamkit import datasets, gam, register_family
    >>> from gamkit.families.student import StudentT
    >>> @register_family
    ... class Robust(StudentT):
    ...     name = "robust"
    >>> fit = gam("bmi ~ age", datasets.load_nhefs(), family="robust")
    """
    if not (isinstance(family, type) and issubclass(family, Distribution)):
        raise GamError(f"register_family takes a subclass of gamkit.Distribution, not {family!r}.")
    if family.name in (*KINDS, *_BUILT_IN):
        raise GamError(f"{family.name!r} is the name of one of gamkit's families. Choose another.")
    _registered[family.name] = family
    return family


def is_registered(family: Likelihood) -> bool:
    """Whether its name leads back to its own class."""
    own = family.distribution if isinstance(family, Conditional) else family
    return type(own) is family_class(family.name)


def restore(name: str, link: Any, state: Mapping[str, Any]) -> Likelihood:
    """The family that had this name, link and `state`."""
    kind = family_class(name)
    if kind is None:
        raise GamError(f"the family {name[:50]!r} is not known: call register_family first")
    if issubclass(kind, Distribution):
        return Conditional.restored(kind, state)
    made: Likelihood = kind.restore(link, state)
    return made


def family_class(name: str) -> Any:
    """`None` if there is none of this name."""
    if name not in _BUILT_IN:
        return _registered.get(name)
    module, _, kind = _BUILT_IN[name].partition(".")
    return getattr(importlib.import_module(f"gamkit.families.{module}"), kind)
