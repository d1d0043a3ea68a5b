"""How the schema is declared: each record is a msgspec struct that names the class it stands for.

msgspec checks the document against the structs. This module carries values between a record and the
attributes of the same names in its class. So a new attribute needs one line in its record, with a
default that older files take.
"""

from __future__ import annotations

import functools
import math
import types
from collections.abc import Callable
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    Protocol,
    TypeAlias,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import msgspec
import numpy as np

from gamkit.errors import GamError
from gamkit.io.container import Arrays, Damaged, require


class Record(msgspec.Struct, forbid_unknown_fields=True):
    """A record that is one of several alternatives has a `tag`, which is stored as its "type"."""

    stands_for: ClassVar[Any]

    @classmethod
    def overrides(cls, made: Any) -> dict[str, Any]:
        """The fields that are not simply attributes of the object."""
        return {}

    @classmethod
    def build(cls, **fields: Any) -> Any:
        """The object, from its fields once they have been read."""
        return cls.stands_for(**fields)

    @classmethod
    def is_consistent(cls, made: Any) -> Any:
        """Check what the types cannot express. Compiled loops check no bounds, and rely on this."""
        return True


class Codec(Protocol):
    """In `Annotated[T, codec]`, T is what the document holds and the codec converts it."""

    def write(self, value: Any, arrays: Arrays) -> Any: ...
    def read(self, stored: Any, arrays: Arrays) -> Any: ...


def dump(schema: Any, value: Any, arrays: Arrays) -> Any:
    """The value as JSON, with its arrays added to `arrays`."""
    origin, arguments = get_origin(schema), get_args(schema)
    if value is None or schema is Any or origin is Literal:
        return value
    if origin is Annotated:
        codec = _codec(schema)
        return codec.write(value, arrays) if codec else dump(arguments[0], value, arrays)
    if origin in (Union, types.UnionType):
        return dump(_alternative(arguments, value), value, arrays)
    if origin in (tuple, list):
        return [dump(arguments[0], item, arrays) for item in value]
    if origin is dict:
        return {key: dump(arguments[1], item, arrays) for key, item in value.items()}
    if not issubclass(schema, Record):
        # A float that is not finite is left for the check on reading, which names its place.
        return None if schema is float and not math.isfinite(value) else schema(value)
    tag, own = schema.__struct_config__.tag, schema.overrides(value)
    keys = schema.__struct_encode_fields__
    return ({"type": tag} if tag else {}) | {
        key: dump(field, own[name] if name in own else getattr(value, name), arrays)
        for key, (name, field) in zip(keys, _fields(schema).items(), strict=True)
    }


def load(schema: Any, stored: Any, arrays: Arrays) -> Any:
    """Undo `dump`, or raise a `GamError`."""
    try:
        return _restore(schema, msgspec.convert(stored, schema), arrays)
    except GamError:
        raise
    except (msgspec.ValidationError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise Damaged(str(error)[:300]) from error


def _restore(schema: Any, value: Any, arrays: Arrays) -> Any:
    origin, arguments = get_origin(schema), get_args(schema)
    if origin is Annotated:
        codec = _codec(schema)
        return codec.read(value, arrays) if codec else _restore(arguments[0], value, arrays)
    if isinstance(value, Record):
        return _built(value, arrays)
    if origin in (Union, types.UnionType) and value is not None:
        return _restore(arguments[0], value, arrays)
    if origin in (tuple, list):
        return origin(_restore(arguments[0], item, arrays) for item in value)
    if origin is dict:
        return {key: _restore(arguments[1], item, arrays) for key, item in value.items()}
    return value


def _built(record: Record, arrays: Arrays) -> Any:
    values, lengths = {}, dict[str, int | None]()
    for name, field in _fields(type(record)).items():
        values[name] = _restore(field, getattr(record, name), arrays)
        if isinstance(array := _codec(field), Array):
            require(array.fits(values[name], lengths), f"{name} has the wrong shape")
    made = record.build(**values)
    require(record.is_consistent(made), f"the record of {', '.join(values)} is not consistent")
    return made


@functools.cache
def _fields(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record, include_extras=True)
    return {name: hints[name] for name in record.__struct_fields__}


def _codec(schema: Any) -> Codec | None:
    marks = getattr(schema, "__metadata__", ())
    return next((mark for mark in marks if not isinstance(mark, msgspec.Meta)), None)


def _alternative(alternatives: tuple[Any, ...], value: Any) -> Any:
    options = [each for each in alternatives if each is not types.NoneType]
    for option in options:
        if len(options) == 1 or type(value) is option.stands_for:
            return option
    raise needs_pickle("a smoother of your own")


def needs_pickle(what: str) -> GamError:
    return GamError(f"This model cannot be saved as plain data, for it uses {what}. Use pickle.")


class Array:
    """A finite array, stored as the name of its member of the archive.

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


class _AnyFloat:
    """JSON has no number that is not finite, so those are text."""

    def write(self, value: Any, arrays: Arrays) -> Any:
        return float(value) if math.isfinite(value) else str(float(value))

    def read(self, stored: Any, arrays: Arrays) -> float:
        return float(stored)


AnyFloat: TypeAlias = Annotated[float | Literal["nan", "inf", "-inf"], _AnyFloat()]
Positive: TypeAlias = Annotated[float, msgspec.Meta(gt=0)]
NotNegative: TypeAlias = Annotated[float, msgspec.Meta(ge=0)]
Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]


def positive(values: Any) -> Any:
    return values > 0


def not_negative(values: Any) -> Any:
    return values >= 0


def ordered(values: Any) -> Any:
    return values[:-1] <= values[1:]


def increasing(values: Any) -> Any:
    return values[:-1] < values[1:]
