"""One column of data as arrays: numbers, dates or levels, with a mask of missing values."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gamkit.arrays import Floats, Indices, Mask
from gamkit.errors import DataError, FormulaError

Kind = Literal["number", "boolean", "date", "duration", "text", "category"]

_ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?\s*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
LIKE_A_DATE = re.compile(
    r"\s*(\d{4}[/.-]\d\d?[/.-]\d\d?|\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|(\d\d?[ -]?{_MONTH}[ -]?|{_MONTH} \d\d?,? )\d\d(\d\d)?)([ T,].*)?",
    re.IGNORECASE,
)
DATE_AS_TEXT = ", a date as text. Use pd.to_datetime, giving its format=."
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_FLOAT = np.dtype(float)
_EPOCH = np.datetime64(0, "s")
_DAY = np.timedelta64(1, "D")
MICROSECONDS_A_DAY = 86_400e6
Zone: TypeAlias = str | datetime.tzinfo
"""A name that pandas reads back, such as "Asia/Tokyo" or "UTC+02:00", or else the zone itself."""


@dataclass(frozen=True)
class RowLabels:
    """The labels of some rows, looked up only when a message needs one."""

    index: pd.Index
    positions: Indices | None = None

    def __len__(self) -> int:
        return len(self.index if self.positions is None else self.positions)

    def __getitem__(self, row: int) -> Any:
        position = row if self.positions is None else self.positions[row]
        return self.index[position : position + 1].tolist()[0]


@dataclass
class Column:
    """Values of one kind, with what a message needs to point at one of them.

    It is never changed. A frozen class would take several times as long to make.
    """

    name: str
    rows: RowLabels
    kind: Kind
    values: NDArray[Any]
    """float64 or int64, bool, datetime64 in UTC, timedelta64, or positions in `levels`."""
    missing: Mask | None = None
    """Where values are missing, if any is."""
    levels: tuple[Any, ...] = ()
    ordered: bool = False
    zone: Zone | None = None
    maybe_infinite: bool = False

    @property
    def has_levels(self) -> bool:
        return self.kind in ("text", "category")

    def take(self, positions: Indices, rows: RowLabels) -> Column:
        missing = None if self.missing is None else mask_or_none(self.missing[positions])
        return replace(self, rows=rows, values=self.values[positions], missing=missing)

    def filled(self, value: Any) -> Column:
        """The same column with `value` wherever it is missing."""
        if self.missing is None:
            return self
        levels = self.levels
        if self.has_levels:
            levels += () if value in levels else (value,)
            value = levels.index(value)
        elif isinstance(value, pd.Timestamp | pd.Timedelta):
            value = value.to_numpy()
        values = np.where(self.missing, value, self.values)
        return replace(self, values=values, missing=None, levels=levels)

    def show(self, row: int) -> str:
        """The value in a row, as a message prints it."""
        if self.has_levels:
            return brief(self.levels[self.values[row]])
        if self.zone or self.kind == "duration":
            return str(in_zone(self.values[[row]], self.zone)[0])
        value = self.values[row]
        return str(value) if self.kind == "date" else brief(value.tolist())

    def error(self, where: Mask, reason: str) -> DataError:
        """An error that shows the first of the offending values."""
        row = first_row(where)
        return DataError(f"{self.name} is {self.show(row)} in row {self.rows[row]!r}{reason}")

    def level_error(self, level: int, reason: str) -> DataError:
        return self.error(self.values == level, reason)

    def floats(self) -> Floats:
        """The values as float64: NaN where missing, and times in days."""
        if self.values.dtype == _FLOAT:
            return self.values
        if self.has_levels:
            return self.as_numbers().floats()
        if self.kind in ("date", "duration"):
            return np.asarray((self.values - _EPOCH if self.kind == "date" else self.values) / _DAY)
        floats = self.values.astype(np.float64, copy=False)
        return floats if self.missing is None else _blank(floats, self.missing)

    def finite_floats(self) -> Floats:
        floats = self.floats()
        if (self.maybe_infinite or self.levels) and np.isinf(floats).any():
            raise self.error(np.isinf(floats), ", but it must be finite. Correct or drop that row.")
        return floats

    def series(self) -> pd.Series:
        """The values as a formula's expression sees them."""
        if self.ordered:
            return pd.Series(pd.Categorical.from_codes(self.values, self.levels, ordered=True))
        if self.has_levels:
            return pd.Series(object_array((*self.levels, None))[self.values]).infer_objects()
        if self.kind in ("number", "boolean") and self.missing is not None:
            return pd.Series(self.floats(), copy=True)
        series = pd.Series(self.values, copy=True)
        return series.dt.tz_localize("UTC").dt.tz_convert(self.zone) if self.zone else series

    @cached_property
    def used_levels(self) -> Indices:
        """The positions in `levels` that occur."""
        present = self.values if self.missing is None else self.values[~self.missing]
        return np.flatnonzero(np.bincount(present, minlength=len(self.levels)))

    def as_levels(self) -> Column:
        """The same column with each distinct value as a level."""
        if self.has_levels:
            return self
        if self.values.ndim > 1:
            raise DataError(f"{self.name} has several columns, so it cannot be a factor.")
        codes, distinct = pd.factorize(self.values)
        if self.missing is not None:
            codes[self.missing] = -1
        levels = in_zone(distinct, self.zone) if self.kind in ("date", "duration") else distinct
        return Column(self.name, self.rows, "text", codes, self.missing, tuple(levels.tolist()))

    def as_numbers(self) -> Column:
        """The same column as numbers. Text is read only if all of it is unambiguous."""
        if self.kind == "date" and len(self.values):
            raise self.error(np.ones(1, bool), ", a date, where a number is needed.")
        if not self.has_levels:
            return self
        numbers = np.full(len(self.levels) + 1, np.nan)
        for position in self.used_levels:
            level = self.levels[position]
            if isinstance(level, str) and LIKE_A_DATE.fullmatch(level):
                raise self.level_error(position, DATE_AS_TEXT)
            if not is_number(level):
                raise self.level_error(
                    position,
                    ", which is not a number. Correct it or mark it as missing (see na_values=, "
                    "decimal= and thousands= in read_csv). A factor goes in C(), re() or by=.",
                )
            numbers[position] = float(level)
        return number_column(self.name, self.rows, numbers[self.values])

    def check_not_durations(self) -> None:
        """For a column that held plain numbers in training, in a unit that nobody recorded."""
        if self.kind == "duration" and len(self.values):
            raise self.error(
                np.ones(1, bool) if self.missing is None else ~self.missing,
                ", a duration, but it was a plain number in training. Convert it to the same "
                "unit, for example by dividing by pd.Timedelta(hours=1).",
            )

    def as_dates(self) -> Column:
        """The same column as dates. Text must be in the one unambiguous form, 2020-12-31."""
        if self.kind == "date":
            return self
        labelled = self.as_levels()
        dates = np.full(len(labelled.levels) + 1, "NaT", dtype="datetime64[us]")
        zone = None
        for position in labelled.used_levels:
            date = _read_date(labelled.levels[position])
            if date is None:
                raise labelled.level_error(position, ", but a date such as 2020-12-31 is needed.")
            dates[position], zone = date.to_datetime64(), zone_of(date.tz)
        return Column(self.name, self.rows, "date", dates[labelled.values], self.missing, zone=zone)

    def as_quantity(self) -> Column:
        """The same column as dates if it holds dates, otherwise as numbers."""
        if not self.has_levels:
            return self
        first = self.used_levels[:1]
        is_date = any(_read_date(self.levels[position]) for position in first)
        return self.as_dates() if is_date else self.as_numbers()


