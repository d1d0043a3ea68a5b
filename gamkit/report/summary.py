"""What a model's summary says."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest

from gamkit.formula import SmoothTerm
from gamkit.inference.estimates import Estimates
from gamkit.inference.fitted import FittedModel, TermSummary
from gamkit.report.markup import Report, Table, printable
from gamkit.report.noise import noise_notes
from gamkit.smoothers.warped import Warped
from gamkit.terms.registry import random_kind

_OVERDISPERSED = 1.5
_HIGH_CONCURVITY = 0.8
_MOST_LEVELS_SHOWN = 12
_FEW_CLUSTERS = 30
_UNDEFINED = "-"
_ALIASED = "aliased"
_CURVE_NULLS = "the curve is constant", "the curve is a straight line"


def summarise(
    fit: Estimates,
    model: FittedModel,
    alpha: float,
    lines: Mapping[str, str] | None = None,
    ratio: str = "",
) -> Report:
    """`lines` join the header. If exp(coef) is named as a `ratio`, the limits are its own."""
    tables = [_header(fit, model, lines or {})]
    notes: list[str] = []
    columns = zip(fit._params, fit._errors, fit._pvalues, *fit._limits(alpha), strict=True)
    if by_name := list(zip(fit._names, columns, strict=True)):
        tables.append(_parametric_table(model, by_name, alpha, ratio))
    if model.smooths:
        tables.append(_smooth_table(fit, model))
        notes += _hypotheses(model)
    if any(len(each.variance_components(1.0)) > 1 for each in model.smooths):
        tables.append(_variance_table(fit))
    notes += [*_scales(model), *_sandwich(model), *noise_notes(model), *_cautions(fit, model)]
    return Report(tables, notes)


def _header(fit: Estimates, model: FittedModel, lines: Mapping[str, str]) -> Table:
    family = model.family
    described = {
        "Response": model.spec.response_name,
        "Event": model.spec.event,
        "Family": family.name.replace("_", " "),
        **family.details,
        "Rows": f"{fit.nobs:,}",
        "Rows dropped": f"{model.n_missing:,}",
        "Covariance": model.cov_type.name if model.cov_type.is_sandwich else None,
        "Clusters": f"{model.cov_type.n_clusters:,}" if model.cov_type.n_clusters else None,
        "Rows repeated": f"{model.n_repeated:,}" if model.n_repeated else None,
        "Converged": "yes" if fit.converged else "NO",
    }
    measured = {
        "Model df": f"{fit.df_model:,.2f}",
        "Residual df": f"{fit.df_resid:,.2f}",
        **{k: "1" if v == 1 else _number(v) for k, v in family.estimates(fit.scale).items()},
        **(_deviances(fit) if family.has_deviance else {}),
        **(_likelihoods(fit) if family.has_deviance or not family.is_quasi else {}),
        **lines,
    }
    halves = (
        [(f"{name}:", str(value)) for name, value in half.items() if value is not None]
        for half in (described, measured)
    )
    rows = [(*left, *right) for left, right in zip_longest(*halves, fillvalue=("", ""))]
    title = f"Generalized additive model\n{printable(' '.join(fit.formula.split()))}"
    return Table(title, rows, "lllr", headed=False)


def _likelihoods(fit: Estimates) -> dict[str, str]:
    return {"Log-likelihood": _total(fit.llf), "AIC": _total(fit.aic), "BIC": _total(fit.bic)}


def _deviances(fit: Estimates) -> dict[str, str]:
    explained = 1 - fit.deviance / fit.null_deviance if fit.null_deviance > 0 else math.nan
    share = _UNDEFINED if math.isnan(explained) else f"{explained:z.1%}"
    lines = {"Deviance": _total(fit.deviance), "Deviance explained": share}
    if not math.isnan(left := fit._derived.goodness.without_noise) and fit.null_deviance > 0:
        lines["Without the noise"] = f"{1 - left / fit.null_deviance:z.1%}"
    return lines


def _parametric_table(
    model: FittedModel, columns: Iterable[tuple[str, tuple[float, ...]]], alpha: float, ratio: str
) -> Table:
    letter = "z" if math.isinf(model.df_scale) else "t"
    ends = [*[ratio] * bool(ratio), f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    rows = [["", "coef", "std err", letter, f"P>|{letter}|", *ends]]
    for name, (coef, se, pvalue, *limits) in columns:
        if math.isnan(coef):
            rows.append([name, _ALIASED, *[""] * (3 + len(ends))])
            continue
        statistic = coef / se if se > 0 else math.nan
        # A coefficient that is many times its error needs more digits to tell its limits apart.
        digits = min(int(math.log10(abs(statistic))) + 3, 10) if abs(statistic) > 100 else 4
        if ratio:
            limits = [math.exp(each) if each < 700 else math.inf for each in (coef, *limits)]
        value, *bounds = (_number(each, digits) for each in (coef, *limits))
        shown = f"{statistic:z.2f}" if abs(statistic) < 1e6 else _number(statistic)
        rows.append([name, value, _number(se), shown, _pvalue(pvalue), *bounds])
    return Table("Parametric terms", rows, "ldddd" + "d" * len(ends))


def _smooth_table(fit: Estimates, model: FittedModel) -> Table:
    rows = [["", "kind", "edf", "smoothness", "p (effect)", "p (curvature)"]]
    tests = fit._derived.analysis.tests
    for term, summary, test in zip(model.spec.smooth_terms, model.smooths, tests, strict=True):
        name = [term.label, _kind(term, summary)]
        if _is_aliased(summary, test.pvalue):
            rows.append([*name, _ALIASED, "", "", ""])
        else:
            pvalues = _pvalue(test.pvalue), _pvalue(test.pvalue_nonlinear)
            smoothness = _smoothness(term, summary, fit.scale)
            rows.append([*name, f"{summary.edf:.2f}", smoothness, *pvalues])
            rows += _level_rows(fit, term)
    return Table("Smooth terms", rows, "lldldd")


def _variance_table(fit: Estimates) -> Table:
    components = fit.variance_components().itertuples(index=False)
    rows = [[term, name, _number(estimate)] for term, name, estimate in components]
    return Table("Variance components", [["", "", "estimate"], *rows], "lld")


def _level_rows(fit: Estimates, term: SmoothTerm) -> Iterator[list[str]]:
    if term.by and 0 < len(term.by.levels or ()) <= _MOST_LEVELS_SHOWN:
        for (label, level), edf, *pvalues in fit.level_table().itertuples():
            if label == term.label:
                yield [f"- {term.by.name} = {level}", "", f"{edf:.2f}", "", *map(_pvalue, pvalues)]


def _is_aliased(summary: TermSummary, pvalue: float) -> bool:
    return summary.edf == 0 and math.isnan(pvalue)


def _kind(term: SmoothTerm, summary: TermSummary) -> str:
    if term.kind == "shrunken":
        return "interaction"
    if term.is_missingness:
        return "missingness"
    if kind := random_kind(summary.kind):
        return kind.title
    if term.options.get("isotropic"):
        return "thin plate spline"
    if term.options.get("period") is not None:
        return f"cyclic {summary.kind}"
    if summary.kind == "spline" and len(term.predictors) > 1:
        return "tensor spline"
    return f"{term.options.get('shape') or ''} {summary.kind}".strip()


def _smoothness(term: SmoothTerm, summary: TermSummary, scale: float) -> str:
    if not summary.parameter:
        return _UNDEFINED
    name, values = summary.parameter, summary.smoothness
    if summary.is_random:
        name, values = "sd", tuple(each * math.sqrt(scale) for each in summary.deviations.values())
    texts = [f"{value:.0f}" if 100 <= value < 1e5 else f"{value:.3g}" for value in values]
    if len(set(texts)) == 1:
        shown = texts[0]
    elif len(texts) == 2 or term.by is None:
        shown = ", ".join(texts)
    else:
        shown = f"{min(texts, key=float)} to {max(texts, key=float)}"
    if summary.automatic and name == "lam":  # Its size, in the units of x, would tell nothing.
        return "chosen, varying" if summary.is_adaptive else "chosen"
    given = "given" if term.options.get("df") is None else "from df"
    return f"{name} {shown} ({'chosen' if summary.automatic else given})"


def _hypotheses(model: FittedModel) -> Iterator[str]:
    """Each test's null hypotheses: the plain curve's first, then those of the terms that differ."""
    nulls: dict[tuple[str, str], list[str]] = {}
    for term in model.spec.smooth_terms:
        nulls.setdefault(_nulls(term), []).append(term.label)
    for column, test in enumerate(("p (effect)", "p (curvature)")):
        groups: dict[str, list[str]] = {}
        for pair, labels in nulls.items():
            groups.setdefault(pair[column], []).extend(labels)
        usual = _CURVE_NULLS[column]
        parts = [usual] if groups.pop(usual, None) else []
        parts += [f"for {_listed(labels)}, {null}" for null, labels in groups.items()]
        yield f"{test}, null hypothesis: {'; '.join(parts)}."
    yield "edf: the degrees of freedom that a term adds to a constant; a line has 1."
    if any(summary.kind == "re" for summary in model.smooths):
        yield "sd: the standard deviation of the random intercepts."


def _nulls(term: SmoothTerm) -> tuple[str, str]:
    """The null hypotheses of no effect and of no more than a line."""
    if kind := random_kind(term.kind):
        return kind.null_hypothesis, "there is no such test"
    if term.kind == "shrunken":
        return "there is no interaction", "the interaction is a product of two trends"
    if term.kind == "interaction":
        if term.options.get("period"):
            return "there is no interaction", "the same as no effect, since an axis is cyclic"
        return "there is no interaction", "the interaction is a product of two lines"
    noun, line = (
        ("curve", "a straight line") if len(term.predictors) == 1 else ("surface", "a plane")
    )
    subject, nothing = f"the {noun}", "constant"
    if term.by is not None and term.by.levels is not None:
        subject = f"each level's {noun}"
    elif term.by is not None:
        subject, nothing = "the coefficient", "zero"
    if term.options.get("period") is None:
        return f"{subject} is {nothing}", f"{subject} is {line}"
    if noun == "surface":
        return f"{subject} is {nothing}", f"{subject} is a line along any axis that is not cyclic"
    if nothing == "zero":
        return f"{subject} is zero", f"{subject} is constant, as a cyclic line must be"
    return f"{subject} is constant", "the same as no effect, since a cyclic line is constant"


def _scales(model: FittedModel) -> Iterator[str]:
    terms = zip(model.spec.smooth_terms, model.smooths, model.predictor.smooths, strict=True)
    scales, varying = [], []
    for term, summary, function in terms:
        if isinstance(curve := function.curves[0], Warped):
            centre, (name,) = curve.warp.centre, (each.name for each in term.predictors)
            shifted = f"({name} {'+-'[centre > 0]} {abs(centre):.4g})" if centre else name
            scales.append(f"asinh({shifted}/{curve.warp.scale:.3g})")
        if summary.is_adaptive:
            varying.append(term.label)
    if scales:
        yield (
            f"Long tails are smoothed on a compressed scale, on which a line has 1 edf: "
            f"{_listed(scales)}. Effects and tests are in the original units. warp=False in a term "
            "turns this off."
        )
    if varying:
        yield f"The smoothness varies along the curve, as the data call for, in {_listed(varying)}."


def _sandwich(model: FittedModel) -> Iterator[str]:
    name, count = model.cov_type.groups, model.cov_type.n_clusters
    caveat = "" if model.family.is_quasi else " The log-likelihood, AIC and BIC do not."
    if count:
        yield (
            f"Errors and tests allow for any correlation within each {name}; t has {count - 1:,} "
            f"df.{caveat}"
        )
    elif model.cov_type.is_sandwich:
        yield (
            "Errors and tests allow for a variance other than the family's, and for sampling "
            f"weights.{caveat}"
        )
    if 0 < count < _FEW_CLUSTERS:
        yield f"With only {count} clusters the errors may be too small. Consider re({name})."


def _overdispersion(fit: Estimates, model: FittedModel) -> float | None:
    """Pearson's scale, for counts whose errors take it to be 1 although it is clearly more."""
    family, df = model.family, fit.df_resid
    is_counts = family.known_scale and family.has_deviance and not family.is_binomial
    if not is_counts or family.n_extra or model.cov_type.is_sandwich or df < 1:
        return None
    scale = fit.pearson_chi2 / df
    return scale if scale > max(_OVERDISPERSED, 1 + 3 * math.sqrt(2 / df)) else None


