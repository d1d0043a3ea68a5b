"""The axis of a cycle in dates: hours, weekdays or months, in place of dates in 1970."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.formula.columns import Zone, dates_from_days, in_zone

_YEAR = 365.2425
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True)
class Cycle:
    """One period, measured in days from a `start` that is itself in days since 1970."""

    period: float
    start: float
    ticks: dict[float, str]
    """Empty for a cycle that follows no calendar."""
    unit: str

    @classmethod
    def of(cls, period: float, zone: Zone | None, typical: float | None) -> Cycle:
        """The names are those of the cycle that holds the `typical` training date, if one is known.

        That matters under daylight saving, and for a period of 365 days, which slips in leap years.
        """
        day = 20_089.0 if typical is None else typical  # 1 January 2025.
        clock = in_zone(dates_from_days(np.array([day])), zone)[0].tz_localize(None)

        def last(start: pd.Timestamp) -> float:
            return float(day - (clock - start) / pd.Timedelta(days=1))

        midnight = clock.normalize()
        if period == 1:
            hours = {hour / 24: f"{hour:02}:00" for hour in range(0, 25, 6)}
            return cls(period, last(midnight), hours, "time of day")
        if period == 7:
            monday = last(midnight - pd.Timedelta(days=clock.day_of_week))
            return cls(period, monday, dict(enumerate((*_WEEKDAYS, "Mon"))), "day of the week")
        if abs(period - _YEAR) < (0.02 if typical is None else 1):
            firsts = pd.date_range(midnight.replace(month=1, day=1), periods=12, freq="MS")
            months = dict(zip(firsts.day_of_year - 1.0, _MONTHS, strict=True))
            return cls(period, last(firsts[0]), dict(list(months.items())[::2]), "time of year")
        return cls(period, 0.0, {}, f"days into a cycle of {period:g}")

    def position(self, days: Floats) -> Floats:
        # Rounding keeps a date at the very start from falling at the end.
        return np.asarray(np.round(days - self.start, 8) % self.period)