def number_column(name: str, rows: RowLabels, values: Floats) -> Column:
    """Wrap float64 values. Clean ones, the usual case, cost a single pass."""
    if np.count_nonzero(np.isfinite(values)) == values.size:
        return Column(name, rows, "number", values)
    missing = any_in_row(np.isnan(values))
    infinite = bool(np.isinf(values).any())
    return Column(name, rows, "number", values, mask_or_none(missing), maybe_infinite=infinite)


def dates_from_days(days: Floats) -> NDArray[np.datetime64]:
    """Undo `Column.floats` for dates, to the ten microseconds that float64 days resolve."""
    return np.asarray(np.round(days * MICROSECONDS_A_DAY, -1).astype("datetime64[us]"))


def is_number(value: object) -> bool:
    if isinstance(value, str):
        return _NUMBER.fullmatch(value) is not None
    return hasattr(value, "__float__")


def mask_or_none(mask: Mask) -> Mask | None:
    return mask if mask.any() else None


def any_in_row(mask: Mask) -> Mask:
    return mask if mask.ndim == 1 else np.asarray(mask.any(axis=1))


def first_row(where: Mask) -> int:
    return int(np.argmax(any_in_row(where)))


def object_array(items: tuple[Any, ...]) -> NDArray[np.object_]:
    """A vector of the items, even if they are tuples."""
    return np.fromiter(items, dtype=object, count=len(items))


