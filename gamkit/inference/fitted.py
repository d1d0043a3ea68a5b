"""A fitted model as plain data: all that its results, reports and saved file are made from."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.families import Likelihood
from gamkit.formula import ModelSpec
from gamkit.formula.clusters import CovType
from gamkit.inference.analysis import Analysis
from gamkit.terms.functions import AdditivePredictor
from gamkit.terms.rows import Rows


@dataclass(frozen=True)
class TermSummary:
    """The estimated smoothness, df and variances of one smooth term."""

    kind: str
    edf: float
    parameter: str
    """The name of the option that holds the smoothness, or "" if the smoother has none."""
    smoothness: tuple[float, ...]
    """A value for each `by` level or axis; NaN where it is not a number."""
    automatic: bool
    deviations: dict[str, float] = field(default_factory=dict)
    correlations: dict[str, float] = field(default_factory=dict)
    """With `deviations`, a random term's `VarianceComponents`."""
    is_singular: bool = False
    level_edfs: tuple[float, ...] = ()
    """The parts of `edf`, if there are several `by` levels."""
    is_adaptive: bool = False
    """Whether the penalty varies along x. Then 1/`smoothness` is the mean of 1/λ(x)."""

    @property
    def is_random(self) -> bool:
        return bool(self.deviations)

    def variance_components(self, scale: float) -> dict[str, float]:
        deviations = {name: each * math.sqrt(scale) for name, each in self.deviations.items()}
        return deviations | self.correlations


@dataclass(frozen=True)
class FittedModel:
    """The estimates that are available as soon as the iterations end."""

    spec: ModelSpec
    family: Likelihood
    predictor: AdditivePredictor
    aliased: Indices
    """The parametric columns that were set aside."""
    smooths: tuple[TermSummary, ...]
    nobs: int
    n_missing: int
    df: float
    """The degrees of freedom that the fit uses, the intercept's included."""
    converged: bool
    history: dict[str, list[float]]
    integrated_df: float = 0.0
    """The random effects' df less the number of their variances, which `llf` counts instead."""
    cov_type: CovType = field(default_factory=CovType)
    added: dict[str, float] = field(default_factory=dict)
    """The noise terms that the formula does not hold: how far each lowered −2·REML, by label."""
    n_repeated: int = 0
    """The rows that were copies of others, and which `nobs` leaves out."""

    def noise(self, rows: Rows) -> Floats:
        """The noise terms' part of η."""
        terms = zip(self.spec.smooth_terms, self.predictor.smooths, rows.smooths, strict=True)
        return sum(
            (own(columns) for term, own, columns in terms if term.is_noise), np.zeros(len(rows))
        )

    @property
    def df_resid(self) -> float:
        return max(self.nobs - self.df, 0.0)

    @property
    def has_constant(self) -> bool:
        """Whether a constant is in the model, as an intercept or as a full set of levels."""
        spans = (term.is_categorical for term in self.spec.parametric_terms)
        return self.spec.has_intercept or any(spans)

    @property
    def n_parameters(self) -> float:
        return self.df - self.integrated_df + self.family.n_extra + (not self.family.known_scale)

    @property
    def df_scale(self) -> float:
        """The degrees of freedom of t and F tests: infinite if the scale is known."""
        if self.cov_type.n_clusters:
            return self.cov_type.n_clusters - 1.0
        return math.inf if self.family.known_scale else self.df_error

    @property
    def df_error(self) -> float:
        """The df of an estimated scale: the residual df plus the noise terms' edf."""
        terms = zip(self.spec.smooth_terms, self.smooths, strict=True)
        return max(self.nobs - self.df + sum(own.edf for term, own in terms if term.is_noise), 0.5)


@dataclass(frozen=True)
class Goodness:
    deviance: float
    pearson: float
    scale: float
    fingerprint: tuple[float, ...]
    """Sums by which two fits to the same rows can be recognised."""
    without_noise: float = math.nan
    """The deviance without the noise terms, if there are any."""


@dataclass(frozen=True)
class DataOutline:
    """A coarse summary of the training data, for centring effects and drawing rugs."""

    column_means: Floats
    """The means of the parametric design's columns, with prior weights."""
    marks: tuple[tuple[Matrix, ...], ...]
    """For each smooth and `by` level, points (q, d): quantiles, or a surface's occupied cells."""


@dataclass(frozen=True)
class Contributions:
    """Each term's part of η over the training rows, with prior weights, by the term's label."""

    means: dict[str, float]
    deviations: dict[str, float]
    """Mean absolute deviations from those means."""


@dataclass(frozen=True)
class CoarseBaseline:
    """A Cox model's cumulative hazard at η = `level`, which is linear between knots."""

    level: float
    sizes: Indices
    """The number of knots in each stratum."""
    times: Floats
    values: Matrix
    """At each knot: the cumulative hazard, its variance given η, and then its loadings."""


@dataclass(frozen=True)
class SurvivalSummary:
    """What a Cox model's file holds in place of its rows."""

    n_events: int
    concordance: float
    is_calendar: bool
    baseline: CoarseBaseline


class Derived(Protocol):
    """The results that need further passes over the rows, and so are computed on first use."""

    @property
    def goodness(self) -> Goodness: ...
    @property
    def llf(self) -> float: ...
    @property
    def null_deviance(self) -> float: ...
    @property
    def analysis(self) -> Analysis: ...
    @property
    def outline(self) -> DataOutline: ...
    @property
    def contributions(self) -> Contributions | None: ...


@dataclass(frozen=True)
class Precomputed:
    """`Derived` values that no longer need the rows."""

    goodness: Goodness
    llf: float
    null_deviance: float
    analysis: Analysis
    outline: DataOutline
    contributions: Contributions | None = None
    """A file of format version 1 has none."""
    survival: SurvivalSummary | None = None

    @classmethod
    def of(cls, derived: Derived) -> Precomputed:
        if isinstance(derived, Precomputed):
            return derived
        return cls(
            derived.goodness,
            derived.llf,
            derived.null_deviance,
            derived.analysis.detached(),
            derived.outline,
            derived.contributions,
        )
