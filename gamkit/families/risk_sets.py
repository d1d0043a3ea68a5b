"""Who is at risk at each event time, and sums over those risk sets.

The event times of all strata stand in one list, each stratum's followed by a slot for infinity. A
row is at risk from its `entry` slot and outlives every slot before its `exit`, so sums over risk
sets are running sums along the list, and nothing is sorted twice.

Efron's rule takes the d events of one time as d steps. At step j = 0, ..., d − 1 each of those rows
is still at risk to the extent 1 − j/d, and the step has their mean weight.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gamkit.arrays import Floats, Indices, Mask, Matrix, OutFloats, OutMatrix
from gamkit.grid.jit import compiled

_ROUNDING = 1e-10
"""Times closer than this share of their size are tied: 0.1 + 0.2 and 0.3 are one time."""


class FollowUp(NamedTuple):
    """Each row is observed over (start, stop] in its stratum, and then has an event or not."""

    event: Floats
    stop: Floats
    strata: Indices
    start: Floats | None = None

    @classmethod
    def of_columns(cls, y: Matrix) -> FollowUp:
        return cls(y[:, 0], y[:, 1], y[:, 2].astype(np.intp), y[:, 3] if y.shape[1] > 3 else None)

    @property
    def columns(self) -> Matrix:
        """The response as the engine carries it."""
        return np.array([each for each in self if each is not None], np.float64).T


@dataclass(frozen=True, eq=False)
class RiskSets:
    follow_up: FollowUp
    times: Floats
    """Of each slot."""
    starts: Indices
    """Each stratum's first slot, and then the number of slots."""
    entry: Indices | None
    """`None` if every row is at risk from the beginning."""
    exit: Indices
    events: Indices
    """The rows that end in an event, in the order of their slots: one for each step."""
    weights: Floats

    @classmethod
    def of(cls, follow_up: FollowUp, weights: Floats) -> RiskSets:
        (event, stop, strata, start), n = follow_up, len(weights)
        times = stop if start is None else np.concatenate([stop, start])
        n_strata = int(strata.max()) + 1
        times = np.append(times, np.full(n_strata, np.inf))
        strata = np.concatenate([strata] * (1 + (start is not None)) + [np.arange(n_strata)])
        order = np.argsort(times)
        if n_strata > 1:
            order = order[np.argsort(strata[order].astype(_small(n_strata)), kind="stable")]
        times = times[order]
        is_end = np.isinf(times)
        with np.errstate(invalid="ignore"):
            is_new = np.append(True, is_end[:-1] | is_later(times[1:], times[:-1]))
        ranks = np.cumsum(is_new) - 1
        ends_in_event = np.append(event > 0, np.zeros(len(times) - n, bool))[order]
        is_slot = np.zeros(ranks[-1] + 1, bool)
        is_slot[ranks[ends_in_event | is_end]] = True
        slots = np.empty(len(order), np.intp)
        slots[order] = np.cumsum(is_slot)[ranks] - ends_in_event
        return cls(
            follow_up,
            times[is_new][is_slot],
            np.append(0, slots[-n_strata:]),
            None if start is None else slots[n : 2 * n],
            slots[:n],
            order[ends_in_event],
            weights,
        )

    @cached_property
    def slots(self) -> Indices:
        """Of each step."""
        return self.exit[self.events]

    @cached_property
    def counts(self) -> Indices:
        """The events in each slot."""
        return np.bincount(self.slots, minlength=len(self.times))

    @cached_property
    def remaining(self) -> Floats:
        """At each step, the extent to which its time's events are still at risk."""
        left = np.cumsum(self.counts)[self.slots] - np.arange(len(self.slots))
        return np.asarray(left / self.counts[self.slots])

    @cached_property
    def step_weights(self) -> Floats:
        return self.tied_means(self.weights[self.events])

    @cached_property
    def observed(self) -> Floats:
        """Each row's events, times its weight."""
        return np.asarray(self.weights * self.follow_up.event)

    @cached_property
    def strata(self) -> Indices:
        """Of each slot."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def periods(self, most: int) -> Indices:
        """Each slot's period. A stratum has about `most` of equally many events, or one a time.

        A time with a period's worth of events stands alone, and so does the slot for infinity.
        """
        if most not in self._periods:
            counts = self.counts
            size = np.add.reduceat(counts, self.starts[:-1])[self.strata] // most + 1
            shares = running_sums(counts.astype(float), self.starts).astype(np.intp) // size
            is_alone = (counts >= size) | (counts == 0)
            is_new = is_alone[1:] | is_alone[:-1] | (shares[1:] != shares[:-1])
            self._periods[most] = np.append(0, np.cumsum(is_new))
        return self._periods[most]

    @cached_property
    def _periods(self) -> dict[int, Indices]:
        return {}

    def slots_after(self, stratum: int, times: Floats) -> Indices:
        """The first slot of a stratum that is later than each of the `times`."""
        first, stop = self.starts[stratum : stratum + 2]
        highest = times * (1 + _ROUNDING * np.sign(times))
        return np.asarray(first + np.searchsorted(self.times[first : stop - 1], highest, "right"))

    def by_slot(self, by_step: Floats) -> Floats:
        return np.bincount(self.slots, by_step, len(self.times))

    def tied_means(self, by_step: Floats) -> Floats:
        """For each step, the mean over the steps of its time."""
        return np.asarray(self.by_slot(by_step) / np.maximum(self.counts, 1))[self.slots]

    def outliving(self, values: Floats) -> Floats:
        """For each slot, the sum of the `values` of the rows at risk that have no event then."""
        leaving = np.bincount(self.exit, values, len(self.times))
        if self.entry is not None:
            leaving -= np.bincount(self.entry, values, len(self.times))
        return running_sums(leaving, self.starts, later=True)

    def at_risk(self, values: Floats) -> Floats:
        """For each step, the sum of the rows' `values` over its risk set."""
        sums, failing = np.empty(len(self.slots)), np.zeros(len(self.times))
        _at_risk(
            self.events, self.slots, self.remaining, values, self.outliving(values), failing, sums
        )
        return sums

    def accumulated(self, by_step: Floats) -> Floats:
        """For each row, the sum over the steps at which it is at risk: `at_risk` transposed."""
        before = running_sums(self.by_slot(by_step), self.starts)
        sums = before[self.exit] if self.entry is None else before[self.exit] - before[self.entry]
        self.add_own_time(by_step, sums)
        return sums

    def add_own_time(self, by_step: Floats, out: Floats) -> None:
        """To each row that fails, add the steps of its time, as far as it is at risk in them."""
        _add_own_time(
            self.events, self.slots, self.remaining, by_step, np.zeros(len(self.times)), out
        )


