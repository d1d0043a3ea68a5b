"""Results whose per-row values are lazy: each partition is handed to ordinary results."""

from __future__ import annotations

import numbers
from functools import cached_property
from typing import Any

import pandas as pd

from gamkit.errors import GamError
from gamkit.formula import Design
from gamkit.inference.fitted import Derived, FittedModel
from gamkit.inference.prediction import PredictionResults
from gamkit.partitioned.frames import is_dask_frame, is_dask_series
from gamkit.partitioned.lazy import LazyPrediction, LazyRows
from gamkit.partitioned.source import Source
from gamkit.results import GAMResults

_ROWS_TO_PLOT = 20_000


class PartitionedResults(GAMResults):
    """A model fitted to a Dask frame.

    Fitted values, residuals and predictions for a Dask frame are Dask collections. Plots of
    residuals show a sample of about 20,000 rows.
    """

    def __init__(self, model: FittedModel, derived: Derived, source: Source | None = None) -> None:
        super().__init__(model, derived)
        self._source = source

    def __reduce__(self) -> tuple[Any, ...]:
        """The frame stays behind: it may hold all the rows, or refer to a cluster's memory."""
        return type(self), (self._model, self._derived)

    def __deepcopy__(self, memo: dict[int, Any]) -> PartitionedResults:
        return type(self)(self._model, self._derived, self._source)

    def predict(self, data: Any = None, which: str = "mean", extrapolate: str = "linear") -> Any:
        """As `GAMResults.predict`, but lazy for a Dask frame and for the training data."""
        if not (data is None or is_dask_frame(data)):
            return super().predict(data, which, extrapolate)
        is_new = data is not None
        return self._rows(data).apply(
            lambda fit, frame: fit.predict(frame if is_new else None, which, extrapolate)
        )

    def get_prediction(
        self,
        data: Any = None,
        which: str = "mean",
        extrapolate: str = "linear",
        weights: Any = None,
    ) -> Any:
        """As `GAMResults.get_prediction`, but lazy for a Dask frame and for the training data.

        `weights` is then one number or a Dask Series.
        """
        if not (data is None or is_dask_frame(data)):
            return super().get_prediction(data, which, extrapolate, weights)
        rows, column, is_new = self._rows(data), None, data is not None
        if is_dask_series(weights):
            (rows, column), weights = rows.weighted(weights), None
        elif not (weights is None or isinstance(weights, numbers.Real)):
            raise GamError("With a Dask frame, weights must be one number or a Dask Series.")

        def predict(fit: GAMResults, frame: pd.DataFrame) -> PredictionResults:
            own = weights if column is None else frame[column]
            return fit.get_prediction(frame if is_new else None, which, extrapolate, own)

        return LazyPrediction(rows, predict)

    def _per_row(self, kind: str) -> Any:
        return self._rows(None).apply(lambda fit, _: fit._per_row(kind))

    def _design(self, data: Any) -> Design:
        """Only the plots still ask for the training rows themselves."""
        return self._sample if data is None else super()._design(data)

    @cached_property
    def _sample(self) -> Design:
        return self._required_source().sample(_ROWS_TO_PLOT / self.nobs)

    def _rows(self, data: Any) -> LazyRows:
        model, derived = self._model, self._derived
        if data is not None:
            return LazyRows(
                data, model.spec.variables, lambda _: GAMResults(model, derived, None, 1)
            )
        source = self._required_source()
        return LazyRows(
            source.frame,
            source.columns,
            lambda frame: GAMResults(model, derived, model.spec.training_design(frame), 1),
        )

    def _required_source(self) -> Source:
        if self._source is None:
            raise GamError("A pickled fit does not keep its Dask frame. Pass some data.")
        return self._source
