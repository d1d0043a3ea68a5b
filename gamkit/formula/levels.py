"""The levels of factors: finding them, matching them, and catching text that is not a factor."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Indices
from gamkit.errors import DataError
from gamkit.formula.columns import DATE_AS_TEXT, LIKE_A_DATE, Column, brief, is_number, listing

_FEW_LEVELS = 10
"""So few whole numbers stored as text are taken for codes, as patsy takes them."""
_LIKE_A_NUMBER = re.compile(r"\s*[-+−<>$€£]?\s*[.,]?\d[\d.,' ]*([eE][-+]?\d+)?\s*%?\s*")
_MISSING_CODES = {"na", "n/a", "#n/a", "n.a.", "nan", "null", "missing", "?", ".", "-", "--"}
_WITH_A_UNIT = re.compile(r"\s*[-+]?\d[\d.,]*\s*((?:[^\W\d]|°)\S*)\s*")


def find_levels(column: Column) -> tuple[Any, ...]:
    """The levels that occur: in a categorical's own order, otherwise sorted."""
    column = column.as_levels()
    levels = [column.levels[position] for position in column.used_levels.tolist()]
    if column.kind == "category":
        return tuple(levels)
    try:
        return tuple(sorted(levels))
    except TypeError:
        return tuple(sorted(levels, key=str))


def number_levels(column: Column, numbers: Mapping[Any, int], *, unseen: bool = False) -> Indices:
    """Each row's number among the known levels; −1 if missing, or if unknown and `unseen`."""
    column = column.as_levels()
    lookup = np.array([*(numbers.get(level, -1) for level in column.levels), -1], dtype=np.intp)
    unmatched = column.used_levels if lookup[:-1].min(initial=0) < 0 else lookup[:0]
    unmatched = unmatched[lookup[unmatched] < 0]
    # The same file may be read with codes as numbers one day and as text the next.
    by_text = {_text(level): n for level, n in numbers.items()} if len(unmatched) else {}
    for position in unmatched:
        lookup[position] = by_text.get(_text(column.levels[position]), -1)
        if lookup[position] < 0 and not unseen:
            known = listing(tuple(numbers))
            raise column.level_error(position, f", which is not among its known levels: {known}.")
    return lookup.take(column.values)


def cells(columns: Sequence[Column]) -> Column:
    """One column whose levels are the combinations, as tuples, that occur in several."""
    parts = [column.as_levels() for column in columns]
    codes = np.zeros(len(parts[0].values), dtype=np.intp)
    for part in parts:
        codes, distinct = pd.factorize(codes * len(part.levels) + part.values)
    example = np.empty(len(distinct), dtype=np.intp)
    example[codes] = np.arange(len(codes))
    members = ([part.levels[code] for code in part.values[example].tolist()] for part in parts)
    name = ":".join(part.name for part in parts)
    return Column(name, parts[0].rows, "text", codes, levels=tuple(zip(*members, strict=True)))


def check_spelling(name: str, levels: Sequence[Any], *, case: bool) -> None:
    """Refuse levels that differ only in surrounding spaces or, if `case`, in letter case."""
    tidy: Callable[[str], str] = (lambda text: text.strip().casefold()) if case else str.strip
    seen: dict[str, str] = {}
    for level in levels:
        if isinstance(level, str) and seen.setdefault(tidy(level), level) != level:
            other = seen[tidy(level)]
            in_case = other.strip() != level.strip()
            raise DataError(
                f"{name} has the levels {brief(other)} and {brief(level)}, which differ only in "
                "spaces or letter case. Spell them alike, for example with .str.strip().str.lower()"
                + (", or make the column categorical if they do differ." if in_case else ".")
            )
    if case:
        _check_visible(name, list(seen.values()))


def _check_visible(name: str, levels: Sequence[str]) -> None:
    """Refuse a level that is another but for a tab, a line break or an invisible character."""

    def visible(text: str) -> str:
        return "".join(filter(str.isprintable, text)).replace(" ", "")

    odd = [level for level in levels if not level.isprintable()]
    plain = {visible(level): level for level in levels if odd and level.isprintable()}
    for level in odd:
        if (other := plain.get(visible(level))) is not None:
            raise DataError(
                f"{name} has the levels {brief(other)} and {brief(level)}, which differ only in "
                "characters that do not print. Spell them alike, or make the column categorical."
            )


def are_words(column: Column) -> bool:
    """Whether none of a factor's levels looks like a number or a date."""
    texts = (str(column.levels[position]) for position in column.used_levels[:2000])
    return not any(_LIKE_A_NUMBER.fullmatch(text) or LIKE_A_DATE.fullmatch(text) for text in texts)


def check_not_numbers(column: Column, *, strict: bool = False) -> None:
    """Refuse text that is mostly numbers or dates. Unless `strict`, a few codes may pass."""
    if column.kind != "text":
        return
    used = column.used_levels
    texts = {int(position): str(column.levels[position]) for position in used[:2000]}
    many = len(texts) > _FEW_LEVELS
    escape = f" If it is a factor, write C({column.name})."
    dates = [position for position, text in texts.items() if LIKE_A_DATE.fullmatch(text)]
    if many and 2 * len(dates) > len(texts):
        raise column.level_error(dates[0], DATE_AS_TEXT + escape)
    units = {match[1] if (match := _WITH_A_UNIT.fullmatch(text)) else "" for text in texts.values()}
    if many and len(units) == 1 and all(units):
        raise column.level_error(used[0], f", a number with a unit. Remove the unit.{escape}")
    numbers = [text for text in texts.values() if _LIKE_A_NUMBER.fullmatch(text)]
    non_numbers = [position for position, text in texts.items() if not is_number(text)]
    if 2 * len(numbers) <= len(texts):
        return
    has_fractions = any("." in text or "," in text for text in numbers)
    has_missing = any(texts[position].strip().lower() in _MISSING_CODES for position in non_numbers)
    if not (strict or many or has_fractions or has_missing):
        return
    if non_numbers:
        raise column.level_error(
            non_numbers[0],
            ", so a column of numbers has been read as text. Correct the value or mark it as "
            f"missing (see na_values=, decimal= and thousands= in read_csv).{escape}",
        )
    raise column.level_error(used[0], f", a number stored as text. Use pd.to_numeric.{escape}")


def _text(level: Any) -> Any:
    if isinstance(level, tuple):
        return tuple(map(_text, level))
    if isinstance(level, pd.Timestamp) and level.tz:  # One instant, whichever zone shows it.
        level = level.tz_convert(None)
    text = str(level).strip()
    return text.removesuffix(".0" if isinstance(level, float) else " 00:00:00")


def is_quantity(column: Column) -> bool:
    """Text is one if it spells dates or fractions. Whole numbers as text are taken for codes."""
    if column.kind == "text":
        with suppress(DataError):
            read = column.as_quantity()
            return read.kind == "date" or bool((read.floats() % 1 > 0).any())
    return not column.has_levels
