"""Per-row values as Dask collections, aligned with the frame that they come from."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

from gamkit.errors import GamError
from gamkit.formula.partitioned import Shared, is_dask_series, narrowed, shared, with_weights
from gamkit.inference.prediction import PredictionResults

T = TypeVar("T")


@dataclass(frozen=True)
class LazyRows:
    frame: Any
    columns: Collection[str]
    """The columns that are read."""
    results: Callable[[pd.DataFrame], Any]
    """Gives the in-memory results for one partition."""

    def predict(self, is_new: bool, which: str, extrapolate: str, exclude: list[str]) -> Any:
        """Lazy predictions: for new rows if `is_new`, and otherwise for the training rows."""
        return self.apply(
            lambda fit, frame: fit.predict(frame if is_new else None, which, extrapolate, exclude)
        )

    def get_prediction(
        self, is_new: bool, which: str, extrapolate: str, weights: Any, exclude: list[str]
    ) -> LazyPrediction:
        rows, column = self.weights_as_column(weights)
        weights = weights if column is None else None

        def predict(fit: Any, frame: pd.DataFrame) -> Any:
            own = weights if column is None else frame[column]
            return fit.get_prediction(frame if is_new else None, which, extrapolate, own, exclude)

        return LazyPrediction(rows, predict)

    def weights_as_column(self, weights: Any) -> tuple[LazyRows, str | None]:
        """These rows with the weights as a column, and its name; `None` if they are all alike."""
        if weights is None or isinstance(weights, numbers.Real):
            return self, None
        if isinstance(weights, str) and weights in self.frame.columns:
            weights = self.frame[weights]
        if not is_dask_series(weights):
            raise GamError(
                "With a Dask frame, weights must be one number or a Dask Series, or name a column."
            )
        frame, name = with_weights(self.frame, weights)
        return LazyRows(frame, {*self.columns, name}, self.results), name

    def apply(self, function: Callable[[Any, pd.DataFrame], Any]) -> Any:
        """Apply a function lazily to each partition.

        It is first run on no rows, which gives the result's shape and raises any error at once.
        """
        results = self.results

        def answer(partition: pd.DataFrame) -> Any:
            return function(results(partition), partition)

        meta = answer(self.frame._meta)
        return narrowed(self.frame, self.columns).map_partitions(_call, shared(answer), meta=meta)

    def total(self, function: Callable[[Any, pd.DataFrame], T]) -> T:
        """The sum of a function over the partitions, computed now."""
        from dask import delayed

        results = self.results
        answer = shared(lambda partition: function(results(partition), partition))
        partitions = narrowed(self.frame, self.columns).to_delayed()
        sums = [delayed(_call)(partition, answer) for partition in partitions]
        while len(sums) > 1:
            sums = [*sums[2:], sums[0] + sums[1]]
        total: T = sums[0].compute()
        return total


def labelled(values: Any, index: pd.Index) -> Any:
    """A series, or a frame of values that have several columns."""
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index)


def _call(partition: pd.DataFrame, function: Shared) -> Any:
    return function.value(partition)


class LazyPrediction:
    """`PredictionResults` whose values are Dask collections."""

    def __init__(
        self, rows: LazyRows, predict: Callable[[Any, pd.DataFrame], PredictionResults]
    ) -> None:
        self._rows, self._predict = rows, predict
        self.predicted_mean = self._read(lambda each: labelled(each.predicted_mean, each.index))
        self.se_mean = self._read(lambda each: labelled(each.se_mean, each.index))

    def __repr__(self) -> str:
        return "<Lazy predictions for a Dask frame; see summary_frame()>"

    def conf_int(self, alpha: float = 0.05, *, obs: bool = False) -> Any:
        """Limits for the mean or a new observation, in columns 0 and 1."""
        return self._read(lambda each: pd.DataFrame(each.conf_int(alpha, obs=obs), each.index))

    def summary_frame(self, alpha: float = 0.05) -> Any:
        """The mean, its standard error and limits, and limits for a new observation if defined."""
        return self._read(lambda each: each.summary_frame(alpha))

    def _read(self, reader: Callable[[PredictionResults], Any]) -> Any:
        predict = self._predict
        return self._rows.apply(lambda fit, partition: reader(predict(fit, partition)))
