"""Every error and warning that gamkit raises, and the checks on options that all layers share."""

import difflib
import math
import numbers
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

import numpy as np


class GamError(ValueError):
    """The root of gamkit's errors."""


class FormulaError(GamError):
    """The formula cannot be read, or asks for something that is not supported."""


class DataError(GamError):
    """The data cannot be used as they are."""


class DivergenceError(DataError):
    """The iterations ran away, or found no step that improves the fit."""


class LimitError(GamError):
    """The request is past one of the stated limits on size."""


class GamWarning(UserWarning):
    """The root of gamkit's warnings."""


class ConvergenceWarning(GamWarning):
    """The iterations ran out before the fit settled."""


class SeparationWarning(GamWarning):
    """Some rows are predicted perfectly, so an effect has no finite estimate."""


class ExtrapolationWarning(GamWarning):
    """A smooth term was evaluated beyond the range of its training data."""


class MissingDataWarning(GamWarning):
    """Incomplete rows were left out."""


class AliasingWarning(GamWarning):
    """A column repeats what the rest of the model already holds."""


class SmoothnessWarning(GamWarning):
    """The smoothness that was asked for is out of the data's reach, or a smoother is unstable."""


_muted: ContextVar[frozenset[type[GamWarning]]] = ContextVar("muted", default=frozenset())


@contextmanager
def muting(categories: Iterable[type[GamWarning]]) -> Iterator[None]:
    """Hold back some warnings in this thread alone, which `catch_warnings` cannot do."""
    token = _muted.set(frozenset(categories))
    try:
        yield
    finally:
        _muted.reset(token)


def warn(message: str, category: type[GamWarning]) -> None:
    """Issue a warning that points at the first caller outside gamkit."""
    if category in _muted.get():
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gamkit":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def unknown(what: str, name: object, choices: Iterable[object]) -> str:
    """Say that `name` is not a known `what`, with the nearest spelling or else the choices."""
    known = [str(choice) for choice in choices]
    by_letters = {choice.strip().lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).strip().lower(), by_letters, n=1)
    if nearest:
        return f"Unknown {what} {name!r}. Did you mean {by_letters[nearest[0]]!r}?"
    listed = ", ".join(map(repr, known[:20])) + (", ..." if len(known) > 20 else "")
    return f"Unknown {what} {name!r}. " + (f"Choose from {listed}." if known else "There are none.")


@contextmanager
def blaming(term: str) -> Iterator[None]:
    """Put a term's name in front of any `GamError` raised inside."""
    try:
        yield
    except GamError as error:
        if not str(error).startswith(term):
            error.args = (f"{term}: {error}",)
        raise


def require_number(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    at_most: float = math.inf,
    whole: bool = False,
    required: bool = False,
) -> None:
    """Refuse an option that is not a finite number in range. `None` passes unless `required`."""
    if value is None and not required:
        return
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    in_range = is_number and above < value < math.inf and at_least <= value <= at_most
    if in_range and (not whole or value == int(value)):
        return
    bounds = {"above": above, "at least": at_least, "at most": at_most}
    limits = " and ".join(f"{word} {at:g}" for word, at in bounds.items() if math.isfinite(at))
    wanted = f"{'a whole number' if whole else 'a number'} {limits}".strip()
    raise GamError(f"{name} must be {wanted}, not {value!r}.")


def require_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise GamError(f"{name} must be True or False, not {value!r}.")


def require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise GamError(unknown(f"value for {name}:", value, choices))
