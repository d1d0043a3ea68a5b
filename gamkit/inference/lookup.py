"""Finding the term that a user names, by its text or by its variable."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gamkit.errors import GamError, unknown
from gamkit.formula import Predictor
from gamkit.inference.effects import Effect, SmoothEffect


def same_text(one: str, other: str) -> bool:
    """Whether two labels are the same, ignoring spaces and the kind of quotes."""
    return len({"".join(text.split()).replace("'", '"') for text in (one, other)}) == 1


def in_named_units(
    effect: Effect, name: str | None, at: Any = None, reference: Any = None
) -> Effect:
    """The effect in the units of its data columns, unless it was named by an expression's text."""
    derived = [each for each in effect.predictors if each.variables != (each.name,)]
    texts = {each.name for each in derived}
    keyed = [each for each in (at, reference) if isinstance(each, Mapping | pd.DataFrame)]
    if name is not None and (name in texts or same_text(effect.label, name)):
        return effect
    if any(key in texts for each in keyed for key in each):
        return effect
    has_values = name is not None and not (at is None and reference is None)
    effect = effect.along_columns(invertible=not has_values)
    for each in effect.predictors if has_values else ():
        if each.name in texts and name in each.variables and each.levels is None:
            raise GamError(
                f"{effect.label} cannot be evaluated at values of {name} alone. Name the term by "
                f"its text, and give values of {each.name}."
            )
    return effect


def find_effect(effects: Sequence[Effect], name: str) -> Effect:
    """The term with this text, or else the only one in this variable."""
    if not isinstance(name, str):
        raise GamError(
            f"A term is named by one string, its text or its variable, not by {name!r}. "
            "For several terms, ask for each in turn."
        )
    for effect in effects:
        if same_text(effect.label, name):
            return effect

    def names(predictors: Sequence[Predictor]) -> set[str]:
        return {text for each in predictors for text in (each.name, *each.variables)}

    users = [effect for effect in effects if name in names(effect.predictors)]
    users = [e for e in users if not (isinstance(e, SmoothEffect) and e.term.is_missingness)]
    users = [e for e in users if not (isinstance(e, SmoothEffect) and e.term.is_noise)] or users
    mains = [e for e in users if not (isinstance(e, SmoothEffect) and e.term.kind == "shrunken")]
    users = mains or users
    if len(users) == 1:
        return users[0]
    if users:
        choices = ", ".join(repr(effect.label) for effect in users)
        raise GamError(f"{name!r} is in more than one term. Name one of {choices}.")
    variables = sorted(names([each for effect in effects for each in effect.predictors]))
    raise GamError(unknown("term", name, [effect.label for effect in effects] + variables))
