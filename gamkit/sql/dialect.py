"""The words that differ between databases. Arithmetic and CASE are the same in all of them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gamkit.errors import GamError, unknown

try:
    import sqlglot
    from sqlglot import exp
except ModuleNotFoundError:
    raise ModuleNotFoundError("to_sql needs sqlglot: pip install gamkit[sql]") from None

_SYNONYMS = {"postgresql": "postgres", "sqlite3": "sqlite"}
_SECONDS = {
    "duckdb": "EPOCH({0})",
    "postgres": "CAST(EXTRACT(EPOCH FROM {0}) AS DOUBLE PRECISION)",
    "sqlite": "(ROUND((JULIANDAY({0}) - 2440587.5) * 86400000) / 1000)",
}
"""The seconds since 1970, or in an interval. SQLite keeps milliseconds, which the rounding
recovers."""
_HAVE_NAN = ("duckdb", "postgres")
_WIDEST_SUM = 50
"""Longer sums are bracketed, since databases limit the depth of an expression."""


def cannot(what: str, reason: str) -> GamError:
    return GamError(f"{what} cannot be written in SQL: {reason}")


@dataclass(frozen=True)
class Dialect:
    name: str

    @classmethod
    def named(cls, name: object) -> Dialect:
        known = [each.value for each in sqlglot.Dialects if each.value]
        spelt = _SYNONYMS.get(str(name).lower(), str(name).lower())
        if spelt not in known:
            raise GamError(unknown("dialect", name, known))
        return cls(spelt)

    def write(self, template: str, *arguments: str) -> str:
        """Translate a template, whose `:a`, `:b` and `:c` are SQL of this dialect already."""
        values = {name: exp.Var(this=text) for name, text in zip("abc", arguments, strict=False)}
        return exp.replace_placeholders(sqlglot.parse_one(template), **values).sql(self.name)

    def column(self, name: str) -> str:
        _check_text(name)
        if self.name == "sqlite":  # In double quotes, a column that is absent would be text.
            return "`" + name.replace("`", "``") + "`"
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def text(self, value: str) -> str:
        _check_text(value)
        return exp.Literal.string(value).sql(self.name)

    def double(self, value: str) -> str:
        return self.write("CAST(:a AS DOUBLE)", value)

    def clipped(self, value: str, low: float, high: float) -> str:
        """Clip a value, keeping NULL, which some databases would turn into a limit."""
        least, greatest = ("MIN", "MAX") if self.name == "sqlite" else ("LEAST", "GREATEST")
        return f"{least}({greatest}({value}, {number(low)}), {number(high)})"

    def without_nan(self, value: str) -> str:
        if self.name not in _HAVE_NAN:
            return value
        return self.write("NULLIF(:a, CAST('NaN' AS DOUBLE))", value)

    def days(self, column: str, *, is_date: bool) -> str:
        if self.name not in _SECONDS or (self.name == "sqlite" and not is_date):
            raise cannot(column, f"for {self.name}, fit the model to times as plain numbers.")
        return f"({_SECONDS[self.name].format(self.column(column))} / 86400)"


def _check_text(text: str) -> None:
    if "\0" in text:
        raise cannot(repr(text), "it holds a NUL character.")


def number(value: float) -> str:
    """A literal with every digit and an exponent, without which it might be read as a decimal."""
    if math.isnan(value):
        return "NULL"
    if math.isinf(value):
        raise cannot("Infinity", "use a large number.")
    text = repr(float(value) + 0.0)
    text = text if "e" in text else f"{text.removesuffix('.0')}e0"
    return f"({text})" if value < 0 else text


def total(parts: Sequence[str], separator: str = " + ") -> str:
    if len(parts) > _WIDEST_SUM:
        starts = range(0, len(parts), _WIDEST_SUM)
        return total([total(parts[k : k + _WIDEST_SUM], separator) for k in starts], separator)
    return f"({separator.join(parts)})" if len(parts) > 1 else parts[0] if parts else number(0)


def case(branches: Mapping[str, str], otherwise: str = "NULL", key: str = "") -> str:
    """The first branch whose condition holds or, given a `key`, whose value equals it."""
    if not branches:
        return otherwise
    whens = " ".join(f"WHEN {when} THEN {then}" for when, then in branches.items())
    rest = "" if otherwise == "NULL" else f" ELSE {otherwise}"
    return f"CASE {key}{' ' * bool(key)}{whens}{rest} END"
