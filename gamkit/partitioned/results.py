"""Results whose per-row values are lazy: each partition is handed to ordinary results."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import pandas as pd

from gamkit.errors import GamError
from gamkit.formula import Design
from gamkit.inference.fitted import Derived, FittedModel
from gamkit.inference.lazy import LazyRows, labelled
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
        """Pickle without the frame, which may hold all the rows or refer to a cluster's memory."""
        return type(self), (self._model, self._derived)

    def __deepcopy__(self, memo: dict[int, Any]) -> PartitionedResults:
        return type(self)(self._model, self._derived, self._source)

    def _per_row(self, kind: str) -> Any:
        """Labels that may repeat cannot show which rows were left out, so those stay, as NaN."""
        if self._required_source().has_rising_labels:
            return self._training_rows().apply(lambda fit, _: fit._per_row(kind))

        def padded(fit: GAMResults, _: pd.DataFrame) -> pd.Series:
            design = fit._design(None)
            return labelled(design.expand(fit._per_row(kind).to_numpy()), design.index)

        return self._training_rows().apply(padded)

    def _design(self, data: Any) -> Design:
        """The design of `data`, or else of a sample of the training rows, for plots."""
        return self._sample if data is None else super()._design(data)

    @cached_property
    def _sample(self) -> Design:
        return self._required_source().sample(_ROWS_TO_PLOT / self.nobs)

    def _lazy_rows(self, data: Any) -> LazyRows | None:
        return self._training_rows() if data is None else super()._lazy_rows(data)

    def _training_rows(self) -> LazyRows:
        model, derived = self._model, self._derived
        source = self._required_source()
        read = source.read
        return LazyRows(
            source.frame,
            source.columns,
            lambda frame: GAMResults(model, derived, read(frame), 1),
        )

    def _required_source(self) -> Source:
        if self._source is None:
            raise GamError("A pickled fit does not keep its Dask frame. Pass some data.")
        return self._source
