"""The values that a formula may hold: levels, options and the constants in expressions."""

from __future__ import annotations

import datetime
import math
from typing import Annotated, Any, TypeAlias

import numpy as np
import pandas as pd

from gamkit.formula.columns import brief
from gamkit.io.container import Arrays, Damaged, require
from gamkit.io.records import needs_pickle


class _Constant:
    """A value as JSON has it, or else as an object whose one key names its type."""

    def write(self, value: Any, arrays: Arrays) -> Any:
        match value:
            case datetime.date() | np.datetime64():
                return {"date": pd.Timestamp(value).isoformat()}
            case datetime.timedelta() | np.timedelta64():
                return {"duration": pd.Timedelta(value).isoformat()}
            case np.generic():
                return self.write(value.item(), arrays)
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case list() | range():
                return [self.write(item, arrays) for item in value]
            case tuple():
                return {"tuple": self.write(list(value), arrays)}
            case np.ndarray() | pd.Series() | pd.Index():
                listed = self.write(value.tolist(), arrays)
                return {"array": listed} if value.dtype.kind in "fiu" else listed
            case pd.Interval():
                return {"interval": self.write([value.left, value.right, value.closed], arrays)}
        raise needs_pickle(f"an object of type {type(value).__name__}")

    def read(self, stored: Any, arrays: Arrays) -> Any:
        match stored:
            case None | bool() | int() | float() | str():
                return stored
            case list():
                return [self.read(item, arrays) for item in stored]
            case {"tuple": list(items)}:
                return tuple(self.read(items, arrays))
            case {"array": items}:
                return _numbers(self.read(items, arrays))
            case {"float": str(text)}:
                return float(text)
            case {"date": str(text)}:
                return pd.Timestamp(text)
            case {"duration": str(text)}:
                return pd.Timedelta(text)
            case {"interval": list(parts)}:
                return pd.Interval(*self.read(parts, arrays))
        raise Damaged(f"{brief(stored)} is of no known type")


def _numbers(items: Any) -> Any:
    """An array's numbers. Integers stay integers, as floats would merge identifiers above 2⁵³."""
    array = np.array(items)
    require(array.dtype.kind in "fiu", "an array in the formula does not hold numbers")
    return array


Constant: TypeAlias = Annotated[Any, _Constant()]
