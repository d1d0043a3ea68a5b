"""Predictions at new rows, and their intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from gamkit.arrays import Floats, Mask
from gamkit.errors import (
    DataError,
    ExtrapolationWarning,
    GamError,
    require_choice,
    require_flag,
    require_number,
    warn,
)
from gamkit.families import Likelihood
from gamkit.formula import Design, SmoothTerm
from gamkit.grid.threads import chunks, in_parallel
from gamkit.inference.fitted import FittedModel
from gamkit.terms.functions import AdditivePredictor, TermFunction
from gamkit.terms.rows import Rows, SmoothColumns

POLICIES = ("linear", "constant", "nan", "raise")


def critical_value(alpha: float, df: float) -> float:
    """The multiple of a standard error that gives a two-sided interval of level 1 − alpha."""
    require_number("alpha", alpha, above=0, at_most=0.9999, required=True)
    return -float(ndtri(alpha / 2) if math.isinf(df) else stdtrit(df, alpha / 2))


def check_range(
    terms: list[tuple[SmoothTerm, TermFunction, SmoothColumns]], policy: str
) -> Mask | None:
    """Apply an extrapolation policy; under "nan", return the rows to blank."""
    require_choice("extrapolate", policy, POLICIES)
    if policy == "constant":
        return None
    outside = [(term, function.beyond(columns), function) for term, function, columns in terms]
    outside = [each for each in outside if each[1].any()]
    if not outside:
        return None
    if policy == "nan":
        return np.asarray(np.logical_or.reduce([beyond for _, beyond, _ in outside]))
    found = "; ".join(
        f"{beyond.sum():,} in {term.label}, fitted on {_describe_range(term, function)}"
        for term, beyond, function in outside
    )
    message = f"Some points lie beyond the training range: {found}."
    if policy == "raise":
        raise DataError(f'{message} Use extrapolate="linear", "constant" or "nan" to allow them.')
    warn(f"{message} The curve is continued as a line there.", ExtrapolationWarning)
    return None


def _describe_range(term: SmoothTerm, function: TermFunction) -> str:
    if len(function.curves) > 1:
        return "each level's own range"
    ranges = []
    for predictor, *ends in zip(term.predictors, function.low[0], function.high[0], strict=True):
        if predictor.levels is not None:
            continue
        low, high = (
            str(v) if predictor.is_date else f"{v:g}" for v in predictor.decode(np.array(ends))
        )
        ranges.append(f"{low} to {high}")
    return " by ".join(ranges)


def blanked_rows(model: FittedModel, rows: Rows, policy: str) -> Mask | None:
    terms = zip(model.spec.smooth_terms, model.predictor.smooths, rows.smooths, strict=True)
    return check_range(list(terms), policy)


def evaluated(model: FittedModel, rows: Rows, *, hold: bool = False) -> Floats:
    """η, with no check on the range."""
    predictor = model.predictor
    return _in_chunks(predictor.unbounded if predictor.covers(rows) else predictor, rows, hold)


def _in_chunks(predictor: AdditivePredictor, rows: Rows, hold: bool) -> Floats:
    pieces = chunks(len(rows), 2**17)
    if len(pieces) == 1:
        return predictor(rows, hold=hold)
    return np.concatenate(in_parallel(lambda piece: predictor(rows[piece], hold=hold), pieces))


def linear_predictor(model: FittedModel, rows: Rows, policy: str = "linear") -> Floats:
    require_choice("extrapolate", policy, POLICIES)
    if model.predictor.covers(rows):
        return _in_chunks(model.predictor.unbounded, rows, hold=False)
    blank = blanked_rows(model, rows, policy)
    eta = evaluated(model, rows, hold=policy == "constant")
    if blank is not None:
        eta[blank] = np.nan
    return eta


def term_values(model: FittedModel, rows: Rows, *, hold: bool = False) -> dict[str, Floats]:
    """The intercept, each term and the offset, by their labels; their sum is η."""
    spec, predictor = model.spec, model.predictor
    values = {"Intercept": np.full(len(rows), predictor.params[0] if spec.has_intercept else 0.0)}
    for term in spec.parametric_terms:
        own = np.zeros(len(predictor.params))
        own[term.columns] = predictor.params[term.columns]
        values[term.label] = predictor.parametric(rows, own)
    for smooth, function, columns in zip(
        spec.smooth_terms, predictor.smooths, rows.smooths, strict=True
    ):
        values[smooth.label] = function(columns, hold=hold)
    ordered = {label: values[label] for label in ("Intercept", *spec.term_labels)}
    if rows.offset is not None:
        ordered[" + ".join(spec.offset_labels)] = rows.offset
    return ordered


def term_contributions(model: FittedModel, design: Design, policy: str) -> pd.DataFrame:
    """The `term_values` as a frame, under an extrapolation policy."""
    blank = blanked_rows(model, design.rows, policy)
    values = term_values(model, design.rows, hold=policy == "constant")
    table = np.column_stack(list(values.values()))
    if blank is not None:
        table[blank] = np.nan
    return pd.DataFrame(design.expand(table), index=design.index, columns=list(values))


@dataclass(frozen=True, repr=False)
class PredictionResults:
    """Predictions with their standard errors; `summary_frame` tabulates them.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age)", datasets.load_nhefs())
    >>> table = fit.get_prediction({"age": [30, 50]}).summary_frame()
    >>> table[["mean", "mean_se", "obs_ci_lower", "obs_ci_upper"]].round(1)
       mean  mean_se  obs_ci_lower  obs_ci_upper
    0  24.4      0.2          14.8          34.0
    1  25.1      0.2          15.5          34.7
    """

    index: pd.Index
    linear: Floats
    linear_se: Floats
    family: Likelihood
    on_link_scale: bool
    scale: Floats | float
    """The scale divided by each new row's weight."""
    df: float

    def __repr__(self) -> str:
        return f"<PredictionResults for {len(self.index):,} rows; see summary_frame()>"

    @property
    def predicted_mean(self) -> Floats:
        return self.linear if self.on_link_scale else self.family.mean(self.linear)

    @property
    def se_mean(self) -> Floats:
        """On the scale of the mean, by the delta method."""
        if self.on_link_scale:
            return self.linear_se
        return np.asarray(self.linear_se * np.abs(self.family.mean_slope(self.linear)))

    def conf_int(self, alpha: float = 0.05, *, obs: bool = False) -> Floats:
        """Limits, shape (n, 2), for the mean (mapped from the link scale) or a new observation."""
        require_flag("obs", obs)
        if obs:
            limits = self._observation_limits(alpha)
            if limits is None:
                raise GamError(
                    f"There are no prediction intervals on this {self.family.name} scale."
                )
            return limits
        margin = critical_value(alpha, self.df) * self.linear_se
        limits = np.column_stack([self.linear - margin, self.linear + margin])
        return limits if self.on_link_scale else self.family.mean_limits(limits, self.linear)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The mean, its standard error and limits, and limits for a new observation if defined."""
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        columns["mean_ci_lower"], columns["mean_ci_upper"] = self.conf_int(alpha).T
        if (limits := self._observation_limits(alpha)) is not None:
            columns["obs_ci_lower"], columns["obs_ci_upper"] = limits.T
        return pd.DataFrame(columns, index=self.index)

    def _observation_limits(self, alpha: float) -> Floats | None:
        critical_value(alpha, self.df)
        if self.on_link_scale and not self.family.is_linear:
            return None
        return self.family.observation_limits(
            alpha, self.linear, self.linear_se, self.scale, self.df
        )
