"""The records of a fitted model and its inference."""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, field
from statsmodels.genmod.families import links

from gamkit import families
from gamkit.formula import clusters
from gamkit.inference import analysis, fitted, posterior, term_tests
from gamkit.io.constants import Constant
from gamkit.io.container import require
from gamkit.io.curves import Function, GroupFunctions, Process
from gamkit.io.formula import Formula
from gamkit.io.records import (
    AnyFloat,
    Array,
    Count,
    NotNegative,
    Positive,
    Record,
    needs_pickle,
    not_negative,
)
from gamkit.terms import groups, noise_errors, uncertainty
from gamkit.terms.functions import AdditivePredictor
from gamkit.terms.random import Intercepts

_Loadings: TypeAlias = Annotated[str, Array("rows*", "normals*")]


class Link(Record):
    type: str
    power: float | None = None

    @classmethod
    def overrides(cls, made: Any) -> dict[str, Any]:
        if type(made) is links.Power:
            return {"type": "power"}
        for name, kind in families.LINKS.items():
            if type(made) is kind:
                return {"type": name, "power": None}
        raise needs_pickle("a link of your own")

    @classmethod
    def build(cls, **fields: Any) -> Any:
        name, power = fields["type"], fields["power"]
        require(name in (families.LINKS if power is None else ["power"]), "the link is not known")
        return families.LINKS[name]() if power is None else links.Power(power)


class Family(Record):
    """An exponential family, or else another's name and `state`."""

    stands_for = families.Family
    name: str
    link: Link
    alpha: Positive | None
    estimates_alpha: bool
    var_power: Positive | None
    estimates_power: bool = False
    power_scale: Positive | None = None
    state: dict[str, Constant] | None = None

    @classmethod
    def overrides(cls, made: families.Likelihood) -> dict[str, Any]:
        if (state := made.state) is None:
            return {}
        if not families.is_registered(made):
            raise needs_pickle("a family of your own that register_family has not been given")
        flags = dict.fromkeys(("estimates_alpha", "estimates_power"), False)
        return dict.fromkeys(("alpha", "var_power", "power_scale")) | flags | {"state": state}

    @classmethod
    def build(cls, state: Any, **fields: Any) -> Any:  # type: ignore[override]
        name, link = fields["name"], fields["link"]
        if state is not None:
            return families.restore(name, link, state)
        made, usual = families.Family(**fields), families.make_family(name, link)
        options = (made.alpha, usual.alpha), (made.var_power, usual.var_power)
        is_usual = made.name == usual.name and all((a is None) == (b is None) for a, b in options)
        require(is_usual, "the family is not consistent")
        return made


class Predictor(Record):
    """The layout of the design is not stored, since it follows from the formula."""

    stands_for = dict
    params: Annotated[str, Array("columns*")]
    smooths: tuple[Function, ...]


class TermSummary(Record):
    stands_for = fitted.TermSummary
    kind: str
    edf: NotNegative
    parameter: str
    smoothness: Annotated[tuple[AnyFloat, ...], Meta(min_length=1)]
    automatic: bool
    deviations: dict[str, AnyFloat] = field(default_factory=dict)
    correlations: dict[str, AnyFloat] = field(default_factory=dict)
    is_singular: bool = False
    level_edfs: tuple[NotNegative, ...] = ()
    is_adaptive: bool = False

    @classmethod
    def build(cls, **fields: Any) -> fitted.TermSummary:
        if fields["kind"] == "re" and not fields["deviations"]:  # As in files of version 1.
            fields |= Intercepts.components_at(fields["smoothness"][0])._asdict()
        return fitted.TermSummary(**fields)


class CovType(Record):
    stands_for = clusters.CovType
    name: Literal["nonrobust", "HC1", "cluster"] = "nonrobust"
    groups: str = ""
    n_clusters: Count = 0

    @classmethod
    def is_consistent(cls, made: clusters.CovType) -> bool:
        return made.n_clusters > 1 if made.name == "cluster" else made.n_clusters == 0


class Model(Record):
    stands_for = fitted.FittedModel
    spec: Formula
    family: Family
    predictor: Predictor
    aliased: Annotated[str, Array("aliased*", dtype="<i8", valid=not_negative)]
    smooths: tuple[TermSummary, ...]
    nobs: Count
    n_missing: Count
    df: float
    converged: bool
    history: dict[str, list[AnyFloat]]
    integrated_df: float = 0.0
    cov_type: CovType = field(default_factory=CovType)
    added: dict[str, float] = field(default_factory=dict)
    n_repeated: Count = 0

    @classmethod
    def build(cls, **fields: Any) -> fitted.FittedModel:
        fields["predictor"] = AdditivePredictor(fields["spec"].layout, **fields["predictor"])
        return fitted.FittedModel(**fields)


