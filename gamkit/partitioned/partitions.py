"""The engine's `Partitions`, on whichever Dask scheduler is active."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeVar

from gamkit.formula import Design
from gamkit.formula.partitioned import Shared, shared
from gamkit.grid.partitions import InMemory, Partitions, add
from gamkit.grid.process import SharedSetting
from gamkit.partitioned.checksum import Checksum

T = TypeVar("T")
R = TypeVar("R")


def _allow_large_graphs() -> Any:
    """A surface's directions can pass the size at which Dask takes a graph to hold data."""
    from dask import config

    return config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})


_large_graphs = SharedSetting(_allow_large_graphs)


@dataclass(frozen=True)
class OnDask(Partitions[T]):
    """Pieces that are made afresh from the frame's partitions in each pass.

    Nothing is kept between passes. So a worker's memory does not depend on the number of rows,
    and what a lost worker held can always be computed again.
    """

    partitions: Sequence[Any]
    """A delayed pandas frame for each piece."""
    read: Callable[[Any], Design]
    on_pass: Callable[[Checksum], None]
    steps: tuple[Callable[[Any], Any], ...] = ()
    """The functions that lead from a frame's design to its piece."""

    def map(self, function: Callable[[T], R]) -> OnDask[R]:
        return OnDask(self.partitions, self.read, self.on_pass, (*self.steps, function))

    def total(self, function: Callable[[T], R], combine: Callable[[R, R], R] = add) -> R:
        """Make one pass, and combine neighbours in pairs on the workers.

        The tree is fixed, so rounding does not depend on the schedule. It is binary because the
        sums can be as large as a partition, and few should wait in memory at once.
        """
        from dask import delayed

        steps = shared((self.read, *self.steps, function))
        summarise = delayed(_summarise, pure=False)
        merge = delayed(partial(_merge, combine), pure=False)
        sums = [summarise(partition, steps) for partition in self.partitions]
        while len(sums) > 1:
            merged = [merge(*pair) for pair in zip(sums[::2], sums[1::2], strict=False)]
            sums = merged + sums[2 * len(merged) :]
        with _large_graphs.held():
            result: tuple[Checksum, R] = sums[0].compute()
        self.on_pass(result[0])
        return result[1]

    def pooled(self, function: Callable[[InMemory[T]], R]) -> R:
        return self.total(lambda piece: function(InMemory([piece])))

    def zipped(self, *others: OnDask[Any]) -> OnDask[tuple[Any, ...]]:
        step = partial(_branches, [each.steps for each in (self, *others)])
        return OnDask(self.partitions, self.read, self.on_pass, (step,))


def _branches(chains: Sequence[Sequence[Callable[[Any], Any]]], design: Design) -> tuple[Any, ...]:
    return tuple(reduce(lambda piece, step: step(piece), steps, design) for steps in chains)


def _summarise(frame: Any, steps: Shared) -> tuple[Checksum, Any]:
    read, *others = steps.value
    piece = read(frame)
    checksum = Checksum.of(piece)
    for step in others:
        piece = step(piece)
    return checksum, piece


def _merge(
    combine: Callable[[R, R], R], a: tuple[Checksum, R], b: tuple[Checksum, R]
) -> tuple[Checksum, R]:
    return a[0] + b[0], combine(a[1], b[1])
