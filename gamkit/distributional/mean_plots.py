"""What `plot(which="mean")` draws when the mean depends on several parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gamkit.distributional.averages import JointSummation, outline
from gamkit.families import Family
from gamkit.inference.population import Population
from gamkit.results import GAMResults


@dataclass(frozen=True)
class _Named(Family):
    """Only its link and the name of its mean are used."""

    title: str = ""

    def mean_name(self, response: str) -> str:
        return self.title


class _MeanOf(GAMResults):
    """One predictor's terms, along which the whole model's mean is averaged."""

    def __init__(self, whole: GAMResults, part: GAMResults, number: int | None, title: str) -> None:
        self._whole, self._number = whole, number
        self._parts = [each._submodel(None) for each in whole.predictors.values()]
        self._outline = outline(self._parts)
        family = _Named("binomial", self._outline.model.family.link, title=title)
        super().__init__(replace(part._model, family=family), part._derived, part._training)

    def _population(self, data: Any, weights: Any, columns: Sequence[str]) -> Population:
        spec = self._outline.spec
        return self._whole._population(data, weights, spec.variables).complete_cases(spec)

    def _summation(self, settings: Any) -> JointSummation:
        return JointSummation(self._outline, settings, parts=self._parts, number=self._number)


def mean_views(
    whole: GAMResults, plotted: Sequence[tuple[GAMResults, Any]], classes: Sequence[Any]
) -> list[tuple[GAMResults, Any]]:
    """For each class, or else for each predictor that reads columns which no earlier one does."""
    (first, terms), response = plotted[0], whole._model.spec.response_name
    if classes:
        titles = (f"Probability of {response} = {label}" for label in classes)
        return [(_MeanOf(whole, first, k, title), terms) for k, title in enumerate(titles)]
    views: list[tuple[GAMResults, Any]] = []
    seen: set[str] = set()
    for part, own in plotted:
        spec = part._model.spec
        if views:
            left = part._submodel(None).split(seen)[1].spec.term_labels
            own = [
                name for name in own or left if not part._submodel(name).excluded.isdisjoint(left)
            ]
        if own != []:
            views.append((_MeanOf(whole, part, None, f"Mean {response}"), own))
        seen |= set(spec.variables)
    return views