def is_later(times: Floats, others: Floats) -> Mask:
    return np.asarray(times - others > _ROUNDING * np.abs(others))


def _small(count: int) -> np.dtype[np.generic]:
    """NumPy sorts integers of up to 16 bits in linear time."""
    return np.min_scalar_type(count)


def running_sums(values: Floats, starts: Indices, *, later: bool = False) -> Floats:
    """For each entry along the first axis, the sum of the earlier, or `later`, ones of its run.

    Each run starts again from zero, so that a small stratum loses no digits to a large one.
    """
    columns = np.ascontiguousarray(values).reshape(len(values), values[:1].size)
    sums = np.zeros(columns.shape)
    _running_sums(columns, starts, later, sums)
    return sums.reshape(values.shape)


@compiled
def _running_sums(values: Matrix, starts: Indices, later: bool, sums: OutMatrix) -> None:
    for run in range(starts.size - 1):
        first, step = (starts[run + 1] - 1, -1) if later else (starts[run], 1)
        for count in range(starts[run + 1] - starts[run] - 1):
            row = first + step * count
            for column in range(values.shape[1]):
                sums[row + step, column] = sums[row, column] + values[row, column]


@compiled
def _at_risk(
    events: Indices,
    slots: Indices,
    remaining: Floats,
    values: Floats,
    outliving: Floats,
    failing: OutFloats,
    sums: OutFloats,
) -> None:
    for step in range(slots.size):
        failing[slots[step]] += values[events[step]]
    for step in range(slots.size):
        sums[step] = outliving[slots[step]] + remaining[step] * failing[slots[step]]


@compiled
def _add_own_time(
    events: Indices,
    slots: Indices,
    remaining: Floats,
    by_step: Floats,
    by_slot: OutFloats,
    out: OutFloats,
) -> None:
    for step in range(slots.size):
        by_slot[slots[step]] += remaining[step] * by_step[step]
    for step in range(slots.size):
        out[events[step]] += by_slot[slots[step]]
