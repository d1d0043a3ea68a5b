"""Several quantiles of one response, whose predictions never cross."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamkit.arrays import Matrix
from gamkit.errors import GamError, require_choice
from gamkit.formula import Predictor
from gamkit.formula.partitioned import is_dask_frame
from gamkit.inference.fitted import Precomputed
from gamkit.inference.methods import Terms
from gamkit.inference.prediction import PredictionResults
from gamkit.quantiles.results import QuantileResults, draw_shares, fitted_quantiles
from gamkit.results import GAMResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gamkit.report.panels import Panel

_SHARED = "formula nobs cov_type"
_SIDE_BY_SIDE = "params bse tvalues pvalues edf"
_NUMBERS = "deviance null_deviance df_model df_resid"
_STACKED = (
    "conf_int smooth_table term_tests concurvity variance_components partial_effect effect_table "
    "average_prediction average_effect importance"
)


class _NotOfTheSetError(GamError, AttributeError):
    """It is an AttributeError too, so that `hasattr` and tab completion work."""


class QuantileSet:
    """Several fitted quantiles, as `gam(..., family="quantile", quantile=[...])` returns them.

    Each is fitted on its own, and is in `predictors`. At every row their predictions are put in
    order, so they never cross. Sorting cannot take them further from the true quantiles.

    Coefficients and the like have a column for each quantile. Tables, such as `partial_effect` and
    `smooth_table`, are those of each quantile in turn, under the index level `quantile`.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age)", datasets.load_nhefs(), "quantile", quantile=[0.1, 0.9])
    >>> fit.predict({"age": [30, 50]}).round(1)
        0.1   0.9
    0  19.2  30.6
    1  19.8  31.0
    """

    def __init__(self, parts: Sequence[QuantileResults]) -> None:
        self.predictors = {part.quantile: part for part in parts}
        """Each quantile's own results, from the lowest."""

    def __repr__(self) -> str:
        return (
            f"<QuantileSet: {self.formula}, quantiles {list(self.predictors)}, {self.nobs:,} rows>"
        )

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *f"{_SHARED} {_SIDE_BY_SIDE} {_NUMBERS} {_STACKED}".split()]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "predictors" or not hasattr(QuantileResults, name):
            raise AttributeError(f"'QuantileSet' object has no attribute {name!r}")
        if name not in dir(self):
            raise _NotOfTheSetError(
                f"Each quantile has its own {name}, as in "
                f"fit.predictors[{next(iter(self.predictors))}].{name}."
            )
        each = {q: getattr(part, name) for q, part in self.predictors.items()}
        if name in _STACKED.split():
            return lambda *args, **options: pd.concat(
                {q: method(*args, **options) for q, method in each.items()}, names=["quantile"]
            )
        if name in _SHARED.split():
            return next(iter(each.values()))
        return pd.Series(each) if name in _NUMBERS.split() else pd.DataFrame(each)

    @property
    def converged(self) -> bool:
        return all(part.converged for part in self.predictors.values())

    @property
    def fittedvalues(self) -> pd.DataFrame:
        return self._in_order(lambda part: part.fittedvalues)

    def predict(
        self,
        data: Any = None,
        which: str = "mean",
        extrapolate: str = "linear",
        exclude: Terms = None,
    ) -> pd.DataFrame:
        """A column for each quantile, in order at every row. The rest is as in `GAMResults`."""
        require_choice("which", which, ("mean", "linear"))
        _require_memory(data)
        return self._in_order(lambda part: part.predict(data, which, extrapolate, exclude))

    def predict_quantiles(
        self, data: Any = None, q: Any = None, extrapolate: str = "linear", exclude: Terms = None
    ) -> pd.DataFrame:
        """The columns `q` of `predict`."""
        columns = fitted_quantiles(q, list(self.predictors))
        return self.predict(data, "mean", extrapolate, exclude)[columns]

    def get_prediction(
        self, data: Any = None, extrapolate: str = "linear", exclude: Terms = None
    ) -> QuantilePredictions:
        """Predictions with their limits; call `summary_frame()` on the result."""
        _require_memory(data)
        options: dict[str, Any] = {"extrapolate": extrapolate, "exclude": exclude}
        parts = self.predictors.items()
        return QuantilePredictions({q: part.get_prediction(data, **options) for q, part in parts})

    def _in_order(self, column: Callable[[QuantileResults], pd.Series]) -> pd.DataFrame:
        columns = list(map(column, self.predictors.values()))
        return pd.DataFrame(_sorted(columns), columns[0].index, list(self.predictors))

    def summary(self, alpha: float = 0.05) -> Any:
        """Each quantile's summary in turn."""
        from gamkit.report.markup import Report

        tables, notes = [], dict[str, None]()
        for quantile, part in self.predictors.items():
            report = part.summary(alpha)
            for table in report.tables[1:]:
                table.title += f": {quantile:g} quantile"
            tables += report.tables
            notes |= dict.fromkeys((report.extra_txt or "").splitlines())
        return Report(tables, list(notes))

    def plot(self, terms: Terms = None, **options: Any) -> Figure:
        """As `GAMResults.plot`, with the quantiles together. `which="mean"` gives their curves."""
        return _Overlay(list(self.predictors.values())).plot(terms, **options)

    def plot_diagnostics(
        self, *, ax: Any = None, figsize: tuple[float, float] | None = None
    ) -> Figure:
        """Draw the share of rows below each quantile, and return the figure."""
        return draw_shares(list(self.predictors.values()), ax, figsize)

    def save(self, path: str | os.PathLike[str], *, keep_noise: bool | None = None) -> None:
        """Write all the quantiles, without the training rows, to one file."""
        from gamkit.io import write_archive

        first, *others = ((p._model, Precomputed.of(p._derived)) for p in self.predictors.values())
        write_archive(path, *first, others=others, keep_noise=keep_noise)