class LevelNormals(Record):
    stands_for = posterior.LevelNormals
    size: Count
    n_own: Count
    used: tuple[Annotated[str, Array("normals*", dtype="<i8", valid=not_negative)], ...]
    mean: Annotated[str, Array("levels", "normals")] | None = None


class CurveUncertainty(Record, tag="curve"):
    stands_for = posterior.CurveUncertainty
    basis: Function
    loadings: tuple[_Loadings, ...]
    narrowing: tuple[Annotated[str, Array("rows*", valid=not_negative)], ...]
    bias: Function | None
    normals: LevelNormals | None = None


class LevelUncertainty(Record, tag="levels"):
    stands_for = uncertainty.LevelUncertainty
    loadings: Annotated[str, Array("levels", "normals*")]
    own_variance: Annotated[str, Array("levels", valid=not_negative)]


class GroupUncertainty(Record, tag="groups"):
    stands_for = groups.GroupUncertainty
    loadings: Annotated[str, Array("coefficients", "normals*")]
    functions: GroupFunctions
    own_loadings: Annotated[str, Array("coefficients", "functions")]


class NoiseUncertainty(Record, tag="noise"):
    stands_for = noise_errors.NoiseUncertainty
    loadings: Annotated[str, Array("nodes", "normals*")]
    process: Process
    own_variance: Annotated[str, Array("nodes", valid=not_negative)]
    with_next: Annotated[str, Array("nodes")]
    variance: NotNegative
    counts: Annotated[str, Array("nodes", valid=not_negative)]


class Posterior(Record):
    stands_for = posterior.Posterior
    params: _Loadings
    smooths: tuple[CurveUncertainty | LevelUncertainty | GroupUncertainty | NoiseUncertainty, ...]


class TermTests(Record):
    stands_for = term_tests.TermTests
    pvalue: AnyFloat
    pvalue_nonlinear: AnyFloat
    concurvity: AnyFloat
    worst_concurvity: AnyFloat
    level_pvalues: tuple[AnyFloat, ...] = ()
    level_pvalues_nonlinear: tuple[AnyFloat, ...] = ()


class Analysis(Record):
    stands_for = analysis.Analysis
    posterior: Posterior
    tests: tuple[TermTests, ...]
    constants: _Loadings | None = None


class Goodness(Record):
    stands_for = fitted.Goodness
    deviance: AnyFloat
    pearson: AnyFloat
    scale: AnyFloat
    fingerprint: tuple[AnyFloat, ...]
    without_noise: AnyFloat = "nan"

    @classmethod
    def is_consistent(cls, made: fitted.Goodness) -> bool:
        return not made.scale < 0


class DataOutline(Record):
    stands_for = fitted.DataOutline
    column_means: Annotated[str, Array("columns*")]
    marks: tuple[tuple[Annotated[str, Array("marks*", "predictors")], ...], ...]


class Contributions(Record):
    stands_for = fitted.Contributions
    means: dict[str, AnyFloat]
    deviations: dict[str, AnyFloat]


class CoarseBaseline(Record):
    stands_for = fitted.CoarseBaseline
    level: float
    sizes: Annotated[str, Array("strata", dtype="<i8", valid=not_negative)]
    times: Annotated[str, Array("knots*")]
    values: Annotated[str, Array("knots*", "values")]

    @classmethod
    def is_consistent(cls, made: fitted.CoarseBaseline) -> bool:
        return sum(made.sizes.tolist()) == len(made.times) and not (made.values[:, :2] < 0).any()


class SurvivalSummary(Record):
    stands_for = fitted.SurvivalSummary
    n_events: Annotated[int, Meta(ge=1)]
    concordance: AnyFloat
    is_calendar: bool
    baseline: CoarseBaseline


class Inference(Record):
    stands_for = fitted.Precomputed
    goodness: Goodness
    llf: AnyFloat
    null_deviance: AnyFloat
    analysis: Analysis
    outline: DataOutline = field(name="coverage")
    contributions: Contributions | None = None
    survival: SurvivalSummary | None = None