def spread_rows(length: int, count: int) -> Indices:
    """Up to `count` positions, spread by the golden ratio so that no cycle in the data aliases."""
    if length <= count:
        return np.arange(length)
    return (np.arange(count) * 0.6180339887498949 % 1 * length).astype(np.intp)


def brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def listing(values: tuple[Any, ...]) -> str:
    return ", ".join(map(brief, values[:12])) + (", ..." if len(values) > 12 else "")


def _blank(floats: Floats, missing: Mask) -> Floats:
    floats[missing] = np.nan
    return floats


def _read_date(value: object) -> pd.Timestamp | None:
    is_iso = isinstance(value, str) and _ISO_DATE.fullmatch(value)
    if not (is_iso or hasattr(value, "toordinal")):
        return None
    try:
        return pd.Timestamp(value)
    except ValueError:
        return None


def zone_of(tz: datetime.tzinfo | None) -> Zone | None:
    if tz is None:
        return None
    name = getattr(tz, "key", None) or getattr(tz, "zone", None)  # zoneinfo's, or pytz's.
    path = getattr(tz, "_filename", "")  # dateutil's zones know only their file.
    if name or "zoneinfo/" in path:
        return str(name or path.rpartition("zoneinfo/")[2])
    offset = tz.utcoffset(None)
    if offset is None or offset % datetime.timedelta(minutes=1):
        return _usable(tz)
    return str(datetime.timezone(offset))


def _usable(tz: datetime.tzinfo) -> datetime.tzinfo:
    """pandas lets dates carry dateutil's `tzstr` or `tzrange`, but cannot tell their local time."""
    try:
        pd.DatetimeIndex(["2000-01-01"], tz="UTC").tz_convert(tz).tz_localize(None)
    except (AttributeError, TypeError, ValueError):
        raise DataError(
            f"pandas cannot tell the local time in the zone {tz!r}. Convert the dates to a named "
            "zone, as in .dt.tz_convert('America/New_York')."
        ) from None
    return tz


def in_zone(dates: Any, zone: Zone | None) -> pd.Index:
    """Dates in UTC as the clocks of a zone show them. Without a zone they stay as they are."""
    index = pd.Index(dates)
    return index if zone is None else index.tz_localize("UTC").tz_convert(zone)


def in_days(options: Mapping[str, Any], kinds: Sequence[str]) -> dict[str, Any]:
    """A smooth's options with each duration as days, the unit of dates and durations.

    `kinds` are those of the predictors' columns. An option may hold a value for each predictor.
    """

    def convert(name: str, value: Any, own: Sequence[str]) -> Any:
        if isinstance(value, tuple) and len(value) == len(own) > 1:
            return tuple(convert(name, each, [kind]) for each, kind in zip(value, own, strict=True))
        if not isinstance(value, datetime.timedelta | np.timedelta64):
            return value
        if not {"date", "duration"}.issuperset(own):
            raise FormulaError(
                f"{name} is a duration, but the predictor holds plain numbers, whose unit is not "
                f"known. Give {name} as a number in that unit."
            )
        try:
            return pd.Timedelta(value) / pd.Timedelta(days=1)
        except ValueError:
            raise FormulaError(f"{name} has no fixed length. Give it in days.") from None

    return {name: convert(name, value, kinds) for name, value in options.items()}
