"""The noise terms that one fit added, to be given to the models that are compared with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gamkit.arrays import Indices
from gamkit.formula import Design, ModelSpec, SmoothTerm
from gamkit.formula.columns import Column
from gamkit.inference.fitted import FittedModel
from gamkit.noise.repeats import first_occurrences
from gamkit.terms.rows import SmoothColumns


@dataclass(frozen=True)
class SharedNoise:
    terms: dict[str, tuple[SmoothTerm, SmoothColumns]]
    gains: dict[str, float]
    columns: dict[str, Column]
    counted: Indices | None
    """The rows that are not copies of others, if any are."""

    @classmethod
    def of(cls, fits: Sequence[tuple[FittedModel, Design]]) -> SharedNoise:
        """All that was added to any of these fits."""
        terms, gains, columns, counted = {}, {}, dict[str, Column](), None
        for model, design in fits:
            for term, own in zip(model.spec.smooth_terms, design.rows.smooths, strict=True):
                if term.label in model.added:
                    terms[term.label], gains[term.label] = (term, own), model.added[term.label]
            columns |= design.columns
            if model.n_repeated and (counted is None or model.nobs > len(counted)):
                counted = first_occurrences(design.rows)
        return cls(terms, gains, columns, counted)

    def added_to(self, spec: ModelSpec, design: Design) -> tuple[ModelSpec, Design]:
        new = [both for label, both in self.terms.items() if label not in spec.term_labels]
        spec = replace(spec, terms=(*spec.terms, *(term for term, _ in new)))
        rows = replace(design.rows, smooths=(*design.rows.smooths, *(own for _, own in new)))
        columns = {name: (self.columns | design.columns)[name] for name in spec.variables}
        return spec, replace(design, rows=rows, columns=columns)