def _cautions(fit: Estimates, model: FittedModel) -> Iterator[str]:
    if any(term.kind == "shrunken" for term in model.spec.smooth_terms):
        yield (
            "The p-values of interactions that interactions= found are optimistic: they take no "
            "account of the search."
        )
    if any(fit.fit_history.get("separated", ())):
        yield (
            "Perfect separation: some rows are predicted exactly, so some effect has no finite "
            "estimate. Disregard any whose standard error is huge."
        )
    if (dispersion := _overdispersion(fit, model)) is not None:
        yield (
            f"Overdispersion: Pearson's chi-square is {dispersion:.1f} times the residual df, so "
            'the errors and p-values are too small. Use "negative_binomial" or "quasipoisson".'
        )
    if not fit.converged:
        steps = len(fit.fit_history["deviance"])
        yield (
            f"Not converged after {steps} iteration(s): do not rely on these estimates or their "
            "errors. Look for a level or range with only one outcome, or raise max_iter."
        )
    labels = [term.label for term in model.spec.smooth_terms]
    if singular := [t for t, each in zip(labels, model.smooths, strict=True) if each.is_singular]:
        yield (
            f"Singular fit: in {_listed(singular)} a variance is estimated as zero, or a "
            "correlation as 1 or -1. The fit is valid; fewer slopes may do as well."
        )
    terms = model.spec.smooth_terms
    tests = dict(zip(labels, fit._derived.analysis.tests, strict=True))
    absent = [
        label
        for label, summary in zip(labels, model.smooths, strict=True)
        if _is_aliased(summary, tests[label].pvalue)
    ]
    if aliased := [model.spec.column_names[column] for column in model.aliased] + absent:
        yield f"Aliased, and left out as the rest of the model holds the same: {_listed(aliased)}."
    # Groups' own lines or curves can always reproduce their common one, and are meant to.
    grouped = {each for term in terms if term.is_by_group for each in term.predictors}
    common = [term.label for term in terms if grouped.issuperset(term.predictors)]
    shares = {label: own.concurvity for label, own in tests.items() if label not in absent + common}
    high = [f"{label} ({share:.2f})" for label, share in shares.items() if share > _HIGH_CONCURVITY]
    if high:
        yield (
            f"High concurvity: the other terms could reproduce most of {_listed(high)}. The errors "
            "allow for this, but the separate effects are poorly determined."
        )


def _listed(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def _number(value: float, digits: int = 4) -> str:
    """With at least `digits` significant digits, and an exponent only if very large or small."""
    if not math.isfinite(value):
        return _UNDEFINED
    if value == 0:
        return "0"
    scientific = f"{value:.{digits - 1}e}"
    power = int(scientific.partition("e")[2])
    return f"{value:.{max(digits - 1 - power, 0)}f}" if -4 <= power < max(digits, 7) else scientific


def _total(value: float) -> str:
    """A sum over rows, whose differences matter however large it is."""
    return f"{value:,.2f}" if 10 <= abs(value) < 1e10 else _number(value)


def _pvalue(value: float) -> str:
    if math.isnan(value):
        return _UNDEFINED
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"
