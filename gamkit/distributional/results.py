"""What a user holds after fitting a `Distribution`."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats, Matrix
from gamkit.distributional.prediction import DistributionPrediction, covariances
from gamkit.errors import GamError, require_choice
from gamkit.families import Conditional
from gamkit.formula import Design
from gamkit.grid.threads import threads
from gamkit.inference import prediction
from gamkit.inference.fitted import Precomputed
from gamkit.inference.lazy import LazyRows
from gamkit.inference.methods import Terms
from gamkit.inference.submodel import Submodel
from gamkit.results import GAMResults


class DistributionResults(GAMResults):
    """A fit with several linear predictors, or with constant parameters beside its one.

    Predictions, residuals and measures of fit are of the whole model. Coefficients, terms and
    effects are the first predictor's, and `predictors` has those of each.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age)", datasets.load_nhefs(), scale="~ sex")
    >>> fit.predictors["scale"].params.round(2)
    Intercept      1.70
    sex[T.male]   -0.27
    dtype: float64
    """

    def __init__(self, parts: Sequence[GAMResults]) -> None:
        first = parts[0]
        super().__init__(first._model, first._derived, first._training, first._n_jobs)
        assert isinstance(first._model.family, Conditional)
        self._parts, self._family = list(parts), first._model.family
        if (design := self._training) is not None:
            rows = replace(design.rows, response=self._family.observed(design.rows.y))
            self._training = replace(design, rows=rows)
        self._classes = list(self._family.distribution.classes)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._parts,)

    @property
    def predictors(self) -> dict[Any, GAMResults]:
        return dict(zip(self._family.predictors, self._parts, strict=True))

    @property
    def extra_params(self) -> pd.DataFrame:
        """The constant parameters, such as a precision or cut points: `estimate`, `se` and limits.

        The 95% limits are symmetric on the link's scale. An estimate at its limit has no error.
        """
        return self._extra_params(0.05)

    def _extra_params(self, alpha: float) -> pd.DataFrame:
        family, loadings = self._family, self._derived.analysis.constants
        assert loadings is not None
        margins, records = prediction.critical_value(alpha, math.inf) * np.array([0, -1, 1]), {}
        for k, se in zip(family.constant, np.linalg.norm(loadings, axis=1), strict=True):
            link, level, se = family.linked.links[k], family.levels[k], se or math.nan
            with np.errstate(all="ignore"):
                estimate, *limits = link.inverse(level + np.where(margins, margins * se, 0))
            error = se * float(link.inverse_deriv(np.array(level)))
            records[family.distribution.parameters[k].title] = [estimate, error, *limits]
        columns = ["estimate", "se", "lower", "upper"]
        return pd.DataFrame(list(records.values()), list(records), columns, float)

    # The training rows

    def _design(self, data: Any) -> Design:
        return self._parts[0]._design(data)

    def _per_row(self, kind: str) -> Any:
        values = self._parts[0]._per_row("expected" if kind == "fitted" else kind)
        return values if values.ndim == 1 else values.rename(columns=dict(enumerate(self._classes)))

    def _lazy_rows(self, data: Any) -> LazyRows | None:
        found = [part._lazy_rows(data) for part in self._parts]
        if not (lazy := [each for each in found if each is not None]):
            return None
        kind, makers = type(self), [each.results for each in lazy]
        columns = {name for each in lazy for name in each.columns}
        return LazyRows(
            lazy[0].frame, columns, lambda frame: kind([make(frame) for make in makers])
        )

    # Prediction

    def _shared_out(self, names: Iterable[Any]) -> list[list[Any]]:
        """Which of the named terms each predictor has. Every name must be in at least one."""
        shares: list[list[Any]] = [[] for _ in self._parts]
        for name in names:
            errors = []
            for part, share in zip(self._parts, shares, strict=True):
                try:
                    part._submodel([name])
                    share.append(name)
                except GamError as error:
                    errors.append(error)
            if len(errors) == len(shares):
                raise errors[0]
        return shares

    def _submodels(self, exclude: Terms) -> list[Submodel]:
        shares = self._shared_out(_listed(exclude))
        return [part._submodel(own or None) for part, own in zip(self._parts, shares, strict=True)]

    def _designs(self, submodels: Sequence[Submodel], data: Any) -> list[Design]:
        """Classes share one formula, which is evaluated once."""
        designs: list[Design] = []
        for part, submodel in zip(self._parts, submodels, strict=True):
            is_same = designs and not self._family.formulas
            designs.append(designs[0] if is_same else part._design_for(submodel, data))
        return designs

    def _etas(
        self, submodels: Sequence[Submodel], designs: Sequence[Design], extrapolate: str
    ) -> list[Any]:
        """Every parameter on its link's scale, for all input rows."""
        with threads(self._n_jobs):
            etas = [
                design.expand(prediction.linear_predictor(each.model, design.rows, extrapolate))
                for each, design in zip(submodels, designs, strict=True)
            ]
        return self._family.all_etas(etas)

    @property
    def _has_own_mean(self) -> bool:
        """Whether the mean is other than the first parameter."""
        return self._family.distribution.has_own_mean

    def predict(
        self,
        data: Any = None,
        which: str = "mean",
        extrapolate: str = "linear",
        exclude: Terms = None,
    ) -> Any:
        """As in `GAMResults`. For classes, the mean is a column of probabilities for each."""
        require_choice("which", which, ("mean", "linear", "terms"))
        submodels = self._submodels(exclude)
        if which != "mean" or not self._has_own_mean:
            return self._parts[0].predict(data, which, extrapolate, sorted(submodels[0].excluded))
        if lazy := self._lazy_rows(data):
            return lazy.predict(data is not None, which, extrapolate, _listed(exclude))
        designs = self._designs(submodels, data)
        mean = self._family.linked.mean(self._etas(submodels, designs, extrapolate))
        if self._classes:
            return pd.DataFrame(mean, designs[0].index, self._classes)
        return pd.Series(mean, designs[0].index)

    def get_prediction(
        self,
        data: Any = None,
        which: str = "mean",
        extrapolate: str = "linear",
        weights: Any = None,
        exclude: Terms = None,
    ) -> Any:
        """As in `GAMResults`. The limits for an observation follow the fitted spread."""
        require_choice("which", which, ("mean", "linear"))
        submodels = self._submodels(exclude)
        if which == "linear" and not self._family.has_predictor_per_class:
            excluded = sorted(submodels[0].excluded)
            return self._parts[0].get_prediction(data, which, extrapolate, weights, excluded)
        if lazy := self._lazy_rows(data):
            is_new = data is not None
            return lazy.get_prediction(is_new, which, extrapolate, weights, _listed(exclude))
        designs = self._designs(submodels, data)
        etas = self._etas(submodels, designs, extrapolate)
        with threads(self._n_jobs):
            covariance = covariances(submodels, designs, hold=extrapolate == "constant")
        prior = self._prior_weights(designs[0], data, weights)
        return DistributionPrediction(
            designs[0].index, self._family, etas, covariance, prior, which == "linear"
        )

    def _quantiles(
        self, data: Any, q: Floats, extrapolate: str, weights: Any, exclude: Terms
    ) -> pd.DataFrame:
        submodels = self._submodels(exclude)
        designs = self._designs(submodels, data)
        etas, index = self._etas(submodels, designs, extrapolate), designs[0].index
        prior = self._prior_weights(designs[0], data, weights)
        values = self._family.linked.weighted(etas, prior)[0]
        with np.errstate(all="ignore"):
            columns = [self._family.distribution.ppf(each, *values) for each in q]
        return self._as_responses(np.column_stack(columns), index)

    def _as_responses(self, values: Matrix, index: pd.Index) -> pd.DataFrame:
        if not self._classes:
            return pd.DataFrame(values, index, copy=False)
        labels = pd.Series([*self._classes, None], dtype=object).to_numpy()
        return pd.DataFrame(
            labels[np.nan_to_num(values, nan=-1).astype(np.intp)], index
        ).infer_objects()

    def _draws(
        self, data: Any, n: int, which: str, exclude: Terms, seed: int, weights: Any
    ) -> pd.DataFrame:
        from gamkit.inference.draws import Streams, linear_draws

        submodels, family, streams = self._submodels(exclude), self._family, Streams(seed)
        if (
            which != "response"
            and not self._family.has_predictor_per_class
            and (which == "linear" or not self._has_own_mean)
        ):
            return self._parts[0].draws(data, n, which, sorted(submodels[0].excluded), seed)
        designs, constants = self._designs(submodels, data), self._derived.analysis.constants
        assert constants is not None
        with threads(self._n_jobs):
            drawn = [
                design.expand(linear_draws(each, design, n, Streams(seed, k)))
                for k, (each, design) in enumerate(zip(submodels, designs, strict=True))
            ]
        etas, index = family.all_etas(drawn), designs[0].index
        errors = constants @ streams.shared(constants.shape[1], n)
        for k, error in zip(family.constant, errors, strict=True):
            etas[k] = np.clip(etas[k] + error, *family.linked.limits[k])
        if which == "response":
            prior = self._prior_weights(designs[0], data, weights)[:, None]
            shares = streams.noise().random((len(index), n))
            with np.errstate(all="ignore"):
                values = family.distribution.ppf(shares, *family.linked.weighted(etas, prior)[0])
            return self._as_responses(values, index)
        if not self._classes:
            return pd.DataFrame(family.linked.mean(etas), index)
        if which == "mean":
            drawn = list(np.moveaxis(family.linked.mean(etas), -1, 0))
        labels = self._classes if which == "mean" else family.predictors
        return pd.concat([pd.DataFrame(each, index) for each in drawn], axis=1, keys=labels)

    # Averages

    def _average(
        self, tabulate: Callable[..., pd.DataFrame], data: Any, weights: Any, exclude: Terms
    ) -> pd.DataFrame:
        """For classes, the rows of each in turn, with its label in the column `class`."""
        from gamkit.distributional.averages import JointSummation, outline

        parts = self._submodels(exclude)
        if not self._has_own_mean:
            return self._parts[0]._average(tabulate, data, weights, sorted(parts[0].excluded))

        def summer(number: int | None, asked: Any) -> Any:
            own = asked.submodel, asked.settings, asked.slope_of, asked.by
            return self._sum(data, weights, JointSummation(*own, parts=parts, number=number))

        if not self._classes:
            return tabulate(outline(parts), functools.partial(summer, None))
        numbers = range(len(self._classes))
        tables = [tabulate(outline(parts), functools.partial(summer, k)) for k in numbers]
        return stacked(tables, self._classes)

    def _population(self, data: Any, weights: Any, columns: Sequence[str]) -> Any:
        population = self._parts[0]._population(data, weights, columns)
        if data is not None:
            return population
        known = {k: v for part in self._parts for k, v in part._design(None).columns.items()}
        return replace(population, columns=known)

    # Reports

    def summary(self, alpha: float = 0.05) -> Any:
        from gamkit.report.predictors import summarise_predictors

        parts = [(part, part._model) for part in self._parts]
        return summarise_predictors(parts, self._extra_params(alpha), alpha)

    def _plotted(self, terms: Any, which: str) -> list[tuple[GAMResults, Any]]:
        if which == "mean" and self._has_own_mean:
            from gamkit.distributional.mean_plots import mean_views

            return mean_views(self, self._plotted(terms, "linear"), self._classes)
        if terms is None:
            drawn: list[tuple[GAMResults, Any]] = [
                (part, None) for part in self._parts if part._model.spec.terms
            ]
            return drawn or [(self._parts[0], None)]
        shares = zip(self._parts, self._shared_out(_listed(terms)), strict=True)
        return [(part, own) for part, own in shares if own] or [(self._parts[0], terms)]

    def save(self, path: str | os.PathLike[str], *, keep_noise: bool | None = None) -> None:
        from gamkit.io import write_archive

        first, *others = ((part._model, Precomputed.of(part._derived)) for part in self._parts)
        write_archive(path, *first, others=others, keep_noise=keep_noise)


def _listed(terms: Any) -> list[Any]:
    if terms is None:
        return []
    return list(terms) if isinstance(terms, Iterable) and not isinstance(terms, str) else [terms]


def stacked(tables: Sequence[pd.DataFrame], labels: Sequence[Any]) -> pd.DataFrame:
    """One table, whose first column says which class each row is about."""
    table = pd.concat(tables, keys=labels).rename(columns={"class": "class_"})
    return table.droplevel(1).rename_axis("class").reset_index()
