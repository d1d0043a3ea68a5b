"""The noise terms that a formula's automatic curves could be confused with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from gamkit.arrays import Floats
from gamkit.formula import ModelSpec, SmoothTerm
from gamkit.formula.terms import Variable
from gamkit.terms.rows import Rows, SmoothColumns


class Place(NamedTuple):
    """A variable of the model, and where its values lie in `Rows`."""

    variable: Variable
    holder: Literal["x", "level", "factor"]
    position: int
    axis: int = 0

    @property
    def text(self) -> str:
        texts = [each.text for each in self.variable.expressions]
        return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"

    def read(self, rows: Rows) -> Floats:
        if self.holder == "x":
            return rows.smooths[self.position].x[self.axis]
        codes = (
            rows.factors[self.position]
            if self.holder == "factor"
            else rows.smooths[self.position].level
        )
        return np.asarray(codes, np.float64)


@dataclass(frozen=True)
class Proposal:
    kind: Literal["ar1", "tied"]
    places: tuple[Place, ...]
    """The term's predictors: for several series, their groups come before the times."""

    @property
    def term(self) -> SmoothTerm:
        texts = [place.text for place in self.places]
        inside = ", by=".join(texts[::-1]) if self.kind == "ar1" else ", ".join(texts)
        variables = tuple(place.variable for place in self.places)
        return SmoothTerm(f"{self.kind}({inside})", self.kind, {}, variables)

    def repeats(self, other: Proposal) -> bool:
        """Whether it would duplicate `other`, whose nodes are the same."""
        texts = [[place.text for place in each.places] for each in (self, other)]
        are_panels = self.kind == other.kind == "ar1" and len(texts[0]) == len(texts[1])
        return texts[0] == texts[1] or (are_panels and texts[0][-1] == texts[1][-1])

    def read(self, rows: Rows) -> SmoothColumns:
        return SmoothColumns(tuple(place.read(rows) for place in self.places))


def texts_of(term: SmoothTerm) -> set[str]:
    return {Place(variable, "x", 0).text for variable in term.arguments}


def smoothed_places(spec: ModelSpec, position: int) -> list[Place]:
    """A curve's predictors, but for those that the formula gives noise of their own."""
    taken = {text for term in spec.smooth_terms if term.is_noise for text in texts_of(term)}
    arguments = enumerate(spec.smooth_terms[position].arguments)
    places = (Place(variable, "x", position, axis) for axis, variable in arguments)
    return [place for place in places if place.text not in taken]


def groupings(spec: ModelSpec) -> list[Place]:
    """The model's factors, which could each tell several series apart; the coarsest first."""
    places = []
    for position, term in enumerate(spec.smooth_terms):
        places += [Place(each, "x", position, axis) for axis, each in enumerate(term.arguments)]
        places += [Place(term.by_variable, "level", position)] if term.by_variable else []
    factors = (term.variables for term in spec.parametric_terms if term.is_categorical)
    places += [Place(own[0], "factor", k) for k, own in enumerate(factors) if len(own) == 1]
    distinct = {place.text: place for place in places if place.variable.levels}
    return sorted(distinct.values(), key=lambda place: len(place.variable.levels or ()))
