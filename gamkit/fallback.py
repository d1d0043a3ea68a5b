"""Splines in place of smoothers with which a fit does not converge.

Loess and the like can amplify some shapes a little. Beside a predictor that is nearly the same as
theirs, or under very uneven weights, backfitting and local scoring may then have no stable
solution. With penalised splines they always have one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from gamkit.errors import DivergenceError, SmoothnessWarning, warn
from gamkit.formula import ModelSpec, SmoothTerm
from gamkit.smoothers.registry import make_smoother

_Result = TypeVar("_Result")
_Term = TypeVar("_Term")


def or_with_splines(
    fit: Callable[[Sequence[ModelSpec]], _Result],
    specs: Sequence[ModelSpec],
    has_converged: Callable[[_Result], bool],
) -> _Result:
    """The `fit` of these predictors; or if it fails, and one with splines does not, that one."""

    def attempt(specs: Sequence[ModelSpec]) -> tuple[_Result | DivergenceError, bool]:
        try:
            return (found := fit(specs)), has_converged(found)
        except DivergenceError as error:
            return error, False

    result, is_good = attempt(specs)
    if not is_good:
        splines = [replace(spec, terms=tuple(map(_as_spline, spec.terms))) for spec in specs]
        pairs = (zip(a.terms, b.terms, strict=True) for a, b in zip(specs, splines, strict=True))
        labels = dict.fromkeys(old.label for each in pairs for old, new in each if old is not new)
        second, is_good = attempt(splines) if labels else (result, False)
        if is_good:
            result = second
            warn(
                f"The fit did not converge with the smoother of {', '.join(labels)}, so a spline "
                "has taken its place. To keep that smoother, give it a small df.",
                SmoothnessWarning,
            )
    if isinstance(result, DivergenceError):
        raise result
    return result


def _as_spline(term: _Term) -> _Term:
    """Only an automatic smoother is replaced, since a spline has chosen its smoothness anyway."""
    if not isinstance(term, SmoothTerm) or len(term.predictors) > 2:
        return term
    own = make_smoother(term.kind, term.options, len(term.predictors))
    if own.is_penalised or own.is_robust or not own.automatic:
        return term
    options = {"period": own.cycle} if own.cycle else {}
    return cast("_Term", replace(term, kind="spline", options=options))
