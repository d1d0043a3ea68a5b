"""The sum of a model's terms, and its link."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from statsmodels.genmod.families import links

from gamkit.errors import blaming
from gamkit.families import Conditional
from gamkit.families.links import eta_limits, make_link, name_of
from gamkit.inference.fitted import FittedModel
from gamkit.inference.population import expressions
from gamkit.sql.dialect import Dialect, cannot, case, number, total
from gamkit.sql.expressions import is_missing
from gamkit.sql.terms import parametric_sql, smooth_sql
from gamkit.sql.variables import by_level, quantity

_INVERSE_LINKS = {
    "identity": ":a",
    "log": "EXP(:a)",
    "logit": "1e0 / (1e0 + EXP(-:a))",
    "cloglog": "1e0 - EXP(-EXP(:a))",
    "loglog": "EXP(-EXP(-:a))",
    "cauchy": "0.5e0 + ATAN(:a) / PI()",
    "logc": "1e0 - EXP(:a)",
}
_LIMITS = {"cloglog": (-150.0, 6.0), "loglog": (-6.0, 150.0)}
"""Beyond these PostgreSQL reports an underflow, though the mean is at its bound."""


def model_sql(models: Sequence[FittedModel], name: str, *, is_mean: bool, hold: bool) -> Any:
    """See `GAMResults.to_sql`. There is one of the `models` for each linear predictor."""
    dialect, family = Dialect.named(name), models[0].family
    has_own_mean = isinstance(family, Conditional) and family.distribution.has_own_mean
    if not (is_mean and has_own_mean) and not family.has_predictor_per_class:
        models = models[:1]
    _check_names([name for model in models for name in model.spec.variables], dialect)
    etas = [_linear(model, dialect, hold) for model in models]
    faults = dict.fromkeys((each for model in models for each in _faults(model, dialect)), "NULL")
    found: str | dict[Any, str] = etas[0]
    if is_mean and isinstance(family, Conditional) and has_own_mean:
        found = _distribution_mean(dialect, family, etas)
    elif is_mean:
        found = _inverse(dialect, family.link, etas[0])
    elif family.has_predictor_per_class:
        found = dict(zip(family.predictors, etas, strict=True))
    if isinstance(found, str):
        return case(faults, found)
    return {label: case(faults, each) for label, each in found.items()}


def _linear(model: FittedModel, dialect: Dialect, hold: bool) -> str:
    spec, predictor = model.spec, model.predictor
    parts = [number(predictor.params[0])] if spec.has_intercept else []
    for term in spec.parametric_terms:
        with blaming(term.label):
            parts.append(parametric_sql(dialect, term, predictor.params))
    for smooth, function in zip(spec.smooth_terms, predictor.smooths, strict=True):
        with blaming(smooth.label):
            parts.append(smooth_sql(dialect, smooth, function, hold=hold))
    parts += [quantity(dialect, offset) for offset in spec.offsets.values()]
    return total(parts, "\n  + ")


def _distribution_mean(
    dialect: Dialect, family: Conditional, predictors: Sequence[str]
) -> str | dict[Any, str]:
    own, inverses = family.distribution, family.linked.links
    etas = [each if isinstance(each, str) else number(each) for each in family.all_etas(predictors)]
    values = [_inverse(dialect, link, eta) for link, eta in zip(inverses, etas, strict=True)]
    found = own.mean_sql(lambda link, eta: _inverse(dialect, make_link(link), eta), *values)
    if found is None:
        raise cannot(f"The mean of the {own.name} family", "write each of fit.predictors instead.")
    return found


def _inverse(dialect: Dialect, link: Any, eta: str) -> str:
    name = name_of(link)
    if name == "identity":
        return eta
    if isinstance(link, links.Power) and type(link).inverse is links.Power.inverse:
        return dialect.write("POWER(:a, :b)", eta, number(1 / link.power))
    if name not in _INVERSE_LINKS:
        raise cannot(f"The {name} link", 'use which="linear", and apply the link afterwards.')
    low, high = eta_limits(link) or _LIMITS.get(name, (-math.inf, math.inf))
    if math.isfinite(low):
        eta = dialect.clipped(eta, low, high)
    return f"({dialect.write(_INVERSE_LINKS[name], eta)})"


def _faults(model: FittedModel, dialect: Dialect) -> list[str]:
    """The conditions under which a row has no prediction, and must be NULL."""
    spec, faults = model.spec, list[str]()
    for expression in expressions(spec):
        sources = (
            each for each in expression.inputs.values() if each.column in expression.required
        )
        faults += [is_missing(dialect, source) for source in sources]
    fixed = [each for term in spec.parametric_terms for each in term.variables]
    for term in spec.smooth_terms:
        fixed += [each for each in term.variables if each is term.by_variable or not each.levels]
    for variable in (*fixed, *spec.offsets.values()):
        expression = variable.expressions[0]
        if variable.levels and variable.usual_level is None:
            known = by_level(dialect, variable, ["1"] * len(variable.levels), None)
            faults.append(f"{known} IS NULL")
        elif not (variable.levels or expression.is_bare or expression.is_basis):
            faults.append(f"{quantity(dialect, variable)} IS NULL")
    return faults


def _check_names(names: Sequence[str], dialect: Dialect) -> None:
    seen: dict[str, str] = {}
    for name in names if dialect.name != "postgres" else ():
        if (other := seen.setdefault(name.lower(), name)) != name:
            raise cannot(f"{other} beside {name}", f"{dialect.name} takes them for one column.")
