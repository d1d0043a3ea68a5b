"""The engine's `Partitions`, on whichever Dask scheduler is active."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from gamkit.formula.dask_frames import Shared, shared
from gamkit.grid.partitions import InMemory, Partitions, add

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class OnDask(Partitions[T]):
    """Pieces that are made afresh from the frame's partitions in each pass.

    Nothing is kept between passes. So a worker's memory does not depend on the number of rows,
    and what a lost worker held can always be computed again.
    """

    partitions: Sequence[Any]
    """A delayed pandas frame for each piece."""
    on_pass: Callable[[], None]
    steps: tuple[Callable[[Any], Any], ...] = ()
    """The functions that lead from a frame to its piece."""

    def map(self, function: Callable[[T], R]) -> OnDask[R]:
        return OnDask(self.partitions, self.on_pass, (*self.steps, function))

    def total(self, function: Callable[[T], R], combine: Callable[[R, R], R] = add) -> R:
        """Make one pass, and combine neighbours in pairs on the workers.

        The tree is fixed, so rounding does not depend on the schedule. It is binary because the
        sums can be as large as a partition, and few should wait in memory at once.
        """
        from dask import config, delayed

        steps = shared((*self.steps, function))
        summarise, merge = delayed(_summarise, pure=False), delayed(combine, pure=False)
        sums = [summarise(partition, steps) for partition in self.partitions]
        while len(sums) > 1:
            merged = [merge(*pair) for pair in zip(sums[::2], sums[1::2], strict=False)]
            sums = merged + sums[2 * len(merged) :]
        # A surface's directions can pass the size at which Dask takes a graph to hold data.
        with config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            result: R = sums[0].compute()
        self.on_pass()
        return result

    def pooled(self, function: Callable[[InMemory[T]], R]) -> R:
        return self.total(lambda piece: function(InMemory([piece])))


def _summarise(piece: Any, steps: Shared) -> Any:
    for step in steps.value:
        piece = step(piece)
    return piece
