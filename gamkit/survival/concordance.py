"""Harrell's concordance, in n·log n steps."""

from __future__ import annotations

import math

import numpy as np

from gamkit.arrays import Floats, Indices, OutFloats
from gamkit.families.risk_sets import RiskSets
from gamkit.grid.jit import compiled, inlined


def concordance(sets: RiskSets, eta: Floats) -> float:
    """The share of pairs, an event and a row that outlived it, in which the event has the higher η.

    Equal η count a half. Pairs lie within strata, and have the product of their rows' weights.
    """
    values, ranks = np.unique(eta, return_inverse=True)
    # BLAS can round the same row differently in different places, which must not break a tie.
    ranks = np.append(0, np.cumsum(np.diff(values) > 1e-13 * np.abs(values).max()))[ranks]
    entry = sets.starts[sets.follow_up.strata] if sets.entry is None else sets.entry
    # Going back in time, a row joins below its exit, and is taken away again below its entry.
    slots, changes = np.append(sets.exit, entry), np.append(sets.weights, -sets.weights)
    order = np.argsort(slots if sets.entry is not None or entry.any() else sets.exit)
    sums = np.zeros(2)
    events = sets.slots, ranks[sets.events], sets.weights[sets.events]
    tree = np.zeros(ranks.max() + 2)
    _count_pairs(slots[order], ranks[order % len(eta)], changes[order], *events, tree, sums)
    return float(sums[0] / sums[1]) if sums[1] > 0 else math.nan


@inlined
def _below(tree: Floats, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank &= rank - 1
    return total


@compiled
def _count_pairs(
    slots: Indices,
    ranks: Indices,
    changes: Floats,
    event_slots: Indices,
    event_ranks: Indices,
    event_weights: Floats,
    tree: OutFloats,
    sums: OutFloats,
) -> None:
    """`tree` is a binary indexed tree of the weight at risk, by rank."""
    position, at_risk = slots.size - 1, 0.0
    for event in range(event_slots.size - 1, -1, -1):
        while position >= 0 and slots[position] > event_slots[event]:
            node, change = ranks[position] + 1, changes[position]
            while node < tree.size:
                tree[node] += change
                node += node & -node
            position, at_risk = position - 1, at_risk + change
        rank = event_ranks[event]
        sums[0] += event_weights[event] * (_below(tree, rank) + _below(tree, rank + 1)) / 2
        sums[1] += event_weights[event] * at_risk
