"""Actual and expected outcomes, summed over bands of rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.errors import DataError
from gamkit.families import Family, Likelihood
from gamkit.formula.columns import Column, RowLabels, number_column, object_array
from gamkit.inference.prediction import critical_value
from gamkit.tabular.bands import Bands
from gamkit.terms.rows import Rows


def exposure_of(family: Likelihood, rows: Rows) -> Floats:
    """The prior weight, times exp(offset) under a log link."""
    if rows.offset is None or family.link_name != "log":
        return rows.prior_weights
    return np.asarray(rows.prior_weights * np.exp(rows.offset))


@dataclass(frozen=True)
class Experience:
    """Each row's part in the totals, with its prior weight."""

    exposure: Floats
    actual: Floats
    expected: Floats
    variance: Floats
    """The variance of `actual`: by the family's variance function, or else the squared residual."""

    @classmethod
    def of(cls, family: Likelihood, rows: Rows, mean: Floats, scale: float) -> Experience:
        if not len(rows):
            raise DataError("There are no complete rows to compare with the model.")
        if np.isnan(mean).any():
            raise DataError("Some rows lack a predictor of the model's other formulas. Drop them.")
        y, weights = family.observed(rows.y), rows.prior_weights
        if isinstance(family, Family):
            variance = scale * weights * family.variance(mean)
        else:
            variance = (weights * (y - mean)) ** 2
        return cls(exposure_of(family, rows), weights * y, weights * mean, variance)

    @property
    def rates(self) -> Column:
        rates = self.expected / self.exposure
        return number_column("prediction", RowLabels(pd.RangeIndex(len(rates))), rates)

    def by(self, column: Column, bins: Any, alpha: float) -> pd.DataFrame:
        """See `GAMResults.actual_vs_expected`."""
        bands = Bands.of(column, self.exposure, bins)
        exposure = bands.total(self.exposure)
        actual, expected = (bands.total(each) / exposure for each in (self.actual, self.expected))
        margin = critical_value(alpha, np.inf) * np.sqrt(bands.total(self.variance)) / exposure
        table = {"exposure": exposure, "actual": actual, "expected": expected}
        table |= {"lower": expected - margin, "upper": expected + margin}
        index = pd.Index(object_array(tuple(bands.labels)), dtype=object, name=column.name)
        frame = pd.DataFrame(table, index)
        return frame.assign(ratio=frame["actual"] / frame["expected"])
