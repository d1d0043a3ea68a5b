"""The vocabulary of the format: how a value is written, and how it is checked when it is read."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gamkit.archive.container import Arrays, Damaged, require
from gamkit.errors import GamError
from gamkit.formula.columns import brief


class Field(Protocol):
    def write(self, value: Any, arrays: Arrays) -> Any:
        """The value as JSON, with its arrays added to `arrays`."""

    def read(self, stored: Any, arrays: Arrays) -> Any:
        """Undo `write`, or raise `Damaged`."""


def needs_pickle(what: str) -> GamError:
    return GamError(f"This model cannot be saved as plain data, for it uses {what}. Use pickle.")


@dataclass(frozen=True)
class Plain:
    """Text, a whole number or a truth value."""

    kind: type
    allowed: Any = None
    """Any container, if only some values are valid."""

    def write(self, value: Any, arrays: Arrays) -> Any:
        return self.kind(value)

    def read(self, stored: Any, arrays: Arrays) -> Any:
        is_valid = type(stored) is self.kind and (self.allowed is None or stored in self.allowed)
        require(is_valid, f"{brief(stored)} is not a valid value")
        return stored


@dataclass(frozen=True)
class Number:
    """A float. JSON has none that is not finite, so those are "nan", "inf" and "-inf"."""

    valid: Callable[[float], bool] = math.isfinite

    def write(self, value: Any, arrays: Arrays) -> Any:
        return float(value) if math.isfinite(value) else str(float(value))

    def read(self, stored: Any, arrays: Arrays) -> float:
        is_number = type(stored) in (int, float) or stored in ("nan", "inf", "-inf")
        require(is_number and self.valid(float(stored)), f"{brief(stored)} is not a valid number")
        return float(stored)


class Array:
    """A finite array, named by its member of the archive.

    Each axis is a length, or a name that stands for one length throughout a record. The last may
    end in "?" if it can be absent. Only an axis whose name ends in "*" can be empty.
    """

    def __init__(
        self, *axes: int | str, dtype: str = "<f8", valid: Callable[[Any], Any] = np.isfinite
    ) -> None:
        self.axes, self.dtype, self.valid = axes, np.dtype(dtype), valid

    def write(self, value: Any, arrays: Arrays) -> str:
        return arrays.add(np.asarray(value, self.dtype, order="C"))

    def read(self, stored: Any, arrays: Arrays) -> Any:
        array = arrays[stored]
        require(array.dtype == self.dtype, f"{stored} holds {array.dtype}, not {self.dtype}")
        require(self.fits(array, {}), f"{stored} has the wrong shape, {array.shape}")
        is_valid = np.isfinite(array).all() and np.all(self.valid(array))
        require(is_valid, f"{stored} holds values that are not valid")
        return array

    def fits(self, array: Any, lengths: dict[str, int | None]) -> bool:
        """Whether the shape agrees with the `lengths` known so far, to which its own are added."""
        shape = list(array.shape)
        if len(shape) == len(self.axes) - 1 and str(self.axes[-1]).endswith("?"):
            shape.append(None)
        return len(shape) == len(self.axes) and all(
            length == (lengths.setdefault(axis, length) if isinstance(axis, str) else axis)
            and (length != 0 or str(axis).endswith("*"))
            for axis, length in zip(self.axes, shape, strict=True)
        )


@dataclass(frozen=True)
class Maybe:
    field: Field

    def write(self, value: Any, arrays: Arrays) -> Any:
        return None if value is None else self.field.write(value, arrays)

    def read(self, stored: Any, arrays: Arrays) -> Any:
        return None if stored is None else self.field.read(stored, arrays)


@dataclass(frozen=True)
class Many:
    """A tuple."""

    field: Field

    def write(self, value: Sequence[Any], arrays: Arrays) -> list[Any]:
        return [self.field.write(item, arrays) for item in value]

    def read(self, stored: Any, arrays: Arrays) -> tuple[Any, ...]:
        require(type(stored) is list, f"{brief(stored)} should be a list")
        return tuple(self.field.read(item, arrays) for item in stored)


class Record:
    """An object, stored under the names of its constructor's arguments."""

    def __init__(
        self,
        kind: Callable[..., Any],
        valid: Callable[[Any], Any] | None = None,
        /,
        **fields: Field,
    ) -> None:
        self.kind, self.valid, self.fields = kind, valid, fields

    def write(self, value: Any, arrays: Arrays) -> dict[str, Any]:
        return {
            name: each.write(getattr(value, name), arrays) for name, each in self.fields.items()
        }

    def read(self, stored: Any, arrays: Arrays) -> Any:
        problem = f"the record of {', '.join(self.fields)}"
        require(type(stored) is dict and stored.keys() == self.fields.keys(), f"{problem} is wrong")
        values = {name: each.read(stored[name], arrays) for name, each in self.fields.items()}
        lengths: dict[str, int | None] = {}
        for name, each in self.fields.items():
            if isinstance(each, Array):
                require(each.fits(values[name], lengths), f"{name} has the wrong shape")
        made = self.kind(**values)
        require(self.valid is None or self.valid(made), f"{problem} is not consistent")
        return made


class OneOf:
    """One of several records, told apart by a "type" that is the format's name for it."""

    def __init__(self, otherwise: str, records: Mapping[str, Record]) -> None:
        self.otherwise, self.records = otherwise, dict(records)

    def write(self, value: Any, arrays: Arrays) -> dict[str, Any]:
        for name, record in self.records.items():
            if type(value) is record.kind:
                return {"type": name} | record.write(value, arrays)
        raise needs_pickle(self.otherwise)

    def read(self, stored: Any, arrays: Arrays) -> Any:
        match stored:
            case {"type": str(name), **fields} if name in self.records:
                return self.records[name].read(fields, arrays)
        raise Damaged(f"{brief(stored)} is of no known type")


FLAG, TEXT, COUNT = Plain(bool), Plain(str), Plain(int, range(2**53))
FINITE, ANY_NUMBER = Number(), Number(lambda _: True)
POSITIVE = Number(lambda value: 0 < value < math.inf)
NOT_NEGATIVE = Number(lambda value: 0 <= value < math.inf)


def positive(values: Any) -> Any:
    return values > 0


def not_negative(values: Any) -> Any:
    return values >= 0


def ordered(values: Any) -> Any:
    return values[:-1] <= values[1:]


def increasing(values: Any) -> Any:
    return values[:-1] < values[1:]
