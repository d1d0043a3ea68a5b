"""A fitted model with some of its terms left out."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gamkit.errors import GamError
from gamkit.formula import Design, ModelSpec
from gamkit.formula.expressions import Expression, Input
from gamkit.inference.effects import all_effects
from gamkit.inference.fitted import Derived, FittedModel
from gamkit.inference.lookup import find_effect, same_text
from gamkit.inference.population import Population, expressions
from gamkit.inference.posterior import Posterior
from gamkit.terms.functions import AdditivePredictor


@dataclass(frozen=True)
class Submodel:
    """The other terms keep their estimates and their errors: nothing is refitted."""

    whole: FittedModel
    derived: Derived
    excluded: frozenset[str] = frozenset()
    """The labels of terms and offsets, and perhaps "Intercept"."""

    @classmethod
    def of(cls, model: FittedModel, derived: Derived, exclude: Any) -> Submodel:
        """`exclude` is as in `GAMResults.predict`."""
        if exclude is None:
            return cls(model, derived)
        names = [exclude] if isinstance(exclude, str) else exclude
        if not isinstance(names, Iterable):
            raise GamError(f'exclude must be a term, a list of terms or "random", not {exclude!r}.')
        effects, labels = all_effects(model, derived), set()
        others = (*model.spec.offset_labels, *["Intercept"] * model.spec.has_intercept)
        for name in names:
            if found := [each for each in others if same_text(each, str(name))]:
                labels.update(found)
            elif name == "random" and name not in model.spec.term_labels:
                labels.update(effect.label for effect in effects if effect.is_random)
            else:
                labels.add(find_effect(effects, name).label)
        # Noise that was added for a column goes with the last of the terms that read it.
        reads = {
            term.label: {name for each in term.variables for name in each.predictor.variables}
            for term in model.spec.terms
        }
        needed = {name for k in reads.keys() - labels - model.added.keys() for name in reads[k]}
        dropped = {name for k in labels & reads.keys() for name in reads[k]} - needed
        orphans = (label for label in model.added if reads[label] & dropped)
        return cls(model, derived, frozenset([*labels, *orphans]))

    def split(self, columns: Collection[str]) -> tuple[Submodel, Submodel]:
        """The terms that read any of `columns`, and the rest."""
        spec = self.spec
        variables = {term.label: term.variables for term in spec.terms}
        variables |= {label: (variable,) for label, variable in spec.offsets.items()}
        readers = {
            label
            for label, own in variables.items()
            if any(name in columns for each in own for name in each.predictor.variables)
        }
        rest = {"Intercept", *variables} - readers
        # Noise along those columns is no effect of theirs, and is held at its mean of zero.
        rest |= {term.label for term in spec.smooth_terms if term.is_noise}
        return (
            replace(self, excluded=self.excluded | rest),
            replace(self, excluded=self.excluded | readers),
        )

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    @cached_property
    def model(self) -> FittedModel:
        whole, excluded = self.whole, self.excluded
        if not excluded:
            return whole
        spec = replace(
            whole.spec,
            has_intercept=whole.spec.has_intercept and "Intercept" not in excluded,
            terms=tuple(term for term in whole.spec.terms if term.label not in excluded),
            offsets={k: each for k, each in whole.spec.offsets.items() if k not in excluded},
        )
        functions = self._kept(whole.predictor.smooths)
        predictor = AdditivePredictor(spec.layout, whole.predictor.params, functions)
        return replace(whole, spec=spec, predictor=predictor, smooths=self._kept(whole.smooths))

    @cached_property
    def expressions(self) -> list[Expression]:
        return expressions(self.spec)

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """Each column that is read, as it was in training."""
        return {each.column: each for e in self.expressions for each in e.inputs.values()}

    @cached_property
    def posterior(self) -> Posterior:
        whole = self.derived.analysis.posterior
        return replace(whole, smooths=self._kept(whole.smooths)) if self.excluded else whole

    def restrict(self, training: Design) -> Design:
        """The design of the same rows, from that of the whole model."""
        if not self.excluded:
            return training
        rows = Population.of_training(training).design(self.spec).rows
        return replace(training, rows=replace(rows, weights=training.rows.weights))

    def _kept(self, by_smooth: Sequence[Any]) -> tuple[Any, ...]:
        pairs = zip(self.whole.spec.smooth_terms, by_smooth, strict=True)
        return tuple(each for term, each in pairs if term.label not in self.excluded)