def _require_memory(data: Any) -> None:
    if is_dask_frame(data):
        raise GamError("Several quantiles take rows in memory. Use map_partitions(fit.predict).")


def _sorted(columns: Sequence[Any]) -> Matrix:
    return np.sort(np.column_stack(columns), axis=1)


@dataclass(frozen=True, repr=False)
class QuantilePredictions:
    parts: dict[float, PredictionResults]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """For each quantile, the columns `mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper`.

        The limits are put in order as the estimates are. Each error stays with its own quantile.
        """
        frames = {q: part.summary_frame(alpha) for q, part in self.parts.items()}
        for name in ("mean", "mean_ci_lower", "mean_ci_upper"):
            ordered = _sorted([frame[name] for frame in frames.values()])
            for frame, values in zip(frames.values(), ordered.T, strict=True):
                frame[name] = values
        return pd.concat(frames, axis=1, names=["quantile"])


class _Overlay(GAMResults):
    """Draws the quantiles as if they were the levels of one more factor."""

    def __init__(self, parts: Sequence[QuantileResults]) -> None:
        first, self._parts = parts[0], parts
        family = replace(first._model.family, quantile=np.nan)  # type: ignore[type-var]
        super().__init__(replace(first._model, family=family), first._derived)

    def _plotted(self, terms: Any, which: str) -> list[tuple[GAMResults, Any]]:
        return [(part, terms) for part in self._parts]

    def _arranged(
        self, groups: list[tuple[GAMResults, list[Panel]]]
    ) -> list[tuple[GAMResults, list[Panel]]]:
        levels, panels = tuple(part.quantile for part in self._parts), []
        for alike in zip(*(own for _, own in groups), strict=True):
            first = alike[0]
            if first.is_surface or first.view.is_random or first.common is not None:
                named = zip(alike, levels, strict=True)
                panels += [replace(p, title=f"{p.title}, {q:g} quantile") for p, q in named]
            else:
                panels.append(_merged(alike, Predictor("quantile", (), levels)))
        return [(self, panels)]


def _merged(alike: Sequence[Panel], factor: Predictor) -> Panel:
    first, position = alike[0], len(alike[0].view.predictors)

    def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat(frames, ignore_index=True)
        table[position] = np.repeat(np.arange(float(len(frames))), list(map(len, frames)))
        return table

    table = stacked([panel.table for panel in alike])
    for name in ("effect", "lower", "upper") * first.is_mean:
        table[name] = _sorted([panel.table[name] for panel in alike]).T.ravel()
    return replace(
        first,
        view=replace(first.view, predictors=(*first.view.predictors, factor)),
        table=table,
        data=stacked([panel.data for panel in alike]),
        residuals=stacked([panel.residuals for panel in alike]),
    )
