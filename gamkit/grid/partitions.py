"""Rows held in pieces, which a fit sees only through sums."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from gamkit.grid.threads import in_parallel

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
R = TypeVar("R")

_BATCHES = 8


def add(left: Any, right: Any) -> Any:
    """Add numbers or arrays, or lists, tuples or dicts of them."""
    if isinstance(left, list | tuple):
        sums = map(add, left, right)
        return type(left)(*sums) if hasattr(left, "_fields") else type(left)(sums)
    if isinstance(left, dict):
        return {key: add(value, right[key]) for key, value in left.items()}
    return left + right


def sum_in_parallel(function: Callable[[T], R], items: Sequence[T], most: int = _BATCHES) -> R:
    """The sum of `function` of each item, of which at `most` so many are held at a time."""

    def total(batch: Sequence[T]) -> R:
        return functools.reduce(add, map(function, batch))

    count = min(len(items), most, _BATCHES)
    batches = [items[first::count] for first in range(count)]
    return functools.reduce(add, in_parallel(total, batches))


class Partitions(Protocol[T_co]):
    """Pieces of the data, in this process or on other machines. A piece may have no rows."""

    def map(self, function: Callable[[T_co], R]) -> Partitions[R]:
        """Transform each piece where it lies."""

    def total(self, function: Callable[[T_co], R], combine: Callable[[R, R], R] = add) -> R:
        """Combine `function` of each piece, in a fixed order."""

    def pooled(self, function: Callable[[InMemory[Any]], R]) -> R:
        """Add up `function` of each group of pieces that lie in one process."""

    def zipped(self, *others: Any) -> Partitions[tuple[Any, ...]]:
        """Each piece with those of `others`, which were made from the same rows."""


@dataclass(frozen=True)
class InMemory(Partitions[T]):
    """Pieces in this process, each of which a thread can take."""

    pieces: Sequence[T]

    def map(self, function: Callable[[T], R]) -> InMemory[R]:
        return InMemory(in_parallel(function, self.pieces))

    def total(self, function: Callable[[T], R], combine: Callable[[R, R], R] = add) -> R:
        return functools.reduce(combine, in_parallel(function, self.pieces))

    def pooled(self, function: Callable[[InMemory[T]], R]) -> R:
        return function(self)

    def zipped(self, *others: InMemory[Any]) -> InMemory[tuple[Any, ...]]:
        return InMemory(list(zip(self.pieces, *(each.pieces for each in others), strict=True)))
