"""Results with a linear predictor for each class but the reference."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gamkit.distributional.results import DistributionResults, stacked
from gamkit.errors import GamError
from gamkit.inference.methods import Terms
from gamkit.results import GAMResults


def results_of(parts: Sequence[GAMResults]) -> GAMResults:
    """The whole fit, from the results of its linear predictors."""
    is_by_class = parts[0]._model.family.has_predictor_per_class
    return (MultinomialResults if is_by_class else DistributionResults)(parts)


def _side_by_side(name: str) -> Any:
    def columns(self: MultinomialResults) -> pd.DataFrame:
        return pd.DataFrame({k: getattr(part, name) for k, part in self.predictors.items()})

    return property(columns, doc=f"`GAMResults.{name}`, with a column for each class.")


def _in_turn(method: Callable[..., Any], *, is_labelled: bool) -> Any:
    """The class is a level of the index if the rows are labelled, and otherwise a column."""

    @functools.wraps(method)
    def tables(self: MultinomialResults, *arguments: Any, **options: Any) -> pd.DataFrame:
        parts = self.predictors
        found = [method(part, *arguments, **options) for part in parts.values()]
        if is_labelled:
            return pd.concat(found, keys=list(parts), names=["class"])
        return stacked(found, list(parts))

    return tables


class MultinomialResults(DistributionResults):
    """Coefficients and effects are log odds against the reference, for each other class."""

    params = _side_by_side("params")
    bse = _side_by_side("bse")
    tvalues = _side_by_side("tvalues")
    pvalues = _side_by_side("pvalues")
    edf = _side_by_side("edf")
    conf_int = _in_turn(GAMResults.conf_int, is_labelled=True)
    smooth_table = _in_turn(GAMResults.smooth_table, is_labelled=True)
    term_tests = _in_turn(GAMResults.term_tests, is_labelled=True)
    concurvity = _in_turn(GAMResults.concurvity, is_labelled=True)
    level_table = _in_turn(GAMResults.level_table, is_labelled=True)
    partial_effect = _in_turn(GAMResults.partial_effect, is_labelled=False)
    effect_table = _in_turn(GAMResults.effect_table, is_labelled=False)
    variance_components = _in_turn(GAMResults.variance_components, is_labelled=False)
    rating_table = _in_turn(GAMResults.rating_table, is_labelled=False)

    def explain(self, data: Any = None, extrapolate: str = "linear") -> pd.DataFrame:
        """As in `GAMResults`, with the columns of each class's log odds in turn."""
        found = {k: part.explain(data, extrapolate) for k, part in self.predictors.items()}
        return pd.concat(found, axis=1)

    def importance(self) -> pd.DataFrame:
        """As in `GAMResults`, with a column for each class, and ranked by their mean."""
        table = pd.DataFrame({k: part.importance() for k, part in self.predictors.items()})
        return table.loc[table.mean(axis=1).sort_values(ascending=False).index]

    def plot_explanation(self, *arguments: Any, **options: Any) -> Any:
        raise GamError("Each class has its own explanation: draw that of one of fit.predictors.")

    @property
    def _unit(self) -> str:
        return f"{self._model.spec.response_name} (log odds, averaged over the classes)"

    @property
    def df_model(self) -> float:
        return self._model.df - self._model.has_constant * len(self._parts)

    def cov_params(self) -> pd.DataFrame:
        """Of all classes' coefficients."""
        constants = self._derived.analysis.constants
        assert constants is not None
        parts = [part._derived.analysis.posterior.params for part in self._parts]
        loadings = np.vstack([each[:, : constants.shape[1]] for each in parts])
        errors = self.bse.T.stack(future_stack=True)
        covariance = loadings @ loadings.T + 0 * np.outer(errors, errors)
        np.fill_diagonal(covariance, errors**2)
        return pd.DataFrame(covariance, errors.index, errors.index)

    def predict(
        self,
        data: Any = None,
        which: str = "mean",
        extrapolate: str = "linear",
        exclude: Terms = None,
    ) -> Any:
        """A column for each class: its probability, or for "linear" its log odds."""
        if which not in ("linear", "terms"):
            return super().predict(data, which, extrapolate, exclude)
        if lazy := self._lazy_rows(data):
            excluded = sorted(self._submodel(exclude).excluded)
            return lazy.predict(data is not None, which, extrapolate, excluded)
        parts = self.predictors
        found = [part.predict(data, which, extrapolate, exclude) for part in parts.values()]
        return pd.concat(found, axis=1, keys=list(parts))
