"""The arguments of `smooth`, read by the same rules as a model's columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamkit.errors import DataError
from gamkit.formula.columns import in_days
from gamkit.formula.design import Design, ModelSpec
from gamkit.formula.learning import learn
from gamkit.formula.limits import MAX_SMOOTH_PREDICTORS
from gamkit.formula.response import ResponseRange
from gamkit.formula.tables import is_sized
from gamkit.formula.terms import Predictor


@dataclass(frozen=True)
class ScatterReader:
    """What was learnt from a scatterplot about how to read new points."""

    spec: ModelSpec
    names: tuple[str, ...]
    """What the user calls each predictor, and then the response."""

    @classmethod
    def learn(
        cls,
        x: Any,
        y: Any,
        weights: Any,
        missing: str,
        binomial: bool,
        allowed: ResponseRange | None,
    ) -> tuple[ScatterReader, Design]:
        if missing == "level":
            raise DataError('missing="level" adds a term, so it is for gam() and not smooth().')
        columns = _columns(x)
        if not 1 <= len(columns) <= MAX_SMOOTH_PREDICTORS:
            raise DataError(
                f"x must have a row for each observation and 1 to {MAX_SMOOTH_PREDICTORS} columns, "
                f"but it has {len(columns):,} columns."
            )
        keys = ["x"] if len(columns) == 1 else [f"x{k + 1}" for k in range(len(columns))]
        data = dict(zip(keys, columns.values(), strict=True)) | {"y": y}
        for name, values in data.items():
            if isinstance(values, Mapping) or not is_sized(values):
                raise DataError(f"{name} must be a list, an array or a Series, not {values!r:.60}.")
        spec, design = learn(
            f"y ~ s({', '.join(keys)}) - 1",
            data,
            environment={},
            weights=weights,
            missing=missing,
            binomial=binomial,
            response_range=allowed,
        )
        return cls(spec, (*columns, _name(y, "y"))), design

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return self.spec.smooth_terms[0].predictors

    def in_days(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The smoother's options, with any duration in the predictors' unit."""
        kinds = [
            "date" if argument.is_date else source.kind
            for argument in self.spec.smooth_terms[0].arguments
            for source in argument.expressions[0].inputs.values()
        ]
        return in_days(options, kinds)

    def read(self, x: Any) -> Design:
        """New points. A frame's columns are matched by name if the predictors had those names."""
        count = len(self.predictors)
        columns = _columns(np.atleast_2d(x) if self.is_one_point(x) else x)
        if all(name in columns for name in self.names[:-1]):
            columns = {name: columns[name] for name in self.names[:-1]}
        if len(columns) != count:
            raise DataError(f"x must have {count} column(s), as in the fit, not {len(columns)}.")
        keys = (predictor.name for predictor in self.predictors)
        return self.spec.evaluate(dict(zip(keys, columns.values(), strict=True)))

    def is_one_point(self, x: Any) -> bool:
        if len(self.predictors) == 1:
            return not is_sized(x)
        return is_sized(x) and not hasattr(x, "columns") and _as_array(x).ndim == 1


def _columns(x: Any) -> dict[str, Any]:
    """The columns of a frame, a dict, a matrix or a vector, by name."""
    if isinstance(x, pd.DataFrame) and not x.columns.is_unique:
        raise DataError(f"The columns of x must have different names, not {list(x.columns)}.")
    if isinstance(x, Mapping | pd.DataFrame):
        return {str(label): values for label, values in x.items()}
    if hasattr(x, "columns"):
        return {label: x[label] for label in getattr(x, "column_names", x.columns)}
    if isinstance(x, list | tuple | np.ndarray) and (array := _as_array(x)).ndim > 1:
        if array.ndim > 2:
            raise DataError(f"x must have shape (n,) or (n, d), not {array.shape}.")
        return {f"x{k + 1}": column for k, column in enumerate(array.T)}
    return {_name(x, "x"): x}


def _as_array(x: Any) -> Any:
    try:
        return np.asanyarray(x)
    except ValueError:
        raise DataError("The rows of x must all have the same length.") from None


def _name(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return default if name is None or name == "" else str(name)
