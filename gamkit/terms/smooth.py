"""Smooth terms: values on a grid, with a component for each `by` level."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import GamError
from gamkit.grid.histogram import Histogram
from gamkit.grid.matrices import block_slices, hstack
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.trends import TrendFit
from gamkit.terms.base import Term
from gamkit.terms.functions import TermFunction


@dataclass(frozen=True, eq=False)
class Component:
    """One curve of a term."""

    label: str
    smoother: NodeSmoother
    nodes: Nodes
    cells: slice | Indices
    """Its place among the term's coefficients."""
    passes: int
    """The degree of the polynomials that pass through its smoother unchanged: 1, 0 or −1."""
    shrinks: bool
    """Whether its line is penalised too, so that the whole curve can vanish."""

    @property
    def places(self) -> Indices:
        """The `cells`, as numbers."""
        return np.r_[self.cells] if isinstance(self.cells, slice) else self.cells

    @property
    def degree(self) -> int:
        """The degree of its trend, which is the part fitted jointly with the parametric terms."""
        return int(self.passes == 1 and not self.shrinks)


@dataclass(frozen=True, eq=False)
class CurveTerm(Term):
    @cached_property
    def components(self) -> tuple[Component, ...]:
        return tuple(map(self._component, range(self.spec.n_curves)))

    @property
    def nodes(self) -> list[Nodes]:
        return [part.nodes for part in self.components]

    @cached_property
    def trends(self) -> Any:
        """A constant, an indicator of each level but the first, and each level's centred lines."""
        own = {
            part: TrendFit(part.nodes, self.prior[part.cells], part.degree).columns
            for part in self.components
        }
        indicators = self.side_by_side({part: own[part][:, :1] for part in self.components[1:]})
        lines = self.side_by_side({part: columns[:, 1:] for part, columns in own.items()})
        constant = np.zeros((self.size, 1))
        for part in self.components:
            constant[part.cells] = 1.0
        return hstack([constant, indicators, lines])

    def values_of(self, function: TermFunction) -> Floats:
        values = np.zeros(self.size)
        for level, part in enumerate(self.components):
            values[part.cells] = function.of_level(level, part.nodes.points)
        return values

    def side_by_side(self, columns: Mapping[Component, Matrix]) -> Any:
        """The `columns` of those of its components that have any, on the whole term.

        They make a SciPy array if the term `has_many_levels`.
        """
        own = [(part, columns[part]) for part in self.components if part in columns]
        if len(own) == len(self.components) == 1 and len(own[0][1]) == self.size:
            return own[0][1]
        spans = block_slices(values.shape[1] for _, values in own)
        shape = self.size, spans[-1].stop if own else 0
        if self.spec.has_many_levels and shape[1]:
            from scipy.sparse import csc_array

            rows = np.concatenate([np.tile(part.places, values.shape[1]) for part, values in own])
            entries = np.concatenate([values.ravel("F") for _, values in own])
            lengths = np.repeat(*np.transpose([values.shape for _, values in own]))
            starts = np.append(0, np.cumsum(lengths))
            return csc_array((entries, rows.astype(np.int32), starts.astype(np.int32)), shape)
        stacked = np.zeros(shape)
        for (part, values), span in zip(own, spans, strict=True):
            stacked[part.cells, span] = values
        return stacked

    def _component(self, level: int) -> Component:
        (nodes, cells), smoother = self._level_nodes(level), self.spec.smoother
        nodes = replace(
            nodes, is_guarded=self.is_guarded, period=smoother.cycle, warp=self.layout.warp
        )
        passes = smoother.reproduces(nodes)
        shrinks = self.select and passes == 1 and smoother.automatic
        return Component(self.spec.label, smoother, nodes, cells, passes, shrinks)

    def _level_nodes(self, level: int) -> tuple[Nodes, slice | Indices]:
        """A level keeps the stretch of the shared grid that its rows reach."""
        size = len(self.layout.grid.points)
        block = slice(level * size, (level + 1) * size)
        nodes = self.layout.nodes(self.counts[block])
        columns = nodes.points.reshape(size, -1).T
        weighted = self.prior[block] > 0
        if not weighted.any() or any(np.ptp(column[weighted]) == 0 for column in columns):
            where = f"at level {self.spec.levels[level]!r}" if self.spec.levels else "where by ≠ 0"
            raise GamError(f"The predictor does not vary {where}, so there is nothing to smooth.")
        if not self.spec.levels:
            return nodes, block
        occupied = np.flatnonzero(nodes.counts)
        marginals = tuple(_marginal(column[occupied], nodes.counts[occupied]) for column in columns)
        if nodes.axes is not None and len(columns) > 1:
            return Nodes(nodes.points, nodes.counts, nodes.exact, marginals, nodes.axes), block
        kept = occupied if nodes.exact else np.arange(occupied[0], occupied[-1] + 1)
        axes = None if nodes.axes is None else (nodes.points[kept],)
        own = Nodes(nodes.points[kept], nodes.counts[kept], nodes.exact, marginals, axes)
        return own, block.start + kept


def _marginal(coordinate: Floats, counts: Floats) -> Histogram:
    values, position = np.unique(coordinate, return_inverse=True)
    return Histogram(values, np.bincount(position, counts), complete=False)


def instability(terms: Sequence[Term]) -> str:
    """Advice for a fit that diverged, if any term's smoother is prone to that; otherwise empty."""
    labels = [term.spec.label for term in terms if term.spec.smoother.needs_even_weights]
    return ", ".join(labels) and (
        f"{', '.join(labels)} can be unstable where rows are sparse, above all with boundary=. "
        "Use kind='kernel', loess or a spline, or give a wider bandwidth."
    )
